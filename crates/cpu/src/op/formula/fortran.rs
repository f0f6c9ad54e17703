//! Calling a routine of level 1 or 2 in a library that has no CBLAS.

use kernsmith_core::Trans;
use kernsmith_core::problem::{self, Routine};

use crate::fortran::Argument::{self, Array, Scalar, Value};
use crate::fortran::Fortran;
use crate::vendor::Blas;

/// `None` if the library has no routine that computes just this. To Fortran, a row-major matrix is its transpose.
pub(super) fn bind(library: &Blas, call: &problem::Blas) -> Option<Fortran> {
    let [m, n, lda] = [call.m, call.n, call.lda].map(Argument::size);
    let [incx, incy] = [call.incx, call.incy].map(|increment| Value(increment as i64));
    let trans = Argument::letter(if call.trans == Trans::N { b'T' } else { b'N' });
    let (arguments, result) = match call.routine {
        _ if !call.is_standard() => return None,
        Routine::Axpy => (vec![n, Scalar(0), Array(0), incx, Array(1), incy], None),
        Routine::Scal => (vec![n, Scalar(0), Array(0), incx], None),
        Routine::Copy | Routine::Swap => (vec![n, Array(0), incx, Array(1), incy], None),
        Routine::Dot => (vec![n, Array(0), incx, Array(1), incy], Some(2)),
        Routine::Asum | Routine::Nrm2 => (vec![n, Array(0), incx], Some(1)),
        Routine::Gemv => (vec![trans, n, m, Scalar(0), Array(0), lda, Array(1), incx, Scalar(1), Array(2), incy], None),
        Routine::Ger => (vec![n, m, Scalar(0), Array(2), incy, Array(1), incx, Array(0), lda], None),
        Routine::Iamax => return None,
    };
    let routine = Fortran::new(library, call.dtype, call.routine.name(), arguments)?;
    Some(result.into_iter().fold(routine, Fortran::returning_into))
}
