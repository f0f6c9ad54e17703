//! Learning from the store: predictors, warm starts, and the shapes that a level tunes.
//!
//! Everything here is a pure function of measurements. A [session](crate::session) takes them and stores the results.

mod cover;
mod defaults;
mod descent;
mod edges;
mod example;
mod levels;
mod nominees;
mod parallel;
mod portfolio;
mod probes;
mod quality;
mod range;
mod ranking;
mod verdict;
mod warm_start;
mod withdrawal;

pub use edges::{EdgeCheck, EdgeChecks, edge_checks};
pub use example::{Example, Race};
pub use levels::{CLOSING_SHARE, Case, Level, Levels, Suite};
pub use portfolio::{Purpose, train};
pub use quality::{HeldOut, Quality, Validation, hold_out, quality};
pub use range::{are_close, parse_problems, representatives};
pub use warm_start::WarmStart;
pub use withdrawal::{bar, keep_verified};
