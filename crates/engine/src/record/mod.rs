//! Call logs, and how the processes of a program come to share one.

mod breakdown;
mod log;
mod recording;

pub use breakdown::{Breakdown, rows_that_matter};
pub use log::{Line, Log};
pub use recording::Recording;
