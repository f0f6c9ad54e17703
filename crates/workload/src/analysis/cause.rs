//! What a step's time goes to, in the few kinds that call for different remedies.

use indexmap::IndexMap;
use serde::Serialize;

use super::totals::share;
use crate::{Family, Profile, Row, RowKind, Step};

/// Fragments of the names of kernels that stream through memory, for those that have no op to tell it.
const STREAMING_KERNELS: &[&str] = &[
    "elementwise",
    "reduce_kernel",
    "norm",
    "Norm",
    "bn_fw",
    "bn_bw",
    "softmax",
    "SoftMax",
    "pool",
    "triton_poi",
    "triton_per",
    "triton_red",
];

/// Something that takes time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The GPU waits; or, in a trace without one, Python and the dispatcher run.
    Host,
    /// Norms, pointwise ops, reductions, copies and whatever else a compiler can fuse.
    Pointwise,
    /// Optimizers' steps.
    Optimizer,
    /// Convolutions.
    Convolutions,
    /// Fused attention.
    Attention,
    /// Collectives that no computing overlaps.
    Collectives,
    /// Matrix products.
    Products,
    /// Copies between the host and a device, or between devices.
    Transfers,
    /// Ops and kernels that are not recognised.
    Other,
}

impl Cause {
    /// It, as the object of a sentence.
    pub fn name(self) -> &'static str {
        match self {
            Self::Host => "the host",
            Self::Pointwise => "norms and pointwise ops",
            Self::Optimizer => "the optimizer",
            Self::Convolutions => "convolutions",
            Self::Attention => "attention",
            Self::Collectives => "collectives",
            Self::Products => "matrix products",
            Self::Transfers => "transfers",
            Self::Other => "unrecognised work",
        }
    }

    pub(super) fn of(row: &Row) -> Self {
        match row.family {
            Family::MatMul => Self::Products,
            Family::Conv => Self::Convolutions,
            Family::Attention => Self::Attention,
            Family::Optimizer => Self::Optimizer,
            Family::Collective => Self::Collectives,
            Family::Transfer => Self::Transfers,
            Family::View if row.kind == RowKind::Op => Self::Host,
            Family::Unknown if ["nchwToNhwc", "nhwcToNchw"].iter().any(|layout| row.name.contains(layout)) => {
                Self::Convolutions
            }
            Family::Unknown if !STREAMING_KERNELS.iter().any(|fragment| row.name.contains(fragment)) => Self::Other,
            // An optimizer that is not fused runs ordinary ops, within a range that PyTorch names.
            _ if row.layer.first().is_some_and(|range| range.starts_with("Optimizer.step")) => Self::Optimizer,
            _ => Self::Pointwise,
        }
    }
}

/// One cause's part of a step.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Part {
    /// The cause.
    pub cause: Cause,
    /// The cause in words.
    pub name: &'static str,
    /// Its time in one step of one device; `None` in a model.
    pub time_ns: Option<f64>,
    /// Its share of the step, or of a model's FLOPs.
    pub share: f64,
}

impl Profile {
    /// The largest first. They add up to the step: kernels that overlap share their time.
    pub(super) fn parts(&self, step: Option<Step>) -> Vec<Part> {
        let mut amounts = IndexMap::<Cause, f64>::new();
        let mut add = |cause: Cause, amount: f64| *amounts.entry(cause).or_default() += amount;
        let weight = |row: &Row| row.time_ns.or(row.cost.flops).unwrap_or(0) as f64;
        let rows = || self.rows.iter().filter(|row| step.is_none() || row.family != Family::Collective);
        let scale = step.map_or(1.0 / self.steps as f64, |step| {
            share(step.busy_ns - step.collectives_ns, rows().map(weight).sum())
        });
        rows().for_each(|row| add(Cause::of(row), scale * weight(row)));
        if let Some(step) = step {
            add(Cause::Host, step.idle_ns);
            add(Cause::Collectives, step.collectives_ns);
        }
        amounts.retain(|_, amount| *amount > 0.0);
        amounts.sort_by(|_, a, _, b| b.total_cmp(a));
        let whole = amounts.values().sum();
        let part = |(cause, amount): (Cause, f64)| Part {
            cause,
            name: cause.name(),
            time_ns: self.graph.is_none().then_some(amount),
            share: share(amount, whole),
        };
        amounts.into_iter().map(part).collect()
    }
}
