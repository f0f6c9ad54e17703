//! What the CPU's families need to know.

use serde::{Deserialize, Serialize};

/// A processor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CpuSpec {
    /// The widest instruction set that kernels may use: `avx512`, `avx512vl`, `avx2`, `neon` or `portable`.
    pub isa: String,
    /// Whether it is one of AMD's, whose cores have narrower arithmetic and a faster last cache than Intel's.
    pub is_amd: bool,
    /// One core's first data cache.
    pub l1_bytes: usize,
    /// One core's second cache.
    pub l2_bytes: usize,
    /// The cache that the cores share.
    pub l3_bytes: usize,
}
