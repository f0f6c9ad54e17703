//! Scratch memory for the plans that split their sums or repack an operand.
//!
//! Calls on one stream run in order, so they share a block. A graph may be replayed on any stream at any time, so each
//! stream of each capture has a block of its own, until the graph is destroyed. A block that is no longer used goes to
//! the next owner. None is freed, since freeing waits for the whole device.
//!
//! cuBLAS would give other bits than our kernel, so a call that was served once must always get its scratch. Past the
//! cap it borrows memory from the driver for its own duration, and on a full GPU it gets managed memory.

use std::collections::HashMap;
use std::env;
use std::ffi::{c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};

use kernsmith_dispatch::cuda::{Context, despite_captures};
use kernsmith_dispatch::{Reason, Table, warn_once};
use kernsmith_gpu::cuda::driver::{DevicePointer, Driver, Handle};

/// What plans need of their scratch's address.
pub const ALIGNMENT: usize = 256;

const CAP_VARIABLE: &str = "KERNSMITH_SCRATCH_MB";
/// Without the variable, the cap is the device's memory divided by this.
const DEFAULT_SHARE: usize = 16;
const MIB: usize = 1 << 20;
/// Blocks double up to this size, and then grow by it. A call that needs more is a large one.
const STEP: usize = 64 * MIB;

const STREAM_PER_THREAD: usize = 2;
const CAPTURE_STATUS_NONE: c_int = 0;
const CAPTURE_STATUS_ACTIVE: c_int = 1;
const MEM_ATTACH_GLOBAL: c_uint = 1;
const USER_OBJECT_NO_DESTRUCTOR_SYNC: c_uint = 1;
const GRAPH_USER_OBJECT_MOVE: c_uint = 1;

/// Calls `launch` with this many bytes that are safe to use on the stream, or with 0 if it needs none.
///
/// # Safety
/// The context must be current, and the stream one of its own.
pub unsafe fn lend(
    context: &Context,
    bytes: usize,
    stream: Handle,
    launch: impl FnOnce(DevicePointer) -> Result<(), Reason>,
) -> Result<(), Reason> {
    static POOLS: Table<u64, Mutex<Pool>> = Table::new();
    if bytes == 0 {
        return launch(0);
    }
    let pool = POOLS.get_or_insert_with(&context.id, || Mutex::new(Pool::new(context)));
    // The lock is held while launching, lest two threads that share a stream interleave their kernels.
    let mut pool = pool.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the caller's contract.
    let target = unsafe { Target::of(context.driver, stream) }.ok_or(Reason::NoScratch)?;
    match pool.find(&target, bytes).ok_or(Reason::NoScratch)? {
        Memory::Held(address) => launch(address),
        Memory::Borrowed(address) => {
            let launched = launch(address);
            // SAFETY: it was allocated on this stream, whose work on it has all been queued.
            despite_captures(context.driver, || unsafe { (context.driver.cuMemFreeAsync)(address, stream) });
            launched
        }
    }
}

enum Memory {
    Held(DevicePointer),
    /// To be freed in stream order. Under capture, the driver shares it among the graphs that cannot run at once.
    Borrowed(DevicePointer),
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Block {
    address: DevicePointer,
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    /// By the driver's number, since handles are reused, and one handle stands for every thread's own stream.
    Stream(u64),
    Graph {
        capture: u64,
        stream: usize,
        thread: Option<ThreadId>,
    },
}

/// Where a call is queued. Its handles are valid during the call.
struct Target {
    owner: Owner,
    stream: Handle,
    /// Null outside a capture.
    graph: Handle,
}

impl Target {
    unsafe fn of(driver: &Driver, stream: Handle) -> Option<Self> {
        let (mut status, mut id, mut graph) = (0, 0, null_mut());
        // SAFETY: the caller vouches for the stream, and each pointer is to a live value or is an optional one left out.
        let owner = unsafe {
            let asked =
                (driver.cuStreamGetCaptureInfo_v2)(stream, &mut status, &mut id, &mut graph, null_mut(), null_mut());
            match (asked, status) {
                // Asking for a stream's number is not allowed while it is captured.
                (0, CAPTURE_STATUS_ACTIVE) => {
                    let thread = (stream.addr() == STREAM_PER_THREAD).then(|| thread::current().id());
                    Owner::Graph { capture: id, stream: stream.addr(), thread }
                }
                (0, CAPTURE_STATUS_NONE) if (driver.cuStreamGetId)(stream, &mut id) == 0 => Owner::Stream(id),
                _ => return None,
            }
        };
        Some(Self { owner, stream, graph })
    }
}

/// The scratch of one context.
struct Pool {
    driver: &'static Driver,
    cap: usize,
    /// The bytes of device memory in all blocks.
    held: usize,
    owned: HashMap<Owner, Block>,
    spare: Vec<Block>,
    /// Whether large calls of each size are served, which the first of them settles.
    admitted: HashMap<usize, bool>,
    /// The driver's thread gives blocks back through a channel. If it took the lock, it could wait for a launch that
    /// waits for it.
    released: (Sender<Owned>, Receiver<Owned>),
}

type Owned = (Owner, Block);

/// A block that the driver gives back, by [`release`], when nothing can use it any longer.
type Lease = (Sender<Owned>, Owned);

unsafe extern "C" fn release(lease: *mut c_void) {
    // SAFETY: `Pool::lease` made it, and the driver passes it here once.
    let (sender, owned) = *unsafe { Box::from_raw(lease.cast::<Lease>()) };
    // The receiver is in a static, so this cannot fail.
    _ = sender.send(owned);
}

impl Pool {
    fn new(Context { driver, device, .. }: &Context) -> Self {
        let parse = |text: String| {
            let megabytes = text.trim().parse::<usize>();
            megabytes.map_err(|_| warn_once(format_args!("{CAP_VARIABLE} is {text:?}; expected a whole number"))).ok()
        };
        let cap = env::var(CAP_VARIABLE).ok().and_then(parse).map(|megabytes| megabytes.saturating_mul(MIB));
        Self {
            driver,
            cap: cap.unwrap_or(device.memory_bytes as usize / DEFAULT_SHARE),
            held: 0,
            owned: HashMap::new(),
            spare: Vec::new(),
            admitted: HashMap::new(),
            released: mpsc::channel(),
        }
    }

