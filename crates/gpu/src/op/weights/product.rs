//! A quantised or grouped product as its kernels see it. `call.cuh` explains the terms.

use kernsmith_core::problem::grouped::Form;
use kernsmith_core::problem::quantized::{Factors, Fp8, Scaling};
use kernsmith_core::problem::{Grouped, Quantized};
use kernsmith_core::{DType, Problem};

use crate::runtime::{Address, Arg, Grid, Launch, Plan, Source};

#[derive(Clone)]
pub struct Product {
    pub problem: Problem,
    /// m, n and k.
    pub sizes: [usize; 3],
    /// `None` if both matrices have 16 bits.
    pub factors: Option<Factors>,
    pub form: Form,
    /// 0 with no groups.
    pub experts: usize,
    /// The m and k of each product that has results.
    pub groups: Vec<[usize; 2]>,
    /// Whether this is the transpose of the problem.
    pub is_swapped: bool,
    dtype: DType,
}

impl From<Quantized> for Product {
    fn from(product: Quantized) -> Self {
        let (Quantized { m, n, k, factors, dtype }, problem) = (product, Problem::Quantized(product));
        Self {
            problem,
            sizes: [m, n, k],
            factors: Some(factors),
            form: Form::Nt,
            experts: 0,
            groups: vec![[m, k]],
            is_swapped: false,
            dtype,
        }
    }
}

impl From<Grouped> for Product {
    fn from(grouped: Grouped) -> Self {
        let Grouped { sizes: sizes @ [m, _, k], experts, form, dtype, .. } = grouped;
        let shape = |rows: usize| if form == Form::Tn { [m, rows] } else { [rows, k] };
        let groups = grouped.groups().iter().map(|group| shape(group.len())).filter(|&[m, _]| m > 0).collect();
        Self {
            problem: Problem::Grouped(grouped),
            sizes,
            factors: None,
            form,
            experts,
            groups,
            is_swapped: false,
            dtype,
        }
    }
}

impl Product {
    /// Its transpose, which only FP8 has: there A and B differ in nothing but their formats and scales.
    pub fn swapped(&self) -> Option<Self> {
        let [m, n, k] = self.sizes;
        self.scaling().map(|_| Self { sizes: [n, m, k], groups: vec![[n, k]], is_swapped: true, ..self.clone() })
    }

    /// The bits of an element of A, of B and of C.
    pub fn bits(&self) -> [usize; 3] {
        match self.factors {
            None => [16; 3],
            Some(Factors::Fp8 { .. }) => [8, 8, 8 * self.dtype.bytes()],
            Some(Factors::Int8) => [8, 8, 32],
            Some(Factors::Int8Weights) => [16, 8, 16],
            Some(Factors::Int4Weights { .. }) => [16, 4, 16],
        }
    }

    pub fn scaling(&self) -> Option<Scaling> {
        if let Some(Factors::Fp8 { scaling, .. }) = self.factors { Some(scaling) } else { None }
    }

    /// Whether sums leave the tensor cores after each part.
    pub fn is_promoted(&self) -> bool {
        matches!(self.factors, Some(Factors::Fp8 { is_fast, scaling, .. }) if !is_fast || scaling == Scaling::Block)
    }

    /// The group and the inner tiles of 4-bit weights, or values that do no harm.
    pub fn packing(&self) -> [usize; 2] {
        if let Some(Factors::Int4Weights { group, inner_tiles }) = self.factors {
            [group, inner_tiles]
        } else {
            [128, 8]
        }
    }

    /// The depth and the types in the name of its wgmma, and what follows the operands.
    pub fn instruction(&self) -> [String; 2] {
        let (dtype, name) = (self.dtype, |format| if format == Fp8::E4M3 { "e4m3" } else { "e5m2" });
        let across = [self.form != Form::Nt, self.form == Form::Tn].map(u8::from);
        match self.factors {
            None => [format!("k16.f32.{dtype}.{dtype}"), format!(", 1, 1, {}, {}", across[0], across[1])],
            Some(Factors::Fp8 { types: [a, b], .. }) => {
                let [first, second] = if self.is_swapped { [a, b] } else { [b, a] };
                [format!("k32.f32.{}.{}", name(first), name(second)), ", 1, 1".into()]
            }
            Some(Factors::Int8) => ["k32.s32.s8.s8".into(), String::new()],
            Some(_) => [format!("k16.f32.{dtype}.{dtype}"), ", 1, 1, 1, 0".into()],
        }
    }

