//! The family of `halo.cu`: the forward pass and the data gradient on Hopper's tensor cores.

use std::collections::BTreeSet;

use kernsmith_core::Param;

use super::geometry::{Geometry, MHZ, listed};
use super::halo_grid::{HaloGrid, Loading, PRODUCERS, Patch, Registers, Ring};
use super::{Design, Kernel};
use crate::runtime::{Address, Arg, Grid, Launch, Plan};

pub(super) const DESIGN: Design<Geometry> = Design { name: "conv_halo", version: 1, params, shortlist, apply };

const PARAMS: [(&str, &[usize]); 6] = [
    ("bm", &[64, 128]),
    ("bn", &[32, 64, 96, 128, 160, 192, 224, 256]),
    ("bk", &[8, 16, 32, 48, 64, 128]),
    ("resident", &[1, 2]),
    ("teams", &[1, 2]),
    ("kept", &[0, 1]),
];

fn params(_: &Geometry) -> Vec<Param> {
    Loading::after(&PARAMS).map(|(name, values)| Param::sizes(name, values.iter().copied())).collect()
}

fn shortlist(geometry: &Geometry) -> Vec<Vec<usize>> {
    if geometry.is_weight() { Vec::new() } else { Loading::shortlist(geometry, &PARAMS) }
}

struct Halo {
    geometry: Geometry,
    grid: HaloGrid,
    tile: [usize; 3],
    resident: usize,
    teams: usize,
    /// The bytes of a block's filters, if they stay in shared memory.
    kept_bytes: usize,
    patch: Patch,
    ring: Ring,
    weight_bytes: usize,
    buffer_bytes: usize,
    registers: Registers,
}

fn apply(geometry: &Geometry, values: &[usize]) -> Option<Box<dyn Kernel>> {
    let (&[bm, bn, bk, resident, teams, kept], loading) = values.split_first_chunk()?;
    let (bytes, warpgroups) = (geometry.element_bytes(), bm / 64 * teams);
    if geometry.is_weight() || !(bk * bytes).is_multiple_of(32) || (warpgroups > 1 && resident > 1) {
        return None;
    }
    let grid = HaloGrid::new(geometry, Loading::new(geometry, loading)?, bm)?;
    let (patch, [source, target], tap_bytes) = (grid.source_patch(bn, bk)?, grid.wide(), bk * bm * bytes);
    let kept_bytes = kept * source.div_ceil(bk) * grid.tap_count() * tap_bytes;
    let weight_bytes = (1 - kept) * grid.most_taps() * tap_bytes;
    let slots = 128 / bytes;
    let buffer_bytes = warpgroups * if geometry.conv.channels_last { slots * (64 * bytes + 16) } else { 64 * 144 };
    // The driver adds 1 KiB to each block.
    let room = (geometry.spec.shared_bytes + 1024) / resident - 1024;
    let ring = Ring::fitting(weight_bytes + patch.bytes(), room.checked_sub(buffer_bytes + kept_bytes)?)?;

    let registers = Registers::new([resident, warpgroups], [bn / 2 + 8, bn / 2], patch.registers)?;
    let is_legal = (bm == 64 || target > 64)
        && (bn == 32 || bn < grid.slots() + 32)
        && (kept == 0 || grid.channel_tiles() <= geometry.spec.multiprocessors)
        && grid.slots().div_ceil(bn) * grid.channel_tiles() < 1 << 31;
    let (geometry, tile) = (*geometry, [bm, bn, bk]);
    let kernel =
        Halo { geometry, grid, tile, resident, teams, kept_bytes, patch, ring, weight_bytes, buffer_bytes, registers };
    (is_legal && kernel.packed_bytes() < 1 << 31).then(|| Box::new(kernel) as _)
}

impl Halo {
    fn units(&self) -> usize {
        self.grid.slots().div_ceil(self.tile[1]) * self.grid.channel_tiles()
    }

    /// A block that keeps its filters must meet the same tile of them in each of its units.
    fn blocks(&self) -> usize {
        let most = self.units().min(self.resident * self.geometry.spec.multiprocessors);
        if self.kept_bytes > 0 { most - most % self.grid.channel_tiles() } else { most }
    }

