//! Every reader of users' files, on damaged copies of valid samples: each gives a result or an error, and never panics.
//!
//! The rounds are seeded. `KERNSMITH_FUZZ_EFFORT=100` runs a hundred times as many, and `KERNSMITH_FUZZ_MODELS` names a
//! folder of further models to start from.

mod mutate;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::{env, fs, io};

use fastrand::Rng;
use kernsmith_core::{DeviceKind, Problem};
use kernsmith_program::job::Job;
use kernsmith_program::similarity::{Metric, Ruler};
use kernsmith_program::source;
use kernsmith_report::{Document, Report};
use kernsmith_tune::search::{Recording, Runs, Strategy};
use kernsmith_workload::table::{self, Column, Form, Query};
use kernsmith_workload::{By, Content, Diff};

use super::{Inputs, read_content, read_text};

struct Campaign<'a> {
    /// The name of the damaged file.
    name: &'a str,
    samples: Vec<Vec<u8>>,
    /// The sound files in its folder.
    beside: &'a [(&'a str, &'a [u8])],
    mutate: fn(&[u8], &mut Rng) -> Vec<u8>,
    rounds: usize,
}

impl<'a> Campaign<'a> {
    fn of_text(name: &'a str, samples: &[&str], rounds: usize) -> Self {
        let samples = samples.iter().map(|sample| sample.as_bytes().to_vec()).collect();
        Self { name, samples, beside: &[], mutate: mutate::text, rounds }
    }

    /// `read` gives `None` for a file that it refuses. Each file that makes it panic is kept, and named.
    fn run(&self, read: impl Fn(&Path) -> Option<()>) {
        let folder = tempfile::tempdir().unwrap();
        self.beside.iter().for_each(|(name, content)| fs::write(folder.path().join(name), content).unwrap());
        let path = folder.path().join(self.name);
        let effort = env::var("KERNSMITH_FUZZ_EFFORT").map_or(1, |effort| effort.parse().unwrap());
        let (rounds, mut readable, mut faults) = (self.rounds * effort, 0, Vec::new());
        for round in 0..rounds {
            let sample = &self.samples[round % self.samples.len()];
            fs::write(&path, (self.mutate)(sample, &mut Rng::with_seed(round as u64))).unwrap();
            match catch_unwind(AssertUnwindSafe(|| read(&path))) {
                Ok(result) => readable += usize::from(result.is_some()),
                Err(_) => {
                    faults.push(round);
                    fs::rename(&path, folder.path().join(format!("{round}-{}", self.name))).unwrap();
                }
            }
        }
        assert!(faults.is_empty(), "rounds {faults:?} panicked; their files are in {}", folder.keep().display());
        assert!(readable > rounds / 50, "only {readable} of {rounds} were read, so little has been tried");
    }
}

fn project_file(path: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)).unwrap()
}

fn workload_fixture(name: &str) -> Vec<u8> {
    project_file(&format!("crates/workload/tests/fixtures/{name}"))
}

#[test]
fn tables_lists_and_expressions() {
    let samples = [
        "class,dtype,trans_b,m,n,k,lda\nwide,f16,T,8,4096,768,800\ndeep,f32,N,16,16,50000,\n",
        "problem;calls;device;threads;unsupported\n\"gemv:8x9,incx=-2\";4;cuda:0;2;\nsgemm;7;cpu;1;complex\n",
        "op,m,n,k,expr\ndot,1,5,1,\nexpr,3,4,,\"y=max(x,axis=0)\"\n",
        "gemm:8x9x10,batch=2,lda=16,stride_c=99\ntC1_tA0_tB0_colMaj0_m4_n5_k6_lda6_ldb5_ldc5_ws0_f32\n",
        "gemm:1..64x8x8,batch=1..4 # ranges\nger:3x4,order=col,lda=7,incy=-3,align=4\n",
        "expr:8x9,y=where(x>0,a*x**2,exp(-w)/1.5e3)+max(x,z),w=row,z=col,dtype=f64",
        "expr:100,s=argmax(abs(x-y)^3)",
    ];
    Campaign::of_text("problems", &samples, 3000).run(|path| {
        for row in Inputs::read(&[path], &[]).ok()?.rows {
            for problem in [row.problem.canonical(DeviceKind::Cuda), row.problem] {
                assert_eq!(problem.to_string().parse::<Problem>().as_ref(), Ok(&problem));
                assert!([problem.flops(), problem.bytes(), problem.footprint()].iter().all(|size| *size >= 0.0));
            }
        }
        Some(())
    });
}

/// Reads a trace or a model, and shows it in every way.
fn show_profile(path: &Path) -> Option<()> {
    let Content::Profile(mut profile) = read_content("file", path, &[("batch".into(), 2)]).ok()? else { return None };
    profile.peaks = "H100".parse().ok();
    let all = Query { columns: Column::all().collect(), ..Query::default() };
    table::write_table(&profile, &all, Form::Fitted(100), &mut io::sink()).unwrap();
    table::write_json(&profile, &Query { by: Some(By::Shape), ..Query::default() }, &mut io::sink()).unwrap();
    table::write_summary(&profile, &Query::default(), &mut io::sink()).unwrap();
    table::write_diff(&Diff::between(&profile, &profile, By::Op), Form::Csv, &mut io::sink()).unwrap();
    let documents = [Document::of_profile(String::new(), &profile)];
    for problem in documents[0].problems().map(|demand| &demand.problem) {
        assert_eq!(problem.to_string().parse::<Problem>().as_ref(), Ok(problem));
    }
    serde_json::to_writer(io::sink(), &Report { documents: &documents, results: &[] }).unwrap();
    Some(())
}

