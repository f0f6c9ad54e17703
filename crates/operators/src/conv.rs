//! `aten::convolution` and `aten::convolution_backward`, which every convolution of PyTorch's goes through.

use std::ops::Range;
use std::slice;
use std::sync::LazyLock;

use kernsmith_aten::{Tensor, Window, dense_strides};
use kernsmith_core::problem::conv::{Axis, Pass};
use kernsmith_core::{Conv, DType, DeviceKind, Epilogue, FULL_ALIGN, Math, Problem};

use crate::serve::{Call, Operand, Unsupported, Work, serve};
use crate::signature::{Signature, alignment};
use crate::{Operator, torch};

pub const FORWARD: Operator = Operator {
    name: c"convolution",
    kernel: forward,
    makes: |problem| matches!(problem, Problem::Conv(conv) if conv.pass != Pass::Weight),
    is_there: |_| true,
};

/// The input's gradient in a transposed convolution is a forward pass. It is served only beside a gradient that won.
pub const BACKWARD: Operator = Operator {
    name: c"convolution_backward",
    kernel: backward,
    makes: |problem| matches!(problem, Problem::Conv(conv) if conv.pass != Pass::Forward),
    is_there: |kind| kind == DeviceKind::Cuda,
};

/// The arguments that both operators share, with their lists in a signature.
struct Settings {
    lists: [Range<usize>; 4],
    transposed: bool,
    groups: i64,
    allows_tf32: bool,
}

impl Settings {
    /// Takes the stride, the padding, the dilation, whether it is transposed, the output's padding and the groups.
    unsafe fn take(stack: &[u64], first: &Tensor, signature: &mut Signature) -> Self {
        static FORBIDS_TF32: LazyLock<bool> =
            LazyLock::new(|| std::env::var_os("NVIDIA_TF32_OVERRIDE").is_some_and(|it| it == "0"));
        let aten = torch().aten;
        // SAFETY: the caller's stack has these types.
        let lists = [0, 1, 2, 4].map(|index| unsafe { signature.take_list(aten, stack[index]) });
        let allows_tf32 =
            first.dtype() == Some(DType::F32) && first.place().is_cuda() && aten.allows_tf32() && !*FORBIDS_TF32;
        let settings = Self { lists, transposed: stack[3] as u8 != 0, groups: stack[5] as i64, allows_tf32 };
        [settings.transposed.into(), settings.groups, allows_tf32.into()]
            .into_iter()
            .for_each(|word| signature.push(word));
        settings
    }

    fn window<'a>(&self, signature: &'a Signature) -> Window<'a> {
        let [stride, padding, dilation, output_padding] = self.lists.clone().map(|range| &signature.all()[range]);
        Window { stride, padding, dilation, transposed: self.transposed, output_padding, groups: self.groups }
    }
}

unsafe extern "C-unwind" fn forward(stack: *mut u64, arguments: u64, _: u64) {
    let (aten, mut signature) = (torch().aten, Signature::new());
    // SAFETY: the dispatcher passes the arguments of the operator's schema, and takes its result from the first place.
    unsafe {
        let stack = slice::from_raw_parts_mut(stack, arguments as usize);
        let [input, weight] = [0, 1].map(|index| aten.take_tensor(stack[index]));
        let bias = aten.take_optional_tensor(stack[2]);
        let settings = Settings::take(&stack[3..], &input, &mut signature);
        let lists = signature.clone();
        [Some(&input), Some(&weight), bias.as_ref()].into_iter().for_each(|tensor| signature.push_tensor(tensor));
        let call = Forward { input, weight, bias, window: settings.window(&lists), allows_tf32: settings.allows_tf32 };
        let [result] = serve(&call, signature);
        stack[0] = result.into_word();
    }
}

