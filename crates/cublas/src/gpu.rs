//! What we keep in each of the program's CUDA contexts. None of it is ever freed, since a graph may refer to it.

use std::collections::HashMap;
use std::ffi::c_int;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Device, Failure, FailureKind, Hardware};
use kernsmith_dropin::plans::Plans;
use kernsmith_dropin::{Table, warn_once};
use kernsmith_gpu::cuda::driver::{Driver, Handle, driver};
use kernsmith_gpu::cuda::{self, Kernel, LoadedPlan, Plan};

use crate::scratch::Scratch;

const CAPTURE_STATUS_NONE: c_int = 0;
const CAPTURE_MODE_RELAXED: c_int = 2;

/// One context.
pub struct Gpu {
    driver: &'static Driver,
    pub device: Device,
    pub spec: CudaSpec,
    pub scratch: Scratch,
    kernels: Mutex<HashMap<String, Kernel>>,
}

impl Gpu {
    /// The calling thread's context, if it has one.
    pub fn current() -> Option<&'static Self> {
        // By number, since a device that is reset gets a new context under the old handle.
        static CONTEXTS: Table<u64, Option<Gpu>> = Table::new();
        let driver = driver().map_err(warn_once).ok()?;
        let (mut context, mut id) = (ptr::null_mut(), 0);
        // SAFETY: the pointers are to live values.
        let is_known = unsafe {
            (driver.cuCtxGetCurrent)(&mut context) == 0
                && !context.is_null()
                && (driver.cuCtxGetId)(context, &mut id) == 0
        };
        is_known.then(|| CONTEXTS.get_or_insert_with(&id, || Self::new(driver)))?.as_ref()
    }

    fn new(driver: &'static Driver) -> Option<Self> {
        let mut ordinal = 0;
        // SAFETY: the pointer is to a live integer.
        let found = driver.check("cuCtxGetDevice", unsafe { (driver.cuCtxGetDevice)(&mut ordinal) });
        let device = found.and_then(|()| despite_captures(driver, || cuda::describe(driver, ordinal as usize)));
        let device = device.map_err(|failure| warn_once(failure.detail)).ok()?;
        let Hardware::Cuda(spec) = device.hardware else { return None };
        Some(Self { driver, spec, scratch: Scratch::new(driver, &device), device, kernels: Mutex::default() })
    }

    /// Whether a stream is being captured, or the driver cannot say.
    pub fn is_capturing(&self, stream: Handle) -> bool {
        let mut status = CAPTURE_STATUS_NONE;
        // SAFETY: the stream is the program's, and the pointer is to a live integer.
        unsafe { (self.driver.cuStreamIsCapturing)(stream, &mut status) != 0 || status != CAPTURE_STATUS_NONE }
    }

    /// Loads a plan's kernels, each once for all the plans that share it.
    pub fn load(&self, plan: &Plan, plans: &Plans) -> Result<LoadedPlan, Failure> {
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
