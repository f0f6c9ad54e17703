//! The summary's step, its main cause and the next step.

use kernsmith_workload::table::{self, Column, Filter, Query};
use kernsmith_workload::{Advice, Cause, Options};
use serde_json::json;

use crate::inputs::{Events, corpus, read};

/// Twenty calls of an op, whose kernels take `time` of every 100 us.
fn steady(op: &str, kernel: &str, time: u64) -> Events {
    let call = |events: Events, start| events.op(op, &["float[8]"], start).kernel(kernel, start, [start + 10, time]);
    (0..2000).step_by(100).fold(Events::default(), call)
}

/// Twenty pointwise convolutions on square images, whose kernels take 99 us of every 100.
fn convolutions(element: &str, side: u64) -> Events {
    let (input, weight) = (format!("{element}[1,2,{side},{side}]"), format!("{element}[2,2,1,1]"));
    let arguments = [&input, &weight, "=[0, 0]", "=[1, 1]", "=[1, 1]", "=1"];
    let call =
        |events: Events, at| events.op("aten::cudnn_convolution", &arguments, at).kernel("fprop", at, [at + 10, 99]);
    (0..2000).step_by(100).fold(Events::default(), call)
}

#[test]
fn each_cause_is_named_with_what_optimize_does_about_it() {
    let products = (0..20).fold(Events::default(), |events, place| events.product(64, 100 * place, 99));
    let starved =
        steady("aten::relu", "k", 99).op("aten::relu", &["float[8]"], 50_000).kernel("k", 50_000, [50_010, 5]);
    for (events, cause, words, optimize) in [
        (steady("aten::relu", "k", 10), Cause::Host, "replays CUDA graphs", true),
        (starved, Cause::Host, "a few long waits", false),
        (steady("aten::native_layer_norm", "k", 99), Cause::Pointwise, "compiles regions", true),
        (steady("triton_poi_fused_0", "triton_poi_fused_0", 99), Cause::Pointwise, "compiled already", true),
        (steady("aten::_foreach_add_", "k", 99), Cause::Optimizer, "fuses the optimizer's step", true),
        (convolutions("float", 8), Cause::Convolutions, "it tunes the convolutions and gradients", true),
        (convolutions("signed char", 8), Cause::Convolutions, "not tune the quantised", false),
        (convolutions("float", 4600), Cause::Convolutions, "near their floor", false),
        (steady("aten::_flash_attention_forward", "flash_fwd", 70), Cause::Attention, "another 28.9%: the host", true),
        (steady("record_param_comms", "ncclKernel", 99), Cause::Collectives, "not tune collectives", false),
        (products, Cause::Products, "it tunes the products", true),
    ] {
        let summary = events.read().summary();
        let Advice { next_step, .. } = &summary.advice;
        assert_eq!((summary.advice.cause, summary.advice.optimize), (Some(cause), optimize), "{next_step}");
        assert!(next_step.contains(words), "{next_step}");
        let parts: f64 = summary.parts.iter().map(|part| part.time_ns.unwrap()).sum();
        assert!((parts - summary.step.unwrap().length_ns).abs() < 1.0, "{cause:?}");
    }
}

#[test]
fn the_slowest_rank_is_the_one_that_the_others_wait_for() {
    let rank = |process, work| {
        // The collective begins beside the product, on another stream, and both ranks leave it together.
        let events = Events { process, ..Events::default() }.product(64, 0, work);
        events.range("kernel", "ncclKernel", [10, 1000], json!({"device": 0, "stream": 8})).list
    };
    let profile = Events { list: [rank(0, 300), rank(1000, 900)].concat(), process: 0 }.read();
    let summary = profile.summary();
    let step = summary.step.unwrap();
    assert_eq!((summary.slowest_rank, step.length_ns, step.collectives_ns), (Some(1), 1e6, 4e5));
    assert!(
        summary.advice.reason.contains("rank 1 is the slowest: it takes 900 us a step"),
        "{}",
        summary.advice.reason
    );

    let filtered = |column, value: &str| {
        let (filter, mut out) =
            (Filter { matches: vec![(column, vec![value.to_owned()])], min_time_ns: None }, Vec::new());
        table::write_summary(&profile, &Query { filter, ..Query::default() }, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    };
    assert!(filtered(Column::Rank, "0").contains("Step     1.00 ms: collectives 70.0%; matrix products 30.0%"));
    assert!(filtered(Column::Op, "mm").contains("100.0% of the time goes to matrix products"));
}

#[test]
fn real_traces_get_their_causes_and_are_not_told_to_record_what_they_have() {
    for (name, cause) in [
        ("traces/recorded/resnet50-train-bf16.json.gz", Cause::Host),
        ("traces/public/cpu_only_gloo.pt.trace.json.gz", Cause::Collectives),
        ("faults/traces/moe_train.json.gz", Cause::Pointwise),
    ] {
        let Some(path) = corpus(name) else { return };
        let profile = read(&path);
        let Advice { cause: found, tuning, .. } = profile.summary().advice;
        assert_eq!(found, Some(cause), "{name}");
        assert!(!(tuning + &profile.warnings.concat()).contains("no shapes"), "{name}");
    }
}

#[test]
fn a_problem_shares_its_flops_among_the_layers_that_call_it() {
    let Some(path) = corpus("models/llama-135m.onnx") else { return };
    let best = kernsmith_workload::read(&path, &Options::default()).unwrap().tuning().candidates.swap_remove(0);
    let layers: Vec<_> = best.places.iter().map(|place| place.layer.join(":")).collect();
    assert_eq!(layers, ["mlp:gate_proj", "mlp:up_proj"]);
    assert!(best.places.iter().all(|place| (2.0 * place.share - best.share).abs() < 1e-9));
}
