//! A routine's keys: reading them, and printing those that differ from the defaults.

use std::fmt;

use super::{Lapack, Routine};
use crate::DType;
use crate::op::dense::{Uplo, real_type};
use crate::op::keys::{transpose, write_keys};
use crate::op::{Fields, ProblemError, Trans, parse_count};

pub(super) fn parse(routine: Routine, fields: &mut Fields) -> Result<Lapack, ProblemError> {
    let n = fields.size("n")?;
    let m = if routine == Routine::Getrf { fields.size("m")? } else { n };
    let nrhs = if routine.solves() { fields.size("nrhs")? } else { 0 };
    let mut call = Lapack::new(routine, [m, n, nrhs], fields.take("dtype", real_type)?.unwrap_or(DType::F32));
    call.lda = fields.take("lda", parse_count)?.unwrap_or(call.lda);
    if routine.solves() {
        call.ldb = fields.take("ldb", parse_count)?.unwrap_or(call.ldb);
    }
    if routine.is_cholesky() {
        call.uplo = fields.take("uplo", Uplo::parse)?.unwrap_or(call.uplo);
    }
    if routine == Routine::Getrs {
        call.trans = fields.take("trans", transpose)?.unwrap_or(call.trans);
    }
    call.validate()?;
    Ok(call)
}

impl fmt::Display for Lapack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { routine, m, n, nrhs, .. } = *self;
        match routine {
            Routine::Potrf => write!(f, "{}:{n}", routine.name()),
            Routine::Getrf => write!(f, "{}:{m}x{n}", routine.name()),
            _ => write!(f, "{}:{n}x{nrhs}", routine.name()),
        }?;
        let keys: [(&str, &dyn fmt::Display, bool); 5] = [
            ("dtype", &self.dtype, self.dtype != DType::F32),
            ("uplo", &"U", self.uplo == Uplo::Upper),
            ("trans", &"T", self.trans == Trans::T),
            ("lda", &self.lda, self.lda != m.max(1)),
            ("ldb", &self.ldb, self.ldb != m.max(1)),
        ];
        write_keys(f, &keys)
    }
}
