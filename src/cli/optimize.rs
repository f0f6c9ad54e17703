//! `kernsmith optimize`.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use kernsmith_engine::optimize::{self, Optimized, Request};
use kernsmith_engine::report::of_optimized;

use super::inputs::parse_time;
use super::output::{self, print_line};
use super::preload::{self, Program};
use super::{Error, Globals, Status, progress, report};

#[derive(clap::Args)]
pub struct Args {
    /// The most time for everything, such as 90s or 10m [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    budget: Option<Duration>,
    /// Also writes the results as one offline page
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    program: Program,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    let page = report::claim(args.report.as_deref())?;
    let libraries = preload::libraries()?;
    output::say(
        "kernsmith will run this command several times, and may stop it between two steps. It writes its files each time.",
    );
    let start = Instant::now();
    let request = Request {
        command: args.program.words(),
        libraries: &libraries,
        target: globals.target(),
        budget: args.budget,
        on_progress: &|text| output::say(format!("{:>4} s  {text}", start.elapsed().as_secs())),
    };
    let (optimized, rows) = progress::watch(|observer| optimize::optimize(&request, observer))?;
    let printed = match globals.json {
        true => output::print_json(&optimized),
        false if optimized.tuning.interrupted => Ok(()),
        false => print(&optimized),
    };
    if optimized.tuning.interrupted {
        output::say("Interrupted. What was compiled and measured is kept, and the same command resumes.");
        return Ok(Status::Interrupted);
    }
    if let Some(page) = &page {
        report::write(page, &[of_optimized(args.program.words(), &optimized, &rows)], &optimized.tuning, globals)?;
    }
    printed?;
    Ok(Status::Done)
}

fn print(optimized: &Optimized) -> io::Result<()> {
    let time = |seconds: Option<f64>| seconds.map_or("-".to_owned(), |seconds| output::time(seconds * 1e6));
    if !optimized.changes.is_empty() {
        let rows = optimized.changes.iter().map(|change| {
            let verdict = format!("{}: {}", if change.kept { "kept" } else { "rejected" }, change.reason);
            vec![change.name.clone(), change.target.clone(), time(change.before_s), time(change.after_s), verdict]
        });
        print_line("")?;
        output::print_table(&["change", "to", ">before", ">after", ""], rows)?;
    }
    print_line("")?;
    optimized.sentences().into_iter().try_for_each(print_line)?;
    let is_changed = optimized.changes.iter().any(|change| change.kept);
    if is_changed { print_line("`kernsmith run -- COMMAND` applies what was kept.") } else { Ok(()) }
}
