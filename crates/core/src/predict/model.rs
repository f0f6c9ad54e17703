//! The choice among one kind of problem's verified configurations.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Forest, Kind, Place, Prediction, Ranker, Shape, Variant};
use crate::{Config, Fitted, Rules};

/// How many tuned shapes vote on the shortlist.
const VOTERS: usize = 8;
/// The log of the least speed-up for which the vendor is passed over.
const LEAST_ADVANTAGE: f32 = 0.02;

/// A configuration of the portfolio.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// The configuration.
    pub config: Config,
    /// The version of its family.
    pub family_version: u32,
    /// The variants for which it passed on edge shapes.
    pub variants: Vec<Variant>,
}

/// A tuned shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Anchor {
    /// Where it lies.
    pub place: Place,
    /// For each member, the log of its time over the best time, in hundredths.
    pub regrets: Vec<u8>,
    /// The log of the vendor's time over that of the members likely to be chosen, if a vendor was raced.
    pub advantage: Option<f32>,
}

/// Predicts an [advantage](Anchor::advantage) from the shape and the physical terms of the chosen configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// The trees.
    pub forest: Forest,
    /// What is taken off their prediction to allow for its error.
    pub margin: f32,
}

/// What was learned about one kind of problem.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// The problems that it serves.
    pub kind: Kind,
    /// The portfolio.
    pub members: Vec<Member>,
    /// The keys of the kernels that its members ran on edge shapes, which a plan file carries.
    pub binaries: BTreeSet<String>,
    /// The shapes that it was trained on.
    pub anchors: Vec<Anchor>,
    /// Further than this from every anchor, the analytic default is the better guess.
    pub reach: f32,
    /// Orders the shortlist.
    pub ranker: Ranker,
    /// `None` if too few shapes were raced to generalise from.
    pub verdict: Option<Verdict>,
}

/// A legal member with its score; lower is faster.
#[derive(Clone, Debug)]
pub struct Ranked<'a> {
    /// The member.
    pub member: &'a Member,
    /// The member as it would be launched.
    pub fitted: Fitted<'a>,
    /// The log of its expected time, up to a constant.
    pub score: f32,
}

struct Neighbour<'a> {
    anchor: &'a Anchor,
    squared_distance: f32,
}

impl Neighbour<'_> {
    /// How far the anchor's own measurements speak for the shape: fully within a factor of 1.4, hardly past 2.5.
    fn closeness(&self) -> f32 {
        (-self.squared_distance * self.squared_distance).exp()
    }
}

impl Model {
    /// The shortlist for a shape, best first; empty if the shape is out of reach.
    pub fn rank(&self, shape: &Shape, rules: &dyn Rules) -> Vec<Ranked<'_>> {
        self.rank_among(&self.neighbours(shape), shape, rules)
    }

    /// Whether a shape is near enough to those that were tuned.
    pub fn reaches(&self, shape: &Shape) -> bool {
        !self.neighbours(shape).is_empty()
    }

    /// The best of the shortlist that is at hand, and its verdict against the vendor.
    pub fn choose(
        &self,
        shape: &Shape,
        rules: &dyn Rules,
        is_at_hand: impl Fn(&Config) -> bool,
    ) -> Option<Prediction<'_>> {
        let neighbours = self.neighbours(shape);
        let shortlist = self.rank_among(&neighbours, shape, rules);
        let best = shortlist.first()?.score;
        let Ranked { member, fitted, score, .. } = shortlist.into_iter().find(|it| is_at_hand(&it.fitted.config))?;
        let handicap = score - best;
        let inferred = self.verdict.as_ref().map_or(0.0, |verdict| {
            let row: Vec<_> = Ranker::row(shape, fitted.estimate, []).map(|value| [value]).collect();
            verdict.forest.predict(&row)[0] - verdict.margin
        });
        // Between tuned shapes, as in a range, the worse of the two on either side is better evidence than any tree.
        let closeness = neighbours[0].closeness();
        let beside = neighbours.iter().take(2).filter(|it| it.squared_distance <= neighbours[0].squared_distance + 1.0);
        let seen = beside.map(|it| it.anchor.advantage.unwrap_or(inferred)).fold(f32::INFINITY, f32::min);
        let beats_vendor = closeness * seen + (1.0 - closeness) * inferred - handicap > LEAST_ADVANTAGE;
        Some(Prediction { config: fitted.config, family_version: member.family_version, beats_vendor })
    }

    /// The nearest anchors, nearest first; none if even that is out of reach.
    fn neighbours(&self, shape: &Shape) -> Vec<Neighbour<'_>> {
        let mut nearest = Vec::<Neighbour>::with_capacity(VOTERS + 1);
        for anchor in &self.anchors {
            let squared_distance = anchor.place.squared_distance(&shape.place);
            if nearest.len() < VOTERS || squared_distance < nearest[VOTERS - 1].squared_distance {
                let position = nearest.partition_point(|other| other.squared_distance <= squared_distance);
                nearest.insert(position, Neighbour { anchor, squared_distance });
                nearest.truncate(VOTERS);
            }
        }
        if nearest.first().is_some_and(|it| it.squared_distance <= self.reach * self.reach) {
            nearest
        } else {
            Vec::new()
        }
    }

    fn rank_among<'a>(&'a self, neighbours: &[Neighbour], shape: &Shape, rules: &dyn Rules) -> Vec<Ranked<'a>> {
        let Some(nearest) = neighbours.first() else {
            return Vec::new();
        };
        let weight = |neighbour: &Neighbour| (neighbour.squared_distance + 0.05).powi(-2);
        let scale = 0.01 / neighbours.iter().map(weight).sum::<f32>();
        let mut votes: Vec<_> = self.members.iter().map(|member| (0.0, member)).collect();
        for neighbour in neighbours {
            let weight = scale * weight(neighbour);
            votes.iter_mut().zip(&neighbour.anchor.regrets).for_each(|(vote, &it)| vote.0 += weight * f32::from(it));
        }
        votes.retain(|(_, member)| member.variants.contains(&shape.variant));
        votes.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));

        let fit =
            |(score, member): (f32, &'a Member)| Some(Ranked { member, fitted: rules.fit(&member.config)?, score });
        let mut shortlist: Vec<_> = votes.into_iter().filter_map(fit).take(Ranker::BATCH).collect();
        let scores = self.ranker.score_batch(shape, shortlist.iter().map(|it| &it.fitted));
        let say_of_votes = 0.7 * nearest.closeness();
        for (ranked, score) in shortlist.iter_mut().zip(scores) {
            ranked.score = say_of_votes * ranked.score + (1.0 - say_of_votes) * score;
        }
        shortlist.sort_by(|a, b| a.score.total_cmp(&b.score));
        shortlist
    }

    /// Whether evaluating it stays within every bound.
    pub(super) fn is_consistent(&self) -> bool {
        let width = self.ranker.vocabulary.width();
        self.ranker.forest.is_consistent(Ranker::CONFIG + width)
            && self.verdict.as_ref().is_none_or(|verdict| verdict.forest.is_consistent(Ranker::CONFIG))
    }
}
