//! Products of int8 matrices with exact int32 sums, as dot products of A's rows with B's.
//!
//! B, the weights, is read in place. A block of A is packed, and stays in the second cache while a few rows of B stay in
//! the first. VNNI multiplies unsigned bytes by signed ones, so there A is packed with 128 added, below a row of zeros whose
//! results are what that adds to every other row's. Sums wrap, so taking it off again is exact. Other instruction sets
//! widen both to 16 bits, since their products of bytes saturate.

// Every function here has the one contract of `Int8Kernel::multiply`.
#![allow(unsafe_op_in_unsafe_fn)]

#[cfg(target_arch = "x86_64")]
mod x86;

use crate::{Isa, prefetch_far};

/// The rows of A in a tile.
const ROWS: usize = 4;
/// The bytes of the widest vector.
const WIDEST: usize = 64;

/// C\[rows, columns\] = A\[rows, depth\] times the transpose of B\[columns, depth\].
#[derive(Clone, Copy, Debug)]
pub struct Int8Block {
    /// The first elements of A and of B.
    pub inputs: [*const i8; 2],
    /// The elements from one of their rows to the next.
    pub input_pitch: usize,
    /// The first result.
    pub c: *mut i32,
    /// The elements from one of its rows to the next.
    pub c_pitch: usize,
    /// The rows, the columns and the depth, none of which is 0.
    pub sizes: [usize; 3],
    /// Whether the results are added to what is there.
    pub accumulates: bool,
    /// [`Int8Kernel::scratch_bytes`] of memory.
    pub scratch: *mut u8,
}

/// The kernel of one instruction set.
#[derive(Clone, Copy, Debug)]
pub struct Int8Kernel {
    /// Its name in configurations.
    pub name: &'static str,
    /// The rows of B in a tile.
    pub columns: usize,
    /// Roughly the multiply-adds of a cycle.
    pub rate: usize,
    /// The bytes of a packed element of A.
    pub packed_bytes: usize,
    /// Computes a block, whose memory must be valid.
    pub multiply: unsafe fn(&Int8Block),
}

impl Int8Kernel {
    /// Those that this processor can run within an instruction set, the fastest first.
    pub fn available(isa: Isa) -> Vec<Self> {
        let portable =
            Self { name: "portable", columns: 2, rate: 8, packed_bytes: 2, multiply: multiply::<Portable, 2> };
        #[cfg(target_arch = "x86_64")]
        let own = x86::available(isa);
        #[cfg(not(target_arch = "x86_64"))]
        let (own, _) = (Vec::new(), isa);
        if own.is_empty() { vec![portable] } else { own }
    }

    /// What a block of this many rows and this depth needs.
    pub fn scratch_bytes(&self, rows: usize, depth: usize) -> usize {
        (rows + 1).next_multiple_of(ROWS) * depth.next_multiple_of(WIDEST) * self.packed_bytes
    }
}

/// One instruction set's way of multiplying.
trait Dot {
    type Factors: Copy;
    type Sums: Copy;
    /// The elements in `Factors`.
    const STEP: usize;
    /// Whether `of_a` adds 128.
    const IS_OFFSET: bool;

    unsafe fn of_a(from: *const i8) -> Self::Factors;
    unsafe fn of_b(from: *const i8) -> Self::Factors;
    unsafe fn add(sums: Self::Sums, a: Self::Factors, b: Self::Factors) -> Self::Sums;
    /// The sum of the lanes of each.
    unsafe fn totals(sums: [Self::Sums; ROWS]) -> [i32; ROWS];
}

/// Its steps are long, since a compiler turns a long sum into vectors more surely than many short ones.
struct Portable;

impl Dot for Portable {
    type Factors = [i16; WIDEST];
    type Sums = i32;
    const STEP: usize = WIDEST;
    const IS_OFFSET: bool = false;

    #[inline(always)]
    unsafe fn of_a(from: *const i8) -> Self::Factors {
        let mut wide = [0; WIDEST];
        wide.iter_mut().enumerate().for_each(|(at, wide)| *wide = i16::from(*from.add(at)));
        wide
    }

    #[inline(always)]
    unsafe fn of_b(from: *const i8) -> Self::Factors {
        Self::of_a(from)
    }

    #[inline(always)]
    unsafe fn add(sum: i32, a: Self::Factors, b: Self::Factors) -> i32 {
        a.iter().zip(&b).fold(sum, |sum, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b)))
    }

    #[inline(always)]
    unsafe fn totals(sums: [i32; ROWS]) -> [i32; ROWS] {
        sums
    }
}

/// The first `count` elements, and then zeros.
#[inline(always)]
unsafe fn padded(from: *const i8, count: usize) -> [i8; WIDEST] {
    let mut all = [0; WIDEST];
    from.copy_to_nonoverlapping(all.as_mut_ptr(), count);
    all
}

