//! The other ways in which people write a job file's keys and values.

use kernsmith_core::problem::parse_count;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// The tables whose keys are the user's own names.
const USERS_TABLES: [&str; 4] = ["constants", "parameters", "flags", "default"];

/// Gives our own keys, words and switches their one spelling. Each keeps its place in the file.
pub(super) fn normalise(table: &mut DeTable<'_>) {
    let written = std::mem::take(table);
    for (key, mut value) in written.clone() {
        let usual = key.get_ref().to_lowercase().replace(['-', ' '], "_");
        normalise_value(&usual, value.get_mut());
        // A key that is there in two spellings keeps the odd one, and is refused as unknown.
        let is_taken = written.contains_key(usual.as_str()) || table.contains_key(usual.as_str());
        table.insert(if is_taken { key } else { Spanned::new(key.span(), usual.into()) }, value);
    }
}

fn normalise_value(key: &str, value: &mut DeValue<'_>) {
    let word = match value {
        DeValue::Table(_) if USERS_TABLES.contains(&key) => return,
        DeValue::Table(table) => return normalise(table),
        DeValue::Array(items) => return items.iter_mut().for_each(|item| normalise_value(key, item.get_mut())),
        DeValue::String(text) => text.trim().to_lowercase(),
        DeValue::Integer(number) => number.to_string(),
        _ => return,
    };
    *value = match (key, word.as_str()) {
        ("output" | "fast_math", "true" | "t" | "yes" | "1") => DeValue::Boolean(true),
        ("output" | "fast_math", "false" | "f" | "no" | "0") => DeValue::Boolean(false),
        ("objective" | "space", _) | ("fill", "random" | "zeros") => {
            DeValue::String(word.replace(['_', ' '], "-").into())
        }
        _ => return,
    };
}

/// An integer, also if it is written as `4096.0` or `"4,096"`.
pub(super) fn whole(value: &toml::Value) -> Option<i64> {
    match value {
        toml::Value::Integer(number) => Some(*number),
        // Not -0.0, nor a number too large for each integer to have an f64 of its own.
        toml::Value::Float(number) => {
            Some(*number as i64).filter(|&whole| (whole as f64).to_bits() == number.to_bits() && number.abs() < 9e15)
        }
        toml::Value::String(text) => parse_count(text).ok()?.try_into().ok(),
        _ => None,
    }
}
