//! Products of two int8 matrices, with exact int32 sums. The CPU has no kernels for the other quantised products.

use std::ptr;
use std::sync::Arc;

use kernsmith_aten::{Aten, Memory};
use kernsmith_core::problem::Quantized;
use kernsmith_core::problem::quantized::Factors;
use kernsmith_core::{Config, ConfigError, Device, Estimate, Param, Problem, Rules, Space};
use kernsmith_tiles::{Int8Block, Int8Kernel};

use super::{Arguments, Kernels, Prepared, enumerated};
use crate::Servable;
use crate::device::Processor;
use crate::pool::fork_join;
use crate::pytorch::Operator;
use crate::scratch::with_scratch;

const FAMILY: &str = "int8";
const VERSION: u32 = 1;
/// The rows of a packed block of A. With VNNI's row of zeros they fill whole tiles.
const ROWS: [usize; 5] = [31, 63, 127, 255, 511];
const DEPTHS: [usize; 4] = [1024, 2048, 4096, 8192];
const CYCLES_PER_US: f64 = 2500.0;
const FORK_US: f64 = 1.0;

pub fn family_version(family: &str) -> Option<u32> {
    (family == FAMILY).then_some(VERSION)
}

/// A prepared product. Any number of threads may run one at once.
pub struct Plan {
    product: Quantized,
    kernel: Int8Kernel,
    /// The rows and the depth of a block of A.
    block: [usize; 2],
    /// The threads that share the rows of A, and those that share the rows of B.
    shares: [usize; 2],
}

fn params(processor: &Processor) -> Vec<Param> {
    let kernels = Vec::from_iter(Int8Kernel::available(processor.isa).iter().map(|kernel| kernel.name));
    vec![
        Param::choices("isa", &kernels),
        Param::sizes("mc", ROWS),
        Param::sizes("kc", DEPTHS),
        Param::sizes("threads", processor.thread_counts()),
        Param::sizes("threads_m", processor.thread_counts()),
    ]
}

impl Plan {
    fn new(product: &Quantized, config: &Config, processor: &Processor) -> Option<Self> {
        let is_known = |param: &Param| config.get(&param.name).is_some_and(|value| param.values.contains(value));
        let [mc, kc, threads, down] = config.sizes(["mc", "kc", "threads", "threads_m"])?;
        let is_named = |kernel: &Int8Kernel| config.text("isa") == Some(kernel.name);
        let kernel = Int8Kernel::available(processor.isa).into_iter().find(is_named)?;
        let is_legal = product.factors == Factors::Int8
            && params(processor).iter().all(is_known)
            && threads.is_multiple_of(down)
            && down <= product.m
            && threads / down <= product.n.div_ceil(kernel.columns);
        // Of the blocks that hold everything, only the smallest counts.
        let rows = || product.m.div_ceil(down);
        let is_distinct = || (mc == ROWS[0] || mc / 2 < rows()) && (kc == DEPTHS[0] || kc / 2 < product.k);
        (is_legal && is_distinct()).then(|| {
            let depth = product.k.div_ceil(product.k.div_ceil(kc)).next_multiple_of(64);
            Self { product: *product, kernel, block: [mc.min(rows()), depth], shares: [down, threads / down] }
        })
    }

    /// The threads that a call uses.
    pub fn threads(&self) -> usize {
        self.shares[0] * self.shares[1]
    }

    /// Computes the product.
    ///
    /// # Safety
    /// The arguments must be its operands. Nothing else may write an input or use the result meanwhile.
    pub unsafe fn run(&self, arguments: &Arguments) {
        // SAFETY: the caller's contract, and the scratch has the size that is needed.
        with_scratch(self.scratch_bytes(), |scratch| unsafe { self.run_with_scratch(arguments, scratch) });
    }

