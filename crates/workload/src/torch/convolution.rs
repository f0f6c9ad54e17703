//! PyTorch's convolutions. Each back end has its own op, with its own order of arguments.

use kernsmith_core::Epilogue;
use kernsmith_core::problem::conv::Pass;

use super::{Api, Call, Context, Translation, Value};
use crate::Family;
use crate::op::{Conv, Op, Streaming, Window};
use crate::tensor::{Operand, volume};

/// The positions of an op's arguments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Signature {
    stride: usize,
    padding: usize,
    dilation: Option<usize>,
    /// Only ops that can be transposed have it.
    output_padding: Option<usize>,
    /// The flag of an op that can be either.
    transposed: Option<usize>,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// The tensors are the input and the weight.
    Forward,
    /// The tensors are the result's gradient, the input and the weight. A mask says which gradients are wanted.
    Backward { mask: usize },
    /// As of 2021: the input, the result's gradient and the weight.
    OldBackward,
    /// One half of an `OldBackward`, which is its parent and has the tensor that this one lacks.
    OldHalf(Pass),
}

impl Signature {
    pub fn of(name: &str) -> Option<Self> {
        let plain = |stride, padding, dilation| Self {
            stride,
            padding,
            dilation,
            output_padding: None,
            transposed: None,
            kind: Kind::Forward,
        };
        let transposed = |stride, padding, output_padding, dilation| Self {
            output_padding: Some(output_padding),
            ..plain(stride, padding, Some(dilation))
        };
        let old = |kind| {
            let signature = if name.contains("transpose") { transposed(5, 3, 4, 6) } else { plain(4, 3, Some(5)) };
            Self { kind, ..signature }
        };
        Some(match name {
            "conv1d"
            | "conv2d"
            | "conv3d"
            | "convolution_mode"
            | "cudnn_convolution_relu"
            | "miopen_convolution_relu" => plain(3, 4, Some(5)),
            "conv_transpose1d" | "conv_transpose2d" | "conv_transpose3d" => transposed(3, 4, 5, 7),
            "convolution" | "convolution_overrideable" => Self { transposed: Some(6), ..transposed(3, 4, 7, 5) },
            "cudnn_convolution" => plain(3, 2, Some(4)),
            "cudnn_convolution_transpose" => transposed(4, 2, 3, 5),
            "cudnn_convolution_add_relu" | "miopen_convolution_add_relu" => plain(5, 6, Some(7)),
            "miopen_convolution" | "miopen_depthwise_convolution" | "mkldnn_convolution" | "convolution_pointwise" => {
                plain(4, 3, Some(5))
            }
            "miopen_convolution_transpose" | "mkldnn_convolution_transpose" => transposed(5, 3, 4, 6),
            "nnpack_spatial_convolution" => plain(4, 3, None),
            "conv_depthwise2d"
            | "conv_depthwise3d"
            | "thnn_conv_depthwise2d_forward"
            | "slow_conv_dilated2d"
            | "slow_conv_dilated3d" => plain(4, 5, Some(6)),
            "thnn_conv2d" | "thnn_conv2d_forward" | "slow_conv2d_forward" | "slow_conv3d" | "slow_conv3d_forward" => {
                plain(4, 5, None)
            }
            "slow_conv_transpose2d" | "slow_conv_transpose3d" => transposed(4, 5, 6, 7),
            "convolution_backward" | "convolution_backward_overrideable" => {
                Self { transposed: Some(7), kind: Kind::Backward { mask: 10 }, ..transposed(4, 5, 8, 6) }
            }
            "slow_conv2d_backward" => Self { kind: Kind::Backward { mask: 6 }, ..plain(4, 5, None) },
            _ if !name.contains("_convolution_") => return None,
            _ if name.ends_with("_backward") => old(Kind::OldBackward),
            _ if name.ends_with("_backward_input") => old(Kind::OldHalf(Pass::Data)),
            _ if name.ends_with("_backward_weight") => old(Kind::OldHalf(Pass::Weight)),
            _ => return None,
        })
    }

    fn is_transposed(self, call: &Call) -> Option<bool> {
        match self.transposed {
            Some(flag) => Some(call.number(flag, "transposed")? != 0.0),
            None => Some(self.output_padding.is_some()),
        }
    }

    fn window(self, call: &Call, filter: &[u64]) -> Option<Window> {
        let axes = filter.len();
        let dilation = match self.dilation {
            Some(position) => call.sizes(position, "dilation", axes, Some(1))?,
            None => vec![1; axes],
        };
        let padding = match call.value(self.padding, "padding") {
            Some(Value::Text(mode)) if mode == "same" => {
                let totals =
                    filter.iter().zip(&dilation).map(|(size, gap)| size.saturating_sub(1).saturating_mul(*gap));
                totals.map(|total| [total / 2, total.div_ceil(2)]).collect()
            }
            _ => call.sizes(self.padding, "padding", axes, Some(0))?.into_iter().map(|side| [side; 2]).collect(),
        };
        Some(Window { padding, stride: call.sizes(self.stride, "stride", axes, Some(1))?, dilation })
    }
}

