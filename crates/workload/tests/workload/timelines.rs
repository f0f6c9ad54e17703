//! Traces whose times, processes or halves do not fit together, and JAX's.

use kernsmith_workload::{Family, Format, Profile, Verdict};
use serde_json::{Value, json};

use crate::inputs::{Events, Trace, args, corpus, fixture, lines, read, read_bytes};

/// Kernels of 50 us, 100 us apart.
fn products(count: u64) -> Events {
    (0..count).fold(Events::default(), |events, place| events.product(64, 100 * place, 50))
}

fn busy_and_idle_us(profile: &Profile) -> (u64, u64) {
    let activity = profile.summary().activity.unwrap();
    (activity.busy_ns / 1000, activity.idle_ns / 1000)
}

#[test]
fn a_kernel_with_an_impossible_time_is_dropped_aloud() {
    let (start, hour) = (Events::START, 3_600_000_000);
    for (ts, dur) in [(0, 0), (0, 50), (start - hour, 50), (start + hour, 50), (start + 60, 3_000_000)] {
        let mut events = products(4).op("aten::relu", &["float[8]"], 50).kernel("relu", 50, [60, 1]);
        let kernel = events.list.last_mut().unwrap();
        (kernel["ts"], kernel["dur"]) = (ts.into(), dur.into());
        let profile = events.read();
        assert_eq!(busy_and_idle_us(&profile), (200, 150), "{ts} {dur}");
        assert_eq!(profile.warnings, ["dropped 1 event without a possible time or duration"]);
    }
    let outlasting =
        products(4).product(64, 400, 60_000_000).range("Trace", "PyTorch Profiler (0)", [0, 600], json!({}));
    assert_eq!(busy_and_idle_us(&outlasting.read()), (200, 150));
}

#[test]
fn kernels_that_may_overlap_or_wait_are_kept() {
    let graph = (1..4)
        .fold(products(1).kernel("long", 0, [100, 9000]), |events, place| events.kernel("short", 0, [200 * place, 5]));
    let queued = Events::default().product(64, 0, 30_000_000).op("aten::relu", &["float[8]"], 20).kernel(
        "relu",
        20,
        [30_000_011, 5],
    );
    for (events, kernels) in [(graph, 5), (queued, 2)] {
        let profile = events.read();
        assert_eq!((profile.rows.len(), profile.warnings.len()), (kernels, 0), "{:?}", profile.warnings);
    }
}

