//! The outer-product tile: each step broadcasts a column of A against a row of B, and C stays in registers.

// The loops index several arrays in step, and must unroll fully for those arrays to live in registers.
#![allow(clippy::needless_range_loop)]

use crate::real::Real;
use crate::vector::{CACHE_LINE, Vector, prefetch};

/// Computes C = alpha·A·B + beta·C over a [`Grid`]. The arguments are the grid, A, B, C, alpha and beta. C is not read
/// if beta is zero.
///
/// The pointers must be valid for every element that the grid describes.
pub type OuterFn = unsafe fn(&Grid, *const u8, *const u8, *mut u8, f64, f64);

/// A loop over tiles, and how far each operand moves from one tile to the next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sweep {
    /// How many tiles; at least one.
    pub tiles: usize,
    /// A's step.
    pub a: usize,
    /// B's step.
    pub b: usize,
    /// C's step.
    pub c: usize,
}

/// How a tile reads its operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reading {
    /// Whole vectors that are already near.
    #[default]
    Plain,
    /// Whole vectors, asking for the tile of C first and for memory this far past each read of A and B.
    Ahead {
        /// The distance in A.
        a: usize,
        /// The distance in B.
        b: usize,
    },
    /// The last vector of each row of B and C has only this many lanes.
    Partial(usize),
}

/// Tiles of one shape that cover a block of C. A has any strides; the rows of B and C are contiguous.
///
/// Looping here, and not in the driver, spreads the cost of a call over many tiles when the depth is small.
#[derive(Clone, Copy, Debug, Default)]
pub struct Grid {
    /// The length of each sum; at least one.
    pub depth: usize,
    /// From one row of A to the next.
    pub a_row: usize,
    /// From one column of A to the next.
    pub a_step: usize,
    /// From one row of B to the next.
    pub b_step: usize,
    /// From one row of C to the next.
    pub c_row: usize,
    /// The outer loop over tiles.
    pub slow: Sweep,
    /// The inner loop over tiles.
    pub fast: Sweep,
    /// How to read.
    pub reading: Reading,
}

/// The first elements of one tile's operands.
#[derive(Clone, Copy)]
pub(crate) struct Corner<T> {
    pub a: *const T,
    pub b: *const T,
    pub c: *mut T,
}

impl<T> Corner<T> {
    #[inline(always)]
    fn advance(&mut self, sweep: &Sweep) {
        *self =
            Self { a: self.a.wrapping_add(sweep.a), b: self.b.wrapping_add(sweep.b), c: self.c.wrapping_add(sweep.c) };
    }
}

/// An [`OuterFn`] for tiles of `R` rows and `W` vectors.
#[inline(always)]
pub(crate) unsafe fn multiply<V: Vector, const R: usize, const W: usize>(
    grid: &Grid,
    corner: Corner<V::Element>,
    [alpha, beta]: [f64; 2],
) {
    let scales = [V::Element::of(alpha), V::Element::of(beta)];
    // SAFETY: the caller's contract.
    unsafe {
        match grid.reading {
            Reading::Plain => sweep::<V, R, W, false, false>(grid, corner, scales, V::LANES, [0; 2]),
            Reading::Ahead { a, b } => sweep::<V, R, W, false, true>(grid, corner, scales, V::LANES, [a, b]),
            Reading::Partial(lanes) => sweep::<V, R, W, true, false>(grid, corner, scales, lanes, [0; 2]),
        }
    }
}

#[inline(always)]
unsafe fn sweep<V: Vector, const R: usize, const W: usize, const PARTIAL: bool, const AHEAD: bool>(
    grid: &Grid,
    mut first: Corner<V::Element>,
    scales: [V::Element; 2],
    last_lanes: usize,
    ahead: [usize; 2],
) {
    // SAFETY: each corner is that of a tile of the grid, which the caller vouches for.
    unsafe {
        let part = V::part(last_lanes);
        for _ in 0..grid.slow.tiles {
            let mut corner = first;
            for _ in 0..grid.fast.tiles {
                let sums = accumulate::<V, R, W, PARTIAL, AHEAD>(grid, corner, part, ahead);
                update::<V, R, W, PARTIAL>(sums, corner.c, opaque(grid.c_row), scales, part);
                corner.advance(&grid.fast);
            }
            first.advance(&grid.slow);
        }
    }
}

