//! Convolution in one to three dimensions, as PyTorch and ONNX define it, and its two gradients.
//!
//! A transposed convolution is the data gradient of the convolution that has its output as input.

mod edge_cases;
mod reference;
mod text;

use super::keys::{check_align, check_math};
use super::sums::{Epilogue, Sums};
use super::{Declaration, FULL_ALIGN, Fill, Layout, Math, Operand, Operation, ProblemError, Scalars};
use crate::trial::{Bounds, Data};
use crate::{DType, DeviceKind, Element, Problem, Trial};

/// Its group in the conformance suite.
pub const GROUP: &str = "convolutions";

pub(crate) const DECLARATION: Declaration = Declaration {
    names: &["conv"],
    keys: text::KEYS,
    parse: |name, text, start| Problem::from_fields(name, text::fields(&text[start..])?),
    from_fields: Some(|_, fields| text::parse(fields).map(Problem::Conv)),
    draw: Some(|suite, turn, rng| Problem::Conv(edge_cases::draw(suite, turn, rng))),
    group: GROUP,
};

/// Which of the three tensors is computed from the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Pass {
    /// The output y, from the input x and the weights w.
    Forward,
    /// The gradient of x, from that of y and the weights.
    Data,
    /// The gradient of w, from that of y and the input.
    Weight,
}

/// One spatial dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Axis {
    /// The length of x.
    pub size: usize,
    /// The length of a filter. Each place in it is a tap.
    pub window: usize,
    /// From one window to the next.
    pub stride: usize,
    /// The zeros before x, and after it.
    pub pad: [usize; 2],
    /// From one tap to the next.
    pub dilation: usize,
}

impl Axis {
    /// A dimension that is not there.
    pub const UNIT: Self = Self { size: 1, window: 1, stride: 1, pad: [0; 2], dilation: 1 };

    /// From a window's first tap to its last, both counted.
    pub const fn reach(&self) -> usize {
        self.window.saturating_sub(1) * self.dilation + 1
    }

    /// The length of y, in a valid convolution.
    pub const fn output(&self) -> usize {
        (self.size + self.pad[0] + self.pad[1] - self.reach()) / self.stride + 1
    }

    /// Whether each place of y reads the same place of x, and no other.
    pub fn is_pointwise(&self) -> bool {
        (self.window, self.stride, self.pad) == (1, 1, [0; 2])
    }
}

/// A convolution of x\[batch, channels, size...\] with w\[filters, channels / groups, window...\], which gives
/// y\[batch, filters, output...\]. Its sizes are those of the forward pass, whichever pass is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Conv {
    /// Images.
    pub batch: usize,
    /// The channels of x.
    pub channels: usize,
    /// The channels of y.
    pub filters: usize,
    /// Each group of filters reads only its own group of channels.
    pub groups: usize,
    /// Depth, height and width. One of fewer dimensions starts with [`Axis::UNIT`].
    pub axes: [Axis; 3],
    /// What is computed.
    pub pass: Pass,
    /// Whether the second dimension of all three tensors is the contiguous one (NHWC), rather than the last (NCHW).
    pub channels_last: bool,
    /// The type of every operand.
    pub dtype: DType,
    /// The arithmetic allowed.
    pub math: Math,
    /// What follows the sums, with a bias for each channel of the result. The weight gradient has none.
    pub epilogue: Epilogue,
    /// The power of two, in bytes and at most [`FULL_ALIGN`], that divides every operand's address.
    pub align: usize,
}

impl Conv {
    /// The forward pass in NCHW, with one group. It takes at most three axes.
    pub fn new(batch: usize, channels: usize, filters: usize, given: &[Axis], dtype: DType) -> Self {
        let mut axes = [Axis::UNIT; 3];
        axes[3 - given.len()..].copy_from_slice(given);
        let (pass, math, epilogue, align) = (Pass::Forward, Math::Full, Epilogue::None, FULL_ALIGN);
        Self { batch, channels, filters, groups: 1, axes, pass, channels_last: false, dtype, math, epilogue, align }
    }

    /// The axes that are there; at least one.
    pub fn spatial(&self) -> &[Axis] {
        &self.axes[self.axes[..2].iter().take_while(|axis| **axis == Axis::UNIT).count()..]
    }

    /// The places in one channel of one image of x.
    pub fn input_places(&self) -> usize {
        self.axes.iter().map(|axis| axis.size).product()
    }

    /// The same for y.
    pub fn output_places(&self) -> usize {
        self.axes.iter().map(Axis::output).product()
    }

