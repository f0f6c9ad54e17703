//! Tuning a device with no workload.

use std::str::FromStr;
use std::thread;
use std::time::Duration;

use kernsmith_core::problem::LEVEL_CLASSES;
use kernsmith_core::{Device, DeviceKind, Problem};

/// How thoroughly a class of operations is tuned. Each level's problems include those of the one below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Level {
    /// About a minute on two cores, for all classes.
    Simple,
    /// About ten minutes.
    Intermediate,
    /// About an hour.
    Full,
}

/// A level for each of BLAS 1, 2 and 3, written as `full` or `blas1=simple,blas3=full`. A class not named is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Levels(pub [Option<Level>; 3]);

impl FromStr for Levels {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mut levels, mut others) = ([None; 3], None);
        for part in text.split(',') {
            let (slot, level) = match part.split_once('=') {
                None => (&mut others, part),
                Some((class, level)) => {
                    let index =
                        ["blas1", "blas2", "blas3"].iter().position(|name| name.eq_ignore_ascii_case(class.trim()));
                    (
                        &mut levels[index.ok_or_else(|| format!("expected blas1, blas2 or blas3, found {class:?}"))?],
                        level,
                    )
                }
            };
            let unknown = |_| format!("expected simple, intermediate or full, found {level:?}");
            if slot.replace(clap::ValueEnum::from_str(level.trim(), true).map_err(unknown)?).is_some() {
                return Err(format!("{part:?} gives a second level for the same class"));
            }
        }
        Ok(Self(levels.map(|level| level.or(others))))
    }
}

/// One problem of a suite.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// In canonical form.
    pub problem: Problem,
    /// How many configurations to try.
    pub evaluations: usize,
    /// Whether those are too few for a search, and only test the predictor's favourites.
    pub is_short: bool,
}

/// What some levels ask of one device.
#[derive(Clone, Debug, PartialEq)]
pub struct Suite {
    /// In an order of which any beginning is a fair sample, so that a suite cut short still covers every class.
    pub cases: Vec<Case>,
    /// About how long it takes from an empty store.
    pub estimate: Duration,
}

/// The share of a suite's time that goes into training, cross-validation and edge checks.
pub const CLOSING_SHARE: f64 = 0.2;
/// Even after a short suite, a CPU has hundreds of default kernels to check.
const LEAST_CPU_CLOSING_SECONDS: f64 = 30.0;
/// The evaluations that the cheapest short searches get.
const SHORT_EVALUATIONS: usize = 10;

impl Levels {
    /// The suite for a device. It depends only on the kind of device and its memory, so it can be resumed.
    pub fn suite(&self, device: &Device) -> Suite {
        let (mut cases, mut seconds, wait) = (Vec::new(), 0.0, further_wait(device));
        for (class, level) in LEVEL_CLASSES.iter().zip(self.0) {
            let Some(level) = level else { continue };
            let [searches, short_searches, evaluations] = (class.extents)(device.id.kind())[level as usize];
            let count = searches + short_searches;
            for (index, problem) in class.problems(device.id.kind()).take(count).enumerate() {
                let (costs, is_short) = (Costs::of(&problem, device), index >= searches);
                let most = if is_short { SHORT_EVALUATIONS } else { evaluations };
                // A GPU's evaluations each wait for a compile, and its families' estimates leave less to find.
                let most = if device.id.kind() == DeviceKind::Cpu { most } else { (3 * most).div_ceil(5) };
                // Large problems teach no more than small ones, so they get fewer of their dearer evaluations.
                let evaluations = (most as f64 * (costs.cheapest / costs.evaluation).powf(0.3)).ceil() as usize;
                if 4.0 * problem.footprint() < device.memory_bytes as f64 {
                    seconds += costs.race + (costs.evaluation + wait) * evaluations as f64;
                    cases.push((index as f64 / count as f64, Case { problem, evaluations, is_short }));
                }
            }
        }
        cases.sort_by(|a, b| a.0.total_cmp(&b.0));
        let cases: Vec<_> = cases.into_iter().map(|(_, case)| case).collect();
        let has_defaults =
            device.id.kind() == DeviceKind::Cpu && cases.iter().any(|it| it.problem.predictable().is_some());
        let least_closing = if has_defaults { LEAST_CPU_CLOSING_SECONDS } else { 0.0 };
        let seconds = (seconds / (1.0 - CLOSING_SHARE)).max(seconds + least_closing);
        Suite { cases, estimate: Duration::from_secs(seconds.ceil() as u64) }
    }
}

/// The seconds that an evaluation waits for NVRTC on this host, beyond those on one with 16 cores.
fn further_wait(device: &Device) -> f64 {
    let compilers = thread::available_parallelism().map_or(1, usize::from).saturating_sub(1).clamp(1, 15);
    if device.id.kind() == DeviceKind::Cuda { 0.25 / compilers as f64 - 0.25 / 15.0 } else { 0.0 }
}

/// Rough seconds, for a problem on an ordinary device of its kind.
struct Costs {
    cheapest: f64,
    evaluation: f64,
    race: f64,
}

impl Costs {
    fn of(problem: &Problem, device: &Device) -> Self {
        // On a GPU, most of the least cost is waiting for the compiler. Checking an output costs several passes.
        let (cheapest, race, flops, bytes) = match device.id.kind() {
            DeviceKind::Cpu => (0.005, 0.1, 1e11, 1e10),
            DeviceKind::Cuda => (0.02, 0.02, 5e13, 1e12),
            DeviceKind::OpenCl => (0.1, 0.1, 1e12, 1e11),
        };
        let call = problem.flops() / flops + problem.bytes() / bytes;
        Self { cheapest, evaluation: cheapest + 8.0 * call, race: race + 60.0 * call }
    }
}
