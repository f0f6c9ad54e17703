//! `optimize`: from a command to the changes and kernels that make it faster.
//!
//! 1. A survey runs the plain program, and finds its steps, its modules and its library calls.
//! 2. Trials run it again, and verify and race each change inside it, on its real inputs.
//! 3. The calls that remain are tuned.
//! 4. The program races itself, with and without all that.
//!
//! Everything is kept in a working folder, from which an interrupted run resumes. It reaches the user's store only after
//! the last race, since the last word is the program's time.

mod calls;
mod contest;
mod process;
mod program;
mod sentences;
mod startup;
mod summary;
mod timeline;
mod trials;

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{env, io};

use kernsmith_torch::{Cache, Record};
use kernsmith_tune::store::Store;
use kernsmith_tune::worker::Stopwatch;

pub use summary::{Change, Optimized, Part, Unit};

use self::contest::{Contest, is_win};
use self::program::{Program, Run};
use self::trials::Tried;
use crate::input::Row;
use crate::launch::Libraries;
use crate::tuning::{self, Effort, Observer, Results, Target, TuningError};

/// The budget of a run that names none. Most programs need much less.
pub const DEFAULT_BUDGET: Duration = Duration::from_secs(600);
/// A program has few problems that matter. A larger budget that the user names gives them more.
const TUNING: Duration = Duration::from_secs(20);
/// An operator's kernels are compiled for each problem, where a product's serve many.
const FOR_EACH_OPERATOR: Duration = Duration::from_secs(1);
/// Tuning that has less time than this would not finish a first race.
const SHORTEST_TUNING: Duration = Duration::from_secs(2);

/// What to optimize, and how.
pub struct Request<'a> {
    /// The program and its arguments.
    pub command: &'a [OsString],
    /// The drop-in libraries to start it with.
    pub libraries: &'a Libraries,
    /// The store, and the devices and vendors to tune for in place of the program's own.
    pub target: Target,
    /// The time for everything, in place of [`DEFAULT_BUDGET`].
    pub budget: Option<Duration>,
    /// Hears what is being done.
    pub on_progress: &'a dyn Fn(&str),
}

/// Runs the program several times, and stores what made it faster.
pub fn optimize(request: &Request, observer: &Observer) -> Result<(Optimized, Vec<Row>), TuningError> {
    let watch = Stopwatch::start();
    let budget = request.budget.unwrap_or(DEFAULT_BUDGET);
    let store_path = std::path::absolute(tuning::store_path(request.target.store.as_deref())?).map_err(no_room)?;
    Store::check_path(&store_path)?;
    let cache = Cache::open().map_err(no_room)?;
    let place = [env::current_dir().unwrap_or_default().into(), store_path.clone().into()];
    let work = cache.work(request.command.iter().chain(&place).map(|word| word.as_encoded_bytes())).map_err(no_room)?;
    let _lock = lock(&work)?;

    let program = Program { request, cache: &cache, work: &work, cancel: &observer.cancel, budget, watch };
    let outcome = search(&program, &store_path, observer);
    let interrupted = observer.cancel.load(Ordering::Relaxed);
    let (mut optimized, rows, is_finished) = match outcome {
        Err(_) if interrupted => Default::default(),
        outcome => outcome?,
    };
    if is_finished {
        // It is only a cache, and is cleared after a month in any case.
        let _ = fs::remove_dir_all(&work);
    }
    (optimized.tuning.elapsed_s, optimized.tuning.interrupted) = (watch.elapsed().as_secs_f64(), interrupted);
    Ok((optimized, rows))
}

