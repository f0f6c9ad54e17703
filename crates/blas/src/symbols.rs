//! The exported functions. Each routine has a Fortran and a CBLAS symbol, in four spellings: plain, with the `64_` of
//! builds whose integers have 64 bits, and both again behind the `scipy_` of the NumPy and SciPy wheels.

use kernsmith_core::DType::{F32, F64};
use kernsmith_core::problem::Routine;
use kernsmith_dropin::export;
use kernsmith_dropin::system::{Frame, Next};

use crate::site::{Interface, Site, Symbol};
use crate::{gemm, vector};

macro_rules! symbol {
    ($interface:ident, $prefix:literal, $middle:expr, $suffix:literal, $routine:literal, $handler:ident) => {
        export!(concat!($prefix, $middle, $suffix), |frame| {
            static SYMBOL: Symbol = Symbol {
                name: concat!($prefix, $middle, $suffix),
                routine: $routine,
                prefix: $prefix,
                suffix: $suffix,
                interface: Interface::$interface,
            };
            $handler(&SYMBOL, frame)
        });
    };
}

/// Exports a routine's eight symbols, which share one handler.
macro_rules! routine {
    ($routine:literal, |$symbol:ident, $frame:ident| $body:expr) => {
        const _: () = {
            #[inline(never)]
            fn handle_routine($symbol: &'static Symbol, $frame: &Frame) -> Next {
                $body
            }
            routine!($routine, handle_routine, "" "", "" "64_", "scipy_" "", "scipy_" "64_");
        };
    };
    ($routine:literal, $handler:ident, $($prefix:literal $suffix:literal),*) => {$(
        symbol!(Fortran, $prefix, concat!($routine, "_"), $suffix, $routine, $handler);
        symbol!(Cblas, $prefix, concat!("cblas_", $routine), $suffix, $routine, $handler);
    )*};
}

macro_rules! served {
    ($($kind:ident: $single:literal $double:literal;)*) => {$(
        served!($kind, $single, F32);
        served!($kind, $double, F64);
    )*};
    (Gemm, $routine:literal, $dtype:expr) => {
        // SAFETY: the symbols are those of a GEMM of this type.
        routine!($routine, |symbol, frame| Site::enter(symbol, frame, $dtype, |site, reader| unsafe { gemm::handle(site, reader) }));
    };
    ($kind:ident, $routine:literal, $dtype:expr) => {
        routine!($routine, |symbol, frame| {
            // SAFETY: the symbols are those of this routine and type.
            Site::enter(symbol, frame, $dtype, |site, reader| unsafe { vector::handle(site, frame, reader, Routine::$kind) })
        });
    };
}

/// These always go to the host's library. They are counted, so that a call log shows what is left.
macro_rules! counted {
    ($($why:literal: $($routine:literal)*;)*) => {$($(
        routine!($routine, |symbol, frame| Site::of(symbol, frame.caller).unsupported($why));
    )*)*};
}

served! {
    Gemm: "sgemm" "dgemm";
    Gemv: "sgemv" "dgemv";
    Ger: "sger" "dger";
    Axpy: "saxpy" "daxpy";
    Scal: "sscal" "dscal";
    Copy: "scopy" "dcopy";
    Swap: "sswap" "dswap";
    Dot: "sdot" "ddot";
    Asum: "sasum" "dasum";
    Nrm2: "snrm2" "dnrm2";
    Iamax: "isamax" "idamax";
}

counted! {
    "symmetric": "ssymm" "dsymm" "ssyrk" "dsyrk" "ssyr2k" "dsyr2k";
    "triangular": "strmm" "dtrmm" "strsm" "dtrsm";
    "complex":
        "cgemm" "zgemm" "csymm" "zsymm" "chemm" "zhemm" "csyrk" "zsyrk" "cherk" "zherk"
        "csyr2k" "zsyr2k" "cher2k" "zher2k" "ctrmm" "ztrmm" "ctrsm" "ztrsm";
}
