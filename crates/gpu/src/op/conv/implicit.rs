//! The family of `implicit.cu`, which computes any convolution on any GPU.

use kernsmith_core::Param;

use super::geometry::{Geometry, MHZ};
use super::{Design, Kernel, combinations};
use crate::runtime::cuda::headers::{ASYNC_COPY, BARRIERS, STAGED_TILE, WARP_MMA, WARP_SIMT};
use crate::runtime::cuda::sizing::{
    CLUSTER_MULTIPROCESSORS, MAX_CLUSTER, filling_splits, fitting_blocks, odd_pitch, slice_counts,
};
use crate::runtime::{Grid, Launch, Plan};

pub(super) const DESIGN: Design<Geometry> = Design { name: "conv_implicit", version: 1, params, shortlist, apply };

fn params(Geometry { spec, .. }: &Geometry) -> Vec<Param> {
    vec![
        Param::sizes("bm", [16, 32, 64, 128, 256]),
        Param::sizes("bn", [16, 32, 64, 128, 256]),
        Param::sizes("warps_m", [1, 2, 4, 8]),
        Param::sizes("warps_n", [1, 2, 4, 8]),
        Param::sizes("warps_k", [1, 2, 4]),
        Param::sizes("bk", [8, 16, 32, 64, 128]),
        Param::sizes("stages", [2, 3, 4, 6]),
        // The elements that a thread gathers one by one, and writes together.
        Param::sizes("run", [2, 4, 8]),
        Param::sizes("slices", slice_counts(spec)),
        Param::sizes("cluster", [0, 1]),
    ]
}

/// Tiles that tend to win, as (bm, bn, warps_m, warps_n, warps_k). Each is also tried on its side.
#[rustfmt::skip]
const TILES: &[[usize; 5]] = &[
    [256, 128, 4, 2, 1], [128, 128, 2, 2, 1], [128, 128, 4, 2, 1], [256, 64, 4, 1, 1], [256, 64, 8, 1, 1], [128, 64, 4, 1, 1],
    [128, 64, 4, 2, 1], [64, 64, 2, 2, 1], [64, 64, 2, 2, 2], [256, 32, 8, 1, 1], [128, 32, 4, 1, 1], [64, 32, 2, 1, 2],
    [64, 32, 2, 1, 4], [32, 32, 1, 1, 4], [32, 32, 2, 2, 1], [256, 16, 8, 1, 1], [128, 16, 4, 1, 1], [64, 16, 2, 1, 2],
    [32, 16, 1, 1, 4], [16, 16, 1, 1, 4], [16, 16, 1, 1, 1],
];

fn shortlist(geometry: &Geometry) -> Vec<Vec<usize>> {
    let ([m, n, count], mut all) = (geometry.matrices(), Vec::new());
    for tile in TILES
        .iter()
        .flat_map(|&[bm, bn, down, across, deep]| [[bm, bn, down, across, deep], [bn, bm, across, down, deep]])
    {
        for bk in [16, 32, 64, 128] {
            let tiles = m.div_ceil(tile[0]) * n.div_ceil(tile[1]) * count;
            for (slices, cluster) in filling_splits(tiles, depth(geometry).div_ceil(bk), &geometry.spec) {
                let others = combinations(&[&[bk], &[2, 4], &[2, 4], &[slices], &[cluster]]);
                all.extend(others.into_iter().map(|others| [&tile[..], &others].concat()));
            }
        }
    }
    all
}

/// The length of the sums, on average over the phases.
fn depth(geometry: &Geometry) -> usize {
    match geometry.is_weight() {
        true => geometry.conv.batch * geometry.target().places(),
        false => (geometry.source().group_depth * geometry.conv.taps()).div_ceil(geometry.phases().iter().product()),
    }
}

/// One of the views in `implicit_operands.cuh`.
#[derive(Clone, Copy)]
struct View {
    name: &'static str,
    along_k: bool,
    /// The elements along that way which are always one aligned piece.
    run: usize,
}

