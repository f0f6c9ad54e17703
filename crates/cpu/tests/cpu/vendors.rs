//! Vendors' libraries are found, and called rightly in each of their ways.

use std::collections::BTreeSet;

use kernsmith_core::conformance::Suite;
use kernsmith_core::measure::{Terms, verify};
use kernsmith_core::{Candidate, DType, FailureKind, Space, Vendor, libraries};

use crate::{device, gemm, skip};

const PROBLEMS: [&str; 8] = [
    "gemm:33x17x29",
    "gemm:33x17x29,dtype=f64,trans=TN,lda=40,ldc=20,beta=1",
    "gemm:9x8x7,trans=NT,batch=5",
    "gemm:9x8x7,batch=5,stride_b=0",
    "gemm:1x40x30,trans=NT",
    "gemm:1x40x30,trans=TN,lda=3",
    "gemm:40x1x30,dtype=f64,ldb=2,ldc=3",
    "gemm:20x30x10,epilogue=bias_gelu",
];

fn is_called_rightly(vendor: &Vendor) {
    let mut backend = kernsmith_cpu::backend(&device(2), Some(vendor)).unwrap();
    assert!(backend.vendor_version().unwrap().starts_with(&vendor.name), "{vendor:?}");
    let mut routines = BTreeSet::new();
    for problem in PROBLEMS.map(|text| gemm(text).into()) {
        backend.open(&problem).unwrap();
        let configs = backend.vendor_configs();
        assert_eq!(configs[0].text("call"), Some("gemm"));
        for config in configs {
            routines.insert((config.text("call").unwrap().to_owned(), config.size("threads").unwrap()));
            let outcome = verify(&mut *backend, &problem, &Candidate::Vendor(config.clone()), &Terms::default());
            assert_eq!(outcome, Ok(()), "{vendor:?} on {problem} with {config}");
        }
    }
    assert!([1, 2].iter().all(|&threads| routines.contains(&("gemv".into(), threads))), "{routines:?}");
    // This also holds our references to another's answers. BLIS has no LAPACK.
    let suite = Suite { seed: 5, cases: 36, dtypes: vec![DType::F32, DType::F64], max_size: 40 };
    for group in ["level3", "complex", "lapack"].into_iter().take(if vendor.name == "BLIS" { 2 } else { 3 }) {
        for case in suite.cases_of(group, &|problem| problem, &|_| Space::default()) {
            // Libraries differ on empty problems.
            if case.problem.volume() == 0 || case.problem.to_string().contains("x0") {
                continue;
            }
            backend.open(&case.problem).unwrap();
            let way = Candidate::Vendor(backend.vendor_configs().remove(0));
            assert_eq!(
                verify(&mut *backend, &case.problem, &way, &Terms::default()),
                Ok(()),
                "{vendor:?} on {}",
                case.problem
            );
            assert!(backend.time(2).is_ok());
        }
    }
    backend.open(&gemm("gemm:8x8x8,dtype=f16").into()).unwrap();
    assert_eq!(backend.vendor_configs(), []);
}

#[test]
fn every_library_that_is_found_is_called_rightly() {
    let vendors = kernsmith_cpu::vendors();
    if vendors.is_empty() {
        return skip("no BLAS is installed");
    }
    vendors.iter().for_each(is_called_rightly);
}

#[test]
fn the_build_with_64_bit_integers_is_called_rightly() {
    match libraries::find("libscipy_openblas64_", &["scipy_openblas64/lib", "numpy.libs"], &[]).first() {
        Some(path) => is_called_rightly(&kernsmith_cpu::vendor_at(path).unwrap()),
        None => skip("neither NumPy's wheel nor scipy-openblas64 is installed"),
    }
}

#[test]
fn a_file_that_is_no_library_is_named_in_the_failure() {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml");
    assert_eq!(kernsmith_cpu::vendor_at(&path), None);
    let failure = kernsmith_cpu::backend(&device(1), Some(&Vendor { name: "BLAS".into(), path })).err().unwrap();
    assert!(failure.kind == FailureKind::Build && failure.detail.contains("Cargo.toml"), "{failure}");
}
