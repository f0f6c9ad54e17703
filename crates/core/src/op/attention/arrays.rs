//! Attention's arrays: how they lie and what they hold in a trial, and reading a program's as a problem.

use std::sync::Arc;

use fastrand::Rng;

use super::Attention;
use crate::host::encode;
use crate::op::{Fill, Layout, Operand};
use crate::{DType, Element};

/// One of attention's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "these are the field's names")]
pub enum Array {
    Q,
    K,
    V,
    Out,
    /// The log of the sum of the exponentials of each query's scores. It is -inf if all its keys are masked.
    Lse,
    DOut,
    DQ,
    DK,
    DV,
    Bias,
}

/// An array of sequences, heads, rows and columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strided {
    /// Its length along each of those.
    pub sizes: [usize; 4],
    /// The elements from one index to the next.
    pub strides: [usize; 4],
}

impl Strided {
    /// The same elements, with a stride of 0 wherever there is only one.
    #[must_use]
    pub fn broadcast(self) -> Self {
        Self { strides: [0, 1, 2, 3].map(|axis| if self.sizes[axis] == 1 { 0 } else { self.strides[axis] }), ..self }
    }

    /// Where a row starts.
    pub fn row(&self, batch: usize, head: usize, row: usize) -> usize {
        batch * self.strides[0] + head * self.strides[1] + row * self.strides[2]
    }

    fn has_contiguous_rows(&self) -> bool {
        (self.strides[3] == 1 || self.sizes[3] == 1) && self.broadcast().strides[2] < 1 << 31
    }

    /// Whether each row is contiguous, and starts a multiple of 16 bytes after the first.
    pub fn has_aligned_rows(&self) -> bool {
        self.has_contiguous_rows() && self.broadcast().strides[..3].iter().all(|stride| stride.is_multiple_of(8))
    }
}