fn windows(geometry: &Geometry) -> View {
    let (conv, source) = (&geometry.conv, geometry.source());
    let width = conv.axes[2];
    // Then a window's line is one piece of a line of the source.
    let is_dense = !geometry.is_data() && width.pad == [0; 2] && width.dilation == 1;
    let of_taps =
        |each: usize| geometry.run_dividing(&[width.window, width.stride, width.size].map(|count| count * each));
    let (along_elements, run) = match conv.channels_last {
        true if is_dense && conv.groups == 1 => (true, of_taps(source.group_depth)),
        true => (true, geometry.run_dividing(&[source.group_depth])),
        false if width.is_pointwise() => (false, geometry.run_dividing(&[width.size])),
        false if is_dense && of_taps(1) > 1 => (true, of_taps(1)),
        false => (false, 1),
    };
    View { name: "Windows", along_k: along_elements != geometry.is_weight(), run }
}

/// A and B.
fn views(geometry: &Geometry) -> [View; 2] {
    let (conv, target) = (&geometry.conv, geometry.target());
    let view = |name, along_k, count: usize| View { name, along_k, run: geometry.run_dividing(&[count]) };
    let other = match (geometry.is_weight(), geometry.is_data()) {
        (true, _) if conv.channels_last => view("Gradients", false, target.group_depth),
        (true, _) => view("Gradients", true, target.places()),
        (_, true) if conv.channels_last || conv.taps() == 1 => view("Weights", false, target.group_depth),
        (_, true) => view("Weights", true, 1),
        _ => view("Weights", true, depth(geometry)),
    };
    if conv.channels_last && !geometry.is_weight() { [windows(geometry), other] } else { [other, windows(geometry)] }
}

/// See `Panel` in `implicit_operands.cuh`.
struct Panel {
    view: View,
    lines: usize,
    length: usize,
    pitch: usize,
    chunk: usize,
    is_whole: bool,
    /// The parts of addresses that a thread keeps, and those that it finds at each step.
    parts: [usize; 2],
}

impl Panel {
    fn new(geometry: &Geometry, view: View, [width, bk]: [usize; 2], threads: usize, run: usize) -> Option<Self> {
        let bytes = geometry.element_bytes();
        let (lines, length) = if view.along_k { (width, bk) } else { (bk, width) };
        let pitch = match geometry.suits_tensor_cores() {
            false if !view.along_k => length,
            // A warp's 32-bit fragment reads eight neighbours from each of four lines.
            true if !view.along_k => odd_pitch(length, 8),
            _ => odd_pitch(length, 16 / bytes),
        };
        let is_whole = view.run * bytes >= 4;
        let chunk = if is_whole { view.run } else { run };
        let rounds = lines.div_ceil(Some(threads / (length / chunk)).filter(|&down| down > 0)?);
        let pieces = if is_whole { 1 } else { chunk };
        let parts = if view.along_k { [rounds, pieces] } else { [pieces, rounds] };
        (rounds <= 16 && rounds * pieces <= 32).then_some(Self { view, lines, length, pitch, chunk, is_whole, parts })
    }

    fn registers(&self) -> usize {
        let held = if self.is_whole { 0 } else { self.parts[0] * self.parts[1] };
        held + self.parts[0] * if self.view.name == "Windows" { 3 } else { 1 }
    }

    /// The instructions of one thread in a step, and the cycles that the block's copies take in the L1.
    fn cost(&self, bytes: usize) -> [f64; 2] {
        let each = if self.view.name == "Windows" { [14, 8] } else { [3, 4] };
        let accesses = (self.lines * self.length / if self.is_whole { self.chunk } else { 1 }) as f64 / 32.0;
        let cache_lines = ((32 * self.chunk * bytes) as f64 / (self.length * bytes).min(128) as f64).max(1.0);
        [(self.parts[1] * (each[0] + self.parts[0] * each[1])) as f64, accesses * (cache_lines + 1.0)]
    }
}

struct Implicit {
    geometry: Geometry,
    tile: [usize; 3],
    warps: [usize; 3],
    stages: usize,
    slices: usize,
    in_cluster: bool,
    panels: [Panel; 2],
}

