//! The tuner's view of the processor: any operation's kernels and a vendor's library, run on guarded operands.

use std::slice;
use std::time::{Duration, Instant};

use kernsmith_core::host::{Buffer, Operands, Poison};
use kernsmith_core::trial::Data;
use kernsmith_core::{
    Artefact, Backend, Candidate, Config, Device, Digest, FULL_ALIGN, Failure, FailureKind, Limits, Problem, Trial,
    Vendor,
};

use crate::device::Processor;
use crate::op::{self, Arguments, Kernels, Prepared};
use crate::pytorch::PyTorch;
use crate::vendor::Blas;
use crate::walk::Walker;
use crate::{limits, system};

/// The back end for this machine's processor, with a vendor's library loaded if one is given.
pub fn backend(device: &Device, vendor: Option<&Vendor>) -> Result<Box<dyn Backend>, Failure> {
    let processor = Processor::of(device).filter(|processor| processor.isa.is_available());
    let processor =
        processor.ok_or_else(|| unsupported(format!("{} is not this machine's processor", device.model)))?;
    let is_pytorch = |vendor: &&Vendor| vendor.name == kernsmith_aten::NAME;
    let blas = vendor.filter(|vendor| !is_pytorch(vendor)).map(Blas::load).transpose()?;
    let pytorch = vendor.filter(is_pytorch).map(PyTorch::load).transpose()?;
    Ok(Box::new(Cpu { device: device.clone(), processor, blas, pytorch, open: None }))
}

fn unsupported(detail: impl ToString) -> Failure {
    FailureKind::Unsupported.because(detail)
}

struct Cpu {
    device: Device,
    processor: Processor,
    blas: Option<Blas>,
    pytorch: Option<PyTorch>,
    open: Option<Open>,
}

/// A problem with its operands.
struct Open {
    op: Box<dyn Kernels>,
    operands: Operands,
    /// The candidate, and its scratch.
    loaded: Option<(Box<dyn Prepared>, Buffer)>,
    /// Made at the first timing that needs it.
    walker: Option<Walker>,
}

fn opened(open: &mut Option<Open>) -> Result<&mut Open, Failure> {
    open.as_mut().ok_or_else(|| unsupported("no problem is open"))
}

impl Open {
    /// Gives `call` the candidate, its arguments with a trial's scalars, and its scratch.
    fn with<T>(
        &mut self,
        trial: Trial,
        call: impl FnOnce(&dyn Prepared, &Arguments, *mut u8) -> T,
    ) -> Result<T, Failure> {
        let (prepared, scratch) = self.loaded.as_mut().ok_or_else(|| unsupported("no candidate is loaded"))?;
        let (arrays, scalars) = (self.operands.pointers(), trial.scalars(self.operands.problem()));
        Ok(call(&**prepared, &Arguments { arrays: &arrays, scalars: &scalars }, scratch.as_mut_ptr()))
    }

    fn time(&mut self, calls: usize) -> Result<f64, Failure> {
        let random = Trial::standard(Data::Random, self.operands.problem());
        if self.op.spoils_inputs() {
            return self.time_afresh(random, calls);
        }
        if let Some((walk, (prepared, _))) = self.op.walk().zip(self.loaded.as_ref()) {
            let problem = self.operands.problem();
            let walker = self.walker.get_or_insert_with(|| Walker::new(problem, walk));
            // SAFETY: the candidate that is loaded is this problem's.
            return Ok(unsafe { walker.time(&**prepared, &Trial::timing(problem).scalars(problem), calls) });
        }
        if self.operands.trial() != Some(random) {
            self.operands.fill(&random);
        }
        self.with(self.op.timed(Trial::timing(self.operands.problem())), |prepared, arguments, _| {
            let start = Instant::now();
            // SAFETY: the operands were allocated for the problem that is loaded.
            unsafe { prepared.repeat(arguments, calls) };
            start.elapsed().as_secs_f64() * 1e6 / calls as f64
        })
    }

    /// Times each call by itself, and puts back what it wrote while the clock is stopped.
    fn time_afresh(&mut self, random: Trial, calls: usize) -> Result<f64, Failure> {
        self.operands.fill(&random);
        let operands = self.operands.problem().operands();
        self.with(self.op.timed(Trial::timing(self.operands.problem())), |prepared, arguments, _| {
            let written = operands.iter().zip(arguments.arrays).filter(|(operand, _)| operand.is_written);
            let mut time = Duration::ZERO;
            // SAFETY: the operands were allocated for the problem that is loaded, and each has this many bytes.
            unsafe {
                let saved: Vec<_> =
                    written.map(|(it, &array)| (array, slice::from_raw_parts(array, it.bytes()).to_vec())).collect();
                for _ in 0..calls {
                    saved.iter().for_each(|(array, bytes)| array.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()));
                    let start = Instant::now();
                    prepared.repeat(arguments, 1);
                    time += start.elapsed();
                }
            }
            time.as_secs_f64() * 1e6 / calls as f64
        })
    }
}

