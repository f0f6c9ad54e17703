//! A trace as recorded: ranges on the host's threads, launch calls, and what ran on the GPU.
//!
//! A range is a few numbers and the position of its [`Signature`], which all equal ranges share. So a long trace takes
//! much less memory than its file.

use std::ops::Range;
use std::rc::Rc;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::nest::Nest;
use super::unmatched::Unmatched;
use super::{KernelName, cpu_rows, gpu_rows, processes, times};
use crate::text::counted;
use crate::torch::Call;
use crate::{Error, Family, Format, Profile, RowKind, Text};

/// A profiler's number for an event, with the process within which it is unique.
pub(crate) type Id = (u32, i64);

/// What a range on a host thread is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// One iteration of the profiled loop.
    Step,
    /// A range that the user named.
    Annotation,
    /// A module, or a range named `layer:`.
    Layer,
    /// One Python function.
    Frame,
    /// PyProf's record of the whole Python stack.
    Stack,
    /// PyProf's description of the module whose marker follows.
    Description,
    /// PyProf's record of a Python call and its arguments.
    Marker,
    /// A node of autograd's backward graph.
    Autograd,
    /// An op of the dispatcher.
    Op,
}

impl Role {
    /// The role of a range of PyTorch's, by its name; `otherwise` is what its category suggests.
    pub fn of(name: &str, otherwise: Self) -> Self {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_node = stem.ends_with("Backward") || (stem.ends_with("backward") && !name.contains("::"));
        if name.starts_with("ProfilerStep") {
            Self::Step
        } else if name.starts_with("layer:") || name.starts_with("nn.Module: ") {
            Self::Layer
        } else if name.starts_with("Optimizer.") || name.starts_with("enumerate(DataLoader)") {
            Self::Annotation
        } else if otherwise == Self::Op
            && (is_node || name.starts_with("autograd::engine") || name.ends_with("AccumulateGrad"))
        {
            Self::Autograd
        } else if otherwise == Self::Annotation
            && name.contains(':')
            && Call::dispatched(name, Vec::new()).family() == Family::Collective
        {
            Self::Op
        } else {
            otherwise
        }
    }

    pub(super) fn is_op(self) -> bool {
        matches!(self, Self::Op | Self::Autograd)
    }
}

/// All that equal ranges have in common.
pub(crate) struct Signature {
    pub role: Role,
    /// Its `op` is the range's name, whatever the role.
    pub call: Call,
    /// As `file:line`, outermost first: a frame's own, or the whole stack where a range records it.
    pub frames: Vec<Text>,
}

impl Signature {
    pub fn named(role: Role, name: &str) -> Self {
        let name = ["layer:", "nn.Module: "].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        Self { role, call: Call::dispatched(name, Vec::new()), frames: Vec::new() }
    }
}

/// A range on a host thread.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub start: i64,
    pub end: i64,
    pub thread: u32,
    pub signature: u32,
    /// Autograd's sequence number.
    pub seq: Option<u32>,
    /// The number by which its kernels refer to it.
    pub external_id: Option<u32>,
    /// Its position in the file.
    pub order: u32,
}

/// A call of the runtime or the driver.
pub(crate) struct Launch {
    pub correlation: Id,
    pub start: i64,
    pub thread: u32,
    pub replays_graph: bool,
    pub order: u32,
}

/// A kernel, copy or memset.
pub(crate) struct Activity {
    pub kind: RowKind,
    pub name: Rc<KernelName>,
    pub start: i64,
    pub time: u64,
    /// The process that launched it, if the file says.
    pub process: Option<u32>,
    /// What the file has in place of that process, which tells the GPUs of different ranks apart.
    pub track: u32,
    /// The number of its launch within that process.
    pub correlation: Option<i64>,
    pub external_id: Option<u32>,
    pub device: Option<u32>,
    pub stream: Option<i64>,
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub bytes: Option<u64>,
    pub order: u32,
}

impl Activity {
    pub(super) fn end(&self) -> i64 {
        self.start.saturating_add_unsigned(self.time)
    }

    pub(super) fn launch(&self) -> Option<Id> {
        self.process.zip(self.correlation)
    }
}

/// One end of an arrow from a forward op to its backward node.
pub(crate) struct Flow {
    pub id: i64,
    pub is_start: bool,
    pub time: i64,
    pub thread: u32,
    pub order: u32,
}

#[derive(Default)]
pub(crate) struct Timeline {
    pub spans: Vec<Span>,
    pub launches: Vec<Launch>,
    pub activities: Vec<Activity>,
    pub flows: Vec<Flow>,
    /// When the profiler was on, if the file says.
    pub windows: Vec<Range<i64>>,
    /// When the program started the profiler.
    pub restarts: Vec<i64>,
    /// The events that the reader dropped for their times.
    pub mistimed: u64,
    pub(super) signatures: IndexMap<Box<str>, Signature, RandomState>,
    /// Each thread's process and number.
    pub(super) threads: IndexSet<Id, RandomState>,
}

impl Timeline {
    pub fn thread(&mut self, id: Id) -> u32 {
        self.threads.insert_full(id).0 as u32
    }

    /// The position of the signature with this key. `parse` runs only the first time.
    pub fn signature(&mut self, key: &str, parse: impl FnOnce() -> Result<Signature, Error>) -> Result<u32, Error> {
        match self.signatures.get_index_of(key) {
            Some(position) => Ok(position as u32),
            None => Ok(self.signatures.insert_full(key.into(), parse()?).0 as u32),
        }
    }

    /// Rows of kernels, or of ops if nothing ran on a GPU.
    pub fn into_profile(mut self, format: Format) -> Result<Profile, Error> {
        self.assign_processes();
        let mistimed = self.mistimed + self.drop_mistimed();
        let has_shapes = self.signatures.values().any(|signature| !signature.call.arguments.is_empty());
        let has_modules = self.signatures.values().any(|signature| signature.role == Role::Layer);
        let activities = std::mem::take(&mut self.activities);
        let nest = Nest::new(self)?;
        let (mut rows, Unmatched { mut warnings, products, unrecorded }) = match activities.is_empty() {
            true => (cpu_rows::rows(&nest), Unmatched::default()),
            false => gpu_rows::rows(&nest, &activities),
        };
        let mut resumptions = [times::resumptions(&nest), unrecorded].concat();
        resumptions.sort_unstable();
        for row in &mut rows {
            row.recording = resumptions.partition_point(|&time| Some(time) <= row.start_ns) as u32;
        }
        let steps = nest.steps().max(processes::number_ranks(&mut rows)).max(1);
        if mistimed > 0 {
            warnings.insert(0, format!("dropped {} without a possible time or duration", counted(mistimed, "event")));
        }
        Ok(Profile {
            steps,
            has_shapes,
            has_modules,
            unseen_products: products,
            warnings,
            ..Profile::new(format, rows)
        })
    }
}
