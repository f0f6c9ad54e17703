use std::collections::HashSet;

use kernsmith_core::{DType, DeviceId, Gemm, Problem};
use kernsmith_tune::learn::Level::{Full, Simple};
use kernsmith_tune::learn::{Levels, parse_problems, representatives};

use crate::simulated::device;

fn problems(levels: &str, id: DeviceId) -> Vec<Problem> {
    levels.parse::<Levels>().unwrap().suite(&device(id)).cases.into_iter().map(|it| it.problem).collect()
}

#[test]
fn levels_are_named_for_all_classes_or_for_each() {
    assert_eq!("Full".parse(), Ok(Levels([Some(Full); 3])));
    assert_eq!("blas1=simple, blas3=full".parse(), Ok(Levels([Some(Simple), None, Some(Full)])));
    assert_eq!("simple,blas3=full".parse(), Ok(Levels([Some(Simple), Some(Simple), Some(Full)])));
    for (text, cause) in [("hard", "intermediate"), ("blas4=full", "blas3"), ("full,simple", "second"), ("", "simple")]
    {
        assert!(text.parse::<Levels>().unwrap_err().contains(cause), "{text}");
    }
}

#[test]
fn each_level_holds_the_one_below_and_awkward_shapes() {
    for id in [DeviceId::Cpu, DeviceId::Cuda(0), DeviceId::OpenCl(0)] {
        let (simple, intermediate) = (problems("simple", id), problems("intermediate", id));
        let distinct: HashSet<_> = intermediate.iter().collect();
        assert!(distinct.len() == intermediate.len() && simple.iter().all(|problem| distinct.contains(problem)));
        assert!(intermediate.iter().all(|problem| problem.to_string().parse().as_ref() == Ok(problem)));
        assert_eq!(simple.iter().map(|problem| problem.op()).collect::<HashSet<_>>().len(), 11);

        let has = |test: fn(&Gemm) -> bool| simple.iter().filter_map(Problem::as_gemm).any(test);
        assert!(has(|it| it.m <= 4 && it.n > 500) && has(|it| it.k > 50 * it.m.max(it.n)) && has(|it| it.batch > 1));
        assert!(has(|it| it.n % 2 == 1 && it.n > 100) && has(|it| it.trans_a != it.trans_b));
    }
}

/// A store holds the results of these, and a level resumes from them.
#[test]
fn the_released_shapes_stay_the_same() {
    let devices = [DeviceId::Cpu, DeviceId::Cuda(0), DeviceId::OpenCl(0)];
    let suites = devices.map(|id| "intermediate".parse::<Levels>().unwrap().suite(&device(id)));
    let sums =
        suites.map(|suite| suite.cases.iter().map(|it| it.problem.volume() * it.evaluations as u64).sum::<u64>());
    assert_eq!(sums, [261_677_653_146, 58_085_893_382_445, 1_152_494_146_529]);
}

#[test]
fn short_searches_follow_the_long_ones() {
    let suite = "blas3=intermediate".parse::<Levels>().unwrap().suite(&device(DeviceId::Cuda(0)));
    let (searches, short_searches) = suite.cases.split_at(suite.cases.partition_point(|it| !it.is_short));
    assert!(short_searches.len() > searches.len() && short_searches.iter().all(|short| short.is_short));
    assert!(short_searches.iter().all(|short| searches.iter().all(|search| short.evaluations < search.evaluations)));
}

#[test]
fn no_level_holds_a_shape_on_which_prediction_is_judged() {
    for (file, id) in [("cpu-unseen.csv", DeviceId::Cpu), ("gpu-unseen.csv", DeviceId::Cuda(0))] {
        let Some(bytes) = crate::corpus(&format!("workloads/{file}")) else { return };
        let unseen = String::from_utf8(bytes).unwrap();
        for gemm in problems("full", id).iter().filter_map(Problem::as_gemm) {
            assert!(!unseen.contains(&format!(",{},{},{},", gemm.m, gemm.n, gemm.k)), "{gemm:?}");
        }
    }
}

#[test]
fn a_range_becomes_a_few_points_with_both_ends() {
    let sizes = |text| -> Vec<_> { parse_problems(text).unwrap().iter().map(|it| it.as_gemm().unwrap().m).collect() };
    assert_eq!(sizes("gemm:1..100x64x64,trans=NT"), [1, 2, 3, 4, 7, 8, 13, 16, 25, 32, 49, 64, 97, 100]);
    assert_eq!(sizes("gemm:5..5x64x64"), [5]);
    assert_eq!(sizes("gemm:9x64x64"), [9]);
    assert!(sizes("gemm:1..4096x1..4096x64,batch=1..64").len() <= 32);
    assert_eq!(parse_problems("dot:1000..1024").unwrap().len(), 2);
    for text in ["gemm:9..1x64x64", "gemm:1..x64x64", "gemm:1..2..3x64x64"] {
        assert!(parse_problems(text).unwrap_err().to_string().contains("LOW..HIGH"), "{text}");
    }
}

#[test]
fn a_log_of_thousands_of_sizes_is_tuned_at_a_few_and_at_the_heavy_ones() {
    let row = |m| (Gemm::new(m, 768, 768, DType::F32).into(), if m == 777 || m == 778 { 1e4 } else { 1.0 });
    let log: Vec<(Problem, f64)> = (1..=3000).map(row).collect();
    let tuned: Vec<_> = representatives(&log).filter_map(|(index, kept)| kept.then_some(index + 1)).collect();
    assert!(tuned.len() < 40 && [1, 777, 778].iter().all(|m| tuned.contains(m)), "{tuned:?}");
    assert!(representatives(&log[..100]).all(|(_, kept)| kept));
}
