//! Launching a tuned kernel on PyTorch's current stream, with scratch from its allocator.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use kernsmith_aten::{Place, Tensor, Type};
use kernsmith_core::Problem;
use kernsmith_dispatch::cuda::{Context, Winner, despite_captures};
use kernsmith_dispatch::{Host, Origin, Plans, Reason, own_bits};
use kernsmith_dropin::{Mode, plans_beside};
use kernsmith_gpu::cuda::Arguments;
use kernsmith_gpu::cuda::driver::Handle;

use crate::torch;

/// The functions of PyTorch's CUDA build.
struct Functions {
    guard: unsafe extern "C" fn(c_int, *mut *mut c_void) -> c_int,
    unguard: unsafe extern "C" fn(*mut c_void) -> c_int,
    stream: unsafe extern "C" fn(c_int, *mut Handle) -> c_int,
}

// SAFETY: these are the functions' signatures.
static FUNCTIONS: LazyLock<Option<Functions>> = LazyLock::new(|| unsafe {
    let aten = torch().aten;
    Some(Functions {
        guard: aten.function("aoti_torch_create_cuda_guard")?,
        unguard: aten.function("aoti_torch_delete_cuda_guard")?,
        stream: aten.function("aoti_torch_get_current_cuda_stream")?,
    })
});

/// Makes a GPU the current one until it is dropped, as the kernels that we replace do.
pub struct Guard(*mut c_void, &'static Functions);

impl Guard {
    pub fn new(place: Place) -> Option<Self> {
        let (functions, mut guard) = (place.is_cuda().then(|| FUNCTIONS.as_ref())??, null_mut());
        // SAFETY: the pointer is to a live value.
        (unsafe { (functions.guard)(place.index, &mut guard) } == 0).then(|| Self(guard, functions))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // SAFETY: the guard is freed once.
        unsafe { (self.1.unguard)(self.0) };
    }
}

/// Calls `work` with a GPU's context, which a [`Guard`] has made current, and with PyTorch's stream on it.
fn on_device<T>(place: Place, work: impl FnOnce(&'static Context, Handle) -> Result<T, Reason>) -> Result<T, Reason> {
    let (functions, mut stream) = (FUNCTIONS.as_ref().ok_or(Reason::Failed)?, null_mut());
    // SAFETY: the pointer is to a live value.
    let has_stream = unsafe { (functions.stream)(place.index, &mut stream) } == 0;
    work(Context::current_or_primary(place.index).filter(|_| has_stream).ok_or(Reason::Failed)?, stream)
}

/// Why tuning a problem for a GPU could find no kernel, if that is so.
pub fn why_no_kernels(problem: &Problem, place: Place) -> Option<&'static str> {
    on_device(place, |context, _| Ok(kernsmith_gpu::why_no_kernels(problem, &context.device.hardware))).ok()?
}

/// Waits for a dense tensor of int32 and copies it to the host, unless its stream is being captured in a graph.
pub fn read_unless_captured(tensor: &Tensor) -> Option<Vec<i32>> {
    let mut values = vec![0; tensor.sizes().iter().product::<i64>() as usize];
    let (from, bytes, mut capture) = (tensor.address() as u64, size_of_val(&values[..]), 0);
    // SAFETY: the stream is PyTorch's, and both sides of the copy have that many bytes until it is done.
    let copy = |Context { driver, .. }: &Context, stream| unsafe {
        // Another thread may be capturing.
        Ok(despite_captures(driver, || {
            (driver.cuStreamIsCapturing)(stream, &mut capture) == 0
                && capture == 0
                && (driver.cuMemcpyDtoHAsync_v2)(values.as_mut_ptr().cast(), from, bytes, stream) == 0
                && (driver.cuStreamSynchronize)(stream) == 0
        }))
    };
    (on_device(tensor.place(), copy) == Ok(true)).then_some(values)
}

pub struct Kernel {
    winner: Winner,
    plans: &'static Plans,
    place: Place,
    /// The context that it was chosen for.
    context: u64,
}

impl Kernel {
    pub fn choose(problem: &Problem, place: Place, host: &Host) -> Result<(Self, Origin), Reason> {
        if own_bits::is_asked_of_gpu() {
            return Err(Reason::OwnBits);
        }
        let (plans, rival) = (plans_beside(Some(host))?, (Mode::current() != Mode::Always).then_some(host));
        on_device(place, |context, _| {
            let winner = Winner::choose(problem, context, plans, rival)?;
            let origin = winner.origin;
            Ok((Self { winner, plans, place, context: context.id }, origin))
        })
    }

    /// # Safety
    /// The addresses must be those of its problem's operands, which lie as the scalars say.
    pub unsafe fn run(&self, operands: &[u64], scalars: &[f64]) -> Result<(), Reason> {
        let bytes = self.winner.plan.scratch_bytes as i64;
        let scratch = (bytes > 0).then(|| torch().aten.empty(&[bytes], &[1], Type::U8, self.place));
        let arguments = Arguments { operands, scalars, scratch: scratch.as_ref().map_or(0, |it| it.address() as u64) };
        on_device(self.place, |context, stream| {
            if context.id != self.context {
                return Err(Reason::Stale);
            }
            // SAFETY: the caller's contract, and the context is current and the winner's.
            unsafe {
                let loaded = self.winner.loaded(context, self.plans, stream)?;
                loaded.launch(&arguments, stream).map_err(|failure| self.winner.refused(&failure))
            }
        })
    }
}
