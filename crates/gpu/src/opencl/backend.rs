//! The worker's view of an OpenCL device.

use std::rc::Rc;

use kernsmith_core::{
    Artefact, Backend, Candidate, Config, Device, Digest, Failure, FailureKind, Limits, Problem, Trial, Vendor,
};

use super::clblast::ClBlast;
use super::queue::Queue;
use super::{call, limits};
use crate::portable::Harness;

/// Opens a device, with CLBlast if `vendor` is given.
pub fn backend(device: &Device, vendor: Option<&Vendor>) -> Result<Box<dyn Backend>, Failure> {
    Ok(Box::new(OpenCl::new(device, vendor)?))
}

pub(super) struct OpenCl {
    device: Device,
    pub harness: Option<Harness<Queue>>,
    vendor: Option<Rc<ClBlast>>,
    pub queue: Queue,
}

fn opened(harness: &mut Option<Harness<Queue>>) -> Result<&mut Harness<Queue>, Failure> {
    harness.as_mut().ok_or_else(|| FailureKind::Unsupported.because("no problem is open"))
}

impl OpenCl {
    pub fn new(device: &Device, vendor: Option<&Vendor>) -> Result<Self, Failure> {
        let vendor = vendor.map(ClBlast::load).transpose()?.map(Rc::new);
        Ok(Self { device: device.clone(), harness: None, vendor, queue: Queue::new(device)? })
    }
}

impl Backend for OpenCl {
    fn device(&self) -> &Device {
        &self.device
    }

    fn vendor_version(&self) -> Option<String> {
        self.vendor.as_ref().map(|vendor| vendor.version.clone())
    }

    fn limits(&mut self) -> Result<Limits, Failure> {
        limits::measure(&self.queue)
    }

    fn compile_ahead(&mut self, problem: &Problem, configs: &[Config]) {
        for call in configs.iter().filter_map(|config| call(problem, &self.queue.spec, config).ok()) {
            self.queue.compiler.start(call.source);
        }
    }

    fn open(&mut self, problem: &Problem) -> Result<(), Failure> {
        // The last problem's memory may be needed for this one.
        self.harness = None;
        self.harness = Some(Harness::open(&self.queue, problem)?);
        Ok(())
    }

    fn vendor_configs(&mut self) -> Vec<Config> {
        let harness = self.harness.as_ref().filter(|_| self.vendor.is_some());
        harness.map_or_else(Vec::new, |harness| ClBlast::configs(harness.problem()))
    }

    fn load(&mut self, candidate: &Candidate) -> Result<(), Failure> {
        let harness = opened(&mut self.harness)?;
        harness.deselect();
        match (candidate, &self.vendor) {
            (Candidate::Generated(config), _) => {
                harness.load(&self.queue, call(harness.problem(), &self.queue.spec, config)?)
            }
            (Candidate::Vendor(config), Some(vendor)) => {
                harness.select(&self.queue, vendor.prepare(&self.queue, harness.problem(), config)?, 0)
            }
            (Candidate::Vendor(_), None) => Err(FailureKind::Unsupported.because("no vendor library is loaded")),
        }
    }

    fn fill(&mut self, trial: &Trial) -> Result<(), Failure> {
        opened(&mut self.harness)?.fill(&self.queue, trial)
    }

    fn run(&mut self) -> Result<(), Failure> {
        opened(&mut self.harness)?.run(&self.queue)
    }

    fn compare(&mut self, slack: f64) -> Result<Digest, Failure> {
        opened(&mut self.harness)?.compare(&self.queue, slack)
    }

    fn time(&mut self, calls: usize) -> Result<f64, Failure> {
        opened(&mut self.harness)?.time(&self.queue, calls)
    }

    fn artefact(&mut self) -> Result<Artefact, Failure> {
        Ok(Artefact { binaries: Vec::new(), scratch_bytes: opened(&mut self.harness)?.scratch_bytes()? })
    }
}
