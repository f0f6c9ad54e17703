//! Oclgrind simulates a device, and reports races, divergent barriers and accesses out of bounds.

use std::env;
use std::process::Command;

use kernsmith_core::conformance::{Case, Report};
use kernsmith_gpu::opencl;

use crate::{assert_clean, canonical, skip};

/// Problems, and the parameters pinned so that each path of the kernels is taken.
const SAMPLE: &[(&str, &str)] = &[
    ("gemm:9x14x21,beta=1,epilogue=bias", "slices=1,buffers=2,split=1,depth=8"),
    ("gemm:12x8x40,trans=TT,batch=2", "slices=4,buffers=1,split=3,depth=8"),
    ("gemm:5x7x18,dtype=f16,trans=NT", "slices=2,buffers=2,repack=both,depth=8"),
    ("axpy:75,incx=-2", "vector=4,unroll=2"),
    ("gemv:70x10,trans=T,beta=1", "vector=2,ways=16,unroll=1,split=2"),
    ("expr:9x130,y=argmax(x*r),r=row", "vector=1,ways=32,unroll=1,split=32"),
];
const TEST: &str = "oclgrind::finds_no_fault";
const INSIDE: &str = "KERNSMITH_TEST_UNDER_OCLGRIND";

#[test]
fn finds_no_fault() {
    if env::var_os(INSIDE).is_some() {
        return run_sample();
    }
    let mut command = Command::new("oclgrind");
    // Its simulator lacks some of the instructions that its own optimiser emits.
    command
        .args(["--data-races", "--max-wgsize", "64", "--build-options", "-cl-opt-disable -Dalways_inline="])
        .arg(env::current_exe().unwrap());
    // Oclgrind preloads itself, which a loader that is opened by name would not notice.
    command.env("OPENCL_DYLIB_PATH", "liboclgrind-rt.so");
    let output = command.args(["--exact", TEST, "--nocapture"]).env(INSIDE, "1").output();
    let Some(output) = output.ok().or_else(|| skip("Oclgrind is not installed")) else { return };
    let (results, faults) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && results.contains("1 passed") && faults.is_empty(), "{results}{faults:.4000}");
}

fn run_sample() {
    let device = opencl::devices(None).unwrap().remove(0);
    assert!(device.model.contains("Oclgrind"), "{}", device.model);
    let (mut backend, mut report) = (opencl::backend(&device, None).unwrap(), Report::default());
    for (text, pins) in SAMPLE {
        let problem = canonical(text);
        let pins = pins.split(',').map(|pin| pin.split_once('=').unwrap());
        let space = pins
            .fold(opencl::space(&problem, &device), |space, (name, value)| space.fixed(name, &value.into()).unwrap());
        let configs = vec![space.default_config().unwrap().clone()];
        Case { seed: 0, problem, configs }.run(&mut *backend, &mut report);
    }
    assert_clean(&report);
}
