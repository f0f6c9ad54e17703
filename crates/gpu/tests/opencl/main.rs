//! The OpenCL back end, on the first OpenCL device, or on the one that `KERNSMITH_TEST_DEVICE` names.
#![cfg(feature = "opencl")]

mod export;
mod formulas;
mod gemm;
#[cfg(unix)]
mod loader;
mod oclgrind;

use std::env;
use std::io::Write;

use kernsmith_core::conformance::{Report, Suite};
use kernsmith_core::{Candidate, Device, DeviceKind, Problem, measure};
use kernsmith_gpu::opencl;

/// Says why a test cannot run. In CI everything is installed, so there it is a failure.
fn skip<T>(why: &str) -> Option<T> {
    assert!(env::var_os("CI").is_none(), "{why}");
    let _ = writeln!(std::io::stderr(), "skipped: {why}");
    None
}

fn device() -> Option<Device> {
    let wanted = env::var("KERNSMITH_TEST_DEVICE").unwrap_or_else(|_| "opencl:0".to_owned());
    match opencl::devices(None) {
        Ok(devices) => Some(devices.into_iter().find(|device| device.id.to_string() == wanted).expect("the device")),
        Err(why) => skip(&why),
    }
}

/// How many cases a suite has, unless `KERNSMITH_TEST_CASES` asks for a longer run.
fn cases(usual: usize) -> usize {
    env::var("KERNSMITH_TEST_CASES").map_or(usual, |count| count.parse().expect("a count of cases"))
}

fn canonical(text: &str) -> Problem {
    text.parse::<Problem>().unwrap().canonical(DeviceKind::OpenCl)
}

fn assert_clean(report: &Report) {
    let violations: Vec<_> = report.violations.iter().map(ToString::to_string).collect();
    assert!(violations.is_empty(), "{}", violations.join("\n"));
    assert!(!report.passed.is_empty());
}

fn conform(suite: &Suite, device: &Device) {
    let mut backend = opencl::backend(device, None).unwrap();
    assert_clean(&suite.run(kernsmith_core::Gemm::GROUP, &mut *backend, &|problem| opencl::space(problem, device)));
}

/// Verifies every way in which CLBlast computes these problems.
fn verify_clblast(problems: &[&str]) {
    let Some(device) = device() else { return };
    let Some(vendor) = opencl::vendors().pop().or_else(|| skip("CLBlast is not installed")) else { return };
    let mut backend = opencl::backend(&device, Some(&vendor)).unwrap();
    for problem in problems.iter().map(|text| canonical(text)) {
        backend.open(&problem).unwrap();
        let configs = backend.vendor_configs();
        assert!(!configs.is_empty(), "{problem}");
        for config in configs {
            let outcome = measure::evaluate(&mut *backend, &problem, &Candidate::Vendor(config), &Default::default());
            assert!(outcome.is_ok(), "{problem}: {outcome:?}");
        }
    }
}
