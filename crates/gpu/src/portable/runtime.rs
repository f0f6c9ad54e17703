//! The little that portable kernels need of a driver.

use std::rc::Rc;

use kernsmith_core::{DType, Failure};

use super::Language;

/// A kernel's argument.
pub(crate) enum Value<'a, Buffer> {
    Buffer(&'a Buffer),
    U32(u32),
    U64(u64),
    F32(f32),
    F64(f64),
}

impl<Buffer> Value<'_, Buffer> {
    pub fn size(size: usize) -> Self {
        Self::U64(size as u64)
    }

    /// A number in the type that `dtype` is computed in.
    pub fn real(dtype: DType, value: f64) -> Self {
        if dtype == DType::F64 { Self::F64(value) } else { Self::F32(value as f32) }
    }
}

/// The shape of a launch. One dimension has no limit but 2^31 groups on any device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grid {
    pub groups: usize,
    pub threads: usize,
}

/// How much a device holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub memory_bytes: f64,
    pub buffer_bytes: f64,
    /// How much data timed calls go through before they come back to the same operands.
    pub rotation_bytes: f64,
    pub max_threads: usize,
}

impl Capacity {
    /// The size of a work-group where it hardly matters: a power of two.
    pub fn plain_threads(max_threads: usize) -> usize {
        1 << max_threads.clamp(1, 256).ilog2()
    }
}

/// One device with one in-order queue.
pub(crate) trait Runtime: 'static {
    type Buffer;
    type Program;
    const LANGUAGE: Language;

    fn capacity(&self) -> Capacity;

    fn allocate(&self, bytes: usize) -> Result<Self::Buffer, Failure>;

    /// Copies to the device after all queued work, and waits.
    fn write(&self, buffer: &mut Self::Buffer, offset: usize, bytes: &[u8]) -> Result<(), Failure>;

    /// Copies from the device after all queued work, and waits.
    fn read(&self, buffer: &Self::Buffer, offset: usize, bytes: &mut [u8]) -> Result<(), Failure>;

    /// Compiles, or finds what was compiled before.
    fn build(&self, source: &str) -> Result<Rc<Self::Program>, Failure>;

    /// Queues a kernel, unless its grid is empty.
    ///
    /// # Safety
    ///
    /// The arguments must have the kernel's types, and keep it within its buffers.
    unsafe fn launch(
        &self,
        program: &Self::Program,
        kernel: &str,
        grid: Grid,
        args: &[Value<Self::Buffer>],
    ) -> Result<(), Failure>;

    /// Waits for all queued work.
    fn finish(&self) -> Result<(), Failure>;

    /// The microseconds that the device takes over what `enqueue` queues.
    fn time(&self, enqueue: &mut dyn FnMut() -> Result<(), Failure>) -> Result<f64, Failure>;
}
