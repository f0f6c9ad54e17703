//! A run on one device: tuning within a budget, timing without a search, or racing stored winners again.

mod cross_validation;
mod drift;
mod edge_checks;
mod event;
mod job;
mod level;
mod pruning;
mod race;
mod rounds;
mod schedule;
mod survey;
mod task;
mod training;
mod trials;
mod vendors;
mod workers;

use std::rc::Rc;
use std::time::Duration;

use kernsmith_core::measure::Care;
use kernsmith_core::plan::DeviceKey;
use kernsmith_core::{Config, Device, DeviceKind, Failure, Limits, Problem, Space, Vendor};

pub use event::{Event, Observer, Stage};
pub use job::{Baseline, Job};
pub use level::LevelSummary;
pub use pruning::Pruning;

use crate::store::{Store, StoreError, Winner};
use crate::worker::{Clock, Halt, Launch};
use task::Task;
use workers::Workers;

/// Where candidates run, and against whom.
#[derive(Clone, Debug)]
pub struct Testbed {
    /// How a worker is started.
    pub launch: Launch,
    /// The device.
    pub device: Device,
    /// The libraries to race.
    pub vendors: Vec<Vendor>,
    /// How many of those, from the last, race only the problems whose stored winners have raced them.
    pub optional_vendors: usize,
    /// A user's job, whose code runs in place of our kernels.
    pub job: Option<Job>,
    /// How long any candidate may take before it counts as hung. Large problems get longer.
    pub patience: Duration,
}

impl Testbed {
    /// A testbed with the usual patience.
    pub fn new(launch: Launch, device: Device, vendors: Vec<Vendor>) -> Self {
        // On a GPU, a first check also compiles the reference kernels.
        let patience = Duration::from_secs(if device.id.kind() == DeviceKind::Cpu { 4 } else { 12 });
        Self { launch, device, vendors, optional_vendors: 0, job: None, patience }
    }

    /// The libraries that race every problem.
    fn required_vendors(&self) -> &[Vendor] {
        &self.vendors[..self.vendors.len() - self.optional_vendors]
    }
}

/// One distinct problem to work on.
#[derive(Clone)]
pub struct Assignment {
    /// In canonical form.
    pub problem: Problem,
    /// The configurations allowed.
    pub space: Space,
    /// Whether `space` is only a part of the problem's whole space.
    pub restricted: bool,
    /// How often the workload calls it.
    pub calls: f64,
    /// How long all those calls took in the program, if they were timed.
    pub recorded_us: Option<f64>,
    /// The testbed's libraries that it needs no verdict against. They race only if its stored winner has raced them.
    pub spared: Vec<Vendor>,
    /// Configurations to try before the space's own starts, best first. [`Session::bench`] times the first.
    pub suggestions: Vec<Config>,
}

impl Assignment {
    /// A problem that is called once, with its whole space.
    pub fn new(problem: Problem, space: Space) -> Self {
        Self {
            problem,
            space,
            restricted: false,
            calls: 1.0,
            recorded_us: None,
            spared: Vec::new(),
            suggestions: Vec::new(),
        }
    }
}

/// How hard to search.
#[derive(Clone, Debug, Default)]
pub struct Effort {
    /// The time that the user named for the whole command. A search that finished under a smaller one goes on.
    pub budget: Option<Duration>,
    /// Whether to search afresh, whatever is stored.
    pub retune: bool,
    /// The most configurations to try for one problem.
    pub max_evaluations: Option<usize>,
    /// Whether kernels may compete whose bits differ from run to run.
    pub allow_unrepeatable: bool,
    /// Whether a job's search ignores the winners of similar programs.
    pub cold_start: bool,
    /// Seeds the searches.
    pub seed: u64,
}

/// Why a problem has no winner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// It cannot be computed, or every candidate failed.
    Failed(Failure),
    /// There was no time for it.
    OutOfBudget(String),
    /// The user stopped the run first.
    Interrupted,
    /// It lies so near to a tuned problem of a large workload that it is left to the predictor.
    Predicted,
}

impl Shortfall {
    /// A problem that the budget did not reach.
    pub fn out_of_budget() -> Self {
        Self::OutOfBudget("the budget ran out first; run again to go on".to_owned())
    }
}

impl From<Shortfall> for Finding {
    fn from(shortfall: Shortfall) -> Self {
        Self { result: Err(shortfall), reused: false, floor_us: None, failures: Vec::new() }
    }
}

/// What became of one assignment.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The winner of its last race.
    pub result: Result<Winner, Shortfall>,
    /// Whether that race is from an earlier run.
    pub reused: bool,
    /// The least time that the device could take, if its limits are known.
    pub floor_us: Option<f64>,
    /// The candidates of our own that failed in this run.
    pub failures: Vec<(Config, Failure)>,
}

/// Why a session could not go on.
#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// No worker runs. A run that is cancelled or out of time ends with its findings, and not with this.
    #[error(transparent)]
    Halt(#[from] Halt),
}

