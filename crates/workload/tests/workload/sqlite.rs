//! Databases built from the schemas of nvprof and Nsight Systems.

use kernsmith_workload::{Error, Format};
use tempfile::NamedTempFile;

use crate::inputs::{corpus, lines, read, read_bytes};

fn database(sql: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    rusqlite::Connection::open(file.path()).unwrap().execute_batch(sql).unwrap();
    file
}

#[test]
fn nvprof_with_pyprofs_markers() {
    let file = database(include_str!("../fixtures/nvprof.sql"));
    let profile = read(file.path());
    assert_eq!(kernsmith_workload::recognise(file.path()), Some(Format::Nvprof));
    assert_eq!(profile.peaks.as_ref().unwrap().name, "V100");
    assert_eq!(
        lines(&profile, "seq,tid,layer,trace,dir,sub,op,params,tc,flops,bytes"),
        [
            "8 41 head train.py:40,net.py:30 fprop 0 linear M=1000,N=64,K=2048,fp16, 1 262144000 4486144",
            "8 41 head train.py:40,net.py:30 fprop 1 bias M=1000,N=64,fp16, - 64000 256000",
            "8 42 head train.py:40,net.py:30 bprop 0 linear M=2048,N=64,K=1000,fp16, 1 262144000 4486144",
            "8 42 head train.py:40,net.py:30 bprop 1 linear M=2048,N=1000,K=64,fp16, - 0 0",
            "8 42 head train.py:40,net.py:30 bprop 2 linear M=2048,N=1000,K=64,fp16, 1 262144000 4486144",
            "- 41 - - fprop 0  [4096]uint8 - 0 4096",
        ]
    );
    let problems = ["gemm:64x1000x2048,dtype=f16,trans=NT", "-", "gemm:64x2048x1000,dtype=f16"];
    assert_eq!(lines(&profile, "problem")[..3], problems);
    assert_eq!((&*profile.rows[1].name, profile.rows[1].grid), ("elementwise_kernel", Some([3, 2, 1])));
}

#[test]
fn nsight_with_emit_nvtx_keeps_processes_apart_also_from_a_pipe() {
    let file = database(include_str!("../fixtures/nsight.sql"));
    let profile = read_bytes(std::fs::read(file.path()).unwrap()).unwrap();
    assert_eq!(
        lines(&profile, "layer,dir,op,forward,flops,problem"),
        [
            "encoder fprop aten::mm - 49152 gemm:16x48x32,dtype=bf16,trans=NT",
            "encoder bprop aten::mm aten::mm 49152 gemm:16x32x48,dtype=bf16,trans=NT",
            "- fprop aten::bmm - 768 gemm:4x6x8,trans=TN,batch=2",
        ]
    );
    let activity = profile.summary().activity.unwrap();
    assert_eq!((activity.devices, activity.busy_ns, activity.idle_ns), (2, 3500, 2000));
}

#[test]
fn a_graph_that_nsight_traced_whole_keeps_its_time() {
    let graphs =
        "CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE (start, end, deviceId, streamId, correlationId, globalPid);
                  INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (6000, 16000, 0, 7, 3, 5 << 24);";
    let profile = read(database(&[include_str!("../fixtures/nsight.sql"), graphs].concat()).path());
    assert_eq!(lines(&profile, "kernel,sil")[2], "CUDA_graph 10000");
    assert!(profile.warnings.concat().contains("has no op, as in a replayed CUDA"), "{:?}", profile.warnings);
}

#[test]
fn a_missing_column_is_done_without_or_named() {
    let without = |columns: &[&str]| {
        let drop = |column| format!("ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL DROP COLUMN {column};");
        let sql: String =
            [include_str!("../fixtures/nsight.sql").to_owned()].into_iter().chain(columns.iter().map(drop)).collect();
        read_bytes(std::fs::read(database(&sql).path()).unwrap())
    };
    assert_eq!(
        lines(&without(&["globalPid", "gridX"]).unwrap(), "op,flops"),
        lines(&without(&[]).unwrap(), "op,flops")
    );
    let error = without(&["start"]).unwrap_err().to_string();
    assert!(error.ends_with("CUPTI_ACTIVITY_KIND_KERNEL: it has no column `start`"), "{error}");

    // Memsets alone would pass for the program.
    let sql = include_str!("../fixtures/nsight.sql").to_owned()
        + "CREATE TABLE CUPTI_ACTIVITY_KIND_MEMSET AS SELECT *, 8 AS bytes FROM CUPTI_ACTIVITY_KIND_KERNEL;
           ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL DROP COLUMN start;";
    assert_eq!(read_bytes(std::fs::read(database(&sql).path()).unwrap()).unwrap_err().to_string(), error);
}

#[test]
fn the_time_between_two_captures_is_not_idle() {
    let restart = "ALTER TABLE CUPTI_ACTIVITY_KIND_RUNTIME ADD COLUMN nameId;
                   INSERT INTO StringIds VALUES (4, 'cudaProfilerStart_v4000');
                   INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (3500, 3510, (5 << 24) + 5, 9, 4);";
    let profile = read(database(&[include_str!("../fixtures/nsight.sql"), restart].concat()).path());
    assert_eq!(profile.summary().activity.unwrap().idle_ns, 0);
}

#[test]
fn another_database_is_refused() {
    let file = database("CREATE TABLE results (id INT)");
    assert_eq!(kernsmith_workload::recognise(file.path()), None);
    assert!(matches!(read_bytes(std::fs::read(file.path()).unwrap()), Err(Error::OtherKind(_))));
}

#[test]
fn a_truncated_export_gives_what_is_left() {
    let Some(path) = corpus("traces/public/nsys_2gpu_seq.sqlite") else { return };
    let bytes = std::fs::read(path).unwrap();
    let profile = read_bytes(&bytes[..bytes.len() * 4 / 5]).unwrap();
    assert!(profile.totals().kernels > Some(0));
    assert!(profile.warnings.iter().any(|warning| warning.contains("dropped the rest")), "{:?}", profile.warnings);
}
