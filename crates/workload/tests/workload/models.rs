//! ONNX and MACE models.

use std::path::Path;

use kernsmith_workload::{Element, Error, Format, Graph, Options, Profile, Quantisation, Role, Tensor};
use serde_json::Value;

use crate::inputs::{Message, corpus, fixture, json_file, lines, message, read, read_bytes};

fn read_bound(path: &Path, dims: &Value) -> Profile {
    let dims = dims.as_object().unwrap().iter().map(|(name, value)| (name.clone(), value.as_u64().unwrap()));
    let profile = kernsmith_workload::read(path, &Options { dims: dims.collect() }).unwrap();
    assert_eq!(profile.warnings, [""; 0], "{path:?}");
    profile
}

fn product_flops(profile: &Profile) -> u64 {
    let totals = profile.totals();
    [totals.matmul_flops, totals.conv_flops, totals.attention_flops].into_iter().map(Option::unwrap).sum()
}

pub fn tensor<'a>(graph: &'a Graph, name: &str) -> &'a Tensor {
    graph.tensors.iter().find(|tensor| &*tensor.name == name).unwrap()
}

#[test]
fn the_corpus_has_its_expected_totals_and_modules() {
    let modules = [
        ("bert-base", "model:encoder:layer.0:attention:self:query"),
        ("llama-135m", "model:model:layers.0:self_attn:q_proj"),
        ("mobilenet-v2", "features:features.0:features.0.0"),
        ("resnet50", "layer1:0:bn3"),
    ];
    for (name, module) in modules {
        let Some(path) = corpus(&format!("models/{name}.onnx")) else { return };
        let expected = json_file(&path.with_extension("expected.json"));
        let profile = read_bound(&path, &expected["dims"]);
        let totals = profile.totals();
        assert!(profile.rows.iter().all(|row| !row.layer.concat().contains("_empty_nn_module")), "{name}");
        assert_eq!(product_flops(&profile), expected["matmul_and_conv_flops"], "{name}");
        assert_eq!(
            (totals.nodes, totals.initializer_elements),
            (expected["nodes"].as_u64(), expected["initializer_elements"].as_u64())
        );
        assert!(
            profile.rows.iter().any(|row| row.family.multiplies_matrices() && row.layer.join(":") == module),
            "{name}"
        );
    }
}

#[test]
fn both_exporters_and_all_opsets_agree_with_pytorch_at_other_sizes() {
    for (name, expected) in json_file(&fixture("expected.json"))["models"].as_object().unwrap() {
        let profile = read_bound(&fixture(name), &expected["dims"]);
        let graph = profile.graph.as_ref().unwrap();
        assert_eq!(product_flops(&profile), expected["flops"], "{name}");
        assert_eq!(serde_json::to_value(&graph.tensors[graph.outputs[0]].shape).unwrap(), expected["output"], "{name}");
    }
}

#[test]
fn the_example_has_six_problems_and_nothing_unknown() {
    let profile = read(&fixture("../../../../examples/tiny-encoder.onnx"));
    let candidates = profile.tuning().candidates;
    assert_eq!((candidates.len(), profile.warnings.len()), (6, 0));
    assert_eq!(
        (&candidates[0].problem, candidates[0].calls),
        (&"gemm:24x1024x256,trans=NT,epilogue=bias".parse().unwrap(), 2)
    );
}

/// A float value of these sizes, which may be names.
pub fn value(name: &str, sizes: &[&str]) -> Message {
    let dims: Vec<_> = sizes
        .iter()
        .map(|size| size.parse().map_or(message().with(2, size), |size| message().ints(1, &[size])))
        .collect();
    message().with(1, name).with(2, message().with(1, message().ints(1, &[1]).with(2, message().each(1, &dims))))
}

pub fn weight(name: &str, sizes: &[i64]) -> Message {
    message().ints(1, sizes).ints(2, &[1]).with(8, name)
}

pub fn node(op: &str, inputs: &[&str], output: &str) -> Message {
    message().each(1, inputs).with(2, output).with(4, op)
}

pub fn model(graph: Message) -> Message {
    message().ints(1, &[9]).with(7, graph)
}

#[test]
fn unbound_sizes_are_named_with_the_value_assumed() {
    let graph = message()
        .with(1, node("Relu", &["mask"], "y"))
        .each(11, &[value("mask", &["?", "past + 2*new"]), value("x", &["past", "new"])]);
    let options = Options { dims: vec![("past".into(), 7), ("typo".into(), 1)] };
    let profile = kernsmith_workload::read_stream(model(graph).0.as_slice(), &options).unwrap();
    assert_eq!(lines(&profile, "params"), ["[1,9]fp32"]);
    assert!(
        profile.warnings[0].contains("assumed mask:0=1, new=1")
            && profile.warnings[1].contains("--dim typo binds nothing"),
        "{:?}",
        profile.warnings
    );
}

