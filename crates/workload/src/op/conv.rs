//! Convolutions of one to three axes, plain or transposed, and their gradients.

use super::Keyed;
use crate::Element;
use crate::tensor::count;

/// How a filter slides, with one entry for each spatial axis.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Window {
    /// Before and after.
    pub padding: Vec<[u64; 2]>,
    pub stride: Vec<u64>,
    pub dilation: Vec<u64>,
}

impl Window {
    /// The positions that a filter takes over an input. With `ceil`, a last partial one counts if it starts inside.
    pub fn positions(&self, input: &[u64], filter: &[u64], ceil: bool) -> Option<Vec<u64>> {
        (0..input.len())
            .map(|axis| {
                let ([before, after], stride, reach) = self.along(axis, filter)?;
                let room = input[axis].checked_add(before)?.checked_add(after)?.checked_sub(reach)?;
                let steps = if ceil { room.div_ceil(stride) } else { room / stride };
                let starts_outside = ceil && steps.saturating_mul(stride) >= input[axis] + before;
                Some(steps.checked_add(1)? - u64::from(starts_outside))
            })
            .collect()
    }

    /// The size of a transposed convolution's result.
    pub fn spread(&self, input: &[u64], filter: &[u64], output_padding: &[u64]) -> Option<Vec<u64>> {
        (0..input.len())
            .map(|axis| {
                let ([before, after], stride, reach) = self.along(axis, filter)?;
                let full = input[axis].checked_sub(1)?.checked_mul(stride)?.checked_add(reach)?;
                full.checked_add(*output_padding.get(axis).unwrap_or(&0))?.checked_sub(before)?.checked_sub(after)
            })
            .collect()
    }

    /// The padding, the stride and the span of the dilated filter.
    pub fn along(&self, axis: usize, filter: &[u64]) -> Option<([u64; 2], u64, u64)> {
        let reach = filter.get(axis)?.checked_sub(1)?.checked_mul(*self.dilation.get(axis)?)?.checked_add(1)?;
        Some((*self.padding.get(axis)?, *self.stride.get(axis).filter(|&&stride| stride > 0)?, reach))
    }
}

/// Which of the three tensors is computed from the other two. All three take the same arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ConvPass {
    Forward,
    DataGradient,
    WeightGradient,
}

/// A convolution, with channels-first shapes.
#[derive(Clone, Debug)]
pub(crate) struct Conv {
    input: Vec<u64>,
    /// Output channels, input channels of a group, then the filter. Transposed: input channels, output channels of a
    /// group, then the filter.
    weight: Vec<u64>,
    output: Vec<u64>,
    transposed: bool,
    /// Traces from before 2023 do not record it.
    window: Option<Window>,
    pub pass: ConvPass,
    pub element: Option<Element>,
}

impl Conv {
    /// The forward pass, if the three shapes fit together.
    pub fn new([input, weight, output]: [&[u64]; 3], transposed: bool, element: Option<Element>) -> Option<Self> {
        let fits = (3..=5).contains(&weight.len()) && input.len() == weight.len() && output.len() == weight.len();
        let (whole, grouped) = if transposed { (input, output) } else { (output, input) };
        (fits && whole[1] == weight[0] && grouped[1].checked_rem(weight[1]) == Some(0)).then(|| Self {
            input: input.to_vec(),
            weight: weight.to_vec(),
            output: output.to_vec(),
            transposed,
            window: None,
            pass: ConvPass::Forward,
            element,
        })
    }

    pub fn with_window(self, window: Option<Window>) -> Self {
        Self { window, ..self }
    }

    pub fn in_pass(self, pass: ConvPass) -> Self {
        Self { pass, ..self }
    }

    pub fn output(&self) -> &[u64] {
        &self.output
    }

    /// Each weight meets each position of the smaller image once. The weight's shape already accounts for groups.
    pub fn flops(&self) -> f64 {
        let image = if self.transposed { &self.input } else { &self.output };
        2.0 * image[0] as f64 * count(&image[2..]) * count(&self.weight)
    }

    pub fn bytes(&self) -> Option<f64> {
        Some((count(&self.input) + count(&self.weight) + count(&self.output)) * self.element?.bytes())
    }

    pub fn params(&self) -> String {
        let mut params = Keyed::default()
            .key("N", self.input[0])
            .key("C", self.input[1])
            .axes(&["D", "H", "W"], &planar(&self.input[2..], 1))
            .key("K", self.output[1])
            .axes(&["O", "P", "Q"], &planar(&self.output[2..], 1))
            .axes(&["T", "R", "S"], &planar(&self.weight[2..], 1));
        if let Some(window) = &self.window {
            let before: Vec<u64> = window.padding.iter().map(|padding| padding[0]).collect();
            params = params
                .axes(&["pd", "ph", "pw"], &planar(&before, 0))
                .axes(&["Ud", "U", "V"], &planar(&window.stride, 1))
                .axes(&["dd", "dh", "dw"], &planar(&window.dilation, 1));
        }
        let grouped = if self.transposed { &self.output } else { &self.input };
        params = params.key("g", grouped[1] / self.weight[1]);
        if self.transposed { params.key("transposed", 1) } else { params }.finish(self.element)
    }
}

/// PyProf prints a one-dimensional convolution as an image of height one.
fn planar(axes: &[u64], neutral: u64) -> Vec<u64> {
    if let [width] = axes { vec![neutral, *width] } else { axes.to_vec() }
}
