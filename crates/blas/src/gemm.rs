//! Reading and checking a call of GEMM, as the reference BLAS does.

use kernsmith_core::{DType, Gemm, Order, Trans};
use kernsmith_cpu::Call;
use kernsmith_dropin::system::{Arguments, Next, contain};

use crate::site::{Interface, Site};
use crate::{serve, xerbla};

/// The place of an argument in the Fortran routine, from 1. CBLAS's order comes before them all, at 0.
type Position = i64;

/// All of a call that decides who computes it. It is smaller than a [`Gemm`], and so quicker to look up.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    sizes: [i64; 3],
    lds: [i64; 3],
    order: Order,
    trans: [Trans; 2],
    dtype: DType,
    beta_zero: bool,
}

/// Serves, forwards or refuses one call.
///
/// # Safety
/// The arguments must be those of the site's symbol, which must be the GEMM of this type.
#[inline(always)]
pub unsafe fn handle(site: &'static Site, arguments: Arguments, dtype: DType) -> Next {
    let Some(is_wide) = site.is_wide else { return site.unsupported("the width of the library's integers is unknown") };
    // SAFETY: the caller's contract.
    let read = unsafe {
        match site.symbol.interface {
            Interface::Fortran => read_fortran(arguments, dtype, is_wide),
            Interface::Cblas => read_cblas(arguments, dtype, is_wide),
        }
    };
    match read.and_then(|(shape, call)| shape.check().map(|()| (shape, call))) {
        Err(_) if site.rival().is_some() => site.target,
        Err(position) => {
            xerbla::report(site.symbol, position);
            None
        }
        Ok((Shape { sizes: [m, n, k], .. }, call))
            if m == 0 || n == 0 || ((call.alpha == 0.0 || k == 0) && call.beta == 1.0) =>
        {
            None
        }
        Ok((shape, call)) => {
            let canonical = if shape.order == Order::Col { Call { a: call.b, b: call.a, ..call } } else { call };
            // SAFETY: the caller's contract, and these are the operands of the shape's canonical form.
            contain(site.target, || unsafe { serve::serve(site, &shape, &canonical) })
        }
    }
}

#[inline(always)]
unsafe fn read_fortran(mut next: Arguments, dtype: DType, is_wide: bool) -> Result<(Shape, Call), Position> {
    // SAFETY: the arguments are read in the routine's order, each through its pointer at its own width.
    unsafe {
        let trans = |next: &mut Arguments, position| match next.pointer::<u8>().read() {
            b'N' | b'n' => Ok(Trans::N),
            b'T' | b't' | b'C' | b'c' => Ok(Trans::T),
            _ => Err(position),
        };
        let size = |next: &mut Arguments| match is_wide {
            true => next.pointer::<i64>().read_unaligned(),
            false => next.pointer::<i32>().read_unaligned().into(),
        };
        let real = |next: &mut Arguments| match dtype {
            DType::F64 => next.pointer::<f64>().read_unaligned(),
            _ => next.pointer::<f32>().read_unaligned().into(),
        };
        let trans = [trans(&mut next, 1)?, trans(&mut next, 2)?];
        Ok(read_rest(&mut next, Order::Col, trans, dtype, size, real))
    }
}

#[inline(always)]
unsafe fn read_cblas(mut next: Arguments, dtype: DType, is_wide: bool) -> Result<(Shape, Call), Position> {
    let trans = |value, position| match value {
        111 => Ok(Trans::N),
        112 | 113 => Ok(Trans::T),
        _ => Err(position),
    };
    // SAFETY: the arguments are read in the routine's order.
    unsafe {
        let order = match next.int() {
            101 => Order::Row,
            102 => Order::Col,
            _ => return Err(0),
        };
        let trans = [trans(next.int(), 1)?, trans(next.int(), 2)?];
        Ok(read_rest(&mut next, order, trans, dtype, |next| next.size(is_wide), |next| next.real(dtype == DType::F64)))
    }
}

/// Reads from `m` on, where the two interfaces have the same arguments.
#[inline(always)]
unsafe fn read_rest(
    next: &mut Arguments,
    order: Order,
    trans: [Trans; 2],
    dtype: DType,
    size: impl Fn(&mut Arguments) -> i64,
    real: impl Fn(&mut Arguments) -> f64,
) -> (Shape, Call) {
    let sizes = [size(next), size(next), size(next)];
    // SAFETY: the caller has read up to the sizes.
    let (alpha, a, lda, b, ldb, beta, c, ldc) = unsafe {
        (real(next), next.pointer(), size(next), next.pointer(), size(next), real(next), next.pointer(), size(next))
    };
    let shape = Shape { sizes, lds: [lda, ldb, ldc], order, trans, dtype, beta_zero: beta == 0.0 };
    (shape, Call { alpha, beta, a, b, c, bias: std::ptr::null() })
}

impl Shape {
    /// Finds the first size or leading dimension that is not allowed.
    #[inline]
    fn check(&self) -> Result<(), Position> {
        let Self { sizes: [m, n, k], lds: [lda, ldb, ldc], order, trans, .. } = *self;
        let line = |rows, columns, trans| if (order == Order::Col) == (trans == Trans::N) { rows } else { columns };
        let (line_a, line_b, line_c) = (line(m, k, trans[0]), line(k, n, trans[1]), line(m, n, Trans::N));
        let require = |holds: bool, position| if holds { Ok(()) } else { Err(position) };
        require(m >= 0, 3)?;
        require(n >= 0, 4)?;
        require(k >= 0, 5)?;
        require(lda >= line_a.max(1), 8)?;
        require(ldb >= line_b.max(1), 10)?;
        require(ldc >= line_c.max(1), 13)
    }

    /// The canonical problem. The CPU's kernels take any alignment, so calls are not told apart by it.
    pub fn gemm(&self) -> Gemm {
        let ([m, n, k], [lda, ldb, ldc]) = (self.sizes.map(|size| size as usize), self.lds.map(|ld| ld as usize));
        let Self { order, trans: [trans_a, trans_b], beta_zero, .. } = *self;
        Gemm { order, trans_a, trans_b, lda, ldb, ldc, beta_zero, ..Gemm::new(m, n, k, self.dtype) }.canonical()
    }
}
