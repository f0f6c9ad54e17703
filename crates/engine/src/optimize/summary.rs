//! What `optimize` found, as users see it. These structs are its JSON.

use kernsmith_torch::{FUSED_STEP, Record, Verdict};
use serde::Serialize;

use super::calls;
use super::contest::{Contest, is_win};
use super::program::{Ending, Run};
use super::trials::Tried;
use crate::tuning::{ResultRow, Results};

const KERNELS: &str = "tuned kernels";

/// The outcome. What was not measured is `None`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Optimized {
    /// What the times are of.
    pub unit: Unit,
    /// The plain program's time.
    pub plain_s: Option<f64>,
    /// Its time under `run`, which is the same if nothing was kept.
    pub optimized_s: Option<f64>,
    /// The one over the other.
    pub speedup: Option<f64>,
    /// What `run` adds before the steps are at full speed.
    pub startup_s: Option<f64>,
    /// How many steps win that back.
    pub steps_to_repay: Option<u64>,
    /// The most GPU memory that PyTorch held in the plain program.
    pub plain_peak_bytes: Option<u64>,
    /// The same under `run`.
    pub optimized_peak_bytes: Option<u64>,
    /// All that was tried.
    pub changes: Vec<Change>,
    /// Where the time goes now.
    pub remaining: Vec<Part>,
    /// The tuned problems.
    #[serde(flatten)]
    pub tuning: Results,
}

/// What a program's time is measured in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// A step of its optimizer, a call of `generate`, or a call of its model.
    Step,
    /// The whole program, from start to end.
    #[default]
    Run,
}

/// One change to one target.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// Its kind.
    pub name: String,
    /// What it applies to.
    pub target: String,
    /// Whether `run` applies it.
    pub kept: bool,
    /// Its gain, or why it is not kept.
    pub reason: String,
    /// The target's time in one unit without it, timed apart from the program.
    pub before_s: Option<f64>,
    /// The same with it.
    pub after_s: Option<f64>,
}

/// A part of the optimized program's time.
#[derive(Clone, Debug, Serialize)]
pub struct Part {
    /// What takes it.
    pub what: String,
    /// Its time in one unit, timed apart from the program.
    pub seconds: f64,
}

impl Change {
    fn of(target: &str, verdict: &Verdict, calls: f64) -> Self {
        Self {
            name: verdict.name.clone(),
            target: target.to_owned(),
            kept: verdict.kept,
            reason: verdict.reason.clone(),
            before_s: verdict.before_s.map(|seconds| seconds * calls),
            after_s: verdict.after_s.map(|seconds| seconds * calls),
        }
    }

    fn untried(name: &str, target: String, reason: &str) -> Self {
        Self { name: name.to_owned(), target, kept: false, reason: reason.to_owned(), before_s: None, after_s: None }
    }

    fn of_kernels(results: &[ResultRow], contest: &Contest) -> Self {
        let won = results.iter().filter(|row| is_win(row)).count();
        let times = results.iter().filter_map(ResultRow::vendor_and_served_us);
        let sums = times.map(|(a, b)| (a / 1e6, b / 1e6)).reduce(|sum, times| (sum.0 + times.0, sum.1 + times.1));
        let kept = won > 0 && contest.keeps_kernels();
        let reason = match sums {
            Some((before, after)) if kept => format!("{:.2}x", before / after),
            None => "none could be raced against the program's library".to_owned(),
            _ if won == 0 && results.iter().any(|row| row.unconfirmed) => "the machine was too busy to tell".to_owned(),
            _ if won == 0 => "none beat the program's library".to_owned(),
            _ => contest.why_not(),
        };
        let target = format!("{won} of {} problems", results.len());
        let (before_s, after_s) = sums.unzip();
        Self { name: KERNELS.to_owned(), target, kept, reason, before_s, after_s }
    }
}

