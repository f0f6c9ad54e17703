//! What the ranges around a point of the program say about it: layer, source lines, direction and sequence numbers.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::nest::Nest;
use super::{Charge, Role};
use crate::torch::{Clues, Context};
use crate::{Direction, Family, Row, Text};

/// Describes and costs the calls of one trace. Equal layers, stacks and costs are made once and shared.
pub(super) struct Scopes<'a> {
    nest: &'a Nest,
    /// By the signatures of the ranges that they are made of.
    paths: HashMap<Vec<u32>, Arc<[Text]>>,
    charges: HashMap<ChargeKey, Rc<Charge>>,
    families: HashMap<u32, Family>,
}

#[derive(PartialEq, Eq, Hash)]
struct ChargeKey {
    /// The signatures of the call, its caller, its backward node and its module's description.
    signatures: [Option<u32>; 4],
    backward: Option<u32>,
    clues: Clues,
}

impl<'a> Scopes<'a> {
    pub fn new(nest: &'a Nest) -> Self {
        Self { nest, paths: HashMap::default(), charges: HashMap::default(), families: HashMap::default() }
    }

    /// The backward node around a range.
    pub fn node(&self, site: u32) -> Option<u32> {
        let mut nodes = self.nest.outwards(site).filter(|&span| self.nest.role(span) == Role::Autograd);
        let innermost = nodes.next()?;
        [innermost].into_iter().chain(nodes).find(|&node| self.nest.span(node).seq.is_some()).or(Some(innermost))
    }

    /// A row with all that the ranges around `site` tell.
    pub fn row(&mut self, site: u32) -> Row {
        let nest = self.nest;
        let node = self.node(site);
        let forward = node.and_then(|node| nest.forward_of(node));
        // Checkpointing runs modules again within the backward pass, and those name themselves.
        let recomputed =
            nest.outwards(site).take_while(|&span| Some(span) != node).any(|span| nest.role(span) == Role::Layer);
        let source = forward.filter(|_| !recomputed).unwrap_or(site);
        let mut numbers: Vec<i64> = nest.outwards(site).filter_map(|span| nest.span(span).seq).map(i64::from).collect();
        let own = node.map_or(numbers.first().copied(), |node| nest.span(node).seq.map(i64::from));
        numbers.retain(|&number| Some(number) != own);
        numbers.sort_unstable();
        numbers.dedup();
        Row {
            direction: if node.is_some() { Direction::Backward } else { Direction::Forward },
            forward_op: forward.map(|op| nest.signature(op).call.op.clone()),
            layer: self.layer(source),
            stack: self.stack(source),
            seq: own.into_iter().collect(),
            alt_seq: numbers.into(),
            ..Row::default()
        }
    }

    /// The modules; outside any, the ranges that the user named.
    fn layer(&mut self, site: u32) -> Arc<[Text]> {
        let nest = self.nest;
        let of_role = |role| nest.outwards(site).filter(|&span| nest.role(span) == role).collect::<Vec<_>>();
        let spans =
            Some(of_role(Role::Layer)).filter(|layers| !layers.is_empty()).unwrap_or_else(|| of_role(Role::Annotation));
        self.path(&spans, |span| std::slice::from_ref(&nest.signature(span).call.op))
    }

    fn stack(&mut self, site: u32) -> Arc<[Text]> {
        let nest = self.nest;
        let mut spans: Vec<u32> = nest.outwards(site).filter(|&span| !nest.signature(span).frames.is_empty()).collect();
        if let Some(&whole) = spans.iter().find(|&&span| nest.role(span) != Role::Frame) {
            spans = vec![whole];
        }
        self.path(&spans, |span| &nest.signature(span).frames)
    }

    fn path(&mut self, innermost_first: &[u32], names: impl Fn(u32) -> &'a [Text]) -> Arc<[Text]> {
        let key = innermost_first.iter().map(|&span| self.nest.span(span).signature).collect();
        let build = || innermost_first.iter().rev().flat_map(|&span| names(span)).cloned().collect();
        Arc::clone(self.paths.entry(key).or_insert_with(build))
    }

    pub fn family(&mut self, op: u32) -> Family {
        let nest = self.nest;
        *self.families.entry(nest.span(op).signature).or_insert_with(|| nest.signature(op).call.family())
    }

    /// The cost of an op or marker; with `backward`, that of the gradient of its kernel at that position.
    pub fn charge(&mut self, span: u32, clues: Clues, backward: Option<u32>) -> Rc<Charge> {
        let nest = self.nest;
        let family = self.family(span);
        let is_whole = |&outer: &u32| nest.signature(outer).call.convolution_groups().is_some();
        let whole = (family == Family::Conv).then(|| nest.outwards(span).skip(1).find(is_whole)).flatten();
        let parent = whole.or_else(|| family.multiplies_matrices().then(|| nest.caller(span)).flatten());
        let gradient = (family == Family::Conv).then(|| nest.backward_of(span)).flatten();
        let description = (nest.role(span) == Role::Marker)
            .then(|| nest.outwards(span).find(|&outer| nest.role(outer) == Role::Description))
            .flatten();
        let signatures = [Some(span), parent, gradient, description].map(|span| Some(nest.span(span?).signature));
        let call_of = |span: u32| &nest.signature(span).call;
        let charge = self.charges.entry(ChargeKey { signatures, backward, clues }).or_insert_with(|| {
            let context = Context {
                backward: backward.is_some(),
                forward_sub: backward.unwrap_or(0),
                parent: parent.map(call_of),
                gradient: gradient.map(call_of),
                clues,
            };
            let mut call = call_of(span).clone();
            call.arguments.extend(description.into_iter().flat_map(|span| call_of(span).arguments.clone()));
            Rc::new(Charge::of(&call, &context))
        });
        Rc::clone(charge)
    }
}
