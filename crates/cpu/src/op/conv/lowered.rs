//! A convolution as products of the filters with blocks of windows. A block is copied into a matrix just before it is
//! multiplied, so that it is still in the cache. With no window to copy, the input is that matrix.

use std::ops::Range;
use std::{ptr, slice};

use kernsmith_core::problem::conv::Axis;
use kernsmith_core::{Conv, Device, Epilogue, Gemm, Rules, Trans};

use super::Tasks;
use super::lines::copy_line;
use crate::device::Processor;
use crate::op::gemm::family::blocking::Weights;
use crate::op::gemm::family::schedule::{Schedule, Tile};
use crate::op::gemm::family::{self, starts};
use crate::op::gemm::plan::{Call, Plan};

/// The most places in a block, and the parts into which a group's filters are cut.
pub const PLACES: [usize; 10] = [24, 48, 96, 144, 192, 384, 768, 1536, 4608, 1 << 16];
pub const PARTS: [usize; 8] = [1, 2, 3, 4, 6, 8, 12, 16];
/// A block of more bytes than this has left the cache before it is multiplied. The smallest block is legal at any size.
const MOST_BYTES: usize = 4 << 20;
/// Fewer places than this leave too many lanes empty.
const LEAST_IN_PLACE: usize = 32;

pub struct Lowered {
    conv: Conv,
    /// The filters and the places of a task.
    shape: [usize; 2],
    /// By whether the filters, and the places, are the last few.
    products: [[Plan; 2]; 2],
    product_us: f64,
}

impl Lowered {
    pub fn new(conv: &Conv, [parts, places]: [usize; 2], device: &Device) -> Option<Self> {
        let whole = [conv.group_shape()[1], conv.output_places()];
        let depth = conv.group_shape()[0] * conv.taps();
        let is_copied = !conv.axes.iter().all(Axis::is_pointwise);
        // Leaves out the values that would cut it in the same way as a smaller one.
        let is_distinct = parts <= whole[0] && PLACES.iter().all(|&smaller| smaller >= places || smaller < whole[1]);
        let shape =
            [whole[0].div_ceil(parts), whole[1].div_ceil(whole[1].div_ceil(places)).next_multiple_of(8).min(whole[1])];
        if !is_distinct || (is_copied && places > PLACES[0] && shape[1] * depth * conv.dtype.bytes() > MOST_BYTES) {
            return None;
        }
        let device = Device { threads: 1, ..device.clone() };
        let processor = Processor::of(&device)?;
        let product = |is_last: [bool; 2]| {
            let [filters, places] =
                [0, 1].map(|side| if is_last[side] { (whole[side] - 1) % shape[side] + 1 } else { shape[side] });
            let gemm = match conv.channels_last {
                true => {
                    let (lda, epilogue) = (if is_copied { depth } else { conv.channels }, conv.epilogue);
                    Gemm {
                        trans_b: Trans::T,
                        lda,
                        ldb: depth,
                        ldc: conv.filters,
                        epilogue,
                        ..Gemm::new(places, filters, depth, conv.dtype)
                    }
                }
                // GEMM's bias runs the other way, so the results start as the bias, and an activation gets one of zeros.
                false => Gemm {
                    ldb: if is_copied { pitch(shape[1]) } else { whole[1] },
                    ldc: whole[1],
                    beta_zero: !conv.epilogue.has_bias(),
                    epilogue: if conv.epilogue == Epilogue::Bias { Epilogue::None } else { conv.epilogue },
                    ..Gemm::new(filters, places, depth, conv.dtype)
                },
            };
            // In NCHW the places lie along the vectors already, and a block that was just copied is not worth packing.
            let ranked = starts::ranked(&gemm, &processor, Weights::AsStored);
            let suits = |it: &&Schedule| it.tile == Tile::Outer && !it.swap && !(is_copied && it.pack_b);
            let suited = ranked.iter().find(suits).filter(|_| !conv.channels_last && places >= LEAST_IN_PLACE);
            let config = suited.or(ranked.first())?.to_config();
            Some((Plan::new(&gemm, &config, &device).ok()?, family::rules(&gemm, &device)?.estimate(&config)?.time_us))
        };
        let (usual, product_us) = product([false; 2])?;
        let other =
            |is_last: [bool; 2]| match (0..2).any(|side| is_last[side] && !whole[side].is_multiple_of(shape[side])) {
                true => product(is_last).map(|(plan, _)| plan),
                false => Some(usual.clone()),
            };
        let products = [[other([false; 2])?, other([false, true])?], [other([true, false])?, other([true; 2])?]];
        Some(Self { conv: *conv, shape, products, product_us })
    }

    fn depth(&self) -> usize {
        self.conv.group_shape()[0] * self.conv.taps()
    }

    fn parts(&self) -> usize {
        self.conv.group_shape()[1].div_ceil(self.shape[0])
    }

    fn blocks(&self) -> usize {
        self.conv.output_places().div_ceil(self.shape[1])
    }

