//! Lists the scripts and style sheets under `web/`, so that adding one needs no change to the Rust code.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=web");
    let mut names = Vec::new();
    collect(Path::new("web"), "", &mut names)?;
    names.sort();
    let mut table = String::from("&[\n");
    for name in names.iter().filter(|name| name.ends_with(".js") || name.ends_with(".css")) {
        let _ = writeln!(table, r#"({name:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/web/", {name:?}))),"#);
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo names the folder"));
    fs::write(folder.join("web.rs"), table + "]")
}

fn collect(folder: &Path, prefix: &str, names: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if entry.file_type()?.is_dir() {
            collect(&entry.path(), &format!("{name}/"), names)?;
        } else {
            names.push(name);
        }
    }
    Ok(())
}
