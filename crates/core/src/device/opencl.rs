//! What the OpenCL families need to know.

use serde::{Deserialize, Serialize};

/// Who designed a device. It only steers estimates: every kernel is right on every make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OpenClMake {
    /// An NVIDIA GPU.
    Nvidia,
    /// An AMD GPU.
    Amd,
    /// An Intel GPU.
    Intel,
    /// Any other GPU, such as a phone's.
    OtherGpu,
    /// The host's processor.
    Cpu,
}

/// An OpenCL device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenClSpec {
    /// Who designed it.
    pub make: OpenClMake,
    /// Compute units.
    pub units: usize,
    /// Their highest clock.
    pub clock_mhz: usize,
    /// The most work-items in a one-dimensional work-group.
    pub max_threads: usize,
    /// The local memory of a work-group.
    pub local_bytes: usize,
    /// The size of the cache before global memory, as reported.
    pub cache_bytes: u64,
    /// The largest single buffer.
    pub max_buffer_bytes: u64,
    /// Whether it computes in double precision.
    pub has_f64: bool,
}
