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
    /// The peak for a kind of arithmetic, if it is known.
    pub fn peak_flops(&self, dtype: DType, math: Math) -> Option<f64> {
        self.peaks.iter().find(|peak| (peak.dtype, peak.math) == (dtype, math)).map(|peak| peak.flops)
    }

    /// The limits of a device that computes f16, bf16 and TF32 by widening them to f32.
    pub fn widening_to_f32(mut self) -> Self {
        for (dtype, math) in [(DType::F16, Math::Full), (DType::Bf16, Math::Full), (DType::F32, Math::Tf32)] {
            if let (None, Some(flops)) = (self.peak_flops(dtype, math), self.peak_flops(DType::F32, Math::Full)) {
                self.peaks.push(Peak { dtype, math, flops });
            }
        }
        self
    }

    /// The bandwidth of the smallest level that holds this much data.
    pub fn bandwidth(&self, bytes: f64) -> Option<f64> {
        let level = self.levels.iter().find(|level| bytes <= level.capacity_bytes).or(self.levels.last())?;
        Some(level.bytes_per_second)
    }

    /// The larger of the problem's arithmetic at the peak and its bytes at the bandwidth, if both are known.
    pub fn floor_us(&self, problem: &Problem) -> Option<f64> {
        let peak = self.peak_flops(problem.dtype(), problem.math())?;
        // The ratio is that of tensor cores. A device that widens 16 bits to f32 may multiply 8 at any rate.
        if problem.peak_ratio() != 1.0 && self.peak_flops(DType::F32, Math::Full) == Some(peak) {
            return None;
        }
        let has_tensor_cores = self.peak_flops(DType::F32, Math::Tf32) > self.peak_flops(DType::F32, Math::Full);
        let in_pieces =
            self.peak_flops(DType::Bf16, Math::Full).zip(problem.bf16_products()).filter(|_| has_tensor_cores);
        let peak = in_pieces.map_or(peak, |(bf16, products)| peak.max(bf16 / products));
        let arithmetic = problem.flops() / problem.peak_ratio() / peak;
        Some(1e6 * arithmetic.max(problem.bytes() / self.bandwidth(problem.bytes())?))
    }
}
