//! The configurations that can compute one problem on one device. A space is described, never listed.

use std::borrow::Cow;
use std::sync::Arc;

use crate::{Config, ConfigError, Problem, Value};

/// A parameter and the values that it may take, in their natural order.
#[derive(Clone, Debug)]
pub struct Param {
    /// Its name in a configuration.
    pub name: Arc<str>,
    /// Its values; never empty.
    pub values: Vec<Value>,
}

impl Param {
    /// A parameter of sizes, counts or a 0/1 switch.
    pub fn sizes(name: &str, values: impl IntoIterator<Item = usize>) -> Self {
        Self { name: name.into(), values: values.into_iter().map(|value| Value::Int(value as i64)).collect() }
    }

    /// A parameter of named choices.
    pub fn choices(name: &str, values: &[&str]) -> Self {
        Self { name: name.into(), values: values.iter().map(|&value| value.into()).collect() }
    }
}

/// What a family's cost model expects of a configuration, before any measurement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The time of a call. Only its order among the configurations of one problem need be right.
    pub time_us: f64,
    /// The arithmetic done, with the padding of partial tiles, over the arithmetic needed: 1 or more.
    pub padding: f64,
    /// Units of work over the units that run at once.
    pub waves: f64,
    /// The bytes loaded and stored, counting operands that are read again.
    pub bytes_moved: f64,
    /// Whatever else the model worked out on the way, from which the predictor learns where it errs. They are counts and
    /// ratios, of which none under 1/64 matters. Each place has one meaning for all of a back end's families.
    pub terms: [f32; Self::TERMS],
}

impl Estimate {
    /// The room for [`terms`](Self::terms).
    pub const TERMS: usize = 22;

    /// An estimate of the time alone.
    #[inline]
    pub fn of_time(time_us: f64) -> Self {
        Self { time_us, padding: 1.0, waves: 1.0, bytes_moved: 0.0, terms: [0.0; Self::TERMS] }
    }

    /// This estimate with these terms.
    #[must_use]
    pub fn with_terms<const N: usize>(mut self, terms: [f64; N]) -> Self {
        const { assert!(N <= Self::TERMS) };
        self.terms.iter_mut().zip(&terms).for_each(|(own, &term)| *own = term as f32);
        self
    }
}

/// A legal way to run a kernel on a problem.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Launch {
    /// The parameters that are not compiled in. A configuration ignores those that it does not have.
    pub names: &'static [&'static str],
    /// Their values.
    pub sizes: [u32; 3],
    /// Its [estimate](Rules::estimate).
    pub estimate: Option<Estimate>,
}

impl Launch {
    /// A configuration as it stands.
    pub fn unchanged(estimate: Option<Estimate>) -> Self {
        Self { names: &[], sizes: [0; 3], estimate }
    }

    pub(crate) fn settings(&self) -> impl Iterator<Item = (&'static str, usize)> {
        self.names.iter().zip(self.sizes).map(|(&name, size)| (name, size as usize))
    }

    /// A kernel's configuration with these settings.
    pub fn applied_to<'a>(&self, kernel: &'a Config) -> Cow<'a, Config> {
        let mut config = Cow::Borrowed(kernel);
        self.settings().for_each(|(name, size)| config.to_mut().set_size(name, size));
        config
    }
}

/// A family's knowledge of one problem on one device. Its functions are pure and take microseconds.
pub trait Rules: Send + Sync {
    /// Whether a configuration, whose values all come from the family's parameters, can compute the problem.
    fn is_legal(&self, config: &Config) -> bool;

    /// The cost of a legal configuration, if the family has a model.
    fn estimate(&self, _config: &Config) -> Option<Estimate> {
        None
    }

    /// One name for all the configurations that differ from this only in how they are launched.
    fn kernel(&self, config: &Config) -> Config {
        config.clone()
    }

    /// Offers the few launches of a kernel that may suit this problem; none if it is not legal here.
    fn launches(&self, kernel: &Config, offer: &mut dyn FnMut(Launch)) {
        if self.is_legal(kernel) {
            offer(Launch::unchanged(self.estimate(kernel)));
        }
    }

    /// The problem's analytic default among all the device's families, if that is usually about as fast as what a search
    /// finds.
    fn sound_default(&self) -> Option<Config> {
        None
    }

    /// The rules of all the device's families for another problem, where that is much cheaper than its whole space.
    fn of_other(&self, _problem: &Problem) -> Option<Box<dyn Rules>> {
        None
    }

    /// The keys of the compiled kernels that a legal configuration runs, where serving needs them from the plan file.
    /// The first is the one that does the arithmetic.
    fn binaries(&self, _config: &Config) -> Vec<String> {
        Vec::new()
    }
}

impl<F: Fn(&Config) -> bool + Send + Sync> Rules for F {
    fn is_legal(&self, config: &Config) -> bool {
        self(config)
    }
}