fn apply(geometry: &Geometry, values: &[usize]) -> Option<Box<dyn Kernel>> {
    let &[bm, bn, warps_m, warps_n, warps_k, bk, stages, run, slices, cluster] = values else { return None };
    let (tile, warps, [m, n, _]) = ([bm, bn, bk], [warps_m, warps_n, warps_k], geometry.matrices());
    let piece = if geometry.suits_tensor_cores() { [16, 16, 32 / geometry.element_bytes()] } else { [4, 8, 4] };
    let threads = 32 * warps_m * warps_n * warps_k;
    // Tiles far larger than the problem only waste the search's time.
    let suits = |tile: usize, size: usize| tile <= 16 || tile < 2 * size;
    let is_sound = (0..3).all(|side| tile[side].is_multiple_of(warps[side] * piece[side]))
        && threads <= 512
        && bk / warps_k / piece[2] <= 8
        && suits(bm, m)
        && suits(bn, n)
        && suits(bk / 2, depth(geometry));
    let [a, b] = Some(views(geometry)).filter(|_| is_sound)?;
    let panels = [Panel::new(geometry, a, [bm, bk], threads, run)?, Panel::new(geometry, b, [bn, bk], threads, run)?];
    let kernel = Implicit { geometry: *geometry, tile, warps, stages, slices, in_cluster: cluster == 1, panels };
    let units = geometry.spec.multiprocessors;
    let is_useful_split =
        slices <= kernel.steps() && kernel.blocks() <= 16 * units && kernel.blocks() / slices < 4 * units;
    let can_cluster = geometry.spec.capability >= 90
        && (2..=MAX_CLUSTER.min(CLUSTER_MULTIPROCESSORS * kernel.resident())).contains(&slices);
    let is_legal = kernel.registers() <= 255
        && kernel.resident() > 0
        && kernel.blocks() < 1 << 31
        && (slices == 1 || is_useful_split)
        && (cluster == 0 || can_cluster)
        && (run == 2 || kernel.panels.iter().any(|panel| !panel.is_whole));
    is_legal.then(|| Box::new(kernel) as _)
}

impl Implicit {
    fn threads(&self) -> usize {
        32 * self.warps.iter().product::<usize>()
    }

    fn warp_tile(&self) -> [usize; 2] {
        [0, 1].map(|side| self.tile[side] / self.warps[side])
    }

    fn steps(&self) -> usize {
        depth(&self.geometry).div_ceil(self.tile[2])
    }

    fn blocks(&self) -> usize {
        let [m, n, count] = self.geometry.matrices();
        m.div_ceil(self.tile[0]) * n.div_ceil(self.tile[1]) * count * self.slices
    }

    fn has_partials(&self) -> bool {
        self.slices > 1 && !self.in_cluster
    }

    fn staged_pitch(&self) -> usize {
        odd_pitch(self.tile[1], 8)
    }

    fn shared_bytes(&self) -> usize {
        let stage: usize = self.panels.iter().map(|it| it.lines * it.pitch * self.geometry.element_bytes()).sum();
        let inbox = if self.in_cluster { (self.slices - 1) * self.tile[0].div_ceil(self.slices) + 1 } else { 0 };
        let staged = (self.warps[2] * self.tile[0] + inbox) * self.staged_pitch() * self.geometry.sum_bytes();
        staged.max(self.stages * stage)
    }

    /// About how many registers a thread needs: its sums, one piece's fragments, and addresses.
    fn registers(&self) -> usize {
        let [wm, wn] = self.warp_tile();
        let fragments = if self.geometry.suits_tensor_cores() { (wm + wn) / 4 } else { wm + wn / 2 };
        self.geometry.registers_of(wm * wn / 32 + fragments)
            + self.panels.iter().map(Panel::registers).sum::<usize>()
            + 32
    }

    fn resident(&self) -> usize {
        let by_registers = 65536 / (self.threads() * self.registers().next_multiple_of(8));
        by_registers.min(1024 / self.threads()).min(8).min(fitting_blocks(self.shared_bytes(), &self.geometry.spec))
    }
}

