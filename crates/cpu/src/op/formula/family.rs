//! The configurations that can compute a formula.

use std::sync::Arc;

use kernsmith_core::problem::{Blas, Routine};
use kernsmith_core::{Config, Device, Estimate, Family, Gemm, Param, Problem, Rules, Space, Trans};
use kernsmith_tiles::Isa;

use super::loops::STREAMS;
use super::{column, direct};
use crate::device::Processor;
use crate::op::Kernels;

/// The version of both families.
pub const FORMULA_VERSION: u32 = 1;
pub(super) const DIRECT: &str = "direct";
pub(super) const BLOCKS: &str = "blocks";
pub(super) const BLOCK_SIZES: [usize; 6] = [64, 128, 256, 512, 1024, 4096];
/// Round figures for one core: a fork and join, a step of a formula on one element, and memory's bytes a microsecond.
const FORK_US: f64 = 0.6;
const STEP_US: f64 = 4e-5;
const BYTES_PER_US: [f64; 2] = [80e3, 15e3];

/// The configurations that can compute a canonical problem.
pub fn space(problem: &Problem, device: &Device) -> Space {
    let (Some(fused), Some(processor)) = (problem.fused(), Processor::of(device)) else {
        return Space::default();
    };
    let model = Arc::new(Model {
        processor,
        bytes: fused.bytes(),
        can_stream: matches!(problem, Problem::Blas(blas) if direct::can_stream(blas.routine)),
        points: fused.points() as f64,
        is_column: matches!(problem, Problem::Blas(blas) if column::walk(blas).is_some()),
        steps: fused.formula.nodes.len() as f64,
    });
    let mut space = product(problem).map(|gemm| gemm.space(device)).unwrap_or_default();
    if matches!(problem, Problem::Blas(blas) if direct::can_compute(blas)) {
        space.families.push(family(DIRECT, &model));
    }
    space.families.push(family(BLOCKS, &model));
    space
}

pub fn family_version(family: &str) -> Option<u32> {
    [DIRECT, BLOCKS].contains(&family).then_some(FORMULA_VERSION)
}

/// The product that a routine of level 2 is, if it is one. The tiles of products then compete too.
pub(super) fn product(problem: &Problem) -> Option<Gemm> {
    let &Problem::Blas(Blas { routine, m, n, dtype, trans, lda, incx, incy, beta_zero, align, .. }) = problem else {
        return None;
    };
    let (incx, incy) =
        (usize::try_from(incx).ok().filter(|&step| step > 0)?, usize::try_from(incy).ok().filter(|&step| step > 0)?);
    let gemm = match (routine, trans) {
        (Routine::Gemv, Trans::N) => Gemm { lda, ldb: incx, ldc: incy, beta_zero, ..Gemm::new(m, 1, n, dtype) },
        (Routine::Gemv, Trans::T) if incy == 1 => {
            Gemm { trans_a: Trans::T, lda: incx, ldb: lda, beta_zero, ..Gemm::new(1, n, m, dtype) }
        }
        (Routine::Ger, _) => {
            let (trans_b, ldb) = if incy == 1 { (Trans::N, n) } else { (Trans::T, incy) };
            Gemm { trans_b, lda: incx, ldb, ldc: lda, beta_zero: false, ..Gemm::new(m, n, 1, dtype) }
        }
        _ => return None,
    };
    (m > 0 && n > 0).then(|| Gemm { align, ..gemm }.canonical())
}

/// The instruction sets that have loops of their own, widest last.
pub(super) fn isas(processor: &Processor) -> Vec<Isa> {
    if processor.isa == Isa::Avx512 { vec![Isa::Avx2, Isa::Avx512] } else { vec![processor.isa] }
}

fn family(name: &str, model: &Arc<Model>) -> Family {
    let (names, counts): (Vec<_>, _) =
        (isas(&model.processor).into_iter().map(Isa::name).collect(), model.processor.thread_counts());
    let mut params = vec![Param::choices("isa", &names), Param::sizes("threads", counts.iter().copied())];
    let mut start = Config::new(name).with("isa", names[names.len() - 1]);
    if name == BLOCKS {
        params.push(Param::sizes("block", BLOCK_SIZES));
        start = start.with("block", 256);
    } else {
        let is_far = model.can_stream && model.bytes > (model.processor.threads * model.processor.l2_bytes) as f64;
        params.push(Param::sizes("streams", [1, STREAMS].into_iter().take(1 + usize::from(is_far))));
        start = start
            .with("streams", if model.bytes > model.processor.l3_bytes as f64 && is_far { STREAMS as i64 } else { 1 });
    }
    let mut starts: Vec<_> = counts.into_iter().map(|count| start.clone().with("threads", count as i64)).collect();
    starts.sort_by(|x, y| model.time_us(x).total_cmp(&model.time_us(y)));
    starts.truncate(3);
    Family { name: name.into(), version: FORMULA_VERSION, params, starts, rules: model.clone() }
}

struct Model {
    processor: Processor,
    bytes: f64,
    can_stream: bool,
    points: f64,
    is_column: bool,
    steps: f64,
}

impl Model {
    fn time_us(&self, config: &Config) -> f64 {
        let threads = config.size("threads").unwrap_or(1) as f64;
        let rate = BYTES_PER_US[usize::from(self.bytes / threads > self.processor.l2_bytes as f64)];
        // Each step of each block costs about as much as 100 elements.
        let stepping = config
            .size("block")
            .map_or(0.0, |block| 0.1 + self.points * self.steps * STEP_US * (1.0 + 100.0 / block as f64) / threads);
        let memory_us = if self.is_column { self.points * column::ELEMENT_US } else { self.bytes / rate };
        memory_us / threads + stepping + FORK_US * threads.log2()
    }
}

impl Rules for Model {
    fn is_legal(&self, _: &Config) -> bool {
        true
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        Some(Estimate { bytes_moved: self.bytes, ..Estimate::of_time(self.time_us(config)) })
    }
}
