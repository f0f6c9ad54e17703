//! A convolution in which each channel has its own filter, computed directly.
//!
//! A task copies a band of the input into planes with their padding, one plane for each way in which the strides can fall.
//! A tap then reads the element a fixed number further on, so one loop over whole vectors computes the band, however short
//! its lines are. In NHWC an element is [`LANES`] channels.

use std::ops::Range;
use std::{ptr, slice};

use kernsmith_core::problem::conv::Axis;
use kernsmith_core::{Conv, DType, Epilogue};
use kernsmith_tiles::Isa;

use super::Tasks;
use super::lines::copy_line;
use crate::device::Processor;
use crate::op::formula::loops::one_chunk_at_a_time;
use crate::op::formula::real::{Real, mul_add};

/// The most lines of the output in a band.
pub const ROWS: [usize; 6] = [4, 8, 16, 32, 64, 256];
const LANES: usize = 16;
/// The sums that are in registers at once.
const CHUNK: usize = 4 * LANES;
const MOST_BYTES: usize = 16 << 20;

pub struct Depthwise {
    conv: Conv,
    isa: Isa,
    rows: usize,
    /// The elements in a line of a plane, and its lines.
    pitch: usize,
    lines: usize,
    planes: Vec<Plane>,
    /// How far on each tap reads, in numbers.
    shifts: Vec<usize>,
}

#[derive(PartialEq)]
struct Plane {
    /// Its tap along the depth, and its first place along the height and the width, padding counted.
    corner: [usize; 3],
    /// The elements of a line that are no padding, and the place of the first in the input's line.
    inside: Range<usize>,
    start: usize,
}

impl Depthwise {
    pub fn new(conv: &Conv, rows: usize, processor: &Processor) -> Option<Self> {
        let [depth, height, width] = conv.axes;
        let is_distinct = ROWS.iter().all(|&smaller| smaller >= rows || smaller < height.output());
        if conv.group_shape() != [1, 1] || conv.dtype.bytes() == 2 || !is_distinct || conv.taps() > 1 << 12 {
            return None;
        }
        let rows = height.output().div_ceil(height.output().div_ceil(rows));
        let halo = |axis: Axis| (axis.reach() - 1) / axis.stride;
        let (pitch, lines) = (width.output() + halo(width), rows + halo(height));
        let mut kernel =
            Self { conv: *conv, isa: processor.isa, rows, pitch, lines, planes: Vec::new(), shifts: Vec::new() };
        for tap in 0..conv.taps() {
            let (down, across) =
                (tap / width.window % height.window * height.dilation, tap % width.window * width.dilation);
            let corner = [tap / (conv.taps() / depth.window), down % height.stride, across % width.stride];
            let before = |end: usize| end.saturating_sub(corner[2]).div_ceil(width.stride).min(pitch);
            let inside = before(width.pad[0])..before(width.pad[0] + width.size);
            let start = (corner[2] + inside.start * width.stride).wrapping_sub(width.pad[0]);
            let plane = Plane { corner, inside, start };
            let index = kernel.planes.iter().position(|known| *known == plane).unwrap_or_else(|| {
                kernel.planes.push(plane);
                kernel.planes.len() - 1
            });
            let shift = (index * lines + down / height.stride).checked_mul(pitch)? + across / width.stride;
            kernel.shifts.push(shift.checked_mul(kernel.lanes())?);
        }
        (pitch.saturating_mul(lines) < MOST_BYTES && kernel.scratch_bytes() <= MOST_BYTES).then_some(kernel)
    }

    fn lanes(&self) -> usize {
        if self.conv.channels_last { LANES } else { 1 }
    }

    fn bands(&self) -> usize {
        self.conv.axes[1].output().div_ceil(self.rows)
    }

    /// The numbers in the weights with the bias, in the sums, and in the planes with what the last chunk reads past them.
    fn parts(&self) -> [usize; 3] {
        let line = self.pitch * self.lanes();
        [
            (self.conv.taps() + 1) * LANES,
            (self.rows * line).next_multiple_of(CHUNK),
            (self.planes.len() * self.lines + 1) * line + CHUNK,
        ]
    }

