//! The functions of a file: source code, LLVM IR, stored features, or a file that names sources.

mod compile;
mod database;

use std::path::{Path, PathBuf};

pub use compile::Language;
pub(crate) use database::source_flags;

use crate::error::Error;
use crate::features::{self, Function, ck};
use crate::job::{self, Job};
use crate::text::read_text;

/// How source code is compiled.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Passed to the compiler after all others.
    pub flags: Vec<String>,
    /// The language, where the file's extension does not say.
    pub language: Option<Language>,
    /// A `compile_commands.json`, or its folder. Without it, the nearest one above each file is used.
    pub compile_commands: Option<PathBuf>,
}

/// One file to read, with the flags that its project gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// The file.
    pub path: PathBuf,
    /// The name under which its functions are stored, unless the user gives one.
    pub program: String,
    /// Its language, if its project says.
    pub(crate) language: Option<Language>,
    /// Where the compiler runs, which is what relative paths among the flags start from.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) flags: Vec<String>,
}

/// The files that a path stands for: the sources of a job or a compilation database, or else itself.
pub fn units(path: &Path, options: &Options) -> Result<Vec<Unit>, Error> {
    if std::fs::metadata(path).map_err(|error| Error::in_file(path, error))?.is_dir() {
        return Err(Error::in_file(path, "expected a file, found a folder"));
    }
    if path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(database::FILE_NAME)) {
        return database::read(path);
    }
    if Language::of(path).is_none() && job::is_job(path) {
        let job = Job::load(path)?;
        return Ok(job.units().into_iter().map(|unit| Unit { program: job.name().to_owned(), ..unit }).collect());
    }
    let is_source = options.language.or(Language::of(path)).is_some_and(|language| language != Language::Rust);
    let listed = if is_source { database::find(path, options.compile_commands.as_deref())? } else { None };
    Ok(vec![listed.map_or_else(|| Unit::new(path), |unit| Unit { path: path.to_owned(), ..unit })])
}

impl Unit {
    pub(crate) fn new(path: &Path) -> Self {
        // The original tools name a program by its folder: PROGRAM/.cm/meta.json, PROGRAM/ici_features_function.*.ft.
        let is_generic = |name: &str| [".cm", "meta.json"].contains(&name) || name.starts_with(ck::FT_PREFIX);
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let named =
            absolute.ancestors().find(|it| it.file_name().is_some_and(|name| !is_generic(&name.to_string_lossy())));
        let name = named.and_then(|named| if named == absolute { named.file_stem() } else { named.file_name() });
        let program = name.map_or_else(|| "program".to_owned(), |name| name.to_string_lossy().into_owned());
        Self { path: path.to_owned(), program, language: None, folder: None, flags: Vec::new() }
    }

    /// The features of each function, compiling the file if it is source code.
    pub fn functions(&self, options: &Options) -> Result<Vec<Function>, Error> {
        let path = &self.path;
        if let Some(language) = options.language.or(self.language).or(Language::of(path)) {
            let ir = compile::to_ir(self, language, &options.flags)?;
            return features::of_ir(&ir).map_err(|error| {
                Error::Compiler(format!("{}: line {} of its IR: {}", path.display(), error.line, error.message))
            });
        }
        let text = read_text(path)?;
        let start = text.trim_start();
        let has_extension =
            |wanted: &str| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted));
        if start.is_empty() {
            Err(Error::in_file(path, "the file is empty"))
        } else if start.starts_with('{') || has_extension("json") {
            ck::from_json(path, &text)
        } else if ["ft", "FT"].iter().any(|key| start.starts_with(key)) || has_extension("ft") {
            ck::from_ft(path, &text).map(|function| vec![function])
        } else if start.starts_with("BC") {
            Err(Error::in_file(path, "this is LLVM bitcode; turn it into text with llvm-dis"))
        } else {
            features::of_ir(&text).map_err(|mut error| {
                if !has_extension("ll") {
                    error.message.push_str("; if this is source code, name its --language");
                }
                Error::at_line(path, error)
            })
        }
    }
}

/// Splits `FILE:FUNCTION`. Either may hold colons, so the file is the longest start for which `exists` holds.
pub fn split_selector(text: &str, exists: impl Fn(&str) -> bool) -> Option<(&str, Option<&str>)> {
    if exists(text) {
        return Some((text, None));
    }
    let colon = text.rmatch_indices(':').map(|(index, _)| index).find(|&index| exists(&text[..index]))?;
    Some((&text[..colon], Some(&text[colon + 1..])))
}

/// The functions that a name picks: those with exactly that name or symbol, or else those with that short name.
pub fn select(functions: Vec<Function>, wanted: &str) -> Result<Vec<Function>, String> {
    const LISTED: usize = 12;
    let is_exact = |function: &Function| function.name == wanted || function.symbol.as_deref() == Some(wanted);
    let has_exact = functions.iter().any(is_exact);
    let (picked, others): (Vec<_>, Vec<_>) =
        functions.into_iter().partition(|one| if has_exact { is_exact(one) } else { one.has_short_name(wanted) });
    if !picked.is_empty() {
        return Ok(picked);
    }
    let mut names: Vec<_> = others.iter().take(LISTED).map(|function| function.name.clone()).collect();
    names.extend((others.len() > LISTED).then(|| format!("{} more", others.len() - LISTED)));
    let there = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    Err(format!("no function is named {wanted:?} (one that is always inlined leaves no code); there are {there}"))
}
