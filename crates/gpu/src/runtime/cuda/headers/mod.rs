//! The device code that any operation's CUDA kernels may include.

use std::sync::OnceLock;

use crate::runtime::Source;

pub const ASYNC_COPY: &str = include_str!("async_copy.cuh");
pub const BARRIERS: &str = include_str!("barriers.cuh");
pub const HOPPER_COPIES: &str = include_str!("hopper_copies.cuh");
/// This and the next three take `Call`, `store_quad` and the two panels from the operation.
pub const STAGED_TILE: &str = include_str!("staged_tile.cuh");
pub const REDUCE: &str = include_str!("reduce.cu");
pub const WARP_MMA: &str = include_str!("warp_mma.cuh");
pub const WARP_SIMT: &str = include_str!("warp_simt.cuh");

/// Adds `hopper_units.cuh`, with the wgmma of this width.
pub fn with_wgmma(source: Source, width: usize, along_k: [bool; 2]) -> Source {
    source
        .define_all(&[("BN", width), ("A_ALONG_K", along_k[0].into()), ("B_ALONG_K", along_k[1].into())])
        .include(operand_lists(width))
        .include(BARRIERS)
        .include(include_str!("hopper_units.cuh"))
}

/// The macros that list a wgmma's operands. Writing them takes longer than a prediction may, so they are kept.
fn operand_lists(width: usize) -> &'static str {
    static LISTS: [OnceLock<String>; 33] = [const { OnceLock::new() }; 33];
    LISTS[width / 8].get_or_init(|| {
        let listed = |item: fn(usize) -> String| (0..width / 2).map(item).collect::<Vec<_>>().join(", ");
        let mut macros = vec![
            format!("#define SUM_REGISTERS \"{}\"\n", listed(|index| format!("%{index}"))),
            format!("#define SUM_OPERANDS(sums) {}\n", listed(|index| format!("\"+f\"(sums[{index}])"))),
        ];
        macros.extend((0..6).map(|input| format!("#define INPUT_{input} \"%{}\"\n", width / 2 + input)));
        macros.concat()
    })
}
