//! The search and the predictor, on recorded spaces and on a simulated device.

mod bars;
mod edges;
mod levels;
mod predictor;
mod replay;
mod search;
mod simulated;

use std::io::{self, Write};
use std::path::Path;
use std::{env, fs};

/// A file of the corpus. Without one, the test is skipped.
fn corpus(file: &str) -> Option<Vec<u8>> {
    let Some(folder) = env::var_os("KERNSMITH_CORPUS") else {
        let _ = writeln!(io::stderr(), "skipped: KERNSMITH_CORPUS is not set");
        return None;
    };
    Some(fs::read(Path::new(&folder).join(file)).unwrap())
}

fn geometric_mean(ratios: impl IntoIterator<Item = f64>) -> f64 {
    let logs: Vec<_> = ratios.into_iter().map(f64::ln).collect();
    (logs.iter().sum::<f64>() / logs.len() as f64).exp()
}
