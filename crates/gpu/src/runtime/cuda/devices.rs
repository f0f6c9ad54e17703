//! Describing the machine's NVIDIA GPUs, without creating a context.

use std::env;
use std::ffi::{CStr, c_int};

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Device, DeviceId, Failure, Hardware};

use super::driver::{Driver, cu, driver};
use super::nvrtc::nvrtc;

const MULTIPROCESSOR_COUNT: c_int = 16;
const L2_CACHE_SIZE: c_int = 38;
const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;
const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: c_int = 97;
const MPS_ENABLED: c_int = 133;

/// The GPUs that can be tuned, or why there are none.
pub fn devices(_threads: Option<usize>) -> Result<Vec<Device>, String> {
    let driver = driver()?;
    let with_compiler = |index| {
        let device = describe(driver, index).map_err(|failure| failure.detail)?;
        Ok(Device { software: format!("{}, {}", device.software, nvrtc()?.version), ..device })
    };
    (0..count(driver).map_err(|failure| failure.detail)?).map(with_compiler).collect()
}

fn count(driver: &Driver) -> Result<usize, Failure> {
    let mut count = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { cu!(driver, cuDeviceGetCount(&mut count)) }.map(|()| count as usize)
}

/// The compute capability of each GPU.
pub(super) fn capabilities() -> Vec<u32> {
    let of = |index| match describe(driver().ok()?, index).ok()?.hardware {
        Hardware::Cuda(spec) => Some(spec.capability),
        _ => None,
    };
    (0..driver().ok().and_then(|driver| count(driver).ok()).unwrap_or(0)).map_while(of).collect()
}

/// One GPU, as the driver alone knows it: its `software` names no compiler.
pub fn describe(driver: &Driver, index: usize) -> Result<Device, Failure> {
    let (mut device, mut version, mut memory, mut name, mut uuid) = (0, 0, 0, [0u8; 256], [0; 16]);
    // SAFETY: every pointer is to a live value of the size that the driver writes.
    unsafe {
        cu!(driver, cuDriverGetVersion(&mut version))?;
        cu!(driver, cuDeviceGet(&mut device, index as c_int))?;
        cu!(driver, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int - 1, device))?;
        cu!(driver, cuDeviceGetUuid_v2(&mut uuid, device))?;
        cu!(driver, cuDeviceTotalMem_v2(&mut memory, device))?;
    }
    let attribute = |attribute| {
        let mut value = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { cu!(driver, cuDeviceGetAttribute(&mut value, attribute, device)) }.map(|()| value as usize)
    };
    let spec = CudaSpec {
        capability: (10 * attribute(COMPUTE_CAPABILITY_MAJOR)? + attribute(COMPUTE_CAPABILITY_MINOR)?) as u32,
        multiprocessors: attribute(MULTIPROCESSOR_COUNT)?,
        shared_bytes: attribute(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        l2_bytes: attribute(L2_CACHE_SIZE)?,
    };
    let mut software = format!("CUDA driver {}.{}", version / 1000, version % 1000 / 10);
    // A client of MPS sees only its share. Drivers before 12.3 lack the attribute.
    if attribute(MPS_ENABLED).is_ok_and(|is_enabled| is_enabled != 0) {
        software += &format!(" under MPS on {} multiprocessors", spec.multiprocessors);
    }
    Ok(Device {
        id: DeviceId::Cuda(index),
        model: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        threads: 0,
        software: software + &settings(),
        unique: uuid.iter().map(|byte| format!("{byte:02x}")).collect(),
        memory_bytes: memory as u64,
        hardware: Hardware::Cuda(spec),
    })
}

/// The variables that change how fast cuBLAS or the GPU is, so that a race holds only under the same ones.
fn settings() -> String {
    let variables = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let matters = |(name, value): &(String, String)| match name.as_str() {
        _ if value.is_empty() => false,
        "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE" => value != "100",
        _ => name.starts_with("CUBLAS_EMULAT") && value != "0",
    };
    let mut settings: Vec<_> = variables.filter(matters).map(|(name, value)| format!(" with {name}={value}")).collect();
    settings.sort();
    settings.concat()
}
