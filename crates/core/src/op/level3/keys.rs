//! The keys that the real and the complex routines share.

use std::fmt;

use super::Side;
use crate::op::dense::{Uplo, is_unit};
use crate::op::keys::{number, order, write_keys};
use crate::op::{Fields, Order, ProblemError, parse_count};

/// All of them but `trans`, whose letters differ, and the leading dimensions, whose defaults follow from the rest.
#[derive(Clone, Copy)]
pub(in crate::op) struct Keys {
    pub side: Side,
    pub uplo: Uplo,
    pub is_unit: bool,
    pub beta_zero: bool,
}

/// Which of them a routine takes.
pub(in crate::op) struct Taken {
    pub side: bool,
    pub uplo: bool,
    /// A routine that takes `diag` takes no `beta`.
    pub diag: bool,
}

impl Keys {
    /// Reads those that are taken, and the order of the matrices. The others keep these values.
    pub fn take(mut self, fields: &mut Fields, taken: Taken) -> Result<(Self, Order), ProblemError> {
        fields.take("alpha", number)?;
        if taken.uplo {
            self.uplo = fields.take("uplo", Uplo::parse)?.unwrap_or(self.uplo);
        }
        if taken.side {
            self.side = fields.take("side", Side::parse)?.unwrap_or(self.side);
        }
        if taken.diag {
            self.is_unit = fields.take("diag", is_unit)?.unwrap_or(false);
        } else {
            self.beta_zero = fields.take("beta", number)?.is_none_or(|beta| beta == 0.0);
        }
        Ok((self, fields.take("order", order)?.unwrap_or(Order::Row)))
    }

    /// Prints those that differ from the defaults.
    pub fn write(self, f: &mut fmt::Formatter<'_>, trans: &str, lds: [usize; 3], tight: [usize; 3]) -> fmt::Result {
        let keys: [(&str, &dyn fmt::Display, bool); 8] = [
            ("side", &"R", self.side == Side::Right),
            ("uplo", &"U", self.uplo == Uplo::Upper),
            ("trans", &trans, trans.bytes().any(|letter| letter != b'N')),
            ("diag", &"U", self.is_unit),
            ("lda", &lds[0], lds[0] != tight[0]),
            ("ldb", &lds[1], lds[1] != tight[1]),
            ("ldc", &lds[2], lds[2] != tight[2]),
            ("beta", &1, !self.beta_zero),
        ];
        write_keys(f, &keys)
    }
}

/// Reads the leading dimensions that have a key, which are a call's last.
pub(in crate::op) fn take_leading_dimensions(
    fields: &mut Fields,
    keys: [Option<&'static str>; 3],
    lds: &mut [usize; 3],
) -> Result<(), ProblemError> {
    for (key, ld) in keys.into_iter().zip(lds).filter_map(|(key, ld)| Some((key?, ld))) {
        *ld = fields.take(key, parse_count)?.unwrap_or(*ld);
    }
    fields.drop_defaults();
    Ok(())
}
