//! Internal to kernsmith: its side of a PyTorch program.
//!
//! The work is done by the Python package in `kernsmith_torch/`, inside the program's own process and environment. This
//! crate carries that package, unpacks it and the stored changes into the user's cache, and tells the program where
//! they are.

#![forbid(unsafe_code)]

mod cache;
mod record;
mod settings;
mod trust;

pub use cache::Cache;
pub use record::{CUDA_GRAPHS, FUSED_STEP, Record, Verdict, pack};
pub use settings::{Hook, Settings, Task, applied};
pub use trust::check_private;
