//! A device's measured ceilings, and the floor that they put under a problem's time.

use serde::{Deserialize, Serialize};

use crate::{DType, Math, Problem};

/// The highest rate of one kind of arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peak {
    /// The type of the inputs.
    pub dtype: DType,
    /// The arithmetic allowed.
    pub math: Math,
    /// Operations a second, on all the threads allowed.
    pub flops: f64,
}

/// The bandwidth of one level of memory.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bandwidth {
    /// The most data that the level holds.
    pub capacity_bytes: f64,
    /// Bytes read plus bytes written, a second.
    pub bytes_per_second: f64,
}

/// What a device can do at best.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// Peak arithmetic.
    pub peaks: Vec<Peak>,
    /// The levels of memory that timed operands can stay in, smallest first. The last serves anything larger.
    pub levels: Vec<Bandwidth>,
    /// What a call costs however small it is. It is not part of the floor, but no tuning wins it back.
    pub launch_us: f64,
}

impl Limits {
    /// The peak for a kind of arithmetic. Without a unit of its own, it runs as its accumulator's type does.
    pub fn peak_flops(&self, dtype: DType, math: Math) -> Option<f64> {
        let find = |dtype, math| self.peaks.iter().find(|peak| (peak.dtype, peak.math) == (dtype, math));
        find(dtype, math).or_else(|| find(dtype.accumulator(), Math::Full)).map(|peak| peak.flops)
    }

    /// The bandwidth of the smallest level that holds this much data.
    pub fn bandwidth(&self, bytes: f64) -> Option<f64> {
        let level = self.levels.iter().find(|level| bytes <= level.capacity_bytes).or(self.levels.last())?;
        Some(level.bytes_per_second)
    }

    /// The larger of the problem's arithmetic at the peak and its bytes at the bandwidth.
    pub fn floor_us(&self, problem: &Problem) -> f64 {
        let arithmetic = self.peak_flops(problem.dtype(), problem.math()).map_or(0.0, |peak| problem.flops() / peak);
        let memory = self.bandwidth(problem.bytes()).map_or(0.0, |rate| problem.bytes() / rate);
        1e6 * arithmetic.max(memory)
    }
}
