//! Training the prediction of whether our choice beats the vendor.

use kernsmith_core::predict::{Forest, Model, Ranker, Verdict};

use super::boost::{Column, Pull, Recipe, boost};
use super::lesson::{Lesson, SpaceRules};
use super::portfolio::LESSONS_TO_GENERALISE;

/// Advantages are clipped to this, since only the neighbourhood of zero decides anything.
const CLIP: f32 = 0.6;
/// On a new shape the choice is any of the best few that the model would have ranked here.
const LIKELY_CHOICES: usize = 3;
/// The margin keeps the chance of a slowdown beyond this log ratio, about 10%, this many deviations away.
const TOLERATED_LOSS: f32 = 0.1;
const DEVIATIONS: f32 = 2.3;
const FOLDS: usize = 5;

const RECIPE: Recipe = Recipe { trees: 120, depth: 4, rate: 0.08, columns_per_split: 8, shrinkage: 2.0 };

/// Fills in the advantages and the verdict of a model whose anchors are these lessons.
pub fn train(model: &mut Model, lessons: &[&Lesson]) {
    let (mut rows, mut advantages) = (Vec::new(), Vec::new());
    for (anchor, lesson) in lessons.iter().enumerate() {
        let ranked = model.rank(&lesson.shape, &SpaceRules(&lesson.space));
        let measured = ranked.iter().take(LIKELY_CHOICES).filter_map(|it| lesson.regret(&it.member.config));
        let regrets: Vec<_> = measured.collect();
        let Some(advantage) = lesson.advantage.filter(|_| !regrets.is_empty()) else { continue };
        // The first choice counts for half.
        let regret = regrets[0].midpoint(regrets.iter().copied().sum::<f32>() / regrets.len() as f32);
        let advantage = (advantage - regret).clamp(-CLIP, CLIP);
        rows.push(Ranker::row(&lesson.shape, ranked[0].estimate, &[]).collect());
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
        let pull = |row| Pull { residual: advantages[row] - predictions[row], weight: f32::from(is_used(row)) };
        (0..predictions.len()).map(pull).collect()
    });
    (forest, predictions)
}

/// From how far the trees overrate shapes that they have not seen.
fn margin(columns: &[Column], advantages: &[f32]) -> f32 {
    let mut squares = 0.0;
    for fold in 0..FOLDS {
        let (_, predictions) = fit(columns, advantages, |row| row % FOLDS != fold);
        let held_out = predictions.iter().zip(advantages).skip(fold).step_by(FOLDS);
        squares += held_out.map(|(predicted, actual)| (predicted - actual).max(0.0).powi(2)).sum::<f32>();
    }
    let deviation = (2.0 * squares / advantages.len() as f32).sqrt();
    (DEVIATIONS * deviation - TOLERATED_LOSS).max(0.0)
}
