//! The CPU's back end, through its public functions.

mod conformance;
mod factors;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod float_state;
mod formulas;
#[cfg(target_os = "linux")]
mod memory;
mod plans;
#[cfg(target_os = "linux")]
mod threads;
mod vendors;

use std::io::Write;

use kernsmith_core::host::Operands;
use kernsmith_core::trial::Data;
use kernsmith_core::{Config, Device, Digest, Gemm, Problem, Trial};
use kernsmith_cpu::{Arguments, Call, Plan};

fn device(threads: usize) -> Device {
    kernsmith_cpu::devices(Some(threads)).unwrap().remove(0)
}

fn gemm(text: &str) -> Gemm {
    text.parse::<Problem>().unwrap().as_gemm().unwrap().canonical()
}

/// The default configuration with some values replaced.
fn config(gemm: &Gemm, device: &Device, changes: &str) -> Config {
    let default = kernsmith_cpu::default_config(gemm, device).unwrap();
    let changes = changes.split(',').map(|change| change.split_once('=').unwrap());
    changes.fold(default, |config, (name, value)| config.with(name, value))
}

/// A plan for this machine that uses exactly this many threads.
fn shared_plan(gemm: &Gemm, threads: usize, split: &str) -> Plan {
    let device = device(threads);
    Plan::new(gemm, &config(gemm, &device, &format!("threads={threads},split={split}")), &device).unwrap()
}

/// Has `run` compute a product on guarded operands, and checks the result.
fn verify(gemm: &Gemm, data: Data, run: impl FnOnce(&Call)) -> Digest {
    let (mut operands, trial) = (Operands::new(&(*gemm).into()).unwrap(), Trial::standard(data, &(*gemm).into()));
    operands.fill(&trial);
    run(&Call::of(&Arguments { arrays: &operands.pointers(), scalars: &[trial.alpha, trial.beta] }));
    operands.compare(1.0).unwrap_or_else(|failure| panic!("{gemm}: {failure}"))
}

fn verify_plan(gemm: &Gemm, data: Data, plan: &Plan) -> Digest {
    // SAFETY: the operands are those of the plan's product.
    verify(gemm, data, |call| unsafe { plan.run(call) })
}

fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "{why}");
    // The test harness would hide what `eprintln!` writes.
    std::io::stderr().write_all(format!("skipped: {why}\n").as_bytes()).unwrap();
}
