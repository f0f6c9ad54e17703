//! A place in the program that calls BLAS, and the library that it means. One process can hold several, with
//! different widths of integer under the same names.

use std::ffi::CStr;
use std::io::{self, Write};
use std::{process, ptr};

use kernsmith_core::{DType, DeviceId};
use kernsmith_cpu::Team;
use kernsmith_dispatch::{Table, unnoticed};
use kernsmith_dropin::Mode;
use kernsmith_dropin::system::{Frame, Function, Next, Object, Scope, Signature, Sites, has_forked};
use kernsmith_dropin::tally::{Caller, Counter};
use once_cell::race::{OnceBox, OnceRef};

use crate::host::Library;
use crate::pools::Pool;
use crate::reader::{Position, Reader};
use crate::repeats::Repeats;
use crate::threads::Region;
use crate::{stopwatch, xerbla};

/// Where to turn for a routine that we only count, if the linker dropped the program's BLAS for ours.
const SYSTEM_LIBRARIES: [&CStr; 4] = [c"libblas.so.3", c"libcblas.so.3", c"libopenblas.so.0", c"libflexiblas.so.3"];

/// How arguments are passed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interface {
    /// By reference, with matrices by columns.
    Fortran,
    /// By value, after the matrices' order.
    Cblas,
}

/// An exported function.
pub struct Symbol {
    pub name: &'static str,
    /// Such as `dgemm`.
    pub routine: &'static str,
    /// What its library puts before and after every name.
    pub prefix: &'static str,
    pub suffix: &'static str,
    pub interface: Interface,
}

impl Symbol {
    /// How the host's function is called.
    pub fn signature(&self) -> Signature {
        match &self.routine[1..] {
            "dot" | "asum" | "nrm2" => Signature { words: 5, returns_real: true },
            "axpy" | "scal" | "copy" | "swap" | "samax" | "damax" => Signature { words: 6, returns_real: false },
            "potrf" | "getrf" => Signature { words: 6, returns_real: false },
            "potrs" | "posv" | "getrs" | "gesv" => Signature { words: 10, returns_real: false },
            "gemv" | "ger" => Signature { words: 12, returns_real: false },
            _ => Signature { words: 16, returns_real: false },
        }
    }
}

pub struct Site {
    pub symbol: &'static Symbol,
    /// The host's function.
    pub target: Option<Function>,
    pub library: Option<&'static Library>,
    /// Whether integers have 64 bits, if that is known.
    is_wide: Option<bool>,
    /// Whether the calls come from a CBLAS wrapper, and so have been seen already.
    is_nested: bool,
    /// Whether a call may be forwarded on its sizes alone, since it need not be counted under its problem.
    pub is_screened: bool,
    /// Whether its calls go through the [`stopwatch`].
    pub is_timed: bool,
    pub is_in_this_library: bool,
    region: Region,
    team: Option<Team>,
    pool: Option<&'static Pool>,
    unsupported: OnceRef<'static, Counter>,
    pub repeats: OnceBox<Repeats>,
}

impl PartialEq for Site {
    fn eq(&self, other: &Self) -> bool {
        (self.target, self.is_nested) == (other.target, other.is_nested)
    }
}

