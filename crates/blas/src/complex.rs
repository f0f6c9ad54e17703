//! Reading and checking complex `gemm`, `herk` and `trsm`, as the reference BLAS does.

use std::ptr::null_mut;

use kernsmith_core::problem::complex::{Form, Routine};
use kernsmith_core::problem::level3::Side;
use kernsmith_core::problem::{Complex, Operation, Uplo};
use kernsmith_core::{DeviceKind, Order, Problem};
use kernsmith_cpu::{Level3Call, Level3Plan};
use kernsmith_dispatch::Cache;
use kernsmith_dropin::system::Next;

use crate::level3::{Work, compute};
use crate::reader::{Position, Reader, require};
use crate::serve::{CallKey, Decisions};
use crate::site::Site;

/// Serves, forwards or refuses one call.
///
/// # Safety
/// The reader must hold the arguments of this routine.
pub unsafe fn handle(site: &'static Site, mut reader: Reader, routine: Routine) -> Next {
    static DECISIONS: Decisions<Complex> = Cache::new();
    // SAFETY: the caller's contract.
    let (key, call) = match unsafe { read(&mut reader, routine) } {
        Ok(read) => read,
        Err(position) => return site.refuse(position),
    };
    let only_scales = call.alpha == [0.0; 2] || (routine != Routine::Trsm && key.k == 0);
    let work = match routine {
        _ if key.m == 0 || key.n == 0 || (only_scales && call.beta == [1.0, 0.0]) => Work::None,
        _ if only_scales => Work::Scaling,
        Routine::Trsm => Work::InB,
        Routine::Gemm | Routine::Herk => Work::InC,
    };
    // SAFETY: the caller's contract, and these are the operands of the problem.
    unsafe { compute(&DECISIONS, site, &key, &call, work) }
}

/// The call in its row-major form.
unsafe fn read(next: &mut Reader, routine: Routine) -> Result<(Complex, Level3Call), Position> {
    let (is_product, is_solve, absent) = (routine == Routine::Gemm, routine == Routine::Trsm, (null_mut(), 1));
    // SAFETY: the arguments are read in the routine's order.
    unsafe {
        let order = next.order()?;
        let side = if is_solve { next.side()? } else { Side::Left };
        let uplo = if is_product { Uplo::Lower } else { next.uplo(1 + Position::from(is_solve))? };
        let forms = match routine {
            Routine::Gemm => [next.form(1)?, next.form(2)?],
            Routine::Herk => [next.form(2).and_then(|form| require(form != Form::T, 2).map(|()| form))?, Form::N],
            Routine::Trsm => [next.form(3)?, Form::N],
        };
        let is_unit = is_solve && next.is_unit(4)?;
        let sizes = [next.size(), next.size(), if is_product { next.size() } else { 0 }];
        let scalar = |next: &mut Reader| if routine == Routine::Herk { [next.real(), 0.0] } else { next.complex() };
        let (alpha, (a, lda)) = (scalar(next), next.matrix());
        let (b, ldb) = if routine == Routine::Herk { absent } else { next.matrix() };
        let (beta, (c, ldc)) = if is_solve { ([0.0; 2], absent) } else { (scalar(next), next.matrix()) };

        sizes.into_iter().zip(if is_solve { 5.. } else { 3.. }).try_for_each(|(size, at)| require(size >= 0, at))?;
        let [m, n, k] =
            if routine == Routine::Herk { [sizes[0], sizes[0], sizes[1]] } else { sizes }.map(|it| it as usize);
        let (lds, dtype) = ([lda, ldb, ldc].map(|ld| ld.max(0) as usize), next.dtype);
        let given = Complex { routine, m, n, k, dtype, forms, side, uplo, is_unit, lds, beta_zero: beta == [0.0; 2] };
        let key = if order == Order::Col { given.of_column_major() } else { given };
        let is_exchanged = is_product && order == Order::Col;
        let positions = match routine {
            Routine::Gemm => [8, 10, 13],
            Routine::Herk => [7, 0, 10],
            Routine::Trsm => [9, 11, 0],
        };
        let layouts = key.layouts();
        for (index, position) in if is_exchanged { [1, 0, 2] } else { [0, 1, 2] }.into_iter().zip(positions) {
            require(layouts[index].ld >= layouts[index].length.max(1), position)?;
        }
        Ok((key, Level3Call { alpha, beta, arrays: if is_exchanged { [b, a, c] } else { [a, b, c] } }))
    }
}

impl CallKey for Complex {
    type Plan = Level3Plan;
    const THREADS: fn(&Level3Plan) -> usize = Level3Plan::threads;

    fn problem(&self) -> Problem {
        self.canonical(DeviceKind::Cpu)
    }
}
