//! The int8 kernels for AVX2, and for VNNI on vectors of 256 and 512 bits.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Dot, Int8Block, Int8Kernel, ROWS, multiply};
use crate::Isa;

pub(super) fn available(isa: Isa) -> Vec<Int8Kernel> {
    let has_vnni = is_x86_feature_detected!("avx512vnni");
    let all = [
        (Vnni512::KERNEL, has_vnni && isa >= Isa::Avx512),
        (Vnni256::KERNEL, has_vnni && isa >= Isa::Avx512Vl),
        (AvxVnni::KERNEL, is_x86_feature_detected!("avxvnni") && isa == Isa::Avx2),
        (Widened::KERNEL, isa >= Isa::Avx2),
    ];
    all.into_iter().filter(|(_, runs)| *runs && isa.is_available()).map(|(kernel, _)| kernel).collect()
}

macro_rules! kernel {
    (
        $kind:ident: $name:literal, $features:literal, $vector:ty, columns: $columns:literal, rate: $rate:literal,
        offset: $is_offset:literal, totals: $totals:ident, |$from:ident| ($of_a:expr, $of_b:expr), $add:expr
    ) => {
        struct $kind;

        impl $kind {
            const KERNEL: Int8Kernel = Int8Kernel {
                name: $name,
                columns: $columns,
                rate: $rate,
                packed_bytes: if $is_offset { 1 } else { 2 },
                multiply: Self::multiply,
            };

            #[target_feature(enable = $features)]
            unsafe fn multiply(block: &Int8Block) {
                multiply::<Self, $columns>(block);
            }
        }

        impl Dot for $kind {
            type Factors = $vector;
            type Sums = $vector;
            const STEP: usize = size_of::<$vector>() / Self::KERNEL.packed_bytes;
            const IS_OFFSET: bool = $is_offset;

            #[inline(always)]
            unsafe fn of_a($from: *const i8) -> $vector {
                $of_a
            }

            #[inline(always)]
            unsafe fn of_b($from: *const i8) -> $vector {
                $of_b
            }

            #[inline(always)]
            unsafe fn add(sums: $vector, a: $vector, b: $vector) -> $vector {
                $add(sums, a, b)
            }

            #[inline(always)]
            unsafe fn totals(sums: [$vector; ROWS]) -> [i32; ROWS] {
                $totals(sums)
            }
        }
    };
}

kernel!(
    Vnni512: "vnni512", "avx512f,avx512vnni", __m512i, columns: 6, rate: 96, offset: true, totals: totals_512,
    |from| (_mm512_xor_si512(Self::of_b(from), _mm512_set1_epi8(i8::MIN)), _mm512_loadu_si512(from.cast())),
    _mm512_dpbusd_epi32
);
kernel!(
    Vnni256: "vnni256", "avx512vl,avx512vnni", __m256i, columns: 6, rate: 56, offset: true, totals: totals_256,
    |from| (_mm256_xor_si256(Self::of_b(from), _mm256_set1_epi8(i8::MIN)), _mm256_loadu_si256(from.cast())),
    _mm256_dpbusd_epi32
);
kernel!(
    AvxVnni: "avxvnni", "avx2,avxvnni", __m256i, columns: 3, rate: 48, offset: true, totals: totals_256,
    |from| (Vnni256::of_a(from), Vnni256::of_b(from)),
    _mm256_dpbusd_avx_epi32
);
kernel!(
    Widened: "avx2", "avx2", __m256i, columns: 2, rate: 20, offset: false, totals: totals_256,
    |from| (Self::of_b(from), _mm256_cvtepi8_epi16(_mm_loadu_si128(from.cast()))),
    add_words
);

#[inline(always)]
unsafe fn add_words(sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
    _mm256_add_epi32(sums, _mm256_madd_epi16(a, b))
}

#[inline(always)]
unsafe fn totals_256([a, b, c, d]: [__m256i; ROWS]) -> [i32; ROWS] {
    add_halves(_mm256_hadd_epi32(_mm256_hadd_epi32(a, b), _mm256_hadd_epi32(c, d)))
}

#[inline(always)]
unsafe fn totals_512([a, b, c, d]: [__m512i; ROWS]) -> [i32; ROWS] {
    let first = _mm512_add_epi32(_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b));
    let second = _mm512_add_epi32(_mm512_unpacklo_epi32(c, d), _mm512_unpackhi_epi32(c, d));
    let all = _mm512_add_epi32(_mm512_unpacklo_epi64(first, second), _mm512_unpackhi_epi64(first, second));
    add_halves(_mm256_add_epi32(_mm512_castsi512_si256(all), _mm512_extracti64x4_epi64::<1>(all)))
}

#[inline(always)]
unsafe fn add_halves(sums: __m256i) -> [i32; ROWS] {
    transmute(_mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256::<1>(sums)))
}
