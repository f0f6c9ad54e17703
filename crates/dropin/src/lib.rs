//! What `libkernsmith_blas`, `libkernsmith_cublas`, the Python package and the commands that preload the libraries
//! share. Internal: use the `kernsmith` crate instead.
//!
//! A call enters through a trampoline that keeps its registers and its return address. The address tells which
//! library the caller would have reached without us, and the registers let the call go on to it untouched, whatever
//! its signature. In between, the call is looked up in a [`Cache`]. The first time, [`plans`] decides who computes it,
//! and the [`tally`] gives it a counter.
//!
//! Nothing on a CPU call's path waits for a lock, since the host may fork while another thread holds one.

mod cache;
#[cfg(feature = "cpu")]
pub mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
pub mod plans;
mod settings;
pub mod tally;

pub use cache::{Cache, Table};
pub use settings::{MODE_VARIABLE, Mode, TALLY_VARIABLE, warn_once};

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[path = "linux/mod.rs"]
pub mod system;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[path = "elsewhere.rs"]
pub mod system;

/// The power of two, at most [`kernsmith_core::Gemm::FULL_ALIGN`], that divides all of these addresses.
#[inline]
pub fn alignment<const N: usize>(addresses: [usize; N]) -> usize {
    let bits = addresses.into_iter().fold(kernsmith_core::Gemm::FULL_ALIGN, |bits, address| bits | address);
    1 << bits.trailing_zeros()
}
