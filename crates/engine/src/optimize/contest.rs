//! The last race: the whole program, plain and changed, in turns.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use kernsmith_dropin::tally::Fate;
use kernsmith_torch::{CUDA_GRAPHS, Record, Settings, Task};
use kernsmith_tune::store::Store;

use super::program::{Ending, Libraries, Program, Run};
use super::timeline::{Comparison, Timeline};
use super::trials::Tried;
use crate::tuning::{ResultRow, Results, Served, TuningError};

/// Steps differ by less than this from process to process, so one pair of runs settles a larger gain.
const CLEAR_GAIN: f64 = 1.2;
const LEAST_GAIN: f64 = 1.02;
/// A side that has won this many more rounds than the other has won the race.
const DECISIVE_LEAD: usize = 3;
/// A close race ends after the first number of rounds, or if those are short, after the second or this much time.
const MOST_ROUNDS: (usize, usize, Duration) = (5, 15, Duration::from_secs(60));
/// The changed program may need this much more memory: the larger of a share and a number of bytes.
const MORE_MEMORY: (f64, u64) = (0.1, 512 << 20);

/// What the changed program runs with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Entrant {
    changes: bool,
    cuda_graphs: bool,
    kernels: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Outcome {
    Won,
    NotFaster(f64),
    /// Its fastest round was ahead, but it won only so many rounds of so many.
    TooFewWins(usize, usize),
    Failed(ExitStatus),
    TooLarge(u64),
    /// Nothing of ours ran, so any difference is noise. It holds our warning, if there was one.
    Unused(Option<String>),
    NoTime,
}

/// The times and the memory of a race.
#[derive(Clone, Copy, Debug)]
pub struct Measured {
    pub times: Comparison,
    pub peak_bytes: Option<u64>,
}

#[derive(Default)]
pub struct Contest {
    winner: Option<Entrant>,
    /// The winner's race.
    pub measured: Option<Measured>,
    /// Why the first entrant, which had everything, did not win.
    loss: Option<Outcome>,
}

impl Contest {
    /// Races everything that won by itself, and if that loses, its parts.
    pub fn hold(program: &Program, survey: &Run, tried: &Tried, tuning: &Results) -> Result<Self, TuningError> {
        let kept = || tried.targets.iter().flat_map(|target| &target.record.changes).filter(|change| change.kept);
        let all = Entrant {
            changes: kept().next().is_some(),
            cuda_graphs: kept().any(|change| change.name == CUDA_GRAPHS),
            kernels: tuning.results.iter().any(is_win),
        };
        let mut entrants = VecDeque::from([all]);
        if all.changes && all.kernels {
            entrants.extend([Entrant { kernels: false, ..all }, Entrant { changes: false, cuda_graphs: false, ..all }]);
        }
        let mut contest = Self::default();
        while let Some(entrant) = entrants.pop_front().filter(|entrant| entrant.changes || entrant.kernels) {
            let (outcome, measured) = race(program, survey, tried, entrant)?;
            match outcome {
                Outcome::Won => return Ok(Self { winner: Some(entrant), measured, ..contest }),
                Outcome::TooLarge(_) | Outcome::Failed(_) if entrant.cuda_graphs => {
                    entrants.push_front(Entrant { cuda_graphs: false, ..entrant });
                }
                Outcome::NoTime => entrants.clear(),
                _ => {}
            }
            contest.loss.get_or_insert(outcome);
        }
        if matches!(contest.loss, Some(Outcome::Failed(_))) {
            // It may only be unable to run twice, as when it finds its own results.
            run_as_surveyed(program, survey, "plain", Libraries::None, Settings::default())?.check_plain()?;
        }
        Ok(contest)
    }

    /// Whether a larger budget could not change the outcome.
    pub fn is_decided(&self) -> bool {
        self.loss != Some(Outcome::NoTime)
    }

    /// Kernels have won races of their own, as after `tune`, so only the program's own time speaks against them.
    pub fn keeps_kernels(&self) -> bool {
        self.winner.map_or(!self.is_decided(), |winner| winner.kernels)
    }

    /// The records, with only what the winner ran with still kept.
    pub fn records(&self, tried: &Tried) -> Vec<Record> {
        let mut records: Vec<_> = tried.targets.iter().map(|target| target.record.clone()).collect();
        for change in records.iter_mut().flat_map(|record| &mut record.changes).filter(|change| change.kept) {
            change.kept = self.winner.is_some_and(|it| it.changes && (it.cuda_graphs || change.name != CUDA_GRAPHS));
            if !change.kept {
                change.right &= !matches!(self.loss, Some(Outcome::Failed(_)));
                change.reason = self.why_not();
            }
        }
        records
    }

