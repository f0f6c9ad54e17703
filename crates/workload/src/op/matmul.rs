//! Matrix products, and the problems that they pose to the tuner.

use kernsmith_core::problem::{Blas, Routine};
use kernsmith_core::{DType, Epilogue, Gemm, Math, Order, Problem, Trans};

use super::Keyed;
use crate::Element;
use crate::tensor::{Operand, broadcast, volume};

/// How one matrix, or a batch of them, lies in row-major memory. `None` is tight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Storage {
    pub trans: Trans,
    pub ld: Option<u64>,
    pub batch_stride: Option<u64>,
}

impl Storage {
    pub const PLAIN: Self = Self::tight(Trans::N);
    pub const TRANSPOSED: Self = Self::tight(Trans::T);

    pub const fn tight(trans: Trans) -> Self {
        Self { trans, ld: None, batch_stride: None }
    }

    /// What BLAS is told of a strided matrix. PyTorch copies one that BLAS cannot describe, which makes it plain.
    pub fn of(matrix: &Operand) -> Option<Self> {
        let strides = matrix.strides.as_deref()?;
        let (&[.., rows, columns], &[.., row_stride, column_stride]) = (matrix.shape.as_slice(), strides) else {
            return None;
        };
        // The stride of an axis of one element is arbitrary.
        let lines = |lines: u64, line_stride: u64, length: u64, step: u64| {
            let fits = (step == 1 || length == 1) && (line_stride >= length || lines == 1);
            fits.then_some(if lines == 1 { length } else { line_stride })
        };
        let plain = lines(rows, row_stride, columns, column_stride).map(|ld| (Trans::N, ld));
        let transposed = lines(columns, column_stride, rows, row_stride).map(|ld| (Trans::T, ld));
        let batch_stride = (strides.len() == 3).then(|| strides[0]);
        Some(plain.or(transposed).map_or(Self::PLAIN, |(trans, ld)| Self { trans, ld: Some(ld), batch_stride }))
    }
}

/// What is added to the product.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Addend {
    /// What the epilogue says, which may be nothing.
    Epilogue(Epilogue),
    /// The result's earlier contents, with a beta other than zero.
    Result,
}

/// Which of PyProf's spellings the Params have.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Naming {
    /// `M`, `N`, `K` in cuBLAS's order, where `M` counts the columns of the row-major result.
    Sizes,
    /// The same after `B`.
    Batched,
    /// The operands' shapes, as `A` and `B`.
    Shapes(Vec<u64>, Vec<u64>),
}

/// `batch` row-major products of `m`×`k` by `k`×`n`.
#[derive(Clone, Debug)]
pub(crate) struct MatMul {
    pub batch: u64,
    pub m: u64,
    pub n: u64,
    pub k: u64,
    /// In a grouped product, how many matrices of their size A, B and the result hold.
    pub groups: [u64; 3],
    /// The type of A.
    pub element: Option<Element>,
    /// The type of B, which differs for quantised weights.
    pub b_element: Option<Element>,
    pub out: Option<Element>,
    pub a: Storage,
    pub b: Storage,
    pub c: Storage,
    pub addend: Addend,
    pub tf32: bool,
    pub layout_assumed: bool,
    /// Whether it is a call of BLAS, rather than the sum of the products inside a fused op.
    pub stands_alone: bool,
    /// The routine, if B is a vector and the call is not GEMM.
    pub routine: Option<Routine>,
    /// That routine's steps through A and B, where they are vectors.
    pub increments: [isize; 2],
    pub naming: Naming,
    /// Its problem, if it is a quantised or grouped product that can be tuned.
    pub operator: Option<Box<Problem>>,
}

impl MatMul {
    pub fn new([m, n, k]: [u64; 3], element: Option<Element>) -> Self {
        Self {
            batch: 1,
            m,
            n,
            k,
            groups: [1; 3],
            element,
            b_element: element,
            out: element,
            a: Storage::PLAIN,
            b: Storage::PLAIN,
            c: Storage::PLAIN,
            addend: Addend::Epilogue(Epilogue::None),
            tf32: false,
            layout_assumed: false,
            stands_alone: true,
            routine: None,
            increments: [1; 2],
            naming: Naming::Sizes,
            operator: None,
        }
    }

