//! `include_dir!` does not tell cargo of a file that is added under `web/`.

fn main() {
    println!("cargo::rerun-if-changed=web");
}
