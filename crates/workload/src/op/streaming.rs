//! The ops that pass over their tensors a few times and do little to each element.
//!
//! Where PyProf has a formula, its counts for each element are kept, so that old tables and new ones agree.

use super::{Family, Keyed};
use crate::Element;
use crate::tensor::{Operand, joined};

/// The FLOPs that an exponential, a logarithm, a root or a trigonometric function counts as.
const TRANSCENDENTAL: f64 = 20.0;

/// What a pointwise op does to each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    /// One operation, as in a sum, a comparison or an activation.
    Simple,
    /// A multiply-add and a scaling, as in `addcmul` or `lerp`.
    Compound,
    /// A random number, a comparison and a scaling.
    Dropout,
    Transcendental,
}

impl Arithmetic {
    fn flops(self) -> f64 {
        match self {
            Self::Simple => 1.0,
            Self::Compound => 3.0,
            Self::Dropout => 5.0,
            Self::Transcendental => TRANSCENDENTAL,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reduction {
    /// A sum, a product or an extremum.
    Sum,
    Mean,
    /// A norm or a variance.
    Squares,
    /// `any` and `all`, which do no arithmetic.
    Logical,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Norm {
    /// Statistics across the batch, which take a pass of their own.
    Batch,
    /// Layer, group and instance norm: statistics of a slice that stays on the chip.
    Layer,
    Rms,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    /// Squared, absolute or Huber distance between two tensors.
    Distance,
    BinaryCrossEntropy,
    /// Picks one log-probability for each row.
    NegativeLogLikelihood,
    /// Log-softmax, then the pick.
    CrossEntropy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Optimizer {
    Adam,
    /// SGD with momentum and Adagrad, which keep one state for each weight.
    OneState,
}

/// An op of any family but the three that multiply matrices.
#[derive(Clone, Debug)]
pub(crate) struct Streaming {
    pub family: Family,
    pub flops: Option<f64>,
    pub bytes: Option<f64>,
    pub element: Option<Element>,
    pub params: String,
}

fn total<'a>(tensors: impl IntoIterator<Item = &'a Operand>) -> Option<f64> {
    tensors.into_iter().map(Operand::bytes).sum()
}

fn passes(count: f64, tensor: &Operand) -> Option<f64> {
    Some(count * tensor.elements() * tensor.element?.bytes())
}

impl Streaming {
    fn new(family: Family, shown: &[Operand], flops: f64, bytes: Option<f64>) -> Self {
        // A foreach op has hundreds of operands.
        const MOST_SHOWN: usize = 8;
        let mut params = joined(shown.iter().take(MOST_SHOWN), ";");
        if shown.len() > MOST_SHOWN {
            params += &format!(";+{}", shown.len() - MOST_SHOWN);
        }
        if shown.is_empty() {
            params += "-";
        }
        Self { family, flops: Some(flops), bytes, element: shown.first().and_then(|tensor| tensor.element), params }
    }

    fn over(family: Family, tensor: &Operand, flops_each: f64, bytes: Option<f64>) -> Self {
        Self::new(family, std::slice::from_ref(tensor), flops_each * tensor.elements(), bytes)
    }

    /// With PyProf's keyed Params for one tensor, `T=(8,4),fp16,`.
    pub fn keyed(self, tensor: &Operand) -> Self {
        Self { params: Keyed::default().tuple("T", &tensor.shape).finish(tensor.element), ..self }
    }

    pub fn view(inputs: &[Operand]) -> Self {
        Self::new(Family::View, inputs, 0.0, Some(0.0))
    }

    pub fn pointwise(arithmetic: Arithmetic, inputs: &[Operand], outputs: &[Operand]) -> Self {
        let flops = arithmetic.flops() * outputs.iter().map(Operand::elements).sum::<f64>();
        Self::new(Family::Pointwise, inputs, flops, total(inputs.iter().chain(outputs)))
    }

    /// The gradient of a pointwise op of which only the forward arguments are known. A sum's is a copy; any other
    /// reads the incoming gradient and one saved tensor.
    pub fn pointwise_gradient(arithmetic: Option<Arithmetic>, inputs: &[Operand], output: &Operand) -> Self {
        let flops = arithmetic.map_or(0.0, Arithmetic::flops) * output.elements();
        let saves_none = matches!(arithmetic, None | Some(Arithmetic::Dropout));
        Self::new(Family::Pointwise, inputs, flops, passes(if saves_none { 2.0 } else { 3.0 }, output))
    }

    /// Adding a layer's bias to its output, or summing the output's gradient for the bias.
    pub fn bias(rows: u64, features: u64, element: Option<Element>) -> Self {
        let output = Operand::new([rows, features], element);
        let params = Keyed::default().key("M", features).key("N", rows).finish(element);
        Self { params, ..Self::over(Family::Pointwise, &output, 1.0, passes(2.0, &output)) }
    }

    /// Copies, casts, joins and pads. Without inputs, a fill.
    pub fn copy(inputs: &[Operand], outputs: &[Operand]) -> Self {
        let shown = if inputs.is_empty() { outputs } else { inputs };
        Self::new(Family::Copy, shown, 0.0, total(inputs.iter().chain(outputs)))
    }

    /// A copy or memset by the driver, which reports only its size. Within a device it reads and writes each byte.
    pub fn raw_bytes(family: Family, size: u64, reads: bool) -> Self {
        let buffer = Operand::new([size], Some(Element::U8));
        Self::over(family, &buffer, 0.0, passes(if reads { 2.0 } else { 1.0 }, &buffer))
    }

    /// A kernel that a compiler fused from pointwise ops or reductions. Its operands are recorded, but not its body.
    pub fn generated(family: Family, operands: &[Operand]) -> Self {
        Self { flops: None, ..Self::new(family, operands, 0.0, total(operands)) }
    }

    pub fn random(output: &Operand) -> Self {
        Self::over(Family::Pointwise, output, Arithmetic::Compound.flops(), output.bytes())
    }

    /// As in PyProf, the result is not counted, but for a mean's one element.
    pub fn reduction(reduction: Reduction, input: &Operand) -> Self {
        let (flops, results) = match reduction {
            Reduction::Sum => (input.elements(), 0.0),
            Reduction::Mean => (input.elements() + 1.0, 1.0),
            Reduction::Squares => (2.0 * input.elements() + 1.0, 0.0),
            Reduction::Logical => (0.0, 0.0),
        };
        let bytes = input.bytes().zip(input.element).map(|(bytes, element)| bytes + results * element.bytes());
        Self { flops: Some(flops), ..Self::over(Family::Reduction, input, 0.0, bytes) }
    }

    /// A running sum or product.
    pub fn scan(input: &Operand) -> Self {
        Self::over(Family::Reduction, input, 1.0, passes(2.0, input))
    }

    pub fn softmax(input: &Operand, logarithm: bool, backward: bool) -> Self {
        let flops = if logarithm { TRANSCENDENTAL + 1.0 } else { 2.0 * TRANSCENDENTAL };
        Self::over(Family::Softmax, input, flops, passes(if backward { 5.0 } else { 3.0 }, input))
    }

    pub fn norm(norm: Norm, input: &Operand, backward: bool) -> Self {
        let (flops, forward_passes) = match norm {
            Norm::Batch => (8.0, 4.0),
            Norm::Layer => (8.0, 2.0),
            Norm::Rms => (4.0, 2.0),
        };
        Self::over(Family::Norm, input, flops, passes(forward_passes + f64::from(u8::from(backward)), input))
    }

    /// Pooling or resampling, in either direction, where each element of `output` combines `taps` of `input`.
    pub fn pool(input: &Operand, output: &Operand, taps: f64) -> Self {
        Self { flops: Some(taps * output.elements()), ..Self::over(Family::Pool, input, 0.0, total([input, output])) }
    }

    /// Reads the indices, and moves the elements that they pick. The rest of the table is not touched.
    pub fn gather(shown: &[Operand], indices: &Operand, picked: &Operand) -> Self {
        let bytes = indices.bytes().zip(passes(2.0, picked)).map(|(indices, moved)| indices + moved);
        Self { element: picked.element, ..Self::new(Family::Index, shown, 0.0, bytes) }
    }

    /// Reads the updates, and reads and writes the elements that they go to. An embedding's gradient is one.
    pub fn scatter(shown: &[Operand], updates: &Operand) -> Self {
        Self { element: updates.element, ..Self::new(Family::Index, shown, 0.0, passes(3.0, updates)) }
    }

    /// An op whose result's size depends on the data, such as `nonzero`. Only its inputs are counted.
    pub fn selection(inputs: &[Operand]) -> Self {
        Self::new(Family::Index, inputs, 0.0, total(inputs))
    }

    pub fn loss(loss: Loss, input: &Operand, reduced: bool, backward: bool) -> Self {
        let elements = input.elements();
        let touched = (2.0 + f64::from(u8::from(backward)) + f64::from(u8::from(!reduced))) * elements;
        let rows = elements / input.shape.get(1).or(input.shape.first()).map_or(1.0, |&classes| classes.max(1) as f64);
        let (flops, touched) = match loss {
            Loss::Distance => (2.0 * touched + 1.0, touched),
            Loss::BinaryCrossEntropy => (2.0 * TRANSCENDENTAL * elements, touched),
            Loss::NegativeLogLikelihood => (rows, 2.0 * rows),
            Loss::CrossEntropy => {
                let softmax = Self::softmax(input, true, backward);
                return Self { family: Family::Loss, flops: softmax.flops.map(|flops| flops + rows), ..softmax };
            }
        };
        let bytes = input.element.map(|element| touched * element.bytes());
        Self { flops: Some(flops), ..Self::over(Family::Loss, input, 0.0, bytes) }.keyed(input)
    }

    /// A fused step reads and writes each weight and its states, and reads its gradient. With gradients of another
    /// type, it also writes a copy of the weights in that type. PyProf counts no arithmetic here.
    pub fn optimizer(optimizer: Optimizer, weights: &[Operand], gradient: Option<Element>) -> Self {
        let weight_passes = if optimizer == Optimizer::Adam { 6.0 } else { 4.0 };
        let bytes = weights.iter().map(|weight| {
            let gradient_passes = if gradient == weight.element { 1.0 } else { 2.0 };
            Some(passes(weight_passes, weight)? + passes(gradient_passes, &weight.cast(gradient))?)
        });
        Self::new(Family::Optimizer, weights, 0.0, bytes.sum())
    }

    /// The bytes are the payload that this rank contributes.
    pub fn collective(payload: &[Operand]) -> Self {
        Self::new(Family::Collective, payload, 0.0, total(payload))
    }
}
