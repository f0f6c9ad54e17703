//! What, within a kind of problem, selects different code in a kernel. A configuration is verified for each form apart.

use serde::{Deserialize, Serialize};

/// The transposes or increments, the epilogue and the types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Variant(pub(crate) [u8; 5]);

/// What a CUDA kernel is compiled for, beside the variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Operands {
    /// The elements that divide the leading dimension of each, as far as they are within the full alignment.
    pub(crate) units: [usize; 3],
    pub(crate) align: usize,
    pub(crate) beta_zero: bool,
}

/// Problems that run the same code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Form {
    /// Their variant.
    pub variant: Variant,
    /// `None` where one kernel takes all operands.
    pub operands: Option<Operands>,
}

impl Form {
    /// The form on a back end whose kernels are not compiled for their operands.
    #[must_use]
    pub fn for_any_operands(self) -> Self {
        Self { operands: None, ..self }
    }
}
