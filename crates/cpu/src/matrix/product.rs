//! Products of views, over all of C or up to a diagonal. Scalars come as alpha and beta.
//!
//! For every function here, the caller must own C and be free to read A and B, and the worker's scratch must have been
//! sized for them.

use std::mem::MaybeUninit;
use std::ops::Range;

use kernsmith_core::problem::Uplo;
use kernsmith_tiles::{Grid, Offsets, Pack, Storage};

use super::{Panels, Real, View, Worker, blocks};

/// How many steps ahead a tile prefetches, in sums that are long enough to gain by it.
const AHEAD: usize = 8;
/// Room for the tiles that a diagonal crosses in one strip: the tallest strip, and two of the widest panels beside it.
const RAGGED_ROWS: usize = 8;
const RAGGED_COLUMNS: usize = 2 * (64 + RAGGED_ROWS);

/// The elements of C that are computed: a triangle whose diagonal meets the first row in this column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Diagonal {
    uplo: Uplo,
    column: isize,
    /// The columns of each element of the diagonal.
    step: isize,
}

impl Diagonal {
    /// The main diagonal of a matrix, seen from its element at this row and column.
    pub fn seen_from(uplo: Uplo, row: usize, column: usize) -> Self {
        Self { uplo, column: 0, step: 1 }.moved(row, column)
    }

    /// The same, seen from this many rows and columns further on.
    pub(super) fn moved(self, rows: usize, columns: usize) -> Self {
        Self { column: self.column + self.step * rows as isize - columns as isize, ..self }
    }

    /// The diagonal of a complex matrix, among its real numbers.
    pub(super) fn of_pairs(self) -> Self {
        Self { column: 2 * self.column, step: 2, ..self }
    }

    /// Those of these columns that a row has.
    fn columns_of(self, row: usize, Range { start, end }: Range<usize>) -> Range<usize> {
        let within = |column: isize| column.clamp(start as isize, end as isize) as usize;
        match self.uplo {
            Uplo::Lower => start..within(self.column + self.step * (row as isize + 1)),
            Uplo::Upper => within(self.column + self.step * row as isize)..end,
        }
    }

    /// Those of these columns that some of these rows have.
    pub(super) fn reach(self, rows: &Range<usize>, columns: Range<usize>) -> Range<usize> {
        self.columns_of(if self.uplo == Uplo::Lower { rows.end - 1 } else { rows.start }, columns)
    }
}

