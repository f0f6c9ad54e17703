//! The original tools' files: Collective Knowledge's JSON entries, and MILEPOST GCC's `.ft` files.

use std::collections::BTreeMap;
use std::path::Path;

use kernsmith_core::problem::parse_count;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{COUNT, Extractor, Features, Function};
use crate::error::{Error, Located};

/// The extractor names each file `ici_features_function.FUNCTION.PASS.ft`.
pub(crate) const FT_PREFIX: &str = "ici_features_function.";

#[derive(Serialize, Deserialize)]
struct Entry<Vector> {
    features: Groups<Vector>,
    /// Ours, so that an exported entry is not taken for the original extractor's. CK ignores it.
    kernsmith_extractor: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Groups<Vector> {
    program_static_milepost_features: BTreeMap<String, Vector>,
}

/// A CK entry that holds these functions, whose names must differ and whose extractor must not.
pub fn to_json(functions: &[Function]) -> Result<String, Error> {
    let extractor = functions.first().map(|function| function.extractor);
    let mut vectors = BTreeMap::new();
    for function in functions {
        if Some(function.extractor) != extractor {
            return Err(Error::Input("one CK entry cannot hold the features of two extractors".into()));
        }
        if vectors.insert(function.name.clone(), &function.features).is_some() {
            let name = &function.name;
            return Err(Error::Input(format!("two functions are named {name:?}; export one program at a time")));
        }
    }
    let entry = Entry {
        features: Groups { program_static_milepost_features: vectors },
        kernsmith_extractor: extractor.map(|extractor| extractor.to_string()),
    };
    Ok(serde_json::to_string_pretty(&entry).expect("the keys are strings and numbers"))
}

pub(crate) fn from_json(path: &Path, text: &str) -> Result<Vec<Function>, Error> {
    let entry: Entry<BTreeMap<String, Value>> =
        serde_json::from_str(text).map_err(|error| Error::in_file(path, format!("expected a CK entry: {error}")))?;
    let name = entry.kernsmith_extractor.unwrap_or_else(|| Extractor::MilepostGcc.to_string());
    let unknown = |_| Error::in_file(path, format!("the extractor {name:?} is unknown to this version"));
    let extractor = name.parse().map_err(unknown)?;
    let function = |(name, vector): (String, BTreeMap<String, Value>)| {
        let mut features = Features::default();
        for (number, value) in vector {
            // Some of CK's entries keep their numbers in strings.
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            insert(&mut features, &number, &value).map_err(|why| Error::in_file(path, format!("{name}: {why}")))?;
        }
        Ok(Function { name, symbol: None, extractor, features })
    };
    entry.features.program_static_milepost_features.into_iter().map(function).collect()
}

/// Reads `ft1=9, ft2=4, ...`.
pub(crate) fn from_ft(path: &Path, text: &str) -> Result<Function, Error> {
    let mut features = Features::default();
    for (index, line) in text.lines().enumerate() {
        for pair in line.split([',', ';', '\t']).map(str::trim).filter(|pair| !pair.is_empty()) {
            let parts = pair.split_once('=').ok_or_else(|| format!("expected ftN=value, found {pair:?}"));
            let inserted = parts.and_then(|(number, value)| insert(&mut features, number, value));
            inserted.map_err(|message| Error::at_line(path, Located { line: index + 1, message }))?;
        }
    }
    if features.0.is_empty() {
        return Err(Error::in_file(path, "expected ftN=value, found nothing"));
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let name = match stem.strip_prefix(FT_PREFIX) {
        Some(rest) => rest.rsplit_once('.').map_or(rest, |(function, _pass)| function),
        None => &stem,
    };
    Ok(Function { name: name.to_owned(), symbol: None, extractor: Extractor::MilepostGcc, features })
}

fn insert(features: &mut Features, key: &str, value: &str) -> Result<(), String> {
    let number = key.trim().to_ascii_lowercase().trim_start_matches("ft").parse().ok();
    let number = number.filter(|number| (1..=COUNT).contains(number));
    let number = number.ok_or_else(|| format!("expected a feature from 1 to {COUNT}, found {key:?}"))?;
    let parsed = value.trim().parse().ok().or_else(|| parse_count(value).ok().map(|count| count as f64));
    let parsed = parsed.filter(|value: &f64| value.is_finite() && *value >= 0.0);
    let parsed = parsed.ok_or_else(|| format!("feature {number}: expected a number of 0 or more, found {value:?}"))?;
    match features.0.insert(number, parsed) {
        Some(_) => Err(format!("feature {number} is given twice")),
        None => Ok(()),
    }
}
