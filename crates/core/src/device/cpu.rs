//! What the CPU's families need to know.

use serde::{Deserialize, Serialize};

/// A processor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CpuSpec {}
