//! The routines of BLAS levels 1 and 2.

mod edge_cases;
pub(crate) mod level;
mod text;

use super::formula::{
    Action, Array, ArrayShape, Binary, Formula, Fused, Lowered, Node, Over, Reducer, Reduction, Steps, Store, Unary,
};
use super::keys::{check_align, check_sizes};
use super::{Declaration, FULL_ALIGN, Fields, Layout, Order, ProblemError, Trans};
use crate::predict::{Form, Outline, Variant};
use crate::{DType, Problem};

/// In the order of [`Routine::ALL`].
const NAMES: [&str; 10] = ["axpy", "scal", "copy", "swap", "dot", "asum", "nrm2", "iamax", "gemv", "ger"];

pub(crate) const DECLARATION: Declaration = Declaration {
    names: &NAMES,
    keys: &["incx", "incy"],
    parse: |name, text, start| {
        let sizes: &[&str] = if Routine::named(name).has_matrix() { &["m", "n"] } else { &["n"] };
        Problem::from_fields(name, Fields::from_text(&text[start..], sizes)?)
    },
    from_fields: Some(|name, fields| text::parse(Routine::named(name), fields).map(Problem::Blas)),
    draw: Some(|suite, turn, rng| Problem::Blas(edge_cases::draw(suite, turn, rng))),
    group: super::formula::GROUP,
};

/// A routine. Its operands are listed in their order; alpha is scalar 0 and beta scalar 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Routine {
    /// x, y: y = alpha·x + y.
    Axpy,
    /// x: x = alpha·x.
    Scal,
    /// x, y: y = x.
    Copy,
    /// x, y: they change places.
    Swap,
    /// x, y, result: the sum of x·y.
    Dot,
    /// x, result: the sum of |x|.
    Asum,
    /// x, result: the Euclidean norm.
    Nrm2,
    /// x, result: the first position of the greatest |x|, counted from 0.
    Iamax,
    /// a, x, y: y = alpha·op(A)·x + beta·y.
    Gemv,
    /// a, x, y: A = alpha·x·yᵀ + A.
    Ger,
}

impl Routine {
    /// Every routine.
    #[rustfmt::skip]
    pub const ALL: [Self; 10] = [
        Self::Axpy, Self::Scal, Self::Copy, Self::Swap, Self::Dot, Self::Asum, Self::Nrm2, Self::Iamax,
        Self::Gemv, Self::Ger,
    ];

    /// The name in problem strings.
    pub const fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|routine| routine.name() == name).expect("the name is one of those declared")
    }

    /// Whether a matrix is among its operands.
    pub const fn has_matrix(self) -> bool {
        matches!(self, Self::Gemv | Self::Ger)
    }

    /// Whether a second vector is.
    pub const fn has_y(self) -> bool {
        !matches!(self, Self::Scal | Self::Asum | Self::Nrm2 | Self::Iamax)
    }
}

/// One call of a routine. The fields that a routine does not use keep the values of [`Blas::new`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Blas {
    /// The routine.
    pub routine: Routine,
    /// The rows of A as it is stored, before any transpose; 1 at level 1.
    pub m: usize,
    /// The columns of A, or the length of the vectors at level 1.
    pub n: usize,
    /// The type of the elements.
    pub dtype: DType,
    /// A's order.
    pub order: Order,
    /// op of A.
    pub trans: Trans,
    /// A's leading dimension.
    pub lda: usize,
    /// From one element of x to the next. A negative increment walks the vector from its far end.
    pub incx: isize,
    /// From one element of y to the next.
    pub incy: isize,
    /// Whether gemv's beta is zero, so that y is never read.
    pub beta_zero: bool,
    /// The power of two, in bytes and at most [`FULL_ALIGN`], that divides every operand's address.
    pub align: usize,
}

impl Blas {
    /// The default call of this size: row-major, not transposed, contiguous, beta zero.
    pub fn new(routine: Routine, m: usize, n: usize, dtype: DType) -> Self {
        let (order, trans, align) = (Order::Row, Trans::N, FULL_ALIGN);
        Self { routine, m, n, dtype, order, trans, lda: n.max(1), incx: 1, incy: 1, beta_zero: true, align }
    }

    fn line_length(&self) -> usize {
        if self.order == Order::Row { self.n } else { self.m }
    }

    /// The row-major spelling. If `self` is a column-major ger, the result's x is its y and the reverse.
    pub fn canonical(&self) -> Self {
        let turned = Self { order: Order::Row, m: self.n, n: self.m, ..*self };
        match (self.order, self.routine) {
            (Order::Row, _) => *self,
            (Order::Col, Routine::Ger) => Self { incx: self.incy, incy: self.incx, ..turned },
            (Order::Col, _) => Self { trans: self.trans.flipped(), ..turned },
        }
    }

    /// Whether a library with the standard 32-bit interface computes just this. Those have no 16-bit types, return at
    /// once from an empty call, and do nothing with one vector whose increment is not positive.
    pub fn is_standard(&self) -> bool {
        let counts = [self.m, self.n, self.lda, self.incx.unsigned_abs(), self.incy.unsigned_abs()];
        let spans = self.m.max(self.n).saturating_mul(counts[3].max(counts[4]));
        counts.iter().chain([&spans]).all(|count| (1..=i32::MAX as usize).contains(count))
            && self.dtype.bytes() > 2
            && (self.routine.has_y() || self.incx > 0)
    }

