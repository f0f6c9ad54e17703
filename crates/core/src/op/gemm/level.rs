//! The products that a level tunes.

use super::{Epilogue, Gemm, Math, Trans};
use crate::level::{Class, Draw};
use crate::{DType, DeviceKind, Problem};

pub(crate) const PRODUCTS: Class = Class {
    extents: |device| {
        // CUDA's times repeat, so a short search needs only a glance at each kernel.
        let short_searches = if device == DeviceKind::Cuda { 2000 } else { 800 };
        [[72, 0, 24], [400, short_searches, 44], [1400, 2000, 100]]
    },
    seed: 2,
    draw,
};

const BF16: (DType, Math) = (DType::Bf16, Math::Full);
const F32: (DType, Math) = (DType::F32, Math::Full);
/// Each comes more often the more it is used.
const CUDA_TYPES: [(DType, Math); 10] =
    [BF16, F32, BF16, (DType::F16, Math::Full), BF16, F32, BF16, F32, BF16, (DType::F32, Math::Tf32)];

fn draw(draw: &mut Draw) -> Option<Problem> {
    // Below the least FLOPs, a call is all overhead.
    let (types, least_flops) = match draw.device {
        DeviceKind::Cpu => (draw.types(), 200.0),
        DeviceKind::Cuda => (&CUDA_TYPES[..], 1e6),
        DeviceKind::OpenCl => (draw.types(), 1e5),
    };
    let (dtype, math) = types[draw.turn % types.len()];
    let (most, unit) = (draw.bounds().size, [1, 1, 1, 8, 8, 64][draw.rng.usize(..6)]);
    let mut sizes = [(); 3].map(|()| draw.size(most, unit));
    // Independent sizes are seldom alike, but those of real products often are.
    if draw.rng.usize(..6) == 0 {
        sizes = [(); 3].map(|()| (draw.size(4.0, 1) * sizes[0] / 2).max(1).next_multiple_of(unit.min(8)));
    }
    let [m, n, k] = sizes;
    let (trans_a, trans_b) = match draw.rng.usize(..20) {
        0..7 => (Trans::N, Trans::N),
        7..14 => (Trans::N, Trans::T),
        14..19 => (Trans::T, Trans::N),
        _ => (Trans::T, Trans::T),
    };
    let is_batched = m.max(n).max(k) <= 1024 && draw.rng.usize(..4) == 0;
    let is_linear_layer = draw.device == DeviceKind::Cuda && !is_batched && (trans_a, trans_b) == (Trans::N, Trans::T);
    let gemm = Gemm {
        math,
        trans_a,
        trans_b,
        batch: if is_batched { draw.size(2048.0, 1) } else { 1 },
        beta_zero: draw.rng.usize(..12) > 0,
        epilogue: if is_linear_layer && draw.rng.usize(..5) == 0 { Epilogue::Bias } else { Epilogue::None },
        ..Gemm::new(m, n, k, dtype)
    };
    (gemm.flops() >= least_flops).then(|| gemm.tight().into())
}
