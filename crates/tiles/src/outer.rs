//! The outer-product tile: each step broadcasts a column of A against a row of B, and C stays in registers.

// The loops index several arrays in step, and must unroll fully for those arrays to live in registers.
#![allow(clippy::needless_range_loop)]

use crate::real::Real;
use crate::vector::{CACHE_LINE, Vector, opaque, prefetch};

/// Computes C = alpha·A·B + beta·C over a [`Grid`]. The arguments are the grid, A, B, C, alpha and beta. C is not read
/// if beta is zero.
///
/// The pointers must be valid for every element that the grid describes.
pub type OuterFn = unsafe fn(&Grid, *const u8, *const u8, *mut u8, f64, f64);

/// The instances of one tile shape, by how they read their operands.
#[derive(Clone, Copy, Debug)]
pub struct OuterTile {
    /// Reads whole vectors.
    pub plain: OuterFn,
    /// Reads whole vectors, and asks for the tile of C and for what [`Grid::ahead`] points to.
    pub prefetching: OuterFn,
    /// The last vector of each row of B and C has only [`Grid::last_lanes`] lanes.
    pub partial: OuterFn,
}

/// A distance in bytes in each operand. It may wrap around, to lead backwards.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offsets {
    /// In A.
    pub a: usize,
    /// In B.
    pub b: usize,
    /// In C.
    pub c: usize,
}

/// Runs of tiles of one shape that cover a block of C. A has any strides; the rows of B and C are contiguous.
///
/// Looping here, and not in the driver, spreads the cost of a call over many tiles when the depth is small. All the
/// strides are in bytes, so that a call has nothing to work out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Grid {
    /// The length of each sum; at least one.
    pub depth: usize,
    /// From one row to the next.
    pub row: Offsets,
    /// From one column of A to the next.
    pub a_step: usize,
    /// How many runs; at least one.
    pub runs: usize,
    /// How many tiles a run has; at least one.
    pub tiles: usize,
    /// From one tile of a run to the next.
    pub next_tile: Offsets,
    /// From the last tile of a run to the first of the next.
    pub next_run: Offsets,
    /// How far past each read to prefetch.
    pub ahead: Offsets,
    /// The lanes in a partial vector.
    pub last_lanes: usize,
}

/// The first elements of one tile's operands.
#[derive(Clone, Copy)]
pub(crate) struct Corner<T> {
    pub a: *const T,
    pub b: *const T,
    pub c: *mut T,
}

/// An [`OuterFn`] for tiles of `R` rows and `W` vectors.
#[inline(always)]
pub(crate) unsafe fn multiply<V: Vector, const R: usize, const W: usize, const PARTIAL: bool, const AHEAD: bool>(
    grid: &Grid,
    Corner { mut a, mut b, mut c }: Corner<V::Element>,
    [alpha, beta]: [f64; 2],
) {
    let scales = [V::Element::of(alpha), V::Element::of(beta)];
    let (mut runs, mut tiles) = (grid.runs, grid.tiles);
    // SAFETY: each corner is that of a tile of the grid, which the caller vouches for.
    unsafe {
        let part = V::part(if PARTIAL { grid.last_lanes } else { V::LANES });
        loop {
            let sums = accumulate::<V, R, W, PARTIAL, AHEAD>(&*opaque(grid), Corner { a, b, c }, part);
            let grid = &*opaque(grid);
            update::<V, R, W, PARTIAL>(sums, c, grid.row.c, scales, part);
            tiles -= 1;
            let mut next = &grid.next_tile;
            if tiles == 0 {
                runs -= 1;
                if runs == 0 {
                    return;
                }
                (tiles, next) = (grid.tiles, &grid.next_run);
            }
            (a, b, c) = (a.wrapping_byte_add(next.a), b.wrapping_byte_add(next.b), c.wrapping_byte_add(next.c));
        }
    }
}

#[inline(always)]
unsafe fn accumulate<V: Vector, const R: usize, const W: usize, const PARTIAL: bool, const AHEAD: bool>(
    grid: &Grid,
    Corner { mut a, mut b, c }: Corner<V::Element>,
    part: V::Part,
) -> [[V; W]; R] {
    /// The lower rows have a pointer of their own, so that both halves use the same few offsets.
    const HALF: usize = 4;
    let lines = (W * size_of::<V>()).div_ceil(CACHE_LINE);
    // SAFETY: the reads stay within `depth` columns of R rows of A, and `depth` rows of B. `depth` is not zero.
    unsafe {
        if AHEAD {
            let mut c = c.cast_const();
            for _ in 0..R {
                for line in 0..lines {
                    prefetch(c.wrapping_byte_add(line * CACHE_LINE));
                }
                c = opaque(c.wrapping_byte_add(grid.row.c));
            }
        }
        let mut sums = [[V::zero(); W]; R];
        let Grid { depth: mut steps, row: Offsets { a: a_row, b: b_step, .. }, a_step, ahead, .. } = *grid;
        let mut lower = a.wrapping_byte_add(HALF * a_row);
        loop {
            (a, b) = (opaque(a), opaque(b));
            if R > HALF {
                lower = opaque(lower);
            }
            let mut b_row = [V::zero(); W];
            for column in 0..W {
                b_row[column] = load::<V>(b.add(column * V::LANES), PARTIAL && column == W - 1, part);
            }
            if AHEAD {
                prefetch(a.wrapping_byte_add(ahead.a));
                for line in 0..lines {
                    prefetch(b.wrapping_byte_add(ahead.b).wrapping_byte_add(line * CACHE_LINE));
                }
            }
            for row in 0..R {
                let factor = V::splat(*if row < HALF { a } else { lower }.byte_add(row % HALF * a_row));
                for column in 0..W {
                    sums[row][column] = factor.mul_add(b_row[column], sums[row][column]);
                }
            }
            (a, lower, b) = (a.wrapping_byte_add(a_step), lower.wrapping_byte_add(a_step), b.wrapping_byte_add(b_step));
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
    c: *const V::Element,
    c_row: usize,
    [alpha, beta]: [V::Element; 2],
    part: V::Part,
) {
    // SAFETY: every address that is used is that of one of the tile's vectors of C.
    unsafe {
        if alpha != V::Element::ONE {
            let alpha = V::splat(*opaque(&alpha));
            for row in 0..R {
                for column in 0..W {
                    sums[row][column] = sums[row][column].mul(alpha);
                }
            }
        }
        if beta != V::Element::ZERO {
            let mut from = c;
            for row in 0..R {
                for column in 0..W {
                    let old = load::<V>(from.add(column * V::LANES), PARTIAL && column == W - 1, part);
                    sums[row][column] = old.mul_add(V::splat(beta), sums[row][column]);
                }
                from = opaque(from.wrapping_byte_add(c_row));
            }
        }
        let mut first = c;
        for row in 0..R {
            for column in 0..W {
                let (sum, to) = (sums[row][column], first.add(column * V::LANES).cast_mut());
                if PARTIAL && column == W - 1 { sum.store_part(to, part) } else { sum.store(to) }
            }
            first = opaque(first.wrapping_byte_add(c_row));
        }
    }
}

#[inline(always)]
unsafe fn load<V: Vector>(from: *const V::Element, is_partial: bool, part: V::Part) -> V {
    // SAFETY: the caller's contract.
    unsafe { if is_partial { V::load_part(from, part) } else { V::load(from) } }
}
