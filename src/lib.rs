//! Generates, verifies and tunes matrix kernels for the shapes that a program really uses.

mod api;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub use api::*;
