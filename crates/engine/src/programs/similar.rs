//! The stored functions that are most like a given one. These structs are the JSON of `similar`.

use kernsmith_core::Config;
use kernsmith_program::features::Function;
use kernsmith_program::job;
use kernsmith_program::similarity::{Difference, Distance, Metric, Ruler};
use kernsmith_tune::store::{Store, Winner};
use serde::Serialize;

use super::Program;
use crate::tuning::{Observer, TuningError};
use crate::words::counted;

/// How many of the features that differ most are shown.
const DIFFERENCES: usize = 3;

/// How functions are compared. Unless it is told otherwise, only the counts of one extractor are.
#[derive(Clone, Copy, Default)]
pub struct Comparer {
    /// How distance is measured.
    pub metric: Metric,
    /// Whether functions are compared that different extractors counted.
    pub mix_extractors: bool,
}

/// The stored functions that can be compared with some function, and the metric fitted to them.
pub struct Comparable<'a> {
    known: Vec<(&'a Program, &'a Function)>,
    ruler: Ruler,
}

/// How two functions differ.
#[derive(Serialize)]
pub struct Comparison<'a> {
    metric: Metric,
    functions: [&'a str; 2],
    /// `None` if either is empty.
    pub distance: Option<f64>,
    /// The features that differ most.
    pub differences: Vec<Difference>,
}

/// A function's nearest stored ones.
#[derive(Serialize)]
pub struct Neighbourhood<'a> {
    /// The function.
    pub name: &'a str,
    /// Whether it has no instructions, and so no neighbours.
    pub empty: bool,
    /// The nearest first.
    pub neighbours: Vec<Neighbour<'a>>,
}

/// One of those.
#[derive(Serialize)]
pub struct Neighbour<'a> {
    /// Its program.
    pub program: &'a str,
    /// Its own name.
    pub name: &'a str,
    extractor: &'static str,
    /// How far it is.
    pub distance: f64,
    /// The features that differ most.
    pub differences: Vec<Difference>,
    /// `None` if its program was never tuned.
    pub best: Option<Best>,
}

/// A program's best known configuration, which may be a baseline.
#[derive(Serialize)]
pub struct Best {
    config: Config,
    /// As it is given to the compiler.
    pub flags: String,
    /// Over its best baseline.
    pub speedup: Option<f64>,
}

impl Comparer {
    fn can_compare(self, a: &Function, b: &Function) -> bool {
        self.mix_extractors || a.extractor == b.extractor
    }

    /// Those of the programs' functions that can be compared with this one.
    pub fn comparable<'a>(self, function: &Function, programs: &'a [Program]) -> Comparable<'a> {
        let known: Vec<_> = Program::functions_of(programs).filter(|it| self.can_compare(function, it.1)).collect();
        Comparable { ruler: Ruler::new(self.metric, known.iter().map(|(_, function)| *function)), known }
    }

    /// Compares two functions. If none like them is stored, the metric is fitted to `their_files`.
    pub fn compare<'a>(
        self,
        [a, b]: [&'a Function; 2],
        their_files: &[Function],
        programs: &[Program],
    ) -> Result<Comparison<'a>, TuningError> {
        if !self.can_compare(a, b) {
            return Err(TuningError::Usage(format!(
                "{} was counted by {} and {} by {}, so their distance would mislead; --mix-extractors gives it anyway",
                a.name, a.extractor, b.name, b.extractor
            )));
        }
        let Comparable { known, ruler } = self.comparable(a, programs);
        let ruler = if known.is_empty() { Ruler::new(self.metric, their_files) } else { ruler };
        let (distance, differences) = ruler.between(a, b).map(|it| (it.value, largest(it))).unzip();
        let differences = differences.unwrap_or_default();
        Ok(Comparison { metric: self.metric, functions: [&a.name, &b.name], distance, differences })
    }

    /// The `count` nearest stored functions to each of some, which one extractor counted. There is at least one.
    pub fn neighbourhoods<'a>(
        self,
        functions: &'a [Function],
        (store, programs): (&Store, &'a [Program]),
        count: usize,
        observer: &Observer,
    ) -> Result<Vec<Neighbourhood<'a>>, TuningError> {
        let comparable = self.comparable(&functions[0], programs);
        if let foreign @ 1.. = Program::functions_of(programs).count() - comparable.known.len() {
            let foreign = counted(foreign, "stored function");
            observer
                .warn(&format!("left out {foreign} that another extractor counted; --mix-extractors includes them"));
        }
        if comparable.known.is_empty() {
            let why = "no stored function to compare with; `kernsmith features FILE --save` stores some";
            return Err(TuningError::Usage(why.to_owned()));
        }
        let neighbour = |(program, other, distance): (&'a Program, &'a Function, Distance)| {
            Ok(Neighbour {
                program: &program.name,
                name: &other.name,
                extractor: other.extractor.name(),
                distance: distance.value,
                differences: largest(distance),
                best: program.winner(store, None)?.map(Best::of),
            })
        };
        let neighbourhood = |function: &'a Function| {
            let neighbours = comparable.nearest(function).take(count).map(neighbour);
            let neighbours = neighbours.collect::<Result<_, TuningError>>()?;
            Ok(Neighbourhood { name: &function.name, empty: function.is_empty(), neighbours })
        };
        functions.iter().map(neighbourhood).collect()
    }
}

impl<'a> Comparable<'a> {
    /// Each that has a distance to a function, the nearest first.
    pub fn nearest(&self, function: &Function) -> impl Iterator<Item = (&'a Program, &'a Function, Distance)> {
        let ranked = self.ruler.rank(function, self.known.iter().map(|(_, function)| *function));
        ranked.into_iter().map(|(index, distance)| (self.known[index].0, self.known[index].1, distance))
    }
}

fn largest(distance: Distance) -> Vec<Difference> {
    distance.differences.into_iter().take(DIFFERENCES).collect()
}

impl Best {
    fn of(winner: Winner) -> Self {
        match winner.best_vendor() {
            Some((baseline, times)) if !winner.beats_vendors() => {
                Self { config: times.config.clone(), flags: baseline.name.clone(), speedup: None }
            }
            baseline => {
                let baseline_us = baseline.map(|(_, times)| times.timing.time_us).or(winner.untuned_us);
                let speedup = baseline_us.map(|baseline_us| baseline_us / winner.timing.time_us);
                Self { flags: job::describe(&winner.config), config: winner.config, speedup }
            }
        }
    }
}
