//! Tuning a few shapes in place of many that lie close together.

use kernsmith_core::predict::Features;
use kernsmith_core::problem::parse_count;
use kernsmith_core::{Problem, ProblemError};

/// A range is tuned at no more points than this; with several sizes that vary, at about this many in all.
const MOST_POINTS: usize = 32;
/// A workload with no more problems than this has them all tuned.
const MOST_TUNED_IN_FULL: usize = 400;
/// In a larger one, a problem is left to the predictor if a tuned one is this close, which is a factor of 1.3 in one
/// small size, unless it has this share of all the arithmetic.
const CLOSE: f32 = 0.4;
const HEAVY_SHARE: f64 = 0.01;

/// Reads one problem or, if it has ranges such as `gemm:1..512x4096x4096` or `batch=1..64`, the points at which to
/// tune it. Ranges include both ends.
pub fn parse_problems(text: &str) -> Result<Vec<Problem>, ProblemError> {
    match text.split_once(':') {
        Some((op, rest)) if rest.contains("..") && op.trim() != "job" => expand(op, rest),
        _ => Ok(vec![text.parse()?]),
    }
}

fn expand(op: &str, rest: &str) -> Result<Vec<Problem>, ProblemError> {
    const SEPARATORS: [char; 5] = ['x', 'X', '×', ',', '='];
    let ranges = rest.matches("..").count();
    let most = ((MOST_POINTS as f64).powf(1.0 / ranges as f64).round() as usize).max(2);
    let mut texts = vec![format!("{op}:")];
    for piece in rest.split_inclusive(SEPARATORS) {
        let value = piece.trim_end_matches(SEPARATORS);
        let spellings = match value.split_once("..") {
            None => vec![piece.to_owned()],
            Some((low, high)) => {
                let ends = parse_count(low).ok().zip(parse_count(high).ok()).filter(|(low, high)| low <= high);
                let expected = || ProblemError::new("range", value, "LOW..HIGH with LOW at most HIGH, such as 1..512");
                let (low, high) = ends.ok_or_else(expected)?;
                points(low, high, most).iter().map(|point| format!("{point}{}", &piece[value.len()..])).collect()
            }
        };
        texts = texts.iter().flat_map(|text| spellings.iter().map(move |next| format!("{text}{next}"))).collect();
        // Text with more ranges than a problem has fields is refused below, whatever is dropped here.
        texts.truncate(32 * MOST_POINTS);
    }
    texts.iter().map(|text| text.parse()).collect()
}

/// Both ends, every power of two, and an odd size between each two: the former are where tiles fit exactly and
/// winners change, and the latter are what most calls look like.
fn points(low: usize, high: usize, most: usize) -> Vec<usize> {
    let low = low.max(1).min(high);
    let powers = (0..usize::BITS - 1).map(|bits| 1usize << bits);
    let mut points: Vec<_> = powers.flat_map(|power| [power, (power + power / 2) | 1]).collect();
    points.retain(|&point| low < point && point < high);
    if points.len() + 2 > most {
        points.retain(|point| point.is_power_of_two());
    }
    let kept = points.len().min(most - 2);
    let between = (0..kept).map(|index| points[(2 * index + 1) * points.len() / (2 * kept)]);
    let mut all: Vec<_> = [low].into_iter().chain(between).chain([high]).collect();
    all.dedup();
    all
}

/// Whether the race of either shape tells the predictor about the other.
pub fn are_close(one: &Features, other: &Features) -> bool {
    one.place.squared_distance(&other.place) < CLOSE * CLOSE
        && (&one.kind, one.form.variant) == (&other.kind, other.form.variant)
}

/// Whether to tune each of a workload's distinct problems, which are given with their calls. The rest are near enough to
/// predict. The answers come with the problem's index, the most arithmetic first, and each is worked out when it is asked for.
pub fn representatives(problems: &[(Problem, f64)]) -> impl ExactSizeIterator<Item = (usize, bool)> {
    let mut order: Vec<_> =
        problems.iter().map(|(problem, calls)| problem.flops() * calls).zip(0..problems.len()).collect();
    let heavy = HEAVY_SHARE * order.iter().map(|(work, _)| work).sum::<f64>();
    order.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    let mut tuned: Vec<Features> = Vec::new();
    order.into_iter().map(move |(work, index)| {
        let shape = Features::of(&problems[index].0).filter(|_| problems.len() > MOST_TUNED_IN_FULL);
        let Some(shape) = shape else { return (index, true) };
        // A near problem has about as much arithmetic, so it is among the latest.
        let is_tuned = work >= heavy || !tuned.iter().rev().any(|other| are_close(other, &shape));
        tuned.extend(is_tuned.then_some(shape));
        (index, is_tuned)
    })
}
