//! A worker that outlives its processes: whatever a candidate does to one, the next request finds a sound one.

use std::collections::VecDeque;
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use kernsmith_core::conformance::Case;
use kernsmith_core::measure::{Terms, Turn};
use kernsmith_core::{Artefact, Candidate, Config, Failure, FailureKind, Limits, Problem, Timing};
use serde::de::DeserializeOwned;

use super::lock::DeviceLock;
use super::process::Process;
use super::protocol::Request;
use super::{Clock, Halt, Launch, Setup};

/// For work that runs no candidate: loading libraries, allocating, compiling.
const SETUP_DEADLINE: Duration = Duration::from_secs(180);
/// The waits before each retry of a failure of the surroundings.
const RETRY_WAITS: [Duration; 3] = [Duration::from_millis(20), Duration::from_millis(200), Duration::from_secs(1)];

/// What a worker found, unless the run had to stop first.
pub type Answer<T> = Result<Result<T, Failure>, Halt>;

/// Passes a [`Failure`] on as the answer.
macro_rules! succeed {
    ($answer:expr) => {
        match $answer? {
            Ok(value) => value,
            Err(failure) => return Ok(Err(failure)),
        }
    };
}

/// A supervised worker. Its process starts at the first request, and dies with the thread that made that request.
pub struct Worker {
    launch: Launch,
    setup: Setup,
    clock: Rc<Clock>,
    lock: Option<Rc<DeviceLock>>,
    process: Option<Process>,
    vendor_version: Option<String>,
    /// What the process has open and loaded.
    problem: Option<Problem>,
    candidate: Option<Candidate>,
    /// Announced and not yet loaded, to be announced again to a new process.
    ahead: VecDeque<(Problem, Config)>,
}

impl Worker {
    /// Starts nothing yet.
    pub fn new(launch: Launch, setup: Setup, clock: Rc<Clock>) -> Self {
        let lock = DeviceLock::of(&setup.device).map(Rc::new);
        let ahead = VecDeque::new();
        Self { launch, setup, clock, lock, process: None, vendor_version: None, problem: None, candidate: None, ahead }
    }

    /// Makes sure that the back end is up, and gives its vendor library's version.
    pub fn start(&mut self) -> Answer<Option<String>> {
        self.retrying(|worker| Ok(worker.ensure_started()?.map(|()| worker.vendor_version.clone())))
    }

    /// Measures the device's limits.
    pub fn limits(&mut self) -> Answer<Limits> {
        self.retrying(|worker| {
            succeed!(worker.ensure_started());
            worker.forget_problem();
            worker.ask_with_device(&Request::Limits, SETUP_DEADLINE)
        })
    }

    /// Has these built in the background, in order.
    pub fn compile_ahead(&mut self, wanted: Vec<(Problem, Config)>) -> Result<(), Halt> {
        self.ahead.extend(wanted.iter().cloned());
        if self.process.is_some() {
            // This is only a hint. Whatever is wrong shows when the candidate is loaded.
            let _: Result<(), _> = self.ask(&Request::CompileAhead(wanted), SETUP_DEADLINE)?;
        }
        Ok(())
    }

    /// Whether a configuration can be loaded without waiting for a compiler.
    pub fn is_built(&mut self, problem: &Problem, config: &Config) -> Result<bool, Halt> {
        let request = Request::IsBuilt(problem.clone(), config.clone());
        Ok(self.ensure_started()?.is_ok() && self.ask(&request, SETUP_DEADLINE)?.unwrap_or(false))
    }

    /// Allocates a problem's operands. The calls below do this themselves, but cannot tell its failure from theirs.
    pub fn open(&mut self, problem: &Problem) -> Answer<()> {
        self.retrying(|worker| worker.ensure_open(problem))
    }

    /// The ways in which the vendor library can compute a problem, its default way first.
    pub fn vendor_configs(&mut self, problem: &Problem) -> Answer<Vec<Config>> {
        self.retrying(|worker| {
            succeed!(worker.ensure_open(problem));
            worker.ask(&Request::VendorConfigs, SETUP_DEADLINE)
        })
    }

    /// Builds a candidate. The calls below do this themselves; calling it first separates the compiler's time.
    pub fn load(&mut self, problem: &Problem, candidate: &Candidate) -> Answer<()> {
        self.retrying(|worker| worker.ensure_loaded(problem, candidate))
    }

    /// Checks and times a candidate. The deadline starts once it is built and the device is free.
    pub fn evaluate(
        &mut self,
        problem: &Problem,
        candidate: &Candidate,
        terms: Terms,
        deadline: Duration,
    ) -> Answer<Timing> {
        self.run(problem, candidate, &Request::Evaluate(candidate.clone(), terms), deadline)
    }

