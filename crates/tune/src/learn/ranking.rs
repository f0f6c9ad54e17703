//! Training the network that orders configurations on a shape.

use std::collections::BTreeSet;

use kernsmith_core::predict::{Ranker, Vocabulary};
use kernsmith_core::{Config, Launch, Rules, Value};

use super::descent::{Hyperparameters, Objective, fit};
use super::example::Example;

/// A long search adds many rows that say the same, so an example gives at most this many.
const MOST_ROWS: usize = 96;
/// A failure is learned as this regret, and so is anything slower.
pub const WORST_REGRET: f32 = 2.0;
/// A wider first layer makes each choice take longer, and ranks better only with this many rows.
const ROWS_FOR_A_WIDE_LAYER: usize = 30_000;
/// How strongly the network is kept to the cost model.
const DECAY: f32 = 0.1;

/// Trains on the examples of one operation.
pub fn train_ranker(examples: &[&Example]) -> Ranker {
    let vocabulary = vocabulary(examples);
    let (mut rows, mut corrections, mut pool) = (Vec::new(), Vec::new(), Vec::new());
    for example in examples {
        let (ranking, first) = (example.ranking(), corrections.len());
        let (fastest, rest) = ranking.split_at(ranking.len().min(MOST_ROWS / 2));
        for (config, regret) in fastest.iter().chain(rest.iter().step_by(rest.len().div_ceil(MOST_ROWS / 2).max(1))) {
            let launch = Launch::unchanged(example.rules().estimate(config));
            vocabulary.push_row(&mut rows, &example.shape, &vocabulary.encode(config), &launch);
            corrections.push(example.log_best + regret.min(WORST_REGRET) - Ranker::baseline(&launch));
        }
        // Every shape counts alike, however long its search was.
        pool.extend((first..corrections.len()).cycle().take(MOST_ROWS));
    }
    let count = corrections.len();
    let (steps, start) = ((2 * count / 5).clamp(200, 24_000), corrections.iter().sum::<f32>() / count as f32);
    let hidden = [if count < ROWS_FOR_A_WIDE_LAYER { 48 } else { 80 }, 32];
    let objective = Objective { targets: &corrections, pool: &pool, batch: 128, greatest_error: 0.1, caution: 1.0 };
    let network = fit(&rows, &objective, Hyperparameters { hidden, steps, decay: DECAY, start, seed: 0 });
    Ranker { vocabulary, network }
}

fn vocabulary(examples: &[&Example]) -> Vocabulary {
    let (mut numbers, mut choices) = (BTreeSet::new(), BTreeSet::new());
    for config in examples.iter().flat_map(|example| example.regrets.keys()) {
        choices.insert((Config::FAMILY_KEY, config.family()));
        for (name, value) in config.values() {
            match value {
                Value::Int(_) => numbers.insert(name),
                Value::Text(text) => choices.insert((name, text)),
            };
        }
    }
    Vocabulary {
        numbers: numbers.into_iter().map(str::to_owned).collect(),
        choices: choices.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
    }
}
