//! An array that lies as an operand of a GEMM can.

use kernsmith_core::Trans;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::dlpack::Array;

/// A stack of matrices whose rows or columns are contiguous.
#[pyclass(frozen)]
pub struct Tensor {
    pub array: Array,
    /// Relative to row-major order.
    pub trans: Trans,
    pub ld: usize,
    /// From one matrix to the next; 0 if there is only one.
    pub stride: usize,
    /// Keeps the memory alive.
    _capsule: Py<PyCapsule>,
}

#[pymethods]
impl Tensor {
    /// Raises `BufferError` for a layout that a contiguous copy would mend.
    #[new]
    #[pyo3(signature = (capsule, managed_on = 0))]
    fn new(capsule: Bound<'_, PyCapsule>, managed_on: usize) -> PyResult<Self> {
        let array = Array::of(&capsule, managed_on)?;
        let ([matrices, rows, columns], [through, down, across]) = (array.shape, array.strides);
        // The stride of a dimension of one is never used, and may be anything.
        let ld = |lines: usize, length: usize, between: i64, along: i64| {
            let ld = if lines <= 1 || length == 0 { length.max(1) } else { usize::try_from(between).ok()? };
            ((length <= 1 || lines == 0 || along == 1) && ld >= length).then_some(ld)
        };
        let by_rows = ld(rows, columns, down, across).map(|ld| (Trans::N, ld));
        let lines = by_rows.or_else(|| ld(columns, rows, across, down).map(|ld| (Trans::T, ld)));
        let stride = if matrices <= 1 { Some(0) } else { usize::try_from(through).ok() };
        match lines.zip(stride) {
            Some(((trans, ld), stride)) if array.address.is_multiple_of(array.dtype.bytes()) => {
                Ok(Self { array, trans, ld, stride, _capsule: capsule.unbind() })
            }
            _ => Err(PyBufferError::new_err("not a GEMM's layout")),
        }
    }
}
