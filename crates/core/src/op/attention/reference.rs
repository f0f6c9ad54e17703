//! Attention from its definition, in f64.
//!
//! Each result is a sum of weights times elements, and kernels round the weights to 16 bits. So each has its own tolerance,
//! which goes with the sum of its terms' sizes.

use super::{Array, Attention};
use crate::host::{decode, encode};
use crate::op::{Fill, Operation};
use crate::trial::Bounds;
use crate::{DType, Trial};

const ANYTHING: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// A sum, and how far a kernel's may be from it.
#[derive(Clone, Copy, Default)]
struct Sum {
    value: f64,
    error: f64,
    /// Whether the causal mask hides a term that is not finite. A kernel may skip it, or multiply it by 0.
    is_open: bool,
}

impl Sum {
    /// An infinity may also come out as NaN, if its weight is rounded to 0.
    fn range(self, slack: f64) -> [f64; 2] {
        let Self { value, error, is_open } = self;
        if is_open || value.is_infinite() { ANYTHING } else { [value - slack * error, value + slack * error] }
    }
}

impl Attention {
    /// The error of a term for each unit of its weight; and that of a weight which is too small for the type.
    pub fn term_errors(&self) -> [f64; 2] {
        let summing = 0.5f64.powi(12) + self.keys.max(self.queries * self.group()) as f64 * 0.5f64.powi(26);
        [self.dtype.roundoff() + summing, if self.dtype == DType::F16 { 0.5f64.powi(24) } else { 1e-36 }]
    }

    /// The error of a log-sum-exp.
    pub fn lse_error(&self) -> f64 {
        0.5f64.powi(14) + self.keys as f64 * 0.5f64.powi(30)
    }
}

pub(super) fn bounds(problem: &Attention, trial: &Trial, slack: f64) -> Vec<Bounds> {
    let (mut inputs, mut sums) = ([const { Vec::new() }; 10], [const { Vec::new() }; 10]);
    for (index, (array, operand)) in problem.arrays().zip(problem.operands()).enumerate() {
        match &operand.fill {
            Fill::Unread => sums[array as usize] = vec![Sum::default(); operand.layout.length],
            Fill::Given(bytes) => inputs[array as usize] = decode(problem.dtype_of(array), bytes),
            _ => inputs[array as usize] = trial.values(index, &operand),
        }
    }
    let Attention { batch, heads, queries, width, .. } = *problem;
    let (scale, [relative, least]) = (problem.trial_scale(), problem.term_errors());
    for (batch, head, query) in
        (0..batch * heads * queries).map(|at| (at / queries / heads, at / queries % heads, at % queries))
    {
        let start = |array: Array, key: usize| match array {
            Array::K | Array::V | Array::DK | Array::DV => {
                problem.strided(array).row(batch, head / problem.group(), key)
            }
            _ => problem.strided(array).broadcast().row(batch, head, query),
        };
        let row = |array: Array, key| &inputs[array as usize][start(array, key)..][..width];
        let dot = |one, other, key| row(one, key).iter().zip(row(other, key)).map(|(x, y)| x * y).sum::<f64>();
        let is_hidden = |key| problem.is_causal && key > query;
        let bias = |key| problem.bias.map_or(0.0, |_| inputs[Array::Bias as usize][start(Array::Bias, 0) + key]);
        let power = |key| if is_hidden(key) { 0.0 } else { (scale * dot(Array::Q, Array::K, key) + bias(key)).exp() };
        let powers: Vec<_> = (0..problem.keys_in(trial)).map(power).collect();
        let (lse_at, total) = (start(Array::Lse, 0), powers.iter().sum::<f64>());
        if !problem.is_backward {
            sums[Array::Lse as usize][lse_at] = Sum { value: total.ln(), error: problem.lse_error(), is_open: false };
        }
        let mut add = |to: Array, key, weight: f64, doubt: f64, factor: Array, scale: f64| {
            for (sum, element) in sums[to as usize][start(to, key)..].iter_mut().zip(row(factor, key)) {
                if is_hidden(key) {
                    sum.is_open |= !element.is_finite();
                } else {
                    sum.value += scale * weight * element;
                    sum.error += scale * (relative * weight.abs() + doubt + least) * element.abs();
                }
            }
        };
        for (key, power) in powers.into_iter().enumerate() {
            if problem.is_backward {
                let weight = power / inputs[Array::Lse as usize][lse_at].exp();
                let gradient = weight * (dot(Array::DOut, Array::V, key) - dot(Array::DOut, Array::Out, key));
                // The two dot products may cancel.
                let doubt = weight * width as f64 * 0.5f64.powi(22);
                add(Array::DQ, key, gradient, doubt, Array::K, scale);
                add(Array::DK, key, gradient, doubt, Array::Q, scale);
                add(Array::DV, key, weight, 0.0, Array::DOut, 1.0);
            } else {
                add(Array::Out, key, if total == 0.0 { 0.0 } else { power / total }, 0.0, Array::V, 1.0);
            }
        }
    }
    let bounds = |array: Array| {
        // Each vendor has its own log-sum-exp for a query whose keys are all masked, and only they have slack.
        let is_ours = |sum: &Sum| array == Array::Lse && sum.value == f64::NEG_INFINITY && slack <= 1.0;
        let range = |sum: &Sum| if is_ours(sum) { [sum.value; 2] } else { sum.range(slack) };
        let ends = |end: usize| Vec::from_iter(sums[array as usize].iter().map(|sum| range(sum)[end]));
        Bounds { low: encode(problem.dtype_of(array), &ends(0)), high: encode(problem.dtype_of(array), &ends(1)) }
    };
    problem.arrays().filter(|&array| problem.writes(array)).map(bounds).collect()
}
