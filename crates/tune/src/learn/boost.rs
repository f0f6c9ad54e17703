//! Growing the oblivious trees that [`Forest`] evaluates.

use fastrand::Rng;
use kernsmith_core::predict::{Forest, Split};

const BINS: usize = 32;

/// How a forest is grown.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub trees: usize,
    pub depth: usize,
    /// The share of each tree's correction that is kept.
    pub rate: f32,
    /// How many columns, drawn at random, compete for each split.
    pub columns_per_split: usize,
    /// The weight of imagined zero residuals in every leaf.
    pub shrinkage: f32,
}

/// How far a row's prediction should move, and how much the row counts.
#[derive(Clone, Copy, Default)]
pub struct Pull {
    pub residual: f32,
    pub weight: f32,
}

/// One feature, or the difference of two, with each row's value replaced by the number of thresholds below it.
pub struct Column {
    feature: u16,
    minus: u16,
    thresholds: Vec<f32>,
    bins: Vec<u8>,
}

impl Column {
    /// `None` if all rows have one value.
    pub fn new(rows: &[Vec<f32>], feature: usize, minus: usize) -> Option<Self> {
        let values: Vec<f32> = rows.iter().map(|row| row[feature] - row[minus]).collect();
        let mut sorted: Vec<f32> = values.iter().copied().step_by(1 + values.len() / 2048).collect();
        sorted.sort_by(f32::total_cmp);
        let above = |quantile: usize| {
            let value = *sorted.get(quantile * sorted.len() / (BINS - 1))?;
            let next = sorted.get(sorted.partition_point(|&other| other <= value + 1e-4))?;
            Some(value.midpoint(*next))
        };
        let mut thresholds: Vec<f32> = (0..BINS - 1).filter_map(above).collect();
        thresholds.dedup();
        let bins = values.iter().map(|&value| thresholds.partition_point(|&it| value > it) as u8).collect();
        (!thresholds.is_empty()).then_some(Self { feature: feature as u16, minus: minus as u16, thresholds, bins })
    }
}

/// The weighted residuals and the weights of some rows.
#[derive(Clone, Copy, Default)]
struct Sums(f32, f32);

impl Sums {
    fn add(&mut self, other: Self) {
        *self = Self(self.0 + other.0, self.1 + other.1);
    }

    fn mean(self, shrinkage: f32) -> f32 {
        self.0 / (self.1 + shrinkage)
    }
}

/// Boosts from the given predictions, and leaves the final ones in their place. Before each tree, `pulls` is given the
/// predictions so far.
pub fn boost(
    columns: &[Column],
    recipe: Recipe,
    predictions: &mut [f32],
    pulls: impl Fn(&[f32]) -> Vec<Pull>,
) -> Forest {
    let mut forest = Forest { depth: recipe.depth, splits: Vec::new(), leaves: Vec::new() };
    let mut rng = Rng::with_seed(0);
    for _ in 0..if columns.is_empty() { 0 } else { recipe.trees } {
        let sums: Vec<_> = pulls(predictions).iter().map(|it| Sums(it.residual * it.weight, it.weight)).collect();
        let mut leaf_of = vec![0u8; sums.len()];
        for level in 0..recipe.depth {
            let contest = (0..recipe.columns_per_split).map(|_| {
                let column = &columns[rng.usize(..columns.len())];
                (column, best_cut(column, &leaf_of, 1 << level, &sums, recipe.shrinkage))
            });
            let (column, cut) = contest.max_by(|a, b| a.1.gain.total_cmp(&b.1.gain)).expect("a column competes");
            let threshold = column.thresholds[usize::from(cut.bin)];
            forest.splits.push(Split { feature: column.feature, minus: column.minus, threshold });
            leaf_of.iter_mut().zip(&column.bins).for_each(|(leaf, &bin)| *leaf = *leaf << 1 | u8::from(bin > cut.bin));
        }
        let mut totals = vec![Sums::default(); 1 << recipe.depth];
        leaf_of.iter().zip(&sums).for_each(|(&leaf, &row)| totals[usize::from(leaf)].add(row));
        let leaves: Vec<_> = totals.iter().map(|total| recipe.rate * total.mean(recipe.shrinkage)).collect();
        predictions.iter_mut().zip(&leaf_of).for_each(|(prediction, &leaf)| *prediction += leaves[usize::from(leaf)]);
        forest.leaves.extend(leaves);
    }
    forest
}

struct Cut {
    /// The last bin on the low side.
    bin: u8,
    gain: f32,
}

/// The threshold that best divides every leaf at once.
fn best_cut(column: &Column, leaf_of: &[u8], leaves: usize, sums: &[Sums], shrinkage: f32) -> Cut {
    let mut histograms = vec![[Sums::default(); BINS]; leaves];
    for ((&leaf, &bin), &row) in leaf_of.iter().zip(&column.bins).zip(sums) {
        histograms[usize::from(leaf)][usize::from(bin) % BINS].add(row);
    }
    let mut gains = vec![0.0; column.thresholds.len()];
    for histogram in &histograms {
        let (mut low, mut total) = (Sums::default(), Sums::default());
        histogram[..=gains.len()].iter().for_each(|&bin| total.add(bin));
        for (gain, &bin) in gains.iter_mut().zip(histogram) {
            low.add(bin);
            let high = Sums(total.0 - low.0, total.1 - low.1);
            *gain += low.0 * low.mean(shrinkage) + high.0 * high.mean(shrinkage);
        }
    }
    let cuts = gains.into_iter().enumerate().map(|(bin, gain)| Cut { bin: bin as u8, gain });
    cuts.max_by(|a, b| a.gain.total_cmp(&b.gain)).expect("a column has a threshold")
}
