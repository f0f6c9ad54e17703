//! Cells, and the four ways of laying them out as text.

use std::borrow::Cow;
use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::TableError;
use crate::tensor::joined;
use crate::text::{duration, percent, quantity};
use crate::{Text, printable};

/// How a table is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// PyProf's default: fields with a space between them.
    Plain,
    /// Every field quoted.
    Csv,
    /// PyProf's `-w`: columns of fixed widths that add up to this one, and a space after each.
    Fixed(usize),
    /// For people: aligned, with units, and at most this wide.
    Fitted(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    Text,
    /// Modules, of which the innermost tell the most.
    Path,
    /// Source lines.
    Frames,
    Number,
    Nanoseconds,
    /// A figure for an SI prefix, then this symbol.
    Amount(&'static str),
    Share,
}

impl Unit {
    fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Path | Self::Frames)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Heading {
    pub text: &'static str,
    pub width: usize,
    pub unit: Unit,
}

pub(super) enum Cell<'a> {
    /// Unknown, or not applicable, with what PyProf's forms print for it.
    Missing(&'static str),
    Number(i128),
    Real(f64),
    Text(Cow<'a, str>),
    Numbers(Vec<i64>),
    Texts(&'a [Text]),
}

impl Cell<'_> {
    /// As PyProf prints it.
    pub fn plain(&self, unit: Unit) -> Cow<'_, str> {
        match self {
            Self::Missing(text) => (*text).into(),
            Self::Number(number) => number.to_string().into(),
            Self::Real(share) if unit == Unit::Share => format!("{share:.4}").into(),
            Self::Real(number) => ((number * 1e3).round() / 1e3).to_string().into(),
            Self::Text(text) => printable(text),
            Self::Numbers(numbers) if !numbers.is_empty() => joined(numbers, ",").into(),
            Self::Texts(texts) if !texts.is_empty() => {
                printable(&texts.join(if unit == Unit::Path { ":" } else { "," })).into_owned().into()
            }
            Self::Numbers(_) | Self::Texts(_) => "-".into(),
        }
    }

    /// Where room is short, a stack is its last file and line.
    fn brief(&self, unit: Unit) -> Cow<'_, str> {
        match (self, unit) {
            (Self::Texts([.., last]), Unit::Frames) => printable(last.rsplit('/').next().unwrap_or(last)),
            _ => self.plain(unit),
        }
    }

    fn readable(&self, unit: Unit) -> Cow<'_, str> {
        let figure = match *self {
            Self::Missing("-") => return "-".into(),
            Self::Missing(_) => return "?".into(),
            Self::Number(number) => number as f64,
            Self::Real(number) => number,
            _ => return self.brief(unit),
        };
        match unit {
            Unit::Nanoseconds => duration(figure).into(),
            Unit::Amount(symbol) => quantity(figure, symbol).into(),
            Unit::Share => percent(figure).into(),
            _ => self.plain(unit),
        }
    }

    /// A key for sorting, with missing values last.
    pub fn rank(&self, largest_first: bool) -> (bool, i128, String) {
        let sign = if largest_first { -1 } else { 1 };
        match self {
            Self::Missing(_) => (true, 0, String::new()),
            Self::Number(number) => (false, sign * number, String::new()),
            Self::Real(number) => (false, sign * (number * 1e18) as i128, String::new()),
            Self::Numbers(numbers) => {
                (numbers.is_empty(), numbers.first().map_or(0, |&first| first.into()), String::new())
            }
            Self::Text(_) | Self::Texts(_) => (false, 0, self.plain(Unit::Text).into_owned()),
        }
    }
}

/// A table whose cells are made as they are written.
pub(super) struct Grid<'g, 'a> {
    pub headings: &'g [Heading],
    pub lines: usize,
    /// By line and column.
    pub cell: &'g dyn Fn(usize, usize) -> Cell<'a>,
    /// Whether the plain form leaves the spaces in a name, although they shift the fields after it.
    pub keeps_spaces: bool,
}

