//! Results, with how they were found.

use serde::Serialize;

/// Past this many, only the candidates that were the best so far are kept for the chart.
const MAX_POINTS: usize = 300;

/// One problem's result on one device.
#[derive(Clone, Debug, Serialize)]
pub struct Tuned {
    /// A row of `tune --json`.
    #[serde(flatten)]
    pub result: serde_json::Value,
    /// The device in words, which also tell it from the store's other devices.
    pub hardware: String,
    /// Its search and its source.
    #[serde(flatten)]
    pub detail: Detail,
}

/// The bulky part of a result.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Detail {
    /// The search, if there was one.
    pub search: Option<Search>,
    /// The winner's source, the kernel first.
    pub source: Vec<SourceFile>,
    /// What to know about the source, or why there is none.
    pub source_note: Option<String>,
}

/// A file of a kernel's source.
#[derive(Clone, Debug, Serialize)]
pub struct SourceFile {
    /// Its name, without a folder.
    pub name: &'static str,
    /// Its text.
    pub text: String,
}

/// The course of one problem's search.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Search {
    evaluations: usize,
    failures: usize,
    points: Vec<(usize, f32)>,
    #[serde(skip)]
    best_us: Option<f64>,
}

impl Search {
    /// Adds a candidate's time, or `None` for a failure, and tells whether it is the best so far.
    pub fn record(&mut self, time_us: Option<f64>) -> bool {
        self.evaluations += 1;
        let Some(time_us) = time_us else {
            self.failures += 1;
            return false;
        };
        let is_best = self.best_us.is_none_or(|best_us| time_us < best_us);
        if is_best {
            self.best_us = Some(time_us);
        }
        if is_best || self.points.len() < MAX_POINTS {
            self.points.push((self.evaluations, time_us as f32));
        }
        is_best
    }

    /// Whether nothing has been tried.
    pub fn is_empty(&self) -> bool {
        self.evaluations == 0
    }
}