    /// The taps of a filter in one channel.
    pub fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.window).product()
    }

    /// The channels and the filters of one group.
    pub fn group_shape(&self) -> [usize; 2] {
        [self.channels / self.groups, self.filters / self.groups]
    }

    /// The elements of x, w and y.
    pub fn elements(&self) -> [usize; 3] {
        let x = self.batch * self.channels * self.input_places();
        [x, self.filters * self.group_shape()[0] * self.taps(), self.batch * self.filters * self.output_places()]
    }

    /// Checks that the fields describe a convolution that can exist. No size of a valid one overflows.
    pub fn validate(&self) -> Result<(), ProblemError> {
        let at_least = |key: &str, value: usize, least: usize| match value {
            _ if value < least => Err(ProblemError::new(key, value, format!("at least {least}"))),
            _ if value as u64 >= 1 << 31 => Err(ProblemError::new(key, value, "a size below 2^31")),
            _ => Ok(()),
        };
        let counts = [("n", self.batch), ("c", self.channels), ("k", self.filters), ("groups", self.groups)];
        counts.into_iter().try_for_each(|(key, count)| at_least(key, count, 1))?;
        if !self.channels.is_multiple_of(self.groups) || !self.filters.is_multiple_of(self.groups) {
            let expected = format!("a divisor of both c={} and k={}", self.channels, self.filters);
            return Err(ProblemError::new("groups", self.groups, expected));
        }
        for axis in &self.axes {
            let Axis { size, window, stride, pad, dilation } = *axis;
            let lengths = [("size", size), ("window", window), ("stride", stride), ("dilation", dilation)];
            lengths.into_iter().try_for_each(|(key, length)| at_least(key, length, 1))?;
            at_least("pad", pad[0], 0).and(at_least("pad_end", pad[1], 0))?;
            let padded = size + pad[0] + pad[1];
            if axis.reach() > padded {
                let expected = format!("one that, at dilation {dilation}, fits the padded size of {padded}");
                return Err(ProblemError::new("window", window, expected));
            }
        }
        let places = |length: fn(&Axis) -> usize| self.axes.iter().map(|axis| length(axis) as f64).product::<f64>();
        let tensors = [
            ("size", self.batch as f64 * self.channels as f64 * places(|axis| axis.size)),
            ("window", self.filters as f64 * self.group_shape()[0] as f64 * places(|axis| axis.window)),
            ("k", self.batch as f64 * self.filters as f64 * places(Axis::output)),
        ];
        if let Some((key, elements)) = tensors.into_iter().find(|&(_, elements)| elements >= 2f64.powi(40)) {
            return Err(ProblemError::new(key, format!("{elements:e} elements"), "a tensor of under 2^40 elements"));
        }
        if self.pass == Pass::Weight && self.epilogue.has_bias() {
            return Err(ProblemError::new("epilogue", self.epilogue.name(), "none, since this is a weight gradient"));
        }
        check_math(self.math, self.dtype)?;
        check_align(self.align, self.dtype)
    }

    fn sums(&self) -> Sums {
        let terms = match self.pass {
            Pass::Forward => self.group_shape()[0] * self.taps(),
            Pass::Data => self.group_shape()[1] * self.taps(),
            Pass::Weight => self.batch * self.output_places(),
        };
        Sums { terms, dtype: self.dtype, out: self.dtype, math: self.math, epilogue: self.epilogue }
    }
}

impl Operation for Conv {
    fn op(&self) -> &'static str {
        "conv"
    }

    /// Leaves out the dilation of a single tap, and every axis that is not there.
    fn canonical(&self, _: DeviceKind) -> Problem {
        let mut axes =
            self.axes.map(|axis| Axis { dilation: if axis.window == 1 { 1 } else { axis.dilation }, ..axis });
        axes.sort_by_key(|axis| *axis != Axis::UNIT);
        Problem::Conv(Self { axes, ..*self })
    }

    fn dtype(&self) -> DType {
        self.dtype
    }

    fn math(&self) -> Math {
        self.math
    }

    /// The two tensors that are read, the one that is written and, if there is one, the bias: (x, w, y), (dy, w, dx) or
    /// (dy, x, dw).
    fn operands(&self) -> Vec<Operand> {
        let [x, w, y] = self.elements();
        let (tensors, biases) = match self.pass {
            Pass::Forward => ([("x", x), ("w", w), ("y", y)], self.filters),
            Pass::Data => ([("dy", y), ("w", w), ("dx", x)], self.channels),
            Pass::Weight => ([("dy", y), ("x", x), ("dw", w)], 0),
        };
        // Libraries differ in whether padding times an infinite weight is NaN, so only the first may hold such values.
        let fills = [self.sums().factor_fill(false), self.sums().factor_fill(true), Fill::Unread, Fill::Dense];
        let operand = |((name, length), fill): ((&str, usize), Fill)| Operand {
            name: name.to_owned(),
            element: Element::Float(self.dtype),
            layout: Layout { lines: 1, length, ld: length, batch: 1, stride: 0 },
            is_written: fill == Fill::Unread,
            fill,
        };
        let bias = self.epilogue.has_bias().then_some(("bias", biases));
        tensors.into_iter().chain(bias).zip(fills).map(operand).collect()
    }

    fn align(&self) -> usize {
        self.align
    }

    fn scalars(&self) -> Scalars {
        Scalars { names: Vec::new(), is_beta_zero: true, timed_alpha: 1.0 }
    }

    /// Products with padding count, as in PyTorch's counter.
    fn flops(&self) -> f64 {
        2.0 * self.elements()[2] as f64 * (self.group_shape()[0] * self.taps()) as f64
    }

    fn bytes(&self) -> f64 {
        let [x, w, y] = self.elements().map(|elements| elements as f64);
        // Windows that leave gaps read only part of x, but its gradient is written whole.
        let read = |axis: &Axis| {
            ((axis.output() * axis.window).saturating_sub(axis.pad[0] + axis.pad[1]) as f64 / axis.size as f64).min(1.0)
        };
        let share = if self.pass == Pass::Data { 1.0 } else { self.axes.iter().map(read).product() };
        (share * x + w + y) * self.dtype.bytes() as f64
    }

    fn reference(&self, trial: &Trial, slack: f64) -> Vec<Bounds> {
        let layout = self.operands()[2].layout;
        vec![Bounds::around(self.dtype, layout, &self.result(trial), self.tolerance(trial).times(slack))]
    }

    fn is_operator(&self) -> bool {
        true
    }

    fn edge_trials(&self, random: Trial) -> Vec<Trial> {
        // A weight gradient multiplies its first operand by padding. GELU of an infinity depends on how the formula is
        // arranged.
        let is_defined = self.pass != Pass::Weight && self.epilogue != Epilogue::BiasGelu;
        is_defined.then_some(Trial { data: Data::NonFinite, ..random }).into_iter().collect()
    }
}
