//! A product's keys: reading them, and printing those that differ from the defaults.

use std::fmt;

use super::{Epilogue, Fields, Gemm, Math, Order, ProblemError, Trans};
use crate::DType;
use crate::op::keys::{alignment, epilogue, input_type, math_mode, number, order, transpose, write_keys};
use crate::op::parse_count;

#[rustfmt::skip]
pub(super) const KEYS: &[&str] = &[
    "m", "n", "k", "batch", "dtype", "out", "math", "order", "trans", "trans_a", "trans_b", "lda", "ldb", "ldc",
    "stride_a", "stride_b", "stride_c", "alpha", "beta", "epilogue", "align", "ws",
];

pub(super) fn parse(fields: &mut Fields) -> Result<Gemm, ProblemError> {
    let (m, n, k) = (fields.size("m")?, fields.size("n")?, fields.size("k")?);
    let (dtype, math) = fields.take("dtype", input_type)?.unwrap_or((DType::F32, Math::Full));
    let both = fields.take("trans", transposes)?;
    let [trans_a, trans_b] = [("trans_a", 0), ("trans_b", 1)].map(|(key, side)| {
        match (fields.take(key, transpose)?, both.map(|both| both[side])) {
            (Some(one), Some(other)) if one != other => {
                Err(ProblemError::new(key, format!("{one:?}"), "the same as in `trans`"))
            }
            (one, other) => Ok(one.or(other).unwrap_or(Trans::N)),
        }
    });
    // Alpha's value changes no kernel.
    fields.take("alpha", number)?;
    let mut gemm = Gemm {
        batch: fields.take("batch", parse_count)?.unwrap_or(1),
        out: fields.take("out", str::parse)?.unwrap_or(dtype),
        math: fields.take("math", math_mode)?.unwrap_or(math),
        order: fields.take("order", order)?.unwrap_or(Order::Row),
        trans_a: trans_a?,
        trans_b: trans_b?,
        beta_zero: fields.take("beta", number)?.is_none_or(|beta| beta == 0.0),
        epilogue: fields.take("epilogue", epilogue)?.unwrap_or(Epilogue::None),
        align: fields.take("align", alignment)?.unwrap_or(Gemm::FULL_ALIGN),
        workspace: fields.take("ws", parse_count)?,
        ..Gemm::new(m, n, k, dtype)
    }
    .tight();
    for (key, ld) in [("lda", &mut gemm.lda), ("ldb", &mut gemm.ldb), ("ldc", &mut gemm.ldc)] {
        *ld = fields.take(key, parse_count)?.unwrap_or(*ld);
    }
    gemm = gemm.with_tight_strides();
    let strides = [&mut gemm.stride_a, &mut gemm.stride_b, &mut gemm.stride_c];
    for (key, stride) in ["stride_a", "stride_b", "stride_c"].into_iter().zip(strides) {
        *stride = fields.take(key, parse_count)?.unwrap_or(*stride);
    }
    gemm.validate()?;
    Ok(gemm)
}

fn transposes(text: &str) -> Result<[Trans; 2], &'static str> {
    match text.to_ascii_uppercase().as_str() {
        "NN" => Ok([Trans::N, Trans::N]),
        "NT" => Ok([Trans::N, Trans::T]),
        "TN" => Ok([Trans::T, Trans::N]),
        "TT" => Ok([Trans::T, Trans::T]),
        _ => Err("NN, NT, TN or TT"),
    }
}

impl fmt::Display for Gemm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "gemm:{}x{}x{}", self.m, self.n, self.k)?;
        let (tight, dense) = (self.tight(), self.with_tight_strides());
        let trans = format!("{:?}{:?}", self.trans_a, self.trans_b);
        let keys: [(&str, &dyn fmt::Display, bool); 16] = [
            ("dtype", &self.dtype, self.dtype != DType::F32),
            ("out", &self.out, self.out != self.dtype),
            ("math", &"tf32", self.math == Math::Tf32),
            ("order", &"col", self.order == Order::Col),
            ("trans", &trans, trans != "NN"),
            ("batch", &self.batch, self.batch != 1),
            ("lda", &self.lda, self.lda != tight.lda),
            ("ldb", &self.ldb, self.ldb != tight.ldb),
            ("ldc", &self.ldc, self.ldc != tight.ldc),
            ("stride_a", &self.stride_a, self.stride_a != dense.stride_a),
            ("stride_b", &self.stride_b, self.stride_b != dense.stride_b),
            ("stride_c", &self.stride_c, self.stride_c != dense.stride_c),
            ("beta", &1, !self.beta_zero),
            ("epilogue", &self.epilogue.name(), self.epilogue != Epilogue::None),
            ("align", &self.align, self.align != Self::FULL_ALIGN),
            ("ws", &self.workspace.unwrap_or(0), self.workspace.is_some()),
        ];
        write_keys(f, &keys)
    }
}
