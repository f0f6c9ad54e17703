//! What operations whose results are sums of products share: the epilogue, the data that they are checked on, and their
//! tolerance.

use super::{Fill, Math};
use crate::trial::{Data, Tolerance};
use crate::{DType, Trial};

/// What follows a sum of products, as cuBLASLt defines it. The bias has the result's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Epilogue {
    /// Nothing.
    None,
    /// Add the bias.
    Bias,
    /// Add the bias, then ReLU.
    BiasRelu,
    /// Add the bias, then the tanh form of GELU.
    BiasGelu,
}

impl Epilogue {
    /// Every epilogue.
    pub const ALL: [Self; 4] = [Self::None, Self::Bias, Self::BiasRelu, Self::BiasGelu];

    /// The name in problem strings.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether a bias vector is an operand.
    pub const fn has_bias(self) -> bool {
        !matches!(self, Self::None)
    }

    /// The activation, applied after the bias. NaN stays NaN.
    pub fn activate(self, x: f64) -> f64 {
        match self {
            Self::BiasRelu if x < 0.0 => 0.0,
            Self::BiasGelu => {
                let scale = (2.0 / std::f64::consts::PI).sqrt();
                0.5 * x * (1.0 + (scale * (x + 0.044715 * x * x * x)).tanh())
            }
            _ => x,
        }
    }
}

/// Results that are each a sum of at most `terms` products.
pub(super) struct Sums {
    pub terms: usize,
    /// The type of the factors.
    pub dtype: DType,
    /// The type of the results.
    pub out: DType,
    pub math: Math,
    pub epilogue: Epilogue,
}

impl Sums {
    /// What the factors hold.
    pub fn factor_fill(&self, is_finite: bool) -> Fill {
        // A sum of t random signs has a deviation of sqrt(t). Twice the sum stays exact out to eight deviations.
        let (exact_terms, k) = ((2f64.powi(self.out.digits()) / 16.0).powi(2), self.terms.max(1) as f64);
        // About one sum in ten gets a value that is not finite, so that most results stay finite.
        Fill::Terms { density: (exact_terms / k).sqrt().min(1.0), non_finite: (!is_finite).then_some(0.1 / k) }
    }

    /// How close a result must be.
    pub fn tolerance(&self, trial: &Trial) -> Tolerance {
        let roundoff = self.dtype.accumulator().roundoff();
        let (mut absolute, mut relative) = (0.0, 0.0);
        if trial.data != Data::Integers {
            // K roundings of partial sums that are about sqrt(K)/3 add up to about K·roundoff/4 at random. The bound
            // is some ten deviations of that, for the candidate and the reference together.
            let k = self.terms as f64;
            let mut sum_error = roundoff * (4.0 * k + 8.0);
            if self.dtype.bytes() == 2 || self.math == Math::Tf32 {
                // Tensor cores truncate their sums, so their errors all point one way.
                sum_error += roundoff * k * k.sqrt() / 2.0;
            }
            if self.math == Math::Tf32 {
                sum_error += 4.0 * 0.5f64.powi(10) * k.sqrt();
            }
            absolute += trial.alpha.abs() * sum_error + 8.0 * roundoff * (1.0 + trial.beta.abs());
        }
        if self.epilogue == Epilogue::BiasGelu {
            // 1 + tanh cancels for negative arguments, and 16-bit results may use the hardware's 11-bit tanh.
            absolute += if self.out.bytes() == 2 { 0.5f64.powi(8) } else { 64.0 * roundoff };
        }
        if absolute > 0.0 {
            relative = 2.0 * self.out.roundoff() + 16.0 * roundoff;
            if self.out == DType::F16 {
                absolute += 0.5f64.powi(24);
            }
        }
        Tolerance { absolute, relative }
    }
}
