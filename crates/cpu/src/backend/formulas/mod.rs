//! The tuner's view of the processor for BLAS 1, BLAS 2 and expressions.

mod cblas;
mod operands;

use std::hint::black_box;
use std::time::Instant;

use kernsmith_core::problem::Routine;
use kernsmith_core::trial::Data;
use kernsmith_core::{
    Backend, Candidate, Closable, Config, DType, Device, Digest, Failure, FailureKind, Gemm, Limits, Problem, Routed,
    Trial, Vendor,
};

use self::operands::Operands;
use super::vendor::Blas;
use super::{Cpu, limits, unsupported};
use crate::device::Processor;
use crate::{Arguments, FormulaPlan};

/// Adds formulas to the back end for products.
pub(super) fn beside(products: Cpu, vendor: Option<&Vendor>) -> Result<Box<dyn Backend>, Failure> {
    // The library is opened now, while it still has its default thread count.
    let (device, processor, blas) = (products.device.clone(), products.processor, vendor.map(Blas::load).transpose()?);
    let mut formulas = Some(Formulas { device, processor, blas, operands: None, loaded: None });
    Ok(Box::new(Routed::new(products, move || formulas.take().ok_or_else(|| unsupported("it was made before")))))
}

impl Closable for Cpu {
    fn close(&mut self) {
        (self.operands, self.loaded) = (None, None);
    }
}

struct Formulas {
    device: Device,
    processor: Processor,
    blas: Option<Blas>,
    operands: Option<Operands>,
    loaded: Option<Loaded>,
}

enum Loaded {
    Generated(Box<FormulaPlan>),
    Vendor(cblas::Bound),
}

impl Formulas {
    fn operands(&mut self) -> Result<&mut Operands, Failure> {
        self.operands.as_mut().ok_or_else(|| unsupported("no problem is open"))
    }

    /// The library's routine for the open problem.
    fn routine(&self) -> Option<(&Blas, cblas::Bound)> {
        let (blas, Problem::Blas(call)) = (self.blas.as_ref()?, &self.operands.as_ref()?.problem) else { return None };
        Some((blas, cblas::bind(blas, call)?))
    }

    /// Makes calls as a program would, and returns the microseconds that they took.
    fn repeat(&mut self, trial: &Trial, calls: usize) -> Result<f64, Failure> {
        let operands = self.operands()?;
        let (arrays, scalars) = (operands.pointers(), trial.scalars(&operands.problem));
        let (arguments, start) = (Arguments { arrays: &arrays, scalars: &scalars }, Instant::now());
        match self.loaded.as_ref().ok_or_else(|| unsupported("no candidate is loaded"))? {
            Loaded::Generated(plan) => {
                // SAFETY: the operands were allocated for the problem that the plan was made for.
                (0..calls).for_each(|_| unsafe { black_box(&**plan).run(black_box(&arguments)) })
            }
            Loaded::Vendor(routine) => (0..calls).for_each(|_| routine(black_box(&arguments))),
        }
        Ok(start.elapsed().as_secs_f64() * 1e6)
    }
}

/// A library's thread counts are the same for every routine, so they are listed and set as for this product.
fn any_product() -> Gemm {
    Gemm::new(2, 2, 2, DType::F32)
}

impl Closable for Formulas {
    fn close(&mut self) {
        (self.operands, self.loaded) = (None, None);
    }
}

impl Backend for Formulas {
    fn device(&self) -> &Device {
        &self.device
    }

    fn vendor_version(&self) -> Option<String> {
        self.blas.as_ref().map(Blas::version_or_unknown)
    }

    fn limits(&mut self) -> Result<Limits, Failure> {
        limits::measure(&self.processor)
    }

    fn open(&mut self, problem: &Problem) -> Result<(), Failure> {
        self.close();
        let (needed, memory) = (Operands::bytes_needed(problem) / 1e9, self.device.memory_bytes as f64 / 1e9);
        if needed > memory {
            return Err(
                FailureKind::TooBig.because(format!("verifying it takes {needed:.1} GB, and there are {memory:.1}"))
            );
        }
        self.operands = Some(Operands::new(problem)?);
        Ok(())
    }

    fn vendor_configs(&mut self) -> Vec<Config> {
        let (Some((blas, _)), Some(operands)) = (self.routine(), &self.operands) else { return Vec::new() };
        let configs = blas.configs(&any_product(), &self.processor).into_iter();
        configs.map(|config| config.with("call", operands.problem.op())).collect()
    }

    fn load(&mut self, candidate: &Candidate) -> Result<(), Failure> {
        self.loaded = None;
        let problem = self.operands()?.problem.clone();
        self.loaded = Some(match candidate {
            Candidate::Generated(config) => {
                Loaded::Generated(Box::new(FormulaPlan::new(&problem, config, &self.device).map_err(unsupported)?))
            }
            Candidate::Vendor(config) => {
                let threads = config.clone().with("call", "gemm");
                let routine = self.routine().filter(|(blas, _)| blas.select(&any_product(), &threads).is_some());
                Loaded::Vendor(
                    routine.ok_or_else(|| unsupported(format!("no vendor library here can run {config}")))?.1,
                )
            }
        });
        Ok(())
    }

    fn fill(&mut self, trial: &Trial) -> Result<(), Failure> {
        self.operands().map(|operands| operands.fill(trial))
    }

    fn run(&mut self) -> Result<(), Failure> {
        let trial = self.operands()?.trial().ok_or_else(|| unsupported("no trial was filled"))?;
        self.repeat(&trial, 1).map(drop)
    }

    fn compare(&mut self, slack: f64) -> Result<Digest, Failure> {
        self.operands()?.compare(slack)
    }

    fn time(&mut self, calls: usize) -> Result<f64, Failure> {
        let operands = self.operands()?;
        let (random, mut timing) = (Trial::standard(Data::Random, &operands.problem), Trial::timing(&operands.problem));
        if operands.trial() != Some(random) {
            operands.fill(&random);
        }
        // These are the scalars of most real calls, and those for which libraries have their fastest paths.
        if matches!(&operands.problem, Problem::Blas(blas) if blas.routine == Routine::Gemv) {
            timing = Trial { alpha: 1.0, beta: timing.beta.ceil(), ..timing };
        }
        Ok(self.repeat(&timing, calls.max(1))? / calls.max(1) as f64)
    }
}
