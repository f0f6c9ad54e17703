//! A bounded memory of choices, for programs whose shapes change from call to call.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::RwLock;

/// A thread-safe cache of at most `capacity` values, which forgets those not used lately.
///
/// It never waits: a thread that finds it locked computes the value itself. So it also works in a child that was
/// forked while another thread held the lock.
pub struct Memo<K, V> {
    generations: RwLock<Generations<K, V>>,
    generation_size: usize,
}

/// When the young generation is full it becomes the old one. A hit there moves the entry back to the young.
struct Generations<K, V> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
}

impl<K: Hash + Eq + Clone, V: Clone> Memo<K, V> {
    /// An empty cache.
    pub fn new(capacity: usize) -> Self {
        let generations = RwLock::new(Generations { young: HashMap::new(), old: HashMap::new() });
        Self { generations, generation_size: (capacity / 2).max(1) }
    }

    /// The remembered value for a key, else the one that `choose` makes.
    pub fn get_or_insert_with(&self, key: &K, choose: impl FnOnce() -> V) -> V {
        let mut remembered = None;
        if let Ok(generations) = self.generations.try_read() {
            if let Some(value) = generations.young.get(key) {
                return value.clone();
            }
            remembered = generations.old.get(key).cloned();
        }
        let value = remembered.unwrap_or_else(choose);
        if let Ok(mut generations) = self.generations.try_write() {
            if generations.young.len() >= self.generation_size {
                generations.old = std::mem::take(&mut generations.young);
            }
            generations.young.insert(key.clone(), value.clone());
        }
        value
    }
}
