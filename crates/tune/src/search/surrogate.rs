//! A Gaussian process over the configurations tried, which says what an untried one is likely to gain.

use kernsmith_core::Timing;

use super::covariance::Covariance;
use super::factor::{Factor, dot};
use super::point::Point;

/// A configuration that was proposed or observed.
pub struct Tried {
    pub point: Point,
    /// The log of its time: infinite if it failed, `None` while it is pending.
    pub log_time: Option<f64>,
    pub timing: Option<Timing>,
}

/// What is kept per candidate so that its forecast costs one short update per measurement.
#[derive(Default)]
pub struct Projection {
    epoch: usize,
    solution: Vec<f64>,
    unexplained: f64,
}

/// The model. It predicts a *loss*: 0 for the best time so far, rising to 1 for the slowest quarter and for failures.
/// How slow the worst configurations are says nothing about where the optimum lies.
#[derive(Default)]
pub struct Surrogate {
    covariance: Covariance,
    /// The tried points that the factor covers, by index.
    members: Vec<usize>,
    factor: Factor,
    /// How many tried points were either made members or passed over.
    considered: usize,
    /// How many outcomes were known at the last fit. Projections of another epoch are stale.
    epoch: usize,
    scale: Scale,
    whitened: Vec<f64>,
    variance: f64,
}

/// The share of the measured configurations that have a loss under 1.
const GRADED_SHARE: f64 = 0.75;
/// Log times closer than this never span the whole range of losses, so that noise is not taken for a landscape.
const LEAST_WIDTH: f64 = 0.15;
/// How much of a difference in estimated time is expected to be real.
const TRUST_IN_ESTIMATES: f64 = 0.7;
/// Real spaces are rougher than the kernel assumes, so its doubt is scaled up.
const DOUBT: f64 = 1.2;
/// Fitting is cubic in the points, so a long search fits on fewer than it predicts from, and bounds both.
const MOST_FITTED: usize = 128;
const MOST_MEMBERS: usize = 256;

/// The map from log times to losses.
#[derive(Default)]
struct Scale {
    /// The log times that have a loss under 1, in order.
    graded: Vec<f64>,
    width: f64,
    /// The mean loss that the cost model does not explain.
    level: f64,
}

impl Scale {
    fn new(tried: &[Tried]) -> Self {
        let mut graded: Vec<_> = tried.iter().filter_map(|it| it.log_time).filter(|time| time.is_finite()).collect();
        graded.sort_by(f64::total_cmp);
        graded.truncate((graded.len() as f64 * GRADED_SHARE) as usize + 1);
        let width = graded.last().map_or(0.0, |last| last - graded[0]).max(LEAST_WIDTH);
        let unlevelled = Self { graded, width, level: 0.0 };
        let residuals: Vec<_> = tried.iter().filter_map(|it| unlevelled.residual(it)).collect();
        Self { level: residuals.iter().sum::<f64>() / residuals.len().max(1) as f64, ..unlevelled }
    }

    /// Half by distance and half by rank: one far better time would otherwise make all others look alike.
    fn loss(&self, log_time: f64) -> f64 {
        let Some(best) = self.graded.first() else { return 1.0 };
        let rank = self.graded.partition_point(|&other| other < log_time) as f64 / self.graded.len() as f64;
        0.5 * (rank + ((log_time - best) / self.width).min(1.0))
    }

    fn prior(&self, point: &Point) -> f64 {
        self.level + TRUST_IN_ESTIMATES * (point.handicap / self.width).asinh()
    }

    fn residual(&self, tried: &Tried) -> Option<f64> {
        Some(self.loss(tried.log_time?) - self.prior(&tried.point))
    }
}

impl Surrogate {
    pub fn new(covariance: Covariance) -> Self {
        Self { covariance, ..Self::default() }
    }

