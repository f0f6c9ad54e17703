//! The inputs that a candidate is checked on, and how close its answer must be.

use half::{bf16, f16};

use crate::host::{encode, round, round_up};
use crate::problem::{Fill, Operand, Operation};
use crate::{DType, Element, Failure, FailureKind, Layout, Problem};

/// What the operands hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Data {
    /// -1, 0 and 1, sparse enough (see [`Fill::Terms`]) that every result is exact in the output type. A tolerance
    /// that grows with K would hide a dropped slice of a deep product; this trial has none.
    Integers,
    /// Uniform in (-1, 1), which uses every bit of the inputs.
    Random,
    /// Like `Random`, with a few infinities and NaNs in what is summed over. They must reach the same outputs as in the reference.
    NonFinite,
    /// [Bytes](Fill::Bytes) at both ends of their range, where a step that saturates or overflows shows. Floats are as in
    /// `Integers`.
    Extremes,
}

/// One check of a candidate. Equal trials of one problem have equal operands, so a back end can keep the reference.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trial {
    /// What the inputs hold, each by its [`Fill`].
    pub data: Data,
    /// Seeds the values.
    pub seed: u64,
    /// The first scalar. Exact in f32.
    pub alpha: f64,
    /// The second. Zero exactly when the problem says so. Exact in f32.
    pub beta: f64,
}

/// An element is right if it equals the reference rounded to the output type, if both are NaN, or if it is within
/// `absolute + relative·|reference|`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    /// The error allowed everywhere.
    pub absolute: f64,
    /// The further error allowed per unit of the reference.
    pub relative: f64,
}

impl Tolerance {
    /// Whether `found` is right, given `slack` times this tolerance.
    pub fn accepts(&self, found: f64, reference: f64, slack: f64) -> bool {
        if !reference.is_finite() {
            return found == reference || (found.is_nan() && reference.is_nan());
        }
        (found - reference).abs() <= slack * (self.absolute + self.relative * reference.abs())
    }

    /// This tolerance, widened.
    pub fn times(self, slack: f64) -> Self {
        Self { absolute: slack * self.absolute, relative: slack * self.relative }
    }
}

/// The least and greatest right values of an operand that is written, laid out and encoded as it is.
///
/// Bounds that are NaN ask for a NaN. Bounds that are both infinities accept anything.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    /// The least values.
    pub low: Vec<u8>,
    /// The greatest values.
    pub high: Vec<u8>,
}

impl Bounds {
    /// What a tolerance accepts of exact results, which are tight: the matrices, then lines, then elements.
    pub fn around(dtype: DType, layout: Layout, results: &[f64], tolerance: Tolerance) -> Self {
        let least = |value: f64| match value.is_finite() {
            true => {
                round_up(dtype, value - tolerance.absolute - tolerance.relative * value.abs()).min(round(dtype, value))
            }
            false => value,
        };
        let [low, high] = [1.0, -1.0].map(|sign| {
            let mut bytes = vec![0; layout.span() * dtype.bytes()];
            for (start, line) in layout.line_starts().zip(results.chunks(layout.length.max(1))) {
                let ends = encode(dtype, &line.iter().map(|value| sign * least(sign * value)).collect::<Vec<_>>());
                bytes[start * dtype.bytes()..][..ends.len()].copy_from_slice(&ends);
            }
            bytes
        });
        Self { low, high }
    }
}

/// The values of one operand as a function of their offsets, which a device and the host can compute alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// Seeds the values.
    pub key: u64,
    /// Whether they are -1, 0 and 1, rather than uniform in (-1, 1).
    pub integers: bool,
    /// Of every [`Pattern::WHOLE`] values, how many are not zero if they are integers, or else not finite.
    pub share: u32,
    /// For [bytes](Fill::Bytes): the bits that are drawn, and those that are always set.
    pub bits: [u8; 2],
}

impl Pattern {
    /// The share that means all values.
    pub const WHOLE: u32 = 1 << 30;

    /// The value at an offset of an array of this type.
    #[inline]
    pub fn stored(&self, offset: usize, dtype: DType) -> f64 {
        let value = self.drawn(offset, dtype);
        match dtype {
            DType::F16 => f16::from_f32(value as f32).to_f64(),
            DType::Bf16 => bf16::from_f32(value as f32).to_f64(),
            DType::F32 | DType::F64 => value,
        }
    }

    /// The byte at an offset of an array of [bytes](Fill::Bytes).
    pub fn byte(&self, offset: usize) -> u8 {
        let (bits, is_chosen) = self.lot(offset);
        if is_chosen { 0x7F } else { (bits >> 56) as u8 & self.bits[0] | self.bits[1] }
    }

    /// Random bits for an offset, and whether it is among the share.
    #[inline]
    fn lot(&self, offset: usize) -> (u64, bool) {
        let bits = scramble(self.key.wrapping_add((offset as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)));
        (bits, (bits >> 2) as u32 % Self::WHOLE < self.share)
    }

    /// The value in the accumulator's type.
    #[inline]
    fn drawn(&self, offset: usize, dtype: DType) -> f64 {
        let (bits, is_chosen) = self.lot(offset);
        let sign = 1.0 - 2.0 * (bits & 1) as f64;
        let digits = dtype.accumulator().digits();
        match (self.integers, is_chosen) {
            // Adding zero turns -0 into 0.
            (true, _) => sign * f64::from(is_chosen) + 0.0,
            (false, true) if bits & 2 != 0 => f64::NAN,
            (false, true) => sign * f64::INFINITY,
            (false, false) => sign * (bits >> (64 - digits)) as i64 as f64 / (1i64 << digits) as f64,
        }
    }
}