/// Also returns whether nothing is left that a later run could go on with.
fn search(
    program: &Program,
    store_path: &Path,
    observer: &Observer,
) -> Result<(Optimized, Vec<Row>, bool), TuningError> {
    let survey = program.survey()?;
    let tried = trials::run(program, &survey)?;
    let rows = calls::worth_tuning(&survey, &tried);
    let tuning = tune(program, &survey, &tried, &rows, store_path, observer)?;

    let contest = Contest::hold(program, &survey, &tried, &tuning)?;
    let records = contest.records(&tried);
    let keeps_kernels = contest.keeps_kernels() && !tuning.results.is_empty();
    let is_finished = tried.is_complete && contest.is_decided();
    if keeps_kernels || !records.is_empty() {
        let store = Store::open(store_path)?;
        if keeps_kernels {
            store.merge(&program.store())?;
        }
        let stored = store.changes()?;
        for (record, target) in records.iter().zip(&tried.targets) {
            let was_kept = stored.iter().any(|it| it.key == record.key && Record::json_applies(&it.record, false));
            // A run that was cut short has not shown that what an earlier one kept is of no use.
            if was_kept && !is_finished {
                continue;
            } else if was_kept && !record.applies(false) {
                program.say(&format!("`run` no longer changes {}, which an earlier `optimize` had", record.target));
            }
            let code = kernsmith_torch::pack(record, &target.folder).map_err(no_room)?;
            store.save_change(&record.key, &record.to_json(), &code)?;
        }
        store.publish()?;
    }
    if !keeps_kernels && tuning.results.iter().any(|row| row.reused && is_win(row)) && store_path.exists() {
        program.say("kernels that were stored earlier are still served; `kernsmith store remove` withdraws them");
    }
    Ok((Optimized::new(&survey, &tried, &records, tuning, &contest), rows, is_finished))
}

/// Tunes into a copy of the user's store, with the time that the last race leaves.
fn tune(
    program: &Program,
    survey: &Run,
    tried: &Tried,
    rows: &[Row],
    store_path: &Path,
    observer: &Observer,
) -> Result<Results, TuningError> {
    let left = program.time_left();
    // A program with steps is raced in two runs, and one without needs more. Tuning gets a share in any case.
    let reserve = (survey.wall * if survey.timeline.is_some() { 2 } else { 4 } + tried.startup()).min(left / 2);
    // Too little for one run would go unused.
    let reserve = if reserve > survey.wall { reserve } else { Duration::ZERO };
    let operators = rows.iter().filter(|row| row.problem.is_operator()).count() as u32;
    let least = TUNING + FOR_EACH_OPERATOR * operators + calls::time_in_calls(rows).min(program.budget / 4);
    let wanted = program.request.budget.map_or(least, |budget| least.max(budget / 8));
    let budget = wanted.min(left - reserve);
    if rows.is_empty() || !program.may_tune() || budget < SHORTEST_TUNING {
        return Ok(Results::default());
    }
    program.say("tuning its library calls");
    copy_store(store_path, &program.store(), rows)?;
    let target = Target { store: Some(program.store()), ..program.request.target.clone() };
    // Whole seconds, so that a rerun finds its searches finished.
    let effort = Effort { budget: Some(Duration::from_secs(budget.as_secs())), ..Effort::default() };
    let results = tuning::tune(rows, &target, &effort, observer)?;
    program.check_cancelled().map(|()| results)
}

/// Brings the working store up to date. It is merged back whole, so it must not keep what the user has since removed.
fn copy_store(from: &Path, to: &Path, rows: &[Row]) -> Result<(), TuningError> {
    let copy = Store::open(to)?;
    for device in copy.devices()? {
        let own: HashSet<_> = rows.iter().map(|row| row.problem.canonical(device.kind)).collect();
        let others: Vec<_> = copy.problems(&device)?.into_iter().filter(|problem| !own.contains(problem)).collect();
        copy.remove_problems(&device, &others)?;
    }
    if from.exists() {
        copy.merge(from)?;
    }
    copy.remove_changes(&copy.changes()?.into_iter().map(|change| change.key).collect::<Vec<_>>())?;
    Ok(copy.publish()?)
}

fn lock(work: &Path) -> Result<File, TuningError> {
    let file = File::create(work.join("lock")).map_err(no_room)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(TuningError::Usage("this command is already being optimized".to_owned())),
        _ => Ok(file),
    }
}

fn no_room(error: io::Error) -> TuningError {
    TuningError::Failed(format!("cannot keep working files: {error}; XDG_CACHE_HOME names their folder"))
}
