//! The grid of slots and the patches of Hopper's two families. `halo_grid.cuh` and `halo_patch.cuh` explain the terms.

use std::collections::BTreeMap;

use kernsmith_core::FULL_ALIGN;

use super::geometry::{Geometry, MOST_PLACES, Tensor, listed};
use crate::runtime::Source;
use crate::runtime::cuda::headers::with_wgmma;

/// More would not fit a step's weights in shared memory, or their list in constant memory.
const MOST_TAPS: usize = 512;
pub const PRODUCERS: usize = 128;
/// The cycles that a producer waits for a step's loads.
pub const LATENCY: f64 = 1300.0;

/// One tap along one axis.
#[derive(Clone, Copy)]
struct AxisTap {
    tap: usize,
    phase: usize,
    /// The source's place in its patch's slot 0.
    corner: isize,
    shift: usize,
}

/// A patch's phase and corner.
type PatchKey = (usize, [isize; 3]);

pub struct HaloGrid {
    geometry: Geometry,
    lengths: [usize; 3],
    /// The shift of each tap, and its place in the window.
    patches: BTreeMap<PatchKey, Vec<[usize; 2]>>,
    /// The slots that move together, of the source and of the target.
    pub runs: [usize; 2],
    /// The target's channels in a tile.
    bm: usize,
    /// The groups in a wide one.
    merged: usize,
}

/// The taps of one axis, and its length in slots. With a halo they share patches, whose corners are multiples of `run`.
fn lay_out(geometry: &Geometry, index: usize, has_halo: bool, run: usize) -> (Vec<AxisTap>, usize) {
    let (axis, coarse) = (geometry.conv.axes[index], geometry.coarse()[index]);
    let (stride, pad) = (axis.stride as isize, axis.pad[0] as isize);
    let alone = |tap: usize| {
        let reach = (tap * axis.dilation) as isize - pad;
        let phase = if geometry.is_data() { reach.rem_euclid(stride) } else { 0 };
        let corner = if geometry.is_data() { (phase - reach) / stride } else { reach };
        AxisTap { tap, phase: phase as usize, corner, shift: 0 }
    };
    let mut taps: Vec<_> = (0..axis.window).map(alone).collect();
    if !has_halo {
        return (taps, coarse);
    }
    let step = if geometry.is_data() { 1 } else { stride };
    let base = taps.iter().map(|tap| tap.corner).min().unwrap_or(0).div_euclid(run as isize) * run as isize;
    for tap in &mut taps {
        (tap.shift, tap.corner) = (((tap.corner - base) / step) as usize, base + (tap.corner - base) % step);
    }
    // A line may run on into the zeros at the start of the next, as far as it would hold zeros itself.
    let unshared = coarse + taps.iter().map(|tap| tap.shift).max().unwrap_or(0);
    let slots_before = |place: isize, tap: &AxisTap| ((place - tap.corner).max(0) as usize).div_ceil(step as usize);
    let leading = taps.iter().map(|tap| slots_before(0, tap)).min().unwrap_or(0);
    let filled = taps.iter().map(|tap| slots_before(geometry.source().lengths[index] as isize, tap)).max().unwrap_or(0);
    (taps, unshared.saturating_sub(leading).max(filled).min(unshared).max(coarse))
}

impl HaloGrid {
    /// Taps share a patch along the last `span` axes. `None` if Hopper's families cannot take the problem so.
    pub fn new(geometry: &Geometry, span: usize, run: usize, bm: usize) -> Option<Self> {
        let conv = &geometry.conv;
        let run_of =
            |tensor: Tensor, is_strided: bool| match conv.channels_last || (is_strided && conv.axes[2].stride > 1) {
                true => 1,
                false => geometry.run_dividing(&[run, tensor.lengths[2]]),
            };
        let runs = [run_of(geometry.source(), !geometry.is_data()), run_of(geometry.target(), geometry.is_data())];
        let has_kernel = geometry.spec.capability == 90 && geometry.suits_tensor_cores() && conv.taps() <= MOST_TAPS;
        if !has_kernel || span > conv.spatial().len() || runs[0].max(runs[1]) != run {
            return None;
        }
        let axes = [0, 1, 2].map(|axis| lay_out(geometry, axis, axis + span >= 3, if axis == 2 { runs[0] } else { 1 }));
        let lengths = [axes[0].1, axes[1].1, axes[2].1.next_multiple_of(run)];
        let (phases, mut patches) = (geometry.phases(), BTreeMap::<_, Vec<_>>::new());
        for depth in &axes[0].0 {
            for height in &axes[1].0 {
                for width in &axes[2].0 {
                    let flat = |of: fn(&AxisTap) -> usize, [_, down, across]: [usize; 3]| {
                        (of(depth) * down + of(height)) * across + of(width)
                    };
                    let key = (flat(|tap| tap.phase, phases), [depth.corner, height.corner, width.corner]);
                    let in_window = flat(|tap| tap.tap, conv.axes.map(|axis| axis.window));
                    patches.entry(key).or_default().push([flat(|tap| tap.shift, lengths), in_window]);
                }
            }
        }
        let fitting = (bm / geometry.target().group_depth).max(1);
        let merged = (1..=fitting).rev().find(|&merged| conv.groups.is_multiple_of(merged))?;
        let grid = Self { geometry: *geometry, lengths, patches, runs, bm, merged };
        let is_aligned = conv.align == FULL_ALIGN && grid.wide().iter().all(|wide| wide.is_multiple_of(grid.unit()));
        (grid.slots() < MOST_PLACES && (is_aligned || !conv.channels_last)).then_some(grid)
    }

