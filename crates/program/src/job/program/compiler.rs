//! What the user's compiler is, and which flags it knows.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::flags::Ready;
use crate::job::process;

const DEADLINE: Duration = Duration::from_secs(30);

pub(in crate::job) struct Compiler {
    pub name: String,
    /// What it prints for `--version`; empty if it cannot be asked.
    pub version: String,
    folder: PathBuf,
}

impl Compiler {
    pub fn ask(name: &str, folder: &Path) -> Self {
        let mut compiler = Self { name: name.to_owned(), version: String::new(), folder: folder.to_owned() };
        // A build script is not asked, since it might take any argument as an order to build.
        let program = Path::new(name).file_name().unwrap_or_default().to_string_lossy();
        if ["cc", "++", "clang", "fortran", "rustc"].iter().any(|part| program.contains(part)) {
            compiler.version = compiler.output(["--version"]).unwrap_or_default();
        }
        compiler
    }

    /// The ready space that suits it. On macOS, `gcc` is Clang.
    pub(super) fn ready(&self) -> Ready {
        match &self.version {
            version if version.contains("clang") => Ready::Clang,
            version if version.contains("Free Software Foundation") => Ready::Gcc,
            _ => Ready::None,
        }
    }

    /// Those of these choices that it rejects. A new compiler takes them all, and then one run finds that out.
    pub(super) fn rejected<'a>(&self, choices: &[&'a str]) -> Vec<&'a str> {
        let flags = choices.iter().flat_map(|choice| choice.split_whitespace());
        let empty_file = ["-Werror", "-x", "c", "-S", "-", "-o", "-"];
        if self.version.is_empty() || self.output(flags.chain(empty_file)).is_some() {
            return Vec::new();
        }
        if choices.len() <= 1 {
            return choices.to_vec();
        }
        let (first, second) = choices.split_at(choices.len() / 2);
        [self.rejected(first), self.rejected(second)].concat()
    }

    fn output<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Option<String> {
        let mut command = process::command(std::slice::from_ref(&self.name), &self.folder);
        let finished = process::run(command.args(arguments).env("LC_ALL", "C"), DEADLINE).ok()?;
        finished.status.success().then(|| String::from_utf8_lossy(&finished.stdout).into_owned())
    }
}
