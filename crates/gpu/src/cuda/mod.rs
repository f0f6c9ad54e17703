//! The CUDA back end. The driver, NVRTC and cuBLAS are loaded at run time, so one executable runs with no GPU, with
//! CUDA 12 and with CUDA 13. Serving a [`Plan`] needs the driver alone.

mod backend;
mod context;
mod cublas;
mod cublas_lt;
mod devices;
pub mod driver;
pub(crate) mod export;
mod families;
mod formulas;
pub(crate) mod functions;
mod job;
mod kernel;
mod limits;
mod nvrtc;
mod operands;
mod plan;
mod source;
mod tensor_map;
#[cfg(test)]
mod tests;
mod timer;
mod verifier;

pub use cublas::{vendor_at, vendors};
pub use devices::{describe, devices};
pub use families::rules;
pub use formulas::{FormulaArguments, FormulaPlan, LoadedFormula, Program, backend, family_version, space};
pub use job::launcher;
pub use kernel::Kernel;
pub use plan::{Arguments, LoadedPlan, Plan};
pub use source::Source;
