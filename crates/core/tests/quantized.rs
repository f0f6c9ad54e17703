//! Quantised and grouped products: their text, their types and their groups.

use kernsmith_core::conformance::Suite;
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
        ("grouped:8x8x8,experts=2,trans=TT", "trans"),
    ] {
        assert_eq!(text.parse::<Problem>().unwrap_err().field, field, "{text}");
    }
}
