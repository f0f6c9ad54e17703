//! Choosing a kernel: the tuned one from the plan file, else the predicted one, else the default.

use std::sync::LazyLock;

use kernsmith_core::{Device, Gemm, Problem};
use kernsmith_cpu::{FormulaPlan, Plan, family_version};
use kernsmith_dispatch::cpu::choose;
use kernsmith_dispatch::{self as dispatch, Plans, Question};

/// Where a kernel comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// `kernsmith tune` found it for this product.
    Tuned,
    /// It is the default, and has passed on edge shapes since products like this one were tuned.
    Predicted,
    /// It is the one that should be fastest, by an estimate that needs no measurement.
    Default,
}

/// The processor, with the threads that the environment allowed at the first call.
pub(super) fn device() -> Result<&'static Device, String> {
    static DEVICES: LazyLock<Result<Vec<Device>, String>> = LazyLock::new(|| kernsmith_cpu::devices(None));
    DEVICES.as_ref().map(|devices| &devices[0]).map_err(Clone::clone)
}

/// The best plan known for a canonical product.
pub(super) fn product(gemm: &Gemm) -> Result<(Plan, Origin), String> {
    let (device, plans) = (device()?, Plans::of_process(None));
    // Beta comes only with each call, so a product stands for two problems. Every CPU kernel is right for any beta, and what suits one suits the other.
    let tuned = [gemm.beta_zero, !gemm.beta_zero].into_iter().find_map(|beta_zero| {
        let problem = &Gemm { beta_zero, ..*gemm }.into();
        let question = Question { problem, device, host: None, family_version: &family_version, rules: None };
        plans.ok()?.choose(&question, |config| Plan::new(gemm, config, device).ok()).ok()
    });
    let problem = (*gemm).into();
    public(tuned.or_else(|| choose(&problem, device, plans, None).ok()), &problem)
}

/// The best plan known for an expression.
pub(super) fn formula(problem: &Problem) -> Result<(FormulaPlan, Origin), String> {
    public(choose(problem, device()?, Plans::of_process(None), None).ok(), problem)
}

fn public<P>(choice: Option<(P, dispatch::Origin)>, problem: &Problem) -> Result<(P, Origin), String> {
    match choice {
        Some((plan, dispatch::Origin::Tuned)) => Ok((plan, Origin::Tuned)),
        Some((plan, dispatch::Origin::Predicted)) => Ok((plan, Origin::Predicted)),
        Some((plan, dispatch::Origin::Default)) => Ok((plan, Origin::Default)),
        None => Err(format!("no kernel can compute {problem}")),
    }
}
