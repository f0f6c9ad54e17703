use std::sync::{Mutex, MutexGuard, PoisonError};

use kernsmith_core::conformance::Suite;
use kernsmith_core::host::{self, Inputs};
use kernsmith_core::measure::{self, Terms};
use kernsmith_core::trial::Data;
use kernsmith_core::{Backend, Candidate, Config, DType, DeviceKind, FailureKind, Problem, Trial};

use super::{problem, skip};
use crate::cuda::backend::{CudaBackend, Runner};
use crate::cuda::context::Context;
use crate::cuda::kernel::{Launch, argument};
use crate::cuda::operands::Operand;
use crate::cuda::{Plan, Source, devices, space, vendors};

/// The first GPU, to one test at a time.
fn gpu() -> Option<(CudaBackend, MutexGuard<'static, ()>)> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let device = devices(None)
        .and_then(|devices| devices.into_iter().next().ok_or("no GPU".into()))
        .map_err(|why| skip(&why))
        .ok()?;
    Some((CudaBackend::new(&device, vendors().first()).unwrap(), turn))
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

#[test]
fn conforms() {
    let Some((mut backend, _turn)) = gpu() else { return };
    let device = backend.device().clone();
    let suite = Suite { seed: 1, cases: 30, dtypes: DType::ALL.to_vec(), max_size: 400 };
    let report = suite.run(&mut backend, &|problem| space(problem, &device));
    assert!(
        report.violations.is_empty(),
        "{:#?}",
        report.violations.iter().map(ToString::to_string).collect::<Vec<_>>()
    );
    assert!(report.passed["simt"] >= suite.cases);
}

#[test]
fn the_reference_agrees_with_f64_on_the_host() {
    let Some((mut backend, _turn)) = gpu() else { return };
    let suite = Suite { seed: 2, cases: 40, dtypes: DType::ALL.to_vec(), max_size: 100 };
    for case in suite.cases(&|problem| problem.canonical(DeviceKind::Cuda), &|_| Default::default()) {
        let gemm = case.problem.as_gemm().unwrap();
        backend.open(&case.problem).unwrap();
        for data in [Data::Integers, Data::Random] {
            let trial = Trial::standard(data, &case.problem);
            backend.fill(&trial).unwrap();
            let (verifier, context) = (backend.verifier().unwrap(), &backend.context);
            let [a, b, c, bias] =
                verifier.operands.all.each_ref().map(|Operand { buffer, layout, dtype, start, .. }| {
                    host::decode(*dtype, &context.read(buffer, *start, layout.span() * dtype.bytes()).unwrap())
                });
            let wanted = host::reference(gemm, &Inputs { a, b, c, bias }, trial.alpha, trial.beta);
            let expected = &verifier.reference().unwrap().1;
            let found = host::decode(gemm.dtype.accumulator(), &context.read(expected, 0, expected.bytes).unwrap());
            assert_eq!(found.len(), wanted.len());
            let tolerance = trial.tolerance(&kernsmith_core::Gemm { out: gemm.dtype.accumulator(), ..*gemm });
            let is_right =
                |(&found, &wanted): (&f64, &f64)| wanted.is_finite() && tolerance.accepts(found, wanted, 1.0);
            assert!(found.iter().zip(&wanted).all(is_right), "{gemm} with {data:?}");
        }
    }
}

#[test]
fn planted_faults_are_caught() {
    let Some((mut backend, _turn)) = gpu() else { return };
    let problem = problem("gemm:64x63x200000,ldc=80");
    let config: Config = "kernel=simt,bm=32,bn=32,bk=32,warps_m=1,warps_n=1,warps_k=4,stages=2,slices=8,cluster=0,\
                          group=1,early=0,repack=0"
        .parse()
        .unwrap();
    let candidate = Candidate::Generated(config.clone());
    for (from, to, expected) in [
        ("index >= quads) return;", "index >= quads) return; /* unchanged */", None),
        ("index >= quads) return;", "index >= quads / 2) return;", Some(FailureKind::Wrong)),
        ("each + (slice < longer)};", "each + (slice < longer) - (slice == 3)};", Some(FailureKind::Wrong)),
        ("if (i < count) c[i] = results.at[i];", "c[i] = results.at[i];", Some(FailureKind::Overrun)),
        ("Quad sums = {};", "Quad sums = {}; call.partials[-1] = 0;", Some(FailureKind::Overrun)),
    ] {
        backend.open(&problem).unwrap();
        let plan = Plan::new(problem.as_gemm().unwrap(), &config, &backend.context.spec).unwrap();
        let plant =
            |source: &Source| if source.text().contains(from) { source.replace(from, to) } else { source.clone() };
        let loaded = plan.load(|source| backend.context.kernel(&plant(source))).unwrap();
        backend.select(&candidate, Runner::Generated(Box::new(loaded))).unwrap();
        let verdict = measure::verify(&mut backend, &problem, &candidate, &Terms::default());
        assert_eq!(verdict.err().map(|failure| failure.kind), expected, "{to}");
    }
}

#[test]
fn bits_repeat_while_another_kernel_occupies_most_of_the_gpu() {
    let Some((mut backend, _turn)) = gpu() else { return };
    let other = Context::new(backend.device()).unwrap();
    let mut source = Source::new(c"occupy", (DType::F32, DType::F32), &other.spec).include(include_str!("occupy.cu"));
    source.shared_bytes = other.spec.shared_bytes;
    let (occupier, flags) = (other.kernel(&source).unwrap(), other.allocate(12).unwrap());
    let blocks = other.spec.multiprocessors * 2 / 3;

    for text in
        ["gemm:2048x2048x512,dtype=bf16,trans=NT", "gemm:8x1024x4096,dtype=f16,trans=NT", "gemm:64x64x30000,trans=TN"]
    {
        let problem = problem(text);
        let trial = Trial::standard(Data::Random, &problem);
        for config in representatives(&mut backend, &problem) {
            backend.open(&problem).unwrap();
            backend.load(&Candidate::Generated(config.clone())).unwrap();
            let alone = measure::check(&mut backend, &trial, 1.0).unwrap();

            other.set(&flags, 0, 12, 0).unwrap();
            other.finish().unwrap();
            // SAFETY: the kernel takes three words.
            unsafe { occupier.launch(Launch::linear(blocks, 1), other.stream, &[argument(&flags.address)]) }.unwrap();
            while backend.context.read(&flags, 4, 4).unwrap() != (blocks as u32).to_le_bytes() {}
            let crowded = [(); 5].map(|()| measure::check(&mut backend, &trial, 1.0).unwrap());
            backend.context.set(&flags, 0, 1, 1).unwrap();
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
}

#[test]
fn cublas_computes_what_we_do() {
    let Some((mut backend, _turn)) = gpu() else { return };
    if backend.vendor_version().is_none() {
        return skip("cuBLAS was not found");
    }
    for keys in [
        "beta=1,trans=TN",
        "dtype=bf16,epilogue=bias_gelu,trans=NT",
        "dtype=f16,epilogue=bias_relu",
        "dtype=f64,batch=3",
        "math=tf32,epilogue=bias",
    ] {
        let problem = problem(&format!("gemm:136x72x200,{keys}"));
        backend.open(&problem).unwrap();
        let configs = backend.vendor_configs();
        assert!(!configs.is_empty(), "{keys}");
        for config in configs.into_iter().take(2) {
            let outcome = measure::evaluate(&mut backend, &problem, &Candidate::Vendor(config), &Terms::default());
            assert!(outcome.is_ok(), "{keys}: {outcome:?}");
        }
    }
}
