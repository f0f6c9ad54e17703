//! Choosing the few kernels that serve a whole kind of problem, and building its model.
//!
//! A kernel must be verified for each form that it serves, and on CUDA also compiled and shipped. So what is chosen is
//! builds: kernels for forms. The ranker judges them on the lessons and on many more [probes](super::probes).

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kernsmith_core::predict::{Anchor, Form, Member, Model, Predictor, Ranker, Shape, Territory};
use kernsmith_core::{Config, Rules};

use super::breadth::Breadth;
use super::cover::{Bounds, cover};
use super::lesson::{Lesson, by_kind};
use super::nominees::{Nominees, Standings};
use super::probes::{Probe, probes};
use super::ranking::train_ranker;
use super::{parallel, verdict};

/// With fewer lessons than this, a model speaks only for shapes next to them.
pub const LESSONS_TO_GENERALISE: usize = 24;
/// Choosing scans every anchor, so their number is bounded.
const MOST_LESSONS: usize = 2048;
const LEAST_REACH: f32 = 1.5;
/// All nominees are judged on this many probes for each lesson, and only this many go on to the rest.
const FIRST_PROBES: usize = 2;
const MOST_FINALISTS: usize = 800;
/// The finalists are judged on this many probes for each lesson. Where each form needs its own builds, there are about
/// this many in all.
const PROBES: usize = 6;
const PROBES_OF_COMPILED: usize = 12_000;
/// The most binaries, over the root of the number of lessons. Each takes about 10 kB of the plan file.
const BINARIES_PER_ROOT: usize = 64;
const MOST_UNCOMPILED: usize = 1000;
/// A gain of 1% on one shape is noise.
const LEAST_GAIN: f32 = 0.01;
/// What a build costs that an earlier model has verified, beside a new one. A portfolio then changes only for a reason.
const COST_OF_VERIFIED: f32 = 0.2;
/// A member's territory is where it comes this near to the best.
const AT_HOME: f32 = 0.015;
const FAVOURITES: usize = 4;

/// How much work goes into choosing a portfolio.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Starting searches, which try what they are told before they trust it.
    Advice,
    /// Serving.
    Service,
}

/// Trains a successor to a predictor, which may be empty. Its members are still to be [verified](super::edge_checks).
pub fn train<'a>(lessons: impl IntoIterator<Item = &'a Lesson>, earlier: &Predictor, purpose: Purpose) -> Predictor {
    let mut operations = BTreeMap::<_, Vec<_>>::new();
    by_kind(lessons).into_iter().for_each(|(kind, lessons)| operations.entry(&kind.op).or_default().push(lessons));
    let operations: Vec<_> = operations.into_values().collect();
    let models = parallel::map(&operations, |kinds| train_operation(kinds, earlier, purpose)).into_iter().flatten();
    Predictor { software: earlier.software.clone(), models: models.filter(|model| !model.members.is_empty()).collect() }
}

/// The kernels of all types have much in common, and so have a vendor's. So the types share a ranker and a verdict.
fn train_operation(kinds: &[Vec<&Lesson>], earlier: &Predictor, purpose: Purpose) -> Vec<Model> {
    let anchors: Vec<_> = kinds.iter().map(|lessons| thinned(lessons)).collect();
    let best_known = anchors.iter().max_by_key(|lessons| lessons.len());
    let breadth = best_known.map_or(Breadth::USUAL, |lessons| Breadth::of(lessons, purpose));
    let ranker = train_ranker(&anchors.concat(), purpose, breadth);
    let train_kind = |(all, lessons): (&Vec<&Lesson>, &Vec<&Lesson>)| {
        let failed = all.iter().flat_map(|lesson| lesson.failures());
        train_model(lessons, failed.collect(), &ranker, earlier.model(&lessons[0].shape), purpose)
    };
    let mut models: Vec<_> = kinds.iter().zip(&anchors).map(train_kind).collect();
    if purpose == Purpose::Service {
        verdict::train(&mut models, &anchors);
    }
    models
}

