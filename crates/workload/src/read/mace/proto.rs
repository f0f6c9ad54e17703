//! The messages of `mace.proto`.

use crate::read::wire::{Field, Malformed, fields};
use crate::tensor::volume;
use crate::{Attribute, AttributeValue, Element, Quantisation, Role, Tensor, Text};

#[derive(Default)]
pub(super) struct Net {
    pub name: Text,
    pub infer_order: i64,
    pub element: Option<Element>,
    pub arguments: Vec<Attribute>,
    pub operators: Vec<Operator>,
    pub weights: Vec<Tensor>,
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
}

#[derive(Default)]
pub(super) struct Operator {
    pub name: Text,
    pub kind: Text,
    pub inputs: Vec<Text>,
    pub outputs: Vec<Text>,
    pub arguments: Vec<Attribute>,
    shapes: Vec<Option<Vec<u64>>>,
    elements: Vec<Option<Element>>,
    quantisations: Vec<Quantisation>,
}

fn element(code: i64) -> Option<Element> {
    Some(match code {
        1 => Element::F32,
        2 => Element::U8,
        3 | 5 => Element::F16,
        4 => Element::I32,
        6 => Element::Bf16,
        7 => Element::I16,
        8 => Element::I8,
        9 => Element::U16,
        10 => Element::U32,
        11 => Element::Bool,
        _ => return None,
    })
}

pub(super) fn argument<'a>(arguments: &'a [Attribute], name: &str) -> Option<&'a AttributeValue> {
    arguments.iter().find(|argument| argument.name == name).map(|argument| &argument.value)
}

pub(super) fn integer(arguments: &[Attribute], name: &str) -> Option<i64> {
    if let AttributeValue::Int(value) = argument(arguments, name)? { Some(*value) } else { None }
}

/// The sizes in one of a message's fields.
fn shape(message: Field<'_>, number: u64) -> Result<Option<Vec<u64>>, Malformed> {
    let mut sizes = Vec::new();
    for field in message.message()? {
        if let Some((_, field)) = Some(field?).filter(|field| field.0 == number) {
            sizes.extend(field.integers()?);
        }
    }
    Ok(sizes.into_iter().map(|size| size.try_into().ok()).collect())
}

/// Scale, zero point, minimum and maximum, in the fields from `first` to `last`.
fn quantisation(message: Field<'_>, first: u64, last: u64) -> Result<Quantisation, Malformed> {
    let mut quantisation = Quantisation::default();
    for field in message.message()? {
        let (number, field) = field?;
        match number.checked_sub(first).filter(|_| number <= last) {
            Some(0) => quantisation.scale = Some(field.float()?),
            Some(1) => quantisation.zero_point = Some(field.integer()?),
            Some(2) => quantisation.min = Some(field.float()?),
            Some(3) => quantisation.max = Some(field.float()?),
            _ => {}
        }
    }
    Ok(quantisation)
}

fn if_any(quantisation: Quantisation) -> Option<Quantisation> {
    Some(quantisation).filter(|quantisation| *quantisation != Quantisation::default())
}

impl Net {
    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut net = Self { element: Some(Element::F32), ..Self::default() };
        for field in fields(bytes) {
            match field? {
                (1, field) => net.operators.push(Operator::decode(field)?),
                (2, field) => net.arguments.push(decode_argument(field)?),
                (3, field) => net.weights.push(decode_weight(field)?),
                (4, field) => net.element = element(field.integer()?),
                (5, field) => net.name = field.text()?.into(),
                (8, field) => net.infer_order = field.integer()?,
                (100, field) => net.inputs.push(decode_port(field)?),
                (101, field) => net.outputs.push(decode_port(field)?),
                _ => {}
            }
        }
        Ok(net)
    }
}

impl Operator {
    fn decode(message: Field<'_>) -> Result<Self, Malformed> {
        let mut operator = Self::default();
        for field in message.message()? {
            match field? {
                (1, field) => operator.inputs.push(field.text()?.into()),
                (2, field) => operator.outputs.push(field.text()?.into()),
                (3, field) => operator.name = field.text()?.into(),
                (4, field) => operator.kind = field.text()?.into(),
                (6, field) => operator.arguments.push(decode_argument(field)?),
                (7, field) => operator.shapes.push(shape(field, 1)?),
                (8, field) => operator.elements.extend(field.integers()?.into_iter().map(element)),
                (9, field) => operator.quantisations.push(quantisation(field, 1, 4)?),
                _ => {}
            }
        }
        Ok(operator)
    }

    /// The type that it computes in.
    pub fn element(&self) -> Option<Element> {
        integer(&self.arguments, "T").and_then(element)
    }

    pub fn output_tensors(&self, default: Option<Element>) -> Vec<Tensor> {
        let tensor = |(position, name): (usize, &Text)| Tensor {
            name: name.clone(),
            element: self.elements.get(position).copied().flatten().or(default),
            shape: self.shapes.get(position).cloned().flatten(),
            quantisation: self.quantisations.get(position).copied().and_then(if_any),
            ..Tensor::default()
        };
        self.outputs.iter().enumerate().map(tensor).collect()
    }
}

fn decode_argument(message: Field<'_>) -> Result<Attribute, Malformed> {
    let (mut name, mut single, mut floats, mut ints) = (String::new(), None, Vec::new(), Vec::new());
    for field in message.message()? {
        match field? {
            (1, field) => name = field.text()?.into_owned(),
            (2, field) => single = Some(AttributeValue::Float(field.float()?)),
            (3, field) => single = Some(AttributeValue::Int(field.integer()?)),
            (4, field) => single = Some(AttributeValue::Text(field.text()?.into_owned())),
            (5, field) => floats.extend(field.floats()?),
            (6, field) => ints.extend(field.integers()?),
            _ => {}
        }
    }
    let list = if floats.is_empty() { AttributeValue::Ints(ints) } else { AttributeValue::Floats(floats) };
    Ok(Attribute { name, value: single.unwrap_or(list) })
}

fn decode_weight(message: Field<'_>) -> Result<Tensor, Malformed> {
    let shape = shape(message, 1)?;
    let count = shape.as_deref().map(volume).filter(|&count| count <= Tensor::MAX_VALUES as u64);
    let quantisation = if_any(quantisation(message, 8, 11)?);
    let mut tensor =
        Tensor { role: Role::Weight, element: Some(Element::F32), shape, quantisation, ..Tensor::default() };
    let mut values = Vec::new();
    for field in message.message()? {
        match field? {
            (2, field) => tensor.element = element(field.integer()?),
            (3, field) if count.is_some() => values.extend(field.floats()?),
            (4, field) if count.is_some() => values.extend(field.integers()?.into_iter().map(|value| value as f64)),
            (5, field) => tensor.name = field.text()?.into(),
            _ => {}
        }
    }
    Ok(Tensor { values: Some(values).filter(|values| Some(values.len() as u64) == count), ..tensor })
}

/// An `InputOutputInfo`.
fn decode_port(message: Field<'_>) -> Result<Tensor, Malformed> {
    let (shape, quantisation) = (shape(message, 3)?, if_any(quantisation(message, 7, 8)?));
    let mut tensor =
        Tensor { role: Role::Input, element: Some(Element::F32), shape, quantisation, ..Tensor::default() };
    for field in message.message()? {
        match field? {
            (1, field) => tensor.name = field.text()?.into(),
            (5, field) => tensor.element = element(field.integer()?),
            _ => {}
        }
    }
    Ok(tensor)
}
