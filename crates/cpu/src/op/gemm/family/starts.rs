//! The schedules that are worth a look before anything is measured, in the order of their estimated cost.

use kernsmith_core::Gemm;

use super::blocking::{Blocking, Weights, must_pack};
use super::cost::estimate;
use super::schedule::{Hold, Prefetch, Schedule, Split, Tile};
use super::strided::StridedGemm;
use super::{KC, NC, covering, thread_counts};
use crate::device::Processor;

/// A program waits while the default is found. For a product of fewer operations than this, teams of threads are tried
/// only on a few of the schedules that are best on one thread.
const SHORT_FLOPS: f64 = 2e8;
const SHARED_IF_SHORT: usize = 3;

/// Every likely schedule that is legal, the cheapest first.
pub(crate) fn ranked(gemm: &Gemm, processor: &Processor, weights: Weights) -> Vec<Schedule> {
    ranked_sharing(usize::MAX, gemm, processor, weights)
}

/// The schedule that runs where nothing was measured.
pub(crate) fn default(gemm: &Gemm, processor: &Processor) -> Option<Schedule> {
    let most_shared = if gemm.flops() < SHORT_FLOPS { SHARED_IF_SHORT } else { usize::MAX };
    ranked_sharing(most_shared, gemm, processor, Weights::AsStored).first().copied()
}

/// The default, and then the other likely schedules, the cheapest first.
pub(crate) fn default_first(gemm: &Gemm, processor: &Processor) -> Vec<Schedule> {
    let mut ranked = ranked(gemm, processor, Weights::AsStored);
    if gemm.flops() < SHORT_FLOPS && processor.threads > 1 {
        let default = default(gemm, processor);
        ranked.sort_by_key(|&schedule| Some(schedule) != default);
    }
    ranked
}

fn ranked_sharing(most_shared: usize, gemm: &Gemm, processor: &Processor, weights: Weights) -> Vec<Schedule> {
    let cost = |schedule| {
        Some((estimate(gemm, &Blocking::new(gemm, schedule, processor, weights).ok()?, processor).time_us, schedule))
    };
    let mut costed = Vec::new();
    for swap in [false, true] {
        let shape = StridedGemm::of(gemm, swap);
        for tile in tiles(&shape, processor, swap) {
            if weights == Weights::AsStored || tile.tile == Tile::Outer {
                costed.extend(blockings(&shape, processor, tile, weights).into_iter().filter_map(cost));
            }
        }
    }
    costed.sort_by(|a, b| a.0.total_cmp(&b.0));
    let teams = teams(gemm, processor);
    // Exchanging the operands changes what can be shared, so each way gets its turn.
    let best_with = |swap| costed.iter().map(|it| it.1).filter(move |it| it.swap == swap).take(most_shared);
    for alone in Vec::from_iter(best_with(false).chain(best_with(true))) {
        costed.extend(
            teams
                .iter()
                .filter_map(|&Team { threads, split, tasks }| cost(Schedule { threads, split, tasks, ..alone })),
        );
    }
    costed.sort_by(|a, b| a.0.total_cmp(&b.0));
    costed.into_iter().map(|(_, schedule)| schedule).collect()
}

#[derive(Clone, Copy)]
struct Team {
    threads: usize,
    split: Split,
    tasks: usize,
}

/// The few largest teams that have enough to do.
fn teams(gemm: &Gemm, processor: &Processor) -> Vec<Team> {
    const FLOPS_PER_THREAD: f64 = 30_000.0;
    let work = gemm.flops() + 8.0 * gemm.bytes();
    let mut counts = thread_counts(gemm, processor);
    counts.retain(|&count| count > 1 && count as f64 * FLOPS_PER_THREAD <= work);
    let is_long = work > 1e3 * FLOPS_PER_THREAD * processor.threads as f64;
    let splits = [Split::Mn, Split::M, Split::N, Split::Mnk, Split::K, Split::Batch];
    let is_useful = |split| match split {
        Split::Batch => gemm.batch > 1,
        Split::K | Split::Mnk => 2 * gemm.k >= gemm.m.min(gemm.n),
        _ => true,
    };
    let mut teams = Vec::new();
    for threads in counts.into_iter().rev().step_by(2).take(if is_long { 1 } else { 3 }) {
        for split in splits.into_iter().filter(|&split| is_useful(split)) {
            teams.push(Team { threads, split, tasks: 1 });
            // Tasks that go to whichever thread is free lose their data from one call to the next; long ones can afford to.
            if is_long {
                teams.push(Team { threads, split, tasks: 4 });
            }
        }
    }
    teams
}

