//! Deciding who computes a request, and launching our kernels where they win.

use std::ops::Range;
use std::ptr;
use std::sync::OnceLock;

use kernsmith_core::{Gemm, Order, Problem};
use kernsmith_dropin::cuda::{Context, Winner};
use kernsmith_dropin::plans::{Host, Plans};
use kernsmith_dropin::tally::{Counter, Fate, Reason, Source};
use kernsmith_dropin::{Cache, Mode, alignment};
use kernsmith_gpu::cuda::Arguments;
use kernsmith_gpu::cuda::driver::{DevicePointer, Handle};

use crate::scratch::{ALIGNMENT, Scratch};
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
    Serve(Box<Service>),
    Forward(Counter),
    Unsupported(Unsupported),
}

struct Service {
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
pub unsafe fn serve(request: &Request, host: &'static Host) -> Result<bool, Unsupported> {
    static DECISIONS: Cache<(u64, usize, Gemm), Decision> = Cache::new();
    let context = Context::current().ok_or("no current CUDA context")?;
    let source = Source { device: Some(context.device.id), threads: 0, library: &host.library };
    DECISIONS.with(
        &(context.id, ptr::from_ref(host).addr(), request.gemm),
        || decide(&request.gemm, context, host, source),
        |decision| match decision {
            Decision::Serve(service) => {
                // SAFETY: the caller's contract, and the winner is for the request's problem and this context.
                let launched = unsafe { service.launch(request, context) };
                launched.map_or_else(|reason| service.forwarded(reason, source), |()| service.served).add();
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

fn decide(spelled: &Gemm, context: &Context, host: &Host, source: Source) -> Decision {
    if spelled.is_empty() || spelled.k == 0 {
        return Decision::Unsupported("an empty product");
    } else if spelled.validate().is_err() {
        return Decision::Unsupported("overlapping or misaligned operands");
    }
    let gemm = spelled.canonical();
    let rival = (Mode::current() != Mode::Always).then_some(host);
    let counter = |fate| source.counter(&Problem::Gemm(gemm), fate);
    match Plans::of_process(Some(host)).and_then(|plans| Ok((plans, Winner::choose(&gemm, context, plans, rival)?))) {
        Err(reason) => Decision::Forward(counter(Fate::Forwarded(reason))),
        Ok((plans, winner)) => Decision::Serve(Box::new(Service {
            served: counter(Fate::Served(winner.origin)),
            forwarded: [Reason::Capture, Reason::NoScratch, Reason::Failed].map(|reason| (reason, OnceLock::new())),
            winner,
            plans,
        })),
    }
}

impl Service {
    /// If this fails, cuBLAS can still compute the call, since only a plan's last kernel writes C.
    unsafe fn launch(&self, request: &Request, context: &Context) -> Result<(), Reason> {
        let (Request { arguments, stream, workspace, .. }, bytes) = (request, self.winner.scratch_bytes);
        // SAFETY: the caller's contract.
        let loaded = unsafe { self.winner.loaded(context, self.plans, *stream) }?;
        let launch = |scratch| {
            // SAFETY: the caller vouches for the operands, and the scratch is this stream's or this call's alone.
            let launched = unsafe { loaded.launch(&Arguments { scratch, ..*arguments }, *stream) };
            launched.map_err(|failure| self.winner.refused(&failure))
        };
        let lent = workspace.start.next_multiple_of(ALIGNMENT as u64);
        if bytes == 0 {
            launch(0)
        } else if lent != 0 && lent + bytes as u64 <= workspace.end {
            launch(lent)
        } else {
            Scratch::of(context).with(bytes, *stream, launch).unwrap_or(Err(Reason::NoScratch))
        }
    }

    fn forwarded(&self, reason: Reason, source: Source) -> Counter {
        let make = || source.counter(&Problem::Gemm(self.winner.gemm), Fate::Forwarded(reason));
        self.forwarded
            .iter()
            .find(|(known, _)| *known == reason)
            .map_or_else(make, |(_, counter)| *counter.get_or_init(make))
    }
}
