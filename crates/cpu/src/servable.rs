//! What serving needs of an operation.

use kernsmith_core::{Config, Device, Problem, Rules};

/// An operation's prepared kernel, which a library or an API calls with that operation's own arguments.
pub trait Servable: Sized {
    /// `None` if the configuration is not legal for this canonical problem.
    fn prepare(problem: &Problem, config: &Config, device: &Device) -> Option<Self>;

    /// The rules by which the predictor may choose, if it chooses for this operation.
    fn rules(_: &Problem, _: &Device) -> Option<Box<dyn Rules>> {
        None
    }

    /// What is used with no measurement.
    fn default_config(problem: &Problem, device: &Device) -> Option<Config> {
        match Self::rules(problem, device) {
            Some(rules) => rules.sound_default(),
            None => crate::space(problem, device).default_config().cloned(),
        }
    }
}
