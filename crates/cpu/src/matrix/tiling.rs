//! The parameters that level 3 and the factorisations share, and the scratch memory that follows from them.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;

use kernsmith_core::{Config, ConfigError, DType, Device, Param};
use kernsmith_tiles::{Isa, Kernels, Precision};

use super::Real;
use crate::device::Processor;
use crate::scratch::{CACHE_LINE, PAGE, with_scratch};

const KC: [usize; 6] = [32, 64, 128, 192, 256, 384];
const NC: [usize; 7] = [32, 64, 96, 128, 256, 512, 1024];
/// The rows of A that are packed at once: whole strips of any height up to 4, and of 6 and 8.
const PACKED_ROWS: usize = 48;
/// A thread is worth starting for about this many operations.
const FLOPS_PER_THREAD: f64 = 4e5;

/// How matrices are cut up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    pub kernels: &'static Kernels,
    /// The rows and the columns of a whole tile.
    pub height: usize,
    pub width: usize,
    /// The most terms of a sum in one block, and the most columns, which are whole panels.
    pub kc: usize,
    pub nc: usize,
    pub prefetches: bool,
    pub threads: usize,
    element_bytes: usize,
}

fn kernels(isa: Isa, dtype: DType) -> Option<&'static Kernels> {
    isa.kernels(if dtype == DType::F64 { Precision::Double } else { Precision::Single })
}

impl Tiling {
    /// Its parameters.
    pub fn params(processor: &Processor, dtype: DType) -> Vec<Param> {
        let isas: Vec<_> = processor.isas().iter().map(|isa| isa.name()).collect();
        vec![
            Param::choices("isa", &isas),
            Param::sizes("vectors", 1..=kernels(processor.isa, dtype).map_or(1, |kernels| kernels.outer.len())),
            Param::sizes("kc", KC),
            Param::sizes("nc", NC),
            Param::sizes("prefetch", 0..=1),
            Param::sizes("threads", processor.thread_counts()),
        ]
    }

    /// The likely values of those parameters for this much work, the likeliest first. The last has one thread.
    pub fn starts(family: &str, processor: &Processor, dtype: DType, flops: f64) -> Vec<Config> {
        let widest = kernels(processor.isa, dtype).map_or(1, |kernels| kernels.outer.len());
        let mut counts = processor.thread_counts();
        counts.retain(|&count| count == 1 || count as f64 * FLOPS_PER_THREAD <= flops);
        // A block of B fills half the second cache.
        let nc = NC.into_iter().rfind(|nc| 2 * 256 * nc * dtype.bytes() <= processor.l2_bytes).unwrap_or(NC[0]);
        let start = |vectors: usize, threads: usize| {
            let sizes = [("vectors", vectors), ("kc", 256), ("nc", nc), ("prefetch", 1), ("threads", threads)];
            let config = Config::new(family).with("isa", processor.isa.name());
            sizes.into_iter().fold(config, |config, (name, size)| config.with(name, size as i64))
        };
        let (most, fewer) = (counts[counts.len() - 1], counts[counts.len().saturating_sub(3)]);
        let [first, second] = if widest > 3 { [3, 4] } else { [2, widest] };
        let mut starts = vec![start(first, most), start(second, most), start(first, fewer), start(first, 1)];
        starts.dedup();
        starts
    }

    /// Reads a configuration.
    pub fn new(config: &Config, processor: &Processor, dtype: DType) -> Result<Self, ConfigError> {
        let read = || {
            let isa = Isa::named(config.text("isa")?).filter(|isa| processor.isas().contains(isa))?;
            let [vectors, kc, nc, prefetch, threads] = config.sizes(["vectors", "kc", "nc", "prefetch", "threads"])?;
            let kernels = kernels(isa, dtype)?;
            let (height, width) = (kernels.outer.get(vectors.checked_sub(1)?)?.len(), vectors * kernels.lanes);
            (KC.contains(&kc) && NC.contains(&nc) && (1..=processor.threads).contains(&threads)).then(|| {
                let (nc, prefetches, element_bytes) = (nc.next_multiple_of(width), prefetch == 1, dtype.bytes());
                Self { kernels, height, width, kc, nc, prefetches, threads, element_bytes }
            })
        };
        read().ok_or_else(|| ConfigError(format!("{config} has a tile, a block or threads that the device has not")))
    }

