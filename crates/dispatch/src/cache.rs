//! Remembering what was decided about a call, so that the next one costs a few nanoseconds.

use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use kernsmith_core::predict::Memo;
use once_cell::race::OnceBox;

use crate::{make_first, unnoticed};

const BUCKET_BITS: u32 = 13;
/// The decisions that are kept for good, and those that are kept while they recur.
const LASTING: usize = 2 << BUCKET_BITS;
const PASSING: usize = 4096;

/// A map that only grows and takes no lock. It is meant for statics: its entries are never freed.
pub struct Table<K, V> {
    buckets: [AtomicPtr<Node<K, V>>; 1 << BUCKET_BITS],
    /// Threads share the keys and values, which an atomic pointer alone would not demand of them.
    entries: PhantomData<Arc<(K, V)>>,
}

struct Node<K, V> {
    key: K,
    next: *mut Self,
    value: V,
}

impl<K: Hash + Eq + Clone, V> Table<K, V> {
    /// An empty table.
    #[expect(clippy::new_without_default, reason = "only a constant function can make a static")]
    pub const fn new() -> Self {
        Self { buckets: [const { AtomicPtr::new(null_mut()) }; 1 << BUCKET_BITS], entries: PhantomData }
    }

    /// The value of a key. Threads that race may each call `make`, but all get the same value. It is
    /// called [`unnoticed`].
    #[inline]
    pub fn get_or_insert_with(&self, key: &K, make: impl FnOnce() -> V) -> &V {
        self.get(key).unwrap_or_else(|| self.insert(key, make))
    }

    #[inline]
    fn bucket(&self, key: &K) -> &AtomicPtr<Node<K, V>> {
        let mut hasher = Polynomial { sum: 0, factor: GOLDEN };
        key.hash(&mut hasher);
        &self.buckets[(hasher.finish() >> (u64::BITS - BUCKET_BITS)) as usize]
    }

    #[inline]
    fn get(&self, key: &K) -> Option<&V> {
        self.find_from(self.bucket(key).load(Acquire), key)
    }

    #[inline]
    fn find_from(&self, mut next: *mut Node<K, V>, key: &K) -> Option<&V> {
        // SAFETY: a node in a chain is never changed or freed.
        while let Some(node) = unsafe { next.as_ref() } {
            if node.key == *key {
                return Some(&node.value);
            }
            next = node.next;
        }
        None
    }

    #[cold]
    #[inline(never)]
    fn insert(&self, key: &K, make: impl FnOnce() -> V) -> &V {
        make_first(self.bucket(key), || self.get(key), || self.add(key, make))
    }

    fn add(&self, key: &K, make: impl FnOnce() -> V) -> &V {
        let node = unnoticed(|| Box::into_raw(Box::new(Node { key: key.clone(), next: null_mut(), value: make() })));
        let bucket = self.bucket(key);
        loop {
            let head = bucket.load(Acquire);
            // SAFETY: the node is ours alone until the exchange succeeds, and is only read after that.
            unsafe {
                if let Some(winner) = self.find_from(head, key) {
                    drop(Box::from_raw(node));
                    return winner;
                }
                (*node).next = head;
                if bucket.compare_exchange(head, node, AcqRel, Relaxed).is_ok() {
                    return &(*node).value;
                }
            }
        }
    }
}

/// A [`Table`] whose memory is bounded, for keys of which a long-lived program can make any number.
pub struct Cache<K, V> {
    lasting: Table<K, V>,
    misses: AtomicUsize,
    passing: OnceBox<Memo<K, Arc<V>>>,
}

impl<K: Hash + Eq + Clone, V> Cache<K, V> {
    /// An empty cache.
    #[expect(clippy::new_without_default, reason = "only a constant function can make a static")]
    pub const fn new() -> Self {
        Self { lasting: Table::new(), misses: AtomicUsize::new(0), passing: OnceBox::new() }
    }

    /// A key's value, if it is kept for good.
    #[inline]
    pub fn lasting(&self, key: &K) -> Option<&V> {
        self.lasting.get(key)
    }

    /// Calls `apply` on the key's value, which `make` makes if none is remembered.
    #[inline]
    pub fn with<T>(&self, key: &K, make: impl FnOnce() -> V, apply: impl FnOnce(&V) -> T) -> T {
        let mut held = None;
        apply(self.lasting.get(key).unwrap_or_else(|| self.miss(key, make, &mut held)))
    }

    #[cold]
    #[inline(never)]
    fn miss<'a>(&'a self, key: &K, make: impl FnOnce() -> V, held: &'a mut Option<Arc<V>>) -> &'a V {
        if self.misses.fetch_add(1, Relaxed) < LASTING {
            return self.lasting.insert(key, make);
        }
        let passing = || self.passing.get_or_init(|| Box::new(Memo::new(PASSING)));
        held.insert(unnoticed(|| passing().get_or_insert_with(key, || Arc::new(make()))))
    }
}

const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

/// Sums each word times a power of a constant. Once inlined the powers are constants, so unlike in the usual fast
/// hashes no multiplication waits for another.
struct Polynomial {
    sum: u64,
    factor: u64,
}

macro_rules! write_words {
    ($($method:ident: $word:ty),*) => {$(
        #[inline]
        fn $method(&mut self, word: $word) {
            self.write_u64(word as u64);
        }
    )*};
}

impl Hasher for Polynomial {
    write_words!(write_u8: u8, write_u32: u32, write_usize: usize);

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.sum = self.sum.wrapping_add(word.wrapping_mul(self.factor));
        self.factor = self.factor.wrapping_mul(GOLDEN);
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|&word| self.write_u64(u64::from_ne_bytes(word)));
        rest.iter().for_each(|&byte| self.write_u8(byte));
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.sum
    }
}

#[cfg(test)]
mod tests {
    use std::{ptr, thread};

    use super::*;

    #[test]
    fn racing_threads_get_the_same_value_for_each_key() {
        static TABLE: Table<usize, usize> = Table::new();
        let fill = || (0..20_000).map(|key| TABLE.get_or_insert_with(&key, || 3 * key)).collect::<Vec<_>>();
        let [one, other] = [thread::spawn(fill), thread::spawn(fill)].map(|thread| thread.join().unwrap());
        assert!(one.iter().enumerate().all(|(key, &&value)| value == 3 * key));
        assert!(one.into_iter().zip(other).all(|(one, other)| ptr::eq(one, other)));
    }

    #[test]
    fn a_full_cache_still_remembers_what_recurs_and_frees_the_rest() {
        static CACHE: Cache<usize, (usize, Arc<()>)> = Cache::new();
        let alive = Arc::new(());
        for key in 0..4 * LASTING {
            assert_eq!(CACHE.with(&key, || (key, alive.clone()), |value| value.0), key);
            assert_eq!(CACHE.with(&key, || unreachable!("it was just made"), |value| value.0), key);
        }
        assert!(Arc::strong_count(&alive) <= LASTING + PASSING + 1);
    }
}
