//! Where a recorded program's time went, and how much of it tuned kernels can reach.

use serde::Serialize;

use super::{Line, Log};

/// A list of more rows than this ends after the rows that matter, which are never more.
const MOST_ROWS: usize = 30;
/// The rows that matter have this share of a list's time.
const SHARE_THAT_MATTERS: f64 = 0.99;

/// How many rows of a list to show, given their times, the longest first.
pub fn rows_that_matter(times: &[f64]) -> usize {
    if times.len() <= MOST_ROWS {
        return times.len();
    }
    let mut left = SHARE_THAT_MATTERS * times.iter().sum::<f64>();
    let is_last = |time: &f64| {
        left -= time;
        left <= 0.0 && *time > 0.0
    };
    times.iter().position(is_last).map_or(MOST_ROWS, |last| MOST_ROWS.min(last + 1))
}

/// A log's lines by time, with their sums. What the log has no times for is `None`.
#[derive(Serialize)]
pub struct Breakdown {
    /// How long the program ran.
    pub program_us: Option<f64>,
    /// The share of that in calls that can be tuned.
    pub reachable_share: Option<f64>,
    /// The share in calls that cannot.
    pub unsupported_share: Option<f64>,
    /// The lines, the longest first.
    pub calls: Vec<Line>,
}

impl Breakdown {
    /// Sums a log.
    pub fn of(log: &Log) -> Self {
        let mut calls = log.lines();
        calls.sort_by(|a, b| b.time_us.unwrap_or(0.0).total_cmp(&a.time_us.unwrap_or(0.0)));
        let is_timed = calls.iter().any(|line| line.share.is_some());
        let share = |is_tunable: bool| {
            let lines = calls.iter().filter(|line| line.unsupported.is_none() == is_tunable);
            is_timed.then(|| lines.filter_map(|line| line.share).fold(0.0, |sum, share| sum + share))
        };
        let program_us = is_timed.then_some(log.program_time.as_secs_f64() * 1e6);
        Self { program_us, reachable_share: share(true), unsupported_share: share(false), calls }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_ends_where_the_time_does() {
        let with_tail = |head: &[f64], tail: f64, rows: usize| rows_that_matter(&[head, &vec![tail; rows]].concat());
        assert_eq!(with_tail(&[900.0, 99.0], 0.001, 5), 7);
        assert_eq!(with_tail(&[900.0, 99.0], 0.001, 500), 2);
        assert_eq!(with_tail(&[], 1.0, 500), MOST_ROWS);
        assert_eq!(with_tail(&[], 0.0, 500), MOST_ROWS);
    }
}
