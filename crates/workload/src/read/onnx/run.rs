//! Works through nodes, and into the functions that they call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::control::{Assumption, Control};
use super::dims::Dims;
use super::fact::Fact;
use super::operators::Operator;
use super::proto::{Attr, FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfo};
use super::quantized::{self, Stored};
use super::site::Site;
use super::{images, open_sizes};
use crate::error::MAX_NESTING;
use crate::op::Streaming;
use crate::read::model::row;
use crate::{Element, Error, Family, Node, Row, Text};

/// Functions that call functions can describe any number of nodes in a few bytes.
const MAX_INNER_NODES: usize = 1_000_000;

/// The values of one graph or function body.
pub(super) struct Scope<'a> {
    facts: HashMap<Text, Fact>,
    declared: HashMap<&'a str, &'a ValueInfo>,
    /// The function's optional inputs that its caller left out.
    omitted: &'a [&'a Text],
    outer: Option<&'a Scope<'a>>,
    bound: &'a [(Text, Attr)],
}

impl<'a> Scope<'a> {
    pub fn of(graph: &'a GraphProto, outer: Option<&'a Scope<'a>>) -> Self {
        let declared = graph.value_info.iter().chain(&graph.outputs);
        Self {
            facts: graph.initializers.iter().cloned().collect(),
            declared: declared
                .filter(|info| info.element.is_some() || info.shape.is_some())
                .map(|info| (&*info.name, info))
                .collect(),
            omitted: outer.map_or(&[], |outer| outer.omitted),
            outer,
            bound: outer.map_or(&[], |outer| outer.bound),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Fact> {
        self.facts.get(name).or_else(|| self.outer?.get(name))
    }

    pub fn set(&mut self, name: &Text, fact: Fact) {
        self.facts.insert(name.clone(), fact);
    }

    /// What the file says of a value of this graph.
    pub fn declaration(&self, name: &str) -> Option<&'a ValueInfo> {
        self.declared.get(name).copied()
    }

    fn site<'s>(&'s self, node: &'s NodeProto, padded_channels: Option<u64>) -> Site<'s> {
        const UNKNOWN: &Fact = &Fact::UNKNOWN;
        let is_given = |name: &Text| !name.is_empty() && !self.omitted.contains(&name);
        let inputs = node.inputs.iter().map(|name| is_given(name).then(|| self.get(name).unwrap_or(UNKNOWN)));
        Site { node, inputs: inputs.collect(), bound: self.bound, padded_channels }
    }
}

pub(super) struct Runner<'a> {
    functions: HashMap<[&'a str; 3], &'a FunctionProto>,
    pub dims: Dims,
    padded_channels: HashMap<&'a str, u64>,
    /// The main graph's values that products widen as they read them.
    fused: HashSet<&'a str>,
    depth: usize,
    inner_nodes: usize,
    /// The sizes of all the bodies that were run.
    pub unrolled: usize,
    /// The names of the nodes that each was made for.
    pub assumptions: BTreeMap<Assumption, BTreeSet<Text>>,
}

impl<'a> Runner<'a> {
    pub fn new(model: &'a ModelProto, dims: Dims) -> Self {
        let functions =
            model.functions.iter().map(|function| ([&*function.domain, &function.name, &function.overload], function));
        Self {
            functions: functions.collect(),
            dims,
            padded_channels: model.graph.as_ref().map(images::padded_channels).unwrap_or_default(),
            fused: model.graph.as_ref().map(quantized::fused_values).unwrap_or_default(),
            depth: 0,
            inner_nodes: 0,
            unrolled: 0,
            assumptions: BTreeMap::new(),
        }
    }