    /// Checks that the fields describe a call that can exist.
    pub fn validate(&self) -> Result<(), ProblemError> {
        check_sizes([("m", self.m), ("n", self.n)])?;
        if !(self.line_length()..=isize::MAX as usize).contains(&self.lda) {
            return Err(ProblemError::new("lda", self.lda, format!("at least {}, and below 2^63", self.line_length())));
        }
        let writes_x = matches!(self.routine, Routine::Scal | Routine::Swap);
        let writes_y = matches!(self.routine, Routine::Axpy | Routine::Copy | Routine::Swap | Routine::Gemv);
        for (key, increment, is_written) in [("incx", self.incx, writes_x), ("incy", self.incy, writes_y)] {
            if increment == 0 && is_written {
                return Err(ProblemError::new(key, 0, "an increment other than 0, since this vector is written"));
            }
        }
        check_align(self.align, self.dtype)
    }

    /// The call as a formula, with the operands of its [canonical](Blas::canonical) form.
    pub fn fused(&self) -> Fused {
        let Self { routine, m, n, lda, incx, incy, trans, beta_zero, dtype, align, .. } = self.canonical();
        let (a, x, y) = (("a", ArrayShape::Full(lda)), ("x", ArrayShape::Row(incx)), ("y", ArrayShape::Row(incy)));
        let (result, x_down) = (("result", ArrayShape::ONE), ("x", ArrayShape::Column(incx)));
        let (arrays, scalars): (&[_], &[&str]) = match routine {
            Routine::Axpy => (&[x, y], &["alpha"]),
            Routine::Scal => (&[x], &["alpha"]),
            Routine::Copy | Routine::Swap => (&[x, y], &[]),
            Routine::Dot => (&[x, y, result], &[]),
            Routine::Asum | Routine::Nrm2 | Routine::Iamax => (&[x, result], &[]),
            Routine::Gemv if trans == Trans::N => (&[a, x, ("y", ArrayShape::Column(incy))], &["alpha", "beta"]),
            Routine::Gemv => (&[a, x_down, y], &["alpha", "beta"]),
            Routine::Ger => (&[a, x_down, y], &["alpha"]),
        };

        let mut steps = Steps::default();
        let first = steps.push(Node::Load(0));
        let sum = |term| {
            let (reducer, over, result) = (Reducer::Sum, Over::All, arrays.len() - 1);
            Reduction { reducer, over, term, result, has_alpha: false, has_beta: false }
        };
        let action = match routine {
            Routine::Axpy => {
                let old = steps.push(Node::Load(1));
                update(&mut steps, 1, old, &[first])
            }
            Routine::Ger => {
                let factors = [1, 2].map(|array| steps.push(Node::Load(array)));
                update(&mut steps, 0, first, &factors)
            }
            Routine::Scal => {
                let alpha = steps.push(Node::Scalar(0));
                Action::Store(vec![Store { array: 0, node: steps.binary(Binary::Multiply, alpha, first) }])
            }
            Routine::Copy => Action::Store(vec![Store { array: 1, node: first }]),
            Routine::Swap => Action::Store(vec![
                Store { array: 0, node: steps.push(Node::Load(1)) },
                Store { array: 1, node: first },
            ]),
            Routine::Dot | Routine::Gemv => {
                let second = steps.push(Node::Load(1));
                let products = sum(steps.binary(Binary::Multiply, first, second));
                let over = if trans == Trans::N { Over::Columns } else { Over::Rows };
                let scaled = Reduction { over, has_alpha: true, has_beta: !beta_zero, ..products };
                Action::Reduce(if routine == Routine::Dot { products } else { scaled })
            }
            Routine::Nrm2 => Action::Reduce(Reduction { reducer: Reducer::Norm, ..sum(first) }),
            Routine::Asum | Routine::Iamax => {
                let reducer = if routine == Routine::Asum { Reducer::Sum } else { Reducer::ArgMax };
                Action::Reduce(Reduction { reducer, ..sum(steps.push(Node::Unary(Unary::Abs, first))) })
            }
        };
        let arrays = arrays.iter().map(|&(name, shape)| Array { name: name.to_owned(), shape }).collect();
        let scalars = scalars.iter().map(|&name| name.to_owned()).collect();
        Fused { rows: m, columns: n, dtype, align, formula: Formula { arrays, scalars, nodes: steps.0, action } }
    }
}

impl Lowered for Blas {
    fn op(&self) -> &'static str {
        self.routine.name()
    }

    fn canonical_problem(&self) -> Problem {
        Problem::Blas(self.canonical())
    }

    fn dtype(&self) -> DType {
        self.dtype
    }

    fn lower(&self) -> Fused {
        self.fused()
    }

    fn volume(&self) -> u64 {
        (self.m as u64).wrapping_mul(self.n as u64)
    }

    /// It has no model: a solver calls a routine at every length, and most such calls take less time than a prediction.
    fn outline(&self) -> Option<Outline> {
        let Self { m, n, dtype, align, .. } = *self;
        let ld = if self.routine.has_matrix() { self.lda } else { 0 };
        let lines = Outline::alignment(Layout { lines: m, length: n, ld, batch: 1, stride: 0 }, dtype, align);
        let variant = Variant([self.trans as u8, u8::from(self.incx != 1 || self.incy != 1), 0, dtype as u8, 0]);
        let (alignments, form) = ([lines, align.ilog2(), align.ilog2()], Form { variant, operands: None });
        Some(Outline { sizes: [m, n, 1, 1], alignments, form, reads_output: !self.beta_zero })
    }
}

/// Adds alpha times a product to an array. As in BLAS, an alpha of zero leaves it alone even if the product is NaN.
fn update(steps: &mut Steps, array: usize, old: usize, factors: &[usize]) -> Action {
    let alpha = steps.push(Node::Scalar(0));
    let product = factors.iter().fold(alpha, |product, &factor| steps.binary(Binary::Multiply, product, factor));
    let new = steps.binary(Binary::Add, product, old);
    Action::Store(vec![Store { array, node: steps.push(Node::Select(alpha, new, old)) }])
}
