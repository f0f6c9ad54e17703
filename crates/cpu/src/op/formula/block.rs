//! Evaluating a formula on a block of one row: each step is one vector loop over memory that stays in the first cache.
//!
//! The cost of choosing a loop is shared by a whole block, so no compiler is needed at run time.

use half::{bf16, f16};
use kernsmith_core::DType;
use kernsmith_core::problem::fused::{Fused, Node};
use kernsmith_tiles::prefetch_far;

use super::Arguments;
use super::loops::{CHUNK, Loops, Op};
use super::real::Real;
use crate::scratch::CACHE_LINE;

const PREFETCH_BYTES: usize = 2048;
/// Arrays of fewer bytes than this in all are likely to be in a cache.
const LEAST_PREFETCHED_BYTES: f64 = 8e6;

/// A run of one row.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub row: usize,
    pub column: usize,
    pub count: usize,
}

/// One array of a call.
#[derive(Clone, Copy, Debug)]
pub(super) struct View {
    dtype: DType,
    /// The element at the grid's first point.
    origin: *mut u8,
    steps: [isize; 2],
}

impl View {
    pub fn of(fused: &Fused, arguments: &Arguments, array: usize) -> Self {
        let shape = fused.formula.arrays[array].shape;
        let origin = arguments.arrays[array].wrapping_add(fused.origin(shape) * fused.dtype.bytes());
        Self { dtype: fused.dtype, origin, steps: shape.steps() }
    }

    #[inline]
    fn at<E>(&self, row: usize, column: usize) -> *mut E {
        self.origin.cast::<E>().wrapping_offset(row as isize * self.steps[0] + column as isize * self.steps[1])
    }

    /// The block itself, if loops can work on it where it lies.
    #[inline]
    pub fn in_place<T>(&self, block: Block) -> Option<*mut T> {
        let is_plain = self.steps[1] == 1 && self.dtype.bytes() == size_of::<T>() && block.count.is_multiple_of(CHUNK);
        is_plain.then(|| self.at(block.row, block.column))
    }

    /// Asks for the memory some way past a block. The processor would not, since each array is read in short bursts.
    #[inline]
    fn prefetch_past(&self, block: Block) {
        let size = self.dtype.bytes();
        if self.steps[1] == 1 {
            let offset = block.row as isize * self.steps[0] + block.column as isize;
            let first = self.origin.wrapping_offset(offset * size as isize).wrapping_add(PREFETCH_BYTES);
            (0..block.count * size).step_by(CACHE_LINE).for_each(|line| prefetch_far(first.wrapping_add(line)));
        }
    }

    /// The block must lie on the grid, whose arrays must be valid.
    #[inline]
    pub unsafe fn read<T: Real>(&self, block: Block, to: &mut [T]) {
        #[inline(always)]
        unsafe fn each<E: Copy, T: Copy>(view: &View, block: Block, to: &mut [T], widen: impl Fn(E) -> T) {
            let (from, to) = (view.at::<E>(block.row, block.column), to[..block.count].iter_mut());
            // SAFETY: the caller's contract.
            unsafe {
                match view.steps[1] {
                    0 => to.into_slice().fill(widen(*from)),
                    1 => to.enumerate().for_each(|(index, to)| *to = widen(*from.add(index))),
                    step => to.enumerate().for_each(|(index, to)| *to = widen(*from.offset(index as isize * step))),
                }
            }
        }
        // SAFETY: the caller's contract.
        unsafe {
            match self.dtype {
                DType::F16 => each(self, block, to, |value: f16| T::of(value.to_f32().into())),
                DType::Bf16 => each(self, block, to, |bits: u16| T::of(f32::from_bits(u32::from(bits) << 16).into())),
                DType::F32 | DType::F64 => each(self, block, to, |value: T| value),
            }
        }
    }

    /// As for [`View::read`], and no other thread may use the block.
    #[inline]
    pub unsafe fn write<T: Real>(&self, block: Block, from: &[T]) {
        #[inline(always)]
        unsafe fn each<E, T: Copy>(view: &View, block: Block, from: &[T], narrow: impl Fn(T) -> E) {
            let (to, from) = (view.at::<E>(block.row, block.column), from[..block.count].iter().enumerate());
            // SAFETY: the caller's contract.
            unsafe {
                match view.steps[1] {
                    1 => from.for_each(|(index, &value)| *to.add(index) = narrow(value)),
                    step => from.for_each(|(index, &value)| *to.offset(index as isize * step) = narrow(value)),
                }
            }
        }
        // SAFETY: the caller's contract.
        unsafe {
            match self.dtype {
                DType::F16 => each(self, block, from, |value| f16::from_f32(value.into() as f32)),
                DType::Bf16 => each(self, block, from, |value| bf16::from_f32(value.into() as f32)),
                DType::F32 | DType::F64 => each(self, block, from, |value| value),
            }
        }
    }
}

