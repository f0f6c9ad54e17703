//! What every reader produces: a list of rows, with the graph behind them if the file is a model.

use std::sync::Arc;

use kernsmith_core::Problem;
use serde::Serialize;
use strum::IntoStaticStr;

use crate::{Element, Family, Graph, Peaks};

/// Text from a file, shared among the rows that repeat it. It is as the file had it: escape it before showing it.
pub type Text = Arc<str>;

/// A kind of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// A PyTorch profiler trace.
    PyTorch,
    /// An SQLite export of Nsight Systems.
    Nsight,
    /// nvprof's SQLite file.
    Nvprof,
    /// PyProf's dictionary lines.
    PyProf,
    /// A trace of XLA's profiler, as JAX writes.
    Xla,
    /// An ONNX model.
    Onnx,
    /// A MACE NetDef or MultiNetDef.
    Mace,
}

/// A trace or a model, read.
#[derive(Clone, Debug)]
pub struct Profile {
    /// What the file was.
    pub format: Format,
    /// A trace's kernels, copies and memsets by rank and start time; its ops if it used no GPU; or a model's nodes.
    pub rows: Vec<Row>,
    /// The graph, for a model.
    pub graph: Option<Graph>,
    /// The traced device's name.
    pub device: Option<String>,
    /// The ceilings of the roofline, if the device is a known one.
    pub peaks: Option<Peaks>,
    /// The `ProfilerStep` ranges, summed over ranks. A file without them is one step.
    pub steps: u64,
    /// Whether the file holds the shapes of its ops.
    pub has_shapes: bool,
    /// Whether its rows' layers are modules, and not only ranges that the program named.
    pub has_modules: bool,
    /// The products that a GPU trace has ops for, but no kernels, and so no rows.
    pub unseen_products: u64,
    /// Whether a filter has left out some of what a device did.
    pub is_partial: bool,
    /// What the user should know: dropped events, assumed sizes, missing shapes. Safe to print.
    pub warnings: Vec<String>,
}

impl Profile {
    pub(crate) fn new(format: Format, rows: Vec<Row>) -> Self {
        let has_modules = rows.iter().any(|row| !row.layer.is_empty());
        let (has_shapes, warnings) = (rows.iter().any(|row| row.work.is_some()), Vec::new());
        Self {
            format,
            rows,
            graph: None,
            device: None,
            peaks: None,
            steps: 1,
            has_shapes,
            has_modules,
            unseen_products: 0,
            is_partial: false,
            warnings,
        }
    }

    /// The same file, with other rows.
    pub(crate) fn with_rows(&self, rows: Vec<Row>) -> Self {
        let Self { graph, device, peaks, warnings, .. } = self;
        Self {
            rows,
            graph: graph.clone(),
            device: device.clone(),
            peaks: peaks.clone(),
            warnings: warnings.clone(),
            ..*self
        }
    }
}

/// What a row stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RowKind {
    /// A GPU kernel.
    #[default]
    Kernel,
    /// A GPU memory copy.
    Memcpy,
    /// A GPU memset.
    Memset,
    /// An op of a trace that used no GPU. Its time leaves out the ops that it called.
    Op,
    /// A node of a model.
    Node,
}

/// The pass of training that a row belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub enum Direction {
    /// Everything outside autograd's backward pass, the optimizer included.
    #[default]
    #[serde(rename = "fprop")]
    Forward,
    /// The backward pass.
    #[serde(rename = "bprop")]
    Backward,
}

/// Whether a kernel used tensor cores (on AMD, matrix cores), as far as its name tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TensorCores {
    /// It did.
    Used,
    /// It multiplies matrices without them.
    Unused,
    /// It multiplies no matrices.
    NotApplicable,
    /// The name does not tell.
    #[default]
    Unknown,
}

/// Arithmetic and memory traffic. `None` is unknown, which is not zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Cost {
    /// Floating-point operations; a multiply-add counts two.
    pub flops: Option<u64>,
    /// The fewest bytes that must be read and written.
    pub bytes: Option<u64>,
}

impl Cost {
    /// Known to cost nothing.
    pub const ZERO: Self = Self { flops: Some(0), bytes: Some(0) };

