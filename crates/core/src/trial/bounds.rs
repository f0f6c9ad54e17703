//! The reference for formulas: on the host, in f64, one point at a time, and sharing no code with any kernel.

use std::num::NonZero;
use std::ops::Range;
use std::thread;

use super::interval::{Arithmetic, Interval};
use super::{Pattern, Trial};
use crate::problem::fused::{Action, Binary, Fused, Node, Over, Reducer, Reduction, Unary};
use crate::problem::{Element, Operand};
use crate::{DType, Problem, host};

/// The points that are worth a thread.
const GRAIN: usize = 1 << 16;

/// The least and greatest right values of an operand that is written, laid out and encoded as it is.
///
/// Bounds that are NaN ask for a NaN. Bounds that are both infinities accept anything.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    /// The least values.
    pub low: Vec<u8>,
    /// The greatest values.
    pub high: Vec<u8>,
}

impl Trial {
    /// The bounds of each written operand of a formula, `slack` times as wide as they need be, with `gap` repeated
    /// between the elements. The inputs are this trial's [patterns](Trial::pattern).
    pub fn bounds(&self, problem: &Problem, slack: f64, gap: [u8; 2]) -> Vec<Bounds> {
        let Some(fused) = problem.fused() else { return Vec::new() };
        let operands = fused.operands();
        let inputs = operands.iter().zip(&fused.formula.arrays).enumerate().map(|(index, (operand, array))| Input {
            pattern: self.pattern(problem, index, operand),
            origin: fused.origin(array.shape),
            steps: array.shape.steps(),
        });
        let (scalars, arithmetic) = (self.scalars(problem), Arithmetic::of(fused.dtype));
        let reference = Reference { fused: &fused, inputs: inputs.collect(), scalars, arithmetic, slack, gap };
        let written = operands.iter().enumerate().filter(|(_, operand)| operand.is_written);
        written.map(|(index, operand)| reference.bounds(index, operand)).collect()
    }
}

struct Input {
    pattern: Option<Pattern>,
    origin: usize,
    steps: [isize; 2],
}

struct Reference<'a> {
    fused: &'a Fused,
    inputs: Vec<Input>,
    scalars: Vec<f64>,
    arithmetic: Arithmetic,
    slack: f64,
    gap: [u8; 2],
}

/// Maps pieces of `0..count` in order, on as many threads as `points` of work in all deserve.
fn in_pieces<T: Send>(count: usize, points: usize, work: impl Fn(Range<usize>) -> T + Sync) -> Vec<T> {
    if points < 2 * GRAIN {
        return vec![work(0..count)];
    }
    let pieces = thread::available_parallelism().map_or(1, NonZero::get).min(points / GRAIN);
    let (size, work) = (count.div_ceil(pieces).max(1), &work);
    thread::scope(|scope| {
        let spawn = |start: usize| scope.spawn(move || work(start..count.min(start + size)));
        let threads: Vec<_> = (0..count).step_by(size).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().expect("the reference does not panic")).collect()
    })
}

