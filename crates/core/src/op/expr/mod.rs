//! A user's expression: `expr:ROWSxCOLUMNS,STATEMENT[,NAME=KIND...][,key=value...]`.

mod edge_cases;
mod parser;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use self::parser::Statement;
use super::formula::{Action, Array, ArrayShape, Formula, Fused, Lowered, Node, Over, Reduction, Store};
use super::keys::{alignment, check_align, check_sizes, order, write_keys};
use super::{Declaration, FULL_ALIGN, Fields, Order, ProblemError, parse_count};
use crate::{DType, Problem};

pub(crate) const DECLARATION: Declaration = Declaration {
    names: &["expr"],
    keys: &["expr"],
    parse: |_, text, start| parse(text, start).map(Problem::Expr),
    from_fields: Some(|_, fields| from_fields(fields).map(Problem::Expr)),
    draw: Some(|suite, turn, rng| Problem::Expr(edge_cases::draw(suite, turn, rng))),
    group: super::formula::GROUP,
};

/// As in algebra, these are scalars unless they are declared otherwise or the statement has no other input.
const SCALARS: [&str; 8] = ["a", "b", "c", "d", "alpha", "beta", "gamma", "eps"];

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Scalar,
    Row,
    Col,
    Array,
}

impl Kind {
    fn of(text: &str) -> Option<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "scalar" => Some(Self::Scalar),
            "row" => Some(Self::Row),
            "col" | "column" => Some(Self::Col),
            "array" => Some(Self::Array),
            _ => None,
        }
    }
}

/// An expression at one size. Its arrays are row-major and tight.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Expr {
    /// `None` if the arrays are vectors.
    rows: Option<usize>,
    columns: usize,
    dtype: DType,
    align: usize,
    /// The statement and the declarations that matter, without spaces.
    text: Arc<str>,
    formula: Arc<Formula>,
}

impl Expr {
    /// Reads a statement with its declarations. `rows` is `None` for vectors.
    pub fn new(text: &str, rows: Option<usize>, columns: usize, dtype: DType) -> Result<Self, ProblemError> {
        let mut fields = Fields::default();
        fields.insert("dtype", dtype.name())?;
        Self::read(text, 0, (rows, columns), &mut fields)
    }

    /// The expression as a formula. Rows that follow each other without a break become one long row.
    pub fn fused(&self) -> Fused {
        let (mut rows, mut columns, mut formula) = (self.rows.unwrap_or(1), self.columns, (*self.formula).clone());
        let is_whole = formula.reduction().is_none_or(|reduction| reduction.over == Over::All);
        if is_whole && formula.arrays.iter().all(|array| matches!(array.shape, ArrayShape::Full(_) | ArrayShape::ONE)) {
            (rows, columns) = (1, rows.saturating_mul(columns));
            for array in formula.arrays.iter_mut().filter(|array| array.shape != ArrayShape::ONE) {
                array.shape = ArrayShape::Row(1);
            }
        }
        Fused { rows, columns, dtype: self.dtype, align: self.align, formula }
    }

    /// Reads what follows the sizes, from byte `start` of the line.
    fn read(
        line: &str,
        start: usize,
        sizes: (Option<usize>, usize),
        fields: &mut Fields,
    ) -> Result<Self, ProblemError> {
        check_sizes([("m", sizes.0.unwrap_or(1)), ("n", sizes.1)])?;
        let (mut statement, mut declared) = (None, Vec::new());
        for part in parts(line, start) {
            let text = line[part.clone()].trim();
            let (name, value) = text.split_once('=').map_or(("", text), |(name, value)| (name.trim(), value));
            match Kind::of(value) {
                _ if text.is_empty() => {}
                _ if ["dtype", "align"].contains(&name.to_ascii_lowercase().as_str()) => fields.insert(name, value)?,
                Some(kind) if !name.is_empty() => declared.push((name, kind)),
                _ if statement.is_none() => statement = Some((parser::parse(line, part, sizes.0.is_none())?, text)),
                _ => {
                    let expected = "one statement, then only dtype, align, or NAME=scalar, row, col or array";
                    return Err(ProblemError::new("expr", text, expected));
                }
            }
        }
        let (statement, text) =
            statement.ok_or_else(|| ProblemError::new("expr", "", "a statement, such as y=a*x+b"))?;
        let (kinds, declarations) = kinds(&statement, &declared)?;
        let dtype = fields.take("dtype", str::parse)?.unwrap_or(DType::F32);
        let align = fields.take("align", alignment)?.unwrap_or(FULL_ALIGN);
        check_align(align, dtype)?;
        let text = (text.split_whitespace().collect::<String>() + &declarations).into();
        let formula = Arc::new(formula(statement, &kinds, sizes.1)?);
        Ok(Self { rows: sizes.0, columns: sizes.1, dtype, align, text, formula })
    }
}

impl Lowered for Expr {
    fn op(&self) -> &'static str {
        "expr"
    }

    fn canonical_problem(&self) -> Problem {
        Problem::Expr(self.clone())
    }

    fn dtype(&self) -> DType {
        self.dtype
    }

    fn lower(&self) -> Fused {
        self.fused()
    }
}

