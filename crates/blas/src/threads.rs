//! The threads of a BLAS: whose they are, and how many it is set to use. Programs change that as they run, to make room
//! for their own.

use std::ffi::c_int;
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use kernsmith_cpu::Team;
use kernsmith_dispatch::{make_first, unnoticed};
use kernsmith_dropin::system::{Function, Object, Scope};

/// The count is the low half of whatever integer it returns.
type Getter = extern "C" fn() -> c_int;

const ABSENT: *mut () = std::ptr::dangling_mut();
const MKL_DOMAIN_BLAS: c_int = 1;
const OPENBLAS_PTHREADS: c_int = 1;
const OPENBLAS_OPENMP: c_int = 2;

/// Where a library gets its threads.
#[derive(Clone, Copy)]
pub enum Runtime {
    /// It has none that can be borrowed.
    Private,
    /// From a pool of its own.
    Pool(Team),
    /// From OpenMP. MKL's layers name no runtime, and leave that to whoever links them.
    OpenMp,
}

impl Runtime {
    /// `function` finds a name in the library's own spelling.
    pub fn of(object: &Object, function: impl Fn(&str) -> Option<Function>) -> Self {
        // SAFETY: this is the function's signature.
        let openblas = function("openblas_get_parallel").map(|kind| (unsafe { kind.cast::<Getter>() })());
        if openblas == Some(OPENBLAS_PTHREADS) {
            // SAFETY: the functions are those of such a build, which stays loaded.
            let pool = unsafe { Team::of_openblas(|name| object.function(name).map(Function::address)) };
            return pool.map_or(Self::Private, Self::Pool);
        }
        let uses_openmp = object.function("GOMP_parallel").or_else(|| function("MKL_Get_Max_Threads")).is_some();
        if uses_openmp { Self::OpenMp } else { Self::Private }
    }

    /// The threads that the library's function `target` would use for a caller in this scope.
    pub fn team(self, scope: &Scope, target: Function) -> Option<Team> {
        match self {
            Self::Private => None,
            Self::Pool(team) => Some(team),
            Self::OpenMp => {
                // The loader looks among the libraries that all can see before it looks among the library's own.
                let name = "GOMP_parallel";
                let own = || target.object()?.function(name);
                let runtime = scope.next(name).or_else(own).or_else(|| scope.near_caller(name))?.object()?;
                // SAFETY: the functions are those of one runtime, and finding it has kept it loaded.
                unsafe { Team::of_openmp(|name| runtime.function(name).map(Function::address)) }
            }
        }
    }
}

/// The OpenMP region that a call site may be in. Finding a runtime can take a look at all loaded files, and most sites
/// never need one, so each function is found when it is first wanted.
pub struct Region {
    caller: usize,
    in_parallel: AtomicPtr<()>,
    threads: AtomicPtr<()>,
}

impl Region {
    pub fn around(caller: usize) -> Self {
        Self { caller, in_parallel: AtomicPtr::new(null_mut()), threads: AtomicPtr::new(null_mut()) }
    }

    #[inline]
    pub fn is_parallel(&self) -> bool {
        self.ask(&self.in_parallel, "omp_in_parallel") != 0
    }

    pub fn threads(&self) -> u32 {
        self.ask(&self.threads, "omp_get_num_threads").max(1) as u32
    }

    /// The answer is zero if there is no runtime.
    #[inline]
    fn ask(&self, known: &AtomicPtr<()>, name: &str) -> c_int {
        let known = Some(known.load(Relaxed)).filter(|it| !it.is_null()).unwrap_or_else(|| self.find(known, name));
        // SAFETY: any other address is that of a getter.
        if known == ABSENT { 0 } else { (unsafe { transmute::<*mut (), Getter>(known) })() }
    }

    #[cold]
    #[inline(never)]
    fn find(&self, known: &AtomicPtr<()>, name: &str) -> *mut () {
        let look = || {
            let scope = Scope::of(self.caller);
            let function = scope.in_reach(name).or_else(|| scope.in_files_named("omp", name));
            let address = function.map_or(ABSENT, |function| function.address().as_ptr().cast());
            known.store(address, Relaxed);
            address
        };
        unnoticed(|| make_first(known, || Some(known.load(Relaxed)).filter(|it| !it.is_null()), look))
    }
}

/// The way to ask one library.
pub enum ThreadCount {
    /// It cannot be asked. Most such libraries have one thread, and a program that chose one expects no more.
    Unknown,
    Getter(Getter),
    /// MKL's BLAS can have a count apart from the rest of MKL's.
    MklDomain(extern "C" fn(c_int) -> c_int),
    /// BLIS has either a total, or a number of threads for each of its five loops. What is not set is -1.
    Blis(Getter, [Getter; 5]),
}

impl ThreadCount {
    /// `function` finds a name in the library's own spelling.
    pub fn of(object: &Object, function: impl Fn(&str) -> Option<Function>) -> Self {
        // SAFETY: each of the functions that this is asked for takes nothing, and returns an integer.
        let getter = |name: &str| function(name).map(|found| unsafe { found.cast::<Getter>() });
        // Built with OpenMP, OpenBLAS follows that, and its own getter lags until it computes the next call.
        let openmp = || {
            getter("openblas_get_parallel").filter(|kind| kind() == OPENBLAS_OPENMP)?;
            // SAFETY: as above.
            Some(Self::Getter(unsafe { object.function("omp_get_max_threads")?.cast() }))
        };
        // SAFETY: this is the function's signature.
        let mkl = || Some(Self::MklDomain(unsafe { function("MKL_Domain_Get_Max_Threads")?.cast() }));
        let blis = || {
            let [total, jc, pc, ic, jr, ir] = ["num_threads", "jc_nt", "pc_nt", "ic_nt", "jr_nt", "ir_nt"]
                .map(|count| getter(&format!("bli_thread_get_{count}")));
            Some(Self::Blis(total?, [jc?, pc?, ic?, jr?, ir?]))
        };
        let plain = |name| getter(name).map(Self::Getter);
        openmp()
            .or_else(|| plain("openblas_get_num_threads"))
            .or_else(|| plain("flexiblas_get_num_threads"))
            .or_else(mkl)
            .or_else(|| plain("MKL_Get_Max_Threads"))
            .or_else(blis)
            .unwrap_or(Self::Unknown)
    }

    /// The count just now.
    #[inline]
    pub fn get(&self) -> u32 {
        let count = match self {
            Self::Unknown => 1,
            Self::Getter(get) => get(),
            Self::MklDomain(get) => get(MKL_DOMAIN_BLAS),
            Self::Blis(total, ways) => {
                ways.iter().fold(1, |all: c_int, way| all.saturating_mul(way().max(1))).max(total())
            }
        };
        count.max(1) as u32
    }
}
