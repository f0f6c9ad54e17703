//! Training the prediction of whether our choice beats the vendor.

use fastrand::Rng;
use kernsmith_core::Config;
use kernsmith_core::predict::{Model, Verdict};

use super::descent::{Hyperparameters, Objective, fit};
use super::example::Example;
use super::parallel;
use super::portfolio::EXAMPLES_TO_GENERALISE;

/// Advantages are clipped to this range, since a rout either way decides no more than a clear result.
const LEAST: f32 = -0.8;
const MOST: f32 = 0.8;
/// Overrating a shape counts this many times as much as underrating it, so the networks learn a low estimate.
const CAUTION: f32 = 3.0;
/// On a new shape the choice is any of the best few that the model would have ranked here.
const LIKELY_CHOICES: usize = 3;
/// A mistake is to serve a kernel whose advantage is below this, which is 0.9 times the vendor's speed.
const TOLERATED: f32 = -0.105;
/// What a mistake costs, in summed advantages: much while this share of the gain is kept anyway, and less beyond.
const KEPT_SHARE: f32 = 0.9;
const DEAR_MISTAKE: f32 = 20.0;
const CHEAP_MISTAKE: f32 = 1.0;
/// Fewer races than this hold too few mistakes to set a margin by, so the networks' disagreement sets its least value.
const RACES_TO_TRUST: f32 = 1000.0;
const FOLDS: usize = 5;
/// The regret that is assumed of a choice which was not measured.
const USUAL_REGRET: f32 = 0.1;
/// A ranker may give a new shape a far slower kernel than a tuned one, if none that fits was built. So each example also
/// teaches what two slower choices would have come to.
const ROWS_PER_EXAMPLE: usize = 3;

/// Fills in the advantages and the verdicts of one operation's models, whose anchors are these examples.
pub fn train(models: &mut [Model], anchors: &[Vec<&Example>]) {
    let (mut rows, mut advantages, mut rng) = (Vec::new(), Vec::new(), Rng::with_seed(0));
    for (model, examples) in models.iter_mut().zip(anchors) {
        for (anchor, example) in examples.iter().enumerate() {
            let Some((score, advantage)) = likely_choice(model, example) else { continue };
            let slower = [0.0, 0.4 * rng.f32(), 2.0 * rng.f32().powi(2)];
            for handicap in if model.ranker.is_trained() { slower } else { [0.0; ROWS_PER_EXAMPLE] } {
                rows.extend(Verdict::row(&example.shape, score + handicap));
                advantages.push((advantage - handicap).clamp(LEAST, MOST));
            }
            model.anchors[anchor].advantage = Some(advantage.clamp(LEAST, MOST));
        }
    }
    let is_raced =
        |model: &&mut Model| model.anchors.iter().filter_map(|it| it.advantage).count() >= EXAMPLES_TO_GENERALISE;
    let mut raced: Vec<_> = models.iter_mut().filter(is_raced).collect();
    if raced.is_empty() {
        return;
    }
    // The more shapes there are, the more of the vendor's own jumps can be learned.
    let races = (advantages.len() / ROWS_PER_EXAMPLE) as f32;
    let decay = (30.0 / races.sqrt()).min(2.0);
    let networks = parallel::map(&std::array::from_fn::<_, FOLDS, _>(|fold| fold), |&held_out| {
        let steps = (3 * advantages.len()).clamp(1200, 9000);
        let settings = Hyperparameters { hidden: [24, 16], steps, decay, start: 0.0, seed: held_out as u64 };
        let pool: Vec<_> = (0..advantages.len()).filter(|&row| fold(row) != held_out).collect();
        let objective =
            Objective { targets: &advantages, pool: &pool, batch: 64, greatest_error: 0.3, caution: CAUTION };
        fit(&rows, &objective, settings)
    });
    let predictions: Vec<_> = networks.iter().map(|network| network.evaluate(rows.clone())).collect();
    let held_out =
        advantages.iter().enumerate().step_by(ROWS_PER_EXAMPLE).map(|(row, &it)| (predictions[fold(row)][row], it));
    let mut verdict = Verdict { margin: margin(held_out.collect()), networks };
    // That margin covers a lone network's whole error. The disagreement is part of it, and must not count twice.
    let doubts = rows.chunks_exact(Verdict::WIDTH).step_by(ROWS_PER_EXAMPLE).map(|row| verdict.opinion(row).1);
    let usual_doubt = doubts.sum::<f32>() / races;
    let least = usual_doubt * (1.0 - races / RACES_TO_TRUST).max(0.0);
    verdict.margin = (verdict.margin - usual_doubt).max(least);
    raced.iter_mut().for_each(|model| model.verdict = Some(verdict.clone()));
}

/// The score of an example's first choice, and the advantage of the likely ones.
fn likely_choice(model: &Model, example: &Example) -> Option<(f32, f32)> {
    let regret = |config: &Config| example.regrets.get(config).copied().unwrap_or(USUAL_REGRET);
    if !model.ranker.is_trained() {
        return Some((0.0, example.advantage? - regret(example.space.default_config()?)));
    }
    let ranked = model.rank(&example.shape, &example.rules());
    let (advantage, first) = example.advantage.zip(ranked.first())?;
    let regrets: Vec<_> = ranked.iter().take(LIKELY_CHOICES).map(|it| regret(&it.config())).collect();
    // The first choice counts for half.
    Some((first.score, advantage - regrets[0].midpoint(regrets.iter().sum::<f32>() / regrets.len() as f32)))
}

fn fold(row: usize) -> usize {
    row / ROWS_PER_EXAMPLE % FOLDS
}

/// What serving every shape with at least some prediction would have come to.
#[derive(Clone, Copy)]
struct Policy {
    margin: f32,
    gain: f32,
    mistakes: f32,
}

/// The margin that would have served best, given the predicted and actual advantages of shapes that were held out.
fn margin(mut held_out: Vec<(f32, f32)>) -> f32 {
    let possible: f32 = held_out.iter().map(|(_, actual)| actual.max(0.0)).sum();
    held_out.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut policy = Policy { margin: MOST, gain: 0.0, mistakes: 0.0 };
    let mut policies = vec![policy];
    for (predicted, actual) in held_out.into_iter().take_while(|&(predicted, _)| predicted > 0.0) {
        let mistakes = policy.mistakes + f32::from(actual < TOLERATED);
        policy = Policy { margin: predicted, gain: policy.gain + actual, mistakes };
        policies.push(policy);
    }
    let best = |least_gain: f32, cost: f32| {
        let worth = |policy: &Policy| policy.gain - cost * policy.mistakes;
        let allowed = policies.iter().filter(|policy| policy.gain >= least_gain);
        allowed.max_by(|a, b| worth(a).total_cmp(&worth(b))).map_or(0.0, |policy| policy.margin)
    };
    best((KEPT_SHARE * possible).min(policy.gain), DEAR_MISTAKE).max(best(0.0, CHEAP_MISTAKE))
}
