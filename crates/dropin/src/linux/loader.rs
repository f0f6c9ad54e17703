//! Asking the dynamic loader which function a caller would have reached without us.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};

use super::loaded::{LinkMap, code_in_files_named, name_at};

/// A function in some library, which stays loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Function(NonNull<c_void>);

// SAFETY: it points to code.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

impl Function {
    /// The definition that the whole process sees, which may be in another of our libraries.
    pub fn global(name: &str) -> Option<Self> {
        look_up(libc::RTLD_DEFAULT, name)
    }

    /// One of our own, which ignores the call's arguments and returns a status.
    pub fn returning(status: extern "C" fn() -> c_int) -> Self {
        Self(NonNull::new(status as *mut c_void).expect("a function has an address"))
    }

    /// The function as a pointer that can be called.
    ///
    /// # Safety
    /// `F` must be a function pointer with its signature.
    pub unsafe fn cast<F: Copy>(self) -> F {
        const { assert!(size_of::<F>() == size_of::<Self>()) };
        // SAFETY: the caller's contract.
        unsafe { mem::transmute_copy(&self) }
    }

    /// Its address.
    pub fn address(self) -> NonNull<c_void> {
        self.0
    }

    /// The library that defines it.
    pub fn object(self) -> Option<Object> {
        Object::at(self.0.addr().get())
    }

    /// Keeps its library loaded for good, since we remember the address, unless it is ours.
    fn kept(self) -> Option<Self> {
        (!is_ours(self)).then(|| self.object())?.map(mem::forget).and(Some(self))
    }
}

/// The program, or a shared library. It stays loaded while this lives.
#[derive(Debug)]
pub struct Object {
    handle: usize,
    name: CString,
}

impl Object {
    /// The object that holds an address.
    fn at(address: usize) -> Option<Self> {
        Self::open(&name_at(address)?, libc::RTLD_NOLOAD).or_else(|| Self::open(c"", libc::RTLD_NOLOAD))
    }

    /// Loads a library from the system's folders.
    pub fn load(name: &CStr) -> Option<Self> {
        Self::open(name, libc::RTLD_LOCAL)
    }

    fn open(name: &CStr, flags: c_int) -> Option<Self> {
        let pointer = if name.is_empty() { ptr::null() } else { name.as_ptr() };
        // SAFETY: the name is terminated. Only system BLAS libraries are newly loaded, whose initialisers are safe.
        let handle = found(unsafe { libc::dlopen(pointer, flags | libc::RTLD_LAZY) })?;
        Some(Self { handle: handle.as_ptr().expose_provenance(), name: name.to_owned() })
    }

    /// An address that tells it from another loading of the same file.
    pub fn place(&self) -> usize {
        // SAFETY: an open handle points to the loader's record.
        unsafe { (*ptr::with_exposed_provenance::<LinkMap>(self.handle)).dynamic_section }
    }

    /// Its file; empty for the program.
    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.name.to_bytes()))
    }

    /// A function of this object or of one that it depends on, unless it is ours.
    pub fn function(&self, name: &str) -> Option<Function> {
        look_up(ptr::with_exposed_provenance_mut(self.handle), name)?.kept()
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: this handle is ours, and is closed once.
        unsafe { libc::dlclose(ptr::with_exposed_provenance_mut(self.handle)) };
    }
}

/// The places where a call site's symbols may be defined.
pub struct Scope {
    address: usize,
    caller: Option<Object>,
}

impl Scope {
    /// The scope of the code at a return address.
    pub fn of(address: usize) -> Self {
        // Our threads would outlive a caller that had loaded us.
        mem::forget(Object::at((is_ours as *const ()).addr()));
        Self { address, caller: Object::at(address) }
    }

    /// The file that makes the call.
    pub fn caller(&self) -> Option<&Path> {
        self.caller.as_ref().map(Object::path)
    }

    /// Whether the call comes from this very library.
    pub fn is_ours(&self) -> bool {
        name_at(self.address) == name_at((is_ours as *const ()).addr())
    }

    /// Whether the call is made by the exported function of this name.
    pub fn is_inside(&self, name: &str) -> bool {
        /// Asking the loader takes a pass over all of a library's symbols, so this is ruled out first.
        const LONGEST_FUNCTION: usize = 16 << 10;
        let is_near = |start: &Function| self.address.wrapping_sub(start.0.addr().get()) < LONGEST_FUNCTION;
        let Some(start) = self.near_caller(name).filter(is_near) else { return false };
        let mut info = MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: the address is not read, and on success the structure is filled.
        unsafe {
            libc::dladdr(ptr::without_provenance(self.address), info.as_mut_ptr()) != 0
                && info.assume_init().dli_saddr == start.0.as_ptr()
        }
    }

    /// The next definition after ours in the loader's order. It misses libraries that were loaded privately, as
    /// Python loads all of its.
    pub fn next(&self, name: &str) -> Option<Function> {
        look_up(libc::RTLD_NEXT, name)?.kept()
    }

    /// The definition in the caller or in what it depends on.
    pub fn near_caller(&self, name: &str) -> Option<Function> {
        self.caller.as_ref()?.function(name)
    }

    /// The first of those two, which is the one that the loader would have bound.
    pub fn in_reach(&self, name: &str) -> Option<Function> {
        self.next(name).or_else(|| self.near_caller(name))
    }

    /// Any loaded definition. A call that came by a tail call or through a pointer has no telling return address.
    pub fn anywhere(&self, name: &str) -> Option<Function> {
        self.in_files_named("", name)
    }

    /// The definition in any loaded file whose own name has this part.
    pub fn in_files_named(&self, part: &'static str, name: &str) -> Option<Function> {
        code_in_files_named(part).into_iter().find_map(|address| Object::at(address)?.function(name))
    }

    /// Whether ours is the definition that the whole process sees. If not, the caller loaded us on purpose.
    pub fn is_interposed(&self, name: &str) -> bool {
        let program = Object::open(c"", libc::RTLD_NOLOAD);
        program.and_then(|program| look_up(ptr::with_exposed_provenance_mut(program.handle), name)).is_some_and(is_ours)
    }
}

/// The pointer, if the loader found what it was asked for. Otherwise its error is taken, lest the host meet it.
fn found(pointer: *mut c_void) -> Option<NonNull<c_void>> {
    if pointer.is_null() {
        // SAFETY: it only clears this thread's error.
        unsafe { libc::dlerror() };
    }
    NonNull::new(pointer)
}

pub(super) fn look_up(handle: *mut c_void, name: &str) -> Option<Function> {
    let name = CString::new(name).ok()?;
    // SAFETY: the handle is open or is one of the loader's constants, and the name is terminated.
    found(unsafe { libc::dlsym(handle, name.as_ptr()) }).map(Function)
}

/// Whether a function is in this library, or in another copy of it. Two copies must not forward to each other.
fn is_ours(function: Function) -> bool {
    name_at(function.0.addr().get()).is_some_and(|theirs| {
        file_name(&theirs).starts_with("libkernsmith_") || name_at((is_ours as *const ()).addr()) == Some(theirs)
    })
}

fn file_name(path: &CStr) -> &str {
    path.to_bytes().rsplit(|&byte| byte == b'/').next().and_then(|name| str::from_utf8(name).ok()).unwrap_or_default()
}