    fn block_bytes(&self) -> usize {
        let is_copied = !self.conv.axes.iter().all(Axis::is_pointwise);
        let places = if self.conv.channels_last { self.shape[1] } else { pitch(self.shape[1]) };
        if is_copied { (self.depth() * places * self.conv.dtype.bytes()).next_multiple_of(64) } else { 0 }
    }

    fn zero_bytes(&self) -> usize {
        (self.shape[1] * self.conv.dtype.bytes()).next_multiple_of(64)
    }

    /// Copies the windows of some places of one image and group, whose first element is at `from`.
    unsafe fn copy_windows<T: Copy + Default>(&self, from: *const T, places: Range<usize>, to: *mut T) {
        let (conv, channels, count) = (&self.conv, self.conv.group_shape()[0], pitch(self.shape[1]));
        let ([depth, height, width], taps, plane) = (conv.axes, conv.taps(), conv.input_places());
        let source = |axis: &Axis, at: usize, tap: usize| {
            Some((at * axis.stride + tap * axis.dilation).wrapping_sub(axis.pad[0])).filter(|&at| at < axis.size)
        };
        if !conv.channels_last
            && depth.is_pointwise()
            && depth.size == 1
            && [height.stride, width.stride] == [1; 2]
            && width.output() == width.size
        {
            // SAFETY: the caller's contract.
            return unsafe { self.copy_shifted(from, places, to) };
        }
        let mut first = places.start;
        // A piece is some places of one line of the output.
        while first < places.end {
            let (line, left) = (first / width.output(), first % width.output());
            let (length, offset) = ((width.output() - left).min(places.end - first), first - places.start);
            for tap in 0..taps {
                let (outer, own) = (tap / width.window, tap % width.window);
                let row = source(&depth, line / height.output(), outer / height.window).zip(source(
                    &height,
                    line % height.output(),
                    outer % height.window,
                ));
                let start = (left * width.stride + own * width.dilation) as isize - width.pad[0] as isize;
                let before = |end: isize| ((end - start).max(0) as usize).div_ceil(width.stride).min(length);
                let inside = if row.is_some() { before(0)..before(width.size as isize) } else { 0..0 };
                let place = row
                    .map_or(0, |(z, y)| (z * height.size + y) * width.size)
                    .wrapping_add_signed(start + (inside.start * width.stride) as isize);
                // SAFETY: the places `inside` lie in the input, and the block has `count` places of `depth()` elements.
                unsafe {
                    if conv.channels_last {
                        for at in 0..length {
                            let to =
                                slice::from_raw_parts_mut(to.add(((offset + at) * taps + tap) * channels), channels);
                            if inside.contains(&at) {
                                to.copy_from_slice(slice::from_raw_parts(
                                    from.add((place + (at - inside.start) * width.stride) * conv.channels),
                                    channels,
                                ));
                            } else {
                                to.fill(T::default());
                            }
                        }
                    } else {
                        let (from, to) = (from.wrapping_add(place), to.add(tap * count + offset));
                        copy_lines((from, plane, width.stride), (to, taps * count), channels, length, inside);
                    }
                }
            }
            first += length;
        }
    }

    /// The same in NCHW, where a line of the output is as long as one of the input and follows it. Each tap then reads
    /// the plane itself, a fixed number of places further on, but for the ends of its lines.
    unsafe fn copy_shifted<T: Copy + Default>(&self, from: *const T, places: Range<usize>, to: *mut T) {
        let (conv, [_, height, width]) = (&self.conv, self.conv.axes);
        let (taps, plane, pitch, length) = (conv.taps(), conv.input_places(), pitch(self.shape[1]), places.len());
        let reach = |axis: Axis, tap: usize| (tap * axis.dilation) as isize - axis.pad[0] as isize;
        for tap in 0..taps {
            let across = reach(width, tap % width.window);
            let start = places.start as isize + reach(height, tap / width.window) * width.size as isize + across;
            let [first, end] = [0, plane as isize].map(|end| (end - start).clamp(0, length as isize) as usize);
            // The columns that would wrap around to another line, counted from that of the first place.
            let wrapped = across.unsigned_abs().min(width.size);
            let left = if across < 0 { 0 } else { width.size - wrapped } + width.size - places.start % width.size;
            for channel in 0..conv.group_shape()[0] {
                // SAFETY: the places from `first` to `end` lie in the plane, and the block has a row for each channel's tap.
                unsafe {
                    let from = from.wrapping_add(channel * plane).wrapping_offset(start + first as isize);
                    let to = to.add((channel * taps + tap) * pitch);
                    copy_lines((from, 0, 1), (to, 0), 1, length, first..end);
                    for column in left..left + wrapped {
                        let mut at = if column < width.size { column } else { column - width.size };
                        while at < length {
                            to.add(at).write_volatile(T::default());
                            at += width.size;
                        }
                    }
                }
            }
        }
    }

