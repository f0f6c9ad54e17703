//! Products on the CPU, which always get one of our kernels.

use std::ptr::{self, with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::Arc;

use kernsmith_core::predict::Memo;
use kernsmith_core::{Device, Gemm};
use kernsmith_cpu::{Call, Plan};
use kernsmith_dispatch::cpu::choose;
use kernsmith_dispatch::{Origin, Plans, Reason};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::product::Product;

const REMEMBERED_SHAPES: usize = 4096;

pub struct Kernels {
    device: Device,
    prepared: Memo<Gemm, Option<Arc<(Plan, Origin)>>>,
}

impl Kernels {
    pub fn new() -> Result<Self, String> {
        Ok(Self { device: kernsmith_cpu::devices(None)?.remove(0), prepared: Memo::new(REMEMBERED_SHAPES) })
    }

    /// Computes a product.
    pub fn multiply(&self, product: &Product, plans: Option<&Plans>) -> PyResult<Origin> {
        let Product { gemm, addresses: [a, b, c], .. } = *product;
        let prepare = || choose(&gemm.into(), &self.device, plans.ok_or(Reason::NoPlans), None).ok().map(Arc::new);
        let prepared = self.prepared.get_or_insert_with(&gemm, prepare);
        let (plan, origin) =
            &*prepared.ok_or_else(|| PyValueError::new_err(format!("no kernel can compute {gemm}")))?;
        let (a, b, c) = (with_exposed_provenance(a), with_exposed_provenance(b), with_exposed_provenance_mut(c));
        // SAFETY: a product keeps its operands alive, and the plan is for their layouts.
        unsafe { plan.run(&Call { alpha: 1.0, beta: 0.0, a, b, c, bias: ptr::null() }) };
        Ok(*origin)
    }
}
