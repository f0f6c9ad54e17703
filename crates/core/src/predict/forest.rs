//! Boosted oblivious trees.
//!
//! Every node of one level of such a tree asks the same question, so a leaf's number is just the answers read as
//! bits. There are no branches to mispredict, and a whole shortlist goes through a tree at once.

use serde::{Deserialize, Serialize};

/// Asks whether one feature exceeds another by more than a threshold. Features are logs, so this compares a ratio,
/// such as a size over a tile's; feature 0 is always zero, for plain thresholds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// The feature that is compared.
    pub feature: u16,
    /// The feature that is taken from it.
    pub minus: u16,
    /// What the difference must exceed.
    pub threshold: f32,
}

/// A sum of trees of one depth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forest {
    /// The splits of a tree; from 1 to 8.
    pub depth: usize,
    /// Each tree's splits in turn, the one for the highest bit first.
    pub splits: Vec<Split>,
    /// Each tree's leaves in turn.
    pub leaves: Vec<f32>,
}

impl Forest {
    /// The sum for `N` rows at once. `features[f][i]` is feature `f` of row `i`.
    pub fn predict<const N: usize>(&self, features: &[[f32; N]]) -> [f32; N] {
        let mut sums = [0.0; N];
        for (splits, leaves) in self.splits.chunks_exact(self.depth).zip(self.leaves.chunks_exact(1 << self.depth)) {
            let mut reached = [0u32; N];
            for split in splits {
                let (feature, minus) = (&features[usize::from(split.feature)], &features[usize::from(split.minus)]);
                for row in 0..N {
                    reached[row] = reached[row] << 1 | u32::from(feature[row] - minus[row] > split.threshold);
                }
            }
            sums.iter_mut().zip(reached).for_each(|(sum, leaf)| *sum += leaves[leaf as usize]);
        }
        sums
    }

    pub(super) fn is_consistent(&self, features: usize) -> bool {
        (1..=8).contains(&self.depth)
            && self.splits.iter().all(|split| usize::from(split.feature.max(split.minus)) < features)
    }
}
