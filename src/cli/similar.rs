//! `kernsmith similar`.

use std::io;
use std::num::NonZero;

use kernsmith_engine::programs::{Best, Comparer, Neighbour, Neighbourhood, Program};
use kernsmith_program::features::Function;
use kernsmith_program::similarity::{Difference, Metric, representative};
use kernsmith_tune::store::Store;
use serde_json::json;

use super::features::value;
use super::sources::{SourceArgs, split_file};
use super::{Error, Globals, Status, output, progress};

#[derive(clap::Args)]
pub struct Args {
    /// Any file that `features` reads, or a stored program
    #[arg(value_name = "FILE[:FUNCTION]")]
    first: String,
    /// What to compare it with [default: every stored function]
    #[arg(value_name = "OTHER[:FUNCTION]")]
    second: Option<String>,
    /// How distance is measured
    #[arg(long, value_enum, default_value = "standardised")]
    metric: Metric,
    /// How many neighbours to list for each function
    #[arg(long, value_name = "N", default_value = "5")]
    top: NonZero<usize>,
    /// Compares our features with MILEPOST GCC's, although the two count differently
    #[arg(long)]
    mix_extractors: bool,
    #[command(flatten)]
    sources: SourceArgs,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    let (store, programs) = args.sources.stored(globals)?;
    let Args { metric, mix_extractors, .. } = args;
    let (comparer, first) = (Comparer { metric, mix_extractors }, args.read(&args.first, &store)?);
    let Some(second) = &args.second else {
        let found = progress::hear(|it| comparer.neighbourhoods(&first, (&store, &programs), args.top.get(), it))?;
        match globals.json {
            true => output::print_json(&json!({ "metric": metric, "functions": found }))?,
            false => found.iter().try_for_each(print)?,
        }
        return Ok(Status::Done);
    };

    let second = args.read(second, &store)?;
    let [a, b] = [&first, &second].map(|functions| {
        let (chosen, count) = (representative(functions).unwrap_or(&functions[0]), functions.len());
        if count > 1 {
            output::say(format!("Taking {} of {count} functions; FILE:FUNCTION picks another.", chosen.name));
        }
        chosen
    });
    let comparison = comparer.compare([a, b], &[&first[..], &second].concat(), &programs)?;
    if globals.json {
        output::print_json(&comparison)?;
    } else if let Some(distance) = comparison.distance {
        output::print_line(format!("{distance:.9}"))?;
        for one in &comparison.differences {
            output::say(format!("{:3.0}% from {}", 100.0 * one.share, describe(one)));
        }
    } else {
        output::print_line(format!("no distance: {} is empty", if a.is_empty() { &a.name } else { &b.name }))?;
    }
    Ok(Status::Done)
}

impl Args {
    /// The functions of a file or a stored program; never none.
    fn read(&self, selector: &str, store: &Store) -> Result<Vec<Function>, Error> {
        let functions = if split_file(selector).is_some() {
            self.sources.read(selector).map(|read| Ok(read?.functions)).collect::<Result<Vec<_>, Error>>()?.concat()
        } else {
            Program::functions_named(store, selector)?
        };
        if functions.is_empty() { Err(Error::bad_input(format!("{selector} has no function"))) } else { Ok(functions) }
    }
}

fn describe(one: &Difference) -> String {
    format!("ft{} {}: {} against {}", one.feature, one.meaning, value(one.value), value(one.other_value))
}

fn print(Neighbourhood { name, empty, neighbours }: &Neighbourhood) -> io::Result<()> {
    if *empty {
        return output::print_line(format!("{name} is empty, and has no distance to anything\n"));
    }
    output::print_line(format!("Nearest to {name}"))?;
    // A neighbour takes one line for each feature that differs.
    let lines = |one: &Neighbour| {
        let mut differences = one.differences.iter().map(describe);
        let best = match &one.best {
            Some(Best { flags, speedup: Some(speedup), .. }) => format!("{flags} ({speedup:.2}x)"),
            Some(best) => best.flags.clone(),
            None => "not tuned".to_owned(),
        };
        let most = differences.next().unwrap_or_else(|| "-".to_owned());
        let first = vec![format!("{}:{}", one.program, one.name), format!("{:.3}", one.distance), most, best];
        let others = differences.map(|difference| vec![String::new(), String::new(), difference, String::new()]);
        std::iter::once(first).chain(others).collect::<Vec<_>>()
    };
    let headings = ["function", ">distance", "differs most in", "best known"];
    output::print_table(&headings, neighbours.iter().flat_map(lines))?;
    output::print_line("")
}
