//! Launching a compiled kernel in the way that suits a problem.
//!
//! `group`, `early`, and `slices` outside a cluster are arguments of a launch. So the predictor's few kernels can each
//! serve many shapes, with these set afresh for each.

use std::borrow::Cow;

use kernsmith_core::{Config, Fitted};

use super::schedule::{input_alignments, slice_counts};
use super::{Applied, ProblemRules};

/// Prefetching pays only where starting up is a good part of the call.
const PREFETCHED_BYTES: f64 = 24e6;
/// With more tiles than this a row, a group's rows of A should stay in the L2 while B streams past.
const UNGROUPED_COLUMNS: usize = 8;
const GROUP: usize = 8;

impl ProblemRules {
    pub(super) fn fitted(&self, config: &Config) -> Option<Fitted<'static>> {
        let mut config = config.clone();
        let early = if self.gemm.bytes() < PREFETCHED_BYTES { 2 } else { 1 };
        config.set_size("early", if self.spec.capability >= 90 { early } else { 0 });
        config.set_size("group", 1);
        if input_alignments(&self.gemm) == [16, 16] {
            config.set_size("repack", 0);
        }
        let is_free = config.size("cluster") == Some(0);
        if is_free {
            config.set_size("slices", 1);
        }
        let whole = self.apply(&config)?;
        let (mut estimate, mut best, [down, across]) = (whole.estimate(), 1, whole.schedule().tiles);
        for slices in if is_free { self.filling_slices(&*whole) } else { Vec::new() } {
            config.set_size("slices", slices);
            let Some(split) = self.apply(&config).map(|applied| applied.estimate()) else { continue };
            if split.time_us < estimate.time_us {
                (estimate, best) = (split, slices);
            }
        }
        if is_free {
            config.set_size("slices", best);
        }
        if down > 1 && across > UNGROUPED_COLUMNS {
            config.set_size("group", GROUP);
        }
        Some(Fitted { config: Cow::Owned(config), estimate: Some(estimate) })
    }

    /// The most slices that give each multiprocessor one block, and two.
    fn filling_slices(&self, whole: &dyn Applied) -> Vec<usize> {
        let (schedule, sms) = (whole.schedule(), self.spec.multiprocessors);
        let tiles = [schedule.tiles[1], schedule.pair, self.gemm.batch]
            .into_iter()
            .fold(schedule.tiles[0], usize::saturating_mul);
        let most = [sms, 2 * sms].map(|blocks| (blocks / tiles.max(1)).min(whole.steps() / 2));
        if most[1] < 2 {
            return Vec::new();
        }
        let counts = slice_counts(&self.spec);
        let mut slices: Vec<_> =
            most.iter().filter_map(|most| counts.iter().copied().rfind(|count| (2..=*most).contains(count))).collect();
        slices.dedup();
        slices
    }
}