#[test]
fn traces() {
    // Runs of events from all through a real trace, each short enough for every event to be hit.
    let windows = |name: &str| {
        let text = kernsmith_workload::read_text(workload_fixture(name).as_slice()).unwrap();
        let trace: serde_json::Value = serde_json::from_str(&text).unwrap();
        let events = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "cpu_op");
        let events: Vec<_> = events.collect();
        events.chunks(12).map(|run| serde_json::to_vec(run).unwrap()).collect::<Vec<_>>()
    };
    let whole = [include_bytes!("gpu-trace.json").to_vec(), workload_fixture("pyprof/net.dict")];
    Campaign { samples: whole.into(), ..Campaign::of_text("trace", &[], 200) }.run(show_profile);
    let samples = [windows("decoder-cpu.json.gz"), windows("unet-cpu.json.gz")].concat();
    Campaign { samples, ..Campaign::of_text("trace", &[], 400) }.run(show_profile);
}

#[test]
fn profilers_databases() {
    let database = |script: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let script = String::from_utf8(workload_fixture(script)).unwrap();
        rusqlite::Connection::open(&file).unwrap().execute_batch(&format!("BEGIN; {script} COMMIT;")).unwrap();
        fs::read(file).unwrap()
    };
    let samples = ["nsight.sql", "nvprof.sql"].map(database).into();
    Campaign { name: "trace.db", samples, beside: &[], mutate: mutate::bytes, rounds: 200 }.run(show_profile);
}

#[test]
fn models() {
    let mut samples = ["unet-11.onnx", "decoder-14.onnx", "decoder-23.onnx"].map(workload_fixture).to_vec();
    let corpus = env::var_os("KERNSMITH_CORPUS").map(|folder| Path::new(&folder).join("models/mace-asr-tiny.pb"));
    let further = env::var_os("KERNSMITH_FUZZ_MODELS").into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let paths = corpus.into_iter().chain(further.map(|entry| entry.unwrap().path()));
    samples.extend(paths.map(|path| fs::read(path).unwrap()));
    Campaign { name: "model", samples, beside: &[], mutate: mutate::protobuf, rounds: 120 }.run(show_profile);
}

#[test]
fn recorded_spaces() {
    let samples = [
        "size,order,scale,time_ms\n8,rows,0.5,2.5\n16,rows,1,\n16,columns,0.5,1.5\n32,rows,2,0.25\n",
        r#"{"tune_params_keys": ["a"], "cache": {"1": {"a": 1, "time": 3.5, "b": NaN}, "2": {"a": 2, "time": 1}}}"#,
    ];
    Campaign::of_text("space", &samples, 1000).run(|path| {
        let recording = Recording::parse(&read_text(path).ok()?).ok()?;
        let runs = Runs { strategy: Strategy::Model, evaluations: 4, seed: 0, runs: 1, batch: 1 };
        let fraction = recording.replay(runs).fraction_of_optimum;
        assert!((0.0..=1.0).contains(&fraction));
        Some(())
    });
}

#[test]
fn ir_and_stored_features() {
    let ir = |name| project_file(&format!("crates/program/tests/program/fixtures/{name}.ll"));
    let entry = r#"{"features": {"program_static_milepost_features": {"f": {"1": 3, "24": "20", "25": 4.5}}}}"#;
    let mut campaign = Campaign::of_text("program", &["ft1=9, ft2=4,\nft24=30, ft25=4.5", entry], 1500);
    campaign.samples.extend(["edges", "opaque", "typed"].map(ir));
    campaign.run(|path| {
        let options = source::Options::default();
        let functions = source::units(path, &options).ok()?.first()?.functions(&options).ok()?;
        let ranked = Ruler::new(Metric::Standardised, &functions).rank(functions.first()?, &functions);
        assert!(ranked.iter().all(|(_, distance)| distance.value >= 0.0));
        Some(())
    });
}

#[test]
fn compilation_databases() {
    let sample = r#"[{"directory": ".", "file": "a.c", "command": "cc -I 'x y' -DN=1 -Xclang -v -c a.c"},
        {"directory": "/b", "file": "b.cu", "arguments": ["nvcc", "-include", "b.h", "-std=c++17"]}]"#;
    let campaign = Campaign::of_text("compile_commands.json", &[sample], 500);
    campaign.run(|path| source::units(path, &source::Options::default()).ok().map(drop));
}

/// These name no compiler, so loading them runs no command.
const JOBS: [&str; 2] = [include_str!("kernel.toml"), include_str!("program.toml")];
const ARRAY: &[u8] =
    b"\x93NUMPY\x01\x00\x3a\x00{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3)}\n123456789012";

fn load_job(path: &Path) -> Option<()> {
    let job = Job::load(&path.with_file_name("job.toml")).ok()?;
    assert!(job.space().default_config().is_some_and(|config| job.space().contains(config)));
    assert_eq!(job.problem().to_string().parse(), Ok(job.problem()));
    Some(())
}

#[test]
fn job_files() {
    Campaign { beside: &[("k.cu", b""), ("x.npy", ARRAY)], ..Campaign::of_text("job.toml", &JOBS, 1000) }.run(load_job);
}

#[test]
fn arrays() {
    let beside: &[(&str, &[u8])] = &[("k.cu", b""), ("job.toml", JOBS[0].as_bytes())];
    // The header's length is kept true, or nearly every change would stop there.
    let reworded = |sample: &[u8], rng: &mut Rng| {
        let header = mutate::text(&sample[10..68], rng);
        [&sample[..8], &(header.len() as u16).to_le_bytes(), &header, &sample[68..]].concat()
    };
    for mutate in [mutate::bytes, reworded] {
        Campaign { name: "x.npy", samples: vec![ARRAY.into()], beside, mutate, rounds: 300 }.run(load_job);
    }
}