    /// Takes in what was proposed or observed since the last call.
    pub fn update(&mut self, tried: &[Tried]) {
        self.scale = Scale::new(tried);
        let known = tried.iter().filter(|it| it.log_time.is_some()).count();
        if known >= self.epoch + (self.epoch / 8).clamp(4, 32) {
            self.refit(tried);
            self.epoch = known;
        }
        (self.considered..tried.len()).for_each(|index| self.admit(tried, index));
        self.considered = tried.len();

        // A pending point is believed to turn out as predicted. That lowers the doubt around it and moves no mean,
        // so the members of a batch spread out.
        self.whitened.clear();
        for &member in &self.members {
            let residual = self.scale.residual(&tried[member]);
            self.whitened.push(residual.map_or(0.0, |residual| self.factor.next_element(&self.whitened, residual)));
        }
        let measured = self.members.iter().filter(|&&member| tried[member].log_time.is_some()).count();
        // Two imagined measurements keep the model from being certain after a few equal times.
        self.variance = (dot(&self.whitened, &self.whitened) + 2.0 * 0.2) / (measured + 2) as f64;
    }

    fn refit(&mut self, tried: &[Tried]) {
        let sample = informative(tried, MOST_FITTED);
        let points: Vec<_> = sample.iter().map(|&index| &tried[index].point).collect();
        let residuals: Vec<_> = sample.iter().filter_map(|&index| self.scale.residual(&tried[index])).collect();
        self.covariance.fit(&points, &residuals);

        self.members.clear();
        self.factor = Factor::default();
        let pending = (0..tried.len()).filter(|&index| tried[index].log_time.is_none()).rev().take(MOST_MEMBERS / 4);
        informative(tried, MOST_MEMBERS).into_iter().chain(pending).for_each(|index| self.admit(tried, index));
        self.considered = tried.len();
    }

    fn admit(&mut self, tried: &[Tried], index: usize) {
        let point = &tried[index].point;
        let column = |row: usize| self.covariance.between(point, &tried[self.members[row]].point);
        self.factor.push(column, self.covariance.of_measurement(point));
        self.members.push(index);
    }

    /// The expected improvement on the best time, as a share of it.
    pub fn expected_improvement(&self, tried: &[Tried], point: &Point, projection: &mut Projection) -> f64 {
        if projection.epoch != self.epoch || projection.solution.is_empty() {
            projection.epoch = self.epoch;
            projection.solution.clear();
            projection.unexplained = self.covariance.between(point, point);
        }
        let known = projection.solution.len();
        let column = |row: usize| self.covariance.between(point, &tried[self.members[row]].point);
        self.factor.extend_solution(&mut projection.solution, column);
        projection.unexplained -= dot(&projection.solution[known..], &projection.solution[known..]);

        let mean = self.scale.prior(point) + dot(&projection.solution, &self.whitened);
        let deviation = DOUBT * (self.variance * projection.unexplained.max(1e-9)).sqrt();
        self.scale.width * deviation * normal_excess(-mean / deviation)
    }
}

/// At most `count` measured points: the fastest half, and an even sample of the rest.
fn informative(tried: &[Tried], count: usize) -> Vec<usize> {
    let mut measured: Vec<_> = tried.iter().enumerate().filter_map(|(index, it)| Some((it.log_time?, index))).collect();
    measured.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (fastest, rest) = measured.split_at(measured.len().min(count / 2));
    let kept = rest.len().min(count / 2);
    fastest.iter().chain((0..kept).map(|i| &rest[i * rest.len() / kept])).map(|&(_, index)| index).collect()
}

/// E[max(z + X, 0)] for a standard normal X.
fn normal_excess(z: f64) -> f64 {
    // The tail is the density over a polynomial, fitted to within 5% of its own small value.
    let x = z.abs();
    let density = (-0.5 * x * x).exp() / std::f64::consts::TAU.sqrt();
    z.max(0.0) + density / (1.0 + x * (1.2533 + x * (0.62 + 0.03 * x)))
}
