//! `kernsmith report`, and the report of `kernsmith tune --report`.

mod page_file;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use kernsmith_engine::report::{self, archive::Archive};
use kernsmith_engine::tuning::Results;
use kernsmith_report::{Document, Report, Tuned};
use kernsmith_workload::Peaks;
use serde_json::json;

use super::inputs::Dims;
use super::{Error, Globals, Status, output};
use page_file::PageFile;

#[derive(clap::Args)]
pub struct Args {
    /// A problem such as gemm:128x768x3072, or a file: CSV, call log, list, trace or model
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// The page to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
    /// The roofline's ceilings: a GPU such as H100, or TFLOP/s and GB/s such as 0.19,40 [default: the traced GPU's]
    #[arg(long, value_name = "DEVICE")]
    peaks: Option<Peaks>,
    #[command(flatten)]
    dims: Dims,
}

pub fn run(args: &Args, globals: &Globals) -> Result<Status, Error> {
    let page = PageFile::claim(&args.output)?;
    let documents = report::read(&args.inputs, &args.dims.dim, args.peaks.as_ref())?;
    documents.iter().flat_map(Document::warnings).for_each(output::warn);

    let problems: Vec<_> = documents.iter().flat_map(Document::listed_problems).cloned().collect();
    let archive = Archive::open(globals.store.as_deref())?;
    let results = archive.results_of(&problems, globals.one_device()?)?;
    let bytes = page.write(&Report { documents: &documents, results: &results }.to_html())?;
    if globals.json && args.output != Path::new("-") {
        let file = args.output.to_string_lossy();
        let tuned: HashSet<_> = results.iter().map(Tuned::problem).collect();
        output::print_json(&json!({ "file": file, "bytes": bytes, "tuned": tuned.len() }))?;
    }
    Ok(Status::Done)
}

/// Writes the report of a run that has ended.
pub fn write(page: &PageFile, documents: &[Document], results: &Results, globals: &Globals) -> Result<(), Error> {
    let results = Archive::open(globals.store.as_deref())?.results_of_run(results)?;
    page.write(&Report { documents, results: &results }.to_html()).map(drop)
}

/// Claims the file of `--report`, if there is one.
pub fn claim(path: Option<&Path>) -> Result<Option<PageFile>, Error> {
    path.map(|path| Error::unless_file("--report", path).and_then(|()| PageFile::claim(path))).transpose()
}
