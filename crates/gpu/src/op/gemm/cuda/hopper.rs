//! The family of `hopper.cu`: 16-bit products by wgmma, fed by the copy engine.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Config, Estimate, Gemm, Param};

use super::cost::{self, TileWork};
use super::schedule::{Schedule, as_seen, input_alignments, line_alignment, straddles, straddling_lines};
use super::settings::{Settings, usual_early, usual_group};
use super::{Applied, Design, config_of, source_for};
use crate::runtime::Source;
use crate::runtime::cuda::headers::{self, ASYNC_COPY, with_wgmma};
use crate::runtime::cuda::sizing::{filling_splits, fitting_blocks, odd_pitch, slice_counts};
use crate::runtime::cuda::{BoxShape, TensorMap};

/// The depth of a step: one 128-byte swizzled line.
const BK: usize = 64;
const WIDTHS: [usize; 20] = [8, 16, 24, 32, 48, 64, 80, 96, 104, 112, 128, 144, 160, 176, 192, 200, 208, 224, 240, 256];
/// The (bm, consumers, teams) that tend to win.
const WARPGROUP_LAYOUTS: [[usize; 3]; 4] = [[64, 1, 1], [128, 2, 1], [192, 3, 1], [128, 1, 2]];

/// See `STORE` in `hopper_results.cuh`.
#[derive(Clone, Copy, PartialEq)]
enum Store {
    Staged,
    Boxes,
    Rows,
}

const STORES: [(&str, Store); 3] = [("staged", Store::Staged), ("boxes", Store::Boxes), ("rows", Store::Rows)];

pub struct Hopper;

