//! Textual LLVM IR, as far as the features need it: blocks, edges, opcodes and the kinds of operands.
//!
//! Typed (`i32*`) and opaque (`ptr`) pointers read alike. The casts and zero offsets that only typed pointers need are
//! dissolved, and so are debug records and the intrinsics that merely annotate.

mod cursor;
mod instruction;
mod lexer;
mod module;

use std::collections::HashMap;

pub(crate) use module::parse;

pub(crate) struct Module<'a> {
    pub functions: Vec<Function<'a>>,
    /// The type that each global variable holds. Any other global is a function.
    pub variables: HashMap<&'a str, Type>,
    /// Further names of functions, which is how the optimiser leaves functions that it found equal.
    pub aliases: Vec<Alias<'a>>,
}

pub(crate) struct Alias<'a> {
    pub symbol: &'a str,
    pub target: &'a str,
}

pub(crate) struct Function<'a> {
    pub symbol: &'a str,
    /// Never empty; the first is where the function starts.
    pub blocks: Vec<Block<'a>>,
}

#[derive(Default)]
pub(crate) struct Block<'a> {
    pub instructions: Vec<Instruction<'a>>,
    /// One edge to each distinct successor.
    pub edges: Vec<Edge>,
}

#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub target: usize,
    /// Taken by unwinding, a computed `goto` or an `asm goto`.
    pub abnormal: bool,
}

pub(crate) struct Instruction<'a> {
    pub result: Option<&'a str>,
    /// The opcode, or the name of an intrinsic that stands for one.
    pub operator: &'a str,
    pub kind: Kind<'a>,
    /// The values used, without labels and without the function called.
    pub operands: Vec<Operand<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind<'a> {
    Phi,
    Unary,
    Binary,
    Alloca,
    /// Reads, or reads and writes, the memory at its first operand.
    Load,
    /// Writes its first operand to the memory at its second.
    Store,
    PointerArithmetic,
    Call {
        callee: Value<'a>,
        returns: Type,
    },
    Jump,
    Branch,
    Switch,
    /// Leaves the function, by returning or unwinding.
    Exit,
    Other,
}

#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub ty: Type,
    pub value: Value<'a>,
}

/// A vector has the type of its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Integer {
        bits: u32,
    },
    Float,
    Pointer,
    /// Labels and metadata, which are no values.
    Annotation,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Value<'a> {
    Local(&'a str),
    /// A global, or a constant address within it.
    Global(&'a str),
    /// An integer, or a vector of equal ones, in decimal.
    Integer(&'a str),
    /// Any other constant, or inline assembly, as written.
    Constant(&'a str),
}
