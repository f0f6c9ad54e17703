//! cuBLAS as the vendor: its plain GEMM, and through [`super::cublas_lt`] every algorithm that cuBLASLt proposes.

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::ptr;

use kernsmith_core::{Config, DType, Epilogue, Failure, FailureKind, Gemm, Math, Trans, Vendor};

use super::context::{Buffer, Context};
use super::cublas_lt::{Lt, Matmul};
use super::driver::{DevicePointer, Handle};
use super::functions::{self, functions};
use super::nvrtc::find_in_toolkits;
use super::plan::Arguments;

/// Four times what NVIDIA recommends for Hopper, so that no algorithm is left out for want of it.
const WORKSPACE_BYTES: usize = 128 << 20;
const GEMM_DEFAULT: c_int = -1;
const PLAIN: &str = "cublas";
const LT: &str = "cublaslt";

functions! {
    struct Functions {
        cublasCreate_v2(*mut Handle);
        cublasDestroy_v2(Handle);
        cublasGetVersion_v2(Handle, *mut c_int);
        cublasSetStream_v2(Handle, Handle);
        cublasSetWorkspace_v2(Handle, DevicePointer, usize);
        cublasGemmEx(
            Handle, c_int, c_int, c_int, c_int, c_int, *const c_void, DevicePointer, c_int, c_int,
            DevicePointer, c_int, c_int, *const c_void, DevicePointer, c_int, c_int, c_int, c_int,
        );
        cublasGemmStridedBatchedEx(
            Handle, c_int, c_int, c_int, c_int, c_int, *const c_void, DevicePointer, c_int, c_int, i64,
            DevicePointer, c_int, c_int, i64, *const c_void, DevicePointer, c_int, c_int, i64, c_int, c_int, c_int,
        );
    }
}

/// The cuBLAS that a program here would most likely use.
pub fn vendors() -> Vec<Vendor> {
    find_in_toolkits("libcublas", "cublas").iter().find_map(|path| vendor_at(path)).into_iter().collect()
}

/// The vendor in a file, if that is cuBLAS.
pub fn vendor_at(path: &Path) -> Option<Vendor> {
    let name = path.file_name()?.to_str()?;
    let path = path.with_file_name(name.replace("cublasLt", "cublas"));
    name.contains("cublas").then(|| Vendor { name: "cuBLAS".to_owned(), path })
}

/// `cudaDataType`.
pub fn data_type(dtype: DType) -> c_int {
    match dtype {
        DType::F32 => 0,
        DType::F64 => 1,
        DType::F16 => 2,
        DType::Bf16 => 14,
    }
}

/// `cublasComputeType_t`.
pub fn compute_type(gemm: &Gemm) -> c_int {
    match (gemm.dtype, gemm.math) {
        (DType::F64, _) => 70,
        (_, Math::Tf32) => 77,
        _ => 68,
    }
}

/// `cublasOperation_t`.
pub fn operation(trans: Trans) -> c_int {
    c_int::from(trans == Trans::T)
}

/// Turns a `cublasStatus_t` into a failure.
pub fn check(function: &str, status: c_int) -> Result<(), Failure> {
    let kind = match status {
        0 => return Ok(()),
        1 | 3 => FailureKind::Surroundings,
        13 => FailureKind::Crash,
        _ => FailureKind::Unsupported,
    };
    Err(kind.because(format!("{function} returned status {status}")))
}

/// Alpha or beta, in the type that the product is summed in.
pub struct Scalar(u64);

impl Scalar {
    pub fn new(value: f64, gemm: &Gemm) -> Self {
        Self(if gemm.dtype == DType::F64 { value.to_bits() } else { (value as f32).to_bits().into() })
    }

    pub fn pointer(&self) -> *const c_void {
        ptr::from_ref(&self.0).cast()
    }
}

/// One way to compute the open problem.
#[derive(Clone, Copy)]
pub enum Way {
    Plain,
    /// The heuristic's proposal of this rank.
    Lt(usize),
}

/// A loaded cuBLAS, bound to a context's stream.
pub struct Cublas {
    functions: Functions,
    handle: Handle,
    stream: Handle,
    workspace: Buffer,
    /// The open problem as cuBLAS sees it: column-major, with A and B in each other's place.
    gemm: Gemm,
    matmul: Option<Matmul>,
    lt: &'static Lt,
    pub version: String,
}

