//! What the host's and the GPU's halves of a trace lack of each other: kernels without ops, and products without kernels.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::nest::{Nest, Origin};
use super::scope::Scopes;
use super::{Activity, Role};
use crate::RowKind;
use crate::tensor::joined;
use crate::text::{counted, percent};
use crate::torch::Clues;

/// Below this share of the kernels' time, those without an op do not change the answer.
const NOTABLE_SHARE: f64 = 0.25;
const PROBLEMS_NAMED: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Orphan {
    Replayed,
    QueuedEarlier,
    OutsideOps,
}

impl Orphan {
    fn explanation(self) -> &'static str {
        match self {
            Self::Replayed => {
                "as in a replayed CUDA or HIP graph: trace a step without graphs, with CPU activity on, to see its shapes"
            }
            Self::QueuedEarlier => {
                "since it was queued before the recording began: synchronise the device before starting the profiler"
            }
            Self::OutsideOps => "since it was launched outside any, or the host's ops were not recorded",
        }
    }
}

#[derive(Default)]
pub(super) struct Unmatched {
    pub warnings: Vec<String>,
    /// The products that have no kernel.
    pub products: u64,
    /// When those ran that have a kernel elsewhere in the trace, so that the GPU's events were not being recorded.
    pub unrecorded: Vec<i64>,
}

impl Unmatched {
    /// `origins` are those of the activities.
    pub fn find(nest: &Nest, scopes: &mut Scopes<'_>, activities: &[Activity], origins: &[Origin]) -> Self {
        let kernels = || activities.iter().zip(origins).filter(|(activity, _)| activity.kind == RowKind::Kernel);
        let mut unmatched = Self { warnings: orphans(nest, kernels()), ..Self::default() };

        let mut has_kernel = vec![false; nest.len() as usize];
        for site in kernels().flat_map(|(_, origin)| origin.site.into_iter().chain(origin.op)) {
            for span in nest.outwards(site) {
                if std::mem::replace(&mut has_kernel[span as usize], true) {
                    break;
                }
            }
        }
        let multiplies = |&span: &u32| nest.role(span) == Role::Op && scopes.family(span).multiplies_matrices();
        let products: Vec<u32> = (0..nest.len()).filter(multiplies).collect();
        let wrappers: HashSet<u32> = products.iter().flat_map(|&op| nest.outwards(op).skip(1)).collect();
        let innermost = products.into_iter().filter(|op| !wrappers.contains(op));
        let (ran, silent): (Vec<u32>, Vec<u32>) = innermost.partition(|&op| has_kernel[op as usize]);
        let on_gpu: HashSet<u32> = ran.into_iter().map(|op| nest.span(op).signature).collect();
        let mut problems = BTreeSet::new();
        for op in silent {
            let charge = scopes.charge(op, Clues::default(), None);
            if charge.parts.first().is_some_and(|part| part.cost.flops == Some(0)) {
                continue;
            }
            unmatched.products += 1;
            unmatched.unrecorded.extend(on_gpu.contains(&nest.span(op).signature).then_some(nest.span(op).start));
            problems.extend(charge.parts.iter().flat_map(|part| &part.work.problems).map(ToString::to_string));
        }
        if unmatched.products > 0 {
            let named = joined(problems.iter().take(PROBLEMS_NAMED), " and ");
            unmatched.warnings.push(format!(
                "left out {} with no kernel in the trace{}{named}: such an op ran on the CPU, was captured into a \
                 graph, or ran while the GPU's events were off",
                counted(unmatched.products, "product"),
                if named.is_empty() { "" } else { ", such as " },
            ));
        }
        unmatched
    }
}

fn orphans<'a>(nest: &Nest, kernels: impl Iterator<Item = (&'a Activity, &'a Origin)> + Clone) -> Vec<String> {
    let launches = &nest.timeline.launches;
    let earliest = launches.iter().map(|launch| launch.correlation.1).min();
    let is_marked = |site: u32| nest.outwards(site).any(|span| nest.role(span) == Role::Marker);
    let lone = kernels.clone().filter(|(_, origin)| origin.op.is_none() && !origin.site.is_some_and(is_marked));
    // All the kernels of a graph have the number of its one launch.
    let mut kernels_of: HashMap<_, u32> = HashMap::default();
    lone.clone().filter_map(|(kernel, _)| kernel.launch()).for_each(|id| *kernels_of.entry(id).or_default() += 1);
    let mut times: HashMap<Orphan, f64> = HashMap::default();
    for (kernel, origin) in lone {
        let is_replayed = origin.launch.is_some_and(|launch| launches[launch as usize].replays_graph)
            || kernel.launch().is_some_and(|id| kernels_of[&id] > 1)
            || &*kernel.name.long == "CUDA graph";
        let orphan = match kernel.correlation.zip(earliest) {
            Some((id, earliest)) if id < earliest => Orphan::QueuedEarlier,
            _ if is_replayed => Orphan::Replayed,
            _ => Orphan::OutsideOps,
        };
        *times.entry(orphan).or_default() += kernel.time as f64;
    }
    let whole: f64 = kernels.map(|(kernel, _)| kernel.time as f64).sum();
    let warning = |orphan: Orphan| {
        let share = Some(times.get(&orphan)? / whole).filter(|&share| share >= NOTABLE_SHARE)?;
        Some(format!("{} of the kernel time has no op, {}", percent(share), orphan.explanation()))
    };
    [Orphan::Replayed, Orphan::QueuedEarlier, Orphan::OutsideOps].into_iter().filter_map(warning).collect()
}
