//! What is known about a value without running the model.

use std::rc::Rc;

use super::quantized::Stored;
use crate::tensor::{Operand, volume};
use crate::{Element, Role, Tensor, Text};

/// NumPy's limit.
pub(super) const MAX_RANK: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct Fact {
    pub element: Option<Element>,
    pub shape: Option<Vec<u64>>,
    /// Row-major, and as many as the shape says. Sizes are exact in an `f64`.
    pub values: Option<Vec<f64>>,
    /// If it is a sequence, its tensors.
    pub items: Option<Rc<[Fact]>>,
    /// If only products read it, what they read in its place.
    pub stored: Option<Stored>,
}

impl Fact {
    pub const UNKNOWN: Self = Self { element: None, shape: None, values: None, items: None, stored: None };
    /// Enough for any arithmetic on shapes.
    pub const MAX_VALUES: usize = 256;

    /// A size that ONNX could not hold comes from a broken file, and is unknown.
    pub fn new(element: Option<Element>, shape: Vec<u64>) -> Self {
        let possible = shape.len() <= MAX_RANK && shape.iter().all(|&size| size < 1 << 48);
        Self { element, shape: possible.then_some(shape), ..Self::UNKNOWN }
    }

    pub fn list(element: Element, values: Vec<f64>) -> Self {
        Self::new(Some(element), vec![values.len() as u64]).with_values(Some(values))
    }

    pub fn number(element: Element, value: f64) -> Self {
        Self::new(Some(element), Vec::new()).with_values(Some(vec![value]))
    }

    pub fn sequence(items: Vec<Self>) -> Self {
        Self { items: Some(items.into()), ..Self::UNKNOWN }
    }

    pub fn elements(&self) -> Option<u64> {
        self.shape.as_deref().map(volume)
    }

    pub fn with_values(self, values: Option<Vec<f64>>) -> Self {
        let values =
            values.filter(|values| values.len() <= Self::MAX_VALUES && Some(values.len() as u64) == self.elements());
        Self { values, ..self }
    }

    /// With the value at each index computed, if there are few enough and all are known.
    pub fn filled(self, value: impl Fn(&[u64]) -> Option<f64>) -> Self {
        let Some(shape) = self.shape.as_deref().filter(|shape| volume(shape) <= Self::MAX_VALUES as u64) else {
            return self;
        };
        let mut index = vec![0; shape.len()];
        let values = (0..volume(shape)).map(|mut offset| {
            for (position, size) in index.iter_mut().zip(shape).rev() {
                (*position, offset) = (offset % size, offset / size);
            }
            value(&index)
        });
        let values = values.collect();
        self.with_values(values)
    }

    /// The value at an index, which may have more axes than the tensor, as in broadcasting.
    pub fn at(&self, index: &[u64]) -> Option<f64> {
        let (values, shape) = (self.values.as_ref()?, self.shape.as_ref()?);
        let mut axes = index.get(index.len().checked_sub(shape.len())?..)?.iter().zip(shape);
        let offset = axes.try_fold(0, |offset: u64, (&position, &size)| match size {
            1 => Some(offset),
            _ => (position < size).then(|| offset.saturating_mul(size).saturating_add(position)),
        });
        values.get(usize::try_from(offset?).ok()?).copied()
    }

    /// This type with another shape, and no values.
    pub fn shaped(&self, shape: Vec<u64>) -> Self {
        Self::new(self.element, shape)
    }

    /// This shape with another type, and no values.
    pub fn typed(&self, element: Option<Element>) -> Self {
        Self { element, shape: self.shape.clone(), ..Self::UNKNOWN }
    }

    pub fn scalar(&self) -> Option<f64> {
        self.values.as_deref().filter(|values| values.len() == 1).map(|values| values[0])
    }

    pub fn integers(&self) -> Option<Vec<i64>> {
        Some(self.values.as_ref()?.iter().map(|&value| value as i64).collect())
    }

    pub fn operand(&self) -> Option<Operand> {
        Some(Operand::new(self.shape.clone()?, self.element))
    }

    pub fn shown_values(&self) -> Option<Vec<f64>> {
        self.values.clone().filter(|values| values.len() <= Tensor::MAX_VALUES)
    }

    pub fn tensor(&self, name: &Text, role: Role) -> Tensor {
        Tensor {
            name: name.clone(),
            role,
            element: self.element,
            shape: self.shape.clone(),
            values: self.shown_values(),
            ..Tensor::default()
        }
    }
}