impl Reference<'_> {
    fn bounds(&self, array: usize, operand: &Operand) -> Bounds {
        let (layout, span) = (operand.layout, operand.layout.span());
        // A few long reductions share out their terms instead.
        let is_few = self.fused.formula.reduction().is_some() && layout.lines * layout.length < 16;
        let pieces = in_pieces(span, if is_few { 0 } else { self.fused.points() }, |offsets| {
            let (mut piece, mut values) = (Bounds::default(), Vec::new());
            for offset in offsets {
                let point =
                    (layout.lines == 1 || offset % layout.ld < layout.length).then(|| self.point_of(array, offset));
                let interval = point.map(|point| match &self.fused.formula.action {
                    Action::Store(stores) => {
                        let store = stores.iter().find(|store| store.array == array).expect("the array is written");
                        self.evaluate(point, store.node, &mut values)
                    }
                    Action::Reduce(reduction) => self.reduce(reduction, point, is_few),
                });
                self.append(&mut piece, operand.element, interval);
            }
            piece
        });
        let joined = pieces.into_iter().reduce(|mut all, piece| {
            all.low.extend(piece.low);
            all.high.extend(piece.high);
            all
        });
        joined.unwrap_or_default()
    }

    /// The point of the grid that an element of a written array belongs to.
    fn point_of(&self, array: usize, offset: usize) -> [usize; 2] {
        let distance = offset.abs_diff(self.inputs[array].origin);
        match self.inputs[array].steps.map(isize::unsigned_abs) {
            [0, 0] => [0, 0],
            [0, 1] => [0, distance],
            [0, step] => [0, distance / step],
            [step, 0] => [distance / step, 0],
            [ld, _] => [offset / ld, offset % ld],
        }
    }

    fn append(&self, bounds: &mut Bounds, element: Element, interval: Option<Interval>) {
        let Some(interval) = interval else {
            let gap = || self.gap.into_iter().cycle().take(element.bytes());
            bounds.low.extend(gap());
            return bounds.high.extend(gap());
        };
        let extra = (self.slack - 1.0) * (interval.high - interval.low) / 2.0;
        let Interval { low, high } =
            if extra.is_finite() && element != Element::Index { interval.widened(extra, 0.0) } else { interval };
        for (bytes, value) in [(&mut bounds.low, low), (&mut bounds.high, high)] {
            match element {
                Element::Index => bytes.extend((value as u64).to_ne_bytes()),
                Element::Float(DType::F64) => bytes.extend(value.to_ne_bytes()),
                Element::Float(DType::F32) => bytes.extend((value as f32).to_ne_bytes()),
                // Kernels round to f32 first, and so must this, or a value half way could go the other way.
                Element::Float(DType::F16) => bytes.extend(half::f16::from_f32(value as f32).to_ne_bytes()),
                Element::Float(DType::Bf16) => bytes.extend(half::bf16::from_f32(value as f32).to_ne_bytes()),
            }
        }
    }

    #[inline]
    fn load(&self, array: usize, [row, column]: [usize; 2]) -> Interval {
        let Input { pattern, origin, steps } = &self.inputs[array];
        let offset = origin.wrapping_add_signed(row as isize * steps[0] + column as isize * steps[1]);
        Interval::point(pattern.map_or(f64::NAN, |pattern| pattern.stored(offset, self.fused.dtype)))
    }

    /// One step's value at one point. `values` is room for the steps.
    fn evaluate(&self, point: [usize; 2], step: usize, values: &mut Vec<Interval>) -> Interval {
        values.clear();
        for node in &self.fused.formula.nodes[..=step] {
            values.push(match *node {
                Node::Load(array) => self.load(array, point),
                Node::Scalar(index) => Interval::point(self.scalars[index]),
                Node::Constant(bits) => {
                    Interval::point(host::round(self.fused.dtype.accumulator(), f64::from_bits(bits)))
                }
                Node::Unary(op, x) => self.arithmetic.unary(op, values[x]),
                Node::Binary(op, x, y) => self.arithmetic.binary(op, values[x], values[y]),
                Node::Select(condition, x, y) => values[condition].select(values[x], values[y]),
            });
        }
        values[step]
    }

    /// The result that belongs to a point.
    fn reduce(&self, reduction: &Reduction, point: [usize; 2], is_shared: bool) -> Interval {
        let terms = Terms { reference: self, reduction, point, is_shared };
        let value = match reduction.reducer {
            Reducer::Sum => terms.sum(),
            Reducer::Norm => terms.norm(),
            Reducer::Min | Reducer::Max => terms.extreme(),
            Reducer::ArgMin | Reducer::ArgMax => terms.position(),
        };
        let scaled = |scalar: usize, value| {
            let factor = Interval::point(self.scalars[scalar]);
            factor.select(self.arithmetic.binary(Binary::Multiply, factor, value), factor)
        };
        let value = if reduction.has_alpha { scaled(0, value) } else { value };
        match reduction.has_beta {
            true => self.arithmetic.binary(Binary::Add, value, scaled(1, self.load(reduction.result, point))),
            false => value,
        }
    }
}

/// The terms of one result.
struct Terms<'a> {
    reference: &'a Reference<'a>,
    reduction: &'a Reduction,
    point: [usize; 2],
    is_shared: bool,
}

