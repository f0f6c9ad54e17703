//! Keeping the few kernels or references that were used last, so that the turns of a race do not build them again.

use std::borrow::Borrow;
use std::collections::VecDeque;

/// The values of the keys that were used last.
pub struct Recent<K, V> {
    /// The latest is the first.
    entries: VecDeque<(K, V)>,
    room: usize,
}

impl<K, V> Recent<K, V> {
    /// An empty one, with room for this many.
    pub fn new(room: usize) -> Self {
        Self { entries: VecDeque::new(), room }
    }

    /// Makes a key the latest, and gives its value, which `build` makes unless it was kept. The oldest goes first,
    /// since its memory may be needed.
    pub fn select<Q, E>(&mut self, key: &Q, build: impl FnOnce() -> Result<V, E>) -> Result<&V, E>
    where
        Q: ToOwned<Owned = K> + PartialEq + ?Sized,
        K: Borrow<Q>,
    {
        let kept = self.entries.iter().position(|(known, _)| known.borrow() == key);
        let entry = match kept.and_then(|index| self.entries.remove(index)) {
            Some(entry) => entry,
            None => {
                self.entries.truncate(self.room - 1);
                (key.to_owned(), build()?)
            }
        };
        self.entries.push_front(entry);
        Ok(&self.entries[0].1)
    }

    /// The entry that was selected last.
    pub fn latest(&self) -> Option<&(K, V)> {
        self.entries.front()
    }

    /// Forgets all others.
    pub fn keep_latest(&mut self) {
        self.entries.truncate(1);
    }

    /// Forgets all.
    pub fn clear(&mut self) {
        self.entries.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_that_was_used_longest_ago_makes_room() {
        let mut recent = Recent::new(2);
        let keys = ["a", "b", "a", "c", "a", "b"].into_iter().zip(0..);
        let built_at: Vec<_> = keys.map(|(key, turn)| *recent.select(key, || Ok::<_, ()>(turn)).unwrap()).collect();
        assert_eq!(built_at, [0, 1, 0, 3, 0, 5]);
    }
}
