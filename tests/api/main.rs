//! The Rust API, as a program that depends on the crate uses it.

use std::process::Command;

use kernsmith::{Error, Layout, MatMut, MatRef, Origin, PackedB, Prepared, f16, gemm};
use kernsmith_core::plan::{DeviceKey, DevicePlan, Entry, Plan};
use kernsmith_core::{DType, Gemm, Limits};

/// Tight and padded strides in both orders.
fn strides((rows, columns): (usize, usize)) -> [(usize, usize); 4] {
    [(columns, 1), (1, rows), (columns + 3, 1), (1, rows + 2)]
}

#[test]
fn every_way_of_calling_agrees_with_the_definition_on_every_layout() {
    let numbers = |period: usize| (0..600).map(|index| (index % period) as f64 - 2.0).collect::<Vec<_>>();
    let (a, b, old) = (numbers(5), numbers(7), numbers(3));
    for (m, n, k) in [(5, 19, 7), (1, 6, 4), (6, 1, 4), (3, 4, 1), (3, 4, 0), (0, 4, 2)] {
        for choice in 0..64 {
            let (sa, sb, sc) =
                (strides((m, k))[choice % 4], strides((k, n))[choice / 4 % 4], strides((m, n))[choice / 16]);
            let mut expected = old.clone();
            for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                let sum: f64 = (0..k).map(|p| a[i * sa.0 + p * sa.1] * b[p * sb.0 + j * sb.1]).sum();
                expected[i * sc.0 + j * sc.1] = 2.0 * sum - old[i * sc.0 + j * sc.1];
            }
            let (la, lb, lc) = (Layout::strided((m, k), sa), Layout::strided((k, n), sb), Layout::strided((m, n), sc));
            let (a, b) = (MatRef::new(&a, la).unwrap(), MatRef::new(&b, lb).unwrap());
            let check = |run: &dyn Fn(MatMut<f64>) -> Result<(), Error>| {
                let mut c = old.clone();
                run(MatMut::new(&mut c, lc).unwrap()).unwrap();
                assert!(c == expected, "{la} by {lb} into {lc}");
            };
            check(&|c| gemm(2.0, a, b, -1.0, c));
            check(&|c| Prepared::new(la, lb, lc)?.run(2.0, a, b, -1.0, c));
            check(&|c| PackedB::new(la, b, lc)?.run(2.0, a, -1.0, c));
        }
    }
}

#[test]
fn a_batch_is_the_product_of_each_of_its_matrices() {
    let numbers = |period: usize| (0..900).map(|index| (index % period) as f32 - 2.0).collect::<Vec<_>>();
    let (a, b, old, (m, n, k)) = (numbers(5), numbers(7), numbers(3), (5, 9, 4));
    // A stride of 0 stands for one shared matrix. The last C has its matrices side by side, as attention's heads are.
    for (stride_a, stride_b) in [(m * k, k * n + 3), (0, k * n), (m * k + 1, 0), (0, 0)] {
        for (strides_c, stride_c) in [((n, 1), m * n), ((1, m + 1), 70), ((3 * n, 1), n)] {
            let (la, lb, lc) = (Layout::row_major(m, k), Layout::col_major(k, n), Layout::strided((m, n), strides_c));
            let mut expected = old.clone();
            for index in 0..3 {
                let (a, b) = (MatRef::new(&a[index * stride_a..], la), MatRef::new(&b[index * stride_b..], lb));
                let c = MatMut::new(&mut expected[index * stride_c..], lc).unwrap();
                gemm(2.0, a.unwrap(), b.unwrap(), -1.0, c).unwrap();
            }
            let batch = |one: Layout, stride| if stride == 0 { one } else { one.batched(3, stride) };
            let (la, lb, lc) = (batch(la, stride_a), batch(lb, stride_b), batch(lc, stride_c));
            let (a, b) = (MatRef::new(&a, la).unwrap(), MatRef::new(&b, lb).unwrap());
            let result = |run: &dyn Fn(MatMut<f32>) -> Result<(), Error>| {
                let mut c = old.clone();
                run(MatMut::new(&mut c, lc).unwrap()).map(|()| assert!(c == expected, "{la} by {lb} into {lc}"))
            };
            assert_eq!(result(&|c| gemm(2.0, a, b, -1.0, c)), Ok(()));
            assert_eq!(result(&|c| Prepared::new(la, lb, lc)?.run(2.0, a, b, -1.0, c)), Ok(()));
            let packed = if stride_b == 0 { Ok(()) } else { Err(Error::PackedBatch(lb)) };
            assert_eq!(result(&|c| PackedB::new(la, b, lc)?.run(2.0, a, -1.0, c)), packed);
        }
    }
}

#[test]
fn impossible_layouts_are_refused_and_extreme_ones_are_not() {
    let (square, prepare) = (Layout::row_major(2, 2), Prepared::<f32>::new);
    let three = square.batched(3, 4);
    assert!(matches!(MatRef::new(&[0.0; 11], three), Err(Error::TooShort { needed: 12, .. })));
    assert!(matches!(prepare(three, square, square), Err(Error::Batches { a: 3, b: 1, c: 1, .. })));
    assert!(matches!(prepare(three, three, square.batched(3, 3)), Err(Error::Overlap(_))));
    let endless = Layout::row_major(usize::MAX, usize::MAX);
    assert!(matches!(prepare(endless, endless, endless), Err(Error::TooLarge(_))));

    for (m, n, k) in [(0, usize::MAX, 0), (usize::MAX, 0, 0), (0, 0, usize::MAX), (1 << 30, 1 << 30, 1 << 30)] {
        let [a, b, c] = [(m, k), (k, n), (m, n)].map(|(rows, columns)| Layout::row_major(rows, columns));
        prepare(a, b, c).unwrap();
    }
    let none = square.batched(0, 4);
    gemm::<f32, f32>(
        1.0,
        MatRef::new(&[], none).unwrap(),
        MatRef::new(&[], none).unwrap(),
        0.0,
        MatMut::new(&mut [], none).unwrap(),
    )
    .unwrap();
}