    /// The sum of what is known of the two; unknown only where both are.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self { flops: add_known(self.flops, other.flops), bytes: add_known(self.bytes, other.bytes) }
    }
}

pub(crate) fn add_known(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.zip(b).map(|(a, b)| a.saturating_add(b)).or(a).or(b)
}

/// The computation that a row takes part in, known from its op's shapes.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    /// The sizes, in PyProf's Params format.
    pub params: String,
    /// The type of the main input.
    pub element: Option<Element>,
    /// The problem to tune, as it ran, if the tuner takes it. One op or kernel that computes both gradients has two.
    pub problems: Vec<Problem>,
    /// How many such calls make one of the problem's: more than one where a convolution's groups run one by one.
    pub slices: u64,
    /// Whether the file did not say how the problem's operands lay in memory, so that the usual layout was taken.
    pub layout_assumed: bool,
    /// Whether it is a convolution whose strides and padding the file leaves out.
    pub lacks_window: bool,
}

/// One kernel, copy, op or node.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// What it stands for.
    pub kind: RowKind,
    /// A kernel's short name, or a node's name.
    pub name: Text,
    /// A kernel's whole name, demangled.
    pub long_name: Text,
    /// The op that launched it, such as `aten::mm` or `MatMul`; empty if the file does not say.
    pub op: Text,
    /// The op's namespace, such as `aten`, `torch.nn.functional` or `ai.onnx`.
    pub module: Text,
    /// The op's family, which is known even where its shapes are not.
    pub family: Family,
    /// The computation, if the op and its shapes are known.
    pub work: Option<Arc<Work>>,
    /// This row's part of its op's cost. The parts of one op add up to that cost.
    pub cost: Cost,
    /// Rows launched by one call of an op have the same number.
    pub call: u64,
    /// Its position among the rows of that call.
    pub sub: u32,
    /// Forward or backward.
    pub direction: Direction,
    /// For a backward row, the forward op whose gradient it computes.
    pub forward_op: Option<Text>,
    /// The modules around it, outermost first. A backward row has its forward op's.
    pub layer: Arc<[Text]>,
    /// The Python frames around it as `file:line`, outermost first. A backward row has its forward op's.
    pub stack: Arc<[Text]>,
    /// Autograd's sequence numbers, which tie backward rows to forward rows.
    pub seq: Box<[i64]>,
    /// The other sequence numbers around it.
    pub alt_seq: Box<[i64]>,
    /// When it began, on the trace's clock.
    pub start_ns: Option<i64>,
    /// How long it took. Models have no times.
    pub time_ns: Option<u64>,
    /// From its start to its end, which for an op includes the ops that it called.
    pub span_ns: Option<u64>,
    /// Where two rows differ in this, the profiler was off between them.
    pub recording: u32,
    /// Whether it used tensor cores.
    pub tensor_cores: TensorCores,
    /// The process's rank in a distributed job.
    pub rank: Option<u32>,
    /// The thread that launched it.
    pub thread: Option<i64>,
    /// The GPU's number.
    pub device: Option<u32>,
    /// The stream's number.
    pub stream: Option<i64>,
    /// The launch's blocks.
    pub grid: Option<[u32; 3]>,
    /// The threads of a block.
    pub block: Option<[u32; 3]>,
}

impl Row {
    /// The sizes in PyProf's Params format, if they are known.
    pub fn params(&self) -> Option<&str> {
        self.work.as_ref().map(|work| work.params.as_str())
    }

    /// The problems that this row's call could be tuned as.
    pub fn problems(&self) -> &[Problem] {
        self.work.as_ref().map_or(&[], |work| &work.problems)
    }

    /// Adds to what it computes. Its sizes stay those of the first work.
    pub(crate) fn add_work(&mut self, work: &Arc<Work>, cost: Cost) {
        match &mut self.work {
            Some(own) => Arc::make_mut(own).problems.extend_from_slice(&work.problems),
            None => self.work = Some(Arc::clone(work)),
        }
        self.cost = self.cost.plus(cost);
    }

    /// The name that stands for the row where rows are summed by op: its op's, or its own if no op launched it.
    pub fn op_or_name(&self) -> &Text {
        if self.op.is_empty() { &self.name } else { &self.op }
    }
}
