//! Reading arguments in the same way from Fortran's references and from CBLAS's values.

use std::ops::Range;

use kernsmith_core::problem::Uplo;
use kernsmith_core::problem::complex::Form;
use kernsmith_core::problem::level3::Side;
use kernsmith_core::{DType, Order, Trans};
use kernsmith_dropin::system::Arguments;

use crate::site::Interface;

/// The place of a bad argument in the Fortran routine, from 1. CBLAS's order comes before them all, at 0.
pub type Position = i64;

/// Fails at a position unless its argument is allowed.
#[inline]
pub fn require(is_allowed: bool, position: Position) -> Result<(), Position> {
    if is_allowed { Ok(()) } else { Err(position) }
}

/// The arguments of one call, in order. Each method needs the next argument to be of its kind.
#[derive(Clone)]
pub struct Reader<'a> {
    pub arguments: Arguments<'a>,
    pub interface: Interface,
    pub is_wide: bool,
    pub dtype: DType,
}

impl Reader<'_> {
    /// The order of the matrices, which only CBLAS passes.
    #[inline(always)]
    pub unsafe fn order(&mut self) -> Result<Order, Position> {
        // SAFETY: the caller's contract.
        match (self.interface == Interface::Cblas).then(|| unsafe { self.arguments.int() }) {
            Some(101) => Ok(Order::Row),
            Some(102) | None => Ok(Order::Col),
            Some(_) => Err(0),
        }
    }

    /// A transpose, a conjugate transpose or neither.
    #[inline(always)]
    pub unsafe fn form(&mut self, position: Position) -> Result<Form, Position> {
        // SAFETY: the caller's contract.
        unsafe {
            match self.interface {
                Interface::Fortran => match self.address().read() {
                    b'N' | b'n' => Ok(Form::N),
                    b'T' | b't' => Ok(Form::T),
                    b'C' | b'c' => Ok(Form::C),
                    _ => Err(position),
                },
                Interface::Cblas => match self.arguments.int() {
                    111 => Ok(Form::N),
                    112 => Ok(Form::T),
                    113 => Ok(Form::C),
                    _ => Err(position),
                },
            }
        }
    }

    /// The same for a real matrix, whose conjugate transpose is its transpose.
    #[inline(always)]
    pub unsafe fn trans(&mut self, position: Position) -> Result<Trans, Position> {
        // SAFETY: the caller's contract.
        Ok(if unsafe { self.form(position) }? == Form::N { Trans::N } else { Trans::T })
    }

    /// Which of two choices an argument names: by these letters, or in CBLAS by this number and the next.
    unsafe fn is_second(&mut self, letters: &[u8; 2], first: i32, position: Position) -> Result<bool, Position> {
        // SAFETY: the caller's contract.
        let (given, choices) = unsafe {
            match self.interface {
                Interface::Fortran => (self.address().read().to_ascii_uppercase().into(), letters.map(i32::from)),
                Interface::Cblas => (self.arguments.int(), [first, first + 1]),
            }
        };
        require(choices.contains(&given), position).map(|()| given == choices[1])
    }

    /// The triangle that is stored.
    pub unsafe fn uplo(&mut self, position: Position) -> Result<Uplo, Position> {
        // SAFETY: the caller's contract.
        Ok(if unsafe { self.is_second(b"UL", 121, position) }? { Uplo::Lower } else { Uplo::Upper })
    }

    /// Where the square matrix stands, which is always the first letter.
    pub unsafe fn side(&mut self) -> Result<Side, Position> {
        // SAFETY: the caller's contract.
        Ok(if unsafe { self.is_second(b"LR", 141, 1) }? { Side::Right } else { Side::Left })
    }

    /// Whether a triangle's diagonal is all ones.
    pub unsafe fn is_unit(&mut self, position: Position) -> Result<bool, Position> {
        // SAFETY: the caller's contract.
        unsafe { self.is_second(b"NU", 131, position) }
    }

    /// The sizes that are the arguments in this range, and ones for those that it lacks.
    #[inline(always)]
    pub unsafe fn sizes(mut self, Range { start, end }: Range<usize>) -> [i64; 3] {
        // SAFETY: the caller's contract.
        unsafe {
            (0..start).for_each(|_| _ = self.arguments.word());
            let mut size = |place| if start + place < end { self.size() } else { 1 };
            [size(0), size(1), size(2)]
        }
    }

    /// Sets LAPACK's `info`, an integer of the caller's width.
    pub unsafe fn set_info(&self, info: *mut u8, value: i64) {
        // SAFETY: the caller's contract.
        unsafe {
            match self.is_wide {
                true => info.cast::<i64>().write_unaligned(value),
                false => info.cast::<i32>().write_unaligned(value as i32),
            }
        }
    }

    /// A size, leading dimension or increment.
    #[inline(always)]
    pub unsafe fn size(&mut self) -> i64 {
        // SAFETY: the caller's contract.
        unsafe {
            match (self.interface, self.is_wide) {
                (Interface::Cblas, is_wide) => self.arguments.size(is_wide),
                (Interface::Fortran, true) => self.arguments.pointer::<i64>().read_unaligned(),
                (Interface::Fortran, false) => self.arguments.pointer::<i32>().read_unaligned().into(),
            }
        }
    }

    /// Alpha or beta.
    #[inline(always)]
    pub unsafe fn real(&mut self) -> f64 {
        match self.interface {
            Interface::Cblas => self.arguments.real(self.dtype == DType::F64),
            // SAFETY: the caller's contract.
            Interface::Fortran => unsafe { load(self.address(), self.dtype) },
        }
    }

    /// A complex alpha or beta, which both interfaces pass by its address.
    pub unsafe fn complex(&mut self) -> [f64; 2] {
        // SAFETY: the caller's contract.
        unsafe {
            let real = self.address();
            [real, real.add(self.dtype.bytes())].map(|part| load(part, self.dtype))
        }
    }

    /// An array, and its leading dimension.
    #[inline(always)]
    pub unsafe fn matrix(&mut self) -> (*mut u8, i64) {
        // SAFETY: the caller's contract.
        unsafe { (self.address(), self.size()) }
    }

    /// An array.
    #[inline(always)]
    pub unsafe fn address(&mut self) -> *mut u8 {
        // SAFETY: the caller's contract.
        unsafe { self.arguments.pointer() }
    }
}

/// Reads an f32 or f64.
///
/// # Safety
/// There must be one at the address.
#[inline(always)]
pub unsafe fn load(address: *const u8, dtype: DType) -> f64 {
    // SAFETY: the caller's contract.
    unsafe {
        if dtype == DType::F64 {
            address.cast::<f64>().read_unaligned()
        } else {
            address.cast::<f32>().read_unaligned().into()
        }
    }
}
