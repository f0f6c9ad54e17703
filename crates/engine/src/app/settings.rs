//! The app's settings. They are kept in a file, since a browser's own storage is lost whenever the port changes.

use std::fs;
use std::io;
use std::num::NonZero;
use std::path::Path;
use std::time::Duration;

use kernsmith_files::{Destination, Kind, text};
use serde::{Deserialize, Serialize};

/// Every release has saved these keys.
pub const SETTINGS_FILE: Kind = Kind {
    name: "a file of the app's settings",
    recognises: |head| {
        [r#""device""#, r#""levels""#, r#""budget_s""#].iter().all(|key| text::of_head(head).contains(key))
    },
};

/// What the user has chosen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The device's id.
    pub device: String,
    /// For BLAS 1, 2 and 3.
    pub levels: [Level; 3],
    /// The time for a whole run.
    #[serde(rename = "budget_s", with = "seconds")]
    pub budget: Option<Duration>,
    /// The threads that CPU kernels may use.
    pub threads: Option<NonZero<usize>>,
    /// The one vendor library to race, or `none`.
    pub vendor: Option<String>,
    /// Whether to search afresh.
    pub retune: bool,
    pub source: Source,
    /// The typed problems.
    pub problems: String,
    /// Values for models' symbolic sizes.
    dims: String,
    theme: Theme,
}

/// A budget as a number of seconds.
mod seconds {
    use std::time::Duration;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(budget: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
        match budget {
            Some(whole) if whole.subsec_nanos() == 0 => whole.as_secs().serialize(serializer),
            _ => budget.map(|budget| budget.as_secs_f64()).serialize(serializer),
        }
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
        match Option::<f64>::deserialize(deserializer)? {
            Some(seconds) if seconds <= 0.0 || seconds > u32::MAX.into() => {
                Err(D::Error::custom(format!("a budget of {seconds} seconds is out of range")))
            }
            seconds => Ok(seconds.map(Duration::from_secs_f64)),
        }
    }
}

/// How thoroughly a class of operations is tuned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Off,
    /// It already has more shapes than ISAAC's default, Intermediate, and a first run ends within a minute.
    #[default]
    Simple,
    Intermediate,
    Full,
}

/// Where a run's problems come from.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    #[default]
    Levels,
    Problems,
    File,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Theme {
    #[default]
    System,
    Light,
    Dark,
}

impl Settings {
    /// The saved settings, or `None` if there are none yet.
    pub fn load(path: &Path) -> io::Result<Option<Self>> {
        match fs::File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            file => Ok(serde_json::from_reader(text::decode(file?))?),
        }
    }

    /// Replaces the file in one step.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Destination::claim(path, SETTINGS_FILE)?.replace(&serde_json::to_vec_pretty(self)?)
    }
}
