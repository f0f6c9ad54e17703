//! The types that matrices can hold.

use std::fmt::Debug;

use half::{bf16, f16};
use kernsmith_core::DType;

mod sealed {
    /// A bound on [`super::Element`] gives callers this trait's items too, so the inner crate's type is hidden in it.
    pub struct Tag(pub(crate) kernsmith_core::DType);

    pub trait Stored {
        const TAG: Tag;
    }

    pub trait Pair<T> {}
}

/// A matrix's element: [`f32`], [`f64`], [`f16`](struct@f16) or [`bf16`].
pub trait Element: Copy + Debug + Default + PartialEq + Send + Sync + 'static + sealed::Stored {
    /// The type of alpha and beta, in which products are summed: `f64` for `f64`, and otherwise `f32`.
    type Scalar: Element + From<f32> + Into<f64>;
}

/// A type that C may have when A and B hold `T`: `T` itself, or `f32` for the 16-bit types.
pub trait OutputOf<T: Element>: Element + sealed::Pair<T> {}

macro_rules! element {
    ($type:ty, $dtype:ident, scalar: $scalar:ty, outputs: $($output:ty),+) => {
        impl sealed::Stored for $type {
            const TAG: sealed::Tag = sealed::Tag(DType::$dtype);
        }
        impl Element for $type {
            type Scalar = $scalar;
        }
        $(
            impl sealed::Pair<$type> for $output {}
            impl OutputOf<$type> for $output {}
        )+
    };
}

element!(f16, F16, scalar: f32, outputs: f16, f32);
element!(bf16, Bf16, scalar: f32, outputs: bf16, f32);
element!(f32, F32, scalar: f32, outputs: f32);
element!(f64, F64, scalar: f64, outputs: f64);
