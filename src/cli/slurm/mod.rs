//! `kernsmith tune --slurm`: one task of a job array for each shard, each with a store of its own, merged at the end.

mod folder;
mod queue;

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::path::{self, Path};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use kernsmith_core::{DeviceKind, FailureKind, Problem};
use kernsmith_tune::session::{Finding, Shortfall};
use kernsmith_tune::store::Store;

use super::output::{self, counted};
use super::tune::Args;
use super::{Error, Globals, progress};
use crate::input::Row;
use crate::tuning::{Origin, ResultRow, Results};
use folder::Folder;
use queue::{Activity, Job};

/// Slurm's manual asks that it not be polled often, so the pause grows with the wait, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How many questions in a row Slurm may leave unanswered.
const MAX_SILENCES: usize = 20;

/// Runs the tasks that have no results yet, waits for them, and merges all stores into the user's.
pub fn tune(rows: &[Row], tasks: usize, args: &Args, globals: &Globals) -> Result<Results, Error> {
    let start = Instant::now();
    let distinct: HashSet<_> = rows.iter().map(|row| row.problem.canonical(DeviceKind::Cpu)).collect();
    let tasks = tasks.min(distinct.len());
    let store_path = globals.store_path()?;
    let store = Store::open(&store_path)?;
    let flags = task_flags(args, globals);
    let unwritable = |error: io::Error| Error::failed(format!("cannot write beside {}: {error}", store_path.display()));
    let folder = Folder::prepare(&store_path, rows, tasks, &flags).map_err(unwritable)?;

    let job = match folder.job() {
        Some(job) if job.activity().map_err(Error::failed)? != Activity::default() => {
            output::say(format!("Job {} is already at this work; waiting for it.", job.number()));
            Some(job)
        }
        _ => submit_missing(&folder, tasks, flags, args)?,
    };
    if let Some(job) = &job {
        folder.set_job(Some(job)).map_err(unwritable)?;
        wait_for(job, &folder, tasks)?;
        folder.set_job(None).map_err(unwritable)?;
    }

    for task in 1..=tasks {
        // A task that died has still stored all that it measured.
        if folder.file(task, "db").exists() {
            store.merge(&folder.file(task, "db"))?;
        }
    }
    store.publish()?;
    let mut results = gather(rows, &folder, tasks);
    results.results.iter_mut().for_each(|row| row.reused |= job.is_none() && row.is_ok());
    Ok(Results { elapsed_s: start.elapsed().as_secs_f64(), interrupted: is_interrupted(), ..results })
}

/// The flags of this command that each task needs.
fn task_flags(args: &Args, globals: &Globals) -> Vec<OsString> {
    let mut flags = vec![format!("--seed={}", args.seed)];
    flags.extend(args.budget.map(|budget| format!("--budget={}", budget.as_secs_f64())));
    flags.extend(args.evaluations.map(|count| format!("--evaluations={count}")));
    flags.extend(args.retune.then(|| "--retune".to_owned()));
    flags.extend(args.allow_unrepeatable.then(|| "--allow-unrepeatable".to_owned()));
    flags.extend(args.inputs.threads.map(|threads| format!("--threads={threads}")));
    flags.extend(args.inputs.fix.iter().map(|(name, value)| format!("--fix={name}={value}")));
    flags.extend(globals.device.iter().map(|device| format!("--device={device}")));
    // Tasks run in another folder.
    let anchored =
        |name: &String| path::absolute(name).ok().filter(|path| path.is_file()).map(|path| path.display().to_string());
    flags.extend(globals.vendor.iter().map(|name| format!("--vendor={}", anchored(name).as_ref().unwrap_or(name))));
    flags.into_iter().map(Into::into).collect()
}