    /// The same, for the processor that will run it.
    pub fn for_device(config: &Config, device: &Device, dtype: DType) -> Result<Self, ConfigError> {
        let processor = Processor::of(device).filter(|processor| processor.isa.is_available());
        let absent = || ConfigError(format!("{} is not this machine's processor", device.model));
        Self::new(config, &processor.ok_or_else(absent)?, dtype)
    }

    /// The rows of A that are packed at once.
    pub(super) fn mc(&self) -> usize {
        PACKED_ROWS.next_multiple_of(self.height)
    }

    /// The stride of packed rows of this length: an odd number of cache lines, so that they use all the cache's sets.
    pub fn padded(&self, length: usize) -> usize {
        let line = CACHE_LINE / self.element_bytes;
        (length.div_ceil(line) | 1) * line
    }

    /// The scratch for sums of at most `depth` terms, triangles of at most `side` rows, and matrices of at most `columns`.
    /// `own` and `shared` are further elements, for each thread and for all.
    pub fn scratch(&self, [depth, side, columns]: [usize; 3], own: usize, shared: usize) -> Scratch {
        let bytes = |elements: usize| elements.saturating_mul(self.element_bytes).min(usize::MAX >> 16);
        let panels = depth.max(side).saturating_mul(self.nc.min(columns.next_multiple_of(self.width)));
        let [a, b, own] =
            [self.mc() * self.padded(depth), panels, own].map(|it| bytes(it).next_multiple_of(CACHE_LINE));
        Scratch { shared: bytes(shared).next_multiple_of(CACHE_LINE), a, b, own, threads: self.threads }
    }
}

/// The bytes of scratch: what is shared, then for each thread its packed A, its packed B, and what else is its own.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scratch {
    shared: usize,
    a: usize,
    b: usize,
    own: usize,
    threads: usize,
}

impl Scratch {
    fn per_thread(&self) -> usize {
        self.a + self.b + self.own + PAGE
    }

    pub fn bytes(&self) -> usize {
        self.shared + self.threads * self.per_thread()
    }

    /// Gives `work` the first thread's worker, in the memory that is given or else in the calling thread's.
    pub fn lend<T: Real>(&self, tiling: &Tiling, given: Option<*mut u8>, work: impl FnOnce(Worker<T>)) {
        let work = |memory| work(Worker { tiling, scratch: self, memory, thread: 0, far: None, element: PhantomData });
        match given {
            Some(memory) => work(memory),
            None if self.threads == 0 => work(std::ptr::null_mut()),
            None => with_scratch(self.bytes(), work),
        }
    }
}

/// One thread's tiles and scratch.
#[derive(Clone, Copy)]
pub(crate) struct Worker<'a, T> {
    pub tiling: &'a Tiling,
    scratch: &'a Scratch,
    memory: *mut u8,
    thread: usize,
    /// The addresses that its tiles have yet to prefetch, from the first to the second.
    pub(super) far: Option<&'a Cell<[usize; 2]>>,
    element: PhantomData<T>,
}

// SAFETY: each thread takes a worker of its own from it.
unsafe impl<T> Sync for Worker<'_, T> {}

impl<T: Real> Worker<'_, T> {
    pub fn on(self, thread: usize) -> Self {
        Self { thread, far: None, ..self }
    }

    /// Does some work, whose tiles prefetch as much of this memory as they can in passing.
    pub(super) fn prefetching(self, memory: Range<*mut T>, work: impl FnOnce(Worker<T>)) {
        let far = Cell::new([memory.start.addr(), memory.end.addr()]);
        work(Worker { far: Some(&far), ..self });
    }

    pub fn shared(&self) -> *mut T {
        self.memory.cast()
    }

    fn at(&self, offset: usize) -> *mut T {
        self.memory.wrapping_add(self.scratch.shared + self.thread * self.scratch.per_thread() + offset).cast()
    }

    pub(super) fn packed_a(&self) -> *mut T {
        self.at(0)
    }

    pub(super) fn packed_b(&self) -> *mut T {
        self.at(self.scratch.a)
    }

    pub fn own(&self) -> *mut T {
        self.at(self.scratch.a + self.scratch.b)
    }
}
