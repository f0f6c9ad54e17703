//! Branches and loops. Their bodies are worked through as they would run, a loop's once for each trip.

use super::fact::Fact;
use super::proto::{Attr, GraphProto};
use super::run::{Runner, Scope};
use super::site::Site;
use crate::tensor::axis_index;
use crate::text::counted;
use crate::{Element, Error, Node, Row, Text, printable};

/// Once bodies have had this many nodes and values in all, each loop stops after the trip that it is in.
const MAX_UNROLLED: usize = 200_000;

/// What was done about a node whose path could not be followed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Assumption {
    CostlierBranch,
    FirstTrips,
    CutShort,
}

impl Assumption {
    /// The warning about the nodes of these names, of which there is at least one.
    pub fn warning(self, nodes: &[&Text]) -> String {
        const ADVICE: &str = "if an input decides it, set that with --dim INPUT=VALUE";
        let (kind, what) = match self {
            Self::CostlierBranch => {
                ("If node", format!("the condition is unknown, so took the costlier branch; {ADVICE}"))
            }
            Self::FirstTrips => {
                ("loop", format!("the number of trips is unknown, so counted only the first; {ADVICE}"))
            }
            Self::CutShort => ("loop", "there are too many trips to follow, so counted only the first".to_owned()),
        };
        format!("in {}, such as `{}`, {what}", counted(nodes.len(), kind), printable(nodes[0]))
    }
}

/// An If, Loop or Scan node that is being run.
pub(super) struct Control<'c, 'a> {
    pub runner: &'c mut Runner<'a>,
    pub site: &'c Site<'c>,
    pub scope: &'c Scope<'c>,
    pub node: &'c Node,
}

/// What Loop and Scan have in common. The body gives the carried values, then those that are stacked over the trips.
struct Repetition<'r> {
    body: &'r GraphProto,
    carried: Vec<Fact>,
    /// The body's inputs, from the trip's number and the carried values.
    inputs: &'r dyn Fn(u64, &[Fact]) -> Vec<Fact>,
    /// Whether that trip takes place, if this is known.
    goes_on: &'r dyn Fn(u64, &[Fact]) -> Option<bool>,
    /// The axis along which each output is stacked; by default the first.
    stacking_axes: Vec<i64>,
}

/// What is known of a value that is either of these.
fn either(a: &Fact, b: &Fact) -> Fact {
    if a.shape == b.shape { a } else { &Fact::UNKNOWN }.typed(a.element)
}

