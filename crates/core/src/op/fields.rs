//! Named values on their way to becoming a problem, in the spellings that people use.

/// A value that cannot be part of a problem. Readers put the file and line in front of it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("field `{field}`: expected {expected}, found {}", show(found))]
pub struct ProblemError {
    /// The key or column.
    pub field: String,
    /// Its text; empty if it is missing.
    pub found: String,
    /// What would have been right.
    pub expected: String,
}

impl ProblemError {
    /// An error about one field.
    pub fn new(field: &str, found: impl ToString, expected: impl Into<String>) -> Self {
        Self { field: field.escape_debug().take(60).collect(), found: found.to_string(), expected: expected.into() }
    }
}

fn show(found: &str) -> String {
    if found.is_empty() { "nothing".to_owned() } else { format!("{:?}", found.chars().take(80).collect::<String>()) }
}

/// The `key=value` pairs of a problem string, or the cells of a CSV row.
#[derive(Clone, Debug, Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    /// Adds a value. Keys ignore letter case, and an empty value counts as absent.
    pub fn insert(&mut self, key: &str, value: &str) -> Result<(), ProblemError> {
        let (key, value) = (normalise(key), value.trim());
        if self.has(&key) {
            return Err(ProblemError::new(&key, value, "it only once"));
        }
        if !value.is_empty() {
            self.0.push((key, value.to_owned()));
        }
        Ok(())
    }

    /// Reads `SIZES[,key=value...]`, giving the sizes these names.
    pub(super) fn from_text(text: &str, size_names: &[&str]) -> Result<Self, ProblemError> {
        let mut parts = text.split(',');
        let sizes_text = parts.next().unwrap_or_default();
        let sizes: Vec<_> = sizes_text.split(['x', 'X', '×']).collect();
        if sizes.len() != size_names.len() {
            let shape: Vec<_> = size_names.iter().map(|name| name.to_uppercase()).collect();
            return Err(ProblemError::new("sizes", sizes_text.trim(), shape.join("x")));
        }
        let mut fields = Self::default();
        for (name, size) in size_names.iter().zip(sizes) {
            fields.insert(name, size)?;
        }
        for part in parts.filter(|part| !part.trim().is_empty()) {
            match part.split_once('=') {
                Some((key, value)) if !value.trim().is_empty() => fields.insert(key, value)?,
                _ => return Err(ProblemError::new(part.trim().trim_end_matches('='), part.trim(), "key=value")),
            }
        }
        Ok(fields)
    }

    /// Removes a field and parses it. The parser's error says what was expected.
    pub(super) fn take<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, &'static str>,
    ) -> Result<Option<T>, ProblemError> {
        let Some(position) = self.0.iter().position(|(known, _)| known == key) else { return Ok(None) };
        let (_, value) = self.0.remove(position);
        parse(&value).map(Some).map_err(|expected| ProblemError::new(key, &value, expected))
    }

    /// Removes a size that must be there.
    pub(super) fn size(&mut self, key: &str) -> Result<usize, ProblemError> {
        self.take(key, parse_count)?.ok_or_else(|| ProblemError::new(key, "", COUNT))
    }

    /// Whether a key has a value.
    pub(crate) fn has(&self, key: &str) -> bool {
        self.0.iter().any(|(known, _)| known == key)
    }

    /// Removes a vector's length, which a table may give as whichever of `m`, `n` and `k` is not 1.
    pub(super) fn length(&mut self) -> Result<usize, ProblemError> {
        let mut length = None;
        for key in ["n", "m", "k"] {
            match (length, self.take(key, parse_count)?) {
                (None | Some(1), Some(size)) => length = Some(size),
                (_, Some(size)) if size > 1 => {
                    return Err(ProblemError::new(key, size, "1, since a vector has one size"));
                }
                _ => {}
            }
        }
        length.ok_or_else(|| ProblemError::new("n", "", COUNT))
    }

    /// Removes the fields that say nothing, as in a table whose columns were made for products.
    pub(super) fn drop_defaults(&mut self) {
        self.0.retain(|(key, value)| match key.as_str() {
            "k" | "batch" => parse_count(value) != Ok(1),
            "trans_a" | "trans_b" => !value.eq_ignore_ascii_case("n"),
            "order" => super::keys::order(value).is_err(),
            _ => true,
        });
    }

    /// Fails on the first field that nothing took.
    pub(crate) fn finish(self) -> Result<(), ProblemError> {
        match self.0.first() {
            None => Ok(()),
            Some((key, value)) => {
                Err(ProblemError::new(key, format!("{key}={value}"), "a key that this operation takes"))
            }
        }
    }
}

/// The one spelling of a key.
pub(crate) fn normalise(key: &str) -> String {
    let key = key.trim().to_lowercase().replace([' ', '-'], "_");
    match key.as_str() {
        "transa" => "trans_a",
        "transb" => "trans_b",
        "batch_count" | "batch_size" | "batches" => "batch",
        "datatype" | "data_type" | "precision" => "dtype",
        "layout" => "order",
        "out_dtype" => "out",
        other => other,
    }
    .to_owned()
}

const COUNT: &str = "a whole number, 0 or more";

/// Reads a count as people and spreadsheets write it: `4096`, `4096.0`, `4,096`, `4 096`, `1e6`.
///
/// `1.000` and `4.096` are refused, since they mean different things in different countries.
pub fn parse_count(text: &str) -> Result<usize, &'static str> {
    let text = text.trim().trim_start_matches('+');
    if let Ok(count) = text.parse() {
        return Ok(count);
    }
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let whole = match text.rsplit_once(['.', ',']) {
        Some((head, tail)) if tail.len() != 3 && is_digits(tail) && tail.bytes().all(|byte| byte == b'0') => head,
        _ => text,
    };
    let groups: Vec<_> = whole.split([',', '_', ' ', '\'', '\u{a0}', '\u{202f}']).collect();
    let is_grouped = groups[0].len() <= 3 && groups[1..].iter().all(|group| group.len() == 3);
    if groups.iter().all(|group| is_digits(group)) && (groups.len() == 1 || is_grouped) {
        return groups.concat().parse().map_err(|_| "a number below 2^64");
    }
    if text.split_once('.').is_some_and(|(head, tail)| is_digits(head) && is_digits(tail) && tail.len() == 3) {
        return Err("a whole number without a point, which could mark either thousands or a fraction");
    }
    match text.parse::<f64>() {
        Ok(number) if number.fract() == 0.0 && (0.0..9e15).contains(&number) => Ok(number as usize),
        _ => Err(COUNT),
    }
}
