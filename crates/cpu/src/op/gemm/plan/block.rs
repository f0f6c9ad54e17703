//! One block of a product: the calls that pack its operands, and those that cover it with tiles.

use std::array::from_fn;

use kernsmith_tiles::{DotGrid, DotTile, Grid, Offsets, OuterFn, Pack, PackFn};

use crate::op::gemm::family::blocking::{Blocking, Weights};
use crate::op::gemm::family::schedule::{Hold, Prefetch, Tile};
use crate::op::gemm::family::strided::{Strides, storage};
use crate::scratch::CACHE_LINE;

/// How far `Prefetch::Near` looks: in rows of B for an outer tile, and in cache lines for a dot tile.
const NEAR: usize = 8;

/// A block's rows, columns and terms. None is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Extent {
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
}

/// A call that packs one block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Packing {
    kernel: PackFn,
    pack: Pack,
}

impl Packing {
    /// Packs A into rows.
    pub fn of_a(blocking: &Blocking, extent: Extent) -> Self {
        Self::lines(blocking, blocking.shape.a, extent.rows, extent.depth)
    }

    /// Packs B into panels for an outer tile, or into columns for a dot tile.
    pub fn of_b(blocking: &Blocking, Extent { columns, depth, .. }: Extent) -> Self {
        if blocking.schedule.tile == Tile::Dot {
            return Self::lines(blocking, blocking.shape.b.transposed(), columns, depth);
        }
        let Self { kernel, pack } = Self::lines(blocking, blocking.shape.b, depth, columns);
        let width = blocking.width;
        Self { kernel, pack: Pack { to_row: width, panel_width: width, to_panel: depth * width, ..pack } }
    }

    fn lines(blocking: &Blocking, from: Strides, rows: usize, columns: usize) -> Self {
        let kernels = blocking.kernels;
        let (kernel, from_line) =
            if from.column == 1 { (kernels.copy, from.row) } else { (kernels.transpose, from.column) };
        let (storage, to_row) = (storage(blocking.shape.input), blocking.padded(columns));
        Self { kernel, pack: Pack { storage, rows, columns, from_line, to_row, panel_width: to_row, to_panel: 0 } }
    }

    /// Packs the block at `from`, and returns `to`.
    pub unsafe fn run(&self, from: *const u8, to: *mut u8) -> *const u8 {
        // SAFETY: the caller vouches for the block, and for the room that `Blocking` counts for it.
        unsafe { (self.kernel)(&self.pack, from, to) };
        to
    }
}

/// A grid of equal tiles, and the bytes from the block's corner to its own in A, B and C.
#[derive(Clone, Copy, Debug)]
pub(super) struct Patch {
    kernel: OuterFn,
    grid: Grid,
    corner: Offsets,
}

/// The calls that multiply one block.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::large_enum_variant, reason = "a call must not allocate")]
pub(super) enum Tiles {
    /// Two heights by two widths at most. The first `None` ends the list.
    Outer([Option<Patch>; 4]),
    Dot(DotTile, DotGrid),
}

/// The first elements of a block's operands, as the tiles read them.
#[derive(Clone, Copy)]
pub(super) struct Corners {
    pub a: *const u8,
    pub b: *const u8,
    pub c: *mut u8,
}

impl Tiles {
    /// `c` gives the strides of the sums, wherever they go.
    pub fn new(blocking: &Blocking, extent: Extent, c: Strides) -> Self {
        let Blocking { schedule, shape, .. } = blocking;
        let packed_line = blocking.padded(extent.depth);
        let a = if schedule.pack_a { Strides { row: packed_line, column: 1, matrix: 0 } } else { shape.a };
        if schedule.tile == Tile::Outer {
            return Self::Outer(patches(blocking, extent, a, c.row));
        }
        let b_line = if schedule.pack_b { packed_line } else { shape.b.column };
        let b_ahead = match schedule.prefetch {
            Prefetch::Near => NEAR * CACHE_LINE / shape.sum_bytes(),
            Prefetch::Across => blocking.width.wrapping_mul(b_line),
            Prefetch::Off | Prefetch::Block | Prefetch::Down => 0,
        };
        let Extent { rows, columns, depth } = extent;
        let grid = DotGrid { rows, columns, depth, a_line: a.row, b_line, c_row: c.row, c_column: c.column, b_ahead };
        Self::Dot(blocking.kernels.dot[schedule.rows - 1], grid)
    }

