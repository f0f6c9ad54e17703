//! PyProf's input, against PyProf's output.

use kernsmith_workload::table::{self, Column, Form, Query, TableError};

use crate::inputs::{columns, fixture, lines, read, read_bytes, text};

fn printed_by_pyprof(name: &str) -> String {
    std::fs::read_to_string(fixture("pyprof").join(name)).unwrap()
}

#[test]
fn all_three_forms_match_byte_for_byte_but_for_its_bugs() {
    let profile = read(&fixture("pyprof/net.dict"));
    assert_eq!(text(&profile, &Query::default(), Form::Plain), printed_by_pyprof("default.txt"));
    let some = columns("idx,layer,trace,op,kernel,params,sil,flops");
    assert_eq!(text(&profile, &some, Form::Fixed(150)), printed_by_pyprof("width-150.txt"));
    let corrected = printed_by_pyprof("all-columns.csv").replace(".0\"", "\"").replace("2374144", "4486144");
    assert_eq!(
        text(&profile, &Query { columns: Column::all().take(20).collect(), ..Query::default() }, Form::Csv),
        corrected
    );

    let narrow = table::write_table(&profile, &some, Form::Fixed(78), &mut Vec::new());
    assert!(matches!(narrow, Err(TableError::TooNarrow(79))));
}

fn tensor(shape: &str, dtype: &str) -> String {
    format!("{{'name': '', 'type': 'tensor', 'shape': ({shape},), 'dtype': '{dtype}'}}")
}

/// The lines of one call's kernels.
fn call(module: &str, op: &str, args: &[String], kernels: &[&str]) -> String {
    let marker = format!("{{'mod': '{module}', 'op': '{op}', 'args': [{}]}}", args.join(", "));
    let line = |(sub, name)| {
        format!(
            "{{'kShortName': '{name}', 'kDuration': 10, 'marker': [\"{marker}\"], 'subSeqId': {sub}, \
             'op': ['{op}'], 'seqId': [1]}}\n"
        )
    };
    kernels.iter().enumerate().map(line).collect()
}

/// A module, an op, its arguments, its kernels, and the line expected for each kernel.
type Case<'a> = (&'a str, &'a str, &'a [String], &'a [&'a str], &'a [&'a str]);

#[test]
fn its_op_families_have_its_formulas_charged_once() {
    let (x, ids) = (tensor("8, 4", "float16"), tensor("5", "int64"));
    let named = |name: &str, value: &str| format!("{{'name': '{name}', 'type': 'int', 'value': {value}}}");
    let convolution =
        [tensor("2, 4, 10", "bfloat16"), tensor("6, 2, 3", "bfloat16"), named("groups", "2"), named("stride", "2")];
    let cases: [Case<'_>; 13] = [
        (
            "torch",
            "matmul",
            &[tensor("3, 8, 4", "float32"), tensor("3, 4, 2", "float32")],
            &["elementwise_kernel", "nvjet_a"],
            &["A=(3,8,4),B=(3,4,2),fp32, 0 0", "A=(3,8,4),B=(3,4,2),fp32, 384 672"],
        ),
        (
            "F",
            "conv1d",
            &convolution,
            &["convolve", "convolve"],
            &["N=2,C=4,H=1,W=10,K=6,P=1,Q=4,R=1,S=3,ph=0,pw=0,U=1,V=2,dh=1,dw=1,g=2,bf16, 288 164"; 2],
        ),
        (
            "F",
            "batch_norm",
            std::slice::from_ref(&x),
            &["statistics", "transform"],
            &["[8,4]fp16 256 256", "[8,4]fp16 0 0"],
        ),
        ("F", "embedding", &[ids, x.clone()], &["k"], &["[5]int64;[8,4]fp16 0 120"]),
        ("F", "log_softmax", std::slice::from_ref(&x), &["k"], &["[8,4]fp16 672 192"]),
        ("F", "dropout", std::slice::from_ref(&x), &["k"], &["[8,4]fp16 160 128"]),
        ("F", "mse_loss", &[x.clone(), x.clone()], &["k"], &["T=(8,4),fp16, 129 128"]),
        ("torch", "mean", std::slice::from_ref(&x), &["k"], &["[8,4]fp16 33 66"]),
        ("torch", "cat", &[x.clone(), x.clone()], &["k"], &["[8,4]fp16;[8,4]fp16 0 256"]),
        ("torch", "randperm", &[named("", "10")], &["k"], &["[10]int64 30 80"]),
        ("Tensor", "float", std::slice::from_ref(&x), &["k"], &["[8,4]fp16 0 192"]),
        ("fused_adam_cuda", "adam", &[tensor("32", "float32"), tensor("32", "float16")], &["k"], &["[32]fp32 0 896"]),
        (
            "GRUCell",
            "forward",
            &[x.clone(), tensor("8, 6", "float16")],
            &["gemm", "gemm", "gru_cell_forward"],
            &["M=18,N=8,K=4,fp16, 1152 496", "M=18,N=8,K=6,fp16, 1728 600", "M=18,N=8,K=6,fp16, 0 0"],
        ),
    ];
    for (module, op, args, kernels, expected) in cases {
        assert_eq!(
            lines(&read_bytes(call(module, op, args, kernels)).unwrap(), "params,flops,bytes"),
            expected,
            "{op}"
        );
    }
}

#[test]
fn code_in_a_line_is_dropped_and_counted() {
    let good = call("torch", "relu", &[tensor("8", "float32")], &["k"]);
    let code = "{'kShortName': __import__('os').getcwd(), 'kDuration': 1}\n";
    let profile = read_bytes(format!("{good}{code}Uncaught error in SQLite access\n\n{good}")).unwrap();
    assert_eq!(profile.rows.len(), 2);
    assert_eq!(profile.warnings, ["dropped 2 lines that could not be read as a kernel's record, the first at line 2"]);
}

#[test]
fn lines_as_windows_saves_them_read_the_same() {
    let clean = printed_by_pyprof("net.dict");
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let expected = lines(&read_bytes(&clean).unwrap(), "op,params,flops");
    for bytes in [windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()] {
        assert_eq!(lines(&read_bytes(bytes).unwrap(), "op,params,flops"), expected);
    }
}
