//! Random convolutions, with the borders, strides and channel counts that kernels tend to get wrong.

use fastrand::Rng;

use super::{Axis, Conv, Epilogue, FULL_ALIGN, Math, Pass};
use crate::DType;
use crate::conformance::{Suite, edge_size};

/// Turns go through each pass in each layout.
pub(super) fn draw(suite: &Suite, turn: u64, rng: &mut Rng) -> Conv {
    let (dtype, rank) = (suite.dtype(rng), [1, 2, 2, 2, 2, 3][rng.usize(..6)]);
    let pass = [Pass::Forward, Pass::Data, Pass::Weight][(turn % 3) as usize];
    // Fast paths need aligned operands, which sizes drawn freely would almost never give.
    let is_plain = rng.usize(..3) > 0;
    let longest = ((4 * suite.max_size) as f64).powf(1.0 / rank as f64).ceil() as usize;
    let (mut axes, is_even) = (Vec::new(), rng.bool());
    while axes.len() < rank {
        axes.push(axes.last().copied().filter(|_| is_even).unwrap_or_else(|| axis(longest, rank, is_plain, rng)));
    }
    let unit = if is_plain { 8 } else { 1 };
    let mut count = |most: usize| edge_size(rng, most.max(1)).max(1).next_multiple_of(unit);
    let (most, narrow) = (suite.max_size / 2, count(8));
    let (groups, channels, filters) = match (count(most), count(most), rng.usize(..8)) {
        (groups, _, 0..=1) => (groups, 1, 1),
        (groups, _, 2) => (groups.min(16), narrow, narrow),
        (channels, filters, 3) => (rng.usize(2..4), channels.div_ceil(2), filters.div_ceil(2)),
        (_, filters, 4) => (1, rng.usize(1..5), filters),
        (channels, filters, _) => (1, channels, filters),
    };
    let has_epilogue = pass != Pass::Weight && rng.bool();
    Conv {
        groups,
        pass,
        channels_last: turn / 3 % 2 == 1,
        math: if dtype == DType::F32 && rng.bool() { Math::Tf32 } else { Math::Full },
        epilogue: if has_epilogue { Epilogue::ALL[rng.usize(1..4)] } else { Epilogue::None },
        align: if is_plain || rng.bool() { FULL_ALIGN } else { (dtype.bytes() << rng.usize(..3)).min(FULL_ALIGN) },
        ..Conv::new(rng.usize(1..6), groups * channels, groups * filters, &axes, dtype)
    }
}

fn axis(longest: usize, rank: usize, is_plain: bool, rng: &mut Rng) -> Axis {
    let window = [1, 1, 2, 3, 3, 3, 4, 5, 7][rng.usize(..if rank == 3 { 6 } else { 9 })];
    let stride = [1, 1, 1, 1, 2, 2, 3, window][rng.usize(..8)];
    let dilation = if rng.usize(..5) == 0 { rng.usize(2..4) } else { 1 };
    let reach = Axis { window, dilation, ..Axis::UNIT }.reach();
    let pad = match rng.usize(..6) {
        0 => [rng.usize(..=reach), rng.usize(..=reach)],
        1 => [0; 2],
        _ => [if window == stride { 0 } else { reach / 2 }; 2],
    };
    let size = rng.usize(1..=longest.max(1)).max(reach.saturating_sub(pad[0] + pad[1]));
    Axis { size: size.next_multiple_of(if is_plain { 1 << rng.usize(..3) } else { 1 }), window, stride, pad, dilation }
}
