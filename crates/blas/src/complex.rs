//! Reading and checking complex `gemm`, `herk` and `trsm`, as the reference BLAS does.

use std::ptr::null_mut;

use kernsmith_core::problem::complex::{Form, Routine};
use kernsmith_core::problem::level3::Side;
use kernsmith_core::problem::{Complex, Operation, Uplo};
use kernsmith_core::{DeviceKind, Order, Problem};
use kernsmith_cpu::{ComplexCall, ComplexPlan};
use kernsmith_dispatch::{Cache, Reason};
use kernsmith_dropin::system::{Next, contain};

use crate::flags::Effect;
use crate::reader::{Position, Reader, require};
use crate::screen::Size;
use crate::serve::{CallKey, Decisions, serve};
use crate::site::Site;

/// Reads only the sizes, which need not be legal.
///
/// # Safety
/// The reader must hold the arguments of this routine.
#[inline(always)]
pub unsafe fn size(mut next: Reader, routine: Routine) -> Size {
    // SAFETY: the arguments are read in the routine's order.
    unsafe {
        next.skip_to_sizes(if routine == Routine::Trsm { 4 } else { 2 });
        let area = next.size().wrapping_mul(next.size());
        Size::of_volume(if routine == Routine::Gemm { area.wrapping_mul(next.size()) } else { area })
    }
}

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
    let ([a, b, c], is_solve, is_empty) = (call.arrays, routine == Routine::Trsm, key.m == 0 || key.n == 0);
    // Libraries differ in what they read when alpha is 0, and in what they make of a call in place.
    let only_scales = call.alpha == [0.0; 2] || (!is_solve && key.k == 0);
    let is_in_place = if is_solve { a == b } else { [a, b].contains(&c) };
    if (is_empty || only_scales || is_in_place) && site.rival().is_some() {
        return site.target;
    }
    if is_empty || (only_scales && call.beta == [1.0, 0.0]) {
        return None;
    }
    let effect = if key.beta_zero && !is_solve { Effect::Overwrites } else { Effect::Updates };
    // SAFETY: the caller's contract, and these are the operands of the problem.
    let run = |plan: &ComplexPlan| unsafe {
        if site.target.is_some() && !plan.is_regular(&call) {
            return Err(Reason::NotFinite);
        }
        plan.run(&call);
        Ok(())
    };
    contain(site.target, || serve(&DECISIONS, site, &key, effect, run))
}

/// The call in its row-major form.
unsafe fn read(next: &mut Reader, routine: Routine) -> Result<(Complex, ComplexCall), Position> {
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
        let is_unit = is_solve && next.is_unit()?;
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
        Ok((key, ComplexCall { alpha, beta, arrays: if is_exchanged { [b, a, c] } else { [a, b, c] } }))
    }
}

impl CallKey for Complex {
    type Plan = ComplexPlan;
    const THREADS: fn(&ComplexPlan) -> usize = ComplexPlan::threads;

    fn problem(&self) -> Problem {
        self.canonical(DeviceKind::Cpu)
    }
}
