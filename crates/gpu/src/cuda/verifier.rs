//! Filling operands and judging results on the GPU, with the kernels of `verify.cu`.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::trial::Data;
use kernsmith_core::{Digest, Failure, FailureKind, Gemm, Layout, Trans, Trial, host};

use super::context::{Buffer, Context};
use super::driver::DevicePointer;
use super::kernel::{Launch, argument};
use super::operands::{Operand, Operands, POISON};
use super::source::kernel_file;
use super::{Kernel, Source};

/// The references that are kept: one for each of the tuner's two trials.
const KEPT_REFERENCES: usize = 2;

/// `View` in `verify.cu`.
#[repr(C)]
struct View {
    data: DevicePointer,
    sizes: [u64; 3],
    steps: [u64; 3],
}

impl View {
    /// Lines as rows, or as columns if `trans` says so.
    fn new(data: DevicePointer, layout: &Layout, trans: Trans) -> Self {
        let Layout { lines, length, ld, batch, stride } = *layout;
        let (sizes, steps) = match trans {
            Trans::N => ([batch, lines, length], [stride, ld, 1]),
            Trans::T => ([batch, length, lines], [stride, 1, ld]),
        };
        Self { data, sizes: sizes.map(|size| size as u64), steps: steps.map(|step| step as u64) }
    }

    fn of(operand: &Operand, trans: Trans) -> Self {
        Self::new(operand.address(0), &operand.layout, trans)
    }

    fn elements(&self) -> usize {
        self.sizes.iter().product::<u64>() as usize
    }
}

/// `Values` in `verify.cu`.
#[repr(C)]
struct Values {
    seed: u64,
    density: f32,
    non_finite: f32,
}

const UNIFORM: f32 = -1.0;

/// `Verdict` in `verify.cu`.
struct Verdict {
    wrong: u64,
    first_wrong: usize,
    touched: u64,
    first_touched: usize,
    digest: u64,
}

const VERDICT_BYTES: usize = 40;

/// The operands of one problem, and what its trials should give.
pub struct Verifier {
    pub operands: Operands,
    /// `fill_input`, through which the binary's other kernels are found.
    kernels: Kernel,
    verdict: Buffer,
    /// The latest last.
    references: Vec<(Trial, Buffer)>,
    /// Whether the first copy holds a trial's data, rather than random data fit for timing.
    holds_trial: bool,
}

impl Verifier {
    pub fn source(gemm: &Gemm, spec: &CudaSpec) -> Source {
        Source::new(c"fill_input", (gemm.dtype, gemm.out), spec).include(kernel_file!("verify.cu"))
    }

    /// The device memory that a verifier takes at least.
    pub fn bytes_needed(gemm: &Gemm) -> f64 {
        let results = gemm.m as f64 * gemm.n as f64 * gemm.batch as f64;
        gemm.footprint() + KEPT_REFERENCES as f64 * results * gemm.dtype.accumulator().bytes() as f64
    }

    pub fn new(context: &Context, gemm: &Gemm) -> Result<Self, Failure> {
        let verifier = Self {
            kernels: context.kernel(&Self::source(gemm, &context.spec))?,
            operands: Operands::new(context, gemm)?,
            verdict: context.allocate(VERDICT_BYTES)?,
            references: Vec::new(),
            holds_trial: false,
        };
        verifier.randomise(context, |operand| operand.buffer.bytes)?;
        Ok(verifier)
    }

    /// Makes every copy fit for timing.
    pub fn prepare_timing(&mut self, context: &Context) -> Result<(), Failure> {
        if std::mem::take(&mut self.holds_trial) {
            self.randomise(context, Operand::guarded_bytes)?;
        }
        Ok(())
    }

    /// Writes random values over the first `bytes_of` bytes of each operand's buffer.
    fn randomise(&self, context: &Context, bytes_of: fn(&Operand) -> usize) -> Result<(), Failure> {
        for (side, operand) in self.operands.all.iter().enumerate() {
            let length = bytes_of(operand) / operand.dtype.bytes();
            let flat = Layout { lines: 1, length, ld: length, batch: 1, stride: 0 };
            let values = Values { seed: side as u64, density: UNIFORM, non_finite: 0.0 };
            self.write(context, side, &View::new(operand.buffer.address, &flat, Trans::N), &values)?;
        }
        Ok(())
    }

    fn write(&self, context: &Context, side: usize, view: &View, values: &Values) -> Result<(), Failure> {
        let kernel = self.kernels.sibling(if side < 2 { c"fill_input" } else { c"fill_output" })?;
        // SAFETY: the view lies within the operand's buffer, whose element type the kernel has.
        unsafe { context.for_each(&kernel, view.elements(), &[argument(view), argument(values)]) }
    }

    /// Poisons the first copy, writes the trial's inputs into it, and computes their reference unless it is kept.
    pub fn fill(&mut self, context: &Context, trial: &Trial) -> Result<(), Failure> {
        self.holds_trial = true;
        let gemm = self.operands.gemm;
        for (side, operand) in self.operands.all.iter().enumerate() {
            context.set(&operand.buffer, 0, operand.guarded_bytes(), POISON)?;
            if side == 2 && gemm.beta_zero {
                continue;
            }
            let view = View::of(operand, Trans::N);
            let (density, non_finite) = match trial.data {
                Data::Integers => (if side < 2 { Trial::density(&gemm) as f32 } else { 1.0 }, 0.0),
                // About one line in ten gets one, so that most results stay finite.
                Data::NonFinite if side < 2 => (UNIFORM, 0.1 / gemm.k.max(1) as f32),
                _ => (UNIFORM, 0.0),
            };
            let seed = trial.seed.wrapping_mul(4).wrapping_add(side as u64);
            self.write(context, side, &view, &Values { seed, density, non_finite })?;
        }
        let reference = match self.references.iter().position(|(kept, _)| kept == trial) {
            Some(index) => self.references.remove(index).1,
            None => self.compute_reference(context, trial)?,
        };
        self.references.push((*trial, reference));
        Ok(())
    }

