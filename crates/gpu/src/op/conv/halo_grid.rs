//! The grid of slots and the patches of Hopper's two families. `halo_grid.cuh` and `halo_patch.cuh` explain the terms.

use std::collections::BTreeMap;

use kernsmith_core::FULL_ALIGN;

use super::combinations;
use super::geometry::{Geometry, MOST_PLACES, Tensor, listed};
use crate::runtime::Source;
use crate::runtime::cuda::headers::{ASYNC_COPY, HOPPER_COPIES, with_wgmma};

/// More would not fit a step's weights in shared memory, or their list in constant memory.
const MOST_TAPS: usize = 512;
/// The channels of a folded patch, all of which a producer holds.
const MOST_FOLDED: usize = 64;
pub const PRODUCERS: usize = 128;
/// The cycles that a producer waits for a step's loads.
const LATENCY: f64 = 1300.0;

/// One tap along one axis.
#[derive(Clone, Copy)]
struct AxisTap {
    tap: usize,
    phase: usize,
    /// The source's place in its patch's slot 0.
    corner: isize,
    shift: usize,
}

/// A parameter's name and its values.
pub type Values = (&'static str, &'static [usize]);

/// How patches are cut and loaded.
#[derive(Clone, Copy)]
pub struct Loading {
    /// Taps share a patch along this many of the last axes.
    pub span: usize,
    pub run: usize,
    pub is_direct: bool,
    pub is_folded: bool,
}

impl Loading {
    /// The last parameters of both families.
    const PARAMS: [Values; 4] =
        [("span", &[0, 1, 2, 3]), ("run", &[1, 2, 4, 8]), ("direct", &[0, 1]), ("fold", &[0, 1])];

    /// A family's own parameters, and then those.
    pub fn after(own: &[Values]) -> impl Iterator<Item = Values> {
        own.iter().copied().chain(Self::PARAMS)
    }

    /// Every choice of a family's own parameters, with each loading that suits the problem.
    pub fn shortlist(geometry: &Geometry, own: &[Values]) -> Vec<Vec<usize>> {
        let all = |params: &[Values]| combinations(&Vec::from_iter(params.iter().map(|&(_, values)| values)));
        // Direct copies help where steps are short, or registers scarce. Elsewhere the search can still find them.
        let is_strided = geometry.conv.axes.iter().any(|axis| axis.stride > 1) && geometry.source().group_depth >= 8;
        let is_direct =
            geometry.conv.channels_last && geometry.element_bytes() == 2 && (is_strided || geometry.is_weight());
        let suits = |values: &Vec<usize>| {
            let loading = Self::new(geometry, values).filter(|loading| loading.is_direct == is_direct);
            loading.is_some_and(|loading| HaloGrid::new(geometry, loading, 64).is_some())
        };
        let with_own = |loading: Vec<usize>| all(own).into_iter().map(move |values| [&values[..], &loading].concat());
        all(&Self::PARAMS).into_iter().filter(suits).flat_map(with_own).collect()
    }

    /// From the values of those, if they suit the problem.
    pub fn new(geometry: &Geometry, values: &[usize]) -> Option<Self> {
        let (&[span, run, direct, fold], conv) = (values, &geometry.conv) else { return None };
        let can_fold = !geometry.is_data() && conv.groups == 1 && conv.channels <= MOST_FOLDED / 4;
        let is_legal = (direct == 0 || (conv.channels_last && geometry.element_bytes() == 2))
            && (if fold == 1 { can_fold } else { span > 0 })
            && span <= conv.spatial().len();
        is_legal.then_some(Self { span, run, is_direct: direct == 1, is_folded: fold == 1 })
    }
}

/// A patch's phase and corner.
type PatchKey = (usize, [isize; 3]);

