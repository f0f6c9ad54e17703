//! Grouping, sorting, filters, the forms of output, and differences.

use kernsmith_workload::table::{self, Column, Filter, Form, Query, TableError};
use kernsmith_workload::{By, Diff, Profile};
use serde_json::{Value, json};

use crate::inputs::{Trace, args, columns, fixture, read, text};

fn step(product_us: u64, rows: u64) -> Profile {
    let product = args(&["float[8,16]/[16,1]", "float[16,4]/[4,1]"]);
    Trace::default()
        .op("aten::relu", args(&[&format!("float[{rows},4]")]), &[("small", 2)])
        .op("aten::mm", product.clone(), &[("sgemm", product_us), ("splitKreduce", 1)])
        .op("aten::mm", product, &[("sgemm", product_us)])
        .op("vendor::mystery", json!({}), &[("large", 40)])
        .read()
}

fn json_of(profile: &Profile, query: &Query) -> (String, Value) {
    let mut out = Vec::new();
    table::write_json(profile, query, &mut out).unwrap();
    (String::from_utf8(out.clone()).unwrap(), serde_json::from_slice(&out).unwrap())
}

#[test]
fn every_column_parses_back_from_its_name_and_heading() {
    for column in Column::all() {
        assert_eq!((column.name().parse(), column.header().parse()), (Ok(column), Ok(column)));
    }
}

#[test]
fn groups_count_calls_and_come_longest_first() {
    let profile = step(10, 8);
    let query = Query { by: Some(By::Op), ..columns("op,calls,rows,sil,flops") };
    let expected =
        "Op Calls Rows Sil(ns) FLOPs\nvendor::mystery 1 1 40000 0\naten::mm 2 3 21000 2048\naten::relu 1 1 2000 32\n";
    assert_eq!(text(&profile, &query, Form::Plain), expected);
    let unfit = Query { by: Some(By::Op), ..columns("grid") };
    assert!(matches!(
        table::write_table(&profile, &unfit, Form::Plain, &mut Vec::new()),
        Err(TableError::NotSummable("grid"))
    ));
}

#[test]
fn rows_keep_their_index_through_sorting_and_filters() {
    let indices = |query: Query| {
        text(&step(10, 8), &Query { columns: vec![Column::Idx], ..query }, Form::Plain).replace('\n', " ")
    };
    assert_eq!(indices(Query { top: Some(2), ..Query::default() }), "Idx 5 2 ");
    assert_eq!(indices(Query { sort: Some(Column::Flops), ..Query::default() }), "Idx 2 4 1 3 5 ");
    assert_eq!(indices(Query { sort: Some(Column::Kernel), ..Query::default() }), "Idx 5 2 4 1 3 ");
    let filter = Filter { matches: vec![(Column::Op, vec!["MM".into(), "relu".into()])], min_time_ns: Some(2000) };
    assert_eq!(indices(Query { filter, ..Query::default() }), "Idx 1 2 4 ");
}

#[test]
fn json_has_the_fixed_keys_and_null_for_what_is_unknown() {
    let (_, trace) = json_of(&step(10, 8), &Query::default());
    let totals = json!({
        "kernels": 5, "kernel_time_ns": 63000, "time_ns": 63000, "matmul_flops": 2048, "conv_flops": 0,
        "attention_flops": 0, "flops": 2080, "bytes": 2048, "known_share": 23.0 / 63.0,
    });
    assert_eq!((&trace["version"], &trace["totals"]), (&json!(1), &totals));
    assert_eq!((&trace["rows"][1]["problem"], &trace["rows"][4]["flops"]), (&json!("gemm:8x4x16"), &Value::Null));
    let (_, model) = json_of(&read(&fixture("unet-11.onnx")), &Query::default());
    assert!(model["totals"]["nodes"].is_u64() && model["totals"].get("kernels").is_none());
}

#[test]
fn a_terminal_gets_units_and_never_a_line_too_long() {
    let profile = step(10, 8);
    let expected = "\
Op               Calls     Time  Share   FLOPs    Bytes  FLOP/s  Bytes/s  Bound     Above
vendor::mystery      1  40.0 us  63.5%       ?        ?       -        -  -             -
aten::mm             2  21.0 us  33.3%  2.05 k  1.79 kB  97.5 M  85.3 MB  memory  21.0 us
aten::relu           1  2.00 us   3.2%      32    256 B  16.0 M   128 MB  memory  2.00 us
";
    assert_eq!(text(&profile, &Query { by: Some(By::Op), ..Query::default() }, Form::Fitted(100)), expected);
    for width in 5..130 {
        let table = text(&read(&fixture("pyprof/net.dict")), &Query::default(), Form::Fitted(width));
        assert!(table.lines().all(|line| line.chars().count() <= width), "{table}");
    }
}

#[test]
fn names_cannot_command_a_terminal_or_a_spreadsheet() {
    let profile =
        Trace::default().op("=SUM(\"A1\")", json!({}), &[("\u{1b}[2J\u{9b}\u{202e}\n", 1), (" @cmd", 1)]).read();
    let (mut summary, mut diff) = (Vec::new(), Vec::new());
    table::write_summary(&profile, &Query::default(), &mut summary).unwrap();
    table::write_diff(&Diff::between(&profile, &step(1, 1), By::Kernel), Form::Plain, &mut diff).unwrap();
    let tables = [Form::Plain, Form::Csv, Form::Fixed(200), Form::Fitted(200)]
        .map(|form| text(&profile, &Query::default(), form));
    let (json, parsed) = json_of(&profile, &Query::default());
    for output in tables.into_iter().chain([json]).chain([summary, diff].map(|bytes| String::from_utf8(bytes).unwrap()))
    {
        assert!(!output.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{output:?}");
    }
    assert_eq!(parsed["rows"][0]["long_name"], "\u{1b}[2J\u{9b}\u{202e}\n");
    assert_eq!(
        text(&profile, &columns("op,longname,layer"), Form::Csv).lines().last(),
        Some(r#""'=SUM(""A1"")","' @cmd","-""#)
    );
}

#[test]
fn a_diff_has_what_changed_by_op_and_shape() {
    let mut out = Vec::new();
    table::write_diff(&Diff::between(&step(10, 8), &step(4, 9), By::Shape), Form::Plain, &mut out).unwrap();
    let expected = "\
Change Name Params CallsA CallsB Before(ns) After(ns) Delta(ns)
faster aten::mm M=4,N=8,K=16,fp32, 2 2 21000 9000 -12000
gone aten::relu [8,4]fp32 1 0 2000 - -2000
new aten::relu [9,4]fp32 0 1 - 2000 2000

In one step, with 1 group the same in both:
Time     63.0 us -> 51.0 us (-19.0%)
Kernels  5 -> 5 (+0.0%)
FLOPs    2.08 k -> 2.08 k (+0.2%)
Bytes    2.05 kB -> 2.08 kB (+1.6%)
";
    assert_eq!(String::from_utf8(out).unwrap(), expected);
    assert!(Diff::between(&step(10, 8), &step(10, 8), By::Shape).rows.is_empty());

    let two_steps = Profile { steps: 2, ..step(10, 8) };
    assert_eq!(Diff::between(&step(10, 8), &two_steps, By::Op).rows[0].delta_time_ns, Some(-20_000.0));
}
