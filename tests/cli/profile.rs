//! `profile` and `diff`, and a model as the tuner's input.

use std::fs::{self, File};
use std::path::Path;

use crate::user::{QUICK, Ran, User, column};

/// A user who has `net.dict`, `trace.gz`, `unet.onnx` and `encoder.onnx`.
fn user() -> User {
    let user = User::new();
    let files = [
        ("net.dict", "crates/workload/tests/fixtures/pyprof/net.dict"),
        ("default.txt", "crates/workload/tests/fixtures/pyprof/default.txt"),
        ("trace.gz", "crates/workload/tests/fixtures/decoder-cpu.json.gz"),
        ("unet.onnx", "crates/workload/tests/fixtures/unet-11.onnx"),
        ("encoder.onnx", "examples/tiny-encoder.onnx"),
    ];
    for (name, source) in files {
        user.write(name, fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(source)).unwrap());
    }
    user
}

#[test]
fn pyprofs_flags_work_on_a_file_or_standard_input() {
    let user = user();
    let piped = user.command("profile").stdin(File::open(user.path("net.dict")).unwrap()).output().unwrap();
    assert_eq!(Ran::from(piped).expect(0).stdout.as_bytes(), user.read("default.txt"));
    let first = user.run("profile net.dict --csv -c idx,op --dir bprop --top 1").expect(0);
    assert_eq!(first.stdout, "\"Idx\",\"Op\"\n\"12\",\"relu\"\n");
    user.run("profile net.dict -w 20").expect(1).says("width of at least 55");
    user.run("profile net.dict --csv -w 150").expect(2);
    user.run("profile net.dict -c idx,colour").expect(2).says("colour");
    user.run("profile default.txt").expect(2).says("default.txt: this is not a trace or a model");
}

#[test]
fn a_summary_names_candidates_and_assumed_sizes() {
    let user = user();
    let summary = user.run("profile trace.gz --summary --peaks 0.19,40").expect(0).stdout;
    assert!(summary.contains("gemm:14x96x32,trans=NT,beta=1") && summary.contains("at most"), "{summary}");
    user.run("profile unet.onnx --dim height=45 --dim width=62").expect(0).says("assumed batch=1");
}

#[test]
fn models_differ_by_flops() {
    let diff = user().json("diff encoder.onnx unet.onnx --dim height=45 --dim width=62 --by op --top 1");
    assert_eq!((&diff["rows"][0]["name"], diff["rows"][0]["after"].is_null()), (&"Gemm".into(), true));
}

#[test]
fn a_model_is_tuned_as_its_products() {
    let user = user();
    let results = user.tune("encoder.onnx");
    assert!(user.run(&format!("tune encoder.onnx {QUICK}")).expect(0).stdout.contains("ONNX Runtime on the CPU"));
    assert_eq!(results.len(), 6);
    assert_eq!(column(&results, "problem")[0], "gemm:24x1024x256,trans=NT,epilogue=bias");
}

#[test]
fn a_models_convolution_without_kernels_is_no_failure_unless_it_is_named() {
    let (user, transposed) = (user(), "conv:1x8x14x18,k=16,window=4,stride=2,pad=1,pass=data,epilogue=bias");
    let ran = user.run(&format!("tune unet.onnx --dim batch=1,height=30,width=38 {QUICK}")).expect(0);
    assert!(ran.stdout.contains("conv:1x3x30x38,k=8") && !ran.stdout.contains(transposed), "{}", ran.stdout);
    assert!(ran.stdout.contains("Not tuned: 1 row for which the device has no kernels; pointwise"), "{}", ran.stdout);
    user.run(&format!("tune {transposed} {QUICK}")).expect(1).says("no kernel computes this problem");
}

#[test]
fn a_trace_or_a_model_may_come_through_a_pipe_and_a_table_in_gzip() {
    let user = user();
    for name in ["trace.gz", "encoder.onnx"] {
        let piped = user.command("report - -o -").stdin(File::open(user.path(name)).unwrap()).output().unwrap();
        assert!(Ran::from(piped).expect(0).stdout.contains(r#""problem":"gemm:"#), "{name}");
    }
    user.write("space.csv", "size,time_ms\n8,2.5\n16,1.5\n");
    assert!(user.program("gzip").arg("space.csv").status().unwrap().success());
    assert_eq!(user.json("replay space.csv.gz")["best_ms"], 1.5);
}