    /// Why something that won by itself is not kept.
    pub fn why_not(&self) -> String {
        match &self.loss {
            Some(Outcome::NotFaster(gain)) => format!("the whole program was not faster ({gain:.2}x)"),
            Some(Outcome::TooFewWins(won, rounds)) => {
                format!("the whole program was faster in only {won} of {rounds} rounds")
            }
            Some(Outcome::Unused(why)) => why.clone().unwrap_or_else(|| "the program did not use it".to_owned()),
            Some(Outcome::Failed(status)) => format!("the program failed with it ({status})"),
            Some(Outcome::TooLarge(bytes)) => {
                format!("the program needed {:.1} GiB more memory", *bytes as f64 / (1 << 30) as f64)
            }
            Some(Outcome::NoTime | Outcome::Won) | None => {
                "no time to race the whole program; raise --budget".to_owned()
            }
        }
    }
}

/// Whether a kernel beat the library that the program calls.
pub fn is_win(row: &ResultRow) -> bool {
    row.served == Some(Served::Generated) && row.vendor_and_served_us().is_some()
}

/// Runs the program for as many calls as the survey saw.
fn run_as_surveyed(
    program: &Program,
    survey: &Run,
    name: &str,
    libraries: Libraries,
    settings: Settings,
) -> Result<Run, TuningError> {
    let call_limit = survey.timeline.as_ref().and_then(|timeline| timeline.stopped_after).or(Some(u32::MAX as usize));
    let settings = Settings { task: Task::Survey, call_limit, ..settings };
    program.run(name, libraries, settings, program.time_left(), &mut |_| {})
}

fn race(
    program: &Program,
    survey: &Run,
    tried: &Tried,
    entrant: Entrant,
) -> Result<(Outcome, Option<Measured>), TuningError> {
    let timed = |name, libraries, settings| run_as_surveyed(program, survey, name, libraries, settings);
    let store = if entrant.kernels { program.store() } else { program.work.join("empty.db") };
    if !entrant.kernels {
        // The libraries warn of a missing plan file, and a warning is taken for the reason that nothing was used.
        Store::open(&store)?.publish()?;
    }
    let targets = tried.targets.iter().filter(|target| entrant.changes && target.record.applies(false));
    let settings = Settings {
        records: targets.map(|target| target.folder.clone()).collect(),
        without: if entrant.cuda_graphs { Vec::new() } else { vec![CUDA_GRAPHS.to_owned()] },
        ..Settings::default()
    };

    let mut rounds = Vec::new();
    let (mut peak_bytes, mut round_time) = (None, survey.wall);
    let start = Instant::now();
    let surveyed_s = survey.timeline.as_ref().map(Timeline::step_s);
    let is_open = |rounds: &[Comparison]| !is_settled(rounds, surveyed_s, start.elapsed());
    while survey.ending == Ending::Done && is_open(&rounds) && program.time_left() > round_time {
        program.say(&format!("racing the whole program, round {}", rounds.len() + 1));
        let changed = timed("changed", Libraries::Serving { store: &store }, settings.clone())?;
        match changed.ending {
            Ending::Done => {}
            Ending::OutOfTime => break,
            Ending::Failed(status) => {
                // The outcome is stored and passed on, so it holds none of the program's words.
                program.say(&format!("it failed, saying: {}", changed.output().lines().last().unwrap_or("nothing")));
                return Ok((Outcome::Failed(status), None));
            }
        }
        let is_served = changed.calls.keys().any(|row| matches!(row.fate, Fate::Served(_)));
        if !is_served && kernsmith_torch::applied(&changed.folder.join("calls")).is_empty() {
            return Ok((Outcome::Unused(changed.warning()), None));
        }
        let peak = |run: &Run| run.timeline.as_ref().and_then(|timeline| timeline.peak_bytes);
        peak_bytes = peak(&changed);
        if let Some((plain, more)) =
            peak(survey).zip(peak_bytes).map(|(plain, ours)| (plain, ours.saturating_sub(plain)))
            && more > MORE_MEMORY.1.max((MORE_MEMORY.0 * plain as f64) as u64)
        {
            return Ok((Outcome::TooLarge(more), None));
        }
        // The survey read its files cold and was recorded, and the machine may have been busier then.
        let uses_survey = rounds.is_empty() && program.time_left() < survey.wall;
        let fresh = if uses_survey { None } else { Some(timed("plain", Libraries::None, Settings::default())?) };
        let plain = fresh.as_ref().unwrap_or(survey);
        plain.check_plain()?;
        if plain.ending != Ending::Done {
            break;
        }
        round_time = plain.wall + changed.wall;
        rounds.push(match (&plain.timeline, &changed.timeline) {
            (Some(plain), Some(changed)) => plain.compare(changed),
            _ => {
                Comparison { plain_s: plain.wall.as_secs_f64(), changed_s: changed.wall.as_secs_f64(), startup_s: 0.0 }
            }
        });
    }
    let Some(times) = fastest(&rounds) else { return Ok((Outcome::NoTime, None)) };
    Ok((outcome(&rounds, times.plain_s / times.changed_s), Some(Measured { times, peak_bytes })))
}

