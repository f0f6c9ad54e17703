//! What reports and the app show: inputs as documents, and their results.

pub mod archive;

mod secrets;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use kernsmith_report::{Demand, Document};
use kernsmith_workload::{Content, Peaks};

use crate::input::{self, Inputs, Row};
use crate::optimize::Optimized;
use crate::tuning::{Results, TuningError};

/// A document for each file among some arguments, and one for all the problems among them. `peaks` replace those
/// of a traced device.
pub fn read(
    arguments: &[PathBuf],
    dims: &[(String, u64)],
    peaks: Option<&Peaks>,
) -> Result<Vec<Document>, TuningError> {
    let (files, others): (Vec<_>, Vec<_>) = arguments.iter().partition(|argument| input::is_path(argument));
    let documents = files.into_iter().map(|file| read_argument(file, dims, peaks));
    let mut documents = documents.collect::<Result<Vec<_>, _>>()?;
    if !others.is_empty() {
        documents.push(Document::of_arguments(Inputs::read(&others, &[])?.rows.into_iter().map(demand)));
    }
    Ok(documents)
}

/// The documents of a run that has read these arguments as these rows.
pub fn of_run(arguments: &[PathBuf], dims: &[(String, u64)], rows: &[Row], results: &Results) -> Vec<Document> {
    // The run has emptied any pipe.
    let files = arguments.iter().filter(|input| input.is_file() || input.is_dir());
    // The run has read each of them, so one that fails here is of a kind that has no page, such as a job.
    let mut documents: Vec<_> = files.filter_map(|file| read_argument(file, dims, None).ok()).collect();
    let in_files: HashSet<_> = documents.iter().flat_map(Document::problems).map(|it| &it.problem).collect();
    let jobs = results.results.iter().map(|row| &row.problem).filter(|problem| problem.is_users_own());
    let others = rows.iter().filter(|row| !in_files.contains(&row.problem)).cloned();
    let others: Vec<_> = others.chain(jobs.cloned().map(Row::from)).map(demand).collect();
    if !others.is_empty() || documents.is_empty() {
        documents.push(Document::of_arguments(others));
    }
    documents
}

/// The document of what `optimize` found for a command, whose calls it tuned as these rows.
pub fn of_optimized(command: &[OsString], optimized: &Optimized, rows: &[Row]) -> Document {
    let command = secrets::hide(command.iter().map(|word| word.to_string_lossy().into_owned()));
    let rows = rows.iter().cloned().map(demand).collect();
    Document::of_optimized(&command, serde_json::json!(optimized), &optimized.sentences(), rows)
}

fn read_argument(path: &Path, dims: &[(String, u64)], peaks: Option<&Peaks>) -> Result<Document, TuningError> {
    Ok(read_file(&input::name_of(path), path, dims, peaks)?.at(path))
}

/// Reads a trace, a model or a list of problems. `name` stands for the file in the page and in messages.
pub fn read_file(
    name: &str,
    path: &Path,
    dims: &[(String, u64)],
    peaks: Option<&Peaks>,
) -> Result<Document, TuningError> {
    if kernsmith_program::job::is_job(path) {
        return Err(TuningError::at(name, "this is a job file, which only `kernsmith tune` and `kernsmith bench` run"));
    }
    let title = Path::new(name).file_name().map_or(name.into(), |title| title.to_string_lossy()).into_owned();
    match input::read_content(name, path, dims)? {
        Content::Profile(mut profile) => {
            profile.peaks = peaks.cloned().or(profile.peaks);
            Ok(Document::of_profile(title, &profile))
        }
        Content::Text(text) => read_list(&title, &text),
    }
}

/// Reads a CSV, a call log or a list. Only problems, classes and calls are taken, never the libraries that it names.
pub fn read_list(name: &str, text: &str) -> Result<Document, TuningError> {
    let mut inputs = Inputs::default();
    inputs.add_text(name, text)?;
    let untuned = inputs.untuned.iter().map(|it| format!("not tunable: {} ({} calls)", it.what, it.calls));
    let warnings = inputs.warnings.into_iter().chain(untuned).collect();
    Ok(Document::of_list(name.to_owned(), inputs.rows.into_iter().map(demand), warnings))
}

fn demand(row: Row) -> Demand {
    Demand::listed(row.problem, row.class, row.calls)
}