impl Kernel for Implicit {
    fn time_us(&self) -> f64 {
        let (geometry, [bm, bn, bk], [wm, wn]) = (&self.geometry, self.tile.map(|size| size as f64), self.warp_tile());
        let (bytes, warps) = (geometry.element_bytes() as f64, (self.threads() / 32) as f64);
        let (rate, reads) = if geometry.suits_tensor_cores() { (2300.0 / bytes, 1.0) } else { (110.0, 2.2) };
        let [a, b] = self.panels.each_ref().map(|panel| panel.cost(geometry.element_bytes()));
        let (arithmetic, issuing) = (bm * bn * bk / rate, warps * (a[0] + b[0]) / 4.0);
        let moving = reads * warps * (wm + wn) as f64 * bk / self.warps[2] as f64 * bytes / 128.0 + a[1] + b[1];
        let from_l2 = (bm + bn) * bk * bytes / 32.0;
        let step = [arithmetic, issuing, moving, from_l2].into_iter().fold(0.0, f64::max)
            + 0.25 * (arithmetic + issuing + moving);

        let per_unit = self.blocks().div_ceil(geometry.spec.multiprocessors);
        let (together, steps) = (per_unit.min(self.resident()), self.steps().div_ceil(self.slices) as f64);
        let ahead = if self.panels.iter().all(|panel| panel.is_whole) { self.stages - 1 } else { 1 };
        let finish = bm * bn * self.warps[2] as f64 / 10.0;
        let alone = steps * (step * (4.0 / warps).max(1.0) + 100.0).max(800.0 / ahead as f64) + finish + 1500.0;
        let cycles = (per_unit as f64 * (steps * step + finish)).max(per_unit.div_ceil(together) as f64 * alone);
        let split_us =
            if self.has_partials() { geometry.reduction_us(self.slices) } else { 0.7 * f64::from(self.in_cluster) };
        1.0 + (cycles / MHZ).hypot(geometry.memory_us(0)) + split_us + 1e-3 * self.stages as f64
    }

    fn plan(&self) -> Plan {
        let (geometry, [bm, bn, bk], [wm, wn]) = (&self.geometry, self.tile, self.warp_tile());
        let cluster = if self.in_cluster { self.slices } else { 1 };
        #[rustfmt::skip]
        let mut source = geometry.unit("conv_implicit", false).define_all(&[
            ("BM", bm), ("BN", bn), ("BK", bk), ("WM", wm), ("WN", wn), ("WARPS_K", self.warps[2]),
            ("STAGES", self.stages), ("THREADS", self.threads()), ("RESIDENT", self.resident()),
            ("STAGED_PITCH", self.staged_pitch()), ("CLUSTER_SLICES", cluster),
        ]);
        for (side, panel) in ["A", "B"].into_iter().zip(&self.panels) {
            source = (source.define(&format!("{side}_VIEW"), panel.view.name))
                .define(&format!("{side}_ALONG_K"), panel.view.along_k)
                .define(&format!("{side}_PITCH"), panel.pitch)
                .define(&format!("{side}_CHUNK"), panel.chunk)
                .define(&format!("{side}_IS_WHOLE"), panel.is_whole);
        }
        source = (source.include(BARRIERS).include(STAGED_TILE).include(ASYNC_COPY))
            .include(include_str!("kernels/implicit_operands.cuh"));
        source = match geometry.suits_tensor_cores() {
            true => source.define("MMA_BITS", 8 * geometry.element_bytes()).include(WARP_MMA),
            false => source.include(WARP_SIMT),
        };
        source.shared_bytes = self.shared_bytes();

        let grid = Grid { cluster, ..Grid::linear(self.blocks(), self.threads()) }.overlapping();
        let launches = vec![Launch::new("conv_implicit", grid, vec![geometry.call(self.slices, self.has_partials())])];
        let plan = Plan { launches, ..Plan::of(source.include(include_str!("kernels/implicit.cu"))) };
        if self.has_partials() { geometry.with_reduction(plan, self.slices, false) } else { plan }
    }
}
