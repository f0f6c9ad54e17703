//! How a product is cut into tasks for threads.

use std::ops::Range;

use super::schedule::Split;
use crate::cut::Cut;

/// The part of a product that one thread computes at a stretch.
#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub matrices: Range<usize>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub terms: Range<usize>,
    /// Which part of each sum it computes.
    pub part: usize,
}

/// The cuts of all four dimensions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tasks {
    pub batch: Cut,
    pub m: Cut,
    pub n: Cut,
    pub k: Cut,
}

impl Tasks {
    /// Cuts an uncut product into at most `count` tasks.
    pub fn cut(self, split: Split, count: usize) -> Self {
        if count == 1 {
            return self;
        }
        let matrices = match split {
            Split::Batch => count,
            _ => divisors(count).filter(|&parts| self.batch.size.is_multiple_of(parts)).last().unwrap_or(1),
        };
        let rest = count / matrices;
        let with = |[m, n, k]: [usize; 3]| Self {
            batch: self.batch.into_parts(matrices),
            m: self.m.into_parts(m),
            n: self.n.into_parts(n),
            k: self.k.into_parts(k),
        };
        match split {
            Split::M | Split::Batch => with([rest, 1, 1]),
            Split::N => with([1, rest, 1]),
            Split::K => with([1, 1, rest]),
            Split::Mn | Split::Mnk => {
                let depths = divisors(if split == Split::Mnk { rest } else { 1 });
                let grids = depths.flat_map(|k| divisors(rest / k).map(move |m| with([m, rest / k / m, k])));
                grids.min_by(|a, b| a.burden().total_cmp(&b.burden())).unwrap_or(self)
            }
        }
    }

    /// The largest task's arithmetic, plus the elements that it moves at what each costs in multiply-adds.
    fn burden(&self) -> f64 {
        let [m, n, k] = [self.m, self.n, self.k].map(|cut| cut.longest() as f64);
        let passes_over_c = if self.k.parts > 1 { 4.0 } else { 1.0 };
        let shared_rows = if self.n.parts > 1 { 256.0 * m } else { 0.0 };
        m * n * k + 8.0 * (m * k + 2.0 * k * n + passes_over_c * m * n + shared_rows)
    }

    pub fn count(&self) -> usize {
        self.batch.parts * self.m.parts * self.n.parts * self.k.parts
    }

    pub fn get(&self, mut index: usize) -> Task {
        let [n, m, part, batch] = [self.n, self.m, self.k, self.batch].map(|cut| {
            let part = index % cut.parts;
            index /= cut.parts;
            part
        });
        let (matrices, terms) = (self.batch.range(batch), self.k.range(part));
        Task { matrices, rows: self.m.range(m), columns: self.n.range(n), terms, part }
    }
}

fn divisors(number: usize) -> impl Iterator<Item = usize> {
    (1..=number).filter(move |&divisor| number.is_multiple_of(divisor))
}
