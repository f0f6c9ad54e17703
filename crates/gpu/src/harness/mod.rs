//! Fills, runs, compares and times whatever can be queued: our kernels and vendors' calls alike, for any operation.

mod backend;
mod expected;
mod scratch;
mod slot;
#[cfg(test)]
pub(crate) mod tests;
mod trial;

use std::cell::RefCell;

pub(crate) use backend::GpuBackend;
use expected::Expected;
use kernsmith_core::problem::Operand;
use kernsmith_core::{Candidate, Digest, Failure, FailureKind, Problem, Recent, Trial};
use scratch::Scratch;
use slot::Slot;
use trial::Verdict;

use crate::op;
use crate::runtime::{Batch, Capacity, Enqueue, Frame, Language, Plan, Runtime, Source};

/// The search alternates between the exact trial and the random one.
const KEPT_TRIALS: usize = 2;
/// Enough for a race.
const KEPT_CANDIDATES: usize = 12;
const MAX_COPIES: f64 = 8192.0;

/// A candidate that is ready to run. Its recording is dropped before the kernels that it names.
pub(crate) struct Loaded<R: Runtime> {
    recording: RefCell<Option<R::Recording>>,
    enqueue: Enqueue<R>,
    scratch_bytes: usize,
}

impl<R: Runtime> Loaded<R> {
    pub fn new(enqueue: Enqueue<R>, scratch_bytes: usize) -> Self {
        Self { recording: RefCell::new(None), enqueue, scratch_bytes }
    }

    pub fn of_plan(runtime: &R, plan: Plan) -> Result<Self, Failure> {
        let scratch_bytes = plan.scratch_bytes;
        plan.build(runtime).map(|enqueue| Self::new(enqueue, scratch_bytes))
    }
}

/// What the operands hold.
#[derive(Clone, Copy, PartialEq)]
enum Contents {
    Nothing,
    /// The first copy holds this trial.
    Trial(Trial),
    /// Every copy holds random data.
    Timing,
}

/// One problem's private operands on a device. Fields are dropped in order: recordings before the memory that they use.
pub(crate) struct Harness<R: Runtime> {
    candidates: Recent<Candidate, Loaded<R>>,
    /// Whether the latest candidate is the one that was last asked for, which it is not if that failed to load.
    is_selected: bool,
    problem: Problem,
    slots: Vec<Slot<R>>,
    copies: usize,
    is_slow_to_capture: bool,
    /// The copy that the next timed call uses; `None` until the copies have been filled.
    next_copy: Option<usize>,
    contents: Contents,
    /// A hash of each input, as the trial was filled.
    input_digests: Vec<u64>,
    scratch: Scratch<R>,
    verdicts: R::Buffer,
    expected: Expected<R>,
}

/// The sources of the kernels that fill and check a problem.
pub(crate) fn own_sources(language: Language, capacity: &Capacity, problem: &Problem) -> Vec<Source> {
    let mut elements: Vec<_> = problem.operands().iter().map(|operand| operand.element).collect();
    elements.dedup();
    let trials = elements.into_iter().map(|element| trial::source(language, capacity, element));
    let reference = op::of(problem).and_then(|op| {
        op.device_reference(language, capacity).map(|it| it.plan).or_else(|| op.device_bounds(language))
    });
    trials.chain(reference.into_iter().flat_map(|plan| plan.sources)).collect()
}

/// How many copies of a problem's operands there is room for, and how many trials' results of this [`expected::extent`].
fn share_out<R: Runtime>(
    capacity: Capacity,
    operands: &[Operand],
    wanted_copies: f64,
    (buffers, ratio): (f64, f64),
) -> Result<(usize, usize), Failure> {
    let sizes = || operands.iter().map(Slot::<R>::bytes_of_copy);
    let results = || operands.iter().filter(|operand| operand.is_written).map(Slot::<R>::bytes_of_copy);
    let (copy, expected) = (sizes().sum::<f64>(), buffers * ratio * results().sum::<f64>());
    let (largest, largest_expected) = (sizes().fold(0.0, f64::max), ratio * results().fold(0.0, f64::max));
    let buffer_bytes = capacity.buffer_bytes - 2.0 * ratio * R::GUARD_BYTES as f64;
    for (needed, room, what) in [
        (copy + expected, capacity.memory_bytes, "in all"),
        (largest.max(largest_expected), buffer_bytes, "in one buffer"),
    ] {
        if needed > room {
            let (needed, room) = (needed / 1e9, room / 1e9);
            let detail = format!("verifying it takes {needed:.1} GB {what}, and the device allows {room:.1} GB");
            return Err(FailureKind::TooBig.because(detail));
        }
    }
    let room = (capacity.memory_bytes / 4.0 / copy).min(buffer_bytes / largest);
    let copies = wanted_copies.min(room).clamp(1.0, MAX_COPIES).floor();
    let is_roomy = copies * copy + KEPT_TRIALS as f64 * expected <= capacity.ample_bytes;
    Ok((copies as usize, if is_roomy { KEPT_TRIALS } else { 1 }))
}

