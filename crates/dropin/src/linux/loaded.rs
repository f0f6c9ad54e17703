//! Which files are loaded, and where.
//!
//! `dl_iterate_phdr` would tell, but it takes a lock. threadpoolctl 3.6 holds that lock while it waits for
//! Python's, which the thread that calls us may have.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::{MaybeUninit, transmute};
use std::{fs, ptr};

use kernsmith_dispatch::Table;
use once_cell::race::OnceNonZeroUsize;

/// The public start of the loader's record of an object, to which a handle points.
#[repr(C)]
pub struct LinkMap {
    offset: usize,
    name: *const c_char,
    /// An address inside the object.
    pub dynamic_section: usize,
}

/// `struct dl_find_object`, with room for what any processor adds.
#[repr(C)]
struct Found {
    flags_and_range: [usize; 3],
    map: *const LinkMap,
    rest: [usize; 12],
}

type Find = unsafe extern "C" fn(usize, *mut Found) -> c_int;

/// The loader's name for the object that holds an address; empty for the program.
pub fn name_at(address: usize) -> Option<CString> {
    static FIND: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let find = FIND.get_or_init(|| {
        let newer = super::loader::look_up(libc::RTLD_DEFAULT, "_dl_find_object").map(|it| it.address().as_ptr());
        newer.unwrap_or(find_slowly as *mut c_void).expose_provenance().try_into().expect("a function has an address")
    });
    let mut found = MaybeUninit::<Found>::zeroed();
    // SAFETY: both functions have this signature, and on success they give a record with a terminated name.
    unsafe {
        let find = transmute::<*const c_void, Find>(ptr::with_exposed_provenance(find.get()));
        (find(address, found.as_mut_ptr()) == 0).then(|| CStr::from_ptr((*found.assume_init().map).name).to_owned())
    }
}

/// `_dl_find_object` for a glibc before 2.35. It also searches the object's symbols, which takes 0.1 ms in a BLAS.
unsafe extern "C" fn find_slowly(address: usize, found: *mut Found) -> c_int {
    const LINK_MAP: c_int = 2;
    unsafe extern "C" {
        fn dladdr1(address: usize, info: *mut libc::Dl_info, map: *mut *const LinkMap, what: c_int) -> c_int;
    }
    // SAFETY: the address is not read, and both pointers are to room for their types.
    (unsafe { dladdr1(address, MaybeUninit::uninit().as_mut_ptr(), &raw mut (*found).map, LINK_MAP) } == 0).into()
}

/// An address in the code of each file whose own name has this part. Those that were loaded first tend to come first.
pub fn code_in_files_named(part: &'static str) -> Vec<usize> {
    // The list takes 2 ms beside scikit-learn, so it is kept for as long as the libraries' code has the same size.
    static KNOWN: Table<(&str, u64), Vec<usize>> = Table::new();
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let size = status.lines().find_map(|line| line.strip_prefix("VmLib:")?.split_whitespace().next()?.parse().ok());
    size.map_or_else(|| list(part), |size| KNOWN.get_or_insert_with(&(part, size), || list(part)).clone())
}

fn list(part: &str) -> Vec<usize> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let start_of_code = |line: &str| {
        let (range, rest) = line.split_once(' ')?;
        let is_wanted = rest.starts_with("r-x") && rest.rsplit_once('/')?.1.contains(part);
        usize::from_str_radix(range.split_once('-').filter(|_| is_wanted)?.0, 16).ok()
    };
    String::from_utf8_lossy(&maps).lines().rev().filter_map(start_of_code).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_loader_names_the_same_objects() {
        let [in_libc] = code_in_files_named("libc.so")[..] else { panic!("there is one C library") };
        let on_heap = Box::new(0);
        let addresses = [in_libc, (name_at as *const ()).addr(), ptr::from_ref(&*on_heap).addr()];
        let names = addresses.map(name_at);
        assert!(names[0].as_ref().unwrap().to_str().unwrap().contains("libc.so"));
        assert_eq!(names[1..], [Some(CString::default()), None]);
        let slowly = |address| {
            let mut found = MaybeUninit::<Found>::zeroed();
            // SAFETY: as in `name_at`.
            unsafe {
                let is_found = find_slowly(address, found.as_mut_ptr()) == 0;
                is_found.then(|| CStr::from_ptr((*found.assume_init().map).name).to_owned())
            }
        };
        assert_eq!(addresses.map(slowly), names);
    }
}
