//! The matrix product: C = epilogue(alpha·op(A)·op(B) + beta·C).

mod edge_cases;
pub(crate) mod geometry;
pub(crate) mod level;
mod prediction;
mod reference;
mod text;

use super::keys::{check_align, check_math, check_sizes};
use super::sums::Epilogue;
use super::{
    Declaration, FULL_ALIGN, Fields, Fill, Layout, Math, Operand, Operation, Order, ProblemError, Scalars, Trans,
};
use crate::predict::{Outline, Predictable};
use crate::trial::Bounds;
use crate::{DType, DeviceKind, Element, Problem, Trial};

pub(crate) const DECLARATION: Declaration = Declaration {
    names: &["gemm"],
    keys: text::KEYS,
    parse: |name, text, start| Problem::from_fields(name, Fields::from_text(&text[start..], &["m", "n", "k"])?),
    from_fields: Some(|_, fields| text::parse(fields).map(Problem::Gemm)),
    draw: Some(|suite, _, rng| edge_cases::draw(suite, rng).into()),
    group: Gemm::GROUP,
};

/// A matrix product, with op(A) of `m`×`k`, op(B) of `k`×`n` and C of `m`×`n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Gemm {
    /// Rows of C.
    pub m: usize,
    /// Columns of C.
    pub n: usize,
    /// The length of each sum.
    pub k: usize,
    /// Products in the batch.
    pub batch: usize,
    /// The type of A and B.
    pub dtype: DType,
    /// The type of C and the bias: `dtype`, or f32 for 16-bit inputs.
    pub out: DType,
    /// The arithmetic allowed.
    pub math: Math,
    /// The order of all three matrices.
    pub order: Order,
    /// op of A.
    pub trans_a: Trans,
    /// op of B.
    pub trans_b: Trans,
    /// A's leading dimension.
    pub lda: usize,
    /// B's leading dimension.
    pub ldb: usize,
    /// C's leading dimension.
    pub ldc: usize,
    /// Elements from one A to the next.
    pub stride_a: usize,
    /// Elements from one B to the next.
    pub stride_b: usize,
    /// Elements from one C to the next.
    pub stride_c: usize,
    /// Whether beta is zero, so that C is never read.
    pub beta_zero: bool,
    /// What follows the product. The bias runs along C's contiguous dimension: one value per column of a row-major C,
    /// one per row of a column-major C.
    pub epilogue: Epilogue,
    /// The power of two, in bytes and at most [`Gemm::FULL_ALIGN`], that divides every operand's address.
    pub align: usize,
    /// MIOpenGEMM's `ws`: the elements that an OpenCL kernel may use to repack operands. `None` sets no limit.
    pub workspace: Option<usize>,
}

impl Gemm {
    /// Its group in the conformance suite.
    pub const GROUP: &str = "products";

    /// The alignment past which no kernel's legality changes.
    pub const FULL_ALIGN: usize = FULL_ALIGN;

    /// The default product of this size: row-major, NN, tight, one of a batch, beta zero.
    pub fn new(m: usize, n: usize, k: usize, dtype: DType) -> Self {
        Self {
            m,
            n,
            k,
            batch: 1,
            dtype,
            out: dtype,
            math: Math::Full,
            order: Order::Row,
            trans_a: Trans::N,
            trans_b: Trans::N,
            lda: 0,
            ldb: 0,
            ldc: 0,
            stride_a: 0,
            stride_b: 0,
            stride_c: 0,
            beta_zero: true,
            epilogue: Epilogue::None,
            align: Self::FULL_ALIGN,
            workspace: None,
        }
        .tight()
    }

    /// This product with no padding between lines or matrices. Call it after changing sizes, order or transposes.
    pub fn tight(self) -> Self {
        let [lda, ldb, ldc] = self.layouts().map(|layout| layout.length.max(1));
        Self { lda, ldb, ldc, ..self }.with_tight_strides()
    }

    /// This product with each matrix of the batch straight after the last. A batch of one has strides of 0.
    pub fn with_tight_strides(self) -> Self {
        let [stride_a, stride_b, stride_c] =
            self.layouts().map(|layout| if self.batch > 1 { layout.tight_stride() } else { 0 });
        Self { stride_a, stride_b, stride_c, ..self }
    }

    /// How A is stored.
    #[inline]
    pub fn a(&self) -> Layout {
        self.layout((self.m, self.k), self.trans_a, self.lda, self.stride_a)
    }

    /// How B is stored.
    #[inline]
    pub fn b(&self) -> Layout {
        self.layout((self.k, self.n), self.trans_b, self.ldb, self.stride_b)
    }

    /// How C is stored.
    #[inline]
    pub fn c(&self) -> Layout {
        self.layout((self.m, self.n), Trans::N, self.ldc, self.stride_c)
    }

    /// How A, B and C are stored.
    #[inline]
    pub fn layouts(&self) -> [Layout; 3] {
        [self.a(), self.b(), self.c()]
    }

    #[inline]
    fn layout(&self, (rows, columns): (usize, usize), trans: Trans, ld: usize, stride: usize) -> Layout {
        let by_rows = (self.order == Order::Row) == (trans == Trans::N);
        let (lines, length) = if by_rows { (rows, columns) } else { (columns, rows) };
        Layout { lines, length, ld, batch: self.batch, stride }
    }

