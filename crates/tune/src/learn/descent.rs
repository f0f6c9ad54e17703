//! Fitting a [`Network`] by stochastic gradient descent: Adam with weight decay, at a rate that falls to nothing.

use fastrand::Rng;
use kernsmith_core::predict::{Layer, Matrix, Network};

const RATE: f32 = 4e-3;
const WARM_UP_STEPS: f32 = 50.0;
/// The share of each step's gradient in the running mean, and in the running mean of squares.
const MEAN_SHARE: f32 = 0.1;
const SQUARE_SHARE: f32 = 0.01;
/// Added to each feature's spread, so that one which hardly varies is not blown up.
const LEAST_SPREAD: f32 = 0.1;

/// How a network is shaped and trained.
#[derive(Clone, Copy)]
pub struct Hyperparameters {
    /// The widths of the hidden layers.
    pub hidden: [usize; 2],
    pub steps: usize,
    /// How strongly weights are drawn to zero.
    pub decay: f32,
    /// The result before training.
    pub start: f32,
    pub seed: u64,
}

/// What a network is to learn.
pub struct Objective<'a> {
    /// The result for each row.
    pub targets: &'a [f32],
    /// The rows to learn from. One that is listed twice counts twice.
    pub pool: &'a [usize],
    /// How many of them a step takes.
    pub batch: usize,
    /// No error counts as more than this, so that a disturbed timing does little harm.
    pub greatest_error: f32,
    /// A result that is too high counts this many times as much as one that is too low.
    pub caution: f32,
}

/// Trains on rows of features, one for each target.
pub fn fit(rows: &[f32], objective: &Objective, settings: Hyperparameters) -> Network {
    let Objective { targets, pool, batch, greatest_error, caution } = *objective;
    let width = rows.len() / targets.len();
    let scales: Vec<_> =
        (0..width).map(|feature| Scale::of(rows.iter().copied().skip(feature).step_by(width))).collect();
    let standard: Vec<_> =
        rows.iter().zip(scales.iter().cycle()).map(|(value, it)| (value - it.mean) / it.spread).collect();

    let mut rng = Rng::with_seed(settings.seed);
    let widths = [width, settings.hidden[0], settings.hidden[1], 1];
    let mut learners: Vec<_> = widths.windows(2).map(|pair| Learner::new(pair[0], pair[1], &mut rng)).collect();
    learners[2].layer.biases[0] = settings.start;
    for step in 1..=settings.steps {
        let drawn: Vec<_> = (0..batch).map(|_| pool[rng.usize(..pool.len())]).collect();
        let mut inputs = vec![drawn.iter().map(|&row| &standard[row * width..][..width]).collect::<Vec<_>>().concat()];
        for (index, learner) in learners.iter().enumerate() {
            inputs.push(learner.layer.apply(&inputs[index], index < 2));
        }
        let mut slopes = inputs.pop().expect("there is a last layer");
        for (slope, &row) in slopes.iter_mut().zip(&drawn) {
            let error = (*slope - targets[row]).clamp(-greatest_error, greatest_error);
            *slope = if error > 0.0 { caution * error } else { error };
        }

        let step = Step::new(step, &settings);
        for (index, (learner, inputs)) in learners.iter_mut().zip(&inputs).enumerate().rev() {
            let earlier = if index > 0 { learner.slopes_of_inputs(inputs, &slopes) } else { Vec::new() };
            learner.descend(inputs, &slopes, step);
            slopes = earlier;
        }
    }

    let mut layers: Vec<_> = learners.into_iter().map(|learner| learner.layer).collect();
    take_raw_features(&mut layers[0], &scales);
    let (lows, highs) = scales.iter().map(|scale| (scale.low, scale.high)).unzip();
    Network { lows, highs, layers }
}

struct Scale {
    low: f32,
    high: f32,
    mean: f32,
    spread: f32,
}

