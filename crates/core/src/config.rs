//! A configuration: a kernel family and a value for each of its parameters.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use derive_more::{Display, From};

/// A parameter's value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, From)]
pub enum Value {
    /// A size, count or switch.
    #[from]
    Int(i64),
    /// One of several named choices.
    Text(Arc<str>),
}

impl From<&str> for Value {
    /// Text that prints like an integer is that integer, so that what is printed parses back.
    fn from(text: &str) -> Self {
        match text.parse::<i64>() {
            Ok(value) if value.to_string() == text => Self::Int(value),
            _ => Self::Text(text.into()),
        }
    }
}

/// A configuration that cannot be read or used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

/// One point of a space, printed and stored as `kernel=FAMILY,name=value,...` with the names sorted.
///
/// It is plain data: whoever runs one first checks it with [`crate::Space::contains`] or the family's own rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Config {
    family: Arc<str>,
    values: Vec<(Arc<str>, Value)>,
}

impl Config {
    /// The key under which the family is printed.
    pub const FAMILY_KEY: &'static str = "kernel";

    /// A configuration of this family, with no values yet.
    pub fn new(family: impl Into<Arc<str>>) -> Self {
        Self { family: family.into(), values: Vec::new() }
    }

    /// This configuration with one value added or replaced.
    #[must_use]
    pub fn with(mut self, name: impl Into<Arc<str>>, value: impl Into<Value>) -> Self {
        let (name, value) = (name.into(), value.into());
        match self.values.binary_search_by(|(known, _)| known.cmp(&name)) {
            Ok(index) => self.values[index].1 = value,
            Err(index) => self.values.insert(index, (name, value)),
        }
        self
    }

    /// Replaces a size that the configuration has.
    pub fn set_size(&mut self, name: &str, size: usize) {
        if let Some(index) = self.position(name) {
            self.values[index].1 = Value::Int(size as i64);
        }
    }

    /// The family's name.
    pub fn family(&self) -> &str {
        &self.family
    }

    /// The names and values, by name.
    pub fn values(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.values.iter().map(|(name, value)| (&**name, value))
    }

    /// A value.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.position(name).map(|index| &self.values[index].1)
    }

    #[inline]
    fn position(&self, name: &str) -> Option<usize> {
        self.values.iter().position(|(known, _)| is_same(known, name))
    }

    /// A value that is a size, count or switch.
    #[inline]
    pub fn size(&self, name: &str) -> Option<usize> {
        match self.get(name)? {
            Value::Int(value) => usize::try_from(*value).ok(),
            Value::Text(_) => None,
        }
    }

    /// Several sizes, which are found fastest if their names are sorted.
    #[inline]
    pub fn sizes<const N: usize>(&self, names: [&str; N]) -> Option<[usize; N]> {
        let (mut sizes, mut rest) = ([0; N], self.values.iter());
        for (size, name) in sizes.iter_mut().zip(names) {
            *size = match rest.find(|(known, _)| is_same(known, name)) {
                Some(&(_, Value::Int(value))) => usize::try_from(value).ok()?,
                _ => self.size(name)?,
            };
        }
        Some(sizes)
    }

    /// A value that is a named choice.
    #[inline]
    pub fn text(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Value::Text(text) => Some(text),
            Value::Int(_) => None,
        }
    }
}

/// A prediction asks this a thousand times. Names are too short for a call of `memcmp` to pay.
#[inline]
pub(crate) fn is_same(one: &str, other: &str) -> bool {
    one.len() == other.len() && one.bytes().zip(other.bytes()).all(|(x, y)| x == y)
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Compiler flags can hold commas, so those are percent-encoded.
        let escape = |text: &str| text.replace('%', "%25").replace(',', "%2C");
        write!(f, "{}={}", Self::FAMILY_KEY, escape(&self.family))?;
        self.values().try_for_each(|(name, value)| {
            write!(f, ",{}={}", escape(name).replace('=', "%3D"), escape(&value.to_string()))
        })
    }
}

impl FromStr for Config {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let unescape = |text: &str| text.replace("%2C", ",").replace("%3D", "=").replace("%25", "%");
        let mut config = Self::new("");
        for pair in text.trim().split(',') {
            let Some((name, value)) = pair.split_once('=') else {
                return Err(ConfigError(format!("expected name=value in a configuration, found {pair:?}")));
            };
            match name.trim() {
                Self::FAMILY_KEY if config.family.is_empty() => config.family = unescape(value).into(),
                name => config = config.with(unescape(name), unescape(value).as_str()),
            }
        }
        if config.family.is_empty() {
            return Err(ConfigError(format!("expected {}=FAMILY in the configuration {text:?}", Self::FAMILY_KEY)));
        }
        Ok(config)
    }
}

crate::text::serde_as_text!(Config);