impl<R: Runtime> Harness<R> {
    /// Takes the place of the last problem's harness, whose memory may be needed.
    pub fn open(runtime: &R, problem: &Problem, last: Option<Self>) -> Result<Self, Failure> {
        let scratch = last.map(|last| last.scratch).filter(Scratch::is_worth_keeping);
        let op =
            op::of(problem).ok_or_else(|| FailureKind::Unsupported.because(format!("no GPU computes {problem}")))?;
        let (operands, capacity, is_slow_to_capture) =
            (problem.operands(), runtime.capacity(), op.is_slow_to_capture());
        let reference = op.device_reference(R::LANGUAGE, &capacity);
        let extent = expected::extent(problem, reference.is_some());
        let (copies, kept_trials) =
            share_out::<R>(capacity, &operands, runtime.copies(problem, is_slow_to_capture), extent)?;
        let slot = |(index, operand)| Slot::new(runtime, index, operand, problem.align(), copies);
        Ok(Self {
            candidates: Recent::new(KEPT_CANDIDATES),
            is_selected: false,
            problem: problem.clone(),
            slots: operands.into_iter().enumerate().map(slot).collect::<Result<_, _>>()?,
            copies,
            is_slow_to_capture,
            next_copy: None,
            contents: Contents::Nothing,
            input_digests: Vec::new(),
            scratch: scratch.map_or_else(|| Scratch::new(runtime, 0), Ok)?,
            verdicts: Verdict::allocate(runtime)?,
            expected: Expected::new(runtime, reference, op.device_bounds(R::LANGUAGE), kept_trials)?,
        })
    }

    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// Makes a candidate the one that runs. `load` is called unless it is a recent one.
    pub fn select(
        &mut self,
        runtime: &R,
        candidate: &Candidate,
        load: impl FnOnce(&Problem) -> Result<Loaded<R>, Failure>,
    ) -> Result<(), Failure> {
        self.is_selected = false;
        let scratch_bytes = self.candidates.select(candidate, || load(&self.problem))?.scratch_bytes;
        if !self.scratch.holds(scratch_bytes) {
            // The others' recordings point into the old scratch.
            self.candidates.keep_latest();
            self.scratch = Scratch::new(runtime, scratch_bytes)?;
        }
        self.is_selected = true;
        Ok(())
    }

    pub fn selected(&self) -> Result<&(Candidate, Loaded<R>), Failure> {
        let latest = self.candidates.latest().filter(|_| self.is_selected);
        latest.ok_or_else(|| FailureKind::Unsupported.because("no candidate is loaded"))
    }

    fn loaded(&self) -> Result<&Loaded<R>, Failure> {
        self.selected().map(|(_, loaded)| loaded)
    }

    fn inputs(&self) -> impl Iterator<Item = &Slot<R>> {
        self.slots.iter().filter(|slot| !slot.operand.is_written)
    }

    fn trial(&self) -> Result<Trial, Failure> {
        match self.contents {
            Contents::Trial(trial) => Ok(trial),
            _ => Err(FailureKind::Wrong.because("no trial was filled")),
        }
    }

    /// One copy of the operands. The first is the one that is checked.
    pub fn frame<'a>(&'a self, copy: usize, scalars: &'a [f64]) -> Frame<'a, R::Buffer> {
        Frame {
            operands: self.slots.iter().map(|slot| slot.place(copy)).collect(),
            scratch: Some(self.scratch.place()),
            scalars,
            is_timed: self.contents == Contents::Timing,
        }
    }

    pub fn fill(&mut self, runtime: &R, trial: &Trial) -> Result<(), Failure> {
        self.contents = Contents::Nothing;
        self.scratch.poison(runtime, &self.slots[0].kernels, self.loaded()?.scratch_bytes)?;
        self.slots.iter().try_for_each(|slot| slot.fill(runtime, trial))?;
        self.expected.prepare(runtime, &self.problem, &self.slots, trial)?;
        self.input_digests =
            self.inputs().map(|slot| slot.digest(runtime, &self.verdicts)).collect::<Result<_, _>>()?;
        self.contents = Contents::Trial(*trial);
        Ok(())
    }

    pub fn run(&self, runtime: &R) -> Result<(), Failure> {
        (self.loaded()?.enqueue)(runtime, &self.frame(0, &self.trial()?.scalars(&self.problem)))?;
        runtime.finish()
    }

    pub fn compare(&mut self, runtime: &R, slack: f64) -> Result<Digest, Failure> {
        self.scratch.check(runtime, self.loaded()?.scratch_bytes)?;
        let trial = self.trial()?;
        for (slot, &before) in self.inputs().zip(&self.input_digests) {
            if slot.digest(runtime, &self.verdicts)? != before {
                let name = &slot.operand.name;
                return Err(FailureKind::Overrun.because(format!("the input {name}, or memory beside it, was written")));
            }
        }
        let standards = self.expected.standards(runtime, &self.problem, &self.slots, (trial, slack))?;
        let mut written = self.slots.iter().filter(|slot| slot.operand.is_written).zip(&standards);
        let digest = written.try_fold(0u64, |digest, (slot, standard)| {
            Ok(digest.rotate_left(1) ^ slot.compare(runtime, standard, &self.verdicts)?)
        });
        digest.map(Digest)
    }

    pub fn time(&mut self, runtime: &R, calls: usize) -> Result<f64, Failure> {
        let trial = Trial::timing(&self.problem);
        if self.contents != Contents::Timing {
            let stale = if self.next_copy.is_none() { self.copies } else { 1 };
            self.slots.iter().try_for_each(|slot| slot.flood(runtime, stale, &trial))?;
            self.contents = Contents::Timing;
        }
        let (calls, copies, next_turn) = (calls.max(1), self.copies, self.next_copy.unwrap_or(0));
        self.next_copy = Some((next_turn + calls) % copies);
        let (loaded, scalars) = (self.loaded()?, trial.scalars(&self.problem));
        let enqueue = |turn: usize| (loaded.enqueue)(runtime, &self.frame(turn % copies, &scalars));
        let batch = Batch {
            problem: &self.problem,
            calls,
            copies,
            is_slow_to_capture: self.is_slow_to_capture,
            next_turn,
            enqueue: &enqueue,
        };
        runtime.time(batch, &mut loaded.recording.borrow_mut())
    }
}