    fn find(&mut self, target: &Target, bytes: usize) -> Option<Memory> {
        let (driver, own) = (self.driver, self.owned.get(&target.owner).filter(|block| block.bytes >= bytes));
        // A large block of managed memory would be far slower than cuBLAS, so such calls are served only if the first
        // finds room.
        let finds_room = || own.is_some() || despite_captures(driver, || has_room(driver, bytes));
        if bytes > self.cap || (bytes > STEP && !*self.admitted.entry(bytes).or_insert_with(finds_room)) {
            return None;
        }
        own.map(|block| Memory::Held(block.address))
            .or_else(|| despite_captures(driver, || self.acquire(target, bytes)))
    }

    fn acquire(&mut self, target: &Target, bytes: usize) -> Option<Memory> {
        let rounded = if bytes <= STEP { bytes.next_power_of_two().max(MIB) } else { bytes.next_multiple_of(STEP) };
        let size = rounded.min(self.cap);
        if let Some(block) = self.take_spare(size) {
            return Some(self.assign(target, block));
        }
        // Borrowing costs a large call little, so those leave a quarter of the cap to the small ones.
        let limit = if size > STEP && self.held > 0 { self.cap / 4 * 3 } else { self.cap };
        let (driver, mut address) = (self.driver, 0);
        // SAFETY: the pointers are to a live value, and the target's stream is valid.
        unsafe {
            let is_roomy = has_room(driver, size);
            if is_roomy && self.held + size <= limit && (driver.cuMemAlloc_v2)(&mut address, size) == 0 {
                self.held += size;
            } else if is_roomy && (driver.cuMemAllocAsync)(&mut address, bytes, target.stream) == 0 {
                return Some(Memory::Borrowed(address));
            } else if (driver.cuMemAllocManaged)(&mut address, size, MEM_ATTACH_GLOBAL) != 0 {
                return None;
            }
        }
        Some(self.assign(target, Block { address, bytes: size }))
    }

    /// The smallest spare block that is large enough, unless most of it would be wasted.
    fn take_spare(&mut self, size: usize) -> Option<Block> {
        for (owner, block) in self.released.1.try_iter() {
            if self.owned.get(&owner) == Some(&block) {
                self.owned.remove(&owner);
            }
            self.spare.push(block);
        }
        let fitting = self.spare.iter().enumerate().filter(|(_, block)| (size..=4 * size).contains(&block.bytes));
        let (index, _) = fitting.min_by_key(|(_, block)| block.bytes)?;
        Some(self.spare.swap_remove(index))
    }

    /// Makes a block its owner's. If the driver will not take a lease, the block is merely never reused.
    fn assign(&mut self, target: &Target, block: Block) -> Memory {
        let (driver, outgrown) = (self.driver, self.owned.insert(target.owner, block));
        // SAFETY: the target's handles are valid, and `release` takes what `lease` makes.
        unsafe {
            if let Owner::Graph { .. } = target.owner {
                let (mut object, lease) = (null_mut(), self.lease(target.owner, block));
                if (driver.cuUserObjectCreate)(&mut object, lease, release, 1, USER_OBJECT_NO_DESTRUCTOR_SYNC) == 0 {
                    (driver.cuGraphRetainUserObject)(target.graph, object, 1, GRAPH_USER_OBJECT_MOVE);
                }
            } else if let Some(outgrown) = outgrown {
                (driver.cuLaunchHostFunc)(target.stream, release, self.lease(target.owner, outgrown));
            }
        }
        Memory::Held(block.address)
    }

    fn lease(&self, owner: Owner, block: Block) -> *mut c_void {
        Box::into_raw(Box::<Lease>::new((self.released.0.clone(), (owner, block)))).cast()
    }
}

/// The program must not run out of memory for our sake, so it keeps at least as much as we take.
fn has_room(driver: &Driver, bytes: usize) -> bool {
    let (mut free, mut total) = (0, 0);
    // SAFETY: the pointers are to live values.
    unsafe { (driver.cuMemGetInfo_v2)(&mut free, &mut total) == 0 && free / 2 >= bytes }
}
