//! Launching a compiled kernel in the way that suits a problem.
//!
//! `group`, `early`, and `slices` outside a cluster are arguments of a launch. So each of the predictor's kernels can
//! serve many shapes, with these set afresh for each.

use kernsmith_core::{Config, Estimate, Gemm, Launch};

use super::schedule::Schedule;
use super::{Applied, ProblemRules};
use crate::runtime::cuda::sizing::largest_slice_count;

/// A split whose estimate is this far behind another's is not worth ranking.
const HOPELESS_RATIO: f64 = 1.2;

/// The parameters that are not compiled in.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub slices: usize,
    pub group: usize,
    pub early: usize,
}

impl Settings {
    /// A family that has no slices or groups has one of each.
    pub fn of(config: &Config) -> Option<Self> {
        let [slices, group] = ["slices", "group"].map(|name| config.size(name).unwrap_or(1));
        Some(Self { slices, group, early: config.size("early")? })
    }

    fn launch(self, estimate: Option<Estimate>) -> Launch {
        let sizes = [self.slices as u32, self.group as u32, self.early as u32];
        Launch { names: &["slices", "group", "early"], sizes, estimate }
    }
}

/// The usual `early` on Hopper. Prefetching pays only where starting up is a good part of the call.
pub(super) fn usual_early(gemm: &Gemm) -> usize {
    if gemm.bytes() < 24e6 { 2 } else { 1 }
}

/// The usual `group`. A group's rows of A should stay in the L2 while B streams past, or else B should.
pub(super) fn usual_group([down, across]: [usize; 2]) -> usize {
    if down > 1 && across > 8 { 8 } else { 1 }
}

/// The configuration with the least of every setting.
pub(super) fn kernel(config: &Config) -> Config {
    let slices = config.size("slices").filter(|_| config.size("cluster") == Some(1)).unwrap_or(1);
    Settings { slices, group: 1, early: 0 }.launch(None).applied_to(config).into_owned()
}

impl ProblemRules {
    pub(super) fn offer_launches(&self, kernel: &Config, offer: &mut dyn FnMut(Launch)) {
        let least = Settings { slices: kernel.size("slices").unwrap_or(1), group: 1, early: self.early };
        let Some(whole) = self.apply_with(kernel, least) else { return };
        let group = usual_group(whole.schedule().tiles);
        let launch = |applied: &dyn Applied| {
            let Schedule { slices, early, .. } = *applied.schedule();
            Settings { slices, group, early }.launch(Some(applied.estimate()))
        };
        if !whole.can_be_split() {
            return offer(launch(&*whole));
        }
        let mut launches = Vec::with_capacity(4);
        for slices in self.filling_slices(&*whole).into_iter().flatten() {
            launches.extend(self.apply_with(kernel, Settings { slices, ..least }).map(|split| launch(&*split)));
        }
        launches.push(launch(&*whole));
        let time_us = |launch: &Launch| launch.estimate.as_ref().map_or(0.0, |estimate| estimate.time_us);
        let limit_us = HOPELESS_RATIO * launches.iter().map(time_us).fold(f64::INFINITY, f64::min);
        launches.into_iter().filter(|launch| time_us(launch) < limit_us).for_each(offer);
    }

    /// The most slices that give each multiprocessor one block, and two, and the few that leave the last wave fullest.
    fn filling_slices(&self, whole: &dyn Applied) -> [Option<usize>; 3] {
        let (schedule, sms) = (whole.schedule(), self.spec.multiprocessors);
        let blocks = (schedule.tiles[0] * schedule.tiles[1] * self.gemm.batch * schedule.pair).max(1);
        let [one, two] =
            [sms, 2 * sms].map(|room| largest_slice_count((room / blocks).min(whole.steps() / 2), &self.spec));
        let counts = (1..=8.min(whole.steps() / 16)).filter(|_| (sms / 4..4 * sms).contains(&blocks));
        let time =
            |slices: usize| (blocks * slices).div_ceil(sms) as f64 / slices as f64 * (1.0 + 0.01 * slices as f64);
        let even = counts.min_by(|&a, &b| time(a).total_cmp(&time(b))).unwrap_or(1);
        [(one > 1).then_some(one), (two > one).then_some(two), (![1, one, two].contains(&even)).then_some(even)]
    }
}
