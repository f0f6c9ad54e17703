//! The operators behind `scaled_dot_product_attention` on a GPU: both passes of its three fused back ends. By then a
//! boolean mask has become a bias. Either pass may be ours while the other is PyTorch's.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;
use std::sync::OnceLock;

use kernsmith_aten::{Aten, BackEnd, Heads, Place, Saved, Tensor, Type, Value};
use kernsmith_core::problem::attention::{Array, Attention, Strided};
use kernsmith_core::{DType, DeviceKind, FULL_ALIGN, Problem};
use kernsmith_dispatch::{Cache, Reason};
use kernsmith_dropin::tally::Counter;
use kernsmith_gpu::Placement;

use crate::serve::{MOST_OPERANDS, Unsupported, caller, count};
use crate::signature::{Signature, alignment};
use crate::{Operator, cuda, torch};

pub const fn operator<const BACK_END: usize, const IS_BACKWARD: bool>() -> Operator {
    Operator {
        name: BackEnd::ALL[BACK_END].operator(IS_BACKWARD),
        kernel: kernel::<BACK_END, IS_BACKWARD>,
        makes: |problem| matches!(problem, Problem::Attention(attention) if attention.is_backward == IS_BACKWARD),
        is_there: |kind| kind == DeviceKind::Cuda && torch().aten.has_attention(BackEnd::ALL[BACK_END], IS_BACKWARD),
    }
}

unsafe extern "C-unwind" fn kernel<const BACK_END: usize, const IS_BACKWARD: bool>(
    stack: *mut u64,
    arguments: u64,
    results: u64,
) {
    let (aten, back_end) = (torch().aten, BackEnd::ALL[BACK_END]);
    // SAFETY: the dispatcher passes the arguments of the operator's schema, and takes its results from the first places.
    unsafe {
        let stack = slice::from_raw_parts_mut(stack, arguments.max(results) as usize);
        let heads =
            if IS_BACKWARD { take_backward(aten, back_end, stack) } else { take_forward(aten, back_end, stack) };
        for (place, result) in stack.iter_mut().zip(serve(&Call { back_end, heads })) {
            *place = match result {
                Value::Tensor(tensor) => tensor.into_word(),
                Value::Length(length) => length as u64,
            };
        }
    }
}

/// # Safety
/// The stack must be that of the back end's forward operator, and is not used again.
unsafe fn take_forward(aten: &'static Aten, back_end: BackEnd, stack: &[u64]) -> Heads {
    let (has_bias, has_weights) = (back_end != BackEnd::Flash, back_end != BackEnd::Efficient);
    let settings = &stack[if has_bias { 5 } else { 3 }..];
    // SAFETY: the caller's contract.
    unsafe {
        Heads {
            inputs: [0, 1, 2].map(|index| aten.take_tensor(stack[index])),
            bias: has_bias.then(|| aten.take_optional_tensor(stack[3])).flatten(),
            dropout: f64::from_bits(settings[0]),
            is_causal: settings[1] as u8 != 0,
            scale: aten.take_optional(settings[2 + usize::from(has_weights)]).map(f64::from_bits),
            extras: [!has_bias || stack[4] as u8 != 0, has_weights && settings[2] as u8 != 0],
            saved: None,
        }
    }
}

/// # Safety
/// The same for its backward operator.
unsafe fn take_backward(aten: &'static Aten, back_end: BackEnd, stack: &[u64]) -> Heads {
    // Where each argument is, or the first of a pair. The sequences' lengths follow their starts.
    let (bias, starts, [out, seeds, dropout, is_causal, scale]) = match back_end {
        BackEnd::Cudnn => (Some(8), Some(9), [4, 6, 13, 14, 15]),
        BackEnd::Flash => (None, Some(6), [4, 12, 10, 11, 14]),
        BackEnd::Efficient => (Some(4), None, [5, 7, 9, 11, 12]),
    };
    // SAFETY: the caller's contract.
    unsafe {
        let (tensor, mut wanted, mut index) =
            (|index: usize| aten.take_tensor(stack[index]), [true, true, true, false], 0);
        if back_end == BackEnd::Efficient {
            aten.take_list(stack[10], |flag| {
                wanted[index % 4] = flag as u8 != 0;
                index += 1;
            });
        }
        Heads {
            inputs: [1, 2, 3].map(tensor),
            bias: bias.map(tensor).filter(Tensor::is_defined),
            dropout: f64::from_bits(stack[dropout]),
            is_causal: stack[is_causal] as u8 != 0,
            scale: aten.take_optional(stack[scale]).map(f64::from_bits),
            extras: [false; 2],
            saved: Some(Saved {
                outputs: [out, out + 1, 0].map(tensor),
                seeds: [seeds, seeds + 1].map(tensor),
                starts: [0, 1].map(|index| starts.map_or_else(|| aten.undefined(), |first| tensor(first + index))),
                lengths: [2, 3].map(|index| starts.map_or(0, |first| stack[first + index] as i64)),
                wanted,
            }),
        }
    }
}

