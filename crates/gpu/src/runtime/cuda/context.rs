//! The worker's hold on one GPU: its context, a stream, memory, and the kernels compiled for it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Binary, Device, DeviceId, Failure, FailureKind, Hardware, Limits, Problem};

use super::driver::{DevicePointer, Driver, Handle, cu, driver};
use super::nvrtc::{Nvrtc, nvrtc};
use super::timer::Recording;
use super::{Arguments, Program, capacity, limits, options, rotation_bytes};
use crate::runtime::cache::Cache;
use crate::runtime::{Batch, Capacity, Frame, Language, Launch, Place, Runtime, Source, copies_spanning};

const STREAM_NON_BLOCKING: u32 = 1;

/// Each copy of the operands is a node of a kept graph, so operands under about 100 KB do stay in an H100's L2.
const MAX_RECORDED_COPIES: f64 = 512.0;
/// A kept graph has at least this many calls, so that the gap between two replays hardly counts, unless they add up to
/// more than [`RECORDED_FLOPS`].
const RECORDED_CALLS: usize = 32;
const RECORDED_FLOPS: f64 = 1e11;

/// A GPU whose primary context is current on this thread. All work goes to one stream.
pub struct Context {
    pub driver: &'static Driver,
    pub spec: CudaSpec,
    pub stream: Handle,
    nvrtc: &'static Nvrtc,
    memory_bytes: u64,
    cache: RefCell<Cache>,
    /// By key. A module stays loaded, since it must outlive its launches.
    programs: RefCell<HashMap<String, Arc<Program>>>,
}

impl Context {
    pub fn new(device: &Device) -> Result<Self, Failure> {
        let (DeviceId::Cuda(index), &Hardware::Cuda(spec)) = (device.id, &device.hardware) else {
            return Err(FailureKind::Unsupported.because(format!("{} is no CUDA device", device.id)));
        };
        let driver = driver().map_err(|why| FailureKind::Unsupported.because(why))?;
        let nvrtc = nvrtc().map_err(|why| FailureKind::Unsupported.because(why))?;
        nvrtc.check_target(spec.capability).map_err(|why| FailureKind::Unsupported.because(why))?;
        let (mut ordinal, mut context, mut stream) = (0, ptr::null_mut(), ptr::null_mut());
        // SAFETY: the pointers are to live values. The primary context is kept for the rest of the process.
        unsafe {
            cu!(driver, cuDeviceGet(&mut ordinal, index as c_int))?;
            cu!(driver, cuDevicePrimaryCtxRetain(&mut context, ordinal))?;
            cu!(driver, cuCtxSetCurrent(context))?;
            cu!(driver, cuStreamCreate(&mut stream, STREAM_NON_BLOCKING))?;
        }
        let (memory_bytes, cache) = (device.memory_bytes, Cache::new(&nvrtc.version).into());
        Ok(Self { driver, spec, stream, nvrtc, memory_bytes, cache, programs: RefCell::default() })
    }

    fn key(&self, source: &Source) -> String {
        source.key(self.spec.capability)
    }

    /// The compiled source.
    pub(super) fn code(&self, source: &Source) -> Result<Arc<[u8]>, Failure> {
        self.cache.borrow_mut().get(&self.key(source), self.job(source)).map_err(|log| FailureKind::Build.because(log))
    }

    fn job(&self, source: &Source) -> impl Fn() -> Result<Vec<u8>, String> + Send + Sync + 'static {
        let (nvrtc, capability, source) = (self.nvrtc, self.spec.capability, source.clone());
        move || nvrtc.compile(&source.text(), &options(capability))
    }

    /// Queues setting `bytes` bytes of a buffer, from `offset` on.
    pub fn set(&self, buffer: &Buffer, offset: usize, bytes: usize, value: u8) -> Result<(), Failure> {
        assert!(offset + bytes <= buffer.bytes);
        // SAFETY: the range is inside the buffer.
        unsafe { cu!(self.driver, cuMemsetD8Async(buffer.address + offset as u64, value, bytes, self.stream)) }
    }
}

impl Runtime for Context {
    type Buffer = Buffer;
    type Program = Arc<Program>;
    type Recording = Recording;
    const LANGUAGE: Language = Language::Cuda;
    const GUARD_BYTES: usize = 16 << 10;

    fn capacity(&self) -> Capacity {
        capacity(self.memory_bytes as f64)
    }

    fn limits(&self) -> Result<Limits, Failure> {
        limits::measure(self)
    }

