//! The untried points among which the next proposal is chosen.
//!
//! The pool lasts for the whole search. It gains the neighbours of promising points and loses its least promising
//! members, so it climbs the expected improvement a little with every proposal.

use std::collections::HashSet;

use super::point::{Address, Point};
use super::surrogate::{Projection, Surrogate, Tried};

pub struct Contender {
    pub point: Point,
    /// The expected improvement when last scored.
    pub promise: f64,
    /// Whether its neighbours were added.
    pub explored: bool,
    projection: Projection,
}

#[derive(Default)]
pub struct Pool {
    contenders: Vec<Contender>,
    addresses: HashSet<Address>,
    /// How many of the first contenders have a score from the present model.
    scored: usize,
}

impl Pool {
    pub fn contenders(&self) -> &[Contender] {
        &self.contenders
    }

    pub fn contains(&self, address: &Address) -> bool {
        self.addresses.contains(address)
    }

    pub fn add(&mut self, point: Point) {
        if self.addresses.insert(point.address.clone()) {
            self.contenders.push(Contender { point, promise: 0.0, explored: false, projection: Projection::default() });
        }
    }

    pub fn remove(&mut self, address: &Address) {
        if self.addresses.remove(address) {
            self.contenders.retain(|contender| contender.point.address != *address);
        }
        self.scored = 0;
    }

    /// Scores the contenders that are new, or all of them if the model has changed.
    pub fn score(&mut self, surrogate: &Surrogate, tried: &[Tried], model_changed: bool) {
        for contender in &mut self.contenders[if model_changed { 0 } else { self.scored }..] {
            contender.promise = surrogate.expected_improvement(tried, &contender.point, &mut contender.projection);
        }
        self.scored = self.contenders.len();
    }

    /// The most promising contender that passes a test.
    pub fn best(&mut self, test: impl Fn(&Contender) -> bool) -> Option<&mut Contender> {
        self.contenders.iter_mut().filter(|contender| test(contender)).max_by(|a, b| a.promise.total_cmp(&b.promise))
    }

    /// Drops all but the `count` most promising contenders and those that `keep` names.
    pub fn prune(&mut self, count: usize, keep: impl Fn(&Address) -> bool) {
        self.contenders.sort_by(|a, b| b.promise.total_cmp(&a.promise));
        let first_dropped = count.min(self.contenders.len());
        for dropped in self.contenders.extract_if(first_dropped.., |contender| !keep(&contender.point.address)) {
            self.addresses.remove(&dropped.point.address);
        }
        self.scored = 0;
    }
}
