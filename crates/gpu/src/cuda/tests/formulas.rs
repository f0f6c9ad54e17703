//! Formulas and exports. The same kernels and harness run in the OpenCL tests; here they meet CUDA's compilers.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use kernsmith_core::conformance::Suite;
use kernsmith_core::device::CudaSpec;
use kernsmith_core::problem::fused::Unary;
use kernsmith_core::{Candidate, DType, DeviceKind, Hardware, measure};

use super::without_gpu::{H100, T4, device};
use super::{compiler, problem, skip};
use crate::cuda::{backend, devices, space, vendors};
use crate::harness::own_sources;
use crate::runtime::Language;
use crate::runtime::cuda::{capacity, options};

const SUITE: fn(usize) -> Suite = |cases| Suite { seed: 0, cases, dtypes: DType::ALL.into(), max_size: 300 };

fn assert_compiles(source: &str, spec: &CudaSpec) {
    let Some(nvrtc) = compiler() else { return };
    nvrtc.compile(source, &options(spec.capability)).unwrap_or_else(|log| panic!("{log}"));
}

#[test]
fn every_kind_of_formula_compiles() {
    let functions = Unary::ALL.map(|op| format!("{}(x)", op.name())).join("+");
    let cases = SUITE(24).cases_of(
        kernsmith_core::problem::fused::GROUP,
        &|problem| problem.canonical(DeviceKind::Cuda),
        &|_| Default::default(),
    );
    let others =
        [format!("expr:9,y={functions}"), format!("expr:9,y=x**{functions},dtype=f64"), "iamax:5000000000".into()];
    for (index, problem) in
        cases.into_iter().map(|case| case.problem).chain(others.map(|text| problem(&text))).enumerate()
    {
        let spec = if index % 4 == 0 { T4 } else { H100 };
        let config = space(&problem, &device(spec)).default_config().unwrap().clone();
        assert_compiles(&crate::plan(&problem, &config, &Hardware::Cuda(spec)).unwrap().sources[0].text(), &spec);
    }
}

#[test]
fn the_kernels_of_the_harness_compile() {
    let products = DType::ALL.map(|dtype| format!("gemm:9x9x9,dtype={dtype}"));
    let problems = products.into_iter().chain(["gemm:9x9x9,dtype=f16,out=f32".into(), "iamax:9".into()]);
    let sources = problems.flat_map(|text| own_sources(Language::Cuda, &capacity(1e9), &problem(&text)));
    for source in sources.map(|source| source.text()).collect::<BTreeSet<_>>() {
        [T4, H100].iter().for_each(|spec| assert_compiles(&source, spec));
    }
}

#[test]
fn formulas_conform_and_cublas_agrees() {
    let Ok(gpu) = devices(None).map(|mut gpus| gpus.remove(0)).map_err(|why| skip(&why)) else { return };
    let mut backend = backend(&gpu, vendors().first()).unwrap();
    let report = SUITE(120).run(kernsmith_core::problem::fused::GROUP, &mut *backend, &|problem| space(problem, &gpu));
    assert!(report.violations.is_empty(), "{:#?}", report.violations);
    assert_eq!(report.passed.keys().collect::<Vec<_>>(), ["map", "reduce"]);
    for text in [
        "axpy:99,incx=-2",
        "nrm2:99",
        "iamax:999",
        "dot:99,dtype=f64",
        "gemv:20x30,trans=T,lda=32,beta=1",
        "ger:20x30,incx=2",
    ] {
        backend.open(&problem(text)).unwrap();
        for config in backend.vendor_configs() {
            measure::evaluate(&mut *backend, &problem(text), &Candidate::Vendor(config), &Default::default()).unwrap();
        }
    }
}

/// Without a GPU the programs are built for an H100, and not run.
#[test]
fn exports_build_with_nvcc_and_pass_their_checks() {
    let gpu = devices(None).ok().map(|mut gpus| gpus.remove(0));
    let target = gpu.clone().unwrap_or_else(|| device(H100));
    let anywhere =
        ["gemm:200x136x8001,dtype=bf16,epilogue=bias", "gemm:32x32x60000,trans=TN", "expr:300x9000,y=argmax(a*x)"];
    let on_hopper = ["qgemm:24x256x512,a=int8,b=int8", "grouped:300x72x136,experts=5,used=3"];
    let is_hopper = matches!(target.hardware, kernsmith_core::Hardware::Cuda(spec) if spec.capability == 90);
    for text in anywhere.into_iter().chain(on_hopper.into_iter().filter(|_| is_hopper)) {
        let (problem, folder) = (problem(text), tempfile::tempdir().unwrap());
        let config = space(&problem, &target).default_config().unwrap().clone();
        let export = crate::export(&problem, &target, &config, "a test").unwrap();
        export.files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        let built = match Command::new("nvcc").args(export.build.split(' ').skip(1)).current_dir(&folder).output() {
            Ok(built) => built,
            Err(error) if std::env::var_os("CI").is_some() => panic!("nvcc: {error}"),
            Err(_) => return skip("nvcc is not installed"),
        };
        assert!(built.status.success(), "{text}: {}", String::from_utf8_lossy(&built.stderr));
        if gpu.is_some() {
            let checked = Command::new(folder.path().join("check")).output().unwrap();
            assert!(checked.status.success(), "{text}: {checked:?}");
        }
    }
}