impl Design for Hopper {
    fn name(&self) -> &'static str {
        "hopper"
    }

    fn version(&self) -> u32 {
        1
    }

    fn params(&self, spec: &CudaSpec) -> Vec<Param> {
        vec![
            Param::sizes("bm", [64, 128, 192, 256]),
            Param::sizes("bn", WIDTHS),
            Param::sizes("consumers", [1, 2, 3]),
            Param::sizes("teams", [1, 2]),
            Param::sizes("stages", [2, 3, 4, 5, 6, 7, 8, 10, 12]),
            Param::choices("store", &STORES.map(|(name, _)| name)),
            Param::choices("pair", &["none", "m", "n"]),
            Param::sizes("slices", slice_counts(spec)),
            Param::sizes("cluster", [0, 1]),
            Param::sizes("swap", [0, 1]),
            Param::sizes("shift", [0, 1]),
            Param::sizes("group", [1, 4, 8, 16, 32]),
            Param::sizes("early", [0, 1, 2, 3]),
        ]
    }

    fn apply(&self, gemm: &Gemm, config: &Config, settings: Settings, spec: &CudaSpec) -> Option<Box<dyn Applied>> {
        if spec.capability != 90 || gemm.dtype.bytes() != 2 || gemm.is_empty() {
            return None;
        }
        let [bm, bn, cluster, consumers, shift, stages, swap, teams] =
            config.sizes(["bm", "bn", "cluster", "consumers", "shift", "stages", "swap", "teams"])?;
        let (Settings { slices, group, early }, store, pair) = (settings, config.text("store")?, config.text("pair")?);
        let store = STORES.into_iter().find(|(name, _)| *name == store)?.1;
        let pair = ["m", "n"].map(|side| 1 + usize::from(pair == side));
        let (swapped, shifted) = (swap == 1, shift == 1);

        // What the copy engine cannot load is repacked, unless it is the kernel's A and is loaded shifted.
        let mut repacks = input_alignments(gemm).map(|align| align < 16);
        let can_shift = repacks[swap] && (bm, consumers, pair[1]) == (128, 2, 1);
        repacks[swap] &= !shifted;
        let fits_store = match store {
            Store::Staged => teams == 1,
            Store::Boxes => {
                gemm.out.bytes() == 2
                    && gemm.n.is_multiple_of(8)
                    && line_alignment(&gemm.c(), gemm.out, gemm.align) == 16
            }
            Store::Rows => true,
        };
        let needs_staging = (swapped && (store == Store::Rows || shifted)) || slices > 1;
        if (shifted && !can_shift)
            || !fits_store
            || (needs_staging && store != Store::Staged)
            || (cluster == 1 && slices == 1)
        {
            return None;
        }

        let (seen, along_k) = as_seen(gemm, swapped);
        let tiles = [seen.m.div_ceil(bm * pair[0]), seen.n.div_ceil(bn * pair[1])];
        let (pair_size, in_cluster) = (pair[0] * pair[1], cluster == 1);
        let schedule = Schedule {
            pair: pair_size,
            in_cluster,
            tiles,
            group,
            slices,
            early,
            swapped,
            repacks,
            ..Schedule::default()
        };
        let kernel = HopperKernel {
            gemm: *gemm,
            spec: *spec,
            bm,
            bn,
            consumers,
            teams,
            stages,
            store,
            pair,
            shifted,
            along_k,
            pass: 0,
            schedule,
        };
        kernel.completed(&seen).map(|kernel| Box::new(kernel) as _)
    }

    fn shortlist(&self, gemm: &Gemm, spec: &CudaSpec) -> Vec<Config> {
        if spec.capability != 90 || gemm.dtype.bytes() != 2 {
            return Vec::new();
        }
        let steps = gemm.k.div_ceil(BK);
        let mut configs = Vec::new();
        for (swap, (m, n)) in [(gemm.m, gemm.n), (gemm.n, gemm.m)].into_iter().enumerate() {
            // Round widths, the width that covers n in the fewest tiles, and odd ones that may fill the last wave.
            let covering = WIDTHS.into_iter().find(|&width| width * n.div_ceil(256) >= n).unwrap_or(256);
            let widths =
                if swap == 1 { vec![covering, 128, 192, 256] } else { vec![covering, 32, 64, 96, 128, 160, 192, 256] };
            for (bn, [bm, consumers, teams]) in
                widths.into_iter().flat_map(|bn| WARPGROUP_LAYOUTS.map(|layout| (bn, layout)))
            {
                let tiles = [m.div_ceil(bm), n.div_ceil(bn)];
                let sizes = [
                    ("bm", bm),
                    ("bn", bn),
                    ("consumers", consumers),
                    ("teams", teams),
                    ("swap", swap),
                    ("group", usual_group(tiles)),
                    ("early", usual_early(gemm)),
                ];
                let tile = config_of(self.name(), &sizes);
                for (slices, cluster) in
                    filling_splits(tiles[0].saturating_mul(tiles[1]).saturating_mul(gemm.batch), steps, spec)
                {
                    let split = tile.clone().with("slices", slices as i64).with("cluster", cluster as i64);
                    configs.extend(self.variants(&split, gemm, spec));
                }
            }
        }
        configs
    }
}

impl Hopper {
    /// A tile and split with each way to load it, the best legal way to store it, and pipelines that just fit one or two
    /// blocks in a multiprocessor.
    fn variants(&self, split: &Config, gemm: &Gemm, spec: &CudaSpec) -> Vec<Config> {
        let Some([bm, bn, slices, swap]) = split.sizes(["bm", "bn", "slices", "swap"]) else { return Vec::new() };
        // Where lines straddle sectors the L2 sets the pace, and even small tiles gain from a pair.
        let is_l2_bound = straddles(gemm).contains(&true);
        // Otherwise a transposed tile is better staged if each block has only one, as with a few rows.
        let has_one_tile = gemm.m.div_ceil(bn).saturating_mul(gemm.n.div_ceil(bm)) <= spec.multiprocessors;
        let is_staged = slices > 1 || (swap == 1 && has_one_tile && !is_l2_bound);
        let stores: &[&str] = if is_staged { &["staged"] } else { &["boxes", "rows", "staged"] };
        let pairs: &[&str] = if bm * bn < 128 * 96 && !is_l2_bound { &["none"] } else { &["none", "m", "n"] };
        let shifts = 0..=i64::from(input_alignments(gemm)[swap] < 16);
        // Large tiles of a split K measure slower with more than five stages.
        let useful =
            gemm.k.div_ceil(BK).div_ceil(slices).clamp(3, if slices > 1 && bm * bn >= 128 * 128 { 5 } else { 8 });
        let mut configs = Vec::new();
        for (pair, shift) in pairs.iter().flat_map(|pair| shifts.clone().map(move |shift| (*pair, shift))) {
            let loaded = split.clone().with("pair", pair).with("shift", shift);
            for resident in [1, 2] {
                let buffer = if is_staged { 0 } else { (2 * bm * bn).min(24 << 10) };
                let room = (spec.shared_bytes / resident - 1024).saturating_sub(buffer);
                let most = (room / (2 * BK * (bm + bn) + 2048 * shift as usize)).min(useful);
                let Some(stages) = [8, 7, 6, 5, 4, 3, 2].into_iter().find(|&stages| stages <= most) else { continue };
                let stored =
                    stores.iter().map(|store| loaded.clone().with("stages", stages as i64).with("store", *store));
                let is_legal =
                    |config: &Config| Settings::of(config).and_then(|it| self.apply(gemm, config, it, spec)).is_some();
                configs.extend(stored.into_iter().find(is_legal));
            }
        }
        configs
    }
}

