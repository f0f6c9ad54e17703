//! The sums over a profile.

use serde::Serialize;

use crate::{Cost, Family, Profile, Row, RowKind};

/// The sums over all rows. A sum of FLOPs or bytes covers the rows whose shapes are known, and is `None` if that is
/// none of the rows that it is about.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Totals {
    /// A trace's kernels, without copies and memsets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernels: Option<u64>,
    /// Their time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_time_ns: Option<u64>,
    /// The time of all of a trace's rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_ns: Option<u64>,
    /// A model's nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<u64>,
    /// The elements of a model's weights.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initializer_elements: Option<u64>,
    /// The FLOPs of matrix products.
    pub matmul_flops: Option<u64>,
    /// The FLOPs of convolutions.
    pub conv_flops: Option<u64>,
    /// The FLOPs of fused attention.
    pub attention_flops: Option<u64>,
    /// All FLOPs.
    pub flops: Option<u64>,
    /// All bytes.
    pub bytes: Option<u64>,
    /// The share of a trace's time, or of a model's rows, whose shapes are known.
    pub known_share: f64,
}

pub(super) fn time_of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> u64 {
    rows.into_iter().filter_map(|row| row.time_ns).fold(0, u64::saturating_add)
}

pub(super) fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl Profile {
    /// The sums over all rows.
    pub fn totals(&self) -> Totals {
        let is_trace = self.graph.is_none();
        let kernels = || self.rows.iter().filter(|row| row.kind == RowKind::Kernel);
        let known = || self.rows.iter().filter(|row| row.work.is_some());
        // The driver reports the size of its copies even in a trace without shapes, and views need none.
        let computes =
            |row: &&Row| !matches!(row.kind, RowKind::Memcpy | RowKind::Memset) && row.family != Family::View;
        let blind = self.rows.iter().any(|row| computes(&row)) && !known().any(|row| computes(&row));
        let sum = |wanted: &dyn Fn(&Row) -> bool| {
            let costs = self.rows.iter().filter(|row| wanted(row)).map(|row| row.cost);
            if blind { Cost::default() } else { costs.reduce(Cost::plus).unwrap_or(Cost::ZERO) }
        };
        let flops_of = |family| sum(&|row| row.family == family).flops;
        let (all, time_ns) = (sum(&|_| true), time_of(&self.rows));
        Totals {
            kernels: is_trace.then(|| kernels().count() as u64),
            kernel_time_ns: is_trace.then(|| time_of(kernels())),
            time_ns: is_trace.then_some(time_ns),
            nodes: self.graph.as_ref().map(|graph| graph.nodes.len() as u64),
            initializer_elements: self.graph.as_ref().map(crate::Graph::weight_elements),
            matmul_flops: flops_of(Family::MatMul),
            conv_flops: flops_of(Family::Conv),
            attention_flops: flops_of(Family::Attention),
            flops: all.flops,
            bytes: all.bytes,
            known_share: if is_trace {
                share(time_of(known()) as f64, time_ns as f64)
            } else {
                share(known().count() as f64, self.rows.len() as f64)
            },
        }
    }
}
