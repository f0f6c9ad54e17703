//! The operators on images: convolution, pooling and resampling.
//!
//! ONNX has the channels first. ONNX Runtime's optimiser also puts them last, or pads them to whole blocks.

use foldhash::HashMap;
use kernsmith_core::Epilogue;

use super::fact::Fact;
use super::proto::GraphProto;
use super::site::{Site, sizes};
use crate::op::{Conv, Op, Window};
use crate::tensor::volume;
use crate::{AttributeValue, Element};

pub(super) const BLOCKED_DOMAIN: &str = "com.microsoft.nchwc";
pub(super) const CHANNELS_LAST_DOMAIN: &str = "com.ms.internal.nhwc";

fn has_channels_last(site: &Site<'_>) -> bool {
    site.flag("channels_last") || site.op().starts_with("Nhwc") || &*site.node.domain == CHANNELS_LAST_DOMAIN
}

/// A stored shape with its channels first.
fn channels_first(site: &Site<'_>, stored: &[u64]) -> Option<Vec<u64>> {
    let mut shape = stored.to_vec();
    shape.get_mut(1..).filter(|inner| !inner.is_empty())?.rotate_right(usize::from(has_channels_last(site)));
    Some(shape)
}

/// The reverse of [`channels_first`].
fn as_stored(site: &Site<'_>, mut shape: Vec<u64>) -> Vec<u64> {
    shape[1..].rotate_left(usize::from(has_channels_last(site)));
    shape
}

/// The channels of each value that a blocked convolution reads. The block is the vector width of the CPU that optimised
/// the model, and shows only in the padded weights.
pub(super) fn padded_channels(graph: &GraphProto) -> HashMap<&str, u64> {
    let weights: HashMap<_, _> = graph.initializers.iter().map(|(name, weight)| (name, weight)).collect();
    let blocked = graph.nodes.iter().filter(|node| &*node.domain == BLOCKED_DOMAIN && &*node.op == "Conv");
    blocked
        .filter_map(|node| {
            let groups =
                Site { node, inputs: Vec::new(), bound: &[], padded_channels: None }.size("group").unwrap_or(1);
            let each = weights.get(node.inputs.get(1)?)?.shape.as_ref()?.get(1)?;
            Some((&*node.inputs[0], each.checked_mul(groups)?))
        })
        .collect()
}

/// ReorderInput and ReorderOutput, which lead into and out of the blocked layout.
pub(super) fn reorder(site: &Site<'_>) -> Option<Vec<Fact>> {
    let shape = if site.op() == "ReorderInput" {
        let mut shape = channels_first(site, site.shape(0)?)?;
        shape[1] = site.padded_channels.unwrap_or(shape[1]);
        shape
    } else {
        let mut shape = site.shape(0)?.to_vec();
        *shape.get_mut(1)? = site.size("channels")?;
        as_stored(site, shape)
    };
    Some(vec![site.input(0)?.shaped(shape)])
}

fn per_axis(site: &Site<'_>, name: &str, length: usize, default: u64) -> Option<Vec<u64>> {
    let given = site.ints(name).filter(|list| !list.is_empty());
    given.map_or(Some(vec![default; length]), sizes).filter(|list| list.len() == length)
}

fn pads_to_same(site: &Site<'_>) -> bool {
    site.text("auto_pad").is_some_and(|mode| mode.starts_with("SAME"))
}

fn window(site: &Site<'_>, image: &[u64], filter: &[u64]) -> Option<Window> {
    let axes = image.len();
    let pads = per_axis(site, "pads", 2 * axes, 0)?;
    let mut window = Window {
        padding: (0..axes).map(|axis| [pads[axis], pads[axis + axes]]).collect(),
        stride: per_axis(site, "strides", axes, 1)?,
        dilation: per_axis(site, "dilations", axes, 1)?,
    };
    for (axis, &size) in image.iter().enumerate().filter(|_| pads_to_same(site)) {
        let stride = Some(window.stride[axis]).filter(|&stride| stride > 0)?;
        let total = window.covered(axis, filter, size.div_ceil(stride))?.saturating_sub(size);
        let before = if site.text("auto_pad") == Some("SAME_LOWER") { total.div_ceil(2) } else { total / 2 };
        window.padding[axis] = [before, total - before];
    }
    Some(window)
}

