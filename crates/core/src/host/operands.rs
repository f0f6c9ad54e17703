//! One problem's private operands, and the check of what a candidate did to them.

use std::thread;

use half::{bf16, f16};

use super::{Buffer, Poison, encode};
use crate::problem::{Fill, Operand};
use crate::trial::Bounds;
use crate::{DType, Digest, Element, Failure, FailureKind, Problem, Trial};

/// The search alternates between the exact trial and the random one.
const KEPT_TRIALS: usize = 2;
/// The elements that are worth a thread.
const GRAIN: usize = 1 << 20;
/// The elements that are drawn and encoded together.
const RUN: usize = 4096;

/// A trial's operands as bytes, and what is known of its answer.
struct Prepared {
    trial: Trial,
    images: Vec<Vec<u8>>,
    /// With their slack. Computed at the first comparison, since a fill for timing needs none.
    bounds: Option<(f64, Vec<Bounds>)>,
}

/// A problem's operands, each between guard bands.
pub struct Operands {
    problem: Problem,
    arrays: Vec<(Operand, Buffer)>,
    /// The filled trial is the last.
    prepared: Vec<Prepared>,
}

impl Operands {
    /// About the most memory that verifying takes: the arrays, an image and two bounds for each trial, and the
    /// reference's own copy in f64 unless it is a formula's.
    pub fn bytes_needed(problem: &Problem) -> f64 {
        let working = if problem.fused().is_some() { 0.0 } else { size_of::<f64>() as f64 };
        let bytes = |operand: &Operand| {
            let copies = 1 + KEPT_TRIALS * if operand.is_written { 3 } else { 1 };
            copies as f64 * operand.bytes() as f64 + working * operand.layout.span() as f64
        };
        problem.operands().iter().map(bytes).sum()
    }

    /// Allocates operands that hold poison.
    pub fn new(problem: &Problem) -> Result<Self, Failure> {
        let allocate = |(index, operand): (usize, Operand)| {
            let align = problem.align().max(operand.element.unit_bytes());
            Buffer::new(operand.bytes(), align, Poison::new(operand.element, index)).map(|buffer| (operand, buffer))
        };
        let arrays = problem.operands().into_iter().enumerate().map(allocate).collect::<Result<_, _>>()?;
        Ok(Self { problem: problem.clone(), arrays, prepared: Vec::new() })
    }

    /// The problem.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// The trial that was last filled.
    pub fn trial(&self) -> Option<Trial> {
        self.prepared.last().map(|prepared| prepared.trial)
    }

    /// The operands' addresses, which hold until the next call of another method.
    pub fn pointers(&mut self) -> Vec<*mut u8> {
        self.arrays.iter_mut().map(|(_, buffer)| buffer.as_mut_ptr()).collect()
    }

    /// Writes a trial's inputs, and poison everywhere else.
    pub fn fill(&mut self, trial: &Trial) {
        let prepared = match self.prepared.iter().position(|prepared| prepared.trial == *trial) {
            Some(index) => self.prepared.remove(index),
            None => {
                self.prepared.drain(..self.prepared.len().saturating_sub(KEPT_TRIALS - 1));
                let images = self.arrays.iter().enumerate().map(|(index, (operand, _))| {
                    let made = self.problem.input(trial, index);
                    made.map_or_else(|| image(trial, index, operand), |values| image_of(&values, index, operand))
                });
                Prepared { trial: *trial, images: images.collect(), bounds: None }
            }
        };
        self.arrays.iter_mut().zip(&prepared.images).for_each(|((_, buffer), image)| buffer.write(image));
        self.prepared.push(prepared);
    }

    /// Checks every result against the filled trial's reference, and that nothing else was written.
    pub fn compare(&mut self, slack: f64) -> Result<Digest, Failure> {
        let Some(Prepared { trial, images, bounds }) = self.prepared.last_mut() else {
            return Err(FailureKind::Wrong.because("no trial was filled"));
        };
        for ((operand, buffer), image) in self.arrays.iter().zip(images) {
            check_untouched(operand, buffer, image)?;
        }
        let (_, bounds) = match bounds {
            Some(known) if known.0 == slack => known,
            _ => bounds.insert((slack, trial.bounds(&*self.problem, slack)?)),
        };
        let mut outputs = self.arrays.iter().enumerate().filter(|(_, (operand, _))| operand.is_written).zip(bounds);
        let digest = outputs.try_fold(0, |digest, ((index, (operand, buffer)), bounds)| {
            let check = Check { operand, poison: Poison::new(operand.element, index), found: buffer.bytes(), bounds };
            match operand.element.dtype() {
                Some(DType::F16) => check.run(digest, |bytes| f16::from_ne_bytes(bytes).into()),
                Some(DType::Bf16) => check.run(digest, |bytes| bf16::from_ne_bytes(bytes).into()),
                Some(DType::F32) => check.run(digest, |bytes| f32::from_ne_bytes(bytes).into()),
                Some(DType::F64) => check.run(digest, f64::from_ne_bytes),
                None if operand.element == Element::I32 => check.run(digest, |bytes| i32::from_ne_bytes(bytes).into()),
                None => check.run(digest, |bytes| u64::from_ne_bytes(bytes) as f64),
            }
        });
        digest.map(Digest)
    }
}

