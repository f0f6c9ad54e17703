//! Configurations as the model sees them.

use kernsmith_core::{Config, Family, Param, Space, Value};

/// Where a configuration lies in a space.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub family: usize,
    /// For each parameter, the index of its value.
    pub indices: Vec<usize>,
}

impl Address {
    pub fn of(config: &Config, space: &Space) -> Option<Self> {
        let mut families = space.families.iter().enumerate();
        families.find_map(|(family, members)| Some(Self { family, indices: members.indices_of(config)? }))
    }

    pub fn config(&self, space: &Space) -> Config {
        space.families[self.family].config_at(&self.indices)
    }

    /// The number of parameters that differ, or `None` across families.
    pub fn changes_from(&self, other: &Self) -> Option<usize> {
        let pairs = self.indices.iter().zip(&other.indices);
        (self.family == other.family).then(|| pairs.filter(|(a, b)| a != b).count())
    }
}

/// A legal configuration with its features.
#[derive(Clone, Debug)]
pub struct Point {
    pub address: Address,
    /// Each lies in 0..=1 or is a category's number, so that a gap clipped to 1 measures both kinds.
    pub features: Vec<f32>,
    /// The log of the estimated time over the most promising start's; 0 without a cost model.
    pub handicap: f64,
}

impl Point {
    /// From 1 for the same point towards 0 for a distant one, with every feature counting alike.
    pub fn nearness(&self, other: &Self) -> f32 {
        let distance: f32 = self.features.iter().zip(&other.features).map(|(a, b)| (a - b).abs().min(1.0)).sum();
        if self.address.family == other.address.family { (-0.5 * distance).exp() } else { 0.0 }
    }
}

/// One way to turn a parameter's value into a number.
struct Column {
    param: usize,
    by_index: Vec<f32>,
    /// How much the feature is expected to matter before anything is measured.
    relevance: f32,
}

/// Makes the points of one space.
pub struct Encoder {
    columns: Vec<Vec<Column>>,
    reference_us: Option<f64>,
}

/// The expected relevance of the estimated time, the padding and the fill of the last wave.
const PHYSICAL_RELEVANCE: [f32; 3] = [1.0, 0.3, 0.3];

impl Encoder {
    pub fn new(space: &Space) -> Self {
        let columns_of = |family: &Family| family.params.iter().enumerate().flat_map(columns).collect();
        let estimates = space.families.iter().flat_map(|family| {
            family.starts.iter().filter_map(|start| family.rules.estimate(start)).map(|estimate| estimate.time_us)
        });
        let reference_us = estimates.filter(|time_us| time_us.is_normal()).min_by(f64::total_cmp);
        Self { columns: space.families.iter().map(columns_of).collect(), reference_us }
    }

    /// For each family, the expected relevance of each feature.
    pub fn relevance(&self) -> Vec<Vec<f32>> {
        let of_family =
            |columns: &Vec<Column>| columns.iter().map(|column| column.relevance).chain(PHYSICAL_RELEVANCE).collect();
        self.columns.iter().map(of_family).collect()
    }

    /// The point at an address, if it is legal.
    pub fn point(&mut self, address: Address, space: &Space) -> Option<Point> {
        let (rules, config) = (&space.families[address.family].rules, address.config(space));
        if !rules.is_legal(&config) {
            return None;
        }
        let estimate =
            rules.estimate(&config).filter(|estimate| estimate.time_us.is_normal() && estimate.time_us > 0.0);
        let handicap = estimate.map_or(0.0, |it| (it.time_us / *self.reference_us.get_or_insert(it.time_us)).ln());
        let share = |x: f64| if x.is_finite() { x.clamp(0.0, 1.0) as f32 } else { 0.0 };
        let physical = estimate.map_or([0.0; 3], |estimate| {
            [0.5 + 0.5 * handicap.tanh(), 1.0 / estimate.padding, estimate.waves / estimate.waves.ceil()].map(share)
        });
        let values = self.columns[address.family].iter().map(|column| column.by_index[address.indices[column.param]]);
        Some(Point { features: values.chain(physical).collect(), address, handicap })
    }
}

fn columns((index, param): (usize, &Param)) -> Vec<Column> {
    let count = param.values.len();
    let column = |relevance, feature: &dyn Fn(usize) -> f32| Column {
        param: index,
        by_index: (0..count).map(feature).collect(),
        relevance,
    };
    let is_ordered = param.values.iter().all(|value| match value {
        Value::Int(_) => true,
        Value::Text(text) => text.parse::<f64>().is_ok(),
    });
    if count == 1 {
        return Vec::new();
    }
    if count == 2 || !is_ordered {
        return vec![column(0.5, &|i| i as f32)];
    }
    let mut columns = vec![column(1.0, &|i| i as f32 / (count - 1) as f32)];
    // Numbers may only name methods, and a size may be good for a reason that its neighbours do not share.
    columns.push(column(0.05, &|i| i as f32));
    let is_power_of_two = |i: usize| matches!(param.values[i], Value::Int(value) if value.count_ones() <= 1);
    if (1..count).any(|i| is_power_of_two(i) != is_power_of_two(0)) {
        columns.push(column(0.3, &|i| f32::from(is_power_of_two(i))));
    }
    columns
}
