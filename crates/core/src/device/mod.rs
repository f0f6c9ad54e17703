//! Devices: how they are named, what they are, and how fast they can be.

mod cpu;
mod cuda;
mod limits;
mod opencl;

use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

pub use cpu::*;
pub use cuda::CudaSpec;
pub use limits::{Bandwidth, Limits, Peak};
pub use opencl::*;

/// A back end.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, EnumString, IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DeviceKind {
    /// The host's processor.
    Cpu,
    /// An NVIDIA GPU, through its driver.
    Cuda,
    /// Any OpenCL device.
    OpenCl,
}

/// A device of this machine: `cpu`, `cuda:N` or `opencl:N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display)]
pub enum DeviceId {
    /// The host's processor.
    #[display("cpu")]
    Cpu,
    /// A CUDA device, by the driver's number.
    #[display("cuda:{_0}")]
    Cuda(usize),
    /// An OpenCL device, counted through all platforms.
    #[display("opencl:{_0}")]
    OpenCl(usize),
}

impl DeviceId {
    /// The back end.
    pub fn kind(self) -> DeviceKind {
        match self {
            Self::Cpu => DeviceKind::Cpu,
            Self::Cuda(_) => DeviceKind::Cuda,
            Self::OpenCl(_) => DeviceKind::OpenCl,
        }
    }
}

impl FromStr for DeviceId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let lower = text.trim().to_ascii_lowercase();
        let (kind, index) = lower.split_once(':').unwrap_or((&lower, "0"));
        match (kind, index.parse()) {
            ("cpu", Ok(0)) => Ok(Self::Cpu),
            ("cuda", Ok(index)) => Ok(Self::Cuda(index)),
            ("opencl", Ok(index)) => Ok(Self::OpenCl(index)),
            _ => Err(format!("expected cpu, cuda:N or opencl:N, found {text:?}")),
        }
    }
}

crate::text::serde_as_text!(DeviceId);

/// What a back end's families need to know to lay out a space.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Hardware {
    /// A processor.
    Cpu(CpuSpec),
    /// An NVIDIA GPU.
    Cuda(CudaSpec),
    /// An OpenCL device.
    OpenCl(OpenClSpec),
}

/// A device as found. Describing one is quick: it creates no context and measures nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// Its name on this machine.
    pub id: DeviceId,
    /// What kind of chip it is. Devices of one back end with the same model share their results.
    pub model: String,
    /// The threads that a CPU kernel may use, which are part of a result's key; 0 on other devices.
    pub threads: usize,
    /// The driver and compiler. When they change, winners are verified and raced again.
    pub software: String,
    /// Tells this physical device from the machine's others, whatever its number is in this process.
    pub unique: String,
    /// The memory that operands can use.
    pub memory_bytes: u64,
    /// What its families need to know.
    pub hardware: Hardware,
}
