//! The innermost loops of a formula, compiled once for each instruction set.
//!
//! They are plain Rust over small arrays, which the compiler turns into vectors. A chunk is read whole before it is
//! written, so a result may take an argument's place. Closures would not inherit the instruction set, hence the macros.

use std::f64::consts::{LOG2_E, LOG10_E};
use std::hint::black_box;

use kernsmith_core::problem::fused::{Binary, Unary};
use kernsmith_tiles::Isa;

use super::folds::{Fold, fold, safe_root};
use super::real::{self, Real, SINE_LIMIT, mul_add};

/// The length of every element-wise loop is a multiple of this.
pub(super) const CHUNK: usize = 16;

/// A core fetches from memory a fifth faster when it reads at this many places than at one.
pub(super) const STREAMS: usize = 4;

/// An element-wise operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Op {
    Unary(Unary),
    Binary(Binary),
    Select,
    /// A step of a norm.
    Hypot,
    /// Whether the first argument takes the lead from the second in a search for the greatest, or else the least.
    Beats {
        is_least: bool,
    },
}

type SumApart<T> = unsafe fn([*const T; 2], usize, usize) -> T;

/// The loops of one type and instruction set, which the processor must have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Loops<T> {
    /// Applies an operation to as many of three arguments as it takes.
    pub apply: unsafe fn(Op, *mut T, [*const T; 3], usize),
    /// Reduces a run of any length; only products read the second. Sums must be short enough to be made in `T`.
    pub fold: [unsafe fn(*const T, *const T, usize) -> T; 6],
    /// y += alpha·x, of any length.
    pub axpy: unsafe fn(T, *const T, *mut T, usize),
    /// The sums among the folds, over [`STREAMS`] runs of a length that is a multiple of [`CHUNK`], a gap apart.
    pub sum_apart: [SumApart<T>; 4],
    /// `axpy` over such runs.
    pub axpy_apart: unsafe fn(T, *const T, *mut T, usize, usize),
    /// x *= alpha, of any length.
    pub scal: unsafe fn(T, *mut T, usize),
}

/// Keeps the compiler from vectorising the loop that calls this. It would put one element of each of several chunks in a
/// vector, by gathering them, which is ten times slower than taking a chunk at a time.
#[inline(always)]
pub(crate) fn one_chunk_at_a_time() {
    black_box(());
}

