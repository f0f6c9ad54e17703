//! The family of `stream.cu`, for a few rows of A against a B that is contiguous along K: a linear layer that decodes.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Config, Estimate, Gemm, Param, Trans};

use super::cost::{self, TileWork};
use super::schedule::{Schedule, input_alignments};
use super::settings::Settings;
use super::{Applied, Design, config_of, source_for};
use crate::runtime::Source;

const MAX_ROWS: usize = 8;

pub struct Stream;

impl Design for Stream {
    fn name(&self) -> &'static str {
        "stream"
    }

    fn version(&self) -> u32 {
        1
    }

    fn params(&self, _spec: &CudaSpec) -> Vec<Param> {
        vec![
            Param::sizes("columns", [1, 2, 4]),
            Param::sizes("warps_n", [1, 2, 4, 8]),
            Param::sizes("warps_k", [1, 2, 4, 8, 16]),
            Param::sizes("unroll", [1, 2, 4, 8]),
            Param::sizes("early", [0, 1, 2, 3]),
        ]
    }

    fn apply(&self, gemm: &Gemm, config: &Config, settings: Settings, spec: &CudaSpec) -> Option<Box<dyn Applied>> {
        let [columns, unroll, warps_k, warps_n] = config.sizes(["columns", "unroll", "warps_k", "warps_n"])?;
        let chunk = 16 / gemm.dtype.bytes();
        let suits = (1..=MAX_ROWS).contains(&gemm.m)
            && (gemm.trans_a, gemm.trans_b) == (Trans::N, Trans::T)
            && input_alignments(gemm) == [16, 16]
            && gemm.k.is_multiple_of(chunk)
            && gemm.k < 1 << 28;
        let tiles = [1, gemm.n.div_ceil(columns * warps_n)];
        let blocks = tiles[1].saturating_mul(gemm.batch);
        let threads = 32 * warps_n * warps_k;
        let schedule = Schedule {
            blocks,
            threads,
            pair: 1,
            tiles,
            group: 1,
            slices: 1,
            early: settings.early,
            ..Schedule::default()
        };
        let is_legal = suits && threads <= 512 && columns * unroll <= 16 && schedule.is_sound(gemm, spec, 1);
        is_legal.then(|| {
            Box::new(StreamKernel { gemm: *gemm, spec: *spec, columns, warps_n, warps_k, unroll, schedule }) as _
        })
    }

    fn shortlist(&self, _gemm: &Gemm, spec: &CudaSpec) -> Vec<Config> {
        let config = |[columns, warps_n, warps_k, unroll]: [usize; 4], early: usize| {
            let sizes = [("columns", columns), ("warps_n", warps_n), ("warps_k", warps_k), ("unroll", unroll)];
            config_of(self.name(), &sizes).with("early", early as i64)
        };
        let shapes = [[4, 2, 4, 2], [4, 2, 4, 1], [1, 1, 8, 2], [2, 1, 1, 4], [2, 4, 1, 4], [1, 1, 16, 8]];
        let overlaps: &[usize] = if spec.capability >= 90 { &[3, 2] } else { &[0] };
        shapes.into_iter().flat_map(|shape| overlaps.iter().map(move |&early| config(shape, early))).collect()
    }
}

struct StreamKernel {
    gemm: Gemm,
    spec: CudaSpec,
    columns: usize,
    warps_n: usize,
    warps_k: usize,
    unroll: usize,
    schedule: Schedule,
}

impl StreamKernel {
    fn rows(&self) -> usize {
        self.gemm.m.next_power_of_two()
    }
}

impl Applied for StreamKernel {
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
        let (rows, width, bytes) = (self.rows(), self.columns * self.warps_n, self.gemm.dtype.bytes());
        let depth = self.warps_k * 32 * 16 / bytes;
        // Widening a 16-bit element costs an instruction of its own.
        let instructions = rows * self.columns + if bytes == 2 { rows + self.columns } else { 0 };
        let tile = TileWork {
            shape: [rows, width, depth],
            step_cycles: (instructions * self.warps_n * depth) as f64 / 100.0,
            step_bytes: (width * depth * bytes) as f64,
            straddling_bytes: 0.0,
            line_bytes: [16.0; 2],
            steps_in_flight: self.unroll as f64,
            turnaround_cycles: 300.0,
            resident: 1024 / self.schedule.threads,
            shared_bytes: 0,
            hides_turnaround: false,
        };
        cost::estimate(&self.gemm, &self.spec, &self.schedule, &tile)
    }

    fn source(&self) -> Source {
        #[rustfmt::skip]
        let constants = [
            ("ROWS", self.rows()), ("COLUMNS", self.columns), ("WARPS_N", self.warps_n), ("WARPS_K", self.warps_k),
            ("UNROLL", self.unroll),
        ];
        source_for("gemm", &self.gemm).define_all(&constants).include(include_str!("kernels/stream.cu"))
    }
}
