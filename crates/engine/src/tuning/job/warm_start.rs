//! Starting a job's search from the winners of the programs that are most like it.

use kernsmith_core::Config;
use kernsmith_core::plan::DeviceKey;
use kernsmith_program::features::Function;
use kernsmith_program::job::Job;
use kernsmith_program::similarity::representative;
use kernsmith_program::source::{self, Options};
use kernsmith_tune::store::{Store, StoreError};
use serde::{Deserialize, Serialize};

use crate::programs::{Comparer, Program};

/// The nearest program's flags are right less than half of the time, so a few are tried.
const SEEDS: usize = 3;

/// Where a search began.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WarmStart {
    /// The neighbours whose winners were tried first, the nearest first.
    pub seeds: Vec<Seed>,
    /// Why the job has no features, if it has none.
    pub unavailable: Option<String>,
}

/// A neighbour's winner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seed {
    /// The neighbour.
    pub program: String,
    /// How far its nearest function is; `None` for an earlier version of the job itself.
    pub distance: Option<f64>,
    /// Its winner, within this job's space.
    pub config: Config,
}

/// The features of the function in which a job spends its time, or why there are none.
pub(super) fn hot_function(job: &Job) -> Result<Function, String> {
    let compiled: Result<Vec<_>, _> = job.units().iter().map(|unit| unit.functions(&Options::default())).collect();
    let mut functions = compiled.map_err(|error| error.to_string())?.concat();
    if let Some(name) = job.function() {
        functions = source::select(functions, name)?;
    }
    representative(&functions).cloned().ok_or_else(|| "its sources have no function that does anything".to_owned())
}

impl WarmStart {
    pub(super) fn find(
        job: &Job,
        function: Result<&Function, &String>,
        store: &Store,
        device: &DeviceKey,
    ) -> Result<Self, StoreError> {
        // Its own results are resumed, or under --retune unwanted.
        let mut programs = Program::select(store, "*", &[])?;
        programs.retain(|program| program.problem != Some(job.problem()));
        let earlier = programs.iter().filter(|program| program.name == job.name()).map(|program| (program, None));
        let mut nearest: Vec<_> = earlier.collect();
        if let Ok(function) = function {
            let comparable = Comparer::default().comparable(function, &programs);
            nearest.extend(comparable.nearest(function).map(|(program, _, distance)| (program, Some(distance.value))));
        }

        let default = job.space().default_config().cloned();
        let mut seeds: Vec<Seed> = Vec::new();
        for (program, distance) in nearest {
            let winner = program.winner(store, Some(device))?.filter(|winner| winner.beats_vendors());
            let config = winner.and_then(|winner| job.adapt(&winner.config));
            if let Some(config) = config.filter(|config| Some(config) != default.as_ref())
                && seeds.iter().all(|seed| seed.config != config)
            {
                seeds.push(Seed { program: program.name.clone(), distance, config });
            }
            if seeds.len() == SEEDS {
                break;
            }
        }
        Ok(Self { seeds, unavailable: function.err().cloned() })
    }
}
