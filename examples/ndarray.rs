//! A layer of a network on `ndarray`'s matrices: `cargo run --release --example ndarray --no-default-features`.

use std::error::Error;

use kernsmith::{Layout, MatMut, MatRef, PackedB, gemm};
use ndarray::{Array2, ArrayRef2};

fn layout(array: &ArrayRef2<f32>) -> Result<Layout, Box<dyn Error>> {
    Ok(Layout::strided(array.dim(), (array.strides()[0].try_into()?, array.strides()[1].try_into()?)))
}

fn view(array: &ArrayRef2<f32>) -> Result<MatRef<'_, f32>, Box<dyn Error>> {
    Ok(MatRef::new(array.as_slice_memory_order().ok_or("the array has gaps")?, layout(array)?)?)
}

fn view_mut(array: &mut ArrayRef2<f32>) -> Result<MatMut<'_, f32>, Box<dyn Error>> {
    let layout = layout(array)?;
    Ok(MatMut::new(array.as_slice_memory_order_mut().ok_or("the array has gaps")?, layout)?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let inputs = Array2::from_shape_fn((16, 576), |(row, column)| ((row + column) % 7) as f32);
    let weights = Array2::from_shape_fn((1536, 576), |(row, column)| ((row * column) % 5) as f32 - 2.0);
    let expected = inputs.dot(&weights.t());

    let mut outputs = Array2::zeros((16, 1536));
    gemm(1.0, view(&inputs)?, view(&weights.t())?, 0.0, view_mut(&mut outputs)?)?;
    assert_eq!(outputs, expected);

    // Weights that serve many calls are packed once.
    let layer = PackedB::new(layout(&inputs)?, view(&weights)?.t(), layout(&outputs)?)?;
    layer.run(2.0, view(&inputs)?, 0.0, view_mut(&mut outputs)?)?;
    assert_eq!(outputs, 2.0 * expected);

    println!("both products agree with ndarray's");
    Ok(())
}
