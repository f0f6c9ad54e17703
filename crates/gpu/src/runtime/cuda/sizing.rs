//! Fitting tiles, slices and clusters to a GPU, for any operation's families.

use std::collections::BTreeSet;

use kernsmith_core::device::CudaSpec;

use crate::runtime::Grid;

/// The most blocks in a cluster that every Hopper GPU can run.
pub const MAX_CLUSTER: usize = 8;
/// A cluster needs all its room within one group of 16 multiprocessors. It may ask for a quarter of that.
pub const CLUSTER_MULTIPROCESSORS: usize = 4;

/// The numbers of slices worth trying: small ones, and those that fill the chip with one, or a few, tiles.
fn unsorted_slice_counts(spec: &CudaSpec) -> impl Iterator<Item = usize> {
    let sms = spec.multiprocessors;
    let filling = [1, 2, 3, 4, 5, 6, 8, 10, 12].map(|tiles| sms / tiles);
    (1..=8).chain(filling.into_iter().chain([2 * sms / 3, 2 * sms, 3 * sms, 4 * sms]).filter(|&count| count > 8))
}

/// The values of `slices`.
pub fn slice_counts(spec: &CudaSpec) -> BTreeSet<usize> {
    unsorted_slice_counts(spec).collect()
}

/// The largest of them within a limit, or else 1.
pub fn largest_slice_count(limit: usize, spec: &CudaSpec) -> usize {
    if limit <= 8 {
        limit.max(1)
    } else {
        unsorted_slice_counts(spec).filter(|&count| count <= limit).max().unwrap_or(1)
    }
}

/// The smallest odd multiple of `unit` that is at least `length`. Lines at such a pitch start in different banks.
pub fn odd_pitch(length: usize, unit: usize) -> usize {
    (length.div_ceil(unit) | 1) * unit
}

/// How many blocks of this much shared memory fit in a multiprocessor. The driver adds 1 KiB to each.
pub fn fitting_blocks(shared_bytes: usize, spec: &CudaSpec) -> usize {
    let reserved = if spec.capability >= 80 { 1024 } else { 0 };
    (spec.shared_bytes + reserved) / (shared_bytes + reserved).max(1)
}

/// The multiprocessors that clusters of this size can fill, with `resident` blocks in each. A cluster lies within one
/// group of 16, and one multiprocessor in eleven belongs to no group and takes only pairs.
pub fn usable_multiprocessors(spec: &CudaSpec, cluster: usize, resident: usize) -> f64 {
    if cluster <= 2 {
        return spec.multiprocessors as f64;
    }
    let grouped = spec.multiprocessors * 10 / 11;
    let clusters = grouped / 16 * (16 * resident / cluster) + grouped % 16 * resident / cluster;
    (clusters.max(1) * cluster) as f64 / resident as f64
}

/// The ways to split K that bring `tiles` closest to a few blocks per multiprocessor, as (slices, in a cluster).
pub fn filling_splits(tiles: usize, steps: usize, spec: &CudaSpec) -> Vec<(usize, usize)> {
    let mut splits = vec![(1, 0)];
    for per_sm in [1, 2, 3] {
        let most = (per_sm * spec.multiprocessors / tiles.max(1)).min(steps / 2);
        let fitting = |limit: usize| Some(largest_slice_count(limit, spec)).filter(|&count| count > 1);
        splits.extend(fitting(most).map(|slices| (slices, 0)));
        // Large clusters cannot use every multiprocessor, so one slice fewer may be all that fits.
        let in_cluster = [most, most.saturating_sub(1), most.min(4)].map(|limit| fitting(limit.min(MAX_CLUSTER)));
        splits.extend(in_cluster.into_iter().flatten().map(|slices| (slices, 1)));
    }
    splits.sort_unstable();
    splits.dedup();
    splits
}

/// The grid of `reduce.cu`.
pub fn reduce_grid(quads: usize, slices: usize, spec: &CudaSpec) -> Grid {
    // With few results and many slices, several threads share a quad, so that all the loads are in flight at once.
    let to_fill_the_chip = (1024 * spec.multiprocessors).div_ceil(quads);
    let sharers = slices.div_ceil(8).min(to_fill_the_chip).next_power_of_two().min(32);
    let across = 256 / sharers;
    Grid { threads: [across, sharers, 1], ..Grid::linear(quads.div_ceil(across), 0) }.overlapping()
}
