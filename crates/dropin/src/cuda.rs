//! Choosing a kernel for a GPU, and loading it into one of the host's CUDA contexts. No kernel is ever unloaded, since
//! a graph may refer to it.

use std::collections::HashMap;
use std::ffi::c_int;
use std::ptr;
use std::sync::{Mutex, OnceLock, PoisonError};

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Config, Device, Failure, FailureKind, Gemm, Hardware, Problem};
use kernsmith_gpu::cuda::driver::{Driver, Handle, driver};
use kernsmith_gpu::cuda::{self, Kernel, LoadedPlan, Plan};

use crate::plans::{Host, Plans, Question};
use crate::tally::{Origin, Reason};
use crate::{Table, warn_once};

/// `CU_STREAM_CAPTURE_STATUS_NONE`.
pub const CAPTURE_STATUS_NONE: c_int = 0;
const CAPTURE_MODE_RELAXED: c_int = 2;

/// One of the host's contexts.
pub struct Context {
    /// The driver.
    pub driver: &'static Driver,
    /// The driver's number for it. A device that is reset gets a new context under the old handle, but a new number.
    pub id: u64,
    /// Its GPU.
    pub device: Device,
    spec: CudaSpec,
    kernels: Mutex<HashMap<String, Kernel>>,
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

    fn new(driver: &'static Driver, id: u64) -> Option<Self> {
        let mut ordinal = 0;
        // SAFETY: the pointer is to a live integer.
        let found = driver.check("cuCtxGetDevice", unsafe { (driver.cuCtxGetDevice)(&mut ordinal) });
        let device = found.and_then(|()| despite_captures(driver, || cuda::describe(driver, ordinal as usize)));
        let device = device.map_err(|failure| warn_once(failure.detail)).ok()?;
        let Hardware::Cuda(spec) = device.hardware else { return None };
        Some(Self { driver, id, spec, device, kernels: Mutex::default() })
    }

    /// Whether a stream is being captured, or the driver cannot say.
    unsafe fn is_capturing(&self, stream: Handle) -> bool {
        let mut status = CAPTURE_STATUS_NONE;
        // SAFETY: the caller vouches for the stream, and the pointer is to a live integer.
        unsafe { (self.driver.cuStreamIsCapturing)(stream, &mut status) != 0 || status != CAPTURE_STATUS_NONE }
    }

    /// Loads a plan's kernels, each once for all the plans that share it.
    fn load(&self, plan: &Plan, plans: &Plans) -> Result<LoadedPlan, Failure> {
        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        plan.clone().load(|source| {
            let key = source.key();
            if let Some(kernel) = kernels.get(&key) {
                return Ok(kernel.clone());
            }
            let code = plans.binary(&key).ok_or_else(|| FailureKind::Build.because("the plan file lacks its code"))?;
            let kernel = despite_captures(self.driver, || Kernel::load(self.driver, source, code))?;
            Ok(kernels.entry(key).or_insert(kernel).clone())
        })
    }
}

/// Allocates or loads without breaking a capture that is under way on some other stream.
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
    pub gemm: Gemm,
    /// Where its configuration comes from.
    pub origin: Origin,
    /// The scratch memory of one call.
    pub scratch_bytes: usize,
    plan: Plan,
    /// Empty until a call comes outside graph capture; then `None` if the driver refused.
    loaded: OnceLock<Option<LoadedPlan>>,
}

impl Winner {
    /// Finds the kernel for a canonical product, if one beats the host's and the plans hold its code.
    pub fn choose(gemm: &Gemm, context: &Context, plans: &Plans, host: Option<&Host>) -> Result<Self, Reason> {
        let question = Question {
            problem: &Problem::Gemm(*gemm),
            device: &context.device,
            host,
            family_version: cuda::family_version,
            rules: Some(&cuda::rules(gemm, &context.spec)),
        };
        let has_code = |plan: &Plan| plan.sources().iter().all(|source| plans.binary(&source.key()).is_some());
        let prepare = |config: &Config| Plan::new(gemm, config, &context.spec).filter(has_code);
        let (plan, origin) = plans.choose(&question, prepare)?;
        Ok(Self { gemm: *gemm, origin, scratch_bytes: plan.scratch_bytes(), plan, loaded: OnceLock::new() })
    }

    /// The kernels, which are loaded on first use.
    ///
    /// # Safety
    /// The context must be current and the one that this was chosen for, and the stream one of its own.
    pub unsafe fn loaded(&self, context: &Context, plans: &Plans, stream: Handle) -> Result<&LoadedPlan, Reason> {
        // Loading a module may wait for the device, which would break a capture.
        // SAFETY: the caller's contract.
        if self.loaded.get().is_none() && unsafe { context.is_capturing(stream) } {
            return Err(Reason::Capture);
        }
        let load = || context.load(&self.plan, plans).map_err(|failure| self.refused(&failure)).ok();
        self.loaded.get_or_init(load).as_ref().ok_or(Reason::Failed)
    }

    /// Warns that the driver would not load or launch the kernel.
    pub fn refused(&self, failure: &Failure) -> Reason {
        warn_once(format_args!("cuBLAS computes {}, since our kernel failed: {}", self.gemm, failure.detail));
        Reason::Failed
    }
}
