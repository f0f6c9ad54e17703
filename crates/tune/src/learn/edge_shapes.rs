//! The problems on which a predictor's members are verified: wherever kernels go wrong. They have one element, sizes
//! next to a tile, each size past a block, padding, batches, misaligned addresses and a C that is read.

use std::collections::BTreeSet;

use kernsmith_core::problem::{Blas, Routine};
use kernsmith_core::{DType, DeviceKind, Gemm, Layout, Problem};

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
    [135, 141, 2053, 1],
];
/// A member that has passed on aligned operands is checked on others at the edges from here on.
const FIRST_OF_OTHERS: usize = 4;

/// What a CUDA kernel is compiled for, beside the variant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Operands {
    /// The elements that divide the leading dimensions of A, B and C, as far as they are within the full alignment.
    pub units: [usize; 3],
    align: usize,
    beta_zero: bool,
}

impl Operands {
    pub const ALIGNED: Self = Self { units: [Self::WHOLE; 3], align: Gemm::FULL_ALIGN, beta_zero: true };
    /// This many elements of any type are fully aligned.
    const WHOLE: usize = 8;

    pub fn of(gemm: &Gemm) -> Self {
        // Short of the full alignment, only kernels of 16-bit types tell two alignments apart.
        let most_ragged = if gemm.dtype.bytes() == 2 { 2 } else { 1 };
        let unit = |layout: Layout, dtype: DType| {
            let unit = 1 << (layout.ld | layout.stride | Self::WHOLE).trailing_zeros();
            let is_whole = layout.lines * layout.batch == 1 || unit * dtype.bytes() >= Gemm::FULL_ALIGN;
            if is_whole { Self::WHOLE } else { most_ragged.min(unit) }
        };
        let units = [unit(gemm.a(), gemm.dtype), unit(gemm.b(), gemm.dtype), unit(gemm.c(), gemm.out)];
        Self { units, align: gemm.align, beta_zero: gemm.beta_zero }
    }

    /// Those of every tight product with these transposes and types that does not read C.
    pub fn of_tight(example: &Gemm) -> BTreeSet<Self> {
        let sizes = [16, 18, 17];
        let all = sizes.into_iter().flat_map(|m| sizes.into_iter().flat_map(move |n| sizes.map(|k| [m, n, k, 1])));
        all.map(|sizes| Self::of(&Gemm { beta_zero: true, ..sized(example, sizes, 1) })).collect()
    }

    /// A tight product, padded to have these alignments.
    fn applied(self, gemm: Gemm) -> Gemm {
        let lds = [gemm.lda, gemm.ldb, gemm.ldc];
        let [lda, ldb, ldc] = std::array::from_fn(|side| lds[side].next_multiple_of(Self::WHOLE) + self.units[side]);
        Gemm { lda, ldb, ldc, align: self.align, beta_zero: self.beta_zero, ..gemm }.with_tight_strides()
    }
}

/// Problems like the example at each edge, in forms that ask less and less of a kernel. On CUDA they all have these
/// operands, or else aligned ones.
pub(super) fn edges(example: &Problem, operands: Option<Operands>, device: DeviceKind) -> Vec<Vec<Problem>> {
    let in_forms =
        |(index, &sizes): (usize, &[usize; 4])| match example.as_gemm().filter(|_| device == DeviceKind::Cuda) {
            Some(gemm) => [1, 8, 64]
                .map(|unit| operands.unwrap_or(Operands::ALIGNED).applied(sized(gemm, sizes, unit)).into())
                .into(),
            None => forms(example, sizes, index),
        };
    let first = if operands.is_some() { FIRST_OF_OTHERS } else { 0 };
    EDGES.iter().enumerate().skip(first).map(in_forms).collect()
}

/// One edge in forms that ask less and less of a kernel. A member is checked on the first that is legal for it.
fn forms(example: &Problem, sizes: [usize; 4], index: usize) -> Vec<Problem> {
    let mut forms = match example {
        Problem::Gemm(gemm) => product_forms(gemm, sizes, index % 4 < 2).map(Problem::Gemm).to_vec(),
        Problem::Blas(blas) => routine_forms(blas, sizes, index % 4 < 2).map(Problem::Blas).to_vec(),
        _ => return Vec::new(),
    };
    // Aligned operands take other paths, so on every other edge they come first.
    if index % 2 == 1 {
        forms.rotate_left(2);
    }
    forms
}

fn routine_forms(example: &Blas, [m, n, k, _]: [usize; 4], beta_zero: bool) -> [Blas; 4] {
    let Blas { routine, dtype, trans, incx, incy, .. } = *example;
    let (m, n) = if routine.has_matrix() { (m, n.max(k)) } else { (1, (m * n).max(n * k)) };
    let beta_zero = beta_zero || routine != Routine::Gemv;
    let sized = |n| Blas { trans, incx, incy, beta_zero, ..Blas::new(routine, m, n, dtype) };
    let padded = |unit| Blas { lda: if routine.has_matrix() { (n + 2).next_multiple_of(unit) } else { n }, ..sized(n) };
    let backwards = if incx == 1 && incy == 1 { incx } else { -3 };
    [Blas { align: dtype.bytes(), incx: backwards, ..padded(1) }, sized(n), padded(8), sized(n.next_multiple_of(8))]
}

/// A tight product like the example, with each size but 1 rounded up to a unit.
fn sized(example: &Gemm, [m, n, k, batch]: [usize; 4], unit: usize) -> Gemm {
    let [m, n, k] = [m, n, k].map(|size| if size == 1 { 1 } else { size.next_multiple_of(unit) });
    Gemm { m, n, k, batch, align: Gemm::FULL_ALIGN, ..*example }.tight()
}

fn product_forms(example: &Gemm, sizes: [usize; 4], beta_zero: bool) -> [Gemm; 5] {
    let sized = |unit| Gemm { beta_zero, ..sized(example, sizes, unit) };
    let padded = |gemm: Gemm, unit: usize| {
        let [lda, ldb, ldc] = [gemm.lda, gemm.ldb, gemm.ldc].map(|ld| (ld + 2).next_multiple_of(unit));
        Gemm { lda, ldb, ldc, ..gemm }.with_tight_strides()
    };
    let misaligned = Gemm { align: example.out.bytes(), ..padded(sized(1), 1) };
    [misaligned, sized(1), padded(sized(1), 8), sized(8), sized(64)]
}
