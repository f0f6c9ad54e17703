//! A matrix product, from whichever function it was asked of.

use std::ops::Range;

use kernsmith_core::{Gemm, Order, Problem};
use kernsmith_dispatch::cuda::{Context, Winner};
use kernsmith_dispatch::{Cache, alignment};
use kernsmith_gpu::cuda::driver::{DevicePointer, Handle};
use kernsmith_gpu::cuda::{Arguments, LoadedPlan};

use crate::scratch::{self, ALIGNMENT};
use crate::serve::{Decisions, Refusal, Request};
use crate::types::{self, Unsupported};

pub struct Product {
    /// The problem, as the caller spelled it.
    pub gemm: Gemm,
    /// A, B, C and the bias, of its canonical form.
    pub operands: [DevicePointer; 4],
    /// Alpha and beta.
    pub scalars: [f64; 2],
    pub stream: Handle,
    /// Memory that the caller lends for this call.
    pub workspace: Range<DevicePointer>,
    pub wants_own_bits: bool,
}

impl Product {
    /// Completes a problem with what its arguments tell.
    pub fn new(
        gemm: Gemm,
        operands: [DevicePointer; 4],
        scalars: [f64; 2],
        stream: Handle,
    ) -> Result<Self, Unsupported> {
        let ([a, b, c, bias], [alpha, beta]) = (operands, scalars);
        // Programs scale C with an alpha of zero and any address for A and B, which our kernels would read.
        if alpha == 0.0 {
            return Err(types::IDLE_ALPHA);
        } else if gemm.is_empty() || gemm.k == 0 {
            return Err("an empty product");
        } else if [a, b, c].contains(&0) || [a, b].contains(&c) {
            return Err(types::BAD_OPERANDS);
        }
        let gemm = Gemm { beta_zero: beta == 0.0, align: alignment(operands.map(|at| at as usize)), ..gemm };
        let operands = if gemm.order == Order::Col { [b, a, c, bias] } else { operands };
        Ok(Self { gemm, operands, scalars, stream, workspace: 0..0, wants_own_bits: false })
    }
}

impl Request for Product {
    type Spelling = Gemm;

    fn decisions() -> &'static Decisions<Gemm> {
        static DECISIONS: Decisions<Gemm> = Cache::new();
        &DECISIONS
    }

    fn spelled(&self) -> Gemm {
        self.gemm
    }

    fn canonical(&self) -> Result<Problem, Unsupported> {
        self.gemm.validate().map(|()| self.gemm.canonical().into()).map_err(|_| types::BAD_OPERANDS)
    }

    fn stream(&self) -> Handle {
        self.stream
    }

    fn wants_own_bits(&self) -> bool {
        self.wants_own_bits
    }

    unsafe fn launch(&self, winner: &Winner, loaded: &LoadedPlan, context: &Context) -> Result<(), Refusal> {
        // Programs check that a covariance is symmetric, as cuBLAS's is to the last bit.
        if winner.plan.is_lopsided && self.operands[0] == self.operands[1] {
            return Err(Refusal::Unsupported("a matrix times its own transpose, by a kernel that is not symmetric"));
        }
        let launch = |scratch| {
            // SAFETY: the caller vouches for the operands, and the scratch is this stream's or this call's alone.
            let launched = unsafe {
                loaded.launch(&Arguments { operands: &self.operands, scalars: &self.scalars, scratch }, self.stream)
            };
            launched.map_err(|failure| winner.refused(&failure))
        };
        let (lent, bytes) = (self.workspace.start.next_multiple_of(ALIGNMENT as u64), winner.plan.scratch_bytes);
        if bytes > 0 && lent != 0 && lent + bytes as u64 <= self.workspace.end {
            Ok(launch(lent)?)
        } else {
            // SAFETY: the caller's contract.
            Ok(unsafe { scratch::lend(context, bytes, self.stream, launch) }?)
        }
    }
}
