//! Factorisations that fail, in any block and on any thread, and that the verifier would notice a wrong one.

use kernsmith_core::host::Operands;
use kernsmith_core::trial::Data;
use kernsmith_core::{FailureKind, Problem, Trial};
use kernsmith_cpu::{Arguments, LapackCall, LapackPlan, Pivots};

use crate::device;

const SIDE: usize = 90;

/// The exact trial's operands, and a plan that takes several blocks on three threads.
fn prepared(text: &str) -> (Operands, LapackPlan) {
    let (problem, device): (Problem, _) = (text.parse().unwrap(), device(3));
    let Problem::Lapack(call) = problem else { panic!("{text} is not LAPACK's") };
    let config = kernsmith_cpu::space(&problem, &device).default_config().unwrap().clone();
    let plan =
        LapackPlan::new(&call, &config.with("threads", 3).with("block", 16).with("vectors", 1), &device).unwrap();
    let mut operands = Operands::new(&problem).unwrap();
    operands.fill(&Trial::standard(Data::Integers, &problem));
    (operands, plan)
}

#[test]
fn info_names_the_first_column_that_fails_and_b_is_left_alone() {
    for text in ["posv:90x2,dtype=f64", "posv:90x2,dtype=f64,uplo=U", "gesv:90x2,dtype=f64"] {
        for column in [0, 15, 16, 50, SIDE - 1] {
            let (mut operands, plan) = prepared(text);
            let call = LapackCall::of(&Arguments { arrays: &operands.pointers(), scalars: &[] });
            // SAFETY: these are the plan's operands.
            unsafe {
                let (a, b) = (call.a.cast::<f64>(), call.b.cast::<[f64; 2 * SIDE]>());
                for spoilt in [column, SIDE - 1] {
                    match text.starts_with("gesv") {
                        true => a.add(spoilt * SIDE).write_bytes(0, SIDE),
                        false => *a.add(spoilt * SIDE + spoilt) = -1.0,
                    }
                }
                let before = *b;
                assert_eq!((plan.run(&call), *b), (column + 1, before), "{text}");
            }
        }
    }
}

#[test]
fn a_singular_matrix_of_any_size_is_given_back_but_a_badly_scaled_one_is_not() {
    // The copies are on the stack, in the scratch, and in memory of their own.
    for (routine, side) in [("getrf", 20), ("potrf", 20), ("getrf", SIDE), ("potrf", SIDE), ("getrf", 1 << 20)] {
        let (is_lu, columns) = (routine == "getrf", if side > SIDE { 5 } else { side });
        let sizes = if is_lu { format!("{side}x{columns}") } else { side.to_string() };
        let (problem, device): (Problem, _) = (format!("{routine}:{sizes},dtype=f64").parse().unwrap(), device(1));
        let Problem::Lapack(lapack) = problem else { unreachable!() };
        let plan = LapackPlan::new(&lapack, kernsmith_cpu::space(&problem, &device).default_config().unwrap(), &device)
            .unwrap();
        for is_singular in [true, false].into_iter().take(if side > SIDE { 1 } else { 2 }) {
            // The last row and column are a tenth of the first, or else are their own at a far smaller scale.
            let scaled = |at: usize| match at == columns - 1 {
                true if is_singular => (0, 0.1),
                true => (at, 1e-30),
                false => (at, 1.0),
            };
            let element = |at: usize| {
                let [(row, down), (column, across)] = [at % side, at / side].map(scaled);
                down * across * (1.0 / (3 + row + column) as f64 + f64::from(row == column))
            };
            let before: Vec<_> = (0..side * columns).map(element).collect();
            let (mut a, mut pivots) = (before.clone(), vec![0u64; columns]);
            let pivots = Pivots { first: pivots.as_mut_ptr().cast(), is_wide: true };
            // SAFETY: these are the plan's operands, and it takes no B.
            let info =
                unsafe { plan.try_run(&LapackCall { a: a.as_mut_ptr().cast(), b: std::ptr::null_mut(), pivots }) };
            assert_eq!((info, a == before), if is_singular { (None, true) } else { (Some(0), false) }, "{problem}");
        }
    }
}

#[test]
fn a_banded_matrix_with_a_repeated_row_is_given_back() {
    let (mut operands, plan) = prepared("getrf:90x90,dtype=f64");
    let call = LapackCall::of(&Arguments { arrays: &operands.pointers(), scalars: &[] });
    let mut rng = fastrand::Rng::with_seed(0);
    for repeated in 0..SIDE - 1 {
        // SAFETY: these are the plan's operands.
        unsafe {
            let a = &mut *call.a.cast::<[[f64; SIDE]; SIDE]>();
            for (index, column) in a.iter_mut().enumerate() {
                *column = std::array::from_fn(|row| if row.abs_diff(index) <= 3 { rng.f64() - 0.5 } else { 0.0 });
                column[repeated + 1] = column[repeated];
            }
            assert_eq!(plan.try_run(&call), None, "row {repeated}");
        }
    }
}

#[test]
fn only_what_is_read_must_be_finite() {
    for (text, under, over) in
        [("potrf:90", false, true), ("potrf:90,uplo=U", true, false), ("getrf:90x90", false, false)]
    {
        for (offset, is_regular) in [(SIDE - 1, under), ((SIDE - 1) * SIDE, over)] {
            let (mut operands, plan) = prepared(text);
            let call = LapackCall::of(&Arguments { arrays: &operands.pointers(), scalars: &[] });
            // SAFETY: these are the plan's operands.
            unsafe {
                *call.a.cast::<f32>().add(offset) = f32::NEG_INFINITY;
                assert_eq!(plan.is_regular(&call), is_regular, "{text} at {offset}");
            }
        }
    }
}

#[test]
fn the_verifier_catches_a_wrong_pivot_element_or_triangle() {
    let faults = [("getrf:90x90", None), ("getrf:90x90", Some((2, 8 * 40))), ("gesv:90x2", Some((1, 4 * 99 + 2)))];
    for (text, fault) in faults.into_iter().chain([("potrf:90", Some((0, 4 * SIDE + 2)))]) {
        let (mut operands, plan) = prepared(text);
        let arrays = operands.pointers();
        // SAFETY: these are the plan's operands, and the faults lie within them.
        unsafe {
            *arrays[3].cast::<u64>() = plan.run(&LapackCall::of(&Arguments { arrays: &arrays, scalars: &[] })) as u64;
            fault.into_iter().for_each(|(operand, byte)| *arrays[operand].add(byte) ^= 1);
        }
        let failure = operands.compare(1.0).err().map(|failure| failure.kind);
        assert_eq!(failure, fault.map(|_| FailureKind::Wrong), "{text}");
    }
}
