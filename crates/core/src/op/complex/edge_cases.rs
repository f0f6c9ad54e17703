//! Random calls, with the sizes and padding that kernels tend to get wrong.

use fastrand::Rng;

use super::{Complex, Form, Routine, Side};
use crate::conformance::{Suite, edge_size};
use crate::op::dense::{Uplo, padded};

/// Turns take the routines in order.
pub(super) fn draw(suite: &Suite, turn: u64, rng: &mut Rng) -> Complex {
    let (routine, dtype) = (Routine::ALL[(turn % Routine::ALL.len() as u64) as usize], suite.dtype(rng).accumulator());
    let [m, n, k] = [1, 1, 2].map(|times| edge_size(rng, times * suite.max_size));
    let [a, b] = [(); 2].map(|()| [Form::N, Form::T, Form::C][rng.usize(..3)]);
    let (uplo, beta_zero) = (Uplo::draw(rng), rng.bool());
    let call = match routine {
        Routine::Gemm => Complex { forms: [a, b], beta_zero, ..Complex::new(routine, [m, n, k], dtype) },
        Routine::Herk => {
            let forms = [if rng.bool() { Form::N } else { Form::C }, Form::N];
            Complex { forms, uplo, beta_zero, ..Complex::new(routine, [n, n, k], dtype) }
        }
        Routine::Trsm => {
            let (side, is_unit) = (if rng.bool() { Side::Left } else { Side::Right }, rng.bool());
            Complex { forms: [a, Form::N], side, uplo, is_unit, ..Complex::new(routine, [m, n, 0], dtype) }
        }
    };
    Complex {
        lds: call.layouts().map(|layout| if layout.length == 0 { 1 } else { padded(layout.length, rng) }),
        ..call
    }
}
