//! The BLAS that a program brings: who made it, how wide its integers are, and what the program has asked of it.

use std::ffi::c_int;
use std::path::PathBuf;

use kernsmith_core::{Vendor, libraries};
use kernsmith_dispatch::{Host, Table};
use kernsmith_dropin::system::{Function, Object};
use once_cell::race::OnceBox;

use crate::pools::Pool;
use crate::screen::Screen;
use crate::site::Symbol;
use crate::threads::{Runtime, ThreadCount};

const MKL: &str = "MKL";

/// One loaded BLAS, in one spelling.
pub struct Library {
    pub host: Host,
    /// Whether integers have 64 bits; `None` if the probes could not make sense of its calling convention.
    pub is_wide: Option<bool>,
    pub threads: ThreadCount,
    pub runtime: Runtime,
    /// Its threads, if they are a pool that can be watched.
    pub pool: Option<&'static Pool>,
    /// Whether the program has asked it for results that repeat bit for bit, which only it can give.
    pub has_fixed_bits: bool,
    pub screen: OnceBox<Screen>,
}

impl Library {
    /// The library in an object that defines this symbol.
    pub fn of(object: &Object, symbol: &Symbol) -> &'static Self {
        // One that is first called from a destructor cannot be kept, and may come back elsewhere.
        static LIBRARIES: Table<(PathBuf, usize, &str, &str), Library> = Table::new();
        let key = (object.path().to_owned(), object.place(), symbol.prefix, symbol.suffix);
        LIBRARIES.get_or_insert_with(&key, || Self::new(object, symbol))
    }

    fn new(object: &Object, Symbol { prefix, suffix, .. }: &Symbol) -> Self {
        let function = |name: &str| object.function(&format!("{prefix}{name}{suffix}"));
        let is_wide = if suffix.is_empty() { probe_width(function) } else { Some(true) };
        let is_wide = is_wide.filter(|_| function("sdot_").is_none_or(returns_floats));

        let path = std::path::absolute(object.path()).unwrap_or_default();
        let vendor = kernsmith_cpu::vendor_at(&path);
        let is_mkl = function("MKL_Get_Max_Threads").is_some();
        let name = vendor.as_ref().map_or(if is_mkl { MKL } else { "BLAS" }, |vendor| &vendor.name).to_owned();
        // The tuner knows wide integers by their suffix.
        let raced = vendor.filter(|_| is_wide == Some(!suffix.is_empty())).and_then(|vendor| loadable(vendor.path));
        // A library with no name of its own, such as FlexiBLAS, may pass its calls on to MKL.
        let has_fixed_bits = (is_mkl || name == "BLAS") && is_mkl_reproducible(function("MKL_CBWR_Get"));
        let host = Host {
            // Under MKL's name, asking would also load Intel's OpenMP into the program.
            version: kernsmith_cpu::vendor_version(&Vendor { name: String::new(), path: path.clone() }),
            library: raced.map_or_else(|| name.clone(), |file| file.to_string_lossy().into_owned()),
            name,
        };
        let (threads, runtime) = (ThreadCount::of(object, function), Runtime::of(object, function));
        let pool = if let Runtime::Pool(team) = runtime { Pool::of(team, object, function) } else { None };
        Self { host, is_wide, threads, runtime, pool, has_fixed_bits, screen: OnceBox::new() }
    }
}

/// The file by which the tuner can load a library. MKL's layers do not load one by one, but the library that joins them
/// lies in the same folder.
fn loadable(path: PathBuf) -> Option<PathBuf> {
    let (file, folder) = (path.file_name()?.to_string_lossy(), path.parent()?);
    if !file.starts_with("libmkl_") || file.starts_with("libmkl_rt") {
        return Some(path);
    }
    libraries::find("libmkl_rt", &[], &[folder.to_owned()])
        .into_iter()
        .find(|whole| whole.parent().and_then(|its| its.canonicalize().ok()) == folder.canonicalize().ok())
}

/// Whether MKL's conditional numerical reproducibility is on, by `MKL_CBWR` or by `mkl_cbwr_set`. Neither has any
/// effect after MKL's first computation, so this is asked once. Linked into another library, MKL may hide its getter.
fn is_mkl_reproducible(getter: Option<Function>) -> bool {
    const BRANCH: c_int = 1;
    const BRANCH_OFF: c_int = 1;
    match getter {
        // SAFETY: this is the function's signature.
        Some(getter) => (unsafe { getter.cast::<extern "C" fn(c_int) -> c_int>() })(BRANCH) > BRANCH_OFF,
        None => kernsmith_dispatch::own_bits::is_asked_of_mkl(),
    }
}

/// Finds the width of a library's integers by what it does, since nothing in its names tells. The length that it is
/// given is 3 to a library that reads 32 bits, and negative to one that reads 64, which then touches no element.
fn probe_width(function: impl Fn(&str) -> Option<Function>) -> Option<bool> {
    const LENGTH: i64 = (-1 << 32) + 3;
    let x = [1.0, 2.0, 1.0];
    // SAFETY: these are the routines' signatures at 64 bits. At 32 bits, both processors pass and store the low half
    // in the same place.
    let sum = unsafe {
        if let Some(dot) = function("ddot_") {
            let dot: unsafe extern "C" fn(&i64, &[f64; 3], &i64, &[f64; 3], &i64) -> f64 = dot.cast();
            dot(&LENGTH, &x, &1, &x, &1)
        } else {
            let dot: unsafe extern "C" fn(i64, &[f64; 3], i64, &[f64; 3], i64) -> f64 = function("cblas_ddot")?.cast();
            dot(LENGTH, &x, 1, &x, 1)
        }
    };
    [(0.0, true), (6.0, false)].into_iter().find(|&(expected, _)| sum == expected).map(|(_, is_wide)| is_wide)
}

/// Whether this `sdot_` returns a `float`, as ours does. One that f2c translated returns a `double`.
fn returns_floats(sdot: Function) -> bool {
    // SAFETY: this is the routine's signature, as above. A `double` comes back in the same register.
    unsafe {
        let dot: unsafe extern "C" fn(&i64, &f32, &i64, &f32, &i64) -> f32 = sdot.cast();
        dot(&1, &2.0, &1, &3.0, &1) == 6.0
    }
}
