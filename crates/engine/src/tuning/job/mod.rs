//! Tuning users' own kernels and compiler flags, with the session and the store of every other problem.

mod run;
mod warm_start;

use kernsmith_core::{Backend, Device, DeviceId, DeviceKind, Failure, FailureKind};
use kernsmith_program::job::{Job, Objective};
use kernsmith_tune::session::{Assignment, Pruning};
use kernsmith_tune::worker::{JobSetup, Stopwatch};
use serde::{Deserialize, Serialize};

pub use warm_start::{Seed, WarmStart};

use super::placement::pinned;
use super::{DEFAULT_BUDGET, Effort, Observer, ResultRow, Results, Target, TuningError, backends, stored};
use crate::input::{Inputs, JobInput};

/// What a job's result says beyond that of any problem.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobReport {
    /// The job's name.
    pub name: String,
    /// What the row's times hold. For `size`, they are bytes.
    pub objective: Objective,
    /// The winner, as it is given to the compiler.
    pub flags: Vec<String>,
    /// Whether it beat every baseline by more than the noise.
    pub real_gain: bool,
    /// What pruning did in this run.
    pub pruning: Option<Pruning>,
    /// Where this run's search began.
    pub warm_start: Option<WarmStart>,
}

/// A job that has been checked, with its device and the part of its space that is allowed.
struct Placed<'a> {
    input: &'a JobInput,
    job: Job,
    device: Device,
    assignment: Assignment,
}

/// Like [`super::tune`], for inputs that may hold jobs. Jobs and problems get half of the budget each.
pub fn tune(inputs: &Inputs, target: &Target, effort: &Effort, observer: &Observer) -> Result<Results, TuningError> {
    if inputs.jobs.is_empty() {
        return super::tune(&inputs.rows, target, effort, observer);
    }
    let (watch, budget) = (Stopwatch::start(), effort.budget.unwrap_or(DEFAULT_BUDGET));
    let jobs = place(inputs, target)?;
    let results = match inputs.rows.as_slice() {
        [] => Results::default(),
        rows => super::tune(rows, target, &Effort { budget: Some(budget / 2), ..effort.clone() }, observer)?,
    };
    let store = stored::open_for_tuning(target)?;
    add_jobs(results, &jobs, watch, observer, |placed, left| {
        placed.tune(&store, target, effort, watch.left_of(budget) / left as u32, observer)
    })
}

/// Like [`super::bench`], for inputs that may hold jobs. A job's stored winner, or else its default, races its
/// baselines.
pub fn bench(inputs: &Inputs, target: &Target, observer: &Observer) -> Result<Results, TuningError> {
    if inputs.jobs.is_empty() {
        return super::bench(&inputs.rows, target, observer);
    }
    let watch = Stopwatch::start();
    let jobs = place(inputs, target)?;
    let results = match inputs.rows.as_slice() {
        [] => Results::default(),
        rows => super::bench(rows, target, observer)?,
    };
    let store = stored::open_or_empty(target.store.as_deref())?;
    add_jobs(results, &jobs, watch, observer, |placed, _| placed.bench(&store, target, observer))
}

/// The worker's side of a job.
pub(super) fn backend(setup: &JobSetup, device: &Device) -> Result<Box<dyn Backend>, Failure> {
    // The parent has read the same file, so it can fail here only if it has been edited since.
    let job = Job::load(&setup.path).map_err(|error| FailureKind::Surroundings.because(error))?;
    job.into_backend(device, &setup.scratch, || match device.id.kind() {
        DeviceKind::OpenCl => kernsmith_gpu::opencl::launcher(device),
        _ => kernsmith_gpu::cuda::launcher(device),
    })
}

/// Checks everything that the user can have got wrong, and touches no store.
fn place<'a>(inputs: &'a Inputs, target: &Target) -> Result<Vec<Placed<'a>>, TuningError> {
    let place = |input: &'a JobInput| {
        let usage = |why: String| TuningError::Usage(format!("{}: {why}", input.path.display()));
        let job = Job::load(&input.path).map_err(|error| TuningError::Usage(error.to_string()))?;
        let first = match job.device_kind() {
            DeviceKind::Cpu => DeviceId::Cpu,
            DeviceKind::Cuda => DeviceId::Cuda(0),
            DeviceKind::OpenCl => DeviceId::OpenCl(0),
        };
        let named = target.devices.iter().copied().find(|id| id.kind() == first.kind());
        if named.is_none() && !target.devices.is_empty() && inputs.rows.is_empty() && inputs.jobs.len() == 1 {
            return Err(usage(format!("this job runs on a device such as {first}, not on {}", target.devices[0])));
        }
        let device =
            backends::device(named.or(Some(first)), target.threads).map_err(|error| usage(error.to_string()))?;
        let space = pinned(job.space(), &target.fixes).map_err(usage)?;
        let assignment = Assignment { restricted: !target.fixes.is_empty(), ..Assignment::new(job.problem(), space) };
        Ok(Placed { input, job, device, assignment })
    };
    inputs.jobs.iter().map(place).collect()
}

/// Puts each job's row where its file was among the inputs. `run` is told how many jobs are left, with this one.
fn add_jobs(
    mut results: Results,
    jobs: &[Placed],
    watch: Stopwatch,
    observer: &Observer,
    run: impl Fn(&Placed, usize) -> Result<ResultRow, TuningError>,
) -> Result<Results, TuningError> {
    for (done, placed) in jobs.iter().enumerate() {
        let place = (placed.input.rows_before + done).min(results.results.len());
        results.results.insert(place, run(placed, jobs.len() - done)?);
        if results.devices.iter().all(|known| known.id != placed.device.id) {
            results.devices.push((&placed.device).into());
        }
    }
    Ok(Results { elapsed_s: watch.elapsed().as_secs_f64(), interrupted: observer.is_cancelled(), ..results })
}