impl<'c> Control<'c, '_> {
    /// The node's outputs, after its bodies' rows have been appended. `None` for a node of any other kind.
    pub fn run(mut self, rows: &mut Vec<Row>) -> Result<Option<Vec<Fact>>, Error> {
        match (self.site.op(), self.graph("body")) {
            ("If", _) => self.branch(rows).map(Some),
            ("Loop", Some(body)) if self.site.inputs.len() >= 2 => self.repeat_while(body, rows).map(Some),
            // In opset 8, Scan had an input that its body lacks, and a batch axis.
            ("Scan", Some(body)) if body.inputs.len() == self.site.inputs.len() => self.scan(body, rows).map(Some),
            _ => Ok(None),
        }
    }

    fn graph(&self, attribute: &str) -> Option<&'c GraphProto> {
        if let Attr::Graph(graph) = self.site.attribute(attribute)? { Some(graph) } else { None }
    }

    fn input(&self, position: usize) -> Fact {
        self.site.input(position).cloned().unwrap_or(Fact::UNKNOWN)
    }

    fn assume(&mut self, assumption: Assumption) {
        self.runner.assumptions.entry(assumption).or_default().insert(self.node.name.clone());
    }

    fn enter(&mut self, graph: &GraphProto, inputs: Vec<Fact>, rows: &mut Vec<Row>) -> Result<Vec<Fact>, Error> {
        let mut scope = Scope::of(graph, Some(self.scope));
        for (info, mut fact) in graph.inputs.iter().zip(inputs) {
            self.runner.complete(&mut fact, info);
            scope.set(&info.name, fact);
        }
        self.runner.body(graph, scope, self.node, rows)
    }

    fn take_branch(&mut self, condition: bool, rows: &mut Vec<Row>) -> Result<Vec<Fact>, Error> {
        let branch = self.graph(if condition { "then_branch" } else { "else_branch" });
        branch.map_or(Ok(Vec::new()), |branch| self.enter(branch, Vec::new(), rows))
    }

    fn branch(&mut self, rows: &mut Vec<Row>) -> Result<Vec<Fact>, Error> {
        if let Some(condition) = self.input(0).scalar() {
            return self.take_branch(condition != 0.0, rows);
        }
        self.assume(Assumption::CostlierBranch);
        let (mut then, mut otherwise) = (Vec::new(), Vec::new());
        let outputs = [self.take_branch(true, &mut then)?, self.take_branch(false, &mut otherwise)?];
        let flops = |rows: &[Row]| rows.iter().filter_map(|row| row.cost.flops).fold(0, u64::saturating_add);
        rows.append(if flops(&then) >= flops(&otherwise) { &mut then } else { &mut otherwise });
        Ok(outputs[0].iter().zip(&outputs[1]).map(|(a, b)| either(a, b)).collect())
    }

    /// Loop takes the most trips and a condition, either of which may be left out. The condition is carried too.
    fn repeat_while(&mut self, body: &GraphProto, rows: &mut Vec<Row>) -> Result<Vec<Fact>, Error> {
        let (most, condition) = (self.site.input(0), self.site.input(1));
        let goes_on = |trip: u64, carried: &[Fact]| {
            let is_within = most.map_or(Some(true), |most| Some((trip as f64) < most.scalar()?));
            let holds = condition.map_or(Some(true), |_| Some(carried[0].scalar()? != 0.0));
            if [is_within, holds].contains(&Some(false)) { Some(false) } else { is_within.and(holds) }
        };
        let inputs = |trip: u64, carried: &[Fact]| [&[Fact::number(Element::I64, trip as f64)], carried].concat();
        let first = condition.cloned().unwrap_or_else(|| Fact::number(Element::Bool, 1.0));
        let carried = [first].into_iter().chain((2..self.site.inputs.len()).map(|at| self.input(at))).collect();
        let repetition = Repetition { body, carried, inputs: &inputs, goes_on: &goes_on, stacking_axes: Vec::new() };
        Ok(self.repeat(repetition, rows)?.split_off(1))
    }

    /// Scan's last inputs are cut into one slice for each trip.
    fn scan(&mut self, body: &GraphProto, rows: &mut Vec<Row>) -> Result<Vec<Fact>, Error> {
        let mut carried: Vec<_> = (0..self.site.inputs.len()).map(|position| self.input(position)).collect();
        let scanned = self.site.size("num_scan_inputs").unwrap_or(1) as usize;
        let axes = self.site.ints("scan_input_axes").unwrap_or_default();
        let mut length = None;
        let mut cut = |(place, whole): (usize, &Fact)| {
            let mut shape = whole.shape.clone()?;
            length = Some(shape.remove(axis_index(*axes.get(place).unwrap_or(&0), shape.len())?));
            Some(whole.shaped(shape))
        };
        let slices: Vec<_> = (carried.split_off(carried.len().saturating_sub(scanned)).iter().enumerate())
            .map(|whole| cut(whole).unwrap_or(Fact::UNKNOWN))
            .collect();
        let repetition = Repetition {
            body,
            carried,
            inputs: &|_, carried| [carried, &slices].concat(),
            goes_on: &|trip, _| Some(trip < length?),
            stacking_axes: self.site.ints("scan_output_axes").unwrap_or_default(),
        };
        self.repeat(repetition, rows)
    }

    /// Runs the trips that are certain, and one if none is.
    fn repeat(&mut self, repetition: Repetition<'_>, rows: &mut Vec<Row>) -> Result<Vec<Fact>, Error> {
        let Repetition { body, mut carried, inputs, goes_on, stacking_axes } = repetition;
        let (mut before, mut slices, mut trips) = (carried.clone(), Vec::new(), 0);
        let mut assumption = None;
        loop {
            match goes_on(trips, &carried) {
                Some(false) => break,
                None => assumption = Some(Assumption::FirstTrips),
                Some(true) if trips > 0 && self.runner.unrolled > MAX_UNROLLED => {
                    assumption = assumption.or(Some(Assumption::CutShort));
                }
                Some(true) => {}
            }
            if trips > 0 && assumption.is_some() {
                break;
            }
            let mut outputs = self.enter(body, inputs(trips, &carried), rows)?;
            outputs.resize(outputs.len().max(carried.len()), Fact::UNKNOWN);
            slices = outputs.split_off(carried.len());
            before = std::mem::replace(&mut carried, outputs);
            trips += 1;
        }
        if let Some(assumption) = assumption {
            self.assume(assumption);
            let stacked = slices.iter().map(|slice| Fact::UNKNOWN.typed(slice.element));
            return Ok(carried.iter().zip(&before).map(|(a, b)| either(a, b)).chain(stacked).collect());
        }
        let stack = |(place, slice): (usize, &Fact)| {
            let shape = slice.shape.as_deref()?;
            let (outer, inner) = shape.split_at(axis_index(*stacking_axes.get(place).unwrap_or(&0), shape.len() + 1)?);
            Some(slice.shaped([outer, &[trips], inner].concat()))
        };
        carried.extend(slices.iter().enumerate().map(|slice| stack(slice).unwrap_or(Fact::UNKNOWN)));
        Ok(carried)
    }
}
