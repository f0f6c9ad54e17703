//! The text of NVTX ranges: PyProf's markers, and those of PyTorch's `emit_nvtx`.

use super::literal::{Literal, LiteralError};
use crate::Error;
use crate::tensor::Operand;
use crate::torch::{Api, Argument, Call, Value, element_named};
use crate::trace::{Role, Signature};

/// A literal that is merely malformed is `None`.
pub(super) fn literal(text: &str) -> Result<Option<Literal>, Error> {
    match Literal::parse(text) {
        Err(LiteralError::TooDeep) => Err(Error::too_deep()),
        parsed => Ok(parsed.ok()),
    }
}

/// The call in an argument marker: `{'mod': 'torch', 'op': 'relu', 'args': [...]}`.
pub(super) fn python_call(marker: &Literal) -> Option<Call> {
    let argument = |argument: &Literal| Argument {
        name: argument.get("name").text().unwrap_or_default().to_owned(),
        value: match (argument.get("shape").integers(), argument.get("value")) {
            (Some(shape), _) => {
                Value::Tensor(Operand::new(shape, argument.get("dtype").text().and_then(element_named)))
            }
            (_, Literal::Text(text)) => Value::Text(text.clone()),
            (_, Literal::List(items)) => {
                items.iter().map(Literal::number).collect::<Option<_>>().map_or(Value::Unknown, Value::Numbers)
            }
            (_, other) => other.number().map_or(Value::Unknown, Value::Number),
        },
    };
    Some(Call {
        api: Api::Python,
        module: marker.get("mod").text()?.into(),
        op: marker.get("op").text()?.into(),
        arguments: marker.get("args").items().iter().map(argument).collect(),
    })
}

/// What a module's description adds to the arguments of its call. A recurrent cell prints as `10, 20`.
pub(super) fn described_arguments(description: &Literal) -> Vec<Argument> {
    let hidden = description.get("strRepr").text().and_then(|text| text.split(',').nth(1)?.trim().parse().ok());
    hidden.map(|size| Argument { name: "hidden_size".to_owned(), value: Value::Number(size) }).into_iter().collect()
}

/// A range's text, without the numbers that differ from call to call.
pub(super) struct RangeText<'a> {
    name: &'a str,
    pub seq: Option<u32>,
    sizes: &'a str,
    is_op: bool,
}

impl<'a> RangeText<'a> {
    /// `emit_nvtx` writes `NAME[, seq = N][, op_id = M][, sizes = [[...], ...]][, input_op_ids = [...]]`.
    pub fn split(text: &'a str) -> Self {
        if text.starts_with('{') {
            return Self { name: text, seq: None, sizes: "", is_op: false };
        }
        let [seq, old_seq, op_id, sizes] =
            [", seq = ", ", seq=", ", op_id = ", ", sizes = "].map(|key| text.split_once(key));
        let name =
            [seq, old_seq, op_id, sizes].into_iter().flatten().map(|(name, _)| name).min_by_key(|name| name.len());
        Self {
            name: name.unwrap_or(text),
            seq: seq.or(old_seq).and_then(|(_, rest)| rest.split(',').next()?.trim().parse().ok()),
            sizes: sizes.and_then(|(_, rest)| rest.split(", input_op_ids").next()).unwrap_or_default(),
            // PyTorch's own ops have a namespace or a sequence number. A bare name is from `record_function`.
            is_op: seq.or(old_seq).is_some()
                || text.starts_with("aten::")
                || name.is_some_and(|name| name.contains("::") || name == "record_param_comms"),
        }
    }

    pub fn key(&self) -> String {
        format!("{}{}\n{}", u8::from(self.is_op), self.name, self.sizes)
    }

    pub fn signature(&self) -> Result<Signature, Error> {
        if self.name.starts_with('{') {
            return Ok(pyprof_signature(&literal(self.name)?.unwrap_or(Literal::None)));
        }
        let role = Role::of(self.name, if self.is_op { Role::Op } else { Role::Annotation });
        if !matches!(role, Role::Op | Role::Autograd) {
            return Ok(Signature::named(role, self.name));
        }
        // Whatever is not a tensor has the sizes `[]`, as a tensor of no axes does.
        let tensor =
            |sizes: &Literal| Some(Operand::new(sizes.integers().filter(|shape: &Vec<u64>| !shape.is_empty())?, None));
        let value = |sizes: &Literal| match sizes.items().first() {
            Some(Literal::List(_)) => Value::Tensors(sizes.items().iter().filter_map(tensor).collect()),
            _ => tensor(sizes).map_or(Value::Unknown, Value::Tensor),
        };
        let values = literal(self.sizes)?.unwrap_or(Literal::None).items().iter().map(value).collect();
        Ok(Signature { role, call: Call::dispatched(self.name, values), frames: Vec::new() })
    }
}

fn pyprof_signature(marker: &Literal) -> Signature {
    match python_call(marker) {
        Some(call) => Signature { role: Role::Marker, call, frames: Vec::new() },
        None if marker.get("strRepr").text().is_some() => {
            let call = Call { arguments: described_arguments(marker), ..Call::default() };
            Signature { role: Role::Description, call, frames: Vec::new() }
        }
        None => Signature {
            frames: marker.get("traceMarker").texts().map(Into::into).collect(),
            ..Signature::named(Role::Stack, "")
        },
    }
}
