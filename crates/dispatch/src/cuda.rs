//! Choosing a kernel for a GPU, and loading it into one of the host's CUDA contexts. No kernel is ever unloaded, since
//! a graph may refer to it.

use std::collections::HashMap;
use std::ffi::c_int;
use std::ptr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Device, Failure, FailureKind, Hardware, Problem};
use kernsmith_gpu::cuda::driver::{Driver, Handle, driver, is_green};
use kernsmith_gpu::cuda::{self, LoadedPlan, Program};
use kernsmith_gpu::{Plan, Source};

use crate::{Host, Origin, Plans, Question, Reason, Table, warn_once};

const CAPTURE_MODE_RELAXED: c_int = 2;
const EXEC_AFFINITY_SM_COUNT: c_int = 0;

/// One of the host's contexts.
pub struct Context {
    /// The driver.
    pub driver: &'static Driver,
    /// The driver's number for it. A device that is reset gets a new context under the old handle, but a new number.
    pub id: u64,
    /// Its GPU.
    pub device: Device,
    spec: CudaSpec,
    /// By their binaries' keys.
    programs: Mutex<HashMap<String, Arc<Program>>>,
}

impl Context {
    /// The calling thread's context, if it has one.
    pub fn current() -> Option<&'static Self> {
        static CONTEXTS: Table<u64, Option<Context>> = Table::new();
        let driver = driver().map_err(warn_once).ok()?;
        let (mut context, mut id) = (ptr::null_mut(), 0);
        // SAFETY: the pointers are to live values.
        let is_known = unsafe {
            (driver.cuCtxGetCurrent)(&mut context) == 0
                && !context.is_null()
                && (driver.cuCtxGetId)(context, &mut id) == 0
        };
        is_known.then(|| CONTEXTS.get_or_insert_with(&id, || Self::new(driver, id)))?.as_ref()
    }

    /// The same for a thread that may not have used its GPU yet. It then gets the primary context, as the runtime would
    /// give it.
    pub fn current_or_primary(ordinal: c_int) -> Option<&'static Self> {
        Self::current().or_else(|| {
            let (driver, mut device, mut context) = (driver().ok()?, 0, ptr::null_mut());
            // SAFETY: the pointers are to live values. The host keeps that context for the rest of the process.
            let is_bound = unsafe {
                (driver.cuDeviceGet)(&mut device, ordinal) == 0
                    && (driver.cuDevicePrimaryCtxRetain)(&mut context, device) == 0
                    && (driver.cuCtxSetCurrent)(context) == 0
            };
            is_bound.then(Self::current)?
        })
    }

    fn new(driver: &'static Driver, id: u64) -> Option<Self> {
        let mut ordinal = 0;
        // SAFETY: the pointer is to a live integer.
        let found = driver.check("cuCtxGetDevice", unsafe { (driver.cuCtxGetDevice)(&mut ordinal) });
        let device = found.and_then(|()| despite_captures(driver, || cuda::describe(driver, ordinal as usize)));
        let mut device = device.map_err(|failure| warn_once(failure.detail)).ok()?;
        let Hardware::Cuda(spec) = device.hardware else { return None };
        let mut affinity = [0; 2];
        // Under MPS, a context can be made with a share of the GPU. What was measured on the whole is then stale.
        // SAFETY: the pointer is to the two integers of a `CUexecAffinityParam`.
        let has_affinity = unsafe { (driver.cuCtxGetExecAffinity)(&mut affinity, EXEC_AFFINITY_SM_COUNT) } == 0;
        if has_affinity && (1..spec.multiprocessors).contains(&(affinity[1] as usize)) {
            device.software += &format!(" on {} multiprocessors", affinity[1]);
        }
        Some(Self { driver, id, spec, device, programs: Mutex::default() })
    }

    /// Loads a source's binary, once for all the plans that share it.
    fn load(&self, source: &Source, plans: &Plans) -> Result<Arc<Program>, Failure> {
        let key = source.key(self.spec.capability);
        let mut programs = self.programs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(program) = programs.get(&key) {
            return Ok(program.clone());
        }
        let code = plans.binary(&key).ok_or_else(|| FailureKind::Build.because("the plan file lacks its code"))?;
        let code = code.inflate().map_err(|_| FailureKind::Build.because("its code in the plan file is damaged"))?;
        let program = despite_captures(self.driver, || Program::load(self.driver, source, &self.spec, &code))?;
        Ok(programs.entry(key).or_insert(Arc::new(program)).clone())
    }
}

/// Allocates or loads without breaking a capture that is under way.
pub fn despite_captures<T>(driver: &Driver, work: impl FnOnce() -> T) -> T {
    let mut mode = CAPTURE_MODE_RELAXED;
    // SAFETY: the pointer is to a live integer. The second exchange puts back what the first took.
    let mut exchange = || unsafe { (driver.cuThreadExchangeStreamCaptureMode)(&mut mode) };
    exchange();
    let result = work();
    exchange();
    result
}

/// Our kernel for one problem in one context.
pub struct Winner {
    /// The canonical problem.
    pub problem: Problem,
    /// Where its configuration comes from.
    pub origin: Origin,
    /// Its launches and scratch.
    pub plan: Plan,
    /// Empty until the first call; then `None` if the driver refused.
    loaded: OnceLock<Option<LoadedPlan>>,
}

impl Winner {
    /// Finds the kernel for a canonical problem, if one beats the host's and the plans hold its code.
    pub fn choose(problem: &Problem, context: &Context, plans: &Plans, host: Option<&Host>) -> Result<Self, Reason> {
        let problem = plans.tuned_for(problem, &context.device).unwrap_or(problem);
        let rules = kernsmith_gpu::rules(problem, &context.device.hardware);
        let question = Question {
            problem,
            device: &context.device,
            host,
            family_version: &cuda::family_version,
            rules: rules.as_deref(),
        };
        let has_code = |source: &Source| plans.has_binary(&source.key(context.spec.capability));
        let (plan, origin) = plans.choose(&question, |config| {
            kernsmith_gpu::plan(problem, config, &context.device.hardware).filter(|it| it.sources.iter().all(has_code))
        })?;
        Ok(Self { problem: problem.clone(), origin, plan, loaded: OnceLock::new() })
    }

    /// The kernels, which are loaded on first use, even under graph capture.
    ///
    /// # Safety
    /// The context must be current and the one that this was chosen for, and the stream one of its own.
    pub unsafe fn loaded(&self, context: &Context, plans: &Plans, stream: Handle) -> Result<&LoadedPlan, Reason> {
        // SAFETY: the caller's contract.
        if unsafe { is_green(stream) } {
            warn_once("the plans were measured on the whole GPU, so the vendor computes the calls of a green context");
            return Err(Reason::Stale);
        }
        let load = || LoadedPlan::new(&self.plan, |source| context.load(source, plans));
        let loaded = self.loaded.get_or_init(|| load().map_err(|failure| self.refused(&failure)).ok());
        loaded.as_ref().ok_or(Reason::Failed)
    }

    /// Warns that the driver would not load or launch the kernel.
    pub fn refused(&self, failure: &Failure) -> Reason {
        let problem = &self.problem;
        warn_once(format_args!("the vendor computes {problem}, since our kernel failed: {}", failure.detail));
        Reason::Failed
    }
}
