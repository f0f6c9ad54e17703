//! Convolutions as the tuner's problems.

use std::collections::BTreeMap;

use kernsmith_core::Problem;
use kernsmith_workload::{Options, Profile, Verdict};
use serde_json::json;

use crate::inputs::{Events, Message, Trace, args, corpus, fixture, json_file, message, read, read_bytes};
use crate::models::{model, node, value, weight};

/// Each convolution, with its calls.
fn convolutions(profile: &Profile) -> BTreeMap<String, u64> {
    let candidates = profile.tuning().candidates.into_iter().filter(|it| matches!(it.problem, Problem::Conv(_)));
    candidates.map(|candidate| (candidate.problem.to_string(), candidate.calls)).collect()
}

fn problems(profile: &Profile) -> Vec<String> {
    profile.rows.iter().flat_map(|row| row.problems()).map(ToString::to_string).collect()
}

/// The FLOPs of all calls of the problems of some operations, by the problems' own formulas.
fn flops(profile: &Profile, ops: &[&str]) -> u64 {
    let candidates = profile.tuning().candidates.into_iter().filter(|it| ops.contains(&it.problem.op()));
    candidates.map(|candidate| candidate.calls * candidate.problem.flops() as u64).sum()
}

#[test]
fn a_cpu_trace_has_each_pass_of_each_layer() {
    let profile = read(&fixture("unet-cpu.json.gz"));
    // The layers of `Unet` in record.py. The first one's input needs no gradient, and the third is transposed.
    let layers = [
        ("2x3x30x38,k=8,window=3,stride=2,pad=1", &[",epilogue=bias", ",pass=weight"][..]),
        ("2x8x7x9,k=16,window=3,pad=2,dilation=2", &[",epilogue=bias", ",pass=data", ",pass=weight"]),
        ("2x8x14x18,k=16,window=4,stride=2,pad=1", &[",pass=data,epilogue=bias", "", ",pass=weight"]),
        ("2x16x25x31,k=12,window=1", &[",epilogue=bias", ",pass=data", ",pass=weight"]),
        ("2x3x50x62,k=2,window=3", &[",epilogue=bias", ",pass=data", ",pass=weight"]),
    ];
    let expected =
        layers.iter().flat_map(|(sizes, passes)| passes.iter().map(move |it| (format!("conv:{sizes}{it}"), 1)));
    assert_eq!(convolutions(&profile), expected.collect());
    assert_eq!(
        flops(&profile, &["conv"]),
        json_file(&fixture("expected.json"))["traces"]["unet-cpu.json.gz"]["conv_flops"]
    );

    // One op computes both gradients, and its time is counted once.
    let tuning = profile.tuning();
    let shares = tuning.candidates.iter().map(|it| it.share).chain(tuning.untuned.iter().map(|it| it.share));
    assert!((shares.sum::<f64>() - 1.0).abs() < 1e-9);
}

#[test]
fn models_have_the_forward_problems_of_the_trace() {
    let mut traced = convolutions(&read(&fixture("unet-cpu.json.gz")));
    traced.retain(|problem, _| problem.ends_with("epilogue=bias"));
    let dims = [("batch", 2), ("height", 30), ("width", 38)].map(|(name, size)| (name.to_owned(), size)).into();
    let options = Options { dims };
    for name in ["unet-11.onnx", "unet-17.onnx", "unet-20.onnx"] {
        assert_eq!(convolutions(&kernsmith_workload::read(&fixture(name), &options).unwrap()), traced, "{name}");
    }
}

#[test]
fn the_problems_of_the_corpus_hold_all_its_flops() {
    let Some(path) = corpus("traces/recorded/resnet50-train-bf16.json.gz") else { return };
    let (profile, expected) = (read(&path), json_file(&path.with_file_name("resnet50-train-bf16.expected.json")));
    assert_eq!(flops(&profile, &["conv"]), expected["conv_flops"]);
    let found = convolutions(&profile);
    assert_eq!(found.values().sum::<u64>(), 3 * 53 - 1);
    assert_eq!(found["conv:32x3x224x224,k=64,window=7,stride=2,pad=3,pass=weight,dtype=bf16"], 1);
    assert_eq!(found["conv:32x256x14x14,k=1024,window=1,pass=data,dtype=bf16"], 6);

    for (name, layers) in [("resnet50", 53), ("mobilenet-v2", 52)] {
        let path = corpus(&format!("models/{name}.onnx")).unwrap();
        let expected = json_file(&path.with_extension("expected.json"));
        let dims = expected["dims"].as_object().unwrap().iter().map(|(name, it)| (name.clone(), it.as_u64().unwrap()));
        let profile = kernsmith_workload::read(&path, &Options { dims: dims.collect() }).unwrap();
        assert_eq!(flops(&profile, &["conv", "gemm"]), expected["matmul_and_conv_flops"], "{name}");
        assert_eq!(convolutions(&profile).values().sum::<u64>(), layers, "{name}");
    }
}

