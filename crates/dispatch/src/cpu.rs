//! Choosing a kernel for a canonical problem on the CPU.

use kernsmith_core::{Device, Problem};
use kernsmith_cpu::{Servable, family_version};

use crate::{Host, Origin, Plans, Question, Reason};

/// Prepares a kernel if one beats the host's, or says why the host should compute the problem. With no host, there is
/// always the default kernel.
pub fn choose<P: Servable>(
    problem: &Problem,
    device: &Device,
    plans: Result<&Plans, Reason>,
    host: Option<&Host>,
) -> Result<(P, Origin), Reason> {
    let rules = P::rules(problem, device);
    let question = Question { problem, device, host, family_version: &family_version, rules: rules.as_deref() };
    plans.and_then(|plans| plans.choose(&question, |config| P::prepare(problem, config, device))).or_else(|reason| {
        let config = host.is_none().then(|| P::default_config(problem, device)).flatten();
        Ok((config.and_then(|config| P::prepare(problem, &config, device)).ok_or(reason)?, Origin::Default))
    })
}
