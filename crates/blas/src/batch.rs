//! Reading a call of `cblas_?gemm_batch`, by which PyTorch multiplies stacks of matrices.
//!
//! The routine takes groups of products, and a list of addresses for each operand. One group whose addresses are evenly
//! spaced is a strided batch.

use kernsmith_core::{Gemm, Problem, Trans};
use kernsmith_cpu::{Call, Plan};
use kernsmith_dispatch::Cache;
use kernsmith_dropin::system::{Next, contain};

use crate::gemm::{self, GemmKey};
use crate::reader::{Reader, load};
use crate::serve::{CallKey, Decisions};
use crate::site::Site;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct BatchKey {
    each: GemmKey,
    batch: usize,
    strides: (usize, usize, usize),
}

/// Serves or forwards one call.
///
/// # Safety
/// The reader must hold the arguments of `cblas_?gemm_batch`.
pub unsafe fn handle(site: &'static Site, mut reader: Reader) -> Next {
    static DECISIONS: Decisions<BatchKey> = Cache::new();
    // SAFETY: the caller's contract.
    let Some((key, call)) = (unsafe { read(&mut reader) }) else {
        return site.unsupported("not one evenly spaced batch");
    };
    // SAFETY: the caller's contract, and the key describes the call.
    contain(site.target, || unsafe { gemm::compute(&DECISIONS, site, &key, &key.each, call) })
}

/// `None` also for a call with a bad argument or in one of GEMM's corners, which the host deals with in its own way.
unsafe fn read(next: &mut Reader) -> Option<(BatchKey, Call)> {
    let (dtype, is_wide) = (next.dtype, next.is_wide);
    // SAFETY: the arguments are read in the routine's order. With one group, each of them points to one value, but for
    // the operands' lists, which have an address for each product.
    unsafe {
        let order = next.order().ok()?;
        let [op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc] = [(); 13].map(|()| next.address());
        let (groups, batch) = (next.size(), next.address());
        if groups != 1 {
            return None;
        }
        let size = |at: *mut u8| match is_wide {
            true => at.cast::<i64>().read_unaligned(),
            false => at.cast::<i32>().read_unaligned().into(),
        };
        let trans = |at: *mut u8| match at.cast::<i32>().read_unaligned() {
            111 => Some(Trans::N),
            112 | 113 => Some(Trans::T),
            _ => None,
        };
        let (alpha, beta) = (load(alpha, dtype), load(beta, dtype));
        let (sizes, lds) = ([m, n, k].map(size).into(), [lda, ldb, ldc].map(size).into());
        let each = GemmKey { sizes, lds, order, trans: (trans(op_a)?, trans(op_b)?), dtype, beta_zero: beta == 0.0 };
        each.check().ok()?;
        let batch = usize::try_from(size(batch)).ok().filter(|&batch| batch > 0)?;
        let spaced = |list: *mut u8| evenly_spaced(std::slice::from_raw_parts(list.cast(), batch), dtype.bytes());
        let ((a, stride_a), (b, stride_b), (c, stride_c)) = (spaced(a)?, spaced(b)?, spaced(c)?);
        let key = BatchKey { each, batch, strides: (stride_a, stride_b, stride_c) };
        let call = Call { alpha, beta, a, b, c, bias: std::ptr::null() };
        (!each.is_corner(&call) && key.gemm().c().is_disjoint()).then_some((key, call))
    }
}

/// The first address and the elements from each to the next, if they never go down.
fn evenly_spaced(addresses: &[*mut u8], element_bytes: usize) -> Option<(*mut u8, usize)> {
    let step = addresses.get(1).map_or(Some(0), |second| second.addr().checked_sub(addresses[0].addr()))?;
    let is_even = addresses.windows(2).all(|pair| pair[1].addr().checked_sub(pair[0].addr()) == Some(step));
    (is_even && step.is_multiple_of(element_bytes)).then_some((addresses[0], step / element_bytes))
}

impl BatchKey {
    fn gemm(&self) -> Gemm {
        let Self { batch, strides: (stride_a, stride_b, stride_c), .. } = *self;
        Gemm { batch, stride_a, stride_b, stride_c, ..self.each.gemm() }
    }
}

impl CallKey for BatchKey {
    type Plan = Plan;
    const THREADS: fn(&Plan) -> usize = Plan::threads;

    fn problem(&self) -> Problem {
        self.gemm().canonical().into()
    }
}
