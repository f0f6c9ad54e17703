//! Which of a predictor's members are verified on which [edge shapes](super::edge_shapes).
//!
//! A tuned configuration is verified on its own problem. A member serves problems that nobody will ever check, so it
//! must first pass wherever kernels go wrong.
//!
//! A CUDA kernel is compiled for its operands' alignments and for whether C is read, and every mix of those for every
//! member would be too many binaries. So all members are checked on aligned operands, and only those that did best on
//! other operands are checked on more.

use std::collections::{BTreeMap, BTreeSet};

use kernsmith_core::predict::{Member, Model, Predictor, Shape, Variant};
use kernsmith_core::{Config, DeviceKind, Problem, Rules, Space};

use super::edge_shapes::{Operands, edges};
use super::lesson::{Lesson, SpaceRules};
use super::portfolio::LESSONS_TO_GENERALISE;

/// How many of a lesson's best members get the binaries that it needs.
const BEST_PER_LESSON: usize = 2;

/// A member that must pass on one problem.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EdgeCheck {
    /// In canonical form.
    pub problem: Problem,
    /// The member's own configuration.
    pub member: Config,
    /// The member as it is fitted to the problem.
    pub config: Config,
}

/// The checks for a predictor that was trained on these lessons, without those that `verified` has already passed. The
/// predictor takes over the binaries of those.
pub fn edge_checks(
    predictor: &mut Predictor,
    verified: &Predictor,
    lessons: &[Lesson],
    device: DeviceKind,
    space_of: &dyn Fn(&Problem) -> Space,
) -> Vec<EdgeCheck> {
    let mut checks = BTreeSet::new();
    for model in &mut predictor.models {
        let old = verified.models.iter().find(|old| old.kind == model.kind);
        let (mut kept, mut covered) = (BTreeSet::new(), BTreeSet::new());
        for (key, group) in groups(model, lessons, device) {
            let edges = forms(&key, group.lessons[0], device, space_of);
            for member in group.members.iter().map(|&index| &model.members[index]) {
                let own = checks_of(&member.config, &edges, &group.lessons);
                let binaries = || own.iter().flat_map(|(_, binaries)| binaries);
                // Many a kernel is the same for several alignments.
                if key.operands.is_some() && binaries().all(|key| covered.contains(key)) {
                    continue;
                }
                covered.extend(binaries().cloned());
                let is_same = |other: &Member| {
                    (&other.config, other.family_version) == (&member.config, member.family_version)
                        && other.variants.contains(&key.variant)
                };
                let passed = old.filter(|old| old.members.iter().any(is_same));
                for (check, binaries) in own {
                    if passed.is_some_and(|old| binaries.iter().all(|key| old.binaries.contains(key))) {
                        kept.extend(binaries);
                    } else {
                        checks.insert(check);
                    }
                }
            }
        }
        model.binaries.extend(kept);
    }
    checks.into_iter().collect()
}

/// One form of an edge.
struct Form {
    problem: Problem,
    rules: Box<dyn Rules>,
}

/// A member's checks on the first legal form of each edge, with the binaries that each runs. A member that is legal
/// only for large problems is also checked on the least that it is known to take.
fn checks_of(member: &Config, edges: &[Vec<Form>], lessons: &[&Lesson]) -> Vec<(EdgeCheck, Vec<String>)> {
    let check = |problem: &Problem, rules: &dyn Rules| {
        let config = rules.fit(member)?.config.into_owned();
        let binaries = rules.binaries(&config);
        Some((EdgeCheck { problem: problem.clone(), member: member.clone(), config }, binaries))
    };
    let on_form = |form: &Form| check(&form.problem, &*form.rules);
    let mut checks: Vec<_> = edges.iter().filter_map(|forms| forms.iter().find_map(on_form)).collect();
    if checks.len() < 2 {
        let mut by_size = lessons.to_vec();
        by_size.sort_by(|a, b| a.problem.flops().total_cmp(&b.problem.flops()));
        checks.extend(by_size.into_iter().find_map(|lesson| check(&lesson.problem, &SpaceRules(&lesson.space))));
    }
    checks
}

/// Problems that run the same code.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    variant: Variant,
    /// `None` stands for all the operands that every member of the variant serves.
    operands: Option<Operands>,
}

/// The members that are to be checked for one key, and the lessons that they would serve.
#[derive(Default)]
struct Group<'a> {
    lessons: Vec<&'a Lesson>,
    members: BTreeSet<usize>,
}

fn groups<'a>(model: &Model, lessons: &'a [Lesson], device: DeviceKind) -> BTreeMap<Key, Group<'a>> {
    let mut groups = BTreeMap::<_, Group>::new();
    for lesson in lessons.iter().filter(|lesson| lesson.shape.kind == model.kind) {
        let variant = lesson.shape.variant;
        let mut join = |operands, is_wanted: &dyn Fn(&Member) -> bool| {
            let group = groups.entry(Key { variant, operands }).or_default();
            group.lessons.push(lesson);
            group.members.extend((0..model.members.len()).filter(|&index| is_wanted(&model.members[index])));
        };
        join(None, &|member| member.variants.contains(&variant));
        let Some(gemm) = lesson.problem.as_gemm().filter(|_| device == DeviceKind::Cuda) else { continue };
        let mut mixes = BTreeSet::from([Operands::of(gemm)]);
        // A model that speaks for all shapes will meet every mix of ragged sizes.
        if model.anchors.len() >= LESSONS_TO_GENERALISE && Operands::of(gemm).units != Operands::ALIGNED.units {
            mixes.extend(Operands::of_tight(gemm));
        }
        mixes.remove(&Operands::ALIGNED);
        let ranked = if mixes.is_empty() { Vec::new() } else { model.rank(&lesson.shape, &SpaceRules(&lesson.space)) };
        let is_among_best = |member: &Member| ranked.iter().take(BEST_PER_LESSON).any(|it| it.member == member);
        mixes.into_iter().for_each(|operands| join(Some(operands), &is_among_best));
    }
    groups
}

/// The forms of each edge that belong to a key, with their rules.
fn forms(key: &Key, lesson: &Lesson, device: DeviceKind, space_of: &dyn Fn(&Problem) -> Space) -> Vec<Vec<Form>> {
    let form = |problem: Problem| {
        let cheap = lesson.space.families.first().and_then(|family| family.rules.of_other(&problem));
        Form { rules: cheap.unwrap_or_else(|| Box::new(SpaceRules(space_of(&problem)))), problem }
    };
    let alike = |problems: Vec<Problem>| {
        let canonical = problems.into_iter().map(|problem| problem.canonical(device));
        canonical.filter(|problem| Shape::of(problem).is_some_and(|it| it.variant == key.variant)).map(form).collect()
    };
    edges(&lesson.problem, key.operands, device).into_iter().map(alike).collect()
}

/// Takes each member out of service for the variants in which it did not pass all its checks.
pub fn keep_verified(predictor: &mut Predictor, not_passed: &[EdgeCheck]) {
    for check in not_passed {
        let Some(shape) = Shape::of(&check.problem) else { continue };
        let models = predictor.models.iter_mut().filter(|model| model.kind == shape.kind);
        for member in models.flat_map(|model| &mut model.members).filter(|member| check.member == member.config) {
            member.variants.retain(|&variant| variant != shape.variant);
        }
    }
}
