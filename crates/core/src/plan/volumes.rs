//! A test of whether a call can have a winner, which takes a nanosecond or two.

/// A Bloom filter of the [volumes](crate::Problem::volume) of a plan's problems, but for short ones that lost. It also
/// has the complement of each volume that two products share.
#[derive(Debug)]
pub struct Volumes(pub(super) Vec<u8>);

impl Volumes {
    /// About one volume in this many is taken for a tuned one, or fewer in a small plan.
    const BITS_EACH: usize = 32;
    const LEAST_BYTES: usize = 2048;

    pub(super) fn of(volumes: &[u64]) -> Self {
        let mut filter = Self(vec![0; (volumes.len() * Self::BITS_EACH / 8).max(Self::LEAST_BYTES)]);
        for &volume in volumes {
            let (byte, bit) = filter.place(volume);
            filter.0[byte] |= bit;
        }
        filter
    }

    /// False only if none of those problems has this volume.
    #[inline]
    pub fn may_contain(&self, volume: u64) -> bool {
        let (byte, bit) = self.place(volume);
        self.0.get(byte).is_some_and(|byte| byte & bit != 0)
    }

    /// False only if at most one of the plan's GEMMs has this volume, whether it won or lost.
    pub fn may_be_shared(&self, volume: u64) -> bool {
        self.may_contain(!volume)
    }

    #[inline]
    fn place(&self, volume: u64) -> (usize, u8) {
        let hash = volume.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (((hash >> 32).wrapping_mul(self.0.len() as u64) >> 32) as usize, 1 << (hash >> 29 & 7))
    }
}
