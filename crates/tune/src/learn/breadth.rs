//! Making up for few lessons.
//!
//! Their fastest kernels fit their own sizes, and a portfolio of those alone serves the shapes between them worse than a
//! [sound default](kernsmith_core::Rules::sound_default) would. So where a back end has one, the defaults of many probes
//! are nominated too, the portfolio is larger, and the cost model has more say in the ranking.

use kernsmith_core::Config;

use super::lesson::Lesson;
use super::portfolio::{LESSONS_TO_GENERALISE, Purpose};
use super::probes::probes;

/// This many lessons find nearly all the kernels that are worth having.
const ENOUGH_LESSONS: usize = 160;
/// The probes for each lesson whose defaults are nominated, at a breadth of 1.
const NOMINATING_PROBES: usize = 4;

/// The ratio by which probes lie further from their lessons than usual, the portfolio may be larger, and the ranker's
/// corrections are smaller. The number of probes grows by its square.
#[derive(Clone, Copy, PartialEq)]
pub struct Breadth(pub f64);

impl Breadth {
    pub const USUAL: Self = Self(1.0);

    /// For the lessons of one kind. Very few speak only for their neighbours, and advice is tried before it is trusted.
    pub fn of(lessons: &[&Lesson], purpose: Purpose) -> Self {
        let is_sparse = (LESSONS_TO_GENERALISE..ENOUGH_LESSONS).contains(&lessons.len());
        let default = |lesson: &Lesson| lesson.rules_of_other(&lesson.problem)?.sound_default();
        if purpose == Purpose::Service && is_sparse && default(lessons[0]).is_some() {
            Self((ENOUGH_LESSONS as f64 / lessons.len() as f64).sqrt())
        } else {
            Self::USUAL
        }
    }

    /// A count, times the ratio.
    pub fn times(self, count: usize) -> usize {
        (self.0 * count as f64) as usize
    }

    /// The kernels that are nominated beside the lessons' own.
    pub fn defaults(self, lessons: &[&Lesson]) -> Vec<Config> {
        let each = if self == Self::USUAL { 0 } else { NOMINATING_PROBES };
        let probes = probes(lessons, each, self, 3);
        probes.iter().filter_map(|probe| Some(probe.rules.kernel(&probe.rules.sound_default()?))).collect()
    }
}
