//! The CUDA and OpenCL kernels and back ends. Internal: use the `kernsmith` crate instead.
//!
//! - `op` has a folder for each operation: its kernel families, its vendors' calls and its kernel files. A family turns
//!   a configuration into a [`Plan`], which is source and launches as plain data.
//! - `runtime` compiles and launches plans, and `export` prints them.
//! - `harness` fills, compares and times any operation on either runtime.
//! - `vendor` loads the vendors' libraries.
//!
//! Only `op` knows which operations there are.

#![cfg_attr(not(feature = "opencl"), allow(dead_code, unused_imports))]

pub mod cuda;
mod export;
mod harness;
mod op;
#[cfg(feature = "opencl")]
pub mod opencl;
mod runtime;
mod vendor;

pub use export::{Export, export};
pub use op::attention::Placement;
pub use op::{plan, rules, why_no_kernels};
pub use runtime::{Plan, Source};
