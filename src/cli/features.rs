//! `kernsmith features`.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use kernsmith_engine::programs::Program;
use kernsmith_program::features::{self, COUNT, Function, ck};
use kernsmith_tune::store::Store;
use serde::Serialize;
use serde_json::json;

use super::output::{self, counted};
use super::sources::{Read, SourceArgs};
use super::{Error, Globals, Status};

/// A table has a column for each function, and this many fit a terminal.
const COLUMNS: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// C, C++, OpenCL C, CUDA, Rust, LLVM IR, a job, compile_commands.json, a CK entry or a .ft file
    #[arg(value_name = "FILE[:FUNCTION]")]
    files: Vec<String>,
    /// Prints what each feature means
    #[arg(long, conflicts_with_all = ["files", "program", "tag"])]
    list: bool,
    /// How to print them; `ck` is for functions, `html` for --list
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Prints CSV, as --format csv does
    #[arg(long, conflicts_with_all = ["format", "json"])]
    csv: bool,
    /// Merges the features into the store
    #[arg(long, requires = "files")]
    save: bool,
    /// Takes all the files as one program of this name [default: each file's own]
    #[arg(long, requires = "files", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Removes the selected programs' features from the store
    #[arg(long, conflicts_with_all = ["files", "list"])]
    forget: bool,
    #[command(flatten)]
    sources: SourceArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
    /// An entry of Collective Knowledge
    Ck,
    Html,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    let format = match (globals.json, args.csv) {
        (true, _) => Format::Json,
        (_, true) => Format::Csv,
        _ => args.format,
    };
    if format == if args.list { Format::Ck } else { Format::Html } {
        return Err(Error::bad_input("--format html is only for --list, and --format ck only for functions"));
    }
    if args.list {
        print_meanings(format)?;
        return Ok(Status::Done);
    }
    let (programs, status) = if args.files.is_empty() { stored(&args, globals)? } else { extracted(&args, globals)? };
    if !args.forget {
        print(&programs, format)?;
    } else if format == Format::Json {
        output::print_json(&json!({ "removed": programs.len() }))?;
    }
    Ok(status)
}

fn stored(args: &Args, globals: &Globals) -> Result<(Vec<Program>, Status), Error> {
    if !args.sources.selects() {
        return Err(Error::bad_input("name a file, or stored programs with --program PATTERN or --tag TAG"));
    }
    let (store, programs) = args.sources.stored(globals)?;
    if programs.is_empty() {
        return Err(Error::bad_input("no stored program matches; `kernsmith features FILE --save` stores one"));
    }
    if args.forget {
        programs.iter().try_for_each(|program| store.remove_program(&program.name))?;
        output::say(format!("Forgot {}.", counted(programs.len(), "program")));
    }
    Ok((programs, Status::Done))
}

fn extracted(args: &Args, globals: &Globals) -> Result<(Vec<Program>, Status), Error> {
    if args.sources.program.is_some() || (args.sources.selects() && !args.save) {
        return Err(Error::bad_input("with files, --tag needs --save, and the program's name is --name"));
    }
    let mut store = None;
    let (mut programs, mut failures, mut saved) = (Vec::new(), Vec::new(), HashSet::new());
    for read in args.files.iter().flat_map(|file| args.sources.read(file)) {
        let Read { name, functions } = match read {
            Ok(read) => read,
            Err(error) => {
                failures.push(error.report());
                continue;
            }
        };
        let name = args.name.clone().unwrap_or(name);
        let program = Program { name, tags: args.sources.tag.clone(), functions, ..Program::default() };
        if args.save && !program.functions.is_empty() {
            for function in &program.functions {
                if !saved.insert((program.name.clone(), function.name.clone())) {
                    output::warn(format!("{}:{} is saved again, from a later file", program.name, function.name));
                }
            }
            // Each file is committed by itself, so that a later failure or a Ctrl-C loses nothing.
            let store = match &store {
                Some(store) => store,
                None => store.insert(Store::open(&globals.store_path()?)?),
            };
            program.save(store)?;
        }
        programs.push(program);
    }
    if args.save && !saved.is_empty() {
        let names: HashSet<_> = saved.iter().map(|(program, _)| program).collect();
        output::say(format!("Saved {} of {}.", counted(saved.len(), "function"), counted(names.len(), "program")));
    }
    let status = match failures.first() {
        None => Status::Done,
        Some(&status) if programs.is_empty() => status,
        Some(_) => Status::Failed,
    };
    Ok((programs, status))
}

