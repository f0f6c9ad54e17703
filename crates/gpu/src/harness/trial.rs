//! The kernels of `trial.cl`, which poison, fill and judge device memory.

use kernsmith_core::host::Poison;
use kernsmith_core::trial::Pattern;
use kernsmith_core::{DType, Element, Failure, Layout};

use crate::runtime::{Address, Arg, Capacity, Frame, Grid, Language, Launch, Runtime, Source, SourceWriter, unsigned};

/// A work-item covers this many elements, or more if there would be over [`MAX_GROUPS`] work-groups.
const LEAST_EACH: usize = 16;
/// Enough to fill any GPU, and few enough that their verdicts are read in no time.
const MAX_GROUPS: usize = 2048;
const VERDICT_BYTES: usize = 5 * size_of::<u64>();

/// What the judging kernels found.
#[derive(Clone, Copy, Debug)]
pub(super) struct Verdict {
    pub wrong: Option<Sighting>,
    pub overrun: Option<Sighting>,
    pub digest: u64,
}

/// How many elements failed a check, and where the first is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sighting {
    pub count: u64,
    pub position: usize,
}

/// What the elements of a buffer must be. Each buffer here is laid out as that one is.
pub(super) enum Standard<'a, Buffer> {
    /// From a least to a greatest value, of the elements' own type.
    Bounds(&'a [Buffer; 2]),
    /// Close to a value of the type that `dtype` is computed in.
    Reference { values: &'a Buffer, dtype: DType, absolute: f64, relative: f64 },
}

pub(super) fn source(language: Language, capacity: &Capacity, element: Element) -> Source {
    let dtype = element.dtype().unwrap_or(DType::F32);
    let mut source = SourceWriter::new(language, dtype);
    source.element("element", element).switch("IS_INTEGER", element.dtype().is_none(), "");
    source.define("BITS", unsigned(element.unit_bytes()), "").define(
        "REAL_BITS",
        unsigned(dtype.accumulator().bytes()),
        "",
    );
    source.define("DIGITS", dtype.accumulator().digits(), "");
    source.define("THREADS", Capacity::plain_threads(capacity.max_threads), "");
    source.file(include_str!("trial.cl"));
    source.finish()
}

/// The kernels for one type of element. Each method must be given a range that lies within its buffers.
pub(super) struct TrialKernels<R: Runtime> {
    program: R::Program,
    threads: usize,
}

impl<R: Runtime> TrialKernels<R> {
    pub fn new(runtime: &R, element: Element) -> Result<Self, Failure> {
        let capacity = runtime.capacity();
        let program = runtime.build(&source(R::LANGUAGE, &capacity, element))?;
        Ok(Self { program, threads: Capacity::plain_threads(capacity.max_threads) })
    }

    /// Queues a kernel over `count` elements, and gives the number of its work-groups. The buffers come before the other
    /// arguments.
    fn launch(
        &self,
        runtime: &R,
        (kernel, count): (&'static str, usize),
        buffers: &[&R::Buffer],
        others: &[Arg],
    ) -> Result<usize, Failure> {
        let run = count.div_ceil(self.threads * MAX_GROUPS).max(LEAST_EACH) * self.threads;
        let (groups, pointers) = (count.div_ceil(run), (0..buffers.len()).map(Address::Operand).map(Arg::Pointer));
        let args = [count, run].map(Arg::size).into_iter().chain(pointers).chain(others.iter().cloned()).collect();
        let launch = Launch::new(kernel, Grid::linear(groups, self.threads), args);
        // SAFETY: the callers, which are all below, pass each kernel its own types.
        unsafe { runtime.launch(&self.program, &launch, &Frame::of(buffers)) }.map(|()| groups)
    }

    /// Poisons the first `bytes` of a buffer.
    pub fn poison(&self, runtime: &R, buffer: &R::Buffer, bytes: usize, poison: Poison) -> Result<(), Failure> {
        self.launch(runtime, ("poison", bytes / 4), &[buffer], &[Arg::Ulong(poison.word())]).map(drop)
    }

    /// Writes a pattern into the array that starts at the element `first`.
    pub fn draw(&self, runtime: &R, to: &R::Buffer, first: usize, at: Layout, pattern: Pattern) -> Result<(), Failure> {
        let count = if at.stride == 0 { at.batch.min(1) } else { at.batch } * at.lines * at.length;
        let mut args = Vec::from([first, at.length, at.lines, at.ld, at.stride].map(Arg::size));
        args.extend([Arg::Ulong(pattern.key), Arg::Uint(pattern.integers.into()), Arg::Uint(pattern.share)]);
        args.extend(pattern.bits.map(|bits| Arg::Uint(bits.into())));
        self.launch(runtime, ("fill", count), &[to], &args).map(drop)
    }

    /// Judges the first `count` elements of a buffer. `room` comes from [`Verdict::allocate`].
    pub fn judge(
        &self,
        runtime: &R,
        (found, count, poison): (&R::Buffer, usize, Poison),
        standard: &Standard<R::Buffer>,
        room: &R::Buffer,
    ) -> Result<Verdict, Failure> {
        let groups = match *standard {
            Standard::Bounds([low, high]) => {
                self.launch(runtime, ("compare_bounds", count), &[found, room, low, high], &[Arg::Ulong(poison.word())])
            }
            Standard::Reference { values, dtype, absolute, relative } => {
                let args = [Arg::Ulong(poison.word()), Arg::Real(absolute, dtype), Arg::Real(relative, dtype)];
                self.launch(runtime, ("compare_reference", count), &[found, room, values], &args)
            }
        };
        Verdict::read(runtime, room, groups?)
    }

    /// A hash of the first `count` elements of a buffer.
    pub fn digest(&self, runtime: &R, found: &R::Buffer, count: usize, room: &R::Buffer) -> Result<u64, Failure> {
        let groups = self.launch(runtime, ("digest", count), &[found, room], &[])?;
        Verdict::read(runtime, room, groups).map(|verdict| verdict.digest)
    }
}

impl Verdict {
    /// Room for the verdicts of all work-groups.
    pub fn allocate<R: Runtime>(runtime: &R) -> Result<R::Buffer, Failure> {
        runtime.allocate(MAX_GROUPS * VERDICT_BYTES)
    }

    /// The work-groups' verdicts as one. They come in the order of their elements.
    fn read<R: Runtime>(runtime: &R, room: &R::Buffer, groups: usize) -> Result<Self, Failure> {
        let bytes = runtime.read(room, 0, groups * VERDICT_BYTES)?;
        let mut all = Self { wrong: None, overrun: None, digest: 0 };
        for words in bytes.as_chunks::<8>().0.as_chunks().0 {
            let [wrong, overrun, digest, first_wrong, first_overrun] = words.map(u64::from_ne_bytes);
            for (sighting, count, first) in
                [(&mut all.wrong, wrong, first_wrong), (&mut all.overrun, overrun, first_overrun)]
            {
                if count > 0 {
                    sighting.get_or_insert(Sighting { count: 0, position: first as usize }).count += count;
                }
            }
            all.digest = all.digest.wrapping_add(digest);
        }
        Ok(all)
    }
}
