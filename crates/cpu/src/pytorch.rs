//! PyTorch's operators as a rival. They run oneDNN with its changes of layout, or a kernel of PyTorch's own.

use kernsmith_aten::{Aten, Memory, Place};
use kernsmith_core::{Config, DeviceKind, Failure, FailureKind, Vendor};

use crate::device::Processor;
use crate::op::{Arguments, Kernels, Prepared};

pub(crate) struct PyTorch {
    aten: &'static Aten,
    pub version: String,
}

impl PyTorch {
    pub fn load(vendor: &Vendor) -> Result<Self, Failure> {
        let unusable = |why| FailureKind::Build.because(format!("{}: {why}", vendor.path.display()));
        let aten = Aten::load(&vendor.path, DeviceKind::Cpu).map_err(unusable)?;
        Ok(Self { aten, version: kernsmith_aten::version(&vendor.path).unwrap_or_default() })
    }

    /// Its operator on all the threads, and on each smaller power of two.
    pub fn configs(&self, op: &dyn Kernels, processor: &Processor) -> Vec<Config> {
        let counts = processor.thread_counts().into_iter().rev();
        let counts = counts.filter(|&count| count.is_power_of_two() || count == processor.threads);
        let configs = counts.map(|count| Config::new("pytorch").with("threads", count as i64));
        if op.pytorch_call(self.aten).is_some() { configs.collect() } else { Vec::new() }
    }

    /// Sets it up as a configuration says, and returns the call.
    pub fn select(&self, op: &dyn Kernels, config: &Config) -> Option<Box<dyn Prepared>> {
        self.aten.set_threads(config.size("threads")?);
        op.pytorch_call(self.aten)
    }
}

/// A call of one operator. A refusal leaves the result unwritten, which fails its check.
pub(crate) struct Operator<F>(pub F);

impl<F: Fn(Memory) -> Option<()>> Operator<F> {
    fn call(&self, arguments: &Arguments, wants_result: bool) {
        let operands: Vec<_> = arguments.arrays.iter().map(|array| array.expose_provenance()).collect();
        self.0(Memory { operands: &operands, place: Place::CPU, wants_result });
    }
}

impl<F: Fn(Memory) -> Option<()>> Prepared for Operator<F> {
    unsafe fn repeat(&self, arguments: &Arguments, calls: usize) {
        (0..calls).for_each(|_| self.call(arguments, false));
    }

    unsafe fn run_with_scratch(&self, arguments: &Arguments, _: *mut u8) {
        self.call(arguments, true);
    }
}