#[test]
fn a_trace_without_strides_and_padding_has_costs_but_no_problems() {
    let Some(path) = corpus("traces/public/old_schema_v100_resnet50.pt.trace.json.gz") else { return };
    let summary = read(&path).summary();
    assert_eq!(summary.tuning.untuned[0].what, "convolutions without strides and padding");
    assert_eq!(summary.verdict, Verdict::ShapesMissing);
}

#[test]
fn layouts_types_and_passes_are_as_they_ran() {
    let (first, last) = ("float[2,4,6,6]/[144,36,6,1]", "float[2,4,6,6]/[144,1,24,4]");
    let (weight, point) = ("float[4,4,3,3]/[36,9,3,1]", "float[4,4,1,1]/[4,1,4,4]");
    let (zeros, ones, twos) = ("=[0, 0]", "=[1, 1]", "=[2, 2]");
    let forward = |x, w, pad, tf32| vec![x, w, pad, ones, ones, "=1", "=False", "=False", tf32];
    let backward = |y, x, transposed, mask| vec![y, x, weight, "", twos, ones, ones, transposed, ones, "=1", mask];
    let large = "float[2,4,12,12]/[576,144,12,1]";
    let cases: [(&str, Vec<&str>, &[&str]); 10] = [
        ("cudnn_convolution", forward(first, weight, ones, "=True"), &["2x4x6x6,k=4,window=3,pad=1,math=tf32"]),
        ("cudnn_convolution", forward(last, weight, zeros, "=False"), &["2x4x6x6,k=4,window=3,layout=nhwc"]),
        ("cudnn_convolution", forward(first, point, zeros, "=False"), &["2x4x6x6,k=4,window=1,layout=nhwc"]),
        (
            "cudnn_convolution",
            forward("float[2,1,1,9]/[9,9,9,1]", "float[4,1,1,3]/[3,3,3,1]", "=[0, 1]", "=False"),
            &["2x1x9,k=4,window=3,pad=1"],
        ),
        ("cudnn_convolution", forward("signed char[2,4,6,6]/[144,36,6,1]", weight, ones, "=False"), &[]),
        (
            "cudnn_convolution_relu",
            vec![first, weight, "float[4]/[1]", ones, ones, ones, "=1"],
            &["2x4x6x6,k=4,window=3,pad=1,epilogue=bias_relu"],
        ),
        (
            "_conv_depthwise2d",
            vec![first, "float[8,1,3,3]/[9,9,3,1]", "=[3, 3]", "float[8]/[1]", twos, ones, ones],
            &["2x4x6x6,k=8,window=3,stride=2,pad=1,groups=4,epilogue=bias"],
        ),
        // Its output padding is as long as a stride, which only a dilation allows.
        (
            "cudnn_convolution_transpose",
            vec![first, weight, ones, ones, ones, twos, "=1"],
            &["2x4x9x9,k=4,window=3,pad=1,pad_end=0,dilation=2,pass=data"],
        ),
        (
            "convolution_backward",
            backward(first, large, "=False", "=[False, True, True]"),
            &["2x4x12x12,k=4,window=3,stride=2,pad=1,pass=weight"],
        ),
        (
            "convolution_backward",
            backward(large, first, "=True", "=[True, True, False]"),
            &["2x4x12x12,k=4,window=3,stride=2,pad=1", "2x4x12x12,k=4,window=3,stride=2,pad=1,pass=weight"],
        ),
    ];
    for (op, arguments, expected) in cases {
        let profile = Trace::default().op(&format!("aten::{op}"), args(&arguments), &[("kernel", 5)]).read();
        let expected: Vec<_> = expected.iter().map(|sizes| format!("conv:{sizes}")).collect();
        assert_eq!((problems(&profile), profile.warnings.len()), (expected, 0), "{op} {arguments:?}");
    }
    let strideless = args(&forward("float[2,4,6,6]", "float[4,4,3,3]", ones, "=False"));
    let profile = Trace::default().op("aten::cudnn_convolution", strideless, &[("kernel", 5)]).read();
    assert!(profile.warnings[0].contains("assumed contiguous"), "{:?}", profile.warnings);
}

