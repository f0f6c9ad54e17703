//! Asking the dynamic loader which function a caller would have reached without us.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};

/// A function in some library, which stays loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Function(NonNull<c_void>);

// SAFETY: it points to code.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

impl Function {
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

    /// The library that defines it.
    pub fn object(self) -> Option<Object> {
        Object::at(self.0.addr().get())
    }
}

/// The program, or a shared library. Finding one keeps it loaded for good, since we remember addresses in it.
#[derive(Clone, Debug)]
pub struct Object {
    handle: usize,
    name: CString,
}

impl Object {
    /// The object that holds an address.
    fn at(address: usize) -> Option<Self> {
        let info = describe(address)?;
        // SAFETY: the loader gives a terminated name.
        let name = unsafe { CStr::from_ptr(info.dli_fname) };
        // The loader does not know the program by its name.
        Self::open(name, libc::RTLD_NOLOAD).or_else(|| Self::open(c"", libc::RTLD_NOLOAD))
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

    /// Its file; empty for the program.
    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.name.to_bytes()))
    }

    /// A function of this object or of one that it depends on, unless it is ours.
    pub fn function(&self, name: &str) -> Option<Function> {
        look_up(ptr::with_exposed_provenance_mut(self.handle), name).filter(|&function| !is_ours(function))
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
        Self { address, caller: Object::at(address) }
    }

    /// The file that makes the call.
    pub fn caller(&self) -> Option<&Path> {
        self.caller.as_ref().map(Object::path)
    }

    /// The function that makes the call, if that is exported.
    pub fn calling_function(&self) -> Option<String> {
        let name = describe(self.address)?.dli_sname;
        // SAFETY: a name from the loader is terminated.
        (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned())
    }

    /// The next definition after ours in the loader's order. It misses libraries that were loaded privately, as
    /// Python loads all of its.
    pub fn next(&self, name: &str) -> Option<Function> {
        look_up(libc::RTLD_NEXT, name).filter(|&function| !is_ours(function) && function.object().is_some())
    }

    /// The definition in the caller or in what it depends on.
    pub fn near_caller(&self, name: &str) -> Option<Function> {
        self.caller.as_ref()?.function(name)
    }

    /// Any loaded definition. A call that came by a tail call or through a pointer has no telling return address.
    pub fn anywhere(&self, name: &str) -> Option<Function> {
        loaded_names().iter().find_map(|file| Object::open(file, libc::RTLD_NOLOAD)?.function(name))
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

fn look_up(handle: *mut c_void, name: &str) -> Option<Function> {
    let name = CString::new(name).ok()?;
    // SAFETY: the handle is open or is one of the loader's constants, and the name is terminated.
    found(unsafe { libc::dlsym(handle, name.as_ptr()) }).map(Function)
}

fn describe(address: usize) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: the address is not read, and on success the structure is filled.
    let info =
        unsafe { (libc::dladdr(ptr::without_provenance(address), info.as_mut_ptr()) != 0).then(|| info.assume_init()) };
    info.filter(|info| !info.dli_fname.is_null())
}

/// Whether a function is in this library, or in another copy of it. Two copies must not forward to each other.
fn is_ours(function: Function) -> bool {
    let Some(theirs) = describe(function.0.addr().get()) else { return false };
    // SAFETY: the loader gives a terminated name.
    let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(theirs.dli_fname) }.to_bytes()));
    let is_a_copy = path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libkernsmith_"));
    is_a_copy || describe((is_ours as *const ()).addr()).is_some_and(|ours| ours.dli_fbase == theirs.dli_fbase)
}

fn loaded_names() -> Vec<CString> {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, names: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description with a terminated name, and our own vector.
        unsafe {
            if !(*info).dlpi_name.is_null() {
                (*names.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).to_owned());
            }
        }
        0
    }
    let mut names = Vec::new();
    // SAFETY: the callback takes the vector that is passed. It opens nothing, since the loader's lock is held.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut names).cast()) };
    names
}