impl Attention {
    /// The forward pass of a program's Q, K, V and bias, without a causal mask; or what keeps it from being a problem.
    pub fn of_arrays([q, k, v]: [Strided; 3], bias: Option<Strided>, dtype: DType) -> Result<Self, &'static str> {
        let ([batch, heads, queries, width], [_, kv_heads, keys, _]) = (q.sizes, k.sizes);
        let fits =
            |bias: Strided| bias.sizes[3] == keys && (0..3).all(|axis| [1, q.sizes[axis]].contains(&bias.sizes[axis]));
        if [k.sizes, v.sizes] != [[batch, kv_heads, keys, width]; 2] || !bias.is_none_or(fits) {
            return Err("these sizes");
        }
        if ![q, k, v].iter().all(Strided::has_aligned_rows) || !bias.iter().all(Strided::has_contiguous_rows) {
            return Err("these strides");
        }
        let attention = Self {
            batch,
            heads,
            kv_heads,
            queries,
            keys,
            width,
            is_causal: false,
            bias: bias.map(|bias| [0, 1, 2].map(|axis| bias.broadcast().strides[axis] != 0)),
            is_backward: false,
            is_interleaved: k.strides[1] < k.strides[2],
            dtype,
        };
        attention.validate().map(|()| attention).map_err(|_| "this type, or an empty or enormous tensor")
    }

    /// Its operands, in their order.
    pub fn arrays(&self) -> impl Iterator<Item = Array> + use<> {
        use Array::{Bias, DK, DOut, DQ, DV, K, Lse, Out, Q, V};
        let all = [Q, K, V, Out, Lse, DOut, DQ, DK, DV];
        all.into_iter().take(if self.is_backward { 9 } else { 5 }).chain(self.bias.map(|_| Bias))
    }

    /// Whether the call writes an array.
    pub fn writes(&self, array: Array) -> bool {
        match array {
            Array::Out | Array::Lse => !self.is_backward,
            Array::DQ | Array::DK | Array::DV => true,
            _ => false,
        }
    }

    /// The type of an array's elements.
    pub fn dtype_of(&self, array: Array) -> DType {
        if array == Array::Lse { DType::F32 } else { self.dtype }
    }

    pub(super) fn sizes(&self, array: Array) -> [usize; 4] {
        let Self { batch, heads, kv_heads, queries, keys, width, .. } = *self;
        let along = |axis: usize, size| if self.bias.is_some_and(|differs| differs[axis]) { size } else { 1 };
        match array {
            Array::Q | Array::Out | Array::DOut | Array::DQ => [batch, heads, queries, width],
            Array::K | Array::V | Array::DK | Array::DV => [batch, kv_heads, keys, width],
            Array::Lse => [batch, heads, queries, 1],
            Array::Bias => [along(0, batch), along(1, heads), along(2, queries), keys],
        }
    }

    /// How an array lies in a trial, which is without gaps.
    pub fn strided(&self, array: Array) -> Strided {
        let sizes @ [_, heads, rows, columns] = self.sizes(array);
        let is_interleaved = self.is_interleaved && !matches!(array, Array::Lse | Array::Bias);
        let [head, row] = if is_interleaved { [columns, heads * columns] } else { [rows * columns, columns] };
        Strided { sizes, strides: [heads * rows * columns, head, row, 1] }
    }

    pub(super) fn operand(&self, array: Array) -> Operand {
        let length = self.sizes(array).iter().product();
        // In the exact trial most scores are 0, and a result has so few terms that it would miss any one of them.
        let terms = |count: f64, among: usize| Fill::Terms {
            density: (count / among as f64).min(1.0),
            non_finite: Some(0.02 / (self.queries.max(self.keys) * self.width) as f64),
        };
        let fill = match array {
            _ if self.writes(array) => Fill::Unread,
            Array::Q => terms(1.0, self.width),
            Array::K => terms(self.width as f64 / 4.0, self.width),
            Array::V | Array::Out => terms(16.0, self.keys),
            Array::Lse => Fill::Given(self.trial_lse(length)),
            Array::Bias => Fill::Given(self.trial_bias(length)),
            _ => terms(16.0, self.queries * self.group()),
        };
        Operand {
            name: format!("{array:?}").to_lowercase(),
            element: Element::Float(self.dtype_of(array)),
            layout: Layout { lines: 1, length, ld: length, batch: 1, stride: 0 },
            is_written: self.writes(array),
            fill,
        }
    }

    /// The gradients are a formula of the output and the log-sum-exp, so neither need come from a forward pass.
    fn trial_lse(&self, length: usize) -> Arc<[u8]> {
        let mut rng = Rng::with_seed(1);
        let period = encode(DType::F32, &[(); 1009].map(|()| (self.keys as f64).ln() + 2.0 * rng.f64()));
        period.repeat(length.div_ceil(1009))[..4 * length].into()
    }

    /// Rows of small numbers and -inf. Some are masked wholly, some in their first half, and some after their start by
    /// a large finite number, as many models do it.
    fn trial_bias(&self, length: usize) -> Arc<[u8]> {
        let (mut rng, keys, shifts) = (Rng::with_seed(2), self.keys, 251);
        let draw = |_| if rng.usize(..8) == 0 { f64::NEG_INFINITY } else { 4.0 * rng.f64() - 2.0 };
        let values = encode(self.dtype, &Vec::from_iter((0..keys + shifts).map(draw)));
        let lowest = if self.dtype == DType::F16 { -65504.0 } else { -3.38e38 };
        let [masked, low] = [f64::NEG_INFINITY, lowest].map(|value| encode(self.dtype, &[value]).repeat(keys));
        let mut bytes = vec![0; 2 * length];
        for (index, row) in bytes.chunks_mut(2 * keys).enumerate() {
            row.copy_from_slice(&values[2 * (index * 37 % shifts)..][..2 * keys]);
            let [half, third] = [keys / 2, keys.div_ceil(3)].map(|count| 2 * count);
            match index % 7 {
                1 => row.copy_from_slice(&masked),
                2 => row[..half].copy_from_slice(&masked[..half]),
                3 if keys >= 12 => {
                    row[..8].fill(0);
                    row[third..].copy_from_slice(&low[third..]);
                }
                _ => {}
            }
        }
        bytes.into()
    }
}