pub(super) fn conv(site: &Site<'_>) -> Option<(Vec<Op>, Vec<Fact>)> {
    let (input, shape) = (site.input(0)?, &channels_first(site, site.shape(0)?)?);
    let is_quantised = site.op().starts_with("QLinear");
    let weight = site.shape(if is_quantised { 3 } else { 1 })?;
    let weight = &if site.op() == "NhwcConv" { channels_first(site, weight)? } else { weight.to_vec() };
    let (image, filter) = (shape.get(2..)?, weight.get(2..)?);
    let mut window = window(site, image, filter)?;
    let transposed = site.op().ends_with("ConvTranspose");
    let extra = if transposed { per_axis(site, "output_padding", image.len(), 0)? } else { Vec::new() };
    let wanted = site.ints("output_shape").filter(|shape| !shape.is_empty());
    let result = match &wanted {
        _ if !transposed => window.positions(image, filter, false)?,
        Some(wanted) => sizes(wanted.get(wanted.len().checked_sub(image.len())?..)?.to_vec())?,
        None if pads_to_same(site) => {
            image.iter().zip(&window.stride).map(|(size, stride)| size.saturating_mul(*stride)).collect()
        }
        None => window.spread(image, filter, &extra)?,
    };
    // Where a transposed convolution is told its result's size, its padding follows from that.
    for axis in (0..image.len()).filter(|_| transposed && (wanted.is_some() || pads_to_same(site))) {
        let total = window.covered(axis, filter, image[axis])?.checked_add(extra[axis])?.saturating_sub(result[axis]);
        let before = if site.text("auto_pad") == Some("SAME_UPPER") { total / 2 } else { total.div_ceil(2) };
        window.padding[axis] = [before, total - before];
    }
    let channels = if transposed { weight[1].checked_mul(site.size("group").unwrap_or(1))? } else { weight[0] };
    let output = [&[shape[0], channels], result.as_slice()].concat();
    let mut conv = Conv::new([shape, weight, &output], transposed, input.element)?;
    (conv.window, conv.channels_last) = (Some(window), Some(has_channels_last(site)));
    conv.is_variant = site.op() == "DeformConv" || &*site.node.domain == BLOCKED_DOMAIN;
    // A fused sum comes before the activation, and the tuner has neither that nor activations but ReLU.
    if site.text("activation") == Some("Relu") && site.input(3).is_none() {
        conv.epilogue = Epilogue::BiasRelu;
    } else if site.input(2).is_some() {
        conv.epilogue = Epilogue::Bias;
    }
    let element = match site.op() {
        "ConvInteger" => Some(Element::I32),
        _ if is_quantised => site.input(7).unwrap_or(input).element,
        _ => input.element,
    };
    Some((vec![conv.into()], vec![Fact::new(element, as_stored(site, output))]))
}

pub(super) fn pool(site: &Site<'_>) -> Option<Vec<Fact>> {
    let shape = channels_first(site, site.shape(0)?)?;
    let ((batch, image), filter) = (shape.split_at(2), sizes(site.ints("kernel_shape")?)?);
    let result = window(site, image, &filter)?.positions(image, &filter, site.flag("ceil_mode"))?;
    let values = site.input(0)?.shaped(as_stored(site, [batch, &result].concat()));
    Some(vec![values.clone(), values.typed(Some(Element::I64))])
}

pub(super) fn global_pool(site: &Site<'_>) -> Option<Vec<Fact>> {
    let shape = site.shape(0)?;
    let channels = if has_channels_last(site) { shape.len().checked_sub(1)? } else { 1 };
    let kept = (0..shape.len()).map(|axis| if axis == 0 || axis == channels { shape[axis] } else { 1 });
    Some(vec![site.input(0)?.shaped(kept.collect())])
}

