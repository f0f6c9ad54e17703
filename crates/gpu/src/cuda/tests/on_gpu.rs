use std::sync::{Mutex, MutexGuard, PoisonError};

use kernsmith_core::conformance::{Case, Report, Suite};
use kernsmith_core::measure::{self, Terms};
use kernsmith_core::problem::{attention, conv, grouped, quantized};
use kernsmith_core::trial::Data;
use kernsmith_core::{Backend, Candidate, Config, DType, FailureKind, Gemm, Problem, Trial};

use super::{problem, skip};
use crate::cuda::{devices, open, space, vendors};
use crate::harness::GpuBackend;
use crate::harness::tests::{
    assert_holds_given_bytes, assert_hosts_bounds_hold, assert_reference_agrees, plant, verdict_on_idling,
};
use crate::runtime::cuda::Context;
use crate::runtime::{Address, Arg, Frame, Grid, Launch, Runtime, Source};

type CudaBackend = GpuBackend<Context>;

/// The first GPU, to one test at a time.
fn gpu() -> Option<(CudaBackend, MutexGuard<'static, ()>)> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let device = devices(None)
        .and_then(|devices| devices.into_iter().next().ok_or("no GPU".into()))
        .map_err(|why| skip(&why))
        .ok()?;
    Some((open(&device, vendors().first()).unwrap(), turn))
}

/// The first start of each family, and the first that splits K in each way.
fn representatives(backend: &mut CudaBackend, problem: &Problem) -> Vec<Config> {
    let space = space(problem, backend.device());
    let starts = space.families.iter().map(|family| &family.starts[0]);
    let split = |start: &Config| {
        [(1, 0), (4, 0), (4, 1)].map(|(slices, cluster)| start.clone().with("slices", slices).with("cluster", cluster))
    };
    let mut configs: Vec<_> =
        starts.clone().flat_map(split).chain(starts.cloned()).filter(|config| space.contains(config)).collect();
    configs.sort();
    configs.dedup();
    backend.compile_ahead(problem, &configs);
    configs
}

/// Runs a few random configurations that have the values of `pinned`, if this GPU has their family.
fn sample(backend: &mut CudaBackend, report: &mut Report, text: &str, pinned: &str) {
    let (problem, pinned, mut rng) = (problem(text), pinned.parse::<Config>().unwrap(), fastrand::Rng::with_seed(0));
    let space = space(&problem, backend.device());
    let Some(family) = space.families.iter().find(|family| &*family.name == pinned.family()) else { return };
    let is_wanted = |config: &Config| pinned.values().all(|(name, value)| config.get(name) == Some(value));
    let configs: Vec<_> = (0..2000).filter_map(|_| family.sample(&mut rng)).filter(is_wanted).take(4).collect();
    assert!(!configs.is_empty(), "{text} has no {pinned}");
    backend.compile_ahead(&problem, &configs);
    Case { seed: 0, problem, configs }.run(backend, report);
}

#[test]
fn every_family_conforms() {
    let Some((mut backend, _turn)) = gpu() else { return };
    let device = backend.device().clone();
    let suite = Suite { seed: 1, cases: 30, dtypes: DType::ALL.to_vec(), max_size: 400 };
    let mut report = suite.run(Gemm::GROUP, &mut backend, &|problem| space(problem, &device));
    // Random problems seldom suit the families for a few rows and for a short K.
    for (text, family) in [
        ("gemm:1x999x1024,dtype=bf16,trans=NT", "stream"),
        ("gemm:3x130x4104,dtype=f16,beta=1,epilogue=bias,trans=NT", "stream"),
        ("gemm:1x1000x999", "strip"),
        ("gemm:7x136x4101,dtype=f16,out=f32,beta=1,epilogue=bias,trans=TN,batch=3", "strip"),
        ("gemm:2x6x300,dtype=f64", "strip"),
        ("gemm:300x1028x32,epilogue=bias_gelu,trans=TN", "shallow"),
        ("gemm:67x333x5,dtype=bf16,beta=1,trans=NT,batch=3", "shallow"),
        ("gemm:99x132x13,dtype=f64,beta=1", "shallow"),
        // Nor do they give a persistent block several tiles.
        ("gemm:1500x2100x200,beta=1,epilogue=bias,trans=NT", "bf16x6"),
        ("gemm:301x703x133,epilogue=bias_relu,trans=TN,batch=9", "bf16x6"),
    ] {
        sample(&mut backend, &mut report, text, &format!("kernel={family}"));
    }
    for text in
        ["gemm:777x9000x136,dtype=bf16,trans=NT", "gemm:408x1512x200,dtype=f16,beta=1,epilogue=bias,trans=TN,batch=9"]
    {
        sample(&mut backend, &mut report, text, "kernel=hopper,swap=1,store=boxes");
    }
    let violations: Vec<_> = report.violations.iter().map(ToString::to_string).collect();
    assert!(violations.is_empty(), "{violations:#?}");

    let capability = backend.runtime.spec.capability;
    let families = ["simt", "stream", "strip", "shallow"].map(|family| (family, true));
    let newer = [("mma", capability >= 80), ("hopper", capability == 90), ("bf16x6", capability == 90)];
    let families = families.into_iter().chain(newer);
    for (family, _) in families.filter(|&(_, runs_here)| runs_here) {
        assert!(report.passed.contains_key(family), "no configuration of {family} passed: {:?}", report.passed);
    }
}

