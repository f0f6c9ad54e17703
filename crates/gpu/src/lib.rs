//! The CUDA and OpenCL kernels and back ends. Internal: use the `kernsmith` crate instead.

mod cache;
pub mod cuda;
#[cfg(feature = "opencl")]
pub mod opencl;
mod portable;
