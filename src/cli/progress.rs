//! Showing a run's progress on stderr, and stopping it at Ctrl-C.

use std::sync::atomic::Ordering;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kernsmith_engine::tuning::{Event, Observer, Stage};
use kernsmith_tune::worker::Cancel;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::Status;
use super::output::{self, counted};

/// Where there is no terminal for a bar, a line is printed this often.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

/// Does `work` under a progress bar.
pub fn watch<T>(work: impl FnOnce(&Observer<'_>) -> T) -> T {
    let style = ProgressStyle::with_template("{bar:24} {elapsed:>3}  {wide_msg}").expect("the template is valid");
    let bar = ProgressBar::new(1).with_style(style).with_finish(ProgressFinish::AndClear);
    let state = Mutex::new(State { started: Instant::now(), last_line: Instant::now(), budget: None, measurements: 0 });
    let on_event = |event: Event<'_>| state.lock().expect("showing progress does not panic").show(&bar, event);
    work(&Observer { on_event: &on_event, cancel: cancel_on_signal() })
}

/// Does `work` that tells of its progress in notes of its own.
pub fn listen<T>(work: impl FnOnce(&Observer<'_>) -> T) -> T {
    hear(|observer| work(&Observer { cancel: cancel_on_signal(), ..*observer }))
}

/// The same for work that a Ctrl-C may simply end.
pub fn hear<T>(work: impl FnOnce(&Observer<'_>) -> T) -> T {
    let on_event = |event: Event<'_>| match event {
        Event::Note(text) => output::say(text),
        Event::Warning(text) => output::warn(text),
        _ => {}
    };
    work(&Observer { on_event: &on_event, ..Observer::default() })
}

/// A flag that the first Ctrl-C or SIGTERM sets. A second ends the process at once.
pub fn cancel_on_signal() -> Cancel {
    static CANCEL: OnceLock<Cancel> = OnceLock::new();
    let register = || {
        let cancel = Cancel::default();
        for signal in [SIGINT, SIGTERM] {
            // Without a handler the signal kills the process, which loses nothing either.
            let _ =
                signal_hook::flag::register_conditional_shutdown(signal, Status::Interrupted as i32, cancel.clone());
            let _ = signal_hook::flag::register(signal, cancel.clone());
        }
        cancel
    };
    CANCEL.get_or_init(register).clone()
}

/// Whether the user has asked to stop.
pub fn is_interrupted() -> bool {
    cancel_on_signal().load(Ordering::Relaxed)
}

struct State {
    started: Instant,
    last_line: Instant,
    budget: Option<Duration>,
    measurements: usize,
}

impl State {
    fn show(&mut self, bar: &ProgressBar, event: Event<'_>) {
        match event {
            Event::Started { device, vendors, problems, budget } => {
                (self.started, self.last_line, self.budget) = (Instant::now(), Instant::now(), budget);
                bar.set_length(budget.map_or(problems as u64, |budget| budget.as_millis() as u64));
                let names: Vec<_> = vendors.iter().map(|vendor| vendor.name.as_str()).collect();
                let rivals = match names.as_slice() {
                    [] => "no vendor library, so the comparison is with our untuned default".to_owned(),
                    names => format!("against {}", names.join(", ")),
                };
                let model = output::model(&device.model, device.threads);
                bar.suspend(|| {
                    output::say(format!("{} ({model}): {}, {rivals}", device.id, counted(problems, "problem")))
                });
            }
            Event::Working { problem, stage: Stage::Survey { done, total } } => {
                bar.set_message(format!("{} of {total}: {problem}", done + 1));
                if self.budget.is_none() {
                    bar.set_position(done as u64);
                }
            }
            Event::Working { problem, stage: Stage::Search } => bar.set_message(format!("searching {problem}")),
            Event::Working { stage: Stage::CrossValidation { done, total }, .. } => {
                bar.set_message(format!("racing held-out predictions: {} of {total}", done + 1));
            }
            Event::Working { stage: Stage::EdgeChecks { done, total }, .. } => {
                bar.set_message(format!("verifying the predictor's kernels: {} of {total} checks", done + 1));
            }
            Event::Measured { .. } => self.measurements += 1,
            Event::Raced { .. } => {}
            Event::Note(text) => bar.suspend(|| output::say(text)),
            Event::Warning(text) => bar.suspend(|| output::warn(text)),
        }
        if self.budget.is_some() {
            bar.set_position(self.started.elapsed().as_millis() as u64);
        }
        if bar.is_hidden() && self.last_line.elapsed() > LINE_INTERVAL {
            self.last_line = Instant::now();
            let done = counted(self.measurements, "measurement");
            output::say(format!("{:.0?}, {done}; {}", self.started.elapsed(), bar.message()));
        }
    }
}
