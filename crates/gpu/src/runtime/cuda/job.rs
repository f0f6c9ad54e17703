//! Runs a user's own CUDA kernel.

use std::ffi::{CString, c_void};
use std::path::PathBuf;

use kernsmith_core::launcher::{Argument, GUARD_BYTES, KEPT_KERNELS, Launch, Launcher};
use kernsmith_core::{Device, Failure, FailureKind, Recent};

use super::architecture;
use super::context::{Buffer, Context};
use super::driver::{DevicePointer, cu};
use super::kernel::{self, Kernel, Module};
use super::nvrtc::{nvrtc, toolkits};
use super::timer::Stopwatch;
use crate::runtime::{Grid, Runtime};

/// Opens a device for users' kernels.
pub fn launcher(device: &Device) -> Result<Box<dyn Launcher>, Failure> {
    let context = Context::new(device)?;
    let (eviction, stopwatch) = (context.allocate(2 * context.spec.l2_bytes)?, Stopwatch::new(&context)?);
    Ok(Box::new(UserKernels { slots: Vec::new(), kernels: Recent::new(KEPT_KERNELS), eviction, stopwatch, context }))
}

struct UserKernels {
    slots: Vec<Slot>,
    /// The loaded kernel is the latest.
    kernels: Recent<Launch, Kernel>,
    /// Written before each launch, to push the arguments out of the L2 cache. That also keeps the device busy while the
    /// launch is queued, so that the host's part in it is not timed.
    eviction: Buffer,
    stopwatch: Stopwatch,
    context: Context,
}

enum Slot {
    Scalar(Vec<u8>),
    /// `inner` is the address of the part of `working` between its guard bands.
    Buffer {
        inner: DevicePointer,
        working: Buffer,
        initial: Buffer,
    },
}

impl Slot {
    /// Where the argument's value is, and its size.
    fn value(&self) -> (*const c_void, usize) {
        match self {
            Self::Scalar(bytes) => (bytes.as_ptr().cast(), bytes.len()),
            Self::Buffer { inner, .. } => (kernel::argument(inner), size_of_val(inner)),
        }
    }
}

/// The code and the kernel's symbol in it, or the compiler's log. `sizes` are those of the arguments.
fn compile(launch: &Launch, sizes: &[usize], capability: u32) -> Result<(Vec<u8>, CString), String> {
    let file = launch.path.file_name().unwrap_or_default();
    let sizes = sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    let text = format!(
        "#line 1 {file:?}\n{}\n\n#define KERNSMITH_KERNEL {}\n#define KERNSMITH_SIZES {sizes}\n{}",
        launch.source,
        launch.function,
        include_str!("user_signature.cuh")
    );
    let headers = launch.path.parent().map(Into::into).into_iter().chain(toolkits().flat_map(headers_of));
    let mut options = launch.flags.clone();
    options.extend(headers.filter(|folder| folder.is_dir()).map(|folder| format!("-I{}", folder.display())));
    if !options.iter().any(|flag| flag.starts_with("-arch") || flag.starts_with("--gpu-architecture")) {
        options.push(format!("--gpu-architecture=sm_{}", architecture(capability)));
    }
    nvrtc()?.compile_named(&text, &options, Some(&launch.function))
}

/// Since CUDA 13, `cuda/std`, CUB and Thrust are in a folder of their own.
fn headers_of(toolkit: PathBuf) -> [PathBuf; 2] {
    [toolkit.join("include"), toolkit.join("include/cccl")]
}

fn build(context: &Context, slots: &[Slot], launch: &Launch) -> Result<Kernel, Failure> {
    let sizes: Vec<_> = slots.iter().map(|slot| slot.value().1).collect();
    let compiled = compile(launch, &sizes, context.spec.capability);
    let (code, symbol) = compiled.map_err(|log| FailureKind::Build.because(log))?;
    Module::load(context.driver, &context.spec, &code)?.kernel(&symbol, launch.shared_bytes)
}

impl Launcher for UserKernels {
    fn open(&mut self, arguments: &[Argument]) -> Result<(), Failure> {
        self.kernels.clear();
        self.slots.clear();
        for argument in arguments {
            let slot = match argument {
                Argument::Scalar(bytes) => Slot::Scalar(bytes.clone()),
                Argument::Buffer(content) => {
                    let (initial, working) =
                        (self.context.allocate(content.len())?, self.context.allocate(content.len())?);
                    self.context.write(&initial, 0, content)?;
                    Slot::Buffer { inner: working.address + GUARD_BYTES as u64, working, initial }
                }
            };
            self.slots.push(slot);
        }
        Ok(())
    }