/// The inputs that make one result.
pub(super) fn interpolation_taps(site: &Site<'_>, default_mode: &str) -> Option<f64> {
    let mode = site.text("mode").unwrap_or(default_mode);
    let along_an_axis = match mode {
        "nearest" => 1.0,
        "cubic" | "bicubic" => 4.0,
        _ => 2.0,
    };
    Some(f64::powi(along_an_axis, site.shape(0)?.len().checked_sub(2)? as i32))
}

pub(super) fn resize(site: &Site<'_>) -> Option<Vec<Fact>> {
    let mut shape = site.shape(0)?.to_vec();
    let axes = site.axes(usize::MAX, shape.len(), 0..shape.len())?;
    if let Some(wanted) = site.input(3).filter(|sizes| sizes.elements() != Some(0)) {
        let wanted = sizes(wanted.integers()?).filter(|wanted| wanted.len() == axes.len())?;
        let ratios = axes.iter().zip(&wanted).map(|(&axis, &size)| size as f64 / shape[axis] as f64);
        let common = match site.text("keep_aspect_ratio_policy") {
            Some("not_larger") => ratios.reduce(f64::min),
            Some("not_smaller") => ratios.reduce(f64::max),
            _ => None,
        };
        for (&axis, size) in axes.iter().zip(wanted) {
            shape[axis] = common.map_or(size, |ratio| (shape[axis] as f64 * ratio).round() as u64);
        }
    } else {
        // The scales are an attribute, then the second input, and from opset 11 the third.
        let scales = match site.plain("scales") {
            Some(AttributeValue::Floats(scales)) => scales.clone(),
            Some(AttributeValue::Ints(scales)) => scales.iter().map(|&scale| scale as f64).collect(),
            _ => site.input(2).or(site.input(1))?.values.clone()?,
        };
        for (place, &axis) in axes.iter().enumerate() {
            shape[axis] = (shape[axis] as f32 * *scales.get(place)? as f32) as u64;
        }
    }
    Some(vec![site.input(0)?.shaped(shape)])
}

/// GridSample and RoiAlign.
pub(super) fn sample(site: &Site<'_>) -> Option<Vec<Fact>> {
    let (&channels, (&count, places)) = (site.shape(0)?.get(1)?, site.shape(1)?.split_first()?);
    let image = match site.op() {
        "RoiAlign" => ["output_height", "output_width"].map(|name| site.size(name).unwrap_or(1)).to_vec(),
        _ => places.split_last()?.1.to_vec(),
    };
    Some(vec![site.input(0)?.shaped([vec![count, channels], image].concat())])
}

/// Col2Im and MaxUnpool, which put the elements of windows back into an image.
pub(super) fn scatter_back(site: &Site<'_>) -> Option<Vec<Fact>> {
    let listed = |position: usize| sizes(site.input(position)?.integers()?);
    let (outer, windows) = site.shape(0)?.split_at_checked(2)?;
    let shape = if site.op() == "Col2Im" {
        [vec![outer[0], outer[1].checked_div(volume(&listed(2)?))?], listed(1)?].concat()
    } else if site.input(2).is_some() {
        listed(2)?
    } else {
        let filter = sizes(site.ints("kernel_shape")?)?;
        [outer, &window(site, windows, &filter)?.spread(windows, &filter, &[])?].concat()
    };
    Some(vec![site.input(0)?.shaped(shape)])
}

pub(super) fn affine_grid(site: &Site<'_>) -> Option<Vec<Fact>> {
    let wanted = sizes(site.input(1)?.integers()?)?;
    let (outer, image) = wanted.split_at_checked(2)?;
    Some(vec![site.input(0)?.shaped([&outer[..1], image, &[image.len() as u64]].concat())])
}

/// DepthToSpace and SpaceToDepth.
pub(super) fn rearrange(site: &Site<'_>) -> Option<Vec<Fact>> {
    let (&[batch, channels, height, width], block) = (site.shape(0)?, site.size("blocksize")?) else { return None };
    let area = block.checked_mul(block).filter(|&area| area > 0)?;
    let shape = match site.op() {
        "DepthToSpace" => vec![batch, channels / area, height.checked_mul(block)?, width.checked_mul(block)?],
        _ => vec![batch, channels.checked_mul(area)?, height / block, width / block],
    };
    Some(vec![site.input(0)?.shaped(shape)])
}
