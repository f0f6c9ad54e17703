//! What the supervisor and the worker say to each other: a line of greeting, then frames of postcard.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use kernsmith_core::conformance::Case;
use kernsmith_core::measure::{Terms, Turn};
use kernsmith_core::{Candidate, Config, Device, Problem, Vendor};
use serde::{Deserialize, Serialize};

/// The worker's first line. It is text, so that any two releases can tell that they differ.
pub(super) const GREETING: &str = concat!("kernsmith worker ", env!("CARGO_PKG_VERSION"), " protocol 1");

/// A longer frame comes from a worker whose memory a candidate has overwritten.
const MAX_FRAME_BYTES: usize = 1 << 28;

/// What a worker makes its back end from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// The device.
    pub device: Device,
    /// The vendor library to load, if any.
    pub vendor: Option<Vendor>,
    /// A job file whose code is run in place of our kernels.
    pub job: Option<JobSetup>,
}

/// A job file, and what running it needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSetup {
    /// The job file.
    pub path: PathBuf,
    /// A folder that the parent removes, since a killed worker cannot.
    pub scratch: PathBuf,
    /// How long opening or building may take.
    pub patience: Duration,
}

/// Each is answered by one `Result<T, Failure>`, with the `T` named here.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// The vendor's version, `Option<String>`. It comes first, and once.
    Start(Box<Setup>),
    /// `Limits`.
    Limits,
    /// `()`.
    CompileAhead(Vec<(Problem, Config)>),
    /// `bool`.
    IsBuilt(Problem, Config),
    /// `()`.
    Open(Problem),
    /// `Vec<Config>`.
    VendorConfigs,
    /// `()`.
    Load(Candidate),
    /// `Timing`.
    Evaluate(Candidate, Terms),
    /// `Artefact`.
    Verify(Candidate, Terms),
    /// Microseconds, `f64`.
    Sample(Candidate, Turn),
    /// `()`, if all its configurations pass.
    Conform(Case),
}

pub(super) fn write_frame(writer: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    writer.write_all(&[&(body.len() as u32).to_le_bytes()[..], &body].concat())?;
    writer.flush()
}

pub(super) fn read_frame(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    reader.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_FRAME_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    Ok(body)
}
