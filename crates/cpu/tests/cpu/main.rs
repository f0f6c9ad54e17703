//! The CPU's back end, through its public functions.

mod conformance;