struct HopperKernel {
    gemm: Gemm,
    spec: CudaSpec,
    bm: usize,
    bn: usize,
    /// Warpgroups in a team.
    consumers: usize,
    teams: usize,
    stages: usize,
    store: Store,
    /// Blocks of a cluster along M and along N.
    pair: [usize; 2],
    shifted: bool,
    /// Whether K is contiguous in the kernel's A and B.
    along_k: [bool; 2],
    /// Columns that a warp's buffer holds at once.
    pass: usize,
    schedule: Schedule,
}

impl HopperKernel {
    /// Derives the rest, if the hardware can run this for the problem as the kernel sees it.
    fn completed(mut self, seen: &Gemm) -> Option<Self> {
        let suits = |tile: usize, size: usize, smallest: usize| tile <= smallest || tile < 2 * size.min(1 << 20);
        let has_two_tiles = |side: usize, size: usize, tile: usize| self.pair[side] == 1 || size > tile;
        let is_legal = [64, 128].contains(&(self.bm / self.consumers))
            && (self.teams == 1 || self.consumers == 1)
            && self.sums() <= if self.consumers == 3 { 96 } else { 192 }
            && (suits(self.bm, seen.m, 64) || self.shifted)
            && suits(self.bn, seen.n, 32)
            && has_two_tiles(0, seen.m, self.bm)
            && has_two_tiles(1, seen.n, self.bn)
            // Each block of a pair loads whole groups of eight lines.
            && (!self.along_k[1] || self.bn.is_multiple_of(8 * self.pair[0]))
            // A shifted A deals out rows in a way that boxes cannot follow.
            && !(self.store == Store::Boxes && self.shifted && self.along_k[0])
            && self.schedule.packed(&self.gemm).layouts().iter().all(TensorMap::can_describe)
            && self.schedule.is_sound(&self.gemm, &self.spec, self.gemm.k.div_ceil(BK));
        if !is_legal {
            return None;
        }

        // The buffer takes the whole tile if it can do so without costing a resident block, or else a part of it.
        let unit = if self.store == Store::Boxes { self.c_box() } else { 8 };
        let dividing =
            |most: usize| (8..=most).step_by(8).filter(|&pass| self.bn.is_multiple_of(pass)).last().unwrap_or(8);
        let passes = [1, 2, 3, 4, 6, 8].map(|passes| self.bn.div_ceil(passes));
        let passes = passes.map(|pass| if self.transposes() { dividing(pass) } else { pass.next_multiple_of(unit) });
        self.pass = passes[3];
        let resident = self.resident().max(1);
        self.pass = passes
            .into_iter()
            .find(|&pass| fitting_blocks(self.barriers_at(pass) + 16 * self.stages, &self.spec) >= resident)?;

        if !self.schedule.suits_a_busy_gpu(resident) {
            return None;
        }

        let units = self.schedule.tiles[0] * self.schedule.tiles[1] * self.gemm.batch * self.schedule.slices;
        let pair = self.pair[0] * self.pair[1];
        let at_once = if self.store == Store::Staged { units } else { self.spec.multiprocessors * resident / pair };
        self.schedule.blocks = units.min(at_once.max(1)) * pair;
        self.schedule.threads = self.threads();
        let lines = |side: usize, width: usize| if self.along_k[side] { width } else { BK } / self.pair[1 - side];
        let [length, c_lines] = if self.transposes() { [16, self.pass] } else { [self.c_box(), 16] };
        self.schedule.boxes = Some([
            (!self.shifted).then_some(BoxShape { length: 64, lines: lines(0, self.bm) }),
            Some(BoxShape { length: self.b_box(), lines: lines(1, self.bn) }),
            (self.store == Store::Boxes).then_some(BoxShape { length, lines: c_lines }),
        ]);
        Some(self)
    }

