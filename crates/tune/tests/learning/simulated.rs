//! A GPU-like device whose times are a formula, and whose cost model knows only part of that formula.

use std::sync::Arc;

use fastrand::Rng;
use kernsmith_core::*;

const UNITS: f64 = 64.0;

#[derive(Clone, Copy)]
pub struct Simulated(pub Gemm);

impl Simulated {
    pub fn of(problem: &Problem) -> Self {
        Self(*problem.as_gemm().unwrap())
    }

    fn families(self) -> Vec<Family> {
        let family = |name: &str, rows: &[usize]| {
            let params = vec![
                Param::sizes("bm", rows.iter().copied()),
                Param::sizes("bn", [16, 32, 64, 128, 256]),
                Param::sizes("bk", [8, 16, 32, 64]),
                Param::sizes("split", [1, 2, 4, 8, 16, 32]),
                Param::choices("order", &["rows", "columns", "zigzag"]),
            ];
            Family { name: name.into(), version: 1, params, starts: Vec::new(), rules: Arc::new(self) }
        };
        vec![family("tiled", &[16, 32, 64, 128, 256]), family("stream", &[1, 4, 8])]
    }

    pub fn space(self) -> Space {
        let mut families = self.families();
        for family in &mut families {
            let mut starts = members(family);
            starts.retain(|config| config.text("order") == Some("rows") && config.size("bk") == Some(16));
            starts.sort_by_cached_key(|config| self.estimate(config).unwrap().time_us.to_bits());
            family.starts = starts.into_iter().take(4).collect();
        }
        families.retain(|family| !family.starts.is_empty());
        families.sort_by_key(|family| self.estimate(&family.starts[0]).unwrap().time_us.to_bits());
        Space { families }
    }

    pub fn time_us(self, config: &Config) -> f64 {
        let [bm, bn, bk, split] = sizes(config);
        let Gemm { m, n, k, trans_a, .. } = self.0;
        let best_order = if m > 4 * n { "columns" } else { "zigzag" };
        let order = if config.text("order") == Some(best_order) { 1.0 } else { 1.15 };
        let best_bk = if k > 512 { 64.0 } else { 16.0 };
        let depth = 1.0 + 0.08 * (bk / best_bk).log2().abs();
        let spills = if bm * bn > 16_384.0 { 1.4 } else { 1.0 };
        let strided = if trans_a == Trans::T && config.family() == "stream" { 1.6 } else { 1.0 };
        self.estimate(config).unwrap().time_us * order * depth * spills * strided + 0.3 * split.log2()
    }

    pub fn optimum_us(self) -> f64 {
        let all = self.families().iter().flat_map(members).collect::<Vec<_>>();
        all.iter().map(|config| self.time_us(config)).fold(f64::INFINITY, f64::min)
    }

    /// The vendor has one good tile for large products, and never splits the sums.
    pub fn vendor_us(self) -> f64 {
        let config = "kernel=tiled,bm=128,bn=128,bk=16,split=1".parse().unwrap();
        0.8 * self.estimate(&config).unwrap().time_us
    }

    /// Measures with 2% of noise.
    pub fn evaluator(self, seed: u64) -> Noisy {
        Noisy { device: self, rng: Rng::with_seed(seed), log: Vec::new() }
    }
}

fn sizes(config: &Config) -> [f64; 4] {
    ["bm", "bn", "bk", "split"].map(|name| config.size(name).unwrap() as f64)
}

pub fn members(family: &Family) -> Vec<Config> {
    let extend = |configs: Vec<Config>, param: &Param| {
        let with =
            |config: Config| param.values.iter().map(move |it| config.clone().with(param.name.clone(), it.clone()));
        configs.into_iter().flat_map(with).collect()
    };
    let mut configs = family.params.iter().fold(vec![Config::new(family.name.clone())], extend);
    configs.retain(|config| family.rules.is_legal(config));
    configs
}

impl Rules for Simulated {
    fn is_legal(&self, config: &Config) -> bool {
        let [bm, bn, bk, split] = sizes(config);
        let fits = (bm + bn) * bk <= 16_384.0 && (split == 1.0 || split * bk <= self.0.k as f64);
        fits && (config.family() == "tiled" || self.0.m <= 32)
    }

    fn of_other(&self, problem: &Problem) -> Option<Box<dyn Rules>> {
        Some(Box::new(Self::of(problem)))
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        let [bm, bn, _, split] = sizes(config);
        let [m, n, k, batch] = [self.0.m, self.0.n, self.0.k, self.0.batch].map(|size| size as f64);
        let tiles = (m / bm).ceil() * (n / bn).ceil();
        let waves = tiles * batch * split / UNITS;
        let step_us = (bm * bn / 2e5).max((bm + bn) / 4e3);
        let time_us = 2.0 + waves.ceil() * (k / split + 24.0) * step_us;
        Some(Estimate {
            padding: tiles * bm * bn / (m * n),
            waves,
            bytes_moved: tiles * batch * k * (bm + bn),
            ..Estimate::of_time(time_us)
        })
    }
}

pub struct Noisy {
    device: Simulated,
    rng: Rng,
    pub log: Vec<(Config, Outcome)>,
}

impl Noisy {
    pub fn evaluate(&mut self, config: &Config) -> Outcome {
        let outcome = timed(self.device.time_us(config) * (0.97 + 0.06 * self.rng.f64()));
        self.log.push((config.clone(), outcome.clone()));
        outcome
    }
}

pub fn timed(time_us: f64) -> Outcome {
    Ok(Timing { time_us, spread: 0.0, samples: 1 })
}

pub fn device(id: DeviceId) -> Device {
    let spec = device::CudaSpec { capability: 90, multiprocessors: 64, shared_bytes: 0, l2_bytes: 0 };
    let [model, software, unique] = [(); 3].map(|()| "simulated".to_owned());
    Device { id, model, threads: 0, software, unique, memory_bytes: 1 << 36, hardware: Hardware::Cuda(spec) }
}

/// Products with sizes from 2 to 8192, evenly in the logarithm.
pub fn problems(count: usize, seed: u64) -> Vec<Problem> {
    let mut rng = Rng::with_seed(seed);
    let problem = |_| {
        let [m, n, k] = [(); 3].map(|()| 2f64.powf(1.0 + 12.0 * rng.f64()) as usize);
        let trans_a = if rng.bool() { Trans::T } else { Trans::N };
        Gemm { trans_a, ..Gemm::new(m, n, k, DType::F32) }.tight().into()
    };
    (0..count).map(problem).collect()
}