impl Scale {
    fn of(values: impl Iterator<Item = f32>) -> Self {
        let values: Vec<_> = values.collect();
        let mean = values.iter().sum::<f32>() / values.len() as f32;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / values.len() as f32;
        let (low, high) = values.iter().fold((f32::MAX, f32::MIN), |(low, high), &it| (low.min(it), high.max(it)));
        Self { low, high, mean, spread: variance.sqrt() + LEAST_SPREAD }
    }
}

/// Makes a layer that was trained on standardised features do the same with raw ones.
fn take_raw_features(Layer { weights, biases }: &mut Layer, scales: &[Scale]) {
    for (row, scale) in weights.chunks_exact_mut(biases.len()).zip(scales) {
        for (weight, bias) in row.iter_mut().zip(&mut *biases) {
            *weight /= scale.spread;
            *bias -= *weight * scale.mean;
        }
    }
}

#[derive(Clone, Copy)]
struct Step {
    rate: f32,
    decay: f32,
    /// Makes up for the mean of squares having started at zero.
    square_scale: f32,
}

impl Step {
    fn new(step: usize, settings: &Hyperparameters) -> Self {
        let rate = RATE * (step as f32 / WARM_UP_STEPS).min(1.0) * (1.0 - step as f32 / settings.steps as f32);
        Self { rate, decay: settings.decay, square_scale: (1.0 - (1.0 - SQUARE_SHARE).powi(step as i32)).recip() }
    }
}

/// The running means of some parameters' gradients, and of their squares.
struct Moments(Vec<f32>, Vec<f32>);

impl Moments {
    fn new(count: usize) -> Self {
        Self(vec![0.0; count], vec![0.0; count])
    }

    fn descend(&mut self, values: &mut [f32], gradients: &[f32], step: Step) {
        // A unit that is never active would let its means fade into subnormal numbers, which are very slow.
        const FLOOR: f32 = 1e-12;
        for ((value, gradient), (mean, square)) in
            values.iter_mut().zip(gradients).zip(self.0.iter_mut().zip(&mut self.1))
        {
            *mean += MEAN_SHARE * (gradient + FLOOR - *mean);
            *square += SQUARE_SHARE * (gradient * gradient + FLOOR - *square);
            *value -= step.rate * (*mean / (*square * step.square_scale).sqrt() + step.decay * *value);
        }
    }
}

struct Learner {
    layer: Layer,
    weights: Moments,
    biases: Moments,
}

impl Learner {
    /// The last layer starts small, so that a network with little to learn from stays near its start.
    fn new(inputs: usize, outputs: usize, rng: &mut Rng) -> Self {
        let bound = (3.0 / inputs as f32).sqrt() * if outputs == 1 { 0.1 } else { 1.0 };
        let weights = (0..inputs * outputs).map(|_| bound * (2.0 * rng.f32() - 1.0)).collect();
        let layer = Layer { weights, biases: vec![0.0; outputs] };
        Self { layer, weights: Moments::new(inputs * outputs), biases: Moments::new(outputs) }
    }

    /// The loss's derivatives by the inputs, before those were rectified.
    fn slopes_of_inputs(&self, inputs: &[f32], slopes: &[f32]) -> Vec<f32> {
        let outputs = self.layer.biases.len();
        let mut earlier = Matrix::new(slopes, outputs).times(Matrix::new(&self.layer.weights, outputs).transposed());
        earlier.iter_mut().zip(inputs).for_each(|(slope, &input)| *slope = if input > 0.0 { *slope } else { 0.0 });
        earlier
    }

    fn descend(&mut self, inputs: &[f32], slopes: &[f32], step: Step) {
        let outputs = self.layer.biases.len();
        let by_weight = Matrix::new(inputs, self.layer.inputs()).transposed().times(Matrix::new(slopes, outputs));
        let mut by_bias = vec![0.0; outputs];
        for row in slopes.chunks_exact(outputs) {
            by_bias.iter_mut().zip(row).for_each(|(sum, slope)| *sum += slope);
        }
        self.weights.descend(&mut self.layer.weights, &by_weight, step);
        self.biases.descend(&mut self.layer.biases, &by_bias, Step { decay: 0.0, ..step });
    }
}
