//! Where the elements of a matrix, or of a batch of matrices, lie.

use std::fmt;

use kernsmith_core::Order;

use super::Error;

/// A matrix's sizes, and the elements from one row, and one column, to the next. It may also describe a batch.
///
/// ```
/// use kernsmith::Layout;
///
/// let padded = Layout::strided((3, 5), (8, 1));
/// assert_eq!(padded.t(), Layout::strided((5, 3), (1, 8)));
/// assert_eq!(Layout::row_major(3, 5).t(), Layout::col_major(5, 3));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    rows: usize,
    columns: usize,
    row_stride: usize,
    column_stride: usize,
    matrices: usize,
    pub(super) matrix_stride: usize,
}

impl Layout {
    /// Like `!=`, but with no branch for each field, which a product of 20 ns would notice.
    #[inline]
    pub(super) fn differs_from(self, other: Self) -> bool {
        let words = |it: Self| [it.rows, it.columns, it.row_stride, it.column_stride, it.matrices, it.matrix_stride];
        words(self).into_iter().zip(words(other)).fold(0, |bits, (own, other)| bits | (own ^ other)) != 0
    }

    /// Contiguous rows, with no gap between them.
    #[inline]
    pub const fn row_major(rows: usize, columns: usize) -> Self {
        Self::strided((rows, columns), (columns, 1))
    }

    /// Contiguous columns, with no gap between them.
    #[inline]
    pub const fn col_major(rows: usize, columns: usize) -> Self {
        Self::row_major(columns, rows).t()
    }

    /// Rows and columns, and the stride of each. As in BLAS, one stride must be 1, unless the matrix is a vector.
    #[inline]
    pub const fn strided((rows, columns): (usize, usize), (row_stride, column_stride): (usize, usize)) -> Self {
        // A stride that is never taken has one spelling, so that equal layouts compare equal.
        let row_stride = if rows > 1 && columns > 0 { row_stride } else { 1 };
        let column_stride = if columns > 1 && rows > 0 { column_stride } else { 1 };
        Self { rows, columns, row_stride, column_stride, matrices: 1, matrix_stride: 0 }
    }

    /// A batch of such matrices, each `stride` elements after the last.
    ///
    /// A product has a result for each matrix of C. A and B have as many matrices, or one that all the results share.
    ///
    /// ```
    /// use kernsmith::{Layout, MatMut, MatRef, gemm};
    ///
    /// let rows = Layout::row_major(1, 2).batched(3, 2);
    /// let (a, swap, mut c) = ([1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [0.0, 1.0, 1.0, 0.0], [0.0; 6]);
    /// gemm(1.0, MatRef::new(&a, rows)?, MatRef::row_major(&swap, 2, 2)?, 0.0, MatMut::new(&mut c, rows)?)?;
    /// assert_eq!(c, [2.0, 1.0, 4.0, 3.0, 6.0, 5.0]);
    /// # Ok::<(), kernsmith::Error>(())
    /// ```
    #[inline]
    #[must_use]
    pub const fn batched(self, matrices: usize, stride: usize) -> Self {
        Self { matrices, matrix_stride: if matrices > 1 { stride } else { 0 }, ..self }
    }

    /// The same memory, with each matrix read as its transpose.
    #[inline]
    #[must_use]
    pub const fn t(self) -> Self {
        let Self { rows, columns, row_stride, column_stride, .. } = self;
        Self { rows: columns, columns: rows, row_stride: column_stride, column_stride: row_stride, ..self }
    }

    /// The rows and the columns of each matrix.
    #[inline]
    pub const fn shape(self) -> (usize, usize) {
        (self.rows, self.columns)
    }

    /// The number of matrices, which is 1 unless this is a batch.
    #[inline]
    pub const fn matrices(self) -> usize {
        self.matrices
    }

    /// The length of the shortest slice that holds every element, or `usize::MAX` if that is more.
    #[inline]
    pub const fn span(self) -> usize {
        if self.rows == 0 || self.columns == 0 || self.matrices == 0 {
            return 0;
        }
        let down = (self.rows - 1).saturating_mul(self.row_stride);
        let across = (self.columns - 1).saturating_mul(self.column_stride);
        let through = (self.matrices - 1).saturating_mul(self.matrix_stride);
        down.saturating_add(across).saturating_add(through).saturating_add(1)
    }

    /// Which lines are contiguous, and their leading dimension. A vector can be either; it takes the order `preferred`.
    pub(super) fn stored(self, preferred: Order) -> Result<(Order, usize), Error> {
        let [by_rows, by_columns] = [(Order::Row, self), (Order::Col, self.t())].map(|(order, lines)| {
            let ld = if lines.rows > 1 && lines.columns > 0 { lines.row_stride } else { lines.columns.max(1) };
            (lines.column_stride == 1 && ld >= lines.columns).then_some((order, ld))
        });
        if preferred == Order::Row { by_rows.or(by_columns) } else { by_columns.or(by_rows) }
            .ok_or(Error::Strides(self))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, columns, row_stride, column_stride, matrices, matrix_stride } = self;
        match matrices {
            1 => write!(f, "a {rows}x{columns} matrix with strides ({row_stride}, {column_stride})"),
            _ => write!(
                f,
                "a {matrices}x{rows}x{columns} batch with strides ({matrix_stride}, {row_stride}, {column_stride})"
            ),
        }
    }
}
