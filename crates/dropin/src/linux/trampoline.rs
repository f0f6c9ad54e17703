//! The way into a library. Each exported symbol jumps to one trampoline, which saves the argument registers and calls
//! the symbol's handler. It then either returns, or restores the registers and jumps to the host's function.
//!
//! A Rust function with the routine's signature could do neither of two things that this does: see its caller, and
//! pass on a call whose integers' width, or whose hidden Fortran string lengths, it does not know.

use std::arch::naked_asm;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use super::Function;

/// How many integers and pointers are passed in registers. Each further one takes eight bytes of the stack.
const REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };

/// A call as the trampoline saved it.
#[repr(C)]
pub struct Frame {
    integers: [usize; 8],
    /// No routine takes more than two floating-point values.
    floats: [Cell<u64>; 2],
    stack: *const usize,
    /// The return address.
    pub caller: usize,
    /// The integer that the call returns if it goes no further; zero at first, which is success to cuBLAS.
    result: Cell<usize>,
}

/// Where a call goes after its handler: on to a function, or with `None` back to its caller.
pub type Next = Option<Function>;

/// As much of a function's signature as it takes to call it.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    /// A bound, of at most 16, on its integers and pointers. A few more than it has are read from the caller's frame.
    pub words: usize,
    /// Whether it returns a `double` or a `float`, and not an integer or nothing.
    pub returns_real: bool,
}

/// A host's `xerbla` may throw an exception.
#[rustfmt::skip]
type AnyFunction<R> = unsafe extern "C-unwind" fn(
    usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize,
    f64, f64,
) -> R;

impl Frame {
    /// Makes this call of a function, and takes its result for the call's own.
    ///
    /// # Safety
    /// The function must be one that the call could have been forwarded to, and have this signature.
    pub unsafe fn call(&self, function: Function, Signature { words, returns_real }: Signature) {
        let mut arguments = self.arguments();
        let [x, y] = [0, 1].map(|index| f64::from_bits(self.floats[index].get()));
        // SAFETY: the caller's contract. A function ignores the registers and the words of the stack that it does not
        // take, and a `float` is the low half of the register that holds a `double`.
        unsafe {
            let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] =
                std::array::from_fn(|index| if index < words { arguments.word() } else { 0 });
            if returns_real {
                let function: AnyFunction<f64> = function.cast();
                self.set_real(function(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, x, y).to_bits());
            } else {
                let function: AnyFunction<usize> = function.cast();
                self.set_integer(function(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, x, y));
            }
        }
    }

    /// The arguments, from the first.
    #[inline]
    pub fn arguments(&self) -> Arguments<'_> {
        Arguments { frame: self, integers: 0, floats: 0 }
    }

    /// Sets the integer that the call returns.
    #[inline]
    pub fn set_integer(&self, value: usize) {
        self.result.set(value);
    }

    /// Sets the bits of the `double` or `float` that the call returns. It takes the place of the first such argument, so the call
    /// can no longer be forwarded.
    #[inline]
    pub fn set_real(&self, bits: u64) {
        self.floats[0].set(bits);
    }
}

/// Reads a call's arguments in order. For every method, the caller must know that the next argument has that type.
#[derive(Clone)]
pub struct Arguments<'a> {
    frame: &'a Frame,
    integers: usize,
    floats: usize,
}

impl Arguments<'_> {
    /// A 64-bit integer, or an address that will not be read here.
    ///
    /// # Safety
    /// The call must have another integer or pointer argument.
    #[inline]
    pub unsafe fn word(&mut self) -> usize {
        let index = self.integers;
        self.integers += 1;
        match index.checked_sub(REGISTERS) {
            None => self.frame.integers[index],
            // SAFETY: the caller's contract.
            Some(slot) => unsafe { *self.frame.stack.add(slot) },
        }
    }

    /// A C `int` or enumeration.
    ///
    /// # Safety
    /// As for [`Self::word`].
    #[inline]
    pub unsafe fn int(&mut self) -> i32 {
        // SAFETY: the caller's contract.
        unsafe { self.word() as i32 }
    }

    /// A size, of 64 bits if `is_wide` and else of 32.
    ///
    /// # Safety
    /// As for [`Self::word`].
    #[inline]
    pub unsafe fn size(&mut self, is_wide: bool) -> i64 {
        // SAFETY: the caller's contract.
        let word = unsafe { self.word() };
        if is_wide { word as i64 } else { (word as i32).into() }
    }

    /// A pointer.
    ///
    /// # Safety
    /// As for [`Self::word`].
    #[inline]
    pub unsafe fn pointer<T>(&mut self) -> *mut T {
        // SAFETY: the caller's contract.
        ptr::with_exposed_provenance_mut(unsafe { self.word() })
    }

    /// A `double` if `is_double`, else a `float`.
    #[inline]
    pub fn real(&mut self, is_double: bool) -> f64 {
        let bits = self.frame.floats[self.floats].get();
        self.floats += 1;
        if is_double { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() }
    }
}

/// Runs a handler. If that panics, the call goes to the host's function; with none, nobody can compute it.
#[inline]
pub fn contain(host: Option<Function>, handler: impl FnOnce() -> Next) -> Next {
    catch_unwind(AssertUnwindSafe(handler)).unwrap_or_else(|_| host.or_else(|| std::process::abort()))
}

/// Saves a [`Frame`] and calls the handler whose address is in the scratch register `r11` or `x9`.
///
/// # Safety
/// Only [`crate::export`] may jump here.
#[unsafe(naked)]
pub unsafe extern "C" fn trampoline() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(include_str!("trampoline_x86_64.s"));
    #[cfg(target_arch = "aarch64")]
    naked_asm!(include_str!("trampoline_aarch64.s"));
}

/// Exports a C symbol. `$handler` is an expression of type [`Next`](crate::system::Next) that may use `$frame`. The
/// symbol may start with some assembly of its own, given with its named operands, which must keep the arguments.
#[macro_export]
macro_rules! export {
    ($name:expr, |$frame:ident| $handler:expr) => {
        $crate::export!($name, |$frame| $handler, "");
    };
    ($name:expr, |$frame:ident| $handler:expr, $first:expr $(, $($operands:tt)+)?) => {
        const _: () = {
            // A host's `xerbla` may throw an exception through the handler.
            unsafe extern "C-unwind" fn handler($frame: &$crate::system::Frame) -> $crate::system::Next {
                $handler
            }

            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            unsafe extern "C" fn symbol() {
                #[cfg(target_arch = "x86_64")]
                ::std::arch::naked_asm!(
                    $first, "lea r11, [rip + {}]", "jmp {}", sym handler, sym $crate::system::trampoline,
                    $($($operands)+)?
                );
                #[cfg(target_arch = "aarch64")]
                ::std::arch::naked_asm!(
                    $first, "adrp x9, {0}", "add x9, x9, :lo12:{0}", "b {1}", sym handler, sym $crate::system::trampoline,
                    $($($operands)+)?
                );
            }
        };
    };
}
