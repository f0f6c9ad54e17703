//! Scaled dot-product attention, softmax(scale·Q·Kᵀ + bias)·V, and its gradients: for short sequences, and for a few
//! queries against a cache of any length.

mod arrays;
mod edge_cases;
mod reference;
mod text;

pub use arrays::{Array, Strided};

use super::keys::check_sizes;
use super::{Declaration, FULL_ALIGN, Operand, Operation, ProblemError, Scalars};
use crate::trial::{Bounds, Data};
use crate::{DType, DeviceKind, Problem, Trial};

/// Its group in the conformance suite.
pub const GROUP: &str = "attention";
/// The most queries that count as decoding.
const FEW_QUERIES: usize = 16;
/// The most keys of a short sequence. Vision transformers add a few tokens to 256 patches.
const SHORT: usize = 320;
/// The smallest cache that is a problem of its own.
const LEAST_CACHE: usize = 128;

pub(crate) const DECLARATION: Declaration = Declaration {
    names: &["attention"],
    keys: &[],
    parse: |_, text, start| text::parse(&text[start..]).map(Problem::Attention),
    from_fields: None,
    draw: Some(|suite, turn, rng| Problem::Attention(edge_cases::draw(suite, turn, rng))),
    group: GROUP,
};

/// Attention for a batch of heads. Strides and the scale are arguments of its kernels, so they are no part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Attention {
    /// The sequences.
    pub batch: usize,
    /// The heads of Q.
    pub heads: usize,
    /// The heads of K and V, each of which serves an equal run of Q's.
    pub kv_heads: usize,
    /// The rows of a head of Q.
    pub queries: usize,
    /// The rows of a head of K and V.
    pub keys: usize,
    /// The length of every row.
    pub width: usize,
    /// Whether query i sees only the keys up to i.
    pub is_causal: bool,
    /// If there is a bias, whether it differs by sequence, by head and by query. A mask is a bias of 0 and -inf.
    pub bias: Option<[bool; 3]>,
    /// Whether it finds the gradients of Q, K and V.
    pub is_backward: bool,
    /// Whether it is checked and timed with the heads of a token side by side, as a projection leaves them.
    pub is_interleaved: bool,
    /// The type of all but the log-sum-exp. It has 16 bits.
    pub dtype: DType,
}

impl Attention {
    /// Checks that the fields describe attention that can exist.
    pub fn validate(&self) -> Result<(), ProblemError> {
        let Self { batch, heads, kv_heads, queries, keys, width, dtype, .. } = *self;
        for (key, size) in [("batch", batch), ("heads", heads), ("queries", queries), ("keys", keys), ("width", width)]
        {
            if !(1..=1 << 24).contains(&size) {
                return Err(ProblemError::new(key, size, "a size from 1 to 2^24"));
            }
        }
        if kv_heads == 0 || !heads.is_multiple_of(kv_heads) {
            return Err(ProblemError::new("kv_heads", kv_heads, format!("a divisor of the {heads} heads")));
        }
        if dtype.bytes() != 2 {
            return Err(ProblemError::new("dtype", dtype, "f16 or bf16"));
        }
        let elements = |rows| [heads, rows, width].into_iter().fold(batch, usize::saturating_mul);
        check_sizes([("queries", elements(queries)), ("keys", elements(keys))])?;
        // These two are made on the host.
        let bias =
            self.bias.map_or(0, |_| self.rounded().sizes(Array::Bias).into_iter().fold(1, usize::saturating_mul));
        match [("bias", bias), ("queries", batch * heads * queries)].into_iter().find(|&(_, count)| count > 1 << 27) {
            Some((key, count)) => Err(ProblemError::new(key, count, "at most 2^27 of them in all")),
            None => Ok(()),
        }
    }

    /// The query heads that share a head of keys.
    pub fn group(&self) -> usize {
        self.heads / self.kv_heads
    }

    /// Whether it is a few queries against a cache, which may grow from call to call. Its kernels take any length.
    pub fn is_decoding(&self) -> bool {
        self.queries <= FEW_QUERIES && self.keys > self.queries && !self.is_causal && !self.is_backward
    }

