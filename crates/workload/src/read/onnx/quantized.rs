//! Quantised products: the `DequantizeLinear` nodes that a runtime fuses into them, and the problems that they pose.
//!
//! A runtime packs weights as its kernel wants them, and corrects for zero points with sums of rows and of columns. So neither
//! is part of a problem.

use foldhash::HashSet;
use kernsmith_core::problem::Quantized;
use kernsmith_core::problem::quantized::{Factors, Fp8, Scaling};
use kernsmith_core::{DType, Problem};

use super::proto::{GraphProto, NodeProto};
use super::site::Site;
use crate::Element;
use crate::op::MatMul;

/// The quantised tensor behind a value that is never written out.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stored {
    element: Element,
    scales: Scales,
}

/// What has one scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scales {
    Tensor,
    /// Each place along an axis.
    Along(usize),
    /// So many neighbours along an axis.
    Blocks(usize, u64),
    Unknown,
}

impl Stored {
    /// What a `DequantizeLinear` reads, if that has 8 bits or fewer.
    pub fn of(site: &Site<'_>) -> Option<Self> {
        let scales = || {
            let axis = || site.axis(1, site.shape(0)?.len());
            Some(match site.size("block_size").filter(|&size| size > 0) {
                Some(size) => Scales::Blocks(axis()?, size),
                None if site.input(1)?.elements()? == 1 => Scales::Tensor,
                None => Scales::Along(axis()?),
            })
        };
        let element = site.input(0)?.element.filter(|element| element.bits() <= 8)?;
        Some(Self { element, scales: scales().unwrap_or(Scales::Unknown) })
    }
}

/// The results of `DequantizeLinear` that are only the factors of products whose weights are such results.
pub(super) fn fused_values(graph: &GraphProto) -> HashSet<&str> {
    let nodes = graph.nodes.iter().filter(|node| &*node.op == "DequantizeLinear");
    let mut values: HashSet<&str> = nodes.filter_map(|node| node.outputs.first()).map(|name| &**name).collect();
    let other_uses = |values: &HashSet<&str>, node: &NodeProto| {
        let has_weights = node.inputs.get(1).is_some_and(|name| values.contains(&**name));
        if has_weights && matches!(&*node.op, "MatMul" | "Gemm") { 2 } else { 0 }
    };
    for output in &graph.outputs {
        values.remove(&*output.name);
    }
    // Weights that have to be written out leave their products' activations so too.
    for _ in 0..2 {
        for node in &graph.nodes {
            for name in node.inputs.iter().skip(other_uses(&values, node)).chain(node.captured()) {
                values.remove(&**name);
            }
        }
    }
    values
}

/// Gives a product the types that its factors are stored in, and its problem.
pub(super) fn fuse(site: &Site<'_>, product: MatMul) -> MatMul {
    let [a, b] = [0, 1].map(|position| site.input(position).and_then(|input| input.stored));
    let Some(b) = b else { return with_problem(product, [Scales::Unknown; 2]) };
    let product = MatMul { element: a.map(|a| a.element).or(product.element), b_element: Some(b.element), ..product };
    // As if the weights were [k, n].
    let turned = |axis: usize| axis ^ usize::from(site.flag("transB"));
    let of_b = match b.scales {
        Scales::Along(axis) => Scales::Along(turned(axis)),
        Scales::Blocks(axis, size) => Scales::Blocks(turned(axis), size),
        other => other,
    };
    with_problem(product, [a.map_or(Scales::Unknown, |a| a.scales), of_b])
}

/// `scales` are those of A and of B\[k, n\].
pub(super) fn with_problem(product: MatMul, scales: [Scales; 2]) -> MatMul {
    MatMul { operator: problem(&product, scales).map(|it| Box::new(Problem::Quantized(it))), ..product }
}

fn problem(product: &MatMul, scales: [Scales; 2]) -> Option<Quantized> {
    use Element::{F8, F8E5M2, Float, I4, I8, U4, U8};
    let [m, n, k] = [product.m, product.n, product.k].map(|size| size as usize);
    let (factors, dtype) = match ([product.element?, product.b_element?], scales) {
        ([I8 | U8, I8 | U8], [Scales::Blocks(..), _] | [_, Scales::Blocks(..)]) => return None,
        ([I8 | U8, I8 | U8], _) => (Factors::Int8, DType::Bf16),
        (types @ [F8 | F8E5M2, F8 | F8E5M2], [Scales::Tensor, Scales::Tensor]) => {
            let types = types.map(|element| if element == F8 { Fp8::E4M3 } else { Fp8::E5M2 });
            (Factors::Fp8 { types, scaling: Scaling::Tensor, is_fast: false, has_bias: false }, product.out?.dtype()?)
        }
        ([Float(dtype), I8 | U8], [_, Scales::Tensor | Scales::Along(1)]) => (Factors::Int8Weights, dtype),
        ([Float(dtype), I4 | U4], [_, Scales::Blocks(0, group)]) => {
            let inner_tiles = [8, 4, 2].into_iter().find(|tiles| k.is_multiple_of(16 * tiles))?;
            (Factors::Int4Weights { group: group as usize, inner_tiles }, dtype)
        }
        _ => return None,
    };
    Some(Quantized { m, n, k, factors, dtype }).filter(|it| product.batch == 1 && it.validate().is_ok())
}
