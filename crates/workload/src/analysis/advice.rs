//! The main cause of a program's time, and the next step, in words. The terminal and the pages show the same ones.

use kernsmith_core::Problem;

use serde::Serialize;

use super::summary::WORTHWHILE_SHARE;
use super::totals::{share, time_of};
use crate::op::{needs_gpu, needs_hopper};
use crate::tensor::joined;
use crate::text::{counted, duration, percent};
use crate::{
    Candidate, Cause, Direction, Element, Family, Format, Part, Profile, Row, RowKind, Summary, TensorCores, Verdict,
};

const OPTIMIZE: &str = "`kernsmith optimize -- CMD`";
/// A cause with less than this share is not worth a sentence.
const NOTABLE_SHARE: f64 = 0.05;

/// What to tell the user. Commands are between backticks.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Advice {
    /// What takes the most time, or in a model the most FLOPs.
    pub cause: Option<Cause>,
    /// That cause and its share, as a title.
    pub headline: String,
    /// The figures behind it.
    pub reason: String,
    /// What to do about it.
    pub next_step: String,
    /// What tuning alone could gain.
    pub tuning: String,
    /// Whether `optimize` works on a notable part of the time.
    pub optimize: bool,
    /// Whether to run `tune` on the file.
    pub tune: bool,
}

pub(super) struct Adviser<'a> {
    pub profile: &'a Profile,
    /// Complete but for its advice.
    pub summary: &'a Summary,
}

