//! The process in which candidates run, and its supervisor.
//!
//! A thread would be cheaper, but a kernel that crashes takes its process with it, one that hangs cannot be stopped,
//! and a fault poisons a CUDA context for good. So the parent owns the deadlines and the store, and replaces the worker.

mod clock;
mod contention;
mod lock;
mod process;
mod protocol;
mod serve;
mod supervisor;
mod system;

pub use clock::{Cancel, Clock, Halt};
pub use contention::Usage;
pub use lock::Stopwatch;
pub use process::Launch;
pub use protocol::{JobSetup, Setup};
pub use serve::serve;
pub use supervisor::{Answer, Worker};
pub use system::tie_to_parent;
