//! Runs a user's own OpenCL kernel.

use std::fmt::Write;
use std::ptr;

use kernsmith_core::device::OpenClMake;
use kernsmith_core::launcher::{Argument, GUARD_BYTES, KEPT_KERNELS, Launch, Launcher};
use kernsmith_core::{Device, Failure, FailureKind, Recent};
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::error_codes::ClError;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};

use super::compiler::compile;
use super::queue::{Queue, faulted, refused, rotation_bytes};
use crate::runtime::Runtime;

/// Opens a device for users' kernels.
pub fn launcher(device: &Device) -> Result<Box<dyn Launcher>, Failure> {
    let mut queue = Queue::new(device)?;
    // Buffers are restored between launches, so only the device's own timestamps can time the kernel alone.
    queue.queue = CommandQueue::create_default(&queue.context, CL_QUEUE_PROFILING_ENABLE).map_err(refused)?;
    let eviction = match queue.spec.make {
        OpenClMake::Cpu => None,
        _ => Some(queue.allocate(rotation_bytes(&queue.spec).min(queue.capacity().buffer_bytes / 4.0) as usize)?),
    };
    Ok(Box::new(UserKernels { slots: Vec::new(), kernels: Recent::new(KEPT_KERNELS), eviction, queue }))
}

struct UserKernels {
    slots: Vec<Slot>,
    /// The loaded kernel is the latest.
    kernels: Recent<Launch, Kernel>,
    /// Written before each launch on a GPU, to push the arguments out of its cache.
    eviction: Option<Buffer<u8>>,
    queue: Queue,
}

enum Slot {
    Scalar(Vec<u8>),
    /// `inner` is the part of `working` between its guard bands.
    Buffer {
        inner: Buffer<u8>,
        working: Buffer<u8>,
        initial: Buffer<u8>,
        bytes: usize,
    },
}

/// The source and the options. Defines go into the source, since drivers disagree on how to quote an option.
fn program_of(launch: &Launch) -> (String, String) {
    let (mut source, mut options) = (String::new(), Vec::new());
    let folder = launch.path.parent().filter(|_| launch.source.contains("include"));
    for flag in folder.map(|folder| format!("-I{}", folder.display())).iter().chain(&launch.flags) {
        if let Some(define) = flag.strip_prefix("-D").filter(|define| !define.is_empty()) {
            let (name, value) = define.split_once('=').unwrap_or((define, "1"));
            _ = writeln!(source, "#define {name} {value}");
        } else if let Some(folder) = flag.strip_prefix("-I").filter(|folder| folder.contains(' ')) {
            options.push(format!("-I \"{folder}\""));
        } else {
            options.push(flag.clone());
        }
    }
    (format!("{source}#line 1\n{}", launch.source), options.join(" "))
}

fn build(queue: &Queue, slots: &[Slot], launch: &Launch) -> Result<Kernel, Failure> {
    let (source, options) = program_of(launch);
    let program = compile(&queue.context, &source, &options)?;
    let name = &launch.function;
    let missing = |error| FailureKind::Build.because(format!("there is no kernel `{name}`: {error}"));
    let kernel = Kernel::create(&program, name).map_err(missing)?;

    let (taken, given) = (kernel.num_args().map_err(refused)? as usize, slots.len());
    if taken != given {
        return Err(FailureKind::Build.because(format!("`{name}` takes {taken} arguments, but the job has {given}")));
    }
    for (index, slot) in (0..).zip(slots) {
        let misfit =
            |error| FailureKind::Build.because(format!("argument {} does not fit `{name}`: {error}", index + 1));
        slot.pass_to(&kernel, index).map_err(misfit)?;
    }
    Ok(kernel)
}

impl Slot {
    fn pass_to(&self, kernel: &Kernel, index: u32) -> Result<(), ClError> {
        // SAFETY: the driver copies each value and checks its size. A buffer lives as long as the kernels do.
        unsafe {
            match self {
                Self::Buffer { inner, .. } => kernel.set_arg(index, &inner.get()),
                Self::Scalar(bytes) => {
                    cl3::kernel::set_kernel_arg(kernel.get(), index, bytes.len(), bytes.as_ptr().cast())
                        .map_err(ClError)
                }
            }
        }
    }
}

impl Launcher for UserKernels {
    fn open(&mut self, arguments: &[Argument]) -> Result<(), Failure> {
        self.kernels.clear();
        self.slots.clear();
        for argument in arguments {
            self.slots.push(match argument {
                Argument::Scalar(bytes) => Slot::Scalar(bytes.clone()),
                Argument::Buffer(content) => {
                    let bytes = content.len();
                    let (working, initial) = (self.queue.allocate(bytes)?, self.queue.allocate(bytes)?);
                    self.queue.write(&initial, 0, content)?;
                    // SAFETY: the range is within the buffer, and a guard band is a multiple of any device's alignment.
                    let inner =
                        unsafe { working.create_sub_buffer(CL_MEM_READ_WRITE, GUARD_BYTES, bytes - 2 * GUARD_BYTES) };
                    Slot::Buffer { inner: inner.map_err(refused)?, working, initial, bytes }
                }
            });
        }
        Ok(())
    }

    fn load(&mut self, launch: &Launch) -> Result<(), Failure> {
        self.kernels.select(launch, || build(&self.queue, &self.slots, launch)).map(drop)
    }

    fn run(&mut self) -> Result<f64, Failure> {
        let (launch, kernel) =
            self.kernels.latest().ok_or_else(|| FailureKind::Build.because("no kernel is loaded"))?;
        let queue = &self.queue.queue;
        let items: [usize; 3] = std::array::from_fn(|axis| launch.grid[axis] * launch.block[axis]);
        // SAFETY: each range is a whole buffer, both sizes have three dimensions, and every argument is set. What the
        // user's kernel does with them is the worker's risk.
        let event = unsafe {
            for slot in &mut self.slots {
                if let Slot::Buffer { working, initial, bytes, .. } = slot {
                    queue.enqueue_copy_buffer(initial, working, 0, 0, *bytes, &[]).map_err(refused)?;
                }
            }
            if let Some(eviction) = &mut self.eviction {
                let bytes = eviction.size().map_err(refused)?;
                queue.enqueue_fill_buffer(eviction, &[0u8], 0, bytes, &[]).map_err(refused)?;
            }
            queue.enqueue_nd_range_kernel(kernel.get(), 3, ptr::null(), items.as_ptr(), launch.block.as_ptr(), &[])
        }
        .map_err(refused)?;
        event.wait().map_err(faulted)?;
        let (start, end) =
            (event.profiling_command_start().map_err(faulted)?, event.profiling_command_end().map_err(faulted)?);
        Ok(end.saturating_sub(start) as f64 / 1e3)
    }

    fn read(&mut self, argument: usize) -> Result<Vec<u8>, Failure> {
        match &self.slots[argument] {
            Slot::Scalar(bytes) => Ok(bytes.clone()),
            Slot::Buffer { working, bytes, .. } => self.queue.read(working, 0, *bytes),
        }
    }
}