impl Adviser<'_> {
    pub fn advise(&self) -> Advice {
        let Summary { parts, verdict, tuning, .. } = self.summary;
        let is_worth_tuning = matches!(verdict, Verdict::Worthwhile | Verdict::HostBound | Verdict::GainUnknown);
        let advice = Advice {
            tuning: self.tuning(),
            tune: is_worth_tuning && !tuning.candidates.is_empty(),
            ..Advice::default()
        };
        let Some(main) = parts.first() else {
            let headline = if self.is_model() { "No FLOPs are known" } else { "Nothing ran" };
            return Advice { headline: headline.to_owned(), ..advice };
        };
        Advice {
            cause: Some(main.cause),
            headline: self.headline(main),
            reason: self.reason(main),
            next_step: if self.is_model() {
                model_step(main.cause, self.has_candidate(main.cause))
            } else {
                self.next_step(main.cause)
            },
            optimize: self.within_reach().next().is_some(),
            ..advice
        }
    }

    fn has_candidate(&self, cause: Cause) -> bool {
        self.summary.tuning.candidates.iter().any(|candidate| Cause::of(&self.profile.rows[candidate.row]) == cause)
    }

    fn is_model(&self) -> bool {
        self.profile.graph.is_some()
    }

    fn on_gpu(&self) -> bool {
        self.profile.rows.first().is_some_and(|row| row.kind != RowKind::Op)
    }

    /// A CUDA graph's kernels have no ops to tell, but most programs that are traced so are PyTorch's.
    fn is_pytorch(&self) -> bool {
        match self.profile.format {
            Format::PyTorch | Format::PyProf => true,
            Format::Nsight | Format::Nvprof => {
                self.profile.rows.iter().any(|row| !row.op.is_empty() || row.long_name.contains("at::native"))
            }
            Format::Xla | Format::Onnx | Format::Mace => false,
        }
    }

    /// The share of a cause's time that is in rows of some kind.
    fn share_within(&self, cause: Cause, wanted: impl Fn(&Row) -> bool) -> f64 {
        let rows = || self.profile.rows.iter().filter(|row| Cause::of(row) == cause);
        share(time_of(rows().filter(|row| wanted(row))) as f64, time_of(rows()) as f64)
    }

    fn headline(&self, main: &Part) -> String {
        let share = percent(main.share);
        match main.cause {
            _ if self.is_model() => format!("{share} of the FLOPs are in {}", main.name),
            Cause::Host if self.on_gpu() => format!("The GPU waits for the host for {share} of a step"),
            Cause::Host => format!("{share} of a step goes to Python and bookkeeping"),
            _ if self.summary.step.is_none() => format!("{share} of the time goes to {}", main.name),
            _ => format!("{share} of a step goes to {}", main.name),
        }
    }

    fn reason(&self, main: &Part) -> String {
        let Summary { step, parts, ranks, slowest_rank, .. } = self.summary;
        let length = step
            .zip(main.time_ns)
            .map(|(step, time)| format!("That is {} of {}.", duration(time), duration(step.length_ns)));
        let others = parts[1..].iter().filter(|part| part.share >= NOTABLE_SHARE).take(2);
        let others = joined(others.map(|part| format!("{} {}", part.name, percent(part.share))), "; ");
        let others = (!others.is_empty()).then(|| format!("After that: {others}."));
        let slowest = ranks.iter().find(|rank| Some(rank.rank) == *slowest_rank).map(|slowest| {
            let least = ranks.iter().map(|rank| rank.own_ns).fold(f64::INFINITY, f64::min);
            format!(
                "Of the {}, rank {} is the slowest: it takes {} a step outside collectives, and the fastest {}.",
                counted(ranks.len(), "rank"),
                slowest.rank,
                duration(slowest.own_ns),
                duration(least)
            )
        });
        joined([length, others, slowest].into_iter().flatten(), " ")
    }

    /// The notable parts that `optimize` works on.
    fn within_reach(&self) -> impl Iterator<Item = &Part> {
        let is_pytorch = self.is_pytorch();
        let works_on = move |cause| match cause {
            Cause::Host => is_pytorch && !self.waits_are_long(),
            Cause::Pointwise | Cause::Optimizer => is_pytorch,
            Cause::Products => !self.is_model() && self.profile.format != Format::Xla && self.has_room(Family::MatMul),
            Cause::Convolutions => is_pytorch && !self.is_on_amd_gpu() && self.has_room(Family::Conv),
            Cause::Attention => self.has_tunable_attention(),
            _ => false,
        };
        self.summary.parts.iter().filter(move |part| part.share >= NOTABLE_SHARE && works_on(part.cause))
    }

    fn is_on_amd_gpu(&self) -> bool {
        self.profile.device.as_ref().is_some_and(|name| name.contains("AMD"))
    }

    fn has_tunable_attention(&self) -> bool {
        !self.is_on_amd_gpu() && self.share_within(Cause::Attention, |row| !row.problems().is_empty()) > 0.5
    }

    fn needs_another_gpu(&self, problem: &Problem) -> bool {
        let is_hopper = |name: &String| ["H100", "H20", "H800"].iter().any(|model| name.contains(model));
        needs_hopper(problem) && !self.profile.device.as_ref().is_some_and(is_hopper)
    }

    /// Whether tuning a family's ops where they ran could gain enough to matter, as far as the file tells.
    fn has_room(&self, family: Family) -> bool {
        let room = |candidate: &Candidate| match &candidate.problem {
            _ if self.profile.rows[candidate.row].family != family => 0.0,
            problem if needs_gpu(problem) && !self.on_gpu() => 0.0,
            problem if self.needs_another_gpu(problem) => 0.0,
            _ => (candidate.gain_ns.zip(candidate.time_ns))
                .map_or(candidate.share, |(gain, time)| candidate.share * share(gain, time as f64)),
        };
        self.summary.tuning.candidates.iter().map(room).sum::<f64>() >= WORTHWHILE_SHARE
            || self.profile.lacks_shapes(family)
            || self.summary.verdict == Verdict::ShapesMissing && self.profile.unseen_products > 0
    }

    /// Whether most of a cause's time is in ops that are fully known, but are no problem of the tuner's.
    fn is_mostly_untunable(&self, cause: Cause) -> bool {
        let is_known = |row: &Row| row.cost.bytes.is_some() && row.work.as_ref().is_some_and(|work| !work.lacks_window);
        self.share_within(cause, |row| {
            is_known(row) && row.problems().iter().all(|problem| self.needs_another_gpu(problem))
        }) > 0.5
    }

    fn waits_are_long(&self) -> bool {
        self.summary.activity.is_some_and(|activity| activity.long_waits_ns > activity.idle_ns / 2)
    }

    /// What `optimize` works on besides a cause, as a share and a list.
    fn rest_of_reach(&self, besides: Option<Cause>) -> Option<String> {
        let rest: Vec<_> = self.within_reach().filter(|part| Some(part.cause) != besides).collect();
        let (share, names) =
            (rest.iter().map(|part| part.share).sum(), joined(rest.iter().map(|part| part.name), "; "));
        (!rest.is_empty()).then(|| format!("another {}: {names}", percent(share)))
    }

    /// For a main cause that `optimize` works on.
    fn run_optimize(&self, cause: Cause, does: &str) -> String {
        let rest = self.rest_of_reach(Some(cause)).map(|rest| format!(" `optimize` also works on {rest}."));
        format!("Run {OPTIMIZE}: it {does}.{}", rest.unwrap_or_default())
    }

    /// For one that it leaves alone.
    fn elsewhere(&self, what: &str) -> String {
        match self.rest_of_reach(None) {
            Some(rest) => format!("{OPTIMIZE} does not {what}, but works on {rest}."),
            None => format!("`kernsmith optimize` does not {what}, and has little else to work on here."),
        }
    }

    fn next_step(&self, cause: Cause) -> String {
        let (remedy, untouched) = match cause {
            Cause::Products => return self.products_step(),
            Cause::Convolutions => return self.convolutions_step(),
            Cause::Host if self.waits_are_long() => (
                "Most of it is in a few long waits, as for input or for work outside the framework: load data ahead, \
                 in more workers, and look at what the host does in the gaps.",
                "shorten those",
            ),
            Cause::Host | Cause::Pointwise | Cause::Optimizer if self.is_pytorch() => return self.change_step(cause),
            Cause::Host => {
                ("Give each launch more work, as with a larger batch.", "change a program that is not PyTorch's")
            }
            Cause::Pointwise | Cause::Optimizer => (
                "These are bound by memory: fuse them, or keep their tensors in 16 bits.",
                "change a program that is not PyTorch's",
            ),
            Cause::Attention if self.has_tunable_attention() => {
                return self.run_optimize(cause, "tunes short and decoding attention, and keeps the kernels that win");
            }
            Cause::Attention => (
                "Try the other attention back ends, and give causality as a flag rather than as a mask.",
                "tune long attention, or attention with dropout",
            ),
            Cause::Collectives => (
                "No computing overlaps them, and their time includes the wait for the slowest rank: even out the \
                 ranks' work, overlap more, or communicate less often.",
                "tune collectives",
            ),
            Cause::Transfers => {
                ("Keep the data on the device, or copy it from pinned memory on another stream.", "change transfers")
            }
            Cause::Other => ("`kernsmith profile --by kernel --family unknown` lists it.", "tune it"),
        };
        format!("{remedy} {}", self.elsewhere(untouched))
    }

    fn change_step(&self, cause: Cause) -> String {
        let is_compiled = |row: &Row| row.name.starts_with("triton_");
        let does = match cause {
            Cause::Host if self.on_gpu() => {
                "compiles regions and replays CUDA graphs, so that the host launches less, and gives `generate` a \
                 static cache. The profiler slows the host too, so the wait is shorter without it"
            }
            Cause::Host => "compiles regions, so that less Python runs. The profiler adds to this time too",
            Cause::Optimizer => "fuses the optimizer's step, if that is not fused yet",
            _ if self.share_within(cause, is_compiled) > 0.5 => {
                "tries other changes, but most of these ops are compiled already, so expect little from fusing them"
            }
            _ => "compiles regions, which fuses such ops into fewer passes over memory",
        };
        self.run_optimize(cause, does)
    }

    fn products_step(&self) -> String {
        let is_plain_f32 = |row: &Row| {
            row.tensor_cores == TensorCores::Unused
                && row.work.as_ref().is_some_and(|work| work.element == Some(Element::F32))
        };
        let has_tf32 = self.profile.peaks.as_ref().is_some_and(|peaks| peaks.tf32 > peaks.f32);
        let precision = (has_tf32 && self.share_within(Cause::Products, is_plain_f32) > 0.5).then_some(
            "They run in f32 without tensor cores. If the model allows TF32 or 16 bits, ask for them: kernsmith never \
             lowers precision itself. ",
        );
        let step = if self.profile.format == Format::Xla {
            self.elsewhere("tune XLA's products")
        } else if self.is_mostly_untunable(Cause::Products) {
            self.elsewhere("tune the grouped, quantised or fused products that take most of that time")
        } else if self.has_room(Family::MatMul) {
            self.run_optimize(
                Cause::Products,
                "tunes the products that the program calls, and keeps the kernels that win",
            )
        } else {
            self.near_the_floor()
        };
        format!("{}{step}", precision.unwrap_or_default())
    }

    fn convolutions_step(&self) -> String {
        let untouched = if !self.is_pytorch() {
            "reach the convolutions of a program that is not PyTorch's"
        } else if self.is_on_amd_gpu() {
            "tune convolutions on AMD's GPUs"
        } else if self.is_mostly_untunable(Cause::Convolutions) {
            "tune the quantised or complex convolutions that take most of that time"
        } else if self.has_room(Family::Conv) {
            let which = if self.on_gpu() { "convolutions and gradients" } else { "forward convolutions" };
            let does = format!("tunes the {which} that the program calls, and keeps the kernels that win");
            return self.run_optimize(Cause::Convolutions, &does);
        } else if !self.on_gpu()
            && self.share_within(Cause::Convolutions, |row| row.direction == Direction::Backward) > 0.5
        {
            "tune their gradients on a CPU"
        } else {
            return self.near_the_floor();
        };
        format!("Try the channels-last layout, and a narrower type. {}", self.elsewhere(untouched))
    }

    fn near_the_floor(&self) -> String {
        let rest = self.elsewhere("change those");
        format!("They are near their floor, so only less work or a narrower type would shorten them. {rest}")
    }

    fn tuning(&self) -> String {
        let Summary { max_gain_ns, max_gain_share, verdict, .. } = self.summary;
        let limit = max_gain_ns.zip(*max_gain_share).map(|(gain, share)| {
            let (gain, time) =
                (duration(gain / self.profile.steps as f64), if self.on_gpu() { "GPU time" } else { "time in ops" });
            format!(
                "With every candidate at its floor, a step would gain at most {gain}: {} of its {time}. ",
                percent(share)
            )
        });
        let verdict = match verdict {
            Verdict::Worthwhile => "Tuning is worth trying: run `kernsmith tune` on this file.",
            Verdict::HostBound => "Tuning will shorten the step only once the GPU no longer waits for the host.",
            Verdict::LittleToGain => "Tuning alone will not help much.",
            Verdict::NothingToTune => "There is no matrix product or convolution that the tuner takes.",
            Verdict::ShapesMissing if self.profile.unseen_products > 0 => {
                "What tuning would gain is unknown: the trace lacks the kernels or the shapes of its matrix products."
            }
            Verdict::ShapesMissing if self.profile.lacks_shapes(Family::Conv) => {
                "What tuning would gain is unknown: the file lacks the shapes, or the strides and padding, of its \
                 convolutions."
            }
            Verdict::ShapesMissing => "What tuning would gain is unknown: the matrix products have no shapes.",
            Verdict::GainUnknown => {
                "What tuning would gain is unknown until it is measured: run `kernsmith tune` on this file."
            }
        };
        format!("{}{verdict}", limit.unwrap_or_default())
    }
}

fn model_step(cause: Cause, can_tune: bool) -> String {
    let trace = "A trace of the running model shows where its time goes.";
    match cause {
        Cause::Products | Cause::Convolutions if can_tune => format!("FLOPs are not time. {trace}"),
        Cause::Products | Cause::Convolutions => {
            format!("The tuner does not take {} of their kind. {trace}", cause.name())
        }
        _ => format!("kernsmith does not tune {}. {trace}", cause.name()),
    }
}
