//! The problems that a level tunes: for each class of operations, an endless, fixed sequence that fills the space of
//! shapes evenly. Stores hold their results, so a released sequence does not change.

use std::iter;

use fastrand::Rng;

use crate::predict::Features;
use crate::{DType, DeviceKind, Math, Problem};

/// Each problem is the loneliest of this many draws, which leaves no large gaps and does not crowd the corners.
const DRAWS: usize = 4;

/// One of the [classes](crate::problem::LEVEL_CLASSES) that `tune --level` names.
pub struct Class {
    /// What each of the three levels asks of it. A row has the problems that are searched, which find the kernels; those
    /// searched briefly after them, which train the choice among the kernels; and the evaluations of the cheapest searches.
    pub extents: fn(DeviceKind) -> [[usize; 3]; 3],
    pub(crate) seed: u64,
    /// A random problem, unless it is too small to be worth tuning.
    pub(crate) draw: fn(&mut Draw) -> Option<Problem>,
}

/// The state of one class's sequence.
pub(crate) struct Draw {
    pub device: DeviceKind,
    pub rng: Rng,
    /// The problems so far.
    pub turn: usize,
    /// 0 or 1, to take off a round size.
    pub ragged: usize,
}

/// Beyond these, a problem costs much to measure and behaves like a smaller one.
pub(crate) struct Bounds {
    pub size: f64,
    flops: f64,
    pub bytes: f64,
}

impl Draw {
    pub fn bounds(&self) -> Bounds {
        match self.device {
            DeviceKind::Cpu => Bounds { size: 24_000.0, flops: 8e8, bytes: 6e7 },
            DeviceKind::Cuda => Bounds { size: 65_536.0, flops: 2e11, bytes: 1e9 },
            DeviceKind::OpenCl => Bounds { size: 16_384.0, flops: 4e9, bytes: 1e8 },
        }
    }

    /// The types that take turns on this device, unless a class has its own.
    pub fn types(&self) -> &'static [(DType, Math)] {
        const BOTH: &[(DType, Math)] = &[(DType::F32, Math::Full), (DType::F64, Math::Full)];
        if self.device == DeviceKind::Cpu { BOTH } else { &BOTH[..1] }
    }

    /// Evenly spread in its logarithm, and a multiple of `unit` unless it is smaller.
    pub fn size(&mut self, most: f64, unit: usize) -> usize {
        let size = (1.5 * (most / 1.5).powf(self.rng.f64())) as usize;
        if size < unit.min(8) {
            size
        } else {
            size.next_multiple_of(unit.min(size.next_power_of_two() / 2).max(unit.min(8)))
        }
    }
}

impl Class {
    /// Its canonical problems on a kind of device.
    pub fn problems(&self, device: DeviceKind) -> impl Iterator<Item = Problem> {
        let (mut draw, mut shapes) = (Draw { device, rng: Rng::with_seed(self.seed), turn: 0, ragged: 0 }, Vec::new());
        iter::from_fn(move || {
            let (bounds, mut drawn) = (draw.bounds(), Vec::new());
            while drawn.len() < DRAWS {
                (draw.turn, draw.ragged) = (shapes.len(), draw.rng.usize(..2));
                let Some(problem) = (self.draw)(&mut draw).map(|problem| problem.canonical(device)) else { continue };
                let shape = Features::of(&problem)?;
                let kin = shapes.iter().filter(|other: &&Features| other.kind == shape.kind);
                let gaps = kin.map(|other| other.place.squared_distance(&shape.place));
                let loneliness = gaps.fold(f32::INFINITY, f32::min);
                if loneliness > 0.0 && problem.flops() <= bounds.flops && problem.bytes() <= bounds.bytes {
                    drawn.push((loneliness, problem, shape));
                }
            }
            let (_, problem, shape) = drawn.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
            shapes.push(shape);
            Some(problem)
        })
    }
}