struct Call {
    back_end: BackEnd,
    heads: Heads,
}

/// What one of PyTorch's results is like. Only ours are filled: the others are for dropout and packed sequences.
enum Shape {
    Tensor { sizes: Vec<i64>, strides: Vec<i64>, of: Type, place: Place },
    Undefined,
    Length,
}

struct Service {
    kernel: cuda::Kernel,
    /// The canonical problem that the kernel was tuned for.
    planned: Attention,
    results: Vec<Shape>,
    /// Counts the calls on which the kernel could not run after all.
    failed: OnceLock<Counter>,
}

/// What is done about the calls of one signature.
type Decision = (Option<Box<Service>>, Counter);

fn serve(call: &Call) -> Vec<Value> {
    static DECISIONS: Cache<Signature, OnceLock<Option<Decision>>> = Cache::new();
    let place = call.heads.inputs[0].place();
    let _current = cuda::Guard::new(place);
    let problem = call.problem();
    DECISIONS.with(&call.signature(&problem), OnceLock::new, |decided| {
        let mut first = None;
        let decision = decided.get().unwrap_or_else(|| {
            let theirs = first.insert(call.forward());
            let decision = catch_unwind(AssertUnwindSafe(|| call.decide(problem, theirs))).ok();
            decided.get_or_init(|| decision)
        });
        let (Some((Some(service), counter)), Ok(problem)) = (decision, problem) else {
            decision.iter().for_each(|(_, counter)| counter.add());
            return first.unwrap_or_else(|| call.forward());
        };
        // Our bits replace PyTorch's in the first call too, so that equal calls give equal results.
        let results = first.unwrap_or_else(|| service.allocate(&problem));
        if let Err(reason) = service.run(call, &problem, &results) {
            service.failed.get_or_init(|| count(place, 0, &Problem::Attention(service.planned), Err(reason))).add();
            return call.forward();
        }
        counter.add();
        results
    })
}

impl Call {
    fn forward(&self) -> Vec<Value> {
        torch().aten.attention(self.back_end, &self.heads).expect("no operator is taken over without it")
    }

    fn scale(&self, problem: &Attention) -> f64 {
        self.heads.scale.unwrap_or_else(|| 1.0 / (problem.width as f64).sqrt())
    }

    /// The tensor of one of the problem's arrays, among the arguments and the results.
    fn tensor<'a>(&'a self, array: Array, results: &'a [Value]) -> Option<&'a Tensor> {
        let result = |index: usize| match results.get(index) {
            Some(Value::Tensor(tensor)) if tensor.is_defined() => Some(tensor),
            _ => None,
        };
        match (array, &self.heads.saved) {
            (Array::Q | Array::K | Array::V, _) => Some(&self.heads.inputs[array as usize]),
            (Array::Bias, _) => self.heads.bias.as_ref(),
            (Array::Out | Array::Lse | Array::DOut, Some(saved)) => {
                Some(&saved.outputs[array as usize - Array::Out as usize]).filter(|it| it.is_defined())
            }
            (Array::Out, None) => result(0),
            (Array::Lse, None) => result(1).filter(|_| self.heads.extras[0]),
            (Array::DOut, None) => None,
            (Array::DQ | Array::DK | Array::DV, _) => result(array as usize - Array::DQ as usize),
        }
    }

