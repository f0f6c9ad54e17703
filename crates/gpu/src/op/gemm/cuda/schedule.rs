//! How a family spreads one problem over the GPU, in the terms that all families share.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{DType, Gemm, Layout, Trans};

use crate::runtime::cuda::BoxShape;
use crate::runtime::cuda::sizing::{CLUSTER_MULTIPROCESSORS, MAX_CLUSTER};

/// The copy engine's box for each of the kernel's A, B and C that it moves.
pub type Boxes = [Option<BoxShape>; 3];

/// The launch of a family's kernel, and the helpers that it needs before and after.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    pub blocks: usize,
    pub threads: usize,
    /// 2 if pairs of blocks share an operand, else 1.
    pub pair: usize,
    /// Whether a tile's slices form a cluster, and add their sums there.
    pub in_cluster: bool,
    /// Tiles, or pairs of them, along the kernel's M and N.
    pub tiles: [usize; 2],
    /// See `Call` in `call.cuh`, as for `slices` and `early`.
    pub group: usize,
    pub slices: usize,
    pub early: usize,
    /// Whether the kernel sees the twin problem, with B as its A.
    pub swapped: bool,
    /// Whether the problem's A and B are first copied to aligned scratch.
    pub repacks: [bool; 2],
    /// Present if the kernel takes tensor maps.
    pub boxes: Option<Boxes>,
}

impl Schedule {
    /// Whether the slices are added by a second kernel, rather than within a cluster.
    pub fn has_partials(&self) -> bool {
        self.slices > 1 && !self.in_cluster
    }

    /// Blocks in a cluster.
    pub fn cluster(&self) -> usize {
        self.pair * self.cluster_slices()
    }

    /// `CLUSTER_SLICES` in `staged_tile.cuh`.
    pub fn cluster_slices(&self) -> usize {
        if self.in_cluster { self.slices } else { 1 }
    }

    /// The shared memory that finishing a staged tile takes: its planes, and in a cluster an inbox and its barrier.
    pub fn staged_bytes(&self, planes: usize, rows: usize, row_bytes: usize) -> usize {
        let slices = self.cluster_slices();
        let inbox = if self.in_cluster { (slices - 1) * rows.div_ceil(slices) * row_bytes + 16 } else { 0 };
        planes * rows * row_bytes + inbox
    }

    /// The problem as it is after repacking.
    pub fn packed(&self, gemm: &Gemm) -> Gemm {
        let [(lda, stride_a), (ldb, stride_b)] = [0, 1].map(|side| {
            let layout = if self.repacks[side] { packed(gemm.layouts()[side]) } else { gemm.layouts()[side] };
            (layout.ld, layout.stride)
        });
        Gemm { lda, ldb, stride_a, stride_b, ..*gemm }
    }

    /// The bytes of scratch for packed A, packed B and the partial sums, which follow each other.
    pub fn scratch(&self, gemm: &Gemm) -> [usize; 3] {
        let copy =
            |side: usize| if self.repacks[side] { packed(gemm.layouts()[side]).span().saturating_mul(2) } else { 0 };
        let sums = [self.slices, gemm.batch, gemm.m, gemm.n.next_multiple_of(4), gemm.dtype.accumulator().bytes()];
        let partials = if self.has_partials() { sums.into_iter().fold(1, usize::saturating_mul) } else { 0 };
        [copy(0), copy(1), partials].map(|bytes| bytes.min(1 << 60).next_multiple_of(256))
    }

    /// Whether a cluster can start on a GPU that other work mostly fills, given the blocks that fit a multiprocessor.
    pub fn suits_a_busy_gpu(&self, resident: usize) -> bool {
        self.cluster() <= CLUSTER_MULTIPROCESSORS * resident
    }

    /// Whether the GPU can launch this, and its slices are worth having.
    pub fn is_sound(&self, gemm: &Gemm, spec: &CudaSpec, steps: usize) -> bool {
        let units = [self.tiles[0], self.tiles[1], gemm.batch, self.slices].into_iter().fold(1, usize::saturating_mul);
        let is_useful_split = self.slices <= steps && units / self.slices < 4 * spec.multiprocessors;
        units < 1 << 31
            && steps < 1 << 32
            && (self.slices == 1 || (is_useful_split && units <= 16 * spec.multiprocessors))
            && (spec.capability >= 90 || (self.cluster() == 1 && self.early == 0))
            && self.cluster() <= MAX_CLUSTER
            && (self.group == 1 || self.tiles.iter().all(|&tiles| tiles > 1))
    }
}

/// The problem as a kernel sees it, and whether K is contiguous in that kernel's A and B.
pub fn as_seen(gemm: &Gemm, swapped: bool) -> (Gemm, [bool; 2]) {
    let [a, b] = [gemm.trans_a == Trans::N, gemm.trans_b == Trans::T];
    if swapped { (gemm.twin(), [b, a]) } else { (*gemm, [a, b]) }
}

/// A repacked operand starts each long line on a 128-byte cache line.
fn packed(layout: Layout) -> Layout {
    let ld = layout.length.next_multiple_of(if layout.length > 256 { 64 } else { 8 });
    Layout { ld, stride: if layout.stride == 0 { 0 } else { layout.lines.saturating_mul(ld) }, ..layout }
}

/// The bytes, up to 16, that divide the address of every line of an operand whose first is a multiple of `align`.
pub fn line_alignment(layout: &Layout, dtype: DType, align: usize) -> usize {
    let step = |count: usize, elements: usize| if count > 1 { elements.wrapping_mul(dtype.bytes()) } else { 0 };
    1 << (align | 16 | step(layout.lines, layout.ld) | step(layout.batch, layout.stride)).trailing_zeros()
}

/// [`line_alignment`] of A and B.
pub fn input_alignments(gemm: &Gemm) -> [usize; 2] {
    [gemm.a(), gemm.b()].map(|layout| line_alignment(&layout, gemm.dtype, gemm.align))
}

/// Whether A and B are aligned, but every other line starts in the middle of one of the L2's 32-byte sectors.
pub fn straddles(gemm: &Gemm) -> [bool; 2] {
    [gemm.a(), gemm.b()].map(|layout| {
        line_alignment(&layout, gemm.dtype, gemm.align) == 16 && layout.ld.wrapping_mul(gemm.dtype.bytes()) % 32 == 16
    })
}

/// How many of a tile's lines of A and of B belong to an operand that [`straddles`].
pub fn straddling_lines(gemm: &Gemm, lines: [usize; 2]) -> usize {
    lines.into_iter().zip(straddles(gemm)).map(|(lines, does)| lines * usize::from(does)).sum()
}
