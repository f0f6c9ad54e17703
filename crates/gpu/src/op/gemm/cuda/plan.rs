//! A schedule's launches: repacking if it needs any, the family's kernel, and adding up slices if a cluster does not.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{DType, Gemm, Layout};

use super::schedule::Schedule;
use super::{Applied, source_for};
use crate::runtime::cuda::{TensorMap, headers, sizing};
use crate::runtime::{Address, Arg, Grid, Launch, Plan, Source};

const HELPER_THREADS: usize = 256;

/// The main kernel's source, then those of the helpers that it needs.
pub(super) fn sources(gemm: &Gemm, applied: &dyn Applied) -> Vec<Source> {
    let mut sources = vec![applied.source()];
    if applied.schedule().repacks.contains(&true) {
        // It only moves bits, so one binary serves both 16-bit types.
        sources.push(Source::cuda("repack", (DType::F16, DType::F16)).include(include_str!("kernels/repack.cu")));
    }
    if applied.schedule().has_partials() {
        sources.push(source_for("reduce", gemm).include(headers::REDUCE));
    }
    sources
}

pub(super) fn of(gemm: &Gemm, spec: &CudaSpec, applied: &dyn Applied) -> Plan {
    let schedule = applied.schedule();
    let scratch @ [a_bytes, b_bytes, _] = schedule.scratch(gemm);
    let (scratch_bytes, is_lopsided) = (scratch.iter().sum(), applied.is_lopsided());
    let mut plan = Plan { sources: sources(gemm, applied), launches: Vec::new(), scratch_bytes, is_lopsided };
    if gemm.is_empty() {
        return plan;
    }
    let [a, b] = [(0, 0), (1, a_bytes)]
        .map(|(side, start)| if schedule.repacks[side] { Address::Scratch(start) } else { Address::Operand(side) });
    if schedule.repacks.contains(&true) {
        plan.launches.push(repack(gemm, schedule, [a, b]));
    }

    let partials = if schedule.has_partials() { Address::Scratch(a_bytes + b_bytes) } else { Address::Null };
    let packed = schedule.packed(gemm);
    let (seen, inputs) = if schedule.swapped { (packed.twin(), [b, a]) } else { (packed, [a, b]) };
    let mut args = vec![call(&seen, schedule, inputs, partials)];
    let matrices = [inputs[0], inputs[1], Address::Operand(2)].into_iter().zip(seen.layouts());
    for (shape, (address, layout)) in schedule.boxes.into_iter().flatten().zip(matrices) {
        args.push(Arg::TensorMap(
            shape.map(|shape| TensorMap::of_matrices(address, gemm.dtype.bytes(), &layout, shape)),
        ));
    }
    let grid = Grid { cluster: schedule.cluster(), ..Grid::linear(schedule.blocks, schedule.threads) };
    plan.launches.push(Launch::new("gemm", grid.overlapping(), args));

    if schedule.has_partials() {
        let (grid, args) = (
            sizing::reduce_grid(gemm.batch * gemm.m * gemm.n.div_ceil(4), schedule.slices, spec),
            vec![call(&packed, schedule, [a, b], partials)],
        );
        plan.launches.push(Launch { source: plan.sources.len() - 1, kernel: "reduce", grid, args });
    }
    plan
}

/// `Call` in `call.cuh`.
fn call(gemm: &Gemm, schedule: &Schedule, [a, b]: [Address; 2], partials: Address) -> Arg {
    let count = |count: usize| Arg::Uint(count as u32);
    let fields = vec![
        ("a", Arg::Pointer(a)),
        ("b", Arg::Pointer(b)),
        ("c", Arg::Pointer(Address::Operand(2))),
        ("bias", Arg::Pointer(if gemm.epilogue.has_bias() { Address::Operand(3) } else { Address::Null })),
        ("partials", Arg::Pointer(partials)),
        ("m", Arg::size(gemm.m)),
        ("n", Arg::size(gemm.n)),
        // With alpha = 0, BLAS reads neither A nor B, so that their NaNs do not reach C.
        ("k", Arg::UnlessZero { scalar: 0, count: gemm.k as u64 }),
        ("lda", Arg::size(gemm.lda)),
        ("ldb", Arg::size(gemm.ldb)),
        ("ldc", Arg::size(gemm.ldc)),
        ("stride_a", Arg::size(gemm.stride_a)),
        ("stride_b", Arg::size(gemm.stride_b)),
        ("stride_c", Arg::size(gemm.stride_c)),
        ("alpha", if gemm.k == 0 { Arg::Real(0.0, DType::F64) } else { Arg::Scalar(0, DType::F64) }),
        ("beta", Arg::Scalar(1, DType::F64)),
        ("batch", count(gemm.batch)),
        ("tiles_m", count(schedule.tiles[0])),
        ("tiles_n", count(schedule.tiles[1])),
        ("group", count(schedule.group.clamp(1, schedule.tiles[0]))),
        ("slices", count(schedule.slices)),
        ("early", count(schedule.early)),
    ];
    Arg::Struct("Call", fields)
}

fn repack(gemm: &Gemm, schedule: &Schedule, to: [Address; 2]) -> Launch {
    let (mut jobs, mut chunks) = (Vec::new(), 0);
    for side in (0..2).filter(|&side| schedule.repacks[side]) {
        let Layout { lines, length, ld, batch, stride } = gemm.layouts()[side];
        let batch = if stride == 0 { 1 } else { batch };
        let fields = vec![
            ("from", Arg::Pointer(Address::Operand(side))),
            ("to", Arg::Pointer(to[side])),
            ("lines", Arg::size(lines)),
            ("length", Arg::size(length)),
            ("ld", Arg::size(ld)),
            ("batch", Arg::size(batch)),
            ("stride", Arg::size(stride)),
            ("packed_ld", Arg::size(schedule.packed(gemm).layouts()[side].ld)),
        ];
        jobs.push(Arg::Struct("Repack", fields));
        chunks = chunks.max(batch.saturating_mul(lines).saturating_mul(length.div_ceil(8)));
    }
    let grid = Grid { groups: [chunks.div_ceil(HELPER_THREADS), jobs.len(), 1], ..Grid::linear(0, HELPER_THREADS) };
    // The kernel takes two jobs, and with one row of blocks does only the first.
    jobs.resize(2, jobs[0].clone());
    Launch { source: 1, kernel: "repack", grid: grid.overlapping(), args: jobs }
}