impl Terms<'_> {
    fn count(&self) -> usize {
        self.reference.fused.results_and_terms(self.reduction.over).1
    }

    /// Merges what `lift` makes of each term and its position, in order, and in blocks so that f64 sums stay accurate.
    fn fold<T>(&self, empty: T, lift: impl Fn(usize, Interval) -> T + Sync, merge: impl Fn(T, T) -> T + Sync) -> T
    where
        T: Copy + Send + Sync,
    {
        const BLOCK: usize = 512;
        let (count, Fused { rows, columns, .. }) = (self.count(), self.reference.fused);
        let pieces = in_pieces(count, if self.is_shared { count } else { 0 }, |positions| {
            let mut values = Vec::new();
            let mut term = |position: usize| {
                let point = match self.reduction.over {
                    Over::All if *rows > 1 => [position / columns, position % columns],
                    Over::All | Over::Columns => [self.point[0], position],
                    Over::Rows => [position, self.point[1]],
                };
                lift(position, self.reference.evaluate(point, self.reduction.term, &mut values))
            };
            let starts = positions.clone().step_by(BLOCK);
            starts
                .map(|start| (start..positions.end.min(start + BLOCK)).map(&mut term).fold(empty, &merge))
                .fold(empty, &merge)
        });
        pieces.into_iter().fold(empty, &merge)
    }

    /// The error of adding in any order, relative to the sum of the terms' sizes.
    fn summing_error(&self) -> f64 {
        self.reference.arithmetic.roundoff * (8 + self.count().min(Fused::MAX_CHAIN) / 2) as f64
    }

    fn sum(&self) -> Interval {
        let lift = |_, term: Interval| {
            let size = [term.low, term.high]
                .into_iter()
                .filter(|end| end.is_finite())
                .fold(0.0, |size, end| end.abs().max(size));
            [term.low, term.high, size, f64::from(!term.is_whole_number())]
        };
        let [low, high, size, fractions] =
            self.fold([0.0; 4], lift, |x, y| std::array::from_fn(|index| x[index] + y[index]));
        let is_exact = fractions == 0.0 && size * self.reference.arithmetic.roundoff <= 1.0;
        let error = if is_exact { 0.0 } else { size * self.summing_error() };
        Interval::between(low, high).widened(error, 0.0)
    }

    fn norm(&self) -> Interval {
        // Each end is a scale and a sum of squares over that scale's square.
        let merge = |x: (f64, f64), y: (f64, f64)| {
            let (large, small) = if x.0 < y.0 { (y, x) } else { (x, y) };
            let ratio = if small.0 == large.0 { 1.0 } else { small.0 / large.0 };
            (large.0, large.1 + small.1 * ratio * ratio)
        };
        let lift = |_, term: Interval| {
            let size = term.abs();
            ([(size.low, 1.0), (size.high, 1.0)], term == Interval::ANYTHING)
        };
        let (ends, is_unknown) = self.fold(([(0.0, 0.0); 2], false), lift, |(x, x_unknown), (y, y_unknown)| {
            ([merge(x[0], y[0]), merge(x[1], y[1])], x_unknown || y_unknown)
        });
        let [low, high] = ends.map(|(scale, squares)| scale * squares.sqrt());
        let norm = Interval::between(low, high).widened(0.0, self.summing_error());
        if is_unknown { Interval::ANYTHING } else { self.reference.arithmetic.rounded(norm, 8.0) }
    }

    fn extreme(&self) -> Interval {
        let (op, empty) = match self.reduction.reducer.is_least() {
            true => (Binary::Min, f64::INFINITY),
            false => (Binary::Max, f64::NEG_INFINITY),
        };
        self.fold(Interval::point(empty), |_, term| term, |x, y| self.reference.arithmetic.binary(op, x, y))
    }

    /// From the first to the last position that could win.
    fn position(&self) -> Interval {
        // Keys in which the greatest wins, and NaN is greater than infinity.
        let key = |term: Interval| {
            let is_least = self.reduction.reducer.is_least();
            let Interval { low, high } =
                if is_least { self.reference.arithmetic.unary(Unary::Negate, term) } else { term };
            match term {
                _ if term.is_nan() => Interval::point(f64::INFINITY),
                _ if term == Interval::ANYTHING => term,
                _ => Interval { low: low.min(f64::MAX), high: high.min(f64::MAX) },
            }
        };
        let first_greatest = |x: (f64, usize), y: (f64, usize)| if y.0 > x.0 { y } else { x };
        let (sure, leader) =
            self.fold((f64::NEG_INFINITY, 0), |position, term| (key(term).low, position), first_greatest);
        let contender = |position, term| {
            let high = key(term).high;
            [if high > sure || (high == sure && position < leader) { position } else { leader }; 2]
        };
        let [first, last] = self.fold([leader; 2], contender, |x, y| [x[0].min(y[0]), x[1].max(y[1])]);
        Interval { low: first as f64, high: last as f64 }
    }
}