    /// Copies one line of a plane. The padding at either end is still zero from the start of the run.
    #[inline(always)]
    unsafe fn fill_line<T: Real>(&self, plane: &Plane, to: *mut T, from: *const T, channels: usize) {
        let (stride, depth, Plane { inside, start, .. }) = (self.conv.axes[2].stride, self.conv.channels, plane);
        // SAFETY: the places `inside` lie in the input's line, which has `channels` more from each.
        unsafe {
            if self.lanes() == 1 {
                return copy_line(from.wrapping_add(*start), stride, to.add(inside.start), inside.len());
            }
            for (count, at) in inside.clone().enumerate() {
                copy_channels(from.add((start + count * stride) * depth), to.add(at * LANES), channels);
            }
        }
    }

    #[inline(always)]
    unsafe fn run_as<T: Real, const FMA: bool>(&self, tasks: Range<usize>, arrays: &[*mut u8], scratch: *mut u8) {
        let (conv, lanes, zero) = (&self.conv, self.lanes(), T::of(0.0));
        let ([depth, height, width], taps, line) = (conv.axes, conv.taps(), self.pitch * lanes);
        let (depths, heights, widths, bands) = (depth.output(), height.output(), width.output(), self.bands());
        let (blocks, [in_places, out_places]) =
            (conv.channels.div_ceil(lanes), [conv.input_places(), conv.output_places()]);
        let [x, w, y, bias] =
            [0, 1, 2, 3].map(|index| arrays.get(index).map_or(ptr::null_mut(), |array| array.cast::<T>()));
        // SAFETY: the scratch has these three parts, and each offset is that of a task's own part of an operand.
        unsafe {
            let all = slice::from_raw_parts_mut(scratch.cast::<T>(), self.parts().iter().sum());
            all.fill(zero);
            let (weights, rest) = all.split_at_mut(self.parts()[0]);
            let (weights, (sums, planes)) = (weights.as_chunks_mut::<LANES>().0, rest.split_at_mut(self.parts()[1]));
            for task in tasks {
                let (band, z, block) = (task % bands, task / bands % depths, task / bands / depths);
                let (image, channel, top) = (block / blocks, block % blocks * lanes, band * self.rows);
                let (channels, rows) = (lanes.min(conv.channels - channel), self.rows.min(heights - top));
                let at = |all: usize, place: usize| match conv.channels_last {
                    true => (image * all + place) * conv.channels + channel,
                    false => (image * conv.channels + channel) * all + place,
                };
                for (tap, weights) in weights.iter_mut().enumerate() {
                    let weight = |own: usize| match tap < taps {
                        true => *w.add(own * taps + tap),
                        false if bias.is_null() => zero,
                        false => *bias.add(own),
                    };
                    *weights = if lanes == 1 {
                        [weight(channel); LANES]
                    } else {
                        std::array::from_fn(|lane| weight(channel + lane.min(channels - 1)))
                    };
                }
                // A line of every plane in turn, so that the input is read in its own order.
                for row in 0..self.lines {
                    for (index, plane) in self.planes.iter().enumerate() {
                        let [tap, down, _] = plane.corner;
                        let from_z = (z * depth.stride + tap * depth.dilation).wrapping_sub(depth.pad[0]);
                        let to = &mut planes[(index * self.lines + row) * line..][..line];
                        let from_y = ((top + row) * height.stride + down).wrapping_sub(height.pad[0]);
                        if from_z < depth.size && from_y < height.size {
                            let from = x.add(at(in_places, (from_z * height.size + from_y) * width.size));
                            self.fill_line(plane, to.as_mut_ptr(), from, channels);
                        } else {
                            to.fill(zero);
                        }
                    }
                }

                for start in (0..rows * line).step_by(CHUNK) {
                    let mut chunk = [weights[taps]; CHUNK / LANES];
                    for (weights, &shift) in weights.iter().zip(&self.shifts) {
                        one_chunk_at_a_time();
                        let values = planes.as_ptr().add(start + shift).cast::<[[T; LANES]; CHUNK / LANES]>().read();
                        for (sums, values) in chunk.iter_mut().zip(&values) {
                            for lane in 0..LANES {
                                sums[lane] = mul_add::<T, FMA>(weights[lane], values[lane], sums[lane]);
                            }
                        }
                    }
                    sums[start..][..CHUNK].copy_from_slice(chunk.as_flattened());
                }
                match conv.epilogue {
                    Epilogue::None | Epilogue::Bias => {}
                    Epilogue::BiasRelu => sums.iter_mut().for_each(|sum| *sum = if *sum < zero { zero } else { *sum }),
                    Epilogue::BiasGelu => {
                        sums.iter_mut().for_each(|sum| *sum = T::of(conv.epilogue.activate((*sum).into())))
                    }
                }
                for row in 0..rows {
                    let sums = &sums[row * line..];
                    let to = y.add(at(out_places, (z * heights + top + row) * widths));
                    if lanes == 1 {
                        copy_line(sums.as_ptr(), 1, to, widths);
                    } else {
                        (0..widths).for_each(|column| {
                            copy_channels(sums.as_ptr().add(column * LANES), to.add(column * conv.channels), channels)
                        });
                    }
                }
            }
        }
    }
}

