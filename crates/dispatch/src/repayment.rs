//! Whether a call on the CPU is long enough to repay a prediction, even if it is made only once. The answer depends
//! on the call alone, and not on how often it has come, so that equal calls give equal bits.

use kernsmith_core::{DType, Problem};

/// The operations of f32 that a core does in a microsecond, at best.
const WORK_PER_US: f64 = 80e3;
/// Asking for a verdict takes a few microseconds, so it is asked only for calls of about 50 us or more.
const LEAST_WORK: u64 = 4_000_000;
/// Finding and preparing the default kernel.
const PREPARING_US: f64 = 25.0;

/// In operations of f32. A byte that is read or written counts as eight.
#[inline]
fn work([m, n, k]: [u64; 3], dtype: DType) -> u64 {
    let [m, n, k, bytes] = [m, n, k, dtype.bytes() as u64].map(|size| size.min(1 << 20));
    bytes * (m * n * k / 2 + 8 * (m * n + (m + n) * k))
}

/// The rows of all its results, their columns and the length of each sum, if its operation is predicted.
pub(crate) fn sizes(problem: &Problem) -> Option<[u64; 3]> {
    let [m, n, k, batch] = problem.predictable().and(problem.outline())?.sizes;
    Some([m.saturating_mul(batch), n, k].map(|size| size as u64))
}

/// Whether a call of these sizes may be predicted. A smaller one is served in a library's place only if it was tuned.
#[inline]
pub fn repays_prediction(sizes: [u64; 3], dtype: DType) -> bool {
    work(sizes, dtype) >= LEAST_WORK
}

/// Whether one call saves the time that it takes to prepare its kernel, given the log of its speed-up.
pub(crate) fn repays_preparing(problem: &Problem, advantage: f32) -> bool {
    let time_us = sizes(problem).map_or(0.0, |sizes| work(sizes, problem.dtype()) as f64 / WORK_PER_US);
    time_us * f64::from(advantage).exp_m1() >= PREPARING_US
}
