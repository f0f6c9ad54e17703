//! Calling a vendor's complex routine.

use kernsmith_core::problem::complex::Routine;
use kernsmith_core::problem::level3::Side;
use kernsmith_core::problem::{Complex, Operation, Uplo};

use crate::fortran::Argument::{self, Array, Scalar};
use crate::fortran::Fortran;
use crate::op::{Arguments, Prepared};
use crate::vendor::Blas;

pub(super) struct VendorCall {
    routine: Fortran,
    call: Complex,
}

/// `None` if the library has no such routine.
pub(super) fn bind(library: &Blas, call: &Complex) -> Option<VendorCall> {
    // Transposing twice changes nothing, so this also leads from row-major to column-major.
    let Complex { routine, m, n, k, forms, side, uplo, is_unit, lds, .. } = call.of_column_major();
    let (side, uplo) = (Argument::either(side == Side::Left, b"LR"), Argument::either(uplo == Uplo::Lower, b"LU"));
    let ([op_a, op_b], diag) = (forms.map(|form| Argument::letter(form.letter())), Argument::either(is_unit, b"UN"));
    let ([m, n, k], [lda, ldb, ldc]) = ([m, n, k].map(Argument::size), lds.map(|ld| Argument::size(ld.max(1))));
    let (alpha, beta, [a, b, c]) = (Scalar(0), Scalar(2), [0, 1, 2].map(Array));
    let arguments = match routine {
        Routine::Gemm => vec![op_a, op_b, m, n, k, alpha, b, lda, a, ldb, beta, c, ldc],
        Routine::Herk => vec![uplo, op_a, n, k, alpha, a, lda, beta, c, ldc],
        Routine::Trsm => vec![side, uplo, op_a, diag, m, n, alpha, a, lda, b, ldb],
    };
    Some(VendorCall { routine: Fortran::named(library, call.dtype, call.op(), arguments)?, call: *call })
}

impl Prepared for VendorCall {
    unsafe fn repeat(&self, arguments: &Arguments, calls: usize) {
        let scalars = self.call.widened([arguments.scalars[0], arguments.scalars[1]]);
        // SAFETY: the caller's contract.
        unsafe { self.routine.repeat(&Arguments { scalars: scalars.as_flattened(), ..*arguments }, calls) };
    }
}
