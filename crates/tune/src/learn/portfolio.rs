//! Choosing the few kernels that serve a whole kind of problem, and building its model.
//!
//! A kernel must be verified for each form that it serves, and on CUDA also compiled and shipped. So what is chosen is
//! builds: kernels for forms. The ranker judges them on the examples and on many more [probes](super::probes).

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kernsmith_core::predict::{Anchor, Features, Form, Gaussian, Member, Model, Predictor, Ranker};
use kernsmith_core::{Config, Rules};

use super::cover::{Bounds, cover};
use super::example::{Example, by_kind};
use super::nominees::{Nominees, Standings};
use super::probes::{Probe, probes};
use super::ranking::train_ranker;
use super::{defaults, parallel, verdict};

/// With fewer examples than this, a model speaks only for shapes next to them.
pub const EXAMPLES_TO_GENERALISE: usize = 24;
/// Choosing scans every anchor, so their number is bounded.
const MOST_EXAMPLES: usize = 2048;
const LEAST_REACH: f32 = 1.5;
/// All nominees are judged on this many probes for each example, and only this many go on to the rest.
const FIRST_PROBES: usize = 2;
const MOST_FINALISTS: usize = 800;
/// The finalists are judged on this many probes for each example. Where each form needs its own builds, there are about
/// this many in all.
const PROBES: usize = 6;
const PROBES_OF_COMPILED: usize = 12_000;
/// The most binaries, over the root of the number of examples. Each takes about 10 kB of the plan file.
const BINARIES_PER_ROOT: usize = 64;
const MOST_UNCOMPILED: usize = 1000;
/// A gain of 1% on one shape is noise.
const LEAST_GAIN: f32 = 0.01;
/// What a build costs that an earlier model has verified, beside a new one. A portfolio then changes only for a reason.
const COST_OF_VERIFIED: f32 = 0.2;
/// A member's best region is where it comes this near to the best.
const AT_HOME: f32 = 0.015;
const FAVOURITES: usize = 4;

/// How much work goes into choosing a portfolio.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Starting searches, which try what they are told before they trust it.
    WarmStart,
    /// Serving.
    Service,
}

/// Trains a successor to a predictor, which may be empty. Its members are still to be [verified](super::edge_checks).
pub fn train<'a>(examples: impl IntoIterator<Item = &'a Example>, earlier: &Predictor, purpose: Purpose) -> Predictor {
    let mut operations = BTreeMap::<_, Vec<_>>::new();
    by_kind(examples).into_iter().for_each(|(kind, examples)| operations.entry(&kind.op).or_default().push(examples));
    let operations: Vec<_> = operations.into_values().collect();
    let models = parallel::map(&operations, |kinds| train_operation(kinds, earlier, purpose)).into_iter().flatten();
    Predictor { software: earlier.software.clone(), models: models.filter(|model| !model.members.is_empty()).collect() }
}

/// The kernels of all types have much in common, and so have a vendor's. So the types share a ranker and a verdict.
fn train_operation(kinds: &[Vec<&Example>], earlier: &Predictor, purpose: Purpose) -> Vec<Model> {
    let anchors: Vec<_> = kinds.iter().map(|examples| thinned(examples)).collect();
    let has_sound_default = kinds[0][0].rules().sound_default().is_some();
    if has_sound_default && purpose == Purpose::WarmStart {
        return Vec::new();
    }
    let ranker = (!has_sound_default).then(|| train_ranker(&anchors.concat()));
    let train_kind = |(all, examples): (&Vec<&Example>, &Vec<&Example>)| {
        let (failed, earlier) = (all.iter().flat_map(|it| it.failures()).collect(), earlier.model(&examples[0].shape));
        match &ranker {
            Some(ranker) => train_model(examples, failed, ranker, earlier, purpose),
            None => defaults::train_model(examples, &failed, earlier),
        }
    };
    let mut models: Vec<_> = kinds.iter().zip(&anchors).map(train_kind).collect();
    if purpose == Purpose::Service {
        verdict::train(&mut models, &anchors);
    }
    models
}

/// As many as a model can take, evenly spread.
fn thinned<'a>(examples: &[&'a Example]) -> Vec<&'a Example> {
    let count = examples.len().min(MOST_EXAMPLES);
    (0..count).map(|place| examples[place * examples.len() / count]).collect()
}

