//! The CUDA back end. The driver, NVRTC and the vendors' libraries are loaded at run time, so one executable runs with no GPU, with
//! CUDA 12 and with CUDA 13. Serving a [`Plan`](crate::Plan) needs the driver alone.

#[cfg(test)]
pub(crate) mod tests;

use kernsmith_core::{Backend, Device, Failure, Vendor};

use crate::harness::GpuBackend;
pub use crate::op::{family_version, space};
use crate::runtime::cuda::Context;
pub use crate::runtime::cuda::{Arguments, LoadedPlan, Program, describe, devices, driver, launcher};
pub use crate::vendor::cublas::{vendor_at, vendors};
use crate::vendor::{cublas, pytorch};

/// A back end on a GPU, with a vendor's library to race if one is given. It stays on the thread that made it.
pub fn backend(device: &Device, vendor: Option<&Vendor>) -> Result<Box<dyn Backend>, Failure> {
    Ok(Box::new(open(device, vendor)?))
}

fn open(device: &Device, vendor: Option<&Vendor>) -> Result<GpuBackend<Context>, Failure> {
    let context = Context::new(device)?;
    let load = |vendor: &Vendor| match vendor.name.as_str() {
        kernsmith_aten::NAME => pytorch::load(&context, device, &vendor.path),
        _ => cublas::load(&context, &vendor.path),
    };
    let library = vendor.map(load).transpose()?;
    Ok(GpuBackend::new(device, context, library))
}
