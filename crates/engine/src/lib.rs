//! Internal to kernsmith: all that the command and the app share.
//!
//! [`input`] turns arguments and files into rows, and [`tuning`] turns rows into results on the back ends of this
//! build. [`slurm`] does the same on a cluster, [`record`] makes call logs, and [`report`] and [`app`] feed the pages.
//! [`optimize`] does it all for a whole program, and [`changes`] hands what it stored for PyTorch to `run`.
//! A [`selection`] is a part of the store, and [`programs`] are users' own, with their features.
//!
//! Nothing here parses a command line or prints: an [`Observer`](tuning::Observer) hears of progress, and can cancel.

#![forbid(unsafe_code)]

pub mod app;
pub mod changes;
pub mod input;
pub mod launch;
pub mod machine;
pub mod optimize;
pub mod programs;
pub mod record;
pub mod report;
pub mod selection;
pub mod selftest;
pub mod slurm;
pub mod tuning;
pub mod words;
