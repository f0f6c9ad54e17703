//! A convolution's result in f64, as one product of matrices for each tap, and its tolerance.

use super::{Axis, Conv, Operation, Pass};
use crate::Trial;
use crate::op::dense::Matrix;
use crate::trial::Tolerance;

impl Conv {
    /// A trial's result as it lies in memory, not rounded to the output type.
    pub fn result(&self, trial: &Trial) -> Vec<f64> {
        let operands = self.operands();
        let inputs: Vec<_> = operands.iter().enumerate().map(|(index, it)| trial.values(index, it)).collect();
        let (first, second, mut result) = (&inputs[0], &inputs[1], vec![0.0; operands[2].layout.length]);
        self.for_each_tap(|[x, w, y]| match self.pass {
            Pass::Forward => y.add(&w.of(second).times(&x.of(first)), &mut result),
            Pass::Data => x.add(&w.of(second).transposed().times(&y.of(first)), &mut result),
            Pass::Weight => w.add(&y.of(first).times(&x.of(second).transposed()), &mut result),
        });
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

    /// Visits the parts of x, w and y for which y = w·x is what one tap of one group gives to one image. They leave out the
    /// padding, whose zeros must not meet an infinity.
    fn for_each_tap(&self, mut visit: impl FnMut([Part; 3])) {
        let ([channels, filters], is_last) = (self.group_shape(), self.channels_last);
        let offsets = |depth: usize, places: usize| {
            move |outer: usize, channel: usize, place: usize| match is_last {
                true => (outer * places + place) * depth + channel,
                false => (outer * depth + channel) * places + place,
            }
        };
        let (x, w) = (offsets(self.channels, self.input_places()), offsets(channels, self.taps()));
        let y = offsets(self.filters, self.output_places());
        let mut meetings = self.axes.iter().fold(vec![[0; 3]], |outer, axis| meetings(&outer, axis));
        meetings.sort_by_key(|&[_, tap, _]| tap);
        let list = |count: usize, offset: &dyn Fn(usize) -> usize| Vec::from_iter((0..count).map(offset));
        for of_tap in meetings.chunk_by(|one, other| one[1] == other[1]) {
            let inputs = list(of_tap.len(), &|at| x(0, 0, of_tap[at][0]));
            let outputs = list(of_tap.len(), &|at| y(0, 0, of_tap[at][2]));
            let weights = list(channels, &|channel| w(0, channel, of_tap[0][1]));
            for image in 0..self.batch {
                for group in 0..self.filters / filters {
                    visit([
                        Part { rows: list(channels, &|at| x(image, group * channels + at, 0)), columns: &inputs },
                        Part { rows: list(filters, &|at| w(group * filters + at, 0, 0)), columns: &weights },
                        Part { rows: list(filters, &|at| y(image, group * filters + at, 0)), columns: &outputs },
                    ]);
                }
            }
        }
    }
}

/// A matrix within a tensor. An element's offset is its row's plus its column's.
struct Part<'a> {
    rows: Vec<usize>,
    columns: &'a [usize],
}

impl Part<'_> {
    fn of(&self, tensor: &[f64]) -> Matrix {
        Matrix::from_fn(self.rows.len(), self.columns.len(), |row, column| {
            tensor[self.rows[row] + self.columns[column]]
        })
    }

    fn add(&self, matrix: &Matrix, tensor: &mut [f64]) {
        for (row, values) in self.rows.iter().zip(matrix.values.chunks(self.columns.len())) {
            self.columns.iter().zip(values).for_each(|(column, value)| tensor[row + column] += value);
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