    /// The part of the product that is one thread's.
    unsafe fn run_share(&self, thread: usize, arrays: &[*mut u8], scratch: *mut u8) {
        let (Quantized { m, n, k, .. }, [down, across], [rows, depth]) = (self.product, self.shares, self.block);
        let strips = n.div_ceil(self.kernel.columns);
        let [first, end] = [0, 1].map(|end| (thread / across + end) * m / down);
        let [left, right] = [0, 1].map(|end| ((thread % across + end) * strips / across * self.kernel.columns).min(n));
        for (top, at) in (first..end).step_by(rows).flat_map(|top| (0..k).step_by(depth).map(move |at| (top, at))) {
            // SAFETY: the caller's contract, and the block lies within the operands.
            unsafe {
                (self.kernel.multiply)(&Int8Block {
                    inputs: [(0, top), (1, left)].map(|(side, row)| arrays[side].add(row * k + at).cast_const().cast()),
                    input_pitch: k,
                    c: arrays[2].cast::<i32>().add(top * n + left),
                    c_pitch: n,
                    sizes: [rows.min(end - top), right - left, depth.min(k - at)],
                    accumulates: at > 0,
                    scratch,
                });
            }
        }
    }

    fn time_us(&self, processor: &Processor) -> f64 {
        let (Quantized { m, n, k, .. }, [rows, depth]) = (self.product, self.block);
        let [m, n, k] = [m.div_ceil(self.shares[0]), n.div_ceil(self.shares[1]), k].map(|size| size as f64);
        let overflows = |bytes: usize, cache: usize| if 4 * bytes > 3 * cache { 1.3 } else { 1.0 };
        let crowding = overflows(self.kernel.scratch_bytes(rows, depth), processor.l2_bytes)
            * overflows(self.kernel.columns * depth, processor.l1_bytes);
        let multiplying = m * n * k * (crowding / self.kernel.rate as f64 + 3.0 / depth as f64);
        let moving = ((m / rows as f64).ceil() * n + m) * k / 16.0;
        (multiplying + moving) / CYCLES_PER_US + FORK_US * (self.threads() as f64).log2()
    }
}

impl Servable for Plan {
    fn prepare(problem: &Problem, config: &Config, device: &Device) -> Option<Self> {
        let Problem::Quantized(product) = problem else { return None };
        Self::new(product, config, &Processor::of(device)?)
    }
}

impl Prepared for Plan {
    unsafe fn repeat(&self, arguments: &Arguments, calls: usize) {
        // SAFETY: the caller's contract.
        (0..calls).for_each(|_| unsafe { self.run(arguments) });
    }

    fn scratch_bytes(&self) -> usize {
        self.threads() * self.kernel.scratch_bytes(self.block[0], self.block[1])
    }

    unsafe fn run_with_scratch(&self, arguments: &Arguments, scratch: *mut u8) {
        let (first, each) = (scratch.expose_provenance(), self.scratch_bytes() / self.threads());
        // SAFETY: the caller's contract. No two threads have the same results or the same scratch.
        fork_join(self.threads(), |thread| unsafe {
            self.run_share(thread, { arguments }.arrays, ptr::with_exposed_provenance_mut(first + thread * each));
        });
    }
}

struct Int8Rules(Quantized, Processor);

impl Rules for Int8Rules {
    fn is_legal(&self, config: &Config) -> bool {
        self.estimate(config).is_some()
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        Some(Estimate::of_time(Plan::new(&self.0, config, &self.1)?.time_us(&self.1)))
    }
}

impl Kernels for Quantized {
    fn space(&self, device: &Device) -> Space {
        let processor = Processor::of(device).filter(|_| self.factors == Factors::Int8);
        let family = |processor: Processor| {
            enumerated::family(FAMILY, VERSION, params(&processor), Arc::new(Int8Rules(*self, processor)))
        };
        Space { families: processor.and_then(family).into_iter().collect() }
    }

    fn prepare(&self, config: &Config, device: &Device) -> Result<Box<dyn Prepared>, ConfigError> {
        let plan = Processor::of(device).and_then(|processor| Plan::new(self, config, &processor));
        Ok(Box::new(plan.ok_or_else(|| ConfigError(format!("{config} cannot compute {self}")))?))
    }

    fn pytorch_call(&self, aten: &'static Aten) -> Option<Box<dyn Prepared>> {
        let problem = Problem::Quantized(*self);
        // SAFETY: an operator is given its problem's operands.
        let call = move |memory: Memory| unsafe { aten.multiply(&problem, memory) };
        (self.factors == Factors::Int8).then(|| Box::new(Operator(call)) as _)
    }
}
