//! Running a tuned kernel on the CPU.

use std::ptr;

use kernsmith_core::{Config, Device, FloatState, Problem};
use kernsmith_cpu::{Arguments, ConvPlan, Int8Plan, Servable, Team, Threads};
use kernsmith_dispatch::{Host, Origin, Reason, cpu, own_bits, warn_once, with_stack};
use kernsmith_dropin::system::has_forked;
use kernsmith_dropin::{Mode, plans_beside};

use crate::serve::MOST_OPERANDS;
use crate::torch;

/// The threads that PyTorch keeps busy when it is set to this many, and those that we may use.
pub fn threads(setting: usize) -> Threads {
    Threads::beside(setting).map_err(warn_once).unwrap_or(Threads { theirs: setting, ours: 1 })
}

enum Plan {
    Conv(ConvPlan),
    Int8(Int8Plan),
}

impl Servable for Plan {
    fn prepare(problem: &Problem, config: &Config, device: &Device) -> Option<Self> {
        let conv = ConvPlan::prepare(problem, config, device).map(Self::Conv);
        conv.or_else(|| Int8Plan::prepare(problem, config, device).map(Self::Int8))
    }
}

impl Plan {
    fn threads(&self) -> usize {
        match self {
            Self::Conv(plan) => plan.threads(),
            Self::Int8(plan) => plan.threads(),
        }
    }

    unsafe fn run(&self, arguments: &Arguments) {
        // SAFETY: the caller's contract.
        unsafe {
            match self {
                Self::Conv(plan) => plan.run(arguments),
                Self::Int8(plan) => plan.run(arguments),
            }
        }
    }
}

pub struct Kernel {
    plan: Plan,
    /// PyTorch's threads, on which it runs, and how many they are.
    team: Option<(Team, usize)>,
}

impl Kernel {
    pub fn choose(problem: &Problem, setting: usize, host: &Host) -> Result<(Self, Origin), Reason> {
        if own_bits::is_asked_of_mkl() {
            return Err(Reason::OwnBits);
        }
        let (rival, threads) = ((Mode::current() != Mode::Always).then_some(host), threads(setting));
        let processor = kernsmith_cpu::devices(Some(1)).map_err(|_| Reason::NoPlans)?.remove(0);
        let device = Device { threads: if rival.is_some() { threads.theirs } else { threads.ours }, ..processor };
        let (plan, origin) = cpu::choose::<Plan>(problem, &device, plans_beside(rival), rival)?;
        // SAFETY: these are the functions of the one OpenMP runtime that PyTorch is linked with.
        let team = unsafe { Team::of_openmp(|name| torch().aten.function(name)) }.map(|team| (team, setting));
        if plan.threads() > threads.ours { Err(Reason::Threads) } else { Ok((Self { plan, team }, origin)) }
    }

    /// # Safety
    /// The addresses must be those of its problem's operands.
    pub unsafe fn run(&self, operands: &[u64]) -> Result<(), Reason> {
        if FloatState::current().has_traps() {
            return Err(Reason::Traps);
        }
        let pointer = |index| ptr::with_exposed_provenance_mut(operands.get(index).map_or(0, |&it| it as usize));
        let arrays: [*mut u8; MOST_OPERANDS] = std::array::from_fn(pointer);
        // SAFETY: the caller's contract. The number of threads is part of the call's signature.
        unsafe {
            let run = || with_stack(|| self.plan.run(&Arguments { arrays: &arrays[..operands.len()], scalars: &[] }));
            let team = self.team.filter(|(team, _)| team.survives_fork() || !has_forked());
            team.map_or_else(run, |(team, threads)| team.lend(threads, run));
        }
        Ok(())
    }
}
