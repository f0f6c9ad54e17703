//! Learning from the store: predictors, warm starts, and the shapes that teach the most.
//!
//! Everything here is a pure function of measurements. A [session](crate::session) takes them and stores the results.

mod advice;
mod breadth;
mod cover;
mod curriculum;
mod descent;
mod edge_shapes;
mod edges;
mod lesson;
mod levels;
mod nominees;
mod panel;
mod parallel;
mod portfolio;
mod probes;
mod quality;
mod range;
mod ranking;
mod times;
mod verdict;
mod withdrawal;

pub use advice::{Adviser, Choice};
pub use edges::{EdgeCheck, EdgeChecks, edge_checks};
pub use lesson::{Lesson, Race};
pub use levels::{CLOSING_SHARE, Course, Exercise, Level, Levels};
pub use portfolio::{Purpose, train};
pub use quality::{Grade, HeldOut, Quality, hold_out, quality};
pub use range::{parse_problems, representatives};
pub use withdrawal::{bar, keep_verified};
