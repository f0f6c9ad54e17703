//! From a store to a plan file.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use kernsmith_core::Problem;
use kernsmith_core::plan::{DeviceKey, DevicePlan, Entry, Location, Plan, Rival};
use kernsmith_files::Destination;

use super::companions::{PLAN_FILE, unwritable};
use super::{Store, StoreError, VendorResult, Winner};

impl Store {
    /// The plan of these devices' predictors, and of the winners that are wanted.
    pub fn plan_of(
        &self,
        devices: &[DeviceKey],
        is_wanted: impl Fn(&DeviceKey, &Problem) -> bool,
    ) -> Result<Plan, StoreError> {
        let mut plan = Plan::default();
        for key in devices {
            let mut winners = self.winners(key)?.winners;
            // Users' own programs are tuned here too, but no library serves them.
            winners.retain(|(problem, _)| !problem.is_users_own() && is_wanted(key, problem));
            // One kernel serves all problems that are called alike: that of the latest race.
            let mut called = BTreeSet::new();
            winners.sort_by_key(|(_, winner)| Reverse(winner.raced_at));
            winners.retain(|(problem, _)| problem.as_called().is_none_or(|problem| called.insert(problem)));
            let (predictor, mut wanted) =
                self.predictor(key)?.map(|stored| (stored.model, stored.binaries)).unwrap_or_default();
            wanted.extend(winners.iter().flat_map(|(_, winner)| winner.binaries.iter().cloned()));
            for binary in wanted {
                if !plan.binaries.contains_key(&binary)
                    && let Some(code) = self.binary(&binary)?
                {
                    plan.binaries.insert(binary, code);
                }
            }
            let entries = winners.into_iter().map(|(problem, winner)| (problem, entry(winner))).collect();
            let limits = self.limits(key)?.unwrap_or_default();
            plan.devices.push(DevicePlan { key: key.clone(), limits, entries, predictor });
        }
        Ok(plan)
    }

    /// Replaces the plan file beside the store.
    pub fn publish(&self) -> Result<(), StoreError> {
        let Some(file) = self.plan_file()? else { return Ok(()) };
        let publish = || {
            let changes = self.changes()?.iter().map(|stored| self.change(stored)).collect::<Result<_, _>>()?;
            let bytes = Plan { changes, ..self.plan_of(&self.devices()?, |_, _| true)? }.to_bytes();
            let written = file.replace_with(|draft| {
                // A new plan file is as private as its store, where the file system has permissions to set.
                _ = self.path().map(|store| fs::set_permissions(draft, store.metadata()?.permissions()));
                fs::write(draft, bytes)
            });
            written.map_err(unwritable(file.path())).map_err(|cause| self.error(cause))
        };
        // Under the write lock, so that of two runs the one with fewer winners cannot rename its file last.
        self.write(|_| Ok(publish()))?
    }

    /// Where the plan is published, unless the store is in memory.
    pub(super) fn plan_file(&self) -> Result<Option<Destination>, StoreError> {
        let claim = |path: PathBuf| Destination::claim(&path, PLAN_FILE).map_err(unwritable(&path));
        self.path().map(Location::plan_beside).map(claim).transpose().map_err(|cause| self.error(cause))
    }
}

fn entry(winner: Winner) -> Entry {
    let rival = |vendor: &VendorResult| {
        let times = vendor.times.as_ref()?;
        Some(Rival {
            name: vendor.name.clone(),
            version: vendor.version.clone(),
            time_us: times.timing.time_us,
            default_us: times.default_us,
            beaten: winner.beats(times),
        })
    };
    Entry {
        rivals: winner.vendors.iter().filter_map(rival).collect(),
        config: winner.config,
        family_version: winner.family_version,
        software: winner.software,
        time_us: winner.timing.time_us,
        scratch_bytes: winner.scratch_bytes,
        binaries: winner.binaries,
    }
}
