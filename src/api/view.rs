//! Matrix views, checked once when they are made.

use super::{Error, Layout};

/// A matrix, or a batch of them, to read.
#[derive(Clone, Copy, Debug)]
pub struct MatRef<'a, T> {
    pub(super) data: &'a [T],
    pub(super) layout: Layout,
}

/// A matrix, or a batch of them, to write.
#[derive(Debug)]
pub struct MatMut<'a, T> {
    pub(super) data: &'a mut [T],
    pub(super) layout: Layout,
}

/// Defines what the two views have in common.
macro_rules! view {
    ($view:ident, $slice:ty) => {
        impl<'a, T> $view<'a, T> {
            /// A view whose first element is the slice's first. Fails if the slice is too short.
            #[inline]
            pub fn new(data: $slice, layout: Layout) -> Result<Self, Error> {
                let (needed, found) = (layout.span(), data.len());
                if needed > found {
                    return Err(Error::TooShort { layout, needed, found });
                }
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
