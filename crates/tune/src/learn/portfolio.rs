//! Choosing the few configurations that serve a whole kind of problem, and building its model.

use std::collections::{BTreeMap, BTreeSet};
use std::{panic, thread};

use kernsmith_core::predict::{Anchor, Member, Model, Predictor, Ranker};
use kernsmith_core::{Config, Rules, Value};

use super::lesson::{Lesson, SpaceRules, by_kind};
use super::ranking::{WORST_REGRET, train_ranker};
use super::verdict;

/// Every member is verified and, on a GPU, compiled and shipped, once for each variant that uses it.
const MOST_MEMBERS: usize = 96;
/// Each lesson nominates this many of its fastest configurations.
const NOMINEES: usize = 8;
/// A variant gets the members that are among this many best for one of its lessons.
const MEMBERS_PER_LESSON: usize = 3;
/// Choosing scans every anchor, so their number is bounded.
const MOST_LESSONS: usize = 1024;
/// With fewer lessons than this, a model speaks only for shapes next to them.
pub const LESSONS_TO_GENERALISE: usize = 24;
const LEAST_REACH: f32 = 1.5;
/// What an anchor says of a member that is illegal there: poor, but not so poor that one such anchor bars it.
const ILLEGAL_REGRET: f32 = 0.35;
/// The regret added to a prediction, so that a measured member wins a tie.
const UNMEASURED_REGRET: f32 = 0.03;
/// Many a measurement is a single sample, and the fastest of several are partly lucky. So the trees have the most say.
const SAY_OF_MEASURED: f32 = 0.3;
/// A configuration with this parameter set to 1 has sizes compiled in, and serves only its own problem.
const EXACT: &str = "exact";

/// Trains a predictor. Its members are still to be [verified](super::edge_checks).
pub fn train(lessons: &[Lesson], software: &str) -> Predictor {
    let kinds: Vec<_> = by_kind(lessons).into_values().collect();
    let models = train_models(&kinds).into_iter().filter(|model| !model.members.is_empty());
    Predictor { software: software.to_owned(), models: models.collect() }
}

/// Trains a model on each set of lessons, all at once.
pub fn train_models(sets: &[Vec<&Lesson>]) -> Vec<Model> {
    thread::scope(|scope| {
        let threads: Vec<_> = sets.iter().map(|lessons| scope.spawn(|| train_model(lessons))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic))).collect()
    })
}

/// Trains on some lessons of one kind.
fn train_model(lessons: &[&Lesson]) -> Model {
    let lessons: Vec<_> = lessons.iter().copied().step_by(lessons.len().div_ceil(MOST_LESSONS)).collect();
    let ranker = train_ranker(&lessons);
    let nominees = nominees(&lessons);
    let regrets: Vec<_> = lessons.iter().map(|lesson| regrets_of(&nominees, lesson, &ranker)).collect();
    let chosen = cover(&regrets, nominees.len());

    let mut members: Vec<_> = chosen.iter().map(|&nominee| nominees[nominee].clone()).collect();
    let mut anchors = Vec::new();
    for (lesson, regrets) in lessons.iter().zip(&regrets) {
        let regrets: Vec<_> = chosen.iter().map(|&nominee| regrets[nominee]).collect();
        let mut order: Vec<_> = regrets.iter().enumerate().filter_map(|(member, it)| Some(((*it)?, member))).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
        for &(_, member) in order.iter().take(MEMBERS_PER_LESSON) {
            if !members[member].variants.contains(&lesson.shape.variant) {
                members[member].variants.push(lesson.shape.variant);
            }
        }
        let hundredths = |regret: Option<f32>| (100.0 * regret.unwrap_or(ILLEGAL_REGRET).min(1.0)).round() as u8;
        anchors.push(Anchor {
            place: lesson.shape.place,
            regrets: regrets.into_iter().map(hundredths).collect(),
            advantage: None,
        });
    }
    let kind = lessons[0].shape.kind.clone();
    let mut model =
        Model { kind, members, binaries: BTreeSet::new(), reach: reach(&anchors), anchors, ranker, verdict: None };
    verdict::train(&mut model, &lessons);
    model
}

