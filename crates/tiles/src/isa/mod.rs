//! The instruction sets, and the instances of each kernel that are compiled for them.

// These modules only name the intrinsic behind each method of `Vector`, whose contract is stated once, on the trait.
#![allow(unsafe_op_in_unsafe_fn)]

use crate::{Kernels, Precision};

/// Defines a module whose `KERNELS` holds every kernel for one vector type. `outer` lists the heights of the tiles of
/// each width in vectors, and `dot` the rows and columns of each tile.
macro_rules! kernels {
    (
        mod $module:ident for $vector:ty, $(#[$features:meta])?
        outer: [$($width:literal => [$($height:literal),+]),+], dot: [$($rows:literal x $columns:literal),+]
    ) => {
        pub(super) mod $module {
            use super::*;
            use crate::outer::Corner;
            use crate::{DotGrid, DotTile, Finish, Grid, Kernels, OuterTile, Pack};

            pub(crate) static KERNELS: Kernels = Kernels {
                lanes: <$vector>::LANES,
                outer: &[$(&[$(OuterTile {
                    plain: outer::<$height, $width, false, false>,
                    prefetching: outer::<$height, $width, false, true>,
                    partial: outer::<$height, $width, true, false>,
                }),+]),+],
                dot: &[$(DotTile { columns: $columns, run: dot::<$rows, $columns> }),+],
                copy: pack::<false>,
                transpose: pack::<true>,
                finish,
                peak,
                stream,
            };

            $(#[$features])?
            unsafe fn outer<const R: usize, const W: usize, const PARTIAL: bool, const AHEAD: bool>(
                grid: &Grid, a: *const u8, b: *const u8, c: *mut u8, alpha: f64, beta: f64,
            ) {
                let corner = Corner { a: a.cast(), b: b.cast(), c: c.cast() };
                crate::outer::multiply::<$vector, R, W, PARTIAL, AHEAD>(grid, corner, [alpha, beta]);
            }

            $(#[$features])?
            unsafe fn dot<const R: usize, const N: usize>(
                grid: &DotGrid, a: *const u8, b: *const u8, c: *mut u8, alpha: f64, beta: f64,
            ) {
                let corner = Corner { a: a.cast(), b: b.cast(), c: c.cast() };
                crate::dot::multiply::<$vector, R, N>(grid, corner, [alpha, beta]);
            }

            $(#[$features])?
            unsafe fn pack<const TRANSPOSE: bool>(pack: &Pack, from: *const u8, to: *mut u8) {
                crate::pack::pack::<$vector, TRANSPOSE>(pack, from, to);
            }

            $(#[$features])?
            unsafe fn finish(block: &Finish) {
                crate::finish::finish::<<$vector as Vector>::Element>(block);
            }

            $(#[$features])?
            unsafe fn peak(rounds: usize) -> f64 {
                crate::probe::peak::<$vector>(rounds)
            }

            $(#[$features])?
            unsafe fn stream(from: *const u8, bytes: usize) -> f64 {
                crate::probe::stream::<$vector>(from, bytes)
            }
        }
    };
}

/// Defines the modules `single` and `double`, with the same tiles in each.
macro_rules! both_precisions {
    ($single:ty, $double:ty, $($tiles:tt)+) => {
        kernels!(mod single for $single, $($tiles)+);
        kernels!(mod double for $double, $($tiles)+);
    };
}

/// Defines the methods of `Vector` that are one intrinsic each.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! arithmetic {
    (splat: $splat:ident, load: $load:ident, store: $store:ident, mul: $mul:ident,
     mul_add: |$x:ident, $y:ident, $addend:ident| $mul_add:expr) => {
        #[inline(always)]
        unsafe fn splat(value: Self::Element) -> Self {
            $splat(value)
        }

        #[inline(always)]
        unsafe fn load(from: *const Self::Element) -> Self {
            $load(from)
        }

        #[inline(always)]
        unsafe fn store(self, to: *mut Self::Element) {
            $store(to, self);
        }

        #[inline(always)]
        unsafe fn mul(self, other: Self) -> Self {
            $mul(self, other)
        }

        #[inline(always)]
        unsafe fn mul_add(self, $y: Self, $addend: Self) -> Self {
            let $x = self;
            $mul_add
        }
    };
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "x86_64")]
mod avx512vl;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

/// An instruction set. Among those of one architecture, a later one is wider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isa {
    /// Plain Rust, for any processor.
    Portable,
    /// AArch64's 128-bit vectors.
    Neon,
    /// 256-bit vectors with FMA.
    Avx2,
    /// 256-bit vectors with AVX-512's registers and masks.
    Avx512Vl,
    /// 512-bit vectors.
    Avx512,
}

impl Isa {
    /// Every instruction set, narrowest first.
    pub const ALL: [Self; 5] = [Self::Portable, Self::Neon, Self::Avx2, Self::Avx512Vl, Self::Avx512];

    /// The name in configurations.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Neon => "neon",
            Self::Avx2 => "avx2",
            Self::Avx512Vl => "avx512vl",
            Self::Avx512 => "avx512",
        }
    }

    /// The instruction set of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|isa| isa.name() == name)
    }

    /// Whether this processor can run it.
    pub fn is_available(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => {
                is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c")
            }
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vl | Self::Avx512 => {
                Self::Avx2.is_available() && is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vl")
            }
            #[cfg(target_arch = "aarch64")]
            Self::Neon => true,
            other => other == Self::Portable,
        }
    }

    /// Its kernels, unless it belongs to another architecture.
    pub fn kernels(self, precision: Precision) -> Option<&'static Kernels> {
        let (single, double) = match self {
            Self::Portable => (&portable::single::KERNELS, &portable::double::KERNELS),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => (&avx2::single::KERNELS, &avx2::double::KERNELS),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vl => (&avx512vl::single::KERNELS, &avx512vl::double::KERNELS),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => (&avx512::single::KERNELS, &avx512::double::KERNELS),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => (&neon::single::KERNELS, &neon::double::KERNELS),
            _ => return None,
        };
        Some(if precision == Precision::Single { single } else { double })
    }
}
