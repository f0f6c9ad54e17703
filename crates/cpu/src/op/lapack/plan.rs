//! A call of LAPACK and a configuration, prepared.

use std::mem::MaybeUninit;
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering};

use kernsmith_core::problem::{Lapack, Uplo};
use kernsmith_core::{Config, ConfigError, DType, Device, Trans};

use super::{BLOCKS, FAMILY, Pivots, cholesky, lu};
use crate::cut::Cut;
use crate::matrix::{Action, Real, Scratch, Tiling, Triangle, View, Worker, is_solved_together, share};
use crate::scratch::Memory;

/// A matrix with no more rows and columns than this is factored element by element, with no scratch.
pub(super) const PLAIN_SIDE: usize = 12;
/// Fewer elements than this are looked through sooner than another thread could begin.
const SHARED_ELEMENTS: usize = 1 << 16;

/// A matrix is copied, so that it can be given back if it proves singular: to the stack if it has at most this many
/// elements, to the scratch that a thread keeps if it has at most this many bytes, and otherwise to memory of its own.
const STACKED_ELEMENTS: usize = 32 * 32;
const KEPT_BYTES: usize = 32 << 20;

/// The arguments of one call.
#[derive(Clone, Copy, Debug)]
pub struct LapackCall {
    /// A, or its factors.
    pub a: *mut u8,
    /// B; not read unless the routine solves.
    pub b: *mut u8,
    /// The pivots; not read by Cholesky's routines.
    pub pivots: Pivots,
}

/// A prepared routine of LAPACK. Any number of threads may run one at once.
#[derive(Clone, Debug)]
pub struct LapackPlan {
    call: Lapack,
    tiling: Tiling,
    /// The columns that are factored at once, which are whole panels.
    block: usize,
    pub(super) scratch: Scratch,
    /// Where the copy starts among the scratch's shared elements, if it is there.
    copy_at: Option<usize>,
}

impl LapackPlan {
    /// Fails if the configuration is not legal for the call here.
    pub fn new(call: &Lapack, config: &Config, device: &Device) -> Result<Self, ConfigError> {
        call.validate().map_err(|error| ConfigError(error.to_string()))?;
        Self::of(call, config, Tiling::for_device(config, device, call.dtype)?)
    }

    pub(super) fn of(call: &Lapack, config: &Config, tiling: Tiling) -> Result<Self, ConfigError> {
        let illegal = |why: &str| ConfigError(format!("{config} cannot compute {call}: {why}"));
        let block = config.size("block").filter(|block| config.family() == FAMILY && BLOCKS.contains(block));
        let block = block.ok_or_else(|| illegal("it has no such block"))?.next_multiple_of(tiling.width);
        let Lapack { routine, m, n, nrhs, .. } = *call;
        let updated = if routine.factors() { n.saturating_sub(block) } else { 0 };
        let shared_out = if nrhs > 0 && is_solved_together(n, nrhs, tiling.threads) { n } else { updated.max(nrhs) };
        if tiling.threads > 1 && shared_out / tiling.kernels.lanes < tiling.threads {
            return Err(illegal("it leaves a thread without work"));
        }
        let (elements, mut copy_at) = (if routine.factors() { m.saturating_mul(n) } else { 0 }, None);
        let scratch = if m.max(n) <= PLAIN_SIDE && Worker::<f32>::is_plain(n, nrhs) {
            Scratch::default()
        } else {
            let side = if routine.solves() { n } else { block.min(n) };
            // LU packs the next block while the last is still being read.
            let blocks = if updated == 0 { 0 } else { 2 - usize::from(routine.is_cholesky()) };
            let mut shared = (blocks * block).saturating_mul(m.next_multiple_of(tiling.width));
            if (STACKED_ELEMENTS + 1..=KEPT_BYTES / call.dtype.bytes()).contains(&elements) {
                (copy_at, shared) = (Some(shared), shared + elements);
            }
            tiling.scratch([tiling.kc.max(block).min(n), side, m.max(n).max(nrhs)], 0, shared)
        };
        Ok(Self { call: *call, tiling, block, scratch, copy_at })
    }

    /// The threads that a call uses.
    pub fn threads(&self) -> usize {
        self.tiling.threads
    }

    /// Whether a matrix to be factored is finite, or given factors have usable diagonals and pivots. Libraries differ in
    /// what they return otherwise.
    ///
    /// # Safety
    /// As for [`Self::run`], but that the pivots may hold anything.
    pub unsafe fn is_regular(&self, call: &LapackCall) -> bool {
        // SAFETY: the caller's contract.
        unsafe {
            if self.call.dtype == DType::F64 { self.check::<f64>(call, None) } else { self.check::<f32>(call, None) }
        }
    }

