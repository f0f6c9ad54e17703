//! What a schedule should cost, from the processor's issue rates and bandwidths. All times are in cycles.

use kernsmith_core::{Estimate, Gemm};
use kernsmith_tiles::Isa;

use super::blocking::{Blocking, Target, Weights};
use super::schedule::{Hold, Prefetch, Tile};
use crate::device::Processor;
use crate::scratch::CACHE_LINE;

const CYCLES_PER_US: f64 = 3_000.0;
const FMA_LATENCY: f64 = 4.0;
/// Entering a tile's loop and leaving it.
const TILE_CYCLES: f64 = 12.0;
/// The driver's work for one block.
const BLOCK_CYCLES: f64 = 120.0;
/// The share of a task that the slowest core runs late, for each doubling of the threads.
const STRAGGLING: f64 = 0.05;
/// The streams that the hardware prefetches at once.
const STREAMS: f64 = 32.0;

/// What one core does in a cycle.
struct Rates {
    fmas: f64,
    loads: f64,
    broadcasts: f64,
    stores: f64,
    /// Cycles to transpose one vector's worth of a square.
    transpose: f64,
    /// Bytes from the second cache, the third, and memory.
    l2: f64,
    l3: f64,
    memory: f64,
    /// Cycles to start and to collect one more thread.
    fork: f64,
}

impl Rates {
    fn of(processor: &Processor, isa: Isa) -> Self {
        let narrow = Self {
            fmas: 2.0,
            loads: 2.0,
            broadcasts: 2.0,
            stores: 1.0,
            transpose: 2.5,
            l2: 28.0,
            l3: 18.0,
            memory: 8.0,
            fork: 250.0,
        };
        match (processor.is_amd, isa) {
            // A 512-bit operation takes both halves of a 256-bit unit in turn.
            (true, Isa::Avx512) => Self { fmas: 1.0, loads: 1.0, stores: 0.5, transpose: 5.0, ..narrow },
            (true, _) => narrow,
            (false, Isa::Avx512) => Self { transpose: 4.5, l3: 7.0, memory: 4.0, ..narrow },
            (false, _) => Self { l3: 7.0, memory: 4.0, ..narrow },
        }
    }
}

/// The largest task of a schedule, for one matrix of the batch.
struct Model<'a> {
    blocking: &'a Blocking,
    processor: &'a Processor,
    rates: Rates,
    m: f64,
    n: f64,
    k: f64,
    /// How many blocks the task has along n and k.
    n_blocks: f64,
    k_blocks: f64,
    lanes: f64,
    /// The bytes in a sum.
    size: f64,
    /// Bytes a cycle from the level that holds the operands between calls.
    home: f64,
}

pub(crate) fn estimate(gemm: &Gemm, blocking: &Blocking, processor: &Processor) -> Estimate {
    let Blocking { schedule, tasks, .. } = blocking;
    let model = Model::new(blocking, processor);
    let (arithmetic, padding) = match schedule.tile {
        Tile::Outer => model.outer_tiles(),
        Tile::Dot => model.dot_tiles(),
    };
    let (waiting, bytes) = model.reading_in_place(gemm);
    // Reads overlap arithmetic, but never wholly.
    let exposed = if schedule.prefetch == Prefetch::Down { 0.1 } else { 0.3 };
    let overlapped = arithmetic.max(waiting) + exposed * arithmetic.min(waiting);
    let blocks = model.n_blocks * model.k_blocks * (model.m / blocking.mc as f64).ceil();
    let [sharing, packing, finishing] = [model.sharing_rows(), model.packing(), model.finishing()];
    let driving = BLOCK_CYCLES * (blocks - 0.9);
    let matrix = overlapped + sharing + packing + finishing + driving;

    let waves = tasks.count() as f64 / schedule.threads as f64;
    let matrices = waves.ceil() * tasks.batch.longest() as f64;
    let forks = if schedule.threads > 1 { model.rates.fork * (schedule.threads + 5) as f64 } else { 0.0 };
    // The call ends with the slowest core, and the more cores there are, the likelier that one is disturbed.
    let straggling = 1.0 + STRAGGLING * (schedule.threads as f64).log2() / schedule.tasks as f64;
    let adding = model.adding_parts();
    let cycles = matrices * matrix * straggling + forks + adding;

    let bytes_moved = bytes * matrices * schedule.threads as f64;
    Estimate { padding, waves, bytes_moved, ..Estimate::of_time(cycles / CYCLES_PER_US) }
}

