//! `libkernsmith_operators`: loaded into a PyTorch program, it takes over the operators that a tuned kernel wins, below
//! autograd and autocast. It has no Rust interface.
//!
//! - `conv` and `products` read operators' arguments as problems. Another operator is another such file, and a line in [`OPERATORS`].
//! - `attention` does so too, and serves its own calls, since one kernel writes several results, for any length and strides.
//! - `signature` is what tells one call from another, and `serve` decides once for each.
//! - `cpu` and `cuda` run the chosen kernels.
//! - `spread` samples the groups of the grouped products that are recorded.
//!
//! PyTorch's own kernel runs the first call of each signature. That checks the arguments, and shows which strides the
//! results must have. Its exceptions pass through this library untouched.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod attention;
mod conv;
mod cpu;
mod cuda;
mod products;
mod serve;
mod signature;
mod spread;

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::panic::catch_unwind;
use std::path::Path;
use std::sync::OnceLock;

use kernsmith_aten::{Aten, Kernel};
use kernsmith_core::{DeviceKind, Problem};
use kernsmith_dispatch::{Host, Plans, warn_once};
use kernsmith_dropin::Mode;

/// One of PyTorch's operators that we can compute.
struct Operator {
    name: &'static CStr,
    kernel: Kernel,
    /// Whether a call of it can be this problem.
    makes: fn(&Problem) -> bool,
    /// Whether both we and this PyTorch have kernels for it on a kind of device.
    is_there: fn(DeviceKind) -> bool,
}

const OPERATORS: [Operator; 15] = [
    conv::FORWARD,
    conv::BACKWARD,
    products::SCALED,
    products::SCALED_INTO,
    products::INT8,
    products::INT8_INTO,
    products::INT8_WEIGHTS,
    products::INT4_WEIGHTS,
    products::GROUPED,
    attention::operator::<0, false>(),
    attention::operator::<0, true>(),
    attention::operator::<1, false>(),
    attention::operator::<1, true>(),
    attention::operator::<2, false>(),
    attention::operator::<2, true>(),
];

/// The program's PyTorch.
struct Torch {
    aten: &'static Aten,
    /// On the CPU and on a GPU.
    hosts: [Host; 2],
}

static TORCH: OnceLock<Torch> = OnceLock::new();

fn torch() -> &'static Torch {
    TORCH.get().expect("no operator is taken over before PyTorch is known")
}

/// Takes over the operators of the PyTorch whose libraries are in a folder. It acts once in a process, and warns if it
/// cannot.
///
/// # Safety
/// The path must end in NUL, and that PyTorch must be loaded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernsmith_take_over(folder: *const c_char) {
    // SAFETY: the caller's contract.
    let folder = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(folder) }.to_bytes()));
    if let Ok(Err(why)) = catch_unwind(|| take_over(folder)) {
        warn_once(format_args!("PyTorch's operators are left as they are: {why}"));
    }
}

fn take_over(folder: &Path) -> Result<(), String> {
    let kinds = [DeviceKind::Cpu, DeviceKind::Cuda];
    let libraries = kinds.map(|kind| kernsmith_aten::library(folder, kind));
    let present = if libraries[1].is_file() { 2 } else { 1 };
    let host = |path: &Path| Host {
        name: kernsmith_aten::NAME.to_owned(),
        version: kernsmith_aten::version(path),
        library: path.to_string_lossy().into_owned(),
    };
    let aten = Aten::load(&libraries[present - 1], kinds[present - 1])?;
    if TORCH.set(Torch { aten, hosts: libraries.each_ref().map(|path| host(path)) }).is_err() {
        return Ok(());
    }
    for (kind, key) in kinds.into_iter().zip([c"CPU", c"CUDA"]).take(present) {
        // The other modes are there to see every call.
        let won = || Plans::of_process(None).map_or_else(|_| Vec::new(), |plans| plans.won(kind, kernsmith_aten::NAME));
        let won = (Mode::current() == Mode::Serve).then(won);
        for operator in OPERATORS.iter().filter(|operator| (operator.is_there)(kind)) {
            let is_wanted = won.as_ref().is_none_or(|won| won.iter().any(operator.makes));
            if is_wanted && !aten.take_over(operator.name, key, operator.kernel) {
                return Err(format!("the dispatcher refused {:?}", operator.name));
            }
        }
    }
    Ok(())
}