    /// How a tensor lies, if a kernel can reach it.
    fn strided(&self, tensor: &Tensor, of: Type) -> Option<Strided> {
        let is_alike = tensor.element_type() == of && tensor.place() == self.heads.inputs[0].place();
        tensor.strided().filter(|_| is_alike)
    }

    /// The same for all but a bias, which may start anywhere.
    fn aligned(&self, tensor: &Tensor, of: Type) -> Option<Strided> {
        self.strided(tensor, of).filter(|_| alignment(tensor) == FULL_ALIGN)
    }

    /// Whether the outputs, and the gradients among the results, are as the kernels need them.
    fn fits(&self, problem: &Attention, results: &[Value]) -> bool {
        let fits = |array: Array| {
            let (tensor, sizes) = (self.tensor(array, results), problem.strided(array).sizes);
            match tensor.and_then(|tensor| self.aligned(tensor, problem.dtype_of(array).into())) {
                None => {
                    tensor.is_none()
                        && problem.writes(array)
                        && (results.is_empty() || (array == Array::Lse && !self.heads.extras[0]))
                }
                // The efficient back end pads each head's.
                Some(found @ Strided { sizes: [batch, heads, pitch, 1], .. }) if array == Array::Lse => {
                    let dense = Strided { strides: [heads * pitch, pitch, 1, 1], ..found };
                    [batch, heads] == sizes[..2] && pitch >= sizes[2] && found.broadcast() == dense.broadcast()
                }
                Some(found) => found.sizes == sizes && found.has_aligned_rows(),
            }
        };
        problem.arrays().skip(3).filter(|&array| array != Array::Bias).all(fits)
    }

    /// Reads the call. This is done every time, since a cache's length and strides are not in the signature.
    fn problem(&self) -> Result<Attention, Unsupported> {
        let Heads { inputs, bias, dropout, is_causal, extras, saved, .. } = &self.heads;
        if *dropout != 0.0 || extras[1] {
            return Err("dropout");
        }
        let dtype = inputs[0].dtype().unwrap_or(DType::F32);
        let unusual = "these types, dimensions or addresses";
        let whole =
            |tensor: &Tensor| self.aligned(tensor, dtype.into()).filter(|_| tensor.sizes().len() == 4).ok_or(unusual);
        // The back ends differ in how they broadcast a bias of three dimensions.
        let of_bias =
            |bias: &Tensor| self.strided(bias, dtype.into()).filter(|_| bias.sizes().len() != 3).ok_or(unusual);
        let arrays = [whole(&inputs[0])?, whole(&inputs[1])?, whole(&inputs[2])?];
        let plain = Attention::of_arrays(arrays, bias.as_ref().map(of_bias).transpose()?, dtype)?;
        let problem = Attention { is_causal: *is_causal, is_backward: saved.is_some(), ..plain };
        let is_packed = |saved: &Saved| saved.starts.iter().any(|it| it.is_defined() && !it.sizes().contains(&0));
        match () {
            () if !problem.is_within_reach() => Err("a long sequence, or this width"),
            () if !(1e-20..1e20).contains(&self.scale(&problem)) => Err("this scale"),
            () if *is_causal && self.back_end == BackEnd::Flash && problem.queries != problem.keys => {
                Err("a causal mask that ends at the last key")
            }
            () if saved.as_ref().is_some_and(|saved| saved.wanted[3]) => Err("the gradient of a bias"),
            () if saved.as_ref().is_some_and(is_packed) || !self.fits(&problem, &[]) => Err("these strides"),
            () => Ok(problem),
        }
    }