#[inline(always)]
unsafe fn apply<T: Real, const FMA: bool>(op: Op, to: *mut T, from: [*const T; 3], count: usize) {
    let (zero, one) = (T::of(0.0), T::of(1.0));
    macro_rules! each {
        (|$($name:ident @ $index:literal),+| $value:expr) => {
            for start in (0..count).step_by(CHUNK) {
                one_chunk_at_a_time();
                // SAFETY: the caller passes `count` elements of each array.
                unsafe {
                    $(let $name = from[$index].add(start).cast::<[T; CHUNK]>().read();)+
                    let mut results = [zero; CHUNK];
                    for lane in 0..CHUNK {
                        $(let $name = $name[lane];)+
                        results[lane] = $value;
                    }
                    to.add(start).cast::<[T; CHUNK]>().write(results);
                }
            }
        };
    }
    macro_rules! either {
        ($condition:expr, $then:expr, $otherwise:expr) => {
            if $condition { $then } else { $otherwise }
        };
    }
    // SAFETY: as above.
    let is_near = matches!(op, Op::Unary(Unary::Sin | Unary::Cos))
        && unsafe {
            fold::<T, FMA, CHUNK, { Fold::Max as u8 }>(from[0], from[0], count) < T::of(SINE_LIMIT)
                && fold::<T, FMA, CHUNK, { Fold::Min as u8 }>(from[0], from[0], count) > T::of(-SINE_LIMIT)
        };
    match op {
        Op::Unary(Unary::Negate) => each!(|x @ 0| -x),
        Op::Unary(Unary::Abs) => each!(|x @ 0| x.abs()),
        Op::Unary(Unary::Relu) => each!(|x @ 0| either!(x < zero, zero, x)),
        Op::Unary(Unary::Floor) => each!(|x @ 0| x.floor()),
        Op::Unary(Unary::Ceil) => each!(|x @ 0| x.ceil()),
        Op::Unary(Unary::Round) => each!(|x @ 0| x.round_ties_even()),
        Op::Unary(Unary::Trunc) => each!(|x @ 0| x.trunc()),
        Op::Unary(Unary::Sqrt) => each!(|x @ 0| x.sqrt()),
        Op::Unary(Unary::Rsqrt) => each!(|x @ 0| one / x.sqrt()),
        Op::Unary(Unary::Exp) => each!(|x @ 0| real::exp::<T, FMA>(x)),
        Op::Unary(Unary::Sigmoid) => each!(|x @ 0| one / (one + real::exp::<T, FMA>(-x))),
        Op::Unary(Unary::Tanh) => each!(|x @ 0| real::tanh::<T, FMA>(x)),
        Op::Unary(Unary::Log) => each!(|x @ 0| real::log::<T, FMA>(x)),
        Op::Unary(Unary::Log2) => each!(|x @ 0| real::log::<T, FMA>(x) * T::of(LOG2_E)),
        Op::Unary(Unary::Log10) => each!(|x @ 0| real::log::<T, FMA>(x) * T::of(LOG10_E)),
        Op::Unary(Unary::Sin) if is_near => each!(|x @ 0| real::sine::<T, FMA>(x, 0.0)),
        Op::Unary(Unary::Cos) if is_near => each!(|x @ 0| real::sine::<T, FMA>(x, 0.5)),
        Op::Unary(rare) => each!(|x @ 0| T::of(scalar(rare, x.into()))),
        Op::Binary(Binary::Add) => each!(|x @ 0, y @ 1| x + y),
        Op::Binary(Binary::Subtract) => each!(|x @ 0, y @ 1| x - y),
        Op::Binary(Binary::Multiply) => each!(|x @ 0, y @ 1| x * y),
        Op::Binary(Binary::Divide) => each!(|x @ 0, y @ 1| x / y),
        Op::Binary(Binary::Pow) => each!(|x @ 0, y @ 1| T::of(f64::powf(x.into(), y.into()))),
        Op::Binary(Binary::Min) => each!(|x @ 0, y @ 1| either!((x < y) | x.is_nan(), x, y)),
        Op::Binary(Binary::Max) => each!(|x @ 0, y @ 1| either!((x > y) | x.is_nan(), x, y)),
        Op::Binary(Binary::Less) => each!(|x @ 0, y @ 1| either!(x < y, one, zero)),
        Op::Binary(Binary::LessOrEqual) => each!(|x @ 0, y @ 1| either!(x <= y, one, zero)),
        Op::Binary(Binary::Equal) => each!(|x @ 0, y @ 1| either!(x == y, one, zero)),
        Op::Binary(Binary::NotEqual) => each!(|x @ 0, y @ 1| either!(x != y, one, zero)),
        Op::Select => each!(|condition @ 0, x @ 1, y @ 2| either!(condition != zero, x, y)),
        Op::Hypot => each!(|x @ 0, y @ 1| T::of(hypot(x.into(), y.into()))),
        Op::Beats { is_least } => each!(|x @ 0, y @ 1| either!(beats(x, y, is_least), one, zero)),
    }
}

/// Kept out of line, so that the choice among functions is not repeated for each lane.
#[inline(never)]
fn scalar(op: Unary, x: f64) -> f64 {
    op.apply(x)
}

/// Unlike the standard one, it lets no infinity hide a NaN.
pub(super) fn hypot(x: f64, y: f64) -> f64 {
    if x.is_nan() || y.is_nan() { f64::NAN } else { x.hypot(y) }
}

/// Whether a later term takes the lead. A NaN does, and an equal does not.
#[inline(always)]
pub(super) fn beats<T: Real>(term: T, leader: T, is_least: bool) -> bool {
    (if is_least { term < leader } else { term > leader }) | (term.is_nan() & !leader.is_nan())
}

