//! `kernsmith diff`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use kernsmith_workload::table::{self, Form};
use kernsmith_workload::{By, Diff, printable};

use super::output::warn;
use super::profile::{Reading, default_form};
use super::{Error, Globals, Status};

#[derive(clap::Args)]
pub struct Args {
    /// The trace or model from before
    a: PathBuf,
    /// The one from after
    b: PathBuf,
    /// Match rows by shape (the op and its sizes), op, kernel, layer, family or rank
    #[arg(long, value_name = "KEY", default_value = "shape")]
    by: By,
    /// Keep the N largest changes
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    let read = |path: &Path| {
        let profile = args.reading.read(path)?;
        for warning in &profile.warnings {
            warn(format!("{}: {warning}", printable(&path.to_string_lossy())));
        }
        Ok::<_, Error>(profile)
    };
    let mut diff = Diff::between(&read(&args.a)?, &read(&args.b)?, args.by);
    if diff.shapes_ignored {
        warn("only one of the two has shapes, so rows are matched by op alone");
    }
    diff.rows.truncate(args.top.unwrap_or(usize::MAX));

    let mut out = BufWriter::new(io::stdout().lock());
    if globals.json {
        table::write_diff_json(&diff, &mut out)?;
    } else {
        table::write_diff(&diff, if args.csv { Form::Csv } else { default_form() }, &mut out)?;
    }
    out.flush()?;
    Ok(Status::Done)
}
