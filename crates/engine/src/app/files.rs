//! Dropped files. Each is read once from a temporary file of our own naming, and kept in memory as a document.

use std::collections::VecDeque;
use std::io::Write;
use std::slice;
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use http_body_util::BodyExt;
use kernsmith_report::{Document, Report};
use serde::Deserialize;
use serde_json::{Value, json};

use super::refusal::Refusal;
use super::{App, DeviceQuery, UPLOAD_LIMIT_BYTES, lock};
use crate::report::{read_file, read_list};
use crate::tuning::TuningError;

const MAX_KEPT: usize = 12;

/// The latest documents with their ids, the newest last.
#[derive(Default)]
pub struct Shelf(VecDeque<(u64, Arc<Document>)>);

impl Shelf {
    pub fn get(&self, id: Option<u64>) -> Result<Arc<Document>, Refusal> {
        let found = self.0.iter().find(|(known, _)| Some(*known) == id).map(|(_, document)| document.clone());
        found.ok_or_else(|| Refusal::bad_input("Drop a trace, a model or a CSV first."))
    }

    fn add(&mut self, document: Document, replaces: Option<u64>) -> u64 {
        let id = self.0.back().map_or(1, |(id, _)| id + 1);
        self.0.retain(|(known, _)| Some(*known) != replaces);
        if self.0.len() == MAX_KEPT {
            self.0.pop_front();
        }
        self.0.push_back((id, Arc::new(document)));
        id
    }
}

fn entry(id: u64, document: &Document) -> Value {
    json!({ "id": id, "name": document.name(), "problems": document.problems().count() })
}

pub async fn list(State(app): State<Arc<App>>) -> Json<Value> {
    Json(lock(&app.shelf).0.iter().map(|(id, document)| entry(*id, document)).collect())
}

#[derive(Deserialize)]
pub struct Upload {
    /// Only ever shown.
    name: String,
    #[serde(default)]
    dims: String,
    /// An earlier reading of the same file.
    replaces: Option<u64>,
}

pub async fn upload(
    State(app): State<Arc<App>>,
    Query(Upload { name, dims, replaces }): Query<Upload>,
    mut body: Body,
) -> Result<Json<Value>, Refusal> {
    let within_limit = |bytes: u64| {
        let message = || format!("The limit for a file is {} GB.", UPLOAD_LIMIT_BYTES / 1_000_000_000);
        if bytes > UPLOAD_LIMIT_BYTES { Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, message())) } else { Ok(bytes) }
    };
    within_limit(body.size_hint().lower())?;
    let unwritable = |error| Refusal::failed(format!("Cannot write to the temporary folder: {error}"));
    // A model may name files beside it, so it gets a folder with nothing else in it.
    let folder = tempfile::tempdir().map_err(unwritable)?;
    let (mut file, mut bytes) = (tempfile::NamedTempFile::new_in(&folder).map_err(unwritable)?, 0);
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(Refusal::bad_input)?.into_data().unwrap_or_default();
        bytes = within_limit(bytes + data.len() as u64)?;
        file.write_all(&data).map_err(unwritable)?;
    }

    let bindings = dims.split(',').filter(|binding| !binding.trim().is_empty()).map(kernsmith_workload::parse_dim);
    let dims: Result<Vec<_>, _> = bindings.collect();
    let dims = dims.map_err(|error| Refusal::bad_input(format!("The model sizes in Settings: {error}")))?;
    let read = tokio::task::spawn_blocking(move || read_file(&name, file.path(), &dims, None)).await;
    let document = without_jobs(read.map_err(Refusal::failed)?)?;
    let mut shelf = lock(&app.shelf);
    let id = shelf.add(document, replaces);
    Ok(Json(entry(id, &*shelf.get(Some(id))?)))
}

/// Reads the problems that were typed.
pub fn typed(text: &str) -> Result<Document, Refusal> {
    let text = kernsmith_workload::read_text(text.as_bytes()).map_err(|error| TuningError::at("The list", error));
    without_jobs(text.and_then(|text| read_list("The list", &text)))
}

/// A job runs commands of its author's choosing, which nothing that arrives over HTTP may do.
fn without_jobs(read: Result<Document, TuningError>) -> Result<Document, Refusal> {
    let document = read.map_err(Refusal::bad_input)?;
    if document.problems().any(|demand| demand.problem.is_users_own()) {
        return Err(Refusal::bad_input("The app does not run jobs. Use `kernsmith tune` in a terminal."));
    }
    Ok(document)
}

pub async fn report(app: State<Arc<App>>, id: Path<u64>, query: Query<DeviceQuery>) -> Result<Response, Refusal> {
    render(app, id, query, |report| Json(report).into_response()).await
}

pub async fn page(app: State<Arc<App>>, id: Path<u64>, query: Query<DeviceQuery>) -> Result<Response, Refusal> {
    render(app, id, query, |report| Html(report.to_html()).into_response()).await
}

async fn render(
    State(app): State<Arc<App>>,
    Path(id): Path<u64>,
    Query(DeviceQuery { device }): Query<DeviceQuery>,
    form: fn(Report<'_>) -> Response,
) -> Result<Response, Refusal> {
    let document = lock(&app.shelf).get(Some(id))?;
    app.ask(move |archive| {
        let results = archive.results_of(document.listed_problems(), device.parse().ok())?;
        Ok(form(Report { documents: slice::from_ref(&document), results: &results }))
    })
    .await
}
