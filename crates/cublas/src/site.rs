//! A place in the program that calls cuBLAS, and the cuBLAS that it means. One process can hold several versions.

use std::ffi::c_int;
use std::path::Path;

use kernsmith_dispatch::{Host, Table, warn_once};
use kernsmith_dropin::system::{Frame, Function, Next, Object, Scope, Sites, contain};
use kernsmith_dropin::tally::{Caller, Counter};

use crate::serve::serve;
use crate::types::{STATUS_NOT_INITIALIZED, Unsupported};
use crate::{gemm, handle, lt, own_bits, vector};

const TOO_OLD: Unsupported = "this version of cuBLAS";

/// What an exported function does.
pub enum Routine {
    Gemm(gemm::Signature),
    Vector(vector::Signature),
    LtMatmul,
    /// It computes nothing, but tells whether the program forbids split-K.
    LtHeuristic,
    /// Something that we have no kernel for, and why.
    Counted(Unsupported),
}

pub struct Site {
    name: &'static str,
    /// cuBLAS's own function.
    target: Function,
    /// Absent where a call should pass unseen.
    library: Option<Library>,
}

/// One loaded cuBLAS or cuBLASLt.
pub struct Library {
    pub host: Host,
    handles: Option<handle::Getters>,
    descriptors: Option<lt::Getters>,
}

/// Serves or forwards one call.
///
/// # Safety
/// The frame must hold a call that is valid for the cuBLAS function of this name, which `routine` must describe.
pub unsafe fn enter(name: &'static str, routine: &Routine, frame: &Frame) -> Next {
    static SITES: Sites<Site> = Sites::new();
    let site = SITES.get(name.as_ptr().addr(), frame.caller, || Site::find(name, frame.caller));
    let forward = Some(site.target);
    let Some(library) = &site.library else { return forward };
    contain(forward, || {
        let (handles, descriptors) =
            (library.handles.as_ref().ok_or(TOO_OLD), library.descriptors.as_ref().ok_or(TOO_OLD));
        let (arguments, host) = (frame.arguments(), &library.host);
        // SAFETY: the caller's contract.
        let outcome = unsafe {
            match routine {
                Routine::Gemm(signature) => handles.and_then(|it| serve(&signature.read(arguments, it)?, host)),
                Routine::Vector(signature) => handles.and_then(|it| serve(&signature.read(arguments, it)?, host)),
                Routine::LtMatmul => descriptors.and_then(|it| lt::serve_matmul(arguments, it, host)),
                Routine::LtHeuristic => {
                    return descriptors.map_or(forward, |it| own_bits::watch_heuristic(frame, site.target, it));
                }
                Routine::Counted(why) => Err(*why),
            }
        };
        let is_served = outcome.inspect_err(|why| site.count_unsupported(why, library)).unwrap_or(false);
        if is_served { None } else { forward }
    })
}

impl PartialEq for Site {
    fn eq(&self, other: &Self) -> bool {
        (self.target, self.library.is_some()) == (other.target, other.library.is_some())
    }
}

impl Site {
    fn find(name: &'static str, caller: usize) -> Self {
        let scope = Scope::of(caller);
        // Callers ask for cuBLAS's symbols by major version, so their own dependency wins over a global one.
        let Some(target) = scope.near_caller(name).or_else(|| scope.next(name)).or_else(|| scope.anywhere(name)) else {
            warn_once(format_args!("{name} was called, but cuBLAS is not loaded"));
            return Self { name, target: Function::returning(not_initialised), library: None };
        };
        // What cuBLAS calls of itself has already been counted and decided.
        let file = scope.caller().and_then(Path::file_name).unwrap_or_default();
        let is_nested = file.as_encoded_bytes().starts_with(b"libcublas");
        Self { name, target, library: target.object().filter(|_| !is_nested).map(|object| Library::new(&object)) }
    }

    fn count_unsupported(&self, why: Unsupported, library: &Library) {
        static COUNTERS: Table<(usize, usize), Counter> = Table::new();
        let source = Caller { library: &library.host.library, ..Caller::default() };
        let key = (std::ptr::from_ref(self).addr(), why.as_ptr().addr());
        COUNTERS.get_or_insert_with(&key, || source.unsupported(self.name, why)).add();
    }
}

extern "C" fn not_initialised() -> c_int {
    STATUS_NOT_INITIALIZED
}

impl Library {
    fn new(object: &Object) -> Self {
        // SAFETY: this is the function's signature. Unlike cuBLAS's own, it needs no handle.
        let version =
            object.function("cublasLtGetVersion").map(|get| unsafe { get.cast::<extern "C" fn() -> usize>() }());
        let path = std::path::absolute(object.path()).unwrap_or_default();
        let vendor = kernsmith_gpu::cuda::vendor_at(&path).filter(|vendor| vendor.path.is_file());
        let name = "cuBLAS".to_owned();
        let host = Host {
            version: version.map(|version| format!("{}.{}.{}", version / 10000, version / 100 % 100, version % 100)),
            library: vendor.map_or_else(|| name.clone(), |vendor| vendor.path.to_string_lossy().into_owned()),
            name,
        };
        Self { host, handles: handle::Getters::new(object), descriptors: lt::Getters::new(object) }
    }
}
