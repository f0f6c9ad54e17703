//! PyTorch's tensors and operators, reached through its shared libraries with neither Python nor a C++ compiler. The tuner
//! races these operators, and the operator library forwards to them. Internal: use the `kernsmith` crate instead.
//!
//! Tensors are read through PyTorch's stable C interface. That interface swallows exceptions, so whatever can fail is
//! called by its C++ name instead, and a program gets PyTorch's own errors. Such a name spells out the function's
//! signature, so a PyTorch in which one has changed is refused when it is loaded.

mod conv;
mod functions;
mod tensor;

use std::path::Path;

pub use conv::{Window, can_convolve};
pub use functions::Aten;
use kernsmith_core::{Vendor, libraries};
pub use tensor::{Handle, Memory, Place, Tensor};

/// What the races call it.
pub const NAME: &str = "PyTorch";

/// The PyTorch that a program here would most likely use, by the stem of one of its libraries.
pub fn vendors(stem: &str) -> Vec<Vendor> {
    libraries::find(stem, &["torch/lib"], &[]).iter().find_map(|path| vendor_at(path, stem)).into_iter().collect()
}

/// The vendor in a file, if that is PyTorch's library of this stem.
pub fn vendor_at(path: &Path, stem: &str) -> Option<Vendor> {
    path.file_name()?.to_str()?.starts_with(stem).then(|| Vendor { name: NAME.to_owned(), path: path.to_owned() })
}

/// The version of the PyTorch that a library belongs to, such as `2.11.0+cu130`.
pub fn version(library: &Path) -> Option<String> {
    let text = std::fs::read_to_string(library.parent()?.with_file_name("version.py")).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix("__version__ ="))?;
    Some(value.trim().trim_matches(['\'', '"']).to_owned())
}
