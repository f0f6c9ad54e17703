//! Every process traces a compiled region again, which takes seconds. A small gain would not win that back.

use super::timeline::Timeline;
use super::trials::Target;

/// How long a program is taken to run, unless it was seen to run for longer: one that trains, and any other.
const TRAINING_S: f64 = 600.0;
const OTHER_S: f64 = 60.0;

/// Drops each target's changes unless they repay their start. This waits for the last trial, since a small part's share
/// grows with the gains of the others.
pub fn drop_unrepaid(targets: &mut [Target], timeline: &Timeline, gpus: usize) {
    let plain_s = timeline.step_s() * timeline.steps.max(1) as f64;
    drop_unrepaid_in(targets, plain_s, if timeline.trains { TRAINING_S } else { OTHER_S }, gpus.max(1) as f64);
}

/// Each GPU has targets of its own, and they work side by side.
fn drop_unrepaid_in(targets: &mut [Target], plain_s: f64, run_s: f64, gpus: f64) {
    let (before_s, after_s) = targets.iter().filter_map(times).fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
    // Targets were timed apart from the program, so they may add up to more than it took.
    let changed_s = (plain_s - before_s / gpus).max(0.0) + after_s / gpus;
    let surveys_in_a_run = (run_s / changed_s).max(1.0);
    for target in targets {
        let startup_s = target.status.startup_s;
        let Some((before_s, after_s)) = times(target) else { continue };
        if (before_s - after_s) * surveys_in_a_run < startup_s {
            for change in target.record.changes.iter_mut().filter(|change| change.kept) {
                change.kept = false;
                change.reason =
                    format!("too small a gain ({:.2}x) to repay {startup_s:.0} s at every start", before_s / after_s);
            }
            target.status.counts.clear();
        }
    }
}

/// All the calls that the survey saw, without the changes that were kept and with them. Each builds on the one before.
fn times(target: &Target) -> Option<(f64, f64)> {
    let before_s = target.record.changes.iter().find(|change| change.kept)?.before_s?;
    Some((before_s * target.status.calls, target.record.seconds()? * target.status.calls))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// Ten calls, which take each of these times in turn as changes are added, and five seconds to start.
    fn target(seconds: &[f64]) -> Target {
        let change = |pair: &[f64]| json!({"name": "", "reason": "", "right": true, "kept": true, "before_s": pair[0], "after_s": pair[1]});
        let changes: Vec<_> = seconds.windows(2).map(change).collect();
        let record = json!({
            "key": "", "target": "", "device": "", "software": "", "changes": changes, "recipe": {}, "version": 1
        });
        let status = json!({"is_complete": true, "calls": 10, "startup_s": 5, "counts": []});
        Target { record: from_value(record).unwrap(), folder: "".into(), status: from_value(status).unwrap() }
    }

    fn kept<const N: usize>(seconds: [&[f64]; N], plain_s: f64, gpus: f64) -> [bool; N] {
        let mut targets = seconds.map(target);
        drop_unrepaid_in(&mut targets, plain_s, OTHER_S, gpus);
        targets.map(|target| target.record.applies(false))
    }

    #[test]
    fn a_small_gain_is_kept_only_in_a_long_run_or_once_the_rest_is_fast() {
        let (prompt, decoding): (&[f64], &[f64]) = (&[0.015, 0.014, 0.002], &[0.45, 0.05]);
        assert_eq!(kept([prompt], 4.65, 1.0), [false]);
        assert_eq!(kept([prompt, decoding], 4.65, 1.0), [true, true]);
        assert_eq!([kept([&[20.0, 19.0]], 200.0, 1.0), kept([&[20.0, 19.6]], 200.0, 1.0)], [[true], [false]]);
        assert_eq!(kept([&[0.6, 0.5][..]; 8], 6.0, 8.0), [true; 8]);
    }
}
