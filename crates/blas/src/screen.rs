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

/// What is needed to screen one library's calls.
pub struct Screen {
    /// `None` if no call is served.
    tuned: Option<Volumes>,
    forwarded: Counter,
}

impl Screen {
    /// Whether a call is the library's to compute, in which case it has been counted. The full decision would be the same.
    #[inline(always)]
    pub fn forwards(library: &Library, size: Size) -> bool {
        let volume = match size {
            Size::Trivial => return true,
            Size::Unpredicted(volume) => volume,
            Size::Predictable => return false,
        };
        let screen = library.screen.get().unwrap_or_else(|| Self::make(library));
        let may_be_tuned = screen.tuned.as_ref().is_some_and(|tuned| tuned.may_contain(volume));
        if !may_be_tuned {
            screen.forwarded.add_up_to_limit();
        }
        !may_be_tuned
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
