//! The host's verifier: its reference agrees with the definition, and it catches each kind of planted fault.

use std::collections::HashSet;
use std::fmt;

use kernsmith_core::conformance::Suite;
use kernsmith_core::device::{Bandwidth, Peak};
use kernsmith_core::host::{Operands, Poison, decode, encode, round};
use kernsmith_core::problem::{Operand, Operation, Scalars};
use kernsmith_core::trial::{Bounds, Data, Tolerance};
use kernsmith_core::{
    DType, DeviceKind, Digest, Element, Failure, FailureKind, Gemm, Layout, Limits, Math, Order, Problem, Space, Trans,
    Trial,
};

fn triple_loop(gemm: &Gemm, trial: &Trial) -> Vec<f64> {
    let inputs: Vec<_> = gemm.operands().iter().enumerate().map(|(index, it)| trial.values(index, it)).collect();
    let Trial { alpha, beta, .. } = *trial;
    let at = |layout: Layout, trans, matrix, (row, column)| match (gemm.order == Order::Row) == (trans == Trans::N) {
        true => layout.offset(matrix, row, column),
        false => layout.offset(matrix, column, row),
    };
    let (c, mut result) = (gemm.c(), Vec::new());
    for (matrix, line) in (0..c.batch).flat_map(|matrix| (0..c.lines).map(move |line| (matrix, line))) {
        for position in 0..c.length {
            let (i, j) = if gemm.order == Order::Row { (line, position) } else { (position, line) };
            let a = |p| inputs[0][at(gemm.a(), gemm.trans_a, matrix, (i, p))];
            let b = |p| inputs[1][at(gemm.b(), gemm.trans_b, matrix, (p, j))];
            let product = if alpha == 0.0 { 0.0 } else { alpha * (0..gemm.k).map(|p| a(p) * b(p)).sum::<f64>() };
            let old = if beta == 0.0 { 0.0 } else { beta * inputs[2][c.offset(matrix, line, position)] };
            let bias = if gemm.epilogue.has_bias() { inputs[3][position] } else { 0.0 };
            result.push(gemm.epilogue.activate(product + old + bias));
        }
    }
    result
}

#[test]
fn the_reference_agrees_with_a_triple_loop() {
    let suite = Suite { seed: 0, cases: 150, dtypes: DType::ALL.to_vec(), max_size: 14 };
    for case in suite.cases_of(Gemm::GROUP, &|problem| problem, &|_| Space::default()) {
        let gemm = case.problem.as_gemm().unwrap();
        for (data, alpha) in
            [(Data::Integers, 2.0), (Data::Random, 0.75), (Data::NonFinite, -1.5), (Data::NonFinite, 0.0)]
        {
            let trial = Trial { alpha, ..Trial::standard(data, &case.problem) };
            let (found, expected) = (gemm.product(&trial), triple_loop(gemm, &trial));
            assert_eq!(found.len(), expected.len());
            let agree = |(x, y): (&f64, &f64)| x == y || (x - y).abs() < 1e-12 || (x.is_nan() && y.is_nan());
            assert!(found.iter().zip(&expected).all(agree), "{gemm} in {trial:?}");
        }
    }
}

#[test]
fn elements_survive_encoding() {
    for dtype in DType::ALL {
        let values = [0.1, -3.0, f64::INFINITY].map(|value| round(dtype, value));
        assert_eq!(decode(dtype, &encode(dtype, &values)), values);
        assert!((values[0] - 0.1).abs() <= 0.1 * dtype.roundoff());
    }
}

struct Pointers {
    a: *const u8,
    b: *const u8,
    c: *const u8,
}

impl Pointers {
    fn of(operands: &mut Operands) -> Self {
        let all = operands.pointers();
        Self { a: all[0], b: all[1], c: all[2] }
    }
}

/// Writes the right result of the first `terms` terms to a row-major f32 C, lets `fault` loose, and compares.
fn verdict(problem: &str, data: Data, terms: usize, fault: impl Fn(Pointers)) -> Result<Digest, Failure> {
    let problem: Problem = problem.parse().unwrap();
    let (gemm, trial) = (problem.as_gemm().unwrap(), Trial::standard(data, &problem));
    let mut operands = Operands::new(&problem).unwrap();
    operands.fill(&trial);
    let pointers = Pointers::of(&mut operands);
    let result = Gemm { k: terms, ..*gemm }.product(&trial);
    for (index, value) in result.into_iter().enumerate() {
        write(pointers.c, (index / gemm.n * gemm.ldc + index % gemm.n) as isize, value as f32);
    }
    fault(pointers);
    operands.compare(1.0)
}

