//! Several networks' opinion of shapes that were never measured, for the ranker to learn.
//!
//! Together they rank better than any one of them, but a program cannot wait for them all. And where they disagree,
//! the opinion is a slow time: otherwise a choice among many kernels would favour those that are most underrated.

use std::collections::BTreeSet;

use fastrand::Rng;
use kernsmith_core::Launch;
use kernsmith_core::predict::{Member, Network, Ranker};

use super::breadth::Breadth;
use super::descent::{Recipe, fit};
use super::lesson::{Lesson, by_kind};
use super::nominees::Nominees;
use super::parallel;
use super::probes::{Probe, probes};
use super::times::{Time, Times};

const SEEDS: [u64; 4] = [1, 2, 3, 4];
/// The probes for each lesson, and the nominees that are drawn for each probe.
const PROBES: usize = 6;
const DRAWN: usize = 128;
/// The panel judges this many of the launches that the draft likes best, and half as many others.
const CONTENDERS: usize = 16;

/// Trains a panel on the lessons' times, and adds its opinions to them. `draft` was trained on them by `recipe`.
///
/// Says whether there were any probes to judge.
pub fn add_opinions(times: &mut Times, lessons: &[&Lesson], draft: &Ranker, recipe: Recipe) -> bool {
    let kinds: Vec<_> =
        by_kind(lessons.iter().copied()).into_values().map(|it| (probes(&it, PROBES, Breadth::USUAL, 2), it)).collect();
    if kinds.iter().all(|(probes, _)| probes.is_empty()) {
        return false;
    }
    let hidden = [recipe.hidden[0] + 16, recipe.hidden[1]];
    let recipe = |seed| Recipe { hidden, steps: 2 * recipe.steps, decay: 3.0 * recipe.decay, seed, ..recipe };
    let panel = parallel::map(&SEEDS, |&seed| fit(&times.rows, draft.vocabulary.width(), times, recipe(seed)));
    for (probes, lessons) in kinds {
        let nominees = Nominees::new(&lessons, None, &BTreeSet::new(), Breadth::USUAL, draft).members;
        let numbered: Vec<_> = probes.iter().zip(0..).collect();
        let opinions = parallel::map(&numbered, |&(probe, seed)| {
            let mut rng = Rng::with_seed(seed);
            judge(&panel, draft, probe, &contenders(draft, probe, rng.choose_multiple(&nominees, DRAWN)))
        });
        opinions.iter().filter(|(rows, _)| !rows.is_empty()).for_each(|(rows, own)| times.add(rows, own));
    }
    true
}

fn contenders<'a>(draft: &Ranker, probe: &Probe, nominees: Vec<&'a Member>) -> Vec<(&'a [f32], Launch)> {
    let mut launches = Vec::new();
    for nominee in nominees {
        probe.rules.launches(&nominee.config, &mut |launch| launches.push((&nominee.encoding[..], launch)));
    }
    let scores = draft.scores(&probe.shape, launches.iter().map(|(encoding, launch)| (*encoding, launch)));
    let mut ranked: Vec<_> = scores.into_iter().zip(launches).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let others = ranked.split_off(CONTENDERS.min(ranked.len())).into_iter().step_by(8).take(CONTENDERS / 2);
    ranked.into_iter().chain(others).map(|(_, launch)| launch).collect()
}

/// The launches' rows, and for each the panel's mean time plus its standard deviation.
fn judge(panel: &[Network], draft: &Ranker, probe: &Probe, launches: &[(&[f32], Launch)]) -> (Vec<f32>, Vec<Time>) {
    let mut rows = Vec::new();
    launches.iter().for_each(|(encoding, launch)| draft.vocabulary.push_row(&mut rows, &probe.shape, encoding, launch));
    let (corrections, count): (Vec<_>, _) =
        (panel.iter().map(|it| it.evaluate(rows.clone())).collect(), panel.len() as f32);
    let time = |(row, (_, launch)): (usize, &(_, Launch))| {
        let mean = corrections.iter().map(|it| it[row]).sum::<f32>() / count;
        let variance = corrections.iter().map(|it| (it[row] - mean).powi(2)).sum::<f32>() / count;
        let baseline = Ranker::baseline(launch);
        Time { baseline, actual: baseline + mean + variance.sqrt() }
    };
    let times = launches.iter().enumerate().map(time).collect();
    (rows, times)
}
