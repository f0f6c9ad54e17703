//! Finding legal configurations in a space that is too large to list.

use fastrand::Rng;
use kernsmith_core::Space;

use super::point::{Address, Encoder, Point};

/// A parameter with more values than this offers its nearest ones and a sample of the rest.
const MOST_NEIGHBOUR_VALUES: usize = 32;
/// Families up to this size are swept in full before a space is called exhausted; larger ones get as many draws.
const MOST_SWEPT: usize = 1 << 20;

/// The source of a search's points.
pub struct Sampler {
    pub space: Space,
    pub encoder: Encoder,
    pub rng: Rng,
    /// Every member, where the space came as a list: such a space can be far too sparse to hit by chance.
    listed: Vec<Address>,
    /// For each family, how many of its combinations the sweep has passed.
    swept: Vec<usize>,
}

impl Sampler {
    pub fn new(space: Space, listed: Vec<Address>, seed: u64) -> Self {
        let (encoder, swept) = (Encoder::new(&space), vec![0; space.families.len()]);
        Self { space, encoder, rng: Rng::with_seed(seed), listed, swept }
    }

    pub fn point(&mut self, address: Address) -> Option<Point> {
        self.encoder.point(address, &self.space)
    }

    /// A random legal point, if `draws` draws find one. Families take equal shares, whatever their size.
    pub fn draw(&mut self, draws: usize) -> Option<Point> {
        if let Some(address) = self.rng.choice(&self.listed).cloned() {
            return self.point(address);
        }
        let family = self.rng.choice(0..self.space.families.len())?;
        (0..draws).find_map(|_| {
            let address = self.random_address(family);
            self.point(address)
        })
    }

    fn random_address(&mut self, family: usize) -> Address {
        let params = self.space.families[family].params.iter();
        Address { family, indices: params.map(|param| self.rng.usize(..param.values.len())).collect() }
    }

    /// `from` with a few parameters changed at random, if that is legal. This moves where draws never land.
    pub fn mutate(&mut self, from: &Address, changes: usize) -> Option<Point> {
        let mut address = from.clone();
        for _ in 0..changes {
            let param = self.rng.choice(0..address.indices.len())?;
            address.indices[param] = self.rng.usize(..self.space.families[from.family].params[param].values.len());
        }
        self.point(address)
    }

    /// The points that differ from `centre` in one parameter, leaving out those that `is_known`. Where a constraint
    /// forbids a change alone, it is tried with a step of another parameter.
    pub fn neighbours(&mut self, centre: &Address, is_known: impl Fn(&Address) -> bool) -> Vec<Point> {
        let counts: Vec<_> = self.space.families[centre.family].params.iter().map(|param| param.values.len()).collect();
        let moved = |from: &Address, param: usize, index: usize| {
            let mut address = from.clone();
            address.indices[param] = index;
            address
        };
        let mut points = Vec::new();
        for (param, &count) in counts.iter().enumerate() {
            let here = centre.indices[param];
            for index in self.values_near(here, count) {
                let address = moved(centre, param, index);
                if is_known(&address) {
                    continue;
                }
                if let Some(point) = self.point(address.clone()) {
                    points.push(point);
                } else if index.abs_diff(here) == 1 {
                    for other in (0..counts.len()).filter(|&other| other != param) {
                        let steps = [centre.indices[other].wrapping_sub(1), centre.indices[other] + 1];
                        let repairs = steps.into_iter().filter(|&step| step < counts[other]);
                        let repairs = repairs.map(|step| moved(&address, other, step)).filter(|it| !is_known(it));
                        points.extend(repairs.filter_map(|repair| self.point(repair)));
                    }
                }
            }
        }
        points
    }

    fn values_near(&mut self, here: usize, count: usize) -> Vec<usize> {
        let mut indices: Vec<_> = (0..count.min(MOST_NEIGHBOUR_VALUES)).collect();
        if count > MOST_NEIGHBOUR_VALUES {
            indices = (here.saturating_sub(4)..count.min(here + 5)).collect();
            indices.resize_with(MOST_NEIGHBOUR_VALUES, || self.rng.usize(..count));
        }
        indices.retain(|&index| index != here);
        indices
    }

    /// The last resort: any legal point that was not tried.
    pub fn sweep(&mut self, is_tried: impl Fn(&Address) -> bool) -> Option<Point> {
        if !self.listed.is_empty() {
            let address = self.listed.iter().find(|address| !is_tried(address))?.clone();
            return self.point(address);
        }
        for family in 0..self.swept.len() {
            let counts: Vec<_> = self.space.families[family].params.iter().map(|param| param.values.len()).collect();
            let combinations = counts.iter().fold(1usize, |product, &count| product.saturating_mul(count));
            while self.swept[family] < combinations.min(MOST_SWEPT) {
                let address = if combinations > MOST_SWEPT {
                    self.random_address(family)
                } else {
                    let digit = |rest: &mut usize, &count: &usize| Some(std::mem::replace(rest, *rest / count) % count);
                    Address { family, indices: counts.iter().scan(self.swept[family], digit).collect() }
                };
                self.swept[family] += 1;
                if !is_tried(&address)
                    && let Some(point) = self.point(address)
                {
                    return Some(point);
                }
            }
        }
        None
    }
}
