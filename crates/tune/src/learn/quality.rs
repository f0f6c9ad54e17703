//! How well a model chooses for shapes that it was not trained on.

use kernsmith_core::predict::Model;
use kernsmith_core::{Config, Math, Problem};
use serde::Serialize;

use super::lesson::{Lesson, SpaceRules, by_kind};
use super::portfolio::train_models;
use super::ranking::WORST_REGRET;

const FOLDS: usize = 4;
/// Fewer lessons than this give no figure worth printing.
const LEAST_LESSONS: usize = 2 * FOLDS;

/// The cross-validated quality of one kind of problem's model. Speeds are geometric means.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Quality {
    /// The operation and type, such as `gemm f32`.
    pub kind: String,
    /// The shapes that were held out in turn.
    pub shapes: usize,
    /// Those whose predicted or default configuration has no measurement, and which are left out of the figures.
    pub unmeasured: usize,
    /// The speed of the prediction over that of the best configuration measured.
    pub predicted: f64,
    /// The same for the analytic default.
    pub default: f64,
    /// The speed of what would be served over the vendor's, if one was raced.
    pub served_over_vendor: Option<f64>,
    /// The least such ratio of any shape.
    pub worst_over_vendor: Option<f64>,
    /// The same mean when every shape is tuned.
    pub tuned_over_vendor: Option<f64>,
}

/// What a model that never saw a problem chooses for it.
#[derive(Clone, Debug)]
pub struct HeldOut {
    /// The problem.
    pub problem: Problem,
    /// The choice, then the next best.
    pub configs: Vec<Config>,
    beats_vendor: bool,
}

/// Predicts each lesson's problem from a model trained on three quarters of the others.
///
/// The choices may never have been measured. Measure them, and then ask for their [`quality`].
pub fn hold_out(lessons: &[Lesson]) -> Vec<HeldOut> {
    let mut held_out = Vec::new();
    for lessons in by_kind(lessons).into_values().filter(|lessons| lessons.len() >= LEAST_LESSONS) {
        let without =
            |fold| (0..lessons.len()).filter(|index| index % FOLDS != fold).map(|index| lessons[index]).collect();
        for (fold, model) in train_models(&(0..FOLDS).map(without).collect::<Vec<_>>()).into_iter().enumerate() {
            held_out.extend(lessons.iter().skip(fold).step_by(FOLDS).map(|lesson| predict(&model, lesson)));
        }
    }
    held_out
}

fn predict(model: &Model, lesson: &Lesson) -> HeldOut {
    let rules = SpaceRules(&lesson.space);
    let ranked = model.rank(&lesson.shape, &rules);
    HeldOut {
        problem: lesson.problem.clone(),
        configs: ranked
            .iter()
            .filter_map(|it| rules.nearest(&it.fitted.config))
            .chain(lesson.space.default_config().cloned())
            .collect(),
        beats_vendor: model.choose(&lesson.shape, &rules, |_| true).is_some_and(|prediction| prediction.beats_vendor),
    }
}

/// Judges held-out choices by the lessons' measurements.
pub fn quality(held_out: &[HeldOut], lessons: &[Lesson]) -> Vec<Quality> {
    let mut qualities = Vec::new();
    for (kind, lessons) in by_kind(lessons) {
        let (mut shapes, mut predicted, mut default, mut served, mut tuned) = (0, vec![], vec![], vec![], vec![]);
        for lesson in lessons {
            let Some(choice) = held_out.iter().find(|it| it.problem == lesson.problem) else { continue };
            shapes += 1;
            let regret = |config: Option<&Config>| lesson.regrets.get(config?).map(|it| it.min(WORST_REGRET));
            let regrets = regret(choice.configs.first()).zip(regret(lesson.space.default_config()));
            let Some((regret, default_regret)) = regrets else { continue };
            predicted.push(-regret);
            default.push(-default_regret);
            served.extend(lesson.advantage.map(|it| if choice.beats_vendor { it - regret } else { 0.0 }));
            tuned.extend(lesson.advantage.map(|advantage| advantage.max(0.0)));
        }
        let mean =
            |logs: &[f32]| (!logs.is_empty()).then(|| f64::from(logs.iter().sum::<f32>() / logs.len() as f32).exp());
        let Some((mean_predicted, mean_default)) = mean(&predicted).zip(mean(&default)) else { continue };
        let precision = match (kind.math, kind.dtype.bytes()) {
            (Math::Tf32, _) => "tf32",
            (_, 2) => "16-bit",
            _ => kind.dtype.name(),
        };
        qualities.push(Quality {
            kind: format!("{} {precision}", kind.op),
            shapes,
            unmeasured: shapes - predicted.len(),
            predicted: mean_predicted,
            default: mean_default,
            served_over_vendor: mean(&served),
            worst_over_vendor: served.iter().copied().reduce(f32::min).map(|log| f64::from(log).exp()),
            tuned_over_vendor: mean(&tuned),
        });
    }
    qualities
}
