//! Tests of the verifier itself, which need to see its memory and to hand it faulty kernels.

use std::io::Write;

use kernsmith_core::host::{self, Inputs};
use kernsmith_core::trial::Data;
use kernsmith_core::{Backend, Candidate, FailureKind, Problem, Trial, measure};

use super::compiler::Compiler;
use super::queue::Queue;
use super::{call, devices, space};
use crate::cache::Cache;
use crate::portable::{PortableBackend, Runtime};

type OpenCl = PortableBackend<Queue>;

fn open(text: &str) -> Option<(OpenCl, Problem)> {
    let device = match devices(None) {
        Ok(mut devices) => devices.remove(0),
        Err(why) => {
            assert!(std::env::var_os("CI").is_none(), "{why}");
            writeln!(std::io::stderr(), "skipped: {why}").unwrap();
            return None;
        }
    };
    let (mut backend, problem) = (OpenCl::new(&device, Queue::new(&device).unwrap(), None), text.parse().unwrap());
    backend.open(&problem).unwrap();
    Some((backend, problem))
}

fn download(backend: &OpenCl, problem: &Problem) -> Vec<Vec<f64>> {
    let frame = backend.harness.as_ref().unwrap().frame(&[]);
    let arrays = problem.operands().into_iter().zip(frame.operands).map(|(operand, place)| {
        let kernsmith_core::problem::Element::Float(dtype) = operand.element else { panic!("not a number") };
        let mut bytes = vec![0; operand.layout.span() * dtype.bytes()];
        backend.runtime.read(place.buffer, place.first * dtype.bytes(), &mut bytes).unwrap();
        host::decode(dtype, &bytes)
    });
    arrays.collect()
}

#[test]
fn what_the_device_accepts_is_right_in_f64_on_the_host() {
    for text in [
        "gemm:19x23x70,trans=TN,batch=2,lda=20,ldc=25,beta=1,epilogue=bias_gelu",
        "gemm:5x9x33,dtype=bf16,trans=NT,epilogue=bias_relu",
    ] {
        let Some((mut backend, problem)) = open(text) else { return };
        let (gemm, trial) = (problem.as_gemm().unwrap(), Trial::standard(Data::Random, &problem));
        let config = space(&problem, backend.device()).default_config().unwrap().clone();
        backend.load(&Candidate::Generated(config)).unwrap();
        backend.fill(&trial).unwrap();
        let [a, b, c, bias] = download(&backend, &problem).try_into().unwrap();
        let pattern = trial.pattern(&problem, 0, &problem.operands()[0]).unwrap();
        assert_eq!(a[3], pattern.stored(3, gemm.dtype));
        let expected = host::reference(gemm, &Inputs { a, b, c, bias }, trial.alpha, trial.beta);

        backend.run().unwrap();
        backend.compare(1.0).unwrap();
        let found = download(&backend, &problem).remove(2);
        for (index, &expected) in expected.iter().enumerate() {
            let found = found[gemm.c().offset(index / gemm.n / gemm.m, index / gemm.n % gemm.m, index % gemm.n)];
            assert!(trial.tolerance(gemm).accepts(found, expected, 1.0), "{text}: {found} is not {expected}");
        }
    }
}

#[test]
fn faulty_kernels_are_caught() {
    let Some((mut backend, problem)) = open("gemm:7x9x300,ldc=12") else { return };
    let space = space(&problem, backend.device());
    let whole = space.fixed("split", &1.into()).unwrap().fixed("slices", &1.into()).unwrap();
    let config = whole.default_config().unwrap();
    for (right, faulty, kind) in [
        ("index_t end = min(k,", "index_t end = min(k - 1,", FailureKind::Wrong),
        ("if (y >= m || x >= n)", "if (y >= m - 1 || x >= n)", FailureKind::Wrong),
        ("c += c_offset + layer * stride_c;", "c += c_offset, c[n] = 0;", FailureKind::Overrun),
        ("c += c_offset + layer * stride_c;", "c += c_offset, c[-1] = NAN;", FailureKind::Overrun),
    ] {
        let mut call = call(&problem, &backend.runtime.spec, config).unwrap();
        assert!(call.source.contains(right));
        call.source = call.source.replace(right, faulty);
        backend.harness.as_mut().unwrap().load(&backend.runtime, call).unwrap();
        let outcome = measure::check(&mut backend, &Trial::standard(Data::Integers, &problem), 1.0);
        assert_eq!(outcome.unwrap_err().kind, kind, "{faulty}");
    }
}

#[test]
fn a_program_that_was_built_ahead_or_cached_runs() {
    let Some((backend, problem)) = open("axpy:100") else { return };
    let (device, folder) = (backend.device().clone(), tempfile::tempdir().unwrap());
    let config = space(&problem, &device).default_config().unwrap().clone();
    // The second round finds the binary that the first left on disk.
    for _ in 0..2 {
        let mut queue = Queue::new(&device).unwrap();
        queue.compiler = Compiler::new(queue.context.clone(), Some(Cache::in_folder(Some(folder.path().into()), "")));
        let mut backend = OpenCl::new(&device, queue, None);
        backend.compile_ahead(&problem, std::slice::from_ref(&config));
        backend.open(&problem).unwrap();
        measure::verify(&mut backend, &problem, &Candidate::Generated(config.clone()), &Default::default()).unwrap();
        assert!(backend.is_built(&problem, &config) && folder.path().read_dir().unwrap().count() == 2);
    }
}
