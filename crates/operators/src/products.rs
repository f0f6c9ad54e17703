//! PyTorch's quantised and grouped products on a GPU, and `_int_mm` on the CPU too.

use std::slice;
use std::sync::LazyLock;

use kernsmith_aten::{Int8Product, Products, Tensor, Type, View};
use kernsmith_core::problem::grouped::{Form, Spread};
use kernsmith_core::problem::quantized::{Factors, Fp8, Scaling};
use kernsmith_core::problem::{Grouped, Quantized};
use kernsmith_core::{DType, DeviceKind, FULL_ALIGN, Problem};

use kernsmith_dropin::system::Function;

use crate::serve::{Call, Operand, Unsupported, Work, serve};
use crate::signature::{Signature, alignment};
use crate::{Operator, torch};

/// PyTorch's own kernels.
pub static THEIRS: LazyLock<Option<Products>> = LazyLock::new(|| torch().aten.products());
/// On the CPU and on a GPU.
static THEIR_INT8: LazyLock<[Option<Int8Product>; 2]> =
    LazyLock::new(|| [false, true].map(|is_cuda| torch().aten.int8_product(is_cuda)));

/// While it lives, the drop-in cuBLAS passes on this thread's 8-bit calls unseen, so that none is counted twice.
struct Inside(extern "C" fn(bool));

impl Inside {
    fn enter() -> Option<Self> {
        static TELL: LazyLock<Option<extern "C" fn(bool)>> = LazyLock::new(|| {
            let function = Function::global("kernsmith_cublas_in_operator")?;
            // SAFETY: this is the function's signature.
            Some(unsafe { function.cast() })
        });
        TELL.inspect(|tell| tell(true)).map(Self)
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        self.0(false);
    }
}

macro_rules! operator {
    ($name:literal, $kind:literal, $problem:pat) => {
        Operator {
            name: $name,
            kernel: kernel::<$kind>,
            makes: |problem| matches!(problem, $problem),
            is_there: |kind| kind == DeviceKind::Cuda && THEIRS.is_some(),
        }
    };
}

pub const SCALED: Operator =
    operator!(c"_scaled_mm", 0, Problem::Quantized(Quantized { factors: Factors::Fp8 { .. }, .. }));
pub const INT8: Operator = Operator {
    is_there: |kind| THEIR_INT8[usize::from(kind == DeviceKind::Cuda)].is_some(),
    ..operator!(c"_int_mm", 1, Problem::Quantized(Quantized { factors: Factors::Int8, .. }))
};
/// Compiled code calls this and the next.
pub const SCALED_INTO: Operator = Operator { name: c"_scaled_mm.out", ..SCALED };
pub const INT8_INTO: Operator = Operator { name: c"_int_mm.out", ..INT8 };
pub const INT8_WEIGHTS: Operator =
    operator!(c"_weight_int8pack_mm", 2, Problem::Quantized(Quantized { factors: Factors::Int8Weights, .. }));
pub const INT4_WEIGHTS: Operator =
    operator!(c"_weight_int4pack_mm", 3, Problem::Quantized(Quantized { factors: Factors::Int4Weights { .. }, .. }));
pub const GROUPED: Operator = operator!(c"_grouped_mm", 4, Problem::Grouped(_));

/// An operator, with its arguments that are not tensors.
#[derive(Clone, Copy)]
enum Kind {
    Scaled { out: Option<Type>, is_fast: bool },
    Int8,
    Int8Weights,
    Int4Weights { group: i64 },
    Grouped { out: Option<Type> },
}

struct Product {
    kind: Kind,
    /// A and B, and then the other operands in the problem's order. A call with the last is no problem of ours.
    tensors: [Option<Tensor>; 6],
    /// The tensor that was given for the result, and its sizes before PyTorch could change them.
    output: Option<(Tensor, Vec<i64>)>,
}

unsafe extern "C-unwind" fn kernel<const KIND: usize>(stack: *mut u64, arguments: u64, _: u64) {
    let (aten, mut signature) = (torch().aten, Signature::new());
    // SAFETY: the dispatcher passes the arguments of the operator's schema, and takes its result from the first place.
    unsafe {
        let stack = slice::from_raw_parts_mut(stack, arguments as usize);
        let tensor = |index: usize| Some(aten.take_tensor(stack[index]));
        let optional = |index: usize| aten.take_optional_tensor(stack[index]);
        let out = |index: usize| aten.take_optional(stack[index]).map(|code| Type(code as i32));
        let (kind, [first, second, third, last]) = match KIND {
            0 => (
                Kind::Scaled { out: out(6), is_fast: stack[7] as u8 != 0 },
                [tensor(3), tensor(2), optional(4), optional(5)],
            ),
            1 => (Kind::Int8, [None, None, None, None]),
            2 => (Kind::Int8Weights, [tensor(2), None, None, None]),
            3 => (Kind::Int4Weights { group: stack[2] as i64 }, [tensor(3), None, None, None]),
            _ => (Kind::Grouped { out: out(4) }, [optional(2), None, None, optional(3)]),
        };
        let output = matches!((KIND, arguments), (0, 9) | (1, 3)).then(|| tensor(stack.len() - 1)).flatten();
        signature.push_tensor(output.as_ref());
        let output = output.map(|output| (output.clone(), output.sizes().to_vec()));
        let call = Product { kind, tensors: [tensor(0), tensor(1), first, second, third, last], output };
        let code = |out: Option<Type>| out.map_or(-1, |out| out.0.into());
        signature.push(match kind {
            Kind::Scaled { out, is_fast } => 2 * code(out) + i64::from(is_fast),
            Kind::Int8 | Kind::Int8Weights => 0,
            Kind::Int4Weights { group } => group,
            Kind::Grouped { out } => code(out),
        });
        call.tensors.iter().for_each(|tensor| signature.push_tensor(tensor.as_ref()));
        let [result] = serve(&call, signature);
        stack[0] = result.into_word();
    }
}

