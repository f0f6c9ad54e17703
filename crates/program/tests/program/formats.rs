//! The original tools' files.

use kernsmith_program::features::{self, Extractor, ck};
use kernsmith_program::source::split_selector;

use crate::{assert_features, fixture, named, read, read_new};

#[test]
fn an_exported_entry_reads_back_with_its_extractor() {
    let functions = read(&fixture("opaque.ll"));
    let imported = read_new("meta.json", ck::to_json(&functions).unwrap()).unwrap();
    for function in &functions {
        let twin = named(&imported, &function.name);
        assert_eq!(twin.extractor, Extractor::Llvm);
        assert_features(&twin, &(1..=65).map(|n| (n, function.features.get(n).unwrap())).collect::<Vec<_>>());
    }
    assert!(ck::to_json(&[functions.clone(), functions].concat()).is_err());
}

#[test]
fn an_ft_file_is_named_after_its_function() {
    let functions = read_new("ici_features_function.sort.fre.ft", "\u{feff}FT1=9; ft24=30,\r\nft25=4.5\r\n").unwrap();
    assert_eq!((functions[0].name.as_str(), functions[0].extractor), ("sort", Extractor::MilepostGcc));
    assert_features(&functions[0], &[(1, 9.0), (24, 30.0), (25, 4.5)]);
    assert_eq!(functions[0].features.get(2), None);
}

#[test]
fn bad_vectors_are_refused_with_their_place() {
    let entry = r#"{"features": {"program_static_milepost_features": {"f": {"3": null}}}}"#;
    for (name, text, expected) in [
        ("a.ft", "ft1=2,\nft66=1", "a.ft, line 2: expected a feature from 1 to 65"),
        ("a.json", "\n", "the file is empty"),
        ("a.json", "// note", "expected a CK entry"),
        ("a.ft", "ft1=nan", "a.ft, line 1: feature 1: expected a number"),
        ("a.ft", "ft1=1, ft1=2", "given twice"),
        ("a.json", "{\"features\": {}}", "program_static_milepost_features"),
        ("a.json", entry, "f: feature 3: expected a number"),
    ] {
        let message = read_new(name, text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn the_list_has_every_feature_and_its_credits() {
    assert!(features::meanings().iter().map(|one| one.number).eq(1..=65));
    assert_eq!(features::meanings_html().matches("<td>Jeremy Singer</td>").count(), 9);
    assert_eq!(features::meanings_html().matches("<td>MILEPOST</td>").count(), 56);
}

#[test]
fn both_a_file_and_a_function_may_hold_colons() {
    let exists = |path: &str| path == r"C:\a.cpp";
    assert_eq!(split_selector(r"C:\a.cpp:n::f", exists), Some((r"C:\a.cpp", Some("n::f"))));
    assert_eq!(split_selector(r"C:\a.cpp", exists), Some((r"C:\a.cpp", None)));
    assert_eq!(split_selector("b.cpp:f", exists), None);
}