impl Site {
    /// The host's library and the call's arguments, if the call may be [screened](crate::screen).
    #[inline(always)]
    pub fn screened<'a>(&self, interface: Interface, frame: &'a Frame, dtype: DType) -> Option<(&Library, Reader<'a>)> {
        let library = self.library.filter(|_| self.is_screened)?;
        Some((library, Reader { arguments: frame.arguments(), interface, is_wide: self.is_wide?, dtype }))
    }

    /// Hands a call to its routine's handler, unless it must pass untouched.
    #[inline(always)]
    pub fn enter<'a>(&self, frame: &'a Frame, dtype: DType, handler: impl FnOnce(Reader<'a>) -> Next) -> Next {
        match self.is_wide {
            Some(is_wide) if !self.is_nested => {
                handler(Reader { arguments: frame.arguments(), interface: self.symbol.interface, is_wide, dtype })
            }
            _ => self.unsupported("the library's calling convention is unknown"),
        }
    }

    #[inline]
    pub fn of(symbol: &'static Symbol, caller: usize) -> &'static Self {
        static SITES: Sites<Site> = Sites::new();
        let site = SITES.get(ptr::from_ref(symbol).addr(), caller, move || Self::find(symbol, caller));
        site.pool.inspect(|pool| pool.note_caller());
        site
    }

    fn find(symbol: &'static Symbol, caller: usize) -> Self {
        let scope = Scope::of(caller);
        let anywhere = || scope.is_interposed(symbol.name).then(|| scope.anywhere(symbol.name))?;
        let target = scope.in_reach(symbol.name).or_else(anywhere);
        let library = target.and_then(Function::object).map(|object| Library::of(&object, symbol));
        let Symbol { routine, prefix, suffix, .. } = symbol;
        let wrappers = [format!("{prefix}cblas_{routine}{suffix}"), format!("{prefix}{routine}sub_{suffix}")];
        let is_nested = target.is_some() && wrappers.iter().any(|wrapper| scope.is_inside(wrapper));
        let is_timed = matches!(Mode::current(), Mode::Record | Mode::Explain);
        Self {
            symbol,
            target,
            library,
            is_wide: library.map_or(Some(!symbol.suffix.is_empty()), |library| library.is_wide),
            is_nested,
            is_screened: !is_nested && Mode::current() == Mode::Serve,
            is_timed,
            is_in_this_library: is_timed && scope.is_ours(),
            region: Region::around(caller),
            team: library.zip(target).and_then(|(library, target)| library.runtime.team(&scope, target)),
            pool: library.and_then(|library| library.pool).inspect(|pool| pool.offer()),
            unsupported: OnceRef::new(),
            repeats: OnceBox::new(),
        }
    }

    /// The most threads that the caller would expect a call to use just now.
    #[inline]
    pub fn thread_limit(&self) -> u32 {
        if self.region.is_parallel() {
            return 1;
        }
        self.library.map_or(u32::MAX, |library| library.threads.get())
    }

    /// The threads of the OpenMP region that the caller is in, or one.
    pub fn threads_in_region(&self) -> u32 {
        self.region.threads()
    }

    /// The host's threads, if our kernels can run on them.
    #[inline]
    pub fn team(&self) -> Option<Team> {
        self.team.filter(|team| team.survives_fork() || !has_forked())
    }

    /// Another library's threads, if a kernel under this [limit](Self::thread_limit) would have to wait for them.
    #[inline]
    pub fn lender(&self, limit: u32) -> Option<Team> {
        // SAFETY: the limit is what the host's library is set to.
        self.pool.filter(|_| limit > 1).and_then(|pool| unsafe { pool.lender(limit) })
    }

    /// Counts a call.
    #[inline]
    pub fn count(&self, counter: &Counter) {
        counter.add();
        if self.is_timed {
            stopwatch::note(*counter);
        }
    }

    /// The library that our kernels must beat, if calls may be forwarded at all.
    #[inline]
    pub fn rival(&self) -> Option<&'static Library> {
        self.library.filter(|library| self.is_screened || library.has_fixed_bits || Mode::current() != Mode::Always)
    }

    /// What a call log says of calls from here.
    pub fn source(&self, threads: usize) -> Caller<'static> {
        Caller {
            device: Some(DeviceId::Cpu),
            threads,
            library: self.library.map_or("", |library| &library.host.library),
        }
    }

    /// Has a bad argument reported, in the host's way if there is one.
    pub fn refuse(&self, position: Position) -> Next {
        self.rival().and(self.target).or_else(|| {
            xerbla::report(self.symbol, position);
            None
        })
    }

    /// Counts and forwards a call that we cannot compute. A site always gives the same reason.
    pub fn unsupported(&self, why: &str) -> Next {
        let make = || &*Box::leak(Box::new(unnoticed(|| self.source(0).unsupported(self.symbol.routine, why))));
        if self.is_screened {
            self.unsupported.get_or_init(make).add_up_to_limit();
        } else if !self.is_nested {
            self.count(self.unsupported.get_or_init(make));
        }
        self.target.or_else(|| Some(self.last_resort()))
    }

    #[cold]
    fn last_resort(&self) -> Function {
        static FOUND: Table<&str, Function> = Table::new();
        let name = self.symbol.name;
        *FOUND.get_or_insert_with(&name, || {
            let in_system = || SYSTEM_LIBRARIES.into_iter().find_map(|file| Object::load(file)?.function(name));
            in_system().unwrap_or_else(|| {
                let _ = writeln!(
                    io::stderr(),
                    "kernsmith: {name} needs a full BLAS beside libkernsmith_blas, and none was found"
                );
                // The loader ends a program in the same way when a symbol is missing.
                process::exit(127)
            })
        })
    }
}