impl Optimized {
    pub(super) fn new(survey: &Run, tried: &Tried, records: &[Record], tuning: Results, contest: &Contest) -> Self {
        let timeline = survey.timeline.as_ref();
        let steps = timeline.map_or(1, |timeline| timeline.steps.max(1)) as f64;
        let targets = || records.iter().zip(tried.targets.iter().map(|target| target.status.calls / steps));
        let mut changes = Vec::new();
        for (record, calls) in targets() {
            changes.extend(record.changes.iter().map(|verdict| Change::of(&record.target, verdict, calls)));
        }
        changes.extend(tried.unfinished.iter().map(|(target, verdict)| Change::of(target, verdict, 0.0)));
        let kernels = (!tuning.results.is_empty()).then(|| Change::of_kernels(&tuning.results, contest));
        changes.extend(kernels.clone());
        let unraceable = calls::unraceable(survey).into_iter();
        changes.extend(unraceable.map(|library| Change::untried(KERNELS, library, "this library cannot be raced")));
        if survey.ending == Ending::OutOfTime || timeline.is_some_and(|timeline| timeline.is_cut_short) {
            let target = format!("what comes after {:.0} s", survey.wall.as_secs_f64());
            changes.push(Change::untried("any change", target, "no time to see it; raise --budget"));
        }

        let whole = (survey.ending == Ending::Done).then_some(survey.wall.as_secs_f64());
        let times = contest.measured.map(|measured| measured.times);
        let plain_s = times.map(|times| times.plain_s).or(timeline.map(|timeline| timeline.step_s())).or(whole);
        let is_unchanged = !changes.iter().any(|change| change.kept);
        let optimized_s = times.map(|times| times.changed_s).or(plain_s.filter(|_| is_unchanged));
        let plain_peak_bytes = timeline.and_then(|timeline| timeline.peak_bytes);
        let parts = |are_modules: bool| {
            let is_module = |record: &Record| record.changes.iter().all(|change| change.name != FUSED_STEP);
            let some = targets().filter(|(record, _)| is_module(record) == are_modules);
            some.filter_map(|(record, calls)| Some(Part::new(&record.target, record.seconds()? * calls))).collect()
        };
        Self {
            unit: if timeline.is_some() { Unit::Step } else { Unit::Run },
            plain_s,
            optimized_s,
            speedup: plain_s.zip(optimized_s).map(|(plain, optimized)| plain / optimized),
            startup_s: times.map(|times| times.startup_s).or(is_unchanged.then_some(0.0)),
            steps_to_repay: times
                .filter(|_| timeline.is_some())
                .map(|it| (it.startup_s / (it.plain_s - it.changed_s)).ceil() as u64),
            plain_peak_bytes,
            optimized_peak_bytes: contest
                .measured
                .map_or(plain_peak_bytes.filter(|_| is_unchanged), |it| it.peak_bytes),
            remaining: optimized_s
                .map_or_else(Vec::new, |total_s| remaining(parts(true), parts(false), kernels.as_ref(), total_s)),
            changes,
            tuning,
        }
    }
}

impl Part {
    fn new(what: &str, seconds: f64) -> Self {
        Self { what: what.to_owned(), seconds }
    }
}

/// The modules were timed with the vendor's kernels in them, so those are taken out of each in proportion.
fn remaining(modules: Vec<Part>, optimizers: Vec<Part>, kernels: Option<&Change>, total_s: f64) -> Vec<Part> {
    let mut parts = modules;
    if let Some(Change { before_s: Some(before_s), after_s: Some(after_s), kept, .. }) = kernels {
        let rest = 1.0 - before_s / parts.iter().map(|part| part.seconds).sum::<f64>();
        for part in &mut parts {
            *part = Part { what: format!("the rest of {}", part.what), seconds: rest * part.seconds };
        }
        parts.push(Part::new("library calls", if *kept { *after_s } else { *before_s }));
    }
    parts.extend(optimizers);
    parts.retain(|part| part.seconds > 0.0);
    let known: f64 = parts.iter().map(|part| part.seconds).sum();
    parts.extend((known > 0.0 && total_s > known).then(|| Part::new("all else", total_s - known)));
    parts.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn library_calls_are_taken_out_of_every_module_and_of_no_optimizer() {
        let untimed = Change::untried(KERNELS, String::new(), "");
        let kernels = Change { kept: true, before_s: Some(9.0), after_s: Some(4.0), ..untimed };
        let (modules, optimizers) = (vec![Part::new("A", 8.0), Part::new("B", 4.0)], vec![Part::new("SGD", 1.5)]);
        let parts = remaining(modules, optimizers, Some(&kernels), 9.0);
        assert_eq!(
            parts.iter().map(|part| format!("{} {}", part.seconds, part.what)).collect::<Vec<_>>(),
            ["4 library calls", "2 the rest of A", "1.5 SGD", "1 the rest of B", "0.5 all else"]
        );
    }
}
