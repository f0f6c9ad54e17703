//! The common routines of BLAS 1, and ger, on contiguous f32 or f64, each as one loop. A copy may also be of a [`column`].

use std::ptr;

use kernsmith_core::problem::fused::Reducer;
use kernsmith_core::problem::{Blas, Routine};

use super::folds::{Fold, safe_root};
use super::loops::{CHUNK, Loops, STREAMS};
use super::real::Real;
use super::state::State;
use super::{Arguments, column};
use crate::pool::fork_join;

/// Terms that are summed in their own type before the sum is carried on in f64.
const RUN: usize = 16_384;
/// Threads' shares start on cache lines of their own.
const SHARE_UNIT: usize = 64;

pub(super) fn can_compute(blas: &Blas) -> bool {
    use Routine::{Asum, Axpy, Copy, Dot, Ger, Nrm2, Scal};
    matches!(blas.routine, Axpy | Scal | Copy | Dot | Asum | Nrm2 | Ger)
        && ((blas.incx, blas.incy) == (1, 1) || column::is_copy(blas))
        && blas.dtype.bytes() > 2
}

/// Whether a routine has a loop over streams.
pub(super) fn can_stream(routine: Routine) -> bool {
    matches!(routine, Routine::Axpy | Routine::Dot | Routine::Asum | Routine::Nrm2)
}

#[derive(Clone, Debug)]
pub(super) struct Direct<T> {
    pub blas: Blas,
    pub threads: usize,
    /// Whether each thread reads at several places at once, which suits vectors that no cache holds.
    pub has_streams: bool,
    pub loops: Loops<T>,
}

/// A pointer that threads use at different places.
#[derive(Clone, Copy)]
pub(super) struct Shared<T>(pub *mut T);

// SAFETY: whoever makes one gives each thread its own elements to write.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub fn at(&self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }
}

impl<T: Real> Direct<T> {
    /// The contract is that of [`super::FormulaPlan::run`].
    #[inline]
    pub unsafe fn run(&self, arguments: &Arguments) {
        // SAFETY: the caller's contract.
        unsafe {
            match (self.blas.routine, arguments.arrays) {
                // A short one takes 40 ns, of which the general way would be a sixth.
                (Routine::Dot, &[x, y, result]) if self.threads == 1 && self.blas.n <= RUN => {
                    *result.cast() = self.loops.fold[Fold::Products as usize](x.cast(), y.cast(), self.blas.n);
                }
                _ => self.run_any(arguments),
            }
        }
    }

    #[inline(never)]
    unsafe fn run_any(&self, arguments: &Arguments) {
        let (arrays, alpha) = (arguments.arrays, T::of(arguments.scalars.first().copied().unwrap_or(1.0)));
        if self.blas.routine == Routine::Ger {
            // SAFETY: the caller's contract.
            return unsafe { self.ger(alpha, [0, 1, 2].map(|index| Shared(arrays[index].cast()))) };
        }
        // The last array is the one written; for a routine of one vector it stands in for y.
        let [x, y, result] =
            [0, 1.min(arrays.len() - 1), arrays.len() - 1].map(|index| Shared(arrays[index].cast::<T>()));
        if (self.blas.incx, self.blas.incy) != (1, 1) {
            // SAFETY: the caller's contract.
            return unsafe { column::copy(&self.blas, self.threads, [x, y]) };
        }
        let value = if self.threads == 1 {
            // SAFETY: the caller's contract.
            unsafe { self.share(alpha, x.0, y.0, self.blas.n) }
        } else {
            // SAFETY: the caller's contract.
            unsafe { self.share_out(alpha, x, y) }
        };
        if matches!(self.blas.routine, Routine::Dot | Routine::Asum | Routine::Nrm2) {
            // SAFETY: the caller's contract.
            unsafe { *result.0 = T::of(value) };
        }
    }

