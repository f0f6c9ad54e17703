//! The forward pass of a convolution.
//!
//! - `lowered` copies the windows of a block of places into a matrix, and multiplies that with GEMM's tiles.
//! - `depthwise` computes the convolutions in which each channel has its own filter, directly.

mod depthwise;
mod lines;
mod lowered;

use std::sync::Arc;

use kernsmith_aten::{Aten, Memory};
use kernsmith_core::problem::conv::Pass;
use kernsmith_core::{Config, ConfigError, Conv, Device, Estimate, Param, Problem, Rules, Space};

use self::depthwise::Depthwise;
use self::lowered::Lowered;
use super::gemm::family::FAMILY_VERSION;
use super::{Arguments, Kernels, Prepared, enumerated};
use crate::Servable;
use crate::device::Processor;
use crate::pool::fork_join;
use crate::pytorch::Operator;
use crate::scratch::with_scratch;

const LOWERED: &str = "conv_lowered";
const DEPTHWISE: &str = "conv_depthwise";
/// The products inside are GEMM's, so its version counts too.
const VERSION: u32 = 1000 + FAMILY_VERSION;
const FORK_US: f64 = 1.0;

pub fn family_version(family: &str) -> Option<u32> {
    [LOWERED, DEPTHWISE].contains(&family).then_some(VERSION)
}

/// A convolution that is cut into tasks, each of which writes its own results.
trait Tasks: Send + Sync {
    fn count(&self) -> usize;

    /// What each thread needs.
    fn scratch_bytes(&self) -> usize;

    /// A rough time for one task.
    fn task_us(&self) -> f64;

    /// Does a run of tasks, given the problem's operands.
    unsafe fn run(&self, tasks: std::ops::Range<usize>, arrays: &[*mut u8], scratch: *mut u8);
}

/// A prepared convolution. Any number of threads may run one at once.
pub struct Plan {
    tasks: Box<dyn Tasks>,
    threads: usize,
}

impl Plan {
    fn new(conv: &Conv, config: &Config, device: &Device) -> Option<Self> {
        let processor = Processor::of(device).filter(|_| conv.pass == Pass::Forward)?;
        let params = params(config.family(), &processor);
        let is_known = |param: &Param| config.get(&param.name).is_some_and(|value| param.values.contains(value));
        let threads = config.size("threads").filter(|_| params.iter().all(is_known))?;
        let tasks: Box<dyn Tasks> = match config.family() {
            LOWERED => Box::new(Lowered::new(conv, config.sizes(["parts", "places"])?, device)?),
            DEPTHWISE => Box::new(Depthwise::new(conv, config.size("rows")?, &processor)?),
            _ => return None,
        };
        (threads <= tasks.count()).then_some(Self { tasks, threads })
    }

    /// The threads that a call uses.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Computes the convolution.
    ///
    /// # Safety
    /// The arguments must be its operands. Nothing else may write an input or use the result meanwhile.
    pub unsafe fn run(&self, arguments: &Arguments) {
        // SAFETY: the caller's contract, and the scratch has the size that is needed.
        with_scratch(self.scratch_bytes(), |scratch| unsafe { self.run_with_scratch(arguments, scratch) });
    }

    fn time_us(&self) -> f64 {
        self.tasks.count().div_ceil(self.threads) as f64 * self.tasks.task_us() + FORK_US * (self.threads - 1) as f64
    }

    /// Each thread's part starts on its own cache line.
    fn thread_bytes(&self) -> usize {
        self.tasks.scratch_bytes().next_multiple_of(128)
    }
}

impl Servable for Plan {
    fn prepare(problem: &Problem, config: &Config, device: &Device) -> Option<Self> {
        let Problem::Conv(conv) = problem else { return None };
        Self::new(conv, config, device)
    }
}

impl Prepared for Plan {
    unsafe fn repeat(&self, arguments: &Arguments, calls: usize) {
        // SAFETY: the caller's contract.
        (0..calls).for_each(|_| unsafe { self.run(arguments) });
    }

    fn scratch_bytes(&self) -> usize {
        self.threads * self.thread_bytes()
    }

    unsafe fn run_with_scratch(&self, arguments: &Arguments, scratch: *mut u8) {
        let (count, scratch) = (self.tasks.count(), scratch.expose_provenance());
        fork_join(self.threads, |thread| {
            let own = std::ptr::with_exposed_provenance_mut(scratch + thread * self.thread_bytes());
            let [first, end] = [thread, thread + 1].map(|thread| thread * count / self.threads);
            // SAFETY: the caller's contract. No two threads have the same task or the same scratch.
            unsafe { self.tasks.run(first..end, { arguments }.arrays, own) }
        });
    }
}

fn params(family: &str, processor: &Processor) -> Vec<Param> {
    let own = match family {
        LOWERED => vec![Param::sizes("parts", lowered::PARTS), Param::sizes("places", lowered::PLACES)],
        _ => vec![Param::sizes("rows", depthwise::ROWS)],
    };
    own.into_iter().chain([Param::sizes("threads", processor.thread_counts())]).collect()
}

struct ConvRules(Conv, Device);

impl Rules for ConvRules {
    fn is_legal(&self, config: &Config) -> bool {
        Plan::new(&self.0, config, &self.1).is_some()
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        Plan::new(&self.0, config, &self.1).map(|plan| Estimate::of_time(plan.time_us()))
    }
}

impl Kernels for Conv {
    fn space(&self, device: &Device) -> Space {
        let Some(processor) = Processor::of(device) else { return Space::default() };
        let rules = Arc::new(ConvRules(*self, device.clone()));
        let family = |name| enumerated::family(name, VERSION, params(name, &processor), rules.clone());
        Space { families: [DEPTHWISE, LOWERED].into_iter().filter_map(family).collect() }
    }

    fn prepare(&self, config: &Config, device: &Device) -> Result<Box<dyn Prepared>, ConfigError> {
        let plan =
            Plan::new(self, config, device).ok_or_else(|| ConfigError(format!("{config} cannot compute {self}")))?;
        Ok(Box::new(plan))
    }

    fn pytorch_call(&self, aten: &'static Aten) -> Option<Box<dyn Prepared>> {
        let conv = *self;
        // SAFETY: an operator is given its problem's operands.
        let call = move |memory: Memory| unsafe { aten.convolve(&conv, memory) };
        kernsmith_aten::can_convolve(self).then(|| Box::new(Operator(call)) as _)
    }
}
