//! The family of `halo.cu`: the forward pass and the data gradient on Hopper's tensor cores.

use kernsmith_core::Param;
use kernsmith_core::device::CudaSpec;

use super::geometry::{Geometry, MHZ};
use super::halo_grid::{HaloGrid, LATENCY, PRODUCERS, Patch, Ring};
use super::{Design, Kernel, combinations};
use crate::runtime::{Address, Arg, Grid, Launch, Plan};

pub(super) const DESIGN: Design = Design { name: "conv_halo", version: 1, params, shortlist, apply };

const PARAMS: [(&str, &[usize]); 6] = [
    ("bm", &[64, 128]),
    ("bn", &[32, 64, 96, 128, 160, 192, 224, 256]),
    ("bk", &[8, 16, 32, 64, 128]),
    // The last axes, along which taps share a patch.
    ("span", &[1, 2, 3]),
    ("run", &[1, 2, 4, 8]),
    ("resident", &[1, 2]),
];
/// What a thread needs beside its sums, or beside its part of a patch.
const OTHER_REGISTERS: usize = 32;

fn params(_: &CudaSpec) -> Vec<Param> {
    PARAMS.map(|(name, values)| Param::sizes(name, values.iter().copied())).into()
}

fn shortlist(geometry: &Geometry) -> Vec<Vec<usize>> {
    if geometry.is_weight() { Vec::new() } else { combinations(&PARAMS.map(|(_, values)| values)) }
}

struct Halo {
    geometry: Geometry,
    grid: HaloGrid,
    tile: [usize; 3],
    resident: usize,
    patch: Patch,
    ring: Ring,
    weight_bytes: usize,
    buffer_bytes: usize,
    /// Of a consumer and of a producer, where they differ.
    registers: Option<[usize; 2]>,
}

fn apply(geometry: &Geometry, values: &[usize]) -> Option<Box<dyn Kernel>> {
    let &[bm, bn, bk, span, run, resident] = values else { return None };
    let bytes = geometry.element_bytes();
    if geometry.is_weight() || bk * bytes < 32 || bm / 64 + resident > 3 {
        return None;
    }
    let grid = HaloGrid::new(geometry, span, run, bm)?;
    let (patch, [source, target]) = (grid.source_patch(bn, bk), grid.wide());
    let weight_bytes = grid.most_taps() * bk * bm * bytes;
    let slots = 128 / bytes;
    let buffer_bytes = bm / 64 * if geometry.conv.channels_last { slots * (64 * bytes + 16) } else { 64 * 144 };
    // The driver adds 1 KiB to each block.
    let room = (geometry.spec.shared_bytes + 1024) / resident - 1024;
    let ring = Ring::fitting(weight_bytes + patch.bytes(), room.checked_sub(buffer_bytes)?)?;

    let even = (65536 / resident / (2 * bm + PRODUCERS)).min(255) / 8 * 8;
    let consumer = (bn / 2 + OTHER_REGISTERS + 8).next_multiple_of(8);
    let registers = (consumer > even).then(|| [consumer, 2 * even - consumer]);
    let is_legal = patch.registers + OTHER_REGISTERS <= registers.map_or(even, |[_, producer]| producer)
        // The compiler holds each instruction to the even share.
        && bn / 2 + OTHER_REGISTERS <= even
        && (bm == 64 || target > 64)
        && (bk * bytes == 32 || bk < 2 * source)
        && (bn == 32 || bn < grid.slots() + 32)
        && grid.slots().div_ceil(bn) * grid.channel_tiles() < 1 << 31;
    let tile = [bm, bn, bk];
    let kernel = Halo { geometry: *geometry, grid, tile, resident, patch, ring, weight_bytes, buffer_bytes, registers };
    (is_legal && kernel.packed_bytes() < 1 << 31).then(|| Box::new(kernel) as _)
}

impl Halo {
    fn units(&self) -> usize {
        self.grid.slots().div_ceil(self.tile[1]) * self.grid.channel_tiles()
    }

    fn source_tiles(&self) -> usize {
        self.grid.wide()[0].div_ceil(self.tile[2])
    }

    fn packed_bytes(&self) -> usize {
        let tap_bytes = self.tile[0] * self.tile[2] * self.geometry.element_bytes();
        self.grid.channel_tiles() * self.source_tiles() * self.geometry.conv.taps() * tap_bytes
    }
}

impl Kernel for Halo {
    fn time_us(&self) -> f64 {
        let ([bm, bn, bk], geometry) = (self.tile.map(|size| size as f64), &self.geometry);
        let per_unit = self.units().div_ceil(geometry.spec.multiprocessors);
        let together = per_unit.min(self.resident) as f64;
        let step = |taps: usize| {
            let instructions = taps as f64 * bm / 64.0 * bk * geometry.element_bytes() as f64 / 32.0;
            // The tensor cores' reads share their path with the copies.
            let moving = instructions * (32.0 + bn / 4.0) + self.patch.cycles;
            (together * (1.05 * instructions * bn / 2.0).max(moving) * self.ring.penalty() + 60.0).max(LATENCY)
        };
        let storing = bm * bn * geometry.element_bytes() as f64
            / if self.grid.runs[1] > 1 || geometry.conv.channels_last { 24.0 } else { 8.0 };
        let phases = geometry.phases().iter().product::<usize>() as f64;
        let unit = self.source_tiles() as f64 * self.grid.taps().map(step).sum::<f64>() + phases * storing;
        let cycles = (per_unit as f64 / together).ceil() * unit;
        4.0 + (cycles / MHZ).max(geometry.memory_us(0)) + 0.2 * (cycles / MHZ) + self.packed_bytes() as f64 / 1e6
    }

    fn plan(&self) -> Plan {
        let ([bm, bn, bk], [consumer, producer]) = (self.tile, self.registers.unwrap_or_default());
        #[rustfmt::skip]
        let source = self.patch.define(self.grid.unit_of("conv_halo", bk), "SOURCE").define_all(&[
            ("TARGET_RUN", self.grid.runs[1]), ("MOST_TAPS", self.grid.most_taps()), ("PATCH_AT", self.weight_bytes),
            ("BUFFERS_AT", self.ring.bytes()), ("RESIDENT", self.resident), ("CONSUMER_REGISTERS", consumer),
            ("PRODUCER_REGISTERS", producer),
        ]);
        let mut source = self.ring.define(source, bm / 64, bn, true).include(include_str!("kernels/halo.cu"));
        source.shared_bytes = self.ring.bytes() + self.buffer_bytes;
        source.registers = self.registers.map(|_| (consumer + producer) / 2);

        let packed = Arg::Pointer(Address::Scratch(0));
        let grid = Grid::linear((self.packed_bytes() / 16).div_ceil(256), 256).overlapping();
        let pack = Launch {
            source: 1,
            kernel: "conv_pack",
            grid,
            args: vec![Arg::Pointer(Address::Operand(1)), packed.clone()],
        };
        let blocks = self.units().min(self.resident * self.geometry.spec.multiprocessors);
        let grid = Grid::linear(blocks, 2 * bm + PRODUCERS).overlapping();
        Plan {
            sources: vec![source, self.grid.unit_of("conv_pack", bk).include(include_str!("kernels/halo_pack.cu"))],
            launches: vec![pack, Launch::new("conv_halo", grid, vec![self.geometry.call(1, false), packed])],
            scratch_bytes: self.packed_bytes(),
        }
    }
}
