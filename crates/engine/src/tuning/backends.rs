//! The back ends of this build. No other file of the tuner names one.

use std::path::Path;

use kernsmith_core::{Backend, Device, DeviceId, DeviceKind, Failure, Problem, Space, Vendor};

use super::TuningError;

type MakeBackend = fn(&Device, Option<&Vendor>) -> Result<Box<dyn Backend>, Failure>;

/// What each back end exports.
pub struct Exports {
    /// Which back end this is.
    pub kind: DeviceKind,
    /// Its name in messages.
    pub name: &'static str,
    /// Its devices, given the threads allowed, or why it is absent.
    pub devices: fn(Option<usize>) -> Result<Vec<Device>, String>,
    /// The space of a canonical problem.
    pub space: fn(&Problem, &Device) -> Space,
    /// The vendor libraries on this machine.
    pub vendors: fn() -> Vec<Vendor>,
    /// The vendor library in a file.
    pub vendor_at: fn(&Path) -> Option<Vendor>,
    /// The worker's side.
    pub backend: MakeBackend,
}

macro_rules! exports {
    ($kind:ident, $name:literal, $($module:ident)::+) => {{
        use $($module)::+::{backend, devices, space, vendor_at, vendors};
        Exports { kind: DeviceKind::$kind, name: $name, devices, space, vendors, vendor_at, backend }
    }};
}

/// Every back end.
pub const ALL: [Exports; 3] = [
    exports!(Cpu, "cpu", kernsmith_cpu),
    exports!(Cuda, "cuda", kernsmith_gpu::cuda),
    exports!(OpenCl, "opencl", kernsmith_gpu::opencl),
];

/// One back end.
pub fn of(kind: DeviceKind) -> &'static Exports {
    ALL.iter().find(|exports| exports.kind == kind).expect("every kind has a back end")
}

/// A device by name; with no name, the first CUDA GPU, else the CPU.
pub fn device(id: Option<DeviceId>, threads: Option<usize>) -> Result<Device, TuningError> {
    let Some(id) = id else {
        return device(Some(DeviceId::Cuda(0)), None).or_else(|_| device(Some(DeviceId::Cpu), threads));
    };
    let missing =
        |why: String| TuningError::Usage(format!("there is no device {id}: {why}; choose another with --device"));
    let devices = (of(id.kind()).devices)(threads.filter(|_| id == DeviceId::Cpu)).map_err(missing)?;
    let names: Vec<_> = devices.iter().map(|device| device.id.to_string()).collect();
    let others = if names.is_empty() { "none was found".to_owned() } else { format!("found {}", names.join(", ")) };
    devices.into_iter().find(|device| device.id == id).ok_or_else(|| missing(others))
}

/// The configurations that can compute a canonical problem on a device.
pub fn space(problem: &Problem, device: &Device) -> Space {
    (of(device.id.kind()).space)(problem, device)
}

/// The vendor in a file: PyTorch's operators, or one of a back end's libraries.
pub fn vendor_at(kind: DeviceKind, path: &Path) -> Option<Vendor> {
    kernsmith_aten::vendor_at(path, kind).or_else(|| (of(kind).vendor_at)(path))
}

/// A back end's vendor library, by path or name.
pub fn vendor(kind: DeviceKind, library: &str) -> Option<Vendor> {
    let exports = of(kind);
    let path = Path::new(library);
    if path.is_file() {
        return vendor_at(kind, &std::path::absolute(path).ok()?);
    }
    if library.eq_ignore_ascii_case(kernsmith_aten::NAME) {
        // On the CPU it also has a BLAS inside. Its operators join any race that has one of them.
        return kernsmith_cpu::pytorch().filter(|_| kind == DeviceKind::Cpu).or_else(|| kernsmith_aten::find(kind));
    }
    (exports.vendors)().into_iter().find(|vendor| vendor.name.eq_ignore_ascii_case(library))
}
