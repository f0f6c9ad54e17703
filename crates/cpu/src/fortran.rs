//! Calling a vendor's routine through its Fortran symbol. LAPACK has no other, and nor has the MKL inside PyTorch.

use std::array::from_fn;
use std::hint::black_box;

use kernsmith_core::DType;

use crate::op::{Arguments, Prepared};
use crate::vendor::Blas;

/// No routine takes more, with the lengths of its strings.
const WORDS: usize = 16;

/// Every argument is an address. The caller removes those on the stack, so a routine may be given more than it takes.
#[rustfmt::skip]
type Function<R> = unsafe extern "C" fn(
    usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize,
) -> R;

/// What is passed in one place.
#[derive(Clone, Debug)]
pub(crate) enum Argument {
    /// A letter or an integer. A library that reads fewer than 64 bits finds the low ones.
    Value(i64),
    /// The call's scalar with this index. A complex one is that and the next.
    Scalar(usize),
    /// The call's array with this index.
    Array(usize),
}

impl Argument {
    pub fn letter(letter: u8) -> Self {
        Self::Value(letter.into())
    }

    /// The first of two letters, or else the second.
    pub fn either(is_first: bool, letters: &[u8; 2]) -> Self {
        Self::letter(letters[usize::from(!is_first)])
    }

    pub fn size(size: usize) -> Self {
        Self::Value(size as i64)
    }
}

/// A routine with all its sizes.
pub(crate) struct Fortran {
    function: Function<()>,
    dtype: DType,
    arguments: Vec<Argument>,
    /// The array that takes the number which it returns.
    result: Option<usize>,
}

impl Fortran {
    /// `name` is without the letter of its type. `None` if the library has no such routine, or too narrow integers.
    pub fn new(library: &Blas, dtype: DType, name: &str, arguments: Vec<Argument>) -> Option<Self> {
        Self::named(library, dtype, &format!("{}{name}", letter_of(dtype)?), arguments)
    }

    /// The same by its whole name.
    pub fn named(library: &Blas, dtype: DType, name: &str, arguments: Vec<Argument>) -> Option<Self> {
        let function = library.function(&format!("{name}_"))?;
        let is_wide = |argument: &Argument| matches!(argument, Argument::Value(size) if i32::try_from(*size).is_err());
        let fits = library.has_wide_integers() || !arguments.iter().any(is_wide);
        (fits && cfg!(target_endian = "little")).then_some(Self { function, dtype, arguments, result: None })
    }

    /// The same, for a routine that returns a number.
    pub fn returning_into(self, array: usize) -> Self {
        Self { result: Some(array), ..self }
    }
}

/// The letter with which BLAS names a type.
pub(crate) fn letter_of(dtype: DType) -> Option<char> {
    match dtype {
        DType::F32 => Some('s'),
        DType::F64 => Some('d'),
        DType::F16 | DType::Bf16 => None,
    }
}

impl Prepared for Fortran {
    unsafe fn repeat(&self, call: &Arguments, calls: usize) {
        let singles: [f32; 4] = from_fn(|index| call.scalars.get(index).map_or(0.0, |&scalar| scalar as f32));
        // After the arguments come the lengths of the strings, which are single letters.
        let words: [usize; WORDS] = from_fn(|place| match self.arguments.get(place) {
            Some(Argument::Value(value)) => (&raw const *value).expose_provenance(),
            Some(&Argument::Scalar(index)) if self.dtype == DType::F32 => {
                (&raw const singles[index]).expose_provenance()
            }
            Some(&Argument::Scalar(index)) => (&raw const call.scalars[index]).expose_provenance(),
            Some(&Argument::Array(index)) => call.arrays[index].expose_provenance(),
            None => 1,
        });
        // SAFETY: whoever made this listed the routine's arguments and its result, and the caller vouches for the arrays.
        (0..calls).for_each(|_| unsafe {
            match self.result.map(|index| call.arrays[index]) {
                None => self.call(black_box(&words)),
                Some(result) if self.dtype == DType::F32 => result.cast::<f32>().write(self.call(black_box(&words))),
                Some(result) => result.cast::<f64>().write(self.call(black_box(&words))),
            }
        });
    }
}

impl Fortran {
    /// The routine must take these arguments, and return an `R`.
    #[inline(always)]
    unsafe fn call<R>(&self, words: &[usize; WORDS]) -> R {
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = *words;
        // SAFETY: the caller's contract.
        unsafe {
            std::mem::transmute::<Function<()>, Function<R>>(self.function)(
                a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p,
            )
        }
    }
}
