//! What a program would be served, as `dispatch` answers it. `bench` and the app decide nothing of their own.

use kernsmith_core::{Config, Device, Problem, Space};
use kernsmith_dispatch::{Host, Plans, Question, Reason};

use super::{Origin, Served, VendorTime};

/// Asks about one canonical problem on one device.
pub(super) struct Chooser<'a> {
    pub plans: &'a Plans,
    pub problem: &'a Problem,
    pub device: &'a Device,
    /// The kernels that may be chosen.
    pub space: &'a Space,
}

impl Chooser<'_> {
    /// The kernel that the APIs would run, unless that is simply the default.
    pub fn kernel(&self) -> Option<(Config, Origin)> {
        self.choose(None).ok()
    }

    /// Whose kernel a program with these libraries would get under `run`. A library that the plans never raced counts
    /// only if there is no other, since the program that they were made for does not use it.
    pub fn served(&self, vendors: &[VendorTime]) -> Served {
        let answer = |vendor: &VendorTime| {
            let host =
                Host { name: vendor.name.clone(), version: Some(vendor.version.clone()), library: String::new() };
            self.choose(Some(&host)).map(drop)
        };
        let answers: Vec<_> = vendors.iter().map(answer).filter(|answer| *answer != Err(Reason::NotRaced)).collect();
        if !answers.is_empty() && answers.iter().all(Result::is_ok) { Served::Generated } else { Served::Vendor }
    }

    fn choose(&self, host: Option<&Host>) -> Result<(Config, Origin), Reason> {
        let Self { plans, problem, device, space } = *self;
        let rules = space.families.first().and_then(|family| family.rules.of_other(problem));
        let family_version = &|name: &str| Some(space.families.iter().find(|it| &*it.name == name)?.version);
        let is_legal = |config: &&Config| space.family_of(config).is_some_and(|family| family.rules.is_legal(config));
        let question = Question { problem, device, host, family_version, rules: rules.as_deref() };
        plans.choose(&question, |config| Some(config).filter(is_legal).cloned())
    }
}
