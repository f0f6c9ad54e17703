use kernsmith_core::DType;
use kernsmith_core::conformance::{Case, Report, Suite};
use kernsmith_core::problem::fused::Unary;
use kernsmith_gpu::opencl;

use crate::gemm::{H100, PHONE, imagined};
use crate::{assert_clean, canonical, cases, device, verify_clblast};

#[test]
fn conforms() {
    let Some(device) = device() else { return };
    let suite = Suite { seed: 0, cases: cases(24), dtypes: DType::ALL.into(), max_size: 60 };
    let mut backend = opencl::backend(&device, None).unwrap();
    assert_clean(
        &suite.run(kernsmith_core::problem::fused::GROUP, &mut *backend, &|problem| opencl::space(problem, &device)),
    );
}

fn verify_default(text: &str) {
    let Some(device) = device() else { return };
    let problem = canonical(text);
    let configs = vec![opencl::space(&problem, &device).default_config().unwrap().clone()];
    let mut report = Report::default();
    Case { seed: 0, problem, configs }.run(&mut *opencl::backend(&device, None).unwrap(), &mut report);
    assert_clean(&report);
}

#[test]
fn every_function_is_right_and_any_name_is_allowed() {
    let terms = Unary::ALL.map(|op| format!("{}(0.1+abs(int)*0.8)", op.name()));
    verify_default(&format!("expr:50,kernel={}+pow(2,int)", terms.join("+")));
}

#[test]
fn no_name_of_the_templates_can_be_made_from_a_users() {
    let suffixes = ["_data", "_offset", "_ld", "_origin", "_step", "_lanes", "_value"];
    for text in ["expr:9x9,mine=mine2+1", "expr:9x90000,mine=norm(mine2)", "expr:90000x9,mine=argmax(mine2,axis=0)"] {
        let (problem, device) = (canonical(text), imagined(H100));
        let config = opencl::space(&problem, &device).default_config().unwrap().clone();
        let kernel = kernsmith_gpu::export(&problem, &device, &config, "a test").unwrap().files.remove(0).1;
        let names = kernel.split(|c: char| !c.is_alphanumeric() && c != '_');
        let mut suffixed = names.filter(|name| suffixes.iter().any(|suffix| name.ends_with(suffix)));
        assert_eq!(suffixed.find(|name| !name.starts_with("mine")), None, "{text}");
    }
    verify_default("expr:50,y=sum(parts)");
}

#[test]
fn a_norm_neither_overflows_nor_underflows() {
    for (scale, dtype) in [("1e30", "f32"), ("1e-30", "f32"), ("1e300", "f64"), ("1e-300", "f64")] {
        verify_default(&format!("expr:1000,y=norm(x*{scale}),dtype={dtype}"));
    }
}

#[test]
fn clblast_is_called_rightly() {
    verify_clblast(&["axpy:100,incx=2", "dot:100,incy=3", "gemv:20x30,trans=T,lda=32,beta=1", "ger:20x30,incx=2"]);
}

#[test]
fn absurd_sizes_have_no_kernel_and_cause_no_overflow() {
    // The largest size that a problem may name.
    let most = (1_u64 << 40) - 1;
    for text in [format!("dot:{most}"), format!("expr:{most}x65536,y=x+r,r=row"), format!("gemm:{most}x{most}x9")] {
        assert!(opencl::space(&canonical(&text), &imagined(H100)).families.is_empty(), "{text}");
    }
}

#[test]
fn extreme_shapes_have_a_kernel_on_large_and_small_devices() {
    for text in
        ["dot:0", "asum:3000000000", "gemv:40000000x1,trans=T", "gemv:3x0", "expr:1x9,y=argmin(x,axis=0)", "copy:1"]
    {
        for spec in [H100, PHONE] {
            assert!(opencl::space(&canonical(text), &imagined(spec)).default_config().is_some(), "{text}");
        }
    }
}
