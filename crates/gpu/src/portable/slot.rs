//! One operand's place in device memory, and the kernels that fill and check it.

use std::rc::Rc;

use kernsmith_core::problem::{Element, Operand};
use kernsmith_core::trial::Pattern;
use kernsmith_core::{DType, Failure, FailureKind, Gemm, Layout, host};

use super::{Capacity, Grid, Language, Runtime, Source, Value};

/// The band of poison on either side of an operand or of scratch memory.
pub(super) const GUARD_BYTES: usize = 2048;
/// Both are NaN in every type. They differ, so that a stray store shows even if its value came from an input's padding.
pub(super) const INPUT_POISON: u32 = 0x7FF9_7FF9;
pub(super) const OUTPUT_POISON: u32 = 0xFFF5_FFF5;
/// The elements that each work-item of these kernels covers.
const EACH: usize = 32;

/// What the checking kernels found, laid out as in `trial.cl`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Verdict {
    pub wrong: Option<Sighting>,
    pub overrun: Option<Sighting>,
    pub digest: u64,
}

/// How many elements failed a check, and where one of them is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sighting {
    pub count: u32,
    pub position: usize,
}

pub(crate) fn trial_source(language: Language, element: Element, threads: usize) -> String {
    let dtype = if let Element::Float(dtype) = element { dtype } else { DType::F32 };
    let mut source = Source::new(language, dtype);
    source.element("element", element).switch("IS_INDEX", element == Element::Index, "");
    source.define("BITS", ["ushort", "uint", "ulong"][element.bytes() / 4], "");
    source.define("DIGITS", dtype.accumulator().digits(), "").define("THREADS", threads, "");
    source.define("EACH", EACH, "").file(include_str!("../../kernels/portable/trial.cl"));
    source.finish()
}

/// The kernels of `trial.cl` for one type of element.
pub(super) struct TrialKernels<R: Runtime> {
    program: Rc<R::Program>,
    threads: usize,
}

impl<R: Runtime> TrialKernels<R> {
    pub fn new(runtime: &R, element: Element) -> Result<Self, Failure> {
        let threads = Capacity::plain_threads(runtime.capacity().max_threads);
        Ok(Self { program: runtime.build(&trial_source(R::LANGUAGE, element, threads))?, threads })
    }

    /// Every caller passes a kernel's own types, and a range that lies within the buffers.
    fn launch(&self, runtime: &R, kernel: &str, count: usize, args: &[Value<R::Buffer>]) -> Result<(), Failure> {
        let grid = Grid { groups: count.div_ceil(self.threads * EACH), threads: self.threads };
        // SAFETY: see above; the callers are all in this file.
        unsafe { runtime.launch(&self.program, kernel, grid, args) }
    }

    /// Poisons the first `bytes` of a buffer.
    pub fn poison(&self, runtime: &R, buffer: &R::Buffer, bytes: usize, bits: u32) -> Result<(), Failure> {
        let words = bytes / 4;
        self.launch(runtime, "poison", words, &[Value::Buffer(buffer), Value::size(words), Value::U32(bits)])
    }

    /// Whether the guard band that starts at this byte still holds an input's poison.
    pub fn is_guard_intact(runtime: &R, buffer: &R::Buffer, start: usize) -> Result<bool, Failure> {
        let mut band = [0; GUARD_BYTES];
        runtime.read(buffer, start, &mut band)?;
        Ok(band.as_chunks().0.iter().all(|&word| u32::from_ne_bytes(word) == INPUT_POISON))
    }
}

/// Copies of one operand, each between guard bands. The first is verified; all are timed in turn.
pub(super) struct Slot<R: Runtime> {
    pub operand: Operand,
    pub buffer: R::Buffer,
    pub kernels: TrialKernels<R>,
    /// From a copy's start to its first element, in elements.
    pub lead: usize,
    pub copy_bytes: usize,
}

impl<R: Runtime> Slot<R> {
    /// The size of one copy with its guard bands. It is a float, since a problem may be too big to count.
    pub fn bytes_of_copy(operand: &Operand) -> f64 {
        let guards = (2 * GUARD_BYTES + Gemm::FULL_ALIGN) as f64;
        ((operand.layout.span() as f64 * operand.element.bytes() as f64 + guards) / 256.0).ceil() * 256.0
    }

    /// An `align` under the full one is met exactly, so that a kernel which assumes more fails.
    pub fn new(runtime: &R, operand: Operand, align: usize, copies: usize) -> Result<Self, Failure> {
        let (size, copy_bytes) = (operand.element.bytes(), Self::bytes_of_copy(&operand) as usize);
        Ok(Self {
            buffer: runtime.allocate(copies * copy_bytes)?,
            kernels: TrialKernels::new(runtime, operand.element)?,
            lead: (GUARD_BYTES + align.max(size) % Gemm::FULL_ALIGN) / size,
            copy_bytes,
            operand,
        })
    }

