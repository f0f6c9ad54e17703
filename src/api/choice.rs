//! Choosing a kernel: the tuned one from the plan file, else the predicted one, else the default.

use std::sync::LazyLock;

use kernsmith_core::plan::{self, DevicePlan, Location};
use kernsmith_core::predict::Predictor;
use kernsmith_core::{Config, Device, Gemm, Problem};
use kernsmith_cpu::{FAMILY_VERSION, Plan};

use super::Error;

/// Where a prepared product's kernel comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// `kernsmith tune` found it for this product.
    Tuned,
    /// The model that was trained on other tuned products chose it.
    Predicted,
    /// It is the one that should be fastest, by an estimate that needs no measurement.
    Default,
}

static DEVICE: LazyLock<Result<Device, Error>> =
    LazyLock::new(|| kernsmith_cpu::devices(None).map(|mut devices| devices.remove(0)).map_err(Error::Device));

/// This processor's section of the plan file, read once.
static SECTION: LazyLock<Option<DevicePlan>> = LazyLock::new(|| {
    let path = Location::find(None).plan?;
    match plan::Plan::read(&path) {
        Ok(plans) => plans.device(device().ok()?).cloned(),
        Err(error) if error.is_missing() => None,
        Err(error) => {
            // The default is just as right, so a program is not stopped for the sake of speed.
            eprintln!("kernsmith: using default kernels, since {} cannot be used: {error}", path.display());
            None
        }
    }
});

static PREDICTOR: LazyLock<Option<Predictor>> = LazyLock::new(|| {
    let (predictor, device) = (Predictor::from_bytes(&SECTION.as_ref()?.predictor).ok()?, device().ok()?);
    (predictor.software == device.software).then_some(predictor)
});

/// The processor, with the threads that the environment allowed at the first call.
pub(super) fn device() -> Result<&'static Device, Error> {
    DEVICE.as_ref().map_err(Clone::clone)
}

/// A canonical problem's winner, if this build and this version of its family verified it.
pub(super) fn tuned_config(problem: &Problem, family_version: u32) -> Option<&'static Config> {
    let entry = SECTION.as_ref()?.entries.get(problem)?;
    (entry.family_version == family_version && entry.software == device().ok()?.software).then_some(&entry.config)
}

/// The best plan known for a canonical product.
pub(super) fn choose(gemm: &Gemm) -> Result<(Plan, Origin), Error> {
    let device = device()?;
    let legal = |config: &Config| Plan::new(gemm, config, device).ok();
    // Every CPU kernel is right for any beta, and what suits one suits the other.
    let tuned = [gemm.beta_zero, !gemm.beta_zero]
        .into_iter()
        .find_map(|beta_zero| legal(tuned_config(&Gemm { beta_zero, ..*gemm }.into(), FAMILY_VERSION)?));
    if let Some(plan) = tuned {
        return Ok((plan, Origin::Tuned));
    }
    let predictor = PREDICTOR.as_ref().zip(kernsmith_cpu::rules(gemm, device));
    let prediction = predictor.and_then(|(predictor, rules)| predictor.choose(&(*gemm).into(), &rules));
    if let Some(plan) = prediction.filter(|it| it.family_version == FAMILY_VERSION).and_then(|it| legal(it.config)) {
        return Ok((plan, Origin::Predicted));
    }
    let default = kernsmith_cpu::default_config(gemm, device).as_ref().and_then(legal);
    Ok((default.ok_or_else(|| Error::Device(format!("no kernel can compute {gemm}")))?, Origin::Default))
}
