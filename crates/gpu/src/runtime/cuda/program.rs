//! Running a plan with the driver alone. The tuner and the drop-in library launch in the same way.

use std::ffi::{CString, c_void};
use std::sync::Arc;

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{DType, Failure, FailureKind};

use super::driver::{DevicePointer, Driver, Handle};
use super::kernel::{Kernel, Module};
use super::tensor_map::Encoded;
use crate::runtime::{Address, Arg, Launch, Plan, Source};

/// The most that a kernel's parameters take.
const PARAMETER_BYTES: usize = 4096;

/// The memory and the scalars of one call.
#[derive(Clone, Copy, Debug)]
pub struct Arguments<'a> {
    /// The lowest address of each operand of the canonical problem.
    pub operands: &'a [DevicePointer],
    /// The problem's scalars, such as alpha and beta.
    pub scalars: &'a [f64],
    /// [`Plan::scratch_bytes`] bytes of any content, aligned to 256.
    pub scratch: DevicePointer,
}

/// A plan with its kernels.
pub struct LoadedPlan {
    launches: Vec<Launch>,
    programs: Vec<Arc<Program>>,
}

impl LoadedPlan {
    /// Gets each source's program from `load`.
    pub fn new(plan: &Plan, load: impl FnMut(&Source) -> Result<Arc<Program>, Failure>) -> Result<Self, Failure> {
        Ok(Self { launches: plan.launches.clone(), programs: plan.sources.iter().map(load).collect::<Result<_, _>>()? })
    }

    /// Queues one call on a stream. It allocates no device memory and does not wait, so it can be captured in a graph.
    ///
    /// # Safety
    /// The arguments must be operands of the plan's problem, with its alignment, in the kernels' context. Nothing else
    /// may use the scratch until the call has run.
    pub unsafe fn launch(&self, arguments: &Arguments, stream: Handle) -> Result<(), Failure> {
        // SAFETY: an operation writes its launches for its own sources, and the caller vouches for the memory.
        self.launches.iter().try_for_each(|it| unsafe { self.programs[it.source].launch(it, arguments, stream) })
    }
}

/// The kernels of one source, in the context that was current when they were loaded.
pub struct Program(Vec<(String, Kernel)>);

impl Program {
    /// Loads the binary of a source into the current context.
    pub fn load(driver: &'static Driver, source: &Source, spec: &CudaSpec, code: &[u8]) -> Result<Self, Failure> {
        let module = Module::load(driver, spec, code)?;
        let find = |name: &String| {
            let symbol = CString::new(name.as_str()).map_err(|error| FailureKind::Build.because(error))?;
            let kernel = module.kernel(&symbol, source.shared_bytes)?;
            let registers = kernel.registers()?;
            // A warp that asks for registers which its block never had would wait for ever.
            if source.registers.is_some_and(|wanted| wanted != registers) {
                return Err(FailureKind::Build.because(format!("the compiler gave each thread {registers} registers")));
            }
            Ok((name.clone(), kernel))
        };
        source.kernels.iter().map(find).collect::<Result<_, _>>().map(Self)
    }

    /// Queues a kernel, unless its grid is empty.
    ///
    /// # Safety
    /// The launch's arguments must have the kernel's types, and keep it within the call's memory.
    pub(crate) unsafe fn launch(&self, launch: &Launch, arguments: &Arguments, stream: Handle) -> Result<(), Failure> {
        let Some((_, kernel)) = self.0.iter().find(|(name, _)| name == launch.kernel) else {
            return Err(FailureKind::Build.because(format!("the program has no kernel `{}`", launch.kernel)));
        };
        if launch.grid.groups.contains(&0) {
            return Ok(());
        }
        let mut parameters = Parameters { bytes: [0; PARAMETER_BYTES], used: 0, driver: kernel.driver(), arguments };
        let mut starts = Vec::with_capacity(2 * launch.args.len());
        for arg in &launch.args {
            starts.push(parameters.push(arg)?);
            // An array's address already includes its offset.
            if matches!(arg, Arg::Operand(_) | Arg::Scratch { .. }) {
                starts.push(parameters.push(&Arg::Ulong(0))?);
            }
        }
        let pointers: Vec<*const c_void> =
            starts.into_iter().map(|start| parameters.bytes[start..].as_ptr().cast()).collect();
        // SAFETY: the caller vouches for the arguments, whose bytes the pointers borrow.
        unsafe { kernel.launch(launch.grid, stream, &pointers) }
    }
}

/// The bytes of a launch's parameters, each aligned as C aligns it.
#[repr(C, align(128))]
struct Parameters<'a> {
    bytes: [u8; PARAMETER_BYTES],
    used: usize,
    driver: &'a Driver,
    arguments: &'a Arguments<'a>,
}

impl Parameters<'_> {
    /// Appends a value, and returns where it starts.
    fn push(&mut self, arg: &Arg) -> Result<usize, Failure> {
        let scalars = self.arguments.scalars;
        Ok(match *arg {
            Arg::Operand(index) => self.put(self.address(Address::Operand(index)).to_ne_bytes()),
            Arg::Scratch { start_bytes, .. } => self.put(self.address(Address::Scratch(start_bytes)).to_ne_bytes()),
            Arg::Pointer(address) => self.put(self.address(address).to_ne_bytes()),
            Arg::Scalar(index, dtype) => self.push(&Arg::Real(scalars[index], dtype))?,
            Arg::Real(value, DType::F64) => self.put(value.to_ne_bytes()),
            Arg::Real(value, _) => self.put((value as f32).to_ne_bytes()),
            Arg::Uint(value) => self.put(value.to_ne_bytes()),
            Arg::Ulong(value) => self.put(value.to_ne_bytes()),
            Arg::UnlessZero { scalar, count } => self.put(if scalars[scalar] == 0.0 { 0 } else { count }.to_ne_bytes()),
            Arg::Preset(index, ref constant) => self.push(&match (scalars.get(index), &**constant) {
                (Some(&value), Arg::Uint(_)) => Arg::Uint(value as i64 as u32),
                (Some(&value), Arg::Ulong(_)) => Arg::Ulong(value as u64),
                (Some(&value), &Arg::Real(_, dtype)) => Arg::Real(value, dtype),
                (_, constant) => constant.clone(),
            })?,
            Arg::TensorMap(None) => self.put(Encoded::ZERO.0),
            Arg::TensorMap(Some(ref map)) => self.put(map.encode(self.driver, self.address(map.address))?.0),
            Arg::Struct(_, ref fields) => {
                // Aligned for any field, so that each lies at the offset that C gives it.
                self.used = self.used.next_multiple_of(align_of::<Self>());
                let start = self.used;
                fields.iter().try_for_each(|(_, field)| self.push(field).map(drop))?;
                start
            }
        })
    }

    fn put<const N: usize>(&mut self, value: [u8; N]) -> usize {
        let start = self.used.next_multiple_of(N);
        self.used = start + N;
        self.bytes[start..self.used].copy_from_slice(&value);
        start
    }

    fn address(&self, address: Address) -> DevicePointer {
        match address {
            Address::Null => 0,
            Address::Operand(index) => self.arguments.operands[index],
            Address::Scratch(bytes) => self.arguments.scratch + bytes as u64,
        }
    }
}