/// A buffer of a whole number of cache lines.
pub(super) struct Lines<T> {
    storage: Vec<T>,
    start: usize,
}

impl<T: Real> Lines<T> {
    pub fn new(length: usize) -> Self {
        let storage = vec![T::of(0.0); length + CHUNK];
        Self { start: storage.as_ptr().align_offset(64).min(CHUNK), storage }
    }

    /// The `index`-th run of `length` elements.
    pub fn run(&mut self, index: usize, length: usize) -> *mut T {
        assert!((index + 1) * length + CHUNK <= self.storage.len());
        self.storage.as_mut_ptr().wrapping_add(self.start + index * length)
    }
}

/// One thread's room for the steps of a formula.
pub(super) struct Evaluator<'a, T> {
    nodes: &'a [Node],
    loops: &'a Loops<T>,
    pub views: Vec<View>,
    /// Each step has `size` elements of it.
    room: Lines<T>,
    size: usize,
    /// Where each step's values for the last block are.
    values: Vec<*const T>,
    /// Whether loads are copied even where they could be used in place, as they must be if they are to outlive a store.
    copies_loads: bool,
    prefetches: bool,
}

impl<'a, T: Real> Evaluator<'a, T> {
    /// `size` is the longest block, a multiple of [`CHUNK`].
    pub fn new(fused: &'a Fused, loops: &'a Loops<T>, arguments: &Arguments, size: usize) -> Self {
        let formula = &fused.formula;
        let mut room = Lines::<T>::new(formula.nodes.len() * size);
        let values = formula.nodes.iter().enumerate().map(|(index, node)| {
            let own = room.run(index, size);
            let value = match *node {
                Node::Scalar(scalar) => arguments.scalars[scalar],
                Node::Constant(bits) => f64::from_bits(bits),
                _ => return own.cast_const(),
            };
            // SAFETY: the run has this size.
            unsafe { std::slice::from_raw_parts_mut(own, size) }.fill(T::of(value));
            own.cast_const()
        });
        let views = (0..formula.arrays.len()).map(|array| View::of(fused, arguments, array)).collect();
        let copies_loads = (0..formula.arrays.len()).filter(|&array| formula.writes(array)).count() > 1;
        let prefetches = (fused.points() * fused.dtype.bytes() * formula.arrays.len()) as f64 > LEAST_PREFETCHED_BYTES;
        Self { nodes: &formula.nodes, loops, views, values: values.collect(), room, size, copies_loads, prefetches }
    }

    /// Evaluates every step. If the last is an operation and `last` is given, its values go there.
    ///
    /// The block must lie on the grid, whose arrays must be valid. Past its end, a chunk's lanes repeat the last
    /// column, so that they raise no floating-point flag of their own.
    #[inline]
    pub unsafe fn evaluate(&mut self, block: Block, last: Option<*mut T>) {
        if self.prefetches {
            self.views.iter().for_each(|view| view.prefetch_past(block));
        }
        for (index, node) in self.nodes.iter().enumerate() {
            let own = self.room.run(index, self.size);
            let (op, arguments) = match *node {
                Node::Scalar(_) | Node::Constant(_) => continue,
                Node::Unary(op, x) => (Op::Unary(op), [x; 3]),
                Node::Binary(op, x, y) => (Op::Binary(op), [x, y, y]),
                Node::Select(condition, x, y) => (Op::Select, [condition, x, y]),
                Node::Load(array) => {
                    let view = &self.views[array];
                    self.values[index] = view.in_place(block).filter(|_| !self.copies_loads).unwrap_or_else(|| {
                        // SAFETY: the caller's contract, and the run has this size.
                        unsafe {
                            let run = std::slice::from_raw_parts_mut(own, block.count.next_multiple_of(CHUNK));
                            view.read(block, run);
                            if let ([.., last], padding) = run.split_at_mut(block.count) {
                                padding.fill(*last);
                            }
                        }
                        own
                    });
                    continue;
                }
            };
            let to = last.filter(|_| index + 1 == self.nodes.len()).unwrap_or(own);
            // SAFETY: every step has whole chunks, in its own run or in place, and the plan checked the instruction set.
            unsafe {
                (self.loops.apply)(op, to, arguments.map(|step| self.values[step]), block.count.next_multiple_of(CHUNK))
            };
            self.values[index] = to;
        }
    }

    /// Where a step's values for the last block are.
    pub fn values(&self, step: usize) -> *const T {
        self.values[step]
    }
}
