//! The families of `tiled.cu`: `simt` on CUDA cores, for every problem and GPU, and `mma` on the tensor cores of Ampere
//! and later.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Config, DType, Estimate, Gemm, Math, Param, Trans};

use super::cost::{self, TileWork};
use super::schedule::{Schedule, input_alignments, straddling_lines};
use super::settings::Settings;
use super::{Applied, Design, config_of, source_for};
use crate::runtime::Source;
use crate::runtime::cuda::headers::{self, ASYNC_COPY, BARRIERS};
use crate::runtime::cuda::sizing::{filling_splits, fitting_blocks, odd_pitch, slice_counts};

#[derive(Clone, Copy, PartialEq)]
pub enum Tiled {
    Simt,
    Mma,
}

/// The instruction that multiplies.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Fma,
    /// `mma.sync` on operands of this many bits.
    Mma(usize),
}

impl Unit {
    /// The depth of one of `WarpTile`'s pieces.
    fn depth(self) -> usize {
        match self {
            Self::Fma => 4,
            Self::Mma(16) => 16,
            Self::Mma(_) => 8,
        }
    }
}

/// Whether f64 is fast, as it is on data-centre GPUs only.
fn has_fast_f64(spec: &CudaSpec) -> bool {
    matches!(spec.capability, 60 | 70 | 80 | 90 | 100)
}

impl Tiled {
    fn unit(self, gemm: &Gemm, spec: &CudaSpec) -> Option<Unit> {
        match self {
            Self::Simt => Some(Unit::Fma),
            Self::Mma if spec.capability < 80 => None,
            Self::Mma if gemm.dtype.bytes() == 2 => Some(Unit::Mma(16)),
            Self::Mma if gemm.math == Math::Tf32 => Some(Unit::Mma(32)),
            Self::Mma => has_fast_f64(spec).then_some(Unit::Mma(64)),
        }
    }
}

/// Tiles that tend to win, as (bm, bn, wm, wn, warps_k).
#[rustfmt::skip]
const TILES: &[[usize; 5]] = &[
    [128, 256, 64, 64, 1], [128, 128, 64, 64, 1], [128, 128, 32, 64, 1], [128, 64, 32, 32, 1], [64, 128, 32, 32, 1],
    [64, 64, 32, 32, 1], [64, 64, 32, 32, 2], [32, 128, 32, 32, 1], [128, 32, 32, 32, 1], [32, 64, 32, 32, 2],
    [64, 32, 32, 32, 2], [32, 32, 32, 32, 4], [32, 32, 16, 32, 1], [16, 128, 16, 32, 1], [16, 64, 16, 32, 2],
    [16, 32, 16, 32, 4], [128, 16, 32, 16, 1], [64, 16, 32, 16, 2], [64, 8, 32, 8, 2], [16, 16, 16, 16, 4],
    [128, 24, 32, 24, 1], [64, 40, 32, 40, 2], [128, 40, 32, 40, 1], [192, 40, 48, 40, 1], [128, 48, 32, 48, 1], [48, 128, 48, 32, 1], [8, 128, 8, 32, 1],
    [48, 64, 48, 32, 2], [64, 80, 32, 40, 1], [48, 96, 48, 24, 1], [96, 48, 48, 24, 1], [4, 128, 4, 32, 1], [4, 256, 4, 64, 1],
];