#[derive(Serialize)]
struct Listed<'a> {
    program: &'a str,
    tags: &'a [String],
    #[serde(flatten)]
    function: &'a Function,
}

fn print(programs: &[Program], format: Format) -> Result<(), Error> {
    let pairs = || Program::functions_of(programs);
    let listed: Vec<_> =
        pairs().map(|(program, function)| Listed { program: &program.name, tags: &program.tags, function }).collect();
    match format {
        Format::Json => output::print_json(&HashMap::from([("functions", &listed)]))?,
        Format::Ck => {
            let functions: Vec<_> = pairs().map(|(_, function)| function.clone()).collect();
            writeln!(io::stdout(), "{}", ck::to_json(&functions)?)?;
        }
        Format::Csv => {
            let headings = ["program", "function", "extractor"].map(String::from).into_iter();
            let row = |one: &Listed| {
                let values = (1..=COUNT)
                    .map(|number| one.function.features.get(number).map(|it| it.to_string()).unwrap_or_default());
                [one.program, &one.function.name, one.function.extractor.name()]
                    .map(String::from)
                    .into_iter()
                    .chain(values)
                    .collect()
            };
            print_csv(
                headings.chain((1..=COUNT).map(|number| format!("ft{number}"))).collect(),
                listed.iter().map(row),
            )?;
        }
        Format::Table | Format::Html => {
            listed.chunks(COLUMNS).try_for_each(|some| print_table(some, programs.len() > 1))?
        }
    }
    Ok(())
}

/// A feature's value: a count in full, and anything else to three places.
pub(super) fn value(value: Option<f64>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| format!("{value:.*}", if value.fract() == 0.0 { 0 } else { 3 }))
}

fn print_table(functions: &[Listed], name_programs: bool) -> io::Result<()> {
    let heading = |one: &Listed| match name_programs {
        true => output::harmless(&format!(">{}:{}", one.program, one.function.name)),
        false => output::harmless(&format!(">{}", one.function.name)),
    };
    let names: Vec<_> = functions.iter().map(heading).collect();
    let headings: Vec<_> = [">ft", "meaning"].into_iter().chain(names.iter().map(String::as_str)).collect();
    let row = |feature: &features::Meaning| {
        let values = functions.iter().map(|one| value(one.function.features.get(feature.number)));
        [feature.number.to_string(), feature.meaning.clone()].into_iter().chain(values).collect()
    };
    output::print_table(&headings, features::meanings().iter().map(row))?;
    output::print_line("")
}

fn print_csv(headings: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> io::Result<()> {
    // A spreadsheet would run a name that starts like a formula.
    let inert = |cell: &String| {
        let cell = output::harmless(cell);
        if cell.starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    std::iter::once(headings).chain(rows).try_for_each(|row| writer.write_record(row.iter().map(inert)))?;
    io::stdout().write_all(&writer.into_inner().map_err(|error| error.into_error())?)
}

fn print_meanings(format: Format) -> io::Result<()> {
    let headings = ["ft", "meaning", "in LLVM IR", "credit"];
    let rows = features::meanings()
        .iter()
        .map(|it| vec![it.number.to_string(), it.meaning.clone(), it.in_llvm_ir.clone(), it.credit().to_owned()]);
    match format {
        Format::Html => io::stdout().write_all(features::meanings_html().as_bytes()),
        Format::Csv => print_csv(headings.map(String::from).to_vec(), rows),
        Format::Json => {
            let object = |it: &features::Meaning| {
                json!({
                    "number": it.number,
                    "meaning": it.meaning,
                    "in_llvm_ir": it.in_llvm_ir,
                    "credit": it.credit(),
                })
            };
            output::print_json(&json!({ "features": features::meanings().iter().map(object).collect::<Vec<_>>() }))
        }
        Format::Table | Format::Ck => output::print_table(&headings, rows),
    }
}