#[test]
fn threads_can_share_what_was_prepared() {
    let square = Layout::row_major(2, 2);
    let ones = MatRef::new(&[1.0f32; 4], square).unwrap();
    let (prepared, packed) =
        (Prepared::new(square, square, square).unwrap(), PackedB::new(square, ones, square).unwrap());
    let mut results = [[0.0; 4]; 4];
    std::thread::scope(|scope| {
        for c in &mut results {
            scope.spawn(|| {
                prepared.run(1.0, ones, ones, 0.0, MatMut::new(c, square).unwrap()).unwrap();
                packed.run(1.0, ones, 1.0, MatMut::new(c, square).unwrap()).unwrap();
            });
        }
    });
    assert_eq!(results, [[4.0; 4]; 4]);
}

#[test]
fn half_precision_is_summed_in_f32() {
    // In f16, 2048 + 1 is 2048.
    let (ones, mut c) = (vec![f16::ONE; 5001], [f32::NAN]);
    let row = MatRef::row_major(&ones, 1, 5001).unwrap();
    gemm(1.0, row, row.t(), 0.0, MatMut::row_major(&mut c, 1, 1).unwrap()).unwrap();
    assert_eq!(c, [5001.0]);
}

#[test]
fn wrong_shapes_are_errors_and_leave_c_alone() {
    let (data, mut c, square) = ([1.0f32; 16], [7.0; 4], Layout::row_major(2, 2));
    assert!(matches!(MatRef::row_major(&data, 3, 6), Err(Error::TooShort { needed: 18, found: 16, .. })));
    assert!(matches!(MatRef::row_major(&data, usize::MAX, usize::MAX), Err(Error::TooShort { .. })));

    let view = |layout| MatRef::new(&data, layout).unwrap();
    let mut with_a = |a| gemm(1.0, view(a), view(square), 0.0, MatMut::new(&mut c, square).unwrap());
    assert!(matches!(with_a(Layout::row_major(2, 3)), Err(Error::Shapes { .. })));
    for strides in [(4, 2), (1, 1), (0, 1)] {
        assert!(matches!(with_a(Layout::strided((2, 2), strides)), Err(Error::Strides(_))), "{strides:?}");
    }
    let prepared = Prepared::new(square, square, square).unwrap();
    let outcome = prepared.run(1.0, view(square), view(square).t(), 0.0, MatMut::new(&mut c, square).unwrap());
    assert!(matches!(outcome, Err(Error::NotAsPrepared { operand: 'B', .. })));
    assert_eq!(c, [7.0; 4]);
}

/// A process reads its plan file once, so the test starts itself again for each file.
#[test]
fn a_stored_plan_is_used_unless_it_is_stale_illegal_or_damaged() {
    const EXPECTED: &str = "API_TEST_ORIGIN";
    if let Ok(expected) = std::env::var(EXPECTED) {
        let [a, b, c] = [(9, 7), (7, 8), (9, 8)].map(|(rows, columns)| Layout::row_major(rows, columns));
        let origins =
            [Prepared::<f32>::new(a, b, c), Prepared::new(b.t(), a.t(), c.t())].map(|it| it.unwrap().origin());
        return assert_eq!(origins.map(|origin| format!("{origin:?}")), [expected.as_str(); 2]);
    }
    let (device, gemm) = (kernsmith_cpu::devices(None).unwrap().remove(0), Gemm::new(9, 8, 7, DType::F32));
    let entry = Entry {
        config: kernsmith_cpu::default_config(&gemm, &device).unwrap(),
        family_version: kernsmith_cpu::FAMILY_VERSION,
        software: device.software.clone(),
        time_us: 1.0,
        rivals: Vec::new(),
        scratch_bytes: 0,
        binaries: Vec::new(),
    };
    let file = |entry| {
        let entries = [(gemm.into(), entry)].into();
        let section =
            DevicePlan { key: DeviceKey::of(&device), limits: Limits::default(), entries, predictor: Vec::new() };
        Plan { devices: vec![section], ..Plan::default() }.to_bytes()
    };
    let folder = tempfile::tempdir().unwrap();
    for (bytes, origin) in [
        (file(entry.clone()), Origin::Tuned),
        (file(Entry { family_version: 0, ..entry.clone() }), Origin::Default),
        (file(Entry { config: entry.config.clone().with("rows", 99), ..entry }), Origin::Default),
        (b"not a plan".to_vec(), Origin::Default),
    ] {
        let path = folder.path().join("shipped.plan");
        std::fs::write(&path, bytes).unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.arg("a_stored_plan").env("KERNSMITH_PLAN", path).env(EXPECTED, format!("{origin:?}"));
        let printed = String::from_utf8(command.output().unwrap().stdout).unwrap();
        assert!(printed.contains("1 passed; 0 failed"), "{printed}");
    }
}
