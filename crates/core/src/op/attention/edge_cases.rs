//! Attention for the conformance suite.

use fastrand::Rng;

use super::{Attention, FEW_QUERIES, SHORT};
use crate::DType;
use crate::conformance::{Suite, edge_size};

/// Turns go through decoding, and the two passes of a short sequence.
pub(super) fn draw(suite: &Suite, turn: u64, rng: &mut Rng) -> Attention {
    let (is_decoding, kv_heads) = (turn.is_multiple_of(3), rng.usize(1..=3));
    let [queries, keys] = match [(); 2].map(|()| edge_size(rng, suite.max_size.min(SHORT)).max(1)) {
        [_, keys] if is_decoding => [if rng.bool() { 1 } else { rng.usize(2..=FEW_QUERIES) }, FEW_QUERIES + 8 * keys],
        [queries, _] if rng.bool() => [queries; 2],
        lengths => lengths,
    };
    let groups: &[usize] = if is_decoding { &[1, 2, 4, 7, 8] } else { &[1, 1, 1, 2, 3] };
    let widths = [8, 32, 32, 40, 64, 64, 64, 80, 96, 128, 128, 256];
    Attention {
        batch: rng.usize(1..=3),
        heads: kv_heads * groups[rng.usize(..groups.len())],
        kv_heads,
        queries,
        keys,
        width: widths[rng.usize(..widths.len())],
        is_causal: !is_decoding && rng.usize(..3) == 0,
        bias: (rng.usize(..5) < 2).then(|| [(); 3].map(|()| rng.usize(..3) > 0)),
        is_backward: turn % 3 == 2,
        is_interleaved: rng.bool(),
        dtype: suite.dtype(rng).min(DType::Bf16),
    }
}
