//! A problem's features: all that the predictor sees of it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Form, Operands, Variant};
use crate::problem::Blas;
use crate::{DType, Gemm, Layout, Math, Problem};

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
    pub(super) features: [f32; Self::COUNT],
    pub(super) log_flops: f32,
    pub(super) log_bytes: f32,
}

/// What the features are made from, for any operation.
struct Outline {
    /// m, n, k and the batch.
    sizes: [usize; 4],
    /// For each operand, the log of the power of two that divides the address of its every line.
    alignments: [u32; 3],
    variant: Variant,
    reads_output: bool,
}

impl Outline {
    fn of(problem: &Problem) -> Option<Self> {
        match problem {
            Problem::Gemm(gemm) => Some(Self::of_gemm(gemm)),
            Problem::Blas(blas) => Some(Self::of_blas(blas)),
            // Two expressions, convolutions or jobs of one size can be wholly different work.
            Problem::Expr(_) | Problem::Conv(_) | Problem::Job(_) => None,
        }
    }

    fn of_blas(blas: &Blas) -> Self {
        let ld = if blas.routine.has_matrix() { blas.lda } else { 0 };
        let lines = Layout { lines: blas.m, length: blas.n, ld, batch: 1, stride: 0 };
        let (lines, base) = (alignment(lines, blas.dtype, blas.align), blas.align.trailing_zeros());
        Self {
            sizes: [blas.m, blas.n, 1, 1],
            alignments: [lines, base, base],
            variant: Variant([blas.trans as u8, u8::from(blas.incx != 1 || blas.incy != 1), 0, blas.dtype as u8, 0]),
            reads_output: !blas.beta_zero,
        }
    }

    fn of_gemm(gemm: &Gemm) -> Self {
        let [a, b, c] = gemm.layouts();
        let operands = [(a, gemm.dtype), (b, gemm.dtype), (c, gemm.out)];
        Self {
            sizes: [gemm.m, gemm.n, gemm.k, gemm.batch],
            alignments: operands.map(|(layout, dtype)| alignment(layout, dtype, gemm.align)),
            variant: Variant([
                gemm.trans_a as u8,
                gemm.trans_b as u8,
                gemm.epilogue as u8,
                gemm.dtype as u8,
                gemm.out as u8,
            ]),
            reads_output: !gemm.beta_zero,
        }
    }
}

/// Alignment counts up to a page, because lines a large power of two apart fight for the same cache sets.
fn alignment(layout: Layout, dtype: DType, base_bytes: usize) -> u32 {
    let steps = (layout.ld | layout.stride).trailing_zeros() + dtype.bytes().trailing_zeros();
    steps.min(if base_bytes < Gemm::FULL_ALIGN { base_bytes.trailing_zeros() } else { 12 })
}

impl Features {
    /// How many features there are. The first six are logs of sizes.
    pub(super) const COUNT: usize = 25;

    /// Whether a model is trained for its kind. A solver calls a routine of level 1 or 2 at every length, and most such
    /// calls take less time than a prediction. Their features only find tuned problems that are alike.
    pub fn is_predicted(&self) -> bool {
        self.form.operands.is_some()
    }

    /// The features of a canonical problem; `None` if it is empty or has no sizes.
    pub fn of(problem: &Problem) -> Option<Self> {
        let Outline { sizes, alignments, variant, reads_output } = Outline::of(problem)?;
        if sizes.contains(&0) {
            return None;
        }
        let [m, n, k, batch] = sizes.map(|size| (size as f32).log2());
        let [round_m, round_n, round_k, _] = sizes.map(|size| size.trailing_zeros().min(7) as f32);
        let [align_a, align_b, align_c] = alignments.map(|bits| bits as f32);
        let [ragged_a, ragged_b, ragged_c] = alignments.map(|bits| f32::from(bits < Gemm::FULL_ALIGN.ilog2()));
        let [trans_a, trans_b, epilogue, ..] = variant.0.map(f32::from);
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
        let form = Form { variant, operands: problem.as_gemm().map(Operands::of) };
        let dtype = if problem.dtype() == DType::F16 { DType::Bf16 } else { problem.dtype() };
        let kind = Kind { op: problem.op().into(), dtype, math: problem.math() };
        Some(Self { kind, form, place, features, log_flops, log_bytes })
    }
}
