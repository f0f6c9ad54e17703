//! One device's context and queue.

use std::cell::RefCell;
use std::fmt::Debug;
use std::mem::ManuallyDrop;
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use kernsmith_core::device::{OpenClMake, OpenClSpec};
use kernsmith_core::{DType, Device, Failure, FailureKind, Hardware, Limits, Problem, Recent};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::error_codes::{self as codes, ClError};
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::types::CL_BLOCKING;

use super::compiler::Compiler;
use super::devices;
use crate::runtime::cache::Cache;
use crate::runtime::{Address, Arg, Batch, Capacity, Frame, Grid, Language, Launch, Runtime, Source, copies_spanning};

/// Programs that stay loaded, so that the finalists of a race are not built again.
const KEPT_PROGRAMS: usize = 64;
/// Several times any second-level cache, whose size NVIDIA does not report.
const MIN_ROTATION_BYTES: f64 = 200e6;

/// A built program's kernels, by name.
pub(crate) struct Program(Vec<(String, Kernel)>);

/// A device that is ready for work.
pub(crate) struct Queue {
    pub queue: CommandQueue,
    pub context: Arc<Context>,
    pub compiler: Compiler,
    pub spec: OpenClSpec,
    memory_bytes: u64,
    /// By source.
    programs: RefCell<Recent<String, Rc<Program>>>,
}

/// How much data timed calls go through before they come back to the same operands. A processor is timed warm.
pub(crate) fn rotation_bytes(spec: &OpenClSpec) -> f64 {
    if spec.make == OpenClMake::Cpu { 0.0 } else { MIN_ROTATION_BYTES.max(4.0 * spec.cache_bytes as f64) }
}

/// What an error means while work is being queued.
pub(super) fn refused(error: ClError) -> Failure {
    match error.0 {
        codes::CL_MEM_OBJECT_ALLOCATION_FAILURE | codes::CL_OUT_OF_HOST_MEMORY | codes::CL_DEVICE_NOT_AVAILABLE => {
            FailureKind::Surroundings
        }
        codes::CL_INVALID_BUFFER_SIZE => FailureKind::TooBig,
        // The compiled kernel needs more registers or local memory than the device has.
        codes::CL_OUT_OF_RESOURCES | codes::CL_INVALID_WORK_GROUP_SIZE | codes::CL_INVALID_WORK_ITEM_SIZE => {
            FailureKind::Unsupported
        }
        // A device with 32-bit addresses cannot count so many work-items.
        codes::CL_INVALID_GLOBAL_WORK_SIZE => FailureKind::Unsupported,
        _ => FailureKind::Crash,
    }
    .because(format!("OpenCL: {error}"))
}

/// What an error means while work is being waited for: a fault in a kernel is reported then, as any code at all.
pub(super) fn faulted(error: ClError) -> Failure {
    let failure = refused(error);
    if failure.kind == FailureKind::Surroundings { failure } else { Failure { kind: FailureKind::Crash, ..failure } }
}

impl Queue {
    pub fn new(device: &Device) -> Result<Self, Failure> {
        let found = devices::find().map_err(|why| FailureKind::Unsupported.because(why))?;
        // The loader's order can differ from process to process, so the number only chooses among equal devices.
        let alike = found.iter().filter(|(known, _)| known.model == device.model);
        let same = alike.max_by_key(|(known, _)| (known.unique == device.unique, known.id == device.id));
        let (Some(&(_, handle)), Hardware::OpenCl(spec)) = (same, &device.hardware) else {
            let models: Vec<_> = found.iter().map(|(known, _)| known.model.as_str()).collect();
            let detail = format!("{} is not among this process's OpenCL devices: {}", device.model, models.join("; "));
            return Err(FailureKind::Unsupported.because(detail));
        };
        let unavailable = |error| FailureKind::Surroundings.because(format!("cannot open {}: {error}", device.id));
        let context = Arc::new(Context::from_device(&handle).map_err(unavailable)?);
        let cache =
            (spec.make != OpenClMake::Cpu).then(|| Cache::new(&format!("{} {}", device.model, device.software)));
        Ok(Self {
            queue: CommandQueue::create_default(&context, 0).map_err(unavailable)?,
            compiler: Compiler::new(context.clone(), cache),
            context,
            spec: *spec,
            memory_bytes: device.memory_bytes,
            programs: Recent::new(KEPT_PROGRAMS).into(),
        })
    }

    /// The microseconds that the device takes over what `enqueue` queues.
    pub fn elapsed_us(&self, enqueue: impl FnOnce() -> Result<(), Failure>) -> Result<f64, Failure> {
        self.finish()?;
        // A profiling queue would put a timestamp between every two kernels, so a batch is timed from the host.
        let start = Instant::now();
        enqueue()?;
        self.finish()?;
        Ok(start.elapsed().as_secs_f64() * 1e6)
    }
}

fn only_in_cuda(what: &impl Debug) -> Failure {
    FailureKind::Unsupported.because(format!("OpenCL cannot launch with {what:?}"))
}

/// Sets a kernel's parameters in turn. For each method, the next parameter must have the value's type.
struct Parameters<'a> {
    kernel: &'a Kernel,
    frame: &'a Frame<'a, Buffer<u8>>,
    next: u32,
}

