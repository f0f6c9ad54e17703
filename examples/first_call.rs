//! Times a new process's first call beside a plan file as large as a GPU's level leaves.
//!
//!     cargo run --release --example first_call

use std::collections::BTreeMap;
use std::error::Error;
use std::process::Command;
use std::time::Instant;
use std::{env, fs, iter};

use kernsmith::{Layout, MatMut, MatRef, gemm};
use kernsmith_core::device::CudaSpec;
use kernsmith_core::plan::{DeviceKey, DevicePlan, Entry, PLAN_VARIABLE, Plan};
use kernsmith_core::{DType, Deflated, Device, DeviceId, Gemm, Hardware, Problem};
use kernsmith_dispatch::{Plans, Question};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const WINNERS: usize = 2560;
const BINARIES: usize = 6000;
const PROCESSES: usize = 41;
const SIZE: usize = 16;

/// No GPU is needed, since nothing is loaded into one.
fn gpu() -> Device {
    let spec = CudaSpec { capability: 90, multiprocessors: 132, shared_bytes: 227 << 10, l2_bytes: 50 << 20 };
    let [model, software, unique] = [(); 3].map(|()| "imagined".to_owned());
    let hardware = Hardware::Cuda(spec);
    Device { id: DeviceId::Cuda(0), model, threads: 0, software, unique, memory_bytes: 80 << 30, hardware }
}

fn product(k: usize) -> Problem {
    Gemm::new(SIZE, SIZE, k, DType::F32).into()
}

/// Many winners, which all have the first one's default. That first one is the only one that is called.
fn section(device: &Device, space: kernsmith_core::Space) -> DevicePlan {
    let entry = Entry {
        config: space.families[0].starts[0].clone(),
        family_version: space.families[0].version,
        software: device.software.clone(),
        time_us: 1.0,
        rivals: Vec::new(),
        scratch_bytes: 0,
        binaries: Vec::new(),
    };
    let entries = (SIZE..SIZE + WINNERS).map(|k| (product(k), entry.clone())).collect();
    DevicePlan { key: DeviceKey::of(device), limits: Default::default(), entries, predictor: Vec::new() }
}

fn plan() -> Result<Plan> {
    let (cpu, gpu, problem) = (&kernsmith_cpu::devices(None)?[0], &gpu(), &product(SIZE));
    // These bytes deflate to about 10 kB, as a kernel's do.
    let code = Deflated::of(&iter::repeat_with(|| fastrand::u8(..4)).take(34_000).collect::<Vec<_>>());
    let mut binaries: BTreeMap<_, _> = (0..BINARIES).map(|index| (format!("{index:032x}"), code.clone())).collect();
    let family = &kernsmith_gpu::cuda::space(problem, gpu).families[0];
    binaries.extend(family.rules.binaries(&family.starts[0]).into_iter().map(|key| (key, code.clone())));
    let devices =
        vec![section(cpu, kernsmith_cpu::space(problem, cpu)), section(gpu, kernsmith_gpu::cuda::space(problem, gpu))];
    Ok(Plan { devices, binaries, changes: Vec::new() })
}

/// The whole of a small product through the Rust API.
fn on_the_cpu() -> Result<()> {
    let (ones, mut result, layout) = ([1f32; SIZE * SIZE], [0f32; SIZE * SIZE], Layout::row_major(SIZE, SIZE));
    Ok(gemm(1.0, MatRef::new(&ones, layout)?, MatRef::new(&ones, layout)?, 0.0, MatMut::new(&mut result, layout)?)?)
}

/// All that comes before the driver loads the winner's code.
fn for_a_gpu() -> Result<()> {
    let (plans, problem, device) = (Plans::of_process(None).map_err(|it| it.text())?, &product(SIZE), &gpu());
    let family_version = &kernsmith_gpu::cuda::family_version;
    let question = Question { problem, device, host: None, family_version, rules: None };
    let chosen = plans.choose(&question, |config| kernsmith_gpu::plan(problem, config, &device.hardware));
    for source in chosen.map_err(|reason| reason.text())?.0.sources {
        plans.binary(&source.key(90)).ok_or("a binary is missing")?.inflate()?;
    }
    Ok(())
}

fn main() -> Result<()> {
    if let Some(device) = env::args().nth(1) {
        let start = Instant::now();
        if device == "cpu" {
            on_the_cpu()?
        } else {
            for_a_gpu()?
        }
        print!("{}", start.elapsed().as_micros());
        return Ok(());
    }
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, plan()?.to_bytes())?;
    println!("The plan has {:.1} MB.", file.as_file().metadata()?.len() as f64 / 1e6);
    for device in ["cpu", "gpu"] {
        let time_us = || -> Result<u64> {
            let output = Command::new(env::current_exe()?).arg(device).env(PLAN_VARIABLE, file.path()).output()?;
            match output.stderr.is_empty() {
                true => Ok(String::from_utf8(output.stdout)?.parse()?),
                false => Err(String::from_utf8(output.stderr)?.into()),
            }
        };
        let mut times = iter::repeat_with(time_us).take(PROCESSES).collect::<Result<Vec<_>>>()?;
        times.sort_unstable();
        println!("{device}: {} us at the median of {PROCESSES} processes, {} at least", times[PROCESSES / 2], times[0]);
    }
    Ok(())
}
