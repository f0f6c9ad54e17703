//! Generates, verifies and tunes matrix kernels for the shapes that a program really uses.

mod api;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod input;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod tuning;
pub use api::*;
