//! The plan file that a process serves from, and what it says when that is of no use.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use kernsmith_core::plan::{DeviceKey, Entry, Location, Plan, PlanError, PlanFile, Section, Volumes};
use kernsmith_core::predict::Predictor;
use kernsmith_core::{Deflated, Device, DeviceKind, Problem};
use once_cell::race::OnceBox;

use crate::{Host, Reason, warn_once};

/// A plan file, ready to serve from.
pub struct Plans {
    path: Option<PathBuf>,
    file: PlanFile,
    /// For each section, read when it is first needed.
    predictors: Vec<OnceBox<Predictor>>,
    /// The same for the tuned problems that calls do not name in full, by what calls show of them.
    as_called: Vec<OnceBox<BTreeMap<Problem, Problem>>>,
}

/// A plan file that cannot be used.
pub struct Unusable {
    path: Option<PathBuf>,
    error: PlanError,
}

impl Unusable {
    /// Whether there is simply no file, as before the first tuning.
    pub fn is_missing(&self) -> bool {
        self.error.is_missing()
    }
}

impl Display for Unusable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.path {
            None => f.write_str("there is no home folder to find plans in; set KERNSMITH_PLAN or KERNSMITH_STORE"),
            Some(path) if self.error.is_missing() => {
                write!(f, "there are no plans at {}; `kernsmith optimize` and `tune` store what wins", path.display())
            }
            Some(path) => write!(f, "cannot use the plans at {}: {}", path.display(), self.error),
        }
    }
}

impl From<PlanFile> for Plans {
    fn from(file: PlanFile) -> Self {
        Self::new(None, file)
    }
}

impl Plans {
    fn new(path: Option<PathBuf>, file: PlanFile) -> Self {
        let predictors = file.sections().iter().map(|_| OnceBox::new()).collect();
        Self { predictors, as_called: file.sections().iter().map(|_| OnceBox::new()).collect(), path, file }
    }

    /// Opens the plan file of a location.
    pub fn read(location: Location) -> Result<Self, Unusable> {
        let homeless = || Unusable { path: None, error: PlanError::Io(std::io::ErrorKind::NotFound.into()) };
        let path = location.plan.ok_or_else(homeless)?;
        match PlanFile::open(&path) {
            Ok(file) => Ok(Self::new(Some(path), file)),
            Err(error) => Err(Unusable { path: Some(path), error }),
        }
    }

    /// Reads and checks all that the file holds.
    pub fn whole(&self) -> Result<Plan, Unusable> {
        self.file.whole().map_err(|error| Unusable { path: self.path.clone(), error })
    }

    /// Warns of a part that cannot be read.
    fn checked<T>(&self, part: Result<T, PlanError>) -> Result<T, Reason> {
        part.map_err(|error| {
            warn_once(Unusable { path: self.path.clone(), error });
            Reason::NoPlans
        })
    }

