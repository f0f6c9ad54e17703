//! The Rust API: matrix products and fused expressions on the CPU, with the kernels that `kernsmith tune` found or a good default.

mod choice;
mod element;
mod error;
mod expression;
mod product;
mod view;

pub use choice::Origin;
pub use element::{Element, OutputOf};
pub use error::Error;
pub use expression::{Expression, ExpressionError};
pub use half::{bf16, f16};
pub use product::{PackedB, Prepared, gemm};
pub use view::{Layout, MatMut, MatRef};
