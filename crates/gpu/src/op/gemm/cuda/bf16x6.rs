//! The family of `bf16x6.cu`: f32 products, in full precision, on Hopper's bf16 tensor cores.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Config, DType, Estimate, Gemm, Param};

use super::cost::{self, TileWork};
use super::schedule::{Schedule, as_seen, input_alignments, line_alignment};
use super::settings::{Settings, usual_early, usual_group};
use super::{Applied, Design, config_of, source_for};
use crate::runtime::Source;
use crate::runtime::cuda::headers::{ASYNC_COPY, HOPPER_COPIES, with_wgmma};
use crate::runtime::cuda::sizing::{filling_splits, slice_counts};
use crate::runtime::cuda::{BoxShape, TensorMap};

/// The depth of a step: one 128-byte swizzled line.
const BK: usize = 32;
const HEIGHTS: [usize; 2] = [64, 128];
const WIDTHS: [usize; 11] = [8, 16, 24, 32, 40, 48, 64, 80, 96, 112, 128];
const STAGES: [usize; 5] = [3, 4, 5, 6, 8];

pub struct Bf16x6;

impl Design for Bf16x6 {
    fn name(&self) -> &'static str {
        "bf16x6"
    }

    fn version(&self) -> u32 {
        1
    }

    fn params(&self, spec: &CudaSpec) -> Vec<Param> {
        vec![
            Param::sizes("bm", HEIGHTS),
            Param::sizes("bn", WIDTHS),
            Param::sizes("stages", STAGES),
            Param::sizes("slices", slice_counts(spec)),
            Param::sizes("swap", [0, 1]),
            Param::sizes("group", [1, 4, 8, 16]),
            Param::sizes("early", [0, 1, 2, 3]),
        ]
    }

    fn apply(&self, gemm: &Gemm, config: &Config, settings: Settings, spec: &CudaSpec) -> Option<Box<dyn Applied>> {
        if !suits(gemm, spec) {
            return None;
        }
        let [bm, bn, stages, swap] = config.sizes(["bm", "bn", "stages", "swap"])?;
        let (Settings { slices, group, early }, swapped) = (settings, swap == 1);
        let (seen, along_k) = as_seen(gemm, swapped);
        let boxed = input_alignments(&seen).map(|align| align == 16);
        let box_of = |side: usize, width: usize| {
            boxed[side].then_some(BoxShape { length: 32, lines: if along_k[side] { width } else { BK } })
        };
        let tiles = [seen.m.div_ceil(bm), seen.n.div_ceil(bn)];
        let units = [tiles[0], tiles[1], gemm.batch, slices].into_iter().fold(1, usize::saturating_mul);
        let schedule = Schedule {
            blocks: units.min(spec.multiprocessors),
            threads: 2 * bm + 256,
            pair: 1,
            tiles,
            group,
            slices,
            early,
            swapped,
            boxes: Some([box_of(0, bm), box_of(1, bn), None]),
            ..Schedule::default()
        };
        let kernel = Bf16x6Kernel { gemm: *gemm, spec: *spec, bm, bn, stages, along_k, boxed, schedule };
        let is_legal = (bm == 64 || seen.m > 64)
            && (bn <= 32 || bn / 2 < seen.n)
            // One consumer cannot trade registers with enough gain to hold wider sums.
            && (bm == 128 || bn <= 96)
            && kernel.shared_bytes() <= spec.shared_bytes
            && kernel.schedule.is_sound(gemm, spec, kernel.steps());
        is_legal.then(|| Box::new(kernel) as _)
    }

    fn shortlist(&self, gemm: &Gemm, spec: &CudaSpec) -> Vec<Config> {
        let mut configs = Vec::new();
        for (swap, (m, n)) in [(gemm.m, gemm.n), (gemm.n, gemm.m)].into_iter().enumerate().filter(|_| suits(gemm, spec))
        {
            for (bm, bn) in HEIGHTS.into_iter().flat_map(|bm| WIDTHS.map(|bn| (bm, bn))) {
                let tiles = [m.div_ceil(bm), n.div_ceil(bn)];
                let count = tiles[0].saturating_mul(tiles[1]).saturating_mul(gemm.batch);
                for (slices, _) in filling_splits(count, gemm.k.div_ceil(BK), spec).into_iter().filter(|it| it.1 == 0) {
                    let settings = Settings { slices, group: usual_group(tiles), early: usual_early(gemm) };
                    let sizes = [("bm", bm), ("bn", bn), ("swap", swap), ("slices", slices)];
                    let tile = config_of(self.name(), &sizes);
                    let tile = tile.with("group", settings.group as i64).with("early", settings.early as i64);
                    let mut rings = STAGES.into_iter().rev().map(|stages| tile.clone().with("stages", stages as i64));
                    configs.extend(rings.find(|config| self.apply(gemm, config, settings, spec).is_some()));
                }
            }
        }
        configs
    }
}

