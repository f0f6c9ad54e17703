//! What the CUDA families need to know.

use serde::{Deserialize, Serialize};

use crate::DType;

/// An NVIDIA GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CudaSpec {
    /// The compute capability, as in 90 for 9.0.
    pub capability: u32,
    /// Multiprocessors.
    pub multiprocessors: usize,
    /// The most shared memory that a block can ask for.
    pub shared_bytes: usize,
    /// The size of the L2 cache.
    pub l2_bytes: usize,
}

impl CudaSpec {
    pub(crate) fn missing_type(&self, dtype: DType) -> Option<&'static str> {
        (dtype == DType::Bf16 && self.capability < 80).then_some("this GPU has no bf16")
    }
}
