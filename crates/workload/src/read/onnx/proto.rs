//! The messages of `onnx.proto`, as far as they are needed.

use std::rc::Rc;

use foldhash::HashSet;

use super::external::ExternalData;
use super::fact::Fact;
use super::order::producers_first;
use super::{modules, tensor_proto};
use crate::error::MAX_NESTING;
use crate::read::literal::Literal;
use crate::read::model::modules_in;
use crate::read::wire::{Field, Malformed, fields};
use crate::tensor::Operand;
use crate::text::counted;
use crate::{AttributeValue, Element, Error, Text};

#[derive(Default)]
pub(super) struct ModelProto {
    pub graph: Option<GraphProto>,
    pub functions: Vec<FunctionProto>,
    pub properties: Vec<(String, String)>,
}

#[derive(Default)]
pub(super) struct GraphProto {
    pub name: Text,
    pub nodes: Vec<NodeProto>,
    pub initializers: Vec<(Text, Fact)>,
    pub inputs: Vec<ValueInfo>,
    pub outputs: Vec<ValueInfo>,
    pub value_info: Vec<ValueInfo>,
}

#[derive(Default)]
pub(super) struct FunctionProto {
    pub name: Text,
    pub domain: Text,
    pub overload: Text,
    pub defaults: Vec<(Text, Attr)>,
    /// Its inputs and outputs have only names.
    pub body: GraphProto,
}

#[derive(Default)]
pub(super) struct NodeProto {
    pub name: Text,
    pub op: Text,
    pub domain: Text,
    pub overload: Text,
    /// An omitted optional one has an empty name.
    pub inputs: Vec<Text>,
    pub outputs: Vec<Text>,
    pub attributes: Vec<(Text, Attr)>,
    /// `None` if the file does not say, and empty for the model's outermost.
    pub module: Option<Vec<Text>>,
}

#[derive(Clone)]
pub(super) enum Attr {
    Plain(AttributeValue),
    Tensor(Fact),
    Graph(Rc<GraphProto>),
    /// In a function, the attribute of this name that it was called with.
    Reference(Text),
}

/// What a file declares about a value.
#[derive(Default)]
pub(super) struct ValueInfo {
    pub name: Text,
    pub element: Option<Element>,
    pub shape: Option<Vec<Size>>,
}

pub(super) enum Size {
    Fixed(u64),
    /// A name, or arithmetic on names.
    Symbolic(Text),
    Unnamed,
}

fn text(field: Field<'_>) -> Result<Text, Malformed> {
    field.text().map(Text::from)
}

/// The strings in fields 1 and 2 of a metadata entry or an opset.
pub(super) fn pair(field: Field<'_>) -> Result<[&[u8]; 2], Malformed> {
    let mut pair = [&[][..]; 2];
    for field in field.message()? {
        if let (number @ (1 | 2), Field::Bytes(bytes)) = field? {
            pair[number as usize - 1] = bytes;
        }
    }
    Ok(pair)
}

impl ModelProto {
    pub fn decode(bytes: &[u8], external: &ExternalData) -> Result<Self, Error> {
        let mut model = Self::default();
        let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        for field in fields(bytes) {
            let (key, value) = match field? {
                (1, field) => ("IR version".to_owned(), field.integer()?.to_string()),
                (2, field) => ("producer".to_owned(), lossy(field.bytes()?)),
                (3, field) => ("producer version".to_owned(), lossy(field.bytes()?)),
                (8, field) => {
                    let domain = Some(lossy(pair(field)?[0])).filter(|domain| !domain.is_empty());
                    let version = field
                        .message()?
                        .flatten()
                        .find_map(|(number, field)| field.integer().ok().filter(|_| number == 2));
                    (format!("opset {}", domain.as_deref().unwrap_or("ai.onnx")), version.unwrap_or(0).to_string())
                }
                (14, field) => pair(field)?.map(lossy).into(),
                (7, field) => {
                    model.graph = Some(GraphProto::decode(field, 0, external)?);
                    continue;
                }
                (25, field) => {
                    model.functions.push(FunctionProto::decode(field, external)?);
                    continue;
                }
                _ => continue,
            };
            model.properties.extend(Some((key, value)).filter(|(_, value)| !value.is_empty()));
        }
        Ok(model)
    }
}

