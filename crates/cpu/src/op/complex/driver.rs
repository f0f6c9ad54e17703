//! Computing a complex call. Each thread has one part of the result.

use kernsmith_core::problem::Complex;
use kernsmith_core::problem::complex::{Form, Routine};
use kernsmith_core::problem::level3::Side;
use kernsmith_core::{Config, ConfigError};

use crate::cut::Cut;
use crate::matrix::{Diagonal, Factor, Real, Scratch, Tiling, View, Worker, band_of_triangle, share};
use crate::op::level3::plan::{Compute, Driver, Level3Call};

/// The split into both rows and columns, with which no thread reads the whole of a factor.
pub(super) const GRID: &str = "mn";

/// What the threads share out of the result. One thread has only the first.
pub(super) fn splits(call: &Complex) -> &'static [&'static str] {
    match call.routine {
        Routine::Gemm if call.m > call.n => &["m", "n", GRID],
        Routine::Gemm => &["n", "m", GRID],
        Routine::Trsm if call.side == Side::Left => &["n"],
        Routine::Herk | Routine::Trsm => &["m"],
    }
}

pub(super) struct ComplexDriver {
    call: Complex,
    tiling: Tiling,
    /// The rows and the columns of each thread.
    parts: [Cut; 2],
    scratch: Scratch,
}

impl ComplexDriver {
    /// Fails if the configuration is not legal for the call.
    pub fn new(call: &Complex, config: &Config, tiling: Tiling) -> Result<Self, ConfigError> {
        call.validate().map_err(|error| ConfigError(error.to_string()))?;
        let illegal = |why: &str| ConfigError(format!("{config} cannot compute {call}: {why}"));
        let split =
            config.text("split").filter(|split| config.family() == super::FAMILY && splits(call).contains(split));
        let split = split.ok_or_else(|| illegal("it has no such split"))?;
        let threads = tiling.threads;
        // A column of B is packed at twice its size.
        let reads = |down: &usize| call.m / down + 2 * (call.n / (threads / down));
        let down = match split {
            "m" => Some(threads),
            GRID => (2..threads).filter(|down| threads.is_multiple_of(*down)).min_by_key(reads),
            _ => Some(1),
        };
        let down = down.ok_or_else(|| illegal("its threads make no grid"))?;
        let parts = [
            Cut::whole(call.m, tiling.height).into_parts(down),
            Cut::whole(call.n, tiling.kernels.lanes / 2).into_parts(threads / down),
        ];
        // One thread has one spelling, so that a search does not time the same kernel under two names.
        if parts[0].parts * parts[1].parts < threads || (threads == 1 && split != splits(call)[0]) {
            return Err(illegal("it leaves a thread without work, or splits the work of one"));
        }
        let terms = if call.routine == Routine::Trsm { call.order() } else { call.k };
        let scratch = tiling.scratch([tiling.kc.min(2 * terms), 0, 2 * call.m.max(call.n)], 0, 0);
        Ok(Self { call: *call, tiling, parts, scratch })
    }

    fn view<T: Real>(&self, call: &Level3Call, index: usize) -> View<[T; 2]> {
        let layout = self.call.layouts()[index];
        View::by_rows(call.arrays[index], layout.lines, layout.length, layout.ld)
    }

    /// op(A) or op(B).
    fn factor<T: Real>(&self, call: &Level3Call, index: usize) -> Factor<T> {
        let form = self.call.forms[index];
        Factor { view: self.view(call, index).transposed_if(form != Form::N), is_conjugate: form == Form::C }
    }
}

impl Driver for ComplexDriver {
    fn scratch(&self) -> Scratch {
        self.scratch
    }

    fn widened(&self, scalars: [f64; 2]) -> [[f64; 2]; 2] {
        self.call.widened(scalars)
    }
}

impl<T: Real> Compute<T> for ComplexDriver {
    unsafe fn is_regular(&self, call: &Level3Call) -> bool {
        let has_diagonal = self.call.routine == Routine::Trsm && !self.call.is_unit;
        // SAFETY: the caller's contract.
        !has_diagonal || unsafe { self.factor::<T>(call, 0).has_regular_diagonal() }
    }

    unsafe fn compute(&self, worker: Worker<T>, call: &Level3Call) {
        let (Complex { routine, m, n, k, side, uplo, is_unit, .. }, Level3Call { alpha, beta, .. }) =
            (self.call, *call);
        let ([a, b], c) = ([0, 1].map(|index| self.factor::<T>(call, index)), self.view::<T>(call, 2));
        let (threads, has_product) = (self.tiling.threads, alpha != [0.0; 2] && k > 0);
        // SAFETY: the caller's contract, and the threads' parts are disjoint.
        share(threads, if m == 0 || n == 0 { 0 } else { threads }, |thread, part| unsafe {
            let (worker, [down, across]) = (worker.on(thread), self.parts);
            let (rows, columns) = (down.range(part / across.parts), across.range(part % across.parts));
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
