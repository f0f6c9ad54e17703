//! The family of `halo_weight.cu`: the weight gradient of 16-bit tensors on Hopper's tensor cores.

use kernsmith_core::Param;

use super::geometry::{Geometry, MHZ};
use super::halo_grid::{HaloGrid, Loading, PRODUCERS, Patch, Registers, Ring};
use super::{Design, Kernel};
use crate::runtime::{Grid, Launch, Plan};

pub(super) const DESIGN: Design<Geometry> = Design { name: "conv_halo_weight", version: 1, params, shortlist, apply };

const PARAMS: [(&str, &[usize]); 3] =
    [("bk", &[16, 32, 48, 64, 128, 256]), ("step", &[32, 64, 96, 128, 160, 192, 256]), ("consumers", &[1, 2, 3])];
/// The filters of a block.
const BM: usize = 64;

fn params(_: &Geometry) -> Vec<Param> {
    Loading::after(&PARAMS).map(|(name, values)| Param::sizes(name, values.iter().copied())).collect()
}

fn shortlist(geometry: &Geometry) -> Vec<Vec<usize>> {
    if geometry.is_weight() { Loading::shortlist(geometry, &PARAMS) } else { Vec::new() }
}

struct HaloWeight {
    geometry: Geometry,
    grid: HaloGrid,
    bk: usize,
    step: usize,
    consumers: usize,
    is_held: bool,
    /// Of the source and of the target.
    patches: [Patch; 2],
    ring: Ring,
    registers: Registers,
}

fn apply(geometry: &Geometry, values: &[usize]) -> Option<Box<dyn Kernel>> {
    let (&[bk, step, consumers], loading) = values.split_first_chunk()?;
    // Only 16-bit operands may lie across the depth of a wgmma.
    if !geometry.is_weight() || geometry.element_bytes() != 2 {
        return None;
    }
    let grid = HaloGrid::new(geometry, Loading::new(geometry, loading)?, BM)?;
    let patches = [grid.source_patch(step, bk)?, grid.patch(step, BM, grid.runs[1])];
    let ring = Ring::fitting(patches[0].bytes() + patches[1].bytes(), geometry.spec.shared_bytes)?;
    let (each, loaded) = (grid.most_taps().div_ceil(consumers), patches[0].registers + patches[1].registers);
    let with = |more: usize| Registers::new([1, consumers], [each * bk / 2 + more, bk / 2], loaded);
    let holding = with(16).filter(|_| consumers > 1 && each > 1);
    let (is_held, registers) = (holding.is_some(), holding.or_else(|| with(0))?);
    let kernel = HaloWeight { geometry: *geometry, grid, bk, step, consumers, is_held, patches, ring, registers };
    let is_legal = (consumers - 1) * kernel.each() < kernel.grid.most_taps()
        && (step == 32 || step < kernel.grid.slots() + 32)
        && kernel.units() < 1 << 31;
    is_legal.then(|| Box::new(kernel) as _)
}

impl HaloWeight {
    fn threads(&self) -> usize {
        128 * self.consumers + PRODUCERS
    }

    /// The taps of a consumer.
    fn each(&self) -> usize {
        self.grid.most_taps().div_ceil(self.consumers)
    }

    /// The blocks of one slice.
    fn units(&self) -> usize {
        self.grid.channel_tiles() * self.grid.wide()[0].div_ceil(self.bk) * self.grid.taps().count()
    }

    fn steps(&self) -> usize {
        self.grid.slots().div_ceil(self.step)
    }

    fn slices(&self) -> usize {
        (self.geometry.spec.multiprocessors / self.units()).clamp(1, self.steps())
    }
}

impl Kernel for HaloWeight {
    fn time_us(&self) -> f64 {
        let (instructions, bk) = ((self.consumers * self.each() * self.step / 16) as f64, self.bk as f64);
        // The tensor cores' reads share their path with the copies.
        let gradients = if self.is_held { 20.0 / self.each() as f64 } else { 16.0 };
        let moving = instructions * (gradients + bk / 4.0) + self.patches[0].cycles + self.patches[1].cycles;
        let from_l2 = (self.patches[0].bytes() + self.patches[1].bytes()) as f64 / 28.0;
        let step = self.grid.step_cycles((instructions * bk / 2.0).max(moving).max(from_l2), &self.ring);
        let steps = self.units().div_ceil(self.geometry.spec.multiprocessors) * self.steps().div_ceil(self.slices());
        3.0 + (steps as f64 * step / MHZ).max(self.geometry.memory_us(0)) + self.geometry.reduction_us(self.slices())
    }

    fn plan(&self) -> Plan {
        let ([source_patch, target_patch], slices) = (&self.patches, self.slices());
        let source =
            target_patch.define(source_patch.define(self.grid.unit_of("conv_halo", self.bk), "SOURCE"), "TARGET");
        let source = source.define_all(&[
            ("STEP", self.step),
            ("EACH", self.each()),
            ("PATCH_AT", target_patch.bytes()),
            ("HELD", self.is_held.into()),
        ]);
        let mut source = self
            .ring
            .define(self.registers.define(source), self.consumers, self.bk, false)
            .include(include_str!("kernels/halo_weight.cu"));
        source.shared_bytes = self.ring.bytes();
        let grid = Grid::linear(self.units() * slices, self.threads()).overlapping();
        let launches = vec![Launch::new("conv_halo", grid, vec![self.geometry.call(slices, true)])];
        self.geometry.with_reduction(Plan { launches, ..Plan::of(source) }, slices, true)
    }
}