fn suits(gemm: &Gemm, spec: &CudaSpec) -> bool {
    spec.capability == 90
        && gemm.dtype == DType::F32
        && !gemm.is_empty()
        && gemm.layouts().iter().all(TensorMap::can_describe)
}

struct Bf16x6Kernel {
    gemm: Gemm,
    spec: CudaSpec,
    bm: usize,
    bn: usize,
    stages: usize,
    /// Whether K is contiguous in the kernel's A and B.
    along_k: [bool; 2],
    /// Whether the copy engine loads them.
    boxed: [bool; 2],
    schedule: Schedule,
}

impl Bf16x6Kernel {
    /// Those of a step of A and of B, in f32.
    fn panel_bytes(&self) -> [usize; 2] {
        [self.bm, if self.along_k[1] { self.bn } else { self.bn.next_multiple_of(32) }].map(|width| 4 * BK * width)
    }

    fn shared_bytes(&self) -> usize {
        let stage = self.panel_bytes().iter().sum::<usize>() + 3 * 2 * BK * self.bn;
        self.stages * (stage.next_multiple_of(1024) + 24)
    }
}

impl Applied for Bf16x6Kernel {
    fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    fn steps(&self) -> usize {
        self.gemm.k.div_ceil(BK)
    }

    fn can_be_split(&self) -> bool {
        true
    }

    fn is_lopsided(&self) -> bool {
        true
    }

    fn estimate(&self) -> Estimate {
        // A consumer's twelve wgmmas, and the cutting and adding between them, which a second consumer hides.
        let (multiplying, between) = (12.0 * (self.bn as f64 / 2.0).max(16.0), 400.0 + self.bn as f64);
        let copying = if self.boxed == [true; 2] { 1.0 } else { 1.2 };
        // Single results in odd lines fill parts of sectors, which is worst where neighbours belong to one thread.
        let is_even = line_alignment(&self.gemm.c(), self.gemm.out, self.gemm.align) >= 8 || self.schedule.slices > 1;
        let results_per_cycle = match (is_even, self.schedule.swapped) {
            (true, false) => 12.0,
            (true, true) => 10.0,
            (false, true) => 2.2,
            (false, false) => 1.1,
        };
        let tile = TileWork {
            shape: [self.bm, self.bn, BK],
            step_cycles: (multiplying * self.bm as f64 / 64.0).max(multiplying + between) * copying,
            step_bytes: self.panel_bytes().iter().sum::<usize>() as f64,
            straddling_bytes: 0.0,
            line_bytes: self.boxed.map(|is_boxed| if is_boxed { 128.0 } else { 4.0 }),
            steps_in_flight: (self.stages - 1) as f64,
            turnaround_cycles: 500.0 + (self.bm * self.bn) as f64 / results_per_cycle,
            hides_turnaround: false,
            resident: 1,
            shared_bytes: self.shared_bytes(),
        };
        cost::estimate(&self.gemm, &self.spec, &self.schedule, &tile)
    }

    fn source(&self) -> Source {
        let trades_registers = self.bm == 128 && self.bn > 48;
        #[rustfmt::skip]
        let mut source = with_wgmma(source_for("gemm", &self.gemm), self.bn, self.along_k).define_all(&[
            ("BM", self.bm), ("CONSUMERS", self.bm / 64), ("STAGES", self.stages), ("TRADES_REGISTERS", trades_registers.into()),
            ("A_BOXED", self.boxed[0].into()), ("B_BOXED", self.boxed[1].into()), ("SWAPPED", self.schedule.swapped.into()),
        ]);
        source.shared_bytes = self.shared_bytes();
        source.registers = trades_registers.then_some(128);
        source
            .include(ASYNC_COPY)
            .include(HOPPER_COPIES)
            .include(include_str!("kernels/bf16x6_operands.cuh"))
            .include(include_str!("kernels/bf16x6_results.cuh"))
            .include(include_str!("kernels/bf16x6.cu"))
    }
}
