//! What to tune, from problem strings and from files, which are recognised by their content.

mod file;
#[cfg(test)]
mod fuzz;
mod list;
mod table;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use kernsmith_core::{DeviceId, Problem, ProblemError};
use kernsmith_tune::learn::parse_problems;
use kernsmith_workload::{Content, Format, Profile, RowKind};
use serde::Serialize;

use crate::tuning::TuningError;
pub use file::{is_path, name_of, read_content, read_text};

const MAX_PROBLEMS: usize = 1_000_000;
/// A spreadsheet may pad a row with 16,384 empty cells.
const MAX_LINE_BYTES: usize = 64 << 10;
/// Far above the longest expression. Reading a problem takes time in the square of its length.
const MAX_PROBLEM_BYTES: usize = 4 << 10;

/// One problem of an input, as it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// The problem.
    pub problem: Problem,
    /// A label by which results are grouped.
    pub class: Option<String>,
    /// How often the workload calls it; for a trace or a model, in one step.
    pub calls: f64,
    /// The device on which a logged call ran.
    pub device: Option<DeviceId>,
    /// The threads that a logged call could use.
    pub threads: Option<usize>,
    /// The path or name of the library that took a logged call.
    pub library: Option<String>,
    /// How long all those calls took when they were logged or traced.
    pub time_us: Option<f64>,
}

impl From<Problem> for Row {
    fn from(problem: Problem) -> Self {
        Self { problem, class: None, calls: 1.0, device: None, threads: None, library: None, time_us: None }
    }
}

/// Work in an input that no kernel of ours can do.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Untuned {
    /// What it is.
    pub what: String,
    /// How often it is called.
    pub calls: f64,
    /// Its share of a trace's or a program's time, or of a model's FLOPs.
    pub share: Option<f64>,
}

/// A job file among the inputs.
#[derive(Clone, Debug, PartialEq)]
pub struct JobInput {
    /// The file.
    pub path: PathBuf,
    /// How many problems came before it.
    pub rows_before: usize,
}

/// Everything in a command's inputs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inputs {
    /// The problems, in input order.
    pub rows: Vec<Row>,
    /// The job files, which are not read here.
    pub jobs: Vec<JobInput>,
    /// What cannot be tuned.
    pub untuned: Vec<Untuned>,
    /// What was passed over, for the user to see.
    pub warnings: Vec<String>,
    /// Whether the calls are those of one step of a trace or a model.
    pub per_step: bool,
    /// Whether some are a model's, which no program is known to make.
    pub has_model: bool,
}

impl Inputs {
    /// Reads each argument: a problem, a MIOpenGEMM geometry, a file, or `-` for standard input.
    pub fn read(arguments: &[impl AsRef<Path>], dims: &[(String, u64)]) -> Result<Self, TuningError> {
        let mut inputs = Self::default();
        for path in arguments.iter().map(AsRef::as_ref) {
            if kernsmith_program::job::is_job(path) {
                inputs.jobs.push(JobInput { path: path.to_owned(), rows_before: inputs.rows.len() });
            } else if is_path(path) {
                let name = name_of(path);
                match read_content(&name, path, dims)? {
                    Content::Profile(profile) => inputs.add_profile(&profile),
                    Content::Text(text) => inputs.add_text(&name, &text)?,
                }
            } else {
                inputs.rows.extend(problem_argument(&path.to_string_lossy())?.into_iter().map(Row::from));
            }
            inputs.check_room(&name_of(path))?;
        }
        if !dims.is_empty() && !inputs.per_step {
            inputs.warnings.push("--dim binds nothing, since no input is a model".to_owned());
        }
        Ok(inputs)
    }

    /// Whether there is nothing to tune.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.jobs.is_empty()
    }

    /// Adds one step of a trace or a model.
    fn add_profile(&mut self, profile: &Profile) {
        let tuning = profile.tuning();
        let per_step = |calls: u64| calls as f64 / tuning.steps.max(1) as f64;
        self.per_step = true;
        self.warnings.extend(profile.warnings.iter().cloned());
        self.has_model |= matches!(profile.format, Format::Onnx | Format::Mace);
        // Such a program calls the BLAS that its PyTorch brings, so that is the one to beat.
        let is_on_cpu = profile.format == Format::PyTorch && profile.rows.iter().all(|row| row.kind == RowKind::Op);
        let library = is_on_cpu.then(kernsmith_cpu::pytorch).flatten().map(|it| it.path.to_string_lossy().into_owned());
        self.rows.extend(tuning.candidates.iter().map(|candidate| Row {
            calls: per_step(candidate.calls),
            device: is_on_cpu.then_some(DeviceId::Cpu),
            library: library.clone(),
            time_us: candidate.time_ns.map(|time_ns| per_step(time_ns) / 1e3),
            ..candidate.problem.clone().into()
        }));
        self.untuned.extend(tuning.untuned.iter().map(|untuned| Untuned {
            what: untuned.what.to_owned(),
            calls: per_step(untuned.calls),
            share: Some(untuned.share),
        }));
    }

    /// Adds a CSV, a call log or a list of problems, whose lines end in `\n`. `name` stands for it in messages.
    pub fn add_text(&mut self, name: &str, text: &str) -> Result<(), TuningError> {
        let before = self.rows.len() + self.untuned.len();
        if let Some(index) = text.lines().position(|line| line.len() > MAX_LINE_BYTES) {
            let what = format!("it is longer than the limit of {} KiB", MAX_LINE_BYTES >> 10);
            return Err(TuningError::at_line(name, index + 1, what));
        }
        match table::Header::find(text) {
            Some(header) => table::read(name, text, &header, self)?,
            None => list::read(name, text, self)
                .map_err(|error| table::Header::past_the_limit(name, text).unwrap_or(error))?,
        }
        if self.rows.len() + self.untuned.len() == before {
            return Err(TuningError::at(name, "it holds no problems"));
        }
        Ok(())
    }

    fn check_room(&self, name: &str) -> Result<(), TuningError> {
        if self.rows.len() > MAX_PROBLEMS {
            return Err(TuningError::at(name, format!("there are more than the limit of {MAX_PROBLEMS} problems")));
        }
        Ok(())
    }
}

/// The text of a problem, unless it is past the limit.
fn bounded(text: &str) -> Result<&str, ProblemError> {
    if text.len() > MAX_PROBLEM_BYTES {
        return Err(ProblemError::new("problem", text, format!("at most {MAX_PROBLEM_BYTES} bytes")));
    }
    Ok(text)
}

/// Reads an argument that names no file.
fn problem_argument(text: &str) -> Result<Vec<Problem>, TuningError> {
    // An expression may divide, and `C:` is a drive.
    let has_op = text.split_once(':').is_some_and(|(op, _)| op.len() > 1 && !op.contains(['/', '\\', '.']));
    let looks_like_path = !has_op && text.contains(['/', '\\', '.']);
    bounded(text).and_then(parse_problems).map_err(|error| match looks_like_path {
        true => TuningError::at(text, "there is no such file"),
        false if text.contains([':', '_']) => TuningError::at(text, error),
        false => TuningError::at(text, "there is no such file, and a problem is written like gemm:128x768x3072"),
    })
}