    /// The channels in 16 bytes.
    pub fn unit(&self) -> usize {
        16 / self.geometry.element_bytes()
    }

    pub fn slots(&self) -> usize {
        self.lengths.iter().fold(self.geometry.conv.batch, |slots, &length| slots.saturating_mul(length))
    }

    /// The channels of a wide group, in the source and in the target.
    pub fn wide(&self) -> [usize; 2] {
        [self.geometry.source(), self.geometry.target()].map(|tensor| self.merged * tensor.group_depth)
    }

    /// The tiles of the target's channels, in all groups.
    pub fn channel_tiles(&self) -> usize {
        self.geometry.conv.groups / self.merged * self.wide()[1].div_ceil(self.bm)
    }

    /// The number of taps of each patch.
    pub fn taps(&self) -> impl Iterator<Item = usize> {
        self.patches.values().map(Vec::len)
    }

    pub fn most_taps(&self) -> usize {
        self.taps().max().unwrap_or(1)
    }

    /// The patch that a tile of this many slots needs of the source.
    pub fn source_patch(&self, slots: usize, depth: usize) -> Patch {
        let halo = self.patches.values().flatten().map(|&[shift, _]| shift).max().unwrap_or(0);
        self.patch((slots + halo).next_multiple_of(self.runs[0]), depth, self.runs[0])
    }

    pub fn patch(&self, slots: usize, depth: usize, run: usize) -> Patch {
        let (chunks, is_last) = (depth / self.unit(), self.geometry.conv.channels_last);
        // Eight neighbouring threads must write to different banks.
        let skew = if run > 1 { 1 } else { (8 / if is_last { chunks } else { 2 }).max(1) };
        let items = (slots / run * chunks).div_ceil(PRODUCERS);
        let (loads, words) =
            if is_last { (1, 4) } else { (self.unit(), (run * self.geometry.element_bytes()).div_ceil(4)) };
        let cache_lines = if is_last { (32 / chunks).max(4) } else { 2 * words.div_ceil(2) + 1 };
        let cycles = (4 * items * (loads * cache_lines + 4 * run * run.div_ceil(2))) as f64;
        Patch { slots, chunks, pitch: slots.next_multiple_of(8) + skew, run, registers: items * loads * words, cycles }
    }

    /// A unit that so far has the grid.
    pub fn unit_of(&self, kernel: &str, bk: usize) -> Source {
        let mut first_tap = 0;
        let patches = self.patches.iter().map(|((phase, corner), taps)| {
            first_tap += taps.len();
            format!("{{{{{{{}}}}}, {}}}", listed(corner), listed([*phase, first_tap - taps.len(), taps.len()]))
        });
        (self.geometry.unit(kernel, self.geometry.is_weight()).define("GRID", listed(self.lengths)))
            .define("PATCH_LIST", listed(patches))
            .define("TAP_LIST", listed(self.patches.values().flatten().map(|tap| format!("{{{}}}", listed(tap)))))
            .define_all(&[("MERGED", self.merged), ("BM", self.bm), ("BK", bk)])
            .include(include_str!("kernels/halo_grid.cuh"))
    }
}

/// See `Patch` in `halo_patch.cuh`.
pub struct Patch {
    slots: usize,
    chunks: usize,
    pitch: usize,
    run: usize,
    /// What a producer holds of it.
    pub registers: usize,
    /// What loading it takes of the L1 and shared memory.
    pub cycles: f64,
}

impl Patch {
    pub fn bytes(&self) -> usize {
        (16 * self.chunks * self.pitch).next_multiple_of(128)
    }

    pub fn define(&self, source: Source, name: &str) -> Source {
        (source.define(&format!("{name}_SLOTS"), self.slots).define(&format!("{name}_PITCH"), self.pitch))
            .define(&format!("{name}_RUN"), self.run)
    }
}

/// The stages in shared memory. Their barriers follow them.
pub struct Ring {
    stages: usize,
    stage_bytes: usize,
}

impl Ring {
    const BARRIER_BYTES: usize = 128;

    /// As many stages as are of use and fit in this room, if at least two do.
    pub fn fitting(stage_bytes: usize, room: usize) -> Option<Self> {
        let stages = (room.checked_sub(Self::BARRIER_BYTES)? / stage_bytes).min(4);
        (stages >= 2).then_some(Self { stages, stage_bytes })
    }

    pub fn bytes(&self) -> usize {
        self.stages * self.stage_bytes + Self::BARRIER_BYTES
    }

    /// How much slower a step is for want of a third stage, since consumers free each stage one step late.
    pub fn penalty(&self) -> f64 {
        if self.stages == 2 { 1.2 } else { 1.0 }
    }

    /// Adds the ring, and the wgmma of this width.
    pub fn define(&self, source: Source, consumers: usize, width: usize, along_k: bool) -> Source {
        #[rustfmt::skip]
        let source = source.define_all(&[
            ("STAGES", self.stages), ("STAGE_BYTES", self.stage_bytes), ("BARRIERS_AT", self.stages * self.stage_bytes),
            ("CONSUMERS", consumers),
        ]);
        with_wgmma(source, width, [along_k; 2]).include(include_str!("kernels/halo_patch.cuh"))
    }
}
