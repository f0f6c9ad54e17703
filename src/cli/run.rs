//! `kernsmith run`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kernsmith_core::plan::Location;
use kernsmith_core::{Device, DeviceKind};
use kernsmith_dropin::plans::{self, Plans};
use kernsmith_dropin::tally::{self, Fate, Origin, Reason, Row};
use kernsmith_dropin::{Mode, system};
use kernsmith_gpu::cuda;

use super::output::{self, counted};
use super::preload::{NOTHING_INTERCEPTED, Program};
use super::{Error, Globals, Status};

#[derive(clap::Args)]
pub struct Args {
    /// Fails if there are no plans for this machine, or they are stale
    #[arg(long)]
    require_plans: bool,
    /// Ends with a line for each problem: who computed it, and why
    #[arg(long, conflicts_with = "always")]
    explain: bool,
    /// Serves every call that has a kernel, faster or not, to check a program's answers with them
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
    let program = args.program.preload(mode, globals)?;
    if args.require_plans {
        check_plans(Location::find(globals.store.as_deref())).map_err(required)?;
    }
    let folder = private_folder();
    let status = program.run(folder.as_ref().map(|folder| folder.path()));
    let rows = folder.and_then(|folder| tally::read(folder.path()).ok());
    let status = status.unwrap_or_else(|not_started| not_started.exit());

    let Some(rows) = rows else {
        output::say("kernsmith: calls were not counted, for want of a folder to write in; TMPDIR names one");
        system::exit_like(status)
    };
    if args.explain {
        explain(&rows);
    }
    let summary = Summary::of(&rows);
    output::say(if rows.is_empty() { NOTHING_INTERCEPTED.to_owned() } else { summary.line() });
    match summary.missing_plans() {
        Some(why) if args.require_plans && status.success() => Err(required(why)),
        _ => system::exit_like(status),
    }
}

fn required(why: String) -> Error {
    Error::failed(format!("--require-plans: {why}"))
}

/// A container with a read-only disk still has shared memory.
fn private_folder() -> Option<tempfile::TempDir> {
    let make = |parent: PathBuf| tempfile::Builder::new().prefix("kernsmith-").tempdir_in(parent).ok();
    [std::env::temp_dir(), Path::new("/dev/shm").to_owned()].into_iter().find_map(make)
}

/// Checks, before the program starts, that some device here has plans and that none of them is stale.
fn check_plans(location: Location) -> Result<(), String> {
    let plans = Plans::read(location).map_err(|unusable| unusable.to_string())?;
    let mut devices = kernsmith_cpu::devices(None)?;
    if let Ok(driver) = cuda::driver::driver() {
        devices.extend((0..).map_while(|index| cuda::describe(driver, index).ok()));
    }
    let count_stale = |device: &Device| {
        let is_cpu = device.id.kind() == DeviceKind::Cpu;
        let version = if is_cpu { kernsmith_cpu::family_version } else { cuda::family_version };
        plans.entries(device).filter(|entry| !plans::is_current(entry, device, version)).count()
    };
    if devices.iter().all(|device| plans.entries(device).next().is_none()) {
        let models: Vec<_> = devices.iter().map(|device| device.model.as_str()).collect();
        return Err(format!("the plan file has nothing for this machine ({})", models.join(", ")));
    }
    match devices.iter().map(count_stale).max() {
        Some(stale @ 1..) => Err(format!("{} stale; `kernsmith tune` checks them again", counted(stale, "plan"))),
        _ => Ok(()),
    }
}

fn explain(rows: &BTreeMap<Row, u64>) {
    let mut rows: Vec<_> = rows.iter().collect();
    rows.sort_by_key(|&(row, &calls)| (!matches!(row.fate, Fate::Served(_)), std::cmp::Reverse(calls)));
    for (Row { call, device, fate, .. }, calls) in rows {
        let what = match fate {
            Fate::Served(Origin::Tuned { saved_ns }) => {
                format!("served, saving {} each", output::time(*saved_ns as f64 / 1e3))
            }
            Fate::Served(Origin::Predicted) => "served by prediction".to_owned(),
            Fate::Served(Origin::Default) => "served by default".to_owned(),
            Fate::Forwarded(reason) => format!("forwarded: {}", reason.text()),
            Fate::Unsupported(why) => format!("forwarded: unsupported ({why})"),
        };
        let device = device.map(|device| format!(" on {device}")).unwrap_or_default();
        output::say(format!("kernsmith: {calls:>9} x {call}{device}: {what}"));
    }
}

/// What became of a program's calls.
#[derive(Default)]
struct Summary {
    served: u64,
    /// Of those served, the calls that no stored measurement covers.
    unmeasured: u64,
    saved_us: f64,
    forwarded: BTreeMap<Reason, u64>,
    unsupported: u64,
}

impl Summary {
    fn of(rows: &BTreeMap<Row, u64>) -> Self {
        let mut summary = Self::default();
        for (row, &calls) in rows {
            match row.fate {
                Fate::Served(origin) => {
                    summary.served += calls;
                    match origin {
                        Origin::Tuned { saved_ns } => summary.saved_us += calls as f64 * saved_ns as f64 / 1e3,
                        Origin::Predicted | Origin::Default => summary.unmeasured += calls,
                    }
                }
                Fate::Forwarded(reason) => *summary.forwarded.entry(reason).or_default() += calls,
                Fate::Unsupported(_) => summary.unsupported += calls,
            }
        }
        summary
    }

    fn line(&self) -> String {
        let reasons = self.forwarded.iter().map(|(reason, &calls)| (reason.text(), calls));
        let reasons: Vec<_> = reasons.chain([("unsupported", self.unsupported)]).filter(|it| it.1 > 0).collect();
        let forwarded: u64 = reasons.iter().map(|(_, calls)| calls).sum();
        let reasons: Vec<_> = reasons.iter().map(|(why, calls)| format!("{why}: {calls}")).collect();
        let aside = |text: String, applies: bool| if applies { format!(" ({text})") } else { String::new() };
        format!(
            "kernsmith: {} served{}, {forwarded} forwarded{}, {} saved by the stored measurements",
            counted(self.served as usize, "call"),
            aside(format!("{} of them untuned", self.unmeasured), self.unmeasured > 0),
            aside(reasons.join(", "), forwarded > 0),
            if self.saved_us > 0.0 { output::time(self.saved_us) } else { "no time".to_owned() },
        )
    }

    /// What only the calls can show: plans that do not suit the program's library, device or threads.
    fn missing_plans(&self) -> Option<String> {
        let has_no_plan = |reason: &Reason| matches!(reason, Reason::NoPlans | Reason::Untuned | Reason::NotRaced);
        if let Some(&calls) = self.forwarded.get(&Reason::Stale) {
            Some(format!("{} met a stale plan; `kernsmith tune` checks it again", counted(calls as usize, "call")))
        } else if self.served == 0 && !self.forwarded.is_empty() && self.forwarded.keys().all(has_no_plan) {
            Some("none of the program's calls has a plan; record them and tune".to_owned())
        } else {
            None
        }
    }
}
