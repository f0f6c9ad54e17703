//! The operators that multiply matrices.

use std::collections::BTreeMap;

use kernsmith_core::Epilogue;

use super::fact::Fact;
use super::quantized::{Scales, fuse, with_problem};
use super::site::{Site, sizes};
use crate::Element;
use crate::op::{Addend, Attention, MatMul, Naming, Op};
use crate::tensor::{Operand, volume};

type Product = Option<(Vec<Op>, Vec<Fact>)>;

fn finished(product: MatMul, shape: Vec<u64>) -> Product {
    let output = Fact::new(product.out, shape);
    Some((vec![product.into()], vec![output]))
}

fn transposable(site: &Site<'_>, b: usize) -> Option<(MatMul, Vec<u64>)> {
    let mut operands = [site.operand(0)?, site.operand(b)?];
    // With these flags, an operand's rows come before its batch.
    for (operand, _) in operands.iter_mut().zip(["transBatchA", "transBatchB"]).filter(|(_, flag)| site.flag(flag)) {
        operand.shape.split_last_mut().filter(|(_, outer)| !outer.is_empty())?.1.rotate_left(1);
    }
    let (product, shape) = MatMul::transposable(operands, [site.flag("transA"), site.flag("transB")])?;
    Some((MatMul { layout_assumed: site.flag("transBatchA") || site.flag("transBatchB"), ..product }, shape))
}

pub(super) fn matmul(site: &Site<'_>) -> Product {
    let (mut product, shape) = transposable(site, if site.op() == "QLinearMatMul" { 3 } else { 1 })?;
    product.out = match site.op() {
        "MatMulInteger" | "MatMulInteger16" => Some(Element::I32),
        "MatMulIntegerToFloat" => site.input(2)?.element,
        "QLinearMatMul" => site.input(7)?.element,
        _ => product.out,
    };
    if site.op() == "DynamicQuantizeMatMul" {
        // It quantises A as it reads it.
        product.operator = fuse(site, MatMul { element: Some(Element::U8), ..product.clone() }).operator;
        return finished(product, shape);
    }
    finished(fuse(site, product), shape)
}

pub(super) fn gemm(site: &Site<'_>) -> Product {
    if site.op() == "QGemm" {
        let (product, shape) = transposable(site, 3)?;
        return finished(
            fuse(site, MatMul { out: site.input(8).map_or(Some(Element::F32), |zero| zero.element), ..product }),
            shape,
        );
    }
    let (mut product, shape) = transposable(site, 1)?;
    if site.op() == "GemmFloat8" {
        product.out = super::tensor_proto::element(site.int("dtype").unwrap_or(1));
    }
    let beta = site.float("beta").unwrap_or(1.0);
    if site.input(2).is_some() && beta != 0.0 {
        let is_bias =
            beta == 1.0 && site.shape(2).is_some_and(|addend| addend == [product.n] || addend == [1, product.n]);
        let epilogue = if site.text("activation") == Some("Relu") { Epilogue::BiasRelu } else { Epilogue::Bias };
        product.addend = if is_bias { Addend::Epilogue(epilogue) } else { Addend::Result };
    }
    finished(fuse(site, product), shape)
}

fn packed_element(bits: Option<i64>) -> Element {
    match bits {
        Some(8) => Element::U8,
        Some(2) => Element::U2,
        _ => Element::U4,
    }
}

/// Weights of a few bits each, whose shape is in the attributes.
pub(super) fn packed_matmul(site: &Site<'_>) -> Product {
    let weight = Operand::new([site.size("K")?, site.size("N")?], Some(packed_element(site.int("bits"))));
    let (product, shape) = MatMul::broadcasting(&site.operand(0)?, &weight)?;
    let scales = match site.size("block_size").filter(|_| site.op() == "MatMulNBits") {
        Some(size) if size >= product.k && product.b_element == Some(Element::U8) => Scales::Along(1),
        size => size.map_or(Scales::Unknown, |size| Scales::Blocks(0, size)),
    };
    finished(with_problem(product, [Scales::Unknown, scales]), shape)
}

/// MatMulFpQ4, whose weights' shape is an input.
pub(super) fn blob_matmul(site: &Site<'_>) -> Product {
    let weight = Operand::new(sizes(site.input(2)?.integers()?)?, Some(Element::U4));
    let (product, shape) = MatMul::broadcasting(&site.operand(0)?, &weight)?;
    finished(product, shape)
}

