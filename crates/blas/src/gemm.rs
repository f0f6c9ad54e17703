//! Reading and checking a call of GEMM, as the reference BLAS does.

use kernsmith_core::{DType, Gemm, Order, Problem, Trans};
use kernsmith_cpu::{Call, Plan};
use kernsmith_dispatch::{Cache, repays_prediction};
use kernsmith_dropin::system::{Next, contain};

use crate::flags::Effect;
use crate::reader::{Position, Reader, require};
use crate::repeats::Repeats;
use crate::screen::Size;
use crate::serve::{CallKey, Decisions, serve, short_decision};
use crate::site::Site;

/// Only a product of fewer multiply-adds than this is noted as a [repeat](crate::repeats).
const SHORT_VOLUME: i64 = 1 << 15;

/// All of a call that decides who computes it. It is smaller than a [`Gemm`], and so quicker to look up.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct GemmKey {
    pub sizes: (i64, i64, i64),
    pub lds: (i64, i64, i64),
    pub order: Order,
    pub trans: (Trans, Trans),
    /// The type of A and B. With 16 bits, C is f32.
    pub dtype: DType,
    pub beta_zero: bool,
}

/// What its sizes say of a call. They need not be legal.
#[inline(always)]
pub fn size(sizes: [i64; 3], dtype: DType) -> Size {
    let [m, n, k] = sizes.map(|size| size as u64);
    match m.wrapping_mul(n).wrapping_mul(k) {
        0 => Size::Trivial,
        _ if repays_prediction([m, n, k], dtype) => Size::Predictable,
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
    let unread = reader.clone();
    // SAFETY: the caller's contract.
    let (shape, call) = match unsafe { read(&mut reader) } {
        Ok(read) => read,
        Err(position) => return site.refuse(position),
    };
    if shape.is_corner(&call) && site.rival().is_some() {
        return site.target;
    }
    let (m, n, k) = shape.sizes;
    if m == 0 || n == 0 || ((call.alpha == 0.0 || k == 0) && call.beta == 1.0) {
        return None;
    }
    // SAFETY: the caller's contract.
    let next = contain(site.target, || unsafe { compute(&DECISIONS, site, &shape, &shape, call) });
    if site.is_screened && m.saturating_mul(n).saturating_mul(k) < SHORT_VOLUME {
        let limit = site.thread_limit();
        if let Some(decision) = short_decision(&DECISIONS, site, limit, &shape) {
            // SAFETY: as above.
            unsafe { Repeats::note(site, unread, shape, limit, decision) };
        }
    }
    next
}

/// Serves or forwards a call that has been checked, of one product like `each` or of a batch of them.
///
/// # Safety
/// The call's operands must be those that the key describes.
#[inline(always)]
pub unsafe fn compute<K: CallKey<Plan = Plan>>(
    decisions: &Decisions<K>,
    site: &Site,
    key: &K,
    each: &GemmKey,
    call: Call,
) -> Next {
    serve(decisions, site, key, each.effect(), |plan| {
        // SAFETY: the caller's contract, and these are the operands of the canonical problem.
        unsafe { plan.run(&each.canonical(call)) };
        Ok(())
    })
}

#[inline(always)]
unsafe fn read(next: &mut Reader) -> Result<(GemmKey, Call), Position> {
    // SAFETY: the arguments are read in the routine's order.
    let (order, trans, sizes, alpha, (a, lda), (b, ldb), beta, (c, ldc)) = unsafe {
        let (order, trans) = (next.order()?, (next.trans(1)?, next.trans(2)?));
        let sizes = (next.size(), next.size(), next.size());
        (order, trans, sizes, next.real(), next.matrix(), next.matrix(), next.real(), next.matrix())
    };
    let shape = GemmKey { sizes, lds: (lda, ldb, ldc), order, trans, dtype: next.dtype, beta_zero: beta == 0.0 };
    shape.check().map(|()| (shape, Call { alpha, beta, a, b, c, bias: std::ptr::null() }))
}

impl GemmKey {
    /// Finds the first size that is not allowed.
    #[inline(always)]
    pub fn check(&self) -> Result<(), Position> {
        let Self { sizes: (m, n, k), lds: (lda, ldb, ldc), order, trans, .. } = *self;
        let line = |rows: i64, columns, trans| {
            if (order == Order::Col) == (trans == Trans::N) { rows } else { columns }.max(1)
        };
        require(m >= 0, 3)?;
        require(n >= 0, 4)?;
        require(k >= 0, 5)?;
        require(lda >= line(m, k, trans.0), 8)?;
        require(ldb >= line(k, n, trans.1), 10)?;
        require(ldc >= line(m, n, Trans::N), 13)
    }

    /// Whether a call is left to the host's library in any case.
    #[inline(always)]
    pub fn is_corner(&self, call: &Call) -> bool {
        let (m, n, k) = self.sizes;
        m == 0 || n == 0 || k == 0 || Self::has_odd_operands(call)
    }

    /// Libraries differ in what they read when alpha is 0. And BLAS forbids a product in place, but some libraries happen
    /// to compute small ones.
    #[inline(always)]
    pub fn has_odd_operands(call: &Call) -> bool {
        call.alpha == 0.0 || [call.a, call.b].contains(&call.c.cast_const())
    }

    #[inline(always)]
    pub fn effect(&self) -> Effect {
        if self.beta_zero { Effect::Overwrites } else { Effect::Updates }
    }

    /// A call's operands as the canonical product takes them.
    #[inline(always)]
    pub fn canonical(&self, call: Call) -> Call {
        if self.order == Order::Col { Call { a: call.b, b: call.a, ..call } } else { call }
    }

    /// The product as the caller spelled it.
    pub fn gemm(&self) -> Gemm {
        let [[m, n, k], [lda, ldb, ldc]] =
            [self.sizes, self.lds].map(|sizes| <[_; 3]>::from(sizes).map(|size| size as usize));
        let Self { order, trans: (trans_a, trans_b), beta_zero, dtype, .. } = *self;
        let out = dtype.accumulator();
        Gemm { order, trans_a, trans_b, lda, ldb, ldc, beta_zero, out, ..Gemm::new(m, n, k, dtype) }
    }
}

impl CallKey for GemmKey {
    type Plan = Plan;
    const THREADS: fn(&Plan) -> usize = Plan::threads;
    const IS_DIRECT: fn(&Plan) -> bool = Plan::is_direct;

    fn problem(&self) -> Problem {
        self.gemm().canonical().into()
    }
}