/// An operand's bytes before the call.
fn image(trial: &Trial, index: usize, operand: &Operand) -> Vec<u8> {
    if let Fill::Given(bytes) = &operand.fill {
        return bytes.to_vec();
    }
    let (mut bytes, poison) = (vec![0; operand.bytes()], Poison::new(operand.element, index));
    let Some(pattern) = trial.pattern(index, operand) else {
        poison.fill(&mut bytes);
        return bytes;
    };
    let Some(dtype) = operand.element.dtype() else {
        bytes.iter_mut().enumerate().for_each(|(offset, byte)| *byte = pattern.byte(offset));
        operand.poison_gaps(&mut bytes, poison);
        return bytes;
    };
    let draw = |first: usize, piece: &mut [u8]| {
        for (start, run) in (first..).step_by(RUN).zip(piece.chunks_mut(RUN * dtype.bytes())) {
            let values: Vec<_> =
                (start..start + run.len() / dtype.bytes()).map(|at| pattern.stored(at, dtype)).collect();
            run.copy_from_slice(&encode(dtype, &values));
        }
    };
    let each = operand.layout.span().div_ceil(thread::available_parallelism().map_or(1, usize::from)).max(GRAIN);
    thread::scope(|scope| {
        let mut pieces = bytes.chunks_mut(each * dtype.bytes());
        let own = pieces.next();
        (1..).zip(pieces).for_each(|(index, piece)| drop(scope.spawn(move || draw(index * each, piece))));
        own.into_iter().for_each(|piece| draw(0, piece));
    });
    operand.poison_gaps(&mut bytes, poison);
    bytes
}

/// The bytes of an operand whose elements its operation has made.
fn image_of(values: &[f64], index: usize, operand: &Operand) -> Vec<u8> {
    let mut bytes = vec![0; operand.bytes()];
    Poison::new(operand.element, index).fill(&mut bytes);
    for (start, line) in operand.layout.line_starts().zip(values.chunks(operand.layout.length.max(1))) {
        let integers = || line.iter().flat_map(|&value| (value as u64).to_ne_bytes()).collect();
        let line = operand.element.dtype().map_or_else(integers, |dtype| encode(dtype, line));
        bytes[start * operand.element.unit_bytes()..][..line.len()].copy_from_slice(&line);
    }
    bytes
}

/// Checks an operand's guard bands, and all of it that is no result.
fn check_untouched(operand: &Operand, buffer: &Buffer, image: &[u8]) -> Result<(), Failure> {
    let (name, found, size) = (&operand.name, buffer.bytes(), operand.element.unit_bytes());
    buffer.check_guards(name)?;
    let mut written = (!operand.is_written && found != image).then(|| name.clone());
    if operand.is_written {
        operand.layout.for_each_gap(|gap| {
            let bytes = gap.start * size..gap.end * size;
            if found[bytes.clone()] != image[bytes] {
                written.get_or_insert_with(|| format!("the padding of {name} from element {}", gap.start));
            }
        });
    }
    written.map_or(Ok(()), |what| Err(FailureKind::Overrun.because(format!("{what} was written"))))
}

struct Check<'a> {
    operand: &'a Operand,
    poison: Poison,
    found: &'a [u8],
    bounds: &'a Bounds,
}

impl Check<'_> {
    /// Checks each element against its bounds, and adds its bits to a digest.
    fn run<const N: usize>(&self, mut digest: u64, decode: impl Fn([u8; N]) -> f64) -> Result<u64, Failure> {
        let Operand { name, layout, .. } = self.operand;
        let [found, low, high] =
            [self.found, &self.bounds.low, &self.bounds.high].map(|bytes| bytes.as_chunks::<N>().0);
        for offset in layout.line_starts().flat_map(|start| start..start + layout.length) {
            let (value, least, most) = (decode(found[offset]), decode(low[offset]), decode(high[offset]));
            let may_be_nan = || least.is_nan() || (least, most) == (f64::NEG_INFINITY, f64::INFINITY);
            let is_right = match value.is_nan() {
                true => may_be_nan() && !self.poison.fills(&found[offset]),
                false => least <= value && value <= most,
            };
            if !is_right {
                let detail = format!("{name}[{offset}] is {value}, and should be from {least} to {most}");
                return Err(FailureKind::Wrong.because(detail));
            }
            // Each step is one to one, so a change in one element always changes the digest.
            digest = (digest.rotate_left(23) ^ value.to_bits()).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        }
        Ok(digest)
    }
}