impl Backend for Cpu {
    fn device(&self) -> &Device {
        &self.device
    }

    fn vendor_version(&self) -> Option<String> {
        self.blas.as_ref().map(Blas::version_or_unknown).or_else(|| Some(self.pytorch.as_ref()?.version.clone()))
    }

    fn limits(&mut self) -> Result<Limits, Failure> {
        limits::measure(&self.processor)
    }

    fn open(&mut self, problem: &Problem) -> Result<(), Failure> {
        // The last problem's memory may be needed for this one.
        self.open = None;
        let op = op::of(problem).ok_or_else(|| unsupported(format!("the CPU has no kernel for {}", problem.op())))?;
        let walked: f64 = op.walk().map_or(0.0, |walk| Walker::sizes(problem, &walk).map(|bytes| bytes as f64).sum());
        let (needed, memory) =
            ((Operands::bytes_needed(problem) + walked) / 1e9, self.device.memory_bytes as f64 / 1e9);
        if needed > memory {
            let detail = format!("verifying it takes {needed:.1} GB, and there are {memory:.1}");
            return Err(FailureKind::TooBig.because(detail));
        }
        // Faulting fresh pages in for every trial takes a quarter of a short run. PyTorch allocates in the calls that
        // are timed, and so keeps the allocator that a program has.
        if self.pytorch.is_none() {
            system::keep_freed_memory(needed < memory / 16.0);
        }
        self.open = Some(Open { op, operands: Operands::new(problem)?, loaded: None, walker: None });
        Ok(())
    }

    fn vendor_configs(&mut self) -> Vec<Config> {
        if let (Some(pytorch), Some(open)) = (&self.pytorch, &self.open) {
            return pytorch.configs(&*open.op, &self.processor);
        }
        let (Some(blas), Some(open)) = (&self.blas, &self.open) else { return Vec::new() };
        let calls: Vec<_> = open.op.blas_calls(blas, &self.device).into_iter().map(|(name, _)| name).collect();
        blas.configs(&calls, &self.processor)
    }

    fn load(&mut self, candidate: &Candidate) -> Result<(), Failure> {
        let open = opened(&mut self.open)?;
        open.loaded = None;
        let prepared = match candidate {
            Candidate::Generated(config) => open.op.prepare(config, &self.device).map_err(unsupported)?,
            Candidate::Vendor(config) => {
                let call = self.blas.as_ref().and_then(|blas| {
                    let wanted = blas.select(config)?;
                    open.op.blas_calls(blas, &self.device).into_iter().find(|(name, _)| *name == wanted)
                });
                let call = call.map(|(_, call)| call).or_else(|| self.pytorch.as_ref()?.select(&*open.op, config));
                call.ok_or_else(|| unsupported(format!("no vendor library here can run {config}")))?
            }
        };
        let scratch = Buffer::new(prepared.scratch_bytes(), FULL_ALIGN, Poison::SCRATCH)?;
        open.loaded = Some((prepared, scratch));
        Ok(())
    }

    fn fill(&mut self, trial: &Trial) -> Result<(), Failure> {
        let open = opened(&mut self.open)?;
        open.operands.fill(trial);
        open.loaded.iter_mut().for_each(|(_, scratch)| scratch.poison());
        Ok(())
    }

    fn run(&mut self) -> Result<(), Failure> {
        let open = opened(&mut self.open)?;
        let trial = open.operands.trial().ok_or_else(|| unsupported("no trial was filled"))?;
        // SAFETY: the operands and the scratch were allocated for the problem and the candidate that are loaded.
        open.with(trial, |prepared, arguments, scratch| unsafe { prepared.run_with_scratch(arguments, scratch) })
    }

    fn compare(&mut self, slack: f64) -> Result<Digest, Failure> {
        let open = opened(&mut self.open)?;
        open.loaded.iter().try_for_each(|(_, scratch)| scratch.check_guards("the scratch"))?;
        open.operands.compare(slack)
    }

    fn time(&mut self, calls: usize) -> Result<f64, Failure> {
        let open = opened(&mut self.open)?;
        #[cfg(target_os = "linux")]
        if self.processor.threads > 1 {
            crate::placement::spread_busy_threads();
        }
        open.time(calls.max(1))
    }

    fn artefact(&mut self) -> Result<Artefact, Failure> {
        let scratch_bytes = opened(&mut self.open)?.loaded.as_ref().map_or(0, |(prepared, _)| prepared.scratch_bytes());
        Ok(Artefact { binaries: Vec::new(), scratch_bytes })
    }
}
