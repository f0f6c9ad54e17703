//! The exported functions. Each has a twin with `_64` after its name, whose sizes have 64 bits.

use std::ffi::{c_int, c_void};

use kernsmith_core::DType::{F32, F64};
use kernsmith_core::problem;
use kernsmith_dropin::export;
use kernsmith_dropin::system::close;

use crate::gemm::{Signature, Types};
use crate::site::{Routine, enter};
use crate::vector;

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: the program's contract with the loader.
    unsafe { close(handle, || ()) }
}

macro_rules! routine {
    ($name:expr, $routine:expr) => {
        // SAFETY: the routine describes the function of this name in cuBLAS's headers.
        export!($name, |frame| unsafe { enter($name, &$routine, frame) });
    };
}

/// Exports a function and its twin. `$routine` may use `$is_wide`.
macro_rules! twins {
    ($name:expr, |$is_wide:ident| $routine:expr) => {
        routine!($name, {
            let $is_wide = false;
            $routine
        });
        routine!(concat!($name, "_64"), {
            let $is_wide = true;
            $routine
        });
    };
}

macro_rules! products {
    ($($name:literal: $types:expr, $is_strided:literal;)*) => {$(
        twins!($name, |is_wide| Routine::Gemm(Signature { types: $types, is_strided: $is_strided, is_wide }));
    )*};
}

macro_rules! vectors {
    ($($routine:ident: $single:literal $double:literal;)*) => {$(
        vectors!($routine, $single, F32);
        vectors!($routine, $double, F64);
    )*};
    ($routine:ident, $name:literal, $dtype:ident) => {
        twins!(concat!("cublas", $name, "_v2"), |is_wide| {
            Routine::Vector(vector::Signature { routine: problem::Routine::$routine, dtype: $dtype, is_wide })
        });
    };
}

/// These are only counted, so that a call log shows what is left.
macro_rules! counted {
    ($($why:literal: $($name:literal)*;)*) => {$($(
        twins!(concat!("cublas", $name), |_is_wide| Routine::Counted($why));
    )*)*};
}

routine!("cublasLtMatmul", Routine::LtMatmul);
routine!("cublasLtMatmulAlgoGetHeuristic", Routine::LtHeuristic);

products! {
    "cublasSgemm_v2": Types::Named(F32), false;
    "cublasDgemm_v2": Types::Named(F64), false;
    "cublasSgemmEx": Types::Operands, false;
    "cublasGemmEx": Types::OperandsAndCompute, false;
    "cublasSgemmStridedBatched": Types::Named(F32), true;
    "cublasDgemmStridedBatched": Types::Named(F64), true;
    "cublasGemmStridedBatchedEx": Types::OperandsAndCompute, true;
}

vectors! {
    Axpy: "Saxpy" "Daxpy";
    Scal: "Sscal" "Dscal";
    Copy: "Scopy" "Dcopy";
    Swap: "Sswap" "Dswap";
    Dot: "Sdot" "Ddot";
    Asum: "Sasum" "Dasum";
    Nrm2: "Snrm2" "Dnrm2";
    Iamax: "Isamax" "Idamax";
    Gemv: "Sgemv" "Dgemv";
    Ger: "Sger" "Dger";
}

counted! {
    "sums in f16": "Hgemm" "HgemmStridedBatched";
    "a batch of pointers":
        "HgemmBatched" "SgemmBatched" "DgemmBatched" "GemmBatchedEx"
        "SgemmGroupedBatched" "DgemmGroupedBatched" "GemmGroupedBatchedEx";
    "level 1 with chosen types": "AxpyEx" "ScalEx" "DotEx" "Nrm2Ex";
    "a batch of vectors": "SgemvBatched" "DgemvBatched" "SgemvStridedBatched" "DgemvStridedBatched";
    "symmetric": "Ssymm_v2" "Dsymm_v2" "Ssyrk_v2" "Dsyrk_v2" "Ssyr2k_v2" "Dsyr2k_v2" "Ssyrkx" "Dsyrkx";
    "triangular": "Strmm_v2" "Dtrmm_v2" "Strsm_v2" "Dtrsm_v2" "StrsmBatched" "DtrsmBatched";
    "complex":
        "Cgemm_v2" "Zgemm_v2" "CgemmEx" "Cgemm3m" "Zgemm3m" "CgemmBatched" "ZgemmBatched"
        "CgemmStridedBatched" "ZgemmStridedBatched" "Csymm_v2" "Zsymm_v2" "Chemm_v2" "Zhemm_v2"
        "Csyrk_v2" "Zsyrk_v2" "Cherk_v2" "Zherk_v2" "Csyr2k_v2" "Zsyr2k_v2" "Cher2k_v2" "Zher2k_v2"
        "Ctrmm_v2" "Ztrmm_v2" "Ctrsm_v2" "Ztrsm_v2" "CtrsmBatched" "ZtrsmBatched";
}
