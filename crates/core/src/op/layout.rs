//! How an operand lies in memory.

use std::ops::Range;

/// Which index of a stored matrix is contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Order {
    /// Rows are contiguous.
    Row,
    /// Columns are contiguous.
    Col,
}

/// Whether an operand is used as stored or transposed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Trans {
    /// As stored.
    N,
    /// Transposed.
    T,
}

impl Trans {
    /// The other one.
    pub const fn flipped(self) -> Self {
        match self {
            Self::N => Self::T,
            Self::T => Self::N,
        }
    }
}

/// Where the elements of one operand lie. All figures count elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Contiguous lines in one matrix.
    pub lines: usize,
    /// Elements in a line.
    pub length: usize,
    /// From one line to the next.
    pub ld: usize,
    /// Matrices.
    pub batch: usize,
    /// From one matrix to the next; 0 shares one input among the batch.
    pub stride: usize,
}

impl Layout {
    /// One line of this many elements.
    pub const fn dense(length: usize) -> Self {
        Self { lines: 1, length, ld: length, batch: 1, stride: 0 }
    }

    /// From the first element to one past the last. Saturates.
    pub fn span(&self) -> usize {
        if self.lines == 0 || self.length == 0 || self.batch == 0 {
            return 0;
        }
        let matrix = (self.lines - 1).saturating_mul(self.ld).saturating_add(self.length);
        (self.batch - 1).saturating_mul(self.stride).saturating_add(matrix)
    }

    /// The offset of an element.
    pub fn offset(&self, matrix: usize, line: usize, position: usize) -> usize {
        matrix * self.stride + line * self.ld + position
    }

    /// The stride of matrices that follow each other without a gap.
    pub fn tight_stride(&self) -> usize {
        self.lines.saturating_mul(self.ld)
    }

    /// Whether no two matrices share an element, because they follow each other or lie side by side within `ld`.
    pub fn is_disjoint(&self) -> bool {
        let one = Self { batch: 1, ..*self }.span();
        let side_by_side = self.stride >= self.length && Self { lines: 1, ..*self }.span() <= self.ld;
        self.batch <= 1 || self.stride >= one || side_by_side
    }

    /// The offset of each line's first element. A matrix that the batch shares is listed once.
    pub fn line_starts(self) -> impl Iterator<Item = usize> {
        let matrices = if self.span() == 0 {
            0
        } else if self.stride == 0 {
            1
        } else {
            self.batch
        };
        (0..matrices).flat_map(move |matrix| (0..self.lines).map(move |line| self.offset(matrix, line, 0)))
    }

    /// Calls `visit` with each range of offsets within the span that holds no element.
    pub fn for_each_gap(self, mut visit: impl FnMut(Range<usize>)) {
        let mut end = 0;
        let line = |start: usize| {
            if start > end {
                visit(end..start);
            }
            end = start + self.length;
        };
        if self.batch <= 1 {
            return self.line_starts().for_each(line);
        }
        let mut starts: Vec<_> = self.line_starts().collect();
        starts.sort_unstable();
        starts.into_iter().for_each(line);
    }

    pub(crate) fn distinct_elements(&self) -> f64 {
        (self.lines as f64 * self.length as f64 * self.batch as f64).min(self.span() as f64)
    }
}
