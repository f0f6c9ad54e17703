//! `kernsmith replay`.

use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use kernsmith_engine::input::{name_of, read_text};
use kernsmith_tune::search::{Recording, Replay, Runs, Strategy};

use super::output::{self, counted, print_line};
use super::{Error, Globals, Status};

#[derive(clap::Args)]
pub struct Args {
    /// A CSV with a column per parameter and `time_ms`, a Kernel Tuner cache file or T4 results; each may be gzipped
    space: PathBuf,
    /// How many configurations a run may try
    #[arg(long, default_value = "100", value_name = "N")]
    evaluations: NonZeroUsize,
    /// The seed of the first run
    #[arg(long, default_value_t = 0, value_name = "S")]
    seed: u64,
    /// How many runs to average, with one seed after another
    #[arg(long, default_value = "1", value_name = "N")]
    runs: NonZeroUsize,
    /// How configurations are chosen
    #[arg(long, value_enum, default_value = "model")]
    strategy: Strategy,
    /// How many configurations the model proposes before it hears of any
    #[arg(long, default_value = "1", value_name = "N")]
    batch: NonZeroUsize,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    let recording = Recording::parse(&read_text(&args.space)?).map_err(|error| {
        let cause = error.to_string();
        Error::bad_input(format!(
            "{}{} {cause}",
            name_of(&args.space),
            if cause.starts_with("line ") { ',' } else { ':' }
        ))
    })?;
    if recording.repeats() > 0 {
        let rows = counted(recording.repeats(), "row");
        output::warn(format!("an earlier configuration comes again in {rows}; its fastest time counts"));
    }
    let Args { strategy, seed, .. } = args;
    let [evaluations, runs, batch] = [args.evaluations, args.runs, args.batch].map(NonZeroUsize::get);
    let runs = Runs { strategy, evaluations, seed, runs, batch };
    let report = recording.replay(runs);
    if globals.json {
        output::print_json(&report)?;
    } else {
        let random = || recording.replay(Runs { strategy: Strategy::Random, ..runs });
        print(&report, (strategy == Strategy::Model).then(random).as_ref())?;
    }
    Ok(if report.best_ms.is_some() { Status::Done } else { Status::Failed })
}

fn print(report: &Replay, yardstick: Option<&Replay>) -> io::Result<()> {
    let Runs { evaluations, runs, .. } = report.runs;
    print_line(format!("evaluations  {evaluations} of {} configurations", report.configurations))?;
    match report.best_ms.zip(report.config.as_ref()) {
        Some((best_ms, config)) => print_line(format!("best         {best_ms} ms with {config}"))?,
        None => print_line("best         none: every configuration tried had failed")?,
    }
    print_line(format!("optimum      {} ms", report.optimum_ms))?;
    let mean = if runs > 1 { format!(", as a mean of {runs} runs") } else { String::new() };
    print_line(format!("fraction     {:.3} of the optimum{mean}", report.fraction_of_optimum))?;
    yardstick.map_or(Ok(()), |random| {
        print_line(format!("random       {:.3} with as many evaluations", random.fraction_of_optimum))
    })
}