#[test]
fn problems_are_named_as_run_looks_them_up() {
    let (zeros, ones, no) = ("=[0, 0]", "=[1, 1]", "=False");
    let forward = |x, w, groups, tf32| ("cudnn_convolution", vec![x, w, zeros, ones, ones, groups, no, no, tf32]);
    let backward = |x, w| ("convolution_backward", vec![x, x, w, "", ones, zeros, ones, no, zeros, "=1", "=[1, 1, 0]"]);
    let (first, last) = ("float[2,4,6,6]/[144,36,6,1]", "float[2,4,6,6]/[144,1,24,4]");
    let (pooled, point) = ("float[2,4,1,1]/[4,1,4,4]", "float[4,4,1,1]/[4,1,4,4]");
    let cases: [(_, &[&str]); 7] = [
        (forward(first, "float[4,1,3,3]/[9,9,3,1]", "=4", "=True"), &["2x4x6x6,k=4,window=3,groups=4"]),
        (forward(first, "float[4,2,3,3]/[18,9,3,1]", "=2", "=True"), &["2x4x6x6,k=4,window=3,groups=2,math=tf32"]),
        (forward(pooled, point, "=1", no), &["2x4x1,k=4,window=1"]),
        (forward(last, "float[1,4,1,1]/[4,1,1,1]", "=1", no), &["2x4x6x6,k=1,window=1,layout=nhwc"]),
        (backward(pooled, point), &["2x4x1,k=4,window=1,pass=data", "2x4x1,k=4,window=1,pass=weight"]),
        (backward(first, point), &["2x4x6x6,k=4,window=1,pass=data,layout=nhwc", "2x4x6x6,k=4,window=1,pass=weight"]),
        (
            backward(last, point),
            &["2x4x6x6,k=4,window=1,pass=data,layout=nhwc", "2x4x6x6,k=4,window=1,pass=weight,layout=nhwc"],
        ),
    ];
    for ((op, arguments), expected) in cases {
        let profile = Trace::default().op(&format!("aten::{op}"), args(&arguments), &[("kernel", 5)]).read();
        let expected: Vec<_> = expected.iter().map(|sizes| format!("conv:{sizes}")).collect();
        assert_eq!(problems(&profile), expected, "{op} {arguments:?}");
    }
}

#[test]
fn a_kernel_has_the_bias_and_the_leave_to_use_tf32_of_the_ops_around_it() {
    let (x, w, ones, no) = ("float[2,4,6,6]/[144,36,6,1]", "float[4,4,3,3]/[36,9,3,1]", "=[1, 1]", "=False");
    for (allowed, math) in [("=True", ",math=tf32"), (no, "")] {
        let told = args(&[x, w, "float[4]/[1]", ones, ones, ones, no, "=[0, 0]", "=1", no, no, "=True", allowed]);
        let gradient = [x, x, w, "", ones, ones, ones, no, "=[0, 0]", "=1", "=[True, False, False]"];
        let events = Events::default()
            .range("cpu_op", "aten::convolution", [0, 60], json!({"Sequence number": 7, "Fwd thread id": 0}))
            .range("cpu_op", "aten::_convolution", [1, 50], told)
            .op("aten::cudnn_convolution", &[x, w, ones, ones, ones, "=1"], 10)
            .kernel("fprop", 10, [20, 5])
            .range("cpu_op", "ConvolutionBackward0", [100, 50], json!({"Sequence number": 7, "Fwd thread id": 1}))
            .op("aten::convolution_backward", &gradient, 110)
            .kernel("dgrad_engine", 110, [120, 5]);
        let sizes = "conv:2x4x6x6,k=4,window=3,pad=1";
        assert_eq!(
            problems(&events.read()),
            [format!("{sizes}{math},epilogue=bias"), format!("{sizes},pass=data{math}")]
        );
    }
}

#[test]
fn groups_that_run_one_by_one_are_one_call_of_the_grouped_problem() {
    let (ones, zeros) = ("=[1, 1]", "=[0, 0]");
    let whole =
        ["double[2,6,5,5]/[150,25,5,1]", "double[4,3,3,3]/[27,9,3,1]", "", ones, zeros, ones, "=False", zeros, "=2"];
    let half = args(&["double[2,3,5,5]/[75,25,5,1]", "double[2,3,3,3]/[27,9,3,1]", "=[3, 3]", "", ones, zeros]);
    let group = |events: Events, start| {
        let events = events.range("cpu_op", "aten::thnn_conv2d", [start, 30], half.clone());
        events.range("cpu_op", "aten::_slow_conv2d_forward", [start + 1, 20], half.clone())
    };
    let events = Events::default().range("cpu_op", "aten::_convolution", [0, 100], args(&whole));
    let profile = [10, 50].into_iter().fold(events, group).read();
    assert_eq!(convolutions(&profile), [("conv:2x6x5x5,k=4,window=3,groups=2,dtype=f64".to_owned(), 1)].into());
    assert_eq!(Some(flops(&profile, &["conv"])), profile.totals().conv_flops);
}

