//! The one op vocabulary, and the one set of FLOP and byte formulas.
//!
//! Readers only say which [`Op`] a call or node is. Costs are algorithmic, not measured: a multiply-add counts two,
//! a product's bias counts nothing, and bytes are the least traffic that the algorithm needs.

mod attention;
mod conv;
mod matmul;
mod streaming;

use std::fmt::{Display, Write};

use serde::Serialize;
use strum::{IntoStaticStr, VariantNames};

pub(crate) use attention::Attention;
pub(crate) use conv::{Conv, Window, needs_gpu};
pub(crate) use matmul::{Addend, MatMul, Naming, Storage, needs_hopper};
pub(crate) use streaming::{Arithmetic, Loss, Norm, Optimizer, Reduction, Streaming};

use crate::{Cost, Element, Work};

/// A kind of op, whatever framework it came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, IntoStaticStr, VariantNames)]
#[serde(into = "&'static str")]
#[strum(serialize_all = "lowercase")]
pub enum Family {
    /// Matrix and vector products, and the recurrent layers made of them.
    MatMul,
    /// Convolutions and their gradients.
    Conv,
    /// Fused attention.
    Attention,
    /// Element-by-element arithmetic, activations and dropout.
    Pointwise,
    /// Sums, extrema and scans.
    Reduction,
    /// Softmax and its logarithm.
    Softmax,
    /// Batch, layer, group, instance and RMS norm.
    Norm,
    /// Pooling and resampling.
    Pool,
    /// Embeddings, gathers and scatters.
    Index,
    /// Losses.
    Loss,
    /// Fused and foreach optimizers.
    Optimizer,
    /// Copies, casts and fills within a device.
    Copy,
    /// Copies between the host and a device, or between devices.
    Transfer,
    /// Communication between ranks.
    Collective,
    /// Changes of shape and other bookkeeping, which move no data.
    View,
    /// An op that has no formula.
    #[default]
    Unknown,
}

impl Family {
    /// The name of every family.
    pub const NAMES: &[&str] = Self::VARIANTS;

    /// Its name in tables and JSON.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether its arithmetic is matrix products, which tensor cores can do.
    pub const fn multiplies_matrices(self) -> bool {
        matches!(self, Self::MatMul | Self::Conv | Self::Attention)
    }
}

/// One computation with known sizes. A framework's op may be several, as a convolution's backward pass is.
#[derive(Clone, Debug, derive_more::From)]
pub(crate) enum Op {
    MatMul(MatMul),
    Conv(Conv),
    Attention(Attention),
    Streaming(Streaming),
}

impl Op {
    pub fn family(&self) -> Family {
        match self {
            Self::MatMul(_) => Family::MatMul,
            Self::Conv(_) => Family::Conv,
            Self::Attention(_) => Family::Attention,
            Self::Streaming(op) => op.family,
        }
    }

    pub fn cost(&self) -> Cost {
        let (flops, bytes) = match self {
            Self::MatMul(op) => (Some(op.flops()), op.bytes()),
            Self::Conv(op) => op.cost(),
            Self::Attention(op) => (Some(op.flops()), op.bytes()),
            Self::Streaming(op) => (op.flops, op.bytes),
        };
        Cost { flops: flops.map(|flops| flops as u64), bytes: bytes.map(|bytes| bytes.ceil() as u64) }
    }

    pub fn work(&self) -> Work {
        let (params, element) = match self {
            Self::MatMul(op) => (op.params(), op.element),
            Self::Conv(op) => (op.params(), op.element),
            Self::Attention(op) => (op.params(), op.element),
            Self::Streaming(op) => (op.params.clone(), op.element),
        };
        let (problem, layout_assumed) = match self {
            Self::MatMul(op) => (op.problem(), op.layout_assumed),
            Self::Conv(op) => (op.problem(), op.channels_last.is_none()),
            Self::Attention(op) => (op.problem.clone(), false),
            Self::Streaming(_) => (None, false),
        };
        let (lacks_window, slices) =
            if let Self::Conv(op) = self { (op.window.is_none(), op.slices) } else { (false, 1) };
        Work { params, element, problems: problem.into_iter().collect(), slices, layout_assumed, lacks_window }
    }
}

/// PyProf's keyed Params: `M=512,N=64,K=256,fp16,`.
#[derive(Default)]
struct Keyed(String);

impl Keyed {
    fn key(mut self, key: &str, value: impl Display) -> Self {
        // Writing to a string cannot fail.
        let _ = write!(self.0, "{key}={value},");
        self
    }

    /// One key for each value, taken from the end of `keys`, so that fewer axes use the innermost names.
    fn axes(self, keys: &[&str], values: &[u64]) -> Self {
        let keys = &keys[keys.len().saturating_sub(values.len())..];
        keys.iter().zip(values).fold(self, |params, (key, value)| params.key(key, value))
    }

    /// A shape as Python prints a tuple.
    fn tuple(self, key: &str, shape: &[u64]) -> Self {
        let comma = if shape.len() == 1 { "," } else { "" };
        self.key(key, format_args!("({}{comma})", crate::tensor::joined(shape, ",")))
    }

    fn finish(self, element: Option<Element>) -> String {
        element.map_or(self.0.clone(), |element| format!("{}{},", self.0, element.name()))
    }
}