    /// Whether results are transposed on their way to the copy engine.
    fn transposes(&self) -> bool {
        self.schedule.swapped && self.store == Store::Boxes
    }

    /// The sums that a consumer thread holds.
    fn sums(&self) -> usize {
        self.bm / self.consumers / 64 * self.bn / 2
    }

    /// Whether the producer is a whole warpgroup that gives most of its registers to the consumers.
    fn trades_registers(&self) -> bool {
        match self.consumers * self.teams {
            1 => false,
            2 => self.shifted || self.sums() > 96,
            _ => self.sums() > 64,
        }
    }

    fn threads(&self) -> usize {
        128 * self.consumers * self.teams + if self.trades_registers() { 128 } else { 32 }
    }

    /// The elements in a line of B's boxes.
    fn b_box(&self) -> usize {
        match self.bn % 64 {
            _ if self.along_k[1] => 64,
            _ if self.bn <= 16 => 16,
            // Narrower boxes load less, but are slow unless each starts on a multiple of its own width.
            _ if self.bn < 32 => 32,
            32 => 32,
            _ => 64,
        }
    }

    /// The elements in a line of C's boxes, which must not reach into the next tile.
    fn c_box(&self) -> usize {
        (1 << self.bn.trailing_zeros()).min(64)
    }

    /// Rows are stored in whole chunks, in pairs or singly. The other ways to store are not compiled for it.
    fn c_align(&self) -> usize {
        let align = line_alignment(&self.gemm.c(), self.gemm.out, self.gemm.align);
        if self.store != Store::Rows || align == 16 { 16 } else { align.min(2 * self.gemm.out.bytes()) }
    }

    fn row_pitch(&self, pass: usize) -> usize {
        odd_pitch(pass * self.gemm.out.bytes() + 16, 16)
    }

    /// Rows and pitch of the staged tile, which lies as C does.
    fn staged(&self) -> (usize, usize) {
        if self.schedule.swapped { (self.bn, self.bm + 4) } else { (self.bm, odd_pitch(self.bn, 8)) }
    }

    fn stage_bytes(&self) -> [usize; 2] {
        let shifted = if self.along_k[0] { 128 * (2 * BK + 16) } else { BK * (2 * 128 + 16) };
        let width = if self.along_k[1] { self.bn } else { self.bn.next_multiple_of(self.b_box()) };
        [if self.shifted { shifted } else { 2 * BK * self.bm }, 2 * BK * width]
    }

    fn barriers_at(&self, pass: usize) -> usize {
        let ring = self.stages * self.stage_bytes().iter().sum::<usize>();
        match self.store {
            Store::Staged => ring.max(self.schedule.staged_bytes(1, self.staged().0, 4 * self.staged().1)),
            Store::Boxes => ring + self.teams * self.bm * 2 * pass,
            Store::Rows => ring + self.teams * self.bm * self.row_pitch(pass),
        }
    }

    fn shared_bytes(&self) -> usize {
        self.barriers_at(self.pass) + 16 * self.stages
    }

    fn resident(&self) -> usize {
        // Each of the four schedulers has 512 registers a lane, for its share of the warps.
        let fits = |blocks: &usize| 512 / (blocks * self.threads()).div_ceil(128) / 8 * 8 >= self.sums() + 36;
        let by_registers = if self.trades_registers() { 1 } else { (1..=4).rfind(fits).unwrap_or(1) };
        by_registers.min(fitting_blocks(self.shared_bytes(), &self.spec))
    }
}

impl Applied for HopperKernel {
    fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    fn steps(&self) -> usize {
        self.gemm.k.div_ceil(BK)
    }

