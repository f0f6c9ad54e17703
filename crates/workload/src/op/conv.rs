//! Convolutions of one to three axes, plain or transposed, their gradients, and the problems that they pose.

use kernsmith_core::problem::conv::{Axis, Pass};
use kernsmith_core::problem::{self, Operation};
use kernsmith_core::{DType, Epilogue, Math, Problem};

use super::Keyed;
use crate::Element;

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
                let (full, [before, after]) = (self.covered(axis, filter, input[axis])?, self.padding[axis]);
                full.checked_add(*output_padding.get(axis).unwrap_or(&0))?.checked_sub(before)?.checked_sub(after)
            })
            .collect()
    }

    /// From the first tap of the first of so many positions, to the last tap of the last.
    pub fn covered(&self, axis: usize, filter: &[u64], positions: u64) -> Option<u64> {
        let (_, stride, reach) = self.along(axis, filter)?;
        positions.checked_sub(1)?.checked_mul(stride)?.checked_add(reach)
    }

    /// The padding, the stride and the span of the dilated filter.
    fn along(&self, axis: usize, filter: &[u64]) -> Option<([u64; 2], u64, u64)> {
        let reach = filter.get(axis)?.checked_sub(1)?.checked_mul(*self.dilation.get(axis)?)?.checked_add(1)?;
        Some((*self.padding.get(axis)?, *self.stride.get(axis).filter(|&&stride| stride > 0)?, reach))
    }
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
    pub window: Option<Window>,
    /// Which of its tensors is computed: the output, or the gradient of the input or of the weight.
    pass: Pass,
    pub element: Option<Element>,
    /// `None` if the file does not say.
    pub channels_last: Option<bool>,
    /// What follows the forward pass.
    pub epilogue: Epilogue,
    pub tf32: bool,
    /// Whether it only takes a convolution's arithmetic, as one with moving taps or blocked channels does.
    pub is_variant: bool,
    /// How many such convolutions, one for each group, make up the one that the program asked for.
    pub slices: u64,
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
            pass: Pass::Forward,
            element,
            channels_last: None,
            epilogue: Epilogue::None,
            tf32: false,
            is_variant: false,
            slices: 1,
        })
    }

    pub fn in_pass(&self, pass: Pass) -> Self {
        Self { pass, ..self.clone() }
    }

    pub fn output(&self) -> &[u64] {
        &self.output
    }

    pub fn groups(&self) -> u64 {
        self.images()[0][1] / self.weight[1]
    }

    /// The shapes of the tensor that the filter slides over, and of the one with a place for each of its positions.
    fn images(&self) -> [&[u64]; 2] {
        if self.transposed { [&self.output, &self.input] } else { [&self.input, &self.output] }
    }

    /// The pass as kernels and the tuner know it. To them a transposed convolution is a plain one's data gradient.
    pub fn plain_pass(&self) -> Pass {
        match (self.transposed, self.pass) {
            (true, Pass::Forward) => Pass::Data,
            (true, Pass::Data) => Pass::Forward,
            (_, pass) => pass,
        }
    }

    /// The window with these steps, and the least padding that gives the output's size. An odd zero goes last.
    pub fn fitted_window(&self, stride: Vec<u64>, dilation: Vec<u64>) -> Option<Window> {
        let ([image, positions], axes) = (self.images().map(|shape| &shape[2..]), self.weight.len() - 2);
        let mut window = Window { padding: vec![[0; 2]; axes], stride, dilation };
        for axis in 0..axes {
            let total = window.covered(axis, &self.weight[2..], positions[axis])?.saturating_sub(image[axis]);
            window.padding[axis] = [total / 2, total.div_ceil(2)];
        }
        Some(window)
    }

    /// The convolution as the tuner states it, but in f32, since a profile has types in which no kernel computes.
    fn stated(&self, window: &Window) -> Option<problem::Conv> {
        let ([image, positions], filter) = (self.images(), &self.weight[2..]);
        let size = |size: u64| usize::try_from(size).ok();
        let axis = |axis: usize| {
            let ([before, after], stride, _) = window.along(axis, filter)?;
            // A transposed convolution's output padding may leave room for one position more than it has.
            let covered = window.covered(axis, filter, positions[2 + axis])?;
            let room = covered.checked_add(stride - 1)?.checked_sub(image[2 + axis])?.checked_sub(before)?;
            Some(Axis {
                size: size(image[2 + axis])?,
                window: size(filter[axis])?,
                stride: size(stride)?,
                pad: [size(before)?, size(if self.transposed { after.min(room) } else { after })?],
                dilation: size(window.dilation[axis])?,
            })
        };
        let axes: Vec<_> = (0..filter.len()).map(axis).collect::<Option<_>>()?;
        let conv = problem::Conv {
            groups: size(self.groups())?,
            pass: self.plain_pass(),
            channels_last: self.channels_last == Some(true),
            epilogue: if self.pass == Pass::Forward { self.epilogue } else { Epilogue::None },
            ..problem::Conv::new(size(image[0])?, size(image[1])?, size(positions[1])?, &axes, DType::F32)
        };
        conv.validate().ok()?;
        axes.iter().map(|axis| axis.output() as u64).eq(positions[2..].iter().copied()).then_some(conv)
    }

    /// The FLOPs and the bytes. Where the window is not known, one that gives the same shapes stands in for it.
    pub fn cost(&self) -> (Option<f64>, Option<f64>) {
        if [&self.input, &self.weight, &self.output].iter().any(|shape| shape.contains(&0)) {
            return (Some(0.0), Some(0.0));
        }
        let stand_in = || {
            let [image, positions] = self.images().map(|shape| &shape[2..]);
            let stride = image.iter().zip(positions).map(|(size, positions)| size.div_ceil(*positions));
            self.stated(&self.fitted_window(stride.collect(), vec![1; image.len()])?)
        };
        let Some(conv) = self.window.as_ref().and_then(|window| self.stated(window)).or_else(stand_in) else {
            return (None, None);
        };
        let elements = conv.bytes() / conv.dtype.bytes() as f64;
        (Some(conv.flops()), self.element.map(|element| elements * element.bytes()))
    }

    pub fn problem(&self) -> Option<Problem> {
        let dtype = self.element?.dtype().filter(|_| !self.is_variant)?;
        let mut conv = problem::Conv { dtype, ..self.stated(self.window.as_ref()?)? };
        for count in [&mut conv.channels, &mut conv.filters, &mut conv.groups] {
            *count = count.checked_mul(self.slices.try_into().ok()?)?;
        }
        // PyTorch's depthwise kernels keep every bit, whatever is allowed.
        let is_depthwise = conv.groups > 1 && conv.groups == conv.channels;
        conv.math = if self.tf32 && dtype == DType::F32 && !is_depthwise { Math::Tf32 } else { Math::Full };
        conv.validate().is_ok().then_some(Problem::Conv(conv))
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
        params = params.key("g", self.groups());
        if self.transposed { params.key("transposed", 1) } else { params }.finish(self.element)
    }
}

/// PyProf prints a one-dimensional convolution as an image of height one.
fn planar(axes: &[u64], neutral: u64) -> Vec<u64> {
    if let [width] = axes { vec![neutral, *width] } else { axes.to_vec() }
}

/// Whether a problem is a convolution's gradient, for which a CPU has no kernels.
pub(crate) fn needs_gpu(problem: &Problem) -> bool {
    matches!(problem, Problem::Conv(conv) if conv.pass != Pass::Forward)
}
