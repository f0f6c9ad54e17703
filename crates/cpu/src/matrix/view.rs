//! Matrices in memory. Whoever makes one vouches for its elements, and its parts stay within them.

use std::ops::Range;
use std::slice;

use kernsmith_core::problem::Uplo;

use super::Real;

/// A matrix whose rows or whose columns are contiguous.
#[derive(Clone, Copy, Debug)]
pub(crate) struct View<T> {
    first: *mut T,
    pub rows: usize,
    pub columns: usize,
    /// The elements from one row to the next, and from one column to the next. One of them is 1.
    pub row: usize,
    pub column: usize,
}

// SAFETY: a plan gives each thread its own elements to write.
unsafe impl<T> Sync for View<T> {}

impl<T: Copy> View<T> {
    pub fn by_rows(first: *mut u8, rows: usize, columns: usize, ld: usize) -> Self {
        Self { first: first.cast(), rows, columns, row: ld, column: 1 }
    }

    pub fn is_by_rows(&self) -> bool {
        self.column == 1
    }

    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, row: self.column, column: self.row, ..self }
    }

    pub fn transposed_if(self, is_wanted: bool) -> Self {
        if is_wanted { self.transposed() } else { self }
    }

    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> *mut T {
        self.first.wrapping_add(row * self.row + column * self.column)
    }

    #[inline(always)]
    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        debug_assert!(rows.end <= self.rows && columns.end <= self.columns);
        Self { first: self.at(rows.start, columns.start), rows: rows.len(), columns: columns.len(), ..self }
    }

    pub fn with_rows(self, rows: Range<usize>) -> Self {
        self.part(rows, 0..self.columns)
    }

    pub fn with_columns(self, columns: Range<usize>) -> Self {
        self.part(0..self.rows, columns)
    }

    /// A piece of a row, of a matrix that is by rows.
    ///
    /// # Safety
    /// Nothing else may use those elements while the slice lives.
    #[inline(always)]
    pub unsafe fn line<'a>(&self, row: usize, columns: Range<usize>) -> &'a mut [T] {
        debug_assert!(self.is_by_rows() && row < self.rows && columns.end <= self.columns);
        // SAFETY: the caller's contract.
        unsafe { slice::from_raw_parts_mut(self.at(row, columns.start), columns.len()) }
    }

    /// The columns that a triangle, or else the whole matrix, has in a row.
    pub fn columns_of(&self, row: usize, triangle: Option<Uplo>) -> Range<usize> {
        match triangle {
            None => 0..self.columns,
            Some(Uplo::Lower) => 0..row + 1,
            Some(Uplo::Upper) => row..self.columns,
        }
    }
}

impl<T: Real> View<T> {
    /// Copies a matrix that is by rows, or one triangle of it, to another.
    pub unsafe fn copy_to(self, to: Self, triangle: Option<Uplo>) {
        for row in 0..self.rows {
            let Range { start, end } = self.columns_of(row, triangle);
            // SAFETY: the caller may read the one, and owns the other.
            unsafe { to.at(row, start).copy_from_nonoverlapping(self.at(row, start), end - start) };
        }
    }

    /// Multiplies a matrix that is by rows, or one triangle of it. With a factor of zero it is not read.
    pub unsafe fn scale(self, factor: f64, triangle: Option<Uplo>) {
        for row in 0..if factor == 1.0 || self.columns == 0 { 0 } else { self.rows } {
            // SAFETY: the caller owns the matrix.
            let line = unsafe { self.line(row, self.columns_of(row, triangle)) };
            if factor == 0.0 {
                line.fill(T::of(0.0));
            } else {
                line.iter_mut().for_each(|value| *value = *value * T::of(factor));
            }
        }
    }
}

/// A matrix as the tiles take it: side by side, panels as wide as a tile, whose rows are contiguous.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Panels<T> {
    pub first: *mut T,
    pub width: usize,
    /// The elements from one row to the next, and from one panel to the next.
    pub row: usize,
    pub panel: usize,
}

// SAFETY: as for a view.
unsafe impl<T> Sync for Panels<T> {}

impl<T: Real> Panels<T> {
    /// A matrix that is by rows, where it lies.
    pub fn in_place(view: View<T>, width: usize) -> Self {
        debug_assert!(view.is_by_rows());
        Self { first: view.first, width, row: view.row, panel: width }
    }

    /// Room for packed panels of this many rows.
    pub fn packed(first: *mut T, width: usize, rows: usize) -> Self {
        Self { first, width, row: width, panel: rows * width }
    }

    /// What lies from this row, and from a column at which a panel starts.
    #[inline(always)]
    pub fn from(self, row: usize, column: usize) -> Self {
        debug_assert!(column.is_multiple_of(self.width));
        Self { first: self.first.wrapping_add(row * self.row + column / self.width * self.panel), ..self }
    }

    /// The transpose of some rows from the first on, and of some columns of one panel.
    pub fn transposed_part(self, rows: usize, columns: Range<usize>) -> View<T> {
        let within = columns.start % self.width;
        let first = self.from(0, columns.start - within).first.wrapping_add(within);
        View::by_rows(first.cast(), rows, columns.len(), self.row).transposed()
    }

    /// Changes each element of a row.
    pub unsafe fn change_row(self, row: usize, columns: usize, change: impl Fn(T) -> T) {
        let mut first = self.first.wrapping_add(row * self.row);
        for panel in super::blocks(0..columns, self.width) {
            // SAFETY: the caller owns the row.
            unsafe { slice::from_raw_parts_mut(first, panel.len()) }.iter_mut().for_each(|it| *it = change(*it));
            first = first.wrapping_add(self.panel);
        }
    }
}
