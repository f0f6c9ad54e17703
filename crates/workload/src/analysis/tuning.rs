//! A profile as the tuner's input: its problems, and what is left over.

use foldhash::HashMap;
use indexmap::IndexMap;
use kernsmith_core::Problem;
use serde::Serialize;

use crate::profile::add_known;
use crate::{Family, Profile, Row, Text};

/// The problems of a trace or model. Counts and times are over the whole file; divide by `steps` for one step.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tuning {
    /// The steps that the file holds.
    pub steps: u64,
    /// The time of all rows; `None` for a model.
    pub time_ns: Option<u64>,
    /// The distinct problems, the greatest possible gain first; without peaks, the greatest share first.
    pub candidates: Vec<Candidate>,
    /// The rest, the greatest share first.
    pub untuned: Vec<Untuned>,
}

/// One problem, with its calls.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Candidate {
    /// The problem as it ran.
    pub problem: Problem,
    /// How often it ran.
    pub calls: u64,
    /// The traced time of all its calls, helper kernels included.
    pub time_ns: Option<u64>,
    /// The least time that all its calls could take on the traced device.
    pub floor_ns: Option<f64>,
    /// The difference: the most that tuning could win back.
    pub gain_ns: Option<f64>,
    /// Its share of a trace's time, or of a model's FLOPs.
    pub share: f64,
    /// The position of its first row, which has its op, layer and direction.
    pub row: usize,
    /// The layers that call it, the greatest share first.
    pub places: Vec<Place>,
}

/// A layer that calls a problem, or the layers that differ only in their numbers.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Place {
    /// The two innermost modules that have names, each with the numbers that follow it, as in `mlp.0`. A number that
    /// differs is `*`. Empty outside any module.
    pub layer: Vec<String>,
    /// Its share of a trace's time, or of a model's FLOPs.
    pub share: f64,
}

/// Work that the tuner cannot take, for one reason.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Untuned {
    /// What it is, such as `softmax` or `matrix products without shapes`.
    pub what: &'static str,
    /// The calls of ops.
    pub calls: u64,
    /// Their traced time.
    pub time_ns: Option<u64>,
    /// Its share of a trace's time, or of a model's FLOPs.
    pub share: f64,
}

impl Profile {
    /// The problems to tune, and what cannot be tuned.
    pub fn tuning(&self) -> Tuning {
        let whole = self.weight();
        let mut places = self.places(whole);
        let mut candidates = IndexMap::new();
        let slices = |row: &Row| row.work.as_ref().map_or(1, |work| work.slices);
        for group in self.grouped(|row| (!row.problems().is_empty()).then(|| (row.problems(), slices(row)))) {
            // The problems of one row take the same arithmetic, and nothing tells their times apart.
            let count = group.first.problems().len() as u64;
            for problem in group.first.problems() {
                let all = candidates.entry(problem).or_insert_with(|| Candidate {
                    problem: problem.clone(),
                    calls: 0,
                    time_ns: None,
                    floor_ns: None,
                    gain_ns: None,
                    share: 0.0,
                    row: group.index,
                    places: places.remove(problem).unwrap_or_default(),
                });
                all.calls += group.calls.div_ceil(slices(group.first));
                all.time_ns = add_known(all.time_ns, group.time_ns.map(|time| time / count));
                all.floor_ns = group.floor_ns.map(|floor| all.floor_ns.unwrap_or(0.0) + floor / count as f64);
                all.gain_ns = all.time_ns.zip(all.floor_ns).map(|(time, floor)| (time as f64 - floor).max(0.0));
                all.share += group.share_of(whole) / count as f64;
            }
        }
        let mut candidates: Vec<_> = candidates.into_values().collect();
        let merit = |candidate: &Candidate| candidate.gain_ns.unwrap_or(0.0);
        candidates.sort_by(|a, b| merit(b).total_cmp(&merit(a)).then(b.share.total_cmp(&a.share)));
        let untuned = (self.grouped(|row| row.problems().is_empty().then(|| describe(row))).into_iter())
            .filter(|group| group.weight() > 0 || group.cost.flops.is_none())
            .map(|group| Untuned {
                what: describe(group.first),
                calls: group.calls,
                time_ns: group.time_ns,
                share: group.share_of(whole),
            })
            .collect();
        Tuning { steps: self.steps, time_ns: self.graph.is_none().then_some(whole), candidates, untuned }
    }

    fn places(&self, whole: u64) -> HashMap<&Problem, Vec<Place>> {
        fn innermost(row: &Row) -> &[Text] {
            let mut named = (0..row.layer.len()).rev().filter(|&depth| !stem(&row.layer[depth]).is_empty());
            &row.layer[named.nth(1).unwrap_or(0)..]
        }
        fn stem(name: &str) -> &str {
            name.trim_end_matches(|c: char| c.is_ascii_digit())
        }
        let mut places: HashMap<&Problem, Vec<Place>> = HashMap::default();
        let mut positions = HashMap::default();
        let groups = self.grouped(|row| (!row.problems().is_empty()).then(|| (row.problems(), innermost(row))));
        for (group, problem) in groups.iter().flat_map(|group| group.first.problems().iter().map(move |it| (group, it)))
        {
            let layer = innermost(group.first);
            let own = places.entry(problem).or_default();
            let stems: Vec<_> = layer.iter().map(|name| stem(name)).collect();
            let position = *positions.entry((problem, stems)).or_insert_with(|| {
                own.push(Place { layer: layer.iter().map(|name| name.to_string()).collect(), share: 0.0 });
                own.len() - 1
            });
            own[position].share += group.share_of(whole) / group.first.problems().len() as f64;
            for (shown, name) in
                own[position].layer.iter_mut().zip(layer).filter(|(shown, name)| shown.as_str() != &***name)
            {
                *shown = format!("{}*", stem(name));
            }
        }
        for places in places.values_mut() {
            places.sort_by(|a, b| b.share.total_cmp(&a.share));
            for Place { layer, .. } in places {
                let modules = layer.chunk_by(|_, next| next == "*" || stem(next).is_empty());
                *layer = modules.map(|module| module.join(".")).collect();
            }
        }
        places
    }
}

fn describe(row: &Row) -> &'static str {
    match row.family {
        Family::MatMul => match &row.work {
            None => "matrix products without shapes",
            Some(_) if row.cost.flops == Some(0) => "overhead around matrix products",
            Some(work) if work.element.is_none() => "matrix products without types",
            Some(_) => "grouped, quantised, complex or fused products",
        },
        Family::Conv => match &row.work {
            None => "convolutions without shapes",
            Some(work) if work.lacks_window => "convolutions without strides and padding",
            Some(work) if work.element.is_none() => "convolutions without types",
            Some(_) => "quantised, complex, blocked or deformable convolutions",
        },
        Family::Attention => "fused attention",
        Family::Pointwise => "pointwise ops",
        Family::Reduction => "reductions",
        Family::Softmax => "softmax",
        Family::Norm => "normalisation",
        Family::Pool => "pooling and resampling",
        Family::Index => "embeddings and indexing",
        Family::Loss => "losses",
        Family::Optimizer => "optimizers",
        Family::Copy => "copies, casts and fills",
        Family::Transfer => "transfers between devices",
        Family::Collective => "collectives",
        Family::View => "views and bookkeeping",
        Family::Unknown => "unrecognised ops and kernels",
    }
}
