//! Attention: its text, the one problem of a growing cache, and its reference.

use kernsmith_core::conformance::Suite;
use kernsmith_core::host::decode;
use kernsmith_core::problem::attention::{self, Array, Attention, Strided};
use kernsmith_core::problem::{Fill, Operation};
use kernsmith_core::trial::Data;
use kernsmith_core::{DType, DeviceKind, Problem, Trial};

fn parse(text: &str) -> Attention {
    let Ok(Problem::Attention(attention)) = format!("attention:{text}").parse() else { panic!("{text}") };
    attention
}

#[test]
fn drawn_problems_print_as_they_parse() {
    let suite = Suite { seed: 0, cases: 60, dtypes: DType::ALL.to_vec(), max_size: 500 };
    for case in suite.cases_of(attention::GROUP, &|problem| problem, &|_| Default::default()) {
        assert_eq!(case.problem.to_string().parse::<Problem>().unwrap(), case.problem);
        let canonical = case.problem.canonical(DeviceKind::Cuda);
        assert_eq!(canonical.canonical(DeviceKind::Cuda), canonical);
    }
}

#[test]
fn a_growing_cache_is_one_problem_for_each_power_of_two_and_a_short_sequence_keeps_its_length() {
    let keys = |text| parse(text).rounded().keys;
    assert_eq!(["1x8x1x2x64", "1x8x1x513x64", "1x8x4x1024x64"].map(keys), [128, 1024, 1024]);
    assert_eq!(["1x8x9x9x64", "1x8x197x197x64", "1x8x1x200x64,pass=backward"].map(keys), [9, 197, 200]);
    let stand_ins = |text| Vec::from_iter(parse(text).stand_ins().map(|it| it.keys));
    assert_eq!(stand_ins("1x8x1x200x64"), [256, 128, 512, 1024]);
    assert_eq!(stand_ins("1x8x200x200x64"), [200]);
}

#[test]
fn a_programs_arrays_are_read_with_their_layout_and_their_broadcasts() {
    let packed = Strided { sizes: [2, 4, 9, 64], strides: [6912, 64, 768, 1] };
    let padding = Strided { sizes: [2, 4, 9, 9], strides: [9, 0, 0, 1] };
    let read = |q, bias| Attention::of_arrays([q, packed, packed], bias, DType::F16);
    assert_eq!(read(packed, Some(padding)), Ok(parse("2x4x9x9x64,bias=bk,layout=bshd,dtype=f16")));
    assert_eq!(read(Strided { strides: [6912, 64, 772, 1], ..packed }, None), Err("these strides"));
    assert_eq!(read(packed, Some(Strided { strides: [81, 0, 1, 9], ..padding })), Err("these strides"));
    assert_eq!(read(packed, Some(Strided { sizes: [2, 4, 9, 1], ..padding })), Err("these sizes"));
}

#[test]
fn impossible_attention_is_refused_with_its_field_named() {
    for (text, field) in [
        ("1x8x1x64", "sizes"),
        ("1x8x0x9x64", "queries"),
        ("1x8x1x9x64,kv_heads=3", "kv_heads"),
        ("1x8x1x9x64,kv_heads=0", "kv_heads"),
        ("1x8x1x9x64,dtype=f32", "dtype"),
        ("1x8x1x9x64,bias=kq", "bias"),
        ("1x8x1x9x64,mask=future", "mask"),
        ("16000000x16000000x16000000x16000000x64", "queries"),
        ("4096x64x256x256x64,bias=bhqk", "bias"),
    ] {
        assert_eq!(format!("attention:{text}").parse::<Problem>().unwrap_err().field, field, "{text}");
    }
}

/// The bounds of each result, with each array's values.
fn solve(problem: &Attention, trial: &Trial) -> (Vec<[Vec<f64>; 2]>, Vec<Vec<f64>>) {
    let written = problem.arrays().filter(|&array| problem.writes(array)).zip(problem.reference(trial, 1.0));
    let bounds = written.map(|(array, it)| [it.low, it.high].map(|bytes| decode(problem.dtype_of(array), &bytes)));
    let values = problem.operands().into_iter().enumerate().map(|(index, operand)| match &operand.fill {
        Fill::Given(bytes) => decode(operand.element.dtype().unwrap(), bytes),
        _ => trial.values(index, &operand),
    });
    (bounds.collect(), values.collect())
}

fn assert_closely_bounded([low, high]: &[Vec<f64>; 2], at: usize, value: f64) {
    let (low, high) = (low[at], high[at]);
    assert!(low - 1e-3 <= value && value <= high + 1e-3 && high - low < 0.01, "{value} against {low} to {high}");
}

#[test]
fn the_first_query_of_a_causal_head_gets_its_first_value_and_a_masked_one_gets_zeros() {
    let causal = parse("1x2x3x3x8,kv_heads=1,mask=causal,dtype=f16");
    let trial = Trial::standard(Data::Random, &Problem::Attention(causal));
    let (bounds, values) = solve(&causal, &trial);
    (0..8).for_each(|column| assert_closely_bounded(&bounds[0], 24 + column, values[Array::V as usize][column]));

    let (bounds, values) = solve(&parse("1x1x3x5x8,bias=qk"), &trial);
    assert!(values[5][5..10].iter().all(|&bias| bias == f64::NEG_INFINITY));
    assert!(bounds[0].iter().all(|ends| ends[8..16].iter().all(|end| end.abs() < 1e-30)));
    assert!(bounds[1].iter().all(|ends| ends[1] == f64::NEG_INFINITY && ends[0].is_finite()));
}

#[test]
fn the_gradients_are_the_slopes_of_one_function() {
    let problem = parse("1x1x3x4x8,pass=backward,dtype=f16");
    let (bounds, values) = solve(&problem, &Trial::standard(Data::Random, &Problem::Attention(problem)));
    // With the output and the log-sum-exp held, it has the slopes of the output's dot product with its gradient.
    let function = |values: &[Vec<f64>]| {
        let dot = |one: Array, row: usize, other: Array, of_other: usize| {
            (0..8).map(|at| values[one as usize][8 * row + at] * values[other as usize][8 * of_other + at]).sum::<f64>()
        };
        let term = |(query, key)| {
            let score =
                problem.trial_scale() * dot(Array::Q, query, Array::K, key) - values[Array::Lse as usize][query];
            score.exp() * (dot(Array::DOut, query, Array::V, key) - dot(Array::DOut, query, Array::Out, query))
        };
        (0..12).map(|at| (at / 4, at % 4)).map(term).sum::<f64>()
    };
    for (input, at) in (0..3).flat_map(|input| [0, 13, 23].map(|at| (input, at))) {
        let mut moved = values.clone();
        moved[input][at] += 1e-6;
        assert_closely_bounded(&bounds[input], at, (function(&moved) - function(&values)) / 1e-6);
    }
}
