//! A product and a configuration, prepared so that a call takes no lock, and allocates only on a thread's first.

mod block;
mod driver;
mod results;

use std::ptr::null_mut;

use kernsmith_core::{Config, ConfigError, Device, Epilogue, Gemm, Order};

use self::block::{Corners, Extent, Packing, Tiles};
use self::driver::{Run, Whole};
use crate::device::Processor;
use crate::op::gemm::family::blocking::{Blocking, Weights};
use crate::op::gemm::family::schedule::Schedule;
use crate::op::gemm::family::starts;
use crate::scratch::{Memory, PAGE, with_scratch};

/// The arguments of one call. The pointers are to the first elements, and need only their elements' alignment.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Scales the product. If it is zero, A and B are not read.
    pub alpha: f64,
    /// Scales C. If it is zero, C is not read. Any value is right, whichever the problem named.
    pub beta: f64,
    /// A.
    pub a: *const u8,
    /// B.
    pub b: *const u8,
    /// C.
    pub c: *mut u8,
    /// The bias; not read unless the epilogue has one.
    pub bias: *const u8,
}

/// The bytes of scratch: the parts of split sums, then for each thread its packed A, packed B and staged sums.
#[derive(Clone, Copy, Debug)]
struct ScratchSizes {
    parts: usize,
    a: usize,
    b: usize,
    staged: usize,
}

impl ScratchSizes {
    fn per_thread(&self) -> usize {
        match self.a + self.b + self.staged {
            0 => 0,
            bytes => bytes + PAGE,
        }
    }

    fn total(&self, threads: usize) -> usize {
        self.parts + threads * self.per_thread()
    }
}

/// A prepared product. Any number of threads may run one at once.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Present if a call is nothing but these tiles, which is so for most small products.
    direct: Option<Tiles>,
    wholes: Vec<Whole>,
    blocking: Blocking,
    epilogue: Epilogue,
    scratch: ScratchSizes,
}

impl Plan {
    /// Prepares a row-major product, such as any canonical one. Fails if the configuration is not legal for it here.
    pub fn new(gemm: &Gemm, config: &Config, device: &Device) -> Result<Self, ConfigError> {
        Self::of(gemm, Schedule::from_config(config)?, &processor(gemm, device)?, Weights::AsStored)
    }

    fn of(gemm: &Gemm, schedule: Schedule, processor: &Processor, weights: Weights) -> Result<Self, ConfigError> {
        let blocking = Blocking::new(gemm, schedule, processor, weights)
            .map_err(|reason| ConfigError(format!("{} cannot compute {gemm}: {reason}", schedule.to_config())))?;
        let scratch = ScratchSizes {
            parts: blocking.parts_bytes(),
            a: blocking.packed_a_bytes(),
            b: blocking.packed_b_bytes(),
            staged: blocking.staged_bytes(),
        };
        let wholes = if gemm.epilogue == Epilogue::None { Whole::of_tasks(&blocking) } else { Vec::new() };
        let is_direct = wholes.len() == 1 && gemm.batch == 1 && scratch.total(1) == 0 && !schedule.swap;
        let direct = is_direct.then(|| wholes[0].tiles);
        Ok(Self { direct, wholes, blocking, epilogue: gemm.epilogue, scratch })
    }

    /// The threads that a call uses.
    pub fn threads(&self) -> usize {
        self.blocking.schedule.threads
    }

    /// Whether a call with an alpha is nothing but tiles: it takes no thread, no scratch and next to no stack.
    #[inline]
    pub fn is_direct(&self) -> bool {
        self.direct.is_some()
    }

    /// The scratch memory that a call uses.
    pub fn scratch_bytes(&self) -> usize {
        self.scratch.total(self.threads())
    }

    /// Computes the product.
    ///
    /// # Safety
    ///
    /// The pointers must be valid for the product's layouts and types. Nothing else may write an input or use C
    /// meanwhile, and C must overlap no input.
    #[inline]
    pub unsafe fn run(&self, call: &Call) {
        // SAFETY: the caller's contract.
        unsafe { self.run_in(call, None) }
    }