#[test]
fn onnx_pads_and_fuses_as_its_attributes_say() {
    let ints = |name: &str, values: &[i64]| message().with(1, name).ints(8, values).ints(20, &[7]);
    let text = |name: &str, value: &str| message().with(1, name).with(4, value).ints(20, &[3]);
    let (twos, upper, lower) =
        (ints("strides", &[2, 2]), text("auto_pad", "SAME_UPPER"), text("auto_pad", "SAME_LOWER"));
    let (plain, biased) = (&["x", "w"][..], &["x", "w", "b"][..]);
    let cases: [(&str, &[&str], &[&Message], &str); 11] = [
        ("Conv", plain, &[&twos, &upper], "1x6x6x6,k=6,window=3,stride=2,pad_end=1"),
        ("Conv", biased, &[&twos, &lower], "1x6x6x6,k=6,window=3,stride=2,pad=1,pad_end=0,epilogue=bias"),
        ("Conv", plain, &[&ints("pads", &[0, 1, 2, 3])], "1x6x6x6,k=6,window=3,pad=0x1,pad_end=2x3"),
        ("FusedConv", biased, &[&text("activation", "Relu")], "1x6x6x6,k=6,window=3,epilogue=bias_relu"),
        ("FusedConv", biased, &[&text("activation", "Clip")], "1x6x6x6,k=6,window=3,epilogue=bias"),
        ("NhwcFusedConv", plain, &[], "1x6x6x6,k=6,window=3,layout=nhwc"),
        ("ConvTranspose", plain, &[&twos, &upper], "1x6x12x12,k=6,window=3,stride=2,pad_end=1,pass=data"),
        (
            "ConvTranspose",
            plain,
            &[&twos, &ints("output_padding", &[1, 0])],
            "1x6x14x13,k=6,window=3,stride=2,pass=data",
        ),
        (
            "ConvTranspose",
            biased,
            &[&twos, &ints("output_shape", &[10, 10])],
            "1x6x10x10,k=6,window=3,stride=2,pad=2,pad_end=1,pass=data,epilogue=bias",
        ),
        (
            "ConvTranspose",
            plain,
            &[&message().with(1, "group").ints(3, &[2]).ints(20, &[2])],
            "1x12x8x8,k=6,window=3,groups=2,pass=data",
        ),
        ("DeformConv", plain, &[], ""),
    ];
    for (op, inputs, attributes, expected) in cases {
        let graph = message().with(1, node(op, inputs, "y").each(5, attributes));
        let graph =
            graph.each(5, &[weight("w", &[6, 6, 3, 3]), weight("b", &[6])]).with(11, value("x", &["1", "6", "6", "6"]));
        let profile = read_bytes(model(graph)).unwrap();
        assert_eq!(problems(&profile).concat().trim_start_matches("conv:"), expected, "{op}");
        assert!(profile.totals().conv_flops > Some(0), "{op}");
    }
}

#[test]
fn mace_pads_by_its_values_or_by_its_results_size() {
    let ints = |name: &str, values: &[i64]| message().with(1, name).ints(6, values);
    let (twos, relu) = (ints("strides", &[2, 2]), message().with(1, "activation").with(4, "RELU"));
    let cases: [(_, &[&str], &[&Message], _, _); 5] = [
        (
            "Conv2D",
            &["x", "w", "b"],
            &[&twos, &relu],
            4,
            "1x4x8x8,k=4,window=3,stride=2,pad_end=1,layout=nhwc,epilogue=bias_relu",
        ),
        (
            "Conv2D",
            &["x", "w"],
            &[&twos, &ints("padding_values", &[2, 2])],
            4,
            "1x4x8x8,k=4,window=3,stride=2,pad=1,layout=nhwc",
        ),
        (
            "DepthwiseConv2d",
            &["x", "each", "b"],
            &[&ints("strides", &[1, 1]), &ints("dilations", &[2, 2])],
            8,
            "1x4x8x8,k=4,window=3,pad=2,dilation=2,groups=4,layout=nhwc,epilogue=bias",
        ),
        (
            "Deconv2D",
            &["x", "w", "shape"],
            &[&twos],
            16,
            "1x4x16x16,k=4,window=3,stride=2,pad_end=1,pass=data,layout=nhwc",
        ),
        ("Conv2D", &["x", "w"], &[], 6, ""),
    ];
    let stored = |name, shape: &[i64], kind| message().ints(1, shape).ints(2, &[kind]).with(5, name);
    let weights = [
        stored("w", &[4, 4, 3, 3], 1),
        stored("each", &[1, 4, 3, 3], 1),
        stored("b", &[4], 1),
        stored("shape", &[4], 4),
    ];
    for (kind, inputs, arguments, side, expected) in cases {
        let op = node(kind, inputs, "y").each(6, arguments).with(7, message().ints(1, &[1, side, side, 4]));
        let net = message().with(1, op).each(3, &weights).with(100, message().with(1, "x").ints(3, &[1, 8, 8, 4]));
        assert_eq!(problems(&read_bytes(net).unwrap()).concat().trim_start_matches("conv:"), expected, "{kind}");
    }
}
