//! C = alpha·A·B + beta·C: in one line, prepared for a loop, or with B packed once.

use std::fmt;
use std::marker::PhantomData;
use std::ptr::null;
use std::sync::{Arc, LazyLock};

use kernsmith_core::predict::Memo;
use kernsmith_core::{Gemm, Order, Trans};
use kernsmith_cpu::{Call, PackedPlan, Plan};

use super::{Element, Error, Layout, MatMut, MatRef, Origin, OutputOf, choice};

/// The products whose plans [`gemm`] remembers.
const REMEMBERED: usize = 1024;

/// Computes C = alpha·A·B + beta·C with the stored plan for these shapes, or a good default.
///
/// C is not read if beta is zero, nor A and B if alpha is. For the smallest products, finding the plan takes longer
/// than running it: use [`Prepared`] in a hot loop.
///
/// ```
/// use kernsmith::{MatMut, MatRef, gemm};
///
/// let (a, b, mut c) = ([1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [1.0, 0.0, 1.0, 0.0, 1.0, 0.0], [0.0; 4]);
/// let (a, b) = (MatRef::row_major(&a, 2, 3)?, MatRef::row_major(&b, 2, 3)?);
/// gemm(1.0, a, b.t(), 0.0, MatMut::row_major(&mut c, 2, 2)?)?;
/// assert_eq!(c, [4.0, 2.0, 10.0, 5.0]);
///
/// let error = gemm(1.0, a, b, 0.0, MatMut::row_major(&mut c, 2, 2)?).unwrap_err();
/// assert_eq!(error.to_string(), "cannot multiply 2x3 by 2x3 into 2x2");
/// # Ok::<(), kernsmith::Error>(())
/// ```
pub fn gemm<T: Element, O: OutputOf<T>>(
    alpha: T::Scalar,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    beta: T::Scalar,
    c: MatMut<'_, O>,
) -> Result<(), Error> {
    static PLANS: LazyLock<Memo<Gemm, Result<Arc<Plan>, String>>> = LazyLock::new(|| Memo::new(REMEMBERED));
    let gemm = Gemm { beta_zero: beta.into() == 0.0, ..describe::<T, O>([a.layout(), b.layout(), c.layout()])? };
    let choose = || choice::product(&gemm.canonical()).map(|(plan, _)| Arc::new(plan));
    let plan = PLANS.get_or_insert_with(&gemm, choose).map_err(Error::Device)?;
    // SAFETY: the views were checked against the layouts that the plan is for, and C is borrowed exclusively.
    unsafe { plan.run(&in_order(gemm.order, call(alpha, a, b.data, beta, c))) };
    Ok(())
}

/// A product whose kernel has been chosen. Running it takes no lock, and allocates only on a thread's first call.
///
/// ```
/// use kernsmith::{Layout, MatMut, MatRef, Prepared};
///
/// let square = Layout::row_major(2, 2);
/// let product = Prepared::<f64>::new(square, square, square)?;
/// let (a, mut sum) = ([1.0, 1.0, 0.0, 1.0], [0.0; 4]);
/// let (a, mut c) = (MatRef::new(&a, square)?, MatMut::new(&mut sum, square)?);
/// for _ in 0..10 {
///     product.run(1.0, a, a, 1.0, c.reborrow())?;
/// }
/// assert_eq!(sum, [10.0, 20.0, 0.0, 10.0]);
/// assert_eq!(product.problem(), "gemm:2x2x2,dtype=f64");
/// # Ok::<(), kernsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Prepared<T, O = T> {
    layouts: [Layout; 3],
    gemm: Gemm,
    origin: Origin,
    plan: Plan,
    types: PhantomData<fn(T) -> O>,
}

impl<T: Element, O: OutputOf<T>> Prepared<T, O> {
    /// Chooses the kernel for operands with these layouts.
    pub fn new(a: Layout, b: Layout, c: Layout) -> Result<Self, Error> {
        let gemm = describe::<T, O>([a, b, c])?;
        let (plan, origin) = choice::product(&gemm.canonical()).map_err(Error::Device)?;
        Ok(Self { layouts: [a, b, c], gemm, origin, plan, types: PhantomData })
    }

    /// The problem to give to `kernsmith tune`.
    pub fn problem(&self) -> String {
        self.gemm.canonical().to_string()
    }

    /// Where the kernel comes from.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// Like [`gemm`]. Fails unless the views have the layouts that were prepared for.
    #[inline]
    pub fn run(
        &self,
        alpha: T::Scalar,
        a: MatRef<'_, T>,
        b: MatRef<'_, T>,
        beta: T::Scalar,
        c: MatMut<'_, O>,
    ) -> Result<(), Error> {
        expect('A', &self.layouts[0], &a.layout)?;
        expect('B', &self.layouts[1], &b.layout)?;
        expect('C', &self.layouts[2], &c.layout)?;
        // SAFETY: the views hold the layouts that the plan is for, and C is borrowed exclusively.
        unsafe { self.plan.run(&in_order(self.gemm.order, call(alpha, a, b.data, beta, c))) };
        Ok(())
    }
}