impl Grid<'_, '_> {
    pub fn write(&self, form: Form, out: &mut dyn Write) -> Result<(), TableError> {
        match form {
            Form::Plain => {
                self.write_fields(out, " ", |_, heading, cell| match cell.map(|cell| cell.plain(heading.unit)) {
                    Some(text) if self.keeps_spaces => text.into_owned(),
                    Some(text) => text.replace(' ', "_"),
                    None => heading.text.to_owned(),
                })?
            }
            Form::Csv => self.write_fields(out, ",", |_, heading, cell| {
                let text = cell.map_or(heading.text.into(), |cell| cell.plain(heading.unit));
                // A spreadsheet would run such text as a formula.
                let is_formula =
                    heading.unit.is_text() && text != "-" && text.trim_start().starts_with(['=', '+', '-', '@']);
                format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""))
            })?,
            Form::Fixed(width) => {
                let widths = self.fixed_widths(width)?;
                self.write_fields(out, "", |column, heading, cell| match cell.map(|cell| cell.brief(heading.unit)) {
                    Some(figure) if !heading.unit.is_text() => padded(&figure, widths[column], true) + " ",
                    text => {
                        let cut: String = text.unwrap_or(heading.text.into()).chars().take(widths[column]).collect();
                        let padding = widths[column] - cut.chars().count();
                        cut + &" ".repeat(padding + 1)
                    }
                })?;
            }
            Form::Fitted(width) => self.write_fitted(width, out)?,
        }
        Ok(())
    }

    /// `field` gets a column's position and heading, and its cell on any line but the first.
    fn write_fields(
        &self,
        out: &mut dyn Write,
        separator: &str,
        field: impl Fn(usize, &Heading, Option<&Cell<'_>>) -> String,
    ) -> io::Result<()> {
        for line in [None].into_iter().chain((0..self.lines).map(Some)) {
            let cell = |column| line.map(|line| (self.cell)(line, column));
            let fields: Vec<_> = self
                .headings
                .iter()
                .enumerate()
                .map(|(column, heading)| field(column, heading, cell(column).as_ref()))
                .collect();
            writeln!(out, "{}", fields.join(separator))?;
        }
        Ok(())
    }

    fn fixed_widths(&self, total: usize) -> Result<Vec<usize>, TableError> {
        let needed = self.headings.iter().map(|heading| heading.width).sum();
        let spare = total.checked_sub(needed).ok_or(TableError::TooNarrow(needed))?;
        let sharing = self.headings.iter().filter(|heading| heading.width == 0).count();
        Ok(self
            .headings
            .iter()
            .map(|heading| if heading.width == 0 { spare / sharing } else { heading.width })
            .collect())
    }

    fn write_fitted(&self, total: usize, out: &mut dyn Write) -> io::Result<()> {
        let text = |line: Option<usize>, column: usize| {
            let Heading { text, unit, .. } = self.headings[column];
            let title = if text == "Sil(ns)" { "Time" } else { text.trim_end_matches("(ns)") };
            line.map_or(title.to_owned(), |line| (self.cell)(line, column).readable(unit).into_owned())
        };
        let lines = || [None].into_iter().chain((0..self.lines).map(Some));
        let natural =
            (0..self.headings.len()).map(|column| lines().map(|line| text(line, column).width()).max().unwrap_or(0));
        let widths = self.fit(natural.collect(), total);
        for line in lines() {
            let fields = widths.iter().map(|&(column, width)| {
                let unit = self.headings[column].unit;
                padded(&shortened(&text(line, column), width, unit == Unit::Path), width, !unit.is_text())
            });
            writeln!(out, "{}", joined(fields, GAP).trim_end())?;
        }
        Ok(())
    }

    /// The columns that fit, with their widths. Long names shrink first, then the least telling columns go.
    fn fit(&self, natural: Vec<usize>, total: usize) -> Vec<(usize, usize)> {
        const READABLE_WIDTH: usize = 18;
        const DISPENSABLE: [&str; 8] = ["Module", "Sub", "Bytes", "Node", "Direction", "Bound", "Bytes/s", "FLOP/s"];
        let used = |widths: &[(usize, usize)]| {
            widths.iter().map(|(_, width)| width + GAP.len()).sum::<usize>().saturating_sub(GAP.len())
        };
        let capped = |columns: &[usize], cap: usize| -> Vec<(usize, usize)> {
            let width = |column: usize| {
                if self.headings[column].unit.is_text() { natural[column].min(cap) } else { natural[column] }
            };
            columns.iter().map(|&column| (column, width(column))).collect()
        };
        let mut columns: Vec<usize> = (0..natural.len()).collect();
        for heading in DISPENSABLE {
            if used(&capped(&columns, READABLE_WIDTH)) > total {
                columns.retain(|&column| self.headings[column].text != heading);
            }
        }
        while columns.len() > 1 && used(&capped(&columns, READABLE_WIDTH / 3)) > total {
            columns.pop();
        }
        let longest = natural.iter().copied().max().unwrap_or(0).min(total);
        let cap = (1..=longest).rfind(|&cap| used(&capped(&columns, cap)) <= total);
        capped(&columns, cap.unwrap_or(1))
    }
}

const GAP: &str = "  ";

fn padded(text: &str, width: usize, to_the_right: bool) -> String {
    let padding = " ".repeat(width.saturating_sub(text.width()));
    if to_the_right { padding + text } else { text.to_owned() + &padding }
}

/// At most `width` cells of a terminal, with an ellipsis where the end, or else the start, was cut off.
fn shortened(text: &str, width: usize, keep_end: bool) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 1;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= width
    };
    if keep_end {
        let end: Vec<char> = text.chars().rev().take_while(fits).collect();
        ['…'].iter().chain(end.iter().rev()).collect()
    } else {
        text.chars().take_while(fits).chain(['…']).collect()
    }
}
