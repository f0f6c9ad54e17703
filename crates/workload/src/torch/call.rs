//! One recorded call of a PyTorch op or function.

use crate::tensor::Operand;
use crate::{Element, Text};

/// The level at which a call was recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Api {
    /// Every argument is there, by position, though its value may not be.
    #[default]
    Dispatcher,
    /// Arguments may be named or left to their defaults, and a call covers the ops that it dispatches.
    Python,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    /// `None`, or a value that was not recorded.
    Unknown,
    Tensor(Operand),
    /// The profiler leaves out the shapes of a long list, and the type of any.
    Tensors(Vec<Operand>),
    Number(f64),
    Numbers(Vec<f64>),
    Text(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Argument {
    /// Empty if it is positional.
    pub name: String,
    pub value: Value,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Call {
    pub api: Api,
    /// `aten`, or `torch.nn.functional`.
    pub module: Text,
    /// `aten::addmm`, or `linear`.
    pub op: Text,
    pub arguments: Vec<Argument>,
}

impl Call {
    pub fn dispatched(op: &str, values: Vec<Value>) -> Self {
        Self {
            api: Api::Dispatcher,
            module: op.split_once(':').map_or("", |(namespace, _)| namespace).into(),
            op: op.into(),
            arguments: values.into_iter().map(|value| Argument { name: String::new(), value }).collect(),
        }
    }

    /// The op's name without its namespace and overload.
    pub(super) fn bare_name(&self) -> &str {
        let name = self.op.rsplit(':').next().unwrap_or_default();
        name.split('.').next().unwrap_or_default()
    }

    pub(super) fn value(&self, position: usize, name: &str) -> Option<&Value> {
        let named = self.arguments.iter().find(|argument| !name.is_empty() && argument.name == name);
        let positional = self.arguments.get(position).filter(|argument| argument.name.is_empty());
        named.or(positional).map(|argument| &argument.value).filter(|value| **value != Value::Unknown)
    }

    pub(super) fn number(&self, position: usize, name: &str) -> Option<f64> {
        match self.value(position, name)? {
            Value::Number(number) => Some(*number),
            _ => None,
        }
    }

    pub(super) fn numbers(&self, position: usize, name: &str) -> Option<&[f64]> {
        match self.value(position, name)? {
            Value::Number(number) => Some(std::slice::from_ref(number)),
            Value::Numbers(numbers) => Some(numbers),
            _ => None,
        }
    }

    /// One size for each of `axes` axes; a single one stands for all. Only Python calls may leave out a default.
    pub(super) fn sizes(&self, position: usize, name: &str, axes: usize, default: Option<u64>) -> Option<Vec<u64>> {
        match self.numbers(position, name) {
            Some(&[size]) => Some(vec![size as u64; axes]),
            Some(sizes) if sizes.len() == axes => Some(sizes.iter().map(|&size| size as u64).collect()),
            None if self.api == Api::Python => Some(vec![default?; axes]),
            _ => None,
        }
    }

    /// All tensors in order, those in lists included.
    pub(super) fn tensors(&self) -> impl Iterator<Item = &Operand> {
        self.arguments.iter().flat_map(|argument| argument.value.tensors())
    }

    /// The tensor at this place among the tensors.
    pub(super) fn tensor(&self, place: usize) -> Option<&Operand> {
        self.tensors().nth(place)
    }

    /// This call, with the type that its kernel names for the tensors of lists, or for all that have none.
    pub(super) fn typed_as(&self, element: Option<Element>, all: bool) -> Self {
        let mut call = self.clone();
        for argument in &mut call.arguments {
            let tensors = match &mut argument.value {
                Value::Tensors(tensors) => tensors.as_mut_slice(),
                Value::Tensor(tensor) if all => std::slice::from_mut(tensor),
                _ => continue,
            };
            tensors.iter_mut().for_each(|tensor| tensor.element = tensor.element.or(element));
        }
        call
    }
}

impl Value {
    pub(super) fn tensors(&self) -> &[Operand] {
        match self {
            Self::Tensor(tensor) => std::slice::from_ref(tensor),
            Self::Tensors(tensors) => tensors,
            _ => &[],
        }
    }
}

/// A type as C++ or Python spells it.
pub(crate) fn element_named(name: &str) -> Option<Element> {
    let lower = name.to_ascii_lowercase().replace("c10::", "");
    Some(match lower.trim_start_matches("torch.") {
        "bool" => Element::Bool,
        "signed char" | "char" | "int8" | "qint8" => Element::I8,
        "unsigned char" | "byte" | "uint8" | "quint8" => Element::U8,
        "short int" | "short" | "int16" => Element::I16,
        "short unsigned int" | "unsigned short" | "uint16" => Element::U16,
        "int" | "int32" | "qint32" => Element::I32,
        "unsigned int" | "uint32" => Element::U32,
        "long int" | "long" | "long long" | "__int64" | "int64" => Element::I64,
        "long unsigned int" | "unsigned long" | "uint64" => Element::U64,
        "half" | "float16" => Element::F16,
        "bfloat16" => Element::Bf16,
        "float" | "float32" => Element::F32,
        "double" | "float64" => Element::F64,
        "complex<half>" | "complex32" => Element::C32,
        "complex<float>" | "complex64" => Element::C64,
        "complex<double>" | "complex128" => Element::C128,
        // A pair of fp4 values is one element to PyTorch.
        "float4_e2m1fn_x2" => Element::Bits8,
        "float8_e5m2" => Element::F8E5M2,
        other if other.starts_with("float8") => Element::F8,
        _ => return None,
    })
}
