//! What the OpenCL families need to know.

use serde::{Deserialize, Serialize};

/// An OpenCL device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenClSpec {}
