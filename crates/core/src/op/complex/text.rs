//! A routine's keys: reading them, and printing those that differ from the defaults.

use std::fmt;

use super::{Complex, Form, Routine};
use crate::DType;
use crate::op::level3::keys::{Keys, Taken, take_leading_dimensions};
use crate::op::{Fields, Operation, Order, ProblemError};

pub(super) fn parse((routine, dtype): (Routine, DType), fields: &mut Fields) -> Result<Complex, ProblemError> {
    let n = fields.size("n")?;
    let m = if routine == Routine::Herk { n } else { fields.size("m")? };
    let k = if routine == Routine::Trsm { 0 } else { fields.size("k")? };
    let mut call = Complex::new(routine, [m, n, k], dtype);
    call.forms = fields.take("trans", |text| forms(routine, text))?.unwrap_or(call.forms);
    let (is_product, is_solve) = (routine == Routine::Gemm, routine == Routine::Trsm);
    let taken = Taken { side: is_solve, uplo: !is_product, diag: is_solve };
    let (Keys { side, uplo, is_unit, beta_zero }, order) = call.keys().take(fields, taken)?;
    call = Complex { side, uplo, is_unit, beta_zero, ..call };
    call = if order == Order::Col { call.of_column_major() } else { call }.tight();
    let [first, second] = if order == Order::Col && is_product { ["ldb", "lda"] } else { ["lda", "ldb"] };
    let lds = [Some(first), (routine != Routine::Herk).then_some(second), (!is_solve).then_some("ldc")];
    take_leading_dimensions(fields, lds, &mut call.lds)?;
    call.validate().map(|()| call)
}

impl Complex {
    fn keys(&self) -> Keys {
        Keys { side: self.side, uplo: self.uplo, is_unit: self.is_unit, beta_zero: self.beta_zero }
    }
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
        let Self { m, n, k, .. } = *self;
        match self.routine {
            Routine::Gemm => write!(f, "{}:{m}x{n}x{k}", self.op()),
            Routine::Herk => write!(f, "{}:{n}x{k}", self.op()),
            Routine::Trsm => write!(f, "{}:{m}x{n}", self.op()),
        }?;
        let forms = self.forms.iter().take(if self.routine == Routine::Gemm { 2 } else { 1 });
        let letters: String = forms.map(|form| char::from(form.letter())).collect();
        self.keys().write(f, &letters, self.lds, self.tight().lds)
    }
}
