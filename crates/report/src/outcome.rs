//! What a device's results mean for an input: whether they are its own, and what they save.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use kernsmith_workload::{counted, duration};
use serde::Serialize;

use crate::document::RanOn;
use crate::{Demand, Document, Tuned};

/// One device's results, for one document.
#[derive(Debug, Serialize, Default)]
pub(crate) struct Outcome<'a> {
    hardware: &'a str,
    applies: bool,
    headline: String,
    reason: String,
    warnings: Vec<String>,
    is_complete: bool,
    saved_us: BTreeMap<String, f64>,
}

impl<'a> Outcome<'a> {
    /// One for each device, or number of threads, that has results for the document. Those that apply come first.
    pub fn all(document: &Document, results: &'a [Tuned]) -> Vec<Self> {
        let mut devices = IndexMap::<&str, HashMap<&str, &Tuned>>::new();
        for result in results {
            devices.entry(&result.hardware).or_default().entry(result.problem()).or_insert(result);
        }
        let of_device = |(hardware, results): (&'a str, HashMap<&str, &Tuned>)| {
            let own = |demand| Some((demand, *results.get(Demand::key(demand).as_str())?));
            let own: Vec<_> = document.listed_problems().iter().filter_map(own).collect();
            (!own.is_empty()).then(|| Self::of(document, hardware, &own))
        };
        let mut outcomes: Vec<_> = devices.into_iter().filter_map(of_device).collect();
        outcomes.sort_by_key(|outcome| !outcome.applies);
        outcomes
    }

    fn of(document: &Document, hardware: &'a str, results: &[(&Demand, &Tuned)]) -> Self {
        let total = document.problems().count();
        let count = |wanted: fn(&Tuned) -> bool| results.iter().filter(|(_, result)| wanted(result)).count();
        let problems = |count: usize| counted(count, "problem");
        let caveats = [
            (count(|result| result.is_unsteady), "the times were unsteady, as on a busy machine"),
            (count(Tuned::has_no_kernels), "this device has no kernels"),
            (count(|result| result.why_unused().is_some()), "our kernel was faster, but is not used; Tuning says why"),
        ];
        let warnings = caveats.into_iter().filter(|&(count, _)| count > 0);
        let idle = Self {
            hardware,

            warnings: warnings.map(|(count, what)| format!("For {}, {what}.", problems(count))).collect(),
            is_complete: count(|result| result.served_us().is_some() || result.has_no_kernels())
                == document.listed_problems().len(),
            ..Self::default()
        };
        let elsewhere = match &document.ran_on {
            RanOn::Gpu(Some(name)) if !name.trim().eq_ignore_ascii_case(hardware.trim()) => Some(name.as_str()),
            RanOn::Gpu(None) => Some("a GPU that it does not name"),
            RanOn::Cpu if !results[0].1.is_of_cpu() => Some("a CPU"),
            _ => None,
        };
        if let Some(traced) = elsewhere {
            let reason = format!(
                "The results under Tuning are from {hardware}. They say nothing of this trace, which ran on {traced}."
            );
            return Self { reason, ..idle };
        }

        let times = |&(demand, result): &(&Demand, &Tuned)| {
            let (before_us, served_us) = (result.before_us()?, result.served_us()?);
            // The race and the trace differ in caches, clocks and threads. A step cannot save time that it did not take.
            let all_us = (demand.calls * before_us).min(demand.time_ns.map_or(f64::INFINITY, |time| time / 1e3));
            Some((demand.key(), all_us, all_us * (1.0 - served_us / before_us)))
        };
        // A traced program never ran our default, and gains over it do not add to those over a vendor.
        let needs_vendor = count(Tuned::has_vendor) > 0 || !matches!(document.ran_on, RanOn::Nothing);
        let comparable = results.iter().filter(|(_, result)| result.has_vendor() || !needs_vendor);
        let compared: Vec<_> = comparable.filter_map(times).collect();
        if compared.is_empty() {
            let reason =
                format!("No result from {hardware} has a rival's time to compare with; Tuning has what there is.");
            return Self { reason, ..idle };
        }
        let (before_us, saved_us) =
            compared.iter().fold((0.0, 0.0), |sum, (_, before, saved)| (sum.0 + before, sum.1 + saved));
        let rival = if needs_vendor { "the vendor's" } else { "our untuned default's" };
        let part = if compared.len() < total { format!("{} of ", compared.len()) } else { String::new() };
        let measured = format!("Measured for {part}{} on {hardware}", problems(total));
        let (headline, reason) = if saved_us > 0.0 {
            let [before, saved, after] = [before_us, saved_us, before_us - saved_us].map(|time| duration(1e3 * time));
            let span = if document.is_by_step() { "a step" } else { "over all calls" };
            let speedup = before_us / (before_us - saved_us);
            (
                format!("Tuning saves {saved} {span}"),
                format!("{measured}: {after} in place of {rival} {before}, {speedup:.2}\u{d7} as fast."),
            )
        } else {
            ("Tuning found nothing faster".to_owned(), format!("{measured}: {rival} time stands."))
        };
        let saved_us = compared.into_iter().map(|(problem, _, saved_us)| (problem, saved_us)).collect();
        Self { applies: true, headline, reason, saved_us, ..idle }
    }
}