impl Cublas {
    pub fn load(context: &Context, path: &Path) -> Result<Self, Failure> {
        let unusable = |why: String| FailureKind::Unsupported.because(format!("cannot use {}: {why}", path.display()));
        // pip's copy does not say where its cuBLASLt is. Once that is loaded, it is found, as are its functions.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let _ = functions::open(&path.with_file_name(name.replace("cublas", "cublasLt")));
        let library = functions::open(path).map_err(unusable)?;
        let (functions, lt) = (Functions::load(library).map_err(unusable)?, Lt::new(library).map_err(unusable)?);
        let workspace = context.allocate(WORKSPACE_BYTES)?;
        let (mut handle, mut version) = (ptr::null_mut(), 0);
        // SAFETY: the context is current, and the workspace lives as long as the handle. Setting the stream resets the
        // workspace, so it comes first.
        unsafe {
            check("cublasCreate", (functions.cublasCreate_v2)(&mut handle))?;
            check("cublasGetVersion", (functions.cublasGetVersion_v2)(handle, &mut version))?;
            check("cublasSetStream", (functions.cublasSetStream_v2)(handle, context.stream))?;
            check("cublasSetWorkspace", (functions.cublasSetWorkspace_v2)(handle, workspace.address, workspace.bytes))?;
        }
        let version = format!("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
        let gemm = Gemm::new(0, 0, 0, DType::F32);
        Ok(Self { functions, handle, stream: context.stream, workspace, gemm, matmul: None, lt, version })
    }

    /// Turns to a canonical problem.
    pub fn open(&mut self, gemm: &Gemm) {
        self.gemm = gemm.twin();
        self.matmul = None;
    }

    /// The ways to compute the open problem: the plain call unless there is an epilogue, then cuBLASLt's, best first.
    pub fn configs(&mut self) -> Vec<Config> {
        let proposals = self.matmul().map_or(0, |matmul| matmul.proposals());
        let lt = (0..proposals).map(|rank| Config::new(LT).with("rank", rank as i64));
        self.has_plain_call().then(|| Config::new(PLAIN)).into_iter().chain(lt).collect()
    }

    fn has_plain_call(&self) -> bool {
        let Gemm { m, n, k, batch, lda, ldb, ldc, epilogue, .. } = self.gemm;
        epilogue == Epilogue::None && [m, n, k, batch, lda, ldb, ldc].iter().all(|&size| c_int::try_from(size).is_ok())
    }

    fn matmul(&mut self) -> Option<&Matmul> {
        if self.matmul.is_none() && !self.gemm.is_empty() && self.gemm.k > 0 {
            self.matmul = Matmul::new(self.lt, self.handle, &self.gemm, &self.workspace).ok();
        }
        self.matmul.as_ref()
    }

    /// The way that a configuration names.
    pub fn way(&mut self, config: &Config) -> Result<Way, Failure> {
        match (config.family(), config.size("rank")) {
            (PLAIN, None) if self.has_plain_call() => Ok(Way::Plain),
            (LT, Some(rank)) if self.matmul().is_some_and(|matmul| rank < matmul.proposals()) => Ok(Way::Lt(rank)),
            _ => Err(FailureKind::Unsupported.because(format!("cuBLAS does not offer {config} for this problem"))),
        }
    }

    /// Queues one call.
    ///
    /// # Safety
    /// The arguments must be operands of the open problem.
    pub unsafe fn launch(&self, way: Way, arguments: &Arguments) -> Result<(), Failure> {
        let swapped = Arguments { a: arguments.b, b: arguments.a, ..*arguments };
        if let (Way::Lt(rank), Some(matmul)) = (way, &self.matmul) {
            // SAFETY: the caller vouches for the operands.
            return unsafe { matmul.launch(rank, &swapped, self.stream) };
        }
        let (gemm, Arguments { a, b, c, .. }) = (&self.gemm, swapped);
        let scalars = [arguments.alpha, arguments.beta].map(|value| Scalar::new(value, gemm));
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
                (self.functions.cublasGemmEx)(
                    self.handle, op_a, op_b, m, n, k, alpha, a, input, lda, b, input, ldb, beta, c, output, ldc,
                    compute, GEMM_DEFAULT,
                )
            } else {
                (self.functions.cublasGemmStridedBatchedEx)(
                    self.handle, op_a, op_b, m, n, k, alpha, a, input, lda, stride_a, b, input, ldb, stride_b,
                    beta, c, output, ldc, stride_c, batch, compute, GEMM_DEFAULT,
                )
            }
        };
        check("cublasGemmEx", status)
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { (self.functions.cublasDestroy_v2)(self.handle) };
    }
}
