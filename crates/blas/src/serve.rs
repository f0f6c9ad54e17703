//! Deciding who computes a call, and remembering it.

use std::hash::Hash;
use std::ptr;

use kernsmith_core::plan::Entry;
use kernsmith_core::{Device, Problem};
use kernsmith_cpu::{Servable, Threads};
use kernsmith_dispatch::{Cache, Reason, Table, cpu, unnoticed, warn_once, with_stack};
use kernsmith_dropin::system::Next;
use kernsmith_dropin::tally::{Counter, Fate};
use kernsmith_dropin::{Mode, plans_beside};
use once_cell::race::OnceBox;

use crate::flags::{self, Effect};
use crate::pools;
use crate::site::Site;

/// A call of fewer operations and bytes than this would notice an atomic addition, which waits for all its stores.
const SHORT_FLOPS: f64 = 1e5;

/// The arguments of a routine that decide who computes a call. Alignment is not one, since the CPU's kernels take any.
pub trait CallKey: Copy + Eq + Hash {
    type Plan: Servable;
    const THREADS: fn(&Self::Plan) -> usize;
    /// Whether a plan can be served as a [repeat](crate::repeats).
    const IS_DIRECT: fn(&Self::Plan) -> bool = |_| false;

    /// The canonical problem.
    fn problem(&self) -> Problem;
}

/// What is done about each shape, for each library and limit on threads.
pub type Decisions<S> = Cache<(usize, u32, S), Decision<<S as CallKey>::Plan>>;

pub struct Decision<P> {
    /// `None` forwards.
    plan: Option<Box<P>>,
    counter: Counter,
    /// Whether its calls are counted only up to a limit.
    is_short: bool,
    /// Whether its kernel may run on [another library's threads](crate::pools).
    may_borrow: bool,
    /// Whether it was tuned, and its kernel lost or leads by too little.
    pub has_lost: bool,
    /// For the calls that have a plan and are forwarded all the same: for their traps, and for their values.
    diverted: [OnceBox<Counter>; 2],
}

impl<P> Decision<P> {
    #[inline(always)]
    pub fn plan(&self) -> Option<&P> {
        self.plan.as_deref()
    }

    /// Returns whether such calls are still counted.
    #[inline(always)]
    pub fn count_short(&self) -> bool {
        self.counter.add_up_to_limit()
    }

    #[inline(always)]
    fn count(&self, site: &Site) {
        if self.is_short { _ = self.count_short() } else { site.count(&self.counter) }
    }
}

#[inline(always)]
fn library_of(site: &Site) -> usize {
    site.library.map_or(0, |library| ptr::from_ref(library).addr())
}

/// What has been decided for good about a short call, with this limit on threads.
pub fn short_decision<'a, S: CallKey>(
    decisions: &'a Decisions<S>,
    site: &Site,
    limit: u32,
    shape: &S,
) -> Option<&'a Decision<S::Plan>> {
    decisions.lasting(&(library_of(site), limit, *shape)).filter(|decision| decision.is_short)
}

/// Calls `run` if our kernel wins, or if there is nobody else. It may yet leave the call to the host, if it has changed
/// no input.
#[inline(always)]
pub fn serve<S: CallKey>(
    decisions: &Decisions<S>,
    site: &Site,
    shape: &S,
    effect: Effect,
    run: impl FnOnce(&S::Plan) -> Result<(), Reason>,
) -> Next {
    let (library, limit) = (library_of(site), site.thread_limit());
    let apply = |decision: &Decision<S::Plan>| {
        let Some(plan) = &decision.plan else {
            decision.count(site);
            return site.target;
        };
        let team = || decision.may_borrow.then(|| site.lender(limit)).flatten().or_else(|| site.team());
        let kernel = || match team().filter(|_| limit > 1) {
            // SAFETY: the team's library is set to at least the limit.
            Some(team) => unsafe { team.lend(limit as usize, || run(plan)) },
            None => run(plan),
        };
        let Err(reason) = flags::run(effect, site.rival().is_some(), || with_stack(kernel)) else {
            decision.count(site);
            return None;
        };
        let make = || Box::new(unnoticed(|| counter(site, &shape.problem(), limit, Fate::Forwarded(reason))));
        site.count(decision.diverted[usize::from(reason == Reason::Traps)].get_or_init(make));
        site.target
    };
    decisions.with(&(library, limit, *shape), || decide(site, shape, limit), apply)
}