/// The tallest outer tile of each width that the product can fill, and the dot tiles.
fn tiles(shape: &StridedGemm, processor: &Processor, swap: bool) -> Vec<Schedule> {
    let mut tiles = Vec::new();
    for &isa in processor.isas().iter().rev() {
        let Some(kernels) = isa.kernels(shape.precision()) else { continue };
        let schedule = |tile, rows, vectors| {
            let [pack_a, pack_b] = must_pack(shape, tile);
            let (hold, prefetch, split) = (Hold::B, Prefetch::Off, Split::Mn);
            let (kc, nc) = (covering(KC, shape.k), covering(NC, shape.n));
            Schedule {
                tile,
                isa,
                rows,
                vectors,
                hold,
                swap,
                pack_a,
                pack_b,
                kc,
                nc,
                prefetch,
                threads: 1,
                split,
                tasks: 1,
            }
        };
        // Narrower vectors only pay where the wide ones would leave many lanes empty.
        let is_widest = isa == processor.isa;
        if is_widest || shape.n < 16 * kernels.lanes {
            let widths = kernels.outer.iter().enumerate().take(shape.n.div_ceil(kernels.lanes).max(1));

            // Tiles of one vector wait on their loads once B is no longer in the first cache.
            let widths = widths.skip(usize::from(shape.n > 16 * kernels.lanes));
            tiles.extend(widths.map(|(index, heights)| schedule(Tile::Outer, heights.len(), index + 1)));
        }
        if (is_widest || shape.k < 16 * kernels.lanes) && shape.m <= 64 {
            let fewest_tiles = shape.m.div_ceil(kernels.dot.len()).max(1);
            let mut heights: Vec<_> = (0..3).map(|more| shape.m.div_ceil(fewest_tiles + more).max(1)).collect();
            heights.dedup();
            tiles.extend(heights.into_iter().map(|rows| schedule(Tile::Dot, rows, 1)));
        } else if is_widest {
            tiles.push(schedule(Tile::Dot, kernels.dot.len(), 1));
        }
    }
    tiles
}

/// The few ways of blocking that suit a tile.
fn blockings(shape: &StridedGemm, processor: &Processor, tile: Schedule, weights: Weights) -> Vec<Schedule> {
    let size = shape.sum_bytes();
    let (l1, l2) = (processor.l1_bytes / size, processor.l2_bytes / size);
    let kc = |most: usize| within(KC, most).min(tile.kc);
    let nc = |most: usize| within(NC, most).min(tile.nc);
    let [m, n, k] = [shape.m, shape.n, shape.k].map(|size| size.clamp(1, 1 << 20));
    let is_near = (m * k + k * n + m * n).saturating_mul(shape.batch) <= l2 / 2;
    let when_far = |prefetch| if is_near { Prefetch::Off } else { prefetch };

    let mut blockings = Vec::new();
    if tile.tile == Tile::Dot {
        for kc in [tile.kc, kc((l1 / 2 / m.min(16)).max(256))] {
            let nc = if tile.pack_b { nc((l1 / 2 / kc).max(4 * m)) } else { tile.nc };
            blockings.push(Schedule {
                kc,
                nc,
                prefetch: if m <= 5 { when_far(Prefetch::Across) } else { Prefetch::Off },
                ..tile
            });
        }
    } else {
        // A block of B fills half the second cache, and strips of A go past it.
        let deep = kc((l2 / 2 / n).max(l2.isqrt()));
        let pack_b = weights == Weights::AsStored;
        let swept = Schedule { hold: Hold::A, kc: deep, nc: nc(l2 / 2 / deep.min(k)), pack_b, ..tile };
        // With a tile or two in each strip, the time goes to fetching the rows of A.
        let is_narrow = n <= 2 * tile.vectors * tile.isa.kernels(shape.precision()).map_or(0, |kernels| kernels.lanes);
        let prefetch = match k {
            33.. if is_narrow && m > 64 && shape.a.column == 1 && !tile.pack_a => Prefetch::Down,
            65.. => Prefetch::Near,
            _ => Prefetch::Off,
        };
        let swept = Schedule { prefetch: when_far(prefetch), ..swept };
        blockings.push(swept);
        if shape.a.column > 1 {
            blockings.push(Schedule { pack_a: true, ..swept });
        }
        if !tile.pack_b || !pack_b {
            let is_wide = pack_b && n > 256 && k > 64;
            let prefetch = if is_wide { when_far(Prefetch::Across) } else { swept.prefetch };
            blockings.push(Schedule { pack_b: false, prefetch, ..swept });
            // A narrow B is read in blocks that fit the first cache.
            if !is_near && n <= 128 && k > 64 {
                let prefetch = Prefetch::Block;
                blockings.push(Schedule { kc: kc((l1 / 2 / n).max(32)), pack_b: false, prefetch, ..swept });
            }
            // A wide B that few rows use is read once, a few rows at a time.
            if !is_near && m <= 64 && pack_b {
                // With next to no arithmetic, the hardware's prefetching of a few rows from memory beats our own.
                // And rows that lie whole pages apart share a set of the first cache, which holds only eight.
                let are_in_one_set = shape.b.row.wrapping_mul(size).is_multiple_of(4096);
                let is_streamed = m <= 2 && (are_in_one_set || (k * n).saturating_mul(size) > processor.l3_bytes);
                let (rows, prefetch) = if is_streamed { (8, Prefetch::Off) } else { (16, Prefetch::Across) };
                blockings.push(Schedule { kc: kc(rows), nc: nc(l2 / 4 / m), prefetch, ..tile });
            }
        }
    }
    blockings.dedup();
    blockings
}

/// The largest of these sizes that is at most `most`, or else the smallest.
fn within(sizes: &[usize], most: usize) -> usize {
    sizes.iter().copied().rfind(|&size| size <= most).unwrap_or(sizes[0])
}