    /// C = alpha·A·B + beta·C over the block.
    #[inline(always)]
    pub unsafe fn run(&self, Corners { a, b, c }: Corners, alpha: f64, beta: f64) {
        // SAFETY: the grids cover exactly the block, whose operands the caller vouches for.
        unsafe {
            match self {
                Self::Outer(patches) => {
                    for patch in patches {
                        let Some(Patch { kernel, grid, corner }) = patch else { break };
                        kernel(grid, a.add(corner.a), b.add(corner.b), c.add(corner.c), alpha, beta);
                    }
                }
                Self::Dot(tile, grid) => (tile.run)(grid, a, b, c, alpha, beta),
            }
        }
    }
}

fn patches(blocking: &Blocking, extent: Extent, a: Strides, c_row: usize) -> [Option<Patch>; 4] {
    let Blocking { schedule, shape, kernels, width, .. } = *blocking;
    let (b_step, b_panel) = match blocking.weights {
        Weights::Packed => (width, shape.k * width),
        Weights::AsStored if schedule.pack_b => (width, extent.depth * width),
        Weights::AsStored => (shape.b.row, width),
    };
    // Distances that are only prefetched or stepped back over may wrap around.
    let bytes = |elements: [usize; 3]| {
        let [a, b, c] = elements.map(|count| count.wrapping_mul(shape.sum_bytes()));
        Offsets { a, b, c }
    };
    let steps = |count: usize| [count.wrapping_mul(a.column), count.wrapping_mul(b_step), 0];
    let ahead = bytes(match schedule.prefetch {
        Prefetch::Off | Prefetch::Near | Prefetch::Down => steps(NEAR),
        Prefetch::Block => steps(extent.depth),
        Prefetch::Across => {
            let tiles = (4 * CACHE_LINE).div_ceil(width * shape.sum_bytes());
            [schedule.rows.wrapping_mul(a.row), tiles * b_panel, 0]
        }
    });
    let (row, a_step) = (bytes([a.row, b_step, c_row]), bytes(steps(1)).a);

    // Heights differ by one at most: a last tile of a row or two would wait on the latency of its few sums.
    let down = extent.rows.div_ceil(schedule.rows);
    let (height, taller) = (extent.rows / down, extent.rows % down);
    let heights = [(0, taller, height + 1), (taller * (height + 1), down - taller, height)];
    let (whole, edge) = (extent.columns / width, extent.columns % width);
    let widths = [(0, whole, width), (whole, usize::from(edge > 0), edge)];

    let mut patches = [None; 4];
    let mut count = 0;
    for (top, down, height) in heights {
        for (panel, across, columns) in widths {
            if down == 0 || across == 0 {
                continue;
            }
            let is_by_rows = across > 1 && (schedule.hold == Hold::A || down == 1);
            let (below, beside) = ([a.row, 0, c_row].map(|row| row.wrapping_mul(height)), [0, b_panel, width]);
            let [(runs, run), (tiles, tile)] =
                if is_by_rows { [(down, below), (across, beside)] } else { [(across, beside), (down, below)] };
            let next_run = bytes(from_fn(|operand| run[operand].wrapping_sub((tiles - 1) * tile[operand])));
            let last_lanes = columns % kernels.lanes;
            let instances = &kernels.outer[columns.div_ceil(kernels.lanes) - 1][height - 1];
            patches[count] = Some(Patch {
                kernel: match (last_lanes, schedule.prefetch) {
                    (0, Prefetch::Off) => instances.plain,
                    (0, _) => instances.prefetching,
                    _ => instances.partial,
                },
                grid: Grid {
                    depth: extent.depth,
                    row,
                    a_step,
                    runs,
                    tiles,
                    next_tile: bytes(tile),
                    next_run,
                    ahead,
                    streams_a: schedule.prefetch == Prefetch::Down && panel == 0,
                    far: 0,
                    last_lanes,
                },
                corner: bytes([top * a.row, panel * b_panel, top * c_row + panel * width]),
            });
            count += 1;
        }
    }
    patches
}
