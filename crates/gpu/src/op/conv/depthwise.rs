//! The family of `depthwise.cu`, for convolutions in which each channel has one filter of its own.

use kernsmith_core::Param;

use super::geometry::{Geometry, MHZ};
use super::{Design, Kernel, combinations};
use crate::runtime::cuda::sizing::fitting_blocks;
use crate::runtime::{Arg, Grid, Launch, Plan};

pub(super) const DESIGN: Design<Geometry> = Design { name: "conv_depthwise", version: 1, params, shortlist, apply };

const ROWS: [usize; 10] = [1, 2, 3, 4, 5, 6, 7, 8, 14, 16];
const COLUMNS: [usize; 10] = [1, 2, 3, 4, 5, 6, 7, 8, 14, 16];
const VECTORS: [usize; 4] = [1, 2, 4, 8];

fn params(_: &Geometry) -> Vec<Param> {
    vec![
        Param::sizes("rows", ROWS),
        Param::sizes("columns", COLUMNS),
        // The elements that move together: channels in NHWC, and places in NCHW.
        Param::sizes("vector", VECTORS),
        Param::sizes("lanes", [1, 2, 4, 8, 16, 32, 64]),
        Param::sizes("threads", [64, 128, 256]),
        // Threads take several tiles, so that there are at most about this many blocks for each that fits the GPU.
        Param::sizes("waves", [1, 2, 4, 16]),
    ]
}

fn shortlist(geometry: &Geometry) -> Vec<Vec<usize>> {
    if geometry.conv.group_shape() != [1, 1] {
        return Vec::new();
    }
    let lanes: &[usize] = if geometry.conv.channels_last { &[1, 4, 8, 16, 32] } else { &[1, 4, 16] };
    combinations(&[&ROWS, &COLUMNS, &VECTORS, lanes, &[128], &[if geometry.is_weight() { 1 } else { 4 }]])
}

struct Depthwise {
    geometry: Geometry,
    rows: usize,
    columns: usize,
    /// A thread's channels.
    own: usize,
    /// Of the source and of the target.
    runs: [usize; 2],
    lanes: usize,
    threads: usize,
    waves: usize,
}

fn apply(geometry: &Geometry, values: &[usize]) -> Option<Box<dyn Kernel>> {
    let &[rows, columns, vector, lanes, threads, waves] = values else { return None };
    let (conv, phases, target) = (&geometry.conv, geometry.phases(), geometry.target());
    if conv.group_shape() != [1, 1] || !rows.is_multiple_of(phases[1]) || !columns.is_multiple_of(phases[2]) {
        return None;
    }
    let mut kernel = Depthwise { geometry: *geometry, rows, columns, own: 1, runs: [1; 2], lanes, threads, waves };
    if conv.channels_last {
        kernel.own = geometry.run_dividing(&[vector, conv.channels]);
    } else {
        let lines = [[geometry.source().lengths[2], kernel.source_step()], [target.lengths[2], columns]];
        kernel.runs = lines.map(|[length, step]| geometry.run_dividing(&[vector, length, step]));
    }
    let height = if kernel.rows_are_images() { conv.batch } else { target.lengths[1] };
    let is_legal = kernel.own.max(kernel.runs[0]).max(kernel.runs[1]) == vector
        && lanes * kernel.own < 2 * conv.channels
        && rows < height + phases[1].max(2)
        && columns < target.lengths[2] + phases[2].max(2)
        && kernel.registers() <= 240
        // Longer code takes too long to compile, and outgrows the instruction cache.
        && rows * columns * kernel.plane() * kernel.own <= 4096
        && kernel.reach(1, rows) <= 64
        && kernel.reach(2, columns) <= 160
        && conv.axes[0].window < 1 << 16
        && kernel.resident() > 0
        && kernel.channel_blocks() * kernel.parts() < 1 << 31;
    is_legal.then(|| Box::new(kernel) as _)
}

impl Depthwise {
    fn rows_are_images(&self) -> bool {
        self.geometry.conv.spatial().len() == 1
    }

    fn plane(&self) -> usize {
        self.geometry.conv.axes[1].window * self.geometry.conv.axes[2].window
    }

    /// From one tile's first column of the source to the next's.
    fn source_step(&self) -> usize {
        let stride = self.geometry.conv.axes[2].stride;
        if self.geometry.is_data() { self.columns / stride } else { self.columns * stride }
    }

    /// About how many places of the source a tile spans along an axis.
    fn reach(&self, axis: usize, length: usize) -> usize {
        let axis = self.geometry.conv.axes[axis];
        match self.geometry.is_data() {
            true => (length + axis.reach() - 1).div_ceil(axis.stride),
            false => (length - 1) * axis.stride + axis.reach(),
        }
    }

    /// Those that it reads.
    fn reads(&self, axis: usize, length: usize) -> usize {
        self.reach(axis, length).min(length * self.geometry.conv.axes[axis].window)
    }

    fn registers(&self) -> usize {
        self.geometry.registers_of((self.plane() + self.rows * self.columns + self.reads(2, self.columns)) * self.own)
            + 32
    }

