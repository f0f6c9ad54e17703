//! The exported functions. Each has a twin with `_64` after its name, whose sizes have 64 bits.

use kernsmith_core::DType::{F32, F64};
use kernsmith_dropin::export;

use crate::gemm::{Signature, Types};
use crate::site::{Routine, enter};

macro_rules! routine {
    ($name:expr, $routine:expr) => {
        // SAFETY: the routine describes the function of this name in cuBLAS's headers.
        export!($name, |frame| unsafe { enter($name, &$routine, frame) });
    };
}

macro_rules! served {
    ($($name:literal: $types:expr, $is_strided:literal;)*) => {$(
        routine!($name, Routine::Gemm(Signature { types: $types, is_strided: $is_strided, is_wide: false }));
        routine!(concat!($name, "_64"), Routine::Gemm(Signature { types: $types, is_strided: $is_strided, is_wide: true }));
    )*};
}

/// These are only counted, so that a call log shows what is left.
macro_rules! counted {
    ($($why:literal: $($name:literal)*;)*) => {$($(
        routine!(concat!("cublas", $name), Routine::Counted($why));
        routine!(concat!("cublas", $name, "_64"), Routine::Counted($why));
    )*)*};
}

routine!("cublasLtMatmul", Routine::LtMatmul);

served! {
    "cublasSgemm_v2": Types::Named(F32), false;
    "cublasDgemm_v2": Types::Named(F64), false;
    "cublasSgemmEx": Types::Operands, false;
    "cublasGemmEx": Types::OperandsAndCompute, false;
    "cublasSgemmStridedBatched": Types::Named(F32), true;
    "cublasDgemmStridedBatched": Types::Named(F64), true;
    "cublasGemmStridedBatchedEx": Types::OperandsAndCompute, true;
}

counted! {
    "sums in f16": "Hgemm" "HgemmStridedBatched";
    "a batch of pointers":
        "HgemmBatched" "SgemmBatched" "DgemmBatched" "GemmBatchedEx"
        "SgemmGroupedBatched" "DgemmGroupedBatched" "GemmGroupedBatchedEx";
    "level 2 is not served on a GPU": "Sgemv_v2" "Dgemv_v2" "Sger_v2" "Dger_v2";
    "symmetric": "Ssymm_v2" "Dsymm_v2" "Ssyrk_v2" "Dsyrk_v2" "Ssyr2k_v2" "Dsyr2k_v2" "Ssyrkx" "Dsyrkx";
    "triangular": "Strmm_v2" "Dtrmm_v2" "Strsm_v2" "Dtrsm_v2" "StrsmBatched" "DtrsmBatched";
    "complex":
        "Cgemm_v2" "Zgemm_v2" "CgemmEx" "Cgemm3m" "Zgemm3m" "CgemmBatched" "ZgemmBatched"
        "CgemmStridedBatched" "ZgemmStridedBatched" "Csymm_v2" "Zsymm_v2" "Chemm_v2" "Zhemm_v2"
        "Csyrk_v2" "Zsyrk_v2" "Cherk_v2" "Zherk_v2" "Csyr2k_v2" "Zsyr2k_v2" "Cher2k_v2" "Zher2k_v2"
        "Ctrmm_v2" "Ztrmm_v2" "Ctrsm_v2" "Ztrsm_v2" "CtrsmBatched" "ZtrsmBatched";
}