    #[inline(never)]
    unsafe fn share_out(&self, alpha: T, x: Shared<T>, y: Shared<T>) -> f64 {
        let size = self.blas.n.div_ceil(self.threads).next_multiple_of(SHARE_UNIT);
        let mut values = vec![0.0; self.threads];
        let to = Shared(values.as_mut_ptr());
        fork_join(self.threads, move |share| {
            let start = self.blas.n.min(share * size);
            // SAFETY: the shares do not overlap, and each has a place of its own for its value.
            unsafe { *to.at(share) = self.share(alpha, x.at(start), y.at(start), size.min(self.blas.n - start)) };
        });
        self.total(values.into_iter())
    }

    #[inline(never)]
    unsafe fn ger(&self, alpha: T, [a, x, y]: [Shared<T>; 3]) {
        let Blas { m, n, lda, .. } = self.blas;
        let rows = if alpha == T::of(0.0) { 0 } else { m.div_ceil(self.threads) };
        fork_join(self.threads, move |share| {
            for row in share * rows..m.min((share + 1) * rows) {
                // SAFETY: the caller passes the three arrays, and each row belongs to one share.
                unsafe { (self.loops.axpy)(alpha * *x.at(row), y.at(0), a.at(row * lda), n) };
            }
        });
    }

    #[inline(never)]
    fn total(&self, values: impl Iterator<Item = f64>) -> f64 {
        let reducer = if self.blas.routine == Routine::Nrm2 { Reducer::Norm } else { Reducer::Sum };
        let mut state = State::empty(reducer, 0);
        values.for_each(|value| state.merge(reducer, State { value, position: 0 }));
        state.value
    }

    /// Like [`Direct::share`], for the routines that have loops over streams.
    #[inline(never)]
    unsafe fn in_streams(&self, alpha: T, x: *mut T, y: *mut T, count: usize) -> f64 {
        let (gap, length) = (count / (STREAMS * CHUNK) * CHUNK, RUN / STREAMS);
        // SAFETY: the streams and the rest after them make up the caller's `count` elements.
        unsafe {
            let rest = self.share(alpha, x.add(STREAMS * gap), y.add(STREAMS * gap), count - STREAMS * gap);
            if self.blas.routine == Routine::Axpy {
                (self.loops.axpy_apart)(alpha, x, y, gap, gap);
                return 0.0;
            }
            let run = |start: usize| {
                let (x, y, count) = (x.add(start).cast_const(), y.add(start).cast_const(), length.min(gap - start));
                let sum = |fold: Fold| self.loops.sum_apart[fold as usize]([x, y], count, gap);
                let carefully = || self.total((0..STREAMS).map(|stream| self.loops.norm(x.add(stream * gap), count)));
                match self.blas.routine {
                    Routine::Dot => sum(Fold::Products).into(),
                    Routine::Asum => sum(Fold::Sizes).into(),
                    _ => safe_root(sum(Fold::Squares)).unwrap_or_else(carefully),
                }
            };
            self.total((0..gap).step_by(length).map(run).chain([rest]))
        }
    }

    /// Returns the share's sum or norm, if the routine has one.
    #[inline(always)]
    unsafe fn share(&self, alpha: T, x: *mut T, y: *mut T, count: usize) -> f64 {
        // SAFETY: the caller passes `count` elements of each vector that the routine has.
        unsafe {
            let run = |start: usize| {
                let (x, count) = (x.add(start), RUN.min(count - start));
                match self.blas.routine {
                    Routine::Dot => self.loops.fold[Fold::Products as usize](x, y.add(start), count).into(),
                    Routine::Asum => self.loops.fold[Fold::Sizes as usize](x, x, count).into(),
                    _ => self.loops.norm(x, count),
                }
            };
            match self.blas.routine {
                // As in BLAS, not even a NaN in x then reaches y.
                Routine::Axpy if alpha == T::of(0.0) => {}
                routine if self.has_streams && can_stream(routine) && count > RUN => {
                    return self.in_streams(alpha, x, y, count);
                }
                Routine::Axpy => (self.loops.axpy)(alpha, x, y, count),
                Routine::Scal => (self.loops.scal)(alpha, x, count),
                Routine::Copy => ptr::copy_nonoverlapping(x, y, count),
                _ if count <= RUN => return run(0),
                _ => return self.total((0..count).step_by(RUN).map(run)),
            }
        }
        0.0
    }
}
