//! The exported functions. Each routine has a Fortran and a CBLAS symbol, in four spellings: plain, with the `64_` of
//! builds whose integers have 64 bits, and both again behind the `scipy_` of the NumPy and SciPy wheels.

use kernsmith_core::DType::{F32, F64};
use kernsmith_dropin::export;

use crate::gemm;
use crate::site::{Interface, Symbol, enter};

macro_rules! symbol {
    ($interface:ident, $prefix:literal, $middle:expr, $suffix:literal, $routine:literal, $handler:expr) => {
        export!(concat!($prefix, $middle, $suffix), |frame| {
            static SYMBOL: Symbol = Symbol {
                name: concat!($prefix, $middle, $suffix),
                routine: $routine,
                prefix: $prefix,
                suffix: $suffix,
                interface: Interface::$interface,
            };
            // SAFETY: the handler is for the BLAS routine of this name.
            unsafe { enter(&SYMBOL, frame, $handler) }
        });
    };
}

macro_rules! routine {
    ($routine:literal, $handler:expr) => {
        routine!($routine, $handler, "" "", "" "64_", "scipy_" "", "scipy_" "64_");
    };
    ($routine:literal, $handler:expr, $($prefix:literal $suffix:literal),*) => {$(
        symbol!(Fortran, $prefix, concat!($routine, "_"), $suffix, $routine, $handler);
        symbol!(Cblas, $prefix, concat!("cblas_", $routine), $suffix, $routine, $handler);
    )*};
}

/// These always go to the host's library. They are counted, so that a call log shows what is left.
macro_rules! counted {
    ($($why:literal: $($routine:literal)*;)*) => {$($(
        routine!($routine, |site, _| site.unsupported($why));
    )*)*};
}

routine!("sgemm", |site, arguments| gemm::handle(site, arguments, F32));
routine!("dgemm", |site, arguments| gemm::handle(site, arguments, F64));

counted! {
    "symmetric": "ssymm" "dsymm" "ssyrk" "dsyrk" "ssyr2k" "dsyr2k";
    "triangular": "strmm" "dtrmm" "strsm" "dtrsm";
    "complex":
        "cgemm" "zgemm" "csymm" "zsymm" "chemm" "zhemm" "csyrk" "zsyrk" "cherk" "zherk"
        "csyr2k" "zsyr2k" "cher2k" "zher2k" "ctrmm" "ztrmm" "ctrsm" "ztrsm";
}
