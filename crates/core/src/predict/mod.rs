//! Choosing a configuration for a problem that was never tuned.
//!
//! A [`Predictor`] holds one [`Model`] for each operation and type, and a model lists the kernels that passed on edge
//! shapes. On a GPU, a network ranks those that did best on similar shapes. A CPU's analytic default is as fast as that
//! choice would be, so there the model has no ranker. On both, a verdict says whether the kernel beats the vendor.
//! Training is in the `tune` crate; this is only the part that travels with a plan file.

mod features;
mod form;
mod gaussian;
mod memo;
mod model;
mod network;
mod outline;
mod ranker;
mod verdict;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

pub use features::{Features, Kind, Place};
pub use form::{Form, Operands, Variant};
pub use gaussian::Gaussian;
pub use memo::Memo;
pub use model::{Anchor, LEAST_ADVANTAGE, Member, Model, Ranked};
pub use network::{Layer, Matrix, Network};
pub use outline::{Outline, Predictable};
pub use ranker::{Ranker, Vocabulary};
pub use verdict::Verdict;

use crate::{Config, Problem, Rules};

/// Raised whenever the encoding or the meaning of a feature changes.
const VERSION: u8 = 1;

/// A predictor that cannot be used. Tuning anything again writes a new one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PredictorError {
    /// Another release of kernsmith trained it.
    #[error("the predictor has version {0}, and this build reads version {VERSION}")]
    Version(u8),
    /// Its bytes are not what training writes.
    #[error("the predictor is damaged")]
    Damaged,
}

/// All that was learned about one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Predictor {
    /// The [driver and compiler](crate::Device::software) under which its configurations were verified.
    pub software: String,
    /// One per kind of problem.
    pub models: Vec<Model>,
}

/// The choice for one problem.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction<'a> {
    /// A configuration that the caller's rules found legal.
    pub config: Cow<'a, Config>,
    /// The version of its family when it was verified. Check that it is this build's.
    pub family_version: u32,
    /// Whether it is expected to beat every vendor library that was raced, by more than the model's own error.
    pub beats_vendor: bool,
}

impl Predictor {
    /// Reads a plan's blob. An empty one is a predictor that chooses nothing.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, PredictorError> {
        match bytes.split_first() {
            None => Ok(Self::default()),
            Some((&VERSION, body)) => {
                let predictor = postcard::from_bytes::<Self>(body).ok();
                predictor.filter(|it| it.models.iter().all(Model::is_consistent)).ok_or(PredictorError::Damaged)
            }
            Some((&version, _)) => Err(PredictorError::Version(version)),
        }
    }

    /// The blob for a plan.
    pub fn to_bytes(&self) -> Vec<u8> {
        if self.models.is_empty() {
            return Vec::new();
        }
        postcard::to_extend(self, vec![VERSION]).expect("plain data always encodes")
    }

    /// The model for a shape's operation and type.
    pub fn model(&self, shape: &Features) -> Option<&Model> {
        self.models.iter().find(|model| model.kind == shape.kind)
    }

    /// The log of the speed-up over the vendor that a canonical problem's [default](Rules::sound_default) can be counted
    /// on to have. It takes far less time than finding that default. `None` if nothing like the problem was tuned.
    pub fn advantage_of_default(&self, problem: &Problem) -> Option<f32> {
        let shape = Features::of(problem)?;
        self.model(&shape)?.advantage_of_default(&shape)
    }

    /// A canonical problem's [default](Rules::sound_default) with its family's version, if its kernel was verified.
    pub fn verified_default(&self, problem: &Problem, rules: &dyn Rules) -> Option<(Config, u32)> {
        let shape = Features::of(problem)?;
        self.model(&shape)?.verified_default(&shape, rules)
    }

    /// Has the ranker choose for a canonical problem. `rules` is asked about configurations of every family.
    ///
    /// `None` means that nothing like the problem was tuned, or nothing verified can compute it: use the default.
    pub fn choose(&self, problem: &Problem, rules: &dyn Rules) -> Option<Prediction<'_>> {
        let shape = Features::of(problem)?;
        let model = self.model(&shape)?;
        model.choose(&shape, rules, |config| rules.binaries(config).iter().all(|key| model.binaries.contains(key)))
    }
}
