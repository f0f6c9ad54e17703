//! Random quantised products, in the multiples that PyTorch asks for.

use fastrand::Rng;

use super::{BLOCK, Factors, Fp8, Quantized, Scaling};
use crate::DType;
use crate::conformance::{Suite, edge_size};

/// Turns go through each kind of factors.
pub(super) fn draw(suite: &Suite, turn: u64, rng: &mut Rng) -> Quantized {
    let asked = suite.dtype(rng);
    let (factors, dtype, units) = match turn % 7 {
        kind @ 0..=2 => {
            let scaling = [Scaling::Tensor, Scaling::Row, Scaling::Block][kind as usize];
            let types = [[Fp8::E4M3; 2], [Fp8::E4M3, Fp8::E5M2], [Fp8::E5M2, Fp8::E4M3]][rng.usize(..3)];
            let factors = Factors::Fp8 { types, scaling, is_fast: rng.bool(), has_bias: rng.bool() };
            let units = if scaling == Scaling::Block { [4, BLOCK, 4 * BLOCK] } else { [1, 16, 16] };
            (factors, asked.min(DType::F32), units)
        }
        3 => (Factors::Int8, DType::Bf16, [1, 8, 16]),
        4 => (Factors::Int8Weights, asked.min(DType::Bf16), [1, 8, 16]),
        _ => {
            let (group, inner_tiles) = (32 << rng.usize(..4), 2 << rng.usize(..3));
            (Factors::Int4Weights { group, inner_tiles }, DType::Bf16, [1, 8, group.max(16 * inner_tiles)])
        }
    };
    let [m, n, k] = [(0, 1), (1, 2), (2, 8)]
        .map(|(side, times)| edge_size(rng, times * suite.max_size).max(1).next_multiple_of(units[side]));
    Quantized { m, n, k, factors, dtype }
}
