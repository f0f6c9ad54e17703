//! A quantised product's result in f64, straight from its definition, and its tolerance.

use std::ops::Range;

use super::{BLOCK, Factors, Fp8, Layout, Operation, Quantized, Scaling};
use crate::host::round;
use crate::op::sums::{Epilogue, Sums};
use crate::trial::{Bounds, Data, Tolerance};
use crate::{DType, Math, Trial};

impl Fp8 {
    /// The bits of its fraction.
    pub const fn fraction_bits(self) -> i32 {
        if matches!(self, Self::E4M3) { 3 } else { 2 }
    }

    /// The code of 1.
    pub(super) const fn one(self) -> u8 {
        0x40 - (1 << self.fraction_bits())
    }

    /// The code of its greatest finite value.
    pub(super) const fn greatest(self) -> u8 {
        if matches!(self, Self::E4M3) { 0x7E } else { 0x7B }
    }

    /// What a code stands for.
    pub fn value(self, code: u8) -> f64 {
        let (bits, size) = (self.fraction_bits(), i32::from(code & 0x7F));
        let (exponent, fraction) = (size >> bits, size % (1 << bits));
        let value = match (self, size) {
            (Self::E5M2, 0x7C) => f64::INFINITY,
            (Self::E5M2, 0x7D..) | (Self::E4M3, 0x7F) => f64::NAN,
            _ => f64::from(fraction + (exponent.min(1) << bits)) * 2f64.powi(exponent.max(1) - (0x3F >> bits) - bits),
        };
        if code < 0x80 { value } else { -value }
    }
}

impl Quantized {
    /// A trial's result, not rounded to the output type.
    pub fn result(&self, trial: &Trial) -> Vec<f64> {
        self.block(trial, [0..self.m, 0..self.n])
    }

    /// The part of it that some rows of A and some of B give.
    pub(super) fn block(&self, trial: &Trial, rows: [Range<usize>; 2]) -> Vec<f64> {
        let Self { m, n, k, factors, dtype } = *self;
        let inputs: Vec<_> = self.operands().iter().enumerate().map(|(index, it)| trial.reader(index, it)).collect();
        // Drawn bytes come as numbers from 0 to 255.
        let value = &|side: usize, row: usize, at: usize| {
            let own = || inputs[side](row * k + at);
            match (factors, side) {
                (Factors::Fp8 { types, scaling, .. }, _) => {
                    let scale = match (scaling, side) {
                        (Scaling::Tensor, _) => 0,
                        (Scaling::Row, _) => row,
                        (Scaling::Block, 0) => at / BLOCK * m + row,
                        (Scaling::Block, _) => row / BLOCK * (k / BLOCK) + at / BLOCK,
                    };
                    types[side].value(own() as u8) * inputs[4 - side](scale)
                }
                (Factors::Int8, _) => f64::from(own() as u8 as i8),
                (_, 0) => own(),
                (Factors::Int8Weights, _) => f64::from(own() as u8 as i8) * inputs[3](row),
                (Factors::Int4Weights { group, inner_tiles }, _) => {
                    let (nibble, pair) = (nibble_of(row, at, k, inner_tiles), 2 * (at / group * n + row));
                    let code = inputs[1](nibble / 2) as u8 >> (nibble % 2 * 4) & 15;
                    round(dtype, (f64::from(code) - 8.0) * inputs[3](pair) + inputs[3](pair + 1))
                }
            }
        };
        let [a, b] = [0, 1]
            .map(|side| Vec::from_iter(rows[side].clone().flat_map(|row| (0..k).map(move |at| value(side, row, at)))));
        let bias = |column: usize| inputs.get(5).map_or(0.0, |bias| bias(column));
        let mut sums = Vec::from_iter(rows[0].clone().flat_map(|_| rows[1].clone().map(bias)));
        let ([height, width], pitch) = (rows.map(|rows| rows.len()), k as isize);
        // SAFETY: `a` and `b` hold that many rows of k, and `sums` one number for each pair of them.
        unsafe {
            let (a, b, c) = (a.as_ptr(), b.as_ptr(), sums.as_mut_ptr());
            matrixmultiply::dgemm(height, k, width, 1.0, a, pitch, 1, b, 1, pitch, 1.0, c, width as isize, 1);
        }
        sums
    }

    /// What is accepted in place of these results.
    pub(super) fn bounds(&self, trial: &Trial, results: &[f64], slack: f64) -> Bounds {
        if self.factors == Factors::Int8 {
            let exact: Vec<_> = results.iter().flat_map(|&sum| (sum as i64 as i32).to_ne_bytes()).collect();
            return Bounds { low: exact.clone(), high: exact };
        }
        Bounds::around(self.dtype, Layout::dense(results.len()), results, self.tolerance(trial).times(slack))
    }

    /// How close a result must be.
    pub fn tolerance(&self, trial: &Trial) -> Tolerance {
        let sums =
            Sums { terms: self.k, dtype: DType::Bf16, out: self.dtype, math: Math::Full, epilogue: Epilogue::None };
        let (usual, k) = (sums.tolerance(&Trial { alpha: 1.0, beta: 0.0, ..*trial }), self.k as f64);
        let absolute = match self.factors {
            _ if trial.data == Data::Integers => 0.0,
            Factors::Int8 => return Tolerance { absolute: 0.0, relative: 0.0 },
            // The tensor cores cut each term to 14 bits of the greatest. That is the sum so far, of 128 terms at most
            // unless sums are fast.
            Factors::Fp8 { is_fast: false, .. } => usual.absolute + k.sqrt() / 256.0,
            Factors::Fp8 { is_fast: true, .. } => {
                usual.absolute + k.sqrt() / 256.0 + k * (1.0 + k.sqrt() / 32.0) / 4096.0
            }
            Factors::Int8Weights => 128.0 * usual.absolute,
            Factors::Int4Weights { .. } => 9.0 * usual.absolute,
        };
        let term = match (self.factors, trial.data) {
            (Factors::Fp8 { types, .. }, Data::Extremes) => types.map(|it| it.value(it.greatest())).iter().product(),
            _ => 1.0,
        };
        Tolerance { absolute: term * absolute, ..usual }
    }
}

/// Where a weight is, in nibbles. Each lane of a warp has a word for each 8 x 32 tile, and the words of neighbouring tiles
/// side by side.
fn nibble_of(row: usize, at: usize, k: usize, inner_tiles: usize) -> usize {
    let (lane, tile, words) = (row % 8 * 4 + at % 8 / 2, row / 8 * (k / 32) + at / 32, inner_tiles / 2);
    8 * ((tile / words * 32 + lane) * words + tile % words) + at % 2 * 4 + at % 32 / 8
}