    /// Runs every check on a candidate, and gives what serving it needs.
    pub fn verify(
        &mut self,
        problem: &Problem,
        candidate: &Candidate,
        terms: Terms,
        deadline: Duration,
    ) -> Answer<Artefact> {
        self.run(problem, candidate, &Request::Verify(candidate.clone(), terms), deadline)
    }

    /// The microseconds of one call, averaged over a turn.
    pub fn sample(&mut self, problem: &Problem, candidate: &Candidate, turn: Turn, deadline: Duration) -> Answer<f64> {
        self.run(problem, candidate, &Request::Sample(candidate.clone(), turn), deadline)
    }

    /// Runs one case of the conformance suite, and gives its last failure.
    pub fn conform(&mut self, case: &Case, deadline: Duration) -> Answer<()> {
        self.retrying(|worker| {
            succeed!(worker.ensure_started());
            for config in &case.configs {
                succeed!(worker.ensure_loaded(&case.problem, &Candidate::Generated(config.clone())));
            }
            worker.forget_problem();
            worker.ask_with_device(&Request::Conform(case.clone()), deadline)
        })
    }

    /// The id of its process, while it has one.
    pub fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(Process::id)
    }

    /// Stops the process until its next request, so that its spinning threads disturb no other worker.
    pub fn pause(&mut self) {
        if let Some(process) = &mut self.process {
            process.set_paused(true);
        }
    }

    fn run<T: DeserializeOwned>(
        &mut self,
        problem: &Problem,
        candidate: &Candidate,
        request: &Request,
        deadline: Duration,
    ) -> Answer<T> {
        self.retrying(|worker| {
            succeed!(worker.ensure_loaded(problem, candidate));
            worker.ask_with_device(request, deadline)
        })
    }

    fn retrying<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Answer<T>) -> Answer<T> {
        for wait in RETRY_WAITS {
            match attempt(self)? {
                Err(failure) if failure.kind == FailureKind::Surroundings => thread::sleep(wait),
                result => return Ok(result),
            }
        }
        attempt(self)
    }

    fn ensure_started(&mut self) -> Answer<()> {
        self.clock.check()?;
        if self.process.is_none() {
            self.process = Some(Process::spawn(&self.launch, &self.clock)?);
            let started = self.ask(&Request::Start(Box::new(self.setup.clone())), SETUP_DEADLINE)?;
            self.vendor_version = succeed!(Ok(started.inspect_err(|_| self.discard_process())));
            succeed!(self.ask::<()>(&Request::CompileAhead(self.ahead.clone().into()), SETUP_DEADLINE));
        }
        Ok(Ok(()))
    }

    fn ensure_open(&mut self, problem: &Problem) -> Answer<()> {
        succeed!(self.ensure_started());
        if self.problem.as_ref() != Some(problem) {
            self.forget_problem();
            succeed!(self.ask_with_device::<()>(&Request::Open(problem.clone()), self.build_deadline()));
            self.problem = Some(problem.clone());
        }
        Ok(Ok(()))
    }

    fn ensure_loaded(&mut self, problem: &Problem, candidate: &Candidate) -> Answer<()> {
        succeed!(self.ensure_open(problem));
        if self.candidate.as_ref() != Some(candidate) {
            self.candidate = None;
            let place = self.ahead.iter().position(|it| (&it.0, &it.1) == (problem, candidate.config()));
            if let Some(place) = place {
                self.ahead.remove(place);
            }
            succeed!(self.ask::<()>(&Request::Load(candidate.clone()), self.build_deadline()));
            self.candidate = Some(candidate.clone());
        }
        Ok(Ok(()))
    }

    fn ask_with_device<T: DeserializeOwned>(&mut self, request: &Request, deadline: Duration) -> Answer<T> {
        let lock = self.lock.clone();
        let _turn = lock.as_deref().map(|lock| lock.take(&self.clock)).transpose()?;
        self.ask(request, deadline)
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &Request, deadline: Duration) -> Answer<T> {
        use FailureKind::{Crash, Hang, Overrun, Surroundings};
        let answer = self.process.as_mut().expect("the worker is started").ask(request, deadline, &self.clock);
        // An overrun may have gone past the guard bands, into anything.
        if matches!(answer, Err(_) | Ok(Err(Failure { kind: Crash | Hang | Overrun | Surroundings, .. }))) {
            self.discard_process();
        }
        answer
    }

    /// A user's own build may take longer than any of ours.
    fn build_deadline(&self) -> Duration {
        self.setup.job.as_ref().map_or(SETUP_DEADLINE, |job| job.patience.max(SETUP_DEADLINE))
    }

    fn discard_process(&mut self) {
        self.process = None;
        self.forget_problem();
    }

    fn forget_problem(&mut self) {
        (self.problem, self.candidate) = (None, None);
    }
}
