//! A convolution's result in f64, straight from its definition, and its tolerance.

use super::{Axis, Conv, Operation, Pass};
use crate::Trial;
use crate::trial::Tolerance;

impl Conv {
    /// A trial's result as it lies in memory, not rounded to the output type.
    pub fn result(&self, trial: &Trial) -> Vec<f64> {
        let operands = self.operands();
        let inputs: Vec<_> = operands.iter().enumerate().map(|(index, it)| trial.values(index, it)).collect();
        let (first, second, mut result) = (&inputs[0], &inputs[1], vec![0.0; operands[2].layout.length]);
        match self.pass {
            Pass::Forward => self.for_each_product(|x, w, y| result[y] += first[x] * second[w]),
            Pass::Data => self.for_each_product(|x, w, y| result[x] += first[y] * second[w]),
            Pass::Weight => self.for_each_product(|x, w, y| result[w] += first[y] * second[x]),
        }
        if let Some(bias) = inputs.get(3) {
            let run = if self.channels_last { 1 } else { result.len() / self.batch / bias.len() };
            for (at, value) in result.iter_mut().enumerate() {
                *value = self.epilogue.activate(*value + bias[at / run % bias.len()]);
            }
        }
        result
    }

    /// How close a result must be.
    pub fn tolerance(&self, trial: &Trial) -> Tolerance {
        self.sums().tolerance(&Trial { alpha: 1.0, beta: 0.0, ..*trial })
    }

    /// Visits the offsets of each element of x and of w whose product goes into an element of y.
    fn for_each_product(&self, mut visit: impl FnMut(usize, usize, usize)) {
        let ([channels, filters], is_last) = (self.group_shape(), self.channels_last);
        let offsets = |depth: usize, places: usize| {
            move |outer: usize, channel: usize, place: usize| match is_last {
                true => (outer * places + place) * depth + channel,
                false => (outer * depth + channel) * places + place,
            }
        };
        let (x, w) = (offsets(self.channels, self.input_places()), offsets(channels, self.taps()));
        let y = offsets(self.filters, self.output_places());
        let meetings = self.axes.iter().fold(vec![[0; 3]], |outer, axis| meetings(&outer, axis));
        for image in 0..self.batch {
            for filter in 0..self.filters {
                for channel in 0..channels {
                    let own = filter / filters * channels + channel;
                    for &[input, tap, output] in &meetings {
                        visit(x(image, own, input), w(filter, channel, tap), y(image, filter, output));
                    }
                }
            }
        }
    }
}

/// Extends by one axis the list of each place of x, tap and place of y that meet.
fn meetings(outer: &[[usize; 3]], axis: &Axis) -> Vec<[usize; 3]> {
    let mut all = Vec::new();
    for [input, tap, output] in outer {
        for (own_output, own_tap) in (0..axis.output()).flat_map(|at| (0..axis.window).map(move |tap| (at, tap))) {
            let own_input = (own_output * axis.stride + own_tap * axis.dilation).wrapping_sub(axis.pad[0]);
            if own_input < axis.size {
                all.push([
                    input * axis.size + own_input,
                    tap * axis.window + own_tap,
                    output * axis.output() + own_output,
                ]);
            }
        }
    }
    all
}