/// MatMulNBitsQkv and MatMulNBitsMlp: a norm, then several layers with packed weights on its result.
pub(super) fn packed_layers(site: &Site<'_>) -> Product {
    let (input, (&depth, rows)) = (site.input(0)?, site.shape(0)?.split_last()?);
    let is_qkv = site.op() == "MatMulNBitsQkv";
    let widths =
        if is_qkv { vec![site.size("Nq")?, site.size("Nkv")?, site.size("Nkv")?] } else { vec![site.size("N")?; 2] };
    let sizes = [volume(rows), widths.iter().copied().fold(0, u64::saturating_add), depth];
    let product = MatMul { b_element: Some(packed_element(site.int("bits"))), ..MatMul::fused(sizes, input.element) };
    let results = widths.iter().take(if is_qkv { 3 } else { 1 }).map(|&width| input.shaped([rows, &[width]].concat()));
    Some((vec![product.into()], results.chain([input.typed(input.element)]).collect()))
}

/// MoE and QMoE, in which each token goes through the two or three layers of `k` experts.
pub(super) fn mixture(site: &Site<'_>) -> Product {
    let (input, tokens) = (site.input(0)?, volume(site.shape(0)?.split_last()?.1));
    let is_quantised = site.op() == "QMoE";
    let b_element = if is_quantised { Some(packed_element(site.int("expert_weight_bits"))) } else { input.element };
    let each_stored = if is_quantised { (1.0 / b_element?.bytes()) as u64 } else { 1 };
    let rows = tokens.saturating_mul(site.size("k").unwrap_or(1));
    let layer = |position: usize| {
        let &[experts, width, depth] = site.shape(position)? else { return None };
        let product = MatMul::fused([rows, width, depth.saturating_mul(each_stored)], input.element);
        Some(MatMul { b_element, groups: [1, experts.min(rows), 1], ..product }.into())
    };
    let positions = if is_quantised { [2, 5, 8] } else { [2, 4, 6] };
    let layers = positions.into_iter().filter(|&position| site.input(position).is_some()).map(layer);
    Some((layers.collect::<Option<_>>()?, vec![input.typed(input.element)]))
}

/// Each token meets the weights of the experts that it selects.
pub(super) fn grouped_matmul(site: &Site<'_>) -> Product {
    let (&[_, depth], &[_, rows, columns], &[tokens, selections]) = (site.shape(0)?, site.shape(1)?, site.shape(2)?)
    else {
        return None;
    };
    let width = if site.flag("transB") { rows } else { columns };
    let product = MatMul::fused([volume(&[tokens, selections]), width, depth], site.input(0)?.element);
    finished(product, vec![tokens, selections, width])
}

/// Two operands. A label is a batch, a row, a column or a sum, by where it appears. A runtime transposes both into
/// that order, and then calls a plain batched product.
pub(super) fn einsum(site: &Site<'_>) -> Product {
    let equation = site.text("equation")?.replace(' ', "");
    let (terms, result) = equation.split_once("->").map_or((&*equation, None), |(terms, result)| (terms, Some(result)));
    let (a, b) = terms.split_once(',')?;
    // The axes under an ellipsis get negative labels, counted from its end.
    let labels = |term: &str, hidden: usize| -> Vec<i64> {
        let (before, after) = term.split_once("...").unwrap_or((term, ""));
        let hidden = if term.contains("...") { -(hidden as i64)..0 } else { 0..0 };
        before.bytes().map(i64::from).chain(hidden).chain(after.bytes().map(i64::from)).collect()
    };
    let hidden = |term: &str, shape: &[u64]| shape.len().checked_sub(term.replace("...", "").len());
    let (a_shape, b_shape) = (site.shape(0)?, site.shape(1)?);
    let (a_hidden, b_hidden) = (hidden(a, a_shape)?, hidden(b, b_shape)?);
    let (a, b) = (labels(a, a_hidden), labels(b, b_hidden));
    let mut lengths = BTreeMap::new();
    for (&label, &size) in a.iter().zip(a_shape).chain(b.iter().zip(b_shape)) {
        lengths.entry(label).and_modify(|known: &mut u64| *known = size.max(*known)).or_insert(size);
    }
    let result = match result {
        Some(result) => labels(result, a_hidden.max(b_hidden)),
        None => lengths.keys().copied().filter(|label| *label < 0 || a.contains(label) != b.contains(label)).collect(),
    };
    let extent = |places: [bool; 3]| {
        let here = lengths.iter().filter(|(label, _)| [&a, &b, &result].map(|term| term.contains(label)) == places);
        volume(&here.map(|(_, &size)| size).collect::<Vec<_>>())
    };
    let (batch, depth) = (extent([true; 3]), extent([true, true, false]));
    let product = MatMul {
        batch,
        naming: if batch > 1 { Naming::Batched } else { Naming::Sizes },
        stands_alone: depth > 1,
        ..MatMul::new([extent([true, false, true]), extent([false, true, true]), depth], site.input(0)?.element)
    };
    finished(product, result.iter().map(|label| lengths.get(label).copied()).collect::<Option<_>>()?)
}

