//! Where the tests' files are, and small traces and models made on the spot.

use std::io::Write;
use std::path::{Path, PathBuf};

use kernsmith_workload::table::{self, Form, Query};
use kernsmith_workload::{Error, Options, Profile};
use serde_json::{Value, json};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// A file of the corpus, or `None` if the test is to be skipped.
pub fn corpus(name: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("KERNSMITH_CORPUS");
    if folder.is_none() {
        // The test harness would hide what `eprintln!` prints.
        std::io::stderr().write_all(b"skipped: KERNSMITH_CORPUS is not set\n").unwrap();
    }
    Some(Path::new(&folder?).join(name))
}

pub fn read(path: &Path) -> Profile {
    kernsmith_workload::read(path, &Options::default()).unwrap()
}

pub fn read_bytes(bytes: impl AsRef<[u8]>) -> Result<Profile, Error> {
    kernsmith_workload::read_stream(bytes.as_ref(), &Options::default())
}

pub fn json_file(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

pub fn columns(names: &str) -> Query {
    Query { columns: names.split(',').map(|name| name.parse().unwrap()).collect(), ..Query::default() }
}

pub fn text(profile: &Profile, query: &Query, form: Form) -> String {
    let mut out = Vec::new();
    table::write_table(profile, query, form, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

/// The lines of the plain table, without its heading.
pub fn lines(profile: &Profile, names: &str) -> Vec<String> {
    text(profile, &columns(names), Form::Plain).lines().skip(1).map(str::to_owned).collect()
}

/// A trace of an H100, in which ops follow each other.
#[derive(Default)]
pub struct Trace {
    events: Vec<Value>,
}

impl Trace {
    /// Adds an op, and its kernels with their microseconds.
    pub fn op(mut self, name: &str, mut args: Value, kernels: &[(&str, u64)]) -> Self {
        let id = self.events.len() + 1;
        let start = 10_000 * id;
        args["External id"] = id.into();
        self.events.push(
            json!({"ph": "X", "cat": "cpu_op", "name": name, "pid": 1, "tid": 1, "ts": start, "dur": 99, "args": args}),
        );
        for (place, (name, time)) in kernels.iter().enumerate() {
            let args = json!({"External id": id, "device": 0, "stream": 7});
            let start = start + 1000 * place;
            self.events.push(json!({
                "ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, "ts": start, "dur": time, "args": args,
            }));
        }
        self
    }

    pub fn json(&self) -> String {
        // As in real traces, each event opens with its phase.
        let events: Vec<_> =
            self.events.iter().map(|event| format!("{{\"ph\":\"X\",{}", &event.to_string()[1..])).collect();
        let device = json!([{"id": 0, "name": "NVIDIA H100 80GB HBM3"}]);
        format!("{{\"deviceProperties\":{device},\"traceEvents\":[\n{}\n]}}", events.join(",\n"))
    }

    pub fn read(&self) -> Profile {
        read_bytes(self.json()).unwrap()
    }
}

/// An op's recorded arguments, written as `float[8,4]`, `float[8,4]/[1,8]` with strides, `=[1, 1]` for a value, or
/// nothing for `None`.
pub fn args(arguments: &[&str]) -> Value {
    let mut args = json!({"Input Dims": [], "Input type": [], "Input Strides": [], "Concrete Inputs": []});
    for argument in arguments {
        let value = argument.strip_prefix('=');
        let (kind, sizes) =
            argument.find('[').filter(|_| value.is_none()).map_or(("", "[]"), |at| argument.split_at(at));
        let (dims, strides) = sizes.split_once('/').unwrap_or((sizes, "[]"));
        let [dims, strides] = [dims, strides].map(|list| serde_json::from_str::<Value>(list).unwrap());
        let entries = [
            ("Input Dims", dims),
            ("Input Strides", strides),
            ("Input type", kind.into()),
            ("Concrete Inputs", value.unwrap_or("").into()),
        ];
        for (key, entry) in entries {
            args[key].as_array_mut().unwrap().push(entry);
        }
    }
    args
}

/// A protocol buffer.
#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    pub fn ints(self, field: u64, values: &[i64]) -> Self {
        values.iter().fold(self, |message, &value| message.varint(field << 3).varint(value as u64))
    }

    pub fn float(self, field: u64, value: f32) -> Self {
        Self([self.varint(field << 3 | 5).0, value.to_le_bytes().into()].concat())
    }

    pub fn each(self, field: u64, items: &[impl AsRef<[u8]>]) -> Self {
        items.iter().map(AsRef::as_ref).fold(self, |message, item| {
            Self([&message.varint(field << 3 | 2).varint(item.len() as u64).0, item].concat())
        })
    }

    pub fn with(self, field: u64, item: impl AsRef<[u8]>) -> Self {
        self.each(field, &[item])
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn message() -> Message {
    Message::default()
}

/// A trace's events at times of the test's choosing, in microseconds from an arbitrary start.
#[derive(Clone, Default)]
pub struct Events {
    pub list: Vec<Value>,
    /// Added to the numbers of the process and of its GPU's track.
    pub process: u64,
}

impl Events {
    pub const START: u64 = 1_700_000_000_000_000;

    pub fn range(mut self, category: &str, name: &str, [start, time]: [u64; 2], args: Value) -> Self {
        let on_host = args.get("stream").is_none();
        let (pid, tid) = if on_host { (self.process + 9, 9) } else { (self.process, 7) };
        let ts = Self::START + start;
        self.list.push(json!({"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": time, "args": args}));
        self
    }

    /// An op with one launch, whose number is its start.
    pub fn op(self, name: &str, arguments: &[&str], start: u64) -> Self {
        let launch = json!({"correlation": start + 1});
        self.range("cpu_op", name, [start, 8], args(arguments)).range(
            "cuda_runtime",
            "cudaLaunchKernel",
            [start + 1, 2],
            launch,
        )
    }

    /// The kernel of the op that began at `launched`.
    pub fn kernel(self, name: &str, launched: u64, times: [u64; 2]) -> Self {
        self.range("kernel", name, times, json!({"correlation": launched + 1, "device": 0, "stream": 7}))
    }

    /// A product of `rows`×128 by 128×256, whose kernel follows after 10 us.
    pub fn product(self, rows: u64, start: u64, time: u64) -> Self {
        let a = format!("c10::BFloat16[{rows},128]/[128,1]");
        self.op("aten::mm", &[&a, "c10::BFloat16[128,256]/[256,1]"], start).kernel("gemm", start, [start + 10, time])
    }

    pub fn json(&self) -> String {
        json!({"deviceProperties": [{"id": 0, "name": "NVIDIA H100 80GB HBM3"}], "traceEvents": self.list}).to_string()
    }

    pub fn read(&self) -> Profile {
        read_bytes(self.json()).unwrap()
    }
}
