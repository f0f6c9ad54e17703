//! One call of a configuration, as data: the same for every operation, whether it is raced, served or exported.

use std::rc::Rc;

use kernsmith_core::{DType, Failure};

use super::cuda::TensorMap;
use super::{Enqueue, Runtime, Source};

/// Everything that a configuration does to compute a problem. Making one touches no GPU.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// What is compiled, the main kernel's first. None holds a size, so one binary serves many problems.
    pub sources: Vec<Source>,
    /// Only the last may write a result, so that the vendor can still compute a call whose launch was refused.
    pub(crate) launches: Vec<Launch>,
    /// The scratch memory of one call.
    pub scratch_bytes: usize,
    /// Whether it rounds A·B otherwise than the transpose of Bᵀ·Aᵀ, so that X·Xᵀ is not exactly symmetric.
    pub is_lopsided: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Launch {
    /// Which of the plan's sources has the kernel, and says how much shared memory it takes.
    pub source: usize,
    pub kernel: &'static str,
    pub grid: Grid,
    pub args: Vec<Arg>,
}

/// The shape of a launch. OpenCL has only [linear](Grid::linear) ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grid {
    pub groups: [usize; 3],
    pub threads: [usize; 3],
    /// Work-groups in a cluster, along x.
    pub cluster: usize,
    /// Whether the kernel itself waits for the one ahead of it, so that a GPU which can may start it early.
    pub overlaps: bool,
}

/// A kernel's argument, before there is any memory.
#[derive(Clone, Debug)]
pub(crate) enum Arg {
    /// The problem's operand of this number, as two parameters: a buffer, and an offset in elements.
    Operand(usize),
    /// An array in scratch memory, passed in the same way.
    Scratch {
        start_bytes: usize,
        element_bytes: usize,
    },
    /// One address. OpenCL can pass only the start of a buffer.
    Pointer(Address),
    /// The call's scalar of this number, such as alpha, in the type that the `DType` is computed in.
    Scalar(usize, DType),
    /// A constant of such a type.
    Real(f64, DType),
    Uint(u32),
    Ulong(u64),
    /// A 64-bit count that is 0 in a call where the scalar is. Only CUDA has this and those that follow.
    UnlessZero {
        scalar: usize,
        count: u64,
    },
    /// The call's scalar of this number, in the type of a constant, which stands in where the call has no such scalar.
    Preset(usize, Box<Arg>),
    /// A structure of this name, with the values of its named fields, none of which is a structure.
    Struct(&'static str, Vec<(&'static str, Arg)>),
    /// `None` stands in for a map that the kernel does not use.
    TensorMap(Option<TensorMap>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Address {
    Null,
    Operand(usize),
    /// This many bytes into the scratch.
    Scratch(usize),
}

impl Grid {
    /// One dimension, which has no limit but 2^31 groups on any device.
    pub fn linear(groups: usize, threads: usize) -> Self {
        Self { groups: [groups, 1, 1], threads: [threads, 1, 1], cluster: 1, overlaps: false }
    }

    pub fn overlapping(self) -> Self {
        Self { overlaps: true, ..self }
    }
}

impl Arg {
    pub fn size(size: usize) -> Self {
        Self::Ulong(size as u64)
    }
}

impl Launch {
    /// A launch of a kernel in the plan's first source.
    pub fn new(kernel: &'static str, grid: Grid, args: Vec<Arg>) -> Self {
        Self { source: 0, kernel, grid, args }
    }
}

impl Plan {
    /// A plan with no launches yet.
    pub(crate) fn of(source: Source) -> Self {
        Self { sources: vec![source], ..Self::default() }
    }

    /// Sets aside an array of scratch memory.
    pub(crate) fn reserve(&mut self, elements: usize, element_bytes: usize) -> Arg {
        const ALIGN: usize = 256;
        let start_bytes = self.scratch_bytes.next_multiple_of(ALIGN);
        self.scratch_bytes = start_bytes + elements * element_bytes;
        Arg::Scratch { start_bytes, element_bytes }
    }

    /// Compiles it. The result must be given frames of the problem that it was made for.
    pub(crate) fn build<R: Runtime>(self, runtime: &R) -> Result<Enqueue<R>, Failure> {
        let programs = self.sources.iter().map(|source| runtime.build(source)).collect::<Result<Vec<_>, _>>()?;
        Ok(Rc::new(move |runtime, frame| {
            // SAFETY: an operation writes its launches for its own sources, and for the problem that the frame holds.
            self.launches.iter().try_for_each(|it| unsafe { runtime.launch(&programs[it.source], it, frame) })
        }))
    }
}