unsafe extern "C-unwind" fn backward(stack: *mut u64, arguments: u64, _: u64) {
    let (aten, mut signature) = (torch().aten, Signature::new());
    // SAFETY: the dispatcher passes the arguments of the operator's schema, and takes its results from the first places.
    unsafe {
        let stack = slice::from_raw_parts_mut(stack, arguments as usize);
        let tensors = [0, 1, 2].map(|index| aten.take_tensor(stack[index]));
        let bias_sizes = aten.take_optional(stack[3]).map(|list| signature.take_list(aten, list));
        let settings = Settings::take(&stack[4..], &tensors[0], &mut signature);
        let (mut wanted, mut index) = ([false; 3], 0);
        aten.take_list(stack[10], |flag| {
            wanted[index % 3] = flag as u8 != 0;
            index += 1;
        });
        let lists = signature.clone();
        wanted.into_iter().for_each(|flag| signature.push(flag.into()));
        tensors.iter().for_each(|tensor| signature.push_tensor(Some(tensor)));
        let (bias_sizes, window) = (bias_sizes.map(|range| &lists.all()[range]), settings.window(&lists));
        let results =
            serve(&Backward { tensors, bias_sizes, window, wanted, allows_tf32: settings.allows_tf32 }, signature);
        stack.iter_mut().zip(results).for_each(|(place, result)| *place = result.into_word());
    }
}

struct Forward<'a> {
    input: Tensor,
    weight: Tensor,
    bias: Option<Tensor>,
    window: Window<'a>,
    allows_tf32: bool,
}

impl Call<1> for Forward<'_> {
    fn name(&self) -> &'static str {
        "aten::convolution"
    }

    fn is_usual(&self) -> bool {
        torch().aten.uses_usual_library(self.tensor(0).place().is_cuda())
    }

    fn tensor(&self, index: usize) -> &Tensor {
        [&self.input, &self.weight, self.bias.as_ref().unwrap_or(&self.input)][index]
    }

    fn wanted(&self) -> [bool; 1] {
        [true]
    }

    fn forward(&self, _: [bool; 1]) -> [Tensor; 1] {
        [torch().aten.convolution(&self.input, &self.weight, self.bias.as_ref(), self.window)]
    }

    fn read(&self, _: usize, result: &Tensor) -> Option<Result<Work, Unsupported>> {
        let pass = if self.window.transposed { Pass::Data } else { Pass::Forward };
        let inputs = [0, 1, 2].map(|index| (index, self.tensor(index)));
        Some(work(pass, &inputs[..2 + usize::from(self.bias.is_some())], result, self.window, self.allows_tf32))
    }
}

struct Backward<'a> {
    /// The output's gradient, the input and the weight.
    tensors: [Tensor; 3],
    bias_sizes: Option<&'a [i64]>,
    window: Window<'a>,
    wanted: [bool; 3],
    allows_tf32: bool,
}

impl Call<3> for Backward<'_> {
    fn name(&self) -> &'static str {
        "aten::convolution_backward"
    }

    fn is_usual(&self) -> bool {
        torch().aten.uses_usual_library(self.tensor(0).place().is_cuda())
    }

    fn tensor(&self, index: usize) -> &Tensor {
        &self.tensors[index]
    }

    fn wanted(&self) -> [bool; 3] {
        self.wanted
    }

    fn forward(&self, wanted: [bool; 3]) -> [Tensor; 3] {
        torch().aten.convolution_backward(self.tensors.each_ref(), self.bias_sizes, self.window, wanted)
    }

    fn read(&self, index: usize, result: &Tensor) -> Option<Result<Work, Unsupported>> {
        // In a transposed convolution the input and the output have changed places.
        let (pass, inputs) = match (index, self.window.transposed) {
            (0, false) => (Pass::Data, [0, 2]),
            (0, true) => (Pass::Forward, [0, 2]),
            (1, false) => (Pass::Weight, [0, 1]),
            (1, true) => (Pass::Weight, [1, 0]),
            _ => return None,
        };
        let inputs = inputs.map(|index| (index, self.tensor(index)));
        self.wanted[index].then(|| work(pass, &inputs, result, self.window, self.allows_tf32))
    }
}