impl GraphProto {
    /// Its nodes and the values that it names, each of which takes some work whenever it is run.
    pub fn size(&self) -> usize {
        self.nodes.len() + self.initializers.len() + self.inputs.len() + self.outputs.len() + self.value_info.len()
    }

    fn decode(message: Field<'_>, depth: usize, external: &ExternalData) -> Result<Self, Error> {
        if depth > MAX_NESTING {
            return Err(Error::too_deep());
        }
        let mut graph = Self::default();
        for field in message.message()? {
            match field? {
                (1, field) => graph.nodes.push(NodeProto::decode(field, depth, external)?),
                (2, field) => graph.name = text(field)?,
                (5, field) => graph.initializers.push(tensor_proto::dense(field, external)?),
                (11, field) => graph.inputs.push(ValueInfo::decode(field)?),
                (12, field) => graph.outputs.push(ValueInfo::decode(field)?),
                (13, field) => graph.value_info.push(ValueInfo::decode(field)?),
                (15, field) => graph.initializers.push(tensor_proto::sparse(field, external)?),
                _ => {}
            }
        }
        graph.nodes = producers_first(graph.nodes);
        modules::adopt(&mut graph.nodes);
        Ok(graph)
    }
}

impl FunctionProto {
    fn decode(message: Field<'_>, external: &ExternalData) -> Result<Self, Error> {
        let mut function = Self::default();
        let named = |field| text(field).map(|name| ValueInfo { name, ..ValueInfo::default() });
        for field in message.message()? {
            match field? {
                (1, field) => function.name = text(field)?,
                (4, field) => function.body.inputs.push(named(field)?),
                (5, field) => function.body.outputs.push(named(field)?),
                (7, field) => function.body.nodes.push(NodeProto::decode(field, 0, external)?),
                (10, field) => function.domain = text(field)?,
                (11, field) => function.defaults.push(Attr::decode(field, 0, external)?),
                (12, field) => function.body.value_info.push(ValueInfo::decode(field)?),
                (13, field) => function.overload = text(field)?,
                _ => {}
            }
        }
        Ok(function)
    }
}

impl NodeProto {
    fn decode(message: Field<'_>, depth: usize, external: &ExternalData) -> Result<Self, Error> {
        let mut node = Self::default();
        let mut scopes = None;
        for field in message.message()? {
            match field? {
                (1, field) => node.inputs.push(text(field)?),
                (2, field) => node.outputs.push(text(field)?),
                (3, field) => node.name = text(field)?,
                (4, field) => node.op = text(field)?,
                (5, field) => node.attributes.push(Attr::decode(field, depth, external)?),
                (7, field) => node.domain = text(field)?,
                (8, field) => node.overload = text(field)?,
                (9, field) => {
                    if let [b"pkg.torch.onnx.name_scopes", value] = pair(field)? {
                        scopes = Literal::parse(&String::from_utf8_lossy(value)).ok();
                    }
                }
                _ => {}
            }
        }
        node.module = match scopes {
            Some(scopes) => modules_of(&scopes),
            None => node.name.contains('/').then(|| modules_in(&node.name).collect()),
        };
        Ok(node)
    }

    /// The names that its subgraphs take from around them.
    pub fn captured(&self) -> Vec<&Text> {
        let mut names = Vec::new();
        for (_, attribute) in &self.attributes {
            let Attr::Graph(graph) = attribute else { continue };
            let own =
                graph.inputs.iter().map(|input| &input.name).chain(graph.initializers.iter().map(|(name, _)| name));
            let mut known: HashSet<&Text> =
                own.chain(graph.nodes.iter().flat_map(|node| &node.outputs)).chain(names.clone()).collect();
            let used = graph.nodes.iter().flat_map(|node| node.inputs.iter().chain(node.captured()));
            let used = used.chain(graph.outputs.iter().map(|output| &output.name));
            names.extend(used.filter(|name| !name.is_empty() && known.insert(name)));
        }
        names
    }
}

/// PyTorch lists the full name of each module, then the op's: `['', 'layer1', 'layer1.0', 'conv2d']`.
fn modules_of(scopes: &Literal) -> Option<Vec<Text>> {
    let full: Vec<&str> = scopes.texts().collect();
    let modules = &full[..full.len().saturating_sub(1)];
    let relative = [""]
        .iter()
        .chain(modules)
        .zip(modules)
        .map(|(outer, name)| name.strip_prefix(outer).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name));
    // The exporter has a placeholder for an op whose module it lost.
    let is_known = !full.iter().any(|name| name.starts_with("_empty_nn_module_stack"));
    is_known.then(|| relative.filter(|name| !name.is_empty()).map(Text::from).collect())
}

