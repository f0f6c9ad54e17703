use std::io::Write;

use kernsmith_core::conformance::Suite;
use kernsmith_core::device::{OpenClMake, OpenClSpec};
use kernsmith_core::measure::{self, Terms};
use kernsmith_core::{Candidate, DType, Device, FailureKind, Hardware};
use kernsmith_gpu::opencl;

use crate::{canonical, cases, conform, device, verify_clblast};

pub const H100: OpenClSpec = OpenClSpec {
    make: OpenClMake::Nvidia,
    units: 132,
    clock_mhz: 1980,
    max_threads: 1024,
    local_bytes: 49_152,
    cache_bytes: 4_325_376,
    max_buffer_bytes: 21_000_000_000,
    has_f64: true,
};
pub const PHONE: OpenClSpec = OpenClSpec {
    make: OpenClMake::OtherGpu,
    units: 4,
    max_threads: 64,
    local_bytes: 8192,
    max_buffer_bytes: 1 << 28,
    has_f64: false,
    ..H100
};

pub fn imagined(spec: OpenClSpec) -> Device {
    Device {
        id: "opencl:0".parse().unwrap(),
        model: "imagined".to_owned(),
        threads: 0,
        software: String::new(),
        unique: String::new(),
        memory_bytes: 4 * spec.max_buffer_bytes,
        hardware: Hardware::OpenCl(spec),
    }
}

#[test]
fn conforms() {
    let Some(device) = device() else { return };
    conform(&Suite { seed: 600, cases: cases(10), dtypes: DType::ALL.into(), max_size: 100 }, &device);
}

#[test]
fn gelu_is_zero_far_below_zero() {
    let Some(device) = device() else { return };
    let problem = canonical("gemm:9x9x20000,epilogue=bias_gelu");
    let (mut backend, space) = (opencl::backend(&device, None).unwrap(), opencl::space(&problem, &device));
    backend.open(&problem).unwrap();
    let candidate = Candidate::Generated(space.default_config().unwrap().clone());
    measure::verify(&mut *backend, &problem, &candidate, &Terms::default()).unwrap();
}

#[test]
fn clblast_is_called_rightly() {
    verify_clblast(&["gemm:33x20x17,trans=TN,ldc=24,beta=1", "gemm:8x9x10,batch=3"]);
}

#[test]
fn no_kernel_beats_the_floor() {
    let Some(device) = device() else { return };
    let (mut backend, problem) = (opencl::backend(&device, None).unwrap(), canonical("gemm:128x128x128"));
    let floor_us = backend.limits().unwrap().floor_us(&problem).unwrap();
    assert!(floor_us > 0.0);
    backend.open(&problem).unwrap();
    let config = opencl::space(&problem, &device).default_config().unwrap().clone();
    let terms = Terms { floor_us: floor_us / 10.0, ..Terms::default() };
    measure::evaluate(&mut *backend, &problem, &Candidate::Generated(config), &terms).unwrap();
}

#[test]
fn a_problem_larger_than_the_device_is_too_big() {
    let Some(device) = device() else { return };
    let failure = opencl::backend(&device, None).unwrap().open(&canonical("gemm:900000x900000x8")).unwrap_err();
    assert_eq!(failure.kind, FailureKind::TooBig);
}

#[test]
fn repacking_stays_within_the_workspace() {
    let repacks = |workspace: usize, which: &str| {
        let space = opencl::space(&canonical(&format!("gemm:30x500x100,ws={workspace}")), &imagined(H100));
        space.fixed("repack", &which.into()).is_ok()
    };
    assert!(repacks(3200, "a") && repacks(50_000, "b") && repacks(53_200, "both"));
    assert!(!repacks(3199, "a") && !repacks(3200, "b") && !repacks(50_000, "both"));
}

#[test]
fn double_precision_needs_the_extension() {
    let problem = canonical("gemm:64x64x64,dtype=f64");
    assert!(opencl::space(&problem, &imagined(PHONE)).families.is_empty());
    assert!(opencl::space(&problem, &imagined(H100)).default_config().is_some());
}

#[test]
fn every_miopengemm_geometry_has_legal_starts_on_large_and_small_devices() {
    let Ok(corpus) = std::env::var("KERNSMITH_CORPUS") else {
        return writeln!(std::io::stderr(), "skipped: KERNSMITH_CORPUS is not set").unwrap();
    };
    for line in std::fs::read_to_string(corpus + "/workloads/miopengemm.txt").unwrap().lines() {
        for spec in [H100, PHONE] {
            let space = opencl::space(&canonical(line), &imagined(spec));
            assert!(space.families[0].starts.iter().all(|start| space.contains(start)), "{line}");
        }
    }
}

#[test]
fn a_deep_product_is_split_over_the_whole_device() {
    let space = opencl::space(&canonical("gemm:32x32x60000,trans=TN"), &imagined(H100));
    assert!(space.default_config().unwrap().size("split").unwrap() >= 64);
}
