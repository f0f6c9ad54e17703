//! Convolutions as users write them, and their reference.

use kernsmith_core::conformance::Suite;
use kernsmith_core::problem::conv::{GROUP, Pass};
use kernsmith_core::problem::{Fields, Operation};
use kernsmith_core::trial::Data;
use kernsmith_core::{Conv, DType, DeviceKind, Epilogue, Problem, Space, Trial};

fn conv(text: &str) -> Conv {
    let Ok(Problem::Conv(conv)) = text.parse() else { panic!("{text}: {:?}", text.parse::<Problem>()) };
    conv
}

fn drawn(cases: usize, max_size: usize) -> impl Iterator<Item = Conv> {
    let suite = Suite { seed: 0, cases, dtypes: DType::ALL.to_vec(), max_size };
    suite.cases_of(GROUP, &|problem| problem, &|_| Space::default()).into_iter().map(|case| {
        assert_eq!(case.problem.to_string().parse(), Ok(case.problem.clone()));
        conv(&case.problem.to_string())
    })
}

fn integers(conv: &Conv, index: usize) -> Vec<f64> {
    trial(conv).values(index, &conv.operands()[index])
}

fn trial(conv: &Conv) -> Trial {
    Trial::standard(Data::Integers, &Problem::Conv(*conv))
}

#[test]
fn the_canonical_form_is_the_same_work() {
    for conv in drawn(300, 10) {
        let Problem::Conv(canonical) = conv.canonical(DeviceKind::Cuda) else { unreachable!() };
        assert_eq!(canonical.canonical(DeviceKind::Cuda), Problem::Conv(canonical));
        assert_eq!(canonical.result(&trial(&conv)), conv.result(&trial(&conv)), "{conv}");
    }
    let canonical = conv("conv:2x8x9x1,k=4,window=3x1,dilation=1x5").canonical(DeviceKind::Cuda);
    assert_eq!(canonical.to_string(), "conv:2x8x9,k=4,window=3");
}

#[test]
fn a_table_may_spell_lengths_as_python_does() {
    let mut fields = Fields::default();
    let cells = [("N", "2"), ("c", "3"), ("size", "(9, 7)"), ("k", "8"), ("window", "[3,]"), ("Layout", "NHWC")];
    cells.into_iter().for_each(|(key, value)| fields.insert(key, value).unwrap());
    assert_eq!(Problem::from_fields("conv", fields).unwrap().to_string(), "conv:2x3x9x7,k=8,window=3,layout=nhwc");
}

#[test]
fn an_impossible_geometry_is_refused_with_its_field() {
    for (keys, field) in [
        ("k=8", "window"),
        ("k=8,window=6", "window"),
        ("k=8,window=3,dilation=3", "window"),
        ("k=8,window=3x3x3", "window"),
        ("k=8,window=3,stride=0", "stride"),
        ("k=8,window=3,pad=-1", "pad"),
        ("k=8,window=3,pad=99999999999", "pad"),
        ("k=9,window=3,groups=2", "groups"),
        ("k=0,window=3", "k"),
        ("k=8,window=3,layout=row", "layout"),
        ("k=8,window=3,pass=weight,epilogue=bias", "epilogue"),
        ("k=8,window=3,dtype=f16,math=tf32", "math"),
    ] {
        assert_eq!(format!("conv:1x4x5x5,{keys}").parse::<Problem>().unwrap_err().field, field, "{keys}");
    }
    assert_eq!("conv:4x5,k=8,window=3".parse::<Problem>().unwrap_err().field, "sizes");
}

#[test]
fn the_forward_pass_follows_its_definition() {
    let conv = conv("conv:1x2x5,k=1,window=2,stride=2,pad=1,pad_end=2,dilation=3");
    let (x, w) = (integers(&conv, 0), integers(&conv, 1));
    let both = |place: usize, tap: usize| x[place] * w[tap] + x[5 + place] * w[2 + tap];
    assert_eq!(conv.result(&trial(&conv)), [both(2, 1), both(1, 0) + both(4, 1), both(3, 0)]);
    assert_eq!(conv.flops(), 24.0);
}

/// A gradient is the adjoint of the forward pass, so both give the same sum of dy times y.
#[test]
fn the_gradients_are_adjoint() {
    let dot = |one: &[f64], other: &[f64]| one.iter().zip(other).map(|(one, other)| one * other).sum::<f64>();
    for conv in drawn(120, 10) {
        let [data, weight] =
            [Pass::Data, Pass::Weight].map(|pass| Conv { pass, dtype: DType::F64, epilogue: Epilogue::None, ..conv });
        // Both draw the same dy, as their first operand.
        let of_data = dot(&data.result(&trial(&data)), &integers(&weight, 1));
        assert_eq!(of_data, dot(&weight.result(&trial(&weight)), &integers(&data, 1)), "{conv}");
    }
}
