//! Deciding who computes a request, and launching our kernels where they win.

use std::hash::Hash;
use std::ptr;
use std::sync::OnceLock;

use kernsmith_core::Problem;
use kernsmith_dispatch::cuda::{Context, Winner};
use kernsmith_dispatch::{Cache, Host, Plans, Reason, own_bits};
use kernsmith_dropin::Mode;
use kernsmith_dropin::plans_beside;
use kernsmith_dropin::tally::{Caller, Counter, Fate};
use kernsmith_gpu::cuda::LoadedPlan;
use kernsmith_gpu::cuda::driver::Handle;

use crate::types::Unsupported;

/// A call that we understand.
pub trait Request {
    /// A problem as the caller spelled it, which is quick to hash.
    type Spelling: Clone + Eq + Hash + 'static;

    fn decisions() -> &'static Decisions<Self::Spelling>;

    fn spelled(&self) -> Self::Spelling;

    /// Its canonical form, if a kernel could compute it. This is asked once for each spelling.
    fn canonical(&self) -> Result<Problem, Unsupported>;

    fn stream(&self) -> Handle;

    /// Whether this call's own arguments ask for cuBLAS's bits.
    fn wants_own_bits(&self) -> bool {
        false
    }

    /// If this fails, cuBLAS can still compute the call, since only a plan's last kernel writes the result.
    ///
    /// # Safety
    /// The operands and the stream must be valid in the context, which must be current and the winner's.
    unsafe fn launch(&self, winner: &Winner, loaded: &LoadedPlan, context: &Context) -> Result<(), Refusal>;
}

/// Why a call that has a kernel is left to cuBLAS after all.
pub enum Refusal {
    Forwarded(Reason),
    Unsupported(Unsupported),
}

impl From<Reason> for Refusal {
    fn from(reason: Reason) -> Self {
        Self::Forwarded(reason)
    }
}

/// What is done about each problem, in each context, for each cuBLAS, with and without a wish for its own bits.
pub type Decisions<S> = Cache<(u64, usize, bool, S), Decision>;

pub enum Decision {
    Serve(Box<Service>),
    Forward(Counter),
    Unsupported(Unsupported),
}

pub struct Service {
    winner: Winner,
    plans: &'static Plans,
    served: Counter,
    /// For each of the reasons that arise only at launch.
    forwarded: [(Reason, OnceLock<Counter>); 3],
}

/// Queues our kernels for a request if they beat the host's, and says whether it did. The call has then been counted.
///
/// # Safety
/// The request's operands and stream must be valid in the current context.
pub unsafe fn serve<R: Request>(request: &R, host: &'static Host) -> Result<bool, Unsupported> {
    let context = Context::current().ok_or("no current CUDA context")?;
    let source = Caller { device: Some(context.device.id), threads: 0, library: &host.library };
    let wants_own_bits = request.wants_own_bits();
    R::decisions().with(
        &(context.id, ptr::from_ref(host).addr(), wants_own_bits, request.spelled()),
        || match request
            .canonical()
            .and_then(|it| kernsmith_gpu::why_no_kernels(&it, &context.device.hardware).map_or(Ok(it), Err))
        {
            Err(why) => Decision::Unsupported(why),
            Ok(problem) if wants_own_bits || own_bits::is_asked_of_gpu() => {
                Decision::Forward(source.counter(&problem, Fate::Forwarded(Reason::OwnBits)))
            }
            Ok(problem) => decide(&problem, context, host, source),
        },
        |decision| match decision {
            Decision::Serve(service) => {
                let Service { winner, plans, .. } = &**service;
                // SAFETY: the caller's contract, and the winner is for the request's problem and this context.
                let launched = unsafe {
                    let loaded = winner.loaded(context, plans, request.stream());
                    loaded.map_err(Refusal::from).and_then(|loaded| request.launch(winner, loaded, context))
                };
                match launched {
                    Ok(()) => service.served.add(),
                    Err(Refusal::Forwarded(reason)) => service.forwarded(reason, source).add(),
                    Err(Refusal::Unsupported(why)) => return Err(why),
                }
                Ok(launched.is_ok())
            }
            Decision::Forward(counter) => {
                counter.add();
                Ok(false)
            }
            Decision::Unsupported(why) => Err(*why),
        },
    )
}

fn decide(problem: &Problem, context: &Context, host: &Host, source: Caller) -> Decision {
    let rival = (Mode::current() != Mode::Always).then_some(host);
    let counter = |fate| source.counter(problem, fate);
    match plans_beside(Some(host)).and_then(|plans| Ok((plans, Winner::choose(problem, context, plans, rival)?))) {
        Err(reason) => Decision::Forward(counter(Fate::Forwarded(reason))),
        Ok((plans, winner)) => Decision::Serve(Box::new(Service {
            served: counter(Fate::Served(winner.origin)),
            forwarded: [Reason::Stale, Reason::NoScratch, Reason::Failed].map(|reason| (reason, OnceLock::new())),
            winner,
            plans,
        })),
    }
}

impl Service {
    fn forwarded(&self, reason: Reason, source: Caller) -> Counter {
        let make = || source.counter(&self.winner.problem, Fate::Forwarded(reason));
        self.forwarded
            .iter()
            .find(|(known, _)| *known == reason)
            .map_or_else(make, |(_, counter)| *counter.get_or_init(make))
    }
}
