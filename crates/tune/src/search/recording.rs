//! A space whose every configuration was measured, for judging a search without the hardware.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use kernsmith_core::{Config, FailureKind, Family, Param, Space, Timing, Value};
use serde::Serialize;

use super::point::Address;
use super::sampler::Sampler;
use super::{Search, csv_space, kernel_tuner};

const FAMILY: &str = "recorded";
const MAX_PARAMETERS: usize = 256;

/// A file that is not a recorded space.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RecordingError(pub(super) String);

/// One configuration as a file gives it.
pub(super) struct Row {
    pub values: Vec<Value>,
    /// `None` if the run failed.
    pub time_ms: Option<f64>,
}

/// A file's contents, whatever its format.
pub(super) struct Table {
    pub names: Vec<String>,
    pub rows: Vec<Row>,
}

/// How a replay chooses configurations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// The search that `tune` uses
    Model,
    /// Uniformly at random, as a yardstick
    Random,
}

/// The searches to run on a recording. No count is 0.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Runs {
    /// How they choose.
    pub strategy: Strategy,
    /// What each may try. A failed run costs an evaluation.
    pub evaluations: usize,
    /// The first one's seed.
    pub seed: u64,
    /// How many there are.
    pub runs: usize,
    /// The proposals that the model makes before it hears of any.
    #[serde(skip)]
    pub batch: usize,
}

/// A recorded space.
pub struct Recording {
    space: Space,
    /// In the file's order.
    times_ms: Arc<IndexMap<Config, Option<f64>>>,
    optimum_ms: f64,
    repeats: usize,
}

/// What some runs on a recording found. This is the JSON of `replay`.
#[derive(Serialize)]
pub struct Replay {
    /// The runs, with no more evaluations than there are configurations.
    #[serde(flatten)]
    pub runs: Runs,
    /// The size of the space.
    pub configurations: usize,
    /// The best time of all runs; `None` if all that they tried had failed.
    pub best_ms: Option<f64>,
    /// Its parameters.
    pub config: Option<String>,
    /// The fastest time in the space.
    pub optimum_ms: f64,
    /// The optimum over the best time found, as a mean of the runs.
    pub fraction_of_optimum: f64,
    /// That fraction after each evaluation.
    pub convergence: Vec<f64>,
}

impl Recording {
    /// Reads a CSV with one column per parameter and `time_ms`, a Kernel Tuner cache file, or T4 results.
    pub fn parse(text: &str) -> Result<Self, RecordingError> {
        Self::new(if text.trim_start().starts_with('{') { kernel_tuner::read(text)? } else { csv_space::read(text)? })
    }

    fn new(Table { names, rows }: Table) -> Result<Self, RecordingError> {
        let names: Vec<Arc<str>> = names.into_iter().map(Arc::from).collect();
        if names.is_empty() {
            return Err(RecordingError("it has no parameters".into()));
        }
        if names.len() > MAX_PARAMETERS {
            return Err(RecordingError(format!("it has more than the limit of {MAX_PARAMETERS} parameters")));
        }
        if let Some(index) = (0..names.len()).find(|&index| names[..index].contains(&names[index])) {
            return Err(RecordingError(format!("the parameter {:?} appears twice", names[index])));
        }
        let param = |(column, name): (usize, &Arc<str>)| {
            let distinct: BTreeSet<_> = rows.iter().map(|row| &row.values[column]).collect();
            let mut values: Vec<_> = distinct.into_iter().cloned().collect();
            let number = |value: &Value| value.to_string().parse().unwrap_or(f64::INFINITY);
            values.sort_by(|a, b| number(a).total_cmp(&number(b)));
            Param { name: name.clone(), values }
        };
        let params = names.iter().enumerate().map(param).collect();

        let (mut times_ms, row_count) = (IndexMap::<Config, Option<f64>>::new(), rows.len());
        let empty = Config::new(FAMILY);
        for Row { values, time_ms } in rows {
            let config = names.iter().zip(values).fold(empty.clone(), |it, (name, value)| it.with(name.clone(), value));
            let known = times_ms.entry(config).or_default();
            *known = time_ms.into_iter().chain(*known).min_by(f64::total_cmp);
        }
        let optimum_ms = times_ms.values().flatten().copied().min_by(f64::total_cmp);
        let optimum_ms = optimum_ms.ok_or_else(|| RecordingError("no configuration has a time".into()))?;
        let times_ms = Arc::new(times_ms);
        let members = Arc::clone(&times_ms);
        let rules = Arc::new(move |config: &Config| members.contains_key(config));
        let space = Space { families: vec![Family { name: FAMILY.into(), version: 0, params, starts: vec![], rules }] };
        Ok(Self { space, repeats: row_count - times_ms.len(), times_ms, optimum_ms })
    }

    /// The configurations, in the file's order.
    pub fn configs(&self) -> Vec<&Config> {
        self.times_ms.keys().collect()
    }

    /// The rows that repeat an earlier configuration. Its fastest time counts.
    pub fn repeats(&self) -> usize {
        self.repeats
    }

    /// The fastest time.
    pub fn optimum_ms(&self) -> f64 {
        self.optimum_ms
    }

    /// Runs some searches, each with the next seed.
    pub fn replay(&self, runs: Runs) -> Replay {
        let runs = Runs { evaluations: runs.evaluations.min(self.times_ms.len()), ..runs };
        let (mut convergence, mut best) = (vec![0.0; runs.evaluations], None::<(f64, Config)>);
        for run in 0..runs.runs {
            let mut tried = self.tried(runs, runs.seed.wrapping_add(run as u64)).into_iter();
            let mut least_ms = f64::INFINITY;
            for mean in &mut convergence {
                if let Some((time_ms, config)) = tried.next().and_then(|it| Some((self.times_ms[&it]?, it))) {
                    least_ms = least_ms.min(time_ms);
                    best = best.filter(|(best_ms, _)| *best_ms <= time_ms).or(Some((time_ms, config)));
                }
                *mean += (self.optimum_ms / least_ms - *mean) / (run + 1) as f64;
            }
        }
        let text = |config: &Config| config.values().map(|(name, it)| format!("{name}={it}")).collect::<Vec<_>>();
        Replay {
            runs,
            configurations: self.times_ms.len(),
            best_ms: best.as_ref().map(|(best_ms, _)| *best_ms),
            config: best.map(|(_, config)| text(&config).join(",")),
            optimum_ms: self.optimum_ms,
            fraction_of_optimum: convergence[runs.evaluations - 1],
            convergence,
        }
    }

    /// What one run tries, in order.
    fn tried(&self, Runs { strategy, evaluations, batch, .. }: Runs, seed: u64) -> Vec<Config> {
        if strategy == Strategy::Random {
            let mut order = self.configs();
            fastrand::Rng::with_seed(seed).shuffle(&mut order);
            return order.into_iter().take(evaluations).cloned().collect();
        }
        let listed = self.times_ms.keys().filter_map(|config| Address::of(config, &self.space)).collect();
        let mut tried = Vec::new();
        let evaluate = |config: &Config| {
            tried.push(config.clone());
            let timing =
                self.times_ms[config].map(|time_ms| Timing { time_us: 1e3 * time_ms, spread: 0.0, samples: 1 });
            timing.ok_or_else(|| FailureKind::Build.because("the recorded run failed"))
        };
        Search::with_sampler(Sampler::new(self.space.clone(), listed, seed)).run(evaluate, evaluations, batch);
        tried
    }
}