fn nominees(lessons: &[&Lesson]) -> Vec<Member> {
    let failures = lessons.iter().flat_map(|lesson| &lesson.regrets).filter(|(_, regret)| regret.is_infinite());
    let failed: BTreeSet<_> = failures.map(|(config, _)| config).collect();
    let is_eligible = |config: &Config| !failed.contains(config) && config.get(EXACT) != Some(&Value::Int(1));
    let mut versions = BTreeMap::new();
    for lesson in lessons {
        for (config, _) in lesson.ranking().into_iter().filter(|(config, _)| is_eligible(config)).take(NOMINEES) {
            versions.extend(lesson.space.family_of(config).map(|family| (config, family.version)));
        }
    }
    let member = |(config, family_version): (&Config, u32)| Member {
        config: config.clone(),
        family_version,
        variants: Vec::new(),
    };
    versions.into_iter().map(member).collect()
}

/// Each nominee's regret on a lesson's problem: predicted and, if it can be, measured; `None` where it is illegal.
fn regrets_of<'a>(nominees: &'a [Member], lesson: &Lesson, ranker: &Ranker) -> Vec<Option<f32>> {
    let rules = SpaceRules(&lesson.space);
    let fastest: Vec<_> = lesson.ranking().into_iter().filter(|(_, regret)| regret.is_finite()).take(8).collect();
    let excess =
        |&(config, regret): &(&Config, f32)| ranker.score(&lesson.shape, config, rules.estimate(config)) - regret;
    let score_of_best = fastest.iter().map(excess).sum::<f32>() / fastest.len() as f32;

    let mut regrets = vec![None; nominees.len()];
    let fit = |(index, nominee): (usize, &'a Member)| Some((index, rules.fit(&nominee.config)?));
    let legal: Vec<_> = nominees.iter().enumerate().filter_map(fit).collect();
    for batch in legal.chunks(Ranker::BATCH) {
        let scores = ranker.score_batch(&lesson.shape, batch.iter().map(|(_, fitted)| fitted));
        for ((index, fitted), score) in batch.iter().zip(scores) {
            let predicted = (score - score_of_best).max(0.0) + UNMEASURED_REGRET;
            let measured = [&nominees[*index].config, &fitted.config].map(|config| lesson.regret(config));
            let measured = measured.into_iter().flatten().reduce(f32::min);
            regrets[*index] =
                Some(measured.map_or(predicted, |measured| predicted + SAY_OF_MEASURED * (measured - predicted)));
        }
    }
    regrets
}

/// Greedily adds the nominee that most lowers the sum, over lessons, of the best member's regret.
fn cover(regrets: &[Vec<Option<f32>>], nominees: usize) -> Vec<usize> {
    let mut best = vec![WORST_REGRET; regrets.len()];
    let mut chosen = Vec::new();
    while chosen.len() < MOST_MEMBERS {
        let mut gains = vec![0.0; nominees];
        for (row, &best) in regrets.iter().zip(&best) {
            gains.iter_mut().zip(row).for_each(|(gain, it)| *gain += it.map_or(0.0, |it| (best - it).max(0.0)));
        }
        // A gain of 1% on one lesson is noise.
        let worthwhile = gains.into_iter().enumerate().filter(|&(_, gain)| gain > 0.01);
        let Some((nominee, _)) = worthwhile.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
        best.iter_mut().zip(regrets).for_each(|(best, row)| *best = best.min(row[nominee].unwrap_or(WORST_REGRET)));
        chosen.push(nominee);
    }
    chosen
}

/// Anchors that are spread widely speak for what lies between them; those in one cluster speak only for it.
fn reach(anchors: &[Anchor]) -> f32 {
    if anchors.len() < LESSONS_TO_GENERALISE {
        return LEAST_REACH;
    }
    let gap = |(index, anchor): (usize, &Anchor)| {
        let others = anchors[..index].iter().chain(&anchors[index + 1..]);
        others.map(|other| other.place.squared_distance(&anchor.place)).fold(f32::INFINITY, f32::min).sqrt()
    };
    let mut gaps: Vec<_> = anchors.iter().enumerate().map(gap).collect();
    gaps.sort_by(f32::total_cmp);
    LEAST_REACH + 1.5 * gaps[gaps.len() * 3 / 4]
}
