//! The family of `shallow.cu`, for a K so short that writing C is most of the work.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Config, Estimate, Gemm, Param, Trans};

use super::cost::{self, TileWork};
use super::schedule::{Schedule, line_alignment};
use super::settings::Settings;
use super::{Applied, Design, config_of, source_for};
use crate::runtime::Source;

/// The most registers that a thread gives to its columns of B.
const MAX_REGISTERS: usize = 128;
/// What K is rounded up to.
const DEPTHS: [usize; 5] = [4, 8, 16, 24, 32];
const HEIGHTS: [usize; 6] = [8, 16, 32, 64, 128, 256];

pub struct Shallow;

impl Design for Shallow {
    fn name(&self) -> &'static str {
        "shallow"
    }

    fn version(&self) -> u32 {
        1
    }

    fn params(&self, _spec: &CudaSpec) -> Vec<Param> {
        vec![
            Param::sizes("bm", HEIGHTS),
            Param::sizes("warps_m", [1, 2, 4, 8]),
            Param::sizes("warps_n", [1, 2, 4, 8]),
            Param::sizes("early", [0, 1]),
        ]
    }

    fn apply(&self, gemm: &Gemm, config: &Config, settings: Settings, spec: &CudaSpec) -> Option<Box<dyn Applied>> {
        let bk = DEPTHS.into_iter().find(|&depth| depth >= gemm.k)?;
        let [bm, warps_m, warps_n] = config.sizes(["bm", "warps_m", "warps_n"])?;
        let tiles = [gemm.m.div_ceil(bm), gemm.n.div_ceil(128 * warps_n)];
        let schedule = Schedule {
            blocks: tiles[0].saturating_mul(tiles[1]).saturating_mul(gemm.batch),
            threads: 32 * warps_m * warps_n,
            pair: 1,
            tiles,
            group: 1,
            slices: 1,
            // It has nothing to prefetch.
            early: settings.early.min(1),
            ..Schedule::default()
        };
        let kernel = ShallowKernel { gemm: *gemm, spec: *spec, bm, bk, warps_n, schedule };
        let is_legal = kernel.registers() <= MAX_REGISTERS
            && kernel.schedule.threads <= 256
            && kernel.schedule.is_sound(gemm, spec, 1);
        is_legal.then(|| Box::new(kernel) as _)
    }

    fn shortlist(&self, _gemm: &Gemm, spec: &CudaSpec) -> Vec<Config> {
        let config = |bm: usize, [warps_m, warps_n]: [usize; 2]| {
            let sizes = [("bm", bm), ("warps_m", warps_m), ("warps_n", warps_n)];
            config_of(self.name(), &sizes).with("early", i64::from(spec.capability >= 90))
        };
        [[1, 4], [2, 2], [4, 1]].into_iter().flat_map(|warps| HEIGHTS.map(|bm| config(bm, warps))).collect()
    }
}

struct ShallowKernel {
    gemm: Gemm,
    spec: CudaSpec,
    bm: usize,
    bk: usize,
    warps_n: usize,
    schedule: Schedule,
}

impl ShallowKernel {
    /// Those that hold B.
    fn registers(&self) -> usize {
        self.bk * self.gemm.dtype.accumulator().bytes()
    }

    fn run(&self) -> usize {
        let align = line_alignment(&self.gemm.c(), self.gemm.out, self.gemm.align);
        if self.gemm.n.is_multiple_of(4) && align >= (4 * self.gemm.out.bytes()).min(16) { 4 } else { 1 }
    }
}

impl Applied for ShallowKernel {
    fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    fn steps(&self) -> usize {
        1
    }

    fn can_be_split(&self) -> bool {
        false
    }

    fn estimate(&self) -> Estimate {
        let (bn, threads, bytes) = (128 * self.warps_n, self.schedule.threads, self.gemm.dtype.bytes());
        let instructions = self.bm * bn * (self.registers() / 4 + 2 + 2 / self.run()) + threads * 12 * self.bk;
        let tile = TileWork {
            shape: [self.bm, bn, self.bk],
            step_cycles: instructions as f64 / 120.0,
            step_bytes: ((self.bm + 4 * threads) * self.bk * bytes) as f64,
            straddling_bytes: 0.0,
            line_bytes: [bytes as f64; 2],
            steps_in_flight: 1.0,
            turnaround_cycles: 300.0,
            resident: (65536 / (threads * (self.registers() + 40))).clamp(1, 16),
            shared_bytes: self.bm * self.registers(),
            hides_turnaround: false,
        };
        cost::estimate(&self.gemm, &self.spec, &self.schedule, &tile)
    }

    fn source(&self) -> Source {
        #[rustfmt::skip]
        let constants = [
            ("BK", self.bk), ("BM", self.bm), ("WARPS_M", self.schedule.threads / 32 / self.warps_n), ("WARPS_N", self.warps_n),
            ("A_ALONG_K", (self.gemm.trans_a == Trans::N).into()), ("B_ALONG_K", (self.gemm.trans_b == Trans::T).into()),
            ("RUN", self.run()),
        ];
        source_for("gemm", &self.gemm).define_all(&constants).include(include_str!("kernels/shallow.cu"))
    }
}
