//! Reading and checking the Cholesky and LU routines, as the reference LAPACK does.

use std::ptr::null_mut;

use kernsmith_core::problem::lapack::Routine;
use kernsmith_core::problem::{Lapack, Operation, Uplo};
use kernsmith_core::{DeviceKind, Problem, Trans};
use kernsmith_cpu::{LapackCall, LapackPlan, Pivots};
use kernsmith_dispatch::{Cache, Reason};
use kernsmith_dropin::system::{Next, contain};

use crate::flags::Effect;
use crate::reader::{Position, Reader, require};
use crate::serve::{CallKey, Decisions, serve};
use crate::site::Site;

/// Whether a letter comes before the sizes.
pub const fn has_letter(routine: Routine) -> bool {
    !matches!(routine, Routine::Getrf | Routine::Gesv)
}

/// Serves, forwards or refuses one call.
///
/// # Safety
/// The reader must hold the arguments of this routine.
pub unsafe fn handle(site: &'static Site, mut reader: Reader, routine: Routine) -> Next {
    static DECISIONS: Decisions<Lapack> = Cache::new();
    // SAFETY: the caller's contract.
    let (read, info) = unsafe { (read(&mut reader, routine), reader.address()) };
    // SAFETY: `info` is an integer of the caller's width.
    let set_info = |value: i64| unsafe { reader.set_info(info, value) };
    let (key, call) = match read {
        Ok(read) => read,
        Err(position) => {
            set_info(-position);
            return site.refuse(position);
        }
    };
    // With no right-hand side, some libraries do not even factor.
    let is_empty = key.m == 0 || key.n == 0;
    if (is_empty || (routine.solves() && (key.nrhs == 0 || call.a == call.b))) && site.rival().is_some() {
        return site.target;
    }
    set_info(0);
    if is_empty {
        return None;
    }
    // SAFETY: the caller's contract, and these are the operands of the problem.
    let run = |plan: &LapackPlan| unsafe {
        let info = if site.target.is_some() { plan.try_run(&call) } else { Some(plan.run(&call)) };
        set_info(info.ok_or(Reason::NotFinite)? as i64);
        Ok(())
    };
    contain(site.target, || serve(&DECISIONS, site, &key, Effect::Updates, run))
}

/// Reads every argument before `info`, even if one is bad.
unsafe fn read(next: &mut Reader, routine: Routine) -> Result<(Lapack, LapackCall), Position> {
    // SAFETY: the arguments are read in the routine's order.
    unsafe {
        let uplo = if routine.is_cholesky() { next.uplo(1) } else { Ok(Uplo::Lower) };
        let trans = if routine == Routine::Getrs { next.trans(1) } else { Ok(Trans::N) };
        let m = next.size();
        let second = (routine != Routine::Potrf).then(|| next.size());
        let (a, lda) = next.matrix();
        let pivots =
            Pivots { first: if routine.is_cholesky() { null_mut() } else { next.address() }, is_wide: next.is_wide };
        let (b, ldb) = if routine.solves() { next.matrix() } else { (null_mut(), m.max(1)) };

        let (uplo, trans, first_size) = (uplo?, trans?, 1 + Position::from(has_letter(routine)));
        let lda_position = first_size + 2 + Position::from(second.is_some());
        require(m >= 0, first_size)?;
        require(second.is_none_or(|size| size >= 0), first_size + 1)?;
        require(lda >= m.max(1), lda_position)?;
        require(ldb >= m.max(1), lda_position + if routine.is_cholesky() { 2 } else { 3 })?;
        let sizes = if routine == Routine::Getrf { [m, second.unwrap_or(m), 0] } else { [m, m, second.unwrap_or(0)] };
        let plain = Lapack::new(routine, sizes.map(|size| size as usize), next.dtype);
        Ok((Lapack { uplo, trans, lda: lda as usize, ldb: ldb as usize, ..plain }, LapackCall { a, b, pivots }))
    }
}

impl CallKey for Lapack {
    type Plan = LapackPlan;
    const THREADS: fn(&LapackPlan) -> usize = LapackPlan::threads;

    fn problem(&self) -> Problem {
        self.canonical(DeviceKind::Cpu)
    }
}
