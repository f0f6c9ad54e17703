//! Names and figures as people read them.

use std::borrow::Cow;

/// A name from a file, with what a terminal would act on spelled out: control characters and changes of direction.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A time with three figures and its unit.
pub fn duration(ns: f64) -> String {
    match ns.abs() {
        ..999.5 => format!("{ns:.0} ns"),
        _ => scaled(ns / 1e3, &["us", "ms", "s"]),
    }
}

/// A count with three figures and its SI prefix, then a unit.
pub(crate) fn quantity(value: f64, unit: &str) -> String {
    match value.abs() {
        ..999.5 => format!("{value:.0} {unit}").trim_end().to_owned(),
        _ => scaled(value / 1e3, &["k", "M", "G", "T", "P", "E"]) + unit,
    }
}

fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs() >= 999.5 && unit + 1 < units.len() {
        value /= 1e3;
        unit += 1;
    }
    let decimals = usize::from(value.abs() < 99.95) + usize::from(value.abs() < 9.995);
    format!("{value:.decimals$} {}", units[unit])
}

/// A share with one decimal. Only nothing is 0.0%.
pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.0005 { "<0.1%".to_owned() } else { format!("{:.1}%", 100.0 * share) }
}

/// `1 event`, `2 events`.
pub fn counted(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