#[test]
fn every_family_of_convolutions_conforms() {
    let Some((mut backend, _turn)) = gpu() else { return };
    let device = backend.device().clone();
    let suite = Suite { seed: 0, cases: 60, dtypes: DType::ALL.to_vec(), max_size: 200 };
    let report = suite.run(conv::GROUP, &mut backend, &|problem| space(problem, &device));
    let violations: Vec<_> = report.violations.iter().map(ToString::to_string).collect();
    assert!(violations.is_empty(), "{violations:#?}");
    assert_eq!(report.passed.len(), if backend.runtime.spec.capability == 90 { 4 } else { 2 }, "{:?}", report.passed);
}

#[test]
fn quantised_and_grouped_products_conform() {
    let Some((mut backend, _turn)) = gpu() else { return };
    let device = backend.device().clone();
    if backend.runtime.spec.capability != 90 {
        return skip("only Hopper has kernels for them");
    }
    for (group, cases) in [(quantized::GROUP, 56), (grouped::GROUP, 30)] {
        let suite = Suite { seed: 0, cases, dtypes: DType::ALL.to_vec(), max_size: 200 };
        let report = suite.run(group, &mut backend, &|problem| space(problem, &device));
        let violations: Vec<_> = report.violations.iter().map(ToString::to_string).collect();
        assert!(violations.is_empty() && report.passed["weights"] > cases, "{violations:#?}");
    }
    // Short rings in a crowded multiprocessor are refilled the soonest after they are read.
    let (problem, mut report) = (problem("qgemm:4096x7168x2048,b=e4m3,scales=block"), Default::default());
    let config =
        |pair| format!("kernel=weights,bm=64,bn=128,pair={pair},parts=1,resident=2,slices=1,stages=2,swap=0,dynamic=0");
    let configs = [1, 2, 1, 2, 1, 2].map(|pair| config(pair).parse().unwrap()).into();
    Case { seed: 0, problem, configs }.run(&mut backend, &mut report);
    // Random problems give a block one tile at most, and seldom suit the family for a few rows.
    for (text, pinned) in [
        ("qgemm:1101x5008x400,b=e4m3,a=e5m2,scales=row,epilogue=bias", "kernel=weights,swap=1"),
        ("qgemm:1100x4992x512,b=e4m3,scales=block", "kernel=weights,swap=1,bn=256"),
        ("qgemm:1101x5008x144,b=e4m3,sums=fast", "kernel=weights,slices=1,bn=256"),
        ("grouped:9000x1096x136,experts=40,used=30,skew=1.5", "kernel=weights,dynamic=1,bn=256"),
        ("grouped:9000x1096x392,experts=40,trans=NN", "kernel=weights,dynamic=1,pair=2"),
        ("grouped:520x648x2000,experts=40,used=9,trans=TN", "kernel=weights,dynamic=1"),
        ("grouped:520x648x2000,experts=40,used=30,trans=TN", "kernel=weights,pair=2"),
        ("qgemm:1x192x9216,b=int4", "kernel=packed"),
        ("qgemm:7x64x384,b=int4,group=32,inner_tiles=2", "kernel=packed"),
        ("qgemm:3x4800x1280,b=int4,group=256,inner_tiles=4", "kernel=packed"),
    ] {
        sample(&mut backend, &mut report, text, pinned);
    }
    assert!(report.passed.contains_key("packed") && report.violations.is_empty(), "{:#?}", report.violations);
}

