//! What the results of the latest trials must be, kept in device memory.

use kernsmith_core::trial::Tolerance;
use kernsmith_core::{Failure, Problem, Recent, Trial};

use super::slot::Slot;
use super::trial::Standard;
use crate::op::DeviceReference;
use crate::runtime::{Enqueue, Frame, Place, Plan, Runtime};

/// Each list has an item for each operand that is written.
pub(super) enum Expected<R: Runtime> {
    OnDevice {
        compute: Enqueue<R>,
        tolerance: Box<dyn Fn(&Trial) -> Tolerance>,
        values: Recent<Trial, Vec<R::Buffer>>,
    },
    /// By trial and slack, the least and the greatest right values. They come from these kernels, or else from the host.
    Bounds(Option<Enqueue<R>>, Recent<(Trial, f64), Vec<[R::Buffer; 2]>>),
}

/// How many buffers a trial takes for each operand that is written, and at most how many times its size each has.
pub(super) fn extent(problem: &Problem, is_on_device: bool) -> (f64, f64) {
    let sizes = problem.operands().into_iter().filter(|operand| operand.is_written).map(|it| it.element.unit_bytes());
    let ratio = problem.dtype().accumulator().bytes() as f64 / sizes.min().unwrap_or(1) as f64;
    if is_on_device { (1.0, ratio) } else { (2.0, 1.0) }
}

impl<R: Runtime> Expected<R> {
    pub fn new(
        runtime: &R,
        reference: Option<DeviceReference>,
        bounds: Option<Plan>,
        kept_trials: usize,
    ) -> Result<Self, Failure> {
        let Some(DeviceReference { plan, tolerance }) = reference else {
            return Ok(Self::Bounds(bounds.map(|plan| plan.build(runtime)).transpose()?, Recent::new(kept_trials)));
        };
        Ok(Self::OnDevice { compute: plan.build(runtime)?, tolerance, values: Recent::new(kept_trials) })
    }

    /// Does what needs the trial's inputs, which the slots hold until a candidate runs.
    pub fn prepare(&mut self, runtime: &R, problem: &Problem, slots: &[Slot<R>], trial: &Trial) -> Result<(), Failure> {
        let Self::OnDevice { compute, values, .. } = self else { return Ok(()) };
        let (element_bytes, scalars) = (problem.dtype().accumulator().bytes(), trial.scalars(problem));
        let written = || slots.iter().filter(|slot| slot.operand.is_written);
        let compute = || {
            let twins = written().map(|slot| slot.twin(runtime, element_bytes)).collect::<Result<Vec<_>, _>>()?;
            let results =
                twins.iter().zip(written()).map(|(buffer, slot)| Place { buffer, first: slot.lead, element_bytes });
            let operands = slots.iter().map(|slot| slot.place(0)).chain(results).collect();
            compute(runtime, &Frame { operands, scratch: None, scalars: &scalars, is_timed: false })?;
            Ok(twins)
        };
        values.select(trial, compute).map(drop)
    }

    /// The standard of each operand that is written, in the trial that was prepared last.
    pub fn standards(
        &mut self,
        runtime: &R,
        problem: &Problem,
        slots: &[Slot<R>],
        (trial, slack): (Trial, f64),
    ) -> Result<Vec<Standard<'_, R::Buffer>>, Failure> {
        match self {
            Self::OnDevice { tolerance, values, .. } => {
                let (Tolerance { absolute, relative }, dtype) = (tolerance(&trial).times(slack), problem.dtype());
                let (_, buffers) = values.latest().expect("a trial is prepared before it is compared");
                Ok(buffers.iter().map(|values| Standard::Reference { values, dtype, absolute, relative }).collect())
            }
            Self::Bounds(compute, bounds) => {
                let bounds = bounds.select(&(trial, slack), || match compute {
                    Some(compute) => {
                        bounds_on_device(runtime, compute, slots, &[trial.scalars(problem), vec![slack]].concat())
                    }
                    None => upload(runtime, problem, slots, &trial, slack),
                })?;
                Ok(bounds.iter().map(Standard::Bounds).collect())
            }
        }
    }
}

/// The bounds that kernels find from the inputs in the slots, which the candidate has left as they were.
fn bounds_on_device<R: Runtime>(
    runtime: &R,
    compute: &Enqueue<R>,
    slots: &[Slot<R>],
    scalars: &[f64],
) -> Result<Vec<[R::Buffer; 2]>, Failure> {
    let written = || slots.iter().filter(|slot| slot.operand.is_written);
    let twin = |slot: &Slot<R>| slot.twin(runtime, slot.operand.element.unit_bytes());
    let bounds = written().map(|slot| Ok([twin(slot)?, twin(slot)?])).collect::<Result<Vec<_>, Failure>>()?;
    let ends =
        written().zip(&bounds).flat_map(|(slot, ends)| ends.each_ref().map(|buffer| Place { buffer, ..slot.place(0) }));
    let operands = slots.iter().map(|slot| slot.place(0)).chain(ends).collect();
    compute(runtime, &Frame { operands, scratch: None, scalars, is_timed: false })?;
    Ok(bounds)
}

/// The bounds of the host's reference, which draws the same inputs.
fn upload<R: Runtime>(
    runtime: &R,
    problem: &Problem,
    slots: &[Slot<R>],
    trial: &Trial,
    slack: f64,
) -> Result<Vec<[R::Buffer; 2]>, Failure> {
    let copy = |slot: &Slot<R>, mut bytes: Vec<u8>| {
        slot.operand.poison_gaps(&mut bytes, slot.poison);
        let size = slot.operand.element.unit_bytes();
        let buffer = slot.twin(runtime, size)?;
        if !bytes.is_empty() {
            runtime.write(&buffer, slot.lead * size, &bytes)?;
        }
        Ok(buffer)
    };
    let written = slots.iter().filter(|slot| slot.operand.is_written).zip(trial.bounds(&**problem, slack)?);
    written.map(|(slot, bounds)| Ok([copy(slot, bounds.low)?, copy(slot, bounds.high)?])).collect()
}