/// Packs A tile after tile, each step after step.
#[inline(always)]
unsafe fn pack<D: Dot>(block: &Int8Block) {
    let ([rows, _, depth], lead) = (block.sizes, usize::from(D::IS_OFFSET));
    let steps = depth.div_ceil(D::STEP);
    for row in 0..rows + lead {
        let to = block.scratch.cast::<D::Factors>().add(row / ROWS * steps * ROWS + row % ROWS);
        let from = block.inputs[0].add(row.saturating_sub(lead) * block.input_pitch);
        for step in 0..steps {
            let (from, left) = (from.add(step * D::STEP), if row < lead { 0 } else { depth - step * D::STEP });
            let factors = if left < D::STEP { D::of_a(padded(from, left).as_ptr()) } else { D::of_a(from) };
            to.add(step * ROWS).write_unaligned(factors);
        }
    }
}

/// What the tiles of some rows of B share.
struct Strip<const N: usize> {
    rows: [*const i8; N],
    whole_steps: usize,
    /// The rest of each row, if there is any.
    tails: Option<[[i8; WIDEST]; N]>,
    /// From each row to its like in the next strip.
    ahead: usize,
}

#[inline(always)]
unsafe fn step<D: Dot, const R: usize, const N: usize>(
    sums: &mut [[D::Sums; ROWS]; N],
    a: *const D::Factors,
    b: impl Fn(usize) -> *const i8,
) {
    for (column, sums) in sums.iter_mut().enumerate() {
        let b = D::of_b(b(column));
        for (row, sum) in sums[..R].iter_mut().enumerate() {
            *sum = D::add(*sum, a.add(row).read_unaligned(), b);
        }
    }
}

/// The results of `R` rows, column by column. Meanwhile it fetches some rows of the next strip.
#[inline(always)]
unsafe fn tile<D: Dot, const R: usize, const N: usize>(
    a: *const D::Factors,
    strip: &Strip<N>,
    fetched: &[*const i8],
) -> [[i32; ROWS]; N] {
    let mut sums: [[D::Sums; ROWS]; N] = std::mem::zeroed();
    let rows = strip.rows;
    for index in 0..strip.whole_steps {
        let at = index * D::STEP;
        if at.is_multiple_of(WIDEST) {
            fetched.iter().for_each(|row| prefetch_far(row.wrapping_add(strip.ahead + at)));
        }
        step::<D, R, N>(&mut sums, a.add(index * ROWS), |column| rows[column].add(at));
    }
    if let Some(tails) = &strip.tails {
        step::<D, R, N>(&mut sums, a.add(strip.whole_steps * ROWS), |column| tails[column].as_ptr());
    }
    let mut totals = [[0; ROWS]; N];
    for column in 0..N {
        totals[column] = D::totals(sums[column]);
    }
    totals
}

#[inline(always)]
unsafe fn multiply<D: Dot, const N: usize>(block: &Int8Block) {
    pack::<D>(block);
    let (Int8Block { sizes: [rows, columns, depth], input_pitch, .. }, lead) = (*block, usize::from(D::IS_OFFSET));
    let (tiles, whole_steps, rest) = ((rows + lead).div_ceil(ROWS), depth / D::STEP, depth % D::STEP);
    let fetched_each = N.div_ceil(tiles);
    for left in (0..columns).step_by(N) {
        // Places past the edge repeat the last row, and are never stored.
        let b = std::array::from_fn(|column| block.inputs[1].add((left + column).min(columns - 1) * input_pitch));
        let tails = (rest > 0).then(|| b.map(|row: *const i8| padded(row.add(depth - rest), rest)));
        let (strip, mut offsets) = (Strip::<N> { rows: b, whole_steps, tails, ahead: N * input_pitch }, [0; N]);
        for index in 0..tiles {
            let a = block.scratch.cast::<D::Factors>().add(index * depth.div_ceil(D::STEP) * ROWS);
            let fetched = &b[(index * fetched_each).min(N)..((index + 1) * fetched_each).min(N)];
            let (top, height) = (index * ROWS, (rows + lead - index * ROWS).min(ROWS));
            let totals = match height {
                1 => tile::<D, 1, N>(a, &strip, fetched),
                2 => tile::<D, 2, N>(a, &strip, fetched),
                3 => tile::<D, 3, N>(a, &strip, fetched),
                _ => tile::<D, ROWS, N>(a, &strip, fetched),
            };
            if top < lead {
                offsets = totals.map(|column| column[0]);
            }
            for row in lead.saturating_sub(top)..height {
                let c = block.c.add((top + row - lead) * block.c_pitch + left);
                for (column, totals) in totals.iter().enumerate().take(columns - left) {
                    let earlier = if block.accumulates { *c.add(column) } else { 0 };
                    *c.add(column) = earlier.wrapping_add(totals[row]).wrapping_sub(offsets[column]);
                }
            }
        }
    }
}
