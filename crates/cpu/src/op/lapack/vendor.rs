//! Calling a vendor's routine of LAPACK.

use std::cell::Cell;

use kernsmith_core::Trans;
use kernsmith_core::problem::lapack::Routine;
use kernsmith_core::problem::{Lapack, Uplo};

use super::Pivots;
use crate::fortran::Argument::{self, Array};
use crate::fortran::Fortran;
use crate::op::{Arguments, Prepared};
use crate::vendor::Blas;

/// A routine, with pivots and an `info` in its library's own width of integer.
pub(super) struct VendorCall {
    routine: Fortran,
    call: Lapack,
    is_wide: bool,
    pivots: Vec<Cell<u64>>,
    info: Cell<u64>,
}

/// `None` if the library has no such routine.
pub(super) fn bind(library: &Blas, call: &Lapack) -> Option<VendorCall> {
    let (uplo, trans) =
        (Argument::either(call.uplo == Uplo::Lower, b"LU"), Argument::either(call.trans == Trans::N, b"NT"));
    let [m, n, nrhs, lda, ldb] = [call.m, call.n, call.nrhs, call.lda, call.ldb].map(Argument::size);
    let [a, b, pivots, info] = [0, 1, 2, 3].map(Array);
    let arguments = match call.routine {
        Routine::Potrf => vec![uplo, n, a, lda, info],
        Routine::Potrs | Routine::Posv => vec![uplo, n, nrhs, a, lda, b, ldb, info],
        Routine::Getrf => vec![m, n, a, lda, pivots, info],
        Routine::Getrs => vec![trans, n, nrhs, a, lda, pivots, b, ldb, info],
        Routine::Gesv => vec![n, nrhs, a, lda, pivots, b, ldb, info],
    };
    let routine = Fortran::new(library, call.dtype, call.routine.name(), arguments)?;
    let (is_wide, pivots) = (library.has_wide_integers(), vec![Cell::new(0); call.pivots()]);
    let bound = VendorCall { routine, call: *call, is_wide, pivots, info: Cell::new(0) };
    // SAFETY: there is room for that many.
    call.trial_pivots().into_iter().enumerate().for_each(|(step, row)| unsafe { bound.pivots().set(step, row) });
    Some(bound)
}

impl VendorCall {
    fn pivots(&self) -> Pivots {
        Pivots { first: self.pivots.as_ptr().cast_mut().cast(), is_wide: self.is_wide }
    }
}

impl Prepared for VendorCall {
    unsafe fn repeat(&self, Arguments { arrays, scalars }: &Arguments, calls: usize) {
        let arrays = &[arrays[0], arrays[1], self.pivots().first, self.info.as_ptr().cast()];
        // SAFETY: the caller's contract.
        unsafe { self.routine.repeat(&Arguments { arrays, scalars }, calls) };
    }

    unsafe fn run_with_scratch(&self, arguments: &Arguments, _: *mut u8) {
        let wide = Pivots { first: arguments.arrays[2], is_wide: true };
        // SAFETY: the caller's contract.
        unsafe {
            // Pivots that an earlier call left must not pass for this one's.
            let written = 0..if self.call.routine.factors() { self.pivots.len() } else { 0 };
            written.clone().for_each(|step| self.pivots().set(step, step));
            self.repeat(arguments, 1);
            written.for_each(|step| wide.set(step, self.pivots().get(step)));
            arguments.arrays[3].cast::<u64>().write(self.info.get());
        }
    }
}
