//! The CPU's back end. Internal: use the `kernsmith` crate instead.
//!
//! - `op` has a folder for each operation: its space and cost, its driver, and its calls of a vendor's library.
//! - `matrix` has the products and substitutions that level 3 and LAPACK are made of.
//! - `backend` verifies and times any of them for the tuner, with the busy threads apart, as `placement` puts them.
//!   `walk` times the calls that go from column to column.
//! - `vendor` finds and loads BLAS libraries, and `fortran` calls those that have no CBLAS.
//! - `pool` has our threads, and `team` borrows those of a program's library.
//!
//! In a GEMM, threads share no packed operand, so a call has no barrier inside it: each packs the block of B that its own cache
//! holds. Sharing would save some copying on very large products, and cost every other product its synchronisation.

mod backend;
mod cut;
mod device;
mod fortran;
mod limits;
mod matrix;
mod op;
#[cfg(target_os = "linux")]
mod placement;
mod pool;
mod pytorch;
mod scratch;
mod servable;
mod system;
mod team;
mod vendor;
mod walk;

pub use backend::backend;
pub use device::{Threads, devices, instruction_sets};
pub use op::conv::Plan as ConvPlan;
pub use op::formula::{FORMULA_VERSION, FormulaPlan};
pub use op::gemm::family::{FAMILY_VERSION, default_config, source};
pub use op::gemm::plan::{Call, PackedPlan, Plan};
pub use op::lapack::{LapackCall, LapackPlan, Pivots};
pub use op::level3::{Level3Call, Level3Plan};
pub use op::quantized::Plan as Int8Plan;
pub use op::{Arguments, family_version, space};
pub use servable::Servable;
pub use team::Team;
pub use vendor::{pytorch, vendor_at, vendor_version, vendors};