impl<'a> Model<'a> {
    fn new(blocking: &'a Blocking, processor: &'a Processor) -> Self {
        let Blocking { schedule, tasks, shape, .. } = blocking;
        let rates = Rates::of(processor, schedule.isa);
        let [batch, m, n, k] = [tasks.batch, tasks.m, tasks.n, tasks.k].map(|cut| cut.longest().max(1) as f64);
        let touched = batch * schedule.tasks as f64 * (m * k + k * n + m * n) * shape.input.bytes() as f64;
        let home = if touched <= processor.l1_bytes as f64 {
            f64::INFINITY
        } else if touched <= 0.8 * processor.l2_bytes as f64 {
            rates.l2
        } else if touched * schedule.threads as f64 <= 0.8 * processor.l3_bytes as f64 {
            rates.l3
        } else {
            rates.memory
        };
        let (n_blocks, k_blocks) = ((n / blocking.nc as f64).ceil(), (k / blocking.kc as f64).ceil());
        let (lanes, size) = (blocking.kernels.lanes as f64, shape.sum_bytes() as f64);
        Self { blocking, processor, rates, m, n, k, n_blocks, k_blocks, lanes, size, home }
    }

    /// Bytes a cycle from the level that holds this many elements, with room for what passes through.
    fn rate_within(&self, elements: f64) -> f64 {
        match elements * self.size {
            bytes if bytes <= 0.8 * self.processor.l1_bytes as f64 => f64::INFINITY,
            bytes if bytes <= 0.6 * self.processor.l2_bytes as f64 => self.rates.l2,
            _ => self.rates.l3.min(self.home).min(self.rates.l2) / 1.5,
        }
    }

    /// How many of the cache's bytes each byte takes, when pieces of `piece` elements lie `stride` apart: a stride with
    /// a large power of two in it reaches few of the sets.
    fn crowding(&self, piece: f64, stride: usize) -> f64 {
        let period = f64::from(1 << stride.trailing_zeros().min(10)) * self.size;
        (period.min(4096.0) / (piece * self.size).max(CACHE_LINE as f64)).max(1.0)
    }

    /// The cycles in outer tiles, and the lanes used for each that is needed.
    fn outer_tiles(&self) -> (f64, f64) {
        let Blocking { schedule, shape, weights, width, .. } = self.blocking;
        let (rates, kc) = (&self.rates, self.k / self.k_blocks);
        let (mc, nc) = (self.m.min(self.blocking.mc as f64), self.n / self.n_blocks);
        let down = (self.m / schedule.rows as f64).ceil();
        let rows = self.m / down;
        let vectors = (self.n / self.lanes).ceil();

        // The rates at which a tile reads again what another has read.
        let b_is_strided = !schedule.pack_b && *weights == Weights::AsStored && shape.b.row > *width;
        let a_is_strided = !schedule.pack_a && shape.a.column > 1;
        let b_held = if schedule.hold == Hold::B { nc.min(*width as f64) } else { nc };
        let a_held = if schedule.hold == Hold::A { rows } else { mc };
        let b_space = kc * b_held * if b_is_strided { self.crowding(b_held, shape.b.row) } else { 1.0 };
        let a_line = a_held.max(CACHE_LINE as f64 / self.size);
        let a_space = kc * if a_is_strided { a_line * self.crowding(a_held, shape.a.column) } else { a_held };
        let is_unaligned = b_is_strided && !(shape.b.row * shape.sum_bytes()).is_multiple_of(CACHE_LINE / 2);
        let b_rate = self.rate_within(b_space) / if b_is_strided { 2.0 } else { 1.0 };
        let a_bytes = if a_is_strided { 2.0 * CACHE_LINE as f64 } else { rows * self.size };
        let a_cycles = if vectors > schedule.vectors as f64 { a_bytes / self.rate_within(a_space) } else { 0.0 };

        let tile = |vectors: f64| {
            let loads = rows / rates.broadcasts + vectors / rates.loads * if is_unaligned { 1.5 } else { 1.0 };
            let issue = (rows * vectors / rates.fmas).max(loads).max(FMA_LATENCY) + 0.08 * loads;
            let refill = a_cycles + if down > 1.0 { vectors * self.lanes * self.size / b_rate } else { 0.0 };
            let step = issue.max(refill) + 0.15 * issue.min(refill);
            self.k * step + self.k_blocks * (TILE_CYCLES + (0.4 + 0.15 * vectors) * rows * vectors / rates.stores)
        };
        let (whole, edge) = ((vectors / schedule.vectors as f64).floor(), vectors % schedule.vectors as f64);
        let masks = if vectors * self.lanes > self.n { self.k_blocks * rows * 2.0 + 0.2 * self.k } else { 0.0 };
        let across = whole * tile(schedule.vectors as f64) + if edge > 0.0 { tile(edge) } else { 0.0 } + masks;
        (down * across, vectors * self.lanes / self.n)
    }

