//! Any operation that lowers to a formula, as an [`Operation`].

use std::fmt::Display;

use super::{Fused, Reducer, reference};
use crate::op::{Operand, Operation, Scalars};
use crate::predict::Outline;
use crate::trial::Bounds;
use crate::{DType, DeviceKind, Problem, Trial};

/// An operation that lowers to a formula, from which all the rest follows. The methods are [`Operation`]'s.
pub(crate) trait Lowered: Display {
    fn op(&self) -> &'static str;
    fn canonical_problem(&self) -> Problem;
    fn dtype(&self) -> DType;
    fn lower(&self) -> Fused;

    fn volume(&self) -> u64 {
        0
    }

    fn outline(&self) -> Option<Outline> {
        None
    }
}

impl<T: Lowered> Operation for T {
    fn op(&self) -> &'static str {
        Lowered::op(self)
    }

    fn canonical(&self, _: DeviceKind) -> Problem {
        self.canonical_problem()
    }

    fn dtype(&self) -> DType {
        Lowered::dtype(self)
    }

    fn operands(&self) -> Vec<Operand> {
        self.lower().operands()
    }

    fn align(&self) -> usize {
        self.lower().align
    }

    fn scalars(&self) -> Scalars {
        self.lower().scalars()
    }

    fn flops(&self) -> f64 {
        self.lower().flops()
    }

    fn bytes(&self) -> f64 {
        self.lower().bytes()
    }

    fn volume(&self) -> u64 {
        Lowered::volume(self)
    }

    fn reference(&self, trial: &Trial, slack: f64) -> Vec<Bounds> {
        reference::bounds(&self.lower(), trial, slack)
    }

    fn edge_trials(&self, random: Trial) -> Vec<Trial> {
        let (fused, mut trials) = (self.lower(), Vec::from(random.scalar_variations()));
        // The squares of `norm(a*x)` leave the type's range both ways with these.
        if fused.formula.reduction().is_some_and(|last| last.reducer == Reducer::Norm) {
            let exponent = if fused.dtype == DType::F64 { 700 } else { 90 };
            trials.extend([exponent, -exponent].map(|exponent| Trial { alpha: 2f64.powi(exponent), ..random }));
        }
        trials
    }

    fn outline(&self) -> Option<Outline> {
        Lowered::outline(self)
    }

    fn fused(&self) -> Option<Fused> {
        Some(self.lower())
    }
}
