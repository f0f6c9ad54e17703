//! The three fused back ends of `scaled_dot_product_attention` on a GPU.

use std::ffi::CStr;
use std::mem::{MaybeUninit, transmute};
use std::ptr::with_exposed_provenance;
use std::sync::OnceLock;

use kernsmith_core::problem::attention::{Array, Attention, Strided};

use crate::functions::Optional;
use crate::{Aten, Handle, Memory, Tensor, Type};

/// A tuple that a C++ function returns. Each item is one word, and libstdc++ lays them out backwards.
#[repr(C)]
struct Tuple([MaybeUninit<usize>; 9]);

/// `std::array<bool, 4>`.
#[repr(C)]
struct Wanted([bool; 4]);

type Scale = Optional<f64>;
type Bias = *const Optional<usize>;
type H = Handle;
type FlashForward = unsafe extern "C-unwind" fn(H, H, H, f64, bool, bool, Scale) -> Tuple;
type CudnnForward = unsafe extern "C-unwind" fn(H, H, H, Bias, bool, f64, bool, bool, Scale) -> Tuple;
type EfficientForward = unsafe extern "C-unwind" fn(H, H, H, Bias, bool, f64, bool, Scale) -> Tuple;
type FlashBackward = unsafe extern "C-unwind" fn(H, H, H, H, H, H, H, H, i64, i64, f64, bool, H, H, Scale) -> Tuple;
type CudnnBackward = unsafe extern "C-unwind" fn(H, H, H, H, H, H, H, H, H, H, H, i64, i64, f64, bool, Scale) -> Tuple;
type EfficientBackward = unsafe extern "C-unwind" fn(H, H, H, H, H, H, H, H, H, f64, Wanted, bool, Scale) -> Tuple;

/// One of PyTorch's kernels for attention. Each has an operator of its own for each pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackEnd {
    /// cuDNN's.
    Cudnn,
    /// FlashAttention's.
    Flash,
    /// The memory-efficient one.
    Efficient,
}

/// One of an operator's results.
pub enum Value {
    /// It may be undefined.
    Tensor(Tensor),
    /// The most queries, or the most keys.
    Length(i64),
}

/// The arguments of one pass.
pub struct Heads {
    /// Q, K and V.
    pub inputs: [Tensor; 3],
    /// What is added to the scores.
    pub bias: Option<Tensor>,
    /// The share of the weights that is dropped.
    pub dropout: f64,
    /// Whether a query sees no later key.
    pub is_causal: bool,
    /// The scores' scale, if it is not the usual one.
    pub scale: Option<f64>,
    /// Whether a forward pass returns the log-sum-exp, and the weights.
    pub extras: [bool; 2],
    /// What a backward pass has besides.
    pub saved: Option<Saved>,
}

/// The further arguments of a backward pass. Those that a back end does not take are undefined.
pub struct Saved {
    /// The output, its log-sum-exp and its gradient.
    pub outputs: [Tensor; 3],
    /// The state of dropout's generator.
    pub seeds: [Tensor; 2],
    /// Where each sequence's queries and keys start, if they are packed.
    pub starts: [Tensor; 2],
    /// The most queries, and the most keys.
    pub lengths: [i64; 2],
    /// Which of the gradients of Q, K, V and the bias are wanted.
    pub wanted: [bool; 4],
}

impl BackEnd {
    /// All three, in PyTorch's order on Hopper.
    pub const ALL: [Self; 3] = [Self::Cudnn, Self::Flash, Self::Efficient];

    /// Its name in a race.
    pub const fn name(self) -> &'static str {
        ["cudnn", "flash", "efficient"][self as usize]
    }

    /// Its operator for a pass.
    pub const fn operator(self, is_backward: bool) -> &'static CStr {
        let names = [
            [c"_scaled_dot_product_cudnn_attention", c"_scaled_dot_product_cudnn_attention_backward"],
            [c"_scaled_dot_product_flash_attention", c"_scaled_dot_product_flash_attention_backward"],
            [c"_scaled_dot_product_efficient_attention", c"_scaled_dot_product_efficient_attention_backward"],
        ];
        names[self as usize][is_backward as usize]
    }

    /// The log-sum-exp that it gives a query whose keys are all masked, and so expects in its backward pass.
    pub const fn empty_lse(self) -> f64 {
        [f64::NEG_INFINITY, f64::INFINITY, 0.0][self as usize]
    }

    /// Whether it is known to accept a problem. Its exceptions would end a tuner's worker.
    pub fn accepts(self, problem: &Attention) -> bool {
        let Attention { queries, keys, width, is_causal, is_backward, .. } = *problem;
        problem.is_within_reach()
            && match self {
                Self::Cudnn => width <= 128 && keys > 1 && (queries > 1 || !is_backward),
                // Its causal mask ends at the last key, and the others' starts at the first.
                Self::Flash => problem.bias.is_none() && (!is_causal || queries == keys),
                Self::Efficient => problem.group() == 1,
            }
    }

    /// The C++ function behind an operator. It passes by the dispatcher, and so by whatever has taken it over there.
    const fn symbol(self, is_backward: bool) -> &'static str {
        match (self, is_backward) {
            (Self::Cudnn, false) => {
                "_ZN2at4cuda35_scaled_dot_product_cudnn_attentionERKNS_6TensorES3_S3_RKSt8optionalIS1_EbdbbS4_IdE"
            }
            (Self::Flash, false) => {
                "_ZN2at4cuda35_scaled_dot_product_flash_attentionERKNS_6TensorES3_S3_dbbSt8optionalIdE"
            }
            (Self::Efficient, false) => {
                "_ZN2at4cuda39_scaled_dot_product_efficient_attentionERKNS_6TensorES3_S3_RKSt8optionalIS1_EbdbS4_IdE"
            }
            (Self::Cudnn, true) => {
                "_ZN2at4cuda44_scaled_dot_product_cudnn_attention_backwardERKNS_6TensorES3_S3_S3_S3_S3_S3_S3_S3_S3_S3_lldbSt8optionalIdE"
            }
            (Self::Flash, true) => {
                "_ZN2at4cuda44_scaled_dot_product_flash_attention_backwardERKNS_6TensorES3_S3_S3_S3_S3_S3_S3_lldbS3_S3_St8optionalIdE"
            }
            (Self::Efficient, true) => {
                "_ZN2at4cuda48_scaled_dot_product_efficient_attention_backwardERKNS_6TensorES3_S3_S3_S3_S3_S3_S3_S3_dSt5arrayIbLm4EEbSt8optionalIdE"
            }
        }
    }
}

