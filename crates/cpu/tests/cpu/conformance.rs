//! The shared conformance suite, on every instruction set that this processor has.

use kernsmith_core::conformance::Suite;
use kernsmith_core::problem::conv;
use kernsmith_core::{DType, Device, DeviceKind, Hardware, Problem};

fn conforms(device: &Device, suite: &Suite) {
    let mut backend = kernsmith_cpu::backend(device, None).unwrap();
    let report =
        suite.run(kernsmith_core::Gemm::GROUP, &mut *backend, &|problem| kernsmith_cpu::space(problem, device));
    let violations: Vec<_> = report.violations.iter().take(10).map(ToString::to_string).collect();
    assert!(violations.is_empty(), "on {}:\n{}", device.model, violations.join("\n"));
    assert_eq!(report.passed.keys().collect::<Vec<_>>(), ["dot", "outer"]);
}

#[test]
fn every_instruction_set_conforms() {
    for (index, device) in kernsmith_cpu::instruction_sets(6).iter().enumerate() {
        conforms(device, &Suite { seed: 1000 * index as u64, cases: 60, dtypes: DType::ALL.to_vec(), max_size: 70 });
    }
}

#[test]
fn forward_convolutions_conform_on_every_instruction_set() {
    for (index, device) in kernsmith_cpu::instruction_sets(5).iter().enumerate() {
        let suite = Suite { seed: 500 * index as u64, cases: 90, dtypes: DType::ALL.to_vec(), max_size: 30 };
        let mut cases =
            suite.cases_of(conv::GROUP, &|it| it.canonical(DeviceKind::Cpu), &|it| kernsmith_cpu::space(it, device));
        cases.retain(|case| matches!(case.problem, Problem::Conv(conv) if conv.pass == conv::Pass::Forward));
        let report = Suite::run_cases(&cases, &mut *kernsmith_cpu::backend(device, None).unwrap());
        let violations: Vec<_> = report.violations.iter().take(10).map(ToString::to_string).collect();
        assert!(violations.is_empty(), "on {}:\n{}", device.model, violations.join("\n"));
        assert_eq!(report.passed.keys().collect::<Vec<_>>(), ["conv_depthwise", "conv_lowered"]);
    }
}

/// Small caches make products of a size that is quick to test take every loop of the driver.
#[test]
fn many_threads_on_small_caches_conform() {
    let mut device = crate::device(16);
    let Hardware::Cpu(spec) = &mut device.hardware else { panic!("{device:?} is not a processor") };
    (spec.l1_bytes, spec.l2_bytes) = (2 << 10, 16 << 10);
    conforms(&device, &Suite { seed: 77_000, cases: 40, dtypes: DType::ALL.to_vec(), max_size: 120 });
}

#[test]
fn level_3_and_the_factorisations_conform() {
    for (index, device) in kernsmith_cpu::instruction_sets(4).iter().enumerate() {
        let suite = Suite { seed: 1000 * index as u64, cases: 60, dtypes: vec![DType::F32, DType::F64], max_size: 70 };
        for (group, family) in [("level3", "panels"), ("complex", "paired"), ("lapack", "blocked")] {
            let cases =
                suite.cases_of(group, &|it| it.canonical(DeviceKind::Cpu), &|it| kernsmith_cpu::space(it, device));
            let report = Suite::run_cases(&cases, &mut *kernsmith_cpu::backend(device, None).unwrap());
            let violations: Vec<_> = report.violations.iter().take(10).map(ToString::to_string).collect();
            assert!(violations.is_empty(), "on {}:\n{}", device.model, violations.join("\n"));
            assert!(report.passed[family] > suite.cases);
        }
    }
}

#[test]
fn limits_put_a_floor_under_a_product() {
    let limits = kernsmith_cpu::backend(&crate::device(1), None).unwrap().limits().unwrap();
    assert_eq!(limits.peaks.len(), 5);
    assert!(limits.levels.is_sorted_by(|a, b| a.capacity_bytes < b.capacity_bytes));
    let floor_us = limits.floor_us(&crate::gemm("gemm:512x512x512,dtype=bf16").into()).unwrap();
    assert!(floor_us.is_finite() && floor_us > 0.0, "{limits:?}");
}

#[test]
fn a_problem_beyond_memory_is_refused_at_once() {
    let mut backend = kernsmith_cpu::backend(&crate::device(1), None).unwrap();
    let failure = backend.open(&crate::gemm("gemm:4000000x4000000x4000000").into()).unwrap_err();
    assert_eq!(failure.kind, kernsmith_core::FailureKind::TooBig);
}
