//! The one form that BLAS 1, BLAS 2 and users' expressions are all lowered to.
//!
//! A [`Formula`] is evaluated at every point of a grid of rows and columns. Its values are either stored or reduced.
//! Back ends and the verifier know only this form.

mod interval;
mod operation;
mod ops;
mod reference;

pub(crate) use operation::Lowered;
pub use ops::{Binary, Reducer, Unary};

use super::{Fill, Layout, Operand, Scalars};
use crate::{DType, Element};

/// The conformance suite's group of the operations that lower to formulas.
pub const GROUP: &str = "formulas";

/// How an array lies over the grid. As in BLAS, a negative increment walks it from its far end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ArrayShape {
    /// One element for each point, row-major with this leading dimension.
    Full(usize),
    /// One element for each column, with this increment.
    Row(isize),
    /// One element for each row, with this increment.
    Column(isize),
}

impl ArrayShape {
    /// One element in all.
    pub const ONE: Self = Self::Row(0);

    /// How far the next row's and the next column's elements are.
    pub fn steps(self) -> [isize; 2] {
        match self {
            Self::Full(ld) => [ld as isize, 1],
            Self::Row(increment) => [0, increment],
            Self::Column(increment) => [increment, 0],
        }
    }
}

/// An operand that is an array.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Array {
    /// Its name.
    pub name: String,
    /// How it lies over the grid.
    pub shape: ArrayShape,
}

/// One step of a formula. Its arguments are the numbers of earlier steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Node {
    /// The element of the array of this number.
    Load(usize),
    /// The scalar of this number.
    Scalar(usize),
    /// The bits of an f64, which is rounded to the type of the arithmetic.
    Constant(u64),
    /// A function of one step.
    Unary(Unary, usize),
    /// A function of two steps.
    Binary(Binary, usize, usize),
    /// The second step where the first is not zero, and the third elsewhere.
    Select(usize, usize, usize),
}

/// What a reduction runs over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Over {
    /// The whole grid, in row-major order.
    All,
    /// The rows, which is axis 0: each column has a result.
    Rows,
    /// The columns, which is axis 1: each row has a result.
    Columns,
}

/// A reduction of one step's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reduction {
    /// How terms are put together.
    pub reducer: Reducer,
    /// Which terms are.
    pub over: Over,
    /// The step that gives a term.
    pub term: usize,
    /// The array that takes the results.
    pub result: usize,
    /// Whether the result is scalar 0 times the sum, and zero if that scalar is, whatever the terms are.
    pub has_alpha: bool,
    /// Whether scalar 1 times the old result is added, unless that scalar is zero.
    pub has_beta: bool,
}

/// What becomes of a formula's values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Action {
    /// Each array takes a step's value, after every load of that point.
    Store(Vec<Store>),
    /// They are reduced.
    Reduce(Reduction),
}

/// An element-wise result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Store {
    /// The array that is written.
    pub array: usize,
    /// The step that it takes.
    pub node: usize,
}

/// Steps without repeats, so that what an expression says twice is computed once.
#[derive(Clone, Debug, Default)]
pub(super) struct Steps(pub Vec<Node>);

impl Steps {
    pub fn push(&mut self, node: Node) -> usize {
        self.0.iter().position(|known| *known == node).unwrap_or_else(|| {
            self.0.push(node);
            self.0.len() - 1
        })
    }

    pub fn binary(&mut self, op: Binary, x: usize, y: usize) -> usize {
        self.push(Node::Binary(op, x, y))
    }
}

/// What is computed, whatever the size of the grid.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Formula {
    /// The arrays, in the order of the problem's operands.
    pub arrays: Vec<Array>,
    /// The scalars' names.
    pub scalars: Vec<String>,
    /// The steps.
    pub nodes: Vec<Node>,
    /// What becomes of them.
    pub action: Action,
}

impl Formula {
    /// The reduction, if it ends in one.
    pub fn reduction(&self) -> Option<Reduction> {
        match self.action {
            Action::Reduce(reduction) => Some(reduction),
            Action::Store(_) => None,
        }
    }

    /// Whether some step loads an array.
    pub fn loads(&self, array: usize) -> bool {
        self.nodes.contains(&Node::Load(array))
    }

    /// Whether an array is written.
    pub fn writes(&self, array: usize) -> bool {
        match &self.action {
            Action::Store(stores) => stores.iter().any(|store| store.array == array),
            Action::Reduce(reduction) => reduction.result == array,
        }
    }
}

/// A formula on a grid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fused {
    /// The grid's rows; 1 for a vector.
    pub rows: usize,
    /// The grid's columns.
    pub columns: usize,
    /// The type of every array but a result that is a position. Arithmetic is done in its accumulator's type.
    pub dtype: DType,
    /// The power of two, in bytes, that divides the lowest address of every array.
    pub align: usize,
    /// What is computed.
    pub formula: Formula,
}