    /// NumPy's `matmul`, and the shape of its result. A batch that shares one B is a single taller product, as
    /// frameworks run it.
    pub fn broadcasting(a: &Operand, b: &Operand) -> Option<(Self, Vec<u64>)> {
        let (a_batch, m, k) = match a.shape.as_slice() {
            [k] => (&[][..], None, *k),
            [batch @ .., m, k] => (batch, Some(*m), *k),
            [] => return None,
        };
        let (b_batch, n) = match b.shape.as_slice() {
            [depth] if *depth == k => (&[][..], None),
            [batch @ .., depth, n] if *depth == k => (batch, Some(*n)),
            _ => return None,
        };
        let mut shape = broadcast(a_batch, b_batch)?;
        let batch = volume(&shape);
        shape.extend(m.into_iter().chain(n));
        let mut product = Self::new([m.unwrap_or(1), n.unwrap_or(1), k], a.element);
        product.b_element = b.element;
        if volume(b_batch) == 1 {
            product.m = product.m.saturating_mul(batch);
        } else {
            product.batch = batch;
            product.naming = Naming::Batched;
            product.a.batch_stride = (volume(a_batch) == 1).then_some(0);
        }
        Some((product, shape))
    }

    /// `matmul` of operands whose last two axes may each be stored the other way round.
    pub fn transposable(mut operands: [Operand; 2], transposed: [bool; 2]) -> Option<(Self, Vec<u64>)> {
        for (operand, _) in operands.iter_mut().zip(transposed).filter(|&(_, transposed)| transposed) {
            operand.shape.last_chunk_mut::<2>()?.reverse();
        }
        let (mut product, shape) = Self::broadcasting(&operands[0], &operands[1])?;
        [product.a.trans, product.b.trans] = transposed.map(|transposed| if transposed { Trans::T } else { Trans::N });
        // Transposed matrices do not stack into a taller one.
        if let (true, [_, .., rows, _]) = (transposed[0] && product.batch == 1, operands[0].shape.as_slice()) {
            (product.batch, product.m) = (product.m.checked_div(*rows)?, *rows);
            (product.b.batch_stride, product.naming) = (Some(0), Naming::Batched);
        }
        Some((product, shape))
    }

    /// A recurrent layer, in which each row of `sequence` meets each weight once.
    pub fn recurrent(sequence: &Operand, weights: &[&Operand]) -> Option<Self> {
        let gates = *weights.first()?.shape.first()?;
        let elements = weights.iter().map(|weight| volume(&weight.shape)).fold(0, u64::saturating_add);
        Some(Self::fused(
            [volume(sequence.shape.split_last()?.1), gates, elements.checked_div(gates)?],
            sequence.element,
        ))
    }

    /// A linear layer: the input's last axis against a weight of one row for each output feature.
    pub fn linear(input: &Operand, weight: &Operand) -> Option<Self> {
        let ((&k, rows), &[n, depth]) = (input.shape.split_last()?, weight.shape.as_slice()) else { return None };
        let product = Self::new([volume(rows), n, k], input.element);
        (depth == k).then_some(Self { b: Storage::TRANSPOSED, b_element: weight.element, ..product })
    }

    /// The sum of the products inside a fused op, such as a recurrent layer.
    pub fn fused(sizes: [u64; 3], element: Option<Element>) -> Self {
        Self { stands_alone: false, ..Self::new(sizes, element) }
    }

    /// The products that give the gradients of A and of B, each stored as its operand is.
    pub fn gradients(&self) -> [Self; 2] {
        let gradient = |sizes, a: Trans, b: Trans| Self {
            batch: self.batch,
            a: Storage::tight(a),
            b: Storage::tight(b),
            stands_alone: self.stands_alone,
            layout_assumed: self.layout_assumed,
            naming: self.naming.clone(),
            ..Self::new(sizes, self.element)
        };
        let of_b = match self.b.trans {
            Trans::N => gradient([self.k, self.n, self.m], self.a.trans.flipped(), Trans::N),
            Trans::T => gradient([self.n, self.k, self.m], Trans::T, self.a.trans),
        };
        [gradient([self.m, self.k, self.n], Trans::N, self.b.trans.flipped()), of_b]
    }