/// The configurations of one kernel design.
#[derive(Clone)]
pub struct Family {
    /// The name in a configuration.
    pub name: Arc<str>,
    /// Raised whenever the kernel changes so that stored times or binaries no longer hold.
    pub version: u32,
    /// The parameters.
    pub params: Vec<Param>,
    /// Legal configurations worth trying first, the most promising first.
    pub starts: Vec<Config>,
    /// Legality and cost.
    pub rules: Arc<dyn Rules>,
}

impl Family {
    /// The configuration that takes value `indices[i]` of parameter `i`. It may be illegal.
    pub fn config_at(&self, indices: &[usize]) -> Config {
        let values = self.params.iter().zip(indices).map(|(param, &index)| (&param.name, &param.values[index]));
        values.fold(Config::new(self.name.clone()), |config, (name, value)| config.with(name.clone(), value.clone()))
    }

    /// The inverse of [`Family::config_at`], if the configuration has exactly this family's parameters and values.
    pub fn indices_of(&self, config: &Config) -> Option<Vec<usize>> {
        if config.family() != &*self.name || config.values().len() != self.params.len() {
            return None;
        }
        let index = |param: &Param| {
            let wanted = config.get(&param.name)?;
            param.values.iter().position(|value| value == wanted)
        };
        self.params.iter().map(index).collect()
    }

    /// Whether the configuration is a legal member.
    pub fn contains(&self, config: &Config) -> bool {
        self.indices_of(config).is_some() && self.rules.is_legal(config)
    }

    /// A uniformly random legal configuration, or `None` if many draws found none.
    pub fn sample(&self, rng: &mut fastrand::Rng) -> Option<Config> {
        const DRAWS: usize = 20_000;
        let points = self.params.iter().fold(1usize, |points, param| points.saturating_mul(param.values.len()));
        (0..DRAWS.min(points.saturating_mul(20))).find_map(|_| {
            let indices: Vec<_> = self.params.iter().map(|param| rng.usize(..param.values.len())).collect();
            Some(self.config_at(&indices)).filter(|config| self.rules.is_legal(config))
        })
    }

    /// This family with one parameter pinned, if anything legal is left.
    fn fixed(&self, name: &str, value: &Value) -> Option<Self> {
        if name == Config::FAMILY_KEY {
            return (*value == Value::from(&*self.name)).then(|| self.clone());
        }
        let mut family = self.clone();
        let param = family.params.iter_mut().find(|param| &*param.name == name && param.values.contains(value))?;
        param.values = vec![value.clone()];
        let mut starts: Vec<Config> = Vec::new();
        for start in self.starts.iter().map(|start| start.clone().with(name, value.clone())) {
            if family.contains(&start) && !starts.contains(&start) {
                starts.push(start);
            }
        }
        if starts.is_empty() {
            starts.push(family.sample(&mut fastrand::Rng::with_seed(0))?);
        }
        Some(Self { starts, ..family })
    }
}

/// Every family that can compute a problem, the most promising first.
#[derive(Clone, Default)]
pub struct Space {
    /// The families; none if the device cannot compute the problem.
    pub families: Vec<Family>,
}

impl Space {
    /// What is used with no measurement: the first start of the first family.
    pub fn default_config(&self) -> Option<&Config> {
        self.families.iter().find_map(|family| family.starts.first())
    }

    /// The family that a configuration names.
    pub fn family_of(&self, config: &Config) -> Option<&Family> {
        self.families.iter().find(|family| &*family.name == config.family())
    }

    /// Whether the configuration is a legal member.
    pub fn contains(&self, config: &Config) -> bool {
        self.family_of(config).is_some_and(|family| family.contains(config))
    }

    /// The part of this space where `name` is `value`. Families without that parameter are left out.
    pub fn fixed(&self, name: &str, value: &Value) -> Result<Self, ConfigError> {
        let families: Vec<_> = self.families.iter().filter_map(|family| family.fixed(name, value)).collect();
        if !families.is_empty() {
            return Ok(Self { families });
        }
        let params = || self.families.iter().flat_map(|family| &family.params);
        let values: Vec<Value> = match name {
            Config::FAMILY_KEY => self.families.iter().map(|family| Value::from(&*family.name)).collect(),
            _ => params().filter(|param| &*param.name == name).flat_map(|param| param.values.clone()).collect(),
        };
        Err(ConfigError(if values.is_empty() {
            let names = params().map(|param| Value::from(&*param.name)).chain([Config::FAMILY_KEY.into()]);
            format!("no kernel has a parameter `{name}`; there are {}", listed(names.collect()))
        } else if values.contains(value) {
            format!("no legal configuration has {name}={value}")
        } else {
            format!("`{name}` cannot be {value}; it takes {}", listed(values))
        }))
    }
}

fn listed(mut values: Vec<Value>) -> String {
    values.sort();
    values.dedup();
    values.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")
}
