//! The shared conformance suite, on every instruction set that this processor has.

use fastrand::Rng;
use kernsmith_core::conformance::{Case, Suite};
use kernsmith_core::problem::{conv, quantized};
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

/// The trial of extremes has pairs of products that saturate 16 bits.
#[test]
fn int8_products_are_exact_on_every_instruction_set() {
    for (index, device) in kernsmith_cpu::instruction_sets(6).iter().enumerate() {
        let space = |problem: &Problem| kernsmith_cpu::space(problem, device);
        let suite = Suite { seed: 700 * index as u64, cases: 56, dtypes: DType::ALL.to_vec(), max_size: 40 };
        let mut cases = suite.cases_of(quantized::GROUP, &|problem| problem, &space);
        cases.retain(|case| !case.configs.is_empty());
        for (seed, sizes) in (0..).zip(["1x1x1", "67x13x2101", "6x7x9000"]) {
            let (problem, mut rng) = (format!("qgemm:{sizes},a=int8,b=int8").parse().unwrap(), Rng::with_seed(seed));
            let family = space(&problem).families.remove(0);
            cases.push(Case { seed, problem, configs: (0..8).filter_map(|_| family.sample(&mut rng)).collect() });
        }
        let mut backend = kernsmith_cpu::backend(device, None).unwrap();
        let report = Suite::run_cases(&cases, &mut *backend);
        assert!(report.violations.is_empty() && report.passed["int8"] > 24, "on {}: {report:#?}", device.model);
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

/// The suite's triangles are too small for that.
#[test]
fn solvers_whose_threads_share_the_triangle_conform() {
    let problems = ["getrs:397x1,dtype=f64", "getrs:390x19,trans=T", "gesv:385x3", "potrs:401x9,dtype=f64,uplo=U"];
    for (index, device) in kernsmith_cpu::instruction_sets(5).iter().enumerate() {
        let case = |(seed, text): (u64, &str)| {
            let (problem, mut rng) = (text.parse().unwrap(), Rng::with_seed(seed));
            let family = kernsmith_cpu::space(&problem, device).families.remove(0);
            let drawn = std::iter::repeat_with(|| family.sample(&mut rng).unwrap());
            Case { seed, problem, configs: drawn.filter(|config| config.size("threads") > Some(2)).take(2).collect() }
        };
        let cases: Vec<_> = (10 * index as u64..).zip(problems).map(case).collect();
        let report = Suite::run_cases(&cases, &mut *kernsmith_cpu::backend(device, None).unwrap());
        assert!(report.violations.is_empty() && report.passed["blocked"] == 8, "on {}: {report:#?}", device.model);
    }
}

#[test]
fn limits_put_a_floor_under_a_product() {
    let limits = kernsmith_cpu::backend(&crate::device(1), None).unwrap().limits().unwrap();
    assert_eq!(limits.peaks.len(), 5);
    assert!(limits.levels.is_sorted_by(|a, b| a.capacity_bytes < b.capacity_bytes));
    let floor_us = limits.floor_us(&crate::gemm("gemm:512x512x512,dtype=bf16").into()).unwrap();
    assert!(floor_us.is_finite() && floor_us > 0.0, "{limits:?}");
    assert_eq!(limits.floor_us(&"qgemm:512x512x512,a=int8,b=int8".parse().unwrap()), None);
}

#[test]
fn a_problem_beyond_memory_is_refused_at_once() {
    let mut backend = kernsmith_cpu::backend(&crate::device(1), None).unwrap();
    let failure = backend.open(&crate::gemm("gemm:4000000x4000000x4000000").into()).unwrap_err();
    assert_eq!(failure.kind, kernsmith_core::FailureKind::TooBig);
}
