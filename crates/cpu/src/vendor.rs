//! Vendors' BLAS libraries: finding one, loading it, and the ways in which it can be called.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::path::{Path, PathBuf};

use kernsmith_core::{Config, Failure, FailureKind, Vendor, libraries};
use libloading::Library;

use crate::device::Processor;
use crate::system;

const OPENBLAS: &str = "OpenBLAS";
const MKL: &str = "MKL";
const BLIS: &str = "BLIS";
const ACCELERATE: &str = "Accelerate";
const PYTORCH_FILE: &str = "libtorch_cpu";
/// The family of every vendor's configurations.
const FAMILY: &str = "vendor";

/// The libraries on this machine, without loading them: Accelerate, OpenBLAS, MKL and BLIS, each once at most.
pub fn vendors() -> Vec<Vendor> {
    let oneapi = std::env::var_os("MKLROOT").map_or_else(|| "/opt/intel/oneapi/mkl/latest".into(), PathBuf::from);
    let wheels = ["scipy_openblas32/lib", "scipy_openblas64/lib", "numpy.libs", "scipy.libs"];
    // PyPI's OpenBLAS is years newer than a distribution's.
    let openblas = ["libscipy_openblas", "libscipy_openblas64_", "libopenblas", "libopenblas64_"];
    let first = |name: &str, stems: &[&str], packages: &[&str], elsewhere: &[PathBuf]| {
        let path = stems.iter().find_map(|stem| libraries::find(stem, packages, elsewhere).into_iter().next())?;
        Some(Vendor { name: name.into(), path })
    };
    let found = [
        system::ACCELERATE.map(|path| Vendor { name: ACCELERATE.into(), path: path.into() }),
        first(OPENBLAS, &openblas, &wheels, &[]),
        first(MKL, &["libmkl_rt"], &[], &[oneapi.join("lib")]),
        first(BLIS, &["libblis-mt", "libblis"], &[], &[]),
    ];
    found.into_iter().flatten().collect()
}

/// The MKL that PyTorch carries or is linked with, if this machine has PyTorch.
pub fn pytorch() -> Option<Vendor> {
    vendor_at(libraries::find(PYTORCH_FILE, &["torch/lib"], &[]).first()?)
}

/// The library in this file, if it is named like a BLAS for the CPU, or like a shared library that may have one inside.
pub fn vendor_at(path: &Path) -> Option<Vendor> {
    // Debian's `libblas.so.3` is a link into a folder that is named for the real library.
    let real = path.canonicalize().ok().filter(|real| real.is_file())?;
    let lower = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let (file, folder) = (lower(&real), real.parent().map(lower).unwrap_or_default());
    let has = |words: &[&str]| words.iter().any(|word| file.contains(word));
    let named_in =
        |text: &str| [OPENBLAS, MKL, BLIS].into_iter().find(|name| text.contains(&name.to_ascii_lowercase()));
    let name = if has(&["cublas", "clblas", "cudnn"]) {
        return None;
    } else if has(&["blas", "mkl", "blis", "lapack"]) {
        named_in(&file).or_else(|| named_in(&folder)).unwrap_or(if has(&["lapack"]) { "LAPACK" } else { "BLAS" })
    } else if has(&[PYTORCH_FILE]) && cfg!(target_arch = "x86_64") {
        MKL
    } else {
        file.split_once(".so")?.0
    };
    Some(Vendor { name: name.into(), path: path.to_owned() })
}

/// Loads a library, and returns the version that a race against it records.
pub fn vendor_version(vendor: &Vendor) -> Option<String> {
    Some(Blas::load(vendor).ok()?.version_or_unknown())
}

/// A loaded library. It is never unloaded, since its threads may outlive any call.
pub(crate) struct Blas {
    library: &'static Library,
    /// What a build puts before and after every name, so that several can share a process.
    prefix: &'static str,
    suffix: &'static str,
    /// The threads that it uses unless it is told otherwise.
    default_threads: usize,
    is_accelerate: bool,
}

impl Blas {
    pub fn load(vendor: &Vendor) -> Result<Self, Failure> {
        // SAFETY: loading runs the library's initialisers, which is what the user asked for by having it raced.
        let open = |path: &Path| unsafe { Library::new(path) }.map(|library| &*Box::leak(Box::new(library)));
        // MKL asks for its OpenMP library by name alone, and pip's copy is on no search path.
        if vendor.name == MKL {
            let _ = open(&vendor.path.with_file_name("libiomp5.so"));
        }
        let unusable = |why: String| FailureKind::Build.because(format!("{}: {why}", vendor.path.display()));
        let library = open(&vendor.path).map_err(|error| {
            unusable(std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string))
        })?;
        let spellings = [("", ""), ("scipy_", ""), ("scipy_", "64_"), ("", "64_")];
        let is_accelerate = vendor.name == ACCELERATE;
        // Accelerate uses every core, and does not say so.
        let default_threads = if is_accelerate { usize::MAX } else { 1 };
        let build = |(prefix, suffix)| Self { library, prefix, suffix, default_threads, is_accelerate };
        let mut builds = spellings.into_iter().map(build);
        let blas = builds.find(|blas| ["cblas_sgemm", "sgemm_", "dgemm_"].iter().any(|name| blas.has(name)));
        let blas = blas.ok_or_else(|| unusable("it has no cblas_sgemm, sgemm_ or dgemm_".into()))?;

