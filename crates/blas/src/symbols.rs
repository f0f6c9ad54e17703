//! The exported functions. Each routine has a Fortran and a CBLAS symbol, in four spellings: plain, with the `64_` of
//! builds whose integers have 64 bits, and both again behind the `scipy_` of the NumPy and SciPy wheels.

use kernsmith_core::DType::{Bf16, F16, F32, F64};
use kernsmith_core::problem::Routine;
use kernsmith_dropin::export;
use kernsmith_dropin::system::{Frame, Next};

use crate::reader::Reader;
use crate::screen::{Screen, Size};
use crate::site::{Interface, Site, Symbol};
use crate::{batch, gemm, stopwatch, vector};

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

/// Exports a routine's eight symbols.
macro_rules! routine {
    ($routine:literal, $handler:ident) => {
        routine!($routine, $handler, "" "", "" "64_", "scipy_" "", "scipy_" "64_");
    };
    ($routine:literal, $handler:ident, $($prefix:literal $suffix:literal),*) => {$(
        symbol!(Fortran, $prefix, concat!($routine, "_"), $suffix, $routine, $handler);
        symbol!(Cblas, $prefix, concat!("cblas_", $routine), $suffix, $routine, $handler);
    )*};
}

/// Reads the sizes of a call. A routine of `None` is GEMM.
///
/// # Safety
/// The reader must hold the arguments of that routine.
#[inline(always)]
unsafe fn size(reader: Reader, routine: Option<Routine>) -> Size {
    // SAFETY: the caller's contract.
    unsafe {
        match routine {
            None => gemm::size(reader),
            Some(routine) => vector::size(reader, routine),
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
    ($($kind:expr => $single:literal $double:literal;)*) => {$(
        served!($kind, $single, F32);
        served!($kind, $double, F64);
    )*};
    ($kind:expr, $routine:literal, $dtype:expr) => {
        const _: () = {
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn screen(site: &'static Site, interface: Interface, frame: &Frame) -> Next {
                let Some((library, reader)) = site.screened(interface, frame, $dtype) else {
                    return unscreened(site, frame, handle);
                };
                // SAFETY: the symbols are those of this routine and type.
                if Screen::forwards(library, unsafe { size(reader, $kind) }) { site.target } else { handle(site, frame) }
            }

            #[inline(never)]
            fn handle(site: &'static Site, frame: &Frame) -> Next {
                // SAFETY: as above.
                site.enter(frame, $dtype, |reader| unsafe {
                    match $kind {
                        None => gemm::handle(site, reader),
                        Some(routine) => vector::handle(site, frame, reader, routine),
                    }
                })
            }
            routine!($routine, screen);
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
            $(routine!($routine, count);)*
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
    None => "sgemm" "dgemm";
    Some(Routine::Gemv) => "sgemv" "dgemv";
    Some(Routine::Ger) => "sger" "dger";
    Some(Routine::Axpy) => "saxpy" "daxpy";
    Some(Routine::Scal) => "sscal" "dscal";
    Some(Routine::Copy) => "scopy" "dcopy";
    Some(Routine::Swap) => "sswap" "dswap";
    Some(Routine::Dot) => "sdot" "ddot";
    Some(Routine::Asum) => "sasum" "dasum";
    Some(Routine::Nrm2) => "snrm2" "dnrm2";
    Some(Routine::Iamax) => "isamax" "idamax";
}

counted! {
    "symmetric": "ssymm" "dsymm" "ssyrk" "dsyrk" "ssyr2k" "dsyr2k";
    "triangular": "strmm" "dtrmm" "strsm" "dtrsm";
    "complex":
        "cgemm" "zgemm" "csymm" "zsymm" "chemm" "zhemm" "csyrk" "zsyrk" "cherk" "zherk"
        "csyr2k" "zsyr2k" "cher2k" "zher2k" "ctrmm" "ztrmm" "ctrsm" "ztrsm";
}
