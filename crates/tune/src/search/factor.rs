//! A Cholesky factor that grows by a row with each measurement.
//!
//! A library would factor and solve afresh. Here a solution stays valid as the matrix grows and needs only one more
//! element, which is what lets the search keep hundreds of candidates scored at almost no cost.

/// The lower triangle L of a matrix L·Lᵀ.
#[derive(Default)]
pub struct Factor {
    rows: Vec<Vec<f64>>,
}

impl Factor {
    /// Extends the solution of L·x = b to the factor's present size. `b(i)` is asked only for the new rows.
    pub fn extend_solution(&self, x: &mut Vec<f64>, b: impl Fn(usize) -> f64) {
        for i in x.len()..self.rows.len() {
            x.push(self.next_element(x, b(i)));
        }
    }

    /// The element that follows a partial solution of L·x = b.
    pub fn next_element(&self, x: &[f64], b: f64) -> f64 {
        let row = &self.rows[x.len()];
        (b - dot(&row[..x.len()], x)) / row[x.len()]
    }

    /// Adds a row and column to the matrix, given the new column above the diagonal and the new diagonal element.
    pub fn push(&mut self, column: impl Fn(usize) -> f64, diagonal: f64) {
        let mut row = Vec::with_capacity(self.rows.len() + 1);
        self.extend_solution(&mut row, column);
        row.push((diagonal - dot(&row, &row)).max(1e-9).sqrt());
        self.rows.push(row);
    }

    /// The columns of L⁻¹, each from the diagonal down.
    pub fn inverse_columns(&self) -> Vec<Vec<f64>> {
        let column = |j: usize| {
            let mut x = Vec::with_capacity(self.rows.len() - j);
            for (i, row) in self.rows.iter().enumerate().skip(j) {
                x.push((f64::from(i == j) - dot(&row[j..i], &x)) / row[i]);
            }
            x
        };
        (0..self.rows.len()).map(column).collect()
    }
}

/// The dot product of slices of one length, in independent sums so that it vectorises.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        sums = [sums[0] + a[0] * b[0], sums[1] + a[1] * b[1], sums[2] + a[2] * b[2], sums[3] + a[3] * b[3]];
    }
    sums[0] + sums[1] + sums[2] + sums[3] + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}
