//! The values that a trial puts in each operand.

use fastrand::Rng;

use super::{Inputs, round};
use crate::trial::Data;
use crate::{DType, Gemm, Layout, Trial};

impl Inputs {
    /// A trial's values, each exact in its operand's type. Padding is NaN, and so is C if beta is zero.
    pub fn of_trial(gemm: &Gemm, trial: &Trial) -> Self {
        let mut source = Source { rng: Rng::with_seed(trial.seed), data: trial.data };
        let [a, b] = [gemm.a(), gemm.b()].map(|layout| {
            let mut values = source.operand(layout, gemm.dtype, Trial::density(gemm));
            if trial.data == Data::NonFinite {
                source.plant_non_finite(layout, &mut values);
            }
            values
        });
        let c =
            if trial.beta == 0.0 { vec![f64::NAN; gemm.c().span()] } else { source.operand(gemm.c(), gemm.out, 1.0) };
        Self { a, b, c, bias: source.operand(bias_layout(gemm), gemm.out, 1.0) }
    }
}

pub(super) fn bias_layout(gemm: &Gemm) -> Layout {
    Layout { lines: usize::from(gemm.epilogue.has_bias()), batch: 1, ..gemm.c() }
}

/// The offset of each line's first element.
pub(super) fn line_starts(layout: Layout) -> impl Iterator<Item = usize> {
    let matrices = if layout.span() == 0 { 0 } else { layout.batch };
    (0..matrices).flat_map(move |matrix| (0..layout.lines).map(move |line| layout.offset(matrix, line, 0)))
}

struct Source {
    rng: Rng,
    data: Data,
}

impl Source {
    fn operand(&mut self, layout: Layout, dtype: DType, density: f64) -> Vec<f64> {
        let mut values = vec![f64::NAN; layout.span()];
        let distinct = Layout { batch: if layout.stride == 0 { layout.batch.min(1) } else { layout.batch }, ..layout };
        for start in line_starts(distinct) {
            for value in &mut values[start..start + layout.length] {
                let uniform = (self.rng.i64(..) >> 10) as f64 / (1u64 << 53) as f64;
                *value = match self.data {
                    Data::Integers if uniform.abs() <= density => uniform.signum(),
                    Data::Integers => 0.0,
                    Data::Random | Data::NonFinite => round(dtype, uniform),
                };
            }
        }
        values
    }

    fn plant_non_finite(&mut self, layout: Layout, values: &mut [f64]) {
        if values.is_empty() {
            return;
        }
        for value in [f64::INFINITY, f64::NEG_INFINITY, f64::NAN] {
            let [matrix, line, position] =
                [layout.batch, layout.lines, layout.length].map(|size| self.rng.usize(..size));
            values[layout.offset(matrix, line, position)] = value;
        }
    }
}
