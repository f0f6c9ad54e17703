use std::collections::BTreeSet;

use kernsmith_core::conformance::Suite;
use kernsmith_core::device::CudaSpec;
use kernsmith_core::problem::{attention, conv, grouped, quantized};
use kernsmith_core::{Config, DType, Device, DeviceId, DeviceKind, Gemm, Hardware, Problem};

use super::{compiler, problem};
use crate::cuda::space;
use crate::runtime::cache::Cache;
use crate::runtime::cuda::{limits, options};
use crate::{Source, plan};

pub(super) const T4: CudaSpec =
    CudaSpec { capability: 75, multiprocessors: 40, shared_bytes: 64 << 10, l2_bytes: 4 << 20 };
const A100: CudaSpec = CudaSpec { capability: 80, multiprocessors: 108, shared_bytes: 163 << 10, l2_bytes: 40 << 20 };
const L4: CudaSpec = CudaSpec { capability: 89, multiprocessors: 58, shared_bytes: 99 << 10, l2_bytes: 48 << 20 };
pub(super) const H100: CudaSpec =
    CudaSpec { capability: 90, multiprocessors: 132, shared_bytes: 227 << 10, l2_bytes: 50 << 20 };

pub(super) fn device(spec: CudaSpec) -> Device {
    let (model, software, unique) = Default::default();
    Device {
        id: DeviceId::Cuda(0),
        model,
        threads: 0,
        software,
        unique,
        memory_bytes: 16 << 30,
        hardware: Hardware::Cuda(spec),
    }
}

/// Compiles on all cores, and fails with the first log.
fn assert_compile(sources: Vec<(String, Source, u32)>) {
    let Some(nvrtc) = compiler() else { return };
    let build = |source: Source, target| move || nvrtc.compile(&source.text(), &options(target));
    let mut cache = Cache::new(&nvrtc.version);
    sources
        .iter()
        .rev()
        .for_each(|(_, source, target)| cache.start(&source.key(*target), build(source.clone(), *target)));
    for (what, source, target) in sources {
        let code = cache.get(&source.key(target), build(source, target)).unwrap_or_else(|log| panic!("{what}: {log}"));
        assert!(code.starts_with(b"\x7fELF"), "{what}");
    }
}

#[test]
fn every_problem_has_a_legal_default_on_every_gpu() {
    let suite = Suite { seed: 0, cases: 40, dtypes: DType::ALL.to_vec(), max_size: 3000 };
    let canonical = |problem: Problem| problem.canonical(DeviceKind::Cuda);
    let random = [Gemm::GROUP, conv::GROUP].map(|group| suite.cases_of(group, &canonical, &|_| Default::default()));
    let huge = ["gemm:1x1x3000000000,dtype=f16", "gemm:3000000000x2x3", "gemm:3x3x3,batch=100000000", "gemm:0x0x0"];
    for problem in random.into_iter().flatten().map(|case| case.problem).chain(huge.map(problem)) {
        for spec in [T4, A100, L4, H100] {
            let space = space(&problem, &device(spec));
            assert!(space.default_config().is_some(), "{problem} on sm_{}", spec.capability);
            for start in space.families.iter().flat_map(|family| &family.starts) {
                assert!(space.contains(start), "{problem} with {start}");
            }
        }
    }
}

#[test]
fn every_launch_that_is_offered_to_the_predictor_has_a_plan() {
    for text in ["gemm:300x1028x16", "gemm:2x512x4096,dtype=bf16,trans=NT", "gemm:4x512x4096", "gemm:9000x9000x900"] {
        let problem = problem(text);
        for spec in [A100, H100] {
            for family in space(&problem, &device(spec)).families {
                let kernel = family.rules.kernel(&family.starts[0]);
                family.rules.launches(&kernel, &mut |launch| {
                    let config = launch.applied_to(&kernel);
                    assert!(plan(&problem, &config, &Hardware::Cuda(spec)).is_some(), "{text} with {config}");
                });
            }
        }
    }
}

#[test]
fn a_plan_is_refused_where_it_is_not_legal() {
    let aligned = problem("gemm:1x4096x4096,dtype=bf16,trans=NT");
    let space = space(&aligned, &device(H100));
    let start = |name: &str| space.families.iter().find(|family| &*family.name == name).unwrap().starts[0].clone();
    let is_legal = |text, config: &Config, spec| plan(&problem(text), config, &Hardware::Cuda(spec)).is_some();
    assert!(is_legal("gemm:2x999x512,dtype=bf16,trans=NT", &start("stream"), H100));
    assert!(!is_legal("gemm:2x999x512,dtype=bf16,trans=NT,align=8", &start("stream"), H100));
    assert!(!is_legal("gemm:1x4096x4096,dtype=bf16,trans=NT", &start("hopper"), A100));
    assert!(!is_legal("gemm:1x4096x4096,trans=NT", &start("hopper"), H100));
    // A stored configuration is data, and may have been damaged.
    assert!(!is_legal("gemm:1x4096x4096,dtype=bf16,trans=NT", &start("simt").with("bm", 0), H100));
}