fn train_model(
    examples: &[&Example],
    failed: BTreeSet<&Config>,
    ranker: &Ranker,
    earlier: Option<&Model>,
    purpose: Purpose,
) -> Model {
    let is_compiled = examples[0].has_binaries();
    let nominees = finalists(Nominees::new(examples, earlier, &failed, ranker), examples, earlier);
    let each = match purpose {
        Purpose::WarmStart => FIRST_PROBES,
        Purpose::Service if is_compiled => (PROBES_OF_COMPILED / examples.len()).clamp(PROBES, 4 * PROBES),
        Purpose::Service => PROBES,
    };
    let probes = probes(examples, each, 1);
    let (mut standings, favours): (Vec<_>, Vec<_>) =
        parallel::map(examples, |it| nominees.measured(it)).into_iter().unzip();
    standings.extend(on_probes(&nominees, &probes));

    let rules: Vec<_> = examples.iter().map(|example| example.rules()).collect();
    let tuned = examples.iter().zip(&rules).map(|(example, rules)| (&example.shape, rules as &dyn Rules));
    let shapes: Vec<_> = tuned.chain(probes.iter().map(|probe| (&probe.shape, &*probe.rules))).collect();
    let mut builds = Builds::new(&nominees.members, earlier, is_compiled);
    let listed: Vec<_> =
        shapes.iter().zip(&standings).map(|(&(shape, rules), it)| builds.of(shape, rules, it)).collect();
    let bounds = Bounds { most_items: most_builds(examples.len(), is_compiled), least_gain: LEAST_GAIN };
    let verified = builds.verified(&cover(&listed, &builds.costs, bounds));

    let kept: BTreeSet<_> = verified.values().flatten().copied().collect();
    let numbers: BTreeMap<_, _> = kept.iter().copied().zip(0..=u16::MAX).collect();
    let best_regions = best_regions(shapes.iter().map(|it| it.0).zip(&standings), &numbers);
    let anchor = |((example, standings), favours): ((&&Example, &Standings), &BTreeMap<usize, f32>)| {
        let favourites = standings.iter().filter_map(|(it, _)| numbers.get(it).copied().zip(favours.get(it).copied()));
        Anchor { place: example.shape.place, favourites: favourites.take(FAVOURITES).collect(), advantage: None }
    };
    let anchors: Vec<_> = examples.iter().zip(&standings).zip(&favours).map(anchor).collect();
    let members = nominees.only(&kept).members.into_iter().zip(best_regions);
    Model {
        kind: examples[0].shape.kind.clone(),
        members: members.map(|(member, best_region)| Member { best_region, ..member }).collect(),
        verified: verified
            .into_iter()
            .map(|(form, list)| (form, list.iter().map(|it| numbers[it]).collect()))
            .collect(),
        binaries: BTreeSet::new(),
        barred: earlier.map(|model| model.barred.clone()).unwrap_or_default(),
        reach: reach(&anchors),
        anchors,
        ranker: ranker.clone(),
        verdict: None,
    }
}

/// A few builds for each example, and more where there are many forms and the examples speak for all shapes.
fn most_builds(examples: usize, is_compiled: bool) -> usize {
    if !is_compiled {
        return (3 * examples).min(MOST_UNCOMPILED);
    }
    (examples * (3 + examples / 25)).min(BINARIES_PER_ROOT * examples.isqrt())
}

fn on_probes(nominees: &Nominees, probes: &[Probe]) -> Vec<Standings> {
    parallel::map(probes, |probe| nominees.predicted(&probe.shape, &*probe.rules))
}

/// Judging thousands of nominees on thousands of probes would take too long, so a few probes thin them out first.
fn finalists<'a>(nominees: Nominees<'a>, examples: &[&Example], earlier: Option<&Model>) -> Nominees<'a> {
    if nominees.members.len() <= MOST_FINALISTS {
        return nominees;
    }
    let mut standings = parallel::map(examples, |example| nominees.measured(example).0);
    standings.extend(on_probes(&nominees, &probes(examples, FIRST_PROBES, 0)));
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
    fn of(&mut self, shape: &Features, rules: &dyn Rules, standings: &Standings) -> Vec<(usize, f32)> {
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
    fn verified(&self, picked: &[usize]) -> BTreeMap<Form, Vec<usize>> {
        let ranks: HashMap<_, _> = picked.iter().zip(0..).collect();
        let list = |(&form, builds): (&Form, &HashMap<usize, usize>)| {
            let ranked: BTreeSet<_> = builds.iter().filter_map(|(&it, build)| Some((ranks.get(build)?, it))).collect();
            (!ranked.is_empty()).then(|| (form, ranked.into_iter().map(|(_, nominee)| nominee).collect()))
        };
        self.by_form.iter().filter_map(list).collect()
    }
}

/// The best region of each nominee that has a number, by that number.
fn best_regions<'a>(
    shapes: impl Iterator<Item = (&'a Features, &'a Standings)>,
    numbers: &BTreeMap<usize, u16>,
) -> Vec<Gaussian> {
    let mut homes = vec![Vec::new(); numbers.len()];
    for (shape, standings) in shapes {
        let kept = || standings.iter().filter_map(|(nominee, regret)| Some((*numbers.get(nominee)?, *regret)));
        let limit = kept().next().map_or(0.0, |(_, best)| best + AT_HOME);
        kept().take_while(|&(_, regret)| regret < limit).for_each(|(number, _)| homes[usize::from(number)].push(shape));
    }
    homes.iter().map(|shapes| Gaussian::around(shapes)).collect()
}

/// Anchors that are spread widely speak for what lies between them; those in one cluster speak only for it.
pub fn reach(anchors: &[Anchor]) -> f32 {
    if anchors.len() < EXAMPLES_TO_GENERALISE {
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
