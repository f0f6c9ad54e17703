//! Timing by graph replay, which keeps the host's cost of launching out of the result.

use std::ptr;

use kernsmith_core::Failure;

use super::context::Context;
use super::driver::{Driver, Handle, cu};

/// Lets cuBLAS do what it must while it is captured.
const CAPTURE_MODE_RELAXED: i32 = 2;
/// A graph that is shorter than this is replayed once more before the clock starts.
const WARM_UP_BELOW_US: f64 = 2_000.0;

/// Calls recorded once, to be replayed and timed.
pub struct Recording {
    driver: &'static Driver,
    graph: Handle,
    events: [Handle; 2],
    calls: usize,
    /// How long the last replay took.
    replay_us: Option<f64>,
}

impl Recording {
    /// Records `call(0)` to `call(calls - 1)`, which queue work on the context's stream.
    pub fn new(
        context: &Context,
        calls: usize,
        call: impl FnMut(usize) -> Result<(), Failure>,
    ) -> Result<Self, Failure> {
        let driver = context.driver;
        let mut recording =
            Self { driver, graph: ptr::null_mut(), events: [ptr::null_mut(); 2], calls, replay_us: None };
        let mut captured = ptr::null_mut();
        // SAFETY: the stream is the context's, the capture is always ended, and each handle is destroyed once.
        unsafe {
            cu!(driver, cuStreamBeginCapture_v2(context.stream, CAPTURE_MODE_RELAXED))?;
            let queued = (0..calls).try_for_each(call);
            let ended = cu!(driver, cuStreamEndCapture(context.stream, &mut captured));
            let built = queued
                .and(ended)
                .and_then(|()| cu!(driver, cuGraphInstantiateWithFlags(&mut recording.graph, captured, 0)));
            if !captured.is_null() {
                (driver.cuGraphDestroy)(captured);
            }
            built?;
            for event in &mut recording.events {
                cu!(driver, cuEventCreate(event, 0))?;
            }
        }
        Ok(recording)
    }

    /// Replays at least `calls` calls, and returns the microseconds that one took. `is_long` says that one call takes
    /// milliseconds, before that has been measured.
    pub fn time(&mut self, context: &Context, calls: usize, is_long: bool) -> Result<f64, Failure> {
        let (driver, stream, replays) = (self.driver, context.stream, calls.div_ceil(self.calls).max(1));
        let mut elapsed_ms = 0.0;
        // SAFETY: the handles are live, and whoever recorded the calls keeps their memory and kernels.
        unsafe {
            // With work ahead of it in the queue, the first timed replay does not wait for the host.
            if self.replay_us.map_or(!is_long, |replay_us| replay_us < WARM_UP_BELOW_US) {
                cu!(driver, cuGraphLaunch(self.graph, stream))?;
            }
            cu!(driver, cuEventRecord(self.events[0], stream))?;
            for _ in 0..replays {
                cu!(driver, cuGraphLaunch(self.graph, stream))?;
            }
            cu!(driver, cuEventRecord(self.events[1], stream))?;
            context.finish()?;
            cu!(driver, cuEventElapsedTime(&mut elapsed_ms, self.events[0], self.events[1]))?;
        }
        let replay_us = 1e3 * f64::from(elapsed_ms) / replays as f64;
        self.replay_us = Some(replay_us);
        Ok(replay_us / self.calls as f64)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        // SAFETY: each handle is ours, or null if it was never made.
        unsafe {
            for event in self.events.into_iter().filter(|event| !event.is_null()) {
                (self.driver.cuEventDestroy_v2)(event);
            }
            if !self.graph.is_null() {
                (self.driver.cuGraphExecDestroy)(self.graph);
            }
        }
    }
}
