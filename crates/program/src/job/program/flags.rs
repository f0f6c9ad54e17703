//! Spaces of compiler flags. A parameter's values are the flags themselves, and the empty one adds none.

use std::collections::BTreeMap;
use std::sync::Arc;

use kernsmith_core::{Config, Family, Param, Value};
use serde::Deserialize;
use toml::Spanned;

use super::Compiler;
use crate::error::Error;
use crate::job::Objective;
use crate::job::document::{Document, Table, in_order};

/// The family of the fixed builds that a winner must beat.
const BASELINE: &str = "baseline";
/// The parameter of a ready space that holds `-O2` and its like.
const LEVEL: &str = "level";

/// A space that comes with kernsmith.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Ready {
    Gcc,
    Clang,
    None,
}

#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub ready: Ready,
    pub objective: Objective,
    pub fast_math: bool,
}

type Choices = Table<Vec<Spanned<String>>>;

#[derive(Default, Deserialize)]
struct ReadyFile {
    /// Sets of parameters that are worth switching on together before any measurement.
    starts: Vec<Vec<String>>,
    flags: Choices,
    /// By `std::env::consts::ARCH`.
    arch: BTreeMap<String, Choices>,
    size: Choices,
    fast_math: Choices,
}

pub(in crate::job) struct FlagSpace {
    /// Its parameters are in the order of the command line, each with its default first.
    pub family: Family,
}

pub(super) fn baseline(flags: &str) -> Config {
    Config::new(BASELINE).with("flags", flags)
}

/// One or more flags, as a shell would split them.
pub(super) fn checked<'a>(document: &Document, text: &'a Spanned<String>) -> Result<&'a str, Error> {
    let is_flags = shlex::split(text.get_ref()).is_some() && !text.get_ref().contains(char::is_control);
    document.require(is_flags, text, "expected flags on one line, with their quotes closed")?;
    Ok(text.get_ref().trim())
}

/// Adds a parameter, or replaces the one of its name.
fn put(params: &mut Vec<Param>, param: Param) {
    match params.iter_mut().find(|known| known.name == param.name) {
        Some(known) => *known = param,
        None => params.push(param),
    }
}

fn ready_params(file: &ReadyFile, compiler: &Compiler, wanted: Wanted) -> Vec<Param> {
    let tables = [
        Some(&file.flags),
        file.arch.get(std::env::consts::ARCH),
        Some(&file.size).filter(|_| wanted.objective == Objective::Size),
        Some(&file.fast_math).filter(|_| wanted.fast_math),
    ];
    let entries: Vec<_> = tables.into_iter().flatten().flat_map(in_order).collect();
    let texts = |choices: &'_ Vec<Spanned<String>>| choices.iter().map(|it| it.get_ref().clone()).collect::<Vec<_>>();
    let all: Vec<String> = entries.iter().flat_map(|(_, choices)| texts(choices)).collect();
    let rejected = compiler.rejected(&all.iter().map(String::as_str).collect::<Vec<_>>());

    let mut params = Vec::new();
    for (name, choices) in entries {
        let known = choices.iter().map(|choice| choice.get_ref().as_str()).filter(|choice| !rejected.contains(choice));
        let absent = (name.get_ref() != LEVEL).then_some("");
        let param = Param::choices(name.get_ref(), &absent.into_iter().chain(known).collect::<Vec<_>>());
        if param.values.len() > 1 {
            put(&mut params, param);
        }
    }
    params
}

impl FlagSpace {
    pub(super) fn new(document: &Document, own: &Choices, compiler: &Compiler, wanted: Wanted) -> Result<Self, Error> {
        let parse = |text| toml::from_str(text).expect("the ready spaces are well formed");
        let (name, file): (_, ReadyFile) = match wanted.ready {
            Ready::Gcc => ("gcc", parse(include_str!("gcc.toml"))),
            Ready::Clang => ("clang", parse(include_str!("clang.toml"))),
            Ready::None => ("flags", ReadyFile::default()),
        };
        let mut params = if wanted.ready == Ready::None { Vec::new() } else { ready_params(&file, compiler, wanted) };
        for (name, choices) in in_order(own) {
            let is_name = name.get_ref().chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
                && !["", Config::FAMILY_KEY].contains(&name.get_ref().as_str());
            document.require(is_name, name, "expected a name of letters, digits, _ and -, other than `kernel`")?;
            document.require(!choices.is_empty(), name, "expected at least one choice; \"\" stands for no flag")?;
            let mut texts = Vec::new();
            for choice in choices {
                let text = checked(document, choice)?;
                document.require(!texts.contains(&text), choice, format!("{text:?} is listed twice"))?;
                texts.push(text);
            }
            put(&mut params, Param::choices(name.get_ref(), &texts));
        }

        let mut family =
            Family { name: name.into(), version: 1, params, starts: Vec::new(), rules: Arc::new(|_: &Config| true) };
        for switched in std::iter::once(&Vec::new()).chain(&file.starts) {
            let index =
                |param: &Param| usize::from(param.values.len() > 1 && switched.iter().any(|it| **it == *param.name));
            let start = family.config_at(&family.params.iter().map(index).collect::<Vec<_>>());
            if !family.starts.contains(&start) {
                family.starts.push(start);
            }
        }
        Ok(Self { family })
    }

    /// The flags of a member or a baseline.
    pub fn arguments(&self, config: &Config) -> Vec<String> {
        let values: Vec<&Value> = match config.family() {
            BASELINE => config.values().map(|(_, value)| value).collect(),
            _ => self.family.params.iter().filter_map(|param| config.get(&param.name)).collect(),
        };
        values.into_iter().filter_map(|value| shlex::split(&value.to_string())).flatten().collect()
    }
}
