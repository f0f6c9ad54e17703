//! One operand's place in device memory.

use kernsmith_core::host::Poison;
use kernsmith_core::problem::{Fill, Operand};
use kernsmith_core::{Element, FULL_ALIGN, Failure, FailureKind, Layout, Trial, host};

use super::trial::{Sighting, Standard, TrialKernels};
use crate::runtime::{Place, Runtime};

/// Copies of one operand. The first lies between guard bands, and is verified; all are timed in turn.
pub(super) struct Slot<R: Runtime> {
    pub operand: Operand,
    pub buffer: R::Buffer,
    pub kernels: TrialKernels<R>,
    /// What is in its guard bands and gaps.
    pub poison: Poison,
    /// Its number among the operands.
    index: usize,
    /// From the buffer's start to the first copy, in elements.
    pub lead: usize,
    /// From one of the later copies to the next, in elements.
    pitch: usize,
}

impl<R: Runtime> Slot<R> {
    /// The size of one copy. It is a float, since a problem may be too big to count.
    pub fn bytes_of_copy(operand: &Operand) -> f64 {
        let bytes = operand.bytes() as f64 + FULL_ALIGN as f64;
        (bytes / 256.0).ceil() * 256.0
    }

    /// An `align` under the full one is met exactly, so that a kernel which assumes more fails.
    pub fn new(runtime: &R, index: usize, operand: Operand, align: usize, copies: usize) -> Result<Self, Failure> {
        let (size, copy_bytes) = (operand.element.unit_bytes(), Self::bytes_of_copy(&operand) as usize);
        Ok(Self {
            buffer: runtime.allocate(2 * R::GUARD_BYTES + copies * copy_bytes)?,
            kernels: TrialKernels::new(runtime, operand.element)?,
            lead: (R::GUARD_BYTES + align.max(size) % FULL_ALIGN) / size,
            pitch: copy_bytes / size,
            poison: Poison::new(operand.element, index),
            index,
            operand,
        })
    }

    fn guard_elements(&self) -> usize {
        R::GUARD_BYTES / self.operand.element.unit_bytes()
    }

    /// The elements of the first few copies, with the guard bands.
    pub fn elements(&self, copies: usize) -> usize {
        2 * self.guard_elements() + copies * self.pitch
    }

    /// Where a copy starts.
    pub fn place(&self, copy: usize) -> Place<'_, R::Buffer> {
        let first = self.lead + copy * self.pitch + if copy > 0 { self.guard_elements() } else { 0 };
        Place { buffer: &self.buffer, first, element_bytes: self.operand.element.unit_bytes() }
    }

    /// Writes the first copy: what the trial puts in it, and poison elsewhere.
    pub fn fill(&self, runtime: &R, trial: &Trial) -> Result<(), Failure> {
        let Self { operand, buffer, kernels, lead, poison, index, .. } = self;
        kernels.poison(runtime, buffer, self.elements(1) * operand.element.unit_bytes(), *poison)?;
        match trial.pattern(*index, operand) {
            Some(pattern) => kernels.draw(runtime, buffer, *lead, operand.layout, pattern),
            None => self.write_given(runtime, 1),
        }
    }

    /// Writes a trial's values over the whole of the first few copies.
    pub fn flood(&self, runtime: &R, copies: usize, trial: &Trial) -> Result<(), Failure> {
        let length = self.elements(copies);
        let whole = Layout { lines: 1, length, ld: length, batch: 1, stride: 0 };
        match trial.pattern(self.index, &self.operand) {
            Some(pattern) => self.kernels.draw(runtime, &self.buffer, 0, whole, pattern),
            None => self.write_given(runtime, copies),
        }
    }

    fn write_given(&self, runtime: &R, copies: usize) -> Result<(), Failure> {
        let Fill::Given(bytes) = &self.operand.fill else { return Ok(()) };
        for copy in 0..copies {
            let Place { first, element_bytes, .. } = self.place(copy);
            runtime.write(&self.buffer, first * element_bytes, bytes)?;
        }
        Ok(())
    }

    /// Poisoned memory that is laid out like the first copy, with elements of this size.
    pub fn twin(&self, runtime: &R, element_bytes: usize) -> Result<R::Buffer, Failure> {
        let bytes = self.elements(1) * element_bytes;
        let buffer = runtime.allocate(bytes)?;
        self.kernels.poison(runtime, &buffer, bytes, self.poison).map(|()| buffer)
    }

    /// A hash of the first copy and its guard bands.
    pub fn digest(&self, runtime: &R, room: &R::Buffer) -> Result<u64, Failure> {
        self.kernels.digest(runtime, &self.buffer, self.elements(1), room)
    }

    /// Checks the first copy, and returns a hash of its bits.
    pub fn compare(&self, runtime: &R, standard: &Standard<R::Buffer>, room: &R::Buffer) -> Result<u64, Failure> {
        let verdict = self.kernels.judge(runtime, (&self.buffer, self.elements(1), self.poison), standard, room)?;
        let name = |position: usize| format!("{}[{}]", self.operand.name, position as i64 - self.lead as i64);
        if let Some(Sighting { count, position }) = verdict.overrun {
            let detail = format!("{count} places outside the result were written, first {}", name(position));
            return Err(FailureKind::Overrun.because(detail));
        }
        let Some(Sighting { count, position }) = verdict.wrong else { return Ok(verdict.digest) };
        let own = |buffer| peek(runtime, buffer, self.operand.element, position);
        let wanted = match *standard {
            Standard::Bounds([low, high]) => format!("from {} to {}", own(low)?, own(high)?),
            Standard::Reference { values, .. } if self.operand.element == Element::I32 => own(values)?.to_string(),
            Standard::Reference { values, dtype, .. } => {
                peek(runtime, values, Element::Float(dtype.accumulator()), position)?.to_string()
            }
        };
        let first = format!("{} is {}, and should be {wanted}", name(position), own(&self.buffer)?);
        Err(FailureKind::Wrong.because(format!("{first}; {count} elements are wrong")))
    }
}

fn peek<R: Runtime>(runtime: &R, buffer: &R::Buffer, element: Element, position: usize) -> Result<f64, Failure> {
    let bytes = runtime.read(buffer, position * element.unit_bytes(), element.unit_bytes())?;
    Ok(match element {
        Element::Float(dtype) => host::decode(dtype, &bytes)[0],
        Element::I32 => i32::from_ne_bytes(bytes.as_chunks().0[0]).into(),
        _ => u64::from_ne_bytes(bytes.as_chunks().0[0]) as f64,
    })
}
