//! The programs that a store knows, with their features and their best configurations.

mod similar;

use kernsmith_core::Problem;
use kernsmith_core::plan::DeviceKey;
use kernsmith_program::features::Function;
use kernsmith_program::source;
use kernsmith_tune::store::{Store, StoreError, StoredFunction, StoredProgram, Winner};

use crate::tuning::TuningError;
pub use similar::{Best, Comparable, Comparer, Comparison, Neighbour, Neighbourhood};

/// A named set of functions.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Its name in the store.
    pub name: String,
    /// Its tags.
    pub tags: Vec<String>,
    /// Its job, as last tuned.
    pub problem: Option<Problem>,
    /// Its functions.
    pub functions: Vec<Function>,
    /// How many more are stored that this build cannot read.
    pub unreadable: usize,
}

impl Program {
    /// The stored programs whose names match a pattern and that have all of these tags.
    pub fn select(store: &Store, pattern: &str, tags: &[String]) -> Result<Vec<Self>, StoreError> {
        let tagged = store.programs(pattern)?.into_iter().filter(|it| tags.iter().all(|tag| it.tags.contains(tag)));
        Ok(tagged.map(Self::from_stored).collect())
    }

    /// The functions that `PROGRAM[:FUNCTION]` names.
    pub fn functions_named(store: &Store, selector: &str) -> Result<Vec<Function>, TuningError> {
        let mut programs = Self::select(store, "*", &[])?;
        let (name, wanted) = source::split_selector(selector, |name| programs.iter().any(|it| it.name == name))
            .ok_or_else(|| TuningError::Usage(format!("{selector}: there is no such file or stored program")))?;
        programs.retain(|program| program.name == name);
        let functions = programs.remove(0).functions;
        let Some(wanted) = wanted else { return Ok(functions) };
        source::select(functions, wanted).map_err(|why| TuningError::Usage(format!("{name}: {why}")))
    }

    /// Each function of some programs, with its program.
    pub fn functions_of(programs: &[Self]) -> impl Iterator<Item = (&Self, &Function)> {
        programs.iter().flat_map(|program| program.functions.iter().map(move |function| (program, function)))
    }

    fn from_stored(StoredProgram { name, tags, problem, functions: stored }: StoredProgram) -> Self {
        let read = |function: &StoredFunction| {
            let (extractor, features) =
                (function.extractor.parse().ok()?, serde_json::from_str(&function.features).ok()?);
            Some(Function { name: function.name.clone(), symbol: None, extractor, features })
        };
        let functions: Vec<_> = stored.iter().filter_map(read).collect();
        Self { name, tags, problem, unreadable: stored.len() - functions.len(), functions }
    }

    /// Merges it into the stored program of its name.
    pub fn save(&self, store: &Store) -> Result<(), StoreError> {
        let stored = |function: &Function| StoredFunction {
            name: function.name.clone(),
            extractor: function.extractor.to_string(),
            features: serde_json::to_string(&function.features).expect("features are numbers"),
        };
        store.save_program(&StoredProgram {
            name: self.name.clone(),
            tags: self.tags.clone(),
            problem: self.problem.clone(),
            functions: self.functions.iter().map(stored).collect(),
        })
    }

    /// Its job's winner: on the preferred device if it has one there, else the latest on any.
    pub fn winner(&self, store: &Store, preferred: Option<&DeviceKey>) -> Result<Option<Winner>, StoreError> {
        let Some(problem) = &self.problem else { return Ok(None) };
        let mut winners = Vec::new();
        for device in store.devices()? {
            winners.extend(store.winner(&device, problem)?.map(|winner| (Some(&device) == preferred, winner)));
        }
        let best = winners.into_iter().max_by_key(|(is_preferred, winner)| (*is_preferred, winner.raced_at));
        Ok(best.map(|(_, winner)| winner))
    }
}
