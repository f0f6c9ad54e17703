//! One job, from its session to its row.

use std::time::Duration;

use kernsmith_core::plan::DeviceKey;
use kernsmith_core::{Config, Timing, Vendor};
use kernsmith_tune::session::{self, Assignment, Baseline, Finding, Pruning, Session, Testbed};
use kernsmith_tune::store::{Store, Winner};
use kernsmith_tune::worker::JobSetup;
use tempfile::TempDir;

use super::warm_start::{WarmStart, hot_function};
use super::{JobReport, Placed};
use crate::programs::Program;
use crate::tuning::{Effort, Event, Observer, Origin, ResultRow, Target, TuningError};

/// The most runs of a program that one request makes, each under the job's own timeout.
const RUNS_PER_REQUEST: u32 = 8;

impl Placed<'_> {
    pub(super) fn tune(
        &self,
        store: &Store,
        target: &Target,
        effort: &Effort,
        budget: Duration,
        observer: &Observer,
    ) -> Result<ResultRow, TuningError> {
        let (_scratch, testbed) = self.testbed(target, Some(budget), observer)?;
        let mut session = Session::new(testbed, store, observer)?.with_budget(budget, effort);
        let (mut assignment, key) = (self.assignment.clone(), DeviceKey::of(&self.device));
        let is_finished =
            |winner: Winner| !effort.retune && winner.is_finished(effort.budget, 1, effort.max_evaluations);
        let function =
            (!store.winner(&key, &assignment.problem)?.is_some_and(is_finished)).then(|| hot_function(&self.job));
        let warm_start = function.as_ref().filter(|_| !effort.cold_start);
        let warm_start = warm_start.map(|it| WarmStart::find(&self.job, it.as_ref(), store, &key)).transpose()?;
        assignment.suggestions.extend(assignment.space.default_config().cloned());
        assignment.suggestions.extend(warm_start.iter().flat_map(|it| &it.seeds).map(|seed| seed.config.clone()));

        let (finding, pruning) = session.tune_job(assignment)?;
        if let Some(function) = function.filter(|_| finding.result.is_ok()) {
            let (name, problem) = (self.job.name().to_owned(), Some(self.job.problem()));
            Program { name, problem, functions: function.into_iter().collect(), ..Program::default() }.save(store)?;
        }
        Ok(self.row(&finding, Origin::Tuned, pruning, warm_start))
    }

    /// Races the stored winner, or else the default, against the baselines.
    pub(super) fn bench(&self, store: &Store, target: &Target, observer: &Observer) -> Result<ResultRow, TuningError> {
        let (_scratch, testbed) = self.testbed(target, None, observer)?;
        let Assignment { problem, space, restricted, .. } = &self.assignment;
        let stored = store.winner(&DeviceKey::of(&self.device), problem)?.map(|winner| winner.config);
        let stored = stored.filter(|it| space.contains(it) || (!restricted && self.job.baselines().contains(it)));
        let origin = if stored.is_some() { Origin::Tuned } else { Origin::Default };
        let assignment = Assignment { suggestions: Vec::from_iter(stored), ..self.assignment.clone() };
        let finding = Session::new(testbed, store, observer)?.bench(vec![assignment])?.remove(0);
        Ok(self.row(&finding, origin, None, None))
    }

    /// Announces the job. The folder must outlive the session, whose worker writes in it.
    fn testbed(
        &self,
        target: &Target,
        budget: Option<Duration>,
        observer: &Observer,
    ) -> Result<(TempDir, Testbed), TuningError> {
        let job = &self.job;
        let name = |config: &Config| match job.space().contains(config) {
            true => "the default".to_owned(),
            false => job.flags(config).join(" "),
        };
        let vendors: Vec<_> = job.baselines().iter().map(|it| Vendor { name: name(it), path: "".into() }).collect();
        (observer.on_event)(Event::Started { device: &self.device, vendors: &vendors, problems: 1, budget });

        let scratch = tempfile::tempdir()
            .map_err(|error| TuningError::Failed(format!("cannot make a scratch folder: {error}")))?;
        let patience = RUNS_PER_REQUEST * job.timeout();
        let baseline = |config| Baseline { name: job.tunes_flags().then(|| name(&config)), config };
        let testbed = Testbed::new(target.launch(), self.device.clone(), Vec::new());
        let job = session::Job {
            setup: JobSetup { path: self.input.path.clone(), scratch: scratch.path().to_owned(), patience },
            deadline: if job.tunes_flags() { patience + testbed.patience } else { job.timeout() },
            baselines: job.baselines().into_iter().map(baseline).collect(),
            tunes_flags: job.tunes_flags(),
        };
        Ok((scratch, Testbed { job: Some(job), ..testbed }))
    }

    fn row(
        &self,
        finding: &Finding,
        origin: Origin,
        pruning: Option<Pruning>,
        warm_start: Option<WarmStart>,
    ) -> ResultRow {
        let (job, winner) = (&self.job, finding.result.as_ref().ok());
        let beats_default = |winner: &Winner| {
            winner.untuned_us.is_none_or(|time_us| winner.timing.beats(&Timing { time_us, ..winner.timing }))
        };
        let report = JobReport {
            name: job.name().to_owned(),
            objective: job.objective(),
            flags: winner.map(|winner| job.flags(&winner.config)).unwrap_or_default(),
            real_gain: winner.is_some_and(|winner| winner.beats_vendors() && beats_default(winner)),
            pruning,
            warm_start,
        };
        ResultRow { job: Some(report), ..ResultRow::new(&job.problem().into(), Some(&self.device), finding, origin) }
    }
}
