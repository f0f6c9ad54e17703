//! The CUDA and OpenCL kernels and back ends. Internal: use the `kernsmith` crate instead.

mod cache;
pub mod cuda;
mod export;
#[cfg(feature = "opencl")]
pub mod opencl;
mod portable;

pub use export::{Export, export};
