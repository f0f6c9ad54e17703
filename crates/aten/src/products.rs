//! PyTorch's quantised and grouped products, which are its CUDA library's but for `_int_mm`.

use kernsmith_core::problem::grouped::Form;
use kernsmith_core::problem::quantized::{BLOCK, Factors, Fp8, Scaling};
use kernsmith_core::problem::{Grouped, Quantized};
use kernsmith_core::{DType, Problem};

use crate::functions::Optional;
use crate::tensor::{Handle, Returned};
use crate::{Aten, Memory, Tensor, Type};

type Lent = *const Optional<usize>;

/// PyTorch's own kernels. Each passes by the dispatcher, and so by whatever has taken it over there.
#[derive(Clone, Copy)]
pub struct Products {
    aten: &'static Aten,
    scaled: unsafe extern "C-unwind" fn(Handle, Handle, Handle, Handle, Lent, Lent, Optional<i8>, bool) -> Returned,
    scaled_into: unsafe extern "C-unwind" fn(Handle, Handle, Handle, Handle, Lent, Lent, Optional<i8>, bool, Handle),
    int8_weights: unsafe extern "C-unwind" fn(Handle, Handle, Handle) -> Returned,
    int4_weights: unsafe extern "C-unwind" fn(Handle, Handle, i64, Handle) -> Returned,
    grouped: unsafe extern "C-unwind" fn(Handle, Handle, Lent, Lent, Optional<i8>) -> Returned,
}

/// The same for `aten::_int_mm`, on one kind of device.
#[derive(Clone, Copy)]
pub struct Int8Product {
    aten: &'static Aten,
    fresh: unsafe extern "C-unwind" fn(Handle, Handle) -> Returned,
    into: unsafe extern "C-unwind" fn(Handle, Handle, Handle),
}

impl Int8Product {
    /// With a tensor to put the result in. Its exceptions pass through.
    pub fn call(&self, a: &Tensor, b: &Tensor, c: Option<&Tensor>) -> Tensor {
        // SAFETY: the tensors are live, and PyTorch checks the rest.
        unsafe {
            let fresh = || self.aten.adopt((self.fresh)(a.handle, b.handle).0[0]);
            c.inspect(|c| (self.into)(a.handle, b.handle, c.handle)).cloned().unwrap_or_else(fresh)
        }
    }
}

fn lent(tensor: Option<&Tensor>) -> Optional<usize> {
    tensor.map_or(Optional(0, false), Tensor::lend)
}

fn code(wanted: Option<Type>) -> Optional<i8> {
    Optional(wanted.map_or(0, |wanted| wanted.0 as i8), wanted.is_some())
}

/// Their exceptions pass through.
impl Products {
    /// `aten::_scaled_mm` of A, B and their scales, with a bias, a scale of the result, and a tensor to put that in.
    pub fn scaled(
        &self,
        tensors: [&Tensor; 4],
        others: [Option<&Tensor>; 3],
        out: Option<Type>,
        is_fast: bool,
    ) -> Tensor {
        let ([a, b, of_a, of_b], [bias, of_c, _]) = (tensors.map(|it| it.handle), others.map(lent));
        // SAFETY: the tensors are live, and PyTorch checks the rest.
        unsafe {
            let into = |c: &&Tensor| (self.scaled_into)(a, b, of_a, of_b, &bias, &of_c, code(out), is_fast, c.handle);
            let fresh = || self.aten.adopt((self.scaled)(a, b, of_a, of_b, &bias, &of_c, code(out), is_fast).0[0]);
            others[2].inspect(into).cloned().unwrap_or_else(fresh)
        }
    }

    /// `aten::_weight_int8pack_mm`.
    pub fn int8_weights(&self, [a, b, scales]: [&Tensor; 3]) -> Tensor {
        // SAFETY: as above.
        unsafe { self.aten.adopt((self.int8_weights)(a.handle, b.handle, scales.handle).0[0]) }
    }

    /// `aten::_weight_int4pack_mm`.
    pub fn int4_weights(&self, [a, b, pairs]: [&Tensor; 3], group: i64) -> Tensor {
        // SAFETY: as above.
        unsafe { self.aten.adopt((self.int4_weights)(a.handle, b.handle, group, pairs.handle).0[0]) }
    }

