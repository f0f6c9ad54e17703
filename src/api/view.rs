//! Matrix views, checked once when they are made.

use std::fmt;

use kernsmith_core::Order;

use super::Error;

/// A matrix's sizes, and the elements from one row, and one column, to the next.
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
}

impl Layout {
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
        Self { rows, columns, row_stride, column_stride }
    }

    /// The same memory, read as the transpose.
    #[inline]
    #[must_use]
    pub const fn t(self) -> Self {
        Self { rows: self.columns, columns: self.rows, row_stride: self.column_stride, column_stride: self.row_stride }
    }

    /// The rows and the columns.
    #[inline]
    pub const fn shape(self) -> (usize, usize) {
        (self.rows, self.columns)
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

    /// Checks that a slice of this length holds every element.
    #[inline]
    fn check(self, found: usize) -> Result<(), Error> {
        let (Some(last_row), Some(last_column)) = (self.rows.checked_sub(1), self.columns.checked_sub(1)) else {
            return Ok(());
        };
        let last =
            last_row.saturating_mul(self.row_stride).saturating_add(last_column.saturating_mul(self.column_stride));
        if last < found { Ok(()) } else { Err(Error::TooShort { layout: self, needed: last.saturating_add(1), found }) }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a {}x{} matrix with strides ({}, {})", self.rows, self.columns, self.row_stride, self.column_stride)
    }
}

/// A matrix to read.
#[derive(Clone, Copy, Debug)]
pub struct MatRef<'a, T> {
    pub(super) data: &'a [T],
    layout: Layout,
}

/// A matrix to write.
#[derive(Debug)]
pub struct MatMut<'a, T> {
    pub(super) data: &'a mut [T],
    layout: Layout,
}

/// Defines what the two views have in common.
macro_rules! view {
    ($view:ident, $slice:ty) => {
        impl<'a, T> $view<'a, T> {
            /// A view whose first element is the slice's first. Fails if the slice is too short.
            #[inline]
            pub fn new(data: $slice, layout: Layout) -> Result<Self, Error> {
                layout.check(data.len())?;
                Ok(Self { data, layout })
            }

            /// A view of contiguous rows.
            #[inline]
            pub fn row_major(data: $slice, rows: usize, columns: usize) -> Result<Self, Error> {
                Self::new(data, Layout::row_major(rows, columns))
            }

            /// A view of contiguous columns.
            #[inline]
            pub fn col_major(data: $slice, rows: usize, columns: usize) -> Result<Self, Error> {
                Self::new(data, Layout::col_major(rows, columns))
            }

            /// The transpose. Nothing is copied.
            #[inline]
            #[must_use]
            pub fn t(self) -> Self {
                Self { layout: self.layout.t(), ..self }
            }

            /// Its sizes and strides.
            #[inline]
            pub fn layout(&self) -> Layout {
                self.layout
            }
        }
    };
}

view!(MatRef, &'a [T]);
view!(MatMut, &'a mut [T]);

impl<T> MatMut<'_, T> {
    /// The same view for a shorter time, so that a loop can pass it more than once.
    #[inline]
    pub fn reborrow(&mut self) -> MatMut<'_, T> {
        MatMut { data: self.data, layout: self.layout }
    }
}
