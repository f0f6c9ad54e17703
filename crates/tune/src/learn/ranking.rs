//! Training the trees that order configurations on a shape.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fastrand::Rng;
use kernsmith_core::predict::{Ranker, Vocabulary};
use kernsmith_core::{Config, Rules, Value};

use super::boost::{Column, Pull, Recipe, boost};
use super::lesson::{Lesson, SpaceRules};

/// A long search adds many rows that say the same, so a lesson gives at most this many.
const MOST_ROWS: usize = 64;
/// A failure is learned as this regret, and so is anything slower.
pub const WORST_REGRET: f32 = 2.0;
/// A row's weight is halved at this regret. The order among slow configurations is of no use.
const HALF_WEIGHT_REGRET: f32 = 0.35;
/// No row pulls further than this at once, so that a disturbed timing does little harm.
const LONGEST_PULL: f32 = 0.4;

/// Trains on the lessons of one kind.
///
/// Only differences within a lesson are fitted. A shape's overall speed would take most of the trees to learn, and
/// has no bearing on which configuration wins.
pub fn train_ranker(lessons: &[&Lesson]) -> Ranker {
    let (vocabulary, values, mut rng) = (vocabulary(lessons), values(lessons), Rng::with_seed(0));
    let (mut rows, mut regrets, mut spans) = (Vec::new(), Vec::new(), Vec::new());
    for lesson in lessons {
        let (ranking, first) = (lesson.ranking(), rows.len());
        let (fastest, rest) = ranking.split_at(ranking.len().min(MOST_ROWS / 2));
        for (config, regret) in fastest.iter().chain(rest.iter().step_by(rest.len().div_ceil(MOST_ROWS / 2).max(1))) {
            let estimate = SpaceRules(&lesson.space).estimate(config);
            rows.push(
                Ranker::row(&lesson.shape, estimate, vocabulary.encode(&respelled(config, lesson, &values, &mut rng)))
                    .collect::<Vec<_>>(),
            );
            regrets.push(regret.min(WORST_REGRET));
        }
        spans.push(first..rows.len());
    }

    let plain = (1..Ranker::CONFIG + vocabulary.width()).map(|feature| (feature, 0));
    let numbers = Ranker::CONFIG..Ranker::CONFIG + vocabulary.numbers.len();
    let size_over_number = numbers.flat_map(|number| (0..3).map(move |size| (Ranker::SHAPE + size, number)));
    let columns: Vec<_> = plain.chain(size_over_number).filter_map(|(a, b)| Column::new(&rows, a, b)).collect();

    let estimates: Vec<_> = rows.iter().map(|row| row[Ranker::PHYSICAL]).collect();
    let trust = trust(&estimates, &regrets, &spans);
    let mut scores: Vec<_> = estimates.iter().map(|estimate| trust * estimate).collect();
    let recipe = Recipe {
        trees: (rows.len() / 8).min(512),
        depth: (rows.len() / 16).clamp(4, 64).ilog2() as usize,
        rate: 0.08,
        columns_per_split: 30,
        shrinkage: 10.0,
    };
    let forest = boost(&columns, recipe, &mut scores, |scores| {
        spans.iter().flat_map(|span| pulls(&scores[span.clone()], &regrets[span.clone()])).collect()
    });
    Ranker { vocabulary, trust, forest }
}

/// Every value that each parameter takes for any lesson.
fn values<'a>(lessons: &[&'a Lesson]) -> BTreeMap<&'a str, BTreeSet<&'a Value>> {
    let mut values = BTreeMap::<_, BTreeSet<_>>::new();
    for param in lessons.iter().flat_map(|lesson| &lesson.space.families).flat_map(|family| &family.params) {
        values.entry(&*param.name).or_default().extend(&param.values);
    }
    values
}

/// A random [spelling](SpaceRules::spelling) of a configuration. The trees are asked about all of them, and would
/// otherwise never see a large block on a small problem.
fn respelled(config: &Config, lesson: &Lesson, values: &BTreeMap<&str, BTreeSet<&Value>>, rng: &mut Rng) -> Config {
    let mut spelled = config.clone();
    let params = lesson.space.family_of(config).into_iter().flat_map(|family| &family.params);
    for param in params.filter(|param| config.get(&param.name) == param.values.last()) {
        let larger: Vec<_> = values[&*param.name].iter().filter(|&&value| Some(value) >= param.values.last()).collect();
        let Some(&&value) = rng.choice(&larger).filter(|_| larger.len() > 1) else { continue };
        let other = spelled.clone().with(param.name.clone(), value.clone());
        if SpaceRules(&lesson.space).spelling(&other).as_ref() == Some(config) {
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

/// The slope of the regret on the log of the estimate, within lessons, drawn towards 1 while there is little data.
fn trust(estimates: &[f32], regrets: &[f32], spans: &[Range<usize>]) -> f32 {
    let (mut covariance, mut variance) = (0.1, 0.1);
    for span in spans {
        let mean = estimates[span.clone()].iter().sum::<f32>() / span.len() as f32;
        for row in span.clone() {
            covariance += (estimates[row] - mean) * regrets[row];
            variance += (estimates[row] - mean).powi(2);
        }
    }
    (covariance / variance).clamp(0.0, 1.0)
}

/// The pulls on one lesson's rows. A row counts if it is fast, or is believed to be.
fn pulls(scores: &[f32], regrets: &[f32]) -> impl Iterator<Item = Pull> {
    let least = scores.iter().copied().fold(f32::INFINITY, f32::min);
    let rows = scores.iter().zip(regrets).map(move |(&score, &regret)| Pull {
        residual: regret - (score - least),
        weight: 1.0 / (1.0 + (regret.min(score - least) / HALF_WEIGHT_REGRET).powi(2)),
    });
    let (sum, weight) =
        rows.clone().fold((0.0, 0.0), |sums, it| (sums.0 + it.residual * it.weight, sums.1 + it.weight));
    rows.map(move |it| Pull { residual: (it.residual - sum / weight).clamp(-LONGEST_PULL, LONGEST_PULL), ..it })
}
