//! The processor's peak arithmetic and bandwidth.
//!
//! A limit that is measured too low would make a fast kernel look like a fault. So each is the best of many short
//! runs, and what a core has to itself is measured on one core and multiplied.

use std::hint::black_box;
use std::time::{Duration, Instant};

use kernsmith_core::device::{Bandwidth, Peak};
use kernsmith_core::host::{Buffer, Poison};
use kernsmith_core::{DType, FULL_ALIGN, Failure, Limits, Math};
use kernsmith_tiles::{Kernels, PEAK_CHAINS, Precision};

use crate::device::Processor;
use crate::pool::fork_join;

const SPAN: Duration = Duration::from_millis(40);
const MOST_BYTES: usize = 512 << 20;
/// A call of the smallest plan.
const LAUNCH_US: f64 = 0.005;

/// Measures a processor whose instruction set this machine has.
pub(super) fn measure(processor: &Processor) -> Result<Limits, Failure> {
    let threads = processor.threads;
    let kernels = |precision| processor.isa.kernels(precision).expect("the instruction set is available");
    let peak = |(dtype, precision)| Peak { dtype, math: Math::Full, flops: threads as f64 * flops(kernels(precision)) };
    let peaks = [(DType::F32, Precision::Single), (DType::F64, Precision::Double)].map(peak).to_vec();

    let kernels = kernels(Precision::Single);
    let Processor { l1_bytes, l2_bytes, l3_bytes, .. } = *processor;
    let private = |capacity: usize| -> Result<_, Failure> {
        Ok((threads * capacity, threads as f64 * bandwidth(kernels, capacity / 2, 1)?))
    };
    let cached = l3_bytes + threads * l2_bytes;
    let beyond = (4 * cached).min(MOST_BYTES);
    let levels = [
        private(l1_bytes)?,
        private(l2_bytes)?,
        (cached, bandwidth(kernels, (2 * l2_bytes).min(cached / threads), threads)?),
        (usize::MAX, bandwidth(kernels, beyond / threads, threads)?),
    ];
    // Much of a problem that is a little too large for a cache still hits in it.
    let level = |(bytes, bytes_per_second)| Bandwidth { capacity_bytes: 1.5 * bytes as f64, bytes_per_second };
    Ok(Limits { peaks, levels: levels.map(level).to_vec(), launch_us: LAUNCH_US }.widening_to_f32())
}

fn flops(kernels: &Kernels) -> f64 {
    const ROUNDS: usize = 50_000;
    // SAFETY: the instruction set is available.
    let seconds = least_seconds(|| _ = black_box(unsafe { (kernels.peak)(ROUNDS) }));
    (2 * ROUNDS * PEAK_CHAINS * kernels.lanes) as f64 / seconds
}

/// The bytes a second that this many threads read, each from `bytes` of its own.
fn bandwidth(kernels: &Kernels, bytes: usize, threads: usize) -> Result<f64, Failure> {
    let bytes = bytes.next_multiple_of(4096);
    let buffer = Buffer::new(bytes * threads, FULL_ALIGN, Poison::SCRATCH)?;
    let (memory, passes) = (buffer.bytes(), (8usize << 20).div_ceil(bytes));
    let read = |thread: usize| {
        for _ in 0..passes {
            // SAFETY: the instruction set is available, and the bytes are the thread's part of the buffer.
            black_box(unsafe { (kernels.stream)(memory[thread * bytes..].as_ptr(), bytes) });
        }
    };
    Ok((passes * bytes * threads) as f64 / least_seconds(|| fork_join(threads, read)))
}

fn least_seconds(work: impl Fn()) -> f64 {
    let (begun, mut least, mut runs) = (Instant::now(), Duration::MAX, 0);
    while runs < 4 || begun.elapsed() < SPAN {
        let start = Instant::now();
        work();
        (least, runs) = (least.min(start.elapsed()), runs + 1);
    }
    least.as_secs_f64()
}
