//! PyTorch's convolution, which runs cuDNN, oneDNN or a kernel of its own.

use kernsmith_core::problem::conv::{Axis, Pass};
use kernsmith_core::{Conv, Epilogue, Math};

use crate::functions::{Mask, Optional, Text};
use crate::{Aten, Memory, Tensor, dense_strides};

/// The arguments of `aten::convolution` that are not tensors.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "PyTorch's documentation has them")]
pub struct Window<'a> {
    pub stride: &'a [i64],
    pub padding: &'a [i64],
    pub dilation: &'a [i64],
    pub transposed: bool,
    pub output_padding: &'a [i64],
    pub groups: i64,
}

/// PyTorch pads both ends alike.
pub fn can_convolve(conv: &Conv) -> bool {
    conv.axes.iter().all(|axis| axis.pad[0] == axis.pad[1])
}

impl Aten {
    /// PyTorch's own `aten::convolution`. Its exceptions pass through.
    pub fn convolution(
        &'static self,
        input: &Tensor,
        weight: &Tensor,
        bias: Option<&Tensor>,
        window: Window,
    ) -> Tensor {
        let Window { stride, padding, dilation, transposed, output_padding, groups } = window;
        // SAFETY: the tensors are live, and PyTorch checks the rest.
        unsafe {
            let bias = bias.map_or(Optional(0, false), Tensor::lend);
            let [stride, padding, dilation, extra] = [stride, padding, dilation, output_padding].map(Into::into);
            self.adopt(
                (self.convolution)(
                    input.handle,
                    weight.handle,
                    &bias,
                    stride,
                    padding,
                    dilation,
                    transposed,
                    extra,
                    groups,
                )
                .0[0],
            )
        }
    }

    /// PyTorch's own `aten::convolution_backward` of the gradient, the input and the weight. Its exceptions pass through.
    pub fn convolution_backward(
        &'static self,
        tensors: [&Tensor; 3],
        bias_sizes: Option<&[i64]>,
        window: Window,
        wanted: [bool; 3],
    ) -> [Tensor; 3] {
        let Window { stride, padding, dilation, transposed, output_padding, groups } = window;
        let [stride, padding, dilation, extra] = [stride, padding, dilation, output_padding].map(Into::into);
        let ([dy, x, w], bias) =
            (tensors.map(|it| it.handle), Optional(bias_sizes.unwrap_or(&[]).into(), bias_sizes.is_some()));
        // SAFETY: the tensors are live, and PyTorch checks the rest. libstdc++ lays a tuple out backwards.
        unsafe {
            let tuple = (self.convolution_backward)(
                dy,
                x,
                w,
                bias,
                stride,
                padding,
                dilation,
                transposed,
                extra,
                groups,
                Mask(wanted),
            );
            [2, 1, 0].map(|index| self.adopt(tuple.0[index]))
        }
    }

    /// Computes a problem as a program would, with cuDNN's algorithm chosen by timing. `None` if PyTorch refuses the memory.
    ///
    /// # Safety
    /// The memory must be the operands of this problem, which PyTorch [can compute](can_convolve).
    pub unsafe fn convolve(&'static self, conv: &Conv, memory: Memory) -> Option<()> {
        // PyTorch has channels last only from two dimensions on.
        let axes = &conv.axes[3 - conv.spatial().len().max(1 + usize::from(conv.channels_last))..];
        let each = |field: fn(&Axis) -> usize| axes.iter().map(|axis| field(axis) as i64).collect::<Vec<_>>();
        let view = |operand: usize, outer: usize, depth: usize, length| {
            let sizes = [vec![outer as i64, depth as i64], each(length)].concat();
            self.view(
                memory.operands[operand],
                [&sizes, &dense_strides(&sizes, conv.channels_last)],
                conv.dtype.into(),
                memory.place,
            )
        };
        let [x, w, y] = match conv.pass {
            Pass::Forward => [0, 1, 2],
            Pass::Data => [2, 1, 0],
            Pass::Weight => [1, 2, 0],
        };
        let x = view(x, conv.batch, conv.channels, |axis| axis.size)?;
        let w = view(w, conv.filters, conv.group_shape()[0], |axis| axis.window)?;
        let y = view(y, conv.batch, conv.filters, Axis::output)?;
        let biases = [if conv.pass == Pass::Forward { conv.filters } else { conv.channels } as i64];
        let bias = memory
            .operands
            .get(3)
            .and_then(|&address| self.view(address, [&biases, &[1]], conv.dtype.into(), memory.place));

        let (stride, padding, dilation) =
            (each(|axis| axis.stride), each(|axis| axis.pad[0]), each(|axis| axis.dilation));
        let (none, unread) = (each(|_| 0), each(|axis| (axis.size + 2 * axis.pad[0] - axis.reach()) % axis.stride));
        let groups = conv.groups as i64;
        let window = Window {
            stride: &stride,
            padding: &padding,
            dilation: &dilation,
            transposed: false,
            output_padding: &none,
            groups,
        };
        // SAFETY: these set flags in the context, and the activations are given a live tensor.
        unsafe {
            (self.set_benchmark)((self.context)(), true);
            (self.allow_tf32)((self.context)(), conv.math == Math::Tf32);
            let gradient = |wanted| self.convolution_backward([&y, &x, &w], None, window, wanted);
            let (result, operand) = match conv.pass {
                Pass::Forward => (self.convolution(&x, &w, bias.as_ref(), window), &y),
                Pass::Data if bias.is_some() => (
                    self.convolution(
                        &y,
                        &w,
                        bias.as_ref(),
                        Window { transposed: true, output_padding: &unread, ..window },
                    ),
                    &x,
                ),
                Pass::Data => (gradient([true, false, false]).into_iter().next()?, &x),
                Pass::Weight => (gradient([false, true, false]).into_iter().nth(1)?, &w),
            };
            match conv.epilogue {
                Epilogue::None | Epilogue::Bias => {}
                Epilogue::BiasRelu => _ = (self.relu)(result.handle),
                Epilogue::BiasGelu => _ = (self.gelu)(result.handle, Text(4, b"tanh".as_ptr())),
            }
            if memory.wants_result {
                operand.copy_from(&result);
            }
        }
        Some(())
    }
}
