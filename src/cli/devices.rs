//! `kernsmith devices`.

use kernsmith_engine::machine::{Absent, Found, Machine};

use super::{Error, Globals, Status, output};

pub fn run(globals: &Globals) -> Result<Status, Error> {
    let machine = Machine::find(&globals.vendor)?;
    if globals.json {
        output::print_json(&machine)?;
        return Ok(Status::Done);
    }

    for Found { device, memory_bytes, default, vendors } in &machine.devices {
        let (model, gigabytes) =
            (output::model(&device.model, device.threads.unwrap_or(0)), *memory_bytes as f64 / 1e9);
        let mark = if *default { " (default)" } else { "" };
        output::print_line(format!("{:<10}{model}, {gigabytes:.0} GB{mark}", device.id.to_string()))?;
        let libraries = vendors.iter().map(|vendor| format!("{}: {}", vendor.name, vendor.path.display()));
        let none = vendors.is_empty().then(|| "no vendor library found; --vendor PATH names one".to_owned());
        for line in [device.software.clone()].into_iter().chain(libraries).chain(none).filter(|line| !line.is_empty()) {
            output::print_line(format!("{:10}{line}", ""))?;
        }
    }
    for Absent { backend, reason } in &machine.absent {
        output::print_line(format!("{backend:<10}absent: {reason}"))?;
    }
    Ok(Status::Done)
}
