//! BLAS 1, BLAS 2 and expressions on CUDA, through the portable kernels.

mod cublas;
mod runtime;

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Backend, Device, Failure, Hardware, Problem, Routed, Space, Vendor};

use self::cublas::Cublas;
use self::runtime::Stream;
use super::backend::CudaBackend;
use crate::portable::formula::{Target, Task};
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

pub(super) fn task(problem: &Problem, spec: &CudaSpec) -> Option<Task> {
    // Calls are timed in a graph, where a launch costs less than on a stream.
    let machine = Machine { launch_us: 1.0, ..Machine::nvidia(spec.multiprocessors, TYPICAL_MHZ) };
    let target =
        Target { language: Language::Cuda, machine, max_threads: MAX_THREADS, local_bytes: STATIC_SHARED_BYTES };
    Some(Task { fused: problem.fused()?, target })
}

/// The number of the compiler's target, such as `80` or `90a`.
pub(super) fn architecture(spec: &CudaSpec) -> String {
    format!("{}{}", spec.capability, if spec.capability == 90 { "a" } else { "" })
}

pub(super) fn options(spec: &CudaSpec) -> Vec<String> {
    vec![format!("--gpu-architecture=sm_{}", architecture(spec)), "--std=c++17".to_owned()]
}

/// How much data timed calls go through before they come back to the same operands.
pub(super) fn rotation_bytes(spec: &CudaSpec) -> f64 {
    4.0 * spec.l2_bytes as f64
}
