//! Runs a C kernel within this process, from a shared library.

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use kernsmith_core::launcher::{Argument, GUARD_BYTES, KEPT_KERNELS, Launch, Launcher};
use kernsmith_core::{Failure, FailureKind, Recent};
use libloading::Library;
use tempfile::TempDir;

use super::KernelJob;
use super::arguments::Role;
use crate::job::Setting;
use crate::job::process::{self, surroundings};

const ALIGNMENT: usize = 64;

type Call = unsafe extern "C" fn(*const *mut c_void);

pub(super) struct Native {
    builder: Builder,
    memory: Vec<Memory>,
    /// The loaded kernel is the latest.
    built: Recent<Launch, (Call, Library)>,
}

struct Builder {
    /// The compiler and the flags that every build starts with.
    command: Vec<String>,
    is_cpp: bool,
    folder: PathBuf,
    timeout: Duration,
    builds: usize,
    scratch: TempDir,
}

struct Memory {
    initial: Vec<u8>,
    /// Holds the working copy, from `start`, where it is aligned.
    storage: Vec<u8>,
    start: usize,
    /// Where the kernel's pointer points within the working copy.
    offset: usize,
}

impl Memory {
    fn new(argument: &Argument) -> Self {
        let (initial, offset) = match argument {
            Argument::Scalar(bytes) => (bytes.clone(), 0),
            Argument::Buffer(bytes) => (bytes.clone(), GUARD_BYTES),
        };
        let storage = vec![0; initial.len() + ALIGNMENT];
        Self { initial, start: storage.as_ptr().addr().wrapping_neg() % ALIGNMENT, storage, offset }
    }

    fn working(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..][..self.initial.len()]
    }

    fn restore(&mut self) -> *mut c_void {
        let working = &mut self.storage[self.start..][..self.initial.len()];
        working.copy_from_slice(&self.initial);
        working.as_mut_ptr().wrapping_add(self.offset).cast()
    }
}

impl Native {
    pub fn new(job: &KernelJob, setting: &Setting, scratch: &Path) -> Result<Self, Failure> {
        let scratch = tempfile::tempdir_in(scratch).map_err(surroundings)?;
        let mut arguments = Vec::new();
        for (index, spec) in job.arguments.iter().enumerate() {
            arguments.push(match (&spec.role, spec.element.c_name()) {
                (Role::Buffer { .. }, _) => format!("KERNSMITH_BUFFER({index})"),
                (Role::Scalar(_), Some(name)) => format!("*({name} *)kernsmith_arguments[{index}]"),
                (Role::Scalar(_), None) => {
                    return Err(
                        FailureKind::Unsupported.because(format!("C has no {} for `{}`", spec.element, spec.name))
                    );
                }
            });
        }
        let call = format!("-DKERNSMITH_CALL={}({})", job.function, arguments.join(", "));
        // C++ refuses both faults by itself.
        let strict = ["-Werror=implicit-function-declaration", "-Werror=int-conversion"];
        let strict = if job.is_cpp { ["-x", "c++"] } else { strict };
        let command =
            [&job.compiler, "-O3", "-shared", "-fPIC", "-fvisibility=hidden", &call].into_iter().chain(strict);

        std::fs::write(scratch.path().join("call.c"), include_str!("call.c")).map_err(surroundings)?;
        let (command, is_cpp) = (command.map(str::to_owned).collect(), job.is_cpp);
        let builder =
            Builder { command, is_cpp, folder: setting.folder.clone(), timeout: setting.timeout, builds: 0, scratch };
        Ok(Self { builder, memory: Vec::new(), built: Recent::new(KEPT_KERNELS) })
    }
}

impl Builder {
    fn build(&mut self, launch: &Launch) -> Result<(Call, Library), Failure> {
        // The loader knows a library by its path, so no path is used twice.
        self.builds += 1;
        let path = self.scratch.path().join(libloading::library_filename(format!("kernel{}", self.builds)));
        let mut command = process::command(&self.command, &self.folder);
        command.arg("-include").arg(&launch.path).arg(self.scratch.path().join("call.c"));
        // The flags may name objects and libraries, which are not C++.
        command.args(["-x", "none"].into_iter().filter(|_| self.is_cpp));
        command.args(&launch.flags).arg("-lm").arg("-o").arg(&path);
        process::run(&mut command, self.timeout)?.or_fail(FailureKind::Build, "the build")?;

        let unloadable = |error: libloading::Error| {
            let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}")).unwrap_or_default();
            FailureKind::Build.because(format!("{error}{cause}"))
        };
        // SAFETY: running the user's code is the purpose, and this process is a worker that may crash.
        let library = unsafe { Library::new(&path) }.map_err(unloadable)?;
        // SAFETY: call.c gives the symbol this type, and the pointer is kept beside its library.
        let call = *unsafe { library.get::<Call>(b"kernsmith_call") }.map_err(unloadable)?;
        // Only Windows refuses while it is loaded, and there it goes with the folder.
        _ = std::fs::remove_file(path);
        Ok((call, library))
    }
}

impl Launcher for Native {
    fn open(&mut self, arguments: &[Argument]) -> Result<(), Failure> {
        self.memory = arguments.iter().map(Memory::new).collect();
        Ok(())
    }

    fn load(&mut self, launch: &Launch) -> Result<(), Failure> {
        self.built.select(launch, || self.builder.build(launch)).map(drop)
    }

    fn run(&mut self) -> Result<f64, Failure> {
        let (_, (call, _)) = self.built.latest().ok_or_else(|| FailureKind::Build.because("no kernel is loaded"))?;
        let pointers: Vec<_> = self.memory.iter_mut().map(Memory::restore).collect();
        let started = Instant::now();
        // SAFETY: there is one live, aligned pointer for each argument of the call that was compiled. What the user's
        // function does with them is the worker's risk.
        unsafe { call(pointers.as_ptr()) };
        Ok(started.elapsed().as_secs_f64() * 1e6)
    }

    fn read(&mut self, argument: usize) -> Result<Vec<u8>, Failure> {
        Ok(self.memory[argument].working().to_vec())
    }
}
