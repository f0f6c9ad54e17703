//! Fills, runs, compares and times whatever can be queued: our kernels and vendors' calls alike.

use kernsmith_core::{DType, Digest, Failure, FailureKind, Problem, Trial};

use super::expected::Expected;
use super::slot::{GUARD_BYTES, INPUT_POISON, Slot, TrialKernels, Verdict};
use super::{Call, Runtime};

/// The search alternates between the exact trial and the random one.
const KEPT_TRIALS: usize = 2;
const MAX_COPIES: f64 = 8192.0;

/// Where an array starts.
pub(crate) struct Place<'a, Buffer> {
    pub buffer: &'a Buffer,
    /// The offset of its lowest element: in elements, or for scratch memory in bytes.
    pub first: usize,
}

/// The arguments of one call.
pub(crate) struct Frame<'a, Buffer> {
    pub operands: Vec<Place<'a, Buffer>>,
    pub scratch: Place<'a, Buffer>,
    pub scalars: &'a [f64],
    pub dtype: DType,
    /// Whether only its time matters, and its results will not be read.
    pub is_timed: bool,
}

/// Queues one call.
pub(crate) type Enqueue<R> = Box<dyn Fn(&R, &Frame<<R as Runtime>::Buffer>) -> Result<(), Failure>>;

struct Selected<R: Runtime> {
    enqueue: Enqueue<R>,
    scratch_bytes: usize,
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

/// One problem's private operands on a device.
pub(crate) struct Harness<R: Runtime> {
    problem: Problem,
    slots: Vec<Slot<R>>,
    copies: usize,
    /// The copy that the next timed call uses; `None` until the copies have been filled.
    next_copy: Option<usize>,
    contents: Contents,
    scratch: R::Buffer,
    scratch_capacity: usize,
    verdict: R::Buffer,
    /// The most recently used is the last.
    expected: Vec<Expected<R>>,
    kept_trials: usize,
    selected: Option<Selected<R>>,
}

impl<R: Runtime> Harness<R> {
    pub fn open(runtime: &R, problem: &Problem) -> Result<Self, Failure> {
        let (capacity, operands) = (runtime.capacity(), problem.operands());
        let sizes = || operands.iter().map(|operand| (operand, Slot::<R>::bytes_of_copy(operand)));
        let copy: f64 = sizes().map(|(_, bytes)| bytes).sum();
        let bounds: f64 = sizes().filter(|(operand, _)| operand.is_written).map(|(_, bytes)| 2.0 * bytes).sum();
        let largest = sizes().map(|(_, bytes)| bytes).fold(0.0, f64::max);
        for (needed, room, what) in
            [(copy + bounds, capacity.memory_bytes, "in all"), (largest, capacity.buffer_bytes, "in one buffer")]
        {
            if needed > room {
                let (needed, room) = (needed / 1e9, room / 1e9);
                let detail = format!("verifying it takes {needed:.1} GB {what}, and the device allows {room:.1} GB");
                return Err(FailureKind::TooBig.because(detail));
            }
        }
        let room = (capacity.memory_bytes / 4.0 / copy).min(capacity.buffer_bytes / largest);
        let copies =
            (capacity.rotation_bytes / problem.bytes().max(1.0)).ceil().min(room).clamp(1.0, MAX_COPIES) as usize;
        let is_roomy = copy + KEPT_TRIALS as f64 * bounds < capacity.memory_bytes / 2.0;
        let slots = operands.into_iter().map(|operand| Slot::new(runtime, operand, problem.align(), copies));
        Ok(Self {
            problem: problem.clone(),
            slots: slots.collect::<Result<_, _>>()?,
            copies,
            next_copy: None,
            contents: Contents::Nothing,
            scratch: runtime.allocate(2 * GUARD_BYTES)?,
            scratch_capacity: 0,
            verdict: runtime.allocate(Verdict::BYTES)?,
            expected: Vec::new(),
            kept_trials: if is_roomy { KEPT_TRIALS } else { 1 },
            selected: None,
        })
    }

    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// Forgets the selected call, so that a failure to load the next cannot leave it in that one's place.
    pub fn deselect(&mut self) {
        self.selected = None;
    }

    /// Compiles and selects one of our calls.
    pub fn load(&mut self, runtime: &R, call: Call) -> Result<(), Failure> {
        let scratch_bytes = call.scratch_bytes;
        self.select(runtime, call.build(runtime)?, scratch_bytes)
    }

