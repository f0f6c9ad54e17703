//! Deciding who computes a problem: its tuned kernel, a predicted one, or the host's library.

use kernsmith_core::plan::{Entry, Section};
use kernsmith_core::predict::{LEAST_ADVANTAGE, Predictor};
use kernsmith_core::{Config, Device, DeviceKind, Problem, Rules};

use crate::plans::{Plans, is_for};
use crate::{Origin, Reason, repayment};

/// A verdict holds against another build of the library that was raced only if our lead was this wide.
const LEAD_OVER_OTHER_BUILDS: f64 = 1.2;

/// The library that would compute a call without us.
#[derive(Clone, Debug)]
pub struct Host {
    /// Its vendor's name, as in a race.
    pub name: String,
    /// Its version, as in a race, if it tells.
    pub version: Option<String>,
    /// What a call log calls it: its file if the tuner can load that, else its name.
    pub library: String,
}

/// A problem that needs a decision.
pub struct Question<'a> {
    /// The canonical problem.
    pub problem: &'a Problem,
    /// Where it would run.
    pub device: &'a Device,
    /// What we must beat. With `None`, any legal kernel is served.
    pub host: Option<&'a Host>,
    /// This build's version of a kernel family.
    pub family_version: &'a dyn Fn(&str) -> Option<u32>,
    /// The rules by which the predictor may choose.
    pub rules: Option<&'a dyn Rules>,
}

impl Plans {
    /// Chooses a configuration, and has `prepare` check it against the real call.
    pub fn choose<T>(
        &self,
        question: &Question,
        prepare: impl Fn(&Config) -> Option<T>,
    ) -> Result<(T, Origin), Reason> {
        let Question { problem, device, .. } = *question;
        // A winner of a larger allowance beat the vendor at every thread count. It is legal if it needs few threads.
        let fits = |section: &Section| is_for(&section.key, device) && section.key.threads >= device.threads;
        let mut sections: Vec<_> = self.sections().iter().enumerate().filter(|(_, section)| fits(section)).collect();
        sections.sort_by_key(|(_, section)| section.key.threads);
        let &(index, nearest) = sections.first().ok_or_else(|| self.warn_of_other_devices(device))?;
        for (_, section) in sections {
            let Some(entry) = self.entry(section, problem)? else { continue };
            match tuned(&entry, question).and_then(|()| prepare(&entry.config).ok_or(Reason::Stale)) {
                Ok(prepared) => return Ok((prepared, Origin::Tuned)),
                Err(_) if section.key.threads > device.threads => {}
                Err(Reason::Stale) => {
                    self.warn(format_args!(
                        "the plan for {problem} is stale, since kernsmith, the driver or the vendor's library has \
                         changed; `kernsmith tune` checks it again"
                    ));
                    return Err(Reason::Stale);
                }
                Err(reason) => return Err(reason),
            }
        }
        let rules = question.rules.filter(|_| may_predict(nearest, question));
        let config = rules.and_then(|rules| predicted(self.predictor(index), question, rules));
        Ok((config.as_ref().and_then(prepare).ok_or(Reason::Untuned)?, Origin::Predicted))
    }
}

/// Whether an entry was verified with this build's kernels and this machine's driver.
pub fn is_current(entry: &Entry, device: &Device, family_version: &dyn Fn(&str) -> Option<u32>) -> bool {
    family_version(entry.config.family()) == Some(entry.family_version) && has_software(device, &entry.software)
}

/// CUDA's kernels are served from their binaries, so the compiler that the tuner also names does not count.
fn has_software(device: &Device, tuned_under: &str) -> bool {
    let [own, theirs] = [&device.software, tuned_under].map(|software| software.split(", NVRTC").next());
    own == theirs
}

/// Whether an entry may be served in the host's place.
fn tuned(entry: &Entry, question: &Question) -> Result<(), Reason> {
    if !is_current(entry, question.device, question.family_version) {
        return Err(Reason::Stale);
    }
    question.host.map_or(Ok(()), |host| verdict(entry, host))
}

/// Whether an entry beat this host.
fn verdict(entry: &Entry, host: &Host) -> Result<(), Reason> {
    let named = || entry.rivals.iter().filter(|rival| rival.name.eq_ignore_ascii_case(&host.name));
    let same_build = named().find(|rival| host.version.as_ref().is_none_or(|version| *version == rival.version));
    let rival = same_build.or_else(|| named().next()).ok_or(Reason::NotRaced)?;
    if !rival.beaten {
        Err(Reason::VendorFaster)
    } else if same_build.is_none() && rival.time_us < LEAD_OVER_OTHER_BUILDS * entry.time_us {
        Err(Reason::Stale)
    } else {
        Ok(())
    }
}

/// What was learned about a vendor holds only for that vendor, at that many threads.
fn may_predict(section: &Section, Question { problem, device, host, .. }: &Question) -> bool {
    let is_long_enough = |sizes| repayment::repays_prediction(sizes, problem.dtype());
    host.is_none_or(|host| {
        section.key.threads == device.threads
            && section.vendors.iter().any(|vendor| vendor.eq_ignore_ascii_case(&host.name))
            && (device.id.kind() != DeviceKind::Cpu || repayment::sizes(problem).is_some_and(is_long_enough))
    })
}

fn predicted(predictor: &Predictor, question: &Question, rules: &dyn Rules) -> Option<Config> {
    let Question { problem, device, host, family_version, .. } = *question;
    if !has_software(device, &predictor.software) {
        return None;
    }
    let (config, version) = if device.id.kind() == DeviceKind::Cpu {
        let advantage = predictor.advantage_of_default(problem)?;
        let is_worth_it = advantage > LEAST_ADVANTAGE && repayment::repays_preparing(problem, advantage);
        (host.is_none() || is_worth_it).then(|| predictor.verified_default(problem, rules))??
    } else {
        let prediction = predictor.choose(problem, rules).filter(|it| host.is_none() || it.beats_vendor)?;
        (prediction.config.into_owned(), prediction.family_version)
    };
    (family_version(config.family()) == Some(version)).then_some(config)
}
