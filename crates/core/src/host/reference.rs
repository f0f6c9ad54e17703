//! The product in f64, by code that shares nothing with our kernels.

use crate::{Gemm, Layout, Order, Trans};

/// A product's operands as they are stored, padding included, with each element widened to f64.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inputs {
    /// At least `gemm.a().span()` elements.
    pub a: Vec<f64>,
    /// At least `gemm.b().span()` elements.
    pub b: Vec<f64>,
    /// At least `gemm.c().span()` elements. Not read if beta is zero.
    pub c: Vec<f64>,
    /// One element for each in a line of C. Not read unless the epilogue has a bias.
    pub bias: Vec<f64>,
}

/// The result, not rounded to the output type. It is tight: C's matrices, then lines, then elements, with no padding.
///
/// # Panics
///
/// If an input is shorter than its layout.
pub fn reference(gemm: &Gemm, inputs: &Inputs, alpha: f64, beta: f64) -> Vec<f64> {
    let c = gemm.c();
    let mut result = vec![0.0; c.batch * c.lines * c.length];
    if result.is_empty() {
        return result;
    }
    for (index, matrix) in result.chunks_mut(c.lines * c.length).enumerate() {
        if alpha != 0.0 && gemm.k > 0 {
            match gemm.order {
                Order::Row => multiply(gemm, index, [&inputs.a, &inputs.b], alpha, matrix),
                Order::Col => multiply(&gemm.twin(), index, [&inputs.b, &inputs.a], alpha, matrix),
            }
        }
        for (line, values) in matrix.chunks_mut(c.length).enumerate() {
            if beta != 0.0 {
                let old = &inputs.c[c.offset(index, line, 0)..][..c.length];
                values.iter_mut().zip(old).for_each(|(value, old)| *value += beta * old);
            }
            if gemm.epilogue.has_bias() {
                let biased = values.iter_mut().zip(&inputs.bias[..c.length]);
                biased.for_each(|(value, bias)| *value = gemm.epilogue.activate(*value + bias));
            }
        }
    }
    result
}

/// One matrix of a row-major batch.
fn multiply(gemm: &Gemm, index: usize, [a, b]: [&[f64]; 2], alpha: f64, product: &mut [f64]) {
    let steps =
        |layout: Layout, trans| if trans == Trans::N { (layout.ld as isize, 1) } else { (1, layout.ld as isize) };
    let a = &a[..gemm.a().span()][index * gemm.stride_a..];
    let b = &b[..gemm.b().span()][index * gemm.stride_b..];
    let ((a_row, a_column), (b_row, b_column)) = (steps(gemm.a(), gemm.trans_a), steps(gemm.b(), gemm.trans_b));
    let (Gemm { m, n, k, .. }, c) = (*gemm, product.as_mut_ptr());
    // SAFETY: `a` and `b` were just cut to the spans of their layouts, and `product` holds m rows of n.
    unsafe {
        let (a, b) = (a.as_ptr(), b.as_ptr());
        matrixmultiply::dgemm(m, k, n, alpha, a, a_row, a_column, b, b_row, b_column, 0.0, c, n as isize, 1);
    }
}
