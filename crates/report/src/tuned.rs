//! Results, with how they were found.

use serde::{Serialize, Serializer};
use serde_json::Value;

/// Past this many, only the candidates that were the best so far are kept for the chart.
const MAX_POINTS: usize = 300;

/// One problem's result on one device.
#[derive(Clone, Debug)]
pub struct Tuned {
    /// A row of `tune --json`.
    pub result: Value,
    /// The device in words, which also tell it from the store's other devices.
    pub hardware: String,
    /// Whether its race was disturbed.
    pub is_unsteady: bool,
    /// Its search and its source.
    pub detail: Detail,
}

impl Tuned {
    /// The problem, as its input has it.
    pub fn problem(&self) -> &str {
        self.result["problem"].as_str().unwrap_or_default()
    }

    /// Only a CPU's results are kept by their threads.
    pub(crate) fn is_of_cpu(&self) -> bool {
        !self.result["threads"].is_null()
    }

    pub(crate) fn has_no_kernels(&self) -> bool {
        self.result["status"] == "unsupported"
    }

    pub(crate) fn has_vendor(&self) -> bool {
        !self.result["vendor"].is_null()
    }

    /// The time without tuning: the vendor's or, if there is none, that of our default. A library that the program
    /// does not use says nothing of it.
    pub(crate) fn before_us(&self) -> Option<f64> {
        let before_us = self.result["vendor"]["time_us"].as_f64().or(self.result["untuned_us"].as_f64());
        before_us.filter(|&time| time > 0.0 && self.result["own_library"] != false)
    }

    /// The time of whichever kernel a program gets.
    pub(crate) fn served_us(&self) -> Option<f64> {
        let vendor_us = self.result["vendor"]["time_us"].as_f64().filter(|_| self.result["served"] == "vendor");
        vendor_us.or(self.result["time_us"].as_f64())
    }

    /// Why our kernel is not used, though it had the shorter time.
    pub(crate) fn why_unused(&self) -> Option<&'static str> {
        self.result["speedup"].as_f64().filter(|&speedup| speedup > 1.0)?;
        if self.result["own_library"] == false {
            Some("The program's own library did not race, so its calls stay with that library.")
        } else if self.result["served"] != "vendor" {
            None
        } else if self.result["unconfirmed"] == true {
            Some(
                "Ours led, but the machine was too busy to confirm it. The vendor's kernel is used until tuning races them again.",
            )
        } else {
            Some("Ours led by less than the noise of the race, so the vendor's kernel is used.")
        }
    }
}

impl Serialize for Tuned {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Shown<'a> {
            #[serde(flatten)]
            result: &'a Value,
            hardware: &'a str,
            is_unsteady: bool,
            served_us: Option<f64>,
            possible_gain_us: Option<f64>,
            why_unused: Option<&'static str>,
            #[serde(flatten)]
            detail: &'a Detail,
        }
        let Self { result, hardware, is_unsteady, detail } = self;
        let untuned_us = self.before_us().or(result["time_us"].as_f64());
        let possible_gain_us = untuned_us.zip(result["floor_us"].as_f64()).map(|(time, floor)| (time - floor).max(0.0));
        let (served_us, why_unused) = (self.served_us(), self.why_unused());
        Shown { result, hardware, is_unsteady: *is_unsteady, served_us, possible_gain_us, why_unused, detail }
            .serialize(serializer)
    }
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
