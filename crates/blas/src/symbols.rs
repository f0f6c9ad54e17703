//! The exported functions. Each routine of BLAS has a Fortran and a CBLAS symbol, in four spellings: plain, with the `64_` of
//! builds whose integers have 64 bits, and both again behind the `scipy_` of the NumPy and SciPy wheels.

use kernsmith_core::DType::{Bf16, F16, F32, F64};
use kernsmith_core::problem::lapack::Routine::{Gesv, Getrf, Getrs, Posv, Potrf, Potrs};
use kernsmith_core::problem::level3::Routine::{Symm, Syr2k, Syrk, Trmm, Trsm};
use kernsmith_core::problem::{self, Routine};
use kernsmith_dropin::export;
use kernsmith_dropin::system::{Frame, Next};

use crate::reader::Reader;
use crate::screen::{Screen, Size};
use crate::site::{Interface, Site, Symbol};
use crate::{batch, complex, gemm, lapack, level3, stopwatch, vector};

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
            $handler(Site::of(&SYMBOL, frame.caller), Interface::$interface, frame)
        });
    };
}

/// Exports a routine's symbols in every spelling. LAPACK's C interface calls its Fortran one, and is left alone.
macro_rules! routine {
    ($library:ident, $routine:literal, $handler:ident) => {
        routine!($library, $routine, $handler, "" "", "" "64_", "scipy_" "", "scipy_" "64_");
    };
    (lapack, $routine:literal, $handler:ident, $($prefix:literal $suffix:literal),*) => {$(
        symbol!(Fortran, $prefix, concat!($routine, "_"), $suffix, $routine, $handler);
    )*};
    (blas, $routine:literal, $handler:ident, $($prefix:literal $suffix:literal),*) => {$(
        routine!(lapack, $routine, $handler, $prefix $suffix);
        symbol!(Cblas, $prefix, concat!("cblas_", $routine), $suffix, $routine, $handler);
    )*};
}

/// A routine, by the module that reads it.
#[derive(Clone, Copy)]
enum Kind {
    Gemm,
    Vector(Routine),
    Level3(problem::level3::Routine),
    Complex(problem::complex::Routine),
    Lapack(problem::lapack::Routine),
}

/// Both methods need the reader to hold the arguments of the routine.
impl Kind {
    /// Reads the sizes of a call.
    #[inline(always)]
    unsafe fn size(self, reader: Reader) -> Size {
        // SAFETY: the caller's contract.
        unsafe {
            match self {
                Self::Gemm => gemm::size(reader),
                Self::Vector(routine) => vector::size(reader, routine),
                Self::Level3(routine) => level3::size(reader, routine),
                Self::Complex(routine) => complex::size(reader, routine),
                Self::Lapack(routine) => lapack::size(reader, routine),
            }
        }
    }

    /// Serves, forwards or refuses a call.
    #[inline(always)]
    unsafe fn handle(self, site: &'static Site, frame: &Frame, reader: Reader) -> Next {
        // SAFETY: the caller's contract.
        unsafe {
            match self {
                Self::Gemm => gemm::handle(site, reader),
                Self::Vector(routine) => vector::handle(site, frame, reader, routine),
                Self::Level3(routine) => level3::handle(site, reader, routine),
                Self::Complex(routine) => complex::handle(site, reader, routine),
                Self::Lapack(routine) => lapack::handle(site, reader, routine),
            }
        }
    }
}

/// Hands on a call that is not forwarded on its sizes alone.
#[inline(always)]
fn unscreened(site: &'static Site, frame: &Frame, handle: fn(&'static Site, &Frame) -> Next) -> Next {
    if site.is_timed { stopwatch::time(site, frame, handle) } else { handle(site, frame) }
}

