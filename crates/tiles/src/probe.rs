//! Loops that do nothing but arithmetic, or nothing but loads, to measure a processor's limits.

use std::hint::black_box;

use crate::real::Real;
use crate::vector::Vector;

/// Enough independent multiply-adds to cover their latency on every unit, and few enough for 16 registers.
pub const PEAK_CHAINS: usize = 12;

#[inline(always)]
pub(crate) unsafe fn peak<V: Vector>(rounds: usize) -> f64 {
    // SAFETY: the caller has the instruction set.
    unsafe {
        let factor = V::splat(black_box(V::Element::of(0.5)));
        let mut chains = black_box([factor; PEAK_CHAINS]);
        for _ in 0..rounds {
            for chain in &mut chains {
                *chain = chain.mul_add(factor, factor);
            }
        }
        total(&chains)
    }
}

#[inline(always)]
pub(crate) unsafe fn stream<V: Vector>(from: *const u8, bytes: usize) -> f64 {
    const CHAINS: usize = 8;
    // SAFETY: the caller has the instruction set, and vouches for the bytes.
    unsafe {
        let mut chains = [V::zero(); CHAINS];
        let (mut from, one) = (from.cast::<V::Element>(), V::splat(V::Element::ONE));
        // Reading at four places keeps more misses in flight than reading at one.
        let rounds = bytes / size_of_val(&chains);
        for _ in 0..rounds {
            for (index, chain) in chains.iter_mut().enumerate() {
                *chain = V::load(from.add((index / 2 * 2 * rounds + index % 2) * V::LANES)).mul_add(one, *chain);
            }
            from = from.add(2 * V::LANES);
        }
        total(&chains)
    }
}

/// Uses every chain, so that none is optimised away.
#[inline(always)]
unsafe fn total<V: Vector>(chains: &[V]) -> f64 {
    let mut total = 0.0;
    for &four in chains.as_chunks::<4>().0 {
        // SAFETY: the caller has the instruction set.
        for sum in unsafe { V::sums(four) } {
            total += sum.to_f64();
        }
    }
    total
}
