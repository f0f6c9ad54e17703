//! Shapes that are never measured, on which the ranker says which kernels are worth having.
//!
//! The tuned shapes are too few for that. Between them lie sizes that other tiles fit, and other mixes of alignments.

use fastrand::Rng;
use kernsmith_core::Rules;
use kernsmith_core::predict::Features;

use super::example::Example;
use super::portfolio::EXAMPLES_TO_GENERALISE;

/// Each size of a probe is within this many doublings of an example's.
const SPREAD: f64 = 1.3;
const CROSSED_SHARE: f64 = 0.8;

pub struct Probe {
    pub shape: Features,
    pub rules: Box<dyn Rules>,
}

/// Some probes for each example, in turns. No size leaves the range that it has among the examples.
///
/// Examples that speak for all shapes are still few for each form. So their probes mostly take the sizes of one example,
/// and all else from another.
pub fn probes(examples: &[&Example], each: usize, seed: u64) -> Vec<Probe> {
    draw(examples, each, seed, usize::MAX, |own, rng| {
        let is_crossed = examples.len() >= EXAMPLES_TO_GENERALISE && rng.f64() < CROSSED_SHARE;
        if is_crossed { examples[rng.usize(..examples.len())].shape.sizes } else { own }
    })
}

/// Like [`probes`], with each size from a different example, which also reaches the corners that no example is in.
pub fn scattered_probes(examples: &[&Example], each: usize, seed: u64) -> Vec<Probe> {
    let lowest = if examples.len() >= EXAMPLES_TO_GENERALISE { 1 } else { usize::MAX };
    draw(examples, each, seed, lowest, |_, rng| {
        std::array::from_fn(|axis| examples[rng.usize(..examples.len())].shape.sizes[axis])
    })
}

/// `centre` gives the sizes near which a probe lies, from those of the example whose form it has. Sizes stay within the
/// examples' range, or go down to `lowest`.
fn draw(
    examples: &[&Example],
    each: usize,
    seed: u64,
    lowest: usize,
    centre: impl Fn([usize; 4], &mut Rng) -> [usize; 4],
) -> Vec<Probe> {
    let ranges: [_; 4] = std::array::from_fn(|axis| {
        let sizes = examples.iter().map(|example| example.shape.sizes[axis]);
        (sizes.clone().min().unwrap_or(1).min(lowest), sizes.max().unwrap_or(1))
    });
    let mut rng = Rng::with_seed(seed);
    let probe = |example: &&Example| {
        let centre = centre(example.shape.sizes, &mut rng);
        let problem = example.problem.predictable()?.resized(std::array::from_fn(|axis| {
            let (least, most) = ranges[axis];
            // A size of 2 or 3 is not rounded up to the unit, or no probe of that form would be so thin.
            let unit = if centre[axis] < 4 && lowest == 1 { 1 } else { unit(example.shape.sizes[axis]) };
            nearby(centre[axis], unit, &mut rng).clamp(least, most)
        }));
        let shape = Features::of(&problem).filter(|shape| shape.form.variant == example.shape.form.variant)?;
        Some(Probe { shape, rules: example.rules_of_other(&problem)? })
    };
    examples.iter().cycle().take(each * examples.len()).filter_map(probe).collect()
}

/// How round a size is.
fn unit(size: usize) -> usize {
    [64, 8].into_iter().find(|&unit| size.is_multiple_of(unit)).unwrap_or(1)
}

/// A multiple of the unit, or of 8 if the size is small. A size of 1 is another kind of problem, and stays.
fn nearby(size: usize, unit: usize, rng: &mut Rng) -> usize {
    if size == 1 {
        return 1;
    }
    let unit = if size < 2 * unit { unit.min(8) } else { unit };
    let units = size as f64 / unit as f64 * (SPREAD * (2.0 * rng.f64() - 1.0)).exp2();
    (units.round().max(1.0) as usize).saturating_mul(unit)
}