fn submit_missing(folder: &Folder, tasks: usize, flags: Vec<OsString>, args: &Args) -> Result<Option<Job>, Error> {
    let is_complete =
        |task| folder.results(task).is_some_and(|task| task.results.iter().all(|row| row.status != "out_of_budget"));
    let mut missing: Vec<_> = (1..=tasks).filter(|&task| !is_complete(task)).collect();
    if missing.is_empty() && args.retune {
        missing.extend(1..=tasks);
    }
    if missing.is_empty() {
        return Ok(None);
    }
    for &task in &missing {
        // Most have none.
        let _ = fs::remove_file(folder.file(task, "json"));
    }
    let program = env::current_exe().map_err(|error| Error::failed(format!("cannot find this program: {error}")))?;
    let script = [folder.path.join("task.sh").into(), tasks.to_string().into(), program.into(), "tune".into()];
    let job = Job::submit(&folder.path, &missing, &args.sbatch, &[&script[..], &flags].concat())?;
    output::say(format!(
        "Job {}: {} of {tasks}, with logs in {}",
        job.number(),
        counted(missing.len(), "task"),
        folder.path.display()
    ));
    Ok(Some(job))
}

/// Waits until the job has left the queue. Ctrl-C cancels it.
fn wait_for(job: &Job, folder: &Folder, tasks: usize) -> Result<(), Error> {
    let start = Instant::now();
    let (mut shown, mut silences, mut is_cancelled) = (None, 0, false);
    loop {
        if is_interrupted() && !is_cancelled {
            job.cancel().map_err(Error::failed)?;
            is_cancelled = true;
        }
        match job.activity() {
            Ok(activity) if activity == Activity::default() => return Ok(()),
            Ok(activity) => {
                if shown.replace(activity) != Some(activity) {
                    let finished = (1..=tasks).filter(|&task| folder.file(task, "json").exists()).count();
                    output::say(format!(
                        "{finished} of {tasks} finished, {} running, {} waiting",
                        activity.running, activity.waiting
                    ));
                }
                silences = 0;
            }
            Err(why) if silences == MAX_SILENCES => {
                return Err(Error::failed(format!(
                    "{why}; job {} goes on, and the same command waits for it",
                    job.number()
                )));
            }
            Err(_) => silences += 1,
        }
        let pause = if is_cancelled { Duration::ZERO } else { (start.elapsed() / 10).min(LONGEST_PAUSE) };
        let next = Instant::now() + pause.max(Duration::from_secs(1));
        while Instant::now() < next && is_interrupted() == is_cancelled {
            thread::sleep(Duration::from_millis(50));
        }
    }
}

fn is_interrupted() -> bool {
    progress::cancel_on_signal().load(Ordering::Relaxed)
}

/// The tasks' results in the order of the input, naming each task that has none.
fn gather(rows: &[Row], folder: &Folder, tasks: usize) -> Results {
    let mut gathered = Results::default();
    let mut found: HashMap<Problem, VecDeque<ResultRow>> = HashMap::new();
    for task in 1..=tasks {
        let Some(finished) = folder.results(task) else {
            output::say(format!(
                "error: task {task} {}; the same command runs it again",
                fate(&folder.file(task, "log"))
            ));
            continue;
        };
        gathered.devices.extend(finished.devices);
        finished.results.into_iter().for_each(|row| found.entry(row.problem.clone()).or_default().push_back(row));
    }
    gathered.devices.dedup();

    let unfinished = Shortfall::Failed(FailureKind::Surroundings.because(""));
    let unfinished = Finding { result: Err(unfinished), reused: false, floor_us: None, failures: Vec::new() };
    for row in rows {
        gathered.results.push(match found.get_mut(&row.problem).and_then(VecDeque::pop_front) {
            Some(result) => ResultRow { class: row.class.clone(), calls: row.calls, ..result },
            None => ResultRow {
                status: "task_died".to_owned(),
                detail: None,
                ..ResultRow::new(row, None, &unfinished, Origin::Tuned)
            },
        });
    }
    // A task with several kinds of device has several results for a row.
    gathered.results.extend(rows.iter().filter_map(|row| found.remove(&row.problem)).flatten());
    gathered
}

fn fate(log: &Path) -> String {
    match fs::read(log) {
        Ok(text) => {
            let text = String::from_utf8_lossy(&text);
            format!("died or was cancelled ({} ends with {:?})", log.display(), text.lines().last().unwrap_or_default())
        }
        Err(_) => {
            "left no log, so it was cancelled while waiting, or its node cannot see the store's folder".to_owned()
        }
    }
}