impl Attr {
    fn decode(message: Field<'_>, depth: usize, external: &ExternalData) -> Result<(Text, Self), Error> {
        let (mut name, mut single, mut kind) = (Text::default(), None, 0);
        let (mut floats, mut ints, mut texts) = (Vec::new(), Vec::new(), Vec::new());
        for field in message.message()? {
            match field? {
                (1, field) => name = text(field)?,
                (2, field) => single = Some(Self::Plain(AttributeValue::Float(field.float()?))),
                (3, field) => single = Some(Self::Plain(AttributeValue::Int(field.integer()?))),
                (4, field) => single = Some(Self::Plain(AttributeValue::Text(field.text()?.into_owned()))),
                (5, field) => single = Some(Self::Tensor(tensor_proto::dense(field, external)?.1)),
                (6, field) => single = Some(Self::Graph(Rc::new(GraphProto::decode(field, depth + 1, external)?))),
                (7, field) => floats.extend(field.floats()?),
                (8, field) => ints.extend(field.integers()?),
                (9, field) => texts.push(field.text()?.into_owned()),
                (20, field) => kind = field.integer()?,
                (21, field) if !field.bytes()?.is_empty() => single = Some(Self::Reference(text(field)?)),
                (22, field) => single = Some(Self::Tensor(tensor_proto::sparse(field, external)?.1)),
                _ => {}
            }
        }
        // A writer may leave out a value that is zero or empty.
        let value = match (kind, single) {
            (_, Some(single @ Self::Reference(_))) | (0..=5 | 11, Some(single)) => return Ok((name, single)),
            (1, _) => AttributeValue::Float(0.0),
            (2, _) => AttributeValue::Int(0),
            (3, _) => AttributeValue::Text(String::new()),
            (9 | 12, _) => AttributeValue::Text("tensors".to_owned()),
            (10, _) => AttributeValue::Text("graphs".to_owned()),
            (13 | 14, _) => AttributeValue::Text("a type".to_owned()),
            _ if !floats.is_empty() => AttributeValue::Floats(floats),
            _ if !texts.is_empty() => AttributeValue::Texts(texts),
            _ => AttributeValue::Ints(ints),
        };
        Ok((name, Self::Plain(value)))
    }

    pub fn shown(&self) -> AttributeValue {
        match self {
            Self::Plain(value) => value.clone(),
            Self::Tensor(fact) => match fact.shown_values() {
                Some(values) => AttributeValue::Floats(values),
                None => AttributeValue::Text(format!(
                    "tensor {}",
                    Operand::new(fact.shape.clone().unwrap_or_default(), fact.element)
                )),
            },
            Self::Graph(graph) => AttributeValue::Text(format!("graph of {}", counted(graph.nodes.len(), "node"))),
            Self::Reference(name) => AttributeValue::Text(format!("@{name}")),
        }
    }
}

impl ValueInfo {
    fn decode(message: Field<'_>) -> Result<Self, Malformed> {
        let mut info = Self::default();
        let mut tensor_type = None;
        for field in message.message()? {
            match field? {
                (1, field) => info.name = text(field)?,
                // A dense or a sparse tensor.
                (2, field) => tensor_type = field.message()?.flatten().find(|&(number, _)| matches!(number, 1 | 8)),
                _ => {}
            }
        }
        let Some((_, tensor_type)) = tensor_type else { return Ok(info) };
        for field in tensor_type.message()? {
            match field? {
                (1, field) => info.element = tensor_proto::element(field.integer()?),
                (2, field) => {
                    info.shape = Some(field.message()?.map(|dim| Size::decode(dim?.1)).collect::<Result<_, _>>()?)
                }
                _ => {}
            }
        }
        Ok(info)
    }
}

impl Size {
    fn decode(message: Field<'_>) -> Result<Self, Malformed> {
        let mut size = Self::Unnamed;
        for field in message.message()? {
            match field? {
                (1, field) => size = u64::try_from(field.integer()?).map_or(Self::Unnamed, Self::Fixed),
                (2, field) if !matches!(field.bytes()?, b"" | b"?" | b"None" | b"-1") => {
                    size = Self::Symbolic(text(field)?)
                }
                _ => {}
            }
        }
        Ok(size)
    }
}