    pub fn flops(&self) -> f64 {
        let complex = matches!(self.element, Some(Element::C32 | Element::C64 | Element::C128));
        self.gemm().flops() * if complex { 4.0 } else { 1.0 }
    }

    pub fn bytes(&self) -> Option<f64> {
        let (moved, elements) = (self.gemm().elements_moved(), [self.element?, self.b_element?, self.out?]);
        Some((0..3).map(|side| moved[side] * elements[side].bytes() * self.groups[side] as f64).sum())
    }

    pub fn params(&self) -> String {
        let sizes = |params: Keyed| params.key("M", self.n).key("N", self.m).key("K", self.k);
        match &self.naming {
            Naming::Sizes => sizes(Keyed::default()),
            Naming::Batched => sizes(Keyed::default().key("B", self.batch)),
            Naming::Shapes(a, b) => Keyed::default().tuple("A", a).tuple("B", b),
        }
        .finish(self.element)
    }

    /// The product as the tuner states it, but in f32, since a profile has types in which no kernel computes.
    fn gemm(&self) -> Gemm {
        let size = |size: u64| usize::try_from(size).unwrap_or(usize::MAX);
        // BLAS has no transposed result: that is a column-major product, whose operands read the other way.
        let column_major = self.c.trans == Trans::T;
        let trans = |storage: Storage| if column_major { storage.trans.flipped() } else { storage.trans };
        let mut gemm = Gemm {
            batch: size(self.batch),
            order: if column_major { Order::Col } else { Order::Row },
            trans_a: trans(self.a),
            trans_b: trans(self.b),
            beta_zero: self.addend != Addend::Result,
            epilogue: if let Addend::Epilogue(epilogue) = self.addend { epilogue } else { Epilogue::None },
            ..Gemm::new(size(self.m), size(self.n), size(self.k), DType::F32)
        }
        .tight();
        let storages = [self.a, self.b, self.c];
        for (ld, storage) in [&mut gemm.lda, &mut gemm.ldb, &mut gemm.ldc].into_iter().zip(storages) {
            *ld = storage.ld.map_or(*ld, size);
        }
        gemm = gemm.with_tight_strides();
        if gemm.batch > 1 {
            let strides = [&mut gemm.stride_a, &mut gemm.stride_b, &mut gemm.stride_c];
            for (stride, storage) in strides.into_iter().zip(storages) {
                *stride = storage.batch_stride.map_or(*stride, size);
            }
        }
        gemm
    }

    pub fn problem(&self) -> Option<Problem> {
        if self.operator.is_some() || !self.stands_alone || self.element != self.b_element || self.flops() == 0.0 {
            return self.operator.as_deref().cloned();
        }
        let math = if self.tf32 && self.element == Some(Element::F32) { Math::Tf32 } else { Math::Full };
        let gemm = Gemm { dtype: self.element?.dtype()?, out: self.out?.dtype()?, math, ..self.gemm() };
        gemm.validate().ok()?;
        let (a, [of_a, of_b]) = (gemm.a(), self.increments);
        Some(match self.routine {
            Some(Routine::Dot) => {
                Problem::Blas(Blas { incx: of_a, incy: of_b, ..Blas::new(Routine::Dot, 1, gemm.k, gemm.dtype) })
            }
            Some(routine) => Problem::Blas(Blas {
                trans: gemm.trans_a,
                lda: a.ld,
                incx: of_b,
                beta_zero: gemm.beta_zero,
                ..Blas::new(routine, a.lines, a.length, gemm.dtype)
            }),
            None => gemm.into(),
        })
    }
}

/// Whether a problem is a quantised or grouped product, which has kernels only for Hopper.
pub(crate) fn needs_hopper(problem: &Problem) -> bool {
    matches!(problem, Problem::Quantized(_) | Problem::Grouped(_))
}
