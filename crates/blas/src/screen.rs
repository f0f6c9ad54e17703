//! Forwarding a call on its sizes alone.
//!
//! LAPACK and sparse solvers make millions of short calls, few of them alike. Looking each one up would take longer
//! than the call does, and would fill the cache of decisions with shapes that never come again.

use kernsmith_core::plan::Volumes;
use kernsmith_dispatch::{Reason, unnoticed};
use kernsmith_dropin::plans_beside;
use kernsmith_dropin::tally::{Caller, Counter, Fate};

use crate::host::Library;
use crate::serve::processor;

/// What a call's sizes say of it.
pub enum Size {
    /// No kernel can gain on it, and it is not counted.
    Trivial,
    /// It is served only if it was tuned. This is its [volume](kernsmith_core::Problem::volume).
    Unpredicted(u64),
    /// A kernel may be predicted for it.
    Predictable,
}

impl Size {
    /// The size of a call that is never predicted. An empty or an illegal one is the host's to deal with.
    #[inline(always)]
    pub fn of_volume(volume: i64) -> Self {
        if volume <= 0 { Self::Trivial } else { Self::Unpredicted(volume as u64) }
    }
}

/// What becomes of a call.
pub enum Screened {
    /// It needs the full decision.
    Undecided,
    /// It is the library's to compute, as the full decision would say too, and it has been counted.
    Counted,
    /// The same, but such calls are not counted, or not any longer.
    Uncounted,
}

/// What is needed to screen one library's calls.
pub struct Screen {
    /// `None` if no call is served.
    tuned: Option<Volumes>,
    forwarded: Counter,
}

impl Screen {
    #[inline(always)]
    pub fn apply(library: &Library, size: Size) -> Screened {
        let volume = match size {
            Size::Trivial => return Screened::Uncounted,
            Size::Unpredicted(volume) => volume,
            Size::Predictable => return Screened::Undecided,
        };
        let screen = library.screen.get().unwrap_or_else(|| Self::make(library));
        match () {
            () if screen.tuned.as_ref().is_some_and(|tuned| tuned.may_contain(volume)) => Screened::Undecided,
            () if screen.forwarded.add_up_to_limit() => Screened::Counted,
            () => Screened::Uncounted,
        }
    }

    /// Whether the plans have no other product of this volume than one that is known to be there.
    pub fn is_only_product(library: &Library, volume: u64) -> bool {
        library.screen.get().and_then(|screen| screen.tuned.as_ref()).is_some_and(|it| !it.may_be_shared(volume))
    }

    #[cold]
    #[inline(never)]
    fn make(library: &Library) -> &Self {
        let make = || {
            let tuned = match library.has_fixed_bits {
                true => Err(Reason::OwnBits),
                false => plans_beside(Some(&library.host)).and_then(|plans| plans.volumes(processor())),
            };
            let fate = Fate::Forwarded(tuned.as_ref().err().copied().unwrap_or(Reason::Untuned));
            Box::new(Self { tuned: tuned.ok(), forwarded: Caller::default().counter_of_any(fate) })
        };
        unnoticed(|| library.screen.get_or_init(make))
    }
}
