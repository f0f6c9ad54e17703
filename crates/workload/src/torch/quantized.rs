//! The problems that PyTorch's quantised and grouped products pose, in the layouts that the operator library takes.

use kernsmith_core::problem::grouped::{Form, Spread};
use kernsmith_core::problem::quantized::{Factors, Fp8, Scaling};
use kernsmith_core::problem::{Grouped, Quantized};
use kernsmith_core::{DType, Problem, Trans};

use super::{Call, Value};
use crate::Element;
use crate::op::{MatMul, Storage};
use crate::tensor::{Operand, volume};

/// The problem of a call whose sizes have been read as `product`, if it is one of those operators.
pub(super) fn problem(call: &Call, product: &MatMul) -> Option<Problem> {
    let (a, b, sizes) = (call.tensor(0)?, call.tensor(1)?, [product.m, product.n, product.k].map(|size| size as usize));
    let layouts = || Some([layout(a)?, layout(b)?]);
    let is_along_k = || layouts() == Some([Trans::N, Trans::T]);
    let factors = match call.bare_name() {
        "_grouped_mm" => {
            let form = match (a.shape.len(), b.shape.len(), layouts()?) {
                (2, 3, [Trans::N, Trans::T]) => Form::Nt,
                (2, 3, [Trans::N, Trans::N]) => Form::Nn,
                (2, 2, [Trans::T, Trans::N]) => Form::Tn,
                _ => return None,
            };
            let (experts, dtype) = (volume(&product.groups) as usize, a.element?.dtype()?);
            let grouped = Grouped { sizes, experts, form, dtype, spread: Spread::ASSUMED };
            return grouped.validate().ok().map(|()| Problem::Grouped(grouped));
        }
        "_scaled_mm" if is_along_k() => {
            let scales = [call.tensor(2)?, call.tensor(3)?];
            let scaling = match scales.map(|it| volume(&it.shape)) {
                _ if scales.iter().any(|it| it.element != Some(Element::F32)) => return None,
                [1, 1] => Scaling::Tensor,
                counts if counts == [product.m, product.n] => Scaling::Row,
                counts if counts == [product.m, product.n / 128].map(|rows| rows.saturating_mul(product.k / 128)) => {
                    Scaling::Block
                }
                _ => return None,
            };
            let types = [a, b].map(|it| if it.element == Some(Element::F8E5M2) { Fp8::E5M2 } else { Fp8::E4M3 });
            let has_bias = matches!(call.value(4, "bias"), Some(Value::Tensor(_)));
            Factors::Fp8 { types, scaling, is_fast: call.number(7, "use_fast_accum") == Some(1.0), has_bias }
        }
        "_int_mm" if is_along_k() => Factors::Int8,
        "_weight_int8pack_mm" => Factors::Int8Weights,
        "_weight_int4pack_mm" => Factors::Int4Weights {
            group: product.k.checked_div(*call.tensor(2)?.shape.first()?)? as usize,
            inner_tiles: b.shape.get(3)?.saturating_mul(2) as usize,
        },
        _ => return None,
    };
    let ([m, n, k], dtype) = (sizes, if factors == Factors::Int8 { DType::Bf16 } else { product.out?.dtype()? });
    let quantized = Quantized { m, n, k, factors, dtype };
    quantized.validate().ok().map(|()| Problem::Quantized(quantized))
}

/// How a matrix lies, if it has no gaps.
fn layout(matrix: &Operand) -> Option<Trans> {
    let (storage, [rows, columns]) = (Storage::of(matrix)?, *matrix.shape.last_chunk()?);
    (storage.ld == Some(if storage.trans == Trans::N { columns } else { rows })).then_some(storage.trans)
}
