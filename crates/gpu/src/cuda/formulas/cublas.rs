//! cuBLAS's routines of levels 1 and 2.

use std::ffi::c_int;
use std::ptr;
use std::rc::Rc;

use kernsmith_core::problem::{Blas, Routine};
use kernsmith_core::{Config, DType, Failure, FailureKind, Problem, Vendor};

use super::runtime::Stream;
use crate::cuda::context::Buffer;
use crate::cuda::cublas::{check, operation};
use crate::cuda::driver::Handle;
use crate::cuda::functions;
use crate::portable::{Enqueue, Library, Place, Real, Runtime, call_routine};

/// What NVIDIA recommends for Hopper.
const WORKSPACE_BYTES: usize = 32 << 20;

struct Loaded {
    library: &'static libloading::Library,
    handle: Handle,
    workspace: Buffer,
}

/// A cuBLAS handle that is bound to a stream.
pub(super) struct Cublas {
    loaded: Rc<Loaded>,
    version: String,
}

impl Cublas {
    /// The back end for products has loaded the same library, and with it cuBLASLt, and knows its version.
    pub fn load(stream: &Stream, vendor: &Vendor, version: String) -> Result<Self, Failure> {
        let library = functions::open(&vendor.path).map_err(|why| FailureKind::Unsupported.because(why))?;
        let (workspace, mut handle): (_, Handle) = (stream.allocate(WORKSPACE_BYTES)?, ptr::null_mut());
        // SAFETY: the arguments follow cublas_api.h, and the workspace lives as long as the handle. Setting the stream
        // resets the workspace, so it comes first.
        unsafe {
            call_routine!(library, check, "cublasCreate_v2", &raw mut handle)?;
            let loaded = Rc::new(Loaded { library, handle, workspace });
            call_routine!(library, check, "cublasSetStream_v2", handle, stream.context.stream)?;
            call_routine!(library, check, "cublasSetWorkspace_v2", handle, loaded.workspace.address, WORKSPACE_BYTES)?;
            Ok(Self { loaded, version })
        }
    }

    /// cuBLAS is column-major, so it sees the transpose of our A.
    #[rustfmt::skip]
    fn enqueue<T: Real>(&self, blas: Blas) -> Enqueue<Stream> {
        let loaded = self.loaded.clone();
        let name = match blas.routine {
            Routine::Iamax => format!("cublasI{}amax_v2", T::LETTER.to_ascii_lowercase()),
            routine => format!("cublas{}{}_v2", T::LETTER, routine.name()),
        };
        let [m, n, lda] = [blas.m, blas.n, blas.lda].map(|size| size as c_int);
        let [incx, incy] = [blas.incx, blas.incy].map(|increment| increment as c_int);
        // A result that goes to the device is not waited for, and neither is ours.
        let is_reduction = matches!(blas.routine, Routine::Dot | Routine::Asum | Routine::Nrm2 | Routine::Iamax);
        Box::new(move |stream, frame| {
            let Loaded { library, handle, .. } = *loaded;
            let address = |place: &Place<Buffer>| place.buffer.address + (place.first * size_of::<T>()) as u64;
            let arrays: Vec<u64> = frame.operands.iter().map(address).collect();
            let scalars = [frame.scalars[0], frame.scalars[1]].map(T::of);
            let [alpha, beta] = scalars.each_ref().map(ptr::from_ref);
            macro_rules! call {
                ($($argument:expr),*) => { call_routine!(library, check, name, handle, $($argument),*) };
            }
            // SAFETY: the arguments follow cublas_api.h, and the frame's buffers hold this call.
            unsafe {
                call_routine!(library, check, "cublasSetPointerMode_v2", handle, c_int::from(is_reduction))?;
                match (blas.routine, &arrays[..]) {
                    (Routine::Scal, &[x]) => call!(n, alpha, x, incx),
                    (Routine::Axpy, &[x, y]) => call!(n, alpha, x, incx, y, incy),
                    (Routine::Copy | Routine::Swap, &[x, y]) => call!(n, x, incx, y, incy),
                    (Routine::Asum | Routine::Nrm2, &[x, result]) => call!(n, x, incx, result),
                    (Routine::Dot, &[x, y, result]) => call!(n, x, incx, y, incy, result),
                    (Routine::Iamax, &[x, _]) => {
                        let Place { buffer, first } = frame.operands[1];
                        let offset = first * size_of::<u64>();
                        call!(n, x, incx, buffer.address + offset as u64)?;
                        if frame.is_timed { Ok(()) } else { count_from_zero(stream, buffer, offset) }
                    }
                    (Routine::Gemv, &[a, x, y]) => {
                        call!(operation(blas.trans.flipped()), n, m, alpha, a, lda, x, incx, beta, y, incy)
                    }
                    (Routine::Ger, &[a, x, y]) => call!(n, m, alpha, y, incy, x, incx, a, lda),
                    _ => Err(FailureKind::Unsupported.because(format!("cuBLAS has no {name}"))),
                }
            }
        })
    }
}

/// Turns cuBLAS's position, which has 32 bits and counts from 1, into ours, so that it can pass the same check.
fn count_from_zero(stream: &Stream, buffer: &Buffer, offset: usize) -> Result<(), Failure> {
    let mut theirs = [0; size_of::<c_int>()];
    stream.read(buffer, offset, &mut theirs)?;
    stream.context.write(buffer, offset, &(i64::from(c_int::from_ne_bytes(theirs)) - 1).to_ne_bytes())
}

impl Library<Stream> for Cublas {
    fn version(&self) -> String {
        self.version.clone()
    }

    fn configs(&self, problem: &Problem) -> Vec<Config> {
        let has_call = matches!(problem, Problem::Blas(blas) if blas.is_standard());
        has_call.then(|| Config::new("cublas")).into_iter().collect()
    }

    fn prepare(&self, _: &Stream, problem: &Problem, _: &Config) -> Result<Enqueue<Stream>, Failure> {
        match *problem {
            Problem::Blas(blas) if blas.dtype == DType::F64 => Ok(self.enqueue::<f64>(blas)),
            Problem::Blas(blas) => Ok(self.enqueue::<f32>(blas)),
            _ => Err(FailureKind::Unsupported.because(format!("cuBLAS has no {}", problem.op()))),
        }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        let _ = unsafe { call_routine!(self.library, check, "cublasDestroy_v2", self.handle) };
    }
}
