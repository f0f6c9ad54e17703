//! A schedule applied to one product: whether it is legal, and every size that follows from it.

use kernsmith_core::Gemm;
use kernsmith_tiles::{Kernels, Storage};

use super::schedule::{Hold, Prefetch, Schedule, Split, Tile};
use super::strided::{StridedGemm, storage};
use super::tasks::Tasks;
use crate::cut::Cut;
use crate::device::Processor;
use crate::scratch::{CACHE_LINE, PAGE};

pub(crate) const MAX_TASKS: usize = 8;
/// The most scratch for one thread's block of B, and for the parts of split sums.
const MAX_BLOCK_BYTES: usize = 4 << 20;
const MAX_PARTS_BYTES: usize = 32 << 20;

/// Where the tiles put their sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// In C.
    C,
    /// In the thread's scratch, since C is narrower than the sums or lies across the vectors.
    Staged,
    /// In one matrix for each part of the sums, to be added when all threads are done.
    Parts,
}

/// What is known of B before the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weights {
    /// Nothing: it is stored as the problem says.
    AsStored,
    /// It was packed whole, into panels as wide as the tile.
    Packed,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Blocking {
    pub schedule: Schedule,
    pub shape: StridedGemm,
    pub weights: Weights,
    pub kernels: &'static Kernels,
    pub tasks: Tasks,
    pub target: Target,
    /// The columns of a whole tile.
    pub width: usize,
    /// The rows, columns and terms of a block.
    pub mc: usize,
    pub nc: usize,
    pub kc: usize,
    /// The rows that are summed to the end before the next are begun.
    pub band: usize,
}

impl Blocking {
    /// Applies a schedule to a row-major product, or says which rule it breaks.
    pub fn new(gemm: &Gemm, schedule: Schedule, processor: &Processor, weights: Weights) -> Result<Self, &'static str> {
        let shape = StridedGemm::of(gemm, schedule.swap);
        let kernels = schedule.isa.kernels(shape.precision()).filter(|_| processor.isas().contains(&schedule.isa));
        let kernels = kernels.ok_or("the device does not have its instruction set")?;
        let width = tile_width(&schedule, kernels).ok_or("there is no tile of its shape")?;
        let [must_pack_a, must_pack_b] = must_pack(&shape, schedule.tile);
        if (must_pack_a && !schedule.pack_a) || (must_pack_b && !schedule.pack_b && weights == Weights::AsStored) {
            return Err("its tile cannot read an operand in place");
        }
        if schedule.tile == Tile::Dot && schedule.prefetch == Prefetch::Block {
            return Err("a dot tile does not prefetch the next block");
        }
        if schedule.prefetch == Prefetch::Down && (schedule.tile == Tile::Dot || schedule.pack_a || shape.a.column != 1)
        {
            return Err("only an outer tile that reads rows of A in place prefetches the next");
        }

        let line = CACHE_LINE / shape.sum_bytes();
        let column_grain =
            if schedule.tile == Tile::Outer && weights == Weights::AsStored { kernels.lanes } else { width };
        let tasks = Tasks {
            batch: Cut::whole(shape.batch, 1),
            m: Cut::whole(shape.m, if shape.c.column == 1 { 1 } else { kernels.lanes }),
            n: Cut::whole(shape.n, column_grain),
            k: Cut::whole(shape.k, line),
        };
        let tasks = share(tasks, &schedule, processor)?;
        let tile_writes_c = schedule.tile == Tile::Dot || shape.c.column == 1 || shape.n == 1;
        let target = match tasks.k.parts {
            1 if tile_writes_c && storage(shape.output) == Storage::Native => Target::C,
            1 => Target::Staged,
            _ => Target::Parts,
        };

        let kc = even_block(tasks.k.longest(), schedule.kc, line.min(schedule.kc));
        let nc = even_block(tasks.n.longest(), schedule.nc, width);
        let rows_within = |bytes: usize, columns: usize| bytes / shape.sum_bytes() / columns;
        let band = match target {
            Target::Staged => rows_within(processor.l2_bytes / 4, nc).max(384),
            _ => usize::MAX,
        };
        let band = even_block(tasks.m.longest(), band, schedule.rows);
        // The block that is swept must stay in the second cache. A block of A that is not swept is only passing.
        let a_bytes = processor.l2_bytes / if schedule.hold == Hold::B { 3 } else { 8 };
        let mc = even_block(band, rows_within(a_bytes, kc.max(line)), schedule.rows);

