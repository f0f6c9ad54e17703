//! Having the Python side try its changes, and starting the program again when one of them ends it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kernsmith_torch::{Record, Settings, Task, Verdict};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::program::{Ending, Libraries, Program, Run, in_seconds, read_json};
use super::{no_room, startup};
use crate::tuning::TuningError;

const MOST_CRASHES: usize = 4;
const NO_TIME: &str = "no time to try it; raise --budget, and it goes on from here";
/// About what tracing and loading compiled code adds to a run.
const STARTUP: Duration = Duration::from_secs(15);
/// Trials with less time than this, and than two runs of the program, would compile nothing. Tuning can use it.
const SHORTEST_TRIALS: Duration = Duration::from_secs(30);

/// All that was tried.
#[derive(Default)]
pub struct Tried {
    pub targets: Vec<Target>,
    /// The target and the change that the trials did not get to the end of.
    pub unfinished: Option<(String, Verdict)>,
    pub is_complete: bool,
}

pub struct Target {
    pub record: Record,
    pub folder: PathBuf,
    pub status: Status,
}

/// What `kernsmith_torch/optimize/journal.py` notes beside a record.
#[derive(Deserialize)]
pub struct Status {
    is_complete: bool,
    /// How often the survey saw the target called.
    pub calls: f64,
    /// What its changes add to the start of every process.
    pub startup_s: f64,
    pub counts: Vec<Counts>,
}

/// The library calls between two copies of the counts, which the changed program makes `weight` times more often.
#[derive(Deserialize)]
pub struct Counts {
    pub before: PathBuf,
    pub after: PathBuf,
    pub weight: f64,
}

#[derive(Deserialize, PartialEq)]
struct Attempt {
    key: String,
    target: String,
    name: String,
}

impl Tried {
    /// The time to allow for the changed program's start.
    pub fn startup(&self) -> Duration {
        if self.targets.iter().any(|target| target.record.applies(false)) { STARTUP } else { Duration::ZERO }
    }
}

pub fn run(program: &Program, survey: &Run) -> Result<Tried, TuningError> {
    let Some(timeline) = &survey.timeline else {
        // The Python side says so if it does not know the program's PyTorch.
        let unfinished = survey.warning().map(|why| ("PyTorch".to_owned(), rejected("compile", why)));
        return Ok(Tried { is_complete: true, unfinished, ..Tried::default() });
    };
    let (mut tried, mut gpus) = (Tried::default(), 0);
    for crashes in 0..MOST_CRASHES {
        let left = program.time_left();
        let limit = left - (2 * survey.wall + STARTUP).min(left / 2);
        if crashes == 0 && program.may_tune() && limit < SHORTEST_TRIALS.min(2 * survey.wall) {
            tried.unfinished = Some(("the program".to_owned(), rejected("compile", NO_TIME.to_owned())));
            break;
        }
        let deadline = Some(in_seconds(limit));
        let settings =
            Settings { task: Task::Try, call_limit: Some(timeline.calls()), deadline, ..Settings::default() };
        program.say("starting it again, to try changes");
        let mut shown = None;
        let mut watch = |folder: &Path| {
            if let Some(attempt) = attempt_in(folder).filter(|attempt| Some(attempt) != shown.as_ref()) {
                program.say(&format!("trying {} on {}", attempt.name, attempt.target));
                shown = Some(attempt);
            }
        };
        let run = program.run("trials", Libraries::Recording, settings, limit, &mut watch)?;
        let keys: Vec<Vec<String>> = read_all(&run.folder.join("targets"));
        gpus = keys.len();
        tried.targets =
            keys.iter().flatten().filter_map(|key| read_target(program.work.join("targets").join(key))).collect();
        tried.is_complete = run.ending == Ending::Done && tried.targets.iter().all(|it| it.status.is_complete);
        let attempt = attempt_in(&run.folder);
        let why = match run.ending {
            Ending::Failed(status) => format!("crashed ({status})"),
            Ending::OutOfTime => NO_TIME.to_owned(),
            Ending::Done => "ended the program".to_owned(),
        };
        tried.unfinished = match &attempt {
            Some(attempt) => Some((attempt.target.clone(), rejected(&attempt.name, why.clone()))),
            None if run.ending == Ending::Done => None,
            None => Some(("the program".to_owned(), rejected("other changes", why.clone()))),
        };
        let Some(attempt) = attempt.filter(|_| run.ending != Ending::OutOfTime) else { break };
        let folder = program.work.join("targets").join(&attempt.key);
        let marked =
            fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(format!("crashed {}", attempt.name)), why));
        marked.map_err(no_room)?;
    }
    startup::drop_unrepaid(&mut tried.targets, timeline, gpus);
    Ok(tried)
}

fn attempt_in(folder: &Path) -> Option<Attempt> {
    read_all(&folder.join("attempts")).into_iter().next()
}

/// The files of a folder to which each GPU's process adds its own.
fn read_all<T: DeserializeOwned>(folder: &Path) -> Vec<T> {
    let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths.iter().filter(|path| path.extension() == Some("json".as_ref())).filter_map(|path| read_json(path)).collect()
}

fn read_target(folder: PathBuf) -> Option<Target> {
    Some(Target { record: Record::read(&folder).ok()?, status: read_json(&folder.join("status.json"))?, folder })
}

fn rejected(name: &str, reason: String) -> Verdict {
    Verdict { name: name.to_owned(), reason, right: false, kept: false, before_s: None, after_s: None }
}
