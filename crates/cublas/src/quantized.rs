//! A call of `cublasLtMatmul` on FP8 or int8, in the one layout that cuBLASLt documents for them: both factors along k.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;

use kernsmith_core::problem::Quantized;
use kernsmith_core::problem::quantized::{Factors, Fp8, Scaling};
use kernsmith_core::{DType, Epilogue, FULL_ALIGN, Order, Problem, Trans};
use kernsmith_dispatch::cuda::{Context, Winner, despite_captures};
use kernsmith_dispatch::{Cache, Reason, Table};
use kernsmith_gpu::cuda::driver::{DevicePointer, Handle};
use kernsmith_gpu::cuda::{Arguments, LoadedPlan};

use crate::lt::{DESC_INPUT_SCALE_POINTERS, Descriptor, Matmul, Matrix};
use crate::scratch;
use crate::serve::{Decisions, Refusal, Request};
use crate::types::{self, Unsupported};

/// Of cuBLASLt's A and B, which are our B and A.
const DESC_SCALE_MODES: [c_int; 2] = [31, 32];
const DESC_FAST_ACCUM: c_int = 25;

const INT8: c_int = 3;
const INT32: c_int = 10;
const E4M3: c_int = 28;
const E5M2: c_int = 29;
const COMPUTE_32I: c_int = 72;
const STREAM_NON_BLOCKING: u32 = 1;

thread_local!(static IS_IN_OPERATOR: Cell<bool> = const { Cell::new(false) });

/// The operator library calls this around PyTorch's own 8-bit products, which it has already counted and decided.
#[unsafe(no_mangle)]
pub extern "C" fn kernsmith_cublas_in_operator(is_inside: bool) {
    IS_IN_OPERATOR.set(is_inside);
}

pub fn is_in_operator() -> bool {
    IS_IN_OPERATOR.get()
}

/// Whether a `cudaDataType` is one of those here.
pub fn is_narrow(data_type: c_int) -> bool {
    [INT8, E4M3, E5M2].contains(&data_type)
}

pub struct Product {
    problem: Quantized,
    /// In the problem's order. A scale that the caller has left out, which means 1, is null.
    operands: [DevicePointer; 6],
    stream: Handle,
    wants_own_bits: bool,
}

/// # Safety
/// The call must be valid.
pub unsafe fn read(call: &Matmul) -> Result<Product, Unsupported> {
    let (operation, [b, a, d]) = (call.operation, call.matrices);
    let is_dense = |it: &Matrix| it.order == Order::Col && it.batch == 1 && it.ld == it.rows;
    if call.transposes()? != [Trans::T, Trans::N] || !call.matrices.iter().all(is_dense) {
        return Err("8-bit operands that are batched, padded or not along k");
    } else if (b.columns, a.columns, a.rows) != (d.rows, d.columns, b.rows) {
        return Err("layouts of different sizes");
    }
    call.check_plain()?;
    let (epilogue, bias) = call.epilogue()?;
    let scales =
        DESC_INPUT_SCALE_POINTERS.map(|attribute| operation.get::<i64>(attribute).map(|address| address as u64));
    let scales = [scales[0]?, scales[1]?];
    let (factors, dtype, one) = match ([a, b, d].map(|it| it.data_type), call.arithmetic()?) {
        ([INT8, INT8, INT32], [COMPUTE_32I, INT32]) if scales == [0; 2] && epilogue == Epilogue::None => {
            (Factors::Int8, DType::Bf16, 1)
        }
        ([a @ (E4M3 | E5M2), b @ (E4M3 | E5M2), out], [types::COMPUTE_32F, 0]) if [a, b] != [E5M2; 2] => {
            let has_bias = epilogue == Epilogue::Bias;
            let dtype = types::dtype(out).map_err(|_| "an 8-bit result")?;
            // The bias of an f32 result is bf16.
            if epilogue != Epilogue::None && !(has_bias && dtype.bytes() == 2) {
                return Err("another epilogue");
            }
            let types = [a, b].map(|code| if code == E4M3 { Fp8::E4M3 } else { Fp8::E5M2 });
            let is_fast = operation.get::<i8>(DESC_FAST_ACCUM)? != 0;
            (Factors::Fp8 { types, scaling: scaling(operation, scales)?, is_fast, has_bias }, dtype, 1f32.to_bits())
        }
        _ => return Err("this mixture of 8-bit types"),
    };
    // SAFETY: the scalars are null, or on the host and of 32 bits.
    let [alpha, beta] = call.scalars.map(|it| (!it.is_null()).then(|| unsafe { it.cast::<u32>().read_unaligned() }));
    if [alpha, beta] != [Some(one), Some(0)] {
        return Err("8-bit operands with an alpha other than 1, or with a beta");
    }
    let [at_b, at_a, _, at_d] = call.addresses;
    let operands = [at_a, at_b, at_d, scales[0], scales[1], bias];
    let is_aligned = operands.iter().all(|address| address.is_multiple_of(FULL_ALIGN as u64));
    if !is_aligned || operands[..3].contains(&0) || [at_a, at_b].contains(&at_d) {
        return Err(types::BAD_OPERANDS);
    }
    Ok(Product {
        problem: Quantized { m: d.columns, n: d.rows, k: a.rows, factors, dtype },
        operands,
        stream: call.stream,
        wants_own_bits: call.wants_own_bits,
    })
}

