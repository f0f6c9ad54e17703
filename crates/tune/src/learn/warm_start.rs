//! Starting a search from what is already known.

use kernsmith_core::predict::{Features, Model, Predictor};
use kernsmith_core::{Config, Problem, Rules, Space};

use super::example::SpaceRules;

/// How many suggestions come from the predictor, from this device's nearest winners and from other devices'.
const PREDICTED: usize = 5;
const NEAREST: usize = 2;
const FOREIGN: usize = 2;
/// A winner on a shape further away than this is no better a guess than the family's own starts.
const FURTHEST_WINNER: f32 = 4.0;
/// The ranker's errors are seldom greater than this.
const CONTENDING_REGRET: f32 = 0.3;
const MOST_CONTENDERS: usize = 160;

/// What a store knows that bears on a new problem.
pub struct WarmStart {
    predictor: Predictor,
    winners: Vec<(Features, Config)>,
    foreign_winners: Vec<(Features, Config)>,
}

impl WarmStart {
    /// One that knows no winners yet.
    pub fn new(predictor: Predictor) -> Self {
        Self { predictor, winners: Vec::new(), foreign_winners: Vec::new() }
    }

    /// Replaces the predictor.
    pub fn set_predictor(&mut self, predictor: Predictor) {
        self.predictor = predictor;
    }

    /// Adds a winner on this device.
    pub fn add_winner(&mut self, problem: &Problem, config: Config) {
        self.winners.extend(Features::of(problem).map(|shape| (shape, config)));
    }

    /// Adds a winner on another device of the same back end.
    pub fn add_foreign_winner(&mut self, problem: &Problem, config: Config) {
        self.foreign_winners.extend(Features::of(problem).map(|shape| (shape, config)));
    }

    /// The model whose ranker knows a shape's kind. A stored one is not asked where the default is now served.
    fn ranking_model(&self, shape: &Features, space: &Space) -> Option<&Model> {
        let model = self.predictor.model(shape).filter(|model| model.ranker.is_trained());
        model.filter(|_| SpaceRules(space).sound_default().is_none())
    }

    /// Members of the space that are worth trying first, the most promising first.
    pub fn suggestions(&self, problem: &Problem, space: &Space) -> Vec<Config> {
        let Some(shape) = Features::of(problem) else { return Vec::new() };
        let (model, rules) = (self.ranking_model(&shape, space), SpaceRules(space));
        let served = model.and_then(|model| model.rank(&shape, &rules).into_iter().next());
        let ranked = model.map_or(Vec::new(), |model| model.rank_all(&shape, &rules));
        let predicted = served.iter().chain(ranked.iter().take(PREDICTED)).filter_map(|it| rules.nearest(&it.config()));
        let nearest = nearest_winners(&self.winners, &shape, space).take(NEAREST);
        let foreign = nearest_winners(&self.foreign_winners, &shape, space).take(FOREIGN);
        let mut suggestions = Vec::new();
        for config in predicted.chain(nearest).chain(foreign) {
            if !suggestions.contains(&config) {
                suggestions.push(config);
            }
        }
        suggestions
    }

    /// The many members of the space that the predictor thinks could win, the most promising first.
    pub fn contenders(&self, problem: &Problem, space: &Space) -> Vec<Config> {
        let rules = SpaceRules(space);
        let ranked =
            Features::of(problem).and_then(|shape| Some(self.ranking_model(&shape, space)?.rank_all(&shape, &rules)));
        let ranked = ranked.unwrap_or_default();
        let near = ranked.iter().take_while(|it| it.score < ranked[0].score + CONTENDING_REGRET);
        near.take(MOST_CONTENDERS).filter_map(|it| rules.nearest(&it.config())).collect()
    }
}

fn nearest_winners<'a>(
    winners: &'a [(Features, Config)],
    shape: &Features,
    space: &'a Space,
) -> impl Iterator<Item = Config> + use<'a> {
    let related = winners.iter().filter(|(other, _)| other.kind.op == shape.kind.op);
    let distance = |other: &Features| {
        let gap_in_types = if other.kind.dtype.bytes() == shape.kind.dtype.bytes() { 0.0 } else { 2.0 };
        other.place.squared_distance(&shape.place).sqrt() + gap_in_types
    };
    let mut near: Vec<_> =
        related.map(|(other, config)| (distance(other), config)).filter(|it| it.0 <= FURTHEST_WINNER).collect();
    near.sort_by(|a, b| a.0.total_cmp(&b.0));
    near.into_iter().filter_map(move |(_, config)| SpaceRules(space).nearest(config))
}