    /// Computes the call, and returns LAPACK's `info`: 0, or the column from 1 whose pivot is zero or not positive.
    ///
    /// # Safety
    /// The pointers must be valid for the call's layouts and type, and must not overlap. Nothing else may use what is
    /// written meanwhile. Pivots that are given must be rows of A.
    pub unsafe fn run(&self, call: &LapackCall) -> usize {
        // SAFETY: the caller's contract.
        unsafe { self.run_in(call, None, false) }.expect("it may not decline")
    }

    /// The same, but `None` for a call on which libraries differ, with A and B as they were. That is one that is not
    /// [regular](Self::is_regular), or a matrix that is nearly singular: whether a pivot of such a one is exactly zero,
    /// and so whether the program sees an error, depends on the order of the arithmetic.
    ///
    /// # Safety
    /// As for [`Self::is_regular`].
    pub unsafe fn try_run(&self, call: &LapackCall) -> Option<usize> {
        // SAFETY: the caller's contract.
        unsafe { self.run_in(call, None, true) }
    }

    /// Either of those, in the scratch if one is given.
    pub(super) unsafe fn run_in(
        &self,
        call: &LapackCall,
        scratch: Option<*mut u8>,
        may_decline: bool,
    ) -> Option<usize> {
        let (tiling, mut info) = (&self.tiling, None);
        // SAFETY: the caller's contract, and the scratch was sized for the call.
        unsafe {
            match self.call.dtype {
                DType::F64 => {
                    self.scratch.lend::<f64>(tiling, scratch, |worker| info = self.compute(worker, call, may_decline))
                }
                _ => self.scratch.lend::<f32>(tiling, scratch, |worker| info = self.compute(worker, call, may_decline)),
            }
        }
        info
    }

    /// The transpose of A, whose rows are contiguous.
    fn lines<T: Real>(&self, call: &LapackCall) -> View<T> {
        View::by_rows(call.a, self.call.n, self.call.m, self.call.lda)
    }

    /// A matrix to be factored is copied on the way, if there is somewhere to copy it.
    unsafe fn check<T: Real>(&self, call: &LapackCall, copy: Option<View<T>>) -> bool {
        let (Lapack { routine, m, n, .. }, lines) = (self.call, self.lines::<T>(call));
        // SAFETY: the caller's contract.
        unsafe {
            if !routine.factors() {
                return Triangle::lower(lines, false).is_regular()
                    && (0..self.call.pivots()).all(|step| call.pivots.get(step) < m);
            }
            let (stored, is_regular) = (self.stored_lines(), AtomicBool::new(true));
            let threads = if m * n < SHARED_ELEMENTS { 1 } else { self.threads() };
            share(threads, threads.min(m), |_, part| {
                let is_finite = |line| {
                    let columns = lines.columns_of(line, stored);
                    let values = slice::from_raw_parts(lines.at(line, columns.start), columns.len());
                    copy.inspect(|copy| copy.line(line, columns).copy_from_slice(values));
                    is_finite(values)
                };
                is_regular.fetch_and((part..n).step_by(threads.min(m)).all(is_finite), Ordering::Relaxed);
            });
            is_regular.into_inner()
        }
    }

