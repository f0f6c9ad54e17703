//! The exported functions. Each routine of BLAS has a Fortran and a CBLAS symbol, in four spellings: plain, with the `64_` of
//! builds whose integers have 64 bits, and both again behind the `scipy_` of the NumPy and SciPy wheels.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use kernsmith_core::DType::{self, Bf16, F16, F32, F64};
use kernsmith_core::problem::lapack::Routine::{Gesv, Getrf, Getrs, Posv, Potrf, Potrs};
use kernsmith_core::problem::level3::Routine::{Symm, Syr2k, Syrk, Trmm, Trsm};
use kernsmith_core::problem::{self, Routine};
use kernsmith_dropin::export;
use kernsmith_dropin::system::{Frame, Next, close};

use crate::reader::Reader;
use crate::screen::{Screen, Screened, Size};
use crate::shortcut::{self, Shortcuts};
use crate::site::{Interface, Site, Symbol};
use crate::{batch, complex, gemm, lapack, level3, pools, stopwatch, triangular, vector};

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    let forget = || {
        shortcut::close_all();
        pools::withdraw_all();
    };
    // SAFETY: the program's contract with the loader.
    unsafe { close(handle, forget) }
}

macro_rules! symbol {
    ($interface:ident, $prefix:literal, $middle:expr, $suffix:literal, $routine:literal, $handler:ident $(, $kind:expr)?) => {
        const _: () = {
            static SYMBOL: Symbol = Symbol {
                name: concat!($prefix, $middle, $suffix),
                routine: $routine,
                prefix: $prefix,
                suffix: $suffix,
                interface: Interface::$interface,
            };
            entry!(concat!($prefix, $middle, $suffix), Interface::$interface, $handler $(, $kind)?);
        };
    };
}

/// The code of `SYMBOL`. That of a kind of routine starts with its [shortcuts](crate::shortcut).
macro_rules! entry {
    ($name:expr, $interface:expr, $handler:ident) => {
        export!($name, |frame| $handler(Site::of(&SYMBOL, frame.caller), frame));
    };
    ($name:expr, $interface:expr, $handler:ident, $kind:expr) => {
        static SHORTCUTS: Shortcuts = Shortcuts::new();
        const SIZES: Range<usize> = $kind.sizes($interface);
        export!(
            $name,
            |frame| $handler(Site::of(&SYMBOL, frame.caller), $interface, &SHORTCUTS, frame),
            shortcut::instructions!(),
            shortcuts = sym SHORTCUTS,
            products = const shortcut::PRODUCTS,
            sizes = const (1 << SIZES.end) - (1 << SIZES.start),
            by_reference = const matches!($interface, Interface::Fortran) as u8,
        );
    };
}

/// Exports a routine's symbols in every spelling. LAPACK's C interface calls its Fortran one, and is left alone.
macro_rules! routine {
    ($library:ident, $routine:literal, $($handler:tt)+) => {
        routine!(in $library, "" "", $routine, $($handler)+);
        routine!(in $library, "" "64_", $routine, $($handler)+);
        routine!(in $library, "scipy_" "", $routine, $($handler)+);
        routine!(in $library, "scipy_" "64_", $routine, $($handler)+);
    };
    (in lapack, $prefix:literal $suffix:literal, $routine:literal, $($handler:tt)+) => {
        symbol!(Fortran, $prefix, concat!($routine, "_"), $suffix, $routine, $($handler)+);
    };
    (in blas, $prefix:literal $suffix:literal, $routine:literal, $($handler:tt)+) => {
        routine!(in lapack, $prefix $suffix, $routine, $($handler)+);
        symbol!(Cblas, $prefix, concat!("cblas_", $routine), $suffix, $routine, $($handler)+);
    };
}

/// A routine, by the module that reads it.
#[derive(Clone, Copy)]
enum Kind {
    Gemm,
    Vector(Routine),
    Level3(problem::level3::Routine),
    Complex(problem::complex::Routine),
    Lapack(problem::lapack::Routine),
    Trtrs,
}

impl Kind {
    /// The places of a call's sizes among its arguments.
    const fn sizes(self, interface: Interface) -> Range<usize> {
        let (letters, sizes) = match self {
            Self::Gemm | Self::Complex(problem::complex::Routine::Gemm) => (2, 3),
            Self::Vector(Routine::Gemv) => (1, 2),
            Self::Vector(Routine::Ger) => (0, 2),
            // CBLAS has no order for a vector.
            Self::Vector(_) => return 0..1,
            Self::Level3(routine) => (level3::letters(routine), 2),
            Self::Complex(problem::complex::Routine::Herk) => (2, 2),
            Self::Complex(problem::complex::Routine::Trsm) => (4, 2),
            Self::Lapack(Getrf) => (0, 2),
            Self::Lapack(routine) => (lapack::has_letter(routine) as usize, 1),
            Self::Trtrs => (3, 2),
        };
        let first = letters + matches!(interface, Interface::Cblas) as usize;
        first..first + sizes
    }

    /// What those say of a call.
    #[inline(always)]
    fn size(self, [m, n, k]: [i64; 3], dtype: DType) -> Size {
        match self {
            Self::Gemm => gemm::size([m, n, k], dtype),
            Self::Vector(_) => vector::size(m.wrapping_mul(n)),
            Self::Lapack(routine) if routine != Getrf => Size::of_volume(m.wrapping_mul(m)),
            _ => Size::of_volume(m.wrapping_mul(n).wrapping_mul(k)),
        }
    }

    /// Serves, forwards or refuses a call. The reader must hold the arguments of the routine.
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
                Self::Trtrs => triangular::handle(site, reader),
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
            fn screen(site: &'static Site, interface: Interface, shortcuts: &Shortcuts, frame: &Frame) -> Next {
                let Some((library, reader)) = site.screened(interface, frame, $dtype) else {
                    return unscreened(site, frame, handle);
                };
                let open_shortcut = |sizes| _ = site.target.inspect(|&to| shortcuts.open(frame.caller, sizes, to));
                if matches!($kind, Kind::Gemm)
                    && let Some(repeats) = site.repeats.get()
                    // SAFETY: the symbols are those of this routine and type.
                    && let Some(next) = unsafe { repeats.serve(site, reader.clone(), open_shortcut) }
                {
                    return next;
                }
                // SAFETY: as above.
                let sizes = unsafe { reader.sizes($kind.sizes(interface)) };
                match Screen::apply(library, $kind.size(sizes, $dtype)) {
                    Screened::Undecided => return handle(site, frame),
                    Screened::Uncounted => open_shortcut(sizes),
                    Screened::Counted => {}
                }
                site.target
            }

            #[inline(never)]
            fn handle(site: &'static Site, frame: &Frame) -> Next {
                // SAFETY: as above.
                site.enter(frame, $dtype, |reader| unsafe { $kind.handle(site, frame, reader) })
            }
            routine!($library, $routine, screen, $kind);
        };
    };
}

/// These always go to the host's library. They are counted, so that a call log shows what is left.
macro_rules! counted {
    ($($why:literal: $($routine:literal)*;)*) => {$(
        const _: () = {
            fn count(site: &'static Site, frame: &Frame) -> Next {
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
            fn enter(site: &'static Site, frame: &Frame) -> Next {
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
    Kind::Trtrs => "strtrs" "dtrtrs";
}

counted! {
    "complex":
        "csymm" "zsymm" "chemm" "zhemm" "csyrk" "zsyrk"
        "csyr2k" "zsyr2k" "cher2k" "zher2k" "ctrmm" "ztrmm";
}