/// A whole element has a length that the compiler knows.
#[inline(always)]
unsafe fn copy_channels<T>(from: *const T, to: *mut T, channels: usize) {
    // SAFETY: the caller has that many at both.
    unsafe {
        if channels == LANES {
            to.copy_from_nonoverlapping(from, LANES)
        } else {
            to.copy_from_nonoverlapping(from, channels)
        }
    }
}

/// Compiles the task for one instruction set.
macro_rules! compiled {
    ($name:ident, $fma:literal $(, #[$features:meta])?) => {
        $(#[$features])?
        unsafe fn $name(kernel: &Depthwise, tasks: Range<usize>, arrays: &[*mut u8], scratch: *mut u8) {
            // SAFETY: the caller's contract.
            unsafe {
                match kernel.conv.dtype {
                    DType::F64 => kernel.run_as::<f64, $fma>(tasks, arrays, scratch),
                    _ => kernel.run_as::<f32, $fma>(tasks, arrays, scratch),
                }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
compiled!(avx2, true, #[target_feature(enable = "avx2,fma")]);
#[cfg(target_arch = "x86_64")]
compiled!(avx512, true, #[target_feature(enable = "avx512f,avx512vl,avx2,fma")]);
#[cfg(target_arch = "aarch64")]
compiled!(neon, true);
compiled!(portable, false);

impl Tasks for Depthwise {
    fn count(&self) -> usize {
        self.conv.batch * self.conv.channels.div_ceil(self.lanes()) * self.conv.axes[0].output() * self.bands()
    }

    fn scratch_bytes(&self) -> usize {
        self.parts().iter().sum::<usize>().saturating_mul(self.conv.dtype.bytes())
    }

    fn task_us(&self) -> f64 {
        let ([weights, sums, planes], taps) = (self.parts(), self.conv.taps());
        let slowdown = if self.scratch_bytes() > 32 << 10 { 1.2 } else { 1.0 };
        0.05 + slowdown * (weights * self.lanes() / 4 + sums * taps + 4 * (sums + planes)) as f64 / 25e3
    }

    unsafe fn run(&self, tasks: Range<usize>, arrays: &[*mut u8], scratch: *mut u8) {
        let run = match self.isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 | Isa::Avx512Vl => avx2,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => avx512,
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => neon,
            _ => portable,
        };
        // SAFETY: the caller's contract, and the device's instruction set is this processor's.
        unsafe { run(self, tasks, arrays, scratch) }
    }
}
