//! A routine's keys: reading them, and printing those that differ from the defaults.

use std::fmt;

use super::{Complex, Form, Routine, Side};
use crate::DType;
use crate::op::dense::{Uplo, is_unit};
use crate::op::keys::{number, order, write_keys};
use crate::op::{Fields, Operation, Order, ProblemError, parse_count};

pub(super) fn parse((routine, dtype): (Routine, DType), fields: &mut Fields) -> Result<Complex, ProblemError> {
    let n = fields.size("n")?;
    let m = if routine == Routine::Herk { n } else { fields.size("m")? };
    let k = if routine == Routine::Trsm { 0 } else { fields.size("k")? };
    let mut call = Complex::new(routine, [m, n, k], dtype);
    fields.take("alpha", number)?;
    call.forms = fields.take("trans", |text| forms(routine, text))?.unwrap_or(call.forms);
    if routine != Routine::Gemm {
        call.uplo = fields.take("uplo", Uplo::parse)?.unwrap_or(call.uplo);
    }
    if routine == Routine::Trsm {
        call.side = fields.take("side", Side::parse)?.unwrap_or(call.side);
        call.is_unit = fields.take("diag", is_unit)?.unwrap_or(false);
    } else {
        call.beta_zero = fields.take("beta", number)?.is_none_or(|beta| beta == 0.0);
    }
    let is_by_columns = fields.take("order", order)? == Some(Order::Col);
    call = if is_by_columns { call.of_column_major() } else { call }.tight();
    let keys = if is_by_columns && routine == Routine::Gemm { ["ldb", "lda", "ldc"] } else { ["lda", "ldb", "ldc"] };
    let is_taken = [true, routine != Routine::Herk, routine != Routine::Trsm];
    for (index, key) in keys.into_iter().enumerate().filter(|&(index, _)| is_taken[index]) {
        call.lds[index] = fields.take(key, parse_count)?.unwrap_or(call.lds[index]);
    }
    fields.drop_defaults();
    call.validate()?;
    Ok(call)
}

fn forms(routine: Routine, text: &str) -> Result<[Form; 2], &'static str> {
    let form =
        |letter: u8| [Form::N, Form::T, Form::C].into_iter().find(|it| it.letter() == letter.to_ascii_uppercase());
    match (routine, &text.bytes().map(form).collect::<Vec<_>>()[..]) {
        (Routine::Gemm, &[Some(a), Some(b)]) => Ok([a, b]),
        (Routine::Trsm, &[Some(a)]) | (Routine::Herk, &[Some(a @ (Form::N | Form::C))]) => Ok([a, Form::N]),
        (Routine::Gemm, _) => Err("two of N, T and C"),
        (Routine::Herk, _) => Err("N or C"),
        (Routine::Trsm, _) => Err("N, T or C"),
    }
}

impl fmt::Display for Complex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { m, n, k, lds: [lda, ldb, ldc], .. }, tight) = (*self, self.tight().lds);
        match self.routine {
            Routine::Gemm => write!(f, "{}:{m}x{n}x{k}", self.op()),
            Routine::Herk => write!(f, "{}:{n}x{k}", self.op()),
            Routine::Trsm => write!(f, "{}:{m}x{n}", self.op()),
        }?;
        let forms = self.forms.iter().take(if self.routine == Routine::Gemm { 2 } else { 1 });
        let letters: String = forms.map(|form| char::from(form.letter())).collect();
        let keys: [(&str, &dyn fmt::Display, bool); 8] = [
            ("side", &"R", self.side == Side::Right),
            ("uplo", &"U", self.uplo == Uplo::Upper),
            ("trans", &letters, self.forms != [Form::N; 2]),
            ("diag", &"U", self.is_unit),
            ("lda", &lda, lda != tight[0]),
            ("ldb", &ldb, ldb != tight[1]),
            ("ldc", &ldc, ldc != tight[2]),
            ("beta", &1, !self.beta_zero),
        ];
        write_keys(f, &keys)
    }
}
