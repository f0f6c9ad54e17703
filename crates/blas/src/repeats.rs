//! Recognising a short product that has been decided before.
//!
//! NumPy multiplies a stack of 3x3 matrices with one call for each, and checking and looking up such a call takes longer
//! than the host's whole product. Arguments that equal those of an earlier call need neither.

use kernsmith_cpu::{Call, Plan};
use kernsmith_dispatch::unnoticed;
use kernsmith_dropin::system::Next;
use once_cell::race::OnceBox;

use crate::flags;
use crate::gemm::GemmKey;
use crate::reader::Reader;
use crate::screen::Screen;
use crate::serve::Decision;
use crate::site::{Interface, Site};

const CHAINS: usize = 64;

/// All that a decision depends on, unchecked: the sizes first.
type Words = [i64; 11];

/// One site's short products.
pub struct Repeats([OnceBox<Repeat>; CHAINS]);

struct Repeat {
    words: Words,
    key: GemmKey,
    decision: &'static Decision<Plan>,
    /// The decision's plan, and whether it is direct. Each pointer that is followed is a noticeable part of the call.
    plan: Option<(&'static Plan, bool)>,
    /// Whether every call of its volume is forwarded, so that it may take the [shortcut](crate::shortcut).
    is_settled: bool,
    next: OnceBox<Repeat>,
}

/// Reads a GEMM's arguments, which need not be legal.
#[inline(always)]
unsafe fn read(mut next: Reader, limit: u32) -> (Words, Call) {
    // SAFETY: the arguments are read in the routine's order.
    unsafe {
        let [order, trans_a, trans_b] = match next.interface {
            Interface::Cblas => [next.arguments.int(), next.arguments.int(), next.arguments.int()],
            Interface::Fortran => [0, next.address().read().into(), next.address().read().into()],
        };
        let (m, n, k, alpha) = (next.size(), next.size(), next.size(), next.real());
        let ((a, lda), (b, ldb), beta, (c, ldc)) = (next.matrix(), next.matrix(), next.real(), next.matrix());
        let words =
            [m, n, k, lda, ldb, ldc, order.into(), trans_a.into(), trans_b.into(), (beta == 0.0).into(), limit.into()];
        (words, Call { alpha, beta, a, b, c, bias: std::ptr::null() })
    }
}

impl Repeats {
    /// A call's link, and the call unless that is the free link at which it would go.
    #[inline(always)]
    fn find(&self, words: &Words) -> (&OnceBox<Repeat>, Option<&Repeat>) {
        let [m, n, k] = [0, 1, 2].map(|index| words[index] as usize);
        let mut link = &self.0[m.wrapping_add(n << 1).wrapping_add(k << 2) % CHAINS];
        loop {
            match link.get() {
                Some(repeat) if repeat.words.iter().zip(words).any(|(old, new)| old != new) => link = &repeat.next,
                found => return (link, found),
            }
        }
    }

    /// Serves or forwards a call, if it is a repeat that takes no threads, spare stack or guard against a panic. Calls
    /// `open_shortcut` if no later call with its sizes need come this far.
    ///
    /// # Safety
    /// The reader must hold the arguments of a GEMM from this site.
    #[inline(always)]
    pub unsafe fn serve(&self, site: &Site, reader: Reader, open_shortcut: impl FnOnce([i64; 3])) -> Option<Next> {
        // SAFETY: the caller's contract.
        let (words, call) = unsafe { read(reader, site.thread_limit()) };
        let Repeat { key, decision, plan, is_settled, .. } =
            self.find(&words).1.filter(|_| !GemmKey::has_odd_operands(&call))?;
        let next = match *plan {
            None => site.target,
            Some((plan, true)) => {
                let call = key.canonical(call);
                flags::run(
                    key.effect(),
                    true,
                    #[inline(always)]
                    || {
                        // SAFETY: the same arguments were checked, and the plan is theirs.
                        unsafe { plan.run(&call) };
                        Ok(())
                    },
                )
                .ok()?;
                None
            }
            Some((_, false)) => return None,
        };
        if !decision.count_short() && *is_settled {
            open_shortcut(key.sizes.into());
        }
        Some(next)
    }

    /// Notes a call that has been checked, and decided for this limit on threads.
    ///
    /// # Safety
    /// As for [`Self::serve`].
    pub unsafe fn note(site: &Site, reader: Reader, key: GemmKey, limit: u32, decision: &'static Decision<Plan>) {
        // SAFETY: the caller's contract.
        let (words, _) = unsafe { read(reader, limit) };
        let all = site.repeats.get_or_init(|| unnoticed(|| Box::new(Self([const { OnceBox::new() }; CHAINS]))));
        all.find(&words).0.get_or_init(|| {
            let plan = decision.plan().map(|plan| (plan, plan.is_direct()));
            let volume = words[..3].iter().product::<i64>() as u64;
            let is_settled = decision.has_lost && site.library.is_some_and(|it| Screen::is_only_product(it, volume));
            unnoticed(|| Box::new(Repeat { words, key, decision, plan, is_settled, next: OnceBox::new() }))
        });
    }
}
