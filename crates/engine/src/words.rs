//! Times, counts and devices, as every message and page words them.

use kernsmith_core::Problem;
pub use kernsmith_workload::counted;

/// A time with three or four digits and its unit.
pub fn time(microseconds: f64) -> String {
    let (value, unit) = match microseconds {
        ..1.0 => (microseconds * 1e3, "ns"),
        ..1e3 => (microseconds, "us"),
        ..1e6 => (microseconds / 1e3, "ms"),
        _ => (microseconds / 1e6, "s"),
    };
    format!("{value:.*} {unit}", if value < 10.0 { 2 } else { 1 })
}

/// One of a problem's times, which for a job that minimises size hold bytes.
pub fn cost(problem: &Problem, cost: f64) -> String {
    if problem.is_of_size() { format!("{cost} B") } else { time(cost) }
}

/// A device's model, with its threads if it is a processor.
pub fn model(model: &str, threads: usize) -> String {
    if threads == 0 { model.to_owned() } else { format!("{model}, {}", counted(threads, "thread")) }
}
