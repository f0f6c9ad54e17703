//! Asking cuBLAS for the state of a handle.

use std::ffi::c_int;
use std::ptr;

use kernsmith_dropin::system::Object;
use kernsmith_gpu::cuda::driver::Handle;

use crate::types::{self, INVALID, Unsupported};

const DEFAULT_MATH: c_int = 0;
pub const TENSOR_OP_MATH: c_int = 1;
pub const TF32_TENSOR_OP_MATH: c_int = 3;
/// Our kernels never sum in less than f32, so this flag changes nothing.
const MATH_DISALLOW_REDUCED_PRECISION_REDUCTION: c_int = 16;

/// What a handle adds to a call.
pub struct State {
    pub stream: Handle,
    /// Whether scalars, and results that are one number, are in the host's memory.
    pub has_scalars_on_host: bool,
    /// The default, or one of the two modes for tensor cores.
    pub math_mode: c_int,
}

type Getter<T> = unsafe extern "C" fn(Handle, *mut T) -> c_int;

/// The functions that tell a handle's state.
pub struct Getters {
    stream: Getter<Handle>,
    pointer_mode: Getter<c_int>,
    math_mode: Getter<c_int>,
    multiprocessors: Getter<c_int>,
}

impl Getters {
    pub fn new(cublas: &Object) -> Option<Self> {
        // SAFETY: these are the functions' signatures.
        unsafe {
            Some(Self {
                stream: cublas.function("cublasGetStream_v2")?.cast(),
                pointer_mode: cublas.function("cublasGetPointerMode_v2")?.cast(),
                math_mode: cublas.function("cublasGetMathMode")?.cast(),
                multiprocessors: cublas.function("cublasGetSmCountTarget")?.cast(),
            })
        }
    }

    /// A handle's state, if our kernels can honour it.
    ///
    /// # Safety
    /// The handle must be null or one of this library's.
    pub unsafe fn state(&self, handle: Handle) -> Result<State, Unsupported> {
        let (mut stream, mut pointer_mode, mut math_mode, mut multiprocessors) = (ptr::null_mut(), 0, 0, 0);
        // SAFETY: the handle is the caller's, and the pointers are to live values.
        let statuses = unsafe {
            [
                (self.stream)(handle, &mut stream),
                (self.pointer_mode)(handle, &mut pointer_mode),
                (self.math_mode)(handle, &mut math_mode),
                (self.multiprocessors)(handle, &mut multiprocessors),
            ]
        };
        let math_mode = math_mode & !MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        if statuses != [0; 4] {
            Err(INVALID)
        } else if ![DEFAULT_MATH, TENSOR_OP_MATH, TF32_TENSOR_OP_MATH].contains(&math_mode) {
            Err("a pedantic or emulated math mode")
        } else if multiprocessors != 0 {
            Err(types::PART_OF_THE_GPU)
        } else {
            Ok(State { stream, has_scalars_on_host: pointer_mode == types::POINTER_MODE_HOST, math_mode })
        }
    }
}
