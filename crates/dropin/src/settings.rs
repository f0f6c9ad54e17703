//! What the environment asks of a library, and how a library speaks up.

use std::env;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use once_cell::race::OnceBox;

/// Names a [`Mode`].
pub const MODE_VARIABLE: &str = "KERNSMITH_MODE";
/// Names the folder in which calls are counted.
pub const TALLY_VARIABLE: &str = "KERNSMITH_TALLY";

/// The file in that folder which says that some process has warned.
pub(crate) const WARNED: &str = "warned";

/// What to do with calls that a host library could compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Serve those that our kernels win.
    Serve,
    /// The same, and count each problem apart.
    Explain,
    /// Serve all that we can, faster or not.
    Always,
    /// Serve none, and count each problem apart.
    Record,
}

impl Mode {
    /// Its value in the environment.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Serve => "serve",
            Self::Explain => "explain",
            Self::Always => "always",
            Self::Record => "record",
        }
    }

    /// This process's mode.
    pub fn current() -> Self {
        Settings::get().mode
    }
}

pub(crate) struct Settings {
    pub mode: Mode,
    pub tally: Option<PathBuf>,
}

impl Settings {
    pub fn get() -> &'static Self {
        static SETTINGS: OnceBox<Settings> = OnceBox::new();
        SETTINGS.get_or_init(|| {
            let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
            let mode = variable(MODE_VARIABLE).map_or(Mode::Serve, |name| {
                let modes = [Mode::Serve, Mode::Explain, Mode::Always, Mode::Record];
                modes.into_iter().find(|mode| name.eq_ignore_ascii_case(mode.name())).unwrap_or_else(|| {
                    say(format_args!("{MODE_VARIABLE} is {name:?}; expected serve or always"));
                    Mode::Serve
                })
            });
            Box::new(Self { mode, tally: variable(TALLY_VARIABLE).map(PathBuf::from) })
        })
    }
}

/// Prints the first warning of this library. Under `run`, that is the first of all the program's processes.
pub fn warn_once(text: impl Display) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if HAS_WARNED.swap(true, Ordering::Relaxed) {
        return;
    }
    let mark = Settings::get().tally.as_ref().map(|folder| File::create_new(folder.join(WARNED)));
    if !matches!(mark, Some(Err(error)) if error.kind() == ErrorKind::AlreadyExists) {
        say(text);
    }
}

fn say(text: impl Display) {
    let text: String = text.to_string().chars().map(|c| if c.is_control() { '?' } else { c }).collect();
    // One write, so that the lines of several ranks do not mix. The host may have closed stderr.
    let _ = io::stderr().write_all(format!("kernsmith: warning: {text}\n").as_bytes());
}