/// One pass of a call that PyTorch has accepted. The inputs are in the problem's order, with their numbers in the call.
fn work(
    pass: Pass,
    inputs: &[(usize, &Tensor)],
    result: &Tensor,
    window: Window,
    allows_tf32: bool,
) -> Result<Work, Unsupported> {
    let is_alike = |tensor: &Tensor| tensor.dtype() == result.dtype() && tensor.place() == result.place();
    let dtype = result.dtype().filter(|_| inputs.iter().all(|(_, tensor)| is_alike(tensor))).ok_or("this type")?;
    if pass != Pass::Forward && !result.place().is_cuda() {
        return Err("a transposed convolution on the CPU");
    }
    let (first, second) = (inputs[0].1.sizes(), inputs[1].1.sizes());
    let [x, w, y] = match pass {
        Pass::Forward => [first, second, result.sizes()],
        Pass::Data => [result.sizes(), second, first],
        Pass::Weight => [second, result.sizes(), first],
    };
    if !(3..=5).contains(&x.len()) || [w.len(), y.len()] != [x.len(); 2] {
        return Err("this number of dimensions");
    }
    // One number stands for every dimension.
    let along = |list: &[i64], axis: usize| list[axis.min(list.len() - 1)] as usize;
    let axis = |at: usize| Axis {
        size: x[2 + at] as usize,
        window: w[2 + at] as usize,
        stride: along(window.stride, at),
        pad: [along(window.padding, at); 2],
        dilation: along(window.dilation, at),
    };
    let axes: Vec<_> = (0..x.len() - 2).map(axis).collect();

    // The result's strides settle the layout, unless they fit both.
    let is_dense = |tensor: &Tensor, channels_last: bool| {
        let dense = dense_strides(tensor.sizes(), channels_last);
        (0..dense.len()).all(|at| tensor.sizes()[at] == 1 || tensor.strides()[at] == dense[at])
    };
    let layouts = [false, true].into_iter().filter(|&channels_last| is_dense(result, channels_last));
    let copies =
        |channels_last: &bool| inputs.iter().take(2).filter(|(_, tensor)| !is_dense(tensor, *channels_last)).count();
    let channels_last = layouts.min_by_key(copies).ok_or("these strides")?;
    let operand = |&(index, tensor): &(usize, &Tensor)| match is_dense(tensor, channels_last) {
        true => Operand::Tensor(index),
        false => Operand::Copy(index, dense_strides(tensor.sizes(), channels_last)),
    };
    let mut operands: Vec<_> = inputs.iter().map(operand).collect();
    operands.insert(2, Operand::Result);

    let in_place = inputs.iter().filter(|(_, tensor)| is_dense(tensor, channels_last));
    let conv = Conv {
        groups: window.groups as usize,
        pass,
        channels_last,
        // PyTorch's own depthwise kernels keep every bit, whatever is allowed.
        math: if allows_tf32 && (w[1] > 1 || window.groups == 1) { Math::Tf32 } else { Math::Full },
        epilogue: if inputs.len() > 2 { Epilogue::Bias } else { Epilogue::None },
        align: in_place.map(|(_, tensor)| alignment(tensor)).fold(FULL_ALIGN, usize::min),
        ..Conv::new(x[0] as usize, x[1] as usize, w[0] as usize, &axes, dtype)
    };
    conv.validate().map_err(|_| "an empty or enormous tensor")?;
    let is_whole = axes.iter().zip(&y[2..]).all(|(axis, &length)| axis.output() as i64 == length)
        && [y[0], y[1], w[1] * window.groups] == [x[0], w[0], x[1]];
    is_whole.then_some(Work { problem: Problem::Conv(conv), operands }).ok_or("this output padding")
}
