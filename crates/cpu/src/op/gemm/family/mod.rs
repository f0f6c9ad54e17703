//! The CPU's two families, `outer` and `dot`. They share one driver, and so most of their parameters.

pub(crate) mod blocking;
mod cost;
pub(crate) mod schedule;
pub(crate) mod starts;
pub(crate) mod strided;
pub(crate) mod tasks;

use std::sync::Arc;

use kernsmith_core::{Config, Device, Estimate, Family, Gemm, Param, Problem, Rules, Space};

use self::blocking::{Blocking, MAX_TASKS, Weights};
use self::schedule::{Hold, Prefetch, Schedule, Split, Tile};
use self::strided::StridedGemm;
use crate::device::Processor;

/// The version of both families.
pub const FAMILY_VERSION: u32 = 1;

const KC: &[usize] = &[8, 16, 32, 64, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096];
const NC: &[usize] = &[16, 32, 64, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096, 16384];
/// The starts of one family.
const STARTS: usize = 10;

/// The configurations that can compute a canonical problem. `math=tf32` runs in full f32.
pub fn space(gemm: &Gemm, device: &Device) -> Space {
    let Some(processor) = Processor::of(device) else { return Space::default() };
    let ranked = starts::default_first(gemm, &processor);
    let mut tiles = [Tile::Outer, Tile::Dot];
    tiles.sort_by_key(|&tile| ranked.first().is_some_and(|best| best.tile != tile));
    let family = |tile: Tile| {
        let starts = varied(ranked.iter().filter(|schedule| schedule.tile == tile));
        let (params, rules) = (params(gemm, &processor, tile), Arc::new(Judge { gemm: *gemm, processor }));
        (!starts.is_empty()).then(|| Family {
            name: tile.name().into(),
            version: FAMILY_VERSION,
            params,
            starts,
            rules,
        })
    };
    Space { families: tiles.into_iter().filter_map(family).collect() }
}

/// The default configuration of a canonical product's [`space`].
pub fn default_config(gemm: &Gemm, device: &Device) -> Option<Config> {
    rules(gemm, device)?.sound_default()
}

/// The legality and cost of configurations for a canonical product, without the work of laying out its [`space`].
pub fn rules(gemm: &Gemm, device: &Device) -> Option<impl Rules + use<>> {
    Some(Judge { gemm: *gemm, processor: Processor::of(device)? })
}

/// The name and text of each file of the tile that a configuration runs.
pub fn source(config: &Config) -> Vec<(&'static str, &'static str)> {
    match Schedule::from_config(config).map(|schedule| schedule.tile) {
        Ok(Tile::Outer) => vec![kernsmith_tiles::OUTER_SOURCE],
        Ok(Tile::Dot) => vec![kernsmith_tiles::DOT_SOURCE],
        Err(_) => Vec::new(),
    }
}

/// The best schedules, taking turns among designs that a change of one parameter does not turn into each other.
fn varied<'a>(ranked: impl Iterator<Item = &'a Schedule>) -> Vec<Config> {
    let design = |s: &Schedule| (s.swap, s.pack_b, s.hold, s.threads == 1);
    let variant = |s: &Schedule| (design(s), s.isa, s.vectors, s.threads, s.tasks, s.split == Split::K);
    let mut chosen: Vec<(usize, &Schedule)> = Vec::new();
    for schedule in ranked {
        if chosen.len() == 3 * STARTS {
            break;
        }
        if chosen.iter().all(|(_, other)| variant(other) != variant(schedule)) {
            let turn = chosen.iter().filter(|(_, other)| design(other) == design(schedule)).count();
            chosen.push((chosen.len() + 4 * turn, schedule));
        }
    }
    chosen.sort_by_key(|&(place, _)| place);
    chosen.iter().take(STARTS).map(|(_, schedule)| schedule.to_config()).collect()
}

