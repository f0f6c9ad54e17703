//! PyTorch's operators as a rival. They run oneDNN with its changes of layout, or a kernel of PyTorch's own.

use kernsmith_aten::Aten;
use kernsmith_core::{Config, DeviceKind, Failure, FailureKind, Vendor};

use crate::device::Processor;
use crate::op::{Kernels, Prepared};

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
