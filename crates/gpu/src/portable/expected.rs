//! The bounds that a trial's results must lie within, kept in device memory.

use kernsmith_core::{Epilogue, Failure, Gemm, Problem, Trans, Trial};

use super::slot::{OUTPUT_POISON, Slot};
use super::{Grid, Runtime, Source, Value};

/// For each operand that is written, in order, its least and its greatest right values.
pub(super) struct Expected<R: Runtime> {
    pub trial: Trial,
    pub slack: f64,
    pub bounds: Vec<[R::Buffer; 2]>,
}

impl<R: Runtime> Expected<R> {
    pub fn new(runtime: &R, problem: &Problem, slots: &[Slot<R>], trial: Trial, slack: f64) -> Result<Self, Failure> {
        let allocate = |slot: &Slot<R>| Ok([runtime.allocate(slot.copy_bytes)?, runtime.allocate(slot.copy_bytes)?]);
        let bounds = slots.iter().filter(|slot| slot.operand.is_written).map(allocate).collect::<Result<_, _>>()?;
        let mut expected = Self { trial, slack, bounds };
        match problem {
            Problem::Gemm(gemm) => expected.multiply(runtime, gemm, slots)?,
            _ => expected.upload(runtime, problem, slots)?,
        }
        Ok(expected)
    }

    /// A formula's bounds come from the host, which draws the same inputs. A kernel made from the same generated text
    /// as the candidates would share their mistakes.
    fn upload(&mut self, runtime: &R, problem: &Problem, slots: &[Slot<R>]) -> Result<(), Failure> {
        let computed = self.trial.bounds(problem, self.slack, (OUTPUT_POISON as u16).to_ne_bytes());
        let written = slots.iter().filter(|slot| slot.operand.is_written);
        for ((slot, buffers), bounds) in written.zip(&mut self.bounds).zip(computed) {
            for (buffer, bytes) in buffers.iter_mut().zip([bounds.low, bounds.high]) {
                slot.fill(runtime, buffer, None)?;
                if !bytes.is_empty() {
                    runtime.write(buffer, slot.lead * slot.operand.element.bytes(), &bytes)?;
                }
            }
        }
        Ok(())
    }

    /// Runs the plain kernel, on inputs that are written afresh, since the candidate has had its hands on them.
    fn multiply(&self, runtime: &R, gemm: &Gemm, slots: &[Slot<R>]) -> Result<(), Failure> {
        let [low, high] = &self.bounds[0];
        slots[2].fill(runtime, high, None)?;
        for (index, slot) in slots.iter().enumerate() {
            let buffer = if slot.operand.is_written { low } else { &slot.buffer };
            slot.fill(runtime, buffer, self.trial.pattern(&Problem::Gemm(*gemm), index, &slot.operand))?;
        }

        let side = 1 << (runtime.capacity().max_threads.clamp(1, 256).ilog2() / 2);
        let mut source = Source::new(R::LANGUAGE, gemm.dtype);
        source.element("input", slots[0].operand.element).element("output", slots[2].operand.element);
        source.define("SIDE", side, "").define("NO_EPILOGUE", Epilogue::None as u32, "");
        source.define("BIAS_RELU", Epilogue::BiasRelu as u32, "").define("BIAS_GELU", Epilogue::BiasGelu as u32, "");
        source.file(include_str!("../../kernels/portable/gemm_reference.cl"));
        let program = runtime.build(&source.finish())?;

        let mut args = Vec::from([gemm.m, gemm.n, gemm.k].map(Value::size));
        for (slot, trans) in slots.iter().zip([gemm.trans_a, gemm.trans_b]) {
            let layout = slot.operand.layout;
            let (down, across) = if trans == Trans::N { (layout.ld, 1) } else { (1, layout.ld) };
            args.push(Value::Buffer(&slot.buffer));
            args.extend([slot.lead, down, across, layout.stride].map(Value::size));
        }
        args.extend([slots[2].lead, gemm.ldc, gemm.stride_c].map(Value::size));
        let bias = slots.get(3).unwrap_or(&slots[2]);
        args.extend([Value::Buffer(&bias.buffer), Value::size(bias.lead), Value::U32(gemm.epilogue as u32)]);
        let tolerance = self.trial.tolerance(gemm);
        let reals =
            [self.trial.alpha, self.trial.beta, self.slack * tolerance.absolute, self.slack * tolerance.relative];
        args.extend(reals.map(|value| Value::real(gemm.dtype, value)));
        args.extend([low, high].map(Value::Buffer));
        let grid = Grid { groups: gemm.m.div_ceil(side) * gemm.n.div_ceil(side) * gemm.batch, threads: side * side };
        // SAFETY: the arguments follow the kernel's, and the buffers were allocated for this product's layouts.
        unsafe { runtime.launch(&program, "reference", grid, &args) }
    }
}
