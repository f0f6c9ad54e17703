//! A part of the store, as the commands of `kernsmith store` name one.

use std::collections::HashSet;

use kernsmith_core::plan::{DeviceKey, Plan};
use kernsmith_core::{DeviceId, DeviceKind, Problem};
use kernsmith_program::job::Job;
use kernsmith_torch::Record;
use kernsmith_tune::store::{Store, StoreError, StoredChange};

use crate::input::Inputs;
use crate::tuning::{TuningError, backends};

/// A part of the store. The default is all of it.
#[derive(Default)]
pub struct Selection {
    /// In the canonical form of each kind of device.
    problems: Option<HashSet<(DeviceKind, Problem)>>,
    model: String,
    change: Option<String>,
    /// The kinds and models of the devices that were named.
    devices: Vec<(DeviceKind, String)>,
}

impl Selection {
    /// Only these problems and the changes whose target holds `change`, unless neither is given; and only on these
    /// devices, if any are given, and on those whose model holds `model`.
    pub fn new(
        inputs: Option<Inputs>,
        change: Option<&str>,
        devices: &[DeviceId],
        model: &str,
    ) -> Result<Self, TuningError> {
        let is_narrowed = inputs.is_some() || change.is_some();
        let Inputs { rows, jobs, .. } = inputs.unwrap_or_default();
        let mut problems: Vec<_> = rows.into_iter().map(|row| row.problem).collect();
        for job in &jobs {
            problems.push(Job::load(&job.path).map_err(|error| TuningError::Usage(error.to_string()))?.problem());
        }
        let forms = |problem: Problem| backends::ALL.iter().map(move |it| (it.kind, problem.canonical(it.kind)));
        let named = |&id| backends::device(Some(id), None).map(|device| (device.id.kind(), device.model));
        Ok(Self {
            problems: is_narrowed.then(|| problems.into_iter().flat_map(forms).collect()),
            model: model.to_lowercase(),
            change: change.map(str::to_lowercase),
            devices: devices.iter().map(named).collect::<Result<_, _>>()?,
        })
    }

    /// Whether it takes all that is stored for each of its devices.
    pub fn has_whole_devices(&self) -> bool {
        self.problems.is_none()
    }

    /// Whether it leaves nothing out.
    pub fn is_everything(&self) -> bool {
        self.has_whole_devices() && self.model.is_empty() && self.devices.is_empty()
    }

    fn takes_device(&self, key: &DeviceKey) -> bool {
        let is_named = self.devices.iter().any(|(kind, model)| (kind, model) == (&key.kind, &key.model));
        (self.devices.is_empty() || is_named) && key.model.to_lowercase().contains(&self.model)
    }

    /// Whether it has a device's results for a canonical problem.
    pub fn takes(&self, key: &DeviceKey, problem: &Problem) -> bool {
        self.takes_device(key)
            && self.problems.as_ref().is_none_or(|problems| problems.contains(&(key.kind, problem.clone())))
    }

    /// Its kinds of device.
    pub fn devices(&self, store: &Store) -> Result<Vec<DeviceKey>, StoreError> {
        Ok(store.devices()?.into_iter().filter(|key| self.takes_device(key)).collect())
    }

    /// Its problems on one of those.
    pub fn problems(&self, store: &Store, key: &DeviceKey) -> Result<Vec<Problem>, StoreError> {
        Ok(store.problems(key)?.into_iter().filter(|problem| self.takes(key, problem)).collect())
    }

    /// Its changes with their records. One that this build cannot read has none, and belongs to no device or target.
    pub fn changes(&self, store: &Store) -> Result<Vec<(StoredChange, Option<Record>)>, StoreError> {
        let take = |stored: StoredChange| {
            let record: Option<Record> = serde_json::from_str(&stored.record).ok();
            let (target, model) = record.as_ref().map_or(("", ""), |record| (&record.target, &record.device));
            let is_named = self.devices.is_empty() || self.devices.iter().any(|named| is_same_model(model, named));
            let is_wanted =
                self.change.as_ref().map_or(self.problems.is_none(), |it| target.to_lowercase().contains(it));
            (is_named && is_wanted && model.to_lowercase().contains(&self.model)).then_some((stored, record))
        };
        Ok(store.changes()?.into_iter().filter_map(take).collect())
    }

    /// The plan that serves it, and nothing else.
    pub fn plan(&self, store: &Store) -> Result<Plan, StoreError> {
        let changes = self.changes(store)?.iter().map(|(stored, _)| store.change(stored)).collect::<Result<_, _>>()?;
        Ok(Plan { changes, ..store.plan_of(&self.devices(store)?, |key, problem| self.takes(key, problem))? })
    }
}

/// Whether a record's device is this one. PyTorch names a processor by its brand, an instruction set and its threads,
/// and we by its brand, a number and an instruction set.
fn is_same_model(recorded: &str, (kind, model): &(DeviceKind, String)) -> bool {
    let brand = recorded.rsplit_once(", ").and_then(|(name, _)| name.rsplit_once(' ')).map(|(brand, _)| brand);
    match kind {
        DeviceKind::Cpu => brand.is_some() && brand == model.rsplitn(3, ' ').nth(2),
        _ => recorded == model,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_belongs_to_its_own_model_and_not_to_one_with_a_longer_name() {
        let recorded = ["NVIDIA L4", "NVIDIA L40S", "AMD EPYC AVX2, 2 threads", "AMD EPYC 9654 AVX512, 1 thread"];
        let of = |kind, model: &str| recorded.map(|it| is_same_model(it, &(kind, model.to_owned())));
        assert_eq!(of(DeviceKind::Cuda, "NVIDIA L4"), [true, false, false, false]);
        assert_eq!(of(DeviceKind::Cpu, "AMD EPYC 19h/1h (avx2)"), [false, false, true, false]);
        assert_eq!(of(DeviceKind::Cpu, "AMD EPYC 9654 19h/11h (avx512)"), [false, false, false, true]);
    }
}
