//! The costs and problems of ops that the recorded traces do not have, worked out by hand.

use kernsmith_workload::Verdict;
use serde_json::json;

use crate::inputs::{Trace, args, lines};

fn one(op: &str, arguments: &[&str], kernels: &[(&str, u64)], columns: &str) -> Vec<String> {
    lines(&Trace::default().op(op, args(arguments), kernels).read(), columns)
}

#[test]
fn problems_are_as_they_ran() {
    let (a, b, bias) = ("float[8,16]/[16,1]", "float[16,32]/[1,16]", "float[32]/[1]");
    let cases: [(&str, &[&str], &str, &str); 9] = [
        ("aten::mm", &[a, b], "sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n", "gemm:8x32x16,trans=NT,math=tf32"),
        ("aten::mm", &[a, b], "Cijk_Alik_Bljk_SB_MT64x16x32_MI16x16x1", "gemm:8x32x16,trans=NT"),
        ("aten::mm", &["float[8,16]/[1,24]", "float[16,32]/[128,2]"], "sgemm", "gemm:8x32x16,trans=TN,lda=24"),
        ("aten::mm", &["float[8,16]", "float[16,32]"], "volta_sgemm_128x32_nt", "gemm:8x32x16,trans=TN"),
        ("aten::addmm", &["float[8,32]/[32,1]", a, b, "=1", "=1"], "sgemm", "gemm:8x32x16,trans=NT,beta=1"),
        ("aten::addmm", &[bias, a, b, "=0", "=1"], "sgemm", "gemm:8x32x16,trans=NT"),
        (
            "aten::_addmm_activation",
            &[bias, a, b, "=1", "=1", "=True"],
            "sgemm",
            "gemm:8x32x16,trans=NT,epilogue=bias_gelu",
        ),
        (
            "aten::bmm",
            &["c10::Half[3,8,16]/[0,16,1]", "c10::Half[3,16,4]/[4,12,1]"],
            "hgemm",
            "gemm:8x4x16,dtype=f16,batch=3,ldb=12,stride_a=0,stride_b=4",
        ),
        ("aten::mv", &[b, "float[32]/[1]"], "gemv2T_kernel", "gemv:32x16,trans=T"),
    ];
    for (op, arguments, kernel, expected) in cases {
        let profile = Trace::default().op(op, args(arguments), &[(kernel, 5)]).read();
        assert_eq!(profile.rows[0].problems(), [expected.parse().unwrap()], "{op} {arguments:?}");
    }
    let copied_bias = [("elementwise_kernel<copy>", 9), ("sgemm", 5), ("splitKreduce_kernel", 7)];
    let profile = Trace::default().op("aten::addmm", args(&[bias, a, b, "=1", "=1"]), &copied_bias).read();
    assert_eq!(lines(&profile, "tc,flops"), ["- 0", "0 8192", "- 0"]);
    let candidate = &profile.tuning().candidates[0];
    assert_eq!(
        (&candidate.problem, candidate.calls, candidate.time_ns),
        (&"gemm:8x32x16,trans=NT,beta=1".parse().unwrap(), 1, Some(21_000))
    );
}

#[test]
fn a_layout_that_nothing_records_is_said_to_be_assumed() {
    let profile = Trace::default().op("aten::mm", args(&["float[8,16]", "float[16,32]"]), &[("gemm", 5)]).read();
    assert!(profile.warnings[0].contains("1 problem"), "{:?}", profile.warnings);
}