    /// All that decides the kernel, the results' shapes, and whether PyTorch accepts the call.
    fn signature(&self, problem: &Result<Attention, Unsupported>) -> Signature {
        let (Heads { inputs: [q, k, v], bias, extras, saved, .. }, mut signature) = (&self.heads, Signature::new());
        signature.push(self.back_end.operator(saved.is_some()).as_ptr().addr() as i64);
        signature.push(q.place().code());
        let problem = match problem {
            Ok(problem) => problem.rounded(),
            Err(why) => {
                signature.push(why.as_ptr().addr() as i64);
                return signature;
            }
        };
        signature.push_tensor(Some(q));
        let flags = [problem.is_causal, problem.is_interleaved, extras[0]]
            .into_iter()
            .chain(problem.bias.into_iter().flatten());
        signature.push(flags.fold(1, |word, flag| word << 1 | i64::from(flag)));
        [problem.kv_heads, problem.keys].into_iter().for_each(|size| signature.push(size as i64));
        if let Some(bias) = bias {
            bias.sizes().iter().rev().skip(1).for_each(|&size| signature.push(size));
            signature
                .push((alignment(bias) == FULL_ALIGN && bias.strided().is_some_and(|it| it.has_aligned_rows())).into());
        }
        if let Some(saved) = saved {
            [k, v].into_iter().chain(&saved.outputs).for_each(|tensor| signature.push_tensor(Some(tensor)));
            saved.wanted.into_iter().for_each(|flag| signature.push(flag.into()));
        }
        signature
    }

    fn decide(&self, problem: Result<Attention, Unsupported>, theirs: &[Value]) -> Decision {
        let place = self.heads.inputs[0].place();
        let checked = |problem: Attention| match cuda::why_no_kernels(&Problem::Attention(problem.rounded()), place) {
            None if !self.fits(&problem, theirs) => Err("these results"),
            why => why.map_or(Ok(problem), Err),
        };
        let problem = match problem.and_then(checked) {
            Ok(problem) => problem,
            Err(why) => {
                let name = format!("aten::{}", self.back_end.operator(self.heads.saved.is_some()).to_string_lossy());
                return (None, caller(place, 0).unsupported(&name, why));
            }
        };
        // The nearest length that was tuned decides, also if the vendor won there.
        let choose = |planned| (planned, cuda::Kernel::choose(&Problem::Attention(planned), place, &torch().hosts[1]));
        let nearest = problem.stand_ins().map(choose).find(|(_, choice)| !matches!(choice, Err(Reason::Untuned)));
        let (planned, choice) = nearest.unwrap_or((problem.rounded(), Err(Reason::Untuned)));
        let fate = choice.as_ref().map(|(_, origin)| *origin).map_err(|reason| *reason);
        let shape = |result: &Value| match result {
            Value::Tensor(it) if it.is_defined() => Shape::Tensor {
                sizes: it.sizes().into(),
                strides: it.strides().into(),
                of: it.element_type(),
                place: it.place(),
            },
            Value::Tensor(_) => Shape::Undefined,
            Value::Length(_) => Shape::Length,
        };
        let service = |(kernel, _)| {
            Box::new(Service { kernel, planned, results: theirs.iter().map(shape).collect(), failed: OnceLock::new() })
        };
        (choice.ok().map(service), count(place, 0, &Problem::Attention(problem.rounded()), fate))
    }
}

impl Service {
    fn allocate(&self, problem: &Attention) -> Vec<Value> {
        let (aten, mut lengths) = (torch().aten, [problem.queries, problem.keys].into_iter());
        let value = |shape: &Shape| match shape {
            Shape::Tensor { sizes, strides, of, place } => Value::Tensor(aten.empty(sizes, strides, *of, *place)),
            Shape::Undefined => Value::Tensor(aten.undefined()),
            Shape::Length => Value::Length(lengths.next().unwrap_or(0) as i64),
        };
        self.results.iter().map(value).collect()
    }

    fn run(&self, call: &Call, problem: &Attention, results: &[Value]) -> Result<(), Reason> {
        let mut addresses = [0; MOST_OPERANDS];
        let mut placement = Placement::new(&self.planned, problem.keys, call.scale(problem), call.back_end.empty_lse());
        for (address, array) in addresses.iter_mut().zip(problem.arrays()) {
            let Some(tensor) = call.tensor(array, results) else { continue };
            if tensor.is_freed() {
                return Err(Reason::Failed);
            }
            *address = tensor.address() as u64;
            placement.set(array, tensor.strided().ok_or(Reason::Failed)?);
        }
        // SAFETY: the call was read as this problem just now, and the placement has its length and its strides.
        unsafe { self.kernel.run(&addresses, placement.scalars()) }
    }
}
