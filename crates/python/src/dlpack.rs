//! Reading DLPack capsules, as `dlpack.h` lays them out. They are only looked at, so each still frees its own tensor.

use std::ffi::c_void;
use std::slice;

use kernsmith_core::{DType, DeviceId};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi::{PyCapsule_GetPointer, PyCapsule_IsValid};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;
const FLAG_READ_ONLY: u64 = 1;

/// `DLTensor`, which is also how a `DLManagedTensor` starts.
#[repr(C)]
struct Raw {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    manager: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: Raw,
}

/// A stack of matrices. A lone matrix is a stack of one.
pub struct Array {
    pub address: usize,
    pub device: DeviceId,
    pub dtype: DType,
    /// Matrices, rows and columns.
    pub shape: [usize; 3],
    /// In elements.
    pub strides: [i64; 3],
    pub is_read_only: bool,
}

impl Array {
    /// DLPack does not say which GPU managed memory belongs to, so `managed_on` does.
    pub fn of(capsule: &Bound<'_, PyCapsule>, managed_on: usize) -> PyResult<Self> {
        let capsule = capsule.as_ptr();
        // SAFETY: the object is a capsule.
        let named = |name: &std::ffi::CStr| unsafe {
            (PyCapsule_IsValid(capsule, name.as_ptr()) != 0).then(|| PyCapsule_GetPointer(capsule, name.as_ptr()))
        };
        // SAFETY: a capsule's name tells what it holds, and every version starts with its number.
        unsafe {
            match (named(c"dltensor_versioned"), named(c"dltensor")) {
                (Some(pointer), _) if pointer.cast::<u32>().read() == 1 => {
                    let Versioned { flags, tensor, .. } = &*pointer.cast();
                    Self::from_raw(tensor, flags & FLAG_READ_ONLY != 0, managed_on)
                }
                (_, Some(pointer)) => Self::from_raw(&*pointer.cast(), false, managed_on),
                _ => Err(PyTypeError::new_err("expected an unused capsule of DLPack 0 or 1")),
            }
        }
    }

    unsafe fn from_raw(raw: &Raw, is_read_only: bool, managed_on: usize) -> PyResult<Self> {
        let device = match raw.device_type {
            CPU | CUDA_HOST => DeviceId::Cpu,
            CUDA => DeviceId::Cuda(raw.device_id as usize),
            CUDA_MANAGED => DeviceId::Cuda(managed_on),
            _ => return Err(PyTypeError::new_err("expected an array on the CPU or on a CUDA GPU")),
        };
        let dtype = match (raw.code, raw.bits, raw.lanes) {
            (FLOAT, 16, 1) => DType::F16,
            (BFLOAT, 16, 1) => DType::Bf16,
            (FLOAT, 32, 1) => DType::F32,
            (FLOAT, 64, 1) => DType::F64,
            _ => return Err(PyTypeError::new_err("expected an array of float16, bfloat16, float32 or float64")),
        };
        let rank @ (2 | 3) = raw.ndim as usize else { return Err(PyValueError::new_err("expected 2 or 3 dimensions")) };
        let mut shape = [1; 3];
        // SAFETY: the shape has a size for each dimension.
        shape[3 - rank..].copy_from_slice(unsafe { slice::from_raw_parts(raw.shape, rank) });
        let mut strides = [shape[1] * shape[2], shape[2], 1];
        if !raw.strides.is_null() {
            // SAFETY: as for the shape.
            strides[3 - rank..].copy_from_slice(unsafe { slice::from_raw_parts(raw.strides, rank) });
        }
        let address = raw.data.expose_provenance() + raw.byte_offset as usize;
        Ok(Self { address, device, dtype, shape: shape.map(|size| size as usize), strides, is_read_only })
    }
}
