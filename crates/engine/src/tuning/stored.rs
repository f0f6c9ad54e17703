//! Finding stored results, for the commands that only read them.

use std::path::{Path, PathBuf};

use kernsmith_core::plan::{Location, PlanFile};
use kernsmith_core::{Config, Device, Problem, Space};
use kernsmith_dispatch::Plans;
use kernsmith_tune::store::{Store, StoreError};

use super::choice::Chooser;
use super::{Origin, Target, TuningError};

/// The store's file, which need not exist.
pub fn store_path(given: Option<&Path>) -> Result<PathBuf, TuningError> {
    let homeless =
        || TuningError::Usage("there is no home folder to keep results in; name a file with --store".to_owned());
    Location::find(given).store.ok_or_else(homeless)
}

/// The target's store, which is made if need be, ready for many commits.
pub(super) fn open_for_tuning(target: &Target) -> Result<Store, TuningError> {
    let store = Store::open(&store_path(target.store.as_deref())?)?;
    store.prepare_for_writing()?;
    Ok(store)
}

/// The store, or an empty one if it does not exist. No file is created.
pub fn open_or_empty(given: Option<&Path>) -> Result<Store, StoreError> {
    match Location::find(given).store.filter(|path| path.exists()) {
        Some(path) => Store::open_existing(&path),
        None => Store::in_memory(),
    }
}

/// What a program would be served from: the plan file, or if a store has come without its own, what that would publish.
pub fn plans(given: Option<&Path>) -> Result<Plans, TuningError> {
    let Location { store, plan } = Location::find(given);
    match plan.filter(|plan| plan.exists() || store.is_none_or(|store| *plan != Location::plan_beside(&store))) {
        Some(path) => PlanFile::open(&path)
            .map(Plans::from)
            .map_err(|error| TuningError::Usage(format!("the plan file {}: {error}", path.display()))),
        None => {
            let store = open_or_empty(given)?;
            Ok(PlanFile::from(&store.plan_of(&store.devices()?, |_, _| true)?).into())
        }
    }
}

/// A canonical problem's winner and its time, if it would be served.
pub fn winner(plans: &Plans, problem: &Problem, device: &Device, space: &Space) -> Option<(Config, f64)> {
    let (config, Origin::Tuned) = (Chooser { plans, problem, device, space }).kernel()? else { return None };
    Some((config, plans.tuned_time_us(problem, device)?))
}
