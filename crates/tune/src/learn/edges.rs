//! The shapes on which a predictor's members are verified.
//!
//! A tuned configuration is verified on its own problem. A member serves problems that nobody will ever check, so it
//! must first pass wherever kernels go wrong: one element, sizes next to a tile, each size past a block, padding,
//! batches, misaligned addresses and a C that is read.
//!
//! A CUDA kernel is compiled for its operands' alignments and for whether C is read, and every mix of those for every
//! member would be too many binaries. So all members are checked on aligned operands, and only those that did best on
//! other operands are checked on more.

use std::collections::{BTreeMap, BTreeSet};

use kernsmith_core::predict::{Member, Model, Predictor, Shape, Variant};
use kernsmith_core::problem::{Blas, Routine};
use kernsmith_core::{Config, DType, DeviceKind, Gemm, Layout, Problem, Rules, Space};

use super::lesson::{Lesson, SpaceRules};
use super::portfolio::LESSONS_TO_GENERALISE;

/// m, n, k and the batch. Small, so that hundreds of members are checked in seconds.
const EDGES: [[usize; 4]; 9] = [
    [1, 1, 1, 1],
    [1, 263, 1031, 1],
    [7, 4133, 67, 1],
    [4133, 5, 67, 1],
    [13, 21, 9001, 1],
    [17, 33, 65, 3],
    [257, 271, 3, 1],
    [263, 287, 521, 1],
    [135, 141, 2053, 1],
];
/// A member that has passed on aligned operands is checked on others at the edges from here on.
const FIRST_OF_OTHERS: usize = 4;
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
            let edges = edges(&key, group.lessons[0], device, space_of);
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

/// What a CUDA kernel is compiled for, beside the variant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Operands {
    /// The elements that divide the leading dimensions of A, B and C, as far as they are within the full alignment.
    units: [usize; 3],
    align: usize,
    beta_zero: bool,
}

impl Operands {
    const ALIGNED: Self = Self { units: [Self::WHOLE; 3], align: Gemm::FULL_ALIGN, beta_zero: true };
    /// This many elements of any type are fully aligned.
    const WHOLE: usize = 8;

    fn of(gemm: &Gemm) -> Self {
        let unit = |layout: Layout, dtype: DType| match 1 << (layout.ld | layout.stride | Self::WHOLE).trailing_zeros()
        {
            unit if layout.lines * layout.batch == 1 || unit * dtype.bytes() >= Gemm::FULL_ALIGN => Self::WHOLE,
            // Kernels tell apart no other alignments.
            unit => {
                if gemm.dtype.bytes() == 2 {
                    unit.min(2)
                } else {
                    1
                }
            }
        };
        let units = [unit(gemm.a(), gemm.dtype), unit(gemm.b(), gemm.dtype), unit(gemm.c(), gemm.out)];
        Self { units, align: gemm.align, beta_zero: gemm.beta_zero }
    }

    /// Those of every tight product with these transposes and types that does not read C.
    fn of_tight(example: &Gemm) -> BTreeSet<Self> {
        let sizes = [16, 18, 17];
        let all = sizes.into_iter().flat_map(|m| sizes.into_iter().flat_map(move |n| sizes.map(|k| [m, n, k, 1])));
        all.map(|sizes| Self::of(&Gemm { beta_zero: true, ..sized(example, sizes, 1) })).collect()
    }

