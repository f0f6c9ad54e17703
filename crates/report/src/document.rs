//! One input, as the front end shows it.

use std::path::Path;

use indexmap::IndexMap;
use kernsmith_core::Problem;
use kernsmith_workload::{
    Advice, Candidate, Format, Graph, Part, Place, Profile, Rank, RowKind, Step, Totals, counted, percent,
};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::kernels::KernelTable;

/// A trace with changing shapes can have any number of problems. The page lists this many.
const MAX_PROBLEMS: usize = 2000;
/// A problem's label names this many of the layers that call it.
const MAX_PLACES: usize = 3;

/// A trace, a model or a list of problems.
#[derive(Debug, Serialize, Default)]
pub struct Document {
    name: String,
    path: Option<String>,
    format: &'static str,
    device: Option<String>,
    #[serde(skip)]
    pub(crate) ran_on: RanOn,
    warnings: Vec<String>,
    problems: Vec<Demand>,
    #[serde(rename = "problems_omitted", serialize_with = "length")]
    lesser_problems: Vec<Demand>,
    advice: Advice,
    summary: Option<Summary>,
    model: Option<Value>,
    trace: Option<KernelTable>,
    optimized: Option<Value>,
}

/// The device whose times an input has.
#[derive(Debug, Default)]
pub(crate) enum RanOn {
    /// It is a model or a list, which any device can run.
    #[default]
    Nothing,
    Cpu,
    Gpu(Option<String>),
}

/// A problem, and how much of it an input has. For a trace or a model the figures are those of one step.
#[derive(Clone, Debug, Serialize)]
pub struct Demand {
    /// The problem.
    pub problem: Problem,
    /// Its class, or the layers that call it.
    pub label: Option<String>,
    /// How often it is called.
    pub calls: f64,
    share: Option<f64>,
    pub(crate) time_ns: Option<f64>,
    gain_ns: Option<f64>,
    gain_share: Option<f64>,
}

impl Demand {
    /// A row of a list, of which no time is known.
    pub fn listed(problem: Problem, label: Option<String>, calls: f64) -> Self {
        Self { problem, label, calls, share: None, time_ns: None, gain_ns: None, gain_share: None }
    }

    /// Its problem, as results name it.
    pub(crate) fn key(&self) -> String {
        self.problem.to_string()
    }

    fn of(candidate: Candidate, profile: &Profile) -> Self {
        let (row, steps) = (&profile.rows[candidate.row], profile.steps.max(1) as f64);
        let gain = candidate.gain_ns.zip(candidate.time_ns.filter(|&time| time > 0));
        Self {
            problem: candidate.problem,
            label: Some(format!("{}{}", row.op_or_name(), places(&candidate.places))),
            calls: candidate.calls as f64 / steps,
            share: Some(candidate.share),
            time_ns: candidate.time_ns.map(|time| time as f64 / steps),
            gain_ns: candidate.gain_ns.map(|gain| gain / steps),
            gain_share: gain.map(|(gain, time)| candidate.share * gain / time as f64),
        }
    }
}

/// Where a problem is called, as the end of its label.
fn places(places: &[Place]) -> String {
    let name = |place: &Place| if place.layer.is_empty() { "no module".to_owned() } else { place.layer.join(" › ") };
    match places {
        [] => String::new(),
        [only] if only.layer.is_empty() => String::new(),
        [only] => format!(" in {}", name(only)),
        _ => {
            let named =
                places.iter().take(MAX_PLACES).map(|place| format!("{} ({})", name(place), percent(place.share)));
            let rest =
                places.get(MAX_PLACES..).filter(|rest| !rest.is_empty()).map(|rest| format!("{} more", rest.len()));
            format!(" in {}", named.chain(rest).collect::<Vec<_>>().join(", "))
        }
    }
}

#[derive(Debug, Serialize)]
struct Summary {
    /// Of each rank.
    steps: f64,
    totals: Totals,
    each_step: EachStep,
    step: Option<Step>,
    idle_share: Option<f64>,
    parts: Vec<Part>,
    ranks: Vec<Rank>,
    slowest_rank: Option<u32>,
}

/// The totals, for one step of one rank.
#[derive(Debug, Serialize)]
struct EachStep {
    kernels: Option<f64>,
    time_ns: Option<f64>,
    flops: Option<f64>,
    bytes: Option<f64>,
}

impl Document {
    /// A trace or a model.
    pub fn of_profile(name: String, profile: &Profile) -> Self {
        let (summary, steps) = (profile.summary(), profile.steps.max(1) as f64);
        let Totals { kernels, time_ns, flops, bytes, .. } = summary.totals;
        let [kernels, time_ns, flops, bytes] =
            [kernels, time_ns, flops, bytes].map(|total| Some(total? as f64 / steps));
        let problems = summary.tuning.candidates.into_iter().map(|candidate| Demand::of(candidate, profile));
        Self {
            format: format_name(profile.format),
            device: profile.device.clone(),
            ran_on: match profile.rows.first().map(|row| row.kind) {
                None | Some(RowKind::Node) => RanOn::Nothing,
                Some(RowKind::Op) => RanOn::Cpu,
                Some(_) => RanOn::Gpu(profile.device.clone()),
            },
            advice: summary.advice,
            summary: Some(Summary {
                steps: steps / summary.ranks.len().max(1) as f64,
                totals: summary.totals,
                each_step: EachStep { kernels, time_ns, flops, bytes },
                step: summary.step,
                idle_share: summary.activity.map(|activity| activity.idle_share()),
                parts: summary.parts,
                ranks: summary.ranks,
                slowest_rank: summary.slowest_rank,
            }),
            model: profile.graph.as_ref().map(|graph| model(graph, profile)),
            trace: profile.graph.is_none().then(|| KernelTable::of(profile)),
            ..Self::of_list(name, problems, profile.warnings.clone())
        }
    }

