//! Cholesky and LU factorisations, and their solvers. Their one family, `blocked`, is put together from [`crate::matrix`].
//!
//! Both factor a block of columns by recursion on one thread, and then all threads update the rest with it. The thread
//! that updates the next block factors it at once, so that the others need not wait for that.

mod cholesky;
mod lu;
mod plan;
mod vendor;

use std::hint::black_box;

use kernsmith_core::problem::{Lapack, Operation};
use kernsmith_core::{Config, ConfigError, Device, Param, Problem, Space};

pub use self::lu::Pivots;
pub use self::plan::{LapackCall, LapackPlan};
use super::{Arguments, Kernels, Prepared};
use crate::Servable;
use crate::matrix::{Family, Tiling};
use crate::vendor::Blas;

const FAMILY: &str = "blocked";
const VERSION: u32 = 2;
/// The columns that are factored at once, before rounding up to whole panels.
const BLOCKS: [usize; 7] = [16, 32, 48, 64, 96, 128, 192];

pub fn family_version(name: &str) -> Option<u32> {
    (name == FAMILY).then_some(VERSION)
}

impl Kernels for Lapack {
    fn space(&self, device: &Device) -> Space {
        let (call, blocks) = (*self, &BLOCKS[..if self.routine.factors() { BLOCKS.len() } else { 1 }]);
        let own = Param::sizes("block", blocks.iter().copied());
        let family = Family { name: FAMILY, version: VERSION, dtype: self.dtype, flops: self.flops(), own };
        // A wide block makes the updates efficient. A narrow one is soon factored, which more threads wait for.
        let with_blocks = |start: &Config| {
            let ideal = self.m.min(self.n) / (10 + start.size("threads").unwrap_or(1));
            let likely = blocks.iter().filter(|&&block| block <= ideal.max(BLOCKS[1])).rev().take(2);
            likely.map(|&block| start.clone().with("block", block as i64)).collect()
        };
        family.space(device, with_blocks, move |config, tiling| LapackPlan::of(&call, config, tiling).is_ok())
    }

    fn prepare(&self, config: &Config, device: &Device) -> Result<Box<dyn Prepared>, ConfigError> {
        Ok(Box::new(LapackPlan::new(self, config, device)?))
    }

    fn blas_calls(&self, library: &Blas, _: &Device) -> Vec<(&'static str, Box<dyn Prepared>)> {
        vendor::bind(library, self).map(|call| (self.routine.name(), Box::new(call) as _)).into_iter().collect()
    }

    fn spoils_inputs(&self) -> bool {
        true
    }
}

impl Servable for LapackPlan {
    fn prepare(problem: &Problem, config: &Config, device: &Device) -> Option<Self> {
        let Problem::Lapack(call) = problem else { return None };
        Self::new(call, config, device).ok()
    }
}

impl LapackCall {
    /// The call of a problem's operands.
    pub fn of(Arguments { arrays, .. }: &Arguments) -> Self {
        Self { a: arrays[0], b: arrays[1], pivots: Pivots { first: arrays[2], is_wide: true } }
    }
}

impl Prepared for LapackPlan {
    unsafe fn repeat(&self, arguments: &Arguments, calls: usize) {
        let call = LapackCall::of(arguments);
        // SAFETY: the caller's contract. The checks are part of what a program pays for.
        (0..calls).for_each(|_| unsafe { _ = black_box(self.try_run(black_box(&call))) });
    }

    fn scratch_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run_with_scratch(&self, arguments: &Arguments, scratch: *mut u8) {
        let call = LapackCall::of(arguments);
        // SAFETY: the caller's contract. Every trial is regular, so a check that says otherwise fails it.
        unsafe {
            let info = self.run_in(&call, Some(scratch), true).map_or(u64::MAX, |info| info as u64);
            arguments.arrays[3].cast::<u64>().write(info);
        }
    }
}

/// The rows of an update that one task takes: few enough to keep all threads busy to the end, and enough to repay
/// bringing the packed block into the cache. They are whole strips and whole panels where that is not too many.
fn rows_of_a_task(tiling: &Tiling, rows: usize) -> usize {
    const MOST: usize = 96;
    let both = (1..).map(|panels| panels * tiling.width).find(|rows| rows % tiling.height == 0);
    let grain = both.filter(|&rows| 2 * rows <= MOST).unwrap_or(tiling.height * tiling.kernels.lanes / 2);
    (rows / (4 * tiling.threads)).clamp(1, MOST).next_multiple_of(grain)
}