#[inline(never)]
fn decide<S: CallKey>(site: &Site, shape: &S, limit: u32) -> Decision<S::Plan> {
    let (problem, rival, threads) = (shape.problem(), site.rival(), threads(site, limit));
    let host = rival.map(|library| &library.host);
    let device = Device { threads: if host.is_some() { threads.theirs } else { threads.ours }, ..processor().clone() };
    let choice = match rival {
        Some(library) if library.has_fixed_bits => Err(Reason::OwnBits),
        _ => cpu::choose::<S::Plan>(&problem, &device, plans_beside(host), host),
    };
    // The race was run with no look-up, and on our own threads, which take up a call sooner.
    let loses_lead = |plan: &S::Plan| {
        let overhead_us = match site.team().filter(|_| S::THREADS(plan) > 1) {
            Some(team) => team.handover_us(S::THREADS(plan), limit as usize),
            None if S::IS_DIRECT(plan) => Entry::DIRECT_OVERHEAD_US,
            None => Entry::OVERHEAD_US,
        };
        let lead_us = host.and_then(|host| plans_beside(Some(host)).ok()?.lead_us(&problem, &device, host));
        lead_us.is_some_and(|lead_us| lead_us < overhead_us)
    };
    let (plan, fate) = match choice {
        Ok((plan, _)) if S::THREADS(&plan) > threads.ours => (None, Fate::Forwarded(Reason::Threads)),
        Ok((plan, _)) if loses_lead(&plan) => (None, Fate::Forwarded(Reason::VendorFaster)),
        Ok((plan, origin)) => (Some(Box::new(plan)), Fate::Served(origin)),
        Err(reason) => (None, Fate::Forwarded(reason)),
    };
    // Returning would leave the output as it was, and nobody the wiser.
    assert!(plan.is_some() || site.target.is_some(), "no kernel can compute {problem}, and there is no other BLAS");
    let is_short = rival.is_some() && Mode::current() == Mode::Serve && problem.flops() + problem.bytes() < SHORT_FLOPS;
    let has_lost = fate == Fate::Forwarded(Reason::VendorFaster);
    let used = plan.as_deref().map_or(1, S::THREADS);
    let may_borrow = used > 1 && problem.flops() < pools::MOST_FLOPS * used as f64;
    let counter = counter(site, &problem, limit, fate);
    Decision { plan, is_short, may_borrow, has_lost, counter, diverted: Default::default() }
}

/// A log names the host's threads, which are those that `tune` must race.
fn counter(site: &Site, problem: &Problem, limit: u32, fate: Fate) -> Counter {
    site.source(threads(site, limit).theirs).counter(problem, fate)
}

/// The threads of a call from a site with this [limit](Site::thread_limit).
fn threads(site: &Site, limit: u32) -> Threads {
    static THREADS: Table<(bool, u32), Threads> = Table::new();
    let (has_host, limit_size) = (site.library.is_some(), limit as usize);
    let alone = || {
        let allowed = kernsmith_cpu::devices(None)?[0].threads.min(limit_size);
        Ok(Threads { theirs: allowed, ours: allowed })
    };
    *THREADS.get_or_insert_with(&(has_host, limit), || {
        if has_host { Threads::beside(limit_size) } else { alone() }.unwrap_or_else(|bad_setting| {
            warn_once(bad_setting);
            Threads { theirs: if has_host { limit_size } else { 1 }, ours: 1 }
        })
    })
}

/// The processor, with one thread.
pub fn processor() -> &'static Device {
    static PROCESSOR: OnceBox<Device> = OnceBox::new();
    PROCESSOR.get_or_init(|| {
        let mut devices = kernsmith_cpu::devices(Some(1)).unwrap_or_else(|bad_setting| {
            warn_once(bad_setting);
            kernsmith_cpu::instruction_sets(1)
        });
        Box::new(devices.pop().expect("the portable instruction set is always there"))
    })
}