impl Product {
    /// The problems that a call which PyTorch has accepted may be.
    fn readings(&self, result: &Tensor) -> Option<Vec<Problem>> {
        let (a, b) = (self.tensor(0), self.tensor(1));
        let (&[m, k], n) = (a.sizes(), *result.sizes().last()?) else { return None };
        let ([m, n, k], dtype) = ([m, n, k].map(|size| size as usize), result.dtype().unwrap_or(DType::Bf16));
        let factors = match self.kind {
            Kind::Scaled { is_fast, .. } => {
                let types = [a, b].map(|it| if it.element_type() == Type::E4M3 { Fp8::E4M3 } else { Fp8::E5M2 });
                let with = |scaling| Factors::Fp8 { types, scaling, is_fast, has_bias: self.tensors[4].is_some() };
                [Scaling::Tensor, Scaling::Row, Scaling::Block].map(with).into()
            }
            Kind::Int8 => vec![Factors::Int8],
            Kind::Int8Weights => vec![Factors::Int8Weights],
            Kind::Int4Weights { group } => {
                vec![Factors::Int4Weights { group: group as usize, inner_tiles: 2 * *b.sizes().last()? as usize }]
            }
            Kind::Grouped { .. } => {
                let experts = *self.tensors[2].as_ref()?.sizes().first()? as usize;
                let with = |form| Grouped { sizes: [m, n, k], experts, form, dtype, spread: Spread::ASSUMED };
                let forms: &[_] = if b.sizes().len() == 2 { &[Form::Tn] } else { &[Form::Nt, Form::Nn] };
                return Some(
                    forms
                        .iter()
                        .map(|&form| with(form))
                        .filter(|it| it.validate().is_ok())
                        .map(Problem::Grouped)
                        .collect(),
                );
            }
        };
        let products = factors.into_iter().map(|factors| Quantized { m, n, k, factors, dtype });
        Some(products.filter(|product| product.validate().is_ok()).map(Problem::Quantized).collect())
    }
}

impl Call<1> for Product {
    fn name(&self) -> &'static str {
        match self.kind {
            Kind::Scaled { .. } => "aten::_scaled_mm",
            Kind::Int8 => "aten::_int_mm",
            Kind::Int8Weights => "aten::_weight_int8pack_mm",
            Kind::Int4Weights { .. } => "aten::_weight_int4pack_mm",
            Kind::Grouped { .. } => "aten::_grouped_mm",
        }
    }

    fn tensor(&self, index: usize) -> &Tensor {
        self.tensors[index].as_ref().expect("the operator's schema, or its problem, has this tensor")
    }

    fn output(&self) -> Option<&Tensor> {
        self.output.as_ref().map(|(output, _)| output)
    }

    fn wanted(&self) -> [bool; 1] {
        [true]
    }

    fn forward(&self, _: [bool; 1]) -> [Tensor; 1] {
        const TAKEN_OVER: &str = "no operator is taken over without PyTorch's own";
        let (theirs, own, _inside) = (|| THEIRS.expect(TAKEN_OVER), |index| self.tensor(index), Inside::enter());
        let others = |indices: [usize; 2]| indices.map(|index| self.tensors[index].as_ref());
        [match self.kind {
            Kind::Scaled { out, is_fast } => {
                let [bias, of_result] = others([4, 5]);
                theirs().scaled([0, 1, 3, 2].map(own), [bias, of_result, self.output()], out, is_fast)
            }
            Kind::Int8 => {
                let is_cuda = self.tensors.iter().flatten().chain(self.output()).any(|it| it.place().is_cuda());
                THEIR_INT8[usize::from(is_cuda)].expect(TAKEN_OVER).call(own(0), own(1), self.output())
            }
            Kind::Int8Weights => theirs().int8_weights([0, 1, 2].map(own)),
            Kind::Int4Weights { group } => theirs().int4_weights([0, 1, 2].map(own), group),
            Kind::Grouped { out } => theirs().grouped([0, 1].map(own), others([2, 5]), out),
        }]
    }

    fn read(&self, _: usize, result: &Tensor) -> Option<Result<Work, Unsupported>> {
        let mut tensors: Vec<_> = self.tensors.iter().flatten().collect();
        tensors.insert(2, result);
        let is_usual = self.tensors[5].is_none()
            && self.output.as_ref().is_none_or(|(_, sizes)| sizes == result.sizes())
            && tensors.iter().all(|it| it.place() == result.place() && alignment(it) == FULL_ALIGN);
        let fits = |problem: &Problem| {
            let views = View::of_operands(problem);
            is_usual && views.len() == tensors.len() && views.iter().zip(&tensors).all(|(view, tensor)| view.is(tensor))
        };
        let mut operands: Vec<_> = (0..tensors.len() - 1).map(Operand::Tensor).collect();
        operands.insert(2, Operand::Result);
        let problem = self.readings(result).into_iter().flatten().find(fits);
        Some(problem.map(|problem| Work { problem, operands }).ok_or("these types, scales or strides"))
    }
}
