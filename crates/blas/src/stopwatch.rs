//! Timing calls, for `record` and `run --explain`.
//!
//! A forwarded call never comes back to us, so one that is to be timed is made from here. The calls that the host makes
//! meanwhile, as LAPACK does of BLAS, are counted but get no time of their own. The times therefore add up.

use std::cell::Cell;
use std::ptr;
use std::time::Instant;

use kernsmith_dropin::system::{Frame, Next};
use kernsmith_dropin::tally::Counter;

use crate::site::Site;

thread_local! {
    /// The address of the frame of the call that is being timed, and its caller. An error handler may jump out of that
    /// call, so only a frame that lies deeper in the stack is taken to be within it.
    static OUTER: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    static COUNTED: Cell<Option<Counter>> = const { Cell::new(None) };
}

/// Says under which counter the call in hand was counted.
pub fn note(counter: Counter) {
    COUNTED.set(Some(counter));
}

/// Has `handle` deal with a call, and adds its time to whichever counter counted it.
#[inline(never)]
pub fn time(site: &'static Site, frame: &Frame, handle: fn(&'static Site, &Frame) -> Next) -> Next {
    let (here, (outer, outer_caller)) = (ptr::from_ref(frame).addr(), OUTER.get());
    if here < outer {
        // After a tail call by the host the return address is ours, which says nothing of the library that is meant.
        return handle(if site.is_in_this_library { Site::of(site.symbol, outer_caller) } else { site }, frame);
    }
    COUNTED.set(None);
    let mut start = Instant::now();
    let next = handle(site, frame);
    let Some(counter) = COUNTED.take() else { return next };
    if let Some(host) = next {
        OUTER.set((here, frame.caller));
        start = Instant::now();
        // SAFETY: the function is the host's for this symbol, whose signature this is.
        unsafe { frame.call(host, site.symbol.signature()) };
        OUTER.set((0, 0));
    }
    // The threads of a parallel region make their calls side by side.
    counter.add_time(start.elapsed() / site.threads_in_region());
    None
}
