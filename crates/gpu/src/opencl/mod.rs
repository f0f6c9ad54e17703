//! The OpenCL back end. It needs OpenCL 1.2 and no extension, and loads the driver at run time.

mod backend;
mod clblast;
mod compiler;
mod devices;
mod gemm;
mod limits;
mod machine;
mod queue;
#[cfg(test)]
mod tests;

use kernsmith_core::device::OpenClSpec;
use kernsmith_core::{Config, Device, Failure, FailureKind, Hardware, Problem, Space};

pub use backend::backend;
pub use clblast::{vendor_at, vendors};
pub use devices::devices;

use crate::portable::Call;
use gemm::Product;

/// The configurations that can compute a canonical problem on a device.
pub fn space(problem: &Problem, device: &Device) -> Space {
    let family = match (problem, &device.hardware) {
        (Problem::Gemm(gemm), Hardware::OpenCl(spec)) => Product { gemm: *gemm, spec: *spec }.family(),
        _ => None,
    };
    Space { families: family.into_iter().collect() }
}

/// The source and launches of a configuration.
pub(crate) fn call(problem: &Problem, spec: &OpenClSpec, config: &Config) -> Result<Call, Failure> {
    match problem {
        Problem::Gemm(gemm) => Product { gemm: *gemm, spec: *spec }.call(config),
        _ => None,
    }
    .ok_or_else(|| FailureKind::Unsupported.because(format!("{config} cannot compute {problem} on this device")))
}
