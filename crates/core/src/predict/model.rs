//! The choice among one kind of problem's verified configurations.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::iter;

use serde::{Deserialize, Serialize};

use super::{Features, Form, Gaussian, Kind, Place, Prediction, Ranker, Verdict};
use crate::{Config, Launch, Rules};

/// About how many launches are ranked for a choice, which a program waits for.
const SHORTLIST: usize = 20;
/// The log of the least speed-up for which the vendor is passed over.
pub const LEAST_ADVANTAGE: f32 = 0.02;

/// A configuration of the portfolio.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// The [kernel](Rules::kernel).
    pub config: Config,
    /// The version of its family.
    pub family_version: u32,
    /// The configuration in the ranker's vocabulary.
    pub encoding: Vec<f32>,
    /// The shapes on which it is about the best.
    pub best_region: Gaussian,
}

/// A tuned shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Anchor {
    /// Where it lies.
    pub place: Place,
    /// The members that measured best there, each with what that adds to its score.
    pub favourites: Vec<(u16, f32)>,
    /// The log of the vendor's time over that of the members likely to be chosen, if a vendor was raced.
    pub advantage: Option<f32>,
}

/// What was learned about one kind of problem.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// The problems that it serves.
    pub kind: Kind,
    /// The portfolio, in the order of the configurations.
    pub members: Vec<Member>,
    /// The members that passed on edge shapes of each form, the most useful first.
    pub verified: BTreeMap<Form, Vec<u16>>,
    /// The keys of the kernels that they ran there, which a plan file carries.
    pub binaries: BTreeSet<String>,
    /// The kernels that failed there or misbehaved elsewhere, each with its family's version. No successor takes them up.
    pub barred: BTreeSet<(Config, u32)>,
    /// The shapes that it was trained on.
    pub anchors: Vec<Anchor>,
    /// Further than this from every anchor, the analytic default is the better guess.
    pub reach: f32,
    /// Orders the shortlist.
    pub ranker: Ranker,
    /// `None` if too few shapes were raced to generalise from.
    pub verdict: Option<Verdict>,
}

/// A legal launch of a member.
#[derive(Clone, Debug)]
pub struct Ranked<'a> {
    /// The member.
    pub member: &'a Member,
    /// The log of its expected time in microseconds.
    pub score: f32,
    index: u16,
    launch: Launch,
}

impl<'a> Ranked<'a> {
    /// The member as it would be launched.
    pub fn config(&self) -> Cow<'a, Config> {
        self.launch.applied_to(&self.member.config)
    }
}

#[derive(Clone, Copy)]
struct Neighbour<'a> {
    anchor: &'a Anchor,
    squared_distance: f32,
}

impl Neighbour<'_> {
    /// How far the anchor's own measurements speak for the shape: fully within a factor of 1.4, hardly past 2.5.
    fn closeness(&self) -> f32 {
        (-self.squared_distance * self.squared_distance).exp()
    }

    fn favour(&self, member: u16) -> Option<f32> {
        self.anchor.favourites.iter().find_map(|&(index, favour)| (index == member).then_some(favour))
    }
}

/// The nearest anchor, and the next if it is about as near, as on either side of a shape in a range.
struct Neighbours<'a>([Neighbour<'a>; 2]);

impl Neighbours<'_> {
    /// Between tuned shapes, the worse of the two races is better evidence than what a verdict infers.
    fn advantage(&self, inferred: f32) -> f32 {
        let [one, other] = self.0.map(|it| it.anchor.advantage.unwrap_or(inferred));
        let closeness = self.0[0].closeness();
        closeness * one.min(other) + (1.0 - closeness) * inferred
    }
}

