//! What the harness needs of a driver, and the two drivers that provide it.

pub(crate) mod cache;
pub(crate) mod cuda;
pub(crate) mod functions;
mod machine;
#[cfg(feature = "opencl")]
pub(crate) mod opencl;
mod plan;
mod portable;

mod source;

use std::rc::Rc;

use kernsmith_core::{Binary, Failure, Limits, Problem};
pub(crate) use machine::Machine;
pub use plan::Plan;
pub(crate) use plan::{Address, Arg, Grid, Launch};
pub(crate) use portable::{IndexWidth, Language, SourceWriter, unsigned};
pub use source::Source;

/// Where an array starts.
pub(crate) struct Place<'a, Buffer> {
    pub buffer: &'a Buffer,
    /// The offset of its lowest element.
    pub first: usize,
    pub element_bytes: usize,
}

impl<'a, Buffer> Place<'a, Buffer> {
    /// Bytes from this offset on.
    pub fn bytes(buffer: &'a Buffer, first: usize) -> Self {
        Self { buffer, first, element_bytes: 1 }
    }
}

/// The arguments of one call.
pub(crate) struct Frame<'a, Buffer> {
    pub operands: Vec<Place<'a, Buffer>>,
    pub scratch: Option<Place<'a, Buffer>>,
    pub scalars: &'a [f64],
    /// Whether only its time matters, and its results will not be read.
    pub is_timed: bool,
}

impl<'a, Buffer> Frame<'a, Buffer> {
    /// A frame whose operands are whole buffers.
    pub fn of(buffers: &[&'a Buffer]) -> Self {
        let operands = buffers.iter().map(|buffer| Place::bytes(*buffer, 0)).collect();
        Self { operands, scratch: None, scalars: &[], is_timed: false }
    }
}

/// Queues one call, of our kernels or of a vendor's.
pub(crate) type Enqueue<R> = Rc<dyn Fn(&R, &Frame<<R as Runtime>::Buffer>) -> Result<(), Failure>>;

/// How much a device holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub memory_bytes: f64,
    /// How much of that may be filled merely to save time.
    pub ample_bytes: f64,
    pub buffer_bytes: f64,
    pub max_threads: usize,
    pub local_bytes: usize,
}

impl Capacity {
    /// The size of a work-group where it hardly matters: a power of two.
    pub fn plain_threads(max_threads: usize) -> usize {
        1 << max_threads.clamp(1, 256).ilog2()
    }
}

/// Calls of one candidate that are to be timed.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    pub problem: &'a Problem,
    /// How many at least.
    pub calls: usize,
    /// The copies of the operands, among which calls take turns.
    pub copies: usize,
    /// See [`crate::op::Kernels::is_slow_to_capture`].
    pub is_slow_to_capture: bool,
    /// The turn after the last that was asked for.
    pub next_turn: usize,
    /// Queues the call of one turn.
    pub enqueue: &'a dyn Fn(usize) -> Result<(), Failure>,
}

/// One device with one in-order queue.
pub(crate) trait Runtime: Sized + 'static {
    type Buffer;
    /// A compiled source.
    type Program;
    /// What is kept of a candidate from one timing to the next.
    type Recording;
    const LANGUAGE: Language;
    /// The band of poison on either side of an operand or of scratch memory: a multiple of 256.
    const GUARD_BYTES: usize;

    fn capacity(&self) -> Capacity;

    /// Measures the device's ceilings.
    fn limits(&self) -> Result<Limits, Failure>;

    /// How many copies of its operands keep a problem's timed calls from finding them in a cache.
    fn copies(&self, problem: &Problem, is_slow_to_capture: bool) -> f64;

    fn allocate(&self, bytes: usize) -> Result<Self::Buffer, Failure>;

    /// Copies to the device after all queued work, and waits.
    fn write(&self, buffer: &Self::Buffer, offset: usize, bytes: &[u8]) -> Result<(), Failure>;

    /// Copies from the device after all queued work, and waits.
    fn read(&self, buffer: &Self::Buffer, offset: usize, bytes: usize) -> Result<Vec<u8>, Failure>;

    /// Starts compiling in the background.
    fn start(&self, source: &Source);

    /// Whether `build` would not have to wait for the compiler.
    fn is_built(&self, source: &Source) -> bool;

    /// Compiles, or finds what was compiled before.
    fn build(&self, source: &Source) -> Result<Self::Program, Failure>;

    /// The code that a plan file must carry, if a library serves this device's kernels without a compiler.
    fn binary(&self, _source: &Source) -> Result<Option<Binary>, Failure> {
        Ok(None)
    }

    /// Queues a kernel, unless its grid is empty.
    ///
    /// # Safety
    ///
    /// The launch's arguments must have the kernel's types, and keep it within the frame's buffers.
    unsafe fn launch(
        &self,
        program: &Self::Program,
        launch: &Launch,
        frame: &Frame<Self::Buffer>,
    ) -> Result<(), Failure>;

    /// Waits for all queued work.
    fn finish(&self) -> Result<(), Failure>;

    /// The microseconds that the device takes over one call of a batch.
    fn time(&self, batch: Batch, recording: &mut Option<Self::Recording>) -> Result<f64, Failure>;
}

/// How many copies of its operands a problem needs for its calls to go through this much data.
pub(crate) fn copies_spanning(bytes: f64, problem: &Problem) -> f64 {
    (bytes / problem.bytes().max(1.0)).ceil()
}
