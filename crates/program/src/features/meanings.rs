//! What each feature means.

use std::sync::LazyLock;

use serde::Deserialize;

/// One feature's definition.
#[derive(Clone, Debug, Deserialize)]
pub struct Meaning {
    /// From 1 to 65.
    pub number: usize,
    /// What it counts.
    pub meaning: String,
    /// How that is read from LLVM IR.
    pub in_llvm_ir: String,
}

impl Meaning {
    /// Who defined it.
    pub fn credit(&self) -> &'static str {
        if self.number >= 57 { "Jeremy Singer" } else { "MILEPOST" }
    }
}

/// Every feature's definition, in order.
pub fn meanings() -> &'static [Meaning] {
    static MEANINGS: LazyLock<Vec<Meaning>> = LazyLock::new(|| {
        let rows = csv::Reader::from_reader(include_str!("meanings.csv").as_bytes()).into_deserialize();
        rows.collect::<Result<_, _>>().expect("the built-in table is well formed")
    });
    &MEANINGS
}

/// The definitions as a page of HTML.
pub fn meanings_html() -> String {
    let row = |one: &Meaning| {
        let cells = [&format!("ft{}", one.number), &one.meaning, &one.in_llvm_ir, one.credit()];
        format!("<tr><td>{}</td></tr>\n", cells.join("</td><td>"))
    };
    include_str!("meanings.html").replace("{rows}", &meanings().iter().map(row).collect::<String>())
}