/// As many as a model can take, evenly spread.
fn thinned<'a>(lessons: &[&'a Lesson]) -> Vec<&'a Lesson> {
    let count = lessons.len().min(MOST_LESSONS);
    (0..count).map(|place| lessons[place * lessons.len() / count]).collect()
}

fn train_model(
    lessons: &[&Lesson],
    failed: BTreeSet<&Config>,
    ranker: &Ranker,
    earlier: Option<&Model>,
    purpose: Purpose,
) -> Model {
    let is_compiled = lessons[0].has_binaries();
    let breadth = Breadth::of(lessons, purpose);
    let nominees = finalists(Nominees::new(lessons, earlier, &failed, breadth, ranker), lessons, breadth, earlier);
    let each = match purpose {
        Purpose::Advice => FIRST_PROBES,
        Purpose::Service if is_compiled => (PROBES_OF_COMPILED / lessons.len()).clamp(PROBES, 4 * PROBES),
        Purpose::Service => PROBES,
    };
    let probes = probes(lessons, each, breadth, 1);
    let (mut standings, favours): (Vec<_>, Vec<_>) =
        parallel::map(lessons, |it| nominees.measured(it)).into_iter().unzip();
    standings.extend(on_probes(&nominees, &probes));

    let rules: Vec<_> = lessons.iter().map(|lesson| lesson.rules()).collect();
    let tuned = lessons.iter().zip(&rules).map(|(lesson, rules)| (&lesson.shape, rules as &dyn Rules));
    let shapes: Vec<_> = tuned.chain(probes.iter().map(|probe| (&probe.shape, &*probe.rules))).collect();
    let mut builds = Builds::new(&nominees.members, earlier, is_compiled);
    let listed: Vec<_> =
        shapes.iter().zip(&standings).map(|(&(shape, rules), it)| builds.of(shape, rules, it)).collect();
    let bounds = Bounds { most_items: breadth.times(most_builds(lessons.len(), is_compiled)), least_gain: LEAST_GAIN };
    let shelves = builds.shelves(&cover(&listed, &builds.costs, bounds));

    let kept: BTreeSet<_> = shelves.values().flatten().copied().collect();
    let numbers: BTreeMap<_, _> = kept.iter().copied().zip(0..=u16::MAX).collect();
    let territories = territories(shapes.iter().map(|it| it.0).zip(&standings), &numbers);
    let anchor = |((lesson, standings), favours): ((&&Lesson, &Standings), &BTreeMap<usize, f32>)| {
        let favourites = standings.iter().filter_map(|(it, _)| numbers.get(it).copied().zip(favours.get(it).copied()));
        Anchor { place: lesson.shape.place, favourites: favourites.take(FAVOURITES).collect(), advantage: None }
    };
    let anchors: Vec<_> = lessons.iter().zip(&standings).zip(&favours).map(anchor).collect();
    let members = nominees.only(&kept).members.into_iter().zip(territories);
    Model {
        kind: lessons[0].shape.kind.clone(),
        members: members.map(|(member, territory)| Member { territory, ..member }).collect(),
        shelves: shelves
            .into_iter()
            .map(|(form, shelf)| (form, shelf.iter().map(|it| numbers[it]).collect()))
            .collect(),
        binaries: BTreeSet::new(),
        barred: earlier.map(|model| model.barred.clone()).unwrap_or_default(),
        reach: reach(&anchors),
        anchors,
        ranker: ranker.clone(),
        verdict: None,
    }
}

/// A few builds for each lesson, and more where there are many forms and the lessons speak for all shapes.
fn most_builds(lessons: usize, is_compiled: bool) -> usize {
    if !is_compiled {
        return (3 * lessons).min(MOST_UNCOMPILED);
    }
    (lessons * (3 + lessons / 25)).min(BINARIES_PER_ROOT * lessons.isqrt())
}

fn on_probes(nominees: &Nominees, probes: &[Probe]) -> Vec<Standings> {
    parallel::map(probes, |probe| nominees.predicted(&probe.shape, &*probe.rules))
}

