//! Products of 8-bit matrices, and of 16-bit activations with 8- or 4-bit weights.
//!
//! They share little with a [`Gemm`](crate::Gemm): no transposes, pitches, batches or scalars, but scales, packed layouts
//! and integer sums. So they are an operation of their own.

mod edge_cases;
mod reference;
mod text;

use super::keys::check_sizes;
use super::{Declaration, FULL_ALIGN, Fill, Layout, Operand, Operation, ProblemError, Scalars};
use crate::trial::{Bounds, Data};
use crate::{DType, DeviceKind, Element, Hardware, Problem, Trial};

/// Its group in the conformance suite.
pub const GROUP: &str = "quantized";
/// The side of a block that has one scale.
pub const BLOCK: usize = 128;

pub(crate) const DECLARATION: Declaration = Declaration {
    names: &["qgemm"],
    keys: &[],
    parse: |_, text, start| text::parse(&text[start..]).map(Problem::Quantized),
    from_fields: None,
    draw: Some(|suite, turn, rng| Problem::Quantized(edge_cases::draw(suite, turn, rng))),
    group: GROUP,
};

/// A format of 8-bit floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Fp8 {
    /// Three bits of fraction, and no infinities.
    E4M3,
    /// Two bits of fraction.
    E5M2,
}

/// What has one f32 scale, in each of two FP8 matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scaling {
    /// The whole.
    Tensor,
    /// Each row.
    Row,
    /// In A, [`BLOCK`] elements of a row, as \[k / BLOCK\]\[m\]. In B, a square of that side, as \[n / BLOCK\]\[k / BLOCK\].
    Block,
}

/// The types of the two matrices, and their scales.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Factors {
    /// Both are FP8.
    Fp8 {
        /// Of A and of B.
        types: [Fp8; 2],
        /// Their scales.
        scaling: Scaling,
        /// Whether sums may stay in the tensor cores, which keep fewer bits than f32 has.
        is_fast: bool,
        /// Whether a bias of the result's type is added to each row.
        has_bias: bool,
    },
    /// Both are int8, and the result is their exact int32 sums.
    Int8,
    /// B is int8, with a scale for each row.
    Int8Weights,
    /// B is 4 bits, in PyTorch's layout for the tensor cores. A weight is `(q - 8) * scale + zero`, rounded to A's type,
    /// with the pairs of scale and zero as \[k / group\]\[n\].
    Int4Weights {
        /// The weights of a row that share a pair.
        group: usize,
        /// How many 8 x 16 tiles a lane holds side by side.
        inner_tiles: usize,
    },
}

/// C\[m, n\] = A\[m, k\] times the transpose of B\[n, k\]. All are dense, and aligned to 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Quantized {
    /// The rows of A.
    pub m: usize,
    /// The rows of B.
    pub n: usize,
    /// The length of each.
    pub k: usize,
    /// Their types.
    pub factors: Factors,
    /// The type of the result, unless that is int32; and of A and the scales, where only B is quantised.
    pub dtype: DType,
}

impl Quantized {
    /// Checks that the fields describe a product that can exist.
    pub fn validate(&self) -> Result<(), ProblemError> {
        let Self { m, n, k, factors, dtype } = *self;
        check_sizes([("m", m), ("n", n), ("k", k)])?;
        check_sizes([("m", m.saturating_mul(n.max(k))), ("n", n.saturating_mul(k))])?;
        let (units, is_known_type) = match factors {
            Factors::Fp8 { scaling: Scaling::Block, .. } => ([BLOCK, BLOCK], dtype != DType::F64),
            Factors::Fp8 { .. } => ([1, 1], dtype != DType::F64),
            Factors::Int8 => ([1, 1], dtype == DType::Bf16),
            Factors::Int8Weights => ([1, 1], dtype.bytes() == 2),
            Factors::Int4Weights { group, .. } if ![32, 64, 128, 256].contains(&group) => {
                return Err(ProblemError::new("group", group, "32, 64, 128 or 256"));
            }
            Factors::Int4Weights { inner_tiles, .. } if ![2, 4, 8].contains(&inner_tiles) => {
                return Err(ProblemError::new("inner_tiles", inner_tiles, "2, 4 or 8"));
            }
            Factors::Int4Weights { group, inner_tiles } => ([8, group.max(16 * inner_tiles)], dtype == DType::Bf16),
        };
        for (key, size, unit) in [("m", m, 1), ("n", n, units[0]), ("k", k, units[1])] {
            if size == 0 || !size.is_multiple_of(unit) {
                return Err(ProblemError::new(key, size, format!("{unit}, or a greater multiple of it")));
            }
        }
        is_known_type.then_some(()).ok_or_else(|| ProblemError::new("dtype", dtype, "one that these factors can have"))
    }

