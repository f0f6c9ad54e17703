//! Users' own code: what it is like, and how to tune it. Internal: use the `kernsmith` command instead.
//!
//! [`source`] turns a file into [`features`], which [`similarity`] compares. The features come from the text of LLVM
//! IR, read by a parser of our own: linking LLVM would tie every user to one version of it, while the text of the few
//! constructs that matter here has hardly changed in ten years.
//!
//! A [`job`] file describes a kernel or a program to tune, as a space and a back end like any other.

mod error;
pub mod features;
mod ir;
pub mod job;
pub mod similarity;
pub mod source;
mod text;

pub use error::Error;