#[test]
fn the_time_in_which_the_profiler_was_off_is_not_idle() {
    let later = 5_000_000;
    let twice = || products(2).product(64, later, 50).product(64, later + 100, 50);
    let marked = |category, names: [&str; 2]| {
        twice().range(category, names[0], [0, 200], json!({})).range(category, names[1], [later, 200], json!({}))
    };
    let unrecorded = twice().op("aten::mm", &["c10::BFloat16[64,128]/[128,1]", "c10::BFloat16[128,256]/[256,1]"], 1000);
    for events in
        [marked("Trace", ["Profiler"; 2]), marked("user_annotation", ["ProfilerStep#2", "ProfilerStep#7"]), unrecorded]
    {
        assert_eq!(busy_and_idle_us(&events.read()), (200, 100));
    }
    assert_eq!(busy_and_idle_us(&twice().read()), (200, later - 50));

    let folder = tempfile::tempdir().unwrap();
    for (name, events) in [("a.json", products(2)), ("b.json", Events::default().product(64, later, 50))] {
        let of_rank = events.json().replacen('{', r#"{"distributedInfo":{"rank":3},"#, 1);
        std::fs::write(folder.path().join(name), of_rank).unwrap();
    }
    assert_eq!(busy_and_idle_us(&read(folder.path())), (150, 50));
}

#[test]
fn ranks_that_were_merged_into_one_file_stay_apart() {
    let other = Events { process: 1000, ..Events::default() }.product(8, 0, 5).product(8, 100, 5);
    let joined = [products(2).list, other.list].concat();
    let mut by_time = joined.clone();
    by_time.sort_by_key(|event| event["ts"].as_u64());
    let mut on_one_track = joined.clone();
    on_one_track.iter_mut().filter(|event| event["cat"] == "kernel").for_each(|kernel| kernel["pid"] = 0.into());
    for list in [joined, by_time, on_one_track] {
        let profile = Events { list, process: 0 }.read();
        assert_eq!(
            lines(&profile, "rank,sil,flops"),
            ["0 50000 4194304", "0 50000 4194304", "1 5000 524288", "1 5000 524288"]
        );
        assert_eq!((profile.steps, busy_and_idle_us(&profile)), (2, (110, 145)));
    }
}

#[test]
fn sizes_that_were_rewritten_as_decimals_or_text_are_read() {
    let rewritten = products(1).json().replace("[64,128]", r#"[64.0,"128"]"#);
    assert_eq!(read_bytes(rewritten).unwrap().totals().matmul_flops, Some(4_194_304));
}

#[test]
fn what_is_left_out_is_counted() {
    let mut events = products(1).range("npu_op", "run", [100, 900], json!({"stream": 1}));
    events.list.push(json!({"ph": "B", "cat": "kernel", "name": "open", "ts": Events::START}));
    let expected =
        "left out what kernsmith does not read: 1 event of `npu_op` (900 us); 1 event with the end written apart";
    assert_eq!(events.read().warnings, [expected]);

    let accelerator = Events::default().op("aten::relu", &["float[8]"], 0);
    let accelerator =
        accelerator.range("mtia_ccp_events", "run_job", [10, 900], json!({"correlation": 1, "stream": 7}));
    assert_eq!(lines(&accelerator.read(), "op,sil"), ["aten::relu 900000"]);
}

#[test]
fn a_product_without_its_kernel_is_named_and_charged_to_no_memset() {
    let events = Events::default().op("aten::mm", &["float[64,128]/[128,1]", "float[128,256]/[256,1]"], 0);
    let events = events.range("gpu_memset", "Memset", [10, 1], json!({"correlation": 1, "stream": 7, "bytes": 64}));
    let profile = events.op("aten::relu", &["float[8]"], 20).kernel("relu", 20, [30, 5]).read();
    assert_eq!(lines(&profile, "kind,family,flops,bytes")[0], "memset copy 0 64");
    assert!(
        profile.warnings[0].starts_with("left out 1 product with no kernel in the trace, such as gemm:64x256x128:")
    );
    assert_eq!(profile.summary().verdict, Verdict::ShapesMissing);
}

#[test]
fn kernels_without_ops_are_told_their_cause() {
    let warning = |events: Events| events.product(64, 500, 50).read().warnings.concat();
    let launch = |name| {
        Events::default().range("cuda_runtime", name, [0, 2], json!({"correlation": 1})).kernel("k", 0, [10, 50])
    };
    assert!(
        warning(Events::default().kernel("k", 0, [10, 50]))
            .contains("50.0% of the kernel time has no op, since it was queued")
    );
    assert!(warning(launch("cudaGraphLaunch")).contains("trace a step without graphs"));
    assert!(warning(launch("cuLaunchKernel")).contains("launched outside any"));
}

#[test]
fn quantised_and_grouped_products_are_problems_in_the_layouts_that_are_served() {
    let problems = |op, arguments: &[&str]| {
        let tuning = Trace::default().op(op, args(arguments), &[("gemm", 9)]).read().tuning();
        Vec::from_iter(tuning.candidates.iter().map(|candidate| candidate.problem.to_string())).join(" ")
    };
    let (a, b) = ("c10::Float8_e5m2[4,256]/[256,1]", "c10::Float8_e4m3fn[256,128]/[1,256]");
    assert_eq!(
        problems("aten::_scaled_mm", &[a, b, "float[4,1]", "float[1,128]", "c10::BFloat16[128]", "", "=15", "=True"]),
        "qgemm:4x128x256,a=e5m2,b=e4m3,scales=row,sums=fast,epilogue=bias"
    );
    assert_eq!(
        problems("aten::_scaled_mm", &[a, b, "float[4,2]", "float[2,1]", "", "", "=6", "=False"]),
        "qgemm:4x128x256,a=e5m2,b=e4m3,scales=block,dtype=f32"
    );
    let int8 = |b| problems("aten::_int_mm", &["signed char[32,16]/[16,1]", b]);
    assert_eq!(
        [int8("signed char[16,8]/[1,16]"), int8("signed char[16,8]/[8,1]")],
        ["qgemm:32x8x16,a=int8,b=int8", ""]
    );
    assert_eq!(
        problems("aten::_weight_int4pack_mm", &["c10::BFloat16[2,64]", "int[1,2,32,1]", "=32", "c10::BFloat16[2,8,2]"]),
        "qgemm:2x8x64,b=int4,group=32,inner_tiles=2"
    );
    assert_eq!(
        problems("aten::_weight_int8pack_mm", &["half[2,64]", "signed char[8,64]", "half[8]"]),
        "qgemm:2x8x64,b=int8,dtype=f16"
    );
    let grouped = |a, b| problems("aten::_grouped_mm", &[a, b, "int[3]"]);
    assert_eq!(grouped("half[9,8]/[8,1]", "half[3,8,16]/[128,1,8]"), "grouped:9x16x8,experts=3,trans=NT,dtype=f16");
    assert_eq!(grouped("half[8,9]/[1,8]", "half[9,16]/[16,1]"), "grouped:8x16x9,experts=3,trans=TN,dtype=f16");
    assert_eq!(grouped("half[9,8]/[24,1]", "half[3,8,16]/[128,1,8]"), "");
}

#[test]
fn short_and_decoding_attention_are_problems_unless_they_have_dropout() {
    let read = |op, arguments: &[&str]| Trace::default().op(op, args(arguments), &[("flash_fwd", 9)]).read();
    let problems =
        |profile: Profile| Vec::from_iter(profile.tuning().candidates.iter().map(|it| it.problem.to_string()));
    let (x, long) = ("half[2,4,9,64]/[2304,64,256,1]", "half[2,2,900,64]/[115200,57600,64,1]");
    let flash = |q, kv, dropout| read("aten::_scaled_dot_product_flash_attention", &[q, kv, kv, dropout, "=False"]);
    assert_eq!(problems(flash(x, long, "=0.")), ["attention:2x4x9x1024x64,kv_heads=2,dtype=f16"]);
    assert!(problems(flash(x, x, "=0.1")).is_empty() && problems(flash(long, long, "=0.")).is_empty());
    let arguments = [x, x, x, x, "half[2,4,9,9]/[16,0,0,1]", x, "float[2,4,32]", "", "", "=0.", "", "=True"];
    assert_eq!(
        problems(read("aten::_scaled_dot_product_efficient_attention_backward", &arguments)),
        ["attention:2x4x9x9x64,mask=causal,bias=bk,pass=backward,layout=bshd,dtype=f16"]
    );
}

#[test]
fn grouped_and_packed_products_and_foreach_copies_have_their_costs() {
    let costs = |op, arguments: &[&str]| {
        let profile = Trace::default().op(op, args(arguments), &[("prepare_grouped_gemm_data", 1), ("gemm", 9)]).read();
        assert_eq!(profile.warnings, [""; 0]);
        lines(&profile, "flops,bytes").join(", ")
    };
    assert_eq!(costs("aten::_grouped_mm", &["half[8,4]", "half[3,4,2]", "int[3]"]), "0 0, 128 144");
    assert_eq!(costs("aten::_grouped_mm", &["half[8,4]", "half[4,2]", "int[3]"]), "0 0, 128 176");
    assert_eq!(costs("aten::_grouped_mm", &["half[3,8,4]", "half[3,4,2]"]), "0 0, 384 336");
    assert_eq!(
        costs("aten::_weight_int4pack_mm", &["half[2,32]", "int[1,1,32,1]", "=32", "half[1,8,2]"]),
        "0 0, 1024 288"
    );

    let lists = json!({"Input Dims": [[[32]], [[32]], []], "Input type": ["TensorList", "TensorList", "Scalar"]});
    let copy = Trace::default().op("aten::_foreach_copy_", lists, &[("multi_tensor_apply_kernel<float>", 5)]).read();
    assert_eq!(lines(&copy, "family,bytes"), ["copy 256"]);
}

#[test]
fn a_jax_trace_of_a_cpu_has_its_ops_with_their_own_times() {
    let profile = read(&fixture("jax-cpu.json.gz"));
    let summary = profile.summary();
    assert_eq!((profile.format, profile.steps, profile.rows.len()), (Format::Xla, 2, 26));
    assert_eq!(summary.totals.time_ns, Some(summary.activity.unwrap().busy_ns));
    let tanh = profile.rows.iter().find(|row| row.op.contains("tanh")).unwrap();
    assert_eq!((tanh.family, &*tanh.layer[0]), (Family::Pointwise, "jit_f"));
    assert!(!summary.advice.optimize);
}

#[test]
fn a_jax_trace_of_a_gpu_counts_each_kernel_once() {
    let name = |what, tid, name| json!({"ph": "M", "pid": 1, "tid": tid, "name": what, "args": {"name": name}});
    let range = |tid, name, ts, args: Value| json!({"ph": "X", "pid": 1, "tid": tid, "name": name, "ts": ts, "dur": 10, "args": args});
    let events = json!({"traceEvents": [
        name("process_name", 0, "/device:GPU:2"),
        name("thread_name", 5, "Stream #14(Compute)"),
        name("thread_name", 6, "XLA Ops"),
        range(5, "sm90_xmma_gemm_bf16", 1, json!({"hlo_op": "custom-call.3", "hlo_module": "jit_f"})),
        range(6, "custom-call.3", 1, json!({"hlo_op": "custom-call.3"})),
        range(5, "MemcpyD2H", 20, json!({})),
    ]});
    let profile = read_bytes(events.to_string()).unwrap();
    assert_eq!(
        lines(&profile, "kind,family,device,stream,sil"),
        ["kernel matmul 2 14 10000", "memcpy transfer 2 14 10000"]
    );
}

#[test]
fn names_that_the_profiler_left_mangled_are_read() {
    // Each argument of this one is a pair of the one before.
    let endless: String = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars().map(|at| format!("S_IS{at}_S{at}_E")).collect();
    let endless = format!("_Z1f1pIiiE{endless}");
    for (recorded, shown) in [("_ZN7cutlass13device_kernelI4GemmEEvT_", "cutlass::device_kernel"), (&endless, &endless)]
    {
        let profile = Trace::default().op("aten::mm", args(&[]), &[(recorded, 5)]).read();
        assert_eq!(&*profile.rows[0].name, shown);
    }
    let Some(path) = corpus("faults/traces/moe_train.json.gz") else { return };
    assert!(read(&path).rows.iter().all(|row| !row.name.starts_with("_Z")));
}
