//! The app's server.
//!
//! Pages poll for a run's state. That costs less than it seems, and unlike a stream of events it makes a reload, a
//! second tab and a broken tunnel all the same case.

mod files;
mod guard;
mod progress;
mod refusal;
mod run;
mod runs;
mod settings;
mod stored;
mod wording;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::extract::State;
use axum::response::Html;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use kernsmith_report::app_page;
use kernsmith_tune::store::StoreError;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use guard::Guard;
use refusal::Refusal;
use settings::{SETTINGS_FILE, Settings};

use crate::machine::{Found, Machine};
use crate::report::archive::{Archive, hardware};
use crate::tuning::{Target, TuningError, backends, check_vendor_names, store_path};

/// Above the largest traces, and twice what an ONNX file can hold.
const UPLOAD_LIMIT_BYTES: u64 = 4_000_000_000;
const SHUTDOWN_POLL: Duration = Duration::from_millis(200);

/// The app, listening but not yet answering.
pub struct Server {
    /// What the user should know.
    pub warnings: Vec<String>,
    listener: TcpListener,
    guard: Arc<Guard>,
    app: Arc<App>,
}

struct App {
    /// What the command line said. A run's settings go on top of it.
    target: Target,
    store: PathBuf,
    /// The target's devices, the default first.
    machine: Machine,
    settings: Mutex<Settings>,
    settings_file: PathBuf,
    shelf: Mutex<files::Shelf>,
    runs: Mutex<runs::Runs>,
}

impl App {
    /// Asks the store, on a thread that may block. It is opened for each question, since commands in a terminal may
    /// create or replace it meanwhile.
    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Archive) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Refusal> {
        let store = self.store.clone();
        let answer = tokio::task::spawn_blocking(move || question(&Archive::open(Some(&store))?)).await;
        answer.map_err(Refusal::failed)?.map_err(Refusal::failed)
    }
}

/// Every change under these locks is a single step, so a panic leaves nothing half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Server {
    /// Finds the machine's devices, makes a token and loads the settings. `host_names` are those under which the server
    /// is reached, besides `localhost` and numeric addresses.
    pub fn new(listener: TcpListener, target: Target, host_names: Vec<String>) -> Result<Self, TuningError> {
        let store = store_path(target.store.as_deref())?;
        let settings_file = store.with_extension("app.json");
        SETTINGS_FILE.check(&settings_file).map_err(|error| {
            let file = settings_file.display();
            TuningError::Usage(format!("cannot keep the settings in {file}: {error}; name another --store"))
        })?;
        let mut warnings = Vec::new();
        let saved = Settings::load(&settings_file).unwrap_or_else(|error| {
            warnings.push(format!("{}: {error}; starting with the default settings", settings_file.display()));
            None
        });
        let app = App {
            machine: machine_of(&target)?,
            target,
            store,
            settings: Mutex::new(saved.unwrap_or_default()),
            settings_file,
            shelf: Mutex::default(),
            runs: Mutex::default(),
        };
        let guard = Guard::new(host_names).map_err(|error| TuningError::Failed(error.to_string()))?;
        Ok(Self { warnings, listener, guard: Arc::new(guard), app: Arc::new(app) })
    }

    /// The address to open, with the token.
    pub fn address(&self) -> io::Result<String> {
        let bound = self.listener.local_addr()?;
        let ip = if bound.ip().is_unspecified() { IpAddr::V4(Ipv4Addr::LOCALHOST) } else { bound.ip() };
        Ok(format!("http://{}/?token={}", SocketAddr::new(ip, bound.port()), self.guard.token))
    }

    /// Answers until `shutdown` is set, then stops the runs and waits until they have stored what they measured.
    pub fn run(self, shutdown: &AtomicBool) -> io::Result<()> {
        let guard = middleware::from_fn_with_state(self.guard, guard::admit);
        let router = routes().with_state(self.app.clone()).layer(guard);
        self.listener.set_nonblocking(true)?;
        // Dropping the runtime waits for its blocking threads, which the runs are on.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            tokio::spawn(axum::serve(tokio::net::TcpListener::from_std(self.listener)?, router).into_future());
            while !shutdown.load(Ordering::Relaxed) {
                tokio::time::sleep(SHUTDOWN_POLL).await;
            }
            lock(&self.app.runs).stop_all();
            Ok(())
        })
    }
}

/// Refuses any device or library that the target names in vain.
fn machine_of(target: &Target) -> Result<Machine, TuningError> {
    target.devices.iter().try_for_each(|&id| backends::device(Some(id), None).map(drop))?;
    check_vendor_names(&target.vendors, backends::ALL.iter().map(|exports| exports.kind))?;
    let first = backends::device(target.devices.first().copied(), None)?.id;
    let mut machine = Machine::find(&[])?;
    machine.devices.retain(|found| target.devices.is_empty() || target.devices.contains(&found.device.id));
    machine.devices.sort_by_key(|found| found.device.id != first);
    Ok(machine)
}

/// The cores that this process may use.
fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(Html(app_page())))
        .route("/api/machine", get(machine))
        .route("/api/settings", get(settings).put(save_settings).patch(change_settings))
        .route("/api/files", get(files::list).post(files::upload))
        .route("/api/files/{id}", get(files::report))
        .route("/api/files/{id}/page", get(files::page))
        .route("/api/runs", get(runs::follow).post(runs::start))
        .route("/api/runs/stop", post(runs::stop))
        .route("/api/results", get(stored::results))
        .route("/api/results/detail", get(stored::detail))
        .route("/api/changes", get(stored::changes))
        .route("/api/programs", get(stored::programs))
        .route("/api/programs/neighbours", get(stored::neighbours))
}

type Shared = State<Arc<App>>;
type Answer<T> = Result<Json<T>, Refusal>;

#[derive(Deserialize)]
struct DeviceQuery {
    device: String,
}

async fn machine(State(app): Shared) -> Json<Value> {
    let offered = |Found { device, vendors, .. }: &Found| {
        let vendors: Vec<_> = vendors.iter().map(|vendor| &vendor.name).collect();
        json!({ "id": device.id, "hardware": hardware(&device.key()), "vendors": vendors })
    };
    Json(json!({
        "store": app.store.to_string_lossy(),
        "devices": app.machine.devices.iter().map(offered).collect::<Value>(),
        "absent": app.machine.absent,
        "version": env!("CARGO_PKG_VERSION"),
        "cores": cores(),
        "upload_limit_bytes": UPLOAD_LIMIT_BYTES,
    }))
}

async fn settings(State(app): Shared) -> Json<Settings> {
    Json(lock(&app.settings).clone())
}

async fn save_settings(State(app): Shared, Json(settings): Json<Settings>) -> Result<(), Refusal> {
    let saved = settings.save(&app.settings_file);
    *lock(&app.settings) = settings;
    saved.map_err(|error| Refusal::failed(format!("Cannot save {}: {error}", app.settings_file.display())))
}

/// Changes only the settings that the request names, so that one tab does not undo another's.
async fn change_settings(app: Shared, Json(changes): Json<Map<String, Value>>) -> Result<(), Refusal> {
    let mut settings = json!(*lock(&app.settings));
    changes.into_iter().for_each(|(name, value)| settings[name] = value);
    save_settings(app, Json(serde_json::from_value(settings).map_err(Refusal::bad_input)?)).await
}