    unsafe fn run_as<T: Copy + Default>(&self, tasks: Range<usize>, arrays: &[*mut u8], scratch: *mut u8) {
        let (conv, [channels, filters], all_places) = (&self.conv, self.conv.group_shape(), self.conv.output_places());
        let [x, w, y, bias] =
            [0, 1, 2, 3].map(|index| arrays.get(index).map_or(ptr::null_mut(), |array| array.cast::<T>()));
        // SAFETY: each offset is that of a task's own part of an operand, or of a part of the scratch.
        unsafe {
            let (zeros, rest) = (scratch.add(self.block_bytes()), scratch.add(self.block_bytes() + self.zero_bytes()));
            if !conv.channels_last && conv.epilogue > Epilogue::Bias {
                zeros.write_bytes(0, self.zero_bytes());
            }
            for task in tasks.clone() {
                let (part, block, matrix) =
                    (task % self.parts(), task / self.parts() % self.blocks(), task / self.parts() / self.blocks());
                let (image, group) = (matrix / conv.groups, matrix % conv.groups);
                let places = block * self.shape[1]..((block + 1) * self.shape[1]).min(all_places);
                let own =
                    group * filters + part * self.shape[0]..group * filters + ((part + 1) * self.shape[0]).min(filters);
                let at = |depth: usize, all: usize, channel: usize, place: usize| match conv.channels_last {
                    true => (image * all + place) * depth + channel,
                    false => (image * depth + channel) * all + place,
                };
                let input = |place| x.add(at(conv.channels, conv.input_places(), group * channels, place));
                if self.block_bytes() > 0 && (part == 0 || task == tasks.start) {
                    self.copy_windows(input(0), places.clone(), scratch.cast());
                }
                let windows = if self.block_bytes() > 0 { scratch } else { input(places.start).cast() };
                let (weights, c) = (
                    w.add(own.start * self.depth()).cast(),
                    y.add(at(conv.filters, all_places, own.start, places.start)),
                );
                let call = if conv.channels_last {
                    Call {
                        alpha: 1.0,
                        beta: 0.0,
                        a: windows,
                        b: weights,
                        c: c.cast(),
                        bias: bias.wrapping_add(own.start).cast(),
                    }
                } else {
                    for (row, filter) in own.enumerate().filter(|_| !bias.is_null()) {
                        slice::from_raw_parts_mut(c.add(row * all_places), places.len()).fill(*bias.add(filter));
                    }
                    Call {
                        alpha: 1.0,
                        beta: f64::from(!bias.is_null()),
                        a: weights,
                        b: windows,
                        c: c.cast(),
                        bias: zeros,
                    }
                };
                self.products[usize::from(part + 1 == self.parts())][usize::from(block + 1 == self.blocks())]
                    .run_in(&call, Some(rest));
            }
        }
    }
}

/// From one row of a copied block to the next in NCHW: whole cache lines, and in f32 an odd number, to use all the sets.
fn pitch(places: usize) -> usize {
    (places.div_ceil(16) | 1) * 16
}

/// Writes lines of a length, whose elements `inside` come from every `step`-th of another line and the others are zero.
/// Each pointer comes with the distance between its lines.
#[inline(always)]
unsafe fn copy_lines<T: Copy + Default>(
    (from, from_pitch, step): (*const T, usize, usize),
    (to, to_pitch): (*mut T, usize),
    lines: usize,
    length: usize,
    inside: Range<usize>,
) {
    let count = inside.len();
    for line in 0..lines {
        // SAFETY: the caller's contract.
        unsafe {
            let (from, to) = (from.wrapping_add(line * from_pitch), to.add(line * to_pitch));
            (0..inside.start).chain(inside.end..length).for_each(|at| to.add(at).write_volatile(T::default()));
            copy_line(from, step, to.add(inside.start), count);
        }
    }
}

impl Tasks for Lowered {
    fn count(&self) -> usize {
        self.conv.batch * self.conv.groups * self.blocks() * self.parts()
    }

    fn scratch_bytes(&self) -> usize {
        let products = self.products.iter().flatten().map(Plan::scratch_bytes).max().unwrap_or(0);
        self.block_bytes() + self.zero_bytes() + products
    }

    fn task_us(&self) -> f64 {
        // A block that outgrows the second cache is written and read more slowly.
        let bytes_per_us = if self.block_bytes() < 400 << 10 { 8e3 } else { 4e3 };
        let weight_bytes = self.shape[0] * self.depth() * self.conv.dtype.bytes();
        self.product_us + self.block_bytes() as f64 / bytes_per_us + weight_bytes as f64 / 30e3
    }

    unsafe fn run(&self, tasks: Range<usize>, arrays: &[*mut u8], scratch: *mut u8) {
        // SAFETY: the caller's contract. Elements are only moved, so an integer of their size stands for them.
        unsafe {
            match self.conv.dtype.bytes() {
                2 => self.run_as::<u16>(tasks, arrays, scratch),
                4 => self.run_as::<u32>(tasks, arrays, scratch),
                _ => self.run_as::<u64>(tasks, arrays, scratch),
            }
        }
    }
}
