//! What a device must do to run a user's own kernel. Making inputs and judging outputs is the same on every device,
//! and is left to the caller.

use std::path::PathBuf;

use crate::Failure;

/// The length of the guard band on each side of a buffer. It keeps the data aligned for any device.
pub const GUARD_BYTES: usize = 4096;

/// How many built kernels a launcher keeps, which is enough for the entrants of a race.
pub const KEPT_KERNELS: usize = 16;

/// One argument of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// The bytes of a value.
    Scalar(Vec<u8>),
    /// What a buffer holds before each run, with both guard bands. The kernel gets the address of what is between.
    Buffer(Vec<u8>),
}

/// One configuration of a kernel: how to build it and how to launch it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Launch {
    /// The source file, as an absolute path.
    pub path: PathBuf,
    /// Its text.
    pub source: String,
    /// The kernel's name in the source.
    pub function: String,
    /// The compiler's flags, with the parameters as `-DNAME=value`.
    pub flags: Vec<String>,
    /// Blocks, or work-groups, in each dimension.
    pub grid: [usize; 3],
    /// Threads, or work-items, of one block in each dimension.
    pub block: [usize; 3],
    /// CUDA's dynamic shared memory.
    pub shared_bytes: usize,
}

/// A device that runs users' kernels. `open` comes first, and `load` before `run`.
pub trait Launcher {
    /// Copies the arguments to the device.
    fn open(&mut self, arguments: &[Argument]) -> Result<(), Failure>;

    /// Builds and selects a kernel. Loading a recent one again is cheap.
    fn load(&mut self, launch: &Launch) -> Result<(), Failure>;

    /// Restores every buffer, runs the kernel once, and gives the microseconds of the kernel alone.
    fn run(&mut self) -> Result<f64, Failure>;

    /// What the buffer at this position among the arguments holds now, with its guard bands.
    fn read(&mut self, argument: usize) -> Result<Vec<u8>, Failure>;
}