    /// A tight product, padded to have these alignments.
    fn applied(self, gemm: Gemm) -> Gemm {
        let lds = [gemm.lda, gemm.ldb, gemm.ldc];
        let [lda, ldb, ldc] = std::array::from_fn(|side| lds[side].next_multiple_of(Self::WHOLE) + self.units[side]);
        Gemm { lda, ldb, ldc, align: self.align, beta_zero: self.beta_zero, ..gemm }.with_tight_strides()
    }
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

/// Each edge in forms that ask less and less of a kernel.
fn edges(key: &Key, lesson: &Lesson, device: DeviceKind, space_of: &dyn Fn(&Problem) -> Space) -> Vec<Vec<Form>> {
    let example = &lesson.problem;
    let rules_of = |problem: &Problem| {
        let cheap = lesson.space.families.first().and_then(|family| family.rules.of_other(problem));
        cheap.unwrap_or_else(|| Box::new(SpaceRules(space_of(problem))))
    };
    let in_forms = |(index, &sizes): (usize, &[usize; 4])| {
        let problems = match example.as_gemm().filter(|_| device == DeviceKind::Cuda) {
            Some(gemm) => {
                let operands = key.operands.unwrap_or(Operands::ALIGNED);
                [1, 8, 64].map(|unit| operands.applied(sized(gemm, sizes, unit)).into()).to_vec()
            }
            None => forms(example, sizes, index),
        };
        let canonical = problems.into_iter().map(|problem| problem.canonical(device));
        let alike = canonical.filter(|problem| Shape::of(problem).is_some_and(|it| it.variant == key.variant));
        alike.map(|problem| Form { rules: rules_of(&problem), problem }).collect()
    };
    let first = if key.operands.is_some() { FIRST_OF_OTHERS } else { 0 };
    EDGES.iter().enumerate().skip(first).map(in_forms).collect()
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

/// One edge in forms that ask less and less of a kernel. A member is checked on the first that is legal for it.
fn forms(example: &Problem, sizes: [usize; 4], index: usize) -> Vec<Problem> {
    let mut forms = match example {
        Problem::Gemm(gemm) => product_forms(gemm, sizes, index % 4 < 2).map(Problem::Gemm).to_vec(),
        Problem::Blas(blas) => routine_forms(blas, sizes, index % 4 < 2).map(Problem::Blas).to_vec(),
        _ => return Vec::new(),
    };
    // Aligned operands take other paths, so on every other edge they come first.
    if index % 2 == 1 {
        forms.rotate_left(2);
    }
    forms
}

fn routine_forms(example: &Blas, [m, n, k, _]: [usize; 4], beta_zero: bool) -> [Blas; 4] {
    let Blas { routine, dtype, trans, incx, incy, .. } = *example;
    let (m, n) = if routine.has_matrix() { (m, n.max(k)) } else { (1, (m * n).max(n * k)) };
    let beta_zero = beta_zero || routine != Routine::Gemv;
    let sized = |n| Blas { trans, incx, incy, beta_zero, ..Blas::new(routine, m, n, dtype) };
    let padded = |unit| Blas { lda: if routine.has_matrix() { (n + 2).next_multiple_of(unit) } else { n }, ..sized(n) };
    let backwards = if incx == 1 && incy == 1 { incx } else { -3 };
    [Blas { align: dtype.bytes(), incx: backwards, ..padded(1) }, sized(n), padded(8), sized(n.next_multiple_of(8))]
}

/// A tight product like the example, with each size but 1 rounded up to a unit.
fn sized(example: &Gemm, [m, n, k, batch]: [usize; 4], unit: usize) -> Gemm {
    let [m, n, k] = [m, n, k].map(|size| if size == 1 { 1 } else { size.next_multiple_of(unit) });
    Gemm { m, n, k, batch, align: Gemm::FULL_ALIGN, ..*example }.tight()
}

fn product_forms(example: &Gemm, sizes: [usize; 4], beta_zero: bool) -> [Gemm; 5] {
    let sized = |unit| Gemm { beta_zero, ..sized(example, sizes, unit) };
    let padded = |gemm: Gemm, unit: usize| {
        let [lda, ldb, ldc] = [gemm.lda, gemm.ldb, gemm.ldc].map(|ld| (ld + 2).next_multiple_of(unit));
        Gemm { lda, ldb, ldc, ..gemm }.with_tight_strides()
    };
    let misaligned = Gemm { align: example.out.bytes(), ..padded(sized(1), 1) };
    [misaligned, sized(1), padded(sized(1), 8), sized(8), sized(64)]
}