/// Judging thousands of nominees on thousands of probes would take too long, so a few probes thin them out first.
fn finalists<'a>(
    nominees: Nominees<'a>,
    lessons: &[&Lesson],
    breadth: Breadth,
    earlier: Option<&Model>,
) -> Nominees<'a> {
    if nominees.members.len() <= MOST_FINALISTS {
        return nominees;
    }
    let mut standings = parallel::map(lessons, |lesson| nominees.measured(lesson).0);
    standings.extend(on_probes(&nominees, &probes(lessons, FIRST_PROBES, breadth, 0)));
    let cost =
        |member| if earlier.is_some_and(|model| model.index_of(member).is_some()) { COST_OF_VERIFIED } else { 1.0 };
    let costs: Vec<_> = nominees.members.iter().map(cost).collect();
    let kept = cover(&standings, &costs, Bounds { most_items: MOST_FINALISTS, least_gain: 0.0 });
    nominees.only(&kept.into_iter().collect())
}

/// The distinct builds of some nominees, numbered as they are met.
struct Builds<'a> {
    members: &'a [Member],
    earlier: Option<&'a Model>,
    is_compiled: bool,
    /// Many a binary is the same for several forms.
    by_binary: HashMap<String, usize>,
    by_form: BTreeMap<Form, HashMap<usize, usize>>,
    costs: Vec<f32>,
}

impl<'a> Builds<'a> {
    fn new(members: &'a [Member], earlier: Option<&'a Model>, is_compiled: bool) -> Self {
        Self { members, earlier, is_compiled, by_binary: HashMap::new(), by_form: BTreeMap::new(), costs: Vec::new() }
    }

    /// A shape's standings, with builds in place of nominees.
    fn of(&mut self, shape: &Shape, rules: &dyn Rules, standings: &Standings) -> Vec<(usize, f32)> {
        let Self { members, earlier, by_binary, costs, .. } = self;
        let form = if self.is_compiled { shape.form } else { shape.form.for_any_operands() };
        let mut meet = |member: &Member| {
            let binary = rules.binaries(&member.config).into_iter().next();
            let build = binary.map_or(costs.len(), |key| *by_binary.entry(key).or_insert(costs.len()));
            costs.resize(costs.len().max(build + 1), 1.0);
            if earlier.is_some_and(|model| model.has_verified(member, &form)) {
                costs[build] = COST_OF_VERIFIED;
            }
            build
        };
        let known = self.by_form.entry(form).or_default();
        let mut build = |nominee: usize| *known.entry(nominee).or_insert_with(|| meet(&members[nominee]));
        standings.iter().map(|&(nominee, regret)| (build(nominee), regret)).collect()
    }

    /// The nominees that these builds provide for each form, in the builds' order.
    fn shelves(&self, picked: &[usize]) -> BTreeMap<Form, Vec<usize>> {
        let ranks: HashMap<_, _> = picked.iter().zip(0..).collect();
        let shelf = |(&form, builds): (&Form, &HashMap<usize, usize>)| {
            let ranked: BTreeSet<_> = builds.iter().filter_map(|(&it, build)| Some((ranks.get(build)?, it))).collect();
            (!ranked.is_empty()).then(|| (form, ranked.into_iter().map(|(_, nominee)| nominee).collect()))
        };
        self.by_form.iter().filter_map(shelf).collect()
    }
}

/// The territory of each nominee that has a number, by that number.
fn territories<'a>(
    shapes: impl Iterator<Item = (&'a Shape, &'a Standings)>,
    numbers: &BTreeMap<usize, u16>,
) -> Vec<Territory> {
    let mut homes = vec![Vec::new(); numbers.len()];
    for (shape, standings) in shapes {
        let kept = || standings.iter().filter_map(|(nominee, regret)| Some((*numbers.get(nominee)?, *regret)));
        let limit = kept().next().map_or(0.0, |(_, best)| best + AT_HOME);
        kept().take_while(|&(_, regret)| regret < limit).for_each(|(number, _)| homes[usize::from(number)].push(shape));
    }
    homes.iter().map(|shapes| Territory::around(shapes)).collect()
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
