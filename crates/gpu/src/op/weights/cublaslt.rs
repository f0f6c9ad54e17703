//! A product of two 8-bit matrices in cuBLASLt, whose A is our B.

use std::ffi::c_int;

use kernsmith_core::problem::Quantized;
use kernsmith_core::problem::quantized::{Factors, Fp8, Scaling};
use kernsmith_core::{DType, Epilogue, Layout, Trans};

use crate::vendor::cublas::data_type;
use crate::vendor::cublaslt::{DESC_BIAS_POINTER, Description, INT32};

const DESC_A_SCALE_POINTER: c_int = 17;
const DESC_B_SCALE_POINTER: c_int = 18;
const DESC_FAST_ACCUM: c_int = 25;
const DESC_BIAS_DATA_TYPE: c_int = 26;
const DESC_A_SCALE_MODE: c_int = 31;
const DESC_B_SCALE_MODE: c_int = 32;

const COMPUTE_32F: c_int = 68;
const COMPUTE_32I: c_int = 72;
const INT8: c_int = 3;

/// `None` for the products that cuBLASLt lacks.
pub fn describe(Quantized { m, n, k, factors, dtype }: Quantized) -> Option<Description> {
    let dense = |lines, length| Layout { lines, ..Layout::dense(length) };
    let integers = Description {
        compute: COMPUTE_32I,
        scalars: INT32,
        has_scalars: false,
        transposes: [Trans::T, Trans::N],
        types: [INT8, INT8, INT32],
        layouts: [dense(n, k), dense(m, k), dense(m, n)],
        epilogue: Epilogue::None,
        align: 256,
        settings: Vec::new(),
        pointers: Vec::new(),
    };
    let Factors::Fp8 { types, scaling, is_fast, has_bias } = factors else {
        return (factors == Factors::Int8).then_some(integers);
    };
    let [a, b] = types.map(|format| if format == Fp8::E4M3 { 28 } else { 29 });
    // Versions before 12.8 know no modes, and have only the first.
    let modes: &[(_, c_int)] = match scaling {
        Scaling::Tensor => &[],
        Scaling::Row => &[(DESC_A_SCALE_MODE, 3), (DESC_B_SCALE_MODE, 3)],
        Scaling::Block => &[(DESC_A_SCALE_MODE, 5), (DESC_B_SCALE_MODE, 4)],
    };
    let bias_type = has_bias.then_some((DESC_BIAS_DATA_TYPE, data_type(dtype)));
    let words =
        modes.iter().copied().chain(bias_type).map(|(attribute, value)| (attribute, value.to_ne_bytes().into()));
    let scales = [(DESC_A_SCALE_POINTER, 3), (DESC_B_SCALE_POINTER, 4)];
    Some(Description {
        compute: COMPUTE_32F,
        scalars: data_type(DType::F32),
        types: [b, a, data_type(dtype)],
        epilogue: if has_bias { Epilogue::Bias } else { Epilogue::None },
        settings: words.chain([(DESC_FAST_ACCUM, vec![is_fast.into()])]).collect(),
        pointers: scales.into_iter().chain(has_bias.then_some((DESC_BIAS_POINTER, 5))).collect(),
        ..integers
    })
}
