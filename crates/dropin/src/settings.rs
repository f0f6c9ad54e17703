//! What the environment asks of a library.

use std::env;
use std::path::PathBuf;

use kernsmith_dispatch::{Host, Plans, Reason, TALLY_VARIABLE, warn_once};
use once_cell::race::OnceBox;
use strum::{EnumString, IntoStaticStr};

/// Names a [`Mode`].
pub const MODE_VARIABLE: &str = "KERNSMITH_MODE";

/// What to do with calls that a host library could compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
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
    pub fn name(self) -> &'static str {
        self.into()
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
                name.to_string_lossy().parse().unwrap_or_else(|_| {
                    warn_once(format_args!("{MODE_VARIABLE} is {name:?}; expected serve or always"));
                    Mode::Serve
                })
            });
            Box::new(Self { mode, tally: variable(TALLY_VARIABLE).map(PathBuf::from) })
        })
    }
}

/// The plans by which this process serves calls in a host's place, or with none. A recording serves nothing.
pub fn plans_beside(host: Option<&Host>) -> Result<&'static Plans, Reason> {
    if host.is_some() && Mode::current() == Mode::Record { Err(Reason::Untuned) } else { Plans::of_process(host) }
}
