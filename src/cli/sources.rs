//! The arguments that `features` and `similar` share: how files are compiled, and which stored programs are meant.

use std::path::{Path, PathBuf};

use kernsmith_engine::programs::Program;
use kernsmith_engine::tuning::stored;
use kernsmith_program::features::Function;
use kernsmith_program::source::{self, Language, Options};
use kernsmith_tune::store::Store;

use super::{Error, Globals, output};

#[derive(clap::Args)]
pub struct SourceArgs {
    /// Selects stored programs by name; * and ? are wildcards
    #[arg(long, value_name = "PATTERN")]
    pub program: Option<String>,
    /// Selects the stored programs that have this tag, or with --save gives it to them; repeatable
    #[arg(long, value_delimiter = ',', value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub tag: Vec<String>,
    /// c, c++, opencl, cuda or rust [default: by the file's extension]
    #[arg(long)]
    language: Option<Language>,
    /// The compile_commands.json to take flags from, or its folder [default: the nearest above each file]
    #[arg(long, value_name = "PATH")]
    compile_commands: Option<PathBuf>,
    /// Flags for the compiler
    #[arg(last = true, value_name = "FLAGS")]
    flags: Vec<String>,
}

/// The functions of one file.
pub struct Read {
    /// The name that its program is stored under by default.
    pub name: String,
    pub functions: Vec<Function>,
}

impl From<kernsmith_program::Error> for Error {
    fn from(error: kernsmith_program::Error) -> Self {
        match error {
            kernsmith_program::Error::Input(_) => Self::bad_input(error),
            kernsmith_program::Error::Compiler(_) => Self::failed(error),
        }
    }
}

/// The file and the function of `FILE[:FUNCTION]`, if there is such a file.
pub fn split_file(selector: &str) -> Option<(&str, Option<&str>)> {
    source::split_selector(selector, |path| Path::new(path).exists())
}

impl SourceArgs {
    pub fn selects(&self) -> bool {
        self.program.is_some() || !self.tag.is_empty()
    }

    /// The selected programs, or all. A store that does not exist is not created.
    pub fn stored(&self, globals: &Globals) -> Result<(Store, Vec<Program>), Error> {
        let store = stored::open_or_empty(globals.store.as_deref())?;
        let programs = Program::select(&store, self.program.as_deref().unwrap_or("*"), &self.tag)?;
        match programs.iter().map(|program| program.unreadable).sum() {
            0 => {}
            count => output::warn(format!("this build cannot read {}", output::counted(count, "stored function"))),
        }
        Ok((store, programs))
    }

    /// Each file that `FILE[:FUNCTION]` stands for, compiled when its turn comes.
    pub fn read<'a>(&self, selector: &'a str) -> Box<dyn Iterator<Item = Result<Read, Error>> + 'a> {
        let (path, wanted) = split_file(selector).unwrap_or((selector, None));
        let options = Options {
            flags: self.flags.clone(),
            language: self.language,
            compile_commands: self.compile_commands.clone(),
        };
        let units = match source::units(Path::new(path), &options) {
            Ok(units) => units,
            Err(error) => return Box::new(std::iter::once(Err(error.into()))),
        };
        let reads = units.into_iter().map(move |unit| {
            let functions = unit.functions(&options)?;
            if functions.is_empty() {
                output::warn(format!("{}: no function is defined, or left after optimisation", unit.path.display()));
            }
            Ok(Read { name: unit.program, functions })
        });
        let Some(wanted) = wanted else { return Box::new(reads) };

        // The function need be in only one of a project's files.
        let (mut found, mut miss) = (Vec::new(), None);
        for read in reads {
            match read.map(|Read { name, functions }| (name, source::select(functions, wanted))) {
                Ok((name, Ok(functions))) => found.push(Ok(Read { name, functions })),
                Ok((_, Err(why))) => miss = Some(Error::bad_input(format!("{path}: {why}"))),
                Err(error) => found.push(Err(error)),
            }
        }
        let miss = miss.filter(|_| found.iter().all(Result::is_err));
        Box::new(found.into_iter().chain(miss.map(Err)))
    }
}
