//! A product in cuBLAS: its plain call, the same with its own tuning, and then cuBLASLt's proposals, best first.

use std::ffi::c_int;
use std::rc::Rc;

use kernsmith_core::{Config, DType, Epilogue, Failure, Gemm, Math};

use crate::runtime::Frame;
use crate::runtime::cuda::{Buffer, Context};
use crate::vendor::VendorCall;
use crate::vendor::cublas::{Cublas, PLAIN, PointerMode, check, data_type, operation};
use crate::vendor::cublaslt::{self, DESC_BIAS_POINTER, Description, Scalar};

const GEMM_DEFAULT: c_int = -1;
const GEMM_AUTOTUNE: c_int = 999;
const AUTOTUNES_SINCE: c_int = 130_000;

pub fn calls(gemm: &Gemm, cublas: &Rc<Cublas>) -> Vec<VendorCall<Context>> {
    let (twin, mut calls) = (gemm.twin(), Vec::<VendorCall<Context>>::new());
    let autotuned = (cublas.version >= AUTOTUNES_SINCE).then_some(("autotune", GEMM_AUTOTUNE));
    for (name, algorithm) in [(PLAIN, GEMM_DEFAULT)].into_iter().chain(autotuned).filter(|_| is_plain(gemm)) {
        let cublas = cublas.clone();
        // SAFETY: the frame holds this product's operands.
        let plain = move |_: &Context, frame: &Frame<Buffer>| unsafe { launch(&cublas, &twin, frame, algorithm) };
        calls.push((Config::new(name), Rc::new(plain)));
    }
    if !gemm.is_empty() && gemm.k > 0 {
        calls.extend(cublaslt::proposals(cublas, describe(&twin)));
    }
    calls
}

fn describe(gemm: &Gemm) -> Description {
    Description {
        compute: compute_type(gemm),
        scalars: data_type(gemm.dtype.accumulator()),
        has_scalars: true,
        transposes: [gemm.trans_a, gemm.trans_b],
        types: [gemm.dtype, gemm.dtype, gemm.out].map(data_type),
        layouts: gemm.layouts(),
        epilogue: gemm.epilogue,
        // Private operands are 256-byte aligned unless the problem says that they are less so.
        align: if gemm.align == Gemm::FULL_ALIGN { 256 } else { gemm.align as u32 },
        settings: Vec::new(),
        pointers: gemm.epilogue.has_bias().then_some((DESC_BIAS_POINTER, 3)).into_iter().collect(),
    }
}

/// `cublasComputeType_t`.
fn compute_type(gemm: &Gemm) -> c_int {
    match (gemm.dtype, gemm.math) {
        (DType::F64, _) => 70,
        (_, Math::Tf32) => 77,
        _ => 68,
    }
}

/// Whether the plain call can compute a product.
fn is_plain(gemm: &Gemm) -> bool {
    let Gemm { m, n, k, batch, lda, ldb, ldc, epilogue, .. } = *gemm;
    epilogue == Epilogue::None && [m, n, k, batch, lda, ldb, ldc].iter().all(|&size| c_int::try_from(size).is_ok())
}

/// Queues one plain call of a column-major product.
///
/// # Safety
/// The frame must hold the operands of its row-major twin, whose A and B change places.
unsafe fn launch(cublas: &Cublas, gemm: &Gemm, frame: &Frame<Buffer>, algorithm: c_int) -> Result<(), Failure> {
    cublas.set_pointer_mode(PointerMode::Host)?;
    let [b, a, c] = [0, 1, 2].map(|index| frame.operands[index].address());
    let scalars = [0, 1].map(|index| Scalar::new(frame.scalars[index], data_type(gemm.dtype.accumulator())));
    let [alpha, beta] = scalars.each_ref().map(Scalar::pointer);
    let [m, n, k, batch] = [gemm.m, gemm.n, gemm.k, gemm.batch].map(|size| size as c_int);
    let [lda, ldb, ldc] = [gemm.lda, gemm.ldb, gemm.ldc].map(|ld| ld.max(1) as c_int);
    let [stride_a, stride_b, stride_c] = [gemm.stride_a, gemm.stride_b, gemm.stride_c].map(|stride| stride as i64);
    let (op_a, op_b) = (operation(gemm.trans_a), operation(gemm.trans_b));
    let (input, output, compute) = (data_type(gemm.dtype), data_type(gemm.out), compute_type(gemm));
    // SAFETY: the caller vouches for the operands, and the scalars outlive the call.
    #[rustfmt::skip]
    let status = unsafe {
        if batch == 1 {
            (cublas.functions.cublasGemmEx)(
                cublas.handle, op_a, op_b, m, n, k, alpha, a, input, lda, b, input, ldb, beta, c, output, ldc,
                compute, algorithm,
            )
        } else {
            (cublas.functions.cublasGemmStridedBatchedEx)(
                cublas.handle, op_a, op_b, m, n, k, alpha, a, input, lda, stride_a, b, input, ldb, stride_b,
                beta, c, output, ldc, stride_c, batch, compute, algorithm,
            )
        }
    };
    check("cublasGemmEx", status)
}
