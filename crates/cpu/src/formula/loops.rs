//! The innermost loops of a formula, compiled once for each instruction set.
//!
//! They are plain Rust over small arrays, which the compiler turns into vectors. A chunk is read whole before it is
//! written, so a result may take an argument's place. Closures would not inherit the instruction set, hence the macros.

use std::f64::consts::{LOG2_E, LOG10_E};
use std::hint::black_box;

use kernsmith_core::problem::fused::{Binary, Unary};
use kernsmith_tiles::Isa;

use super::real::{self, Real, SINE_LIMIT, mul_add};

/// The length of every element-wise loop is a multiple of this.
pub(super) const CHUNK: usize = 16;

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

/// A reduction of one run of numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fold {
    Sum,
    Sizes,
    Squares,
    Products,
    Min,
    Max,
}

/// The loops of one type and instruction set, which the processor must have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Loops<T> {
    /// Applies an operation to as many of three arguments as it takes.
    pub apply: unsafe fn(Op, *mut T, [*const T; 3], usize),
    /// Reduces a run of any length; only products read the second. Sums must be short enough to be made in `T`.
    pub fold: [unsafe fn(*const T, *const T, usize) -> T; 6],
    /// y += alpha·x, of any length.
    pub axpy: unsafe fn(T, *const T, *mut T, usize),
    /// x *= alpha, of any length.
    pub scal: unsafe fn(T, *mut T, usize),
}

/// Keeps the compiler from vectorising the loop that calls this. It would put one element of each of several chunks in a
/// vector, by gathering them, which is ten times slower than taking a chunk at a time.
#[inline(always)]
fn one_chunk_at_a_time() {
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

#[inline(always)]
fn merge<T: Real, const FOLD: u8>(x: T, y: T) -> T {
    match FOLD {
        _ if FOLD < Fold::Min as u8 => x + y,
        _ if (if FOLD == Fold::Min as u8 { y < x } else { y > x }) | y.is_nan() => y,
        _ => x,
    }
}

#[inline(always)]
fn absorb<T: Real, const FMA: bool, const FOLD: u8>(total: T, x: T, y: T) -> T {
    match FOLD {
        _ if FOLD == Fold::Sizes as u8 => total + x.abs(),
        _ if FOLD == Fold::Squares as u8 => mul_add::<T, FMA>(x, x, total),
        _ if FOLD == Fold::Products as u8 => mul_add::<T, FMA>(x, y, total),
        _ => merge::<T, FOLD>(total, x),
    }
}

/// `LANES` elements fill a cache line. Four lines are summed apart, to hide the latency of an addition.
#[inline(always)]
unsafe fn fold<T: Real, const FMA: bool, const LANES: usize, const FOLD: u8>(
    x: *const T,
    y: *const T,
    count: usize,
) -> T {
    let empty = T::of([0.0, 0.0, 0.0, 0.0, f64::INFINITY, f64::NEG_INFINITY][usize::from(FOLD)]);
    let y = if FOLD == Fold::Products as u8 { y } else { x };
    // SAFETY: the caller passes `count` elements of each array, and every line that is read lies within them.
    unsafe {
        if count < LANES {
            return (0..count).fold(empty, |total, at| absorb::<T, FMA, FOLD>(total, *x.add(at), *y.add(at)));
        }
        let (mut totals, mut at) = ([[empty; LANES]; 4], 0);
        while at + 4 * LANES <= count {
            for (line, totals) in totals.iter_mut().enumerate() {
                absorb_line::<T, FMA, LANES, FOLD>(totals, x.add(at + line * LANES), y.add(at + line * LANES));
            }
            at += 4 * LANES;
        }
        for totals in &mut totals[..3] {
            if at + LANES <= count {
                absorb_line::<T, FMA, LANES, FOLD>(totals, x.add(at), y.add(at));
                at += LANES;
            }
        }
        if at < count {
            // The last line overlaps the one before, and only its new lanes count.
            let (mut with_all, seen) = (totals[3], (LANES - (count - at)) as u32);
            absorb_line::<T, FMA, LANES, FOLD>(&mut with_all, x.add(count - LANES), y.add(count - LANES));
            for lane in 0..LANES {
                totals[3][lane] = if lane as u32 >= seen { with_all[lane] } else { totals[3][lane] };
            }
        }
        let mut line = totals[0];
        for (lane, total) in line.iter_mut().enumerate() {
            let (first, second) = (merge::<T, FOLD>(*total, totals[1][lane]), totals[2][lane]);
            *total = merge::<T, FOLD>(first, merge::<T, FOLD>(second, totals[3][lane]));
        }
        // Without this the compiler lets the shape of the last additions decide how the loops above are vectorised.
        let (mut line, mut width) = (black_box(line), LANES / 2);
        while width > 0 {
            for lane in 0..width {
                line[lane] = merge::<T, FOLD>(line[lane], line[lane + width]);
            }
            width /= 2;
        }
        line[0]
    }
}

#[inline(always)]
unsafe fn absorb_line<T: Real, const FMA: bool, const LANES: usize, const FOLD: u8>(
    totals: &mut [T; LANES],
    x: *const T,
    y: *const T,
) {
    one_chunk_at_a_time();
    for (lane, total) in totals.iter_mut().enumerate() {
        // SAFETY: the caller passes a line of each array.
        *total = unsafe { absorb::<T, FMA, FOLD>(*total, *x.add(lane), *y.add(lane)) };
    }
}

macro_rules! loops {
    ($module:ident, $fma:literal $(, #[$features:meta])?) => {
        mod $module {
            use std::slice::{from_raw_parts, from_raw_parts_mut};

            use super::{Loops, Op, Real};

            pub(super) fn loops<T: Real>() -> Loops<T> {
                let fold = [fold::<T, 0>, fold::<T, 1>, fold::<T, 2>, fold::<T, 3>, fold::<T, 4>, fold::<T, 5>];
                Loops { apply, fold, axpy, scal }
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
                        true => super::fold::<T, $fma, 8, FOLD>(x, y, count),
                        false => super::fold::<T, $fma, 16, FOLD>(x, y, count),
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
        let (squares, terms): (f64, _) =
            unsafe { (self.fold[Fold::Squares as usize](x, x, count).into(), std::slice::from_raw_parts(x, count)) };
        // Squares that were lost below the type's range are nothing beside a sum of this size.
        let safe = T::MIN_POSITIVE.into() * 2f64.powi(72)..f64::INFINITY;
        if safe.contains(&squares) || squares.is_nan() {
            return squares.sqrt();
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
