//! The worker's view of an OpenCL device.

use kernsmith_core::{Backend, Config, Device, Failure, Limits, Problem, Vendor};

use super::clblast::ClBlast;
use super::queue::Queue;
use crate::portable::{Call, Library, PortableBackend, Provider};

/// Opens a device, with CLBlast if `vendor` is given.
pub fn backend(device: &Device, vendor: Option<&Vendor>) -> Result<Box<dyn Backend>, Failure> {
    let library = vendor.map(ClBlast::load).transpose()?.map(|library| Box::new(library) as Box<dyn Library<Queue>>);
    Ok(Box::new(PortableBackend::new(device, Queue::new(device)?, library)))
}

impl Provider for Queue {
    fn call(&self, problem: &Problem, config: &Config) -> Option<Call> {
        super::call(problem, &self.spec, config)
    }

    fn start(&self, source: &str) {
        self.compiler.start(source);
    }

    fn is_built(&self, source: &str) -> bool {
        self.compiler.is_built(source)
    }

    fn limits(&self) -> Result<Limits, Failure> {
        super::limits::measure(self)
    }
}