    /// Whether C has no element.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.m == 0 || self.n == 0 || self.batch == 0
    }

    /// The same memory read in the other order, as Cᵀ = op(B)ᵀ·op(A)ᵀ. The operands A and B change places.
    pub fn twin(&self) -> Self {
        Self {
            order: if self.order == Order::Row { Order::Col } else { Order::Row },
            m: self.n,
            n: self.m,
            trans_a: self.trans_b,
            trans_b: self.trans_a,
            lda: self.ldb,
            ldb: self.lda,
            stride_a: self.stride_b,
            stride_b: self.stride_a,
            ..*self
        }
    }

    /// The row-major spelling, without the choices that change no address. If `self` is column-major, the result's A
    /// is its B and the reverse.
    pub fn canonical(&self) -> Self {
        let mut gemm = if self.order == Order::Col { self.twin() } else { *self };
        // A contiguous vector is one line along k, whichever transpose describes it.
        if gemm.m == 1 && gemm.trans_a == Trans::T && (gemm.lda == 1 || gemm.k <= 1) {
            gemm.trans_a = Trans::N;
        }
        if gemm.n == 1 && gemm.trans_b == Trans::N && (gemm.ldb == 1 || gemm.k <= 1) {
            gemm.trans_b = Trans::T;
        }
        [gemm.lda, gemm.ldb, gemm.ldc] =
            gemm.layouts().map(|layout| if layout.lines <= 1 { layout.length.max(1) } else { layout.ld });
        if gemm.batch <= 1 { gemm.with_tight_strides() } else { gemm }
    }

    /// Checks that the fields describe a product that can exist.
    pub fn validate(&self) -> Result<(), ProblemError> {
        check_sizes([("m", self.m), ("n", self.n), ("k", self.k), ("batch", self.batch)])?;
        for (key, layout) in ["lda", "ldb", "ldc"].into_iter().zip(self.layouts()) {
            if layout.ld < layout.length {
                return Err(ProblemError::new(key, layout.ld, format!("at least {}", layout.length)));
            }
        }
        if !self.is_empty() && !self.c().is_disjoint() {
            let expected = format!("at least {}, so that the results do not overlap", self.c().tight_stride());
            return Err(ProblemError::new("stride_c", self.stride_c, expected));
        }
        if self.out != self.dtype && self.out != self.dtype.accumulator() {
            return Err(ProblemError::new("out", self.out, "the type of the inputs, or f32 for 16-bit inputs"));
        }
        check_math(self.math, self.dtype)?;
        check_align(self.align, self.dtype)
    }

    /// Floating-point operations of the product alone.
    #[inline]
    pub fn flops(&self) -> f64 {
        2.0 * self.m as f64 * self.n as f64 * self.k as f64 * self.batch as f64
    }

    /// The fewest elements of A, B and C that one call must move.
    pub fn elements_moved(&self) -> [f64; 3] {
        if self.is_empty() {
            return [0.0; 3];
        }
        let [a, b, c] = self.layouts().map(|layout| layout.distinct_elements());
        [a, b, if self.beta_zero { c } else { 2.0 * c }]
    }

    /// The bytes of those.
    pub fn bytes(&self) -> f64 {
        let [a, b, c] = self.elements_moved();
        (a + b) * self.dtype.bytes() as f64 + c * self.out.bytes() as f64
    }
}

impl Operation for Gemm {
    fn op(&self) -> &'static str {
        "gemm"
    }

    fn canonical(&self, device: DeviceKind) -> Problem {
        Self { workspace: self.workspace.filter(|_| device == DeviceKind::OpenCl), ..self.canonical() }.into()
    }

    fn dtype(&self) -> DType {
        self.dtype
    }

    fn math(&self) -> Math {
        self.math
    }

    fn bf16_products(&self) -> Option<f64> {
        (self.dtype == DType::F32).then_some(6.0)
    }

    /// A, B, C and, if there is one, the bias.
    fn operands(&self) -> Vec<Operand> {
        let input = |name: &str, dtype, layout, fill| Operand {
            name: name.to_owned(),
            element: Element::Float(dtype),
            layout,
            fill,
            is_written: false,
        };
        let c = input("c", self.out, self.c(), if self.beta_zero { Fill::Unread } else { Fill::Dense });
        let bias = input("bias", self.out, Layout { lines: 1, batch: 1, ..self.c() }, Fill::Dense);
        let [a, b] = [("a", self.a()), ("b", self.b())]
            .map(|(name, at)| input(name, self.dtype, at, self.sums().factor_fill(false)));
        [a, b, Operand { is_written: true, ..c }].into_iter().chain(self.epilogue.has_bias().then_some(bias)).collect()
    }

    fn align(&self) -> usize {
        self.align
    }

    fn scalars(&self) -> Scalars {
        // Timed calls get the alpha that programs pass, for which a vendor may have a faster path.
        Scalars { names: vec!["alpha".into(), "beta".into()], is_beta_zero: self.beta_zero, timed_alpha: 1.0 }
    }

    fn flops(&self) -> f64 {
        self.flops()
    }

    fn bytes(&self) -> f64 {
        self.bytes()
    }

    fn volume(&self) -> u64 {
        (self.m as u64).wrapping_mul(self.n as u64).wrapping_mul(self.k as u64)
    }

    fn reference(&self, trial: &Trial, slack: f64) -> Vec<Bounds> {
        vec![Bounds::around(self.out, self.c(), &self.product(trial), self.tolerance(trial).times(slack))]
    }

    fn edge_trials(&self, random: Trial) -> Vec<Trial> {
        let [usual, idle, non_finite] = random.scalar_variations();
        // GELU of an infinity depends on how the formula is arranged.
        [usual, idle].into_iter().chain((self.epilogue != Epilogue::BiasGelu).then_some(non_finite)).collect()
    }

    fn outline(&self) -> Option<Outline> {
        Some(prediction::outline(self))
    }

    fn predictable(&self) -> Option<&dyn Predictable> {
        Some(self)
    }
}

impl Problem {
    /// The product, if this is one.
    pub fn as_gemm(&self) -> Option<&Gemm> {
        if let Self::Gemm(gemm) = self { Some(gemm) } else { None }
    }
}