    /// Defines a node's outputs in the scope, and appends its rows. `caller` is the node whose body it is in.
    pub fn run(
        &mut self,
        proto: &NodeProto,
        scope: &mut Scope<'_>,
        caller: Option<&Node>,
        rows: &mut Vec<Row>,
    ) -> Result<Node, Error> {
        let site = scope.site(proto, proto.outputs.first().and_then(|name| self.padded_channels.get(&**name).copied()));
        let function = self.functions.get(&[&*proto.domain, &proto.op, &proto.overload]).copied();
        let operator = Operator::of(&site).filter(|_| function.is_none());
        let mut node = Node {
            name: if proto.name.is_empty() { proto.outputs.first().unwrap_or(&proto.name) } else { &proto.name }
                .clone(),
            op: proto.op.clone(),
            domain: if proto.domain.is_empty() { "ai.onnx".into() } else { proto.domain.clone() },
            family: operator.map_or(Family::Unknown, Operator::family),
            module: match caller {
                Some(caller) if function.is_some() || proto.module.as_ref().is_none_or(Vec::is_empty) => {
                    Arc::clone(&caller.module)
                }
                _ => proto.module.as_deref().unwrap_or_default().into(),
            },
            ..Node::default()
        };

        let own_row = rows.len();
        rows.push(Row::default());
        let of_body = match function {
            Some(function) => Some(self.call(function, &site, &node, rows)?),
            None => Control { runner: self, site: &site, scope, node: &node }.run(rows)?,
        };
        let has_body = of_body.is_some();
        let mut outputs = of_body.or_else(|| operator?.outputs(&site)).unwrap_or_default();
        outputs.resize(proto.outputs.len(), Fact::UNKNOWN);
        for (name, fact) in proto.outputs.iter().zip(&mut outputs) {
            if let Some(info) = scope.declaration(name) {
                self.complete(fact, info);
            }
        }
        if let (Some(name), Some(fact @ Fact { shape: None, .. })) = (proto.outputs.first(), outputs.first_mut())
            && let Some(open) = open_sizes::first_output(&site)
            && scope
                .declaration(name)
                .and_then(|info| info.shape.as_ref())
                .is_none_or(|it| it.len() == open.sizes.len())
        {
            *fact = self.dims.close(name, scope.declaration(name), open);
            if let (Some(sizes), [_, indices]) = (outputs[0].shape.clone(), &mut outputs[..])
                && &*proto.op == "TopK"
            {
                *indices = Fact::new(Some(Element::I64), sizes);
            }
        }
        if caller.is_none() && proto.outputs.first().is_some_and(|name| self.fused.contains(&**name)) {
            outputs[0].stored = Stored::of(&site);
        }
        let mut ops = if has_body || outputs.first().is_some_and(|output| output.stored.is_some()) {
            // Its cost is in the rows that follow.
            node.family = Family::View;
            vec![Streaming::view(&[]).into()]
        } else {
            operator.map(|operator| operator.ops(&site, &outputs)).unwrap_or_default()
        }
        .into_iter();
        rows[own_row] = row(&node, ops.next());
        rows.extend(ops.map(|op| row(&node, Some(op))));
        for (name, fact) in proto.outputs.iter().zip(outputs).filter(|(name, _)| !name.is_empty()) {
            scope.set(name, fact);
        }
        Ok(node)
    }

    /// What could not be worked out is taken from the file's declaration.
    pub fn complete(&mut self, fact: &mut Fact, info: &ValueInfo) {
        match &fact.shape {
            Some(shape) => self.dims.learn(info, shape),
            None => fact.shape = self.dims.declared(info).shape,
        }
        fact.element = fact.element.or(info.element);
    }

    fn call(
        &mut self,
        function: &FunctionProto,
        site: &Site<'_>,
        caller: &Node,
        rows: &mut Vec<Row>,
    ) -> Result<Vec<Fact>, Error> {
        let given =
            site.node.attributes.iter().filter_map(|(name, _)| Some((name.clone(), site.attribute(name)?.clone())));
        let bound: Vec<_> = given.chain(function.defaults.iter().cloned()).collect();
        let formal = function.body.inputs.iter().enumerate();
        let omitted: Vec<_> =
            formal.filter(|(position, _)| site.input(*position).is_none()).map(|(_, input)| &input.name).collect();
        let mut scope = Scope { bound: &bound, omitted: &omitted, ..Scope::of(&function.body, None) };
        for (input, fact) in function.body.inputs.iter().zip(&site.inputs) {
            scope.facts.extend(fact.map(|fact| (input.name.clone(), fact.clone())));
        }
        self.body(&function.body, scope, caller, rows)
    }

    /// Runs the nodes of a function, a branch or one trip of a loop, and gives its outputs.
    pub fn body(
        &mut self,
        graph: &GraphProto,
        mut scope: Scope<'_>,
        caller: &Node,
        rows: &mut Vec<Row>,
    ) -> Result<Vec<Fact>, Error> {
        self.depth += 1;
        self.unrolled += 1 + graph.size();
        self.inner_nodes += graph.nodes.len();
        if self.depth > MAX_NESTING {
            return Err(Error::too_deep());
        }
        if self.inner_nodes > MAX_INNER_NODES {
            return Err(Error::Limit(format!(
                "the model's functions expand to more than the limit of {MAX_INNER_NODES} nodes"
            )));
        }
        for node in &graph.nodes {
            self.run(node, &mut scope, Some(caller), rows)?;
        }
        self.depth -= 1;
        Ok(graph.outputs.iter().map(|output| scope.get(&output.name).cloned().unwrap_or(Fact::UNKNOWN)).collect())
    }
}