impl Design for Tiled {
    fn name(&self) -> &'static str {
        if *self == Self::Simt { "simt" } else { "mma" }
    }

    fn version(&self) -> u32 {
        1
    }

    fn params(&self, spec: &CudaSpec) -> Vec<Param> {
        let fits_unit = |rows: &usize| *self == Self::Simt || rows.is_multiple_of(16);
        vec![
            Param::sizes("bm", [4, 8, 16, 32, 48, 64, 96, 128, 192, 256].into_iter().filter(fits_unit)),
            Param::sizes("bn", [8, 16, 24, 32, 40, 48, 64, 80, 96, 128, 192, 256]),
            Param::sizes("bk", [8, 16, 32, 64, 128, 256]),
            Param::sizes("warps_m", [1, 2, 4, 8]),
            Param::sizes("warps_n", [1, 2, 4, 8]),
            Param::sizes("warps_k", [1, 2, 4, 8]),
            Param::sizes("stages", [2, 3, 4, 6]),
            Param::sizes("slices", slice_counts(spec)),
            Param::sizes("cluster", [0, 1]),
            Param::sizes("group", [1, 8]),
            Param::sizes("early", [0, 1, 2, 3]),
            Param::sizes("repack", [0, 1]),
        ]
    }

    fn apply(&self, gemm: &Gemm, config: &Config, settings: Settings, spec: &CudaSpec) -> Option<Box<dyn Applied>> {
        let unit = self.unit(gemm, spec)?;
        let [bk, bm, bn, cluster, repack, stages, warps_k, warps_m, warps_n] =
            config.sizes(["bk", "bm", "bn", "cluster", "repack", "stages", "warps_k", "warps_m", "warps_n"])?;
        let Settings { slices, group, early } = settings;
        let (row_unit, column_unit) = match unit {
            Unit::Fma => (4, 8),
            Unit::Mma(bits) => (16, if bits == 16 { 16 } else { 8 }),
        };
        let is_divisible = bm.is_multiple_of(warps_m * row_unit)
            && bn.is_multiple_of(warps_n * column_unit)
            && bk.is_multiple_of(warps_k * unit.depth());
        let repacks = input_alignments(gemm).map(|align| repack == 1 && align < 16);
        let can_repack = gemm.dtype.bytes() == 2 && gemm.k > 0 && repacks.contains(&true);
        if !is_divisible || (repack == 1 && !can_repack) || (cluster == 1 && slices == 1) {
            return None;
        }
        let tiles = [gemm.m.div_ceil(bm), gemm.n.div_ceil(bn)];
        let schedule = Schedule {
            blocks: [tiles[0], tiles[1], gemm.batch, slices].into_iter().fold(1, usize::saturating_mul),
            threads: 32 * warps_m * warps_n * warps_k,
            pair: 1,
            in_cluster: cluster == 1,
            tiles,
            group,
            slices,
            early,
            repacks,
            ..Schedule::default()
        };
        let (wm, wn) = (bm / warps_m, bn / warps_n);
        let kernel = TiledKernel { gemm: *gemm, spec: *spec, unit, bm, bn, bk, wm, wn, warps_k, stages, schedule };
        kernel.is_legal().then(|| Box::new(kernel) as _)
    }

    fn shortlist(&self, gemm: &Gemm, spec: &CudaSpec) -> Vec<Config> {
        let Some(unit) = self.unit(gemm, spec) else { return Vec::new() };
        let is_unaligned = gemm.dtype.bytes() == 2 && input_alignments(gemm) != [16, 16];
        let mut configs = Vec::new();
        for &[bm, bn, wm, wn, warps_k] in TILES {
            if !bm.is_multiple_of(16) && unit != Unit::Fma {
                continue;
            }
            // A step reads 128 bytes of each line, or half that where CUDA cores take long enough over it.
            let line_bytes = if unit == Unit::Fma && bm * bn >= 128 * 64 { 64 } else { 128 };
            let bk = (line_bytes / gemm.dtype.bytes() * warps_k.div_ceil(2)).min(gemm.k.next_power_of_two());
            let pads_less = 5 * gemm.k.next_multiple_of(bk.div_ceil(2)) < 4 * gemm.k.next_multiple_of(bk);
            let bk = if pads_less { bk / 2 } else { bk }.max(warps_k * unit.depth()).max(8);
            let (tiles, steps) = ([gemm.m.div_ceil(bm), gemm.n.div_ceil(bn)], gemm.k.div_ceil(bk));
            let stages = if steps <= 2 || spec.capability < 80 {
                2
            } else if spec.shared_bytes > 128 << 10 {
                4
            } else {
                3
            };
            let count = tiles[0].saturating_mul(tiles[1]).saturating_mul(gemm.batch);
            #[rustfmt::skip]
            let tile = config_of(self.name(), &[
                ("bm", bm), ("bn", bn), ("bk", bk), ("warps_m", bm / wm), ("warps_n", bn / wn), ("warps_k", warps_k),
                ("stages", stages), ("group", if tiles.iter().all(|&tiles| tiles > 8) { 8 } else { 1 }),
                ("early", if spec.capability >= 90 { 2 } else { 0 }),
            ]);
            for (slices, cluster) in filling_splits(count, steps, spec) {
                let split = tile.clone().with("slices", slices as i64).with("cluster", cluster as i64);
                // A shorter pipeline can let one more block in.
                for (stages, repack) in
                    [stages, stages.min(3)].into_iter().flat_map(|stages| [(stages, 0), (stages, 1)])
                {
                    if repack == 0 || is_unaligned {
                        configs.push(split.clone().with("stages", stages as i64).with("repack", repack));
                    }
                }
            }
        }
        configs
    }
}

