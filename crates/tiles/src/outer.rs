//! The outer-product tile: each step broadcasts a column of A against a row of B, and C stays in registers.

// The loops index several arrays in step, and must unroll fully for those arrays to live in registers.
#![allow(clippy::needless_range_loop)]

use crate::real::Real;
use crate::vector::{CACHE_LINE, Vector, opaque, prefetch, prefetch_far};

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
    /// Whether a prefetching or a partial tile asks for all the rows of A under its own, which must be contiguous.
    pub streams_a: bool,
    /// The address of memory that will be needed after this run, or 0. Prefetching tiles of over four rows, if those are
    /// adjacent in A, ask for [`Grid::far_bytes`] of it, a line at a time so that the arithmetic never waits.
    pub far: usize,
    /// The lanes in a partial vector.
    pub last_lanes: usize,
}

impl Grid {
    /// How much each tile asks for from [`Grid::far`] on.
    #[inline(always)]
    pub fn far_bytes(&self) -> usize {
        self.depth / UNROLL * CACHE_LINE
    }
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
            let sums = Tile::<V, R, W, PARTIAL, AHEAD>::accumulate(&*opaque(grid), Corner { a, b, c }, part, tiles);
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

/// The lower rows of A have a pointer of their own, so that both halves use the same few offsets.
const HALF: usize = 4;
/// The steps that share their updates of A's pointers and of the count. Few cores can issue those at every step of a
/// 256-bit tile without holding up its arithmetic.
const UNROLL: usize = 4;

/// A tile in the middle of its sums.
struct Tile<V: Vector, const R: usize, const W: usize, const PARTIAL: bool, const AHEAD: bool> {
    sums: [[V; W]; R],
    upper: *const V::Element,
    lower: *const V::Element,
    b: *const V::Element,
    row: Offsets,
    b_ahead: usize,
    part: V::Part,
}

impl<V: Vector, const R: usize, const W: usize, const PARTIAL: bool, const AHEAD: bool> Tile<V, R, W, PARTIAL, AHEAD> {
    /// Asks for the cache lines of one row.
    #[inline(always)]
    fn prefetch_row(first: *const V::Element) {
        for line in 0..(W * size_of::<V>()).div_ceil(CACHE_LINE) {
            prefetch(first.wrapping_byte_add(line * CACHE_LINE));
        }
    }

    /// Where a row of A has got to.
    #[inline(always)]
    fn a_row(&self, row: usize) -> *const V::Element {
        if row < HALF { self.upper } else { self.lower }.wrapping_byte_add(row % HALF * self.row.a)
    }

    /// Adds the product of the next row of B and the column of A that lies `skip` elements on.
    #[inline(always)]
    unsafe fn step(&mut self, skip: usize) {
        // SAFETY: the caller's contract.
        unsafe { self.step_with::<false>(skip) }
    }

    /// The same. If A's rows are `ADJACENT`, one pointer reaches them all.
    #[inline(always)]
    unsafe fn step_with<const ADJACENT: bool>(&mut self, skip: usize) {
        // SAFETY: the caller takes no more steps than the grid's depth.
        unsafe {
            let mut b_row = [V::zero(); W];
            for column in 0..W {
                b_row[column] = load::<V>(self.b.add(column * V::LANES), PARTIAL && column == W - 1, self.part);
            }
            if AHEAD {
                Self::prefetch_row(self.b.wrapping_byte_add(self.b_ahead));
            }
            for row in 0..R {
                let factor = V::splat(*if ADJACENT { self.upper.add(row) } else { self.a_row(row).add(skip) });
                for column in 0..W {
                    self.sums[row][column] = factor.mul_add(b_row[column], self.sums[row][column]);
                }
            }
        }
        self.b = opaque(self.b.wrapping_byte_add(self.row.b));
    }

    #[inline(always)]
    fn advance_a(&mut self, bytes: usize) {
        self.upper = opaque(self.upper.wrapping_byte_add(bytes));
        if R > HALF {
            self.lower = opaque(self.lower.wrapping_byte_add(bytes));
        }
    }

    /// The sums of the tile at this corner. `turn` counts the tiles of a run down to 1.
    #[inline(always)]
    unsafe fn accumulate(
        grid: &Grid,
        Corner { a, b, c }: Corner<V::Element>,
        part: V::Part,
        turn: usize,
    ) -> [[V; W]; R] {
        let Grid { depth: mut steps, row, a_step, ahead, .. } = *grid;
        if AHEAD {
            let mut c = c.cast_const();
            for _ in 0..R {
                Self::prefetch_row(c);
                c = opaque(c.wrapping_byte_add(row.c));
            }
        }
        // SAFETY: the loops take `depth` steps between them.
        unsafe {
            let (sums, lower) = ([[V::zero(); W]; R], a.wrapping_byte_add(row.a.wrapping_mul(HALF)));
            let mut tile = Self { sums, upper: a, lower, b, row, b_ahead: ahead.b, part };
            if (AHEAD || PARTIAL) && grid.streams_a {
                // The hardware follows one stream in a page, and so loses track of short rows that are read side by side.
                while steps >= UNROLL {
                    if steps % (CACHE_LINE / size_of::<V::Element>()) < UNROLL {
                        for each in 0..R {
                            prefetch_far(tile.a_row(each).wrapping_byte_add(R.wrapping_mul(row.a)));
                        }
                    }
                    for skip in 0..UNROLL {
                        tile.step(skip);
                    }
                    tile.advance_a(UNROLL * size_of::<V::Element>());
                    steps -= UNROLL;
                }
            } else if R > HALF && a_step == size_of::<V::Element>() {
                // The tiles that share a strip of A each ask for one row of the next strip.
                let next_strip = (R + turn % R).wrapping_mul(row.a);
                while steps >= UNROLL {
                    if AHEAD {
                        prefetch_far(tile.upper.wrapping_byte_add(next_strip));
                    }
                    for skip in 0..UNROLL {
                        tile.step(skip);
                    }
                    tile.advance_a(UNROLL * size_of::<V::Element>());
                    steps -= UNROLL;
                }
            } else if AHEAD && R > HALF && row.a == size_of::<V::Element>() {
                let (mut far, far_step) = match grid.far {
                    0 => (a, 0),
                    first => (a.with_addr(first.wrapping_add((grid.tiles - turn) * grid.far_bytes())), CACHE_LINE),
                };
                while steps >= UNROLL {
                    prefetch_far(far);
                    far = far.wrapping_byte_add(far_step);
                    for _ in 0..UNROLL {
                        prefetch(tile.upper.wrapping_byte_add(ahead.a));
                        tile.step_with::<true>(0);
                        tile.upper = opaque(tile.upper.wrapping_byte_add(a_step));
                    }
                    steps -= UNROLL;
                }
                tile.lower = tile.upper.wrapping_add(HALF);
            }
            while steps > 0 {
                if AHEAD {
                    prefetch(tile.upper.wrapping_byte_add(ahead.a));
                }
                tile.step(0);
                tile.advance_a(a_step);
                steps -= 1;
            }
            tile.sums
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
    unsafe { if is_partial { V::load_part_among_nans(from, part) } else { V::load(from) } }
}
