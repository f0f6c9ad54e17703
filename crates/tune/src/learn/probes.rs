//! Shapes that are never measured, on which the ranker says which kernels are worth having.
//!
//! The tuned shapes are too few for that. Between them lie sizes that other tiles fit, and other mixes of alignments.

use fastrand::Rng;
use kernsmith_core::predict::Shape;
use kernsmith_core::{Gemm, Problem, Rules};

use super::breadth::Breadth;
use super::lesson::Lesson;
use super::portfolio::LESSONS_TO_GENERALISE;

/// Each size of a probe is within this many doublings of a lesson's, at the usual breadth.
const SPREAD: f64 = 1.3;
const CROSSED_SHARE: f64 = 0.8;

pub struct Probe {
    pub shape: Shape,
    pub rules: Box<dyn Rules>,
}

/// Some probes for each lesson, in turns. No size leaves the range that it has among the lessons.
///
/// Lessons that speak for all shapes are still few for each form. So their probes mostly take the sizes of one lesson,
/// and all else from another.
pub fn probes(lessons: &[&Lesson], each: usize, breadth: Breadth, seed: u64) -> Vec<Probe> {
    let products: Vec<_> = lessons.iter().filter_map(|lesson| Some((*lesson, lesson.problem.as_gemm()?))).collect();
    let ranges: [_; 4] = std::array::from_fn(|axis| {
        let sizes = products.iter().map(|(_, gemm)| sizes(gemm)[axis]);
        (sizes.clone().min().unwrap_or(1), sizes.max().unwrap_or(1))
    });
    let mut rng = Rng::with_seed(seed);
    let probe = |&(lesson, gemm): &(&Lesson, &Gemm)| {
        let is_crossed = products.len() >= LESSONS_TO_GENERALISE && rng.f64() < CROSSED_SHARE;
        let centre = sizes(if is_crossed { products[rng.usize(..products.len())].1 } else { gemm });
        let [m, n, k, batch] = std::array::from_fn(|axis| {
            let (least, most) = ranges[axis];
            nearby(centre[axis], unit(sizes(gemm)[axis]), SPREAD * breadth.0, &mut rng).clamp(least, most)
        });
        let problem = Problem::Gemm(Gemm { m, n, k, batch, ..*gemm }.tight().canonical());
        let shape = Shape::of(&problem).filter(|shape| shape.form.variant == lesson.shape.form.variant)?;
        Some(Probe { shape, rules: lesson.rules_of_other(&problem)? })
    };
    products.iter().cycle().take(breadth.times(breadth.times(each * products.len()))).filter_map(probe).collect()
}

fn sizes(gemm: &Gemm) -> [usize; 4] {
    [gemm.m, gemm.n, gemm.k, gemm.batch]
}

/// How round a size is.
fn unit(size: usize) -> usize {
    [64, 8].into_iter().find(|&unit| size.is_multiple_of(unit)).unwrap_or(1)
}

/// A multiple of the unit, or of 8 if the size is small. A size of 1 is another kind of product, and stays.
fn nearby(size: usize, unit: usize, spread: f64, rng: &mut Rng) -> usize {
    if size == 1 {
        return 1;
    }
    let unit = if size < 2 * unit { unit.min(8) } else { unit };
    let units = size as f64 / unit as f64 * (spread * (2.0 * rng.f64() - 1.0)).exp2();
    (units.round().max(1.0) as usize).saturating_mul(unit)
}