/// A prepared product with its own copy of B, laid out as the kernel reads it. It suits weights that many calls share.
///
/// ```
/// use kernsmith::{Layout, MatMut, MatRef, PackedB, bf16};
///
/// let weights = [1.0, 2.0, 3.0, 4.0].map(bf16::from_f32);
/// let row = Layout::row_major(1, 2);
/// let layer = PackedB::<bf16, f32>::new(row, MatRef::row_major(&weights, 2, 2)?.t(), row)?;
/// let (input, mut output) = ([bf16::ONE; 2], [0.0; 2]);
/// layer.run(1.0, MatRef::new(&input, row)?, 0.0, MatMut::new(&mut output, row)?)?;
/// assert_eq!(output, [3.0, 7.0]);
/// # Ok::<(), kernsmith::Error>(())
/// ```
pub struct PackedB<T, O = T> {
    a: Layout,
    c: Layout,
    plan: PackedPlan,
    types: PhantomData<fn(T) -> O>,
}

impl<T: Element, O: OutputOf<T>> PackedB<T, O> {
    /// Packs B, for an A and a C with these layouts. A 16-bit B is kept as `f32`.
    pub fn new(a: Layout, b: MatRef<'_, T>, c: Layout) -> Result<Self, Error> {
        if b.layout().matrices() != 1 {
            return Err(Error::PackedBatch(b.layout()));
        }
        let (gemm, device) = (describe::<T, O>([a, b.layout(), c])?, choice::device().map_err(Error::Device)?);
        // SAFETY: the view holds the layout that the product has for B.
        let plan = unsafe { PackedPlan::new(&gemm, device, b.data.as_ptr().cast()) };
        Ok(Self { a, c, plan: plan.map_err(|error| Error::Device(error.to_string()))?, types: PhantomData })
    }

    /// Like [`Prepared::run`], with the B that was packed.
    #[inline]
    pub fn run(&self, alpha: T::Scalar, a: MatRef<'_, T>, beta: T::Scalar, c: MatMut<'_, O>) -> Result<(), Error> {
        expect('A', &self.a, &a.layout)?;
        expect('C', &self.c, &c.layout)?;
        // SAFETY: the views hold the layouts that the plan is for, C is borrowed exclusively, and `b` is not read.
        unsafe { self.plan.run(&call(alpha, a, &[], beta, c)) };
        Ok(())
    }
}

impl<T, O> fmt::Debug for PackedB<T, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PackedB").field("a", &self.a).field("c", &self.c).finish_non_exhaustive()
    }
}

/// The product of operands with these layouts, in the order of C.
fn describe<T: Element, O: OutputOf<T>>([a, b, c]: [Layout; 3]) -> Result<Gemm, Error> {
    let ((m, k), (_, n)) = (a.shape(), b.shape());
    if (b.shape(), c.shape()) != ((k, n), (m, n)) {
        return Err(Error::Shapes { a: a.shape(), b: b.shape(), c: c.shape() });
    }
    let batch = c.matrices();
    if [a, b].iter().any(|input| input.matrices() != 1 && input.matrices() != batch) {
        return Err(Error::Batches { a: a.matrices(), b: b.matrices(), c: batch });
    }
    for (layout, element_bytes) in [(a, size_of::<T>()), (b, size_of::<T>()), (c, size_of::<O>())] {
        if layout.span() > isize::MAX as usize / element_bytes {
            return Err(Error::TooLarge(layout));
        }
    }
    let (order, ldc) = c.stored(Order::Row)?;
    let ((a_order, lda), (b_order, ldb)) = (a.stored(order)?, b.stored(order)?);
    let [trans_a, trans_b] = [a_order, b_order].map(|own| if own == order { Trans::N } else { Trans::T });
    let [stride_a, stride_b, stride_c] = [a, b, c].map(|layout| layout.matrix_stride);
    let one = Gemm { out: O::TAG.0, order, trans_a, trans_b, lda, ldb, ldc, ..Gemm::new(m, n, k, T::TAG.0) };
    let gemm = Gemm { batch, stride_a, stride_b, stride_c, ..one };
    if gemm.is_empty() {
        // Its other sizes are bounded by no slice, and need no plan of their own.
        return Ok(Gemm { out: gemm.out, ..Gemm::new(0, 0, 0, gemm.dtype) });
    }
    if gemm.c().is_disjoint() { Ok(gemm) } else { Err(Error::Overlap(c)) }
}

#[inline]
fn expect(operand: char, expected: &Layout, found: &Layout) -> Result<(), Error> {
    #[cold]
    #[inline(never)]
    fn refusal(operand: char, expected: &Layout, found: &Layout) -> Error {
        Error::NotAsPrepared { operand, expected: *expected, found: *found }
    }
    if found.differs_from(*expected) { Err(refusal(operand, expected, found)) } else { Ok(()) }
}

#[inline]
fn call<T: Element, O>(alpha: T::Scalar, a: MatRef<'_, T>, b: &[T], beta: T::Scalar, c: MatMut<'_, O>) -> Call {
    let (a, b, c) = (a.data.as_ptr().cast(), b.as_ptr().cast(), c.data.as_mut_ptr().cast());
    Call { alpha: alpha.into(), beta: beta.into(), a, b, c, bias: null() }
}

/// A plan is for the row-major twin of a column-major product, whose A and B are exchanged.
#[inline]
fn in_order(order: Order, call: Call) -> Call {
    if order == Order::Row { call } else { Call { a: call.b, b: call.a, ..call } }
}