/// A run on one device. Workers start when they are first needed, and end with it.
pub struct Session<'a> {
    store: &'a Store,
    observer: &'a Observer<'a>,
    testbed: Testbed,
    key: DeviceKey,
    clock: Rc<Clock>,
    workers: Workers,
    limits: Option<Limits>,
    /// How often the limits have been measured.
    limit_measurements: usize,
    effort: Effort,
    /// Its share of the time; zero if it does not search.
    budget: Duration,
    /// Whether measurements and winners are stored.
    recording: bool,
    /// What one race should cost, if calls are short enough to leave a choice.
    race_allowance: Duration,
    /// Less than full for a suite's problems, which matter only for what they teach.
    care: Care,
}

impl<'a> Session<'a> {
    /// Starts the clock.
    pub fn new(testbed: Testbed, store: &'a Store, observer: &'a Observer<'a>) -> Result<Self, SessionError> {
        let key = DeviceKey::of(&testbed.device);
        let clock = Rc::new(Clock::start(observer.cancel.clone()));
        Ok(Self {
            store,
            observer,
            workers: Workers::new(&testbed, &clock),
            // Nobody knows a job's arithmetic, so it has no floor.
            limits: store.limits(&key)?.filter(|_| testbed.job.is_none()),
            testbed,
            limit_measurements: 0,
            key,
            clock,
            effort: Effort::default(),
            budget: Duration::ZERO,
            recording: true,
            race_allowance: race::FULL_ALLOWANCE,
            care: Care::Full,
        })
    }

    /// Gives it a budget to search in.
    #[must_use]
    pub fn with_budget(self, budget: Duration, effort: &Effort) -> Self {
        Self { budget, effort: effort.clone(), ..self }
    }

    /// Searches, races, verifies and stores. Work that an earlier run finished is reused, and the rest resumed.
    ///
    /// The caller [publishes](Store::publish) the plan.
    pub fn tune(&mut self, assignments: Vec<Assignment>) -> Result<Vec<Finding>, SessionError> {
        let problems = assignments.len();
        let tasks =
            assignments.into_iter().map(|assignment| self.resume(assignment, problems)).collect::<Result<_, _>>()?;
        self.run_tasks(tasks, |session, tasks| {
            session.survey(tasks)?;
            unless_out_of_time(session.search(tasks))?;
            session.mark_finished(tasks)
        })
    }

    /// Races each assignment's first suggestion, or else its default, against the vendors. No result is stored.
    pub fn bench(&mut self, assignments: Vec<Assignment>) -> Result<Vec<Finding>, SessionError> {
        self.recording = false;
        self.effort.allow_unrepeatable = true;
        let tasks = assignments.into_iter().map(|assignment| self.task(assignment)).collect();
        self.run_tasks(tasks, Self::race_each)
    }

    /// Verifies and races stored winners again, beside the best other stored configurations, without a search.
    ///
    /// A winner that fails is replaced by the next that passes, or else retired.
    pub fn check(&mut self, assignments: Vec<Assignment>) -> Result<Vec<Finding>, SessionError> {
        let tasks = assignments.into_iter().map(|assignment| self.recall(assignment)).collect::<Result<_, _>>()?;
        self.run_tasks(tasks, Self::race_each)
    }

    fn run_tasks(
        &mut self,
        mut tasks: Vec<Task>,
        work: impl FnOnce(&mut Self, &mut [Task]) -> Result<(), SessionError>,
    ) -> Result<Vec<Finding>, SessionError> {
        tasks.iter_mut().for_each(|task| task.refuse_if_impossible(&self.testbed.device));
        let ended = work(self, &mut tasks);
        self.clock.cut_off_at(None);
        let unreached = match ended {
            Err(SessionError::Halt(Halt::Cancelled)) => Shortfall::Interrupted,
            Ok(()) | Err(SessionError::Halt(Halt::OutOfTime)) => Shortfall::out_of_budget(),
            Err(error) => return Err(error),
        };
        let finding = |task: Task| Finding {
            floor_us: self.limits.as_ref().and_then(|limits| limits.floor_us(&task.problem)),
            reused: task.winner.is_some() && !task.has_raced,
            result: task.winner.ok_or_else(|| task.shortfall.unwrap_or_else(|| unreached.clone())),
            failures: task.failures,
        };
        Ok(tasks.into_iter().map(finding).collect())
    }

    fn floor_us(&self, problem: &Problem) -> f64 {
        self.limits.as_ref().and_then(|limits| limits.floor_us(problem)).unwrap_or(0.0)
    }

    fn remaining(&self) -> Duration {
        self.budget.saturating_sub(self.clock.elapsed())
    }

    fn tell(&self, event: Event<'_>) {
        (self.observer.on_event)(event);
    }
}

/// Work that the clock cut off has ended well enough.
fn unless_out_of_time(ended: Result<(), SessionError>) -> Result<(), SessionError> {
    if matches!(ended, Err(SessionError::Halt(Halt::OutOfTime))) { Ok(()) } else { ended }
}
