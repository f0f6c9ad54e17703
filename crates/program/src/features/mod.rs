//! The 65 static features of a function that the MILEPOST project defined.

pub mod ck;
mod graph;
mod instructions;
mod meanings;
mod names;

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

pub use meanings::{Meaning, meanings, meanings_html};

use crate::error::Located;
use crate::ir;

/// How many features there are. They are numbered from 1.
pub const COUNT: usize = 65;
/// The number of the feature that counts instructions, by which the others are scaled.
pub const INSTRUCTIONS: usize = 24;

/// One function's features, by number. Imported vectors may lack some. In JSON it is an object keyed `"1"` to `"65"`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Features(BTreeMap<usize, f64>);

impl Features {
    /// A feature, if the vector has it.
    pub fn get(&self, number: usize) -> Option<f64> {
        self.0.get(&number).copied()
    }

    fn set(&mut self, number: usize, value: f64) {
        self.0.insert(number, value);
    }

    /// Sets a feature to a count.
    fn count(&mut self, number: usize, count: usize) {
        self.set(number, count as f64);
    }

    /// Sets a feature to a mean, which is 0 over nothing.
    fn mean(&mut self, number: usize, total: usize, over: usize) {
        self.set(number, total as f64 / over.max(1) as f64);
    }
}

/// What counted the features. Two extractors see different instructions in one program, so their counts differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr, Serialize)]
#[serde(into = "&str")]
pub enum Extractor {
    /// Ours, from LLVM IR.
    #[strum(serialize = "llvm-1")]
    Llvm,
    /// The original, from GCC's GIMPLE.
    #[strum(serialize = "milepost-gcc")]
    MilepostGcc,
}

impl Extractor {
    /// The name in the store and in JSON. Ours is numbered, so that a change to the counting can retire old vectors.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A function and its features.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Function {
    /// Its name, demangled, and unique within its file.
    pub name: String,
    /// Its name as the linker sees it, where that is known and differs.
    pub symbol: Option<String>,
    /// What counted its features.
    pub extractor: Extractor,
    /// Its features.
    pub features: Features,
}

impl Function {
    /// Whether it does nothing, and so is like no other function.
    pub fn is_empty(&self) -> bool {
        const OPERANDS: usize = 58;
        let instructions = self.features.get(INSTRUCTIONS).unwrap_or(0.0);
        // IR cannot write an empty body: it holds a lone `ret void`.
        let only_returns = instructions == 1.0 && self.features.get(OPERANDS) == Some(0.0);
        instructions <= 0.0 || (self.extractor == Extractor::Llvm && only_returns)
    }

    /// Whether `wanted` is its name without the namespace, parameters or template arguments.
    pub(crate) fn has_short_name(&self, wanted: &str) -> bool {
        let starts = std::iter::once(0).chain(self.name.match_indices("::").map(|(index, _)| index + 2));
        let mut rests = starts.filter_map(|start| self.name[start..].strip_prefix(wanted));
        rests.any(|rest| rest.is_empty() || rest.starts_with(['(', '<']))
    }
}

/// The features of every function that a module of LLVM IR defines.
pub(crate) fn of_ir(text: &str) -> Result<Vec<Function>, Located> {
    let module = ir::parse(text)?;
    let count = |function: &ir::Function| {
        let mut features = Features::default();
        graph::count(function, &mut features);
        instructions::count(function, &module, &mut features);
        features
    };
    let mut counted: Vec<_> = module.functions.iter().map(|function| (function.symbol, count(function))).collect();

    let index_of: HashMap<_, _> = counted.iter().enumerate().map(|(index, (symbol, _))| (*symbol, index)).collect();
    // C++ gives a constructor two symbols, which are one function to its author.
    for alias in module.aliases.iter().filter(|alias| names::short(alias.symbol) != names::short(alias.target)) {
        if let Some(&index) = index_of.get(alias.target) {
            counted.push((alias.symbol, counted[index].1.clone()));
        }
    }

    let names = names::unique(&counted.iter().map(|(symbol, _)| *symbol).collect::<Vec<_>>());
    let function = |((symbol, features), name): ((&str, Features), String)| Function {
        symbol: (name != symbol).then(|| symbol.to_owned()),
        name,
        extractor: Extractor::Llvm,
        features,
    };
    Ok(counted.into_iter().zip(names).map(function).collect())
}
