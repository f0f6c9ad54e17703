//! A product's result in f64 by code that shares nothing with our kernels, and its tolerance.

use super::{Gemm, Layout, Operation, Order, Trans};
use crate::Trial;
use crate::op::product::{self, Factor};
use crate::op::sums::Sums;
use crate::trial::Tolerance;

impl Gemm {
    pub(super) fn sums(&self) -> Sums {
        Sums { terms: self.k, dtype: self.dtype, out: self.out, math: self.math, epilogue: self.epilogue }
    }

    /// A trial's result, not rounded to the output type. It is tight: C's matrices, then lines, then elements.
    pub fn product(&self, trial: &Trial) -> Vec<f64> {
        let (c, Trial { alpha, beta, .. }) = (self.c(), *trial);
        let mut result = vec![0.0; c.batch * c.lines * c.length];
        if result.is_empty() {
            return result;
        }
        let inputs: Vec<_> = self.operands().iter().enumerate().map(|(index, it)| trial.values(index, it)).collect();
        for (index, matrix) in result.chunks_mut(c.lines * c.length).enumerate() {
            if alpha != 0.0 && self.k > 0 {
                match self.order {
                    Order::Row => multiply(self, index, [&inputs[0], &inputs[1]], alpha, matrix),
                    Order::Col => multiply(&self.twin(), index, [&inputs[1], &inputs[0]], alpha, matrix),
                }
            }
            for (line, values) in matrix.chunks_mut(c.length).enumerate() {
                if beta != 0.0 {
                    let old = &inputs[2][c.offset(index, line, 0)..][..c.length];
                    values.iter_mut().zip(old).for_each(|(value, old)| *value += beta * old);
                }
                if let Some(bias) = inputs.get(3) {
                    values
                        .iter_mut()
                        .zip(bias)
                        .for_each(|(value, bias)| *value = self.epilogue.activate(*value + bias));
                }
            }
        }
        result
    }

    /// How close a product's result must be.
    pub fn tolerance(&self, trial: &Trial) -> Tolerance {
        self.sums().tolerance(trial)
    }
}

/// One matrix of a row-major batch.
fn multiply(gemm: &Gemm, index: usize, [a, b]: [&[f64]; 2], alpha: f64, product: &mut [f64]) {
    let steps = |layout: Layout, trans| if trans == Trans::N { [layout.ld, 1] } else { [1, layout.ld] };
    let a = Factor { values: &a[index * gemm.stride_a..], steps: steps(gemm.a(), gemm.trans_a) };
    let b = Factor { values: &b[index * gemm.stride_b..], steps: steps(gemm.b(), gemm.trans_b) };
    product::multiply([a, b], [gemm.n, gemm.k], alpha, product);
}