#[test]
fn an_unknown_op_leaves_shapes_unknown_until_the_file_declares_one() {
    // The nodes are also out of order.
    let nodes = [
        node("MatMul", &["b", "w"], "c"),
        node("Relu", &["a"], "b"),
        node("Mystery", &["x"], "a"),
        node("MatMul", &["c", "w"], "d"),
    ];
    let graph = message()
        .each(1, &nodes)
        .with(5, weight("w", &[4, 4]))
        .with(11, value("x", &["n", "4"]))
        .with(13, value("c", &["3*n", "4"]));
    let profile = read_bytes(model(graph)).unwrap();
    assert_eq!(
        lines(&profile, "op,params"),
        ["Mystery na=na,", "Relu na=na,", "MatMul na=na,", "MatMul M=4,N=3,K=4,fp32,"]
    );
    assert_eq!(profile.warnings[1], "the cost of 3 nodes of 4 is unknown: there is no formula for Mystery");
    assert_eq!((profile.totals().matmul_flops, profile.totals().known_share), (Some(96), 0.25));
}

#[test]
fn a_size_that_depends_on_the_data_can_be_given_by_its_declared_name() {
    let graph = message()
        .each(1, &[node("Compress", &["x", "x"], "kept"), node("MatMul", &["kept", "w"], "y")])
        .with(5, weight("w", &[4, 6]))
        .with(11, value("x", &["9", "4"]))
        .with(13, value("kept", &["unk__1", "4"]));
    let bytes = model(graph).0;
    let warnings = read_bytes(&bytes).unwrap().warnings;
    assert_eq!(warnings[1], "if you know the shape of `kept`, give it with --dim unk__1=SIZE");
    let profile = kernsmith_workload::read_stream(&bytes[..], &Options { dims: vec![("unk__1".into(), 5)] }).unwrap();
    assert_eq!((profile.totals().matmul_flops, profile.warnings.len()), (Some(240), 0));
}

#[test]
fn a_size_that_depends_on_the_data_and_has_no_name_is_given_one() {
    let graph = message()
        .each(1, &[node("Range", &["a", "a", "a"], "frames"), node("Relu", &["frames"], "y")])
        .with(11, value("a", &[]));
    let bytes = model(graph).0;
    assert_eq!(
        read_bytes(&bytes).unwrap().warnings[1],
        "if you know the shape of `frames`, give it with --dim frames:0=SIZE"
    );
    let profile =
        kernsmith_workload::read_stream(&bytes[..], &Options { dims: vec![("frames:0".into(), 20)] }).unwrap();
    assert_eq!((profile.totals().flops, profile.warnings.len()), (Some(20), 0));
    assert_eq!(profile.graph.unwrap().dims[0].name, "frames:0");
}

#[test]
fn a_shape_in_external_data_is_read_from_the_models_folder_alone() {
    let outer = tempfile::tempdir().unwrap();
    let folder = outer.path().join("model");
    std::fs::create_dir(&folder).unwrap();
    let data: Vec<u8> = [0i64, 6, 8].into_iter().flat_map(i64::to_le_bytes).collect();
    [outer.path(), &folder].iter().for_each(|folder| std::fs::write(folder.join("shape.data"), &data).unwrap());
    let stored_in = |location: &str| {
        let entries =
            [("location", location), ("offset", "8")].map(|(key, value)| message().with(1, key).with(2, value));
        let shape = message().ints(1, &[2]).ints(2, &[7]).with(8, "shape").each(13, &entries).ints(14, &[1]);
        let graph = message()
            .each(1, &[node("Reshape", &["x", "shape"], "flat"), node("MatMul", &["flat", "w"], "y")])
            .each(5, &[shape, weight("w", &[8, 5])])
            .with(11, value("x", &["2", "3", "8"]));
        std::fs::write(folder.join("model.onnx"), model(graph)).unwrap();
        read(&folder.join("model.onnx"))
    };
    assert_eq!(stored_in("shape.data").totals().matmul_flops, Some(480));
    for location in ["missing.data", "../shape.data"] {
        let profile = stored_in(location);
        assert_eq!(profile.totals().matmul_flops, None);
        assert!(profile.warnings[1].contains(&format!("external data file `{location}`")), "{:?}", profile.warnings);
    }
}