    fn source_tiles(&self) -> usize {
        self.grid.wide()[0].div_ceil(self.tile[2])
    }

    fn packed_bytes(&self) -> usize {
        let tap_bytes = self.tile[0] * self.tile[2] * self.geometry.element_bytes();
        self.grid.channel_tiles() * self.source_tiles() * self.grid.tap_count() * tap_bytes
    }
}

impl Kernel for Halo {
    fn time_us(&self) -> f64 {
        let ([bm, bn, bk], geometry) = (self.tile.map(|size| size as f64), &self.geometry);
        let together = self.blocks().div_ceil(geometry.spec.multiprocessors) as f64;
        let step = |taps: usize| {
            let instructions = taps as f64 * bm / 64.0 * bk * geometry.element_bytes() as f64 / 32.0;
            let loaded_bytes = if self.kept_bytes > 0 { 0.0 } else { instructions * 2048.0 };
            // The tensor cores' reads share their path with the copies.
            let moving = instructions * (16.0 + bn / 4.0) + loaded_bytes / 128.0 + self.patch.cycles;
            let from_l2 = (loaded_bytes + self.patch.bytes() as f64) / 28.0;
            self.grid.step_cycles(together * (1.05 * instructions * bn / 2.0).max(moving).max(from_l2), &self.ring)
        };
        let is_in_runs = self.grid.runs[1] > 1 || geometry.conv.channels_last;
        let phases = geometry.phases().iter().product::<usize>() as f64;
        let storing = phases * bm * bn * geometry.element_bytes() as f64 / if is_in_runs { 24.0 } else { 8.0 };
        let multiplying = self.source_tiles() as f64 * self.grid.taps().map(step).sum::<f64>();
        let unit = match self.teams as f64 * together > 1.0 {
            true => (multiplying + 0.2 * storing).max(together * storing),
            false => multiplying + storing,
        };
        let first = (self.kept_bytes + self.weight_bytes + self.patch.bytes()) as f64 / 28.0;
        let cycles = first + (self.units().div_ceil(self.blocks()) - 1) as f64 * unit + multiplying + storing / phases;
        4.0 + (cycles / MHZ).max(geometry.memory_us(0)) + 0.1 * (cycles / MHZ) + self.packed_bytes() as f64 / 1e6
    }

    fn plan(&self) -> Plan {
        let [bm, bn, bk] = self.tile;
        #[rustfmt::skip]
        let source = self.patch.define(self.grid.unit_of("conv_halo", bk), "SOURCE").define_all(&[
            ("TARGET_RUN", self.grid.runs[1]), ("PATCH_AT", self.weight_bytes),
            ("BUFFERS_AT", self.ring.bytes()), ("RESIDENT", self.resident), ("TEAMS", self.teams), ("KEPT", (self.kept_bytes > 0).into()),
            ("KEPT_AT", self.ring.bytes() + self.buffer_bytes),
        ]);
        let source = source.define("TAP_COUNTS", listed(BTreeSet::from_iter(self.grid.taps())));
        let mut source =
            self.ring.define(self.registers.define(source), bm / 64, bn, true).include(include_str!("kernels/halo.cu"));
        source.shared_bytes = self.ring.bytes() + self.buffer_bytes + self.kept_bytes;

        let packed = Arg::Pointer(Address::Scratch(0));
        let grid = Grid::linear((self.packed_bytes() / 16).div_ceil(256), 256).overlapping();
        let pack = Launch {
            source: 1,
            kernel: "conv_pack",
            grid,
            args: vec![Arg::Pointer(Address::Operand(1)), packed.clone()],
        };
        let grid = Grid::linear(self.blocks(), 2 * bm * self.teams + PRODUCERS).overlapping();
        Plan {
            sources: vec![source, self.grid.unit_of("conv_pack", bk).include(include_str!("kernels/halo_pack.cu"))],
            launches: vec![pack, Launch::new("conv_halo", grid, vec![self.geometry.call(1, false), packed])],
            scratch_bytes: self.packed_bytes(),
            ..Plan::default()
        }
    }
}
