//! Training the network that orders configurations on a shape.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use kernsmith_core::predict::{Layer, Network, Ranker, Vocabulary};
use kernsmith_core::{Config, Launch, Rules, Value};

use super::breadth::Breadth;
use super::descent::{Recipe, fit};
use super::lesson::Lesson;
use super::panel;
use super::portfolio::Purpose;
use super::times::{Time, Times};

/// A long search adds many rows that say the same, so a lesson gives at most this many.
const MOST_ROWS: usize = 96;
/// A failure is learned as this regret, and so is anything slower.
pub const WORST_REGRET: f32 = 2.0;
/// With fewer lessons than this, a panel has too little to disagree about.
const LESSONS_FOR_A_PANEL: usize = 100;
/// A wider first layer makes each choice take longer, and ranks better only with this many rows.
const ROWS_FOR_A_WIDE_LAYER: usize = 30_000;

/// Trains on the lessons of one operation.
pub fn train_ranker(lessons: &[&Lesson], purpose: Purpose, breadth: Breadth) -> Ranker {
    let vocabulary = vocabulary(lessons);
    let (mut times, width) = (measured(lessons, &vocabulary), vocabulary.width());
    let steps = (2 * times.count() / 5).clamp(200, 24_000);
    let hidden = [if times.count() < ROWS_FOR_A_WIDE_LAYER { 48 } else { 80 }, 32];
    let recipe = Recipe { hidden, steps, decay: decay(lessons), start: times.mean_correction(), seed: 0 };
    let mut ranker = Ranker { network: fit(&times.rows, width, &times, recipe), vocabulary };
    let wants_panel = purpose == Purpose::Service && lessons.len() >= LESSONS_FOR_A_PANEL;
    if wants_panel && panel::add_opinions(&mut times, lessons, &ranker, recipe) {
        // The opinions are many and free of noise, so they can be fitted closely.
        let recipe = Recipe { steps: 4 * steps, decay: 0.3 * recipe.decay, ..recipe };
        ranker.network = fit(&times.rows, width, &times, recipe);
    }
    damp(&mut ranker.network, breadth.0.recip() as f32, recipe.start);
    ranker
}

/// Leaves this share of each result's distance from the mean.
fn damp(network: &mut Network, share: f32, mean: f32) {
    let Layer { weights, biases } = network.layers.last_mut().expect("there is a last layer");
    weights.iter_mut().for_each(|weight| *weight *= share);
    biases[0] = share * biases[0] + (1.0 - share) * mean;
}

fn measured(lessons: &[&Lesson], vocabulary: &Vocabulary) -> Times {
    let (values, mut rng, mut times) = (values(lessons), Rng::with_seed(0), Times::default());
    for lesson in lessons {
        let (ranking, mut rows, mut own) = (lesson.ranking(), Vec::new(), Vec::new());
        let (fastest, rest) = ranking.split_at(ranking.len().min(MOST_ROWS / 2));
        for (config, regret) in fastest.iter().chain(rest.iter().step_by(rest.len().div_ceil(MOST_ROWS / 2).max(1))) {
            let launch = Launch::unchanged(lesson.rules().estimate(config));
            let encoding = vocabulary.encode(&respelled(config, lesson, &values, &mut rng));
            vocabulary.push_row(&mut rows, &lesson.shape, &encoding, &launch);
            own.push(Time { baseline: Ranker::baseline(&launch), actual: lesson.log_best + regret.min(WORST_REGRET) });
        }
        times.add(&rows, &own);
    }
    times
}

/// The less a device's times repeat, the nearer the network is kept to the cost model.
fn decay(lessons: &[&Lesson]) -> f32 {
    let mut noises: Vec<_> = lessons.iter().filter_map(|lesson| lesson.noise).collect();
    noises.sort_by(f32::total_cmp);
    noises.get(noises.len() / 2).map_or(0.0, |median| 6.0 * median).clamp(0.1, 0.5)
}

/// Every value that each parameter takes for any lesson.
fn values<'a>(lessons: &[&'a Lesson]) -> BTreeMap<&'a str, BTreeSet<&'a Value>> {
    let mut values = BTreeMap::<_, BTreeSet<_>>::new();
    for param in lessons.iter().flat_map(|lesson| &lesson.space.families).flat_map(|family| &family.params) {
        values.entry(&*param.name).or_default().extend(&param.values);
    }
    values
}

/// A random [spelling](super::lesson::SpaceRules::spelling) of a configuration. The ranker is asked about all of them, and would
/// otherwise never see a large block on a small problem.
fn respelled(config: &Config, lesson: &Lesson, values: &BTreeMap<&str, BTreeSet<&Value>>, rng: &mut Rng) -> Config {
    let mut spelled = config.clone();
    let params = lesson.space.family_of(config).into_iter().flat_map(|family| &family.params);
    for param in params.filter(|param| config.get(&param.name) == param.values.last()) {
        let larger: Vec<_> = values[&*param.name].iter().filter(|&&value| Some(value) >= param.values.last()).collect();
        let Some(&&value) = rng.choice(&larger).filter(|_| larger.len() > 1) else { continue };
        let other = spelled.clone().with(param.name.clone(), value.clone());
        if lesson.rules().spelling(&other).as_ref() == Some(config) {
            spelled = other;
        }
    }
    spelled
}

fn vocabulary(lessons: &[&Lesson]) -> Vocabulary {
    let (mut numbers, mut choices) = (BTreeSet::new(), BTreeSet::new());
    for config in lessons.iter().flat_map(|lesson| lesson.regrets.keys()) {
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
