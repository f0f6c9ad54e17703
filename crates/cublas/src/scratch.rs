//! Scratch memory for the plans that split their sums or repack an operand.
//!
//! Calls on one stream run in order, so they share a block. A graph may be replayed on any stream at any time, so each
//! stream of each capture gets a block of its own for good. That comes from a reserve which earlier calls laid in, as
//! nothing is allocated during a capture. Blocks are never freed: freeing waits for the whole device.

use std::collections::HashMap;
use std::env;
use std::ffi::c_int;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use kernsmith_dropin::cuda::{CAPTURE_STATUS_NONE, Context, despite_captures};
use kernsmith_dropin::tally::Reason;
use kernsmith_dropin::{Table, warn_once};
use kernsmith_gpu::cuda::driver::{DevicePointer, Driver, Handle};

/// What plans need of their scratch's address.
pub const ALIGNMENT: usize = 256;

const CAP_VARIABLE: &str = "KERNSMITH_SCRATCH_MB";
/// Without the variable, the cap is the device's memory divided by this.
const DEFAULT_SHARE: u64 = 16;
const MIB: u64 = 1 << 20;
/// Blocks double up to this size, and then grow by it.
const STEP: u64 = 256 * MIB;
/// The reserve for graphs has room for this many blocks of a call's size, and is kept only for calls up to a limit.
const RESERVED_BLOCKS: u64 = 4;
const MOST_RESERVED_FOR: u64 = 64 * MIB;

const CAPTURE_STATUS_ACTIVE: c_int = 1;

type Block = Range<DevicePointer>;

/// Calls `launch` with this many bytes that are safe to use on the stream, or with 0 if it needs none.
pub fn lend(
    context: &Context,
    bytes: usize,
    stream: Handle,
    launch: impl FnOnce(DevicePointer) -> Result<(), Reason>,
) -> Result<(), Reason> {
    if bytes == 0 { launch(0) } else { Scratch::of(context).with(bytes, stream, launch).ok_or(Reason::NoScratch)? }
}

/// The scratch of one context.
struct Scratch {
    driver: &'static Driver,
    arena: Mutex<Arena>,
}

#[derive(Default)]
struct Arena {
    /// The bytes that may still be allocated.
    room: u64,
    blocks: HashMap<Owner, Block>,
    reserve: Block,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    /// By the driver's number, since handles are reused, and one handle stands for every thread's own stream.
    Stream(u64),
    Graph {
        capture: u64,
        stream: usize,
    },
}

impl Scratch {
    fn of(context: &Context) -> &'static Self {
        static SCRATCHES: Table<u64, Scratch> = Table::new();
        SCRATCHES.get_or_insert_with(&context.id, || Self::new(context))
    }

    fn new(Context { driver, device, .. }: &Context) -> Self {
        let parse = |text: String| {
            let megabytes = text.trim().parse::<u64>();
            megabytes.map_err(|_| warn_once(format_args!("{CAP_VARIABLE} is {text:?}; expected a whole number"))).ok()
        };
        let cap = env::var(CAP_VARIABLE).ok().and_then(parse).map(|megabytes| megabytes.saturating_mul(MIB));
        let room = cap.unwrap_or(device.memory_bytes / DEFAULT_SHARE);
        Self { driver, arena: Mutex::new(Arena { room, ..Arena::default() }) }
    }

    /// Calls `launch` with memory that is safe to use on this stream, if there is room.
    fn with<T>(&self, bytes: usize, stream: Handle, launch: impl FnOnce(DevicePointer) -> T) -> Option<T> {
        let (owner, bytes) = (self.owner(stream)?, bytes as u64);
        // The lock is held while launching, lest two threads that share a stream interleave their kernels.
        let mut arena = self.arena.lock().unwrap_or_else(PoisonError::into_inner);
        let address = match arena.blocks.get(&owner).filter(|block| length(block) >= bytes) {
            Some(block) => block.start,
            None => {
                let block = match owner {
                    Owner::Stream(_) => arena.allocate(self.driver, block_size(bytes))?,
                    Owner::Graph { .. } => arena.take_from_reserve(block_size(bytes))?,
                };
                arena.blocks.entry(owner).insert_entry(block).get().start
            }
        };
        if matches!(owner, Owner::Stream(_)) && bytes <= MOST_RESERVED_FOR {
            arena.replenish(self.driver, block_size(bytes));
        }
        Some(launch(address))
    }

    fn owner(&self, stream: Handle) -> Option<Owner> {
        let (driver, mut status, mut id) = (self.driver, 0, 0);
        // SAFETY: the stream is the program's, and each pointer is to a live value or is an optional one left out.
        unsafe {
            let asked =
                (driver.cuStreamGetCaptureInfo_v2)(stream, &mut status, &mut id, null_mut(), null_mut(), null_mut());
            match (asked, status) {
                // Asking for a stream's number is not allowed while it is captured.
                (0, CAPTURE_STATUS_ACTIVE) => Some(Owner::Graph { capture: id, stream: stream.addr() }),
                (0, CAPTURE_STATUS_NONE) => ((driver.cuStreamGetId)(stream, &mut id) == 0).then_some(Owner::Stream(id)),
                _ => None,
            }
        }
    }
}

impl Arena {
    fn allocate(&mut self, driver: &Driver, bytes: u64) -> Option<Block> {
        let room = self.room.checked_sub(bytes)?;
        let (mut address, mut free, mut total) = (0, 0, 0);
        // SAFETY: the pointers are to live values.
        let is_allocated = despite_captures(driver, || unsafe {
            // The program must not run out of memory for our sake, so it keeps at least as much as we take.
            (driver.cuMemGetInfo_v2)(&mut free, &mut total) == 0
                && free as u64 >= 2 * bytes
                && (driver.cuMemAlloc_v2)(&mut address, bytes as usize) == 0
        });
        // Asking again on every call would be slow.
        self.room = if is_allocated { room } else { bytes / 2 };
        is_allocated.then(|| address..address + bytes)
    }

    fn take_from_reserve(&mut self, bytes: u64) -> Option<Block> {
        (length(&self.reserve) >= bytes).then(|| {
            self.reserve.start += bytes;
            self.reserve.start - bytes..self.reserve.start
        })
    }

    /// A capture may outgrow its first blocks, which then add up to less than its last.
    fn replenish(&mut self, driver: &Driver, block_bytes: u64) {
        if length(&self.reserve) < 2 * block_bytes
            && let Some(reserve) = self.allocate(driver, RESERVED_BLOCKS * block_bytes)
        {
            self.reserve = reserve;
        }
    }
}

fn length(block: &Block) -> u64 {
    block.end - block.start
}

fn block_size(bytes: u64) -> u64 {
    if bytes <= STEP { bytes.next_power_of_two().max(MIB) } else { bytes.next_multiple_of(STEP) }
}