    fn dot_tiles(&self) -> (f64, f64) {
        let (rows, columns) = (self.blocking.schedule.rows as f64, self.blocking.width as f64);
        let (rates, kc) = (&self.rates, self.k / self.k_blocks);
        let tiles = (self.m / rows).ceil() * (self.n / columns).ceil();
        let steps = (kc / self.lanes).ceil() * self.k_blocks;

        let is_aligned = |is_packed, line: usize| is_packed || (line * self.size as usize).is_multiple_of(CACHE_LINE);
        let Blocking { schedule, shape, .. } = self.blocking;
        let cost = |is_aligned| if is_aligned { 1.0 } else { 1.7 };
        let loads = rows * cost(is_aligned(schedule.pack_a, shape.a.row))
            + columns * cost(is_aligned(schedule.pack_b, shape.b.column));
        let issue =
            (rows * columns / rates.fmas).max(loads / rates.loads).max(FMA_LATENCY) + 0.08 * loads / rates.loads;
        let held = kc * (self.m.min(self.blocking.mc as f64) + columns);
        let refill = rows * self.lanes * self.size / self.rate_within(held);
        let step = issue.max(refill) + 0.3 * issue.min(refill);
        let reduction = 2.0 * TILE_CYCLES + rows * (6.0 + 2.0 * columns);
        let padding = tiles * rows * columns * steps * self.lanes / (self.m * self.n * self.k);
        (tiles * (steps * step + self.k_blocks * reduction), padding)
    }

    /// The cycles spent on what the tiles read from and write to the operands' home, and all the bytes moved.
    fn reading_in_place(&self, gemm: &Gemm) -> (f64, f64) {
        let Blocking { schedule, shape, weights, width, kc, band, .. } = *self.blocking;
        let a = self.m * self.k * self.size;
        let b = self.k * self.n * self.size * (self.m / band as f64).ceil();
        let c = self.m * self.n * self.size;
        let again = |elements| self.rate_within(elements).max(self.home);

        // Lines that are each read a little at a time are more streams than the hardware follows.
        let scatter = |stride: usize, piece: usize| {
            let is_scattered = stride > 4 * piece && self.k.min(kc as f64) > STREAMS && self.home < self.rates.l2;
            if is_scattered {
                3.0 * (4.0 * CACHE_LINE as f64 / (piece as f64 * self.size)).clamp(1.0, 2.0)
            } else {
                1.0
            }
        };
        let is_outer = schedule.tile == Tile::Outer;
        let a_scatter = if is_outer && shape.a.column > 1 { scatter(shape.a.column, 16) } else { 1.0 };
        let b_scatter = if is_outer && weights == Weights::AsStored { scatter(shape.b.row, width) } else { 1.0 };
        // Each line's first reads come before the hardware has seen the stream.
        let restart =
            |line: f64, stride: usize| if stride as f64 > line { 1.0 + 1024.0 / (line * self.size) } else { 1.0 };
        let b_restart = match (schedule.tile, weights) {
            (Tile::Dot, _) => restart(kc as f64, shape.b.column),
            (Tile::Outer, Weights::AsStored) => restart(self.n / self.n_blocks, shape.b.row).min(2.0),
            (Tile::Outer, Weights::Packed) => 1.0,
        };
        let a_restart = if shape.a.column == 1 { restart(kc as f64, shape.a.row) } else { 1.0 };

        let a_cycles = a * a_scatter * a_restart * (1.0 / self.home + (self.n_blocks - 1.0) / again(self.m * self.k));
        let b_cycles = b * b_scatter * b_restart / self.home;
        let c_passes = if gemm.beta_zero { 1.5 } else { 2.0 };
        let c_again = 2.0 * (self.k_blocks - 1.0) / again(self.m.min(band as f64) * self.n / self.n_blocks);
        let c_scatter = if self.blocking.target == Target::C && schedule.hold == Hold::B && self.m > STREAMS {
            if shape.c.row > 4 * width && shape.c.column == 1 { 2.5 } else { 1.0 }
        } else {
            1.0
        };
        let c_cycles = c * c_scatter * (c_passes / self.home + c_again);
        let in_place = |is_packed, cycles| if is_packed { 0.0 } else { cycles };
        let cycles = in_place(schedule.pack_a, a_cycles) + in_place(schedule.pack_b, b_cycles) + c_cycles;
        (cycles, a * self.n_blocks + b + c * (2.0 * self.k_blocks - 1.0))
    }

