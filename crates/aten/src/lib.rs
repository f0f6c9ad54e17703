//! PyTorch's tensors and operators, reached through its shared libraries with neither Python nor a C++ compiler. The tuner
//! races these operators, and the operator library forwards to them. Internal: use the `kernsmith` crate instead.
//!
//! Tensors are read through PyTorch's stable C interface. That interface swallows exceptions, so whatever can fail is
//! called by its C++ name instead, and a program gets PyTorch's own errors. Such a name spells out the function's
//! signature, so a PyTorch in which one has changed is refused when it is loaded.

mod attention;
mod conv;
mod functions;
mod products;
mod tensor;

use std::path::{Path, PathBuf};

pub use attention::{BackEnd, Heads, Saved, Value};
pub use conv::{Window, can_convolve};
pub use functions::{Aten, Kernel};
use kernsmith_core::{DeviceKind, Vendor, libraries};
pub use products::{Int8Product, Products, View, can_multiply};
pub use tensor::{Handle, Memory, Place, Tensor, Type, dense_strides};

/// What the races call it.
pub const NAME: &str = "PyTorch";

/// The file that stands for PyTorch's operators on a kind of device. `libtorch_cpu` itself stands for the BLAS inside it.
fn stem(kind: DeviceKind) -> &'static str {
    if kind == DeviceKind::Cuda { "libtorch_cuda" } else { "libtorch" }
}

/// That file in PyTorch's folder of libraries.
pub fn library(folder: &Path, kind: DeviceKind) -> PathBuf {
    folder.join(stem(kind)).with_extension("so")
}

/// The PyTorch that a program here would most likely use on a kind of device.
pub fn find(kind: DeviceKind) -> Option<Vendor> {
    libraries::find(stem(kind), &["torch/lib"], &[]).iter().find_map(|path| vendor_at(path, kind))
}

/// The vendor in a file, if that is PyTorch's for this kind of device.
pub fn vendor_at(path: &Path, kind: DeviceKind) -> Option<Vendor> {
    let is_pytorch = kind != DeviceKind::OpenCl && path == library(path.parent()?, kind);
    is_pytorch.then(|| Vendor { name: NAME.to_owned(), path: path.to_owned() })
}

/// The version of the PyTorch that a library belongs to, such as `2.11.0+cu130`.
pub fn version(library: &Path) -> Option<String> {
    let text = std::fs::read_to_string(library.parent()?.with_file_name("version.py")).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix("__version__ ="))?;
    Some(value.trim().trim_matches(['\'', '"']).to_owned())
}
