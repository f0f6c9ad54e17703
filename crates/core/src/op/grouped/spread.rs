//! How rows are spread over groups. A call does not tell, since its groups' ends are on the device, so it is found from
//! samples of them.

use std::ops::Range;

/// The groups that a kernel is checked and timed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Spread {
    /// How many groups have rows. Each has one, and a share of the rest. With `None`, all groups share all rows.
    pub used: Option<usize>,
    /// In tenths: the i-th largest share goes with i to the power -skew / 2.
    pub skew_tenths: usize,
}

/// By then the largest group has nearly all rows.
const MOST_FITTED_SKEW_TENTHS: usize = 80;

impl Spread {
    /// What is assumed of groups that nobody has seen.
    pub const ASSUMED: Self = Self { used: None, skew_tenths: 10 };

    pub(super) fn groups(self, rows: usize, experts: usize) -> Vec<Range<usize>> {
        // The large groups are scattered among the small.
        let rank = |expert: usize| (expert * 4099 + 5) % experts;
        let share = |expert: usize| match rank(expert) {
            rank if rank < self.used.unwrap_or(experts) => (1.0 + rank as f64).powf(self.skew_tenths as f64 / -20.0),
            _ => 0.0,
        };
        let (whole, shared) = ((0..experts).map(share).sum::<f64>(), rows - self.used.unwrap_or(0));
        let (mut sum, mut sure, mut end) = (0.0, 0, 0);
        let group = |expert: usize| {
            sum += share(expert);
            sure += usize::from(self.used.is_some_and(|used| rank(expert) < used));
            let start = std::mem::replace(&mut end, sure + (shared as f64 * sum / whole).round() as usize);
            start..end
        };
        (0..experts).map(group).collect()
    }

    /// The spread of `rows` that has, on average, as many empty groups and as uneven ones as some calls had. Each sample is
    /// one call's ends. Those that have no rows, or are not in order, are left out.
    pub fn fitted(rows: usize, samples: &[Vec<i32>]) -> Option<Self> {
        let sizes_of = |ends: &Vec<i32>| {
            let starts = [&0].into_iter().chain(ends);
            let sizes = ends.iter().zip(starts).map(|(end, start)| usize::try_from(end.checked_sub(*start)?).ok());
            sizes.collect::<Option<Vec<_>>>().filter(|sizes| (1..=rows).contains(&sizes.iter().sum()))
        };
        let calls: Vec<_> = samples.iter().filter_map(sizes_of).collect();
        let experts = calls.first()?.len();
        let mean = |of: fn(&[usize]) -> f64| calls.iter().map(|sizes| of(sizes)).sum::<f64>() / calls.len() as f64;
        let used = mean(|sizes| sizes.iter().filter(|&&size| size > 0).count() as f64).round() as usize;
        let wanted = mean(unevenness);
        let with_error = |skew_tenths| {
            let spread = Self { used: Some(used), skew_tenths };
            let sizes: Vec<_> = spread.groups(rows, experts).iter().map(Range::len).collect();
            ((unevenness(&sizes) - wanted).abs(), spread)
        };
        (0..=MOST_FITTED_SKEW_TENTHS).map(with_error).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, spread)| spread)
    }
}

/// The standard deviation of the sizes that are not zero, over their mean.
fn unevenness(sizes: &[usize]) -> f64 {
    let moment =
        |power: i32| sizes.iter().filter(|&&size| size > 0).map(|&size| (size as f64).powi(power)).sum::<f64>();
    (moment(0) * moment(2) / moment(1).powi(2) - 1.0).max(0.0).sqrt()
}
