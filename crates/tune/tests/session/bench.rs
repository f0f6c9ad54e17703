//! A test bench: a store in a folder of its own, and a testbed of planted kernels.

use std::time::Duration;
use std::{env, fs};

use kernsmith_core::plan::DeviceKey;
use kernsmith_core::{Problem, Space, Vendor};
use kernsmith_tune::session::{Assignment, Effort, Finding, Observer, Session, Testbed};
use kernsmith_tune::store::{Measurement, Store};
use kernsmith_tune::worker::Launch;
use tempfile::TempDir;

use crate::planted;

pub const SMALL: &str = "gemm:6x5x40";

pub struct Bench {
    pub store: Store,
    pub testbed: Testbed,
    pub effort: Effort,
    pub budget: Duration,
    pub folder: TempDir,
}

impl Bench {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("store.db")).unwrap();
        store.prepare_for_writing().unwrap();
        let launch = Launch { program: env::current_exe().unwrap(), args: vec!["worker".into(), folder.path().into()] };
        let testbed = Testbed::new(launch, planted::device(thread_name().as_str()), Vec::new());
        Self { store, testbed, effort: Effort::default(), budget: Duration::from_secs(120), folder }
    }

    /// Adds a vendor, or upgrades it to a file of these contents.
    pub fn install(&mut self, name: &str, contents: &str) {
        let vendor = Vendor { name: name.to_owned(), path: self.folder.path().join(name) };
        fs::write(&vendor.path, contents).unwrap();
        self.testbed.vendors.retain(|known| *known != vendor);
        self.testbed.vendors.push(vendor);
    }

    pub fn key(&self) -> DeviceKey {
        DeviceKey::of(&self.testbed.device)
    }

    pub fn tune(&self, problem: &str, space: Space) -> Finding {
        self.tune_all(vec![assignment(problem, space)], &Observer::default()).remove(0)
    }

    pub fn tune_all(&self, assignments: Vec<Assignment>, observer: &Observer<'_>) -> Vec<Finding> {
        Session::new(self.testbed.clone(), &self.store, observer)
            .unwrap()
            .with_budget(self.budget, &self.effort)
            .tune(assignments)
            .unwrap()
    }

    pub fn measurements(&self, problem: &str) -> Vec<Measurement> {
        self.store.measurements(&self.key(), &problem.parse().unwrap()).unwrap()
    }

    /// The search's evaluations of our own kernels.
    pub fn evaluations(&self, problem: &str) -> Vec<Measurement> {
        self.measurements(problem).into_iter().filter(|past| past.vendor.is_none() && !past.raced).collect()
    }
}

pub fn assignment(problem: &str, space: Space) -> Assignment {
    Assignment::new(problem.parse::<Problem>().unwrap(), space)
}

/// Tests that run at once must not wait for each other's device.
fn thread_name() -> String {
    format!("{:?}", std::thread::current().id())
}
