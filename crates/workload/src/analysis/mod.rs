//! What follows from a profile's rows: sums, groups, the summary, the problems to tune, and differences.

mod diff;
mod group;
mod summary;
mod totals;
mod tuning;

pub use diff::{Change, Diff, Side};
pub use group::{By, Group};
pub use summary::{Activity, Summary, Verdict};
pub use totals::Totals;
pub use tuning::{Candidate, Tuning, Untuned};
