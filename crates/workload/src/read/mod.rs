//! Files into profiles. A file's kind is told from its content, never from its name.

mod dict;
mod kineto;
mod literal;
mod mace;
mod marker;
mod model;
mod onnx;
mod plain;
mod source;
mod sqlite;
mod wire;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use kernsmith_core::problem::parse_count;
use kernsmith_files::text;
use source::Source;

use crate::text::counted;
use crate::{Error, Format, Profile, Row, RowKind, printable};

/// What reading needs besides the file.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Values for a model's symbolic sizes.
    pub dims: Vec<(String, u64)>,
}

/// Parses `NAME=VALUE`, as `--dim` takes it.
pub fn parse_dim(text: &str) -> Result<(String, u64), String> {
    let binding = text.rsplit_once('=').and_then(|(name, value)| Some((name.trim(), parse_count(value).ok()?)));
    match binding {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value as u64)),
        _ => Err("expected NAME=SIZE, such as batch=8".to_owned()),
    }
}

/// The kind of trace or model that a file or a folder of ranks holds, from its first bytes.
pub fn recognise(path: &Path) -> Option<Format> {
    if path.is_dir() {
        return rank_files(path).ok()?.iter().find_map(|file| recognise(file));
    }
    // Looking into a pipe would take bytes out of it.
    let source = Source::open(File::open(path.is_file().then_some(path)?).ok()?).ok()?;
    match sniff(source.head())? {
        Format::Nsight if !source.is_unpacked() => sqlite::recognise(path),
        format => Some(format),
    }
}

/// Reads a trace, a model, or a folder with a trace for each rank.
pub fn read(path: &Path, options: &Options) -> Result<Profile, Error> {
    let profile = if path.is_dir() { read_ranks(path, options) } else { read_file(path, options) };
    profile.map(with_advice).map_err(|error| in_file(path, error))
}

/// Reads a trace or a model from a pipe or from memory.
pub fn read_stream(stream: impl Read, options: &Options) -> Result<Profile, Error> {
    read_source(Source::open(stream)?, None, options).map(with_advice)
}

/// What a stream turned out to hold.
#[derive(Debug)]
pub enum Content {
    /// A trace or a model.
    Profile(Box<Profile>),
    /// Any other text.
    Text(String),
}

/// Reads a trace or a model, or else text. It reads the stream once, so a pipe will do.
pub fn read_content(stream: impl Read, options: &Options) -> Result<Content, Error> {
    let source = Source::open(stream)?;
    match format_of(source.head()) {
        Some(_) => read_source(source, None, options).map(|profile| Content::Profile(with_advice(profile).into())),
        None if near_miss(source.head()).is_some() => Err(other_kind(source.head())),
        None => plain::read(source).map(Content::Text),
    }
}

/// Reads text that may be gzipped, in UTF-8 or in the encoding that its byte order mark names.
pub fn read_text(stream: impl Read) -> Result<String, Error> {
    plain::read(Source::open(stream)?)
}

fn in_file(path: &Path, error: Error) -> Error {
    match error {
        Error::InFile { .. } => error,
        _ => Error::InFile { path: printable(&path.to_string_lossy()).into_owned(), source: Box::new(error) },
    }
}

/// Any SQLite file is `Nsight` until it is opened.
fn sniff(head: &[u8]) -> Option<Format> {
    // An archive holds the first bytes of its first file.
    if near_miss(head).is_some() {
        return None;
    }
    type Test = fn(&[u8]) -> bool;
    let text = text::of_head(head);
    let tests: [(Format, Test, &[u8]); 5] = [
        (Format::Nsight, sqlite::resembles, head),
        (Format::Onnx, onnx::resembles, head),
        (Format::Mace, mace::resembles, head),
        (Format::PyProf, dict::resembles, text.as_bytes()),
        (Format::PyTorch, kineto::resembles, text.as_bytes()),
    ];
    tests.into_iter().find_map(|(format, resembles, head)| resembles(head).then_some(format))
}

