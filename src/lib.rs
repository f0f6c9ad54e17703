//! Matrix products and fused expressions on the CPU, with the kernels that `kernsmith tune` found for exactly their
//! shapes, or a good default.
//!
//! ```
//! use kernsmith::{MatMut, MatRef, gemm};
//!
//! let (inputs, weights, mut outputs) = (vec![1.0f32; 16 * 576], vec![0.5; 1536 * 576], vec![0.0; 16 * 1536]);
//! let (inputs, weights) = (MatRef::row_major(&inputs, 16, 576)?, MatRef::row_major(&weights, 1536, 576)?);
//! gemm(1.0, inputs, weights.t(), 0.0, MatMut::row_major(&mut outputs, 16, 1536)?)?;
//! assert_eq!(outputs[0], 288.0);
//! # Ok::<(), kernsmith::Error>(())
//! ```
//!
//! [`gemm`] is the one-line form, [`Prepared`] chooses the kernel once for a hot loop, and [`PackedB`] also packs the
//! weights once. [`Expression`] runs an element-wise statement or a reduction in one pass.
//!
//! Nothing here tunes. Give [`Prepared::problem`] to `kernsmith tune --device cpu`, and later runs use the winner. The
//! first call reads the plan file: `KERNSMITH_PLAN`, else the one beside `KERNSMITH_STORE` or the default store.
//!
//! The default feature `cli` builds the command, and adds nothing to this library: turn it off in a dependency.

mod api;

pub use api::*;
