//! A job file's text, which turns a place in it into a message with the line and the key.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::spelling;
use crate::error::{Error, Located};

/// A table whose keys the user chooses.
pub(super) type Table<T> = BTreeMap<Spanned<String>, T>;

/// A table's entries as they were written.
pub(super) fn in_order<T>(table: &Table<T>) -> Vec<(&Spanned<String>, &T)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    entries
}

pub(super) struct Document<'a> {
    pub path: &'a Path,
    /// Absolute.
    pub folder: PathBuf,
    text: &'a str,
    /// As much as could be read, in the usual spelling.
    tree: Spanned<DeTable<'a>>,
}

impl<'a> Document<'a> {
    pub fn new(path: &'a Path, text: &'a str) -> Result<Self, Error> {
        let absolute = std::path::absolute(path).map_err(|error| Error::in_file(path, error))?;
        let (mut tree, mistakes) = DeTable::parse_recoverable(text);
        spelling::normalise(tree.get_mut());
        let document = Self { path, folder: absolute.parent().unwrap_or(&absolute).to_owned(), text, tree };
        match mistakes.first() {
            Some(mistake) => Err(document.explain(mistake)),
            None => Ok(document),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(Deserializer::from(self.tree.clone())).map_err(|mistake| self.explain(&mistake))
    }

    /// What the file says, whatever its comments and layout.
    pub fn content(&self) -> String {
        fn write(value: &DeValue, out: &mut Vec<String>) {
            match value {
                DeValue::Table(table) => {
                    let mut entries: Vec<_> = table.iter().collect();
                    entries.sort_by_key(|(key, _)| key.span().start);
                    for (key, value) in entries {
                        out.push(format!("{:?}=", key.get_ref()));
                        write(value.get_ref(), out);
                    }
                }
                DeValue::Array(items) => items.iter().for_each(|item| write(item.get_ref(), out)),
                DeValue::String(text) => out.push(format!("{text:?}")),
                DeValue::Integer(number) => out.push(number.to_string()),
                DeValue::Float(number) => out.push(number.to_string()),
                DeValue::Boolean(switch) => out.push(switch.to_string()),
                DeValue::Datetime(time) => out.push(time.to_string()),
            }
            out.push(";".into());
        }
        let mut parts = Vec::new();
        write(&self.tree(), &mut parts);
        parts.concat()
    }

    pub fn error<T>(&self, place: &Spanned<T>, message: impl Display) -> Error {
        self.at(place.span().start, message)
    }

    pub fn require<T>(&self, holds: bool, place: &Spanned<T>, message: impl Display) -> Result<(), Error> {
        if holds { Ok(()) } else { Err(self.error(place, message)) }
    }

    /// The existing file that a value names.
    pub fn file(&self, name: &Spanned<String>) -> Result<PathBuf, Error> {
        let path = self.folder.join(name.get_ref());
        self.require(path.is_file(), name, format!("there is no file {}", path.display()))?;
        Ok(path)
    }

    fn tree(&self) -> DeValue<'a> {
        DeValue::Table(self.tree.get_ref().clone())
    }

    fn explain(&self, mistake: &toml::de::Error) -> Error {
        self.at(mistake.span().map_or(0, |span| span.start), mistake.message())
    }

    fn at(&self, offset: usize, message: impl Display) -> Error {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        let message = match key_at(&self.tree(), offset) {
            Some(key) => format!("{key}: {message}"),
            None => message.to_string(),
        };
        Error::at_line(self.path, Located { line, message })
    }
}

/// The dotted key of the innermost entry that holds this offset.
fn key_at(value: &DeValue, offset: usize) -> Option<String> {
    match value {
        DeValue::Array(items) => items.iter().find_map(|item| key_at(item.get_ref(), offset)),
        DeValue::Table(table) => table.iter().find_map(|(key, value)| {
            let is_within = |value: &Spanned<DeValue>| value.span().contains(&offset);
            // An array of tables spans only its first heading.
            let items = value.get_ref().as_array().into_iter().flat_map(|items| items.iter());
            let holds = key.span().contains(&offset) || std::iter::once(value).chain(items).any(is_within);
            match key_at(value.get_ref(), offset) {
                Some(inner) => Some(format!("{}.{inner}", key.get_ref())),
                None => holds.then(|| key.get_ref().to_string()),
            }
        }),
        _ => None,
    }
}
