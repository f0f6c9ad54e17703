//! Deciding who computes a request, and launching our kernels where they win.

use std::ops::Range;
use std::ptr;
use std::sync::OnceLock;

use kernsmith_core::{Config, Gemm, Order, Problem};
use kernsmith_dropin::plans::{Host, Plans, Question};
use kernsmith_dropin::tally::{Counter, Fate, Reason, Source};
use kernsmith_dropin::{Cache, Mode, alignment, warn_once};
use kernsmith_gpu::cuda::driver::{DevicePointer, Handle};
use kernsmith_gpu::cuda::{self, Arguments, LoadedPlan, Plan};

use crate::gpu::Gpu;
use crate::scratch::ALIGNMENT;
use crate::types::Unsupported;

/// A call that we understand.
pub struct Request {
    /// The problem, as the caller spelled it.
    pub gemm: Gemm,
    /// The operands of its canonical form.
    pub arguments: Arguments,
    pub stream: Handle,
    /// Memory that the caller lends for this call.
    pub workspace: Range<DevicePointer>,
}

impl Request {
    /// Completes a problem with what its arguments tell.
    pub fn new(gemm: Gemm, arguments: Arguments, stream: Handle) -> Self {
        let Arguments { a, b, c, bias, beta, .. } = arguments;
        let gemm = Gemm { beta_zero: beta == 0.0, align: alignment([a, b, c, bias].map(|at| at as usize)), ..gemm };
        let arguments = if gemm.order == Order::Col { Arguments { a: b, b: a, ..arguments } } else { arguments };
        Self { gemm, arguments, stream, workspace: 0..0 }
    }
}

/// What is done about one problem, in one context, for one cuBLAS.
enum Decision {
    Serve(Box<Winner>),
    Forward(Counter),
    Unsupported(Unsupported),
}

struct Winner {
    problem: Problem,
    plans: &'static Plans,
    plan: Plan,
    scratch_bytes: usize,
    /// Empty until a call comes outside graph capture; then `None` if the driver refused.
    loaded: OnceLock<Option<LoadedPlan>>,
    served: Counter,
    /// For each of the reasons that arise only at launch.
    forwarded: [(Reason, OnceLock<Counter>); 3],
}

/// Queues our kernels for a request if they beat the host's, and says whether it did. The call has then been counted.
///
/// # Safety
/// The request's operands and stream must be valid in the current context.
pub unsafe fn serve(request: &Request, host: &'static Host) -> Result<bool, Unsupported> {
    static DECISIONS: Cache<(usize, usize, Gemm), Decision> = Cache::new();
    let gpu = Gpu::current().ok_or("no current CUDA context")?;
    let source = Source { device: Some(gpu.device.id), threads: 0, library: &host.library };
    let key = (ptr::from_ref(gpu).addr(), ptr::from_ref(host).addr(), request.gemm);
    DECISIONS.with(
        &key,
        || decide(&request.gemm, gpu, host, source),
        |decision| match decision {
            Decision::Serve(winner) => {
                // SAFETY: the caller's contract, and the winner's plan is for the request's problem.
                let launched = unsafe { winner.launch(request, gpu) };
                launched.map_or_else(|reason| winner.forwarded(reason, source), |()| winner.served).add();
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

fn decide(spelled: &Gemm, gpu: &Gpu, host: &Host, source: Source) -> Decision {
    if spelled.is_empty() || spelled.k == 0 {
        return Decision::Unsupported("an empty product");
    } else if spelled.validate().is_err() {
        return Decision::Unsupported("overlapping or misaligned operands");
    }
    let gemm = spelled.canonical();
    let (problem, rules) = (Problem::Gemm(gemm), cuda::rules(&gemm, &gpu.spec));
    let question = Question {
        problem: &problem,
        device: &gpu.device,
        host: (Mode::current() != Mode::Always).then_some(host),
        family_version: cuda::family_version,
        rules: Some(&rules),
    };
    let chosen = Plans::of_process(Some(host)).and_then(|plans| {
        let has_code = |plan: &Plan| plan.sources().iter().all(|source| plans.binary(&source.key()).is_some());
        let prepare = |config: &Config| Plan::new(&gemm, config, &gpu.spec).filter(has_code);
        Ok((plans, plans.choose(&question, prepare)?))
    });
    match chosen {
        Err(reason) => Decision::Forward(source.counter(&problem, Fate::Forwarded(reason))),
        Ok((plans, (plan, origin))) => Decision::Serve(Box::new(Winner {
            served: source.counter(&problem, Fate::Served(origin)),
            forwarded: [Reason::Capture, Reason::NoScratch, Reason::Failed].map(|reason| (reason, OnceLock::new())),
            loaded: OnceLock::new(),
            scratch_bytes: plan.scratch_bytes(),
            problem,
            plans,
            plan,
        })),
    }
}

impl Winner {
    /// If this fails, cuBLAS can still compute the call, since only a plan's last kernel writes C.
    unsafe fn launch(&self, request: &Request, gpu: &Gpu) -> Result<(), Reason> {
        let loaded = self.loaded(gpu, request.stream)?;
        let launch = |scratch| {
            // SAFETY: the caller vouches for the operands, and the scratch is this stream's or this call's alone.
            let launched = unsafe { loaded.launch(&Arguments { scratch, ..request.arguments }, request.stream) };
            launched.map_err(|failure| self.refused(&failure.detail))
        };
        let lent = request.workspace.start.next_multiple_of(ALIGNMENT as u64);
        if self.scratch_bytes == 0 {
            launch(0)
        } else if lent != 0 && lent + self.scratch_bytes as u64 <= request.workspace.end {
            launch(lent)
        } else {
            gpu.scratch.with(self.scratch_bytes, request.stream, launch).unwrap_or(Err(Reason::NoScratch))
        }
    }

    fn loaded(&self, gpu: &Gpu, stream: Handle) -> Result<&LoadedPlan, Reason> {
        // Loading a module may wait for the device, which would break a capture.
        if self.loaded.get().is_none() && gpu.is_capturing(stream) {
            return Err(Reason::Capture);
        }
        let load = || gpu.load(&self.plan, self.plans).map_err(|failure| self.refused(&failure.detail)).ok();
        self.loaded.get_or_init(load).as_ref().ok_or(Reason::Failed)
    }

    fn refused(&self, why: &str) -> Reason {
        warn_once(format_args!("cuBLAS computes {}, since our kernel failed: {why}", self.problem));
        Reason::Failed
    }

    fn forwarded(&self, reason: Reason, source: Source) -> Counter {
        let make = || source.counter(&self.problem, Fate::Forwarded(reason));
        self.forwarded
            .iter()
            .find(|(known, _)| *known == reason)
            .map_or_else(make, |(_, counter)| *counter.get_or_init(make))
    }
}