    /// Like [`Plan::run`], in the scratch, if one is given, which is [`Plan::scratch_bytes`] long.
    #[inline]
    pub(crate) unsafe fn run_in(&self, call: &Call, scratch: Option<*mut u8>) {
        // SAFETY: the caller's contract.
        unsafe {
            match &self.direct {
                Some(tiles) if call.alpha != 0.0 => {
                    tiles.run(Corners { a: call.a, b: call.b, c: call.c }, call.alpha, call.beta);
                }
                _ => self.drive(call, scratch),
            }
        }
    }

    unsafe fn drive(&self, call: &Call, scratch: Option<*mut u8>) {
        let threads = self.threads();
        let Blocking { shape, schedule, .. } = &self.blocking;
        if shape.m == 0 || shape.n == 0 || shape.batch == 0 {
            return;
        }
        let call = if schedule.swap { Call { a: call.b, b: call.a, ..*call } } else { *call };
        let run = |scratch| Run { plan: self, call, scratch };
        // SAFETY: the caller's contract, and the scratch has room for this many threads.
        unsafe {
            match (scratch, self.scratch.total(threads)) {
                _ if call.alpha == 0.0 || shape.k == 0 => run(null_mut()).scale(call.beta),
                (Some(scratch), _) => run(scratch).all(threads),
                (None, 0) => run(null_mut()).all(threads),
                (None, bytes) => with_scratch(bytes, |scratch| run(scratch).all(threads)),
            }
        }
    }

    /// Applies only the epilogue, to a C that a vendor's library has computed.
    pub(crate) unsafe fn run_epilogue(&self, call: &Call) {
        // SAFETY: the caller's contract, as for `run`.
        unsafe { Run { plan: self, call: *call, scratch: null_mut() }.scale(1.0) }
    }
}

/// The processor that will run a product, once both have been checked.
fn processor(gemm: &Gemm, device: &Device) -> Result<Processor, ConfigError> {
    gemm.validate().map_err(|error| ConfigError(error.to_string()))?;
    if gemm.order != Order::Row {
        return Err(ConfigError(format!("{gemm} is not row-major; prepare its canonical form")));
    }
    let processor = Processor::of(device).filter(|processor| processor.isa.is_available());
    processor.ok_or_else(|| ConfigError(format!("{} is not this machine's processor", device.model)))
}

/// A prepared product with its own copy of B, packed once. Every matrix of a batch uses that one B.
pub struct PackedPlan {
    plan: Plan,
    panels: Memory,
}

impl PackedPlan {
    /// Prepares a product of either order, with the schedule that should suit a B that costs nothing to pack.
    ///
    /// # Safety
    ///
    /// `b` must be valid for one matrix of the product's B.
    pub unsafe fn new(gemm: &Gemm, device: &Device, b: *const u8) -> Result<Self, ConfigError> {
        // The row-major twin has A and B exchanged, and a swapped schedule exchanges them again.
        let swap = gemm.order == Order::Col;
        let gemm = &if swap { gemm.twin() } else { *gemm };
        let processor = processor(gemm, device)?;
        let best = starts::ranked(gemm, &processor, Weights::Packed).into_iter().find(|schedule| schedule.swap == swap);
        let best = best.ok_or_else(|| ConfigError(format!("no kernel can compute {gemm}")))?;
        let plan = Plan::of(gemm, best, &processor, Weights::Packed)?;
        let Blocking { shape, width, .. } = &plan.blocking;
        let mut panels = Memory::new(shape.n.next_multiple_of(*width) * shape.k * shape.sum_bytes());
        let packing = Packing::of_b(&plan.blocking, Extent { rows: shape.m, columns: shape.n, depth: shape.k });
        // SAFETY: the caller vouches for B, and `panels` has room for whole panels of every row.
        unsafe { packing.run(b, panels.as_mut_ptr()) };
        Ok(Self { plan, panels })
    }

    /// Computes the product. The call's `b` is not read.
    ///
    /// # Safety
    ///
    /// As for [`Plan::run`].
    #[inline]
    pub unsafe fn run(&self, call: &Call) {
        let panels = self.panels.as_ptr();
        let (a, b) = if self.plan.blocking.schedule.swap { (panels, call.a) } else { (call.a, panels) };
        // SAFETY: the caller's contract, and the panels are those that the plan reads.
        unsafe { self.plan.run(&Call { a, b, ..*call }) }
    }
}
