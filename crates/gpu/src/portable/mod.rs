//! Kernels that are written once for every GPU, and the harness that verifies and times them.
//!
//! Their language is OpenCL C 1.2, kept to the few words that a short prefix can define in CUDA. A configuration
//! becomes a [`Call`]: source and launches as plain data, which a [`Runtime`] runs and the exporter prints.

mod backend;
mod call;
mod expected;
pub(crate) mod formula;
mod harness;
mod machine;
mod runtime;
mod slot;
mod source;
mod vendor;

pub(crate) use backend::{Library, PortableBackend, Provider};
pub(crate) use call::{Arg, Call, Launch};
pub(crate) use harness::{Enqueue, Frame, Harness, Place};
pub(crate) use machine::Machine;
pub(crate) use runtime::{Capacity, Grid, Runtime, Value};
#[cfg(test)]
pub(crate) use slot::trial_source;
pub(crate) use source::{IndexWidth, Language, Source, kernel_names};
pub(crate) use vendor::{Real, call_routine};
