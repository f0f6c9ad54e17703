//! Random calls, with the sizes and padding that kernels tend to get wrong.

use fastrand::Rng;

use super::{Level3, Routine, Side};
use crate::conformance::{Suite, edge_size};
use crate::op::Trans;
use crate::op::dense::{Uplo, padded};

/// Turns take the routines in order.
pub(super) fn draw(suite: &Suite, turn: u64, rng: &mut Rng) -> Level3 {
    let routine = Routine::ALL[(turn % Routine::ALL.len() as u64) as usize];
    let depth = if routine.is_rank_update() { 4 } else { 1 };
    let (rows, columns) = (edge_size(rng, suite.max_size), edge_size(rng, depth * suite.max_size));
    let call = Level3 {
        side: if !routine.is_rank_update() && rng.bool() { Side::Right } else { Side::Left },
        uplo: Uplo::draw(rng),
        trans: if routine != Routine::Symm && rng.bool() { Trans::T } else { Trans::N },
        is_unit: routine.is_triangular() && rng.bool(),
        beta_zero: routine.is_triangular() || rng.bool(),
        ..Level3::new(routine, rows, columns, suite.dtype(rng).accumulator())
    };
    Level3 { lds: call.layouts().map(|layout| if layout.length == 0 { 1 } else { padded(layout.length, rng) }), ..call }
}