impl Fused {
    /// No kernel adds up more terms than this one after another, since rounding errors pile up along a chain.
    pub const MAX_CHAIN: usize = 4096;

    /// The points of the grid. Saturates.
    pub fn points(&self) -> usize {
        self.rows.saturating_mul(self.columns)
    }

    /// How many results a reduction has, and how many terms each.
    pub fn results_and_terms(&self, over: Over) -> (usize, usize) {
        match over {
            Over::All => (1, self.points()),
            Over::Rows => (self.columns, self.rows),
            Over::Columns => (self.rows, self.columns),
        }
    }

    /// The offset, from an array's lowest address, of its element at the grid's first point.
    pub fn origin(&self, shape: ArrayShape) -> usize {
        let backwards =
            |(step, count): (isize, usize)| step.min(0).unsigned_abs().saturating_mul(count.saturating_sub(1));
        shape.steps().into_iter().zip([self.rows, self.columns]).map(backwards).sum()
    }

    /// Where an array's elements lie.
    pub fn layout(&self, shape: ArrayShape) -> Layout {
        let (lines, length, ld) = match (shape, shape.steps()) {
            (ArrayShape::Full(ld), _) => (self.rows, self.columns, ld),
            (_, [0, 0]) => (1, 1, 1),
            (_, [0, -1 | 1]) => (1, self.columns, self.columns),
            (_, [-1 | 1, _]) => (1, self.rows, self.rows),
            (_, [0, step]) => (self.columns, 1, step.unsigned_abs()),
            (_, [step, _]) => (self.rows, 1, step.unsigned_abs()),
        };
        Layout { lines, length, ld: ld.max(1), batch: 1, stride: 0 }
    }

    /// The arrays, as operands.
    pub fn operands(&self) -> Vec<Operand> {
        // Even a sum of the terms' sizes is then exact in f32.
        let terms = self.formula.reduction().map_or(1, |reduction| self.results_and_terms(reduction.over).1);
        let fill = Fill::Terms { density: (f64::from(1 << 23) / terms as f64).min(1.0), non_finite: Some(0.0) };
        let operand = |(index, array): (usize, &Array)| {
            let reduction = self.formula.reduction().filter(|reduction| reduction.result == index);
            let is_index = reduction.is_some_and(|reduction| reduction.reducer.is_index());
            let is_read = self.formula.loads(index) || reduction.is_some_and(|reduction| reduction.has_beta);
            Operand {
                name: array.name.clone(),
                element: if is_index { Element::U64 } else { Element::Float(self.dtype) },
                layout: self.layout(array.shape),
                fill: if is_read { fill.clone() } else { Fill::Unread },
                is_written: self.formula.writes(index),
            }
        };
        self.formula.arrays.iter().enumerate().map(operand).collect()
    }

    fn scalars(&self) -> Scalars {
        let is_beta_zero = self.formula.reduction().is_some_and(|reduction| reduction.has_alpha && !reduction.has_beta);
        // With this alpha, repeating a call in place neither overflows nor fades into subnormal numbers.
        Scalars { names: self.formula.scalars.clone(), is_beta_zero, timed_alpha: -1.0 }
    }

    /// The fewest bytes that one call must move.
    pub fn bytes(&self) -> f64 {
        let bytes = |operand: Operand| {
            let passes = f64::from(u8::from(operand.is_read()) + u8::from(operand.is_written));
            passes * operand.layout.lines as f64 * operand.layout.length as f64 * operand.element.unit_bytes() as f64
        };
        if self.points() == 0 { 0.0 } else { self.operands().into_iter().map(bytes).sum() }
    }

    /// One operation for each step that varies over the whole grid, and one for each term of a reduction.
    pub fn flops(&self) -> f64 {
        let mut varies: Vec<[bool; 2]> = Vec::new();
        let mut count = usize::from(self.formula.reduction().is_some());
        for node in &self.formula.nodes {
            let either = |steps: &[usize]| [0, 1].map(|axis| steps.iter().any(|&step| varies[step][axis]));
            let [down, across] = match *node {
                Node::Load(array) => self.formula.arrays[array].shape.steps().map(|step| step != 0),
                Node::Scalar(_) | Node::Constant(_) => [false; 2],
                Node::Unary(_, x) => either(&[x]),
                Node::Binary(_, x, y) => either(&[x, y]),
                Node::Select(condition, x, y) => either(&[condition, x, y]),
            };
            count +=
                usize::from(matches!(node, Node::Unary(..) | Node::Binary(..)) && across && (down || self.rows == 1));
            varies.push([down, across]);
        }
        count as f64 * self.rows as f64 * self.columns as f64
    }
}