/// Each symbol has its own copy of the screen, which knows where the sizes are. All share the handler behind it.
macro_rules! served {
    ($library:ident: $($kind:expr => $single:literal $double:literal;)*) => {$(
        served!($library, $kind, $single, F32);
        served!($library, $kind, $double, F64);
    )*};
    ($library:ident, $kind:expr, $routine:literal, $dtype:expr) => {
        const _: () = {
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn screen(site: &'static Site, interface: Interface, frame: &Frame) -> Next {
                let Some((library, reader)) = site.screened(interface, frame, $dtype) else {
                    return unscreened(site, frame, handle);
                };
                if matches!($kind, Kind::Gemm)
                    && let Some(repeats) = site.repeats.get()
                    // SAFETY: the symbols are those of this routine and type.
                    && let Some(next) = unsafe { repeats.serve(site, reader.clone()) }
                {
                    return next;
                }
                // SAFETY: as above.
                if Screen::forwards(library, unsafe { $kind.size(reader) }) { site.target } else { handle(site, frame) }
            }

            #[inline(never)]
            fn handle(site: &'static Site, frame: &Frame) -> Next {
                // SAFETY: as above.
                site.enter(frame, $dtype, |reader| unsafe { $kind.handle(site, frame, reader) })
            }
            routine!($library, $routine, screen);
        };
    };
}

/// These always go to the host's library. They are counted, so that a call log shows what is left.
macro_rules! counted {
    ($($why:literal: $($routine:literal)*;)*) => {$(
        const _: () = {
            fn count(site: &'static Site, _: Interface, frame: &Frame) -> Next {
                unscreened(site, frame, |site, _| site.unsupported($why))
            }
            $(routine!(blas, $routine, count);)*
        };
    )*};
}

/// MKL's additions to CBLAS, which PyTorch calls. They have one spelling.
macro_rules! extensions {
    ($($routine:literal: $dtype:expr => $handle:path;)*) => {$(
        const _: () = {
            fn enter(site: &'static Site, _: Interface, frame: &Frame) -> Next {
                // SAFETY: the symbol is that of this routine and type.
                unscreened(site, frame, |site, frame| site.enter(frame, $dtype, |reader| unsafe { $handle(site, reader) }))
            }
            symbol!(Cblas, "", concat!("cblas_", $routine), "", $routine, enter);
        };
    )*};
}

extensions! {
    "sgemm_batch": F32 => batch::handle;
    "dgemm_batch": F64 => batch::handle;
    "gemm_bf16bf16f32": Bf16 => gemm::handle;
    "gemm_f16f16f32": F16 => gemm::handle;
}

served! {
    blas:
    Kind::Gemm => "sgemm" "dgemm";
    Kind::Vector(Routine::Gemv) => "sgemv" "dgemv";
    Kind::Vector(Routine::Ger) => "sger" "dger";
    Kind::Vector(Routine::Axpy) => "saxpy" "daxpy";
    Kind::Vector(Routine::Scal) => "sscal" "dscal";
    Kind::Vector(Routine::Copy) => "scopy" "dcopy";
    Kind::Vector(Routine::Swap) => "sswap" "dswap";
    Kind::Vector(Routine::Dot) => "sdot" "ddot";
    Kind::Vector(Routine::Asum) => "sasum" "dasum";
    Kind::Vector(Routine::Nrm2) => "snrm2" "dnrm2";
    Kind::Vector(Routine::Iamax) => "isamax" "idamax";
    Kind::Level3(Syrk) => "ssyrk" "dsyrk";
    Kind::Level3(Syr2k) => "ssyr2k" "dsyr2k";
    Kind::Level3(Symm) => "ssymm" "dsymm";
    Kind::Level3(Trmm) => "strmm" "dtrmm";
    Kind::Level3(Trsm) => "strsm" "dtrsm";
    Kind::Complex(problem::complex::Routine::Gemm) => "cgemm" "zgemm";
    Kind::Complex(problem::complex::Routine::Herk) => "cherk" "zherk";
    Kind::Complex(problem::complex::Routine::Trsm) => "ctrsm" "ztrsm";
}

served! {
    lapack:
    Kind::Lapack(Potrf) => "spotrf" "dpotrf";
    Kind::Lapack(Potrs) => "spotrs" "dpotrs";
    Kind::Lapack(Posv) => "sposv" "dposv";
    Kind::Lapack(Getrf) => "sgetrf" "dgetrf";
    Kind::Lapack(Getrs) => "sgetrs" "dgetrs";
    Kind::Lapack(Gesv) => "sgesv" "dgesv";
}

counted! {
    "complex":
        "csymm" "zsymm" "chemm" "zhemm" "csyrk" "zsyrk"
        "csyr2k" "zsyr2k" "cher2k" "zher2k" "ctrmm" "ztrmm";
}
