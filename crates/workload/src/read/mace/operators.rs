//! MACE's ops in the common vocabulary.

use kernsmith_core::Epilogue;

use super::proto::{Net, Operator, argument, integer};
use crate::op::{Addend, Arithmetic, Conv, MatMul, Norm, Op, Reduction, Window};
use crate::read::model::Kind;
use crate::tensor::{Operand, volume};
use crate::{AttributeValue, Element, Family};

/// `None` where a shape is unknown.
pub(super) struct Operands {
    pub inputs: Vec<Option<Operand>>,
    pub outputs: Vec<Option<Operand>>,
}

impl Operands {
    fn input(&self, position: usize) -> Option<&Operand> {
        self.inputs.get(position)?.as_ref()
    }

    fn output(&self) -> Option<&Operand> {
        self.outputs.first()?.as_ref()
    }
}

pub(super) fn translate(operator: &Operator, net: &Net, operands: &Operands) -> (Family, Option<Op>) {
    match &*operator.kind {
        "MatMul" | "FullyConnected" => (Family::MatMul, matmul(operator, operands).map(Op::from)),
        "DynamicLSTM" | "LSTMCell" => (Family::MatMul, recurrent(operator, operands).map(Op::from)),
        "Conv2D" | "Deconv2D" | "DepthwiseConv2d" | "DepthwiseDeconv2d" => {
            (Family::Conv, conv(operator, net, operands).map(Op::from))
        }
        _ => kind(operator)
            .map_or((Family::Unknown, None), |kind| (kind.family(), kind.op(&operands.inputs, &operands.outputs))),
    }
}

fn kind(operator: &Operator) -> Option<Kind> {
    Some(match &*operator.kind {
        "Reshape" | "Squeeze" | "Unsqueeze" | "ExpandDims" | "Identity" | "Shape" | "InferConv2dShape"
        | "IfDefined" | "Delay" => Kind::View,
        "Concat" | "Stack" | "Transpose" | "Pad" | "Tile" | "Reverse" | "Cast" | "ChannelShuffle" | "DepthToSpace"
        | "SpaceToDepth" | "BatchToSpaceND" | "SpaceToBatchND" | "PadContext" | "BufferTransform" => Kind::Copy,
        "Splice" | "Subsample" | "ReplaceIndex" | "Slice" | "StridedSlice" | "Split" | "Unstack" | "Crop" => {
            Kind::Extract
        }
        "Fill" | "OneHot" | "PriorBox" => Kind::Fill,
        "Activation" | "Eltwise" | "AddN" | "BiasAdd" | "ScalarMath" | "Select" | "Where" => {
            Kind::Pointwise(Arithmetic::Simple)
        }
        "Quantize" | "Dequantize" => Kind::Pointwise(Arithmetic::Compound),
        "Reduce" | "ArgMax" | "SumGroup" => Kind::Reduction(Reduction::Sum),
        "PNorm" | "SqrDiffMean" => Kind::Reduction(Reduction::Squares),
        "Cumsum" => Kind::Scan,
        "Softmax" => Kind::Softmax { logarithm: integer(&operator.arguments, "use_log") == Some(1) },
        "BatchNorm" | "KaldiBatchNorm" => Kind::Norm(Norm::Batch),
        "GroupNorm" | "InstanceNorm" | "MVNorm" | "LocalResponseNorm" => Kind::Norm(Norm::Layer),
        "TargetRMSNorm" | "LpNorm" => Kind::Norm(Norm::Rms),
        "Pooling" => Kind::Pool {
            taps: match argument(&operator.arguments, "kernels") {
                Some(AttributeValue::Ints(filter)) => Some(filter.iter().map(|&size| size as f64).product()),
                _ => None,
            },
        },
        "ResizeNearestNeighbor" => Kind::Pool { taps: Some(1.0) },
        "ResizeBilinear" => Kind::Pool { taps: Some(4.0) },
        "ResizeBicubic" => Kind::Pool { taps: Some(16.0) },
        "Gather" => Kind::Gather,
        _ => return None,
    })
}

