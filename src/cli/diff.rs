//! `kernsmith diff`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use kernsmith_workload::table::{self, Form};
use kernsmith_workload::{By, Diff};

use super::inputs::Dims;
use super::output::warn;
use super::profile::{self, default_form};
use super::{Error, Globals, Status};

#[derive(clap::Args)]
pub struct Args {
    /// The trace or model from before
    a: PathBuf,
    /// The one from after
    b: PathBuf,
    /// Matches rows by shape (the op and its sizes), op, kernel, layer, family or rank
    #[arg(long, value_name = "KEY", default_value = "shape")]
    by: By,
    /// Keeps the N largest changes
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Prints CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    dims: Dims,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    let read = |path: &Path| {
        let profile = profile::read(path, &args.dims)?;
        for warning in &profile.warnings {
            warn(format!("{}: {warning}", path.display()));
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
