//! Random routines of BLAS 1 and 2, and random expressions.

use fastrand::Rng;

use super::{Suite, edgy};
use crate::problem::fused::{Reducer, Unary};
use crate::problem::{Blas, Expr, Routine};
use crate::{Gemm, Order, Problem, Trans};

impl Suite {
    /// Seeds take the routines and the kinds of expression in turn, so that 24 cases meet them all.
    pub(super) fn random_formula(&self, seed: u64, rng: &mut Rng) -> Problem {
        let dtype = self.dtypes[rng.usize(..self.dtypes.len())];
        // Fast paths need contiguous, aligned operands, which free draws would almost never give.
        let is_plain = rng.bool();
        let align = if is_plain || rng.bool() { Gemm::FULL_ALIGN } else { (dtype.bytes() << rng.usize(..2)).min(16) };
        let (rows, columns) = (edgy(rng, self.max_size), edgy(rng, 4 * self.max_size));
        let columns = if is_plain { columns.next_multiple_of(4) } else { columns };
        let turn = (seed % 24) as usize;
        let Some(&routine) = [&Routine::ALL[..], &[Routine::Gemv; 3]].concat().get(turn) else {
            let text = statement(Reducer::ALL.get(turn % 8).copied(), rng);
            let expr = Expr::new(&text, Some(rows), columns, dtype).expect("the statement is well formed");
            return Problem::Expr(expr.with_align(align));
        };

        let (m, n) = if routine.has_matrix() { (rows, columns) } else { (1, edgy(rng, self.max_size.pow(2))) };
        let mut blas = Blas { align, ..Blas::new(routine, m, n, dtype) };
        let mut increment = || if is_plain { 1 } else { [1, 1, -1, 2, -3, 7][rng.usize(..6)] };
        blas.incx = increment();
        blas.incy = if routine.has_y() { increment() } else { 1 };
        if routine.has_matrix() {
            blas.lda += rng.usize(..3) * if is_plain { 4 } else { 1 };
            if rng.bool() {
                blas = Blas { order: Order::Col, m: n, n: m, ..blas };
            }
        }
        if routine == Routine::Gemv {
            (blas.trans, blas.beta_zero) = (if rng.bool() { Trans::T } else { Trans::N }, rng.bool());
        }
        Problem::Blas(blas)
    }
}

fn statement(reducer: Option<Reducer>, rng: &mut Rng) -> String {
    let body = match reducer {
        Some(Reducer::Norm) => "a*x".to_owned(),
        _ => format!("x{}{}", ["+", "*"][rng.usize(..2)], term(3, rng)),
    };
    let declarations = [("R", ",R=row"), ("C", ",C=col")].into_iter().filter(|(name, _)| body.contains(name));
    let declarations: String = declarations.map(|(_, declaration)| declaration).collect();
    match reducer {
        Some(reducer) => {
            format!("y={}({body}{}){declarations}", reducer.name(), ["", ",axis=0", ",axis=1"][rng.usize(..3)])
        }
        None if rng.bool() => format!("y=y-{body}{declarations}"),
        None => format!("y={body}{declarations}"),
    }
}

fn term(depth: usize, rng: &mut Rng) -> String {
    const LEAVES: [&str; 9] = ["x", "z", "z", "R", "C", "a", "b", "0.3", "2"];
    const OPERATORS: [&str; 10] = ["+", "-", "*", "+", "*", "/", "<", ">=", "!=", "**"];
    let (choice, pick) = (if depth == 0 { 0 } else { rng.usize(..8) }, rng.usize(..1 << 16));
    let mut inner = || term(depth.saturating_sub(1), rng);
    match choice {
        0 => LEAVES[pick % LEAVES.len()].to_owned(),
        1 | 2 => format!("{}({})", Unary::ALL[pick % Unary::ALL.len()].name(), inner()),
        3 => format!("{}({},{})", ["min", "max"][pick % 2], inner(), inner()),
        4 => format!("where({}>0,{},{})", inner(), inner(), inner()),
        _ => format!("({}{}{})", inner(), OPERATORS[pick % OPERATORS.len()], inner()),
    }
}