fn matmul(operator: &Operator, operands: &Operands) -> Option<MatMul> {
    let (a, b) = (operands.input(0)?, operands.input(1)?);
    let mut product = if &*operator.kind == "FullyConnected" {
        // Everything after the batch is one row, and the weight has one for each output feature in any layout.
        let (&batch, features) = a.shape.split_first()?;
        let depth = volume(features);
        MatMul::linear(&a.reshaped([batch, depth]), &b.reshaped([volume(&b.shape).checked_div(depth)?, depth]))?
    } else {
        let transposed = ["transpose_a", "transpose_b"].map(|name| integer(&operator.arguments, name) == Some(1));
        // After a Kaldi LSTM, the converter records too wide an input. The weight has the true depth.
        let mut a = a.clone();
        if let (false, Some(depth), &[rows, columns]) = (transposed[0], a.shape.last_mut(), b.shape.as_slice()) {
            *depth = if transposed[1] { columns } else { rows };
        }
        MatMul::transposable([a, b.clone()], transposed)?.0
    };
    if operands.inputs.len() > 2 {
        product.addend = Addend::Epilogue(Epilogue::Bias);
    }
    Some(product)
}

/// Each frame of the result goes once through each weight: the gates', and Kaldi's projection.
fn recurrent(operator: &Operator, operands: &Operands) -> Option<MatMul> {
    let positions: &[usize] = if &*operator.kind == "DynamicLSTM" { &[3, 5] } else { &[2] };
    let weights: Vec<_> = positions.iter().map(|&position| operands.input(position)).collect::<Option<_>>()?;
    MatMul::recurrent(operands.output()?, &weights)
}

fn conv(operator: &Operator, net: &Net, operands: &Operands) -> Option<Conv> {
    let (input, filter) = (operands.input(0)?, operands.input(1)?);
    let [outputs, inputs, height, width] = match (integer(&net.arguments, "filter_format"), filter.shape.as_slice()) {
        (Some(100), &[h, w, o, i]) | (Some(102), &[h, w, i, o]) | (Some(103), &[o, h, w, i]) => [o, i, h, w],
        (_, shape) => shape.try_into().ok()?,
    };
    // The converter stores shapes channels-last, unless the op says otherwise.
    let channels_last = integer(&operator.arguments, "data_format") != Some(2);
    let channels_first = |image: &Operand| match (channels_last, image.shape.as_slice()) {
        (false, &[n, c, h, w]) | (true, &[n, h, w, c]) => Some([n, c, h, w]),
        _ => None,
    };
    let (image, result) = (channels_first(input)?, channels_first(operands.output()?)?);
    let transposed = operator.kind.contains("Deconv");
    // Whatever the grouping, the weights divide evenly among the channels of the smaller image.
    let channels = if transposed { image[1] } else { result[1] };
    let weight = [channels, outputs.checked_mul(inputs)?.checked_div(channels)?, height, width];
    let mut conv = Conv::new([&image, &weight, &result], transposed, input.element)?;
    (conv.window, conv.channels_last) = (window(operator, &conv), Some(channels_last));
    // TensorFlow's transposed convolution takes its result's shape before the bias.
    let is_bias = |operand: &Operand| operand.element.is_some_and(Element::is_float);
    if matches!(argument(&operator.arguments, "activation"), Some(AttributeValue::Text(name)) if name == "RELU") {
        conv.epilogue = Epilogue::BiasRelu;
    } else if operands.inputs[2..].iter().flatten().any(is_bias) {
        conv.epilogue = Epilogue::Bias;
    }
    Some(conv)
}

/// `padding_values` has each axis's zeros in all. Without it, a mode has given the result its size.
fn window(operator: &Operator, conv: &Conv) -> Option<Window> {
    let pair = |name| match argument(&operator.arguments, name)? {
        AttributeValue::Ints(pair) if pair.len() == 2 => pair.iter().map(|&size| size.try_into().ok()).collect(),
        _ => None::<Vec<u64>>,
    };
    let mut window = conv.fitted_window(pair("strides")?, pair("dilations").unwrap_or(vec![1; 2]))?;
    if let Some(totals) = pair("padding_values") {
        window.padding = totals.into_iter().map(|total| [total / 2, total.div_ceil(2)]).collect();
    }
    Some(window)
}
