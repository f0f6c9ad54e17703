//! A prepared call of level 3, real or complex. Its [`Driver`] does the arithmetic.

use std::hint::black_box;

use kernsmith_core::{Config, ConfigError, DType, Device, Problem};

use crate::Servable;
use crate::matrix::{Real, Scratch, Tiling, Worker};
use crate::op::{Arguments, Prepared, complex};

/// The arguments of one call.
#[derive(Clone, Copy, Debug)]
pub struct Level3Call {
    /// Alpha's real and imaginary parts. If it is zero, A is not read.
    pub alpha: [f64; 2],
    /// Beta's. If it is zero, C is not read.
    pub beta: [f64; 2],
    /// A, B and C. One that the routine does not take is not read. A triangular routine's result replaces B.
    pub arrays: [*mut u8; 3],
}

/// A routine's arithmetic in one type. Both methods need the operands of its problem.
pub(crate) trait Compute<T: Real> {
    unsafe fn is_regular(&self, call: &Level3Call) -> bool;

    /// The worker's scratch must have the size that the driver asked for.
    unsafe fn compute(&self, worker: Worker<T>, call: &Level3Call);
}

/// A problem, and how its threads share it.
pub(crate) trait Driver: Compute<f32> + Compute<f64> + Send + Sync {
    fn scratch(&self) -> Scratch;

    /// A trial's alpha and beta as complex numbers.
    fn widened(&self, [alpha, beta]: [f64; 2]) -> [[f64; 2]; 2] {
        [[alpha, 0.0], [beta, 0.0]]
    }
}

/// A prepared routine of level 3. Any number of threads may run one at once.
pub struct Level3Plan {
    driver: Box<dyn Driver>,
    is_double: bool,
    tiling: Tiling,
    scratch: Scratch,
}

impl Level3Plan {
    /// Fails if the configuration is not legal here, or the driver is not to be had with its tiling.
    pub(crate) fn new<D: Driver + 'static>(
        config: &Config,
        device: &Device,
        dtype: DType,
        driver: impl FnOnce(Tiling) -> Result<D, ConfigError>,
    ) -> Result<Self, ConfigError> {
        let tiling = Tiling::for_device(config, device, dtype)?;
        let driver = Box::new(driver(tiling)?);
        Ok(Self { scratch: driver.scratch(), driver, is_double: dtype == DType::F64, tiling })
    }

    /// The threads that a call uses.
    pub fn threads(&self) -> usize {
        self.tiling.threads
    }

    /// Whether a call has no zero, infinity or NaN on the diagonal of a triangle. Libraries differ in what they make of those.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub unsafe fn is_regular(&self, call: &Level3Call) -> bool {
        // SAFETY: the caller's contract, and A is read only if there is an alpha.
        unsafe {
            match self.is_double {
                _ if call.alpha == [0.0; 2] => true,
                true => Compute::<f64>::is_regular(&*self.driver, call),
                false => Compute::<f32>::is_regular(&*self.driver, call),
            }
        }
    }

    /// Computes the call.
    ///
    /// # Safety
    /// The pointers must be valid for the call's layouts and type. Nothing else may write an input or use the result
    /// meanwhile, and the result must overlap no input.
    pub unsafe fn run(&self, call: &Level3Call) {
        // SAFETY: the caller's contract.
        unsafe { self.run_in(call, None) }
    }

    /// The same in the scratch, if one is given.
    unsafe fn run_in(&self, call: &Level3Call, scratch: Option<*mut u8>) {
        // SAFETY: the caller's contract, and the scratch was sized for the call.
        unsafe {
            match self.is_double {
                true => self.scratch.lend::<f64>(&self.tiling, scratch, |it| Compute::compute(&*self.driver, it, call)),
                false => {
                    self.scratch.lend::<f32>(&self.tiling, scratch, |it| Compute::compute(&*self.driver, it, call))
                }
            }
        }
    }

    fn call_of(&self, Arguments { arrays, scalars }: &Arguments) -> Level3Call {
        let [alpha, beta] = self.driver.widened([scalars[0], scalars[1]]);
        Level3Call { alpha, beta, arrays: [arrays[0], arrays[1], arrays[2]] }
    }
}

impl Servable for Level3Plan {
    fn prepare(problem: &Problem, config: &Config, device: &Device) -> Option<Self> {
        match problem {
            Problem::Level3(call) => super::plan(call, config, device).ok(),
            Problem::Complex(call) => complex::plan(call, config, device).ok(),
            _ => None,
        }
    }
}

impl Prepared for Level3Plan {
    unsafe fn repeat(&self, arguments: &Arguments, calls: usize) {
        let call = self.call_of(arguments);
        // SAFETY: the caller's contract. The check is part of what a program pays for.
        (0..calls).for_each(|_| unsafe {
            black_box(self.is_regular(&call));
            self.run(black_box(&call));
        });
    }

    fn scratch_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run_with_scratch(&self, arguments: &Arguments, scratch: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe { self.run_in(&self.call_of(arguments), Some(scratch)) }
    }
}
