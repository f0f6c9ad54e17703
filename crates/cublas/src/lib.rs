//! `libkernsmith_cublas`: preloaded into a program, it serves the cuBLAS calls that a tuned kernel wins, and forwards
//! all others untouched. It has no Rust interface.
//!
//! - `symbols` lists what is exported, and `site` finds the cuBLAS that each caller meant.
//! - `gemm` and `lt` read a call as a `product`, or as a `quantized` one, and `vector` reads those of levels 1 and 2,
//!   or they say what they do not understand.
//! - `serve` decides and launches, with the memory of `scratch` and `host_result`, unless the program asked for
//!   cuBLAS's `own_bits`.
//!
//! A handle's stream and modes are asked of cuBLAS on each call. Following its setters instead would miss those that
//! are called through `dlsym`.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod gemm;
mod handle;
mod host_result;
mod lt;
mod own_bits;
mod product;
mod quantized;
mod scratch;
mod serve;
mod site;
mod symbols;
mod types;
mod vector;