impl Model {
    /// The verified members that may serve a shape, best first; none if the shape is out of reach.
    pub fn rank(&self, shape: &Features, rules: &dyn Rules) -> Vec<Ranked<'_>> {
        self.neighbours(shape)
            .map_or(Vec::new(), |near| self.rank_among(self.verified_for(shape), SHORTLIST, &near, shape, rules))
    }

    /// Like [`Model::rank`], among all the members, for a search that compiles and verifies whatever it tries.
    pub fn rank_all(&self, shape: &Features, rules: &dyn Rules) -> Vec<Ranked<'_>> {
        let all: Vec<_> = (0..=u16::MAX).take(self.members.len()).collect();
        self.neighbours(shape).map_or(Vec::new(), |near| self.rank_among(&all, usize::MAX, &near, shape, rules))
    }

    /// Where a member of another model is in this one.
    pub fn index_of(&self, member: &Member) -> Option<u16> {
        let index = self.members.binary_search_by(|own| own.config.cmp(&member.config)).ok()?;
        u16::try_from(index).ok().filter(|_| self.members[index].family_version == member.family_version)
    }

    /// Whether this model serves a form with a member of another.
    pub fn has_verified(&self, member: &Member, form: &Form) -> bool {
        self.index_of(member).zip(self.verified.get(form)).is_some_and(|(index, list)| list.contains(&index))
    }

    /// The best of the shortlist that is at hand, and its verdict against the vendor.
    pub fn choose(
        &self,
        shape: &Features,
        rules: &dyn Rules,
        is_at_hand: impl Fn(&Config) -> bool,
    ) -> Option<Prediction<'_>> {
        let near = self.neighbours(shape).filter(|_| self.ranker.is_trained())?;
        let shortlist = self.rank_among(self.verified_for(shape), SHORTLIST, &near, shape, rules);
        let (chosen, config) = shortlist.iter().map(|it| (it, it.config())).find(|(_, config)| is_at_hand(config))?;
        let best = shortlist[0].score;
        let inferred = self.verdict.as_ref().map_or(0.0, |verdict| verdict.advantage(shape, best));
        let advantage = near.advantage(inferred) - (chosen.score - best);
        let family_version = chosen.member.family_version;
        Some(Prediction { config, family_version, beats_vendor: advantage > LEAST_ADVANTAGE })
    }

    /// As for [`Predictor::advantage_of_default`](super::Predictor::advantage_of_default).
    pub fn advantage_of_default(&self, shape: &Features) -> Option<f32> {
        // A stored model may still have a ranker, whose verdict is about another kernel. Its races count all the same.
        let verdict = self.verdict.as_ref().filter(|_| !self.ranker.is_trained());
        Some(self.neighbours(shape)?.advantage(verdict.map_or(0.0, |verdict| verdict.advantage(shape, 0.0))))
    }

    /// As for [`Predictor::verified_default`](super::Predictor::verified_default).
    pub fn verified_default(&self, shape: &Features, rules: &dyn Rules) -> Option<(Config, u32)> {
        let default = rules.sound_default()?;
        let kernel = rules.kernel(&default);
        let mut verified = self.verified_for(shape).iter().map(|&index| &self.members[usize::from(index)]);
        // Such a model also lists whole configurations, where a newer one lists their kernels.
        let is_it = |config: &Config| *config == kernel || (self.ranker.is_trained() && rules.kernel(config) == kernel);
        let version = verified.find(|member| is_it(&member.config))?.family_version;
        let is_barred = self.barred.iter().any(|(barred, own)| *own == version && rules.kernel(barred) == kernel);
        (!is_barred).then_some((default, version))
    }

    fn verified_for(&self, shape: &Features) -> &[u16] {
        let list = self.verified.get(&shape.form).or_else(|| self.verified.get(&shape.form.for_any_operands()));
        list.map_or(&[], Vec::as_slice)
    }

    /// `None` if even the nearest anchor is out of reach.
    fn neighbours(&self, shape: &Features) -> Option<Neighbours<'_>> {
        let far = Neighbour { anchor: self.anchors.first()?, squared_distance: f32::INFINITY };
        let [mut first, mut second] = [far; 2];
        for anchor in &self.anchors {
            let neighbour = Neighbour { anchor, squared_distance: anchor.place.squared_distance(&shape.place) };
            if neighbour.squared_distance < second.squared_distance {
                let is_nearest = neighbour.squared_distance < first.squared_distance;
                (first, second) = if is_nearest { (neighbour, first) } else { (first, neighbour) };
            }
        }
        let second = if second.squared_distance <= first.squared_distance + 1.0 { second } else { first };
        (first.squared_distance <= self.reach * self.reach).then_some(Neighbours([first, second]))
    }

    fn rank_among(
        &self,
        members: &[u16],
        most: usize,
        near: &Neighbours,
        shape: &Features,
        rules: &dyn Rules,
    ) -> Vec<Ranked<'_>> {
        if !self.ranker.is_trained() {
            return Vec::new();
        }
        let favourites = near.0.iter().flat_map(|neighbour| &neighbour.anchor.favourites).map(|&(index, _)| index);
        let favourites: BTreeSet<_> = favourites.filter(|index| members.contains(index)).collect();
        let distance = |index: u16| ordinal(self.members[usize::from(index)].best_region.distance(shape));
        let mut queue: BinaryHeap<_> = members.iter().map(|&index| Reverse((distance(index), index))).collect();
        let others = iter::from_fn(|| Some(queue.pop()?.0.1)).filter(|index| !favourites.contains(index));

        let mut shortlist = Vec::with_capacity(SHORTLIST + 4);
        for index in favourites.iter().copied().chain(others) {
            if shortlist.len() >= most {
                break;
            }
            let member = &self.members[usize::from(index)];
            rules.launches(&member.config, &mut |launch| shortlist.push(Ranked { member, score: 0.0, index, launch }));
        }
        let scores = self.ranker.scores(shape, shortlist.iter().map(|it| (&it.member.encoding[..], &it.launch)));
        let weights = near.0.map(|neighbour| neighbour.closeness() / 2.0);
        for (ranked, score) in shortlist.iter_mut().zip(scores) {
            let favour = |side: usize| weights[side] * near.0[side].favour(ranked.index).unwrap_or(0.0);
            ranked.score = score + favour(0) + favour(1);
        }
        shortlist.sort_by_cached_key(|ranked| ordinal(ranked.score));
        shortlist
    }

    /// Whether evaluating it stays within every bound.
    pub(super) fn is_consistent(&self) -> bool {
        let Ranker { vocabulary, network } = &self.ranker;
        (!self.ranker.is_trained() || network.is_consistent(vocabulary.width()))
            && self.members.iter().all(|member| member.encoding.len() == vocabulary.length())
            && self.verified.values().flatten().all(|&index| usize::from(index) < self.members.len())
            && self.verdict.iter().flat_map(|it| &it.networks).all(|network| network.is_consistent(Verdict::WIDTH))
    }
}

/// An integer that is ordered as the number is, to well within any error of the model's.
fn ordinal(value: f32) -> i32 {
    (value * 65536.0) as i32
}
