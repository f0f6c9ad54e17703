//! A layer's product with AVX2. A choice's products are so small that a library spends half their time packing them.

use std::arch::x86_64::{__m256, _mm256_fmadd_ps, _mm256_set1_ps, _mm256_setzero_ps};
use std::{array, mem};

use super::Layer;

const LANES: usize = 8;
/// The rows whose sums are in registers at once.
const ROWS: usize = 4;

/// The rows times the layer's weights; `None` if the processor or the layer's width does not suit.
pub fn product(layer: &Layer, rows: &[f32]) -> Option<Vec<f32>> {
    let has_features = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    // SAFETY: the processor has the features.
    (has_features && layer.biases.len().is_multiple_of(LANES)).then(|| unsafe { in_blocks(layer, rows) })
}

#[target_feature(enable = "avx2,fma")]
fn in_blocks(layer: &Layer, rows: &[f32]) -> Vec<f32> {
    let (inputs, width) = (layer.inputs(), layer.biases.len());
    let (count, vectors) = (rows.len() / inputs, width / LANES);
    let mut product = vec![0.0; count * width];
    let mut row = 0;
    while row < count {
        let height = if count - row >= ROWS { ROWS } else { 1 };
        let (rows, product) = (&rows[row * inputs..][..height * inputs], &mut product[row * width..]);
        for first in (0..vectors).step_by(2) {
            match (height, vectors - first) {
                (ROWS, 1) => block::<ROWS, 1>(layer, rows, first, product),
                (ROWS, _) => block::<ROWS, 2>(layer, rows, first, product),
                (_, 1) => block::<1, 1>(layer, rows, first, product),
                _ => block::<1, 2>(layer, rows, first, product),
            }
        }
        row += height;
    }
    product
}

/// Works out some vectors of each row of the product, from the one numbered `first`.
#[target_feature(enable = "avx2,fma")]
fn block<const HEIGHT: usize, const VECTORS: usize>(layer: &Layer, rows: &[f32], first: usize, product: &mut [f32]) {
    let (inputs, vectors) = (rows.len() / HEIGHT, layer.biases.len() / LANES);
    let rows: [_; HEIGHT] = array::from_fn(|row| &rows[row * inputs..][..inputs]);
    let mut sums = [[_mm256_setzero_ps(); VECTORS]; HEIGHT];
    for (input, weights) in (0..inputs).zip(layer.weights.as_chunks::<LANES>().0.chunks_exact(vectors)) {
        for (sums, row) in sums.iter_mut().zip(rows) {
            let value = _mm256_set1_ps(row[input]);
            for (sum, &weights) in sums.iter_mut().zip(&weights[first..][..VECTORS]) {
                // SAFETY: a vector is eight floats.
                *sum = _mm256_fmadd_ps(value, unsafe { mem::transmute::<[f32; LANES], __m256>(weights) }, *sum);
            }
        }
    }
    for (sums, outputs) in sums.iter().zip(product.as_chunks_mut::<LANES>().0.chunks_exact_mut(vectors)) {
        for (&sum, output) in sums.iter().zip(&mut outputs[first..]) {
            // SAFETY: as above.
            *output = unsafe { mem::transmute::<__m256, [f32; LANES]>(sum) };
        }
    }
}