    pub fn select(&mut self, runtime: &R, enqueue: Enqueue<R>, scratch_bytes: usize) -> Result<(), Failure> {
        let scratch_bytes = scratch_bytes.next_multiple_of(4);
        if scratch_bytes > self.scratch_capacity {
            self.scratch = runtime.allocate(scratch_bytes + 2 * GUARD_BYTES)?;
            self.scratch_capacity = scratch_bytes;
        }
        self.selected = Some(Selected { enqueue, scratch_bytes });
        Ok(())
    }

    fn selected(&self) -> Result<&Selected<R>, Failure> {
        self.selected.as_ref().ok_or_else(|| FailureKind::Unsupported.because("no candidate is loaded"))
    }

    pub fn scratch_bytes(&self) -> Result<usize, Failure> {
        Ok(self.selected()?.scratch_bytes)
    }

    fn trial(&self) -> Result<Trial, Failure> {
        match self.contents {
            Contents::Trial(trial) => Ok(trial),
            _ => Err(FailureKind::Wrong.because("no trial was filled")),
        }
    }

    /// The first copy of the operands.
    pub fn frame<'a>(&'a self, scalars: &'a [f64]) -> Frame<'a, R::Buffer> {
        self.frame_of(0, scalars)
    }

    fn frame_of<'a>(&'a self, copy: usize, scalars: &'a [f64]) -> Frame<'a, R::Buffer> {
        Frame {
            operands: self.slots.iter().map(|slot| Place { buffer: &slot.buffer, first: slot.first(copy) }).collect(),
            scratch: Place { buffer: &self.scratch, first: GUARD_BYTES },
            scalars,
            dtype: self.problem.dtype(),
            is_timed: self.contents == Contents::Timing,
        }
    }

    pub fn fill(&mut self, runtime: &R, trial: &Trial) -> Result<(), Failure> {
        self.contents = Contents::Trial(*trial);
        for (index, slot) in self.slots.iter().enumerate() {
            slot.fill(runtime, &slot.buffer, trial.pattern(&self.problem, index, &slot.operand))?;
        }
        self.slots[0].kernels.poison(runtime, &self.scratch, self.scratch_bytes()? + 2 * GUARD_BYTES, INPUT_POISON)
    }

    pub fn run(&self, runtime: &R) -> Result<(), Failure> {
        (self.selected()?.enqueue)(runtime, &self.frame(&self.trial()?.scalars(&self.problem)))?;
        runtime.finish()
    }

    pub fn compare(&mut self, runtime: &R, slack: f64) -> Result<Digest, Failure> {
        for start in [0, GUARD_BYTES + self.scratch_bytes()?] {
            if !TrialKernels::is_guard_intact(runtime, &self.scratch, start)? {
                return Err(FailureKind::Overrun.because("memory beside the scratch was written"));
            }
        }
        let trial = self.trial()?;
        let expected = match self.expected.iter().position(|known| (known.trial, known.slack) == (trial, slack)) {
            Some(index) => self.expected.remove(index),
            None => {
                self.expected.drain(..self.expected.len().saturating_sub(self.kept_trials - 1));
                Expected::new(runtime, &self.problem, &self.slots, trial, slack)?
            }
        };
        let mut written = self.slots.iter().filter(|slot| slot.operand.is_written).zip(&expected.bounds);
        let digest = written.try_fold(0u64, |digest, (slot, bounds)| {
            Ok(digest.rotate_left(1) ^ slot.compare(runtime, bounds, &mut self.verdict)?)
        });
        self.expected.push(expected);
        digest.map(Digest)
    }

    pub fn time(&mut self, runtime: &R, calls: usize) -> Result<f64, Failure> {
        let trial = Trial::timing(&self.problem);
        if self.contents != Contents::Timing {
            let stale = if self.next_copy.is_none() { self.copies } else { 1 };
            for (index, slot) in self.slots.iter().enumerate() {
                if let Some(pattern) = trial.pattern(&self.problem, index, &slot.operand) {
                    slot.flood(runtime, stale, pattern)?;
                }
            }
            self.contents = Contents::Timing;
        }
        let (calls, first) = (calls.max(1), self.next_copy.unwrap_or(0));
        self.next_copy = Some((first + calls) % self.copies);
        let (enqueue, scalars) = (&self.selected()?.enqueue, trial.scalars(&self.problem));
        let mut batch = || {
            (first..first + calls).try_for_each(|call| enqueue(runtime, &self.frame_of(call % self.copies, &scalars)))
        };
        Ok(runtime.time(&mut batch)? / calls as f64)
    }
}
