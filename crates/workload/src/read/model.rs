//! What the readers of models share: the kinds of node that multiply no matrices, and the building of a graph.

use std::sync::Arc;

use foldhash::HashMap;

use crate::op::{Arithmetic, Loss, Norm, Op, Reduction, Streaming};
use crate::tensor::{Operand, joined};
use crate::text::counted;
use crate::{Cost, Family, Format, Graph, Node, Profile, Row, RowKind, Tensor, TensorCores, Text, printable};

/// A node whose cost follows from its inputs' and outputs' shapes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    View,
    /// Reads its inputs whole.
    Copy,
    /// Reads only what it writes, as a slice does.
    Extract,
    Fill,
    Pointwise(Arithmetic),
    Reduction(Reduction),
    Scan,
    Softmax {
        logarithm: bool,
    },
    Norm(Norm),
    /// Each result combines `taps` inputs; by default, its share of them.
    Pool {
        taps: Option<f64>,
    },
    Gather,
    Scatter,
    Selection,
    Loss(Loss),
    /// Its outputs' shapes are known, but its cost is not.
    Uncosted,
}

impl Kind {
    pub fn family(self) -> Family {
        match self {
            Self::View => Family::View,
            Self::Copy | Self::Extract | Self::Fill => Family::Copy,
            Self::Pointwise(_) => Family::Pointwise,
            Self::Reduction(_) | Self::Scan => Family::Reduction,
            Self::Softmax { .. } => Family::Softmax,
            Self::Norm(_) => Family::Norm,
            Self::Pool { .. } => Family::Pool,
            Self::Gather | Self::Scatter | Self::Selection => Family::Index,
            Self::Loss(_) => Family::Loss,
            Self::Uncosted => Family::Unknown,
        }
    }

    /// An operand is `None` if its shape is unknown.
    pub fn op(self, inputs: &[Option<Operand>], outputs: &[Option<Operand>]) -> Option<Op> {
        let all = |operands: &[Option<Operand>]| operands.iter().cloned().collect::<Option<Vec<_>>>();
        let (input, output) = (inputs.first().and_then(Option::as_ref), outputs.first().and_then(Option::as_ref));
        let op = match self {
            Self::View => Streaming::view(input.map_or(&[], std::slice::from_ref)),
            Self::Copy => Streaming::copy(&all(inputs)?, &all(outputs)?),
            Self::Extract => Streaming::copy(&all(outputs)?, &all(outputs)?),
            Self::Fill => Streaming::copy(&[], &all(outputs)?),
            Self::Pointwise(arithmetic) => {
                Streaming::pointwise(arithmetic, &all(inputs)?, std::slice::from_ref(output?))
            }
            Self::Reduction(reduction) => Streaming::reduction(reduction, input?),
            Self::Scan => Streaming::scan(input?),
            Self::Softmax { logarithm } => Streaming::softmax(input?, logarithm, false),
            Self::Norm(norm) => Streaming::norm(norm, output?, false),
            Self::Pool { taps } => {
                let share = (input?.elements() / output?.elements().max(1.0)).max(1.0);
                Streaming::pool(input?, output?, taps.unwrap_or(share))
            }
            Self::Gather => Streaming::gather(&all(inputs.get(..2)?)?, inputs[1].as_ref()?, output?),
            Self::Scatter => Streaming::scatter(&all(inputs)?, inputs.last()?.as_ref()?),
            Self::Selection => Streaming::selection(&all(inputs)?),
            Self::Loss(loss) => Streaming::loss(loss, input?, output?.shape.is_empty(), false),
            Self::Uncosted => return None,
        };
        Some(op.into())
    }
}

/// The row of a node, or of a node in a function, branch or loop.
pub(super) fn row(node: &Node, op: Option<Op>) -> Row {
    Row {
        kind: RowKind::Node,
        name: node.name.clone(),
        long_name: node.name.clone(),
        op: node.op.clone(),
        module: node.domain.clone(),
        family: op.as_ref().map_or(node.family, Op::family),
        layer: Arc::clone(&node.module),
        cost: op.as_ref().map(Op::cost).unwrap_or_default(),
        work: op.map(|op| Arc::new(op.work())),
        tensor_cores: if node.family.multiplies_matrices() { TensorCores::Unknown } else { TensorCores::NotApplicable },
        ..Row::default()
    }
}

/// The modules in a name such as `/encoder/layer.0/MatMul`.
pub(super) fn modules_in(name: &str) -> impl Iterator<Item = Text> {
    name.rsplit_once('/').map_or("", |(path, _)| path).split('/').filter(|part| !part.is_empty()).map(Text::from)
}

#[derive(Default)]
pub(super) struct Builder {
    pub graph: Graph,
    rows: Vec<Row>,
    positions: HashMap<Text, usize>,
}

impl Builder {
    /// Adds a tensor, which from now on is the one of its name.
    pub fn define(&mut self, tensor: Tensor) -> usize {
        self.positions.insert(tensor.name.clone(), self.graph.tensors.len());
        self.graph.tensors.push(tensor);
        self.graph.tensors.len() - 1
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// The tensor of this name. One that the file never defines is added, with nothing known.
    pub fn tensor(&mut self, name: &Text) -> usize {
        self.find(name).unwrap_or_else(|| self.define(Tensor { name: name.clone(), ..Tensor::default() }))
    }

    pub fn add_node(&mut self, mut node: Node, outputs: Vec<Tensor>, rows: Vec<Row>) {
        let producer = Some(self.graph.nodes.len());
        node.outputs = outputs.into_iter().map(|tensor| self.define(Tensor { producer, ..tensor })).collect();
        node.cost = rows.iter().fold(Cost::default(), |sum, row| sum.plus(row.cost));
        node.rows = self.rows.len()..self.rows.len() + rows.len();
        self.rows.extend(rows.into_iter().zip(node.rows.clone()).map(|(row, call)| Row { call: call as u64, ..row }));
        self.graph.nodes.push(node);
    }

    pub fn finish(self, format: Format, mut warnings: Vec<String>) -> Profile {
        let unknown = || self.rows.iter().filter(|row| row.cost.flops.is_none());
        let mut unknown_ops: Vec<&str> =
            unknown().filter(|row| row.family == Family::Unknown).map(|row| &*row.op).collect();
        unknown_ops.sort_unstable();
        unknown_ops.dedup();
        if let Some(first) = unknown().next() {
            let Row { op, name, family, .. } = first;
            let causes = [
                (*family != Family::Unknown)
                    .then(|| format!("the first is the {op} node `{name}`, whose shapes could not be worked out")),
                (!unknown_ops.is_empty())
                    .then(|| format!("there is no formula for {}", joined(unknown_ops.iter().take(8), ", "))),
            ];
            let cause = joined(causes.iter().flatten(), "; ");
            let nodes = counted(unknown().count(), "node");
            warnings.push(format!("the cost of {nodes} of {} is unknown: {}", self.rows.len(), printable(&cause)));
        }
        Profile { graph: Some(self.graph), warnings, ..Profile::new(format, self.rows) }
    }
}
