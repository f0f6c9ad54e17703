//! The family of `strip.cu`, for a few rows of A against a B that is contiguous along n: a column-major matrix by a few
//! vectors.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Config, Estimate, Gemm, Param, Trans};

use super::cost::{self, TileWork};
use super::schedule::{Schedule, input_alignments};
use super::settings::Settings;
use super::{Applied, Design, config_of, source_for};
use crate::runtime::Source;
use crate::runtime::cuda::headers::{BARRIERS, STAGED_TILE};
use crate::runtime::cuda::sizing::{filling_splits, fitting_blocks, slice_counts};

const MAX_ROWS: usize = 8;
const LANES: [usize; 5] = [2, 4, 8, 16, 32];

pub struct Strip;

impl Design for Strip {
    fn name(&self) -> &'static str {
        "strip"
    }

    fn version(&self) -> u32 {
        1
    }

    fn params(&self, spec: &CudaSpec) -> Vec<Param> {
        vec![
            Param::sizes("lanes", LANES),
            Param::sizes("warps_k", [1, 2, 4, 8, 16]),
            Param::sizes("unroll", [1, 2, 4, 8, 16]),
            Param::sizes("slices", slice_counts(spec)),
            Param::sizes("cluster", [0, 1]),
            Param::sizes("early", [0, 1, 2, 3]),
        ]
    }

    fn apply(&self, gemm: &Gemm, config: &Config, settings: Settings, spec: &CudaSpec) -> Option<Box<dyn Applied>> {
        let [cluster, lanes, unroll, warps] = config.sizes(["cluster", "lanes", "unroll", "warps_k"])?;
        let (Settings { slices, early, .. }, chunk) = (settings, 16 / gemm.dtype.bytes());
        let suits = (1..=MAX_ROWS).contains(&gemm.m)
            && gemm.trans_b == Trans::N
            && input_alignments(gemm)[1] == 16
            && gemm.n.is_multiple_of(chunk)
            && gemm.k < 1 << 28;
        if !suits || (cluster == 1 && slices == 1) {
            return None;
        }
        let tiles = [1, gemm.n.div_ceil(lanes * chunk)];
        let schedule = Schedule {
            blocks: tiles[1].saturating_mul(gemm.batch).saturating_mul(slices),
            threads: 32 * warps,
            pair: 1,
            in_cluster: cluster == 1,
            tiles,
            group: 1,
            slices,
            early,
            ..Schedule::default()
        };
        let kernel = StripKernel { gemm: *gemm, spec: *spec, lanes, unroll, schedule };
        let is_legal = kernel.registers() <= 200
            && kernel.schedule.suits_a_busy_gpu(kernel.resident())
            && kernel.schedule.is_sound(gemm, spec, kernel.steps());
        is_legal.then(|| Box::new(kernel) as _)
    }

    fn shortlist(&self, gemm: &Gemm, spec: &CudaSpec) -> Vec<Config> {
        let mut configs = Vec::new();
        for (lanes, warps) in LANES.into_iter().flat_map(|lanes| [4, 8, 16].map(|warps| (lanes, warps))) {
            let strips = gemm.n.div_ceil(lanes * 16 / gemm.dtype.bytes()).saturating_mul(gemm.batch);
            let steps = gemm.k.div_ceil(32 * warps / lanes);
            for (slices, cluster) in filling_splits(strips, steps, spec) {
                let unroll = steps.div_ceil(slices).next_power_of_two().min(if gemm.m <= 2 { 8 } else { 4 });
                #[rustfmt::skip]
                configs.push(config_of(self.name(), &[
                    ("lanes", lanes), ("warps_k", warps), ("unroll", unroll), ("slices", slices), ("cluster", cluster),
                    ("early", if spec.capability >= 90 { 3 } else { 0 }),
                ]));
            }
        }
        configs
    }
}

struct StripKernel {
    gemm: Gemm,
    spec: CudaSpec,
    lanes: usize,
    unroll: usize,
    schedule: Schedule,
}

impl StripKernel {
    /// Its rows, its columns, and the lines of B that a block reads side by side.
    fn tile(&self) -> [usize; 3] {
        [self.gemm.m.next_power_of_two(), self.lanes * 16 / self.gemm.dtype.bytes(), self.schedule.threads / self.lanes]
    }

    /// About how many a thread needs: its sums, its loads in flight, and addresses.
    fn registers(&self) -> usize {
        let ([rows, columns, _], words) = (self.tile(), self.gemm.dtype.accumulator().bytes() / 4);
        rows * (columns / self.lanes + self.unroll) * words + 4 * self.unroll + 2 * rows + 24
    }

    fn shared_bytes(&self) -> usize {
        let [rows, columns, _] = self.tile();
        self.schedule.staged_bytes(self.schedule.threads / 32, rows, columns * self.gemm.dtype.accumulator().bytes())
    }

    fn resident(&self) -> usize {
        let by_registers = 65536 / (self.schedule.threads * self.registers().max(64));
        by_registers.min(16).min(fitting_blocks(self.shared_bytes(), &self.spec))
    }
}

impl Applied for StripKernel {
    fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    fn steps(&self) -> usize {
        self.gemm.k.div_ceil(self.tile()[2])
    }

    fn can_be_split(&self) -> bool {
        !self.schedule.in_cluster
    }

    fn estimate(&self) -> Estimate {
        let (shape @ [rows, columns, _], threads) = (self.tile(), self.schedule.threads);
        let tile = TileWork {
            shape,
            step_cycles: (threads * (rows * (columns / self.lanes + 2) + 6)) as f64 / 100.0,
            // Memory is read in pieces of 64 bytes.
            step_bytes: (threads / self.lanes * (16 * self.lanes).max(64)) as f64,
            straddling_bytes: 0.0,
            line_bytes: [self.gemm.dtype.bytes() as f64, 16.0 * self.lanes as f64],
            steps_in_flight: self.unroll as f64,
            turnaround_cycles: 400.0,
            resident: self.resident(),
            shared_bytes: self.shared_bytes(),
            hides_turnaround: false,
        };
        cost::estimate(&self.gemm, &self.spec, &self.schedule, &tile)
    }

    fn source(&self) -> Source {
        let [rows, columns, _] = self.tile();
        #[rustfmt::skip]
        let mut source = source_for("gemm", &self.gemm).define_all(&[
            ("BM", rows), ("LANES", self.lanes), ("THREADS", self.schedule.threads), ("UNROLL", self.unroll),
            ("A_ALONG_K", (self.gemm.trans_a == Trans::N).into()), ("STAGED_PITCH", columns),
            ("RESIDENT", self.resident()), ("CLUSTER_SLICES", self.schedule.cluster_slices()),
        ]);
        source.shared_bytes = self.shared_bytes();
        source.include(BARRIERS).include(STAGED_TILE).include(include_str!("kernels/strip.cu"))
    }
}