fn params(gemm: &Gemm, processor: &Processor, tile: Tile) -> Vec<Param> {
    let kernels = processor.isa.kernels(StridedGemm::of(gemm, false).precision());
    let tiles = kernels.map_or(&[][..], |kernels| kernels.outer);
    let rows = if tile == Tile::Dot {
        kernels.map(|kernels| kernels.dot.len())
    } else {
        tiles.first().map(|tiles| tiles.len())
    };
    let up_to =
        |sizes: &'static [usize], size| sizes.iter().copied().filter(move |&each| each <= covering(sizes, size));
    let isas: Vec<_> = processor.isas().iter().map(|isa| isa.name()).collect();
    let is_offered = |name: &&str| {
        let is_for_outer = [Prefetch::Block.name(), Prefetch::Down.name()].contains(name);
        !(*name == Split::Batch.name() && gemm.batch <= 1 || is_for_outer && tile == Tile::Dot)
    };
    let offered = |names: &[&'static str]| names.iter().copied().filter(is_offered).collect::<Vec<_>>();
    let threads = thread_counts(gemm, processor);
    let is_shared = threads.len() > 1;
    let mut params = vec![
        Param::choices("isa", &isas),
        Param::sizes("rows", 1..=rows.unwrap_or(1)),
        Param::sizes("swap", 0..=1),
        Param::sizes("pack_a", 0..=1),
        Param::sizes("pack_b", 0..=1),
        Param::sizes("kc", up_to(KC, gemm.k)),
        Param::sizes("nc", up_to(NC, gemm.m.max(gemm.n))),
        Param::choices("prefetch", &offered(Prefetch::NAMES)),
        Param::sizes("threads", threads),
        Param::choices("split", &if is_shared { offered(Split::NAMES) } else { vec![Split::Mn.name()] }),
        Param::sizes("tasks", (1..=if is_shared { MAX_TASKS } else { 1 }).filter(|tasks| tasks.is_power_of_two())),
    ];
    if tile == Tile::Outer {
        params.extend([Param::sizes("vectors", 1..=tiles.len()), Param::choices("hold", Hold::NAMES)]);
    }
    params
}

/// The smallest of these sizes that holds `size`, or else the largest.
fn covering(sizes: &[usize], size: usize) -> usize {
    sizes.iter().copied().find(|&each| each >= size).unwrap_or(sizes[sizes.len() - 1])
}

/// A product that one thread finishes before another could hear of it is not shared.
fn thread_counts(gemm: &Gemm, processor: &Processor) -> Vec<usize> {
    const LEAST_SHARED_FLOPS: f64 = 20_000.0;
    if gemm.flops() < LEAST_SHARED_FLOPS { vec![1] } else { processor.thread_counts() }
}

struct Judge {
    gemm: Gemm,
    processor: Processor,
}

impl Judge {
    fn blocking(&self, config: &Config) -> Option<Blocking> {
        Blocking::new(&self.gemm, Schedule::from_config(config).ok()?, &self.processor, Weights::AsStored).ok()
    }
}

impl Rules for Judge {
    fn is_legal(&self, config: &Config) -> bool {
        self.blocking(config).is_some()
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        Some(cost::estimate(&self.gemm, &self.blocking(config)?, &self.processor))
    }

    /// A kernel is a tile with its packing, and whether threads share rows and columns, sums or a batch. Blocks of this
    /// size leave several, and a ragged last one, on the larger edge shapes.
    fn kernel(&self, config: &Config) -> Config {
        let Ok(schedule) = Schedule::from_config(config) else { return config.clone() };
        let prefetch = if matches!(schedule.prefetch, Prefetch::Off | Prefetch::Down) {
            schedule.prefetch
        } else {
            Prefetch::Near
        };
        let split = match schedule.split {
            Split::M | Split::N | Split::Mn => Split::Mn,
            Split::K | Split::Mnk => Split::K,
            Split::Batch => Split::Batch,
        };
        Schedule { kc: 128, nc: 128, prefetch, split, threads: schedule.threads.min(2), tasks: 1, ..schedule }
            .to_config()
    }

    fn sound_default(&self) -> Option<Config> {
        starts::default(&self.gemm, &self.processor).map(|schedule| schedule.to_config())
    }

    fn of_other(&self, problem: &Problem) -> Option<Box<dyn Rules>> {
        Some(Box::new(Self { gemm: *problem.as_gemm()?, ..*self }))
    }
}
