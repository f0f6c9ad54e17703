//! `kernsmith run`.

use std::collections::BTreeMap;

use kernsmith_core::plan::Location;
use kernsmith_core::{Device, DeviceId, DeviceKind};
use kernsmith_dispatch::{Origin, Plans, Reason, is_current, is_for};
use kernsmith_dropin::tally::{self, Counter, Fate, Row, Total};
use kernsmith_dropin::{Mode, system};
use kernsmith_engine::launch::tally_folder;
use kernsmith_engine::record::rows_that_matter;
use kernsmith_gpu::cuda;

use super::output::{self, counted};
use super::preload::{self, NOTHING_INTERCEPTED, Program};
use super::{Error, Globals, Status, unpack};

#[derive(clap::Args)]
pub struct Args {
    /// Fails if there are no plans for this machine, or they are stale
    #[arg(long)]
    require_plans: bool,
    /// Ends with a line for each problem that matters: who computed it, and why
    #[arg(long, conflicts_with = "always")]
    explain: bool,
    /// Applies every change and kernel that was right, faster or not, to check a program's answers with them
    #[arg(long)]
    always: bool,
    #[command(flatten)]
    program: Program,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    let mode = match (args.always, args.explain) {
        (true, _) => Mode::Always,
        (_, true) => Mode::Explain,
        _ => Mode::Serve,
    };
    let mut program = args.program.preload(mode, globals)?;
    if args.require_plans {
        check_plans(Location::find(globals.store.as_deref())).map_err(required)?;
    }
    let changes = unpack::install(&mut program, globals, mode);
    let folder = tally_folder();
    let tally = folder.as_ref().map(|folder| folder.path());
    let status = preload::run(program, tally);
    let rows = tally.filter(|folder| tally::is_complete(folder)).and_then(|folder| tally::read_totals(folder).ok());
    let changed = tally.map(kernsmith_torch::applied).unwrap_or_default();
    drop((folder, changes));
    let status = status.unwrap_or_else(|code| std::process::exit(code));

    if !changed.is_empty() {
        output::say(format!("kernsmith: changed {}", Vec::from_iter(changed.clone()).join("; ")));
    }
    let missing_plans = match rows {
        Some(rows) if rows.is_empty() && !changed.is_empty() => None,
        Some(rows) => report(&rows, mode),
        None => {
            output::say("kernsmith: calls were not counted, for want of room in a temporary folder; TMPDIR names one");
            Some("the calls were not counted, so it is not known whether they had plans".to_owned())
        }
    };
    match missing_plans {
        Some(why) if args.require_plans && status.success() => Err(required(why)),
        _ => system::exit_like(status),
    }
}

/// Says what became of the calls, and returns why their plans were missing, if they were.
fn report(rows: &BTreeMap<Row, Total>, mode: Mode) -> Option<String> {
    if mode == Mode::Explain {
        explain(rows);
    }
    let summary = Summary::of(rows);
    output::say(if rows.is_empty() { NOTHING_INTERCEPTED.to_owned() } else { summary.line(mode) });
    summary.missing_plans()
}

fn required(why: String) -> Error {
    Error::failed(format!("--require-plans: {why}"))
}

/// Checks, before the program starts, that some device here has plans and that none of them is stale.
fn check_plans(location: Location) -> Result<(), String> {
    let plan = Plans::read(location).and_then(|plans| plans.whole()).map_err(|unusable| unusable.to_string())?;
    let entries = |device: &Device| -> Vec<_> {
        plan.devices.iter().filter(|section| is_for(&section.key, device)).flat_map(|it| it.entries.values()).collect()
    };
    let mut devices = kernsmith_cpu::devices(None)?;
    if let Ok(driver) = cuda::driver::driver() {
        devices.extend((0..).map_while(|index| cuda::describe(driver, index).ok()));
    }
    let count_stale = |device: &Device| {
        let is_cpu = device.id.kind() == DeviceKind::Cpu;
        let version = if is_cpu { kernsmith_cpu::family_version } else { cuda::family_version };
        entries(device).into_iter().filter(|entry| !is_current(entry, device, &version)).count()
    };
    if plan.changes.is_empty() && devices.iter().all(|device| entries(device).is_empty()) {
        let models: Vec<_> = devices.iter().map(|device| device.model.as_str()).collect();
        return Err(format!("the plan file has nothing for this machine ({})", models.join(", ")));
    }
    match devices.iter().map(count_stale).max() {
        Some(stale @ 1..) => Err(format!("{} stale; `kernsmith tune` checks them again", counted(stale, "plan"))),
        _ => Ok(()),
    }
}

