//! Calling a vendor's routine of level 3.

use kernsmith_core::Trans;
use kernsmith_core::problem::level3::{Routine, Side};
use kernsmith_core::problem::{Level3, Uplo};

use crate::fortran::Argument::{self, Array, Scalar};
use crate::fortran::Fortran;
use crate::vendor::Blas;

/// `None` if the library has no such routine.
pub(super) fn bind(library: &Blas, call: &Level3) -> Option<Fortran> {
    // Transposing twice changes nothing, so this also leads from row-major to column-major.
    let Level3 { routine, rows, columns, side, uplo, trans, is_unit, lds, .. } = call.of_column_major();
    let (side, uplo) = (Argument::either(side == Side::Left, b"LR"), Argument::either(uplo == Uplo::Lower, b"LU"));
    let (trans, diag) = (Argument::either(trans == Trans::N, b"NT"), Argument::either(is_unit, b"UN"));
    let ([m, n], [lda, ldb, ldc]) = ([rows, columns].map(Argument::size), lds.map(|ld| Argument::size(ld.max(1))));
    let (alpha, beta, [a, b, c]) = (Scalar(0), Scalar(1), [0, 1, 2].map(Array));
    let arguments = match routine {
        Routine::Syrk => vec![uplo, trans, m, n, alpha, a, lda, beta, c, ldc],
        Routine::Syr2k => vec![uplo, trans, m, n, alpha, a, lda, b, ldb, beta, c, ldc],
        Routine::Symm => vec![side, uplo, m, n, alpha, a, lda, b, ldb, beta, c, ldc],
        Routine::Trmm | Routine::Trsm => vec![side, uplo, trans, diag, m, n, alpha, a, lda, b, ldb],
    };
    Fortran::new(library, call.dtype, routine.name(), arguments)
}
