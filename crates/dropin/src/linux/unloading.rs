//! Following a program that unloads a library. Other code may then come to a call site's address, and mean another BLAS.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use kernsmith_dispatch::{Table, unnoticed};
use once_cell::race::OnceBox;

use super::loaded::{LinkMap, name_at};
use super::loader::{Function, look_up};

static UNLOADS: AtomicUsize = AtomicUsize::new(0);

/// The loader's `dlclose`, for a library to export in its place. It calls `forget` if that has unloaded something.
///
/// # Safety
/// The handle must be open.
pub unsafe fn close(handle: *mut c_void, forget: impl FnOnce()) -> c_int {
    let Some(next) = next_close() else { return -1 };
    // SAFETY: a handle points to the loader's record, and this is the function's signature.
    let (inside, status) = unsafe {
        ((*handle.cast::<LinkMap>()).dynamic_section, next.cast::<unsafe extern "C" fn(*mut c_void) -> c_int>()(handle))
    };
    // A library's dependencies go only when it does.
    if status == 0 && name_at(inside).is_none() {
        UNLOADS.fetch_add(1, Relaxed);
        forget();
    }
    status
}

/// If a preloaded library wraps `dlsym`, the next definition is the one after that library, which may be ours.
fn next_close() -> Option<Function> {
    let is_elsewhere =
        |next: &Function| name_at(next.address().addr().get()) != name_at((next_close as *const ()).addr());
    // SAFETY: the name is terminated, and the library is part of the C library.
    let in_libc = || look_up(unsafe { libc::dlopen(c"libdl.so.2".as_ptr(), libc::RTLD_LAZY) }, "dlclose");
    look_up(libc::RTLD_NEXT, "dlclose").filter(is_elsewhere).or_else(in_libc).filter(is_elsewhere)
}

/// What is known of each place that calls a symbol.
pub struct Sites<S>(Table<(usize, usize), Meaning<S>>);

/// What a place has meant at some time.
struct Meaning<S> {
    site: S,
    /// The count of unloads at which it was last found to hold.
    holds_at: AtomicUsize,
    next: OnceBox<Self>,
}

impl<S: PartialEq> Sites<S> {
    /// None yet.
    #[expect(clippy::new_without_default, reason = "only a constant function can make a static")]
    pub const fn new() -> Self {
        Self(Table::new())
    }

    /// The site of a symbol and a return address. After an unload it is found again, and kept if it is equal.
    #[inline]
    pub fn get(&self, symbol: usize, caller: usize, find: impl Fn() -> S + Copy) -> &S {
        let unloads = UNLOADS.load(Relaxed);
        let first = self.0.get_or_insert_with(&(symbol, caller), move || Meaning::new(find(), unloads));
        if first.holds_at.load(Relaxed) == unloads { &first.site } else { first.current(unloads, &find) }
    }
}

impl<S: PartialEq> Meaning<S> {
    fn new(site: S, unloads: usize) -> Self {
        Self { site, holds_at: unloads.into(), next: OnceBox::new() }
    }

    #[cold]
    #[inline(never)]
    fn current(&self, unloads: usize, find: &dyn Fn() -> S) -> &S {
        let mut all = std::iter::successors(Some(self), |meaning| meaning.next.get());
        if let Some(meaning) = all.find(|meaning| meaning.holds_at.load(Relaxed) == unloads) {
            return &meaning.site;
        }
        unnoticed(|| {
            let (site, mut meaning) = (find(), self);
            while meaning.site != site && meaning.holds_at.load(Relaxed) < unloads {
                meaning = meaning.next.get_or_init(|| Box::new(Self::new(find(), unloads)));
            }
            meaning.holds_at.fetch_max(unloads, Relaxed);
            &meaning.site
        })
    }
}
