//! MACE models: a `NetDef`, or a `MultiNetDef` of several. The converter has already worked out every shape.

mod operators;
mod proto;

use proto::{Net, Operator};

use super::model::{Builder, modules_in, row};
use super::wire::{Field, fields, leading_fields};
use crate::tensor::Operand;
use crate::{Error, Format, Node, Profile, Tensor, Text};

/// There is no magic number. A net starts with an op, which has an output and a type.
pub(super) fn resembles(head: &[u8]) -> bool {
    let is_op = |op: &[u8]| {
        let fits = |field: &(u64, Field<'_>)| {
            matches!(field, (1..=4 | 6 | 7 | 9, Field::Bytes(_)) | (5, Field::Varint(_)) | (8 | 10 | 100.., _))
        };
        let has = |wanted| leading_fields(op).any(|(number, _)| number == wanted);
        leading_fields(op).all(|field| fits(&field)) && has(2) && has(4) && (has(6) || has(7))
    };
    let is_net = |net: &[u8]| matches!(leading_fields(net).next(), Some((1, Field::Bytes(op))) if is_op(op));
    let first_net = leading_fields(head).find(|field| !matches!(field, (1, Field::Varint(_)) | (2, Field::Bytes(_))));
    is_net(head) || matches!(first_net, Some((3, Field::Bytes(net))) if is_net(net))
}

pub(super) fn read(bytes: &[u8]) -> Result<Profile, Error> {
    let mut builder = Builder::default();
    let mut nets = Vec::new();
    if matches!(fields(bytes).next(), Some(Ok((1, Field::Bytes(_))))) {
        nets.push(Net::decode(bytes)?);
        builder.graph.name = nets[0].name.to_string();
    } else {
        for field in fields(bytes) {
            match field? {
                (2, field) => builder.graph.name = field.text()?.into_owned(),
                (3, field) => nets.push(Net::decode(field.bytes()?)?),
                _ => {}
            }
        }
    }
    nets.sort_by_key(|net| net.infer_order);
    builder.graph.properties.push(("nets".to_owned(), nets.len().to_string()));
    let several = nets.len() > 1;
    for (position, net) in nets.iter().enumerate() {
        let name: Text = if net.name.is_empty() { format!("net{position}").into() } else { net.name.clone() };
        add_net(&mut builder, net, several.then_some(&name));
    }
    Ok(builder.finish(Format::Mace, Vec::new()))
}

fn add_net(builder: &mut Builder, net: &Net, name: Option<&Text>) {
    for weight in &net.weights {
        builder.define(weight.clone());
    }
    for input in &net.inputs {
        // What an earlier net gave to this one is not the caller's concern.
        if let Some(passed) = builder.find(&input.name) {
            builder.graph.outputs.retain(|&output| output != passed);
        } else {
            let tensor = builder.define(input.clone());
            builder.graph.inputs.push(tensor);
        }
    }
    for operator in &net.operators {
        add_operator(builder, net, operator, name);
    }
    for output in &net.outputs {
        let tensor = builder.tensor(&output.name);
        let known = &mut builder.graph.tensors[tensor];
        known.shape = known.shape.take().or_else(|| output.shape.clone());
        builder.graph.outputs.push(tensor);
    }
}

fn add_operator(builder: &mut Builder, net: &Net, operator: &Operator, net_name: Option<&Text>) {
    let inputs: Vec<usize> = operator.inputs.iter().map(|name| builder.tensor(name)).collect();
    // The runtime converts a model's inputs to the type that its ops compute in.
    let computes_in = operator.element().or(net.element);
    let operand = |tensor: &Tensor| {
        let element = if tensor.element.is_none_or(crate::Element::is_float) {
            computes_in.filter(|of| of.is_float())
        } else {
            None
        };
        Some(Operand::new(tensor.shape.clone()?, element.or(tensor.element)))
    };
    let outputs = operator.output_tensors(computes_in);
    let operands = operators::Operands {
        inputs: inputs.iter().map(|&input| operand(&builder.graph.tensors[input])).collect(),
        outputs: outputs.iter().map(operand).collect(),
    };
    let (family, op) = operators::translate(operator, net, &operands);
    let name =
        if operator.name.is_empty() { operator.outputs.first().unwrap_or(&operator.name) } else { &operator.name };
    let node = Node {
        name: name.clone(),
        op: operator.kind.clone(),
        domain: "mace".into(),
        family,
        module: net_name.cloned().into_iter().chain(modules_in(name)).collect(),
        attributes: operator.arguments.clone(),
        inputs,
        ..Node::default()
    };
    let row = row(&node, op);
    builder.add_node(node, outputs, vec![row]);
}