struct TiledKernel {
    gemm: Gemm,
    spec: CudaSpec,
    unit: Unit,
    bm: usize,
    bn: usize,
    bk: usize,
    wm: usize,
    wn: usize,
    warps_k: usize,
    stages: usize,
    schedule: Schedule,
}

/// See `Panel` in `tiled_operand.cuh`.
struct Panel {
    along_k: bool,
    lines: usize,
    length: usize,
    pitch: usize,
    align: usize,
}

impl TiledKernel {
    fn panels(&self) -> [Panel; 2] {
        let (gemm, bytes) = (&self.gemm, self.gemm.dtype.bytes());
        let sides = [(0, self.bm, gemm.trans_a == Trans::N), (1, self.bn, gemm.trans_b == Trans::T)];
        sides.map(|(side, width, along_k)| {
            let (lines, length) = if along_k { (width, self.bk) } else { (self.bk, width) };
            // Across K, a warp's 32-bit mma fragment reads eight neighbours from each of four lines.
            let pitch = match self.unit {
                Unit::Fma if !along_k => length.next_multiple_of(16 / bytes),
                Unit::Mma(32 | 64) if bytes == 8 => odd_pitch(length, 4),
                Unit::Mma(32 | 64) if !along_k => odd_pitch(length, 8),
                _ => odd_pitch(length, 16 / bytes),
            };
            let align = if self.schedule.repacks[side] { 16 } else { input_alignments(gemm)[side] };
            // 8-byte copies gain too little over 4-byte ones to be worth binaries of their own.
            let align = align.min(1 << (length * bytes).trailing_zeros());
            Panel { along_k, lines, length, pitch, align: if align == 8 { bytes.max(4) } else { align } }
        })
    }

    fn staged_pitch(&self) -> usize {
        odd_pitch(self.bn, 8)
    }

    fn shared_bytes(&self) -> usize {
        let stage: usize = self.panels().iter().map(|panel| panel.lines * panel.pitch * self.gemm.dtype.bytes()).sum();
        let row_bytes = self.staged_pitch() * self.gemm.dtype.accumulator().bytes();
        self.schedule.staged_bytes(self.warps_k, self.bm, row_bytes).max(self.stages * stage)
    }

    /// About how many registers a thread needs: its sums, one piece's fragments, and addresses.
    fn registers(&self) -> usize {
        let is_wide = self.unit == Unit::Mma(64) || self.gemm.dtype == DType::F64;
        let fragments = match self.unit {
            Unit::Fma => self.wm + self.wn / 2,
            Unit::Mma(_) => (self.wm + self.wn) / 4,
        };
        (self.wm * self.wn / 32 + fragments) * if is_wide { 2 } else { 1 } + 40
    }

    fn resident(&self) -> usize {
        let by_registers = 65536 / (self.schedule.threads * self.registers().next_multiple_of(8));
        let by_threads = (1024 / self.schedule.threads).min(16);
        by_registers.min(by_threads).min(fitting_blocks(self.shared_bytes(), &self.spec))
    }

    fn is_legal(&self) -> bool {
        let pieces = self.bk / self.warps_k / self.unit.depth();
        // Tiles far larger than the problem only waste the search's time.
        let suits = |tile: usize, size: usize| tile <= 32 || tile < 2 * size.min(1 << 20);
        self.schedule.threads <= 512
            && pieces <= 8
            && self.registers() <= 255
            && self.schedule.suits_a_busy_gpu(self.resident())
            && suits(self.bm, self.gemm.m)
            && suits(self.bn, self.gemm.n)
            && suits(self.bk / 2, self.gemm.k)
            && self.schedule.is_sound(&self.gemm, &self.spec, self.gemm.k.div_ceil(self.bk))
    }

    /// Multiply-adds that a multiprocessor does in one of the model's cycles. Wide types run at a higher clock.
    fn rate(&self) -> f64 {
        let generation = if self.spec.capability == 90 { 1.0 } else { 0.6 };
        match self.unit {
            Unit::Fma if self.gemm.dtype == DType::F64 && !has_fast_f64(&self.spec) => 2.0,
            Unit::Fma if self.gemm.dtype == DType::F64 => 70.0 * generation,
            Unit::Fma => 121.0 * generation,
            Unit::Mma(16) => 1160.0 * generation,
            Unit::Mma(32) => 580.0 * generation,
            Unit::Mma(_) => 176.0 * generation,
        }
    }
}