fn write(operand: *const u8, index: isize, value: f32) {
    // SAFETY: every index in these tests is within the operand or its guard bands.
    unsafe { *operand.cast::<f32>().cast_mut().offset(index) = value };
}

fn read(operand: *const u8, index: isize) -> f32 {
    // SAFETY: as in `write`.
    unsafe { *operand.cast::<f32>().offset(index) }
}

#[test]
fn planted_faults_are_caught() {
    let kind =
        |fault: &dyn Fn(Pointers)| verdict("gemm:4x6x9,ldb=7,ldc=8", Data::Random, 9, fault).map_err(|it| it.kind);
    assert!(kind(&|_| {}).is_ok());
    assert_eq!(kind(&|at| (16..22).for_each(|index| write(at.c, index, f32::NAN))), Err(FailureKind::Wrong));
    assert_eq!(kind(&|at| write(at.c, 29, read(at.c, 29) + 1e-4)), Err(FailureKind::Wrong));
    for outside in [-1, 6, 30, 1000] {
        assert_eq!(kind(&|at| write(at.c, outside, 0.0)), Err(FailureKind::Overrun), "element {outside}");
    }
    // A vector that is one lane too long stores the NaN that it read from B's padding.
    assert_eq!(kind(&|at| write(at.c, 6, read(at.b, 6))), Err(FailureKind::Overrun));
    assert_eq!(kind(&|at| write(at.a, 3, 2.0)), Err(FailureKind::Overrun));
    // Each of these stores a NaN over a NaN.
    assert_eq!(kind(&|at| write(at.a, -1, read(at.b, -1))), Err(FailureKind::Overrun));
    for outside in [6, 30] {
        assert_eq!(kind(&|at| write(at.c, outside, read(at.c, outside) + 1.0)), Err(FailureKind::Overrun));
    }
}

#[test]
fn each_buffer_has_a_nan_of_its_own() {
    for dtype in DType::ALL {
        let element = |position| {
            let mut bytes = vec![0; dtype.bytes()];
            Poison::new(Element::Float(dtype), position).fill(&mut bytes);
            bytes
        };
        let elements: HashSet<_> = (0..63).map(element).collect();
        assert!(elements.len() == 63 && elements.iter().all(|bytes| decode(dtype, bytes)[0].is_nan()), "{dtype}");
    }
}

#[test]
fn an_output_that_is_never_written_is_wrong() {
    let gemm = Gemm::new(3, 3, 0, DType::Bf16);
    let mut operands = Operands::new(&gemm.into()).unwrap();
    operands.fill(&Trial::standard(Data::Integers, &gemm.into()));
    assert_eq!(operands.compare(1.0).unwrap_err().kind, FailureKind::Wrong);
}

#[test]
fn one_dropped_term_of_a_deep_product_is_caught() {
    assert!(verdict("gemm:2x2x60000", Data::Integers, 60_000, |_| {}).is_ok());
    assert_eq!(verdict("gemm:2x2x60000", Data::Integers, 59_999, |_| {}).unwrap_err().kind, FailureKind::Wrong);
}

#[test]
fn the_digest_sees_the_last_bit() {
    let digest = |flip: u32| {
        verdict("gemm:4x6x9", Data::Random, 9, |at| write(at.c, 5, f32::from_bits(read(at.c, 5).to_bits() ^ flip)))
            .unwrap()
    };
    assert_eq!(digest(0), digest(0));
    assert_ne!(digest(0), digest(1));
}

#[test]
fn pointers_have_exactly_a_small_alignment() {
    for align in [2, 4, 8] {
        let Pointers { a, b, c } =
            Pointers::of(&mut Operands::new(&Gemm { align, ..Gemm::new(3, 3, 3, DType::F16) }.into()).unwrap());
        assert_eq!([a.addr(), b.addr(), c.addr()].map(|address| 1 << address.trailing_zeros()), [align; 3]);
    }
}

