//! A complex call and a configuration, prepared. Each thread has one part of the result.

use kernsmith_core::problem::Complex;
use kernsmith_core::problem::complex::{Form, Routine};
use kernsmith_core::problem::level3::Side;
use kernsmith_core::{Config, ConfigError, DType, Device};

use crate::matrix::{Diagonal, Factor, Real, Scratch, Tiling, View, Worker, band_of_triangle, share};
use crate::op::gemm::family::tasks::Cut;

/// The arguments of one call.
#[derive(Clone, Copy, Debug)]
pub struct ComplexCall {
    /// Alpha's real and imaginary parts. If it is zero, A is not read.
    pub alpha: [f64; 2],
    /// Beta's. If it is zero, C is not read.
    pub beta: [f64; 2],
    /// A, B and C. One that the routine does not take is not read.
    pub arrays: [*mut u8; 3],
}

/// What the threads share out of the result, the likelier first.
pub(super) fn splits(call: &Complex) -> &'static [&'static str] {
    match call.routine {
        Routine::Gemm if call.m > call.n => &["m", "n"],
        Routine::Gemm => &["n", "m"],
        Routine::Trsm if call.side == Side::Left => &["n"],
        Routine::Herk | Routine::Trsm => &["m"],
    }
}

/// A prepared complex routine. Any number of threads may run one at once.
#[derive(Clone, Debug)]
pub struct ComplexPlan {
    pub(super) call: Complex,
    tiling: Tiling,
    splits_rows: bool,
    /// The rows or columns of each thread.
    parts: Cut,
    pub(super) scratch: Scratch,
}

impl ComplexPlan {
    /// Fails if the configuration is not legal for the call here.
    pub fn new(call: &Complex, config: &Config, device: &Device) -> Result<Self, ConfigError> {
        call.validate().map_err(|error| ConfigError(error.to_string()))?;
        Self::of(call, config, Tiling::for_device(config, device, call.dtype)?)
    }

    pub(super) fn of(call: &Complex, config: &Config, tiling: Tiling) -> Result<Self, ConfigError> {
        let illegal = |why: &str| ConfigError(format!("{config} cannot compute {call}: {why}"));
        let split =
            config.text("split").filter(|split| config.family() == super::FAMILY && splits(call).contains(split));
        let split = split.ok_or_else(|| illegal("it has no such split"))?;
        let splits_rows = split == "m";
        let whole =
            if splits_rows { Cut::whole(call.m, tiling.height) } else { Cut::whole(call.n, tiling.kernels.lanes / 2) };
        let parts = whole.into_parts(tiling.threads);
        // One thread has one spelling, so that a search does not time the same kernel under two names.
        if parts.parts < tiling.threads || (tiling.threads == 1 && split != splits(call)[0]) {
            return Err(illegal("it leaves a thread without work, or splits the work of one"));
        }
        let terms = if call.routine == Routine::Trsm { call.order() } else { call.k };
        let scratch = tiling.scratch([tiling.kc.min(2 * terms), 0, 2 * call.m.max(call.n)], 0, 0);
        Ok(Self { call: *call, tiling, splits_rows, parts, scratch })
    }

    /// The threads that a call uses.
    pub fn threads(&self) -> usize {
        self.tiling.threads
    }