impl Tensor {
    /// Its sizes and strides, if it has four dimensions. One of three is taken as a log-sum-exp, and one of two as a bias.
    pub fn strided(&self) -> Option<Strided> {
        let four = |list: &[i64]| match *list {
            [rows, columns] => Some([1, 1, rows, columns]),
            [batch, heads, rows] => Some([batch, heads, rows, 1]),
            _ => list.try_into().ok(),
        };
        let [sizes, strides] = [four(self.sizes())?, four(self.strides())?].map(|list| list.map(|it| it as usize));
        Some(Strided { sizes, strides })
    }
}

impl Aten {
    /// Whether this PyTorch has a pass of a back end.
    pub fn has_attention(&self, back_end: BackEnd, is_backward: bool) -> bool {
        self.attention_address(back_end, is_backward).is_some()
    }

    /// It is looked up once, since a process has one PyTorch.
    fn attention_address(&self, back_end: BackEnd, is_backward: bool) -> Option<*const ()> {
        static ADDRESSES: [OnceLock<Option<usize>>; 6] = [const { OnceLock::new() }; 6];
        // SAFETY: a function's address is a word.
        let find = || unsafe { self.function(back_end.symbol(is_backward)) };
        ADDRESSES[2 * back_end as usize + usize::from(is_backward)].get_or_init(find).map(with_exposed_provenance)
    }

    /// The results of PyTorch's own kernel, if it [has that](Aten::has_attention). Its exceptions pass through.
    pub fn attention(&'static self, back_end: BackEnd, heads: &Heads) -> Option<Vec<Value>> {
        let Heads { dropout, is_causal, extras: [wants_lse, wants_weights], .. } = *heads;
        let ([q, k, v], address) =
            (heads.inputs.each_ref().map(|it| it.handle), self.attention_address(back_end, heads.saved.is_some())?);
        let scale = Optional(heads.scale.unwrap_or(0.0), heads.scale.is_some());
        // SAFETY: each name spells out the signature that it is given here. The tensors are live, and PyTorch checks the rest.
        unsafe {
            let (tuple, count) = if let Some(saved) = &heads.saved {
                let [out, lse, d_out] = saved.outputs.each_ref().map(|it| it.handle);
                let [[seed, offset], [of_q, of_k]] =
                    [&saved.seeds, &saved.starts].map(|pair| pair.each_ref().map(|it| it.handle));
                let (none, [queries, keys]) = (self.undefined(), saved.lengths);
                let bias = heads.bias.as_ref().unwrap_or(&none).handle;
                #[rustfmt::skip]
                let found = match back_end {
                    BackEnd::Cudnn => (transmute::<*const (), CudnnBackward>(address)(
                        d_out, q, k, v, out, lse, seed, offset, bias, of_q, of_k, queries, keys, dropout, is_causal, scale), 3),
                    BackEnd::Flash => (transmute::<*const (), FlashBackward>(address)(
                        d_out, q, k, v, out, lse, of_q, of_k, queries, keys, dropout, is_causal, seed, offset, scale), 3),
                    BackEnd::Efficient => (transmute::<*const (), EfficientBackward>(address)(
                        d_out, q, k, v, bias, out, lse, seed, offset, dropout, Wanted(saved.wanted), is_causal, scale), 4),
                };
                found
            } else {
                let bias = heads.bias.as_ref().map_or(Optional(0, false), Tensor::lend);
                #[rustfmt::skip]
                let found = match back_end {
                    BackEnd::Cudnn => (transmute::<*const (), CudnnForward>(address)(
                        q, k, v, &bias, wants_lse, dropout, is_causal, wants_weights, scale), 9),
                    BackEnd::Flash => (transmute::<*const (), FlashForward>(address)(q, k, v, dropout, is_causal, wants_weights, scale), 9),
                    BackEnd::Efficient => (transmute::<*const (), EfficientForward>(address)(
                        q, k, v, &bias, wants_lse, dropout, is_causal, scale), 4),
                };
                found
            };
            let value = |(index, word): (usize, &MaybeUninit<usize>)| match index {
                4 | 5 => Value::Length(word.assume_init() as i64),
                _ => Value::Tensor(self.adopt(*word)),
            };
            Some(tuple.0[..count].iter().rev().enumerate().map(value).collect())
        }
    }

