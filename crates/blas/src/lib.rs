//! `libkernsmith_blas`: the BLAS routines that kernsmith tunes. Beside another BLAS it serves the calls that a tuned
//! kernel wins and forwards the rest untouched; alone, it serves them all. Its interface is
//! `include/kernsmith_blas.h`, and it has none for Rust.
//!
//! - `symbols` lists what is exported, `site` finds the BLAS that each caller meant, and `host` describes it.
//! - `gemm` and `vector` check a call that `reader` reads, `xerbla` reports a bad one, and `serve` decides.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod gemm;
mod host;
mod reader;
mod serve;
mod site;
mod symbols;
mod vector;
mod xerbla;
