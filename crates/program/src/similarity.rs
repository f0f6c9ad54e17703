//! Distances between functions.

use serde::Serialize;

use crate::features::{COUNT, Function, INSTRUCTIONS, meanings};

/// A way to measure distance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    /// The root mean square difference of the features' standard scores, in which all weigh alike
    #[default]
    #[value(alias = "standardized")]
    Standardised,
    /// Collective Knowledge's distance, whose three unscaled means outweigh its 52 other features
    Milepost,
}

/// One feature's part in a distance.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// The feature's number.
    pub feature: usize,
    /// What it counts.
    pub meaning: &'static str,
    /// Its value in the first function.
    pub value: Option<f64>,
    /// Its value in the second.
    pub other_value: Option<f64>,
    /// Its share of the squared distance.
    pub share: f64,
}

/// How far apart two functions are.
#[derive(Clone, Debug, PartialEq)]
pub struct Distance {
    /// 0 for equal features.
    pub value: f64,
    /// The features that differ, the largest part first.
    pub differences: Vec<Difference>,
}

/// A metric, fitted to the functions that are known.
pub struct Ruler {
    metric: Metric,
    /// What one unit of distance is in each feature's coordinate, by feature number.
    units: [f64; COUNT + 1],
}

/// The means, which do not grow with a function.
const MEANS: [usize; 3] = [25, 26, 27];
/// The standardised metric takes the logarithm of these, since they span orders of magnitude.
const MAGNITUDES: [usize; 7] = [24, 25, 26, 27, 63, 64, 65];
/// A deviation measured on few functions is unreliable, and on two it makes every difference look the same. So each
/// variance is blended with a typical one, which weighs as much as this many functions.
const PRIOR_FUNCTIONS: f64 = 4.0;
const TYPICAL_SHARE_DEVIATION: f64 = 0.1;
const TYPICAL_MAGNITUDE_DEVIATION: f64 = 1.0;
/// A squared difference this small comes from writing a feature as text.
const ROUNDING: f64 = 1e-20;

impl Ruler {
    /// Fits a metric to a population, which may be empty.
    pub fn new<'a>(metric: Metric, population: impl IntoIterator<Item = &'a Function>) -> Self {
        let mut ruler = Self { metric, units: [1.0; COUNT + 1] };
        if metric == Metric::Milepost {
            return ruler;
        }
        let population: Vec<_> = population.into_iter().filter(|function| !function.is_empty()).collect();
        for number in 1..=COUNT {
            let values: Vec<f64> = population.iter().filter_map(|one| ruler.coordinate(one, number)).collect();
            let count = values.len() as f64;
            let mean = values.iter().sum::<f64>() / count.max(1.0);
            let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
            let typical =
                if MAGNITUDES.contains(&number) { TYPICAL_MAGNITUDE_DEVIATION } else { TYPICAL_SHARE_DEVIATION };
            ruler.units[number] = ((squares + PRIOR_FUNCTIONS * typical.powi(2)) / (count + PRIOR_FUNCTIONS)).sqrt();
        }
        ruler
    }

    /// Where a function lies along one feature; `None` if that feature takes no part.
    fn coordinate(&self, function: &Function, number: usize) -> Option<f64> {
        let (value, instructions) = (function.features.get(number), function.features.get(INSTRUCTIONS)?);
        match self.metric {
            Metric::Milepost if number == INSTRUCTIONS || number > 56 => None,
            Metric::Milepost if MEANS.contains(&number) => Some(value.unwrap_or(0.0)),
            Metric::Milepost => Some(value.unwrap_or(0.0) / instructions),
            Metric::Standardised if MAGNITUDES.contains(&number) => value.map(f64::ln_1p),
            Metric::Standardised => value.map(|value| value / instructions),
        }
    }

    /// The distance; `None` if either function is empty. The caller sees to it that their extractors agree.
    pub fn between(&self, a: &Function, b: &Function) -> Option<Distance> {
        if a.is_empty() || b.is_empty() {
            return None;
        }
        let square = |number| {
            let difference = self.coordinate(a, number)? - self.coordinate(b, number)?;
            Some((number, (difference / self.units[number]).powi(2)))
        };
        let squares: Vec<(usize, f64)> = (1..=COUNT).filter_map(square).collect();
        let sum: f64 = squares.iter().map(|(_, square)| square).sum();
        let value = match self.metric {
            Metric::Milepost => sum.sqrt(),
            Metric::Standardised => (sum / squares.len() as f64).sqrt(),
        };
        let differing = squares.into_iter().filter(|(_, square)| *square > ROUNDING);
        let difference = |(feature, square): (usize, f64)| {
            let [value, other_value] = [a, b].map(|function| function.features.get(feature));
            Difference { feature, meaning: &meanings()[feature - 1].meaning, value, other_value, share: square / sum }
        };
        let mut differences: Vec<_> = differing.map(difference).collect();
        differences.sort_by(|a, b| b.share.total_cmp(&a.share));
        value.is_finite().then_some(Distance { value, differences })
    }

    /// The index and distance of each candidate that has one, the nearest first.
    pub fn rank<'a>(
        &self,
        function: &Function,
        candidates: impl IntoIterator<Item = &'a Function>,
    ) -> Vec<(usize, Distance)> {
        let measure = |(index, candidate)| Some((index, self.between(function, candidate)?));
        let mut ranked: Vec<_> = candidates.into_iter().enumerate().filter_map(measure).collect();
        ranked.sort_by(|(_, a), (_, b)| a.value.total_cmp(&b.value));
        ranked
    }
}

/// The function that stands for a program when none is named: the longest, and `main` only if there is no other.
pub fn representative<'a>(functions: impl IntoIterator<Item = &'a Function>) -> Option<&'a Function> {
    let weight = |function: &Function| (function.name != "main", function.features.get(INSTRUCTIONS).map(|n| n as u64));
    functions.into_iter().filter(|function| !function.is_empty()).max_by_key(|function| weight(function))
}