#[test]
fn attention_conforms_to_both_references_and_planted_faults_are_caught() {
    let Some((mut backend, _turn)) = gpu() else { return };
    let (device, capability) = (backend.device().clone(), backend.runtime.spec.capability);
    if capability < 80 {
        return skip("only Ampere and later GPUs have kernels for it");
    }
    let (suite, space_of) =
        (Suite { seed: 0, cases: 36, dtypes: DType::ALL.to_vec(), max_size: 200 }, |it: &Problem| space(it, &device));
    let report = suite.run(attention::GROUP, &mut backend, &space_of);
    assert!(report.violations.is_empty(), "{:#?}", report.violations);
    assert_eq!(report.passed.len(), if capability == 90 { 4 } else { 2 }, "{:?}", report.passed);

    let small = Suite { cases: 6, max_size: 20, ..suite };
    for case in small.cases_of(attention::GROUP, &|problem| problem.canonical(device.id.kind()), &space_of) {
        assert_hosts_bounds_hold(
            &mut backend,
            &case.problem,
            crate::plan(&case.problem, &case.configs[0], &device.hardware).unwrap(),
        );
    }

    for (text, from, to) in [
        (
            "attention:1x8x1x4096x64,kv_heads=2",
            "return planned_keys - missing_keys;",
            "return planned_keys - missing_keys - 1;",
        ),
        ("attention:1x8x1x4096x64,kv_heads=2", "return planned_keys - missing_keys;", "return planned_keys;"),
        ("attention:2x2x40x40x64,bias=bqk", "return top * LOG2_E == -INF ? 0 : top;", "return top;"),
        ("attention:2x2x40x40x64,pass=backward", "dot += __shfl_xor_sync(~0u, dot, 2);", ""),
    ] {
        let problem = problem(text);
        let mut plan = crate::plan(&problem, space_of(&problem).default_config().unwrap(), &device.hardware).unwrap();
        plan.sources[0] = plan.sources[0].replace(from, to);
        let candidate = plant(&mut backend, &problem, plan);
        let failure = measure::verify(&mut backend, &problem, &candidate, &Terms::default()).unwrap_err();
        assert_eq!(failure.kind, FailureKind::Wrong, "{to}");
    }
}

#[test]
fn the_reference_agrees_with_f64_on_the_host() {
    let Some((mut backend, _turn)) = gpu() else { return };
    let suite = Suite { seed: 2, cases: 40, dtypes: DType::ALL.to_vec(), max_size: 100 };
    assert_reference_agrees(&mut backend, &suite, Gemm::GROUP);
    for group in [conv::GROUP, quantized::GROUP, grouped::GROUP] {
        assert_reference_agrees(&mut backend, &Suite { cases: 21, max_size: 30, ..suite.clone() }, group);
    }
}

#[test]
fn an_operand_may_be_given_and_have_under_a_byte_an_element() {
    let Some((backend, _turn)) = gpu() else { return };
    assert_holds_given_bytes(&backend.runtime, &problem("gemm:1x1x1"));
}

#[test]
fn planted_faults_are_caught() {
    let Some((mut backend, _turn)) = gpu() else { return };
    let problem = problem("gemm:64x63x200000,ldc=80");
    let config: Config = "kernel=simt,bm=32,bn=32,bk=32,warps_m=1,warps_n=1,warps_k=4,stages=2,slices=8,cluster=0,\
                          group=1,early=0,repack=0"
        .parse()
        .unwrap();
    for (from, to, expected) in [
        ("index >= quads) return;", "index >= quads) return; /* unchanged */", None),
        ("index >= quads) return;", "index >= quads / 2) return;", Some(FailureKind::Wrong)),
        ("each + (slice < longer)};", "each + (slice < longer) - (slice == 3)};", Some(FailureKind::Wrong)),
        ("if (i < count) c[i] = results.at[i];", "c[i] = results.at[i];", Some(FailureKind::Overrun)),
        ("Quad sums = {};", "Quad sums = {}; call.partials[-1] = 0;", Some(FailureKind::Overrun)),
    ] {
        let mut plan = crate::plan(&problem, &config, &backend.device().hardware).unwrap();
        assert!(plan.sources.iter().any(|source| source.text().contains(from)), "{from}");
        plan.sources.iter_mut().for_each(|source| *source = source.replace(from, to));
        let candidate = plant(&mut backend, &problem, plan);
        let verdict = measure::verify(&mut backend, &problem, &candidate, &Terms::default());
        assert_eq!(verdict.err().map(|failure| failure.kind), expected, "{to}");
    }
}

