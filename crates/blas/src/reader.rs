//! Reading arguments in the same way from Fortran's references and from CBLAS's values.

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

    /// A transpose. A real matrix's conjugate transpose is its transpose.
    #[inline(always)]
    pub unsafe fn trans(&mut self, position: Position) -> Result<Trans, Position> {
        // SAFETY: the caller's contract.
        unsafe {
            match self.interface {
                Interface::Fortran => match self.address().read() {
                    b'N' | b'n' => Ok(Trans::N),
                    b'T' | b't' | b'C' | b'c' => Ok(Trans::T),
                    _ => Err(position),
                },
                Interface::Cblas => match self.arguments.int() {
                    111 => Ok(Trans::N),
                    112 | 113 => Ok(Trans::T),
                    _ => Err(position),
                },
            }
        }
    }

    /// Passes over CBLAS's order and this many transposes.
    #[inline(always)]
    pub unsafe fn skip_to_sizes(&mut self, transposes: usize) {
        for _ in 0..transposes + usize::from(self.interface == Interface::Cblas) {
            // SAFETY: the caller's contract.
            unsafe { self.arguments.word() };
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
