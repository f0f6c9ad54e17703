//! A problem's features: all that the predictor sees of it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Form, Outline};
use crate::{DType, FULL_ALIGN, Math, Problem};

/// What problems must have in common to share a model.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kind {
    /// The operation.
    pub op: Cow<'static, str>,
    /// The type of the inputs. bf16 stands for f16 too, since their kernels differ in an instruction or two.
    pub dtype: DType,
    /// The arithmetic allowed.
    pub math: Math,
}

/// A position among shapes, where a distance of 1 is about a doubling of one small size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place([f32; 8]);

impl Place {
    /// The square of the distance to another place.
    #[inline]
    pub fn squared_distance(&self, other: &Self) -> f32 {
        // A choice asks this of every anchor, so the sum is in an order that suits vector registers.
        let square = |axis: usize| (self.0[axis] - other.0[axis]).powi(2);
        let [a, b, c, d] = [0, 1, 2, 3].map(|axis| square(axis) + square(axis + 4));
        (a + c) + (b + d)
    }
}

/// A problem's features.
#[derive(Clone, Debug, PartialEq)]
pub struct Features {
    /// Which model serves it.
    pub kind: Kind,
    /// Which verified configurations may.
    pub form: Form,
    /// Where it lies among other shapes.
    pub place: Place,
    /// Those of its [`Outline`].
    pub sizes: [usize; 4],
    pub(super) features: [f32; Self::COUNT],
    pub(super) log_flops: f32,
    pub(super) log_bytes: f32,
}

impl Features {
    /// How many features there are. The first six are logs of sizes.
    pub(super) const COUNT: usize = 25;

    /// The features of a canonical problem; `None` if it is empty or has no sizes.
    pub fn of(problem: &Problem) -> Option<Self> {
        let Outline { sizes, alignments, form, reads_output } = problem.outline()?;
        if sizes.contains(&0) {
            return None;
        }
        let [m, n, k, batch] = sizes.map(|size| (size as f32).log2());
        let [round_m, round_n, round_k, _] = sizes.map(|size| size.trailing_zeros().min(7) as f32);
        let [align_a, align_b, align_c] = alignments.map(|bits| bits as f32);
        let [ragged_a, ragged_b, ragged_c] = alignments.map(|bits| f32::from(bits < FULL_ALIGN.ilog2()));
        let [trans_a, trans_b, epilogue, ..] = form.variant.0.map(f32::from);
        let (log_flops, log_bytes) = (problem.flops().max(1.0).log2() as f32, problem.bytes().max(1.0).log2() as f32);
        let (width, is_tf32) = (problem.dtype().bytes().ilog2() as f32, problem.math() == Math::Tf32);
        #[rustfmt::skip]
        let features = [
            m, n, k, batch, m + n + batch, m.min(n), log_flops, log_bytes, log_flops - log_bytes,
            round_m, round_n, round_k, align_a, align_b, align_c, ragged_a, ragged_b, ragged_c,
            f32::from(alignments[0].min(alignments[1]) < 2),
            trans_a, trans_b, epilogue, f32::from(reads_output), width, f32::from(is_tf32),
        ];

        // Once a size is past every tile, doubling it changes less.
        let [m, n, k, batch] = [m, n, k, batch].map(|log| log - 0.4 * (log - 8.0).max(0.0));
        let place = Place([m, n, k, batch, 1.5 * trans_a, 1.5 * trans_b, 1.5 * ragged_a.max(ragged_b), 0.7 * ragged_c]);
        let dtype = if problem.dtype() == DType::F16 { DType::Bf16 } else { problem.dtype() };
        let kind = Kind { op: problem.op().into(), dtype, math: problem.math() };
        Some(Self { kind, form, place, sizes, features, log_flops, log_bytes })
    }
}
