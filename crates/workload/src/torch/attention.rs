//! The problems that the fused back ends of `scaled_dot_product_attention` pose on a GPU.

use kernsmith_core::Problem;
use kernsmith_core::problem::attention::{Attention, Strided};

use super::{Call, Value};
use crate::tensor::Operand;

/// The canonical problem of a call, if it is a back end's operator and the operator library would take it.
pub(super) fn problem(call: &Call) -> Option<Problem> {
    let name = call.bare_name().strip_prefix("_scaled_dot_product_")?;
    // The places of its bias, its dropout and its causal flag.
    let (bias, dropout, is_causal) = match name {
        "flash_attention" => (None, 3, 4),
        "cudnn_attention" | "efficient_attention" => (Some(3), 5, 6),
        "flash_attention_backward" => (None, 10, 11),
        "cudnn_attention_backward" => (Some(8), 13, 14),
        "efficient_attention_backward" => (Some(4), 9, 11),
        _ => return None,
    };
    let is_backward = name.ends_with("backward");
    let input = |place: usize| call.tensor(place + usize::from(is_backward));
    let bias = match bias.and_then(|place| call.value(place, "attn_bias")) {
        Some(Value::Tensor(bias)) => Some(strided(bias)?),
        _ => None,
    };
    let arrays = [strided(input(0)?)?, strided(input(1)?)?, strided(input(2)?)?];
    let plain = Attention::of_arrays(arrays, bias, input(0)?.element?.dtype()?).ok()?;
    let attention = Attention { is_causal: call.number(is_causal, "is_causal")? != 0.0, is_backward, ..plain };
    let is_shifted = name.starts_with("flash") && attention.is_causal && attention.queries != attention.keys;
    let is_taken = call.number(dropout, "dropout_p")? == 0.0 && attention.is_within_reach() && !is_shifted;
    is_taken.then(|| Problem::Attention(attention.rounded()))
}

fn strided(operand: &Operand) -> Option<Strided> {
    let four = |list: &[u64]| match *list {
        [rows, columns] => Some([1, 1, rows, columns]),
        _ => list.try_into().ok(),
    };
    let lists = [four(&operand.shape)?, four(operand.strides.as_ref()?)?];
    let [sizes, strides] = lists.map(|list| list.map(|it| it as usize));
    Some(Strided { sizes, strides })
}
