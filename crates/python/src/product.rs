//! Three tensors, checked and described as a GEMM.

use kernsmith_core::{DType, DeviceId, Gemm, Math, Trans};
use kernsmith_dropin::alignment;
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::dlpack::Tensor;

/// C = A·B.
pub struct Product {
    /// Canonical.
    pub gemm: Gemm,
    pub device: DeviceId,
    /// Of A, B and C.
    pub addresses: [usize; 3],
}

/// How a tensor's matrices lie: by rows or by columns, how far apart the lines are, and how far apart the matrices.
fn storage(tensor: &Tensor) -> Option<(Trans, usize, usize)> {
    let ([matrices, rows, columns], [stride, down, across]) = (tensor.shape, tensor.strides);
    // The stride of a dimension of one is never used, and may be anything.
    let ld = |lines: usize, length: usize, between: i64, along: i64| {
        let ld = if lines <= 1 || length == 0 { length.max(1) } else { usize::try_from(between).ok()? };
        ((length <= 1 || lines == 0 || along == 1) && ld >= length).then_some(ld)
    };
    let by_rows = ld(rows, columns, down, across).map(|ld| (Trans::N, ld));
    let (trans, ld) = by_rows.or_else(|| ld(columns, rows, across, down).map(|ld| (Trans::T, ld)))?;
    Some((trans, ld, if matrices == 1 { 0 } else { stride.try_into().ok()? }))
}

impl Product {
    /// Raises `BufferError` for a layout that no GEMM describes, which a contiguous copy would mend.
    pub fn new(a: &Tensor, b: &Tensor, c: &Tensor, tf32: bool) -> PyResult<Self> {
        let ([batch, m, n], k) = (c.shape, a.shape[2]);
        let fits =
            |tensor: &Tensor, rows, columns| [[batch, rows, columns], [1, rows, columns]].contains(&tensor.shape);
        if [a.device, b.device] != [c.device; 2] {
            return Err(PyValueError::new_err(format!(
                "a is on {}, b on {} and out on {}",
                a.device, b.device, c.device
            )));
        } else if [a.dtype, b.dtype] != [c.dtype; 2] {
            return Err(PyTypeError::new_err(format!("a is {}, b is {} and out is {}", a.dtype, b.dtype, c.dtype)));
        } else if !fits(a, m, k) || !fits(b, k, n) {
            return Err(PyValueError::new_err(format!("{:?} times {:?} is not {:?}", a.shape, b.shape, c.shape)));
        } else if c.is_read_only {
            return Err(PyValueError::new_err("out is read-only"));
        }

        let (addresses, scattered) =
            ([a.address, b.address, c.address], || PyBufferError::new_err("not a GEMM's layout"));
        let (Some((trans_a, lda, stride_a)), Some((trans_b, ldb, stride_b)), Some((Trans::N, ldc, stride_c))) =
            (storage(a), storage(b), storage(c))
        else {
            return Err(scattered());
        };
        let math = if tf32 && a.dtype == DType::F32 && a.device != DeviceId::Cpu { Math::Tf32 } else { Math::Full };
        let (align, plain) = (alignment(addresses), Gemm::new(m, n, k, a.dtype));
        let gemm = Gemm { batch, math, trans_a, trans_b, lda, ldb, ldc, stride_a, stride_b, stride_c, align, ..plain };
        let [at_a, at_b, at_c] =
            [0, 1, 2].map(|i| addresses[i]..addresses[i] + gemm.layouts()[i].span() * a.dtype.bytes());
        if gemm.validate().is_err() || [at_a, at_b].iter().any(|input| input.start < at_c.end && at_c.start < input.end)
        {
            return Err(scattered());
        }
        // The CPU's kernels take any alignment, so its plans are not told apart by it.
        let align = if a.device == DeviceId::Cpu { Gemm::FULL_ALIGN } else { align };
        Ok(Self { gemm: Gemm { align, ..gemm }.canonical(), device: a.device, addresses })
    }
}
