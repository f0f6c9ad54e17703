//! Timing calls that programs make on one place after another, and never twice on one.

use std::time::Instant;

use kernsmith_core::Problem;

use crate::op::{Arguments, Prepared, Walk};
use crate::scratch::Memory;

/// Operands with room for a whole walk, and the call that it has come to.
pub(crate) struct Walker {
    walk: Walk,
    arrays: Vec<Memory>,
    next: usize,
}

impl Walker {
    /// The operands hold zeros, and are on huge pages as NumPy's are.
    pub fn new(problem: &Problem, walk: Walk) -> Self {
        let zeros = |bytes| {
            let mut memory = Memory::new(bytes);
            // SAFETY: it has this many bytes.
            unsafe { memory.as_mut_ptr().write_bytes(0, bytes) };
            memory
        };
        Self { arrays: Self::sizes(problem, &walk).map(zeros).collect(), walk, next: 0 }
    }

    /// The bytes of each array.
    pub fn sizes(problem: &Problem, walk: &Walk) -> impl Iterator<Item = usize> {
        let operands = problem.operands().into_iter().zip(&walk.steps);
        operands.map(|(operand, &step)| walk.calls.saturating_mul(step).saturating_add(operand.bytes()))
    }

    /// The microseconds of one call, over the next so many. It must have been prepared for the problem.
    pub unsafe fn time(&mut self, prepared: &dyn Prepared, scalars: &[f64], calls: usize) -> f64 {
        let firsts: Vec<_> = self.arrays.iter_mut().map(Memory::as_mut_ptr).collect();
        let (mut arrays, start) = (firsts.clone(), Instant::now());
        for _ in 0..calls {
            for ((array, first), step) in arrays.iter_mut().zip(&firsts).zip(&self.walk.steps) {
                *array = first.wrapping_add(self.next * step);
            }
            // SAFETY: the caller's contract, and each array has room for its operand at every step.
            unsafe { prepared.repeat(&Arguments { arrays: &arrays, scalars }, 1) };
            self.next = (self.next + 1) % self.walk.calls;
        }
        start.elapsed().as_secs_f64() * 1e6 / calls as f64
    }
}
