//! The OpenCL back end. It needs OpenCL 1.2 and no extension, and loads the driver at run time.

mod backend;
mod clblast;
mod compiler;
mod devices;
pub(crate) mod export;
mod gemm;
mod job;
mod limits;
mod loader;
mod machine;
mod queue;
#[cfg(test)]
mod tests;

use kernsmith_core::device::OpenClSpec;
use kernsmith_core::{Config, DType, Device, Hardware, Problem, Space};

pub use backend::backend;
pub use clblast::{vendor_at, vendors};
pub use devices::devices;
pub use job::launcher;

use crate::portable::formula::{Target, Task};
use crate::portable::{Call, Language};
use gemm::Product;

/// The configurations that can compute a canonical problem on a device.
pub fn space(problem: &Problem, device: &Device) -> Space {
    let family = match (problem, &device.hardware) {
        (Problem::Gemm(gemm), Hardware::OpenCl(spec)) => Product { gemm: *gemm, spec: *spec }.family(),
        (_, Hardware::OpenCl(spec)) => task(problem, spec).and_then(Task::family),
        _ => None,
    };
    Space { families: family.into_iter().collect() }
}

fn task(problem: &Problem, spec: &OpenClSpec) -> Option<Task> {
    let OpenClSpec { max_threads, local_bytes, has_f64, .. } = *spec;
    let target = Target { language: Language::OpenCl, machine: machine::machine(spec), max_threads, local_bytes };
    Some(Task { fused: problem.fused().filter(|fused| fused.dtype != DType::F64 || has_f64)?, target })
}

/// The source and launches of a configuration, if it is legal.
fn call(problem: &Problem, spec: &OpenClSpec, config: &Config) -> Option<Call> {
    match problem {
        Problem::Gemm(gemm) => Product { gemm: *gemm, spec: *spec }.call(config),
        _ => task(problem, spec).and_then(|task| task.call(config)),
    }
}
