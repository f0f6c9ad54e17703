//! The ways in which a program asks for cuBLAS's own bits, or for bits that do not depend on the batch.
//!
//! Our kernels are chosen shape by shape and may split their sums, so such a program's calls are forwarded.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::sync::{PoisonError, RwLock};

use kernsmith_dropin::system::{Frame, Function, Next};
use kernsmith_gpu::cuda::driver::Handle;

use crate::lt::Getters;

/// `cublasLtMatmulAlgo_t`.
pub type Algorithm = [u64; 8];

/// `cublasLtMatmulHeuristicResult_t`.
#[repr(C)]
struct Proposal {
    algorithm: Algorithm,
    rest: [u64; 4],
}

/// The algorithms that were proposed to a program which forbade split-K. It may keep them, and use them on any shape.
static UNSPLIT: RwLock<BTreeSet<Algorithm>> = RwLock::new(BTreeSet::new());

thread_local! {
    /// The operation of this thread's latest query, unless that forbade split-K.
    static UNRESTRICTED: Cell<usize> = const { Cell::new(0) };
}

/// Watches a call of `cublasLtMatmulAlgoGetHeuristic`. PyTorch's switch against split-K shows nowhere else.
///
/// # Safety
/// The frame must hold a valid call of `target`, which must be that function in the library of these getters.
pub unsafe fn watch_heuristic(frame: &Frame, target: Function, getters: &Getters) -> Next {
    type Any = *mut c_void;
    type Heuristic = unsafe extern "C" fn(Any, Any, Any, Any, Any, Any, Any, c_int, *mut Proposal, *mut c_int) -> c_int;
    let mut next = frame.arguments();
    // SAFETY: the arguments are read and passed on in the signature's order. On success, `count` results are written.
    unsafe {
        let [library, operation, a, b, c, d, preference] = [(); 7].map(|()| next.pointer());
        let is_restricted = getters.forbids_split_k(preference);
        UNRESTRICTED.set(if is_restricted { 0 } else { operation.addr() });
        if !is_restricted {
            return Some(target);
        }
        let (wanted, results, count) = (next.int(), next.pointer(), next.pointer());
        let status = target.cast::<Heuristic>()(library, operation, a, b, c, d, preference, wanted, results, count);
        if status == 0 {
            let proposed = (0..*count as usize).map(|index| (*results.add(index)).algorithm);
            UNSPLIT.write().unwrap_or_else(PoisonError::into_inner).extend(proposed);
        }
        frame.set_integer(status as usize);
        None
    }
}

/// Whether a product's algorithm comes from a query that forbade split-K.
pub fn is_unsplit(operation: Handle, algorithm: &Algorithm) -> bool {
    // A query with no such restriction can propose the same algorithm.
    UNRESTRICTED.get() != operation.addr() && UNSPLIT.read().unwrap_or_else(PoisonError::into_inner).contains(algorithm)
}