        let blocking = Self { schedule, shape, weights, kernels, tasks, target, width, mc, nc, kc, band };
        if blocking.packed_b_bytes() > MAX_BLOCK_BYTES || blocking.staged_bytes() > 8 * MAX_BLOCK_BYTES {
            return Err("its blocks need too much scratch memory");
        }
        if blocking.parts_bytes() > MAX_PARTS_BYTES {
            return Err("the parts of its sums need too much scratch memory");
        }
        Ok(blocking)
    }

    /// The stride of packed lines of this length: an odd number of cache lines, so that they use all the cache's sets.
    pub fn padded(&self, length: usize) -> usize {
        let line = CACHE_LINE / self.shape.sum_bytes();
        (length.div_ceil(line) | 1) * line
    }

    pub fn packed_a_bytes(&self) -> usize {
        self.bytes_if(self.schedule.pack_a, [self.mc, self.padded(self.kc)])
    }

    pub fn packed_b_bytes(&self) -> usize {
        let line = if self.schedule.tile == Tile::Dot { self.padded(self.kc) } else { self.kc };
        self.bytes_if(self.schedule.pack_b, [self.nc, line])
    }

    pub fn staged_bytes(&self) -> usize {
        self.bytes_if(self.target == Target::Staged, [self.band, self.padded(self.nc)])
    }

    pub fn parts_bytes(&self) -> usize {
        self.bytes_if(self.target == Target::Parts, [self.tasks.k.parts, self.part_stride()])
    }

    /// How many partial sums are left to add when the threads are done.
    pub fn sums_in_parts(&self) -> usize {
        let StridedGemm { m, n, batch, .. } = self.shape;
        if self.target == Target::Parts { self.tasks.k.parts * batch * m * n } else { 0 }
    }

    /// From one part of the sums to the next.
    pub fn part_stride(&self) -> usize {
        let StridedGemm { m, n, batch, .. } = self.shape;
        batch.saturating_mul(m).saturating_mul(self.padded(n)).saturating_add(PAGE / self.shape.sum_bytes())
    }

    /// The size of an array of sums, in whole cache lines.
    fn bytes_if<const N: usize>(&self, is_needed: bool, sizes: [usize; N]) -> usize {
        let bytes = sizes.into_iter().fold(usize::from(is_needed) * self.shape.sum_bytes(), usize::saturating_mul);
        bytes.checked_next_multiple_of(CACHE_LINE).unwrap_or(usize::MAX)
    }
}

/// Whether a tile cannot read A, and B, where they lie.
pub(crate) fn must_pack(shape: &StridedGemm, tile: Tile) -> [bool; 2] {
    let is_readable = match tile {
        Tile::Outer => [true, shape.b.column == 1 || shape.n <= 1],
        Tile::Dot => [shape.a.column == 1 || shape.k <= 1, shape.b.row == 1 || shape.k <= 1],
    };
    is_readable.map(|is_readable| !is_readable || storage(shape.input) != Storage::Native)
}

fn tile_width(schedule: &Schedule, kernels: &Kernels) -> Option<usize> {
    match schedule.tile {
        Tile::Outer => {
            kernels.outer.get(schedule.vectors - 1)?.get(schedule.rows - 1).map(|_| schedule.vectors * kernels.lanes)
        }
        Tile::Dot => kernels.dot.get(schedule.rows - 1).map(|tile| tile.columns),
    }
}

fn share(whole: Tasks, schedule: &Schedule, processor: &Processor) -> Result<Tasks, &'static str> {
    if schedule.threads > processor.threads {
        return Err("it uses more threads than are allowed");
    }
    // One thread has one spelling, so that a search does not time the same kernel under several names.
    if schedule.tasks > MAX_TASKS || (schedule.threads == 1 && (schedule.split != Split::Mn || schedule.tasks > 1)) {
        return Err("it has too many tasks, or splits the work of one thread");
    }
    let tasks = whole.cut(schedule.split, schedule.threads * schedule.tasks);
    if tasks.count() < schedule.threads { Err("it leaves a thread without work") } else { Ok(tasks) }
}

/// The size, a multiple of `grain`, that cuts `total` into equal blocks of about `limit` at most.
fn even_block(total: usize, limit: usize, grain: usize) -> usize {
    let blocks = total.div_ceil(limit.max(grain)).max(1);
    total.div_ceil(blocks).max(1).checked_next_multiple_of(grain).unwrap_or(total)
}