    /// The cycles to pack a block that has lines of `length` elements.
    fn pack(&self, lines: f64, length: f64, transposes: bool) -> f64 {
        let vectors = (length / self.lanes).ceil();
        let work = if transposes {
            // Partial squares go through the stack.
            let squares = (lines / self.lanes).ceil() * vectors;
            let partial = squares - (lines / self.lanes).floor() * (length / self.lanes).floor();
            (squares + partial) * self.lanes * self.rates.transpose
        } else {
            lines * (3.0 + vectors * (0.5 + 1.0 / self.rates.stores))
        };
        let bytes = lines * (length * self.blocking.shape.input.bytes() as f64 + 2.0 * CACHE_LINE as f64);
        let moving = bytes / self.home + lines * length * self.size / self.rate_within(lines * length);
        2.0 * TILE_CYCLES + work.max(moving) + 0.5 * work.min(moving)
    }

    fn packing(&self) -> f64 {
        let Blocking { schedule, shape, band, mc, .. } = self.blocking;
        let (kc, nc, m_blocks) = (self.k / self.k_blocks, self.n / self.n_blocks, (self.m / *mc as f64).ceil());
        let mc = self.m / m_blocks;
        let a = if shape.a.column == 1 { self.pack(mc, kc, false) } else { self.pack(kc, mc, true) };
        let is_dot = schedule.tile == Tile::Dot;
        let b = if shape.b.column == 1 { self.pack(kc, nc, is_dot) } else { self.pack(nc, kc, !is_dot) };
        let a = if schedule.pack_a { a * m_blocks } else { 0.0 };
        let b = if schedule.pack_b { b * (self.m / *band as f64).ceil() } else { 0.0 };
        self.n_blocks * self.k_blocks * (a + b)
    }

    /// Where threads write pieces of one line of C, the hardware's prefetches take each other's ends away.
    fn sharing_rows(&self) -> f64 {
        let Blocking { shape, tasks, target, .. } = self.blocking;
        let (pieces, lines) = if shape.c.column == 1 { (tasks.n.parts, self.m) } else { (tasks.m.parts, self.n) };
        let visits = match target {
            Target::C if pieces > 1 => lines * self.k_blocks,
            Target::Staged if pieces > 1 => lines,
            Target::Parts if tasks.n.parts > 1 => self.m * self.k_blocks,
            _ => 0.0,
        };
        0.6 * self.rates.fork * visits
    }

    fn finishing(&self) -> f64 {
        match self.blocking.target {
            Target::Staged => 2.0 * BLOCK_CYCLES + 1.3 * self.pack(self.m, self.n, self.blocking.shape.c.column != 1),
            _ => 0.0,
        }
    }

    /// The parts come from other cores' caches.
    fn adding_parts(&self) -> f64 {
        let bytes = self.blocking.sums_in_parts() as f64 * self.size;
        let shared = bytes / self.blocking.schedule.threads as f64 / 3.0 + 8.0 * self.rates.fork;
        (bytes / 3.0).min(shared)
    }
}
