//! Sharing out one dimension among threads.

use std::ops::Range;

/// One dimension, cut into nearly equal parts at multiples of a grain.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    pub size: usize,
    grain: usize,
    grains: usize,
    pub parts: usize,
}

impl Cut {
    /// The dimension in one part.
    pub fn whole(size: usize, grain: usize) -> Self {
        Self { size, grain, grains: size.div_ceil(grain).max(1), parts: 1 }
    }

    /// The dimension in this many parts, or in as many as it has grains.
    pub fn into_parts(self, parts: usize) -> Self {
        Self { parts: parts.clamp(1, self.grains), ..self }
    }

    pub fn range(&self, part: usize) -> Range<usize> {
        if self.parts == 1 {
            return 0..self.size;
        }
        // The first parts take the grains left over, since the last has the grain that may be partial.
        let (each, extra) = (self.grains / self.parts, self.grains % self.parts);
        let start = |part: usize| ((part * each + part.min(extra)) * self.grain).min(self.size);
        start(part)..start(part + 1)
    }

    pub fn longest(&self) -> usize {
        self.range(0).len()
    }
}
