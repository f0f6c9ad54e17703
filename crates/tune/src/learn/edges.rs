//! The shapes on which a predictor's members are verified.
//!
//! A tuned configuration is verified on its own problem. A member serves problems that nobody will ever check, so it
//! must first pass wherever kernels go wrong: one element, sizes next to a tile, each size past a block, padding,
//! batches, misaligned addresses and a C that is read.

use std::collections::{BTreeMap, BTreeSet};

use kernsmith_core::predict::{Predictor, Shape};
use kernsmith_core::problem::{Blas, Routine};
use kernsmith_core::{Config, DeviceKind, Gemm, Problem, Rules, Space};

use super::lesson::{Lesson, SpaceRules};

/// m, n, k and the batch. Small, so that hundreds of members are checked in seconds.
const EDGES: [[usize; 4]; 8] = [
    [1, 1, 1, 1],
    [1, 263, 1031, 1],
    [7, 4133, 67, 1],
    [4133, 5, 67, 1],
    [13, 21, 9001, 1],
    [17, 33, 65, 3],
    [257, 271, 3, 1],
    [263, 287, 521, 1],
];

/// Configurations that must pass on one problem.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EdgeCheck {
    /// In canonical form.
    pub problem: Problem,
    /// Legal members.
    pub configs: Vec<Config>,
}

/// The checks for a predictor that was trained on these lessons, without those that `verified` has already passed.
pub fn edge_checks(
    predictor: &Predictor,
    verified: &Predictor,
    lessons: &[Lesson],
    device: DeviceKind,
    space_of: &dyn Fn(&Problem) -> Space,
) -> Vec<EdgeCheck> {
    let mut variants = BTreeMap::<_, Vec<&Lesson>>::new();
    lessons.iter().for_each(|it| variants.entry((&it.shape.kind, it.shape.variant)).or_default().push(it));
    let mut checks = BTreeMap::<Problem, BTreeSet<&Config>>::new();
    for lessons in variants.values() {
        let Lesson { problem: example, shape, .. } = lessons[0];
        let with_spaces = |problems: Vec<Problem>| -> Vec<_> {
            let canonical = problems.into_iter().map(|problem| problem.canonical(device));
            let alike = canonical.filter(|problem| Shape::of(problem).is_some_and(|it| it.variant == shape.variant));
            alike.map(|problem| (space_of(&problem), problem)).collect()
        };
        let edges: Vec<_> =
            EDGES.iter().enumerate().map(|(index, &sizes)| with_spaces(forms(example, sizes, index))).collect();

        let is_new = |member: &_| !serving(verified, shape).any(|known| known == *member);
        for (config, _) in serving(predictor, shape).filter(is_new) {
            let legal =
                edges.iter().filter_map(|forms| forms.iter().find(|(space, _)| SpaceRules(space).is_legal(config)));
            let mut problems: Vec<_> = legal.map(|(_, problem)| problem.clone()).collect();
            // A member that is legal only for large problems is also checked on the least that it is known to take.
            if problems.len() < 2 {
                let own = lessons
                    .iter()
                    .filter(|lesson| SpaceRules(&lesson.space).is_legal(config))
                    .map(|lesson| &lesson.problem);
                problems.extend(own.min_by(|a, b| a.flops().total_cmp(&b.flops())).cloned());
            }
            for problem in problems {
                checks.entry(problem).or_default().insert(config);
            }
        }
    }
    let check = |(problem, configs): (_, BTreeSet<&Config>)| EdgeCheck {
        problem,
        configs: configs.into_iter().cloned().collect(),
    };
    checks.into_iter().map(check).collect()
}

/// The members that serve a shape's variant, with their families' versions.
fn serving<'a>(predictor: &'a Predictor, shape: &'a Shape) -> impl Iterator<Item = (&'a Config, u32)> {
    let members = predictor.model(shape).into_iter().flat_map(|model| &model.members);
    members
        .filter(|member| member.variants.contains(&shape.variant))
        .map(|member| (&member.config, member.family_version))
}

/// Takes each member out of service for the variants in which it did not pass all its checks.
pub fn keep_verified(predictor: &mut Predictor, not_passed: &[EdgeCheck]) {
    for check in not_passed {
        let Some(shape) = Shape::of(&check.problem) else { continue };
        let models = predictor.models.iter_mut().filter(|model| model.kind == shape.kind);
        for member in
            models.flat_map(|model| &mut model.members).filter(|member| check.configs.contains(&member.config))
        {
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

fn product_forms(example: &Gemm, [m, n, k, batch]: [usize; 4], beta_zero: bool) -> [Gemm; 5] {
    let sized = |unit: usize| {
        let [m, n, k] = [m, n, k].map(|size| if size == 1 { 1 } else { size.next_multiple_of(unit) });
        Gemm { m, n, k, batch, beta_zero, align: Gemm::FULL_ALIGN, ..*example }.tight()
    };
    let padded = |gemm: Gemm, unit: usize| {
        let [lda, ldb, ldc] = [gemm.lda, gemm.ldb, gemm.ldc].map(|ld| (ld + 2).next_multiple_of(unit));
        Gemm { lda, ldb, ldc, ..gemm }.with_tight_strides()
    };
    let misaligned = Gemm { align: example.out.bytes(), ..padded(sized(1), 1) };
    [misaligned, sized(1), padded(sized(1), 8), sized(8), sized(64)]
}