    /// Whether a call has no zero, infinity or NaN on the diagonal of a triangle. Libraries differ in what they make of those.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub unsafe fn is_regular(&self, call: &ComplexCall) -> bool {
        // SAFETY: the caller's contract.
        unsafe {
            match self.call.dtype {
                _ if self.call.routine != Routine::Trsm || self.call.is_unit || call.alpha == [0.0; 2] => true,
                DType::F64 => self.factor::<f64>(call, 0).has_regular_diagonal(),
                _ => self.factor::<f32>(call, 0).has_regular_diagonal(),
            }
        }
    }

    /// Computes the call.
    ///
    /// # Safety
    /// The pointers must be valid for the call's layouts and type. Nothing else may write an input or use the result
    /// meanwhile, and the result must overlap no input.
    pub unsafe fn run(&self, call: &ComplexCall) {
        // SAFETY: the caller's contract.
        unsafe { self.run_in(call, None) }
    }

    /// The same in the scratch, if one is given.
    pub(super) unsafe fn run_in(&self, call: &ComplexCall, scratch: Option<*mut u8>) {
        // SAFETY: the caller's contract, and the scratch was sized for the call.
        unsafe {
            match self.call.dtype {
                DType::F64 => self.scratch.lend::<f64>(&self.tiling, scratch, |worker| self.compute(worker, call)),
                _ => self.scratch.lend::<f32>(&self.tiling, scratch, |worker| self.compute(worker, call)),
            }
        }
    }

    fn view<T: Real>(&self, call: &ComplexCall, index: usize) -> View<[T; 2]> {
        let layout = self.call.layouts()[index];
        View::by_rows(call.arrays[index], layout.lines, layout.length, layout.ld)
    }

    /// op(A) or op(B).
    fn factor<T: Real>(&self, call: &ComplexCall, index: usize) -> Factor<T> {
        let form = self.call.forms[index];
        Factor { view: self.view(call, index).transposed_if(form != Form::N), is_conjugate: form == Form::C }
    }

    unsafe fn compute<T: Real>(&self, worker: Worker<T>, call: &ComplexCall) {
        let (Complex { routine, m, n, k, side, uplo, is_unit, .. }, ComplexCall { alpha, beta, .. }) =
            (self.call, *call);
        let ([a, b], c) = ([0, 1].map(|index| self.factor::<T>(call, index)), self.view::<T>(call, 2));
        let (threads, has_product) = (self.threads(), alpha != [0.0; 2] && k > 0);
        // SAFETY: the caller's contract, and the threads' parts are disjoint.
        share(threads, if m == 0 || n == 0 { 0 } else { threads }, |thread, part| unsafe {
            let (worker, own) = (worker.on(thread), self.parts.range(part));
            let (rows, columns) = if self.splits_rows { (own, 0..n) } else { (0..m, own) };
            match routine {
                Routine::Gemm => {
                    let c = c.part(rows.clone(), columns.clone());
                    let is_scaled_first = beta[1] != 0.0 || !has_product;
                    c.scale_by(if is_scaled_first { beta } else { [1.0, 0.0] });
                    if has_product {
                        let factors = [a.with(a.view.with_rows(rows)), b.with(b.view.with_columns(columns))];
                        worker.multiply_complex(factors, c, (alpha, if is_scaled_first { 1.0 } else { beta[0] }), None);
                    }
                }
                Routine::Herk => {
                    let rows = band_of_triangle(n, uplo, self.tiling.height, part, threads);
                    let make_real = || rows.clone().for_each(|row| (*c.at(row, row))[1] = T::of(0.0));
                    // Those parts may hold anything, on which arithmetic could raise a flag.
                    make_real();
                    if has_product {
                        let adjoint = Factor { view: a.view.transposed(), is_conjugate: !a.is_conjugate };
                        let factors = [a.with(a.view.with_rows(rows.clone())), adjoint];
                        let diagonal = Some(Diagonal::seen_from(uplo, rows.start, 0));
                        worker.multiply_complex(factors, c.with_rows(rows.clone()), (alpha, beta[0]), diagonal);
                    } else {
                        rows.clone().for_each(|row| c.part(row..row + 1, c.columns_of(row, Some(uplo))).scale_by(beta));
                    }
                    make_real();
                }
                Routine::Trsm => {
                    // A call for the right is transposed.
                    let (b, is_right) = (b.view.part(rows, columns), side == Side::Right);
                    let uplo = if (self.call.forms[0] != Form::N) != is_right { uplo.flipped() } else { uplo };
                    b.scale_by(alpha);
                    if alpha != [0.0; 2] {
                        worker.solve_complex(
                            a.with(a.view.transposed_if(is_right)),
                            uplo,
                            is_unit,
                            b.transposed_if(is_right),
                        );
                    }
                }
            }
        });
    }
}