impl Parameters<'_> {
    unsafe fn push(&mut self, arg: &Arg) -> Result<(), Failure> {
        let Frame { operands, scratch, scalars, .. } = self.frame;
        // SAFETY: the caller's contract.
        unsafe {
            match *arg {
                Arg::Operand(index) => {
                    self.set(operands[index].buffer.get()).and_then(|()| self.push(&Arg::size(operands[index].first)))
                }
                Arg::Scratch { start_bytes, element_bytes } => {
                    let scratch = scratch.as_ref().expect("a plan's frame has scratch");
                    self.set(scratch.buffer.get())?;
                    self.push(&Arg::size((scratch.first + start_bytes) / element_bytes))
                }
                Arg::Pointer(Address::Operand(index)) if operands[index].first == 0 => {
                    self.set(operands[index].buffer.get())
                }
                Arg::Scalar(index, dtype) => self.push(&Arg::Real(scalars[index], dtype)),
                Arg::Real(value, DType::F64) => self.set(value),
                Arg::Real(value, _) => self.set(value as f32),
                Arg::Uint(value) => self.set(value),
                Arg::Ulong(value) => self.set(value),
                Arg::Pointer(_) | Arg::UnlessZero { .. } | Arg::Preset(..) | Arg::Struct(..) | Arg::TensorMap(_) => {
                    Err(only_in_cuda(arg))
                }
            }
        }
    }

    unsafe fn set<T>(&mut self, value: T) -> Result<(), Failure> {
        self.next += 1;
        // SAFETY: the caller's contract.
        unsafe { self.kernel.set_arg(self.next - 1, &value) }.map_err(refused)
    }
}

impl Runtime for Queue {
    type Buffer = Buffer<u8>;
    type Program = Rc<Program>;
    type Recording = ();
    const LANGUAGE: Language = Language::OpenCl;
    /// Every check goes through the bands, and a device may be a slow simulator.
    const GUARD_BYTES: usize = 2048;

    fn capacity(&self) -> Capacity {
        Capacity {
            memory_bytes: self.memory_bytes as f64,
            // The host or a display may share it.
            ample_bytes: self.memory_bytes as f64 / 2.0,
            buffer_bytes: self.spec.max_buffer_bytes as f64,
            max_threads: self.spec.max_threads,
            local_bytes: self.spec.local_bytes,
        }
    }

    fn limits(&self) -> Result<Limits, Failure> {
        super::limits::measure(self)
    }

    fn copies(&self, problem: &Problem, _: bool) -> f64 {
        copies_spanning(rotation_bytes(&self.spec), problem)
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer<u8>, Failure> {
        // SAFETY: no host memory is lent to the buffer.
        unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE, bytes, ptr::null_mut()) }.map_err(refused)
    }

    fn write(&self, buffer: &Buffer<u8>, offset: usize, bytes: &[u8]) -> Result<(), Failure> {
        // opencl3's own method wants the handle exclusively, which the driver does not need.
        let mut handle = ManuallyDrop::new(Buffer::new(buffer.get()));
        // SAFETY: the call blocks, so `bytes` outlives the copy; the driver checks the range.
        unsafe { self.queue.enqueue_write_buffer(&mut handle, CL_BLOCKING, offset, bytes, &[]) }
            .map(drop)
            .map_err(faulted)
    }

    fn read(&self, buffer: &Buffer<u8>, offset: usize, bytes: usize) -> Result<Vec<u8>, Failure> {
        let mut host = vec![0; bytes];
        // SAFETY: as for `write`.
        unsafe { self.queue.enqueue_read_buffer(buffer, CL_BLOCKING, offset, &mut host, &[]) }.map_err(faulted)?;
        Ok(host)
    }

    fn start(&self, source: &Source) {
        self.compiler.start(&source.text());
    }

    fn is_built(&self, source: &Source) -> bool {
        self.compiler.is_built(&source.text())
    }

    fn build(&self, source: &Source) -> Result<Rc<Program>, Failure> {
        let text = source.text();
        let build = || {
            let built = self.compiler.build(&text)?;
            let kernel = |name: &str| Ok((name.to_owned(), Kernel::create(&built, name)?));
            let kernels: Result<_, ClError> = built.kernel_names().split(';').map(kernel).collect();
            Ok(Rc::new(Program(kernels.map_err(|error| FailureKind::Build.because(error))?)))
        };
        self.programs.borrow_mut().select(&text, build).cloned()
    }

    unsafe fn launch(&self, program: &Rc<Program>, launch: &Launch, frame: &Frame<Buffer<u8>>) -> Result<(), Failure> {
        let Some((_, kernel)) = program.0.iter().find(|(name, _)| name == launch.kernel) else {
            return Err(FailureKind::Build.because(format!("the program has no kernel `{}`", launch.kernel)));
        };
        let Grid { groups: [groups, 1, 1], threads: [threads, 1, 1], cluster: 1, .. } = launch.grid else {
            return Err(only_in_cuda(&launch.grid));
        };
        if groups == 0 {
            return Ok(());
        }
        let mut parameters = Parameters { kernel, frame, next: 0 };
        // SAFETY: the caller vouches for the types.
        launch.args.iter().try_for_each(|arg| unsafe { parameters.push(arg) })?;
        // opencl3's own launch always makes an event, which can cost as much as a small kernel.
        let (items, none) = (groups * threads, ptr::null_mut());
        let status = cl3::load_library().as_ref().ok().and_then(|library| {
            library.clEnqueueNDRangeKernel(
                self.queue.get(),
                kernel.get(),
                1,
                ptr::null(),
                &items,
                &threads,
                0,
                none,
                none,
            )
        });
        match status.unwrap_or(codes::DLOPEN_FUNCTION_NOT_AVAILABLE) {
            codes::CL_SUCCESS => Ok(()),
            code => Err(refused(ClError(code))),
        }
    }

    fn finish(&self) -> Result<(), Failure> {
        self.queue.finish().map_err(faulted)
    }

    fn time(&self, Batch { calls, next_turn, enqueue, .. }: Batch, _: &mut Option<()>) -> Result<f64, Failure> {
        Ok(self.elapsed_us(|| (next_turn..next_turn + calls).try_for_each(enqueue))? / calls as f64)
    }
}
