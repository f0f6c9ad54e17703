//! The shared conformance suite, on every instruction set that this processor has.

use kernsmith_core::conformance::Suite;
use kernsmith_core::{DType, Device};

fn conforms(device: &Device, suite: &Suite) {
    let mut backend = kernsmith_cpu::backend(device, None).unwrap();
    let report = suite.run(&mut *backend, &|problem| kernsmith_cpu::space(problem, device));
    let violations: Vec<_> = report.violations.iter().take(10).map(ToString::to_string).collect();
    assert!(violations.is_empty(), "on {}:\n{}", device.model, violations.join("\n"));
    assert_eq!(report.passed.keys().collect::<Vec<_>>(), ["dot", "outer"]);
}

#[test]
fn every_instruction_set_conforms() {
    for (index, device) in kernsmith_cpu::instruction_sets(6).iter().enumerate() {
        conforms(device, &Suite { seed: 1000 * index as u64, cases: 120, dtypes: DType::ALL.to_vec(), max_size: 70 });
    }
}
