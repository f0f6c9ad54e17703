//! BLAS 1, BLAS 2 and expressions, on every instruction set that this processor has.

use kernsmith_core::conformance::Suite;
use kernsmith_core::problem::fused::Unary;
use kernsmith_core::{Candidate, DType, DeviceKind, Problem, host, measure};
use kernsmith_cpu::{Arguments, FormulaPlan};

#[test]
fn every_instruction_set_conforms() {
    for (index, device) in kernsmith_cpu::instruction_sets(3).iter().enumerate() {
        let suite = Suite { seed: 2400 * index as u64, cases: 120, dtypes: DType::ALL.to_vec(), max_size: 40 };
        let mut backend = kernsmith_cpu::backend(device, None).unwrap();
        let report = suite.run(kernsmith_core::problem::fused::GROUP, &mut *backend, &|problem| {
            kernsmith_cpu::space(problem, device)
        });
        let violations: Vec<_> = report.violations.iter().take(10).map(ToString::to_string).collect();
        assert!(violations.is_empty(), "on {}:\n{}", device.model, violations.join("\n"));
        assert!(["blocks", "direct", "dot", "outer"].iter().all(|family| report.passed.contains_key(*family)));
    }
}

#[test]
fn long_reductions_and_every_vendor_routine_verify() {
    let (device, vendor) =
        (kernsmith_cpu::devices(Some(2)).unwrap().remove(0), kernsmith_cpu::vendors().into_iter().next());
    if vendor.is_none() {
        crate::skip("no vendor library is installed");
    }
    let mut backend = kernsmith_cpu::backend(&device, vendor.as_ref()).unwrap();
    #[rustfmt::skip]
    let problems = [
        "axpy:99,incx=-2", "scal:99,incx=2", "copy:99", "swap:99,incy=-1", "dot:70001,dtype=f64", "asum:99", "nrm2:70001",
        "iamax:99,incx=3", "gemv:20x30,order=col,lda=32,beta=1", "ger:20x30,incx=2", "expr:2500x3,y=argmin(x,axis=0)",
    ];
    for text in problems {
        let problem = text.parse::<Problem>().unwrap().canonical(DeviceKind::Cpu);
        backend.open(&problem).unwrap();
        let theirs = backend.vendor_configs();
        assert_eq!(theirs.is_empty(), vendor.is_none() || problem.op() == "expr", "{text}");
        let ours =
            kernsmith_cpu::space(&problem, &device).families.remove(0).starts.into_iter().map(Candidate::Generated);
        for candidate in ours.chain(theirs.into_iter().map(Candidate::Vendor)) {
            let outcome = measure::verify(&mut *backend, &problem, &candidate, &Default::default());
            assert!(outcome.is_ok(), "{text} with {candidate}: {outcome:?}");
        }
    }
}

/// Timing walks across the columns of operands of its own, and must leave the checked ones as they were.
#[test]
fn columns_are_copied_by_any_number_of_threads_and_timed() {
    let device = crate::device(16);
    let mut backend = kernsmith_cpu::backend(&device, None).unwrap();
    for text in ["copy:301,incx=16", "copy:1000,dtype=f64,incy=9,align=8", "copy:5,dtype=f64,incx=600"] {
        let problem = text.parse::<Problem>().unwrap().canonical(DeviceKind::Cpu);
        let start = kernsmith_cpu::space(&problem, &device).default_config().unwrap().clone();
        assert_eq!(start.family(), "direct");
        backend.open(&problem).unwrap();
        for threads in [1, 3, 16] {
            let candidate = Candidate::Generated(start.clone().with("threads", threads));
            let outcome = measure::evaluate(&mut *backend, &problem, &candidate, &Default::default());
            assert!(outcome.is_ok(), "{text} with {candidate}: {outcome:?}");
        }
    }
}

#[test]
fn long_vectors_are_read_in_streams_and_norms_stay_in_range() {
    for mut device in kernsmith_cpu::instruction_sets(2) {
        let kernsmith_core::Hardware::Cpu(spec) = &mut device.hardware else { panic!() };
        (spec.l2_bytes, spec.l3_bytes) = (1 << 10, 1 << 10);
        let mut backend = kernsmith_cpu::backend(&device, None).unwrap();
        let default = |problem: &Problem| kernsmith_cpu::space(problem, &device).default_config().unwrap().clone();
        for text in ["axpy:40077", "dot:40077,dtype=f64", "asum:40077", "nrm2:40077"] {
            let problem: Problem = text.parse().unwrap();
            assert_eq!(default(&problem).size("streams"), Some(4));
            backend.open(&problem).unwrap();
            measure::verify(&mut *backend, &problem, &Candidate::Generated(default(&problem)), &Default::default())
                .unwrap();
        }
        assert_eq!(default(&"scal:40077".parse().unwrap()).size("streams"), Some(1));
        let problem: Problem = "nrm2:40000".parse().unwrap();
        let plan = FormulaPlan::new(&problem, &default(&problem), &device).unwrap();
        for size in [1e30_f32, 1e-30] {
            let (mut x, mut norm) = (vec![size; 40_000], [0_f32]);
            // SAFETY: these are the problem's two arrays.
            unsafe {
                plan.run(&Arguments { arrays: &[x.as_mut_ptr().cast(), norm.as_mut_ptr().cast()], scalars: &[] })
            };
            assert!((norm[0] / size / 200.0 - 1.0).abs() < 1e-6, "{norm:?}");
        }
    }
}

/// The verifier's inputs lie within (-1, 1), so the rest of each function's range is tried here.
#[test]
fn functions_are_accurate_over_their_whole_range() {
    let sizes = (-1100..1100).map(|step| 1.037f64.powi(step) * 0.93).chain([
        0.0,
        1e-40,
        1e-310,
        1e300,
        f64::INFINITY,
        f64::NAN,
    ]);
    let inputs: Vec<f64> = sizes.flat_map(|size| [size, -size]).collect();
    for (device, dtype) in
        kernsmith_cpu::instruction_sets(1).iter().flat_map(|device| [(device, DType::F32), (device, DType::F64)])
    {
        let x: Vec<f64> = inputs.iter().map(|&value| host::round(dtype, value)).collect();
        for op in Unary::ALL {
            let problem: Problem = format!("expr:{},y={}(x),dtype={dtype}", x.len(), op.name()).parse().unwrap();
            let config = kernsmith_cpu::space(&problem, device).default_config().unwrap().clone();
            let mut buffers =
                [(); 2].map(|()| host::Buffer::new(x.len() * dtype.bytes(), 16, host::Poison::SCRATCH).unwrap());
            buffers[1].write(&host::encode(dtype, &x));
            let arrays = buffers.each_mut().map(host::Buffer::as_mut_ptr);
            // SAFETY: each buffer holds the problem's elements.
            unsafe {
                FormulaPlan::new(&problem, &config, device).unwrap().run(&Arguments { arrays: &arrays, scalars: &[] })
            };

            for (&x, found) in x.iter().zip(host::decode(dtype, buffers[0].bytes())) {
                let exact = op.apply(x);
                let least = if matches!(op, Unary::Sin | Unary::Cos) {
                    0.1
                } else if dtype == DType::F32 {
                    1e-31
                } else {
                    1e-291
                };
                let is_close = (found - exact).abs() <= 8.0 * dtype.roundoff() * exact.abs().max(least);
                let is_same = found == host::round(dtype, exact) || (found.is_nan() && exact.is_nan());
                assert!(
                    is_close || is_same,
                    "{op:?}({x:e}) in {dtype} on {} is {found:e}, not {exact:e}",
                    device.model
                );
            }
        }
    }
}
