//! CLBlast, the vendor on every OpenCL device, loaded at run time.

use std::ffi::c_int;
use std::path::Path;
use std::ptr;
use std::rc::Rc;

use kernsmith_core::problem::{Blas, Routine};
use kernsmith_core::{Config, DType, Epilogue, Failure, FailureKind, Gemm, Problem, Trans, Vendor, libraries};
use libloading::Library;
use opencl3::memory::ClMem;
use opencl3::types::{cl_command_queue, cl_event, cl_mem};

use super::queue::Queue;
use crate::portable::{Enqueue, Frame, Runtime};

const NAME: &str = "CLBlast";
const ROW_MAJOR: c_int = 101;

/// CLBlast, if it is installed.
pub fn vendors() -> Vec<Vendor> {
    libraries::find("libclblast", &[], &[]).first().and_then(|path| vendor_at(path)).into_iter().collect()
}

/// The vendor that this file is, judged by its name.
pub fn vendor_at(path: &Path) -> Option<Vendor> {
    let is_clblast = path.file_name()?.to_string_lossy().to_lowercase().contains("clblast");
    is_clblast.then(|| Vendor { name: NAME.to_owned(), path: path.to_owned() })
}

/// Calls a routine. Its prototype is taken from the arguments, which must each have the C type exactly.
macro_rules! routine {
    ($clblast:expr, $name:expr, $($arg:expr),+ $(,)?) => {{
        let name: &str = &$name;
        let routine = $clblast.symbol::<unsafe extern "C" fn($(routine!(@type $arg)),+) -> c_int>(name)?;
        match routine($($arg),+) {
            0 => Ok(()),
            status => Err(FailureKind::Unsupported.because(format!("{name} failed with status {status}"))),
        }
    }};
    (@type $arg:expr) => { _ };
}

/// A type that CLBlast computes in, with its letter in the routines' names.
trait Real: Copy + 'static {
    const LETTER: char;
    fn of(value: f64) -> Self;
}

impl Real for f32 {
    const LETTER: char = 'S';
    fn of(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const LETTER: char = 'D';
    fn of(value: f64) -> Self {
        value
    }
}

fn transpose(trans: Trans) -> c_int {
    if trans == Trans::N { 111 } else { 112 }
}

/// The loaded library.
pub(super) struct ClBlast {
    library: Library,
    pub version: String,
}

impl ClBlast {
    pub fn load(vendor: &Vendor) -> Result<Self, Failure> {
        // SAFETY: loading runs the library's initialisers; the user chose it, or it is in a folder of libraries.
        let library = unsafe { Library::new(&vendor.path) }
            .map_err(|error| FailureKind::Unsupported.because(format!("{}: {error}", vendor.path.display())))?;
        // It has no routine that tells its version.
        let file = vendor.path.canonicalize().unwrap_or_else(|_| vendor.path.clone());
        let file = file.file_name().unwrap_or_default().to_string_lossy();
        Ok(Self { library, version: file.split_once(".so.").map_or(&*file, |(_, version)| version).to_owned() })
    }

    /// # Safety
    ///
    /// `F` must be the routine's type, and is not to be called after the library is dropped.
    unsafe fn symbol<F: Copy>(&self, name: &str) -> Result<F, Failure> {
        // SAFETY: passed on to the caller.
        unsafe { self.library.get::<F>(name).map(|symbol| *symbol) }
            .map_err(|error| FailureKind::Unsupported.because(error))
    }

    /// The ways to compute a problem. Its half-precision routines sum in half precision, so they are no rival.
    pub fn configs(problem: &Problem) -> Vec<Config> {
        let way = |name: &str| Config::new(NAME).with("call", name);
        match problem {
            _ if problem.dtype().bytes() == 2 => Vec::new(),
            Problem::Gemm(gemm) if gemm.epilogue != Epilogue::None || gemm.is_empty() || gemm.k == 0 => Vec::new(),
            Problem::Gemm(gemm) if gemm.batch > 1 => vec![way("batched")],
            // The plain routine allocates its workspace in every call.
            Problem::Gemm(_) => vec![way("plain"), way("workspace")],
            // It has no negative increments, and its iamax gives a 32-bit position.
            Problem::Blas(blas)
                if blas.incx.min(blas.incy) > 0 && blas.m.min(blas.n) > 0 && blas.routine != Routine::Iamax =>
            {
                vec![way("plain")]
            }
            _ => Vec::new(),
        }
    }

    pub fn prepare(
        self: &Rc<Self>,
        queue: &Queue,
        problem: &Problem,
        config: &Config,
    ) -> Result<Enqueue<Queue>, Failure> {
        let has_workspace = config.text("call") == Some("workspace");
        match (problem, problem.dtype()) {
            _ if !Self::configs(problem).contains(config) => {}
            (Problem::Gemm(gemm), DType::F32) => return self.gemm::<f32>(queue, *gemm, has_workspace),
            (Problem::Gemm(gemm), _) => return self.gemm::<f64>(queue, *gemm, has_workspace),
            (Problem::Blas(blas), DType::F32) => return Ok(self.blas::<f32>(*blas)),
            (Problem::Blas(blas), _) => return Ok(self.blas::<f64>(*blas)),
            _ => {}
        }
        Err(FailureKind::Unsupported.because(format!("{NAME} cannot compute {problem} as {config}")))
    }

