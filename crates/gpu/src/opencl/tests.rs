//! Tests of the verifier itself, which need to see its memory and to hand it faulty kernels.

use std::io::Write;

use kernsmith_core::conformance::Suite;
use kernsmith_core::trial::Data;
use kernsmith_core::{Backend, Candidate, Config, DType, FailureKind, Problem, Trial, measure};

use super::{devices, space};
use crate::harness::GpuBackend;
use crate::harness::tests::{assert_holds_given_bytes, assert_reference_agrees, plant, verdict_on_idling};
use crate::runtime::cache::Cache;
use crate::runtime::opencl::Queue;
use crate::runtime::opencl::compiler::Compiler;
use crate::runtime::{Arg, Grid, Language, Launch, Plan, SourceWriter};

type OpenCl = GpuBackend<Queue>;

/// A configuration's plan, with one piece of its source replaced.
fn spoiled(backend: &OpenCl, problem: &Problem, config: &Config, [right, faulty]: [&str; 2]) -> Plan {
    let plan = crate::plan(problem, config, &backend.device().hardware).unwrap();
    assert!(plan.sources[0].text().contains(right));
    Plan { sources: vec![plan.sources[0].replace(right, faulty)], ..plan }
}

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

#[test]
fn the_reference_agrees_with_f64_on_the_host() {
    let Some((mut backend, _)) = open("gemm:1x1x1") else { return };
    assert_reference_agrees(
        &mut backend,
        &Suite { seed: 2, cases: 40, dtypes: DType::ALL.to_vec(), max_size: 100 },
        kernsmith_core::Gemm::GROUP,
    );
}

#[test]
fn an_operand_may_be_given_and_have_under_a_byte_an_element() {
    let Some((backend, problem)) = open("gemm:1x1x1") else { return };
    assert_holds_given_bytes(&backend.runtime, &problem);
}

#[test]
fn wrong_results_are_counted_over_all_work_groups() {
    let Some((mut backend, problem)) = open("gemm:300x200x3,ldc=201") else { return };
    let detail = verdict_on_idling(&mut backend, &problem).detail;
    assert!(detail.starts_with("c[0] is NaN") && detail.ends_with("; 60000 elements are wrong"), "{detail}");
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
        ("c += c_offset + layer * stride_c;", "c += c_offset, c[n] += 1;", FailureKind::Overrun),
        ("c += c_offset + layer * stride_c;", "c += c_offset, ((__global float *)b)[-1] = 0;", FailureKind::Overrun),
    ] {
        let plan = spoiled(&backend, &problem, config, [right, faulty]);
        plant(&mut backend, &problem, plan);
        let outcome = measure::check(&mut backend, &Trial::standard(Data::Integers, &problem), 1.0);
        assert_eq!(outcome.unwrap_err().kind, kind, "{faulty}");
    }
}

#[test]
fn copying_one_guard_band_to_another_is_caught() {
    let Some((mut backend, _)) = open("swap:64") else { return };
    let overrun = "KERNEL(1) void overrun(__global uint *from, ulong first, __global uint *to, ulong place) {\n\
                   to[place + 64] = from[first + 64];\n}\n";
    let scratch = Arg::Scratch { start_bytes: 0, element_bytes: 4 };
    let (x, y) = (Arg::Operand(0), Arg::Operand(1));
    for (text, from, to) in
        [("swap:64", &x, &y), ("copy:64", &x, &scratch), ("copy:64", &scratch, &x), ("dot:64", &x, &y)]
    {
        let problem: Problem = text.parse().unwrap();
        let config = space(&problem, backend.device()).default_config().unwrap().clone();
        let mut plan = crate::plan(&problem, &config, &backend.device().hardware).unwrap();
        let mut source = SourceWriter::new(Language::OpenCl, DType::F32);
        source.file(overrun);
        plan.sources.push(source.finish());
        let args = vec![from.clone(), to.clone()];
        plan.launches.push(Launch { source: 1, kernel: "overrun", grid: Grid::linear(1, 1), args });
        plant(&mut backend, &problem, plan);
        let outcome = measure::check(&mut backend, &Trial::standard(Data::Integers, &problem), 1.0);
        assert_eq!(outcome.unwrap_err().kind, FailureKind::Overrun, "{text}");
    }
}

#[test]
fn a_result_is_judged_before_its_reference_is_rounded() {
    let Some((mut backend, problem)) = open("gemm:64x64x1,dtype=bf16") else { return };
    let config = space(&problem, backend.device()).default_config().unwrap().clone();
    // Off by one and a half times bf16's roundoff, some results round to further away than the twice that is allowed.
    let plan =
        spoiled(&backend, &problem, &config, ["value = alpha * sum;", "value = alpha * sum * (1 + 1.5f / 256);"]);
    plant(&mut backend, &problem, plan);
    let trial = Trial::standard(Data::Random, &problem);
    assert_eq!(measure::check(&mut backend, &trial, 1.0).unwrap_err().kind, FailureKind::Wrong);
    measure::check(&mut backend, &trial, 2.0).unwrap();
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
