//! Fused attention, which never stores its scores.

use kernsmith_core::Problem;

use super::Keyed;
use crate::Element;
use crate::tensor::{count, volume};

/// softmax(Q·Kᵀ)·V for a batch of heads.
#[derive(Clone, Debug)]
pub(crate) struct Attention {
    pub batch: u64,
    pub heads: u64,
    /// Fewer than `heads` in grouped-query attention.
    pub kv_heads: u64,
    pub queries: u64,
    pub keys: u64,
    pub head_size: u64,
    pub value_size: u64,
    pub backward: bool,
    pub element: Option<Element>,
    /// What the tuner can take it as.
    pub problem: Option<Problem>,
}

impl Attention {
    /// From the shapes of Q, K and V, each ending in heads, sequence and head size.
    pub fn heads_first([q, k, v]: [&[u64]; 3], element: Option<Element>) -> Option<Self> {
        let split = |shape: &[u64]| match *shape {
            [ref batch @ .., heads, length, size] => Some([volume(batch), heads, length, size]),
            [length, size] => Some([1, 1, length, size]),
            _ => None,
        };
        let ([batch, heads, queries, head_size], [_, kv_heads, keys, _]) = (split(q)?, split(k)?);
        let value_size = *v.last()?;
        Some(Self {
            batch,
            heads,
            kv_heads,
            queries,
            keys,
            head_size,
            value_size,
            backward: false,
            element,
            problem: None,
        })
    }

    /// Two products forward. Backward, the scores again and four gradients. As in PyTorch's counter, a causal mask
    /// takes nothing off.
    pub fn flops(&self) -> f64 {
        let (with_keys, with_values) = if self.backward { (3.0, 2.0) } else { (1.0, 1.0) };
        let depth = with_keys * self.head_size as f64 + with_values * self.value_size as f64;
        2.0 * count(&[self.batch, self.heads, self.queries, self.keys]) * depth
    }

    /// Q, K, V and the result; backward, the gradient of each as well.
    pub fn bytes(&self) -> Option<f64> {
        let rows = count(&[self.batch, self.heads, self.queries]) + count(&[self.batch, self.kv_heads, self.keys]);
        let passes = if self.backward { 2.0 } else { 1.0 };
        Some(passes * rows * (self.head_size as f64 + self.value_size as f64) * self.element?.bytes())
    }

    pub fn params(&self) -> String {
        Keyed::default()
            .key("B", self.batch)
            .key("H", self.heads)
            .key("Hkv", self.kv_heads)
            .key("Sq", self.queries)
            .key("Sk", self.keys)
            .key("D", self.head_size)
            .key("Dv", self.value_size)
            .finish(self.element)
    }
}