#[test]
fn random_configurations_of_every_family_compile_for_every_architecture() {
    let problems = [
        "gemm:4x900x2048,dtype=bf16,trans=NT,epilogue=bias",
        "gemm:501x403x305,dtype=f16,out=f32,beta=1,epilogue=bias_gelu",
        "gemm:512x384x4096,dtype=bf16,trans=TN",
        "gemm:300x35x999,trans=TT,epilogue=bias_relu",
        "gemm:100x200x300,math=tf32,batch=3",
        "gemm:8x64x5000,dtype=f64,trans=NT,beta=1",
        "gemm:2x64x13,beta=1",
        "conv:4x32x14x14,k=72,window=3,pad=1,layout=nhwc,dtype=bf16,epilogue=bias",
        "conv:2x24x30,k=24,window=5,stride=2,groups=24,pass=weight,dtype=f16",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut sources = Vec::new();
    for (spec, expected) in [(T4, 6), (A100, 7), (L4, 7), (H100, 11)] {
        let mut families = BTreeSet::new();
        for problem in problems.map(problem) {
            for family in space(&problem, &device(spec)).families {
                let config = family.sample(&mut rng).unwrap_or_else(|| family.starts[0].clone());
                let plan = plan(&problem, &config, &Hardware::Cuda(spec)).unwrap();
                sources.extend(
                    plan.sources
                        .into_iter()
                        .map(|source| (format!("{problem} with {config}"), source, spec.capability)),
                );
                families.insert(family.name);
            }
        }
        assert_eq!(families.len(), expected, "{families:?}");
        sources.push(("the limits".to_owned(), limits::source(&spec), spec.capability));
    }
    assert_compile(sources);
}

#[test]
fn quantised_and_grouped_products_compile_for_hopper_alone() {
    let (suite, mut sources) = (Suite { seed: 0, cases: 6, dtypes: DType::ALL.to_vec(), max_size: 100 }, Vec::new());
    for group in [quantized::GROUP, grouped::GROUP] {
        for case in suite.cases_of(group, &|problem| problem, &|problem| space(problem, &device(H100))) {
            let why = crate::why_no_kernels(&case.problem, &Hardware::Cuda(A100)).unwrap();
            assert_eq!(why == "this GPU has no FP8", case.problem.to_string().contains("b=e"), "{why}");
            let plan = plan(&case.problem, case.configs.last().unwrap(), &Hardware::Cuda(H100)).unwrap();
            sources.extend(plan.sources.into_iter().map(|source| (case.problem.to_string(), source, H100.capability)));
        }
    }
    // Real sizes start with kernels that small random ones seldom get.
    for text in
        ["qgemm:1x4096x4096,b=int4", "qgemm:4096x7168x2048,b=e4m3,scales=block", "grouped:65536x1536x2048,experts=64"]
    {
        let problem = problem(text);
        for family in space(&problem, &device(H100)).families {
            let plan = plan(&problem, &family.starts[0], &Hardware::Cuda(H100)).unwrap();
            sources.extend(plan.sources.into_iter().map(|source| (text.to_owned(), source, H100.capability)));
        }
    }
    assert_compile(sources);
}

#[test]
fn attention_has_kernels_from_ampere_on_and_they_compile() {
    let (suite, mut sources) = (Suite { seed: 0, cases: 12, dtypes: DType::ALL.to_vec(), max_size: 300 }, Vec::new());
    for spec in [L4, H100] {
        let canonical = |problem: Problem| problem.canonical(DeviceKind::Cuda);
        let cases = suite.cases_of(attention::GROUP, &canonical, &|problem| space(problem, &device(spec)));
        assert!(
            cases.iter().all(|case| !case.configs.is_empty() && space(&case.problem, &device(T4)).families.is_empty())
        );
        for case in &cases[..3] {
            let plan = plan(&case.problem, case.configs.last().unwrap(), &Hardware::Cuda(spec)).unwrap();
            sources.extend(plan.sources.into_iter().map(|source| (case.problem.to_string(), source, spec.capability)));
        }
    }
    for (text, family) in
        [("attention:9x2x70x70x80", "head"), ("attention:9x2x70x70x32,pass=backward", "head_gradients")]
    {
        let start = space(&problem(text), &device(H100))
            .families
            .into_iter()
            .find(|it| &*it.name == family)
            .unwrap()
            .starts
            .remove(0);
        assert!(plan(&problem(text), &start, &Hardware::Cuda(A100)).is_none());
        sources.push((
            text.to_owned(),
            plan(&problem(text), &start, &Hardware::Cuda(H100)).unwrap().sources.remove(0),
            90,
        ));
    }
    assert!(space(&problem("attention:1x8x4096x4096x64"), &device(H100)).families.is_empty());
    assert_compile(sources);
}

#[test]
fn a_gpu_that_the_compiler_does_not_know_gets_advice() {
    let Some(nvrtc) = compiler() else { return };
    assert_eq!(nvrtc.check_target(H100.capability), Ok(()));
    assert!(nvrtc.check_target(35).unwrap_err().contains("an older one"));
    assert!(nvrtc.check_target(990).unwrap_err().contains("a newer one"));
}

#[test]
fn a_key_follows_the_text_and_the_target_and_not_where_the_text_lies() {
    let source = limits::source(&H100);
    assert_eq!(source.replace("__global__", "__global__").key(90), source.key(90));
    assert_ne!(source.replace("__global__", "__GLOBAL__").key(90), source.key(90));
    assert_ne!(source.clone().define("MORE", 1).key(90), source.key(90));
    assert_ne!(source.key(80), source.key(86));
}

/// A plan file finds a kernel's code by its key. Each line has a problem, a configuration, and the keys that it had in
/// the first release.
#[test]
fn the_kernels_in_released_plan_files_keep_their_keys() {
    for line in include_str!("released_keys.txt").lines() {
        let words: Vec<_> = line.split(' ').collect();
        let plan = plan(&problem(words[0]), &words[1].parse().unwrap(), &Hardware::Cuda(H100)).unwrap();
        assert_eq!(plan.sources.iter().map(|source| source.key(90)).collect::<Vec<_>>(), words[2..], "{line}");
    }
}
