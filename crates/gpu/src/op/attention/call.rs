//! `Call` in `call.cuh`: as a trial has it, and as a program's tensors change it.

use kernsmith_core::DType;
use kernsmith_core::problem::attention::{Array, Attention, Strided};

use crate::runtime::{Address, Arg, Grid, Launch, Plan, Source};

/// The structure's tensors, in its order.
const TENSORS: [Array; 9] =
    [Array::Q, Array::K, Array::V, Array::Out, Array::Bias, Array::DOut, Array::DQ, Array::DK, Array::DV];

// The places of a call's scalars. A trial has only an alpha and a beta, so the later ones keep their presets.
const MISSING_KEYS: usize = 0;
const SCALE: usize = 2;
const EMPTY_LSE: usize = 3;
const LSE_PITCH: usize = 4;
const STRIDES: usize = 5;

/// What a program's call of attention has that its canonical problem leaves out, as the scalars of its plan.
pub struct Placement([f64; STRIDES + 3 * TENSORS.len()]);

impl Placement {
    /// For a call with this many keys, which only in decoding may differ from the plan's. The scale must be positive.
    /// `empty_lse` is the log-sum-exp of a query whose keys are all masked.
    pub fn new(planned: &Attention, keys: usize, scale: f64, empty_lse: f64) -> Self {
        let mut scalars = [0.0; _];
        (scalars[MISSING_KEYS], scalars[SCALE]) = (planned.keys as f64 - keys as f64, scale);
        scalars[EMPTY_LSE] = empty_lse;
        Self(scalars)
    }

    /// Says how an array lies. The log-sum-exp may only have more rows than there are queries.
    pub fn set(&mut self, array: Array, strided: Strided) {
        match TENSORS.iter().position(|&it| it == array) {
            Some(index) => {
                let strides = strided.broadcast().strides.map(|stride| stride as f64);
                self.0[STRIDES + 3 * index..][..3].copy_from_slice(&strides[..3]);
            }
            None => self.0[LSE_PITCH] = strided.sizes[2] as f64,
        }
    }

    /// The scalars to launch with.
    pub fn scalars(&self) -> &[f64] {
        &self.0
    }
}

/// A unit that so far has the call.
pub fn unit(problem: &Attention, kernel: &str) -> Source {
    #[rustfmt::skip]
    let source = Source::cuda(kernel, (problem.dtype, problem.dtype)).define_all(&[
        ("WIDTH", problem.width), ("GROUP", problem.group()), ("IS_CAUSAL", problem.is_causal.into()),
        ("HAS_BIAS", problem.bias.is_some().into()), ("IS_BACKWARD", problem.is_backward.into()),
    ]);
    source.include(include_str!("kernels/call.cuh"))
}

/// A grid with this many blocks for each head of keys.
pub fn grid(problem: &Attention, blocks: usize, threads: usize) -> Grid {
    Grid { groups: [blocks, problem.kv_heads, problem.batch], ..Grid::linear(0, threads) }
}

/// The structure, of which a [`Placement`] may change all that it has.
pub fn argument(problem: &Attention) -> Arg {
    structure(problem, |index, constant| Arg::Preset(index, Box::new(constant)))
}

fn structure(problem: &Attention, preset: fn(usize, Arg) -> Arg) -> Arg {
    let pointer =
        |array| Arg::Pointer(problem.arrays().position(|it| it == array).map_or(Address::Null, Address::Operand));
    let tensor = |(index, array)| {
        let strides = problem.strided(array).broadcast().strides;
        let stride = |axis: usize| preset(STRIDES + 3 * index + axis, Arg::size(strides[axis]));
        [("start", pointer(array)), ("batch", stride(0)), ("head", stride(1)), ("pitch", stride(2))]
    };
    let count = |count: usize| Arg::Uint(count as u32);
    let others = [
        ("lse", pointer(Array::Lse)),
        ("lse_pitch", preset(LSE_PITCH, count(problem.queries))),
        ("heads", count(problem.heads)),
        ("queries", count(problem.queries)),
        ("planned_keys", count(problem.keys)),
        ("missing_keys", if problem.is_decoding() { Arg::Preset(MISSING_KEYS, count(0).into()) } else { count(0) }),
        ("scale", preset(SCALE, Arg::Real(problem.trial_scale(), DType::F32))),
        ("empty_lse", preset(EMPTY_LSE, Arg::Real(f64::NEG_INFINITY, DType::F32))),
    ];
    Arg::Struct("Call", TENSORS.into_iter().enumerate().flat_map(tensor).chain(others).collect())
}

/// The launch of `reference.cu`.
pub fn reference(problem: &Attention) -> Plan {
    let (first, results) = (problem.arrays().count(), if problem.is_backward { 3 } else { 2 });
    let end = |index| {
        ("end", Arg::Pointer(if index < 2 * results { Address::Operand(first + index) } else { Address::Null }))
    };
    let ([relative, least], real) = (problem.term_errors(), |value| Arg::Real(value, DType::F64));
    let errors = vec![
        ("slack", Arg::Scalar(2, DType::F64)),
        ("relative", real(relative)),
        ("least", real(least)),
        ("lse", real(problem.lse_error())),
    ];
    let call = structure(problem, |_, constant| constant);
    let args = vec![call, Arg::Struct("Limits", (0..6).map(end).collect()), Arg::Struct("Errors", errors)];
    let blocks = problem.queries * problem.group() + if problem.is_backward { 2 * problem.keys } else { 0 };
    let source = unit(problem, "reference").include(include_str!("kernels/reference.cu"));
    Plan { launches: vec![Launch::new("reference", grid(problem, blocks, 256), args)], ..Plan::of(source) }
}