pub(super) fn translate(signature: Signature, call: &Call, context: &Context<'_>) -> Option<Translation> {
    const GRADIENTS: [Pass; 2] = [Pass::Data, Pass::Weight];
    let (mut conv, passes, certain) = match signature.kind {
        Kind::Forward if context.backward => (forward(signature, call, context)?, GRADIENTS.to_vec(), false),
        Kind::Forward => (forward(signature, call, context)?, vec![Pass::Forward], call.api == Api::Dispatcher),
        Kind::Backward { mask } => {
            let mask = call.numbers(mask, "output_mask");
            let wanted = |place: usize| mask.and_then(|mask| mask.get(place)).is_none_or(|&flag| flag != 0.0);
            let passes = (0..2).filter(|&place| wanted(place)).map(|place| GRADIENTS[place]);
            (of_gradient(signature, call, [1, 2, 0])?, passes.collect(), mask.is_some())
        }
        Kind::OldBackward => (of_gradient(signature, call, [0, 2, 1])?, GRADIENTS.to_vec(), false),
        Kind::OldHalf(pass) => (of_gradient(signature, context.parent?, [0, 2, 1])?, vec![pass], true),
    };
    let has_bias = call.api == Api::Python && matches!(call.value(2, "bias"), Some(Value::Tensor(_)));
    let bias = has_bias.then(|| {
        let rows = conv.output()[0].saturating_mul(volume(&conv.output()[2..]));
        Streaming::bias(rows, conv.output()[1], conv.element).into()
    });
    conv.tf32 = context.clues.tensor_cores || context.clues.tf32_allowed;
    // PyTorch's own kernels know no groups, and are called once for each.
    if let Some(groups) = context.parent.and_then(Call::convolution_groups).filter(|_| conv.groups() == 1) {
        conv.slices = groups.max(1);
    }
    let in_pass = |pass| {
        let mut conv = conv.in_pass(pass);
        conv.channels_last = layout_of_inputs(signature.kind, &conv, pass, call, context).or(conv.channels_last);
        Op::Conv(conv)
    };
    Some(Translation { ops: passes.into_iter().map(in_pass).collect(), bias, certain })
}

impl Call {
    /// The groups, if it is one of the two ops that hand a convolution to a back end.
    pub fn convolution_groups(&self) -> Option<u64> {
        let position = match self.bare_name() {
            "_convolution" => 8,
            "convolution_backward" => 9,
            _ => return None,
        };
        self.number(position, "groups").map(|groups| groups as u64)
    }

    /// Whether it is a convolution that was told that it may use TF32.
    pub fn allows_tf32(&self) -> bool {
        let position = match self.bare_name() {
            "_convolution" => 12,
            "cudnn_convolution" => 8,
            "cudnn_convolution_transpose" => 9,
            _ => return false,
        };
        self.number(position, "allow_tf32") == Some(1.0)
    }
}

/// PyTorch computes in the channels-last layout if the input or the weight lies so.
fn has_channels_last(input: &Operand, weight: &Operand) -> Option<bool> {
    if weight.shape.len() < 4 {
        return Some(false);
    }
    Some(lies_channels_last(input)? || lies_channels_last(weight)?)
}

/// Whether a pass whose result lies both ways, having one channel or one place, is channels-last. It is if that spares
/// a copy of an input, which is how `run` names the call. `None` for any other pass.
fn layout_of_inputs(kind: Kind, conv: &Conv, pass: Pass, call: &Call, context: &Context<'_>) -> Option<bool> {
    // A back end gets copies of the program's tensors.
    let call = context.parent.filter(|op| op.convolution_groups().is_some()).unwrap_or(call);
    let (result, slices, inputs) = match (kind, pass) {
        (Kind::Forward, Pass::Forward) => (conv.output(), conv.slices, [0, 1]),
        (Kind::Backward { .. }, Pass::Data) => (&call.tensor(1)?.shape[..], 1, [0, 2]),
        (Kind::Backward { .. }, Pass::Weight) => (&call.tensor(2)?.shape[..], 1, [0, 1]),
        _ => return None,
    };
    let lies_both_ways = (*result.get(1)?, slices) == (1, 1) || volume(&result[2..]) == 1;
    let inputs = [call.tensor(inputs[0]).filter(|_| lies_both_ways)?, call.tensor(inputs[1])?];
    let dense = |channels_last| inputs.iter().map(|it| is_dense(it, channels_last).map(u8::from)).sum::<Option<u8>>();
    Some(dense(true)? > dense(false)?)
}