#[test]
fn bits_repeat_while_another_kernel_occupies_most_of_the_gpu() {
    let Some((mut backend, _turn)) = gpu() else { return };
    let other = Context::new(backend.device()).unwrap();
    let mut source = Source::cuda("occupy", (DType::F32, DType::F32)).include(include_str!("occupy.cu"));
    source.shared_bytes = other.spec.shared_bytes;
    let (occupier, flags) = (other.build(&source).unwrap(), other.allocate(12).unwrap());
    let blocks = other.spec.multiprocessors * 2 / 3;
    let launch = Launch::new("occupy", Grid::linear(blocks, 1), vec![Arg::Pointer(Address::Operand(0))]);

    for text in [
        "gemm:2048x2048x512,dtype=bf16,trans=NT",
        "gemm:8x1024x4096,dtype=f16,trans=NT",
        "gemm:64x64x30000,trans=TN",
        "conv:32x64x28x28,k=64,window=3,pad=1,pass=weight,dtype=bf16",
        "conv:32x64x28x28,k=64,window=3,pad=1,groups=64,pass=weight,dtype=f16",
    ] {
        let problem = problem(text);
        let trial = Trial::standard(Data::Random, &problem);
        for config in representatives(&mut backend, &problem) {
            backend.open(&problem).unwrap();
            backend.load(&Candidate::Generated(config.clone())).unwrap();
            let alone = measure::check(&mut backend, &trial, 1.0).unwrap();

            other.set(&flags, 0, 12, 0).unwrap();
            other.finish().unwrap();
            // SAFETY: the kernel takes three words.
            unsafe { other.launch(&occupier, &launch, &Frame::of(&[&flags])) }.unwrap();
            while backend.runtime.read(&flags, 4, 4).unwrap() != (blocks as u32).to_le_bytes() {}
            let crowded = [(); 5].map(|()| measure::check(&mut backend, &trial, 1.0).unwrap());
            backend.runtime.set(&flags, 0, 1, 1).unwrap();
            assert_eq!(other.read(&flags, 8, 4).unwrap(), [0; 4], "{config} waited for the other kernel");
            assert_eq!(crowded, [alone; 5], "{text} with {config}");
        }
    }
}

#[test]
fn an_operand_past_two_to_the_31_elements_verifies() {
    let Some((mut backend, _turn)) = gpu() else { return };
    if backend.device().memory_bytes < 30 << 30 {
        return skip("the GPU has under 30 GiB");
    }
    for text in [
        "gemm:70000x16x32768,dtype=bf16,trans=NT",
        "gemm:8x70000x32768,dtype=bf16,trans=NT",
        "gemm:70001x16x32768,dtype=bf16,trans=TN",
        "gemm:50000x50000x16,dtype=bf16",
    ] {
        let problem = problem(text);
        backend.open(&problem).unwrap();
        for config in representatives(&mut backend, &problem) {
            let verdict =
                measure::verify(&mut backend, &problem, &Candidate::Generated(config.clone()), &Terms::default());
            assert_eq!(verdict, Ok(()), "{text} with {config}");
        }
    }
    // In 32 bits this count would be zero.
    let detail = verdict_on_idling(&mut backend, &problem("gemm:65536x65536x8,dtype=bf16")).detail;
    assert!(detail.ends_with("; 4294967296 elements are wrong"), "{detail}");
}

#[test]
fn cublas_computes_what_we_do() {
    let Some((mut backend, _turn)) = gpu() else { return };
    if backend.vendor_version().is_none() {
        return skip("cuBLAS was not found");
    }
    let products = [
        "beta=1,trans=TN",
        "dtype=bf16,epilogue=bias_gelu,trans=NT",
        "dtype=f16,epilogue=bias_relu",
        "dtype=f64,batch=3",
        "math=tf32,epilogue=bias",
    ];
    // A reduction leaves the handle in another pointer mode than the product after it needs.
    for text in ["dot:99".to_owned()].into_iter().chain(products.map(|keys| format!("gemm:136x72x200,{keys}"))) {
        let problem = problem(&text);
        backend.open(&problem).unwrap();
        let configs = backend.vendor_configs();
        assert!(!configs.is_empty(), "{text}");
        for way in configs.into_iter().take(3).map(Candidate::Vendor) {
            // A session times most ways before it has run them.
            backend.load(&way).and_then(|()| backend.time(1)).unwrap();
            let outcome = measure::evaluate(&mut backend, &problem, &way, &Terms::default());
            assert!(outcome.is_ok(), "{text}: {outcome:?}");
        }
    }
}
