//! Deciding who computes a call, and remembering it.

use std::hash::Hash;
use std::ptr;

use kernsmith_core::{Device, Problem};
use kernsmith_dropin::plans::Plans;
use kernsmith_dropin::system::Next;
use kernsmith_dropin::tally::{Counter, Fate};
use kernsmith_dropin::{Cache, cpu, warn_once};
use once_cell::race::OnceBox;

use crate::site::Site;

/// The arguments of a routine that decide who computes a call. Alignment is not one, since the CPU's kernels take any.
pub trait Shaped: Copy + Eq + Hash {
    type Plan;
    const CHOOSE: cpu::Chooser<Self::Plan>;

    /// The canonical problem.
    fn problem(&self) -> Problem;
}

/// What is done about each shape, for each library and limit on threads.
pub type Decisions<S> = Cache<(usize, u32, S), Decision<<S as Shaped>::Plan>>;

pub struct Decision<P> {
    /// `None` forwards.
    plan: Option<Box<P>>,
    counter: Counter,
}

/// Calls `run` if our kernel wins, or if there is nobody else.
#[inline(always)]
pub fn serve<S: Shaped>(decisions: &Decisions<S>, site: &Site, shape: &S, run: impl FnOnce(&S::Plan)) -> Next {
    let (library, threads) = (site.library.map_or(0, |library| ptr::from_ref(library).addr()), site.thread_limit());
    decisions.with(
        &(library, threads, *shape),
        || decide(site, shape, threads as usize),
        |decision| {
            decision.counter.add();
            decision.plan.as_deref().map(run).map_or(site.target, |()| None)
        },
    )
}

#[inline(never)]
fn decide<S: Shaped>(site: &Site, shape: &S, thread_limit: usize) -> Decision<S::Plan> {
    let (problem, host) = (shape.problem(), site.rival().map(|library| &library.host));
    let device = Device { threads: processor().threads.min(thread_limit), ..processor().clone() };
    let (plan, fate) = match S::CHOOSE(&problem, &device, Plans::of_process(host), host) {
        Ok((plan, origin)) => (Some(Box::new(plan)), Fate::Served(origin)),
        Err(reason) => (None, Fate::Forwarded(reason)),
    };
    // Returning would leave the output as it was, and nobody the wiser.
    assert!(plan.is_some() || site.target.is_some(), "no kernel can compute {problem}, and there is no other BLAS");
    Decision { plan, counter: site.source(device.threads).counter(&problem, fate) }
}

/// The processor, with the threads that this process is allowed.
fn processor() -> &'static Device {
    static PROCESSOR: OnceBox<Device> = OnceBox::new();
    PROCESSOR.get_or_init(|| {
        let mut devices = kernsmith_cpu::devices(None).unwrap_or_else(|bad_setting| {
            warn_once(bad_setting);
            kernsmith_cpu::instruction_sets(1)
        });
        Box::new(devices.pop().expect("the portable instruction set is always there"))
    })
}