    /// `aten::_grouped_mm`, with the groups' ends and a bias.
    pub fn grouped(&self, [a, b]: [&Tensor; 2], others: [Option<&Tensor>; 2], out: Option<Type>) -> Tensor {
        let [ends, bias] = others.map(lent);
        // SAFETY: as above.
        unsafe { self.aten.adopt((self.grouped)(a.handle, b.handle, &ends, &bias, code(out)).0[0]) }
    }
}

/// How PyTorch has one operand.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// Its type.
    pub of: Type,
    /// Its length along each dimension.
    pub sizes: Vec<i64>,
    /// The elements from one index to the next.
    pub strides: Vec<i64>,
}

impl View {
    fn dense(of: Type, sizes: &[usize]) -> Self {
        let sizes: Vec<_> = sizes.iter().map(|&size| size as i64).collect();
        Self { of, strides: crate::dense_strides(&sizes, false), sizes }
    }

    /// With its last two dimensions swapped.
    fn transposed(mut self) -> Self {
        let last = self.sizes.len() - 1;
        self.sizes.swap(last - 1, last);
        self.strides.swap(last - 1, last);
        self
    }

    /// Whether a tensor has these elements in these places. Dimensions of one element do not count.
    pub fn is(&self, tensor: &Tensor) -> bool {
        fn steps<'a>(sizes: &'a [i64], strides: &'a [i64]) -> impl Iterator<Item = (&'a i64, &'a i64)> {
            sizes.iter().zip(strides).filter(|(size, _)| **size != 1)
        }
        tensor.element_type() == self.of
            && steps(&self.sizes, &self.strides).eq(steps(tensor.sizes(), tensor.strides()))
    }

    /// The operands of a quantised or grouped product, in the problem's order.
    pub fn of_operands(problem: &Problem) -> Vec<Self> {
        match *problem {
            Problem::Quantized(product) => Self::of_quantized(product),
            Problem::Grouped(Grouped { sizes: [m, n, k], experts, form, dtype, .. }) => {
                let (dense, ends) =
                    (|sizes: &[usize]| Self::dense(dtype.into(), sizes), Self::dense(Type::I32, &[experts]));
                match form {
                    Form::Nt => vec![dense(&[m, k]), dense(&[experts, n, k]).transposed(), dense(&[m, n]), ends],
                    Form::Nn => vec![dense(&[m, k]), dense(&[experts, k, n]), dense(&[m, n]), ends],
                    Form::Tn => vec![dense(&[k, m]).transposed(), dense(&[k, n]), dense(&[experts, m, n]), ends],
                }
            }
            _ => Vec::new(),
        }
    }

    fn of_quantized(Quantized { m, n, k, factors, dtype }: Quantized) -> Vec<Self> {
        let (dense, float) = (Self::dense, Type::from(dtype));
        let (a, c) = (dense(float, &[m, k]), dense(float, &[m, n]));
        match factors {
            Factors::Fp8 { types, scaling, has_bias, .. } => {
                let [a, b] = types.map(|format| if format == Fp8::E4M3 { Type::E4M3 } else { Type::E5M2 });
                let scales = |sizes: &[usize]| dense(DType::F32.into(), sizes);
                let mut all = vec![dense(a, &[m, k]), dense(b, &[n, k]).transposed(), c];
                all.extend(match scaling {
                    Scaling::Tensor => [scales(&[]), scales(&[])],
                    Scaling::Row => [scales(&[1, n]), scales(&[m, 1])],
                    Scaling::Block => [[n / BLOCK, k / BLOCK], [k / BLOCK, m]].map(|sizes| scales(&sizes).transposed()),
                });
                all.extend(has_bias.then(|| dense(float, &[n])));
                all
            }
            Factors::Int8 => {
                vec![dense(Type::I8, &[m, k]), dense(Type::I8, &[n, k]).transposed(), dense(Type::I32, &[m, n])]
            }
            Factors::Int8Weights => vec![a, dense(Type::I8, &[n, k]), c, dense(float, &[n])],
            Factors::Int4Weights { group, inner_tiles } => {
                let packed = dense(Type::I32, &[n / 8, k / 16 / inner_tiles, 32, inner_tiles / 2]);
                vec![a, packed, c, dense(float, &[k / group, n, 2])]
            }
        }
    }
}

