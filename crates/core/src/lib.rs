//! The vocabulary that every other part of kernsmith shares. Internal: use the `kernsmith` crate instead.
//!
//! Each operation is a folder in `op`, and a line in [`problem`].
//!
//! A [`Problem`] on a [`Device`] has a [`Space`] of [`Config`]s. A [`Backend`] builds and runs one [`Candidate`] at a
//! time, and [`measure`] turns that into an [`Outcome`]. Winners are published in a [`plan`] file.

mod backend;
mod binary;
mod config;
pub mod conformance;
pub mod device;
mod dtype;
mod element;
mod float_state;
pub mod host;
pub mod launcher;
pub mod level;
pub mod libraries;
pub mod measure;
mod op;
mod outcome;
pub mod plan;
pub mod predict;
pub mod problem;
mod recent;
mod space;
mod text;
pub mod trial;

pub use backend::{Artefact, Backend, Candidate, Digest, Vendor};
pub use binary::{Binary, Deflated};
pub use config::{Config, ConfigError, Value};
pub use device::{Device, DeviceId, DeviceKind, Hardware, Limits};
pub use dtype::DType;
pub use element::Element;
pub use float_state::FloatState;
pub use outcome::{Failure, FailureKind, Outcome, Timing};
pub use problem::{Conv, Epilogue, FULL_ALIGN, Gemm, Layout, Math, Order, Problem, ProblemError, Trans};
pub use recent::Recent;
pub use space::{Estimate, Family, Launch, Param, Rules, Space};
pub use trial::Trial;
