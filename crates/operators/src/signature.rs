//! All that tells one call of an operator from another, apart from its data.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use kernsmith_aten::{Aten, Tensor};
use kernsmith_core::FULL_ALIGN;

/// Enough for any operator's tensors of five dimensions.
const MOST_WORDS: usize = 80;

/// A list of numbers that takes no allocation, since one is made on every call.
#[derive(Clone)]
pub struct Signature {
    words: [i64; MOST_WORDS],
    length: usize,
    /// What did not fit, from a call that is no problem of ours.
    spilled: Vec<i64>,
}

impl Signature {
    pub fn new() -> Self {
        Self { words: [0; MOST_WORDS], length: 0, spilled: Vec::new() }
    }

    pub fn all(&self) -> &[i64] {
        if self.spilled.is_empty() { &self.words[..self.length] } else { &self.spilled }
    }

    pub fn push(&mut self, word: i64) {
        match self.words.get_mut(self.length) {
            Some(place) => *place = word,
            None if self.spilled.is_empty() => self.spilled = [&self.words[..], &[word]].concat(),
            None => self.spilled.push(word),
        }
        self.length += 1;
    }

    pub fn push_tensor(&mut self, tensor: Option<&Tensor>) {
        let Some(tensor) = tensor else { return self.push(-1) };
        let (sizes, place) = (tensor.sizes(), tensor.place());
        let traits = [sizes.len() as i64, tensor.element_type().0.into(), place.code(), alignment(tensor) as i64];
        self.push(traits.into_iter().fold(0, |word, part| word << 15 ^ part));
        sizes.iter().chain(tensor.strides()).for_each(|&word| self.push(word));
    }

    /// Adds a list from a kernel's stack, and returns where its items are.
    ///
    /// # Safety
    /// The word must be a list of integers or truth values, which is not used again.
    pub unsafe fn take_list(&mut self, aten: &Aten, list: u64) -> Range<usize> {
        let start = self.length;
        // SAFETY: the caller's contract.
        unsafe { aten.take_list(list, |item| self.push(item)) };
        self.push((self.length - start) as i64);
        start..self.length - 1
    }
}

/// The power of two, up to the most that matters, that divides a tensor's address.
pub fn alignment(tensor: &Tensor) -> usize {
    1 << (tensor.address() | FULL_ALIGN).trailing_zeros()
}

impl PartialEq for Signature {
    fn eq(&self, other: &Self) -> bool {
        self.all() == other.all()
    }
}

impl Eq for Signature {}

impl Hash for Signature {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.all().hash(hasher);
    }
}
