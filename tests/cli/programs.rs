//! `features` and `similar`.

use serde_json::{Value, json};

use crate::user::{User, column, list};

fn user() -> User {
    let user = User::new();
    let twice = "define i32 @twice(i32 %x) {\n  %y = add i32 %x, %x\n  ret i32 %y\n}\n";
    user.write("a.ll", format!("{twice}define void @nothing() {{ ret void }}"));
    user.write("b.ll", "define float @\"=square\"(float %x) {\n  %y = fmul float %x, %x\n  ret float %y\n}");
    user.write("c.ll", twice.replace("@twice", "@double"));
    user.write("old.ft", "ft1=3, ft24=2, ft25=2");
    user.write("broken.ll", "define void @f() {");
    user
}

fn stored(user: &User, words: &str) -> Vec<Value> {
    list(&user.json(&format!("features {words}")), "functions")
}

#[test]
fn features_come_as_a_table_csv_json_or_a_ck_entry() {
    let user = user();
    let functions = stored(&user, "a.ll:twice");
    assert_eq!(column(&functions, "name"), ["twice"]);
    assert_eq!(
        (functions[0]["features"].as_object().unwrap().len(), &functions[0]["features"]["22"]),
        (65, &json!(1.0))
    );
    assert!(user.run("features a.ll").expect(0).stdout.contains("integer binary operations"));
    assert!(user.run("features b.ll --csv").expect(0).stdout.contains("ft65\nb,'=square,llvm-1,3,0,"));
    assert!(user.run("features --list --format html").expect(0).stdout.contains("Jeremy Singer"));

    user.write("entry.json", user.run("features a.ll --format ck").expect(0).stdout);
    assert_eq!(user.json("similar entry.json:twice a.ll:twice")["distance"], 0.0);
    user.run("features a.ll:thrice").expect(2).says("there are twice, nothing");
    assert!(!user.path("store.db").exists());
}

#[test]
fn saving_merges_and_keeps_what_succeeded() {
    let user = user();
    user.run("features a.ll broken.ll gone.ll b.ll --save --tag math")
        .expect(1)
        .says("broken.ll, line 1")
        .says("gone.ll");
    user.run("features c.ll --save --name a --tag integer").expect(0);
    assert_eq!(column(&stored(&user, "--tag math"), "name"), ["double", "nothing", "twice", "=square"]);
    assert_eq!(column(&stored(&user, "--tag math --tag integer"), "program"), ["a"; 3]);
    assert_eq!(column(&stored(&user, "--program b*"), "name"), ["=square"]);

    user.run("features --forget").expect(2);
    assert_eq!(user.json("features --forget --tag integer")["removed"], 1);
    assert_eq!(column(&stored(&user, "--program *"), "program"), ["b"]);
}

#[test]
fn neighbours_are_listed_nearest_first_with_what_differs() {
    let user = user();
    user.run("similar a.ll").expect(2).says("--save");
    user.run("features b.ll c.ll old.ft --save").expect(0);
    let found = user.run("similar a.ll --json").expect(0).says("left out 1 stored function").json();
    let neighbours = list(&found["functions"][0], "neighbours");
    assert_eq!(column(&neighbours, "name"), ["double", "=square"]);
    assert_eq!([0, 1].map(|index| &neighbours[1]["differences"][index]["feature"]), [22, 23]);
    assert_eq!(found["functions"][1], json!({"name": "nothing", "empty": true, "neighbours": []}));
}

#[test]
fn one_distance_needs_one_extractor_and_two_functions_that_do_something() {
    let user = user();
    user.run("features b.ll --save").expect(0);
    // They differ by one in features 22 and 23, of two instructions each.
    assert_eq!(user.run("similar a.ll b --metric milepost").expect(0).stdout, "0.707106781\n");
    assert_eq!(user.json("similar a.ll:nothing b.ll")["distance"], Value::Null);
    user.run("similar a.ll old.ft").expect(2).says("--mix-extractors");
    assert!(user.json("similar a.ll old.ft --mix-extractors")["distance"].is_f64());
}