#[test]
fn a_node_without_a_module_joins_the_one_that_it_lies_within() {
    let names =
        ["/h.0/attn/qkv/a", "split", "slice", "/h.0/attn/b", "between", "/h.1/c", "/outermost", "/h.1/d", "last"];
    let nodes: Vec<_> = names
        .iter()
        .zip(["x"].iter().chain(&names))
        .map(|(name, input)| node("Relu", &[input], name).with(3, name))
        .collect();
    let profile = read_bytes(model(message().each(1, &nodes).with(11, value("x", &["4"])))).unwrap();
    assert_eq!(
        lines(&profile, "layer"),
        ["h.0:attn:qkv", "h.0:attn", "h.0:attn", "h.0:attn", "-", "h.1", "-", "h.1", "-"]
    );
}

#[test]
fn a_weight_behind_an_identity_is_a_weight_and_counts_once() {
    let graph = message().with(1, node("Identity", &["w"], "alias")).with(5, weight("w", &[4, 6]));
    let profile = read_bytes(model(graph)).unwrap();
    assert_eq!(tensor(profile.graph.as_ref().unwrap(), "alias").role, Role::Weight);
    assert_eq!(profile.totals().initializer_elements, Some(24));
}

#[test]
fn a_quantised_lstm_has_the_flops_of_the_plain_one() {
    let flops = |op: &str, sizes: [&[i64]; 2]| {
        let graph = message()
            .with(1, node(op, &["x", "w", "r"], "y"))
            .each(5, &[weight("w", sizes[0]), weight("r", sizes[1])])
            .with(11, value("x", &["5", "3", "4"]));
        let profile = read_bytes(model(graph)).unwrap();
        assert_eq!(tensor(profile.graph.as_ref().unwrap(), "y").shape, Some(vec![5, 2, 3, 6]));
        profile.totals().matmul_flops
    };
    assert_eq!(flops("LSTM", [&[2, 24, 4], &[2, 24, 6]]), Some(2 * 2 * 15 * 24 * 10));
    assert_eq!(flops("DynamicQuantizeLSTM", [&[2, 4, 24], &[2, 6, 24]]), Some(2 * 2 * 15 * 24 * 10));
}

#[test]
fn functions_and_constant_branches_are_followed() {
    let transposes = message().with(1, "transB").with(21, "flip").ints(20, &[2]);
    let function = message()
        .with(1, "Dense")
        .each(4, &["in", "by"])
        .with(5, "out")
        .with(7, node("Gemm", &["in", "by"], "out").with(5, transposes));
    let call = node("Dense", &["x", "w"], "inner").with(5, message().with(1, "flip").ints(3, &[1]));
    let branch = message().with(1, "then_branch").with(6, message().with(1, call).with(12, message().with(1, "inner")));
    let yes = message().ints(2, &[9]).ints(5, &[1]).with(8, "yes");
    let graph = message()
        .with(1, node("If", &["yes"], "y").with(5, branch))
        .each(5, &[weight("w", &[6, 4]), yes])
        .with(11, value("x", &["2", "4"]));
    let profile = read_bytes(model(graph).with(25, function)).unwrap();
    assert_eq!(lines(&profile, "op,problem"), ["If -", "Dense -", "Gemm gemm:2x6x4,trans=NT"]);
    let graph = profile.graph.unwrap();
    assert_eq!((graph.nodes.len(), graph.nodes[0].cost.flops, graph.nodes[0].inputs.len()), (1, Some(96), 3));
    assert_eq!(tensor(&graph, "y").shape, Some(vec![2, 6]));
}

#[test]
fn an_input_that_a_caller_leaves_out_is_left_out_within_the_function() {
    let function = message()
        .with(1, "Dense")
        .each(4, &["in", "by", "plus"])
        .with(5, "out")
        .with(7, node("Gemm", &["in", "by", "plus"], "out"));
    let graph = message()
        .with(1, node("Dense", &["x", "w"], "y"))
        .with(5, weight("w", &[4, 6]))
        .with(11, value("x", &["2", "4"]));
    let profile = read_bytes(model(graph).with(25, function)).unwrap();
    assert_eq!(lines(&profile, "op,problem"), ["Dense -", "Gemm gemm:2x6x4"]);
}

