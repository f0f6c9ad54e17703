//! Reading and checking LAPACK's `trtrs`, which is a `trsm` that first looks for a zero on the diagonal.

use std::ptr::null_mut;

use kernsmith_core::problem::Level3;
use kernsmith_core::problem::level3::{Routine, Side};
use kernsmith_cpu::Level3Call;
use kernsmith_dropin::system::Next;

use crate::level3::{DECISIONS, Work, compute};
use crate::reader::{Position, Reader, load, require};
use crate::site::Site;

/// Serves, forwards or refuses one call.
///
/// # Safety
/// The reader must hold the arguments of `trtrs`.
pub unsafe fn handle(site: &'static Site, mut reader: Reader) -> Next {
    // SAFETY: the caller's contract.
    let (read, info) = unsafe { (read(&mut reader), reader.address()) };
    // SAFETY: `info` is an integer of the caller's width.
    let set_info = |value: i64| unsafe { reader.set_info(info, value) };
    let (given @ Level3 { rows, columns, dtype, is_unit, lds: [lda, ..], .. }, call) = match read {
        Ok(read) => read,
        Err(position) => {
            set_info(-position);
            return site.refuse(position);
        }
    };
    // For one vector a library has a faster way than the `trsm` that was raced.
    if columns <= 1 && site.rival().is_some() {
        return site.target;
    }
    // SAFETY: A has this many rows and columns.
    let is_zero =
        |row: &usize| unsafe { load(call.arrays[0].add(row * (lda + 1) * dtype.bytes()), dtype) }.to_bits() << 1 == 0;
    if let Some(row) = (0..if is_unit { 0 } else { rows }).find(is_zero) {
        set_info(row as i64 + 1);
        return site.rival().and(site.target);
    }
    set_info(0);
    let work = if rows == 0 || columns == 0 { Work::None } else { Work::InB };
    // SAFETY: the caller's contract, and these are the operands of the problem.
    unsafe { compute(&DECISIONS, site, &given.of_column_major(), &call, work) }
}

/// Reads every argument before `info`, even if one is bad. The call is by columns.
unsafe fn read(next: &mut Reader) -> Result<(Level3, Level3Call), Position> {
    // SAFETY: the arguments are read in the routine's order.
    let (uplo, trans, is_unit, rows, columns, (a, lda), (b, ldb)) = unsafe {
        (next.uplo(1), next.trans(2), next.is_unit(3), next.size(), next.size(), next.matrix(), next.matrix())
    };
    let (uplo, trans, is_unit) = (uplo?, trans?, is_unit?);
    let checks = [(rows >= 0, 4), (columns >= 0, 5), (lda >= rows.max(1), 7), (ldb >= rows.max(1), 9)];
    checks.into_iter().try_for_each(|(is_allowed, position)| require(is_allowed, position))?;
    let plain = Level3::new(Routine::Trsm, rows as usize, columns as usize, next.dtype);
    let given = Level3 { side: Side::Left, uplo, trans, is_unit, lds: [lda as usize, ldb as usize, 1], ..plain };
    Ok((given, Level3Call { alpha: [1.0, 0.0], beta: [0.0; 2], arrays: [a, b, null_mut()] }))
}
