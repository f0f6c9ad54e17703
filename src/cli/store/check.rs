//! `kernsmith store check`.

use std::collections::HashMap;
use std::io;

use kernsmith_engine::tuning::{self, Checked, Verdict};

use super::{Filter, open_existing};
use crate::cli::{Error, Globals, Status, output, progress, results};

pub fn run(filter: &Filter, globals: &Globals) -> Result<Status, Error> {
    let selection = filter.selection(globals)?;
    let store = open_existing(globals)?;
    let checked = progress::watch(|observer| {
        tuning::check(&store, &globals.target(), &|key, problem| selection.takes(key, problem), observer)
    })?;
    if globals.json {
        output::print_json(&HashMap::from([("results", &checked)]))?;
    } else {
        print(&checked)?;
    }
    Ok(status(&checked))
}

pub fn print(checked: &[Checked]) -> io::Result<()> {
    let rows: Vec<_> = checked.iter().map(|checked| &checked.result).collect();
    results::explain(rows.iter().copied());
    if !rows.is_empty() {
        results::print_table(&rows)?;
        output::print_line("")?;
    }
    let count = |verdict| checked.iter().filter(|checked| checked.verdict == verdict).count();
    let [kept, replaced, retired, unchecked] =
        [Verdict::Kept, Verdict::Replaced, Verdict::Retired, Verdict::Unchecked].map(count);
    let unreached = if unchecked == 0 { String::new() } else { format!(", {unchecked} unchecked") };
    output::print_line(format!("Winners: {kept} kept, {replaced} replaced, {retired} retired{unreached}"))
}

pub fn status(checked: &[Checked]) -> Status {
    if progress::is_interrupted() {
        Status::Interrupted
    } else if checked.iter().all(|checked| checked.result.is_ok()) {
        Status::Done
    } else {
        Status::Failed
    }
}
