//! The one answer to "which kernel serves this call?". The drop-in libraries, the Rust and Python APIs, `bench` and the
//! app all ask [`Plans::choose`]. Internal: use the `kernsmith` crate instead.
//!
//! - `plans` opens the plan file, and `choice` decides from it.
//! - `cpu` and `cuda` prepare the chosen kernel on their devices.
//! - `cache` remembers a decision, and `unnoticed` keeps the making of one from showing in the caller's thread.
//!   `first_maker` keeps threads from all making the same one.
//!
//! Nothing on a CPU call's path takes a lock, since the host may fork while another thread holds one. The only wait,
//! in `first_maker`, has a time limit.

mod cache;
mod choice;
#[cfg(feature = "cpu")]
pub mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
mod first_maker;
pub mod own_bits;
mod plans;
mod reason;
mod repayment;
mod unnoticed;
mod warning;

pub use cache::{Cache, Table};
pub use choice::{Host, Question, is_current};
pub use first_maker::make_first;
pub use plans::{Plans, Unusable, is_for};
pub use reason::{Origin, Reason};
pub use repayment::repays_prediction;
pub use unnoticed::{unnoticed, with_stack};
pub use warning::{TALLY_VARIABLE, WARNED, warn_once};

/// The power of two, at most [`kernsmith_core::FULL_ALIGN`], that divides all of these addresses.
#[inline]
pub fn alignment<const N: usize>(addresses: [usize; N]) -> usize {
    let bits = addresses.into_iter().fold(kernsmith_core::FULL_ALIGN, |bits, address| bits | address);
    1 << bits.trailing_zeros()
}