/// SplitMix64's output function.
#[inline]
fn scramble(x: u64) -> u64 {
    let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ x >> 31
}

impl Trial {
    /// The standard trial of this kind for a problem.
    pub fn standard(data: Data, problem: &Problem) -> Self {
        let (alpha, beta) = if data == Data::Integers { (2.0, -1.0) } else { (0.75, 0.5) };
        Self { data, seed: 1 + data as u64, alpha, beta: if problem.scalars().is_beta_zero { 0.0 } else { beta } }
    }

    /// What calls are timed on.
    pub fn timing(problem: &Problem) -> Self {
        Self { alpha: problem.scalars().timed_alpha, ..Self::standard(Data::Random, problem) }
    }

    /// This trial with the scalars that programs pass.
    pub fn with_usual_scalars(self) -> Self {
        Self { alpha: 1.0, beta: if self.beta == 0.0 { 0.0 } else { 1.0 }, ..self }
    }

    /// A random trial with those; with an alpha of zero, which must hide inputs that are not finite; and with one that
    /// must not.
    pub fn scalar_variations(self) -> [Self; 3] {
        let data = Data::NonFinite;
        [self.with_usual_scalars(), Self { alpha: 0.0, data, ..self }, Self { alpha: -1.5, data, ..self }]
    }

    /// The problem's scalars: alpha and beta, then any further ones.
    pub fn scalars(&self, problem: &Problem) -> Vec<f64> {
        self.first_scalars(problem.scalars().names.len())
    }

    pub(crate) fn first_scalars(&self, count: usize) -> Vec<f64> {
        let further = (2..count).map(|index| (index + 1) as f64 / if self.data == Data::Integers { 1.0 } else { 8.0 });
        [self.alpha, self.beta].into_iter().chain(further).collect()
    }

    /// What is drawn for a problem's operand number `index`, if anything is.
    pub fn pattern(&self, index: usize, operand: &Operand) -> Option<Pattern> {
        let elements = operand.layout.lines as f64 * operand.layout.length as f64;
        let share = match (&operand.fill, self.data) {
            (Fill::Unread | Fill::Given(_), _) => return None,
            (Fill::Dense, Data::Integers | Data::Extremes) => 1.0,
            (Fill::Terms { density, .. }, Data::Integers | Data::Extremes) => *density,
            // Most are -128 and the rest 127, so that sums grow past what f32 holds exactly.
            (Fill::Bytes { codes: None, .. }, Data::Extremes) => 0.125,
            (Fill::Terms { non_finite, .. } | Fill::Bytes { non_finite, .. }, Data::NonFinite) => {
                non_finite.map_or(0.0, |least| (3.0 / elements).max(least).min(0.125))
            }
            (Fill::Dense, Data::NonFinite) | (Fill::Bytes { .. }, _) | (_, Data::Random) => 0.0,
        };
        Some(Pattern {
            key: scramble(scramble(self.seed).wrapping_add(index as u64)),
            integers: matches!(self.data, Data::Integers | Data::Extremes),
            share: (share * f64::from(Pattern::WHOLE)) as u32,
            bits: match (&operand.fill, self.data) {
                (Fill::Bytes { codes: Some([one, _]), .. }, Data::Integers) => [0x80, *one],
                (Fill::Bytes { codes: Some([_, greatest]), .. }, Data::Extremes) => [0x80, *greatest],
                (Fill::Bytes { codes: Some(_), .. }, _) => [0xBF, 0],
                (_, Data::Extremes) => [0, 0x80],
                _ => [0xFF, 0],
            },
        })
    }

    /// The values at each offset of an operand that is drawn, and none for any other. Bytes count from 0 to 255.
    pub fn values(&self, index: usize, operand: &Operand) -> Vec<f64> {
        let count = self.pattern(index, operand).map_or(0, |_| operand.layout.span());
        (0..count).map(self.reader(index, operand)).collect()
    }

    /// The same as a function of the offset. It gives NaN for an operand that is not drawn.
    pub(crate) fn reader(&self, index: usize, operand: &Operand) -> impl Fn(usize) -> f64 + use<> {
        let (pattern, dtype) = (self.pattern(index, operand), operand.element.dtype());
        move |offset| match (pattern, dtype) {
            (Some(pattern), Some(dtype)) => pattern.stored(offset, dtype),
            (Some(pattern), None) => pattern.byte(offset).into(),
            (None, _) => f64::NAN,
        }
    }

    /// The right values of each operand that is written, with `slack` times the tolerance. It fails unless there is
    /// such an operand, and the operation has a whole reference for each.
    pub fn bounds(&self, problem: &dyn Operation, slack: f64) -> Result<Vec<Bounds>, Failure> {
        let (bounds, mut outputs) = (problem.reference(self, slack), problem.operands());
        outputs.retain(|operand| operand.is_written);
        let is_whole = |(operand, Bounds { low, high }): (&Operand, &Bounds)| {
            matches!(operand.element, Element::Float(_) | Element::I32 | Element::U64)
                && [low.len(), high.len()] == [operand.bytes(); 2]
        };
        if outputs.is_empty() || outputs.len() != bounds.len() || !outputs.iter().zip(&bounds).all(is_whole) {
            return Err(FailureKind::Unsupported.because(format!("there is no reference for the results of {problem}")));
        }
        Ok(bounds)
    }
}