    fn has_bias(&self) -> bool {
        matches!(self.factors, Some(Factors::Fp8 { has_bias: true, .. }))
    }

    /// A unit that so far has the call.
    pub fn unit(&self, kernel: &str) -> Source {
        let (kind, input, output) = match self.factors {
            None => ("PLAIN", self.dtype, self.dtype),
            Some(Factors::Fp8 { .. }) => ("FP8", DType::Bf16, self.dtype),
            Some(Factors::Int8) => ("INT8", DType::Bf16, DType::F32),
            Some(Factors::Int8Weights) => ("INT8_WEIGHTS", self.dtype, self.dtype),
            Some(Factors::Int4Weights { .. }) => ("INT4_WEIGHTS", self.dtype, self.dtype),
        };
        let [group, inner_tiles] = self.packing();
        #[rustfmt::skip]
        let source = Source::cuda(kernel, (input, output)).define("KIND", kind).define_all(&[
            ("SCALING", self.scaling().map_or(0, |scaling| 1 + scaling as usize)), ("HAS_BIAS", self.has_bias().into()),
            ("EXPERTS", self.experts), ("IS_DEPTH_GROUPED", (self.form == Form::Tn).into()), ("GROUP", group),
            ("WEIGHTS_ALONG_K", (self.form == Form::Nt).into()), ("INNER_TILES", inner_tiles),
            ("IS_BF16", (input == DType::Bf16).into()), ("SWAPPED", self.is_swapped.into()),
        ]);
        source.include(include_str!("kernels/call.cuh"))
    }

    /// `Call` in `call.cuh`.
    pub fn call(&self, handed_out: Address) -> Arg {
        let pointer =
            |index, is_there: bool| Arg::Pointer(if is_there { Address::Operand(index) } else { Address::Null });
        let swap = usize::from(self.is_swapped);
        let fields = vec![
            ("c", pointer(2, true)),
            ("scale_b", pointer(3 + swap, self.factors.is_some_and(|factors| factors != Factors::Int8))),
            ("scale_a", pointer(4 - swap, self.scaling().is_some())),
            ("bias", pointer(5, self.has_bias())),
            ("ends", pointer(3, self.experts > 0)),
            ("handed_out", Arg::Pointer(handed_out)),
            ("partials", Arg::Pointer(Address::Null)),
            ("m", Arg::size(self.sizes[0])),
            ("n", Arg::size(self.sizes[1])),
            ("k", Arg::Uint(self.sizes[2] as u32)),
        ];
        Arg::Struct("Call", fields)
    }

    /// The launch of `reference.cu`.
    pub fn reference(&self) -> Plan {
        let types = if let Some(Factors::Fp8 { types, .. }) = self.factors { types } else { [Fp8::E4M3; 2] };
        let source = (self.unit("reference").define("FRACTION_A", types[0].fraction_bits()))
            .define("FRACTION_B", types[1].fraction_bits())
            .include(include_str!("kernels/reference.cu"));
        let tiles = self.groups.iter().map(|[m, _]| m.div_ceil(64)).max().unwrap_or(1) * self.sizes[1].div_ceil(64);
        let grid = Grid { groups: [tiles, self.experts.max(1), 1], ..Grid::linear(0, 256) };
        let pointers = [0, 1, self.problem.operands().len()].map(|index| Arg::Pointer(Address::Operand(index)));
        let args = [self.call(Address::Null)].into_iter().chain(pointers).collect();
        Plan { launches: vec![Launch::new("reference", grid, args)], ..Plan::of(source) }
    }
}
