//! A routine's keys: reading them, and printing those that differ from the defaults.

use std::fmt;

use super::{Level3, Routine, Side};
use crate::DType;
use crate::op::dense::{Uplo, is_unit, real_type};
use crate::op::keys::{number, order, transpose, write_keys};
use crate::op::{Fields, Order, ProblemError, Trans, parse_count};

pub(super) fn parse(routine: Routine, fields: &mut Fields) -> Result<Level3, ProblemError> {
    let [rows, columns] = routine.size_names().map(|name| fields.size(name));
    let mut call = Level3::new(routine, rows?, columns?, fields.take("dtype", real_type)?.unwrap_or(DType::F32));
    fields.take("alpha", number)?;
    call.uplo = fields.take("uplo", Uplo::parse)?.unwrap_or(call.uplo);
    if !routine.is_rank_update() {
        call.side = fields.take("side", Side::parse)?.unwrap_or(call.side);
    }
    if routine != Routine::Symm {
        call.trans = fields.take("trans", transpose)?.unwrap_or(call.trans);
    }
    if routine.is_triangular() {
        call.is_unit = fields.take("diag", is_unit)?.unwrap_or(false);
    } else {
        call.beta_zero = fields.take("beta", number)?.is_none_or(|beta| beta == 0.0);
    }
    call = if fields.take("order", order)? == Some(Order::Col) { call.of_column_major() } else { call }.tight();
    let is_taken = [true, routine != Routine::Syrk, !routine.is_triangular()];
    for (index, key) in ["lda", "ldb", "ldc"].into_iter().enumerate().filter(|&(index, _)| is_taken[index]) {
        call.lds[index] = fields.take(key, parse_count)?.unwrap_or(call.lds[index]);
    }
    fields.drop_defaults();
    call.validate()?;
    Ok(call)
}

impl fmt::Display for Level3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}x{}", self.routine.name(), self.rows, self.columns)?;
        let ([lda, ldb, ldc], tight) = (self.lds, self.tight().lds);
        let keys: [(&str, &dyn fmt::Display, bool); 9] = [
            ("dtype", &self.dtype, self.dtype != DType::F32),
            ("side", &"R", self.side == Side::Right),
            ("uplo", &"U", self.uplo == Uplo::Upper),
            ("trans", &"T", self.trans == Trans::T),
            ("diag", &"U", self.is_unit),
            ("lda", &lda, lda != tight[0]),
            ("ldb", &ldb, ldb != tight[1]),
            ("ldc", &ldc, ldc != tight[2]),
            ("beta", &1, !self.beta_zero),
        ];
        write_keys(f, &keys)
    }
}
