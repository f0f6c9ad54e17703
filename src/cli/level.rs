//! `kernsmith tune --level`.

use std::collections::HashMap;
use std::time::Duration;

use kernsmith_engine::tuning::{self, Effort, LevelResult, Shard, Target};
use kernsmith_tune::learn::Levels;

use super::output::{self, counted, print_line};
use super::{Error, Globals, Status, progress};

pub fn run(
    levels: Levels,
    shard: Option<Shard>,
    target: &Target,
    effort: &Effort,
    globals: &Globals,
) -> Result<Status, Error> {
    let teams = tuning::teams(levels, shard, target)?;
    let effort = Effort { budget: effort.budget.map(|budget| budget / teams.len() as u32), ..effort.clone() };
    let mut levels = Vec::new();
    for (devices, suite) in &teams {
        let estimate = Duration::from_secs((suite.estimate.as_secs() / devices.len() as u64).next_multiple_of(10));
        let names: Vec<_> = devices.iter().map(|device| device.id.to_string()).collect();
        output::say(format!(
            "This level takes about {} on {}, less what is stored.",
            humantime::format_duration(estimate),
            names.join(" and ")
        ));
        let result = progress::watch(|observer| tuning::tune_level(devices, suite, target, &effort, observer))?;
        if !globals.json {
            print(&result)?;
        }
        levels.push(result);
        if levels.iter().any(|it| it.interrupted) {
            output::say("Interrupted. Every measurement is stored, and the same command resumes.");
            break;
        }
    }
    if globals.json {
        output::print_json(&HashMap::from([("levels", &levels)]))?;
    }
    Ok(if levels.iter().any(|it| it.interrupted) {
        Status::Interrupted
    } else if levels.iter().any(|it| it.summary.failed > 0) {
        Status::Failed
    } else {
        Status::Done
    })
}

fn print(LevelResult { device, summary, elapsed_s, interrupted, .. }: &LevelResult) -> std::io::Result<()> {
    let (problems, evaluations) = (counted(summary.problems, "problem"), counted(summary.evaluations, "evaluation"));
    print_line(format!(
        "{}: {} of {problems} are tuned, after {evaluations} in {elapsed_s:.0} s",
        device.id, summary.finished
    ))?;
    if summary.failed > 0 {
        output::error(format!(
            "nothing worked on {}; `store list --all` has the logs",
            counted(summary.failed, "problem")
        ));
    }
    if summary.finished + summary.failed < summary.problems && !interrupted {
        output::say("The time ran out first. The same command goes on from here.");
    }
    if summary.quality.is_empty() {
        return Ok(());
    }
    print_line("\nThe predictor on shapes held out of its training, as geometric means:")?;
    let rows = summary.quality.iter().map(|it| {
        let shares = [it.predicted, it.default].map(|share| format!("{:.0}%", 100.0 * share));
        let ratios = [it.served_over_vendor, it.worst_over_vendor, it.tuned_over_vendor]
            .map(|ratio| ratio.map_or_else(|| "-".to_owned(), |ratio| format!("{ratio:.2}x")));
        [it.kind.clone(), it.shapes.to_string()].into_iter().chain(shares).chain(ratios).collect()
    });
    let header =
        ["model", ">shapes", ">predicted/best", ">default/best", ">served/vendor", ">at worst", ">tuned/vendor"];
    output::print_table(&header, rows)
}
