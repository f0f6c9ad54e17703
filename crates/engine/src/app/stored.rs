//! What the store holds, for the app's Results and Programs views. The JSON is the contract's.

use axum::Json;
use axum::extract::{Query, State};
use kernsmith_core::Problem;
use kernsmith_program::features::{Function, meanings};
use kernsmith_report::{Detail, Tuned};
use kernsmith_torch::Record;
use kernsmith_tune::store::StoredChange;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Refusal, Shared};
use crate::programs::{Comparer, Program};
use crate::report::archive::Archive;
use crate::selection::Selection;

const NEIGHBOURS: usize = 8;

#[derive(Deserialize)]
pub struct ResultName {
    hardware: String,
    problem: String,
}

/// What tells a stored function from the others.
#[derive(Deserialize)]
pub struct FunctionName {
    program: String,
    name: String,
    extractor: String,
}

pub async fn results(State(app): Shared) -> Answer<Vec<Tuned>> {
    app.ask(Archive::all).await.map(Json)
}

pub async fn detail(State(app): Shared, Query(wanted): Query<ResultName>) -> Answer<Detail> {
    let problem: Problem = wanted.problem.parse().map_err(Refusal::failed)?;
    app.ask(move |archive| archive.detail_of(&wanted.hardware, &problem)).await.map(Json)
}

/// What `optimize` has stored.
pub async fn changes(State(app): Shared) -> Answer<Vec<Value>> {
    let mut changes = Vec::new();
    for (StoredChange { key, .. }, record) in app.ask(|archive| Selection::default().changes(&archive.store)).await? {
        let Some(Record { target, device, software, changes: verdicts, .. }) = record else {
            let (name, reason) = ("unknown", "this build cannot read it");
            changes.push(json!({"name": name, "target": key, "kept": false, "reason": reason, "before_s": null, "after_s": null}));
            continue;
        };
        for verdict in verdicts {
            let mut change = json!(verdict);
            (change["target"], change["setting"]) = (json!(target), json!(format!("{device}, {software}")));
            changes.push(change);
        }
    }
    Ok(Json(changes))
}

pub async fn programs(State(app): Shared) -> Answer<Value> {
    let programs = app.ask(|archive| Program::select(&archive.store, "*", &[])).await?;
    let meanings: Value = meanings().iter().map(|it| json!({ "number": it.number, "meaning": it.meaning })).collect();
    let functions: Value = Program::functions_of(&programs).map(describe).collect();
    Ok(Json(json!({ "meanings": meanings, "functions": functions })))
}

pub async fn neighbours(State(app): Shared, Query(wanted): Query<FunctionName>) -> Answer<Vec<Value>> {
    app.ask(move |archive| Ok(nearest(&Program::select(&archive.store, "*", &[])?, &wanted))).await.map(Json)
}

/// The nearest functions of other programs.
fn nearest(programs: &[Program], wanted: &FunctionName) -> Vec<Value> {
    let is_wanted = |(program, it): &(&Program, &Function)| {
        program.name == wanted.program && it.name == wanted.name && it.extractor.name() == wanted.extractor
    };
    let Some((_, function)) = Program::functions_of(programs).find(is_wanted) else { return Vec::new() };
    let comparable = Comparer::default().comparable(function, programs);
    let nearest = comparable.nearest(function).filter(|(program, ..)| program.name != wanted.program).take(NEIGHBOURS);
    nearest.map(|(program, it, far)| json!({ "function": describe((program, it)), "distance": far.value })).collect()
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