#[inline(always)]
unsafe fn accumulate<V: Vector, const R: usize, const W: usize, const PARTIAL: bool, const AHEAD: bool>(
    grid: &Grid,
    Corner { mut a, mut b, c }: Corner<V::Element>,
    part: V::Part,
    [a_ahead, b_ahead]: [usize; 2],
) -> [[V; W]; R] {
    let lines = (W * size_of::<V>()).div_ceil(CACHE_LINE);
    // SAFETY: the reads stay within `depth` columns of R rows of A, and `depth` rows of B. `depth` is not zero.
    unsafe {
        if AHEAD {
            let c_row = opaque(grid.c_row);
            for row in 0..R {
                for line in 0..lines {
                    prefetch(c.add(row * c_row).wrapping_byte_add(line * CACHE_LINE));
                }
            }
        }
        let mut sums = [[V::zero(); W]; R];
        let (a_row, a_step, b_step) = (opaque(grid.a_row), grid.a_step, grid.b_step);
        let mut steps = grid.depth;
        loop {
            let mut b_row = [V::zero(); W];
            for column in 0..W {
                b_row[column] = load::<V>(b.add(column * V::LANES), PARTIAL && column == W - 1, part);
            }
            if AHEAD {
                prefetch(a.wrapping_add(a_ahead));
                for line in 0..lines {
                    prefetch(b.wrapping_add(b_ahead).wrapping_byte_add(line * CACHE_LINE));
                }
            }
            for row in 0..R {
                let factor = V::splat(*a.add(row * a_row));
                for column in 0..W {
                    sums[row][column] = factor.mul_add(b_row[column], sums[row][column]);
                }
            }
            (a, b) = (a.wrapping_add(a_step), b.wrapping_add(b_step));
            steps -= 1;
            if steps == 0 {
                return sums;
            }
        }
    }
}

#[inline(always)]
unsafe fn update<V: Vector, const R: usize, const W: usize, const PARTIAL: bool>(
    mut sums: [[V; W]; R],
    c: *mut V::Element,
    c_row: usize,
    [alpha, beta]: [V::Element; 2],
    part: V::Part,
) {
    // SAFETY: every address is that of one of the tile's vectors of C.
    unsafe {
        if alpha != V::Element::ONE {
            for row in 0..R {
                for column in 0..W {
                    sums[row][column] = sums[row][column].mul(V::splat(alpha));
                }
            }
        }
        if beta != V::Element::ZERO {
            for row in 0..R {
                for column in 0..W {
                    let old = load::<V>(c.add(row * c_row + column * V::LANES), PARTIAL && column == W - 1, part);
                    sums[row][column] = old.mul_add(V::splat(beta), sums[row][column]);
                }
            }
        }
        for row in 0..R {
            for column in 0..W {
                let to = c.add(row * c_row + column * V::LANES);
                if PARTIAL && column == W - 1 {
                    sums[row][column].store_part(to, part)
                } else {
                    sums[row][column].store(to)
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn load<V: Vector>(from: *const V::Element, is_partial: bool, part: V::Part) -> V {
    // SAFETY: the caller's contract.
    unsafe { if is_partial { V::load_part(from, part) } else { V::load(from) } }
}

/// Hides a stride from the optimiser, which would otherwise compute every multiple of it before the loops over tiles
/// and keep them all on the stack: for a small product that costs more than the arithmetic.
#[inline(always)]
pub(crate) fn opaque(#[allow(unused_mut)] mut stride: usize) -> usize {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: the assembly is empty.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) stride, options(nomem, nostack, preserves_flags));
    }
    stride
}