#[test]
fn each_family_has_its_flops_and_bytes() {
    let (x, image) = ("c10::BFloat16[4,10]", "float[2,3,8,8]");
    let (q, kv) = ("c10::Half[2,6,8,16]", "c10::Half[2,10,2,16]");
    let cases: [(&str, &[&str], &str); 16] = [
        ("triton_poi_fused_add_0", &[x, "float[4,10]", "=40"], "pointwise 0 240"),
        (
            "aten::_scaled_mm",
            &["c10::Float8_e4m3fn[8,16]", "c10::Float8_e4m3fn[16,32]", "float[]", "float[]", "", "", "=15"],
            "matmul 8192 1152",
        ),
        ("aten::_flash_attention_forward", &[q, kv, kv], "attention 61440 8704"),
        ("aten::_efficient_attention_backward", &[q, q, kv, kv], "attention 153600 17408"),
        (
            "aten::cudnn_convolution_transpose",
            &[image, "float[3,5,2,2]", "=[0, 0]", "=[0, 0]", "=[2, 2]", "=[1, 1]", "=1"],
            "conv 15360 12016",
        ),
        (
            "aten::conv_depthwise3d",
            &["float[1,2,4,4,4]", "float[2,1,3,3,3]", "=[3, 3, 3]", "", "=[1, 1, 1]", "=[0, 0, 0]", "=[1, 1, 1]"],
            "conv 864 792",
        ),
        ("aten::native_layer_norm_backward", &[x, x], "norm 320 240"),
        ("aten::native_group_norm", &[image], "norm 3072 3072"),
        ("aten::_fused_rms_norm", &[x], "norm 160 160"),
        ("aten::avg_pool2d", &[image, "=[3, 3]", "=[2, 2]", "=[0, 0]", "=True"], "pool 864 1920"),
        ("aten::cross_entropy_loss", &[x, "long int[4]"], "loss 844 240"),
        ("aten::mul", &[x, "float[4,1]/[0,1]"], "pointwise 40 244"),
        ("aten::copy_", &["float[4,10]", x], "copy 0 240"),
        (
            "aten::_foreach_addcmul_",
            &["TensorList[[4],[6]]", "TensorList[[4],[6]]", "TensorList[[4],[6]]", "=0.1"],
            "optimizer 30 160",
        ),
        ("aten::_fused_adamw_", &["TensorList[[4],[6]]", "TensorList[[4],[6]]"], "optimizer 0 280"),
        ("vendor::mystery", &[x], "unknown 0 0"),
    ];
    for (op, arguments, expected) in cases {
        assert_eq!(one(op, arguments, &[("kernel<Functor<float, 4>>", 5)], "family,flops,bytes"), [expected], "{op}");
    }
    let message = json!({"In msg nelems": 100, "dtype": "BFloat16"});
    assert_eq!(
        lines(
            &Trace::default().op("record_param_comms", message, &[("ncclDevKernel", 5)]).read(),
            "family,bytes,bound"
        ),
        ["collective 200 -"]
    );
}

#[test]
fn a_grouped_convolutions_gradients_count_the_groups_and_go_to_their_own_kernels() {
    let image = "float[2,8,5,5]";
    let arguments = [
        image,
        image,
        "float[8,2,3,3]",
        "",
        "=[1, 1]",
        "=[1, 1]",
        "=[1, 1]",
        "=False",
        "=[0, 0]",
        "=4",
        "=[True, True, False]",
    ];
    let kernels = [("nchwToNhwcKernel", 50), ("sm90_xmma_wgrad", 5), ("dgrad_engine", 5)];
    assert_eq!(one("aten::convolution_backward", &arguments, &kernels, "tc,flops"), ["- 0", "1 14400", "0 14400"]);
    assert_eq!(one("aten::convolution_backward", &arguments, &[("mystery", 5)], "tc,flops"), ["na 28800"]);
}

#[test]
fn the_roofline_uses_the_traced_devices_peaks() {
    let square = ["c10::BFloat16[1000,1000]/[1000,1]"; 2];
    // 2 GFLOP at 989 TFLOP/s, and 12 MB at 3.35 TB/s.
    let trace = Trace::default().op("aten::mm", args(&square), &[("nvjet", 10)]).op(
        "aten::add",
        args(&["float[1000000]"; 2]),
        &[("k", 4)],
    );
    assert_eq!(
        lines(&trace.read(), "flops_s,bytes_s,bound,floor,above"),
        ["200000000000000 600000000000 compute 2022 7978", "250000000000 3000000000000 memory 3582 418",]
    );
}

