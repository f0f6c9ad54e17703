//! Training the prediction of whether our choice beats the vendor.

use kernsmith_core::predict::{Forest, Model, Ranker, Verdict};

use super::boost::{Column, Pull, Recipe, boost};
use super::lesson::{Lesson, SpaceRules};
use super::portfolio::LESSONS_TO_GENERALISE;

/// Advantages are clipped to this range, since a rout either way decides no more than a clear result.
const LEAST: f32 = -0.5;
const MOST: f32 = 0.8;
/// Overrating a shape counts this many times as much as underrating it, so the trees learn a low estimate.
const CAUTION: f32 = 4.0;
/// On a new shape the choice is any of the best few that the model would have ranked here.
const LIKELY_CHOICES: usize = 3;
/// A mistake is to serve a kernel whose advantage is below this, which is 0.9 times the vendor's speed.
const TOLERATED: f32 = -0.105;
/// What a mistake costs, in summed advantages: much while this share of the gain is kept anyway, and less beyond.
const KEPT_SHARE: f32 = 0.8;
const DEAR_MISTAKE: f32 = 20.0;
const CHEAP_MISTAKE: f32 = 2.0;
const FOLDS: usize = 5;

const RECIPE: Recipe = Recipe { trees: 120, depth: 4, rate: 0.08, columns_per_split: 8, shrinkage: 6.0 };

/// Fills in the advantages and the verdict of a model whose anchors are these lessons.
pub fn train(model: &mut Model, lessons: &[&Lesson]) {
    let (mut rows, mut advantages) = (Vec::new(), Vec::new());
    for (anchor, lesson) in lessons.iter().enumerate() {
        let ranked = model.rank(&lesson.shape, &SpaceRules(&lesson.space));
        let measured = ranked.iter().take(LIKELY_CHOICES).filter_map(|it| lesson.regret(&it.fitted.config));
        let regrets: Vec<_> = measured.collect();
        let Some(advantage) = lesson.advantage.filter(|_| !regrets.is_empty()) else { continue };
        // The first choice counts for half.
        let regret = regrets[0].midpoint(regrets.iter().copied().sum::<f32>() / regrets.len() as f32);
        let advantage = (advantage - regret).clamp(LEAST, MOST);
        rows.push(Ranker::row(&lesson.shape, ranked[0].fitted.estimate, []).collect());
        advantages.push(advantage);
        model.anchors[anchor].advantage = Some(advantage);
    }
    if rows.len() >= LESSONS_TO_GENERALISE {
        let columns: Vec<_> = (1..Ranker::CONFIG).filter_map(|feature| Column::new(&rows, feature, 0)).collect();
        let (forest, _) = fit(&columns, &advantages, |_| true);
        model.verdict = Some(Verdict { forest, margin: margin(&columns, &advantages) });
    }
}

/// A forest fitted to the rows that `is_used` names, with its predictions for all.
fn fit(columns: &[Column], advantages: &[f32], is_used: impl Fn(usize) -> bool) -> (Forest, Vec<f32>) {
    let mut predictions = vec![0.0; advantages.len()];
    let forest = boost(columns, RECIPE, &mut predictions, |predictions| {
        let pull = |row: usize| {
            let residual = advantages[row] - predictions[row];
            Pull { residual, weight: f32::from(is_used(row)) * if residual < 0.0 { CAUTION } else { 1.0 } }
        };
        (0..predictions.len()).map(pull).collect()
    });
    (forest, predictions)
}

/// What serving every shape with at least some prediction would have come to.
#[derive(Clone, Copy)]
struct Policy {
    margin: f32,
    gain: f32,
    mistakes: f32,
}

/// The margin that would have served best on shapes that the trees had not seen.
fn margin(columns: &[Column], advantages: &[f32]) -> f32 {
    let mut held_out = Vec::new();
    for fold in 0..FOLDS {
        let (_, predictions) = fit(columns, advantages, |row| row % FOLDS != fold);
        held_out.extend(predictions.into_iter().zip(advantages).skip(fold).step_by(FOLDS));
    }
    held_out.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut policy = Policy { margin: MOST, gain: 0.0, mistakes: 0.0 };
    let mut policies = vec![policy];
    for (predicted, &actual) in held_out.into_iter().take_while(|&(predicted, _)| predicted > 0.0) {
        let mistakes = policy.mistakes + f32::from(actual < TOLERATED);
        policy = Policy { margin: predicted, gain: policy.gain + actual, mistakes };
        policies.push(policy);
    }
    let best = |least_gain: f32, cost: f32| {
        let worth = |policy: &Policy| policy.gain - cost * policy.mistakes;
        let allowed = policies.iter().filter(|policy| policy.gain >= least_gain);
        allowed.max_by(|a, b| worth(a).total_cmp(&worth(b))).map_or(0.0, |policy| policy.margin)
    };
    let possible: f32 = advantages.iter().map(|advantage| advantage.max(0.0)).sum();
    best((KEPT_SHARE * possible).min(policy.gain), DEAR_MISTAKE).max(best(0.0, CHEAP_MISTAKE))
}
