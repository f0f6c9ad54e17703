//! Which of a predictor's members are verified on which [edge shapes](kernsmith_core::predict::Predictable::edges).
//!
//! A tuned configuration is verified on its own problem. A member serves problems that nobody will ever check, so it
//! must first pass wherever kernels go wrong, in each form for which it is listed.

use std::collections::{BTreeMap, BTreeSet};

use kernsmith_core::predict::{Features, Form, Member, Model, Predictor};
use kernsmith_core::{Config, DeviceKind, Problem, Rules, Space};

use super::example::{Example, SpaceRules};

/// The checks come in waves, which end at these shares of each form's members. If time runs out, what is lost matters least.
const WAVES: [f64; 2] = [0.125, 0.5];
/// A binary that goes through all the edges of one form gets only its last few in another.
const REPEATED_CHECKS: usize = 2;

/// A member that must pass on one problem.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EdgeCheck {
    /// In canonical form.
    pub problem: Problem,
    /// The member's own configuration.
    pub member: Config,
    /// The version of its family.
    pub family_version: u32,
    /// The member as it is launched there.
    pub config: Config,
    /// The keys of the kernels that this runs, the main one's first.
    pub binaries: Vec<String>,
    /// Whether the same binaries go through all the edges of another form, so that they have only a few in this one.
    pub is_repeat: bool,
}

impl EdgeCheck {
    fn main_binary(&self) -> Option<&String> {
        self.binaries.first()
    }
}

/// A predictor's checks, by how they went.
#[derive(Clone, Debug, Default)]
pub struct EdgeChecks {
    /// Those that passed.
    pub passed: Vec<EdgeCheck>,
    /// Those that did not.
    pub failed: Vec<EdgeCheck>,
    /// Those that time or the surroundings did not allow.
    pub not_run: Vec<EdgeCheck>,
}

/// The checks for a predictor that was trained on these examples, without those that `verified` has already passed.
///
/// The predictor takes on the binaries of both, so it may serve only after [`keep_verified`](super::keep_verified).
pub fn edge_checks(
    predictor: &mut Predictor,
    verified: &Predictor,
    examples: &[Example],
    device: DeviceKind,
    space_of: &dyn Fn(&Problem) -> Space,
) -> Vec<EdgeCheck> {
    let mut checks = Vec::new();
    for model in &mut predictor.models {
        let old = verified.models.iter().find(|old| old.kind == model.kind);
        let set = |form: &Form| {
            let is_alike = |it: &&Example| it.shape.kind == model.kind && it.shape.form.variant == form.variant;
            EdgeSet::new(*form, examples.iter().filter(is_alike).collect(), device, space_of)
        };
        let sets: BTreeMap<_, _> = model.verified.keys().map(|form| (*form, set(form))).collect();
        for (wave, form, index) in in_waves(model) {
            let member = &model.members[usize::from(index)];
            let mut own = sets[&form].checks_of(member);
            if own.is_empty() {
                model.verified.entry(form).or_default().retain(|&other| other != index);
            }
            let keys: Vec<_> = own.iter().flat_map(|check| check.binaries.clone()).collect();
            let is_old = |key: &String| old.is_some_and(|old| old.binaries.contains(key));
            if old.is_some_and(|old| old.has_verified(member, &form)) && keys.iter().all(is_old) {
                own.clear();
            } else if !keys.is_empty() && keys.iter().all(|key| is_old(key) || model.binaries.contains(key)) {
                own = repeats(&own);
            }
            checks.extend(own.into_iter().map(|check| (wave, check)));
            model.binaries.extend(keys);
        }
    }
    // Each problem is then opened once in a wave.
    checks.sort_unstable();
    checks.into_iter().map(|(_, check)| check).collect()
}

