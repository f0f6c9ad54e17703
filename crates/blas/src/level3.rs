//! Reading and checking the symmetric and triangular routines of level 3, as the reference BLAS does.

use std::ptr::null_mut;

use kernsmith_core::problem::level3::{Routine, Side};
use kernsmith_core::problem::{Level3, Operation};
use kernsmith_core::{DeviceKind, Order, Problem, Trans};
use kernsmith_cpu::{Level3Call, Level3Plan};
use kernsmith_dispatch::{Cache, Reason};
use kernsmith_dropin::system::{Next, contain};

use crate::flags::Effect;
use crate::reader::{Position, Reader, require};
use crate::serve::{CallKey, Decisions, serve};
use crate::site::Site;

pub static DECISIONS: Decisions<Level3> = Cache::new();

/// The arguments that come before the sizes.
pub const fn letters(routine: Routine) -> usize {
    if routine.is_triangular() { 4 } else { 2 }
}

/// Serves, forwards or refuses one call.
///
/// # Safety
/// The reader must hold the arguments of this routine.
pub unsafe fn handle(site: &'static Site, mut reader: Reader, routine: Routine) -> Next {
    // SAFETY: the caller's contract.
    let (key, call) = match unsafe { read(&mut reader, routine) } {
        Ok(read) => read,
        Err(position) => return site.refuse(position),
    };
    let work = match key {
        Level3 { rows: 0, .. } => Work::None,
        Level3 { columns: 0, .. } if !routine.is_rank_update() => Work::None,
        Level3 { columns: 0, .. } => Work::Scaling,
        _ if call.alpha == [0.0; 2] => Work::Scaling,
        _ if routine.is_triangular() => Work::InB,
        _ => Work::InC,
    };
    // SAFETY: the caller's contract, and these are the operands of the problem.
    unsafe { compute(&DECISIONS, site, &key, &call, work) }
}

/// What a call has to do.
#[derive(Clone, Copy)]
pub enum Work {
    None,
    /// It only scales its result.
    Scaling,
    /// It solves or multiplies with a triangle, and the result replaces B.
    InB,
    InC,
}

/// Serves or forwards a real or a complex call that has been checked.
///
/// # Safety
/// The call's operands must be those that the key describes.
pub unsafe fn compute<K: CallKey<Plan = Level3Plan>>(
    decisions: &Decisions<K>,
    site: &Site,
    key: &K,
    call: &Level3Call,
    work: Work,
) -> Next {
    let [a, b, c] = call.arrays;
    // Libraries differ in what they read when alpha is 0, and in what they make of a call in place.
    let (is_for_the_host, effect) = match work {
        Work::None => return site.rival().and(site.target),
        Work::Scaling => (true, Effect::Updates),
        Work::InB => (a == b, Effect::Updates),
        Work::InC => ([a, b].contains(&c), if call.beta == [0.0; 2] { Effect::Overwrites } else { Effect::Updates }),
    };
    if is_for_the_host && site.rival().is_some() {
        return site.target;
    }
    // SAFETY: the caller's contract.
    let run = |plan: &Level3Plan| unsafe {
        if site.target.is_some() && !plan.is_regular(call) {
            return Err(Reason::NotFinite);
        }
        plan.run(call);
        Ok(())
    };
    contain(site.target, || serve(decisions, site, key, effect, run))
}

/// The call in its row-major form.
unsafe fn read(next: &mut Reader, routine: Routine) -> Result<(Level3, Level3Call), Position> {
    let absent = (null_mut(), 1);
    // SAFETY: the arguments are read in the routine's order.
    unsafe {
        let order = next.order()?;
        let side = if routine.is_rank_update() { Side::Left } else { next.side()? };
        let uplo = next.uplo(if routine.is_rank_update() { 1 } else { 2 })?;
        let trans = match routine {
            Routine::Symm => Trans::N,
            _ => next.trans(if routine.is_rank_update() { 2 } else { 3 })?,
        };
        let is_unit = routine.is_triangular() && next.is_unit(4)?;
        let (rows, columns, alpha, (a, lda)) = (next.size(), next.size(), next.real(), next.matrix());
        let (b, ldb) = if routine == Routine::Syrk { absent } else { next.matrix() };
        let (beta, (c, ldc)) = if routine.is_triangular() { (0.0, absent) } else { (next.real(), next.matrix()) };

        let first_size = letters(routine) as Position + 1;
        require(rows >= 0, first_size)?;
        require(columns >= 0, first_size + 1)?;
        let given = Level3 {
            routine,
            rows: rows as usize,
            columns: columns as usize,
            dtype: next.dtype,
            side,
            uplo,
            trans,
            is_unit,
            lds: [lda, ldb, ldc].map(|ld| ld.max(0) as usize),
            beta_zero: beta == 0.0,
        };
        let key = if order == Order::Col { given.of_column_major() } else { given };
        let positions = [first_size + 4, first_size + 6, if routine == Routine::Syrk { 10 } else { 12 }];
        key.layouts()
            .iter()
            .zip(positions)
            .try_for_each(|(it, position)| require(it.ld >= it.length.max(1), position))?;
        Ok((key, Level3Call { alpha: [alpha, 0.0], beta: [beta, 0.0], arrays: [a, b, c] }))
    }
}

impl CallKey for Level3 {
    type Plan = Level3Plan;
    const THREADS: fn(&Level3Plan) -> usize = Level3Plan::threads;

    fn problem(&self) -> Problem {
        self.canonical(DeviceKind::Cpu)
    }
}
