//! The tuner's view of the processor: plans and a vendor's library, run on guarded operands.

mod cblas;
mod formulas;
mod limits;
mod vendor;

use std::hint::black_box;
use std::time::Instant;

use kernsmith_core::host::{Buffer, Operands, Pointers};
use kernsmith_core::trial::Data;
use kernsmith_core::{
    Artefact, Backend, Candidate, Config, Device, Digest, Epilogue, Failure, FailureKind, Gemm, Limits, Problem, Trial,
    Vendor,
};

use self::cblas::Routine;
use self::vendor::Blas;
pub use self::vendor::{vendor_at, vendor_version, vendors};
use crate::device::Processor;
use crate::{Call, Plan, default_config};

/// The back end for this machine's processor, with a vendor's library loaded if one is given.
pub fn backend(device: &Device, vendor: Option<&Vendor>) -> Result<Box<dyn Backend>, Failure> {
    let processor = Processor::of(device).filter(|processor| processor.isa.is_available());
    let processor =
        processor.ok_or_else(|| unsupported(format!("{} is not this machine's processor", device.model)))?;
    let blas = vendor.map(Blas::load).transpose()?;
    formulas::beside(Cpu { device: device.clone(), processor, blas, operands: None, loaded: None }, vendor)
}

fn unsupported(detail: impl ToString) -> Failure {
    FailureKind::Unsupported.because(detail)
}

struct Cpu {
    device: Device,
    processor: Processor,
    blas: Option<Blas>,
    operands: Option<Operands>,
    loaded: Option<Loaded>,
}

enum Loaded {
    Generated {
        plan: Box<Plan>,
        scratch: Buffer,
    },
    /// CBLAS has no epilogues, so a library's users make a second pass; here it is our own.
    Vendor {
        routine: Routine,
        epilogue: Option<Box<Plan>>,
    },
}

impl Cpu {
    fn operands(&mut self) -> Result<&mut Operands, Failure> {
        self.operands.as_mut().ok_or_else(|| unsupported("no problem is open"))
    }

    fn loaded(&mut self) -> Result<&mut Loaded, Failure> {
        self.loaded.as_mut().ok_or_else(|| unsupported("no candidate is loaded"))
    }

    fn call(&mut self, alpha: f64, beta: f64) -> Result<Call, Failure> {
        let Pointers { a, b, c, bias } = self.operands()?.pointers();
        Ok(Call { alpha, beta, a, b, c, bias })
    }

    fn plan(&self, gemm: &Gemm, config: &Config) -> Result<Box<Plan>, Failure> {
        Plan::new(gemm, config, &self.device).map(Box::new).map_err(unsupported)
    }
}

impl Loaded {
    /// Makes a call as a program would.
    unsafe fn repeat(&self, call: &Call, times: usize) {
        // SAFETY: the caller passes the operands of the product that this was loaded for.
        unsafe {
            match self {
                Self::Generated { plan, .. } => (0..times).for_each(|_| black_box(&**plan).run(black_box(call))),
                Self::Vendor { routine, epilogue } => (0..times).for_each(|_| {
                    routine.run(black_box(call));
                    epilogue.iter().for_each(|plan| plan.run_epilogue(call));
                }),
            }
        }
    }
}

impl Backend for Cpu {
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
        (self.operands, self.loaded) = (None, None);
        let gemm =
            problem.as_gemm().ok_or_else(|| unsupported(format!("the CPU has no kernel for {}", problem.op())))?;
        let (needed, memory) = (Operands::bytes_needed(gemm), self.device.memory_bytes as f64);
        if needed > memory {
            let detail = format!("verifying it takes {:.1} GB, and there are {:.1}", needed / 1e9, memory / 1e9);
            return Err(FailureKind::TooBig.because(detail));
        }
        self.operands = Some(Operands::new(gemm)?);
        Ok(())
    }

    fn vendor_configs(&mut self) -> Vec<Config> {
        let both = self.blas.as_ref().zip(self.operands.as_ref());
        both.map(|(blas, operands)| blas.configs(operands.gemm(), &self.processor)).unwrap_or_default()
    }

    fn load(&mut self, candidate: &Candidate) -> Result<(), Failure> {
        self.loaded = None;
        let gemm = *self.operands()?.gemm();
        self.loaded = Some(match candidate {
            Candidate::Generated(config) => {
                let plan = self.plan(&gemm, config)?;
                Loaded::Generated { scratch: Buffer::output(plan.scratch_bytes(), Gemm::FULL_ALIGN)?, plan }
            }
            Candidate::Vendor(config) => {
                let routine = self.blas.as_ref().and_then(|blas| blas.select(&gemm, config));
                let routine = routine.ok_or_else(|| unsupported(format!("no vendor library here can run {config}")))?;
                let any = (gemm.epilogue != Epilogue::None).then(|| default_config(&gemm, &self.device)).flatten();
                Loaded::Vendor { routine, epilogue: any.map(|config| self.plan(&gemm, &config)).transpose()? }
            }
        });
        Ok(())
    }

    fn fill(&mut self, trial: &Trial) -> Result<(), Failure> {
        self.operands()?.fill(trial);
        if let Some(Loaded::Generated { scratch, .. }) = &mut self.loaded {
            scratch.poison();
        }
        Ok(())
    }

    fn run(&mut self) -> Result<(), Failure> {
        let trial = *self.operands()?.trial().ok_or_else(|| unsupported("no trial was filled"))?;
        let call = self.call(trial.alpha, trial.beta)?;
        // SAFETY: the operands and the scratch were allocated for the product and the plan that are loaded.
        unsafe {
            match self.loaded()? {
                Loaded::Generated { plan, scratch } => plan.run_in(&call, Some(scratch.as_mut_ptr())),
                vendor => vendor.repeat(&call, 1),
            }
        }
        Ok(())
    }

    fn compare(&mut self, slack: f64) -> Result<Digest, Failure> {
        if let Some(Loaded::Generated { scratch, .. }) = &self.loaded {
            scratch.check_guards("the scratch")?;
        }
        self.operands()?.compare(slack)
    }

    fn time(&mut self, calls: usize) -> Result<f64, Failure> {
        let operands = self.operands()?;
        let gemm = *operands.gemm();
        let random = Trial::standard(Data::Random, &gemm.into());
        if operands.trial() != Some(&random) {
            operands.fill(&random);
        }
        // These are the scalars of most real calls, and those for which libraries have their fastest paths.
        let call = self.call(1.0, if gemm.beta_zero { 0.0 } else { 1.0 })?;
        let (loaded, calls) = (self.loaded()?, calls.max(1));
        let start = Instant::now();
        // SAFETY: the operands were allocated for the product that is loaded.
        unsafe { loaded.repeat(&call, calls) };
        Ok(start.elapsed().as_secs_f64() * 1e6 / calls as f64)
    }

    fn artefact(&mut self) -> Result<Artefact, Failure> {
        let scratch_bytes = if let Loaded::Generated { plan, .. } = self.loaded()? { plan.scratch_bytes() } else { 0 };
        Ok(Artefact { binaries: Vec::new(), scratch_bytes })
    }
}