/// The CPU's calls were timed, so they go by time, and end after those that matter.
fn explain(rows: &BTreeMap<Row, Total>) {
    let mut rows: Vec<_> = rows.iter().collect();
    rows.sort_by_key(|(row, total)| std::cmp::Reverse((total.time, matches!(row.fate, Fate::Served(_)), total.calls)));
    let (on_cpu, others): (Vec<_>, Vec<_>) = rows.into_iter().partition(|(row, _)| row.device == Some(DeviceId::Cpu));
    let times_us: Vec<_> = on_cpu.iter().map(|(_, total)| total.time.as_secs_f64() * 1e6).collect();
    let shown = rows_that_matter(&times_us);
    for (Row { call, device, fate, .. }, Total { calls, time }) in others.iter().chain(&on_cpu[..shown]) {
        let what = match fate {
            Fate::Served(Origin::Tuned) => "served by its tuned kernel".to_owned(),
            Fate::Served(Origin::Predicted) => "served by prediction".to_owned(),
            Fate::Served(Origin::Default) => "served by default".to_owned(),
            Fate::Forwarded(reason) => format!("forwarded: {}", reason.text()),
            Fate::Unsupported(why) => format!("forwarded: unsupported ({why})"),
        };
        let device = device.map(|device| format!(" on {device}")).unwrap_or_default();
        let time = if time.is_zero() { String::new() } else { output::time(time.as_secs_f64() * 1e6) };
        output::say(format!("kernsmith: {time:>8} {calls:>9} x {call}{device}: {what}"));
    }
    if shown < times_us.len() {
        let (rows, time) = (counted(times_us.len() - shown, "more row"), output::time(times_us[shown..].iter().sum()));
        output::say(format!("kernsmith: {time:>8} in {rows} on the CPU, which `kernsmith record` lists"));
    }
}

/// What became of a program's calls.
#[derive(Default)]
struct Summary {
    served: u64,
    /// Of those served, the calls that no stored measurement covers.
    untuned: u64,
    forwarded: BTreeMap<Reason, u64>,
    unsupported: u64,
}

impl Summary {
    fn of(rows: &BTreeMap<Row, Total>) -> Self {
        let mut summary = Self::default();
        for (row, &Total { calls, .. }) in rows {
            match row.fate {
                Fate::Served(origin) => {
                    summary.served += calls;
                    summary.untuned += if origin == Origin::Tuned { 0 } else { calls };
                }
                Fate::Forwarded(reason) => *summary.forwarded.entry(reason).or_default() += calls,
                Fate::Unsupported(_) => summary.unsupported += calls,
            }
        }
        summary
    }

    fn line(&self, mode: Mode) -> String {
        let reasons = self.forwarded.iter().map(|(reason, &calls)| (reason.text(), calls));
        let reasons: Vec<_> = reasons.chain([("unsupported", self.unsupported)]).filter(|it| it.1 > 0).collect();
        let forwarded: u64 = reasons.iter().map(|(_, calls)| calls).sum();
        // Very short calls are counted only up to a limit.
        let at_least = |has_reached_it: bool| if has_reached_it && mode == Mode::Serve { "at least " } else { "" };
        let may_be_more = reasons.iter().any(|&(_, calls)| calls >= Counter::LIMIT);
        let reasons: Vec<_> = reasons.iter().map(|(why, calls)| format!("{why}: {calls}")).collect();
        let aside = |text: String, applies: bool| if applies { format!(" ({text})") } else { String::new() };
        format!(
            "kernsmith: {}{} served{}, {}{forwarded} forwarded{}",
            at_least(self.served >= Counter::LIMIT),
            counted(self.served as usize, "call"),
            aside(format!("{} of them untuned", self.untuned), self.untuned > 0),
            at_least(may_be_more),
            aside(reasons.join(", "), forwarded > 0),
        )
    }

    /// What only the calls can show: plans that do not suit the program's library, device or threads.
    fn missing_plans(&self) -> Option<String> {
        let has_no_plan =
            |reason: &Reason| matches!(reason, Reason::NoPlans | Reason::Untuned | Reason::NotRaced | Reason::Threads);
        if let Some(&calls) = self.forwarded.get(&Reason::Stale) {
            Some(format!("{} met a stale plan; `kernsmith tune` checks it again", counted(calls as usize, "call")))
        } else if self.served == 0 && !self.forwarded.is_empty() && self.forwarded.keys().all(has_no_plan) {
            Some("none of the program's calls has a plan; record them and tune".to_owned())
        } else {
            None
        }
    }
}