#[test]
fn a_branch_may_hand_on_an_outer_value_and_a_long_description_may_come_first() {
    let branch = message().with(1, "then_branch").with(6, message().with(12, message().with(1, "w")));
    let (yes, packed) = (message().ints(2, &[9]).ints(5, &[1]).with(8, "yes"), weight("w", &[8]).ints(2, &[26]));
    let graph = message().with(1, node("If", &["yes"], "y").with(5, branch)).each(5, &[packed, yes]);
    let described = message().ints(1, &[13]).with(6, "words ".repeat(20_000)).with(7, graph);
    let graph = read_bytes(described).unwrap().graph.unwrap();
    assert_eq!((graph.nodes[0].inputs.len(), tensor(&graph, "y").element), (2, Some(Element::I2)));
}

#[test]
fn a_function_that_calls_itself_is_refused() {
    let function = message().with(1, "Again").with(4, "x").with(5, "y").with(7, node("Again", &["x"], "y"));
    assert!(matches!(
        read_bytes(model(message().with(1, node("Again", &["x"], "y"))).with(25, function)),
        Err(Error::Limit(_))
    ));
}

#[test]
fn small_values_and_quantisation_are_kept() {
    let zero = message().ints(2, &[3]).with(8, "zero").with(9, [0xfb]);
    let weights = [weight("scale", &[]).float(4, 0.1), zero, weight("large", &[17]).with(9, [0; 68])];
    let graph = message().with(1, node("QuantizeLinear", &["large", "scale", "zero"], "q")).each(5, &weights);
    let graph = read_bytes(model(graph)).unwrap().graph.unwrap();
    assert_eq!((&tensor(&graph, "scale").values, &tensor(&graph, "large").values), (&Some(vec![0.1]), &None));
    assert_eq!(
        tensor(&graph, "q").quantisation,
        Some(Quantisation { scale: Some(0.1), zero_point: Some(-5), min: None, max: None })
    );
}

#[test]
fn a_bare_net_def() {
    let Some(path) = corpus("models/mace-asr-tiny.pb") else { return };
    let profile = read(&path);
    let graph = profile.graph.as_ref().unwrap();
    let weights = graph.tensors.iter().filter(|tensor| tensor.role == Role::Weight).count();
    assert_eq!(
        [graph.nodes.len(), weights, graph.inputs.len(), graph.outputs.len(), profile.warnings.len()],
        [31, 31, 8, 7, 0]
    );
    assert_eq!(profile.rows[3].problems(), ["gemm:45x256x300,dtype=f16,trans=NT,epilogue=bias".parse().unwrap()]);
}

#[test]
fn a_multi_net_def_built_from_the_schema() {
    let op =
        |kind, inputs: &[&str], output, shape: &[i64]| node(kind, inputs, output).with(7, message().ints(1, shape));
    let stored = |name, shape: &[i64]| message().ints(1, shape).with(5, name);
    let port = |name, shape: &[i64]| message().with(1, name).ints(3, shape);
    let range = message().float(1, 0.5).ints(2, &[3]).float(3, -1.5).float(4, 126.0);
    let features = message()
        .with(1, op("Conv2D", &["image", "filter"], "wide", &[1, 4, 4, 6]).with(9, range))
        .with(1, op("DepthwiseConv2d", &["wide", "each"], "map", &[1, 2, 2, 6]))
        .each(3, &[stored("filter", &[6, 3, 3, 3]), stored("each", &[1, 6, 3, 3])])
        .with(5, "features")
        .with(100, port("image", &[1, 8, 8, 3]))
        .with(101, port("map", &[1, 2, 2, 6]));
    let head = message()
        .with(1, op("FullyConnected", &["map", "dense", "bias"], "scores", &[1, 1, 1, 2]))
        .each(3, &[stored("dense", &[2, 6, 2, 2]), stored("bias", &[2]).float(3, 1.0).float(3, 2.5)])
        .with(5, "head")
        .with(100, port("map", &[1, 2, 2, 6]))
        .with(101, port("scores", &[1, 1, 1, 2]));
    let profile = read_bytes(message().with(2, "both").each(3, &[features, head])).unwrap();
    assert_eq!(
        lines(&profile, "layer,op,flops"),
        ["features Conv2D 5184", "features DepthwiseConv2d 432", "head FullyConnected 96"]
    );
    let graph = profile.graph.unwrap();
    assert_eq!((profile.format, graph.inputs.len(), graph.outputs.len()), (Format::Mace, 1, 1));
    assert_eq!(tensor(&graph, "bias").values, Some(vec![1.0, 2.5]));
    assert_eq!(
        tensor(&graph, "wide").quantisation,
        Some(Quantisation { scale: Some(0.5), zero_point: Some(3), min: Some(-1.5), max: Some(126.0) })
    );
}
