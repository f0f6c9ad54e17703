//! Reading and checking a call of GEMM, as the reference BLAS does.

use kernsmith_core::{DType, Gemm, Order, Problem, Trans};
use kernsmith_cpu::{Call, Plan};
use kernsmith_dispatch::{Cache, repays_prediction};
use kernsmith_dropin::system::{Next, contain};

use crate::flags::Effect;
use crate::reader::{Position, Reader, require};
use crate::screen::Size;
use crate::serve::{CallKey, Decisions, serve};
use crate::site::Site;

/// All of a call that decides who computes it. It is smaller than a [`Gemm`], and so quicker to look up.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct GemmKey {
    sizes: (i64, i64, i64),
    lds: (i64, i64, i64),
    order: Order,
    trans: (Trans, Trans),
    dtype: DType,
    beta_zero: bool,
}

/// Reads only the sizes, which need not be legal.
///
/// # Safety
/// The reader must hold the arguments of a GEMM.
#[inline(always)]
pub unsafe fn size(mut next: Reader) -> Size {
    // SAFETY: the arguments are read in the routine's order.
    let [m, n, k] = unsafe {
        next.skip_to_sizes(2);
        [next.size() as u64, next.size() as u64, next.size() as u64]
    };
    match m.wrapping_mul(n).wrapping_mul(k) {
        0 => Size::Trivial,
        _ if repays_prediction([m, n, k], next.dtype) => Size::Predictable,
        volume => Size::Unpredicted(volume),
    }
}

/// Serves, forwards or refuses one call.
///
/// # Safety
/// The reader must hold the arguments of a GEMM.
#[inline(always)]
pub unsafe fn handle(site: &'static Site, mut reader: Reader) -> Next {
    static DECISIONS: Decisions<GemmKey> = Cache::new();
    // SAFETY: the caller's contract.
    let (shape, call) = match unsafe { read(&mut reader) } {
        Ok(read) => read,
        Err(position) => return site.refuse(position),
    };
    let (m, n, k) = shape.sizes;
    // Libraries differ in what they read when alpha is 0. And BLAS forbids a product in place, but some libraries happen
    // to compute small ones.
    let is_corner = m == 0 || n == 0 || k == 0 || call.alpha == 0.0 || [call.a, call.b].contains(&call.c.cast_const());
    if is_corner && site.rival().is_some() {
        return site.target;
    }
    if m == 0 || n == 0 || ((call.alpha == 0.0 || k == 0) && call.beta == 1.0) {
        return None;
    }
    let canonical = if shape.order == Order::Col { Call { a: call.b, b: call.a, ..call } } else { call };
    let effect = if shape.beta_zero { Effect::Overwrites } else { Effect::Updates };
    let run = |plan: &Plan| {
        // SAFETY: the caller's contract, and these are the operands of the canonical problem.
        unsafe { plan.run(&canonical) };
        Ok(())
    };
    contain(site.target, || serve(&DECISIONS, site, &shape, effect, run))
}

#[inline(always)]
unsafe fn read(next: &mut Reader) -> Result<(GemmKey, Call), Position> {
    // SAFETY: the arguments are read in the routine's order.
    let (order, trans, (m, n, k), alpha, (a, lda), (b, ldb), beta, (c, ldc)) = unsafe {
        let (order, trans) = (next.order()?, (next.trans(1)?, next.trans(2)?));
        let (sizes, matrix) =
            ((next.size(), next.size(), next.size()), |next: &mut Reader| (next.address(), next.size()));
        (order, trans, sizes, next.real(), matrix(next), matrix(next), next.real(), matrix(next))
    };
    let line =
        |rows: i64, columns, trans| if (order == Order::Col) == (trans == Trans::N) { rows } else { columns }.max(1);
    require(m >= 0, 3)?;
    require(n >= 0, 4)?;
    require(k >= 0, 5)?;
    require(lda >= line(m, k, trans.0), 8)?;
    require(ldb >= line(k, n, trans.1), 10)?;
    require(ldc >= line(m, n, Trans::N), 13)?;
    let shape =
        GemmKey { sizes: (m, n, k), lds: (lda, ldb, ldc), order, trans, dtype: next.dtype, beta_zero: beta == 0.0 };
    Ok((shape, Call { alpha, beta, a, b, c, bias: std::ptr::null() }))
}

impl CallKey for GemmKey {
    type Plan = Plan;
    const THREADS: fn(&Plan) -> usize = Plan::threads;

    fn problem(&self) -> Problem {
        let [[m, n, k], [lda, ldb, ldc]] =
            [self.sizes, self.lds].map(|sizes| <[_; 3]>::from(sizes).map(|size| size as usize));
        let Self { order, trans: (trans_a, trans_b), beta_zero, .. } = *self;
        Gemm { order, trans_a, trans_b, lda, ldb, ldc, beta_zero, ..Gemm::new(m, n, k, self.dtype) }.canonical().into()
    }
}