    fn copy_elements(&self) -> usize {
        self.copy_bytes / self.operand.element.bytes()
    }

    /// The offset of a copy's first element.
    pub fn first(&self, copy: usize) -> usize {
        copy * self.copy_elements() + self.lead
    }

    /// Writes the first copy of this operand, or a buffer laid out like it: the pattern if any, and poison elsewhere.
    pub fn fill(&self, runtime: &R, buffer: &R::Buffer, pattern: Option<Pattern>) -> Result<(), Failure> {
        let poison = if self.operand.is_written { OUTPUT_POISON } else { INPUT_POISON };
        self.kernels.poison(runtime, buffer, self.copy_bytes, poison)?;
        pattern.map_or(Ok(()), |pattern| self.draw(runtime, buffer, self.lead, self.operand.layout, pattern))
    }

    /// Writes a pattern over the whole of the first few copies.
    pub fn flood(&self, runtime: &R, copies: usize, pattern: Pattern) -> Result<(), Failure> {
        let length = copies * self.copy_elements();
        self.draw(runtime, &self.buffer, 0, Layout { lines: 1, length, ld: length, batch: 1, stride: 0 }, pattern)
    }

    fn draw(&self, runtime: &R, buffer: &R::Buffer, first: usize, at: Layout, pattern: Pattern) -> Result<(), Failure> {
        let count = if at.stride == 0 { at.batch.min(1) } else { at.batch } * at.lines * at.length;
        let mut args = vec![Value::Buffer(buffer)];
        args.extend([first, count, at.length, at.lines, at.ld, at.stride].map(Value::size));
        args.extend([Value::U64(pattern.key), Value::U32(pattern.integers.into()), Value::U32(pattern.share)]);
        self.kernels.launch(runtime, "fill", count, &args)
    }

    /// Checks the first copy against its bounds, and returns a hash of its bits.
    pub fn compare(&self, runtime: &R, [low, high]: &[R::Buffer; 2], words: &mut R::Buffer) -> Result<u64, Failure> {
        runtime.write(words, 0, &[0; Verdict::BYTES])?;
        let (count, poison) = (self.copy_elements(), u64::from(OUTPUT_POISON) * 0x1_0000_0001);
        let mut args = Vec::from([&self.buffer, low, high].map(Value::Buffer));
        args.extend([Value::size(count), Value::U64(poison), Value::Buffer(words)]);
        self.kernels.launch(runtime, "compare", count, &args)?;

        let verdict = Verdict::read(runtime, words)?;
        let name = |position: usize| format!("{}[{}]", self.operand.name, position as i64 - self.lead as i64);
        if let Some(Sighting { count, position }) = verdict.overrun {
            let detail = format!("{count} places outside the result were written, such as {}", name(position));
            return Err(FailureKind::Overrun.because(detail));
        }
        if let Some(Sighting { count, position }) = verdict.wrong {
            let [found, low, high] = [&self.buffer, low, high].map(|buffer| self.peek(runtime, buffer, position));
            let detail = format!("{} is {}, and should be from {} to {}", name(position), found?, low?, high?);
            return Err(FailureKind::Wrong.because(format!("{detail}; {count} elements are wrong")));
        }
        Ok(verdict.digest)
    }

    fn peek(&self, runtime: &R, buffer: &R::Buffer, position: usize) -> Result<f64, Failure> {
        let (mut bytes, size) = ([0; 8], self.operand.element.bytes());
        runtime.read(buffer, position * size, &mut bytes[..size])?;
        Ok(match self.operand.element {
            Element::Float(dtype) => host::decode(dtype, &bytes[..size])[0],
            Element::Index => u64::from_ne_bytes(bytes) as f64,
        })
    }
}

impl Verdict {
    pub const BYTES: usize = 32;

    fn read<R: Runtime>(runtime: &R, buffer: &R::Buffer) -> Result<Self, Failure> {
        let mut bytes = [0; Self::BYTES];
        runtime.read(buffer, 0, &mut bytes)?;
        let word = |index: usize| u32::from_ne_bytes(bytes.as_chunks().0[index]);
        let pair = |index: usize| u64::from(word(index)) | u64::from(word(index + 1)) << 32;
        let sighting =
            |index| (word(index) > 0).then(|| Sighting { count: word(index), position: pair(index + 1) as usize });
        Ok(Self { wrong: sighting(0), overrun: sighting(3), digest: pair(6) })
    }
}
