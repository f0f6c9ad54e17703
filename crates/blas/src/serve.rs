//! Deciding who computes a product, and computing those that are ours.

use std::ptr;

use kernsmith_core::{Config, Device, Problem, Rules};
use kernsmith_cpu::{Call, FAMILY_VERSION, Plan};
use kernsmith_dropin::plans::{Plans, Question};
use kernsmith_dropin::system::Next;
use kernsmith_dropin::tally::{Counter, Fate, Origin, Reason};
use kernsmith_dropin::{Cache, warn_once};
use once_cell::race::OnceBox;

use crate::gemm::Shape;
use crate::site::Site;

/// What is done about one shape, for one library, with one limit on threads.
struct Decision {
    /// `None` forwards.
    plan: Option<Box<Plan>>,
    counter: Counter,
}

/// Computes a product if our kernel wins it, or if there is nobody else.
///
/// # Safety
/// The call must hold valid operands of the shape's canonical problem.
#[inline]
pub unsafe fn serve(site: &Site, shape: &Shape, call: &Call) -> Next {
    static DECISIONS: Cache<(usize, u32, Shape), Decision> = Cache::new();
    let (library, threads) = (site.library.map_or(0, |library| ptr::from_ref(library).addr()), site.thread_limit());
    DECISIONS.with(
        &(library, threads, *shape),
        || decide(site, shape, threads as usize),
        |decision| {
            decision.counter.add();
            let Some(plan) = &decision.plan else { return site.target };
            // SAFETY: the caller's contract, and the plan is for this problem.
            unsafe { plan.run(call) };
            None
        },
    )
}

fn decide(site: &Site, shape: &Shape, thread_limit: usize) -> Decision {
    let (gemm, processor) = (shape.gemm(), processor());
    let device = Device { threads: processor.threads.min(thread_limit), ..processor.clone() };
    let (problem, rules) = (Problem::Gemm(gemm), kernsmith_cpu::rules(&gemm, &device));
    let host = site.rival().map(|library| &library.host);
    let question = Question {
        problem: &problem,
        device: &device,
        host,
        family_version: |_| Some(FAMILY_VERSION),
        rules: rules.as_ref().map(|rules| rules as &dyn Rules),
    };
    let prepare = |config: &Config| Plan::new(&gemm, config, &device).ok();
    let by_default = |reason: Reason| {
        let config = host.is_none().then(|| kernsmith_cpu::default_config(&gemm, &device)).flatten();
        config.as_ref().and_then(prepare).map(|plan| (plan, Origin::Default)).ok_or(reason)
    };
    let (plan, fate) =
        match Plans::of_process(host).and_then(|plans| plans.choose(&question, prepare)).or_else(by_default) {
            Ok((plan, origin)) => (Some(Box::new(plan)), Fate::Served(origin)),
            Err(reason) => (None, Fate::Forwarded(reason)),
        };
    // Returning would leave C as it was, and nobody the wiser.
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