    fn can_be_split(&self) -> bool {
        self.store == Store::Staged && !self.schedule.in_cluster
    }

    fn estimate(&self) -> Estimate {
        let [a_bytes, b_bytes] = self.stage_bytes().map(|bytes| bytes as f64);
        // One wgmma takes bn / 2 cycles on the tensor cores, and reads both its operands from shared memory.
        let instruction = (self.bn as f64 / 2.0).max(32.0 + self.bn as f64 * 0.28);
        let gaps = if self.shifted { 1.15 } else { 1.0 } + 0.08 / self.consumers as f64;
        // A pair spares the L2, but each multiprocessor still takes in the whole step. Narrow boxes come in slowly.
        let intake = if self.schedule.pair > 1 { 0.9 } else { 1.0 } * if self.b_box() < 64 { 1.15 } else { 1.0 };
        let results = (self.bm * self.bn) as f64;
        let is_aligned = line_alignment(&self.gemm.c(), self.gemm.out, self.gemm.align) == 16;
        let turnaround_cycles = match self.store {
            Store::Staged => 1770.0 + results / 6.0,
            Store::Boxes => 50.0 + results / 21.0,
            Store::Rows => 350.0 + results / if is_aligned { 24.0 } else { 14.0 },
        };
        let seen = as_seen(&self.gemm, self.schedule.swapped).0;
        let lines = [self.bm.min(seen.m) / self.pair[1], self.bn.min(seen.n) / self.pair[0]];
        let tile = TileWork {
            shape: [self.bm, self.bn, BK],
            step_cycles: (self.bm / 16) as f64 * instruction * gaps,
            step_bytes: (a_bytes + b_bytes) * intake,
            straddling_bytes: (2 * BK * straddling_lines(&seen, lines)) as f64,
            line_bytes: [if self.shifted { 16.0 } else { 128.0 }, 2.0 * self.b_box() as f64],
            steps_in_flight: (self.stages - 1) as f64,
            turnaround_cycles: turnaround_cycles * self.teams as f64,
            hides_turnaround: self.teams == 2,
            resident: self.resident(),
            shared_bytes: self.shared_bytes(),
        };
        cost::estimate(&self.gemm, &self.spec, &self.schedule, &tile)
    }

    fn source(&self) -> Source {
        // The threads start with equal shares of all the registers. A producer that shifts A needs more than one that only asks
        // the copy engine.
        let (producer, consumer) = match self.trades_registers() {
            false => (0, 0),
            true if self.consumers == 3 => (32, 160),
            true if self.shifted => (72, 216),
            true => (40, 232),
        };
        let source = source_for("gemm", &self.gemm);
        #[rustfmt::skip]
        let mut source = with_wgmma(source, self.bn, self.along_k).define_all(&[
            ("BM", self.bm), ("CONSUMERS", self.consumers), ("TEAMS", self.teams), ("STAGES", self.stages), ("THREADS", self.threads()),
            ("RESIDENT", self.resident()), ("PRODUCER_REGISTERS", producer), ("CONSUMER_REGISTERS", consumer),
            ("PAIR_M", self.pair[0]), ("PAIR_N", self.pair[1]), ("B_BOX", self.b_box()),
            ("SHIFTED", self.shifted.into()), ("SWAPPED", self.schedule.swapped.into()), ("STORE", self.store as usize),
            ("C_ALIGN", self.c_align()), ("PASS", self.pass), ("C_BOX", self.c_box()), ("ROW_PITCH", self.row_pitch(self.pass)),
            ("CLUSTER_SLICES", self.schedule.cluster_slices()),
            ("STAGED_PITCH", self.staged().1), ("BARRIERS_AT", self.barriers_at(self.pass)),
        ]);
        source.shared_bytes = self.shared_bytes();
        source.registers = self.trades_registers().then_some(65536 / self.threads() / 8 * 8);
        source
            .include(headers::STAGED_TILE)
            .include(ASYNC_COPY)
            .include(include_str!("kernels/hopper_operands.cuh"))
            .include(match self.transposes() {
                true => include_str!("kernels/hopper_transposed.cuh"),
                false => include_str!("kernels/hopper_results.cuh"),
            })
            .include(include_str!("kernels/hopper.cu"))
    }
}