    /// Whether it is of a size at which the vendors leave room.
    pub fn is_within_reach(&self) -> bool {
        (self.is_decoding() || self.keys <= SHORT) && self.width <= 256 && self.width.is_multiple_of(8)
    }

    /// The [canonical](Operation::canonical) form, in which a cache's length is rounded up to a power of two.
    #[must_use]
    pub fn rounded(&self) -> Self {
        let counts = [self.batch, self.heads, self.queries];
        Self {
            keys: if self.is_decoding() { self.keys.next_power_of_two().max(LEAST_CACHE) } else { self.keys },
            bias: self.bias.map(|differs| [0, 1, 2].map(|axis| differs[axis] && counts[axis] > 1)),
            is_interleaved: self.is_interleaved && self.kv_heads > 1,
            ..*self
        }
    }

    /// The canonical problems whose kernel may serve this one, the nearest first. A cache that has outgrown what was
    /// tuned keeps its kernel, until it is four times as long.
    pub fn stand_ins(&self) -> impl Iterator<Item = Self> + use<> {
        let own = self.rounded();
        let lengths = [own.keys, own.keys / 2, own.keys * 2, own.keys / 4, own.keys * 4];
        let is_possible = move |&keys: &usize| keys == own.keys || (own.is_decoding() && keys >= LEAST_CACHE);
        lengths.into_iter().filter(is_possible).map(move |keys| Self { keys, ..own })
    }

    /// The scale of the scores in trials. It is above the usual one, so that weights differ widely.
    pub fn trial_scale(&self) -> f64 {
        f64::from(4.0 / (self.width as f32).sqrt())
    }

    /// The keys that there are in a trial. In decoding, the whole part of its alpha says how many the cache lacks.
    pub fn keys_in(&self, trial: &Trial) -> usize {
        self.keys - if self.is_decoding() { trial.alpha as usize } else { 0 }
    }
}

impl Operation for Attention {
    fn op(&self) -> &'static str {
        "attention"
    }

    fn canonical(&self, _: DeviceKind) -> Problem {
        Problem::Attention(self.rounded())
    }

    fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its [arrays](Attention::arrays).
    fn operands(&self) -> Vec<Operand> {
        self.arrays().map(|array| self.operand(array)).collect()
    }

    fn align(&self) -> usize {
        FULL_ALIGN
    }

    fn scalars(&self) -> Scalars {
        Scalars { names: vec!["missing_keys".to_owned()], is_beta_zero: true, timed_alpha: 0.0 }
    }

    /// Two products forward, and five backward, over the keys that each query sees.
    fn flops(&self) -> f64 {
        let (queries, keys) = (self.queries as f64, self.keys as f64);
        let corner = if self.is_causal { queries.min(keys) } else { 0.0 };
        let scores = corner * (corner + 1.0) / 2.0 + (queries - corner) * keys;
        (if self.is_backward { 10.0 } else { 4.0 }) * (self.batch * self.heads * self.width) as f64 * scores
    }

    /// Keys that no query sees are not read.
    fn bytes(&self) -> f64 {
        let seen = Self { keys: if self.is_causal { self.keys.min(self.queries) } else { self.keys }, ..*self };
        let bytes = |array| seen.sizes(array).iter().product::<usize>() * self.dtype_of(array).bytes();
        self.arrays().map(bytes).sum::<usize>() as f64
    }

    fn reference(&self, trial: &Trial, slack: f64) -> Vec<Bounds> {
        reference::bounds(self, trial, slack)
    }

    fn is_operator(&self) -> bool {
        true
    }

    fn edge_trials(&self, random: Trial) -> Vec<Trial> {
        let lengths = [1, 17, self.keys / 2 + 1].into_iter().filter(|&keys| self.is_decoding() && keys < self.keys);
        let shorter = lengths.map(|keys| Trial { alpha: (self.keys - keys) as f64, ..random });
        shorter.chain([Trial { data: Data::NonFinite, ..random }]).collect()
    }
}
