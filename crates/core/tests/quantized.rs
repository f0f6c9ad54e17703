//! Quantised and grouped products: their text, their types and their groups.

use kernsmith_core::conformance::Suite;
use kernsmith_core::problem::grouped::{Grouped, Spread};
use kernsmith_core::problem::quantized::Fp8;
use kernsmith_core::problem::{grouped, quantized};
use kernsmith_core::trial::Data;
use kernsmith_core::{DType, Problem, Trial};

#[test]
fn drawn_problems_print_as_they_parse_and_have_exact_integer_results() {
    let suite = Suite { seed: 0, cases: 21, dtypes: DType::ALL.to_vec(), max_size: 8 };
    for group in [quantized::GROUP, grouped::GROUP] {
        for case in suite.cases_of(group, &|problem| problem, &|_| Default::default()) {
            assert_eq!(case.problem.to_string().parse::<Problem>().unwrap(), case.problem);
            let bounds = Trial::standard(Data::Integers, &case.problem).bounds(&*case.problem, 1.0).unwrap();
            // They may differ in the sign of a zero.
            let sizes = |bytes: &[u8]| Vec::from_iter(bytes.iter().map(|byte| byte & 0x7F));
            assert!(sizes(&bounds[0].low) == sizes(&bounds[0].high), "{}", case.problem);
        }
    }
}

#[test]
fn fp8_codes_have_the_standards_values() {
    let known = [(Fp8::E4M3, 0x7E, 448.0), (Fp8::E4M3, 0x81, -1.0 / 512.0), (Fp8::E4M3, 0x38, 1.0)];
    let others = [(Fp8::E5M2, 0x7B, 57344.0), (Fp8::E5M2, 0x01, 1.0 / 65536.0), (Fp8::E5M2, 0xFC, f64::NEG_INFINITY)];
    known.into_iter().chain(others).for_each(|(format, code, value)| assert_eq!(format.value(code), value));
    assert!(Fp8::E4M3.value(0xFF).is_nan() && Fp8::E5M2.value(0x7D).is_nan());
}

#[test]
fn groups_cover_the_rows_and_empty_ones_move_no_weights() {
    let Ok(Problem::Grouped(few)) = "grouped:8x64x32,experts=128".parse() else { panic!() };
    assert!(few.groups().into_iter().flatten().eq(0..8));
    assert_eq!(Problem::Grouped(few).bytes(), 2.0 * (8 * 32 + 8 * 64 * 32 + 8 * 64) as f64);
}

#[test]
fn a_spread_is_found_again_from_its_own_groups() {
    for text in ["65536x8x8,experts=64,trans=NT,used=64,skew=0.3", "8x8x4096,experts=128,trans=TN,used=37,skew=2.1"] {
        let Ok(Problem::Grouped(grouped)) = format!("grouped:{text}").parse() else { panic!("{text}") };
        let ends = Vec::from_iter(grouped.groups().iter().map(|group| group.end as i32));
        let spread = Spread::fitted(grouped.rows(), &[ends, vec![-1; grouped.experts]]).unwrap();
        assert_eq!(Grouped { spread, ..grouped }.to_string(), format!("grouped:{text}"));
    }
    let decoded = Spread::fitted(4, &[vec![0, 1, 2, 2, 3, 4], vec![2, 2, 2, 4, 4, 4]]);
    assert_eq!(decoded.unwrap().used, Some(3));
    assert_eq!(Spread::fitted(4, &[vec![0, 0], vec![3, 2], vec![1, 5], vec![i32::MAX, i32::MIN]]), None);
}

#[test]
fn the_suite_reaches_empty_groups_nan_and_the_ends_of_every_type() {
    let suite = Suite { seed: 0, cases: 21, dtypes: DType::ALL.to_vec(), max_size: 8 };
    let cases = suite.cases_of(grouped::GROUP, &|problem| problem, &|_| Default::default());
    for form in ["NT", "NN", "TN"] {
        let has_empty =
            |it: &Grouped| it.to_string().contains(form) && it.groups().iter().any(|group| group.is_empty());
        assert!(cases.iter().any(|case| matches!(&case.problem, Problem::Grouped(it) if has_empty(it))), "{form}");
    }
    let results = |text: &str| {
        let Ok(problem @ Problem::Quantized(product)) = text.parse() else { panic!("{text}") };
        let trials = problem.edge_trials(Trial::standard(Data::Random, &problem));
        Vec::from_iter(trials.iter().flat_map(|trial| product.result(trial)))
    };
    assert!(results("qgemm:4x8x4096,a=int8,b=int8").iter().any(|&sum| sum > f64::from(1 << 24)));
    for (text, greatest) in [("qgemm:4x8x1,b=e4m3", 448.0 * 448.0), ("qgemm:4x8x1,a=e5m2,b=e4m3", 57344.0 * 448.0)] {
        assert!(results(text).contains(&greatest) && results(text).iter().any(|sum| sum.is_nan()), "{text}");
    }
}

#[test]
fn sampled_results_are_those_of_the_whole_reference() {
    let suite = Suite { seed: 0, cases: 7, dtypes: DType::ALL.to_vec(), max_size: 8 };
    for group in [quantized::GROUP, grouped::GROUP] {
        for case in suite.cases_of(group, &|problem| problem, &|_| Default::default()) {
            let (trial, result) = (Trial::standard(Data::Integers, &case.problem), &case.problem.operands()[2]);
            let (last, size) = (result.layout.span() - 1, result.element.unit_bytes());
            let whole = trial.bounds(&*case.problem, 1.0).unwrap().remove(0).high;
            let sampled = case.problem.sampled_reference(&trial, &[last, last / 3]).unwrap().high;
            assert_eq!(sampled, [last, last / 3].map(|at| &whole[at * size..][..size]).concat(), "{}", case.problem);
        }
    }
}

#[test]
fn an_impossible_product_is_refused_with_its_field_named() {
    for (text, field) in [
        ("qgemm:1x8x128", "b"),
        ("qgemm:1x12x128,b=int4", "n"),
        ("qgemm:1x8x128,b=int4,group=256", "k"),
        ("qgemm:1x8x128,b=int4,group=48", "group"),
        ("qgemm:1x8x128,b=int4,scales=row", "scales"),
        ("qgemm:1x8x128,b=int8,dtype=f32", "dtype"),
        ("qgemm:0x128x128,b=e4m3", "m"),
        ("qgemm:999999999999x999999999999x16,b=e4m3", "m"),
        ("grouped:8x8x8", "experts"),
        ("grouped:8x8x8,experts=16,used=9", "used"),
        ("grouped:8x8x8,experts=16,skew=-1", "skew"),
        ("grouped:8x8x8,experts=2,trans=TT", "trans"),
    ] {
        assert_eq!(text.parse::<Problem>().unwrap_err().field, field, "{text}");
    }
}