    fn load(&mut self, launch: &Launch) -> Result<(), Failure> {
        self.kernels.select(launch, || build(&self.context, &self.slots, launch)).map(drop)
    }

    fn run(&mut self) -> Result<f64, Failure> {
        let (launch, kernel) =
            self.kernels.latest().ok_or_else(|| FailureKind::Build.because("no kernel is loaded"))?;
        let Context { driver, stream, .. } = self.context;
        for slot in &self.slots {
            if let Slot::Buffer { working, initial, .. } = slot {
                // SAFETY: the two buffers have one size.
                unsafe { cu!(driver, cuMemcpyDtoDAsync_v2(working.address, initial.address, working.bytes, stream)) }?;
            }
        }
        self.context.set(&self.eviction, 0, self.eviction.bytes, 0)?;

        let shape = Grid { groups: launch.grid, threads: launch.block, ..Grid::linear(1, 1) };
        let arguments: Vec<_> = self.slots.iter().map(|slot| slot.value().0).collect();
        // SAFETY: the compiler has checked the arguments' sizes. What the user's kernel does with them is the worker's
        // risk.
        self.stopwatch.time(&self.context, || unsafe { kernel.launch(shape, stream, &arguments) })
    }

    fn read(&mut self, argument: usize) -> Result<Vec<u8>, Failure> {
        match &self.slots[argument] {
            Slot::Scalar(bytes) => Ok(bytes.clone()),
            Slot::Buffer { working, .. } => self.context.read(working, 0, working.bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::tests::compiler;

    type Compiled = Result<(Vec<u8>, CString), String>;

    fn compiled(source: &str, function: &str, flags: &[&str], sizes: &[usize]) -> Option<Compiled> {
        compiler()?;
        let launch = Launch {
            path: std::env::temp_dir().join("mine.cu"),
            source: source.to_owned(),
            function: function.to_owned(),
            flags: flags.iter().map(|&flag| flag.to_owned()).collect(),
            grid: [1; 3],
            block: [1; 3],
            shared_bytes: 0,
        };
        Some(compile(&launch, sizes, 90))
    }

    #[test]
    fn a_kernel_is_found_by_its_name_in_the_source() {
        let transpose = include_str!("../../../../../examples/jobs/kernels/transpose.cu");
        let template = "namespace n { template <class T, int K> __global__ void f(T* x, T y, int) { *x = K * y; } }";
        for (source, function, stage, expected) in [
            (transpose, "transpose", "-DSTAGE=0", "_Z9transposePfPKfi"),
            (transpose, "transpose", "-DSTAGE=1", "_Z9transposePfPKfi"),
            ("extern \"C\" __global__ void plain(int*, long long, float) {}", "plain", "-DSTAGE=0", "plain"),
            (template, "n::f<double, 2>", "-DSTAGE=0", "_ZN1n1fIdLi2EEEvPT_S1_i"),
        ] {
            let flags = ["-DTILE=32", "-DROWS=8", "-DPAD=1", stage];
            let Some(found) = compiled(source, function, &flags, &[8, 8, 4]) else { return };
            assert_eq!(found.unwrap().1.to_str(), Ok(expected));
        }
    }

    #[test]
    fn a_virtual_architecture_gives_ptx_for_the_driver_to_finish() {
        let Some(found) = compiled("__global__ void f(int*) {}", "f", &["-arch=compute_80"], &[8]) else { return };
        let code = CString::from_vec_with_nul(found.unwrap().0).unwrap();
        assert!(code.to_string_lossy().contains(".target sm_80"));
    }

    #[test]
    fn mistakes_fail_the_build_with_the_users_own_line() {
        let good = "__global__ void f(float* x, int n) {}";
        for (source, sizes, expected) in [
            (good, &[8][..], "in number or in size"),
            (good, &[8, 8], "in number or in size"),
            ("\n__global__ void f(float* x) { oops; }", &[8], "mine.cu(2)"),
        ] {
            let Some(found) = compiled(source, "f", &[], sizes) else { return };
            assert!(found.as_ref().is_err_and(|log| log.contains(expected)), "{found:?}");
        }
    }
}
