//! Joining the rows of calls that one kernel must serve, such as grouped products that differ only in their groups.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use kernsmith_core::Problem;

use super::Row;

/// Sums the rows whose problems are [called alike](kernsmith_core::problem::Operation::as_called), under the problem of
/// their median call.
pub fn pooled<T: AddAssign + Default>(rows: BTreeMap<Row, T>, calls: impl Fn(&T) -> f64) -> BTreeMap<Row, T> {
    let (mut pooled, mut pools) = (BTreeMap::new(), BTreeMap::<Row, BTreeMap<Problem, T>>::new());
    for (row, total) in rows {
        match row.call.parse().ok().and_then(|problem: Problem| Some((problem.as_called()?, problem))) {
            Some((called, problem)) => {
                pools.entry(Row { call: called.to_string(), ..row }).or_default().insert(problem, total)
            }
            None => pooled.insert(row, total),
        };
    }
    for (mut row, pool) in pools {
        // Calls that were captured in a graph before any could be sampled tell nothing.
        let weight = |problem: &Problem, total: &T| match problem.as_called().as_ref() == Some(problem) {
            true => 0.0,
            false => calls(total).max(0.0),
        };
        let (mut left, mut sum) = (pool.iter().map(|(it, total)| weight(it, total)).sum::<f64>() / 2.0, T::default());
        for (problem, total) in pool {
            if left > 0.0 {
                row.call = problem.to_string();
            }
            left -= weight(&problem, &total);
            sum += total;
        }
        pooled.insert(row, sum);
    }
    pooled
}

#[cfg(test)]
mod tests {
    use super::super::{Fate, Reason};
    use super::*;

    #[test]
    fn grouped_products_of_one_shape_become_their_median_call() {
        let rows = |all: &[(&str, f64)]| {
            let (library, fate) = (String::new, Fate::Forwarded(Reason::Untuned));
            let row = |call: String| Row { call, device: None, threads: 0, library: library(), fate: fate.clone() };
            BTreeMap::from_iter(
                all.iter().map(|(call, calls)| (row(call.replace('@', "8,experts=16,trans=NT")), *calls)),
            )
        };
        let others =
            [("gemm:8x8x8", 1.0), ("cublasHgemm", 2.0), ("grouped:32x8x@,used=5", 3.0), ("grouped:16x8x@", 3.0)];
        let alike = [
            ("grouped:64x8x@", 20.0),
            ("grouped:64x8x@,used=2", 1.0),
            ("grouped:64x8x@,used=9", 4.0),
            ("grouped:64x8x@,used=12", 4.0),
        ];
        let expected = rows(&[&others[..], &[("grouped:64x8x@,used=9", 29.0)]].concat());
        assert_eq!(pooled(rows(&[others, alike].concat()), |calls| *calls), expected);
    }
}
