//! The Rust API: matrix products and fused expressions on the CPU.

mod choice;
mod element;
mod error;
mod expression;
mod layout;
mod product;
mod view;

pub use choice::Origin;
pub use element::{Element, OutputOf};
pub use error::Error;
pub use expression::{Expression, ExpressionError};
pub use half::{bf16, f16};
pub use layout::Layout;
pub use product::{PackedB, Prepared, gemm};
pub use view::{MatMut, MatRef};
