//! A device whose cost model is right, and whose kernels each suit only a few shapes, as a CPU's do.

use std::sync::Arc;

use kernsmith_core::predict::Predictor;
use kernsmith_core::{Config, Estimate, FailureKind, Family, Gemm, Param, Problem, Rules, Space};
use kernsmith_tune::learn::Lesson;

use crate::geometric_mean;
use crate::predictor::train;
use crate::simulated::{problems, timed};

const BLOCKS: [usize; 7] = [2, 8, 32, 128, 512, 2048, 8192];
const NAMES: [&str; 3] = ["bm", "bn", "bk"];

#[derive(Clone, Copy)]
struct Blocked {
    gemm: Gemm,
    offers_default: bool,
}

impl Blocked {
    fn of(problem: &Problem, offers_default: bool) -> Self {
        Self { gemm: *problem.as_gemm().unwrap(), offers_default }
    }

    fn sizes(self) -> impl Iterator<Item = (&'static str, usize)> {
        NAMES.into_iter().zip([self.gemm.m, self.gemm.n, self.gemm.k])
    }

    fn best(self) -> Config {
        let nearest = |size| BLOCKS.into_iter().min_by_key(|&block| misfit(block, size).to_bits()).unwrap() as i64;
        self.sizes().fold(Config::new("blocked"), |config, (name, size)| config.with(name, nearest(size)))
    }

    fn time_us(self, config: &Config) -> f64 {
        self.sizes().map(|(name, size)| 1.0 + 0.1 * misfit(config.size(name).unwrap(), size)).product()
    }

    /// A short search, which tries the default and one other kernel. `failure` also fails there.
    fn lesson(self, failure: Option<&Config>) -> Lesson {
        let (params, starts) = (NAMES.map(|name| Param::sizes(name, BLOCKS)).into(), vec![self.best()]);
        let family = Family { name: "blocked".into(), version: 1, params, starts, rules: Arc::new(self) };
        let times = [self.best(), self.best().with("bk", 128)].map(|it| (it.clone(), timed(self.time_us(&it))));
        let failure = failure.map(|it| (it.clone(), Err(FailureKind::Wrong.because(""))));
        Lesson::new(self.gemm.into(), Space { families: vec![family] }, times.into_iter().chain(failure), None).unwrap()
    }
}

fn misfit(block: usize, size: usize) -> f64 {
    (block as f64 / size as f64).log2().abs()
}

impl Rules for Blocked {
    fn is_legal(&self, _: &Config) -> bool {
        true
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        Some(Estimate::of_time(self.time_us(config)))
    }

    fn sound_default(&self) -> Option<Config> {
        self.offers_default.then(|| self.best())
    }

    fn of_other(&self, problem: &Problem) -> Option<Box<dyn Rules>> {
        Some(Box::new(Self::of(problem, self.offers_default)))
    }
}

fn taught(offers_default: bool, failure: Option<&Config>) -> Predictor {
    train(&problems(32, 3).iter().map(|it| Blocked::of(it, offers_default).lesson(failure)).collect::<Vec<_>>())
}

#[test]
fn few_lessons_choose_nearly_as_well_as_a_sound_default() {
    let [narrow, broad] = [false, true].map(|offers_default| {
        let predictor = taught(offers_default, None);
        geometric_mean(problems(100, 4).iter().filter_map(|problem| {
            let device = Blocked::of(problem, offers_default);
            Some(device.time_us(&device.best()) / device.time_us(&predictor.choose(problem, &device)?.config))
        }))
    });
    assert!(narrow < 0.88 && broad > 0.91, "{broad} against {narrow}");
}

#[test]
fn a_default_that_failed_is_not_nominated() {
    let [narrow, broad] = [false, true].map(|offers_default| taught(offers_default, None).models.remove(0));
    let added = broad.members.iter().find(|member| narrow.index_of(member).is_none()).unwrap();
    assert_eq!(taught(true, Some(&added.config)).models[0].index_of(added), None);
}