#[test]
fn bounds_hold_just_what_the_tolerance_accepts() {
    let (layout, mut rng) = (Layout { lines: 1, length: 1, ld: 1, batch: 1, stride: 0 }, fastrand::Rng::with_seed(0));
    for dtype in [DType::F16, DType::Bf16] {
        let every = decode(dtype, &(0..=u16::MAX).flat_map(u16::to_ne_bytes).collect::<Vec<_>>());
        for _ in 0..40 {
            let exact = (rng.f64() - 0.5) * 10f64.powi(rng.i32(-9..7));
            let tolerance =
                Tolerance { absolute: 10f64.powi(rng.i32(-9..0)), relative: 3.0 * rng.f64() * dtype.roundoff() };
            let Bounds { low, high } = Bounds::around(dtype, layout, &[exact], tolerance);
            let (bounds, error) = (
                decode(dtype, &low)[0]..=decode(dtype, &high)[0],
                tolerance.absolute + tolerance.relative * exact.abs(),
            );
            let is_right = |value: f64| (value - exact).abs() <= error || value == round(dtype, exact);
            assert!(
                every.iter().all(|value| bounds.contains(value) == is_right(*value)),
                "{exact} in {dtype}: {bounds:?}"
            );
        }
    }
}

/// A product whose reference has these bounds for C.
struct Referenced(Gemm, Vec<Bounds>);

impl fmt::Display for Referenced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[rustfmt::skip]
impl Operation for Referenced {
    fn op(&self) -> &'static str { "gemm" }
    fn canonical(&self, _: DeviceKind) -> Problem { self.0.into() }
    fn dtype(&self) -> DType { self.0.dtype }
    fn operands(&self) -> Vec<Operand> { self.0.operands() }
    fn align(&self) -> usize { self.0.align }
    fn scalars(&self) -> Scalars { self.0.scalars() }
    fn flops(&self) -> f64 { self.0.flops() }
    fn bytes(&self) -> f64 { self.0.bytes() }
    fn reference(&self, _: &Trial, _: f64) -> Vec<Bounds> { self.1.clone() }
    fn edge_trials(&self, _: Trial) -> Vec<Trial> { Vec::new() }
}

#[test]
fn an_output_with_no_whole_reference_is_an_error() {
    let gemm = Gemm::new(2, 2, 2, DType::F32);
    let trial = Trial::standard(Data::Random, &gemm.into());
    let verdict = |bounds| trial.bounds(&Referenced(gemm, bounds), 1.0).map(drop).map_err(|failure| failure.kind);
    assert_eq!(verdict(gemm.reference(&trial, 1.0)), Ok(()));
    assert_eq!(verdict(Vec::new()), Err(FailureKind::Unsupported));
    assert_eq!(verdict(vec![Bounds::default()]), Err(FailureKind::Unsupported));

    let mut operands = Operands::new(&"job:mine,hash=1".parse().unwrap()).unwrap();
    operands.fill(&trial);
    assert!(operands.compare(1.0).unwrap_err().detail.contains("no reference"));
}

#[test]
fn an_f32_product_on_tensor_cores_has_the_floor_of_six_in_bf16() {
    let floor_us = |tf32: f64| {
        let rates = [(DType::F32, Math::Full, 1e9), (DType::F32, Math::Tf32, tf32), (DType::Bf16, Math::Full, 12e9)];
        let peaks = rates.map(|(dtype, math, flops)| Peak { dtype, math, flops }).into();
        let levels = vec![Bandwidth { capacity_bytes: 1e9, bytes_per_second: 1e12 }];
        Limits { peaks, levels, launch_us: 0.0 }.floor_us(&Gemm::new(10, 10, 10, DType::F32).into())
    };
    assert_eq!([floor_us(6e9), floor_us(1e9)], [Some(1.0), Some(2.0)]);
}

#[test]
fn a_type_with_no_measured_peak_has_no_floor() {
    let peaks = vec![Peak { dtype: DType::F32, math: Math::Full, flops: 1e9 }];
    let limits =
        Limits { peaks, levels: vec![Bandwidth { capacity_bytes: 1e9, bytes_per_second: 1e12 }], launch_us: 0.0 };
    let [single, half] = [DType::F32, DType::F16].map(|dtype| Problem::from(Gemm::new(10, 10, 10, dtype)));
    assert_eq!([limits.floor_us(&single), limits.floor_us(&half)], [Some(2.0), None]);
    assert_eq!(limits.widening_to_f32().floor_us(&half), Some(2.0));
}
