//! All that is specific to an operating system or a processor's maker.

/// The sizes of the first three data caches, where they can be found.
pub(crate) fn cache_bytes() -> [Option<usize>; 3] {
    let mut sizes = [None; 3];
    for Cache { level, bytes } in caches() {
        if let Some(size) = level.checked_sub(1).and_then(|index| sizes.get_mut(index)) {
            *size = Some(bytes).filter(|&bytes| bytes > 0);
        }
    }
    sizes
}

struct Cache {
    level: usize,
    bytes: usize,
}

#[cfg(target_arch = "x86_64")]
use x86::caches;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86::{is_amd, processor_name};

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__cpuid, __cpuid_count};

    use super::Cache;

    const EXTENDED: u32 = 0x8000_0000;

    pub(crate) fn is_amd() -> bool {
        __cpuid(0).ebx.to_le_bytes() == *b"Auth"
    }

    /// Hypervisors give one brand to several generations, so the family and model are part of the name.
    pub(crate) fn processor_name() -> String {
        let words = (2..=4).map(|leaf| __cpuid(EXTENDED + leaf)).flat_map(|id| [id.eax, id.ebx, id.ecx, id.edx]);
        let brand: Vec<u8> = words.flat_map(u32::to_le_bytes).take_while(|&byte| byte != 0).collect();
        let brand = String::from_utf8_lossy(&brand).split_whitespace().collect::<Vec<_>>().join(" ");
        let id = __cpuid(1).eax;
        let (family, model) = ((id >> 8 & 0xF) + (id >> 20 & 0xFF), (id >> 4 & 0xF) | (id >> 12 & 0xF0));
        format!("{brand} {family:X}h/{model:X}h")
    }

    pub(super) fn caches() -> Vec<Cache> {
        const INSTRUCTIONS: u32 = 2;
        let leaf = if is_amd() { EXTENDED + 0x1D } else { 4 };
        if __cpuid(leaf & EXTENDED).eax < leaf {
            return Vec::new();
        }
        let caches = (0..8).map(|index| __cpuid_count(leaf, index)).take_while(|id| id.eax & 0x1F != 0);
        let data = caches.filter(|id| id.eax & 0x1F != INSTRUCTIONS).map(|id| {
            let ways_partitions_line_sets = [id.ebx >> 22, id.ebx >> 12 & 0x3FF, id.ebx & 0xFFF, id.ecx];
            let bytes = ways_partitions_line_sets.iter().map(|&less_one| less_one as usize + 1).product();
            Cache { level: (id.eax >> 5 & 7) as usize, bytes }
        });
        data.collect()
    }
}

#[cfg(not(target_arch = "x86_64"))]
use described::caches;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) use described::processor_name;

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn is_amd() -> bool {
    false
}

/// Apple's processors are known by what macOS says of them. Performance level 0 is that of the fastest cores.
#[cfg(all(not(target_arch = "x86_64"), target_os = "macos"))]
mod described {
    use super::{Cache, sysctl};

    pub(crate) fn processor_name() -> String {
        sysctl::text(c"machdep.cpu.brand_string").unwrap_or_else(|| std::env::consts::ARCH.to_owned())
    }

    pub(super) fn caches() -> Vec<Cache> {
        // A cluster of cores shares the second level, and there is no third.
        let shared = sysctl::number(c"hw.perflevel0.l2cachesize");
        let share = shared.zip(sysctl::number(c"hw.perflevel0.cpusperl2")).map(|(bytes, cores)| bytes / cores.max(1));
        let sizes = [sysctl::number(c"hw.perflevel0.l1dcachesize"), share, shared];
        (1..).zip(sizes).filter_map(|(level, bytes)| Some(Cache { level, bytes: bytes? })).collect()
    }
}

/// Other processors are known only by what Linux says of them.
#[cfg(not(any(target_arch = "x86_64", target_os = "macos")))]
mod described {
    use super::Cache;

    fn read(file: &str) -> Option<String> {
        Some(std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/{file}")).ok()?.trim().to_owned())
    }

    pub(crate) fn processor_name() -> String {
        let architecture = std::env::consts::ARCH;
        read("regs/identification/midr_el1")
            .map_or_else(|| architecture.to_owned(), |id| format!("{architecture} {id}"))
    }

    pub(super) fn caches() -> Vec<Cache> {
        let cache = |index| {
            let field = |name| read(&format!("cache/index{index}/{name}"));
            field("type").filter(|kind| kind != "Instruction")?;
            let kibibytes: usize = field("size")?.strip_suffix('K')?.parse().ok()?;
            Some(Cache { level: field("level")?.parse().ok()?, bytes: kibibytes << 10 })
        };
        (0..8).filter_map(cache).collect()
    }
}

/// macOS's own BLAS. It is in the loader's shared cache, so there is no such file.
pub(crate) const ACCELERATE: Option<&str> =
    if cfg!(target_os = "macos") { Some("/System/Library/Frameworks/Accelerate.framework/Accelerate") } else { None };

/// Such as `15.2`. Accelerate changes with it.
pub(crate) fn macos_version() -> Option<String> {
    #[cfg(target_os = "macos")]
    return sysctl::text(c"kern.osproductversion");
    #[cfg(not(target_os = "macos"))]
    None
}

#[cfg(target_os = "macos")]
mod sysctl {
    use std::ffi::CStr;

