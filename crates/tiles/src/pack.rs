//! Packing: copying a block of an operand into the order and precision in which a tile reads it.

// The loops must unroll fully for a square of vectors to live in registers.
#![allow(clippy::needless_range_loop)]

use half::{bf16, f16};

use crate::Storage;
use crate::vector::{MAX_LANES, Vector, opaque, prefetch};

/// Packs a block from the first pointer to the second. Both must be valid for what the [`Pack`] describes.
pub type PackFn = unsafe fn(&Pack, *const u8, *mut u8);

/// A block of `rows` by `columns`, and the panels that it is cut into: each holds a few columns of every row.
///
/// A copy writes each row in whole vectors, and needs room for them. A transpose writes only the block's elements.
#[derive(Clone, Copy, Debug)]
pub struct Pack {
    /// The type of the source's elements.
    pub storage: Storage,
    /// The rows written.
    pub rows: usize,
    /// The columns written.
    pub columns: usize,
    /// From one contiguous line of the source to the next.
    pub from_line: usize,
    /// From one row of a panel to the next.
    pub to_row: usize,
    /// The columns of a panel, in whole vectors.
    pub panel_width: usize,
    /// From one panel to the next.
    pub to_panel: usize,
}

/// A type that can be read into a vector.
trait Source<V: Vector> {
    type Stored: Copy;
    unsafe fn load(from: *const Self::Stored) -> V;

    #[inline(always)]
    unsafe fn load_first(from: *const Self::Stored, lanes: usize) -> V {
        // SAFETY: all the stored types are numbers, for which zero bits are valid; the rest is the caller's contract.
        unsafe {
            let mut padded: [Self::Stored; MAX_LANES] = std::mem::zeroed();
            padded.as_mut_ptr().copy_from_nonoverlapping(from, lanes);
            Self::load(padded.as_ptr())
        }
    }
}

struct Native;

impl<V: Vector> Source<V> for Native {
    type Stored = V::Element;

    #[inline(always)]
    unsafe fn load(from: *const V::Element) -> V {
        // SAFETY: the caller's contract.
        unsafe { V::load(from) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const V::Element, lanes: usize) -> V {
        // SAFETY: the caller's contract.
        unsafe { V::load_part(from, V::part(lanes)) }
    }
}

impl<V: Vector> Source<V> for f16 {
    type Stored = Self;

    #[inline(always)]
    unsafe fn load(from: *const Self) -> V {
        // SAFETY: the caller's contract.
        unsafe { V::load_f16(from) }
    }
}

impl<V: Vector> Source<V> for bf16 {
    type Stored = Self;

    #[inline(always)]
    unsafe fn load(from: *const Self) -> V {
        // SAFETY: the caller's contract.
        unsafe { V::load_bf16(from) }
    }
}

/// A [`PackFn`]. The source's lines become columns if `TRANSPOSE`, and otherwise rows.
#[inline(always)]
pub(crate) unsafe fn pack<V: Vector, const TRANSPOSE: bool>(pack: &Pack, from: *const u8, to: *mut u8) {
    #[inline(always)]
    unsafe fn of<V: Vector, S: Source<V>, const TRANSPOSE: bool>(pack: Pack, from: *const u8, to: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe {
            if TRANSPOSE {
                transpose::<V, S>(pack, from.cast(), to.cast())
            } else {
                copy::<V, S>(pack, from.cast(), to.cast())
            }
        }
    }
    // 16-bit inputs are only ever summed in f32, so f64 needs no instances for them.
    let is_single = size_of::<V::Element>() == size_of::<f32>();
    // SAFETY: the caller's contract.
    unsafe {
        match pack.storage {
            Storage::F16 if is_single => of::<V, f16, TRANSPOSE>(*pack, from, to),
            Storage::Bf16 if is_single => of::<V, bf16, TRANSPOSE>(*pack, from, to),
            _ => of::<V, Native, TRANSPOSE>(*pack, from, to),
        }
    }
}

/// The rows that are copied side by side. Several streams keep more misses in flight than one, and their stores to a
/// panel are contiguous.
const COPIED_ROWS: usize = 8;

#[inline(always)]
unsafe fn copy<V: Vector, S: Source<V>>(pack: Pack, from: *const S::Stored, to: *mut V::Element) {
    // SAFETY: reads stay within the block, and writes within its rows rounded up to whole vectors.
    unsafe {
        for top in (0..pack.rows).step_by(COPIED_ROWS) {
            let mut panel = to;
            let mut left = 0;
            while left < pack.columns {
                let width = pack.panel_width.min(pack.columns - left);
                for row in top..pack.rows.min(top + COPIED_ROWS) {
                    let (from, to) = (from.add(row * pack.from_line + left), panel.add(row * pack.to_row));
                    let mut at = 0;
                    while at + V::LANES <= width {
                        prefetch(from.wrapping_add(COPIED_ROWS * pack.from_line + at));
                        S::load(from.add(at)).store(to.add(at));
                        at += V::LANES;
                    }
                    if at < width {
                        S::load_first(from.add(at), width - at).store(to.add(at));
                    }
                }
                left += width;
                panel = panel.wrapping_add(pack.to_panel);
            }
        }
    }
}

#[inline(always)]
unsafe fn transpose<V: Vector, S: Source<V>>(pack: Pack, from: *const S::Stored, mut panel: *mut V::Element) {
    let mut within = 0;
    // SAFETY: reads and writes stay within the block.
    unsafe {
        for left in (0..pack.columns).step_by(V::LANES) {
            let lines = V::LANES.min(pack.columns - left);
            for top in (0..pack.rows).step_by(V::LANES) {
                let length = V::LANES.min(pack.rows - top);
                let (mut from, to) = (from.add(left * pack.from_line + top), panel.add(top * pack.to_row + within));
                let Pack { from_line, to_row, .. } = pack;
                if lines == V::LANES && length == V::LANES {
                    let mut square = [V::zero(); MAX_LANES];
                    for line in 0..V::LANES {
                        square[line] = S::load(from);
                        prefetch(from.wrapping_add(V::LANES * from_line));
                        from = opaque(from.wrapping_add(from_line));
                    }
                    V::transpose(&mut square);
                    let mut to = to;
                    for row in 0..V::LANES {
                        square[row].store(to);
                        to = opaque(to.wrapping_add(to_row)).cast_mut();
                    }
                } else {
                    let mut edge = [V::zero(); MAX_LANES];
                    for line in 0..lines {
                        let from = from.add(line * from_line);
                        edge[line] = if length == V::LANES { S::load(from) } else { S::load_first(from, length) };
                    }
                    V::transpose(&mut edge);
                    for row in 0..length {
                        let to = to.add(row * to_row);
                        if lines == V::LANES { edge[row].store(to) } else { edge[row].store_part(to, V::part(lines)) }
                    }
                }
            }
            within += V::LANES;
            if within == pack.panel_width {
                (panel, within) = (panel.wrapping_add(pack.to_panel), 0);
            }
        }
    }
}