/// The last few checks of each main binary.
fn repeats(checks: &[EdgeCheck]) -> Vec<EdgeCheck> {
    let is_late = |&(place, check): &(usize, &EdgeCheck)| {
        checks[place..].iter().filter(|later| later.main_binary() == check.main_binary()).count() <= REPEATED_CHECKS
    };
    checks.iter().enumerate().filter(is_late).map(|(_, check)| EdgeCheck { is_repeat: true, ..check.clone() }).collect()
}

/// Every member of every form, by its wave.
fn in_waves(model: &Model) -> BTreeSet<(usize, Form, u16)> {
    let wave = |place: usize, count: usize| WAVES.partition_point(|&end| end * count as f64 <= place as f64);
    let verified = model.verified.iter();
    verified.flat_map(|(&form, list)| (0..list.len()).map(move |it| (wave(it, list.len()), form, list[it]))).collect()
}

/// A problem with its rules.
struct Edge {
    problem: Problem,
    rules: Box<dyn Rules>,
}

impl Edge {
    fn check(&self, Member { config: member, family_version, .. }: &Member) -> Option<EdgeCheck> {
        let mut first = None;
        self.rules.launches(member, &mut |launch| _ = first.get_or_insert(launch));
        let config = first?.applied_to(member).into_owned();
        let binaries = self.rules.binaries(&config);
        Some(EdgeCheck {
            problem: self.problem.clone(),
            member: member.clone(),
            family_version: *family_version,
            config,
            binaries,
            is_repeat: false,
        })
    }
}

/// The problems on which one form's members are checked.
#[derive(Default)]
struct EdgeSet {
    /// Each edge in versions that ask less and less of a kernel.
    edges: Vec<Vec<Edge>>,
    side_edges: Vec<Vec<Edge>>,
    /// The examples' sizes, the least first.
    spares: Vec<Edge>,
}

impl EdgeSet {
    /// `examples` are of the form's variant.
    fn new(form: Form, mut examples: Vec<&Example>, device: DeviceKind, space_of: &dyn Fn(&Problem) -> Space) -> Self {
        let edge = |example: &Example, problem: Problem| {
            let problem = problem.canonical(device);
            Features::of(&problem).filter(|shape| [shape.form, shape.form.for_any_operands()].contains(&form))?;
            let rules = example.rules_of_other(&problem).unwrap_or_else(|| {
                Box::new(SpaceRules(if problem == example.problem {
                    example.space.clone()
                } else {
                    space_of(&problem)
                }))
            });
            Some(Edge { problem, rules })
        };
        examples.sort_by(|a, b| a.problem.flops().total_cmp(&b.problem.flops()));
        let Some((first, template)) = examples.first().and_then(|it| Some((*it, it.problem.predictable()?))) else {
            return Self::default();
        };
        let versions = |problems: Vec<Problem>| problems.into_iter().filter_map(|it| edge(first, it)).collect();
        let spare = |it: &&Example| match form.operands {
            Some(operands) => edge(it, it.problem.predictable()?.with_operands(operands)),
            None => edge(it, it.problem.clone()),
        };
        Self {
            edges: template.edges(form.operands).into_iter().map(versions).collect(),
            side_edges: form.operands.into_iter().flat_map(|it| template.side_edges(it)).map(versions).collect(),
            spares: examples.iter().filter_map(spare).collect(),
        }
    }

    /// The first legal version of each edge. A member that is legal only for large problems also gets the least that it
    /// is known to take.
    fn checks_of(&self, member: &Member) -> Vec<EdgeCheck> {
        let first_legal = |versions: &Vec<Edge>| versions.iter().find_map(|edge| edge.check(member));
        let mut checks: Vec<_> = self.edges.iter().filter_map(first_legal).collect();
        if checks.len() < 2 {
            checks.extend(first_legal(&self.spares));
        }
        for check in self.side_edges.iter().filter_map(first_legal) {
            if checks.iter().all(|other| other.main_binary() != check.main_binary()) {
                checks.push(check);
            }
        }
        checks
    }
}