    unsafe fn compute<T: Real>(&self, worker: Worker<T>, call: &LapackCall, may_decline: bool) -> Option<usize> {
        let Lapack { routine, m, n, nrhs, uplo, trans, ldb, .. } = self.call;
        let (lines, pivots) = (self.lines::<T>(call), call.pivots);
        let l =
            Triangle::lower(lines.transposed_if(!routine.is_cholesky() || uplo == Uplo::Lower), !routine.is_cholesky());
        // SAFETY: the caller's contract, and no two threads have the same part of B.
        unsafe {
            let (mut stacked, mut own) = (MaybeUninit::<[T; STACKED_ELEMENTS]>::uninit(), None);
            let copy = (may_decline && routine.factors()).then(|| {
                let room = match self.copy_at {
                    Some(start) => worker.shared().add(start).cast(),
                    None if m * n <= STACKED_ELEMENTS => stacked.as_mut_ptr().cast(),
                    None => own.insert(Memory::new(m * n * size_of::<T>())).as_mut_ptr(),
                };
                View::by_rows(room, n, m, m)
            });
            if may_decline && !self.check(call, copy) {
                return None;
            }
            let failure = match routine.is_cholesky() {
                _ if !routine.factors() || m == 0 || n == 0 => None,
                true => cholesky::factor(worker, l.view, self.block).err(),
                false => lu::factor(worker, lines, pivots, self.block),
            };
            if let Some(copy) = copy.filter(|&copy| failure.is_some() || self.has_doubtful_pivot(copy, lines, pivots)) {
                copy.copy_to(lines, self.stored_lines());
                return None;
            }
            if failure.is_some() || nrhs == 0 || n == 0 {
                return Some(failure.map_or(0, |column| column + 1));
            }
            let u = if routine.is_cholesky() {
                l.transposed()
            } else {
                Triangle { uplo: Uplo::Upper, is_unit: false, ..l }
            };
            let (b, exchanges) = (View::<T>::by_rows(call.b, nrhs, n, ldb), 0..self.call.pivots());
            let triangles = if trans == Trans::N { [l, u] } else { [u.transposed(), l.transposed()] };
            let solve = |b: View<T>, substitute: &dyn Fn(View<T>)| {
                if trans == Trans::N {
                    pivots.exchange(b, exchanges.clone());
                    substitute(b.transposed());
                } else {
                    substitute(b.transposed());
                    pivots.exchange(b, exchanges.clone().rev());
                }
            };
            if is_solved_together(n, nrhs, self.threads()) {
                solve(b, &|b| worker.solve_together(&triangles, b, 1.0));
            } else {
                let parts = Cut::whole(nrhs, self.tiling.kernels.lanes).into_parts(self.threads());
                share(parts.parts, parts.parts, |thread, part| {
                    solve(b.with_rows(parts.range(part)), &|b| {
                        worker.on(thread).apply(Action::Solve, &triangles, b, 1.0)
                    });
                });
            }
        }
        Some(0)
    }

    /// Whether some pivot has lost two thirds of its digits by cancellation. One that is small only because its row or its
    /// column is has lost none. It compares exponents, and so raises no flag.
    unsafe fn has_doubtful_pivot<T: Real>(&self, original: View<T>, factors: View<T>, pivots: Pivots) -> bool {
        let (bits, mut steps) = (if T::IS_DOUBLE { 35 } else { 15 }, 0..factors.rows.min(factors.columns));
        let exponent = |matrix: View<T>, line: usize, place: usize| {
            // SAFETY: the caller's contract.
            let value: f64 = unsafe { *matrix.at(line, place) }.into();
            (value.to_bits() >> 52 & 0x7FF) as i32 - 1023
        };
        let pivot = |step| exponent(factors, step, step);
        if self.call.routine.is_cholesky() {
            return steps.any(|step| 2 * pivot(step) + bits <= exponent(original, step, step));
        }
        // Going through the terms of every pivot would take as long as a good part of the factorisation.
        let greatest = steps.clone().map(pivot).max().unwrap_or(0);
        let greatest_term = |step| {
            (0..step)
                .map(|term| exponent(factors, term, step) + exponent(factors, step, term))
                .max()
                .unwrap_or(i32::MIN)
        };
        // In a sparse matrix, all its terms may be what an earlier cancellation left. So its row and column are asked too.
        let scale = |step: usize| {
            // SAFETY: the caller's contract.
            let before = |row, earlier| match unsafe { pivots.get(earlier) } {
                other if row == earlier => other,
                other if row == other => earlier,
                _ => row,
            };
            let row = (0..=step).rev().fold(step, before);
            let across = (0..original.rows).map(|line| exponent(original, line, row)).max();
            let down = (0..original.columns).map(|place| exponent(original, step, place)).max();
            across.zip(down).map_or(0, |(across, down)| across + down - greatest.max(across).max(down))
        };
        steps
            .filter(|&step| pivot(step) + bits / 2 <= greatest)
            .any(|step| pivot(step) + bits <= greatest_term(step).max(scale(step)))
    }

    /// The triangle of A's transpose that is stored, unless all of it is.
    fn stored_lines(&self) -> Option<Uplo> {
        self.call.routine.is_cholesky().then_some(self.call.uplo.flipped())
    }
}

/// It looks at the bits, and so raises no flag. Only an exponent of all ones carries into the sign.
fn is_finite<T: Real>(values: &[T]) -> bool {
    // SAFETY: a float has the size and the alignment of its integer.
    unsafe {
        if T::IS_DOUBLE {
            let words = slice::from_raw_parts(values.as_ptr().cast::<u64>(), values.len());
            words.iter().fold(0, |all, word| all | ((word & (u64::MAX >> 1)) + (1 << 52))) >> 63 == 0
        } else {
            let words = slice::from_raw_parts(values.as_ptr().cast::<u32>(), values.len());
            words.iter().fold(0, |all, word| all | ((word & (u32::MAX >> 1)) + (1 << 23))) >> 31 == 0
        }
    }
}
