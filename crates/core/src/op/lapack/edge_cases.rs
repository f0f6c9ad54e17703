//! Random calls, with the sizes and padding that kernels tend to get wrong.

use fastrand::Rng;

use super::{Lapack, Routine};
use crate::conformance::{Suite, edge_size};
use crate::op::Trans;
use crate::op::dense::{Uplo, padded};

/// Turns take the routines in order.
pub(super) fn draw(suite: &Suite, turn: u64, rng: &mut Rng) -> Lapack {
    let routine = Routine::ALL[(turn % Routine::ALL.len() as u64) as usize];
    let n = edge_size(rng, 2 * suite.max_size);
    let m = if routine == Routine::Getrf { edge_size(rng, 2 * suite.max_size) } else { n };
    let nrhs = if routine.solves() { edge_size(rng, suite.max_size) } else { 0 };
    let call = Lapack::new(routine, [m, n, nrhs], suite.dtype(rng).accumulator());
    Lapack {
        uplo: if routine.is_cholesky() { Uplo::draw(rng) } else { call.uplo },
        trans: if routine == Routine::Getrs && rng.bool() { Trans::T } else { call.trans },
        lda: padded(m, rng),
        ldb: if routine.solves() { padded(m, rng) } else { call.ldb },
        ..call
    }
}