    /// Computes a problem as a program would. `None` if PyTorch refuses the memory.
    ///
    /// # Safety
    /// The memory must be the operands of this problem, which the back end [accepts](BackEnd::accepts).
    pub unsafe fn attend(&'static self, back_end: BackEnd, problem: &Attention, memory: Memory) -> Option<()> {
        let Attention { batch, heads, queries, keys, .. } = *problem;
        let signed = |list: &[usize]| Vec::from_iter(list.iter().map(|&it| it as i64));
        let view = |array: Array, address: usize, sizes: &[usize], strides: &[usize]| {
            self.view(address, [&signed(sizes), &signed(strides)], problem.dtype_of(array).into(), memory.place)
        };
        let address = |array| problem.arrays().position(|it| it == array).map(|index| memory.operands[index]);
        let rank = |array| if array == Array::Lse && back_end != BackEnd::Cudnn { 3 } else { 4 };
        let tensor = |array| {
            let Strided { sizes, strides } = problem.strided(array);
            view(array, address(array)?, &sizes[..rank(array)], &strides[..rank(array)])
        };
        // The efficient back end needs padded rows, which a program has before the call. So they are copied only to be checked.
        let padded = |array: Array, sizes: [usize; 4], multiple: usize| {
            let (own, last) = (problem.strided(array).sizes, rank(array) - 1);
            let pitch = own[last].next_multiple_of(multiple);
            let strides = if last == 3 {
                [own[1] * own[2] * pitch, own[2] * pitch, pitch, 1]
            } else {
                [own[1] * pitch, pitch, 1, 1]
            };
            let room = self.empty(&signed(&[own[0] * strides[0]]), &[1], problem.dtype_of(array).into(), memory.place);
            if memory.wants_result {
                room.clear();
                view(array, room.address(), &own[..=last], &strides[..=last])?.copy_from(&tensor(array)?);
            }
            let strides =
                [0, 1, 2, 3].map(|axis| if axis < last && own[axis] < sizes[axis] { 0 } else { strides[axis] });
            Some((view(array, room.address(), &sizes[..=last], &strides[..=last])?, Some(room)))
        };
        let is_efficient = back_end == BackEnd::Efficient;
        let (bias, _bias_room) = match problem.bias {
            None => (None, None),
            Some(_) if is_efficient => {
                padded(Array::Bias, [batch, heads, queries, keys], 16).map(|(bias, room)| (Some(bias), room))?
            }
            Some(_) => {
                let Strided { sizes, strides } = problem.strided(Array::Bias);
                let strides = [strides[0], strides[1], if sizes[2] < queries { 0 } else { strides[2] }, 1];
                (Some(view(Array::Bias, address(Array::Bias)?, &[sizes[0], sizes[1], queries, keys], &strides)?), None)
            }
        };
        let (lse, _lse_room) = match is_efficient && problem.is_backward {
            true => padded(Array::Lse, [batch, heads, queries.next_multiple_of(32), 1], 32)?,
            false => (tensor(Array::Lse)?, None),
        };
        let saved = || {
            Some(Saved {
                outputs: [tensor(Array::Out)?, lse, tensor(Array::DOut)?],
                seeds: [(); 2].map(|()| self.empty(&[2], &[1], Type::I64, memory.place)),
                starts: [(); 2].map(|()| self.undefined()),
                lengths: [queries as i64, keys as i64],
                wanted: [true, true, true, false],
            })
        };
        let call = Heads {
            inputs: [tensor(Array::Q)?, tensor(Array::K)?, tensor(Array::V)?],
            bias,
            dropout: 0.0,
            is_causal: problem.is_causal,
            scale: Some(problem.trial_scale()),
            // Without gradients, a program needs no log-sum-exp.
            extras: [memory.wants_result, false],
            saved: if problem.is_backward { Some(saved()?) } else { None },
        };
        let results = problem.arrays().filter(|&array| problem.writes(array)).zip(self.attention(back_end, &call)?);
        for (array, result) in results.filter(|_| memory.wants_result) {
            let (Value::Tensor(result), to) = (result, tensor(array)?) else { return None };
            to.copy_from(&self.view(
                result.address(),
                [to.sizes(), result.strides()],
                result.element_type(),
                memory.place,
            )?);
        }
        Some(())
    }
}
