//! Forwarding a short call before the trampoline, in about fifteen instructions.
//!
//! NumPy solves a stack of 4x4 systems with five calls for each, of about 10 ns apiece. Saving the registers and finding the
//! site would take half as long again. So a symbol first looks whether the [screen](crate::screen) has let through a call
//! from the same place, with the same product of sizes, and has no more need to count such calls.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use kernsmith_dispatch::unnoticed;
use kernsmith_dropin::system::Function;

/// A call with a greater product takes long enough to go the whole way. No GEMM with a smaller one is predicted, so the
/// screen treats all calls of a routine alike that have the same.
pub const PRODUCTS: usize = 1 << 14;

/// One symbol's shortcuts, by the lowest byte of the return address. The first place that needs one keeps it.
#[repr(transparent)]
pub struct Shortcuts([AtomicPtr<Shortcut>; 256]);

/// The assembly reads these fields by their offsets.
#[repr(C)]
struct Shortcut {
    caller: usize,
    target: usize,
    /// Whether each product is forwarded. Testing a bit in its place would take three more instructions.
    products: [AtomicBool; PRODUCTS],
    /// The one that was made before it, of any symbol.
    earlier: *mut Shortcut,
}

static LATEST: AtomicPtr<Shortcut> = AtomicPtr::new(null_mut());

/// Has every call go the whole way again, since a place may now belong to other code.
pub fn close_all() {
    let mut next = LATEST.load(Acquire);
    // SAFETY: the list holds boxes that are never freed.
    while let Some(shortcut) = unsafe { next.as_ref() } {
        shortcut.products.iter().for_each(|product| product.store(false, Relaxed));
        next = shortcut.earlier;
    }
}

/// The instructions with which a symbol starts. They take `shortcuts`, `products`, a bit in `sizes` for each argument that is
/// one, and whether those are `by_reference`. They read a size's low 32 bits, which are the same at either width.
#[cfg(target_arch = "x86_64")]
macro_rules! instructions {
    () => {
        include_str!("shortcut_x86_64.s")
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! instructions {
    () => {
        include_str!("shortcut_aarch64.s")
    };
}
pub(crate) use instructions;

impl Shortcuts {
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(null_mut()) }; 256])
    }

    /// Has later calls with these sizes from this return address go straight to the target.
    #[inline(always)]
    pub fn open(&self, caller: usize, sizes: [i64; 3], target: Function) {
        let [m, n, k] = sizes.map(|size| size as usize);
        if (m | n | k) < PRODUCTS && m * n * k < PRODUCTS {
            self.open_for(caller, m * n * k, target);
        }
    }

    #[inline(never)]
    fn open_for(&self, caller: usize, product: usize, target: Function) {
        let (slot, target) = (&self.0[caller % self.0.len()], target.address().addr().get());
        if slot.load(Acquire).is_null() {
            let make =
                || Shortcut { caller, target, products: [const { AtomicBool::new(false) }; _], earlier: null_mut() };
            let new = unnoticed(|| Box::into_raw(Box::new(make())));
            let _ = LATEST.fetch_update(AcqRel, Acquire, |latest| {
                // SAFETY: the box is ours alone until this succeeds.
                unsafe { (*new).earlier = latest };
                Some(new)
            });
            // The loser of a race is leaked, as the winner is.
            let _ = slot.compare_exchange(null_mut(), new, AcqRel, Acquire);
        }
        // SAFETY: the slot holds a box that is never freed.
        let shortcut = unsafe { &*slot.load(Acquire) };
        if (shortcut.caller, shortcut.target) == (caller, target) {
            shortcut.products[product].store(true, Relaxed);
        }
    }
}
