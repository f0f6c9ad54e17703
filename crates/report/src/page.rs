//! The front end as one page of HTML.

use std::collections::BTreeMap;

use include_dir::{Dir, include_dir};
use kernsmith_files::Kind;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use crate::outcome::Outcome;
use crate::{Document, Tuned};

const TEMPLATE: &str = include_str!("../web/page.html");
/// The scripts and style sheets are one folder down, in the order of their names.
static WEB: Dir = include_dir!("$CARGO_MANIFEST_DIR/web");
/// What would end or alter a `data:` address.
const RESERVED: &AsciiSet = &CONTROLS.add(b'%').add(b'#').add(b'?').add(b'<').add(b'"').add(b'\\');

/// A page that was made from the template.
pub const REPORT_FILE: Kind = Kind {
    name: "a report of kernsmith's",
    recognises: |head| {
        let has = |mark: &str| head.windows(mark.len()).take(1_000).any(|window| window == mark.as_bytes());
        has("<title>kernsmith</title>") && has("form-action 'none'; require-trusted-types-for 'script'")
    },
};

/// Inputs and their results.
pub struct Report<'a> {
    /// At least one.
    pub documents: &'a [Document],
    /// What is known of their problems.
    pub results: &'a [Tuned],
}

impl Serialize for Report<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let outcomes: Vec<_> = self.documents.iter().map(|document| Outcome::all(document, self.results)).collect();
        let mut report = serializer.serialize_struct("Report", 3)?;
        report.serialize_field("documents", self.documents)?;
        report.serialize_field("results", self.results)?;
        report.serialize_field("outcomes", &outcomes)?;
        report.end()
    }
}

impl Report<'_> {
    /// The page, which works without a network.
    pub fn to_html(&self) -> String {
        assemble("report", "'none'", self)
    }
}

/// The app's page, which gets its data from the server.
pub fn app_page() -> String {
    assemble("app", "'self'", &())
}

/// `entry` is the folder of the first script, and `connect` is where the page may send requests.
fn assemble(entry: &str, connect: &str, data: &impl Serialize) -> String {
    let files = || WEB.dirs().flat_map(Dir::files).filter_map(|file| file.path().to_str().zip(file.contents_utf8()));
    let of_kind = |extension| files().filter(move |(name, _)| name.ends_with(extension));
    let style: String = of_kind(".css").map(|(_, text)| text).collect();
    let imports: BTreeMap<_, _> = of_kind(".js")
        .filter(|(name, _)| entry == "app" || !name.starts_with("app/"))
        .map(|(name, text)| (format!("#web/{name}"), module_address(name, text)))
        .collect();
    let (modules, data) = (script_json(&BTreeMap::from([("imports", imports)])), script_json(data));
    let values = [("entry", entry), ("connect", connect), ("style", &style), ("modules", &modules), ("data", &data)];

    // One pass, so that a name in the data that looks like a placeholder stays as it is.
    let mut pieces = TEMPLATE.split("{{");
    let mut html = pieces.next().unwrap_or_default().to_owned();
    for (name, rest) in pieces.filter_map(|piece| piece.split_once("}}")) {
        html.extend(values.iter().filter(|(known, _)| *known == name).map(|(_, value)| *value));
        html.push_str(rest);
    }
    html
}

fn module_address(name: &str, text: &str) -> String {
    let named = format!("{text}//# sourceURL=web/{name}");
    format!("data:text/javascript;charset=utf-8,{}", utf8_percent_encode(&named, RESERVED))
}

/// JSON without a `<`, which is all that could end a script element or change how it is parsed.
fn script_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("all keys are text").replace('<', "\\u003c")
}