    fn copies(&self, problem: &Problem, is_slow_to_capture: bool) -> f64 {
        let wanted = rotation_bytes(&self.spec);
        // Wide padding multiplies the memory that the copies take, without adding to what they displace.
        let affordable = (16.0 * wanted / problem.footprint().max(1.0)).min(MAX_RECORDED_COPIES);
        copies_spanning(wanted, problem).min(if is_slow_to_capture { affordable } else { f64::INFINITY })
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer, Failure> {
        let mut address = 0;
        // SAFETY: the pointer is to a live value.
        unsafe { cu!(self.driver, cuMemAlloc_v2(&mut address, bytes.max(1))) }?;
        Ok(Buffer { driver: self.driver, address, bytes })
    }

    fn write(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<(), Failure> {
        assert!(offset + bytes.len() <= buffer.bytes);
        let to = buffer.address + offset as u64;
        // SAFETY: both ranges have this length, and `bytes` outlives the copy, which is waited for.
        unsafe { cu!(self.driver, cuMemcpyHtoDAsync_v2(to, bytes.as_ptr().cast(), bytes.len(), self.stream)) }?;
        self.finish()
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: usize) -> Result<Vec<u8>, Failure> {
        assert!(offset + bytes <= buffer.bytes);
        let (mut host, from) = (vec![0u8; bytes], buffer.address + offset as u64);
        // SAFETY: both ranges are `bytes` long, and `host` outlives the copy, which is waited for.
        unsafe { cu!(self.driver, cuMemcpyDtoHAsync_v2(host.as_mut_ptr().cast(), from, bytes, self.stream)) }?;
        self.finish().map(|()| host)
    }

    fn start(&self, source: &Source) {
        self.cache.borrow_mut().start(&self.key(source), self.job(source));
    }

    fn is_built(&self, source: &Source) -> bool {
        self.cache.borrow().is_built(&self.key(source))
    }

    fn build(&self, source: &Source) -> Result<Arc<Program>, Failure> {
        let key = self.key(source);
        if let Some(program) = self.programs.borrow().get(&key) {
            return Ok(program.clone());
        }
        let program = Arc::new(Program::load(self.driver, source, &self.spec, &self.code(source)?)?);
        self.programs.borrow_mut().insert(key, program.clone());
        Ok(program)
    }

    fn binary(&self, source: &Source) -> Result<Option<Binary>, Failure> {
        self.code(source).map(|code| Some(Binary::new(self.key(source), &code)))
    }

    unsafe fn launch(&self, program: &Arc<Program>, launch: &Launch, frame: &Frame<Buffer>) -> Result<(), Failure> {
        let operands: Vec<_> = frame.operands.iter().map(Place::address).collect();
        let scratch = frame.scratch.as_ref().map_or(0, Place::address);
        // SAFETY: the caller's contract.
        unsafe {
            program.launch(launch, &Arguments { operands: &operands, scalars: frame.scalars, scratch }, self.stream)
        }
    }

    fn finish(&self) -> Result<(), Failure> {
        // SAFETY: the stream is ours.
        unsafe { cu!(self.driver, cuStreamSynchronize(self.stream)) }
    }

    /// Calls that are slow to capture get one short graph, which is kept and replayed. Others may be short enough for
    /// the gap between two replays to count, so each batch is a graph of its own.
    fn time(&self, batch: Batch, kept: &mut Option<Recording>) -> Result<f64, Failure> {
        let Batch { problem, calls, copies, is_slow_to_capture, next_turn, enqueue } = batch;
        if !is_slow_to_capture {
            return Recording::new(self, calls, |call| enqueue(next_turn + call))?.time(self, calls, false);
        }
        let weight = problem.flops().max(200.0 * problem.bytes()) * (problem.dtype().bytes() as f64 / 2.0).powi(2);
        let recording = match kept {
            Some(recording) => recording,
            None => {
                let wanted = ((RECORDED_FLOPS / weight.max(1.0)) as usize).clamp(1, RECORDED_CALLS);
                let record = || Recording::new(self, wanted.next_multiple_of(copies), enqueue);
                // A library that tunes itself refuses to be captured before it has run.
                kept.insert(record().or_else(|_| enqueue(0).and_then(|()| record()))?)
            }
        };
        // An empty problem launches nothing, so any number of calls takes as long as one.
        recording.time(self, if weight == 0.0 { 1 } else { calls }, weight > 10.0 * RECORDED_FLOPS)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the stream is ours; the driver lets its queued work finish.
        unsafe { (self.driver.cuStreamDestroy_v2)(self.stream) };
    }
}

/// Device memory, aligned to at least 256 bytes.
pub struct Buffer {
    driver: &'static Driver,
    pub address: DevicePointer,
    pub bytes: usize,
}

impl Place<'_, Buffer> {
    pub fn address(&self) -> DevicePointer {
        self.buffer.address + (self.first * self.element_bytes) as u64
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and freeing waits for the work that uses it.
        unsafe { (self.driver.cuMemFree_v2)(self.address) };
    }
}