    /// Whether A has 8 bits.
    pub fn is_narrow(&self) -> bool {
        matches!(self.factors, Factors::Fp8 { .. } | Factors::Int8)
    }
}

impl Operation for Quantized {
    fn op(&self) -> &'static str {
        "qgemm"
    }

    fn canonical(&self, _: DeviceKind) -> Problem {
        Problem::Quantized(*self)
    }

    fn dtype(&self) -> DType {
        if self.is_narrow() { DType::Bf16 } else { self.dtype }
    }

    fn peak_ratio(&self) -> f64 {
        if self.is_narrow() { 2.0 } else { 1.0 }
    }

    fn missing_type(&self, hardware: &Hardware) -> Option<&'static str> {
        let Hardware::Cuda(spec) = hardware else { return None };
        match self.factors {
            Factors::Fp8 { .. } if spec.capability < 89 => Some("this GPU has no FP8"),
            Factors::Int8 if spec.capability < 75 => Some("this GPU has no tensor cores for int8"),
            Factors::Fp8 { .. } | Factors::Int8 => None,
            _ => spec.missing_type(self.dtype),
        }
    }

    /// A, B and C; then B's scales, A's scales and the bias, as far as there are any.
    fn operands(&self) -> Vec<Operand> {
        let (Self { m, n, k, factors, .. }, float) = (*self, Element::Float(self.dtype));
        let operand = |name: &str, element, length, fill: Fill| Operand {
            name: name.to_owned(),
            element,
            layout: Layout::dense(length),
            is_written: fill == Fill::Unread,
            fill,
        };
        // Sums of such terms are exact in f32, so the exact trial needs no zeros.
        let activations = operand("a", float, m * k, Fill::Terms { density: 1.0, non_finite: Some(0.1 / k as f64) });
        let bytes =
            |name, element, length| operand(name, element, length, Fill::Bytes { codes: None, non_finite: None });
        let result = operand("c", float, m * n, Fill::Unread);
        match factors {
            Factors::Fp8 { types, scaling, has_bias, .. } => {
                let fill = |format: Fp8| Fill::Bytes {
                    codes: Some([format.one(), format.greatest()]),
                    non_finite: Some(0.05 / k as f64),
                };
                let [of_a, of_b] = match scaling {
                    Scaling::Tensor => [1, 1],
                    Scaling::Row => [m, n],
                    Scaling::Block => [m * (k / BLOCK), n / BLOCK * (k / BLOCK)],
                };
                let mut all = vec![
                    operand("a", Element::F8, m * k, fill(types[0])),
                    operand("b", Element::F8, n * k, fill(types[1])),
                    result,
                    operand("scale_b", Element::F32, of_b, Fill::Dense),
                    operand("scale_a", Element::F32, of_a, Fill::Dense),
                ];
                all.extend(has_bias.then(|| operand("bias", float, n, Fill::Dense)));
                all
            }
            Factors::Int8 => {
                vec![
                    bytes("a", Element::I8, m * k),
                    bytes("b", Element::I8, n * k),
                    Operand { element: Element::I32, ..result },
                ]
            }
            Factors::Int8Weights => {
                vec![activations, bytes("b", Element::I8, n * k), result, operand("scale_b", float, n, Fill::Dense)]
            }
            Factors::Int4Weights { group, .. } => {
                let pairs = operand("scale_b", float, 2 * n * (k / group), Fill::Dense);
                vec![activations, bytes("b", Element::U8, n * k / 2), result, pairs]
            }
        }
    }

    fn align(&self) -> usize {
        FULL_ALIGN
    }

    fn scalars(&self) -> Scalars {
        Scalars { names: Vec::new(), is_beta_zero: true, timed_alpha: 1.0 }
    }

    fn flops(&self) -> f64 {
        2.0 * self.m as f64 * self.n as f64 * self.k as f64
    }

    fn bytes(&self) -> f64 {
        self.operands().iter().map(|operand| operand.bytes() as f64).sum()
    }

    fn reference(&self, trial: &Trial, slack: f64) -> Vec<Bounds> {
        vec![self.bounds(trial, &self.result(trial), slack)]
    }

    fn sampled_reference(&self, trial: &Trial, offsets: &[usize]) -> Option<Bounds> {
        let of = |&offset: &usize| self.block(trial, [offset / self.n, offset % self.n].map(|row| row..row + 1));
        Some(self.bounds(trial, &Vec::from_iter(offsets.iter().flat_map(of)), 1.0))
    }

    fn is_operator(&self) -> bool {
        true
    }

    fn edge_trials(&self, random: Trial) -> Vec<Trial> {
        [Data::NonFinite, Data::Extremes].map(|data| Trial { data, ..random }).into()
    }
}