    /// The problems of a CSV, a call log or a list. The calls of equal problems are summed.
    pub fn of_list(name: String, rows: impl IntoIterator<Item = Demand>, warnings: Vec<String>) -> Self {
        let mut distinct = IndexMap::<_, Demand>::new();
        for row in rows {
            distinct.entry(row.problem.clone()).and_modify(|same| same.calls += row.calls).or_insert(row);
        }
        let mut problems: Vec<_> = distinct.into_values().collect();
        let lesser_problems = problems.split_off(problems.len().min(MAX_PROBLEMS));
        let advice = Advice {
            headline: format!("{} to tune", counted(problems.len() + lesser_problems.len(), "problem")),
            reason: "The gain is unknown until these are tuned and raced against a vendor.".to_owned(),
            tune: !problems.is_empty(),
            ..Advice::default()
        };
        Self { name, format: "List of problems", warnings, problems, lesser_problems, advice, ..Self::default() }
    }

    /// What `optimize` found for a command, as its JSON and in sentences, with the problems that it tuned.
    pub fn of_optimized(command: &[String], mut optimized: Value, sentences: &[String], rows: Vec<Demand>) -> Self {
        optimized["command"] = json!(command);
        // The page has these among its results.
        optimized["results"].take();
        let (headline, rest) = sentences.split_first().map_or(("", &[][..]), |(first, rest)| (first.as_str(), rest));
        Self {
            format: "Program",
            advice: Advice {
                headline: headline.trim_end_matches('.').to_owned(),
                reason: rest.join(" "),
                ..Advice::default()
            },
            optimized: Some(optimized),
            ..Self::of_list(command.join(" "), rows, Vec::new())
        }
    }

    /// With the path that the page's command names, unless that was a pipe, which cannot be read again.
    #[must_use]
    pub fn at(self, path: &Path) -> Self {
        let stays = path != "-" && !path.starts_with("/dev") && (path.is_file() || path.is_dir());
        Self { path: path.to_str().filter(|_| stays).map(str::to_owned), ..self }
    }

    /// Whether its calls are those of one step.
    pub(crate) fn is_by_step(&self) -> bool {
        self.summary.is_some()
    }

    /// Problems that come from no file.
    pub fn of_arguments(rows: impl IntoIterator<Item = Demand>) -> Self {
        Self { format: "Arguments", ..Self::of_list("Problems".to_owned(), rows, Vec::new()) }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the user should know about it.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The problems that the page lists.
    pub fn listed_problems(&self) -> &[Demand] {
        &self.problems
    }

    /// All its problems.
    pub fn problems(&self) -> impl Iterator<Item = &Demand> {
        self.problems.iter().chain(&self.lesser_problems)
    }
}

fn length<S: Serializer>(problems: &[Demand], serializer: S) -> Result<S::Ok, S::Error> {
    problems.len().serialize(serializer)
}

fn format_name(format: Format) -> &'static str {
    match format {
        Format::PyTorch => "PyTorch trace",
        Format::Nsight => "Nsight Systems trace",
        Format::Nvprof => "nvprof trace",
        Format::PyProf => "PyProf trace",
        Format::Xla => "JAX trace",
        Format::Onnx => "ONNX model",
        Format::Mace => "MACE model",
    }
}

fn model(graph: &Graph, profile: &Profile) -> Value {
    let mut model = json!(graph);
    for (position, tensor) in graph.tensors.iter().enumerate() {
        let values = tensor.values.as_ref().map(|values| values.iter().copied().map(literal).collect::<Vec<_>>());
        model["tensors"][position]["values"] = json!(values);
    }
    let problems = graph
        .nodes
        .iter()
        .map(|node| json!(profile.rows[node.rows.clone()].iter().flat_map(|row| row.problems()).collect::<Vec<_>>()));
    model["problems"] = problems.collect();
    model
}

/// A value as text, since masks hold infinities, which JSON lacks. A widened f32 gets no more digits than it had.
fn literal(value: f64) -> String {
    let (single, is_extreme) = (value as f32, value != 0.0 && !(1e-4..1e15).contains(&value.abs()));
    match (f64::from(single) == value && (is_extreme || value.fract() != 0.0), is_extreme) {
        (true, true) => format!("{single:e}"),
        (true, false) => single.to_string(),
        (false, true) => format!("{value:e}"),
        (false, false) => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_read_as_they_were_written() {
        let values = [0.0, -1.0, 2147483648.0, f64::from(0.1_f32), f64::from(1e-12_f32), 0.1, f64::NEG_INFINITY];
        assert_eq!(values.map(super::literal), ["0", "-1", "2147483648", "0.1", "1e-12", "0.1", "-inf"]);
    }
}
