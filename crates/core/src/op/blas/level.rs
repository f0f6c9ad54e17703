//! The calls that a level tunes.

use super::Routine::{Asum, Axpy, Copy, Dot, Gemv, Ger, Iamax, Nrm2, Scal, Swap};
use super::{Blas, Trans};
use crate::level::{Class, Draw};
use crate::{DType, Problem};

pub(crate) const VECTORS: Class = Class {
    extents: |_| [[32, 0, 5], [96, 0, 10], [320, 0, 24]],
    seed: 0,
    draw: |draw| {
        let (dtype, routine) = in_turn(draw, [Axpy, Dot, Nrm2, Scal, Copy, Swap, Asum, Iamax]);
        let n = 128 * draw.size(draw.bounds().bytes / 1024.0, 1) - draw.ragged;
        Some(Problem::Blas(Blas::new(routine, 1, n, dtype)))
    },
};

pub(crate) const MATRIX_VECTOR: Class = Class {
    extents: |_| [[12, 0, 8], [64, 0, 16], [320, 0, 40]],
    seed: 1,
    draw: |draw| {
        let (dtype, (routine, trans)) = in_turn(draw, [(Gemv, Trans::N), (Gemv, Trans::T), (Ger, Trans::N)]);
        let [m, n] = [(); 2].map(|()| 8 * draw.size(draw.bounds().size / 4.0, 1) - draw.ragged);
        Some(Problem::Blas(Blas { trans, ..Blas::new(routine, m, n, dtype) }))
    },
};

/// Each choice comes in every type before the next does.
fn in_turn<T: Clone, const N: usize>(draw: &Draw, choices: [T; N]) -> (DType, T) {
    let types = draw.types();
    (types[draw.turn % types.len()].0, choices[draw.turn / types.len() % N].clone())
}
