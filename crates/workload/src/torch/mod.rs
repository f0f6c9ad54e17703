//! PyTorch's ops in the common vocabulary.
//!
//! The profiler records the dispatcher's ops (`aten::addmm`), and PyProf's markers record Python's functions
//! (`linear`, `__add__`). Their names and argument orders mostly agree, so one set of rules reads both.

mod attention;
mod call;
mod convolution;
mod names;
mod products;
mod quantized;
mod streaming;

pub(crate) use call::{Api, Argument, Call, Value, element_named};
use kernsmith_core::Trans;
use names::Rule;

use crate::op::Op;
use crate::{Element, Family};

/// What a call's kernels tell about it that its recorded arguments do not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Clues {
    pub element: Option<Element>,
    /// Of a row-major product's A and B.
    pub trans: Option<[Trans; 2]>,
    pub tensor_cores: bool,
    /// A convolution on a GPU could have used TF32, whether its kernel did or not.
    pub tf32_allowed: bool,
    /// The addend was copied into the result first, so the product ran with beta one rather than a bias epilogue.
    pub addend_copied: bool,
    /// A pointwise kernel followed the product, so a bias was not part of it.
    pub bias_apart: bool,
}

/// What is known of a call besides its arguments.
#[derive(Clone, Copy, Default)]
pub(crate) struct Context<'a> {
    /// The work wanted is not the call's, but its gradient's.
    pub backward: bool,
    /// For a gradient, the position of its forward kernel among the call's.
    pub forward_sub: u32,
    /// The op that called this one; for a back end's convolution, the op that chose the back end.
    pub parent: Option<&'a Call>,
    /// Autograd's node for this call. Its argument has the shape of the call's result.
    pub gradient: Option<&'a Call>,
    pub clues: Clues,
}

/// The work of one call.
#[derive(Clone, Debug)]
pub(crate) struct Translation {
    /// In the order in which they are launched.
    pub ops: Vec<Op>,
    /// A layer's bias, which may have a kernel of its own.
    pub bias: Option<Op>,
    /// Whether all of `ops` are known to have run. If not, only those that find a kernel did.
    pub certain: bool,
}

impl<T: Into<Op>> From<T> for Translation {
    fn from(op: T) -> Self {
        Self { ops: vec![op.into()], bias: None, certain: true }
    }
}

impl Call {
    /// The family, which needs no arguments.
    pub fn family(&self) -> Family {
        names::rule(self).map_or(Family::Unknown, Rule::family)
    }

    /// The work, if the op has a formula and enough of its arguments were recorded.
    pub fn translate(&self, context: &Context<'_>) -> Option<Translation> {
        let rule = names::rule(self)?;
        let typed = self.typed_as(context.clues.element, rule.family().multiplies_matrices());
        match rule {
            Rule::Product(product) => products::translate(product, &typed, context),
            Rule::Convolution(signature) => convolution::translate(signature, &typed, context),
            Rule::Streaming(rule) => streaming::translate(rule, &typed, context).map(Translation::from),
            Rule::FamilyOnly(_) => None,
        }
    }
}
