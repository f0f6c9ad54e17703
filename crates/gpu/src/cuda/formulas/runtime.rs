//! The CUDA driver as a runtime for portable kernels.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::CString;
use std::rc::Rc;

use kernsmith_core::{Config, Device, Failure, FailureKind, Limits, Problem};

use crate::cache::Cache;
use crate::cuda::context::{Buffer, Context};
use crate::cuda::driver::cu;
use crate::cuda::kernel::{Kernel, Launch, argument};
use crate::cuda::nvrtc::{Nvrtc, nvrtc};
use crate::cuda::timer::Recording;
use crate::portable::{Call, Capacity, Grid, Language, Provider, Runtime, Value};

/// A loaded module.
pub(super) struct Program {
    kernels: Vec<(String, Kernel)>,
    /// Whether its kernels wait for the one before them, so that they may be launched early.
    overlaps: bool,
}

pub(super) struct Stream {
    /// By source. A module stays loaded, since it must outlive its launches.
    programs: RefCell<HashMap<String, Rc<Program>>>,
    cache: RefCell<Cache>,
    nvrtc: &'static Nvrtc,
    memory_bytes: f64,
    pub context: Context,
}

impl Stream {
    pub fn new(device: &Device) -> Result<Self, Failure> {
        let (context, nvrtc) = (Context::new(device)?, nvrtc().map_err(|why| FailureKind::Unsupported.because(why))?);
        let (cache, memory_bytes) = (Cache::new(&nvrtc.version).into(), 0.95 * device.memory_bytes as f64);
        Ok(Self { programs: RefCell::default(), cache, nvrtc, memory_bytes, context })
    }

    fn key(&self, source: &str) -> String {
        format!("{} {}", super::options(&self.context.spec).join(" "), blake3::hash(source.as_bytes()))
    }

    fn job(&self, source: &str) -> impl Fn() -> Result<Vec<u8>, String> + Send + Sync + 'static {
        let (nvrtc, source, options) = (self.nvrtc, source.to_owned(), super::options(&self.context.spec));
        move || nvrtc.compile(&source, &options)
    }
}

impl Runtime for Stream {
    type Buffer = Buffer;
    type Program = Program;
    const LANGUAGE: Language = Language::Cuda;

    fn capacity(&self) -> Capacity {
        let (memory_bytes, rotation_bytes) = (self.memory_bytes, super::rotation_bytes(&self.context.spec));
        Capacity { memory_bytes, buffer_bytes: memory_bytes, rotation_bytes, max_threads: super::MAX_THREADS }
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer, Failure> {
        self.context.allocate(bytes)
    }

    fn write(&self, buffer: &mut Buffer, offset: usize, bytes: &[u8]) -> Result<(), Failure> {
        assert!(offset + bytes.len() <= buffer.bytes);
        let (to, stream) = (buffer.address + offset as u64, self.context.stream);
        // SAFETY: both ranges have this length, and `bytes` outlives the copy, which is waited for.
        unsafe { cu!(self.context.driver, cuMemcpyHtoDAsync_v2(to, bytes.as_ptr().cast(), bytes.len(), stream)) }?;
        self.finish()
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<(), Failure> {
        bytes.copy_from_slice(&self.context.read(buffer, offset, bytes.len())?);
        Ok(())
    }

    fn build(&self, source: &str) -> Result<Rc<Program>, Failure> {
        if let Some(program) = self.programs.borrow().get(source) {
            return Ok(program.clone());
        }
        let code = self.cache.borrow_mut().get(&self.key(source), self.job(source));
        let code = code.map_err(|log| FailureKind::Build.because(log))?;
        let mut kernels: Vec<(String, Kernel)> = Vec::new();
        for name in crate::portable::kernel_names(source) {
            let entry = CString::new(name).map_err(|error| FailureKind::Build.because(error))?;
            let kernel = match kernels.first() {
                Some((_, first)) => first.sibling(&entry)?,
                None => Kernel::load_entry(self.context.driver, &code, &entry, 0)?,
            };
            kernels.push((name.to_owned(), kernel));
        }
        let overlaps = self.context.spec.capability >= 90 && source.contains("AWAIT_PREVIOUS_KERNEL();");
        let program = Rc::new(Program { kernels, overlaps });
        self.programs.borrow_mut().insert(source.to_owned(), program.clone());
        Ok(program)
    }

    unsafe fn launch(&self, program: &Program, name: &str, grid: Grid, args: &[Value<Buffer>]) -> Result<(), Failure> {
        let Some((_, kernel)) = program.kernels.iter().find(|(known, _)| known == name) else {
            return Err(FailureKind::Build.because(format!("the program has no kernel `{name}`")));
        };
        if grid.groups == 0 {
            return Ok(());
        }
        let pointers = args.iter().map(|arg| match arg {
            Value::Buffer(buffer) => argument(&buffer.address),
            Value::U32(value) => argument(value),
            Value::U64(value) => argument(value),
            Value::F32(value) => argument(value),
            Value::F64(value) => argument(value),
        });
        let launch = Launch { overlaps: program.overlaps, ..Launch::linear(grid.groups, grid.threads) };
        // SAFETY: the caller vouches for the arguments, which the pointers borrow.
        unsafe { kernel.launch(launch, self.context.stream, &pointers.collect::<Vec<_>>()) }
    }

    fn finish(&self) -> Result<(), Failure> {
        self.context.finish()
    }

    fn time(&self, enqueue: &mut dyn FnMut() -> Result<(), Failure>) -> Result<f64, Failure> {
        Recording::new(&self.context, 1, |_| enqueue())?.time(&self.context, 1, false)
    }
}

impl Provider for Stream {
    fn call(&self, problem: &Problem, config: &Config) -> Option<Call> {
        super::task(problem, &self.context.spec)?.call(config)
    }

    fn start(&self, source: &str) {
        self.cache.borrow_mut().start(&self.key(source), self.job(source));
    }

    fn is_built(&self, source: &str) -> bool {
        self.cache.borrow().is_built(&self.key(source))
    }

    fn limits(&self) -> Result<Limits, Failure> {
        crate::cuda::limits::measure(&self.context)
    }
}
