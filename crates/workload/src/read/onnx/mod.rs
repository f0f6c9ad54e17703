//! ONNX models. The weights are never read, so external data need exist only if shapes are in it.
//!
//! Symbolic sizes are bound first, and shapes are then worked out as plain numbers, node by node. The values of small
//! tensors are carried along, since exporters compute shapes with ordinary nodes.

mod arithmetic;
mod control;
mod dims;
mod external;
mod fact;
mod images;
mod layout;
mod modules;
mod open_sizes;
mod operators;
mod order;
mod products;
mod proto;
mod quantized;
mod run;
mod site;
mod tensor_proto;

use std::path::Path;

use dims::{Dims, Unbound};
use external::ExternalData;
use fact::Fact;
use proto::{ModelProto, NodeProto};
use run::{Runner, Scope};

use super::Options;
use super::model::Builder;
use super::source::HEAD_BYTES;
use super::wire::{Field, leading_fields};
use crate::{Attribute, Error, Format, Profile, Quantisation, Role, Text};

/// A model starts with its IR version. Its graph or an opset follows, unless a long description fills the first bytes.
pub(super) fn resembles(head: &[u8]) -> bool {
    let mut fields = leading_fields(head);
    let is_description = |field: &(u64, Field<'_>)| match field {
        (2..=4 | 6 | 14, Field::Bytes(text)) => text.len() < head.len() / 2 || head.len() < HEAD_BYTES,
        field => matches!(field, (5, Field::Varint(_))),
    };
    matches!(fields.next(), Some((1, Field::Varint(1..=99))))
        && matches!(fields.find(|field| !is_description(field)), Some((2..=4 | 6..=8 | 14 | 25, Field::Bytes(_))))
}

/// `path` is the model's file, unless it comes from a pipe.
pub(super) fn read(bytes: &[u8], path: Option<&Path>, options: &Options) -> Result<Profile, Error> {
    let external = ExternalData::beside(path);
    let model = ModelProto::decode(bytes, &external)?;
    let graph =
        model.graph.as_ref().ok_or_else(|| Error::Damaged("the model has no graph; it may be truncated".to_owned()))?;
    let mut builder = Builder::default();
    let mut scope = Scope::of(graph, None);
    for (name, fact) in &graph.initializers {
        builder.define(fact.tensor(name, Role::Weight));
    }
    // Old files list their weights among the inputs as well.
    let inputs: Vec<_> = graph.inputs.iter().filter(|input| builder.find(&input.name).is_none()).collect();
    let declared: Vec<_> = graph.value_info.iter().chain(&graph.outputs).collect();
    let (dims, assumed) = Dims::bind(&inputs, &declared, &options.dims);
    for input in inputs {
        let fact = dims.input(input);
        let tensor = builder.define(fact.tensor(&input.name, Role::Input));
        builder.graph.inputs.push(tensor);
        scope.set(&input.name, fact);
    }

    let mut runner = Runner::new(&model, dims);
    for proto in &graph.nodes {
        let mut rows = Vec::new();
        let mut node = runner.run(proto, &mut scope, None, &mut rows)?;
        let captured = proto.captured().into_iter().filter_map(|name| builder.find(name)).collect::<Vec<_>>();
        node.inputs = proto
            .inputs
            .iter()
            .filter(|name| !name.is_empty())
            .map(|name| builder.tensor(name))
            .chain(captured)
            .collect();
        node.attributes = (proto.attributes.iter())
            .map(|(name, value)| Attribute { name: name.to_string(), value: value.shown() })
            .collect();
        let outputs = proto.outputs.iter().filter(|name| !name.is_empty());
        // Exporters keep one of several equal weights, and give it the others' names through an Identity.
        let renames_weight = &*proto.op == "Identity"
            && node.inputs.first().is_some_and(|&input| builder.graph.tensors[input].role == Role::Weight);
        let role = if renames_weight { Role::Weight } else { Role::Activation };
        let outputs = outputs.map(|name| scope.get(name).unwrap_or(&Fact::UNKNOWN).tensor(name, role));
        builder.add_node(node, outputs.collect(), rows);
        for (name, quantisation) in quantised(proto, &scope) {
            let tensor = builder.tensor(name);
            builder.graph.tensors[tensor].quantisation = Some(quantisation);
        }
    }
    builder.graph.outputs = graph.outputs.iter().map(|output| builder.tensor(&output.name)).collect();
    builder.graph.name = graph.name.to_string();
    builder.graph.properties.clone_from(&model.properties);
    builder.graph.dims.clone_from(&runner.dims.named);
    let mut warnings: Vec<_> = assumed.into_iter().chain(runner.dims.unused()).collect();
    warnings.extend(runner.assumptions.iter().map(|(assumption, nodes)| assumption.warning(&Vec::from_iter(nodes))));
    let used = graph.nodes.iter().flat_map(|node| &node.inputs);
    let mut shapeless = used.filter(|name| scope.get(name).is_some_and(|fact| fact.shape.is_none()));
    let declared = shapeless.find_map(|name| runner.dims.unbound(scope.declaration(name)?));
    let mut profile = builder.finish(Format::Onnx, warnings);
    if let (Some(graph), true) = (&mut profile.graph, profile.rows.iter().any(|row| row.work.is_none())) {
        let unbound = runner.dims.first_open.or(declared);
        profile.warnings.extend(external.warning().into_iter().chain(unbound.as_ref().map(Unbound::advice)));
        graph.open_dims = unbound.map(|unbound| unbound.names).unwrap_or_default();
    }
    Ok(profile)
}

/// ONNX keeps a tensor's scale and zero point with the nodes that use it.
fn quantised<'a>(node: &'a NodeProto, scope: &Scope<'_>) -> Vec<(&'a Text, Quantisation)> {
    let (input, output) = (|position: usize| node.inputs.get(position), node.outputs.first());
    let scales = match &*node.op {
        "QuantizeLinear" => vec![(output, 1)],
        "DequantizeLinear" => vec![(input(0), 1)],
        "QLinearConv" | "QLinearMatMul" | "QLinearAdd" | "QLinearMul" => {
            vec![(input(0), 1), (input(3), 4), (output, 6)]
        }
        _ => Vec::new(),
    };
    let scalar = |position: usize| scope.get(input(position)?)?.scalar();
    let is_given = |position: usize| input(position).is_some_and(|name| !name.is_empty());
    let quantisation = |scale: usize| Quantisation {
        scale: scalar(scale),
        zero_point: if is_given(scale + 1) { scalar(scale + 1).map(|zero| zero as i64) } else { Some(0) },
        ..Quantisation::default()
    };
    scales
        .into_iter()
        .filter_map(|(name, scale)| Some((name.filter(|name| !name.is_empty())?, quantisation(scale))))
        .collect()
}
