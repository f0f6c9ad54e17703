//! How alike two configurations' times are expected to be, and learning that from measurements.

use super::factor::{Factor, dot};
use super::point::Point;

/// A squared-exponential kernel within each family, with a weight per feature, plus three linear terms: a level that all
/// share, a level per family, and a correction to the slope of the cost model. The first term's variance is the unit.
#[derive(Default)]
pub struct Covariance {
    weights: Vec<Vec<f32>>,
    expected_weights: Vec<Vec<f32>>,
    noise: f64,
}

const SHARED_LEVEL: f64 = 1.0;
const FAMILY_LEVEL: f64 = 0.5;
const COST_SLOPE: f64 = 4.0;
/// Before any fit, the weights of a family's features add up to this, and a measurement has this much noise.
const EXPECTED_WEIGHT: f32 = 4.0;
const EXPECTED_NOISE: f64 = 0.01;
/// The prior variance of the log of a weight or of the noise.
const LOG_VARIANCE: f64 = 4.0;
/// Each fit starts from the last, so a few steps keep up.
const FIT_STEPS: usize = 10;

impl Covariance {
    pub fn new(relevance: Vec<Vec<f32>>) -> Self {
        let scaled = |relevance: Vec<f32>| {
            let scale = EXPECTED_WEIGHT / relevance.iter().sum::<f32>();
            relevance.iter().map(|share| share * scale).collect()
        };
        let weights: Vec<Vec<f32>> = relevance.into_iter().map(scaled).collect();
        Self { expected_weights: weights.clone(), weights, noise: EXPECTED_NOISE }
    }

    pub fn between(&self, a: &Point, b: &Point) -> f64 {
        self.with_slope(a, b).0
    }

    /// The variance of a measurement of a point.
    pub fn of_measurement(&self, point: &Point) -> f64 {
        self.between(point, point) + self.noise
    }

    /// The covariance, and its derivative by the squared distance.
    fn with_slope(&self, a: &Point, b: &Point) -> (f64, f32) {
        let squash = |x: f64| x / (0.5 + x.abs());
        let linear = SHARED_LEVEL + COST_SLOPE * squash(a.handicap) * squash(b.handicap);
        if a.address.family != b.address.family {
            return (linear, 0.0);
        }
        let squared: f32 = gaps(a, b).zip(&self.weights[a.address.family]).map(|(gap, weight)| gap * weight).sum();
        let likeness = (-squared).exp();
        (linear + FAMILY_LEVEL + f64::from(likeness), -likeness)
    }

    /// Moves the weights and the noise towards their most probable values, given each point's residual.
    ///
    /// Steps follow only the gradient's sign (Rprop), which needs no line search and no learning rate.
    pub fn fit(&mut self, points: &[&Point], residuals: &[f64]) {
        let mut weight_steps: Vec<_> = self.weights.iter().map(|weights| vec![Step::FIRST; weights.len()]).collect();
        let mut noise_step = Step::FIRST;
        let pull = |value: f64, expected: f64| (expected / value).ln() / LOG_VARIANCE;
        for _ in 0..FIT_STEPS {
            let Some(gradient) = self.gradient(points, residuals) else { return };
            let weights = self.weights.iter_mut().flatten().zip(self.expected_weights.iter().flatten());
            let slopes = gradient.weights.iter().flatten().zip(weight_steps.iter_mut().flatten());
            for ((weight, &expected), (&slope, step)) in weights.zip(slopes) {
                *weight *= step.factor(f64::from(slope * *weight) + pull(f64::from(*weight), expected.into())) as f32;
            }
            let slope = gradient.noise * self.noise + pull(self.noise, EXPECTED_NOISE);
            self.noise = (self.noise * noise_step.factor(slope)).clamp(1e-4, 1.0);
        }
    }

    /// The gradient of the log likelihood, with the overall variance at its best. `None` if all residuals are zero.
    fn gradient(&self, points: &[&Point], residuals: &[f64]) -> Option<Gradient> {
        let mut factor = Factor::default();
        let mut pairs = Vec::with_capacity(points.len());
        for (i, point) in points.iter().enumerate() {
            let row: Vec<_> = points[..i].iter().map(|other| self.with_slope(point, other)).collect();
            factor.push(|j| row[j].0, self.of_measurement(point));
            pairs.push(row);
        }
        let mut whitened = Vec::new();
        factor.extend_solution(&mut whitened, |i| residuals[i]);
        let variance = Some(dot(&whitened, &whitened) / points.len() as f64).filter(|variance| *variance > 1e-12)?;
        let inverse = factor.inverse_columns();
        let alpha: Vec<_> = inverse.iter().enumerate().map(|(i, column)| dot(column, &whitened[i..])).collect();
        let influence = |i: usize, j: usize| alpha[i] * alpha[j] / variance - dot(&inverse[i], &inverse[j][i - j..]);

        let mut weights: Vec<_> = self.weights.iter().map(|weights| vec![0.0; weights.len()]).collect();
        for (i, row) in pairs.iter().enumerate() {
            for (j, &(_, slope)) in row.iter().enumerate().filter(|(_, pair)| pair.1 != 0.0) {
                let scale = influence(i, j) as f32 * slope;
                let sums = weights[points[i].address.family].iter_mut();
                sums.zip(gaps(points[i], points[j])).for_each(|(sum, gap)| *sum += scale * gap);
            }
        }
        Some(Gradient { weights, noise: 0.5 * (0..points.len()).map(|i| influence(i, i)).sum::<f64>() })
    }
}

fn gaps<'a>(a: &'a Point, b: &'a Point) -> impl Iterator<Item = f32> + 'a {
    a.features.iter().zip(&b.features).map(|(a, b)| ((a - b) * (a - b)).min(1.0))
}

struct Gradient {
    weights: Vec<Vec<f32>>,
    noise: f64,
}

/// The last change of one value's logarithm.
#[derive(Clone, Copy)]
struct Step(f64);

impl Step {
    const FIRST: Self = Self(0.0);

    /// Takes the next step, longer if the slope still points the same way, and gives it as a factor.
    fn factor(&mut self, slope: f64) -> f64 {
        self.0 = match self.0 * slope {
            agreement if agreement > 0.0 => 1.2 * self.0,
            agreement if agreement < 0.0 => -0.5 * self.0,
            _ => slope.clamp(-0.3, 0.3),
        };
        self.0.exp()
    }
}