fn is_dense(tensor: &Operand, channels_last: bool) -> Option<bool> {
    let strides = tensor.strides.as_deref().filter(|strides| strides.len() == tensor.shape.len())?;
    let mut outwards: Vec<_> = tensor.shape.iter().zip(strides).collect();
    outwards.get_mut(1..).filter(|inner| !inner.is_empty())?.rotate_left(usize::from(channels_last));
    let step = |spanned: u64, (&size, &stride)| (size == 1 || stride == spanned).then(|| spanned.saturating_mul(size));
    Some(outwards.into_iter().rev().try_fold(1, step).is_some())
}

/// Whether the channels, the axes from the last to the first, and the batch each step over all that came before.
/// A tensor that lies both ways, having one channel and one place, counts as channels-first.
fn lies_channels_last(tensor: &Operand) -> Option<bool> {
    let strides = tensor.strides.as_deref().filter(|strides| strides.len() == tensor.shape.len())?;
    let (&[batch, channels, ..], mut inner) = (strides, [1].into_iter().chain((2..strides.len()).rev())) else {
        return None;
    };
    let image = inner.try_fold(1, |spanned, axis| {
        (strides[axis] >= spanned).then(|| strides[axis].saturating_mul(tensor.shape[axis]))
    });
    Some(image.is_some_and(|image| batch >= image && image != channels))
}

/// cuDNN's ops take no bias: the op that calls them adds it.
fn epilogue(call: &Call, context: &Context<'_>) -> Epilogue {
    let has_bias = |call: &Call| call.tensors().skip(2).any(|tensor| tensor.shape.len() == 1);
    if call.bare_name().ends_with("convolution_relu") {
        Epilogue::BiasRelu
    } else if has_bias(call) || context.parent.is_some_and(|op| op.family() == Family::Conv && has_bias(op)) {
        Epilogue::Bias
    } else {
        Epilogue::None
    }
}

fn forward(signature: Signature, call: &Call, context: &Context<'_>) -> Option<Conv> {
    let (input, weight) = (call.tensor(0)?, call.tensor(1)?);
    let filter = weight.shape.get(2..)?;
    let unbatched = input.shape.len() + 1 == weight.shape.len();
    let shape = [if unbatched { &[1][..] } else { &[] }, &input.shape].concat();
    let transposed = signature.is_transposed(call)?;
    let window = signature.window(call, filter);
    let output = match &window {
        Some(window) if transposed => {
            let extra = call.sizes(signature.output_padding?, "output_padding", filter.len(), Some(0))?;
            // Every transposed op takes the groups after all the sizes, but for Python's, where dilation follows.
            let last_size = signature.dilation.max(signature.output_padding)?;
            let position = if call.bare_name().starts_with("conv_transpose") { 6 } else { last_size + 1 };
            let groups = call.number(position, "groups").unwrap_or(1.0) as u64;
            let channels = weight.shape[1].checked_mul(groups)?;
            [vec![*shape.first()?, channels], window.spread(shape.get(2..)?, filter, &extra)?].concat()
        }
        Some(window) => {
            [vec![*shape.first()?, weight.shape[0]], window.positions(shape.get(2..)?, filter, false)?].concat()
        }
        None => context.gradient.filter(|node| node.op.contains("Conv"))?.tensor(0)?.shape.clone(),
    };
    let mut conv = Conv::new([&shape, &weight.shape, &output], transposed, input.element)?;
    (conv.window, conv.channels_last, conv.epilogue) =
        (window, has_channels_last(input, weight), epilogue(call, context));
    Some(conv)
}

/// From a backward op, given the places of the input, the weight and the result's gradient among its tensors.
fn of_gradient(signature: Signature, call: &Call, places: [usize; 3]) -> Option<Conv> {
    let [input, weight, output] = places.map(|place| call.tensor(place));
    let (input, weight, output) = (input?, weight?, output?);
    // Without the flag, the shapes tell: only a transposed convolution enlarges the image.
    let enlarges = volume(output.shape.get(2..)?) > volume(input.shape.get(2..)?);
    let build = |transposed| Conv::new([&input.shape, &weight.shape, &output.shape], transposed, input.element);
    let mut conv = match signature.is_transposed(call) {
        Some(transposed) => build(transposed)?,
        None => build(enlarges).or_else(|| build(!enlarges))?,
    };
    (conv.window, conv.channels_last) = (signature.window(call, &weight.shape[2..]), has_channels_last(input, weight));
    Some(conv)
}