fn scaling(operation: Descriptor, scales: [DevicePointer; 2]) -> Result<Scaling, Unsupported> {
    // Versions before 12.8 know no modes, and have only the first.
    match DESC_SCALE_MODES.map(|attribute| operation.get::<i32>(attribute).unwrap_or(0)) {
        [0, 0] => Ok(Scaling::Tensor),
        [3, 3] if !scales.contains(&0) => Ok(Scaling::Row),
        [5, 4] if !scales.contains(&0) => Ok(Scaling::Block),
        _ => Err("another kind of scales"),
    }
}

/// The address of an f32 that is 1.
fn device_one(context: &Context) -> Option<DevicePointer> {
    static ONES: Table<u64, Option<DevicePointer>> = Table::new();
    let (driver, mut address, mut stream, one) = (context.driver, 0, ptr::null_mut(), 1f32);
    // SAFETY: the pointers are to live values. The stream is our own, so no capture sees the copy.
    let make = || unsafe {
        let is_copied = (driver.cuMemAlloc_v2)(&mut address, size_of::<f32>()) == 0
            && (driver.cuStreamCreate)(&mut stream, STREAM_NON_BLOCKING) == 0
            && (driver.cuMemcpyHtoDAsync_v2)(address, (&raw const one).cast(), size_of::<f32>(), stream) == 0
            && (driver.cuStreamSynchronize)(stream) == 0;
        if !stream.is_null() {
            (driver.cuStreamDestroy_v2)(stream);
        }
        is_copied.then_some(address)
    };
    *ONES.get_or_insert_with(&context.id, || despite_captures(driver, make))
}

impl Request for Product {
    type Spelling = Quantized;

    fn decisions() -> &'static Decisions<Quantized> {
        static DECISIONS: Decisions<Quantized> = Cache::new();
        &DECISIONS
    }

    fn spelled(&self) -> Quantized {
        self.problem
    }

    fn canonical(&self) -> Result<Problem, Unsupported> {
        // cuBLASLt pads each row of B's block scales to four.
        let is_padded = matches!(self.problem.factors, Factors::Fp8 { scaling: Scaling::Block, .. })
            && !self.problem.k.is_multiple_of(512);
        let is_valid = self.problem.validate().is_ok() && !is_padded;
        is_valid.then_some(Problem::Quantized(self.problem)).ok_or("8-bit operands of these sizes")
    }

    fn stream(&self) -> Handle {
        self.stream
    }

    fn wants_own_bits(&self) -> bool {
        self.wants_own_bits
    }

    unsafe fn launch(&self, winner: &Winner, loaded: &LoadedPlan, context: &Context) -> Result<(), Refusal> {
        let mut operands = self.operands;
        for scale in operands[3..5].iter_mut().filter(|scale| **scale == 0 && self.problem.factors != Factors::Int8) {
            *scale = device_one(context).ok_or(Reason::NoScratch)?;
        }
        // SAFETY: the caller vouches for the operands and the context, and the scratch is this stream's or this call's.
        unsafe {
            Ok(scratch::lend(context, winner.plan.scratch_bytes, self.stream, |scratch| {
                let launched = loaded.launch(&Arguments { operands: &operands, scalars: &[], scratch }, self.stream);
                launched.map_err(|failure| winner.refused(&failure))
            })?)
        }
    }
}