    #[rustfmt::skip]
    fn gemm<T: Real>(self: &Rc<Self>, queue: &Queue, gemm: Gemm, has_workspace: bool) -> Result<Enqueue<Queue>, Failure> {
        let Gemm { m, n, k, lda, ldb, ldc, stride_a, stride_b, stride_c, batch, .. } = gemm;
        let (trans_a, trans_b, letter) = (transpose(gemm.trans_a), transpose(gemm.trans_b), T::LETTER);
        let mut workspace = None;
        if has_workspace {
            let (mut handle, mut bytes) = (queue.queue.get(), 0usize);
            // SAFETY: the arguments follow clblast_c.h. Our offsets are never 0, which is all that it asks of them.
            unsafe {
                routine!(self, format!("CLBlast{letter}GemmTempBufferSize"), ROW_MAJOR, trans_a, trans_b, m, n, k,
                    1usize, lda, 1usize, ldb, 1usize, ldc, &raw mut handle, &raw mut bytes)?;
            }
            workspace = Some(queue.allocate(bytes.max(1))?);
        }
        let this = self.clone();
        Ok(Box::new(move |queue, frame| {
            let Handles { arrays, mut handle, event } = Handles::of(queue, frame);
            let ((a, a_first), (b, b_first), (c, c_first)) = (arrays[0], arrays[1], arrays[2]);
            let (alpha, beta, handle) = (T::of(frame.scalars[0]), T::of(frame.scalars[1]), &raw mut handle);
            // SAFETY: the arguments follow clblast_c.h, and the frame's buffers hold this product.
            unsafe {
                match &workspace {
                    Some(workspace) => routine!(this, format!("CLBlast{letter}gemmWithTempBuffer"), ROW_MAJOR, trans_a,
                        trans_b, m, n, k, alpha, a, a_first, lda, b, b_first, ldb, beta, c, c_first, ldc, handle, event,
                        workspace.get()),
                    None if batch > 1 => routine!(this, format!("CLBlast{letter}gemmStridedBatched"), ROW_MAJOR, trans_a,
                        trans_b, m, n, k, alpha, a, a_first, lda, stride_a, b, b_first, ldb, stride_b, beta, c, c_first,
                        ldc, stride_c, batch, handle, event),
                    None => routine!(this, format!("CLBlast{letter}gemm"), ROW_MAJOR, trans_a, trans_b, m, n, k, alpha,
                        a, a_first, lda, b, b_first, ldb, beta, c, c_first, ldc, handle, event),
                }
            }
        }))
    }

    #[rustfmt::skip]
    fn blas<T: Real>(self: &Rc<Self>, blas: Blas) -> Enqueue<Queue> {
        let Blas { m, n, lda, .. } = blas;
        let (incx, incy) = (blas.incx as usize, blas.incy as usize);
        let (this, name) = (self.clone(), format!("CLBlast{}{}", T::LETTER, blas.routine.name()));
        Box::new(move |queue, frame| {
            let Handles { arrays, mut handle, event } = Handles::of(queue, frame);
            let (alpha, beta, handle) = (T::of(frame.scalars[0]), T::of(frame.scalars[1]), &raw mut handle);
            // SAFETY: the arguments follow clblast_c.h, and the frame's buffers hold this call.
            unsafe {
                match (blas.routine, &arrays[..]) {
                    (Routine::Scal, &[x]) => routine!(this, name, n, alpha, x.0, x.1, incx, handle, event),
                    (Routine::Axpy, &[x, y]) => routine!(this, name, n, alpha, x.0, x.1, incx, y.0, y.1, incy, handle, event),
                    (Routine::Copy | Routine::Swap, &[x, y]) =>
                        routine!(this, name, n, x.0, x.1, incx, y.0, y.1, incy, handle, event),
                    (Routine::Asum | Routine::Nrm2, &[x, result]) =>
                        routine!(this, name, n, result.0, result.1, x.0, x.1, incx, handle, event),
                    (Routine::Dot, &[x, y, result]) =>
                        routine!(this, name, n, result.0, result.1, x.0, x.1, incx, y.0, y.1, incy, handle, event),
                    (Routine::Gemv, &[a, x, y]) => routine!(this, name, ROW_MAJOR, transpose(blas.trans), m, n, alpha,
                        a.0, a.1, lda, x.0, x.1, incx, beta, y.0, y.1, incy, handle, event),
                    (Routine::Ger, &[a, x, y]) => routine!(this, name, ROW_MAJOR, m, n, alpha, x.0, x.1, incx, y.0, y.1,
                        incy, a.0, a.1, lda, handle, event),
                    _ => Err(FailureKind::Unsupported.because(format!("{NAME} has no {name}"))),
                }
            }
        })
    }
}

/// A frame in CLBlast's terms.
struct Handles {
    /// Each operand's buffer and offset.
    arrays: Vec<(cl_mem, usize)>,
    handle: cl_command_queue,
    event: *mut cl_event,
}

impl Handles {
    fn of(queue: &Queue, frame: &Frame<<Queue as Runtime>::Buffer>) -> Self {
        let arrays = frame.operands.iter().map(|place| (place.buffer.get(), place.first)).collect();
        Self { arrays, handle: queue.queue.get(), event: ptr::null_mut() }
    }
}