#[test]
fn a_device_gets_the_peaks_of_its_own_variant_or_none() {
    for (device, expected) in [
        ("Tesla P100-PCIE-16GB", Some("P100-PCIE")),
        ("NVIDIA GeForce RTX 3090 Ti", None),
        ("NVIDIA GeForce RTX 4090 D", None),
        ("NVIDIA A800 40GB Active", Some("A800 40GB")),
        ("NVIDIA GH200 144G HBM3e", Some("GH200 144G")),
        ("NVIDIA A100-SXM4-40GB", Some("A100")),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", None),
    ] {
        assert_eq!(kernsmith_workload::Peaks::named(device).map(|peaks| peaks.name).as_deref(), expected);
    }
}

#[test]
fn an_f32_product_on_hopper_has_the_floor_of_six_in_bf16() {
    let square = "float[1024,1024]/[1024,1]";
    let profile = Trace::default().op("aten::mm", args(&[square, square]), &[("sgemm", 50)]).read();
    let peak = |device| kernsmith_workload::Peaks::named(device).unwrap().flops_per_second(&profile.rows[0]);
    assert_eq!([peak("NVIDIA H200"), peak("NVIDIA A100")], [Some(989e12 / 6.0), Some(19.5e12)]);
}

#[test]
fn only_a_device_without_a_model_in_its_name_is_known_by_its_multiprocessors() {
    let trace = Trace::default().op("aten::relu", args(&[]), &[("k", 1)]).json();
    let peaks = |name: &str, major: u32, minor: u32, multiprocessors: u32| {
        let device = format!(r#"{name}","computeMajor":{major},"computeMinor":{minor},"numSms":{multiprocessors}"#);
        let profile = crate::inputs::read_bytes(trace.replace("NVIDIA H100 80GB HBM3\"", &device)).unwrap();
        profile.peaks.map(|peaks| peaks.name)
    };
    assert_eq!(peaks("AMD Radeon Graphics", 9, 0, 104).as_deref(), Some("MI250"));
    // These have the multiprocessors of an A10G, an L4 and a V100.
    assert_eq!(peaks("NVIDIA GeForce RTX 3080 Ti", 8, 6, 80), None);
    assert_eq!(peaks("NVIDIA GeForce RTX 4080 Laptop GPU", 8, 9, 58), None);
    assert_eq!(peaks("NVIDIA TITAN V", 7, 0, 80), None);
}

#[test]
fn a_vector_keeps_its_stride() {
    let problem = |op, arguments: &[&str]| one(op, arguments, &[("gemv", 5)], "problem");
    assert_eq!(problem("aten::dot", &["float[32]/[48]", "float[32]/[2]"]), ["dot:32,incx=48,incy=2"]);
    assert_eq!(problem("aten::mv", &["float[8,32]/[32,1]", "float[32]/[48]"]), ["gemv:8x32,incx=48"]);
    assert_eq!(problem("aten::mv", &["float[8,32]/[32,1]", "float[32]/[0]"]), ["gemv:8x32"]);
}

#[test]
fn the_summary_says_when_tuning_will_not_help() {
    let square = args(&["c10::BFloat16[1000,1000]/[1000,1]"; 2]);
    let verdict = |product: u64, other: u64| {
        let trace = Trace::default().op("aten::mm", square.clone(), &[("nvjet", product)]);
        trace.op("aten::relu", args(&["float[8]"]), &[("k", other)]).read().summary().verdict
    };
    assert_eq!(
        [verdict(19_000, 100), verdict(3, 100_000), verdict(100, 100)],
        [Verdict::Worthwhile, Verdict::LittleToGain, Verdict::HostBound]
    );
    assert_eq!(
        Trace::default().op("aten::relu", args(&["float[8]"]), &[("k", 1)]).read().summary().verdict,
        Verdict::NothingToTune
    );
}