impl<T: Real> Worker<'_, T> {
    /// C = alpha·A·B + beta·C, for sums of at least one term.
    pub unsafe fn multiply(self, [a, b, c]: [View<T>; 3], [alpha, mut beta]: [f64; 2], diagonal: Option<Diagonal>) {
        // SAFETY: the caller's contract. Each block is at most `kc` by `nc`, and lies within the matrices.
        unsafe {
            if !c.is_by_rows() {
                let turned = diagonal.map(|it| Diagonal { uplo: it.uplo.flipped(), column: -it.column, ..it });
                return self.multiply([b, a, c].map(View::transposed), [alpha, beta], turned);
            }
            if c.rows == 0 || c.columns == 0 {
                return;
            }
            let (tiling, all) = (self.tiling, 0..c.columns);
            let reached = diagonal.map_or(all.clone(), |diagonal| diagonal.reach(&(0..c.rows), all));
            for terms in blocks(0..a.columns, even_block(a.columns, tiling.kc, 1)) {
                for columns in blocks(reached.clone(), even_block(reached.len(), tiling.nc, tiling.width)) {
                    let b = b.part(terms.clone(), columns.clone());
                    // Packing pays only if several strips use it.
                    let is_read_in_place = b.is_by_rows() && c.rows <= 2 * tiling.height;
                    let b = if is_read_in_place { Panels::in_place(b, tiling.width) } else { self.pack_own(b) };
                    let diagonal = diagonal.map(|it| it.moved(0, columns.start));
                    self.sweep(a.with_columns(terms.clone()), b, c.with_columns(columns), [alpha, beta], diagonal);
                }
                beta = 1.0;
            }
        }
    }

    /// The same for one block of terms, a B in panels, and a C that is by rows.
    pub unsafe fn sweep(self, a: View<T>, b: Panels<T>, c: View<T>, scalars: [f64; 2], diagonal: Option<Diagonal>) {
        // SAFETY: the caller's contract.
        unsafe {
            let Some(diagonal) = diagonal else {
                return self.sweep_panels(a, b, Panels::in_place(c, self.tiling.width), c.columns, scalars);
            };
            for rows in
                blocks(0..a.rows, self.tiling.mc()).filter(|rows| !diagonal.reach(rows, 0..c.columns).is_empty())
            {
                let a = self.by_rows(a.with_rows(rows.clone()));
                for columns in blocks(0..c.columns, self.tiling.nc) {
                    for strip in blocks(0..rows.len(), self.tiling.height) {
                        let top = rows.start + strip.start;
                        let (b, c) = (b.from(0, columns.start), c.part(top..top + strip.len(), columns.clone()));
                        self.strip_to(diagonal.moved(top, columns.start), a.with_rows(strip), b, c, scalars);
                    }
                }
            }
        }
    }

    /// One triangle of C = alpha·A·Aᵀ + beta·C, for a C that is by rows. Each block of A is packed once.
    pub unsafe fn multiply_by_transpose(self, [a, c]: [View<T>; 2], [alpha, mut beta]: [f64; 2], uplo: Uplo) {
        // SAFETY: the caller's contract. Each block is at most `kc` by `nc`.
        unsafe {
            if a.is_by_rows() || c.rows > self.tiling.nc || c.rows <= 2 * self.tiling.height {
                return self.multiply([a, a.transposed(), c], [alpha, beta], Some(Diagonal::seen_from(uplo, 0, 0)));
            }
            // A long A comes from memory, which packing would otherwise wait for.
            let (depth, is_dense) = (even_block(a.columns, self.tiling.kc, 1), a.column <= 2 * a.rows);
            for terms in blocks(0..a.columns, depth) {
                let next_end = if is_dense { a.columns.min(terms.end + depth) } else { terms.end };
                let (next, block) = (a.at(0, terms.end)..a.at(0, next_end), a.with_columns(terms));
                let (panels, all) = (self.pack_own(block.transposed()), [0..c.rows, 0..c.rows]);
                self.prefetching(next, |it| it.sweep_square([block, c], panels, all, [alpha, beta], uplo));
                beta = 1.0;
            }
        }
    }

    /// Those rows and columns of such a triangle, for one block of terms whose transpose is in panels. The rows must start
    /// at a strip, and the columns at a panel.
    pub unsafe fn sweep_square(
        self,
        [a, c]: [View<T>; 2],
        b: Panels<T>,
        [rows, columns]: [Range<usize>; 2],
        scalars: [f64; 2],
        uplo: Uplo,
    ) {
        let tiling = self.tiling;
        // SAFETY: the caller's contract.
        unsafe {
            // The panels serve for A too, if each strip lies within one.
            if a.is_by_rows() || !tiling.width.is_multiple_of(tiling.height) {
                let (edge, b) = (Diagonal::seen_from(uplo, rows.start, columns.start), b.from(0, columns.start));
                return self.sweep(a.with_rows(rows.clone()), b, c.part(rows, columns), scalars, Some(edge));
            }
            for columns in blocks(columns, tiling.nc) {
                for strip in blocks(rows.clone(), tiling.height) {
                    let edge = Diagonal::seen_from(uplo, strip.start, columns.start);
                    let (a, c) = (b.transposed_part(a.columns, strip.clone()), c.part(strip, columns.clone()));
                    self.strip_to(edge, a, b.from(0, columns.start), c, scalars);
                }
            }
        }
    }

    /// The same as [`Self::sweep`] for the whole of a C that is in panels too.
    pub(super) unsafe fn sweep_panels(self, a: View<T>, b: Panels<T>, c: Panels<T>, columns: usize, scalars: [f64; 2]) {
        for rows in blocks(0..if a.columns == 0 { 0 } else { a.rows }, self.tiling.mc()) {
            // SAFETY: the caller's contract.
            unsafe {
                let a = self.by_rows(a.with_rows(rows.clone()));
                for columns in blocks(0..columns, self.tiling.nc) {
                    for strip in blocks(0..rows.len(), self.tiling.height) {
                        let (b, c) = (b.from(0, columns.start), c.from(rows.start + strip.start, columns.start));
                        self.strip(a.with_rows(strip), b, c, columns.len(), scalars);
                    }
                }
            }
        }
    }

    /// One row of tiles. A has at most a tile's rows, and at least one column.
    #[inline]
    pub unsafe fn strip(self, a: View<T>, b: Panels<T>, c: Panels<T>, columns: usize, [alpha, beta]: [f64; 2]) {
        let (kernels, width, size) = (self.tiling.kernels, self.tiling.width, size_of::<T>());
        let bytes = |a: usize, b: usize, c: usize| Offsets { a: a * size, b: b * size, c: c * size };
        let grid = Grid {
            depth: a.columns,
            row: bytes(a.row, b.row, c.row),
            a_step: a.column * size,
            runs: 1,
            next_tile: bytes(0, b.panel, c.panel),
            ahead: bytes(AHEAD * a.column, AHEAD * b.row, 0),
            ..Grid::default()
        };
        let (whole, edge) = (columns / width, columns % width);
        for (skipped, tiles, columns) in [(0, whole, width), (whole, edge.min(1), edge)] {
            if tiles == 0 {
                continue;
            }
            // The lanes are a power of two, and a small strip would notice a division.
            let (last_lanes, vector) = (columns & (kernels.lanes - 1), (columns - 1) >> kernels.lanes.ilog2());
            let tile = &kernels.outer[vector][a.rows - 1];
            let kernel = match last_lanes {
                0 if self.tiling.prefetches && a.columns > 2 * AHEAD => tile.prefetching,
                0 => tile.plain,
                _ => tile.partial,
            };
            let far = self.far.map_or(0, |far| {
                let [first, end] = far.get();
                far.set([first + tiles * grid.far_bytes(), end]);
                if first < end { first } else { 0 }
            });
            // SAFETY: the grid covers these panels of the strip, and no more.
            unsafe {
                let (b, c) = (b.first.add(skipped * b.panel), c.first.add(skipped * c.panel));
                kernel(&Grid { tiles, far, last_lanes, ..grid }, a.at(0, 0).cast(), b.cast(), c.cast(), alpha, beta);
            }
        }
    }

    /// A strip on one side of a diagonal. The tiles that it crosses are summed apart, since C beyond it is not ours.
    unsafe fn strip_to(self, diagonal: Diagonal, a: View<T>, b: Panels<T>, c: View<T>, [alpha, beta]: [f64; 2]) {
        let (width, lanes, end) = (self.tiling.width, self.tiling.kernels.lanes, c.columns);
        let [top, bottom] = [0, c.rows - 1].map(|row| diagonal.columns_of(row, 0..end));
        let (whole, ragged) = match diagonal.uplo {
            Uplo::Lower if top.end == end => (0..end, 0..0),
            Uplo::Lower => (0..top.end - top.end % width, top.end - top.end % width..bottom.end),
            Uplo::Upper if top.is_empty() => return,
            Uplo::Upper => {
                let first_whole = bottom.start.next_multiple_of(width).min(end);
                // Within one panel, a narrower tile leaves out the vectors that lie before the diagonal.
                let grain = if top.start / width == first_whole.saturating_sub(1) / width { lanes } else { width };
                (first_whole..end, top.start - top.start % grain..first_whole)
            }
        };
        // SAFETY: the caller's contract. The ragged tiles fit their room, and are read only where they were written.
        unsafe {
            if !whole.is_empty() {
                let c = Panels::in_place(c.with_columns(whole.clone()), width);
                self.strip(a, b.from(0, whole.start), c, whole.len(), [alpha, beta]);
            }
            if ragged.is_empty() {
                return;
            }
            assert!(c.rows <= RAGGED_ROWS && ragged.len() <= RAGGED_COLUMNS);
            let mut room = MaybeUninit::<[[T; RAGGED_COLUMNS]; RAGGED_ROWS]>::uninit();
            let sums = View::<T>::by_rows(room.as_mut_ptr().cast(), c.rows, ragged.len(), RAGGED_COLUMNS);
            let panel = b.from(0, ragged.start - ragged.start % width);
            let b = Panels { first: panel.first.add(ragged.start % width), ..panel };
            self.strip(a, b, Panels::in_place(sums, width), ragged.len(), [alpha, 0.0]);
            for row in 0..c.rows {
                let Range { start, end } = diagonal.columns_of(row, ragged.clone());
                let (to, from) = (c.line(row, start..end), sums.line(row, start - ragged.start..end - ragged.start));
                if beta == 0.0 {
                    to.copy_from_slice(from);
                } else {
                    to.iter_mut().zip(from).for_each(|(to, from)| *to = *to * T::of(beta) + *from);
                }
            }
        }
    }

    /// A block of A, packed if its rows are not contiguous and long enough to be worth it.
    unsafe fn by_rows(self, a: View<T>) -> View<T> {
        if a.is_by_rows() || a.columns <= AHEAD {
            return a;
        }
        let packed = View::by_rows(self.packed_a().cast(), a.rows, a.columns, self.tiling.padded(a.columns));
        // SAFETY: the scratch has room for a block of rows.
        unsafe { self.transpose(a, packed) };
        packed
    }

    /// Copies a matrix that is by columns to one that is by rows.
    unsafe fn transpose(self, from: View<T>, to: View<T>) {
        let View { rows, columns, column: from_line, .. } = from;
        let pack = Pack {
            storage: Storage::Native,
            rows,
            columns,
            from_line,
            to_row: to.row,
            panel_width: usize::MAX,
            to_panel: 0,
        };
        // SAFETY: the caller's contract.
        unsafe { (self.tiling.kernels.transpose)(&pack, from.at(0, 0).cast(), to.at(0, 0).cast()) };
    }

    /// Packs a block into this thread's scratch.
    pub(super) unsafe fn pack_own(self, b: View<T>) -> Panels<T> {
        let panels = Panels::packed(self.packed_b(), self.tiling.width, b.rows);
        // SAFETY: the caller's contract.
        unsafe { self.pack(b, panels) };
        panels
    }

    /// Copies a matrix into packed panels, whose last has room for whole vectors.
    pub unsafe fn pack(self, b: View<T>, to: Panels<T>) {
        let (kernels, View { rows, columns, .. }) = (self.tiling.kernels, b);
        let (kernel, from_line) = if b.is_by_rows() { (kernels.copy, b.row) } else { (kernels.transpose, b.column) };
        let Panels { row: to_row, width: panel_width, panel: to_panel, .. } = to;
        let pack = Pack { storage: Storage::Native, rows, columns, from_line, to_row, panel_width, to_panel };
        // SAFETY: the caller's contract.
        unsafe { kernel(&pack, b.at(0, 0).cast(), to.first.cast()) };
    }

    /// Copies panels back into a matrix.
    pub unsafe fn unpack(self, from: Panels<T>, b: View<T>) {
        // SAFETY: the caller's contract.
        unsafe {
            // A few rows of every panel at a time, so that both sides are read and written in long runs.
            for rows in blocks(0..b.rows, if b.is_by_rows() { 8 } else { b.rows.max(1) }) {
                for columns in blocks(0..b.columns, from.width) {
                    let first = from.from(rows.start, columns.start).first;
                    let panel = View::<T>::by_rows(first.cast(), rows.len(), columns.len(), from.row);
                    let to = b.part(rows.clone(), columns);
                    if b.is_by_rows() {
                        (0..to.rows)
                            .for_each(|row| to.at(row, 0).copy_from_nonoverlapping(panel.at(row, 0), to.columns));
                    } else {
                        self.transpose(panel.transposed(), to.transposed());
                    }
                }
            }
        }
    }
}

/// The size, a multiple of `grain`, that cuts `total` into equal blocks. It is at most `limit`, which is such a multiple.
pub(super) fn even_block(total: usize, limit: usize, grain: usize) -> usize {
    if total <= limit { limit } else { total.div_ceil(total.div_ceil(limit)).next_multiple_of(grain) }
}