impl Applied for TiledKernel {
    fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    fn steps(&self) -> usize {
        self.gemm.k.div_ceil(self.bk)
    }

    fn can_be_split(&self) -> bool {
        !self.schedule.in_cluster
    }

    fn estimate(&self) -> Estimate {
        let (bytes, warps) = (self.gemm.dtype.bytes() as f64, (self.schedule.threads / 32) as f64);
        let panels = self.panels();
        let copies: usize =
            panels.iter().map(|panel| panel.lines * panel.length * self.gemm.dtype.bytes() / panel.align).sum();
        let is_waited_for = self.spec.capability < 80 || panels.iter().any(|panel| panel.align < 4);
        let arithmetic = (self.bm * self.bn * self.bk) as f64 / self.rate();
        // Shared memory gives 128 bytes a cycle. On CUDA cores each lane reads its own copy of a value, and wide
        // tensor-core operands are converted one by one.
        let cycles_per_value = match self.unit {
            Unit::Fma => 2.2 * bytes / 128.0,
            Unit::Mma(16) => bytes / 128.0,
            Unit::Mma(_) => (bytes / 128.0).max(0.046),
        };
        let values = warps * ((self.wm + self.wn) * self.bk / self.warps_k) as f64;
        let moving = values * cycles_per_value + copies as f64 / 8.0;
        let per_sm = self.schedule.blocks.div_ceil(self.spec.multiprocessors).clamp(1, self.resident()) as f64;
        // Four schedulers need a few warps each to hide their stalls.
        let occupancy = (warps * per_sm / 4.0).min(1.0) * (1.0 - 0.25 / (warps * per_sm / 4.0).max(1.0));
        let lines = [self.bm.min(self.gemm.m), self.bn.min(self.gemm.n)];
        // Wider types keep the arithmetic units too busy for this to matter.
        let straddling = if bytes == 2.0 { straddling_lines(&self.gemm, lines) } else { 0 };
        let tile = TileWork {
            shape: [self.bm, self.bn, self.bk],
            step_cycles: (arithmetic.max(moving) + 0.2 * arithmetic.min(moving) + 65.0) / occupancy,
            step_bytes: ((lines[0] + lines[1]) * self.bk) as f64 * bytes,
            straddling_bytes: (straddling * self.bk) as f64 * bytes,
            line_bytes: panels.map(|panel| panel.align as f64),
            steps_in_flight: if is_waited_for { 0.7 } else { self.stages as f64 - 0.7 },
            turnaround_cycles: 1700.0 + (self.bm * self.bn * self.warps_k) as f64 / 6.0,
            resident: self.resident(),
            shared_bytes: self.shared_bytes(),
            hides_turnaround: false,
        };
        cost::estimate(&self.gemm, &self.spec, &self.schedule, &tile)
    }

    fn source(&self) -> Source {
        let [a, b] = self.panels();
        #[rustfmt::skip]
        let source = source_for("gemm", &self.gemm).define_all(&[
            ("BM", self.bm), ("BN", self.bn), ("BK", self.bk), ("WM", self.wm), ("WN", self.wn),
            ("WARPS_K", self.warps_k), ("STAGES", self.stages), ("THREADS", self.schedule.threads),
            ("RESIDENT", self.resident().min(4)), ("STAGED_PITCH", self.staged_pitch()),
            ("CLUSTER_SLICES", self.schedule.cluster_slices()),
            ("A_ALONG_K", a.along_k.into()), ("A_PITCH", a.pitch), ("A_ALIGN", a.align),
            ("B_ALONG_K", b.along_k.into()), ("B_PITCH", b.pitch), ("B_ALIGN", b.align),
        ]);
        let source = source
            .include(BARRIERS)
            .include(headers::STAGED_TILE)
            .include(ASYNC_COPY)
            .include(include_str!("kernels/tiled_operand.cuh"));
        let mut source = match self.unit {
            Unit::Fma => source.include(headers::WARP_SIMT),
            Unit::Mma(bits) => source.define("MMA_BITS", bits).include(headers::WARP_MMA),
        };
        source.shared_bytes = self.shared_bytes();
        source.include(include_str!("kernels/tiled.cu"))
    }
}