/// Whether PyTorch is known to accept a problem on a GPU. Its exceptions would end a tuner's worker.
pub fn can_multiply(problem: &Problem) -> bool {
    match *problem {
        Problem::Quantized(Quantized { m, n, k, factors, dtype }) => match factors {
            Factors::Fp8 { types, scaling, is_fast, has_bias } => {
                let is_plain = types == [Fp8::E4M3; 2] && dtype == DType::Bf16;
                (n | k).is_multiple_of(16)
                    && match scaling {
                        Scaling::Tensor => types != [Fp8::E5M2; 2] && !(has_bias && dtype == DType::F32),
                        Scaling::Row => is_plain,
                        Scaling::Block => is_plain && !is_fast && !has_bias && m.is_multiple_of(4),
                    }
            }
            Factors::Int8 => m > 16 && (n | k).is_multiple_of(8),
            Factors::Int8Weights | Factors::Int4Weights { .. } => true,
        },
        Problem::Grouped(grouped) => grouped.dtype == DType::Bf16 && grouped.experts < 1024,
        _ => false,
    }
}

impl Aten {
    /// `None` in a build that lacks any of them.
    pub fn products(&'static self) -> Option<Products> {
        // SAFETY: each name spells out the signature of its field.
        unsafe {
            Some(Products {
                aten: self,
                scaled: self.function(
                    "_ZN2at4cuda10_scaled_mmERKNS_6TensorES3_S3_S3_RKSt8optionalIS1_ES7_S4_IN3c1010ScalarTypeEEb",
                )?,
                scaled_into: self.function("_ZN2at4cuda15_scaled_mm_outfERKNS_6TensorES3_S3_S3_RKSt8optionalIS1_ES7_S4_IN3c1010ScalarTypeEEbRS1_")?,
                int8_weights: self.function("_ZN2at4cuda19_weight_int8pack_mmERKNS_6TensorES3_S3_")?,
                int4_weights: self.function("_ZN2at4cuda19_weight_int4pack_mmERKNS_6TensorES3_lS3_")?,
                grouped: self.function(
                    "_ZN2at4cuda11_grouped_mmERKNS_6TensorES3_RKSt8optionalIS1_ES7_S4_IN3c1010ScalarTypeEE",
                )?,
            })
        }
    }

    /// `None` in a build that lacks it.
    pub fn int8_product(&'static self, is_cuda: bool) -> Option<Int8Product> {
        let [fresh, into] = match is_cuda {
            true => ["_ZN2at4cuda7_int_mmERKNS_6TensorES3_", "_ZN2at4cuda12_int_mm_outfERKNS_6TensorES3_RS1_"],
            false => ["_ZN2at3cpu7_int_mmERKNS_6TensorES3_", "_ZN2at3cpu12_int_mm_outfERKNS_6TensorES3_RS1_"],
        };
        // SAFETY: each name spells out the signature of its field.
        unsafe { Some(Int8Product { aten: self, fresh: self.function(fresh)?, into: self.function(into)? }) }
    }

    /// Computes a quantised or grouped product as a program would. `None` if PyTorch refuses the memory.
    ///
    /// # Safety
    /// The memory must be the operands of this problem, which PyTorch [can compute](can_multiply).
    pub unsafe fn multiply(&'static self, problem: &Problem, memory: Memory) -> Option<()> {
        let view =
            |(view, &address): (View, _)| self.view(address, [&view.sizes, &view.strides], view.of, memory.place);
        let all: Vec<_> =
            View::of_operands(problem).into_iter().zip(memory.operands).map(view).collect::<Option<_>>()?;
        let (products, [a, b, c, ..]) = (|| self.products(), &all[..]) else { return None };
        let result = match problem {
            Problem::Quantized(product) => match product.factors {
                Factors::Fp8 { is_fast, .. } => products()?.scaled(
                    [a, b, &all[4], &all[3]],
                    [all.get(5), None, None],
                    Some(c.element_type()),
                    is_fast,
                ),
                Factors::Int8 => self.int8_product(memory.place.is_cuda())?.call(a, b, None),
                Factors::Int8Weights => products()?.int8_weights([a, b, &all[3]]),
                Factors::Int4Weights { group, .. } => products()?.int4_weights([a, b, &all[3]], group as i64),
            },
            _ => products()?.grouped([a, b], [all.get(3), None], None),
        };
        memory.wants_result.then(|| c.copy_from(&result));
        Some(())
    }
}
