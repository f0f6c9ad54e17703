//! Products as the predictor sees them, and the edge shapes on which its kernels are verified. Those have one element,
//! sizes next to a tile, each size past a block, padding, batches, misaligned addresses and a C that is read.

use super::{Gemm, Layout};
use crate::predict::{Form, Operands, Outline, Predictable, Variant};
use crate::{DType, Problem};

/// m, n, k and the batch. Small, so that hundreds of members are checked in seconds.
const EDGES: [[usize; 4]; 9] = [
    [1, 1, 1, 1],
    [1, 263, 1031, 1],
    [7, 4133, 67, 1],
    [4133, 5, 67, 1],
    [13, 21, 9001, 1],
    [17, 33, 65, 3],
    [257, 271, 3, 1],
    [263, 287, 521, 1],
    [135, 141, 2053, 2],
];
/// More tiles than a GPU runs at once, so that a persistent kernel's blocks each take several.
const MANY_TILES: [usize; 4] = [1420, 3500, 67, 1];
/// A kernel for a few rows is compiled for their number, rounded up to a power of two. The edges have 1 and 8.
const FEW_ROWS: [[usize; 4]; 2] = [[2, 263, 1031, 1], [3, 263, 1031, 1]];

/// This many elements of any type are fully aligned.
const WHOLE: usize = 8;

pub(super) fn outline(gemm: &Gemm) -> Outline {
    let [a, b, c] = gemm.layouts();
    let operands = [(a, gemm.dtype), (b, gemm.dtype), (c, gemm.out)];
    // Short of the full alignment, only kernels of 16-bit types tell two alignments apart.
    let most_ragged = if gemm.dtype.bytes() == 2 { 2 } else { 1 };
    let unit = |(layout, dtype): (Layout, DType)| {
        let steps = if layout.lines > 1 { layout.ld } else { 0 } | if layout.batch > 1 { layout.stride } else { 0 };
        let unit = 1 << (steps | WHOLE).trailing_zeros();
        if unit * dtype.bytes() >= Gemm::FULL_ALIGN { WHOLE } else { most_ragged.min(unit) }
    };
    let Gemm { trans_a, trans_b, epilogue, dtype, out, align, beta_zero, .. } = *gemm;
    let variant = Variant([trans_a as u8, trans_b as u8, epilogue as u8, dtype as u8, out as u8]);
    Outline {
        sizes: [gemm.m, gemm.n, gemm.k, gemm.batch],
        alignments: operands.map(|(layout, dtype)| Outline::alignment(layout, dtype, align)),
        form: Form { variant, operands: Some(Operands { units: operands.map(unit), align, beta_zero }) },
        reads_output: !beta_zero,
    }
}

impl Predictable for Gemm {
    fn resized(&self, [m, n, k, batch]: [usize; 4]) -> Problem {
        Self { m, n, k, batch, ..*self }.tight().canonical().into()
    }

    fn with_operands(&self, Operands { units, align, beta_zero }: Operands) -> Problem {
        let gemm = self.tight();
        let lds = [gemm.lda, gemm.ldb, gemm.ldc];
        let [lda, ldb, ldc] = std::array::from_fn(|side| lds[side].next_multiple_of(WHOLE) + units[side]);
        Self { lda, ldb, ldc, align, beta_zero, ..gemm }.with_tight_strides().into()
    }

    fn edges(&self, operands: Option<Operands>) -> Vec<Vec<Problem>> {
        match operands {
            Some(it) => EDGES.into_iter().chain([MANY_TILES]).map(|sizes| compiled_versions(self, sizes, it)).collect(),
            None => EDGES.into_iter().enumerate().map(|(index, sizes)| versions(self, sizes, index)).collect(),
        }
    }

    fn side_edges(&self, operands: Operands) -> Vec<Vec<Problem>> {
        FEW_ROWS.map(|sizes| compiled_versions(self, sizes, operands)).into()
    }
}

fn compiled_versions(template: &Gemm, sizes: [usize; 4], operands: Operands) -> Vec<Problem> {
    [1, 8, 64].map(|unit| sized(template, sizes, unit).with_operands(operands)).into()
}

/// One edge in versions that ask less and less of a kernel. A member is checked on the first that is legal for it.
fn versions(template: &Gemm, sizes: [usize; 4], index: usize) -> Vec<Problem> {
    let sized = |unit| Gemm { beta_zero: index % 4 < 2, ..sized(template, sizes, unit) };
    let padded = |gemm: Gemm, unit: usize| {
        let [lda, ldb, ldc] = [gemm.lda, gemm.ldb, gemm.ldc].map(|ld| (ld + 2).next_multiple_of(unit));
        Gemm { lda, ldb, ldc, ..gemm }.with_tight_strides()
    };
    let misaligned = Gemm { align: template.out.bytes(), ..padded(sized(1), 1) };
    let mut versions = [misaligned, sized(1), padded(sized(1), 8), sized(8), sized(64)];
    // Aligned operands take other paths, so on every other edge they come first.
    versions.rotate_left(index % 2 * 2);
    versions.map(Problem::from).into()
}

/// A tight product like the template, with each size but 1 rounded up to a unit.
fn sized(template: &Gemm, [m, n, k, batch]: [usize; 4], unit: usize) -> Gemm {
    let [m, n, k] = [m, n, k].map(|size| if size == 1 { 1 } else { size.next_multiple_of(unit) });
    Gemm { m, n, k, batch, align: Gemm::FULL_ALIGN, ..*template }.tight()
}
