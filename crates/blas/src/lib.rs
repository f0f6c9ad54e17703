//! `libkernsmith_blas`: the BLAS and LAPACK routines that kernsmith tunes. Beside another BLAS it serves the calls
//! that a tuned kernel wins and forwards the rest untouched; alone, it serves them all. Its interface is
//! `include/kernsmith_blas.h`, and it has none for Rust.
//!
//! - `symbols` lists what is exported, `site` finds the BLAS that each caller meant, and `host` describes it.
//! - `screen` forwards the short calls that have no plan, on their sizes alone, and `repeats` knows the short products that
//!   have been decided. `shortcut` forwards the shortest before either sees them.
//! - `gemm`, `batch`, `level3`, `complex`, `lapack`, `triangular` and `vector` check a call that `reader` reads,
//!   `xerbla` reports a bad one, and `serve` decides.
//! - `flags` and `threads` keep a served call to the floating-point state and the threads that the host's would have.
//!   `pools` moves it to another library's threads while those are the busy ones.
//! - `stopwatch` times the calls of a recording.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod batch;
mod complex;
mod elements;
mod flags;
mod gemm;
mod host;
mod lapack;
mod level3;
mod pools;
mod reader;
mod repeats;
mod screen;
mod serve;
mod shortcut;
mod site;
mod stopwatch;
mod symbols;
mod threads;
mod triangular;
mod vector;
mod xerbla;