pub(super) fn recurrent(site: &Site<'_>) -> Product {
    // ONNX Runtime stores quantised weights the other way round.
    let weights = |position: usize| match *site.shape(position)? {
        [directions, depth, gates] if site.op() == "DynamicQuantizeLSTM" => Some([directions, gates, depth]),
        ref shape => shape.try_into().ok(),
    };
    let (&[outer, inner, _], [directions, gates, features], [_, _, hidden]) =
        (site.shape(0)?, weights(1)?, weights(2)?)
    else {
        return None;
    };
    let input = site.input(0)?;
    let product = MatMul::fused([volume(&[outer, inner]), gates, features.saturating_add(hidden)], input.element);
    let (all, last) = match site.flag("layout") {
        true => (vec![outer, inner, directions, hidden], vec![outer, directions, hidden]),
        false => (vec![outer, directions, inner, hidden], vec![directions, inner, hidden]),
    };
    let product = MatMul { batch: directions, b_element: site.input(1)?.element, naming: Naming::Batched, ..product };
    Some((vec![product.into()], vec![input.shaped(all), input.shaped(last.clone()), input.shaped(last)]))
}

/// The standard Attention and ONNX Runtime's MultiHeadAttention and GroupQueryAttention. Q, K and V have heads
/// first or side by side, and the keys follow those of a cache.
pub(super) fn attention(site: &Site<'_>) -> Product {
    let (input, query) = (site.input(0)?, site.shape(0)?);
    let heads = site.size("q_num_heads").or(site.size("num_heads"));
    let kv_heads = site.size("kv_num_heads").or(heads);
    let heads_first = |shape: &[u64], heads: Option<u64>| match *shape {
        [batch, length, width] => Some([batch, heads?, length, width.checked_div(heads?)?]),
        _ => shape.try_into().ok(),
    };
    let [q, k, v] = match (site.input(1), query) {
        // Keys and values are packed into the second input.
        (Some(pairs), _) if site.input(2).is_none() => {
            let &[batch, length, kv_heads, 2, size] = pairs.shape.as_deref()? else { return None };
            [heads_first(query, heads)?, [batch, kv_heads, length, size], [batch, kv_heads, length, size]]
        }
        (Some(_), _) => {
            [heads_first(query, heads)?, heads_first(site.shape(1)?, kv_heads)?, heads_first(site.shape(2)?, kv_heads)?]
        }
        // All three are packed into the first input.
        (None, &[batch, length, width]) => {
            let size = width.checked_div(heads?.checked_add(kv_heads?.checked_mul(2)?)?)?;
            [heads?, kv_heads?, kv_heads?].map(|heads| [batch, heads, length, size])
        }
        (None, &[batch, length, heads, 3, size]) => [[batch, heads, length, size]; 3],
        (None, _) => return None,
    };
    let cache = match site.op() {
        "GroupQueryAttention" => 3,
        "Attention" => 4,
        _ => 6,
    };
    let past = site.input(cache).map_or(Some(0), |cache| cache.shape.as_ref()?.get(2).copied())?;
    let [k, v] = [k, v].map(|[batch, heads, length, size]| [batch, heads, length.saturating_add(past), size]);
    let result =
        if query.len() != 4 { vec![q[0], q[2], q[1].saturating_mul(v[3])] } else { vec![q[0], q[1], q[2], v[3]] };
    let attention = Attention::heads_first([&q, &k, &v], input.element)?;
    Some((
        vec![attention.into()],
        [result, k.to_vec(), v.to_vec(), vec![q[0], q[1], q[2], k[2]]].map(|shape| input.shaped(shape)).into(),
    ))
}

/// ONNX Runtime's Attention and QAttention, which also project their input to Q, K and V.
pub(super) fn projected_attention(site: &Site<'_>) -> Product {
    let (&[batch, length, features], &[_, width], heads) = (site.shape(0)?, site.shape(1)?, site.size("num_heads")?)
    else {
        return None;
    };
    let [query, _, value] =
        site.ints("qkv_hidden_sizes").map_or(Some([width / 3; 3]), |widths| sizes(widths)?.try_into().ok())?;
    let is_quantised = site.op() == "QAttention";
    let past =
        site.input(if is_quantised { 8 } else { 4 }).map_or(Some(0), |cache| cache.shape.as_ref()?.get(3).copied())?;
    // Only the projection is quantised. The rest has the type of the bias.
    let (input, keys) = (site.input(if is_quantised { 2 } else { 0 })?, length.saturating_add(past));
    let (head_size, value_size) = (query.checked_div(heads)?, value / heads);
    let attention = Attention::heads_first(
        [&[batch, heads, length, head_size], &[batch, heads, keys, head_size], &[value_size]],
        input.element,
    )?;
    let projection = MatMul {
        addend: Addend::Epilogue(Epilogue::Bias),
        b_element: site.input(1)?.element,
        out: input.element,
        ..MatMul::new([volume(&[batch, length]), width, features], site.input(0)?.element)
    };
    let outputs = vec![input.shaped(vec![batch, length, value]), input.shaped(vec![2, batch, heads, keys, head_size])];
    Some((vec![projection.into(), attention.into()], outputs))
}