        let getters = ["openblas_get_num_threads", "MKL_Get_Max_Threads", "bli_thread_get_num_threads"];
        let getter = getters.into_iter().find_map(|name| blas.function::<unsafe extern "C" fn() -> c_int>(name));
        // SAFETY: each takes nothing, and returns an integer whose low half is the count.
        let default_threads = getter.map_or(default_threads, |getter| unsafe { getter() }.max(1) as usize);
        Ok(Self { default_threads, ..blas })
    }

    /// A function, which the caller may only call if `F` is its type.
    pub fn function<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: `F` is always an unsafe function pointer, and the library is never unloaded.
        unsafe { self.library.get::<F>(format!("{}{name}{}", self.prefix, self.suffix).as_bytes()) }.ok().map(|f| *f)
    }

    pub fn has(&self, name: &str) -> bool {
        self.function::<unsafe extern "C" fn()>(name).is_some()
    }

    pub fn has_wide_integers(&self) -> bool {
        self.suffix == "64_" || self.version().is_some_and(|version| version.contains("USE64BITINT"))
    }

    pub fn version_or_unknown(&self) -> String {
        self.version().unwrap_or_else(|| "unknown".into())
    }

    fn version(&self) -> Option<String> {
        if self.is_accelerate {
            return system::macos_version().map(|version| format!("{ACCELERATE} of macOS {version}"));
        }
        type Text = unsafe extern "C" fn() -> *const c_char;
        // SAFETY: these are the functions' documented types, and their strings are terminated.
        unsafe {
            let text = |text| CStr::from_ptr(text).to_string_lossy().split_whitespace().collect::<Vec<_>>().join(" ");
            if let Some(config) = self.function::<Text>("openblas_get_config") {
                return Some(text(config()));
            }
            if let Some(write) = self.function::<unsafe extern "C" fn(*mut c_char, c_int)>("MKL_Get_Version_String") {
                let mut buffer = [0; 256];
                write(buffer.as_mut_ptr(), 255);
                return Some(text(buffer.as_ptr()).replace("Intel(R) oneAPI Math Kernel Library Version", MKL));
            }
            let version = text(self.function::<Text>("bli_info_get_version_str")?());
            let id = self.function::<unsafe extern "C" fn() -> c_int>("bli_arch_query_id");
            let name = self.function::<unsafe extern "C" fn(c_int) -> *const c_char>("bli_arch_string");
            let kernels = id.zip(name).map(|(id, name)| text(name(id()))).unwrap_or_default();
            Some(format!("{BLIS} {version} {kernels}").trim_end().to_owned())
        }
    }

    /// A function that sets the thread count. BLIS's takes 64 bits; the others read the low half. Inside PyTorch, MKL
    /// has only the one for the calling thread.
    fn thread_setter(&self) -> Option<unsafe extern "C" fn(i64)> {
        let names = [
            "openblas_set_num_threads",
            "MKL_Set_Num_Threads",
            "MKL_Set_Num_Threads_Local",
            "bli_thread_set_num_threads",
        ];
        names.into_iter().find_map(|name| self.function(name))
    }

    /// Accelerate has no thread count, but since macOS 15 this function keeps it to one thread if it is given 1.
    fn single_thread_switch(&self) -> Option<unsafe extern "C" fn(c_uint) -> c_int> {
        self.function("BLASSetThreading")
    }

    /// Each of these routines at each thread count, with the first at the default count first.
    pub fn configs(&self, calls: &[&str], processor: &Processor) -> Vec<Config> {
        let default = self.default_threads.min(processor.threads);
        let mut counts = vec![default];
        if self.thread_setter().is_some() {
            let others = processor.thread_counts().into_iter().rev().filter(|&count| count != default);
            counts.extend(others.filter(|&count| count.is_power_of_two() || count == processor.threads));
        } else if self.single_thread_switch().is_some() && default > 1 {
            counts.push(1);
        }
        let config = |call: &str, count| Config::new(FAMILY).with("call", call).with("threads", count as i64);
        calls.iter().flat_map(|call| counts.iter().map(move |&count| config(call, count))).collect()
    }

    /// Sets the library up as a configuration says, and returns the name of the routine to call.
    pub fn select<'a>(&self, config: &'a Config) -> Option<&'a str> {
        let threads = config.size("threads").filter(|&threads| threads > 0)?;
        if let Some(set) = self.thread_setter() {
            // SAFETY: it takes a positive count.
            unsafe { set(threads as i64) };
        } else if let Some(switch) = self.single_thread_switch() {
            // SAFETY: it takes 0 or 1.
            unsafe { switch((threads == 1).into()) };
        }
        config.text("call")
    }
}
