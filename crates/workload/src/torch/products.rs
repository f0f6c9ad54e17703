//! The ops that are matrix products: BLAS calls, linear and recurrent layers, and attention.

use kernsmith_core::problem::Routine;
use kernsmith_core::{Epilogue, Trans};

use super::{Api, Call, Clues, Context, Translation, Value};
use crate::Element;
use crate::op::{Addend, Attention, MatMul, Naming, Op, Storage, Streaming};
use crate::tensor::{Operand, volume};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Product {
    /// Two matrices or two batches, after an addend if it `adds`.
    Blas {
        adds: bool,
    },
    /// `addbmm`, which sums a batch of products into one matrix.
    SummedBatch,
    /// `matmul`'s rules, for the tensors from `first` on.
    Broadcasting {
        first: usize,
    },
    Linear,
    /// One product for each expert of a mixture.
    Grouped,
    /// A linear layer with weights of four bits, whose scales have the only shape that tells its width.
    Packed,
    /// One step of a recurrent layer, as a Python module.
    Cell {
        gates: u64,
    },
    /// oneDNN's op for one direction of one layer.
    RecurrentLayer {
        backward: bool,
    },
    /// cuDNN's op for all layers, with their weights in a list.
    RecurrentStack {
        backward: bool,
    },
    Attention {
        heads: HeadsAxis,
        backward: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum HeadsAxis {
    BeforeSequence,
    AfterSequence,
}

pub(super) fn translate(product: Product, call: &Call, context: &Context<'_>) -> Option<Translation> {
    let mut bias = None;
    let mut products = match product {
        Product::Attention { heads, backward } => return attention(call, heads, backward, context).map(Into::into),
        Product::Blas { adds } => vec![blas(call, adds, context)?],
        Product::SummedBatch => vec![MatMul { stands_alone: false, ..blas(call, true, context)? }],
        Product::Broadcasting { first } => vec![broadcasting(call, first)?],
        Product::Linear => {
            let mut layer = MatMul::linear(call.tensor(0)?, call.tensor(1)?)?;
            if matches!(call.value(2, "bias"), Some(Value::Tensor(bias)) if bias.element == layer.element) {
                layer.addend = match context.clues {
                    Clues { bias_apart: true, .. } => Addend::Epilogue(Epilogue::None),
                    Clues { addend_copied: true, .. } => Addend::Result,
                    _ => Addend::Epilogue(Epilogue::Bias),
                };
                bias = Some(Streaming::bias(layer.m, layer.n, layer.element).into());
            }
            vec![layer]
        }
        Product::Grouped => vec![grouped(call)?],
        Product::Packed => {
            let weight =
                Operand::new([*call.tensor(2)?.shape.get(1)?, *call.tensor(0)?.shape.last()?], Some(Element::U4));
            vec![MatMul::linear(call.tensor(0)?, &weight)?]
        }
        Product::Cell { gates } => cell(call, gates, context)?,
        Product::RecurrentLayer { backward } => {
            vec![recurrent(call.tensor(0)?, &[call.tensor(1)?, call.tensor(2)?], backward)?]
        }
        Product::RecurrentStack { backward } => {
            let weights: Vec<_> = call.value(1, "")?.tensors().iter().filter(|w| w.shape.len() == 2).collect();
            vec![recurrent(call.tensor(0)?, &weights, backward)?]
        }
    };
    if context.backward {
        products = products.iter().flat_map(MatMul::gradients).collect();
    } else if let [only] = &mut products[..] {
        only.operator = super::quantized::problem(call, only).map(Box::new);
    }
    let ops = products.into_iter().map(|product| Op::MatMul(MatMul { tf32: context.clues.tensor_cores, ..product }));
    Some(Translation { ops: ops.collect(), bias, certain: call.api == Api::Dispatcher })
}

fn blas(call: &Call, adds: bool, context: &Context<'_>) -> Option<MatMul> {
    // A scalar addend is not seen as a tensor where types are not recorded, so these go by position.
    let at = |position: usize| call.arguments.get(position)?.value.tensors().first();
    let (a, b) = (at(usize::from(adds))?, at(usize::from(adds) + 1)?);
    let mut product = match (a.shape.as_slice(), b.shape.as_slice()) {
        (&[m, k], &[depth, n]) if k == depth => MatMul::new([m, n, k], a.element),
        (&[batch, m, k], &[count, depth, n]) if (batch, k) == (count, depth) => {
            MatMul { batch, naming: Naming::Batched, ..MatMul::new([m, n, k], a.element) }
        }
        _ => return None,
    };
    product.b_element = b.element;
    match call.bare_name() {
        "_int_mm" => product.out = Some(Element::I32),
        "_scaled_mm" => product.out = call.number(6, "").and_then(scalar_type).or(a.element),
        "mm" | "bmm" => product.out = call.number(2, "out_dtype").and_then(scalar_type).or(a.element),
        _ => {}
    }
    if let Some((a, b)) = Storage::of(a).zip(Storage::of(b)) {
        (product.a, product.b) = (a, b);
    } else {
        let in_linear = context.parent.is_some_and(|parent| parent.bare_name() == "linear");
        let known = context.clues.trans.or(in_linear.then_some([Trans::N, Trans::T]));
        [product.a, product.b] = known.unwrap_or([Trans::N; 2]).map(Storage::tight);
        product.layout_assumed = known.is_none();
    }
    let in_place = call.bare_name().ends_with('_');
    let result = if in_place { at(0) } else { at(if adds { 5 } else { 2 }) };
    let fits = |result: &&Operand| result.shape.ends_with(&[product.m, product.n]) && result.element == product.out;
    product.c = result.filter(fits).and_then(Storage::of).unwrap_or(Storage::PLAIN);
    if adds {
        product.addend = addend(call, at(0), &product, context);
    }
    Some(product)
}

fn addend(call: &Call, addend: Option<&Operand>, product: &MatMul, context: &Context<'_>) -> Addend {
    let beta = call.number(3, "beta").unwrap_or(1.0);
    let is_bias = addend.is_some_and(|addend| addend.shape == [product.n]) && product.naming == Naming::Sizes;
    if beta == 0.0 {
        Addend::Epilogue(Epilogue::None)
    } else if !is_bias || beta != 1.0 || context.clues.addend_copied {
        Addend::Result
    } else if call.bare_name() != "_addmm_activation" {
        Addend::Epilogue(Epilogue::Bias)
    } else if call.number(5, "use_gelu") == Some(1.0) {
        Addend::Epilogue(Epilogue::BiasGelu)
    } else {
        Addend::Epilogue(Epilogue::BiasRelu)
    }
}

/// The floating-point members of `c10::ScalarType`.
fn scalar_type(code: f64) -> Option<Element> {
    match code as u32 {
        5 => Some(Element::F16),
        6 => Some(Element::F32),
        7 => Some(Element::F64),
        15 => Some(Element::Bf16),
        23..=26 => Some(Element::F8),
        _ => None,
    }
}

fn broadcasting(call: &Call, first: usize) -> Option<MatMul> {
    let (a, b) = (call.tensor(first)?, call.tensor(first + 1)?);
    let (mut product, _) = MatMul::broadcasting(a, b)?;
    let strided = Storage::of(a).filter(|_| a.shape.len() == 2 && b.shape.len() == 1);
    product.a = strided.unwrap_or(product.a);
    product.layout_assumed = strided.is_none() && a.shape.len() + b.shape.len() > 2;
    product.routine = match (a.shape.len(), b.shape.len()) {
        (1, 1) => Some(Routine::Dot),
        (2, 1) => Some(Routine::Gemv),
        _ => None,
    };
    // PyTorch copies an expanded vector, whose stride is 0.
    product.increments = [a, b].map(|vector| match (vector.shape.as_slice(), vector.strides.as_deref()) {
        (&[length], Some(&[stride])) if length > 1 => stride.max(1).try_into().unwrap_or(1),
        _ => 1,
    });
    if first > 0 && call.number(3, "beta") != Some(0.0) {
        product.addend = Addend::Result;
    }
    product.naming = Naming::Shapes(a.shape.clone(), b.shape.clone());
    Some(product)
}

/// Offsets cut one axis into groups: the rows of A, the columns of B, or the depth of both. Their values are not
/// recorded, so they are taken to cover that axis.
fn grouped(call: &Call) -> Option<MatMul> {
    let (a, b) = (call.tensor(0)?, call.tensor(1)?);
    let (&[.., m, k], &[.., depth, n]) = (a.shape.as_slice(), b.shape.as_slice()) else { return None };
    let offsets = || call.tensors().skip(2).find(|tensor| tensor.element == Some(Element::I32))?.shape.first().copied();
    let (batch, groups) = match (a.shape.len(), b.shape.len()) {
        (2, 3) => (1, [1, b.shape[0], 1]),
        (3, 2) => (1, [a.shape[0], 1, 1]),
        (2, 2) => (1, [1, 1, offsets()?]),
        _ => (a.shape[0], [1; 3]),
    };
    (depth == k).then(|| MatMul {
        batch,
        groups,
        b_element: b.element,
        out: if call.bare_name().contains("scaled") { Some(Element::Bf16) } else { a.element },
        naming: Naming::Shapes(a.shape.clone(), b.shape.clone()),
        ..MatMul::fused([m, n, k], a.element)
    })
}

/// The input's product, then the hidden state's. Each has an autograd node of its own, so a gradient is of just one.
fn cell(call: &Call, gates: u64, context: &Context<'_>) -> Option<Vec<MatMul>> {
    let input = call.tensor(0)?;
    let hidden = call.tensor(1).and_then(|state| state.shape.last().copied());
    let hidden = hidden.or_else(|| Some(call.number(usize::MAX, "hidden_size")? as u64))?;
    let (&features, batch) = input.shape.split_last()?;
    let products = [features, hidden].map(|depth| MatMul {
        b: Storage::TRANSPOSED,
        ..MatMul::new([volume(batch), gates.saturating_mul(hidden), depth], input.element)
    });
    Some(if context.backward { vec![products[context.forward_sub.min(1) as usize].clone()] } else { products.into() })
}

/// The backward pass does each product twice.
fn recurrent(input: &Operand, weights: &[&Operand], backward: bool) -> Option<MatMul> {
    let product = MatMul::recurrent(input, weights)?;
    Some(if backward { MatMul { batch: 2, naming: Naming::Batched, ..product } } else { product })
}

fn attention(call: &Call, heads: HeadsAxis, backward: bool, context: &Context<'_>) -> Option<Attention> {
    // A backward op takes the result's gradient first.
    let operand = |place: usize| call.tensor(place + usize::from(backward));
    let element = operand(0)?.element;
    let mut shapes = [operand(0)?, operand(1)?, operand(2)?].map(|operand| operand.shape.clone());
    if heads == HeadsAxis::AfterSequence {
        // Packed sequences come with their offsets, whose values the trace does not have.
        let packed = call.tensors().any(|tensor| tensor.element == Some(Element::I32) && tensor.elements() > 1.0);
        if packed || shapes.iter().any(|shape| shape.len() != 4) {
            return None;
        }
        shapes.iter_mut().for_each(|shape| shape.swap(1, 2));
    }
    let forward = Attention::heads_first(shapes.each_ref().map(Vec::as_slice), element)?;
    // The kernels belong to an op inside the back end's.
    let problem = [Some(call), context.parent].into_iter().flatten().find_map(super::attention::problem);
    Some(Attention {
        backward: backward || context.backward,
        problem: problem.filter(|_| !context.backward),
        ..forward
    })
}
