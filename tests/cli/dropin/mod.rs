//! The drop-in libraries, inside real programs, and the two commands that preload them.

mod agreement;
mod blas;
mod commands;
mod cublas;
mod differential;
mod embedded;
mod netlib;
mod optimize;
mod signals;
mod times;

use std::path::{Path, PathBuf};
use std::process::Command;

use kernsmith_core::plan::{DeviceKey, DevicePlan, Entry, Plan, Rival};
use kernsmith_core::{Config, Device, Limits, Problem};

use crate::user::{Ran, User};

/// Where cargo puts the libraries that it builds for these tests.
fn libraries() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().to_owned()
}

impl User {
    /// A shell command, in which `kernsmith` is the executable, `$DROP_INS` holds both libraries, and `$PROGRAMS`
    /// holds the tests' sources. This user's folder is on the loader's path.
    fn shell_command(&self, script: &str) -> Command {
        let executable = Path::new(env!("CARGO_BIN_EXE_kernsmith"));
        let mut command = self.program("sh");
        command.arg("-c").arg(script).env_remove("OMP_NUM_THREADS").env("LD_LIBRARY_PATH", self.path(""));
        command.env("PATH", format!("{}:{}", executable.parent().unwrap().display(), std::env::var("PATH").unwrap()));
        command.env("XDG_CACHE_HOME", self.path("cache"));
        command.env("KERNSMITH_LIBRARY_PATH", libraries()).env("DROP_INS", libraries());
        command.env("PROGRAMS", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/dropin/programs"));
        command
    }

    fn shell(&self, script: &str) -> Ran {
        self.shell_command(script).output().unwrap().into()
    }

    /// The lines of `calls.csv` after its header, without their times, and with this user's folder left out of paths.
    fn logged(&self) -> Vec<String> {
        let log = String::from_utf8(self.read("calls.csv")).unwrap().replace(self.path("").to_str().unwrap(), "");
        let untimed = |line: &str| line.rsplitn(3, ',').last().unwrap().to_owned();
        log.lines().skip_while(|line| line.starts_with('#')).skip(1).map(untimed).collect()
    }

    fn publish(&self, plan: &Plan) {
        self.write("store.db.plan", plan.to_bytes());
    }

    /// Changes every entry of the published plan.
    fn alter_plan(&self, change: impl Fn(&mut Entry)) {
        let mut plan = Plan::read(&self.path("store.db.plan")).unwrap();
        plan.devices.iter_mut().flat_map(|section| section.entries.values_mut()).for_each(change);
        self.publish(&plan);
    }
}

/// A plan's section in which each configuration takes 1 us, and the vendor 3 us.
fn winners(device: &Device, vendor: (&str, &str), configs: Vec<(Problem, Config, u32)>) -> DevicePlan {
    let rival = Rival { name: vendor.0.into(), version: vendor.1.into(), time_us: 3.0, default_us: 3.0, beaten: true };
    let entry = |(problem, config, family_version)| {
        let (software, rivals) = (device.software.clone(), vec![rival.clone()]);
        (problem, Entry { config, family_version, software, time_us: 1.0, rivals, scratch_bytes: 0, binaries: vec![] })
    };
    let entries = configs.into_iter().map(entry).collect();
    DevicePlan { key: DeviceKey::of(device), limits: Limits::default(), entries, predictor: Vec::new() }
}