/// `gain` is by the fastest rounds. If it is clear, it decides a race that the budget ended in a tie.
fn outcome(rounds: &[Comparison], gain: f64) -> Outcome {
    match (2 * wins(rounds)).cmp(&rounds.len()) {
        _ if gain <= LEAST_GAIN => Outcome::NotFaster(gain),
        Ordering::Greater => Outcome::Won,
        Ordering::Equal if gain > CLEAR_GAIN => Outcome::Won,
        Ordering::Equal | Ordering::Less => Outcome::TooFewWins(wins(rounds), rounds.len()),
    }
}

/// Each side's fastest round, since a disturbance only ever adds time.
fn fastest(rounds: &[Comparison]) -> Option<Comparison> {
    rounds.iter().copied().reduce(|a, b| Comparison {
        plain_s: a.plain_s.min(b.plain_s),
        changed_s: a.changed_s.min(b.changed_s),
        startup_s: a.startup_s.min(b.startup_s),
    })
}

fn wins(rounds: &[Comparison]) -> usize {
    rounds.iter().filter(|round| round.changed_s * LEAST_GAIN < round.plain_s).count()
}

/// `surveyed_s` is a step of the plain program in the survey, if it has steps.
fn is_settled(rounds: &[Comparison], surveyed_s: Option<f64>, elapsed: Duration) -> bool {
    let is_clear = rounds.iter().all(|round| round.changed_s * CLEAR_GAIN < round.plain_s);
    // A lone round may only show that its plain run was disturbed.
    let is_borne_out = rounds.first().zip(surveyed_s).is_some_and(|(it, plain_s)| it.changed_s * CLEAR_GAIN < plain_s);
    let enough_if_clear = if is_borne_out { 1 } else { 2 };
    let (won, lost) = (wins(rounds), rounds.len() - wins(rounds));
    let most_rounds = if elapsed < MOST_ROUNDS.2 { MOST_ROUNDS.1 } else { MOST_ROUNDS.0 };
    (is_clear && won >= enough_if_clear)
        || (won, lost) == (0, 2)
        || won.abs_diff(lost) >= DECISIVE_LEAD
        || rounds.len() >= most_rounds
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rounds after which a race ends, if its gains repeat and each round takes this long.
    fn length(gains: &[f64], round_s: u64) -> usize {
        let round = |&plain_s: &f64| Comparison { plain_s, changed_s: 1.0, startup_s: 0.0 };
        let rounds: Vec<_> = gains.iter().cycle().take(99).map(round).collect();
        (0..).find(|&count| is_settled(&rounds[..count], None, Duration::from_secs(round_s * count as u64))).unwrap()
    }

    #[test]
    fn one_clear_round_settles_a_race_only_if_the_survey_was_as_slow() {
        let round = [Comparison { plain_s: 1.5, changed_s: 1.0, startup_s: 0.0 }];
        assert_eq!([1.4, 1.0].map(|surveyed_s| is_settled(&round, Some(surveyed_s), Duration::ZERO)), [true, false]);
    }

    #[test]
    fn one_disturbed_round_of_two_does_not_lose_a_clear_gain() {
        let rounds = |best_s| [best_s, 3.0].map(|changed_s| Comparison { plain_s: 2.4, changed_s, startup_s: 0.0 });
        let outcomes = [1.5, 2.2, 2.4].map(|best_s| outcome(&rounds(best_s), 2.4 / best_s));
        assert_eq!(outcomes, [Outcome::Won, Outcome::TooFewWins(1, 2), Outcome::NotFaster(1.0)]);
    }

    #[test]
    fn two_disturbed_rounds_do_not_end_a_race_that_is_cheap_to_go_on_with() {
        assert_eq!([[1.5], [1.1], [1.0]].map(|gains| length(&gains, 3)), [2, 3, 2]);
        assert_eq!(length(&[1.1, 0.9, 0.9, 1.1, 1.1, 1.1, 1.1], 3), 7);
        assert_eq!((length(&[1.1, 0.9], 3), length(&[1.1, 0.9], 30)), (15, 5));
    }
}
