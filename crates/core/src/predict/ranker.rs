//! The model of a configuration's time on a shape.

use serde::{Deserialize, Serialize};

use super::{Forest, Shape};
use crate::{Config, Estimate, Fitted, Value};

/// Turns the configurations of several families into rows of one width.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vocabulary {
    /// The parameters whose values are numbers.
    pub numbers: Vec<String>,
    /// Each named choice as its parameter and value. Families are among them.
    pub choices: Vec<(String, String)>,
}

impl Vocabulary {
    /// The log of each number, then 1 or 0 for each choice.
    pub fn encode(&self, config: &Config) -> impl Iterator<Item = f32> {
        let numbers = self.numbers.iter().map(|name| match config.get(name) {
            Some(&Value::Int(value)) => log2(value),
            _ => -2.0,
        });
        let choice = |name: &str| if name == Config::FAMILY_KEY { Some(config.family()) } else { config.text(name) };
        numbers.chain(self.choices.iter().map(move |(name, value)| f32::from(choice(name) == Some(value))))
    }

    /// The length of an encoding.
    pub fn width(&self) -> usize {
        self.numbers.len() + self.choices.len()
    }
}

/// The logarithm at powers of two, and a straight line between them. Trees need no more, and it takes two instructions.
fn log2(value: i64) -> f32 {
    ((value as f32).max(0.5).to_bits() as i32 - 1f32.to_bits() as i32) as f32 / (1 << 23) as f32
}

/// Predicts the log of a time, up to a constant per shape: a family's own estimate, corrected by trees.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ranker {
    /// How configurations are encoded.
    pub vocabulary: Vocabulary,
    /// The weight of the log of the estimate.
    pub trust: f32,
    /// The correction.
    pub forest: Forest,
}

impl Ranker {
    /// How many configurations go through the trees at once.
    pub const BATCH: usize = 16;
    /// Where in a row the shape's features start.
    pub const SHAPE: usize = 1;
    /// Where the physical terms start. The first is the natural log of the estimated time.
    pub const PHYSICAL: usize = Self::SHAPE + Shape::FEATURES;
    /// Where the configuration's encoding starts.
    pub const CONFIG: usize = Self::PHYSICAL + 7;

    /// One row of features: a zero, the shape, the physical terms and the encoded configuration.
    pub fn row(
        shape: &Shape,
        estimate: Option<Estimate>,
        encoding: impl IntoIterator<Item = f32>,
    ) -> impl Iterator<Item = f32> {
        let physical = estimate.map_or([0.0; 7], |Estimate { time_us, padding, waves, bytes_moved }| {
            let [time, padding, log_waves, moved] = [time_us, padding, waves, bytes_moved].map(|x| (x as f32).log2());
            let fill = (waves / waves.ceil()) as f32;
            let (per_flop, per_byte) = (time - shape.log_flops, time - shape.log_bytes);
            [time * std::f32::consts::LN_2, per_flop, per_byte, padding, log_waves, fill, moved - shape.log_bytes]
        });
        let physical = physical.map(|term| if term.is_finite() { term } else { 0.0 });
        [0.0].into_iter().chain(shape.features).chain(physical).chain(encoding)
    }

    /// The scores of up to [`Ranker::BATCH`] configurations.
    pub fn score_batch<'a>(&self, shape: &Shape, configs: impl Iterator<Item = &'a Fitted<'a>>) -> [f32; Self::BATCH] {
        let mut features = vec![[0.0; Self::BATCH]; Self::CONFIG + self.vocabulary.width()];
        for (lane, fitted) in configs.enumerate() {
            Self::row(shape, fitted.estimate, self.vocabulary.encode(&fitted.config))
                .enumerate()
                .for_each(|(feature, value)| features[feature][lane] = value);
        }
        self.scores(&features)
    }

    fn scores<const N: usize>(&self, features: &[[f32; N]]) -> [f32; N] {
        let corrections = self.forest.predict(features);
        std::array::from_fn(|row| self.trust * features[Self::PHYSICAL][row] + corrections[row])
    }

    /// The score of any configuration.
    pub fn score(&self, shape: &Shape, config: &Config, estimate: Option<Estimate>) -> f32 {
        let row: Vec<_> = Self::row(shape, estimate, self.vocabulary.encode(config)).map(|value| [value]).collect();
        self.scores(&row)[0]
    }
}