    /// A value, followed by zeroes.
    fn read<const N: usize>(name: &CStr) -> Option<[u8; N]> {
        let (mut value, mut length) = ([0; N], N);
        // SAFETY: the name is terminated, at most `length` bytes are written, and nothing is set.
        let status = unsafe {
            libc::sysctlbyname(name.as_ptr(), value.as_mut_ptr().cast(), &mut length, std::ptr::null_mut(), 0)
        };
        (status == 0).then_some(value)
    }

    pub(super) fn text(name: &CStr) -> Option<String> {
        Some(CStr::from_bytes_until_nul(&read::<256>(name)?).ok()?.to_string_lossy().into_owned())
    }

    /// One of 32 or 64 bits.
    #[cfg(not(target_arch = "x86_64"))]
    pub(super) fn number(name: &CStr) -> Option<usize> {
        read(name).map(usize::from_le_bytes)
    }
}

/// The machine's memory, or this process's control group's share of it.
pub(crate) fn memory_bytes() -> Option<u64> {
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let limits = limits.iter().filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok());
    limits.chain(physical_bytes()).min()
}

#[cfg(unix)]
fn physical_bytes() -> Option<u64> {
    // SAFETY: `sysconf` only returns a number.
    let [pages, page_bytes] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    u64::try_from(pages).ok()?.checked_mul(u64::try_from(page_bytes).ok()?)
}

#[cfg(not(unix))]
fn physical_bytes() -> Option<u64> {
    None
}

pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Asks that whole, aligned huge pages of memory be backed by such pages. The system is free to refuse.
pub(crate) fn prefer_huge_pages(memory: &mut [std::mem::MaybeUninit<u8>]) {
    #[cfg(target_os = "linux")]
    // SAFETY: the memory is the caller's, and this advice does not change what it holds.
    unsafe {
        libc::madvise(memory.as_mut_ptr().cast(), memory.len(), libc::MADV_HUGEPAGE);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = memory;
}

/// Has `handler` called in the child of every later `fork`.
pub(crate) fn after_fork(handler: extern "C" fn()) {
    #[cfg(unix)]
    // SAFETY: the handler is a safe function, and the C library forgets it if this library is unloaded.
    unsafe {
        libc::pthread_atfork(None, None, Some(handler));
    }
    #[cfg(not(unix))]
    let _ = handler;
}

/// Has the allocator keep the memory that this process frees, or else give large blocks back as it usually does.
pub(crate) fn keep_freed_memory(is_wanted: bool) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these only set how the allocator gets and returns memory.
    unsafe {
        libc::mallopt(libc::M_MMAP_MAX, if is_wanted { 0 } else { 1 << 16 });
        libc::mallopt(libc::M_TRIM_THRESHOLD, if is_wanted { 1 << 30 } else { 1 << 20 });
        if !is_wanted {
            libc::malloc_trim(0);
        }
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    let _ = is_wanted;
}

/// Does some work with every signal blocked but the faults of the thread's own instructions. A thread that it starts
/// inherits that mask, and so takes none of the signals that a program waits for or handles on threads of its own.
pub(crate) fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(unix)]
    // SAFETY: zeros are a valid set, and the calls change only this thread's mask, which the last one puts back.
    unsafe {
        let (mut blocked, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
    #[cfg(not(unix))]
    work()
}

/// The cores that the calling thread may run on, and those that the machine has, where a thread can be bound.
pub(crate) fn affinity_and_cores() -> Option<(usize, usize)> {
    #[cfg(target_os = "linux")]
    // SAFETY: zeros are a valid set, which the call fills up to the size that it is given.
    unsafe {
        let mut set = std::mem::zeroed();
        let is_known = libc::sched_getaffinity(0, size_of_val(&set), &mut set) == 0;
        let cores = usize::try_from(libc::sysconf(libc::_SC_NPROCESSORS_ONLN)).ok().filter(|_| is_known)?;
        Some((libc::CPU_COUNT(&set) as usize, cores))
    }
    #[cfg(not(target_os = "linux"))]
    None
}
