//! Launching a compiled kernel in the way that suits a problem.
//!
//! `group`, `early`, and `slices` outside a cluster are arguments of a launch. So the predictor's few kernels can each
//! serve many shapes, with these set afresh for each.

use std::borrow::Cow;

use kernsmith_core::{Config, Fitted, Gemm};

use super::schedule::{input_alignments, slice_counts};
use super::{Applied, ProblemRules};

/// The usual `early` on Hopper. Prefetching pays only where starting up is a good part of the call.
pub(super) fn usual_early(gemm: &Gemm) -> usize {
    if gemm.bytes() < 24e6 { 2 } else { 1 }
}

/// The usual `group`. A group's rows of A should stay in the L2 while B streams past, or else B should.
pub(super) fn usual_group([down, across]: [usize; 2]) -> usize {
    if down > 1 && across > 8 { 8 } else { 1 }
}

impl ProblemRules {
    pub(super) fn fitted(&self, config: &Config) -> Option<Fitted<'static>> {
        let mut config = config.clone();
        config.set_size("early", if self.spec.capability >= 90 { usual_early(&self.gemm) } else { 0 });
        config.set_size("group", 1);
        if input_alignments(&self.gemm) == [16, 16] {
            config.set_size("repack", 0);
        }
        let is_free = config.size("cluster") == Some(0);
        if is_free {
            config.set_size("slices", 1);
        }
        let whole = self.apply(&config)?;
        let (mut estimate, mut best) = (whole.estimate(), 1);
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
        config.set_size("group", usual_group(whole.schedule().tiles));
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
