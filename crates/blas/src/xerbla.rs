//! Reporting a bad argument through the handler that the program or its BLAS defines.
//!
//! We define none, since a preloaded one would displace the program's. The references are weak, so that we load
//! without one, and are real references, so that the linker exports a program's handler for our sake.

use std::arch::global_asm;
use std::ffi::{CString, c_char, c_int};
use std::io::{self, Write};

use crate::site::{Interface, Symbol};

#[repr(C)]
struct Handlers {
    /// Takes the routine's name, the argument's position, and the name's length.
    fortran: Option<unsafe extern "C-unwind" fn(*const u8, &i64, usize)>,
    /// Takes the argument's position, the routine's name, and a format.
    cblas: Option<unsafe extern "C-unwind" fn(i64, *const c_char, *const c_char, ...)>,
    /// While this is set, the reference CBLAS's handler takes positions to be those of the transposed call.
    is_row_major: *mut c_int,
}

global_asm!(include_str!("xerbla.s"));

unsafe extern "C" {
    static KERNSMITH_HANDLERS: Handlers;
}

/// Reports the argument at this position of the Fortran routine.
#[cold]
pub fn report(symbol: &Symbol, position: i64) {
    let (fortran_name, cblas_name) =
        (format!("{:6}", symbol.routine.to_uppercase()), format!("cblas_{}", symbol.routine));
    let (name, position) = match symbol.interface {
        Interface::Fortran => (fortran_name, position),
        Interface::Cblas => (cblas_name, position + 1),
    };
    let terminated = CString::new(name.as_str()).unwrap_or_default();
    // SAFETY: the loader has filled the table, and the handlers have these signatures. One that takes 32-bit integers
    // finds the low half of ours.
    unsafe {
        let Handlers { fortran, cblas, is_row_major } = KERNSMITH_HANDLERS;
        match (symbol.interface, cblas, fortran) {
            (Interface::Cblas, Some(handler), _) => {
                if !is_row_major.is_null() {
                    *is_row_major = 0;
                }
                handler(position, terminated.as_ptr(), c"".as_ptr());
            }
            (_, _, Some(handler)) => handler(terminated.as_ptr().cast(), &position, name.len()),
            _ => drop(writeln!(
                io::stderr(),
                "kernsmith: argument {position} of {} has an illegal value",
                name.trim_end()
            )),
        }
    }
}
