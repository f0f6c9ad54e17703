//! The stored features, for the app's Programs view.

use kernsmith_program::features::{Function, meanings};
use kernsmith_report::server::FunctionName;
use kernsmith_tune::store::{Store, StoreError};
use serde_json::{Value, json};

use crate::programs::{Comparer, Program};

const NEIGHBOURS: usize = 8;

pub fn list(store: &Store) -> Result<Value, StoreError> {
    let programs = Program::select(store, "*", &[])?;
    let meanings: Value = meanings().iter().map(|it| json!({ "number": it.number, "meaning": it.meaning })).collect();
    let functions: Value = Program::functions_of(&programs).map(describe).collect();
    Ok(json!({ "meanings": meanings, "functions": functions }))
}

/// The nearest functions of other programs.
pub fn neighbours(store: &Store, wanted: &FunctionName) -> Result<Value, StoreError> {
    let programs = Program::select(store, "*", &[])?;
    let is_wanted = |(program, it): &(&Program, &Function)| {
        program.name == wanted.program && it.name == wanted.name && it.extractor.name() == wanted.extractor
    };
    let Some((_, function)) = Program::functions_of(&programs).find(is_wanted) else { return Ok(json!([])) };
    let comparable = Comparer::default().comparable(function, &programs);
    let nearest = comparable.nearest(function).filter(|(program, ..)| program.name != wanted.program).take(NEIGHBOURS);
    Ok(nearest
        .map(|(program, it, far)| json!({ "function": describe((program, it)), "distance": far.value }))
        .collect())
}

fn describe((program, function): (&Program, &Function)) -> Value {
    json!({
        "program": program.name,
        "tags": program.tags,
        "name": function.name,
        "extractor": function.extractor.name(),
        "features": function.features,
    })
}
