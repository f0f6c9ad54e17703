//! Lists the Python and CUDA files, which the command carries so that they always match it.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs, io};

use walkdir::WalkDir;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=kernsmith_torch");
    let mut table = String::from("&[\n");
    for entry in WalkDir::new("kernsmith_torch").sort_by_file_name() {
        let name = entry?.path().to_string_lossy().replace('\\', "/");
        if [".py", ".cu", ".cuh"].iter().any(|ending| name.ends_with(ending)) {
            let _ = writeln!(table, r#"({name:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {name:?}))),"#);
        }
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo names the folder"));
    fs::write(folder.join("python.rs"), table + "]")
}
