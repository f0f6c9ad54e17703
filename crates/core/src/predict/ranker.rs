//! The model of a configuration's time on a shape.

use serde::{Deserialize, Serialize};

use super::{Features, Network};
use crate::config::is_same;
use crate::{Config, Estimate, Launch, Value};

/// Turns the configurations of several families into rows of one width.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vocabulary {
    /// The parameters whose values are numbers.
    pub numbers: Vec<String>,
    /// Each named choice as its parameter and value. Families are among them.
    pub choices: Vec<(String, String)>,
}

impl Vocabulary {
    /// The features that every row starts with: the shape's, seven from the estimate, and the estimate's own terms.
    const PHYSICAL: usize = Features::COUNT + 7 + Estimate::TERMS;
    /// Stands for a parameter that a family does not have.
    const ABSENT: f32 = -2.0;

    /// The log of each number, then 1 or 0 for each choice.
    pub fn encode(&self, config: &Config) -> Vec<f32> {
        let numbers = self.numbers.iter().map(|name| match config.get(name) {
            Some(&Value::Int(value)) => log2((value as f32).max(0.5)),
            _ => Self::ABSENT,
        });
        let choice = |name: &str| if name == Config::FAMILY_KEY { Some(config.family()) } else { config.text(name) };
        numbers.chain(self.choices.iter().map(|(name, value)| f32::from(choice(name) == Some(value)))).collect()
    }

    /// The length of an encoding.
    pub(super) fn length(&self) -> usize {
        self.numbers.len() + self.choices.len()
    }

    /// The features in a row.
    pub fn width(&self) -> usize {
        Self::PHYSICAL + self.length()
    }

    /// Appends the row of an encoded configuration, as it would be launched on a shape.
    pub fn push_row(&self, rows: &mut Vec<f32>, shape: &Features, encoding: &[f32], launch: &Launch) {
        let Estimate { time_us, padding, waves, bytes_moved, terms } =
            launch.estimate.unwrap_or(Estimate::of_time(1.0));
        let log = |value: f64| log2(value as f32 + 1e-3);
        let (time, padding, log_waves, moved) = (log(time_us), log(padding), log(waves), log(bytes_moved));
        let fill = (waves / waves.ceil().max(1.0)) as f32;
        let (per_flop, per_byte) = (time - shape.log_flops, time - shape.log_bytes);
        rows.extend_from_slice(&shape.features);
        rows.extend([time, per_flop, per_byte, padding, log_waves, fill, moved - shape.log_bytes]);
        rows.extend(terms.iter().map(|term| log2(term + 1.0 / 64.0)));
        let start = rows.len();
        rows.extend_from_slice(encoding);
        for (name, size) in launch.settings() {
            let place =
                self.numbers.iter().position(|known| is_same(known, name)).map(|index| &mut rows[start + index]);
            if let Some(number) = place.filter(|number| **number != Self::ABSENT) {
                *number = log2((size as f32).max(0.5));
            }
        }
    }
}

/// The logarithm at powers of two, and a parabola between them. It is finite for any input, and takes five instructions.
fn log2(value: f32) -> f32 {
    let bits = value.abs().to_bits();
    let fraction = (bits % (1 << 23)) as f32 / (1 << 23) as f32;
    (bits >> 23) as f32 - 127.0 + fraction * (1.3466 - 0.3466 * fraction)
}

/// Predicts the log of a time in microseconds: a family's own estimate, corrected by a network.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ranker {
    /// How configurations are encoded.
    pub vocabulary: Vocabulary,
    /// The correction.
    pub network: Network,
}

impl Ranker {
    /// Whether it can score anything. It is left empty where the [default](crate::Rules::sound_default) is served.
    pub fn is_trained(&self) -> bool {
        !self.network.layers.is_empty()
    }

    /// What is corrected: the log of the estimate, if there is one.
    pub fn baseline(launch: &Launch) -> f32 {
        launch.estimate.map(|estimate| (estimate.time_us as f32).ln()).filter(|log| log.is_finite()).unwrap_or(0.0)
    }

    /// The scores of some encoded configurations.
    pub fn scores<'a>(
        &self,
        shape: &Features,
        launches: impl ExactSizeIterator<Item = (&'a [f32], &'a Launch)> + Clone,
    ) -> Vec<f32> {
        let mut rows = Vec::with_capacity(launches.len() * self.vocabulary.width());
        launches.clone().for_each(|(encoding, launch)| self.vocabulary.push_row(&mut rows, shape, encoding, launch));
        let mut scores = self.network.evaluate(rows);
        scores.iter_mut().zip(launches).for_each(|(score, (_, launch))| *score += Self::baseline(launch));
        scores
    }
}