/// Metadata of any length may come before a trace's events, so any JSON object may be a trace.
fn format_of(head: &[u8]) -> Option<Format> {
    sniff(head).or(text::of_head(head).trim_ascii_start().starts_with('{').then_some(Format::PyTorch))
}

fn read_file(path: &Path, options: &Options) -> Result<Profile, Error> {
    read_source(Source::open(File::open(path)?)?, path.is_file().then_some(path), options)
}

/// `path` is the file that the source reads, unless that is a pipe.
fn read_source(mut source: Source<'_>, path: Option<&Path>, options: &Options) -> Result<Profile, Error> {
    let format = format_of(source.head()).ok_or_else(|| other_kind(source.head()))?;
    let mut profile = match (format, path.filter(|_| !source.is_unpacked())) {
        (Format::PyTorch, _) => kineto::read(text::decode(&mut source))?,
        (Format::PyProf, _) => dict::read(text::decode(&mut source))?,
        (format, Some(in_place)) => read_seekable(format, in_place, path, options)?,
        (format, None) => {
            let mut copy = tempfile::NamedTempFile::new()?;
            io::copy(&mut source, &mut copy)?;
            read_seekable(format, copy.path(), path, options)?
        }
    };
    if source.ended_early() {
        profile.warnings.push("the compressed data is cut short or damaged; what came before that was read".to_owned());
    }
    Ok(profile)
}

/// `path` has the plain bytes, and `original` is the file that the user named.
fn read_seekable(format: Format, path: &Path, original: Option<&Path>, options: &Options) -> Result<Profile, Error> {
    if format == Format::Nsight {
        return sqlite::read(path);
    }
    // SAFETY: the map is only read, and only until this function returns. Like every tool that maps its input, this
    // relies on no other process rewriting the file meanwhile. Mapping is what leaves the weights unread.
    let bytes = unsafe { memmap2::Mmap::map(&File::open(path)?) }?;
    if format == Format::Onnx { onnx::read(&bytes, original, options) } else { mace::read(&bytes) }
}

fn other_kind(head: &[u8]) -> Error {
    let what = match head.trim_ascii_start() {
        [] => "the input is empty",
        [b'P', b'K', 3, 4, ..] => "this is a zip archive, such as a PyTorch checkpoint, which has no graph to read",
        _ => near_miss(head).unwrap_or("this is not a trace or a model"),
    };
    Error::OtherKind(what.to_owned())
}

/// What to do with a file that is one step away from a trace or a model.
fn near_miss(head: &[u8]) -> Option<&'static str> {
    const PACKED: &str = "this file is compressed, but not with gzip: unpack it, or pipe it in";
    // Each mark, after its offset.
    let marks: [(usize, &[u8], _); 9] = [
        (0, b"NVIDIA Tegra Profiler", "this is an Nsight Systems report: export it with `nsys export --type sqlite`"),
        (0, b"version https://git-lfs", "this is a Git LFS pointer: run `git lfs pull`"),
        (0, b"\x28\xb5\x2f\xfd", PACKED),
        (0, b"\xfd7zXZ\0", PACKED),
        (4, b"1AY&SY", PACKED),
        (257, b"ustar\0", "this is a tar archive: unpack it, and name the folder"),
        (257, b"ustar  \0", "this is a tar archive: unpack it, and name the folder"),
        (4, b"ORTM", "this is a model in ONNX Runtime's own format: use the .onnx file that it was made from"),
        (4, b"TFL3", "this is a TensorFlow Lite model: convert it to ONNX"),
    ];
    let has = |offset: usize, mark| head.get(offset..).is_some_and(|rest: &[u8]| rest.starts_with(mark));
    marks.into_iter().find_map(|(offset, mark, advice)| has(offset, mark).then_some(advice))
}

