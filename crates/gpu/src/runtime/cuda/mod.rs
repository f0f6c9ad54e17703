//! The CUDA driver as a runtime.

mod context;
mod devices;
pub mod driver;
pub(crate) mod headers;
mod job;
mod kernel;
pub(crate) mod limits;
pub(crate) mod nvrtc;
mod program;
pub(crate) mod sizing;
mod tensor_map;
mod timer;

pub(crate) use context::{Buffer, Context};
pub use devices::{describe, devices};
pub use job::launcher;
use kernsmith_core::device::CudaSpec;
pub use program::{Arguments, LoadedPlan, Program};
pub(crate) use tensor_map::{BoxShape, TensorMap};

use super::Capacity;

pub(crate) const MAX_THREADS: usize = 1024;
/// What a block may have without asking.
pub(crate) const STATIC_SHARED_BYTES: usize = 48 << 10;

/// The number of the compiler's target, such as `80`. Hopper's is `90a`, without which there is no wgmma.
pub(crate) fn architecture(capability: u32) -> String {
    format!("{capability}{}", if capability == 90 { "a" } else { "" })
}

pub(crate) fn options(capability: u32) -> Vec<String> {
    vec![format!("--gpu-architecture=sm_{}", architecture(capability)), "--std=c++17".to_owned()]
}

pub(crate) fn capacity(memory_bytes: f64) -> Capacity {
    // The rest is left to the context, cuBLAS and the scratch.
    let bytes = 0.95 * memory_bytes;
    let (max_threads, local_bytes) = (MAX_THREADS, STATIC_SHARED_BYTES);
    Capacity { memory_bytes: bytes, ample_bytes: bytes, buffer_bytes: bytes, max_threads, local_bytes }
}

/// How much data timed calls go through before they come back to the same operands.
pub(crate) fn rotation_bytes(spec: &CudaSpec) -> f64 {
    4.0 * spec.l2_bytes as f64
}
