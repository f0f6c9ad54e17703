//! Checks of the harness itself, which each back end's tests run on its own device.

use kernsmith_core::conformance::Suite;
use kernsmith_core::host;
use kernsmith_core::problem::{Fill, Grouped, Operand, Quantized};
use kernsmith_core::trial::Data;
use kernsmith_core::{
    Backend, Candidate, Config, Conv, DType, Element, Failure, Gemm, Layout, Problem, Trial, measure,
};

use super::expected::Expected;
use super::slot::Slot;
use super::{GpuBackend, Loaded};
use crate::runtime::{Plan, Runtime};

/// Opens a problem with something of the test's own making as the candidate.
pub(crate) fn plant<R: Runtime>(backend: &mut GpuBackend<R>, problem: &Problem, plan: Plan) -> Candidate {
    backend.open(problem).unwrap();
    let candidate = Candidate::Generated(Config::new("planted"));
    backend
        .harness
        .as_mut()
        .unwrap()
        .select(&backend.runtime, &candidate, |_| Loaded::of_plan(&backend.runtime, plan))
        .unwrap();
    candidate
}

/// What the exact trial says of a candidate that does nothing.
pub(crate) fn verdict_on_idling<R: Runtime>(backend: &mut GpuBackend<R>, problem: &Problem) -> Failure {
    plant(backend, problem, Plan::default());
    measure::check(backend, &Trial::standard(Data::Integers, problem), 1.0).unwrap_err()
}

/// Checks a plan against the host's bounds, in place of those that the device finds.
pub(crate) fn assert_hosts_bounds_hold<R: Runtime>(backend: &mut GpuBackend<R>, problem: &Problem, plan: Plan) {
    plant(backend, problem, plan);
    backend.harness.as_mut().unwrap().expected = Expected::new(&backend.runtime, None, None, 1).unwrap();
    for data in [Data::Integers, Data::Random, Data::NonFinite] {
        measure::check(backend, &Trial::standard(data, problem), 1.0).unwrap_or_else(|it| panic!("{problem}: {it}"));
    }
}

/// Compares the inputs and the reference on the device with those of the host, which sums in f64.
pub(crate) fn assert_reference_agrees<R: Runtime>(backend: &mut GpuBackend<R>, suite: &Suite, group: &str) {
    let kind = backend.device().id.kind();
    for case in suite.cases_of(group, &|problem| problem.canonical(kind), &|_| Default::default()) {
        plant(backend, &case.problem, Plan::default());
        for data in [Data::Integers, Data::Random] {
            let trial = Trial::standard(data, &case.problem);
            backend.fill(&trial).unwrap();
            assert_agrees(backend, &case.problem, &trial);
        }
    }
}

fn assert_agrees<R: Runtime>(backend: &GpuBackend<R>, problem: &Problem, trial: &Trial) {
    let harness = backend.harness.as_ref().unwrap();
    let download = |buffer, first: usize, count: usize, dtype: DType| {
        host::decode(dtype, &backend.runtime.read(buffer, first * dtype.bytes(), (count + 1) * dtype.bytes()).unwrap())
    };
    let places = harness.frame(0, &[]).operands;
    for (index, (operand, place)) in problem.operands().iter().zip(&places).enumerate() {
        let (Element::Float(dtype), span) = (operand.element, operand.layout.span()) else { continue };
        let mut values = download(place.buffer, place.first, span, dtype);
        assert!(values.pop().unwrap().is_nan(), "{problem}: no poison after {}", operand.name);
        if let Some((pattern, last)) = trial.pattern(index, operand).zip(span.checked_sub(1)) {
            assert_eq!(values[last], pattern.stored(last, dtype), "{problem}");
        }
    }
    let (sum, layout) = (problem.dtype().accumulator(), problem.operands()[2].layout);
    let Expected::OnDevice { values, .. } = &harness.expected else { panic!("no reference on the device") };
    let mut found = download(&values.latest().unwrap().1[0], places[2].first, layout.span(), sum);
    if problem.operands()[2].element == Element::I32 {
        let bytes =
            backend.runtime.read(&values.latest().unwrap().1[0], 4 * places[2].first, 4 * layout.span()).unwrap();
        found = bytes.as_chunks().0.iter().map(|&word| i32::from_ne_bytes(word).into()).collect();
    }
    let (wanted, tolerance) = match problem {
        Problem::Gemm(gemm) => (gemm.product(trial), Gemm { out: sum, ..*gemm }.tolerance(trial)),
        Problem::Conv(conv) => (conv.result(trial), Conv { dtype: sum, ..*conv }.tolerance(trial)),
        Problem::Quantized(product) => (product.result(trial), Quantized { dtype: sum, ..*product }.tolerance(trial)),
        Problem::Grouped(grouped) => (grouped.result(trial), Grouped { dtype: sum, ..*grouped }.tolerance(trial)),
        _ => panic!("{problem} has no reference on the device"),
    };
    for (index, wanted) in wanted.into_iter().enumerate() {
        let line = index / layout.length;
        let found = found[layout.offset(line / layout.lines, line % layout.lines, index % layout.length)];
        assert!(wanted.is_finite() && tolerance.accepts(found, wanted, 1.0), "{problem}: {found} is not {wanted}");
    }
}

/// Checks that an operand of 4-bit integers reaches each of its copies, with poison after it.
pub(crate) fn assert_holds_given_bytes<R: Runtime>(runtime: &R, problem: &Problem) {
    let (layout, fill) =
        (Layout { lines: 1, length: 5, ld: 5, batch: 1, stride: 0 }, Fill::Given([0x21, 0x43, 5].into()));
    let operand = Operand { name: "w".into(), element: Element::I4, layout, fill, is_written: false };
    let (slot, trial) = (Slot::new(runtime, 0, operand, 16, 2).unwrap(), Trial::timing(problem));
    slot.fill(runtime, &trial).unwrap();
    slot.flood(runtime, 2, &trial).unwrap();
    let [first, second] = [0, 1].map(|copy| runtime.read(&slot.buffer, slot.place(copy).first, 4).unwrap());
    assert!(first[..3] == [0x21, 0x43, 5] && second[..3] == first[..3] && slot.poison.fills(&first[3..]));
}