/// The traces in a folder, by name.
fn rank_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let all = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    let (mut files, mut others): (Vec<_>, Vec<_>) = all.into_iter().partition(|file| {
        file.is_file() && recognise(file).is_some_and(|format| !matches!(format, Format::Onnx | Format::Mace))
    });
    // A rank that died leaves an empty file, which is to be missed aloud.
    others.retain(|other| {
        other.metadata().is_ok_and(|facts| facts.is_file() && facts.len() == 0)
            && files.iter().any(|file| file.extension() == other.extension())
    });
    files.append(&mut others);
    // Shorter first, so that `rank-2` comes before `rank-10`.
    files.sort_by(|a, b| (a.as_os_str().len(), a).cmp(&(b.as_os_str().len(), b)));
    Ok(files)
}

fn read_ranks(folder: &Path, options: &Options) -> Result<Profile, Error> {
    let mut merged: Option<Profile> = None;
    let mut unreadable = Vec::new();
    let (mut calls, mut recordings) = (0, 0);
    for (position, file) in (0..).zip(rank_files(folder)?) {
        let mut profile = match read_file(&file, options) {
            Ok(profile) => profile,
            Err(error) => {
                unreadable.push(in_file(&file, error));
                continue;
            }
        };
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        profile.warnings.iter_mut().for_each(|warning| *warning = format!("{}: {warning}", printable(&name)));
        for row in &mut profile.rows {
            row.rank.get_or_insert(position);
            row.call += calls;
            row.recording += recordings;
        }
        recordings = profile.rows.iter().map(|row| row.recording + 1).max().unwrap_or(recordings);
        calls = profile.rows.iter().map(|row| row.call + 1).max().unwrap_or(calls);
        match &mut merged {
            None => merged = Some(profile),
            Some(merged) => {
                if profile.peaks != merged.peaks {
                    merged.warnings.push(format!(
                        "{}: its device is not the first rank's, whose peaks are used",
                        printable(&name)
                    ));
                }
                merged.rows.append(&mut profile.rows);
                merged.warnings.append(&mut profile.warnings);
                merged.steps += profile.steps;
                merged.has_shapes |= profile.has_shapes;
                merged.has_modules |= profile.has_modules;
                merged.unseen_products += profile.unseen_products;
            }
        }
    }
    let Some(mut merged) = merged else {
        return Err(unreadable.pop().unwrap_or_else(|| Error::OtherKind("the folder holds no trace".to_owned())));
    };
    merged.rows.sort_by_key(|row| row.rank);
    merged.warnings.extend(unreadable.iter().map(|error| format!("left out {error}")));
    Ok(merged)
}

/// Says what was assumed, and what to do about a trace that lacks what costs are made from.
fn with_advice(mut profile: Profile) -> Profile {
    let assumed = profile.rows.iter().filter(|row| row.work.as_ref().is_some_and(|work| work.layout_assumed));
    let assumed: HashSet<_> = assumed.flat_map(Row::problems).collect();
    if !assumed.is_empty() {
        let problems = counted(assumed.len(), "problem");
        profile.warnings.push(format!(
            "the file does not say how the operands of {problems} are stored; assumed contiguous and untransposed"
        ));
    }
    if profile.graph.is_some() {
        return profile;
    }
    if !profile.rows.iter().any(|row| matches!(row.kind, RowKind::Kernel | RowKind::Op)) {
        profile.warnings.push("the trace has no kernels and no ops".to_owned());
    } else if !profile.has_shapes {
        let how = match profile.format {
            Format::PyTorch => "record it with torch.profiler.profile(record_shapes=True, with_stack=True)",
            Format::Xla => "XLA's profiler does not write them",
            _ => "record it under torch.autograd.profiler.emit_nvtx(record_shapes=True)",
        };
        profile.warnings.push(format!("the trace has no shapes, so FLOPs, bytes and problems are unknown: {how}"));
    }
    profile
}
