//! The product in f64 that references are made of. It shares no code with our kernels.

use std::sync::Mutex;
use std::thread;

/// The multiply-adds that are worth a thread.
const GRAIN: usize = 1 << 25;
/// Each band of rows packs the whole right factor again.
const LEAST_ROWS: usize = 64;

/// A matrix, with the elements from each row and from each column to the next.
#[derive(Clone, Copy)]
pub(super) struct Factor<'a> {
    pub values: &'a [f64],
    pub steps: [usize; 2],
}

/// Writes alpha·A·B, which has `n` columns, row after row. Its sums have `k` terms.
pub(super) fn multiply([a, b]: [Factor; 2], [n, k]: [usize; 2], alpha: f64, product: &mut [f64]) {
    if product.is_empty() || k == 0 {
        return product.fill(0.0);
    }
    let m = product.len() / n;
    for (Factor { values, steps }, [rows, columns]) in [(a, [m, k]), (b, [k, n])] {
        assert!((rows - 1) * steps[0] + (columns - 1) * steps[1] < values.len());
    }
    let wanted = (product.len().saturating_mul(k) / GRAIN).min(m / LEAST_ROWS);
    let threads = if wanted > 1 { wanted.min(thread::available_parallelism().map_or(1, usize::from)) } else { 1 };
    let height = m.div_ceil(threads);
    let bands = Mutex::new(product.chunks_mut(height * n).enumerate());
    let next = || bands.lock().expect("nothing panics under the lock").next();
    let work = || {
        while let Some((index, band)) = next() {
            let [[a_row, a_column], [b_row, b_column]] = [a.steps, b.steps].map(|steps| steps.map(usize::cast_signed));
            let (a, b) = (a.values[index * height * a.steps[0]..].as_ptr(), b.values.as_ptr());
            let (rows, c) = (band.len() / n, band.as_mut_ptr());
            // SAFETY: both factors were checked to hold their last elements, and the band has these rows.
            unsafe {
                matrixmultiply::dgemm(rows, k, n, alpha, a, a_row, a_column, b, b_row, b_column, 0.0, c, n as _, 1)
            };
        }
    };
    thread::scope(|scope| {
        // A thread that cannot be started leaves its band to the others.
        (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
}