    /// This process's plans, read on first use, with a warning if they are damaged, or missing while a host waits.
    pub fn of_process(host: Option<&Host>) -> Result<&'static Self, Reason> {
        static PLANS: OnceBox<Result<Plans, Unusable>> = OnceBox::new();
        PLANS.get_or_init(|| Box::new(Self::read(Location::find(None)))).as_ref().map_err(|unusable| {
            if host.is_some() || !unusable.is_missing() {
                warn_once(unusable);
            }
            Reason::NoPlans
        })
    }

    /// A GPU kernel's code.
    pub fn binary(&self, key: &str) -> Option<Deflated> {
        self.checked(self.file.binary(key)).ok()?
    }

    /// Whether the file holds a GPU kernel.
    pub fn has_binary(&self, key: &str) -> bool {
        self.checked(self.file.has_binary(key)) == Ok(true)
    }

    /// The volumes of the tuned problems, unless nothing is tuned for this device's model.
    pub fn volumes(&self, device: &Device) -> Result<Volumes, Reason> {
        if !self.file.sections().iter().any(|section| is_for(&section.key, device)) {
            return Err(self.warn_of_other_devices(device));
        }
        self.checked(self.file.volumes())
    }

    /// What a problem's winner took in its race on this very kind of device.
    pub fn tuned_time_us(&self, problem: &Problem, device: &Device) -> Option<f64> {
        let section = self.sections().iter().find(|section| section.key == DeviceKey::of(device))?;
        Some(self.entry(section, problem).ok()??.time_us)
    }

    /// By how much that winner beat a library, as a program calls it.
    pub fn lead_us(&self, problem: &Problem, device: &Device, host: &Host) -> Option<f64> {
        let section = self.sections().iter().find(|section| section.key == DeviceKey::of(device))?;
        let entry = self.entry(section, problem).ok()??;
        let named = entry.rivals.iter().filter(|rival| rival.name.eq_ignore_ascii_case(&host.name));
        named.map(|rival| rival.default_us - entry.time_us).reduce(f64::min)
    }

    /// The problems in which a kernel beat the library of this name, on any device of a kind.
    pub fn won(&self, kind: DeviceKind, vendor: &str) -> Vec<Problem> {
        let sections = self.sections().iter().filter(|it| it.key.kind == kind && it.vendors.contains(vendor));
        let entries = sections.flat_map(|section| self.checked(self.file.entries(section)).unwrap_or_default());
        entries.filter(|(_, entry)| entry.rival(vendor).is_some_and(|rival| rival.beaten)).map(|it| it.0).collect()
    }

    /// The tuned problem that a call's stands for, where tuning knew more than a call shows, such as the sizes of groups.
    pub fn tuned_for(&self, call: &Problem, device: &Device) -> Option<&Problem> {
        let called = call.as_called()?;
        let index = self.sections().iter().position(|section| is_for(&section.key, device))?;
        let read = || {
            let entries = self.checked(self.file.entries(&self.sections()[index])).unwrap_or_default();
            Box::new(entries.into_iter().filter_map(|(tuned, _)| Some((tuned.as_called()?, tuned))).collect())
        };
        self.as_called[index].get_or_init(read).get(&called)
    }

    pub(crate) fn sections(&self) -> &[Section] {
        self.file.sections()
    }

    pub(crate) fn entry(&self, section: &Section, problem: &Problem) -> Result<Option<Entry>, Reason> {
        self.checked(self.file.entry(section, problem))
    }

    /// The predictor of the section at this index. One that cannot be read chooses nothing.
    pub(crate) fn predictor(&self, index: usize) -> &Predictor {
        let read = || Predictor::from_bytes(&self.checked(self.file.predictor(&self.sections()[index])).ok()?).ok();
        self.predictors[index].get_or_init(|| read().unwrap_or_default().into())
    }

    /// Plans that were opened elsewhere are only being asked about, by a command that has its own way to speak.
    pub(crate) fn warn(&self, text: impl Display) {
        if self.path.is_some() {
            warn_once(text);
        }
    }

    pub(crate) fn warn_of_other_devices(&self, device: &Device) -> Reason {
        let alike =
            || self.file.sections().iter().map(|section| &section.key).filter(|key| key.kind == device.id.kind());
        let name =
            |model: &str, threads| if threads == 0 { model.to_owned() } else { format!("{model}, {threads} threads") };
        if let Some(other) = alike().find(|key| is_for(key, device)).or_else(|| alike().next()) {
            let (theirs, ours) = (name(&other.model, other.threads), name(&device.model, device.threads));
            self.warn(format_args!("the plans are for {theirs}, and this is {ours}; tune again here"));
        }
        Reason::NoPlans
    }
}

/// Whether results under a key are for a device's model, at whatever thread allowance.
pub fn is_for(key: &DeviceKey, device: &Device) -> bool {
    key.kind == device.id.kind() && key.model == device.model
}