pub struct HaloGrid {
    geometry: Geometry,
    lengths: [usize; 3],
    /// The shift of each tap, and its place in the window, for each folded patch.
    patches: BTreeMap<PatchKey, Vec<(usize, Vec<isize>)>>,
    /// The corners of the folded patches. Without folding it is one that adds nothing.
    folded: Vec<[isize; 3]>,
    /// Whether whole chunks are copied asynchronously.
    is_direct: bool,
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
    /// `None` if Hopper's families cannot take the problem so.
    pub fn new(geometry: &Geometry, loading: Loading, bm: usize) -> Option<Self> {
        let (conv, Loading { span, run, is_direct, is_folded }) = (&geometry.conv, loading);
        let run_of =
            |tensor: Tensor, is_strided: bool| match conv.channels_last || (is_strided && conv.axes[2].stride > 1) {
                true => 1,
                false => geometry.run_dividing(&[run, tensor.lengths[2]]),
            };
        let source_run = if is_folded { 1 } else { run_of(geometry.source(), !geometry.is_data()) };
        let runs = [source_run, run_of(geometry.target(), geometry.is_data())];
        let has_kernel = geometry.spec.capability == 90 && geometry.suits_tensor_cores() && conv.taps() <= MOST_TAPS;
        if !has_kernel || runs[0].max(runs[1]) != run {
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
                    patches.entry(key).or_default().push((flat(|tap| tap.shift, lengths), vec![in_window as isize]));
                }
            }
        }
        let mut folded = vec![[0; 3]];
        if is_folded {
            folded = patches.keys().map(|&(_, corner)| corner).collect();
            if folded.len() == 1 || folded.len() * conv.channels > MOST_FOLDED {
                return None;
            }
            let mut taps = BTreeMap::new();
            for (index, own) in patches.values().enumerate() {
                for (shift, in_window) in own {
                    let place = &mut taps.entry(*shift).or_insert_with(|| vec![-1; folded.len()])[index];
                    // Lines that are shorter than a window give two taps the same shift.
                    Some(std::mem::replace(place, in_window[0])).filter(|&earlier| earlier < 0)?;
                }
            }
            patches = BTreeMap::from([((0, [0; 3]), taps.into_iter().collect())]);
        }
        let fitting = (bm / geometry.target().group_depth).max(1);
        let merged = (1..=fitting).rev().find(|&merged| conv.groups.is_multiple_of(merged))?;
        let grid = Self { geometry: *geometry, lengths, patches, folded, is_direct, runs, bm, merged };
        let in_chunks = &grid.wide()[usize::from(is_folded)..];
        let is_aligned = conv.align == FULL_ALIGN && in_chunks.iter().all(|wide| wide.is_multiple_of(grid.unit()));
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
        [self.folded.len() * self.geometry.source().group_depth, self.geometry.target().group_depth]
            .map(|it| self.merged * it)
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

    pub fn tap_count(&self) -> usize {
        self.taps().sum()
    }

    /// The patch that a tile of this many slots needs of the source, if this is a sensible number of channels for it.
    pub fn source_patch(&self, slots: usize, depth: usize) -> Option<Patch> {
        let halo = self.patches.values().flatten().map(|&(shift, _)| shift).max().unwrap_or(0);
        let (slots, wide) = ((slots + halo).next_multiple_of(self.runs[0]), self.wide()[0]);
        let patch = self.patch(slots, depth, self.runs[0]);
        if self.folded.len() == 1 {
            return (depth == 2 * self.unit() || depth < 2 * wide).then_some(patch);
        }
        let (items, conv) = (slots.div_ceil(PRODUCERS), &self.geometry.conv);
        let apart = conv.axes[2].stride * if conv.channels_last { conv.channels } else { 1 };
        let cycles = (4 * items * (wide * (1 + apart * self.geometry.element_bytes() / 4) + 4 * patch.chunks)) as f64;
        let registers = items * wide + 8;
        (wide <= depth && depth < wide + 4 * self.unit()).then_some(Patch { registers, cycles, ..patch })
    }

    /// The cycles of a step whose work takes this many, given that loads must wait for a stage and then for memory.
    pub fn step_cycles(&self, work: f64, ring: &Ring) -> f64 {
        let ahead = if self.is_direct && self.folded.len() == 1 { ring.stages - 1 } else { 1 };
        // Consumers free each stage one step late.
        (work * if ring.stages == 2 { 1.2 } else { 1.0 } + 60.0).max(LATENCY / ahead as f64)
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
        let (registers, cycles) = if self.is_direct { (0, 0.7 * cycles) } else { (items * loads * words, cycles) };
        Patch { slots, chunks, pitch: slots.next_multiple_of(8) + skew, run, registers, cycles }
    }

    /// A unit that so far has the grid.
    pub fn unit_of(&self, kernel: &str, bk: usize) -> Source {
        let mut first_tap = 0;
        let patches = self.patches.iter().map(|((phase, corner), taps)| {
            first_tap += taps.len();
            format!("{{{{{{{}}}}}, {}}}", listed(corner), listed([*phase, first_tap - taps.len(), taps.len()]))
        });
        let tap = |(shift, in_window): &(usize, Vec<isize>)| format!("{{{shift}, {{{}}}}}", listed(in_window));
        (self.geometry.unit(kernel, self.geometry.is_weight()).define("GRID", listed(self.lengths)))
            .define("PATCH_LIST", listed(patches))
            .define("TAP_LIST", listed(self.patches.values().flatten().map(tap)))
            .define("FOLD_LIST", listed(self.folded.iter().map(|corner| format!("{{{{{}}}}}", listed(corner)))))
            .define_all(&[("MERGED", self.merged), ("FOLD", self.folded.len()), ("DIRECT", self.is_direct.into())])
            .define_all(&[("BM", self.bm), ("BK", bk)])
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

/// How a block's registers are shared. Each thread starts with the same number, and consumers may take some of the producers'.
#[derive(Clone, Copy)]
pub struct Registers {
    even: usize,
    consumer: usize,
    producer: usize,
}

impl Registers {
    /// What a thread needs beside its sums, or beside its part of the patches.
    const OTHERS: usize = 32;

    /// For consumers that hold this much, of which `summed` in one instruction, and producers that hold `loaded`.
    pub fn new([resident, consumers]: [usize; 2], [held, summed]: [usize; 2], loaded: usize) -> Option<Self> {
        let even = (65536 / resident / (128 * consumers + PRODUCERS)).min(255) / 8 * 8;
        let consumer = (held + Self::OTHERS).next_multiple_of(8).max(even);
        let producer = (even * (consumers + 1)).checked_sub(consumer * consumers)?;
        // The compiler holds each instruction to the even share.
        let is_enough = summed + Self::OTHERS <= even && loaded + Self::OTHERS <= producer && consumer <= 248;
        is_enough.then_some(Self { even, consumer, producer })
    }

    pub fn define(self, mut source: Source) -> Source {
        source.registers = (self.consumer > self.even).then_some(self.even);
        let consumer = source.registers.map_or(0, |_| self.consumer);
        source.define_all(&[("CONSUMER_REGISTERS", consumer), ("PRODUCER_REGISTERS", self.producer)])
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
        let stages = (room.checked_sub(Self::BARRIER_BYTES)? / stage_bytes).min(6);
        (stages >= 2).then_some(Self { stages, stage_bytes })
    }

    pub fn bytes(&self) -> usize {
        self.stages * self.stage_bytes + Self::BARRIER_BYTES
    }

    /// Adds the ring, and the wgmma of this width.
    pub fn define(&self, source: Source, consumers: usize, width: usize, along_k: bool) -> Source {
        #[rustfmt::skip]
        let source = source.define_all(&[
            ("STAGES", self.stages), ("STAGE_BYTES", self.stage_bytes), ("BARRIERS_AT", self.stages * self.stage_bytes),
            ("CONSUMERS", consumers),
        ]);
        with_wgmma(source, width, [along_k; 2])
            .include(ASYNC_COPY)
            .include(HOPPER_COPIES)
            .include(include_str!("kernels/halo_patch.cuh"))
    }
}