macro_rules! loops {
    ($module:ident, $fma:literal $(, #[$features:meta])?) => {
        mod $module {
            use std::slice::{from_raw_parts, from_raw_parts_mut};

            use super::{Loops, Op, Real};
            use crate::op::formula::folds;

            pub(super) fn loops<T: Real>() -> Loops<T> {
                let fold = [fold::<T, 0>, fold::<T, 1>, fold::<T, 2>, fold::<T, 3>, fold::<T, 4>, fold::<T, 5>];
                let sum_apart = [sum_apart::<T, 0>, sum_apart::<T, 1>, sum_apart::<T, 2>, sum_apart::<T, 3>];
                Loops { apply, fold, axpy, sum_apart, axpy_apart, scal }
            }

            $(#[$features])?
            unsafe fn sum_apart<T: Real, const FOLD: u8>(from: [*const T; 2], count: usize, gap: usize) -> T {
                // SAFETY: the caller's contract.
                unsafe {
                    match T::IS_DOUBLE {
                        true => folds::sum_apart::<T, $fma, 8, FOLD>(from, count, gap),
                        false => folds::sum_apart::<T, $fma, 16, FOLD>(from, count, gap),
                    }
                }
            }

            $(#[$features])?
            unsafe fn axpy_apart<T: Real>(alpha: T, x: *const T, y: *mut T, count: usize, gap: usize) {
                // SAFETY: the caller's contract.
                unsafe { super::axpy_apart::<T, $fma>(alpha, x, y, count, gap) }
            }

            $(#[$features])?
            unsafe fn apply<T: Real>(op: Op, to: *mut T, from: [*const T; 3], count: usize) {
                // SAFETY: the caller's contract.
                unsafe { super::apply::<T, $fma>(op, to, from, count) }
            }

            $(#[$features])?
            unsafe fn fold<T: Real, const FOLD: u8>(x: *const T, y: *const T, count: usize) -> T {
                // SAFETY: the caller's contract.
                unsafe {
                    match T::IS_DOUBLE {
                        true => folds::fold::<T, $fma, 8, FOLD>(x, y, count),
                        false => folds::fold::<T, $fma, 16, FOLD>(x, y, count),
                    }
                }
            }

            $(#[$features])?
            unsafe fn axpy<T: Real>(alpha: T, x: *const T, y: *mut T, count: usize) {
                // SAFETY: the caller passes `count` elements of each, which do not overlap.
                unsafe { super::axpy::<T, $fma>(alpha, from_raw_parts(x, count), from_raw_parts_mut(y, count)) }
            }

            $(#[$features])?
            unsafe fn scal<T: Real>(alpha: T, x: *mut T, count: usize) {
                // SAFETY: the caller passes `count` elements.
                for x in unsafe { from_raw_parts_mut(x, count) } {
                    *x = alpha * *x;
                }
            }
        }
    };
}

#[inline(always)]
fn axpy<T: Real, const FMA: bool>(alpha: T, x: &[T], y: &mut [T]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y = mul_add::<T, FMA>(alpha, x, *y);
    }
}

#[inline(always)]
unsafe fn axpy_apart<T: Real, const FMA: bool>(alpha: T, x: *const T, y: *mut T, count: usize, gap: usize) {
    for at in (0..count).step_by(CHUNK) {
        for stream in 0..STREAMS {
            one_chunk_at_a_time();
            // SAFETY: the caller passes the runs.
            unsafe {
                let [x, y] = [x.cast_mut(), y].map(|first| first.add(at + stream * gap).cast::<[T; CHUNK]>());
                let mut sums = y.read();
                axpy::<T, FMA>(alpha, &x.read(), &mut sums);
                y.write(sums);
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
loops!(avx2, true, #[target_feature(enable = "avx2,fma")]);
#[cfg(target_arch = "x86_64")]
loops!(avx512, true, #[target_feature(enable = "avx512f,avx512vl,avx2,fma")]);
#[cfg(target_arch = "aarch64")]
loops!(neon, true);
loops!(portable, false);

impl<T: Real> Loops<T> {
    pub fn of(isa: Isa) -> Self {
        match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 | Isa::Avx512Vl => avx2::loops(),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => avx512::loops(),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => neon::loops(),
            _ => portable::loops(),
        }
    }

    /// The norm of a run that is short enough to be summed in `T`.
    pub unsafe fn norm(&self, x: *const T, count: usize) -> f64 {
        // SAFETY: the caller passes `count` elements.
        let (squares, terms) =
            unsafe { (self.fold[Fold::Squares as usize](x, x, count), std::slice::from_raw_parts(x, count)) };
        if let Some(norm) = safe_root(squares) {
            return norm;
        }
        // SAFETY: as above.
        let [least, greatest]: [f64; 2] =
            [Fold::Min, Fold::Max].map(|fold| unsafe { self.fold[fold as usize](x, x, count) }.into());
        let scale = greatest.max(-least).max(0.0);
        if scale == 0.0 || scale.is_infinite() {
            return scale;
        }
        scale * terms.iter().map(|&term| (term.into() / scale).powi(2)).sum::<f64>().sqrt()
    }
}
