//! BLAS 1, BLAS 2 and expressions on CUDA, through the portable kernels.

mod cublas;
mod plan;
mod program;
mod runtime;

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Backend, Device, Failure, Hardware, Problem, Routed, Space, Vendor};

use self::cublas::Cublas;
pub use self::plan::{FormulaArguments, FormulaPlan, LoadedFormula};
pub use self::program::Program;
use self::runtime::Stream;
use super::backend::CudaBackend;
use crate::portable::formula::{self, Target, Task};
use crate::portable::{Language, Library, Machine, PortableBackend};

const MAX_THREADS: usize = 1024;
/// What a block may have without asking.
const STATIC_SHARED_BYTES: usize = 48 << 10;
/// The driver's figure is not in the spec, and only the order of estimates matters.
const TYPICAL_MHZ: usize = 1800;

/// A back end on a GPU, with a cuBLAS to race if one is given. It stays on the thread that made it.
pub fn backend(device: &Device, vendor: Option<&Vendor>) -> Result<Box<dyn Backend>, Failure> {
    let products = CudaBackend::new(device, vendor)?;
    let (device, vendor) = (device.clone(), vendor.cloned().zip(products.vendor_version()));
    Ok(Box::new(Routed::new(products, move || {
        let stream = Stream::new(&device)?;
        let cublas =
            vendor.as_ref().map(|(vendor, version)| Cublas::load(&stream, vendor, version.clone())).transpose()?;
        Ok(PortableBackend::new(&device, stream, cublas.map(|cublas| Box::new(cublas) as Box<dyn Library<_>>)))
    })))
}

/// The configurations that can compute a canonical problem.
pub fn space(problem: &Problem, device: &Device) -> Space {
    match (problem, &device.hardware) {
        (Problem::Blas(_) | Problem::Expr(_), Hardware::Cuda(spec)) => {
            Space { families: task(problem, spec).and_then(Task::family).into_iter().collect() }
        }
        _ => super::families::space(problem, device),
    }
}

/// This build's version of a family, whether of products or of formulas.
pub fn family_version(family: &str) -> Option<u32> {
    if matches!(family, "map" | "reduce") { Some(formula::VERSION) } else { super::families::family_version(family) }
}

pub(super) fn task(problem: &Problem, spec: &CudaSpec) -> Option<Task> {
    // Calls are timed in a graph, where a launch costs less than on a stream.
    let machine = Machine { launch_us: 1.0, ..Machine::nvidia(spec.multiprocessors, TYPICAL_MHZ) };
    let target =
        Target { language: Language::Cuda, machine, max_threads: MAX_THREADS, local_bytes: STATIC_SHARED_BYTES };
    Some(Task { fused: problem.fused()?, target })
}

/// How much data timed calls go through before they come back to the same operands.
pub(super) fn rotation_bytes(spec: &CudaSpec) -> f64 {
    4.0 * spec.l2_bytes as f64
}
