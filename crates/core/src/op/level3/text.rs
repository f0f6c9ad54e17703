//! A routine's keys: reading them, and printing those that differ from the defaults.

use std::fmt;

use super::keys::{Keys, Taken, take_leading_dimensions};
use super::{Level3, Routine};
use crate::DType;
use crate::op::dense::real_type;
use crate::op::keys::{transpose, write_keys};
use crate::op::{Fields, Order, ProblemError, Trans};

pub(super) fn parse(routine: Routine, fields: &mut Fields) -> Result<Level3, ProblemError> {
    let [rows, columns] = routine.size_names().map(|name| fields.size(name));
    let mut call = Level3::new(routine, rows?, columns?, fields.take("dtype", real_type)?.unwrap_or(DType::F32));
    if routine != Routine::Symm {
        call.trans = fields.take("trans", transpose)?.unwrap_or(call.trans);
    }
    let taken = Taken { side: !routine.is_rank_update(), uplo: true, diag: routine.is_triangular() };
    let (Keys { side, uplo, is_unit, beta_zero }, order) = call.keys().take(fields, taken)?;
    call = Level3 { side, uplo, is_unit, beta_zero, ..call };
    call = if order == Order::Col { call.of_column_major() } else { call }.tight();
    let lds = [Some("lda"), (routine != Routine::Syrk).then_some("ldb"), (!routine.is_triangular()).then_some("ldc")];
    take_leading_dimensions(fields, lds, &mut call.lds)?;
    call.validate().map(|()| call)
}

impl Level3 {
    fn keys(&self) -> Keys {
        Keys { side: self.side, uplo: self.uplo, is_unit: self.is_unit, beta_zero: self.beta_zero }
    }
}

impl fmt::Display for Level3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}x{}", self.routine.name(), self.rows, self.columns)?;
        write_keys(f, &[("dtype", &self.dtype, self.dtype != DType::F32)])?;
        self.keys().write(f, if self.trans == Trans::T { "T" } else { "N" }, self.lds, self.tight().lds)
    }
}