    fn compute_reference(&mut self, context: &Context, trial: &Trial) -> Result<Buffer, Failure> {
        let Operands { gemm, all: [a, b, c, bias], .. } = &self.operands;
        let expected = match self.references.len() {
            KEPT_REFERENCES => self.references.remove(0).1,
            _ => context.allocate(gemm.batch * gemm.m * gemm.n * gemm.dtype.accumulator().bytes())?,
        };
        if gemm.is_empty() {
            return Ok(expected);
        }
        let views = [View::of(a, gemm.trans_a), View::of(b, gemm.trans_b), View::of(c, Trans::N)];
        let (bias, epilogue) = (bias.address(0), gemm.epilogue as i32);
        let [a, b, c] = views.each_ref().map(argument);
        let arguments = [
            a,
            b,
            c,
            argument(&bias),
            argument(&expected.address),
            argument(&trial.alpha),
            argument(&trial.beta),
            argument(&epilogue),
        ];
        let launch = Launch::linear(gemm.batch * gemm.m.div_ceil(64) * gemm.n.div_ceil(64), 256);
        // SAFETY: the views lie within their operands, and `expected` has room for every result.
        unsafe { self.kernels.sibling(c"reference")?.launch(launch, context.stream, &arguments) }?;
        Ok(expected)
    }

    /// The last trial, and its dense reference.
    pub fn reference(&self) -> Result<&(Trial, Buffer), Failure> {
        self.references.last().ok_or_else(|| FailureKind::Unsupported.because("no trial has been filled"))
    }

    /// Judges C after a run of the last trial. This consumes the results.
    pub fn compare(&self, context: &Context, slack: f64) -> Result<Digest, Failure> {
        let (trial, expected) = self.reference()?;
        let (gemm, c) = (&self.operands.gemm, &self.operands.all[2]);
        let tolerance = trial.tolerance(gemm);
        let (view, absolute, relative) =
            (View::of(c, Trans::N), slack * tolerance.absolute, slack * tolerance.relative);
        let arguments = [
            argument(&view),
            argument(&expected.address),
            argument(&absolute),
            argument(&relative),
            argument(&self.verdict.address),
        ];
        context.set(&self.verdict, 0, VERDICT_BYTES, 0)?;
        // SAFETY: the view lies within C, and `expected` has a value for each of its elements.
        unsafe { context.for_each(&self.kernels.sibling(c"compare")?, view.elements(), &arguments) }?;
        let verdict = self.count_touched(context, &c.buffer, 0, c.guarded_bytes())?;

        if verdict.wrong > 0 {
            let (line, column) = (verdict.first_wrong / gemm.n, verdict.first_wrong % gemm.n);
            let (matrix, row) = (line / gemm.m, line % gemm.m);
            let (out, sum) = (gemm.out, gemm.dtype.accumulator());
            let found =
                context.read(&c.buffer, c.start + c.layout.offset(matrix, row, column) * out.bytes(), out.bytes())?;
            let wanted = context.read(expected, verdict.first_wrong * sum.bytes(), sum.bytes())?;
            return Err(FailureKind::Wrong.because(format!(
                "{} of {} results are wrong; the first, at row {row}, column {column} of matrix {matrix}, is {} \
                 and should be {}",
                verdict.wrong,
                view.elements(),
                host::decode(out, &found)[0],
                host::decode(sum, &wanted)[0],
            )));
        }
        if verdict.touched > 0 {
            let offset = (16 * verdict.first_touched) as i64 - c.start as i64;
            return Err(FailureKind::Overrun
                .because(format!("it wrote outside the results, first about {offset} bytes from the start of C")));
        }
        Ok(Digest(verdict.digest))
    }

    /// Whether a range of a buffer, of whole 16-byte chunks, still holds nothing but the poison.
    pub fn is_untouched(
        &self,
        context: &Context,
        buffer: &Buffer,
        offset: usize,
        bytes: usize,
    ) -> Result<bool, Failure> {
        context.set(&self.verdict, 0, VERDICT_BYTES, 0)?;
        Ok(self.count_touched(context, buffer, offset, bytes)?.touched == 0)
    }

    fn count_touched(
        &self,
        context: &Context,
        buffer: &Buffer,
        offset: usize,
        bytes: usize,
    ) -> Result<Verdict, Failure> {
        assert!(offset + bytes <= buffer.bytes);
        let (start, chunks) = (buffer.address + offset as u64, bytes as u64 / 16);
        let arguments = [argument(&start), argument(&chunks), argument(&self.verdict.address)];
        // SAFETY: the chunks lie within the buffer.
        unsafe { context.for_each(&self.kernels.sibling(c"count_touched")?, bytes / 16, &arguments) }?;
        let bytes = context.read(&self.verdict, 0, VERDICT_BYTES)?;
        let words = bytes.as_chunks().0;
        let [wrong, first_wrong, touched, first_touched, digest] =
            std::array::from_fn(|i| u64::from_le_bytes(words[i]));
        Ok(Verdict {
            wrong,
            first_wrong: !first_wrong as usize,
            touched,
            first_touched: !first_touched as usize,
            digest,
        })
    }
}