/// Reads a problem string, whose sizes start at byte `start`.
fn parse(line: &str, start: usize) -> Result<Expr, ProblemError> {
    let sizes = line[start..].split(',').next().unwrap_or_default();
    let names: &[&str] = if sizes.contains(['x', 'X', '×']) { &["m", "n"] } else { &["n"] };
    let mut fields = Fields::from_text(sizes, names)?;
    let rows = if names.len() == 2 { Some(fields.size("m")?) } else { None };
    Expr::read(line, start + sizes.len(), (rows, fields.size("n")?), &mut fields)
}

/// Reads a row of a table, whose statement is the field `expr`.
fn from_fields(fields: &mut Fields) -> Result<Expr, ProblemError> {
    let sizes = match (fields.take("m", parse_count)?, fields.take("n", parse_count)?) {
        (Some(length), None) => (None, length),
        (rows, columns) => (rows, columns.ok_or_else(|| ProblemError::new("n", "", "the number of columns"))?),
    };
    let text = fields.take("expr", |text| Ok(text.to_owned()))?.unwrap_or_default();
    // `drop_defaults` would take any order, and an expression has only one.
    fields.take("order", |text| if order(text)? == Order::Row { Ok(()) } else { Err("row") })?;
    fields.drop_defaults();
    Expr::read(&text, 0, sizes, fields)
}

/// The pieces of a line between the commas that are outside all brackets.
fn parts(line: &str, start: usize) -> Vec<Range<usize>> {
    let (mut parts, mut from, mut depth) = (Vec::new(), start, 0usize);
    for (index, byte) in line.bytes().enumerate().skip(start) {
        match byte {
            b'(' => depth += 1,
            b')' => depth = depth.saturating_sub(1),
            b',' if depth == 0 => parts.push(std::mem::replace(&mut from, index + 1)..index),
            _ => {}
        }
    }
    parts.push(from..line.len());
    parts
}

/// Each name's kind, and the printed declarations of those that differ from the convention.
fn kinds(statement: &Statement, declared: &[(&str, Kind)]) -> Result<(Vec<Kind>, String), ProblemError> {
    let names = &statement.names;
    for (index, &(name, kind)) in declared.iter().enumerate() {
        let is_input = names[1..].iter().any(|known| known == name) || (names[0] == name && kind == Kind::Array);
        if !is_input || declared[..index].iter().any(|(earlier, _)| *earlier == name) {
            return Err(ProblemError::new(
                "expr",
                name,
                "each declaration once, and of a name that the statement reads",
            ));
        }
    }
    let is_lettered = |index: usize| index > 0 && SCALARS.contains(&names[index].as_str());
    let has_array = statement.nodes.iter().any(|node| matches!(*node, Node::Load(index) if !is_lettered(index)));
    let mut text = String::new();
    let kinds = names.iter().enumerate().map(|(index, name)| {
        let usual = if has_array && is_lettered(index) { Kind::Scalar } else { Kind::Array };
        let kind = declared.iter().find(|(known, _)| known == name).map_or(usual, |&(_, kind)| kind);
        if kind != usual {
            text += &format!(",{name}={}", format!("{kind:?}").to_lowercase());
        }
        kind
    });
    Ok((kinds.collect(), text))
}

/// Sorts the names into arrays and scalars. The result is array 0.
fn formula(statement: Statement, kinds: &[Kind], columns: usize) -> Result<Formula, ProblemError> {
    let (mut arrays, mut scalars, mut leaves) = (Vec::new(), Vec::new(), Vec::new());
    for (name, kind) in statement.names.into_iter().zip(kinds) {
        let shape = match kind {
            Kind::Scalar => {
                leaves.push(Node::Scalar(scalars.len()));
                scalars.push(name);
                continue;
            }
            Kind::Row => ArrayShape::Row(1),
            Kind::Col => ArrayShape::Column(1),
            Kind::Array => ArrayShape::Full(columns),
        };
        leaves.push(Node::Load(arrays.len()));
        arrays.push(Array { name, shape });
    }
    let action = match statement.reduction {
        None => Action::Store(vec![Store { array: 0, node: statement.value }]),
        Some(_) if statement.nodes.contains(&Node::Load(0)) => {
            return Err(ProblemError::new(
                "expr",
                &arrays[0].name,
                "a name for a reduction's result that it does not read",
            ));
        }
        Some((reducer, over)) => {
            arrays[0].shape = match over {
                Over::All => ArrayShape::ONE,
                Over::Rows => ArrayShape::Row(1),
                Over::Columns => ArrayShape::Column(1),
            };
            Action::Reduce(Reduction {
                reducer,
                over,
                term: statement.value,
                result: 0,
                has_alpha: false,
                has_beta: false,
            })
        }
    };
    let resolve = |node| if let Node::Load(name) = node { leaves[name] } else { node };
    Ok(Formula { arrays, scalars, nodes: statement.nodes.into_iter().map(resolve).collect(), action })
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.rows.map_or_else(String::new, |rows| format!("{rows}x"));
        write!(f, "expr:{rows}{},{}", self.columns, self.text)?;
        let dtype: (_, &dyn fmt::Display, _) = ("dtype", &self.dtype, self.dtype != DType::F32);
        write_keys(f, &[dtype, ("align", &self.align, self.align != FULL_ALIGN)])
    }
}