    fn shared_bytes(&self) -> usize {
        self.geometry.conv.taps() * ((self.lanes * self.own) | 1) * self.geometry.sum_bytes()
    }

    /// It leaves the compiler some registers with which to load ahead.
    fn resident(&self) -> usize {
        let by_registers = 65536 / (self.threads * (self.registers() * 5 / 4).min(255).next_multiple_of(8));
        by_registers.min(1024 / self.threads).min(fitting_blocks(self.shared_bytes(), &self.geometry.spec))
    }

    fn tiles(&self) -> usize {
        let ([depth, height, width], images) = (self.geometry.target().lengths, self.geometry.conv.batch);
        let down = if self.rows_are_images() {
            images.div_ceil(self.rows)
        } else {
            images * depth * height.div_ceil(self.rows)
        };
        down * width.div_ceil(self.columns)
    }

    fn channel_blocks(&self) -> usize {
        self.geometry.conv.channels.div_ceil(self.lanes * self.own)
    }

    /// The planes of the filter that have blocks of their own.
    fn planes_apart(&self) -> usize {
        if self.geometry.is_weight() { self.geometry.conv.axes[0].window } else { 1 }
    }

    /// The tiles of each thread.
    fn repeats(&self) -> usize {
        let blocks = self.waves * self.resident() * self.geometry.spec.multiprocessors;
        let parts = (blocks / self.channel_blocks() / self.planes_apart()).max(1);
        self.tiles().div_ceil(parts * self.threads / self.lanes)
    }

    fn parts(&self) -> usize {
        self.tiles().div_ceil(self.repeats() * self.threads / self.lanes)
    }
}

impl Kernel for Depthwise {
    fn time_us(&self) -> f64 {
        let (geometry, bytes) = (&self.geometry, self.geometry.element_bytes());
        let (planes, results) = (geometry.conv.axes[0].window / self.planes_apart(), self.rows * self.columns);
        let values = self.reads(1, self.rows) * (self.reads(2, self.columns) + self.runs[0] - 1) * planes;
        let (loads, stores) = (values as f64 / self.runs[0] as f64, (results / self.runs[1]) as f64);
        let products = results * self.plane() * planes * self.own / geometry.phases().iter().product::<usize>();
        let instructions = (products + (values + results) * self.own + 60) as f64 + 2.5 * (loads + stores);

        // The bytes that a warp's access spans, and the separate pieces in which.
        let spread = |step: usize| match geometry.conv.channels_last {
            true => [32 * self.own * bytes, 32 / self.lanes.min(32)],
            false => [32 * (step * bytes).min(128), 1 + 32 / geometry.target().lengths[2].div_ceil(self.columns)],
        };
        let ([loaded, loaded_pieces], [stored, stored_pieces]) = (spread(self.source_step()), spread(self.columns));
        let moving = loads * (loaded as f64 / 128.0).max(loaded_pieces as f64 * 0.7).max(1.0)
            + stores * (stored / 32).max(stored_pieces).min(32) as f64 * 0.8;

        let (warps, repeats) = ((self.threads / 32) as f64, self.repeats() as f64);
        let per_unit =
            (self.channel_blocks() * self.parts() * self.planes_apart()) as f64 / geometry.spec.multiprocessors as f64;
        let busy =
            per_unit.ceil() * warps * (repeats * (instructions / 4.0).hypot(moving) + (self.plane() * self.own) as f64);
        let waiting =
            (per_unit / self.resident() as f64).ceil() * (900.0 + repeats * (600.0 * planes as f64 + instructions));
        let reduction_us = if geometry.is_weight() { geometry.reduction_us(self.parts()) } else { 0.0 };
        1.0 + (busy.hypot(waiting) / MHZ).hypot(geometry.memory_us(0)) + reduction_us
    }

    fn plan(&self) -> Plan {
        let (geometry, parts) = (&self.geometry, self.parts());
        #[rustfmt::skip]
        let mut source = geometry.unit("conv_depthwise", false).define_all(&[
            ("ROWS", self.rows), ("COLUMNS", self.columns), ("ROWS_ARE_IMAGES", self.rows_are_images().into()),
            ("OWN", self.own), ("LANES", self.lanes), ("THREADS", self.threads), ("RESIDENT", self.resident()),
            ("SOURCE_RUN", self.runs[0]), ("TARGET_RUN", self.runs[1]),
        ]);
        source.shared_bytes = self.shared_bytes();
        let grid =
            Grid { groups: [self.channel_blocks() * parts, self.planes_apart(), 1], ..Grid::linear(0, self.threads) };
        let args = vec![geometry.call(parts, geometry.is_weight()), Arg::Uint(self.repeats() as u32)];
        let launches = vec![Launch::new("conv_depthwise", grid.overlapping(), args)];
        let plan = Plan { launches, ..Plan::of(source.include(include_str!("kernels/depthwise.cu"))) };
        if geometry.is_weight() { geometry.with_reduction(plan, parts, false) } else { plan }
    }
}
