//! `kernsmith export`: a GPU kernel as source that builds without kernsmith.

use std::fs;
use std::path::{Path, PathBuf};

use kernsmith_core::{Config, DeviceId, Problem, Space, Value};
use kernsmith_engine::tuning::{Origin, backends, stored};
use kernsmith_files::{Destination, Kind};
use serde::Serialize;

use super::inputs::parse_fix;
use super::{Error, Globals, Status, output};

#[derive(clap::Args)]
pub struct Args {
    /// A problem such as gemm:128x768x3072, or a MIOpenGEMM geometry
    problem: String,
    /// The folder to write; it is made if need be
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// A `config` of `tune --json`, in place of the best known; keys left out take good values
    #[arg(long, value_name = "KEY=VALUE,...", value_delimiter = ',', value_parser = parse_fix)]
    config: Vec<(String, Value)>,
    /// Replaces files that the folder already has
    #[arg(long)]
    force: bool,
}

#[derive(Serialize)]
struct Exported {
    problem: Problem,
    device: DeviceId,
    config: Config,
    /// Null for a configuration that was given.
    origin: Option<Origin>,
    /// What the tuner measured.
    time_us: Option<f64>,
    files: Vec<String>,
    build: String,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    if args.output == Path::new("-") {
        return Err(Error::bad_input("--output needs a folder, not standard output"));
    }
    let problem: Problem =
        args.problem.parse().map_err(|error| Error::bad_input(format!("{}: {error}", args.problem)))?;
    let device = backends::device(globals.one_device()?, None)?;
    if device.id == DeviceId::Cpu {
        return Err(Error::bad_input(
            "CPU kernels are compiled into kernsmith and have no source to export: call them through the Rust API \
             (the `kernsmith` crate) or the drop-in library (`kernsmith run`). For a GPU's kernel, give --device \
             cuda:N or --device opencl:N",
        ));
    }
    output::say(format!("{} ({})", device.id, device.model));
    let canonical = problem.canonical(device.id.kind());
    let space = backends::space(&canonical, &device);
    let Some(default) = space.default_config().cloned() else {
        let why = problem.missing_type(&device.hardware).map(|why| format!(": {why}")).unwrap_or_default();
        return Err(Error::failed(format!("{} has no kernel for {problem}{why}", device.id)));
    };

    let plans = args.config.is_empty().then(|| stored::plans(globals.store.as_deref())).transpose()?;
    let tuned = plans.and_then(|plans| stored::winner(&plans, &canonical, &device, &space));
    let (config, origin, description) = match &tuned {
        Some((config, time_us)) => (config.clone(), Some(Origin::Tuned), format!("tuned, {}", output::time(*time_us))),
        None if args.config.is_empty() => {
            output::warn("this problem has not been tuned on this device, so the default configuration is exported");
            (default, Some(Origin::Default), "the default, not tuned".to_owned())
        }
        None => (given(&args.config, space)?, None, "given with --config".to_owned()),
    };
    let export = kernsmith_gpu::export(&problem, &device, &config, &description)
        .map_err(|failure| Error::failed(failure.detail))?;
    write(&args.output, &export.files, args.force)?;

    let files: Vec<_> = export.files.iter().map(|(name, _)| args.output.join(name).display().to_string()).collect();
    if globals.json {
        let time_us = tuned.map(|(_, time_us)| time_us);
        output::print_json(&Exported {
            problem,
            device: device.id,
            config,
            origin,
            time_us,
            files,
            build: export.build,
        })?;
    } else {
        files.iter().try_for_each(output::print_line)?;
        output::print_line(format!("\nIn that folder: {} && ./check", export.build))?;
    }
    Ok(Status::Done)
}

/// A whole configuration as it stands, or else the most promising one with these values.
fn given(values: &[(String, Value)], space: Space) -> Result<Config, Error> {
    let text: Vec<_> = values.iter().map(|(name, value)| format!("{name}={value}")).collect();
    if let Some(config) = text.join(",").parse().ok().filter(|config| space.contains(config)) {
        return Ok(config);
    }
    let fixed = values.iter().try_fold(space, |space, (name, value)| space.fixed(name, value));
    let fixed = fixed.map_err(|error| Error::bad_input(format!("--config: {error}")))?;
    fixed.default_config().cloned().ok_or_else(|| Error::bad_input("--config: no legal configuration has these values"))
}

/// Writes nothing if that would replace a file, which may hold the user's edits.
fn write(folder: &Path, files: &[(&str, String)], force: bool) -> Result<(), Error> {
    let unwritable = |path: &Path, error| format!("cannot write {}: {error}", path.display());
    fs::create_dir_all(folder).map_err(|error| Error::bad_input(unwritable(folder, error)))?;
    let mut claimed = Vec::new();
    for (name, text) in files {
        let path = folder.join(name);
        if path.is_file() && fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
            continue;
        }
        if path.exists() && !force {
            let advice = "name another folder, or replace it with --force";
            return Err(Error::bad_input(format!("{} exists; {advice}", path.display())));
        }
        let file = Destination::claim(&path, Kind::ANY).map_err(|error| Error::bad_input(unwritable(&path, error)))?;
        claimed.push((file, text));
    }
    claimed.iter().try_for_each(|(file, text)| {
        file.replace(text.as_bytes()).map_err(|error| Error::failed(unwritable(file.path(), error)))
    })
}
