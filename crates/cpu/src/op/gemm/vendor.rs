//! Calling a vendor's product, in each of its types and with either width of integer.

use std::cell::RefCell;
use std::ffi::c_int;

use kernsmith_core::{DType, Gemm, Trans};

use crate::Call;
use crate::fortran::letter_of;
use crate::vendor::Blas;

const ROW_MAJOR: c_int = 101;

type In = *const u8;
type Out = *mut u8;
type GemmFn<T, I> = unsafe extern "C" fn(c_int, c_int, c_int, I, I, I, T, In, I, In, I, T, Out, I);
type FortranFn<T, I> = unsafe extern "C" fn(&u8, &u8, &I, &I, &I, &T, In, &I, In, &I, &T, Out, &I, usize, usize);
type GemvFn<T, I> = unsafe extern "C" fn(c_int, c_int, I, I, T, In, I, In, I, T, Out, I);
type StridedFn<T, I> = unsafe extern "C" fn(c_int, c_int, c_int, I, I, I, T, In, I, I, In, I, I, T, Out, I, I, I);
type List = *const In;
type GroupsFn<T, I> =
    unsafe extern "C" fn(c_int, &c_int, &c_int, &I, &I, &I, &T, List, &I, List, &I, &T, List, &I, I, &I);

/// The routine that a library's user might call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    /// `gemm`, once for each matrix of a batch.
    Gemm,
    /// `gemv` likewise, where C is a vector.
    Gemv,
    /// One call for a whole batch, given its strides.
    Strided,
    /// One call for a whole batch, given each matrix's address, as PyTorch makes it.
    Listed,
}

impl Style {
    pub const ALL: [Self; 4] = [Self::Gemm, Self::Gemv, Self::Strided, Self::Listed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Gemm => "gemm",
            Self::Gemv => "gemv",
            Self::Strided => "gemm_batch_strided",
            Self::Listed => "gemm_batch",
        }
    }
}

/// A routine with all its arguments but those of a [`Call`].
pub(super) struct Routine(Bound);

type Bound = Box<dyn Fn(&Call)>;

impl Routine {
    /// `None` if the library has no such routine, or its integers are too narrow for the product.
    pub fn new(blas: &Blas, gemm: &Gemm, style: Style) -> Option<Self> {
        let single = |value| value as f32;
        match (gemm.dtype == DType::F64, blas.has_wide_integers()) {
            (false, false) => bind::<f32, i32>(blas, gemm, style, single),
            (false, true) => bind::<f32, i64>(blas, gemm, style, single),
            (true, false) => bind::<f64, i32>(blas, gemm, style, f64::from),
            (true, true) => bind::<f64, i64>(blas, gemm, style, f64::from),
        }
        .map(Self)
    }

    /// The contract is that of [`crate::Plan::run`].
    #[inline]
    pub unsafe fn run(&self, call: &Call) {
        self.0(call);
    }
}

fn flag(trans: Trans) -> c_int {
    if trans == Trans::N { 111 } else { 112 }
}

/// The routine's name in CBLAS. MKL has 16-bit products, whose results are f32.
fn cblas_name(gemm: &Gemm, style: Style) -> Option<String> {
    match letter_of(gemm.dtype) {
        Some(letter) => Some(format!("cblas_{letter}{}", style.name())),
        None => (style == Style::Gemm && gemm.out == DType::F32).then(|| format!("cblas_gemm_{0}{0}f32", gemm.dtype)),
    }
}

/// `T` is the type of the scalars, and `I` that of the sizes.
fn bind<T: Copy + 'static, I: Copy + TryFrom<usize> + 'static>(
    blas: &Blas,
    gemm: &Gemm,
    style: Style,
    narrow: impl Fn(f64) -> T + 'static,
) -> Option<Bound> {
    let name = cblas_name(gemm, style)?;
    let int = |size: usize| I::try_from(size).ok();
    let (m, n, k) = (int(gemm.m)?, int(gemm.n)?, int(gemm.k)?);
    let (lda, ldb, ldc) = (int(gemm.lda)?, int(gemm.ldb)?, int(gemm.ldc)?);
    let (trans_a, trans_b) = (flag(gemm.trans_a), flag(gemm.trans_b));
    let Gemm { batch, stride_a, stride_b, stride_c, dtype, out, .. } = *gemm;
    let steps = [stride_a * dtype.bytes(), stride_b * dtype.bytes(), stride_c * out.bytes()];
    let operands = move |call: &Call, index: usize| {
        let [a, b, c] = steps.map(|step| index * step);
        (call.a.wrapping_add(a), call.b.wrapping_add(b), call.c.wrapping_add(c))
    };
    match style {
        Style::Gemm if !blas.has(&name) => {
            let routine: FortranFn<T, I> = blas.function(&format!("{}gemm_", letter_of(dtype)?))?;
            let [op_a, op_b] = [gemm.trans_a, gemm.trans_b].map(|trans| if trans == Trans::N { b'N' } else { b'T' });
            Some(Box::new(move |call| {
                let (alpha, beta) = (narrow(call.alpha), narrow(call.beta));
                for (a, b, c) in (0..batch).map(|index| operands(call, index)) {
                    // SAFETY: this is the Fortran signature, with the transposed product that column-major order makes
                    // of ours. `Routine::run`'s caller vouches for the operands.
                    unsafe { routine(&op_b, &op_a, &n, &m, &k, &alpha, b, &ldb, a, &lda, &beta, c, &ldc, 1, 1) };
                }
            }))
        }
        Style::Gemm => {
            let routine: GemmFn<T, I> = blas.function(&name)?;
            Some(Box::new(move |call| {
                let (alpha, beta) = (narrow(call.alpha), narrow(call.beta));
                for (a, b, c) in (0..batch).map(|index| operands(call, index)) {
                    // SAFETY: this is CBLAS's signature, and `Routine::run`'s caller vouches for the operands.
                    unsafe { routine(ROW_MAJOR, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc) };
                }
            }))
        }
        Style::Gemv if gemm.m.min(gemm.n) == 1 && gemm.k > 0 => {
            let routine: GemvFn<T, I> = blas.function(&name)?;
            let is_column = gemm.n == 1;
            let (matrix, trans, x_step, y_step) = if is_column {
                (gemm.a(), gemm.trans_a, if gemm.trans_b == Trans::N { ldb } else { int(1)? }, ldc)
            } else {
                (gemm.b(), gemm.trans_b.flipped(), if gemm.trans_a == Trans::T { lda } else { int(1)? }, int(1)?)
            };
            let (lines, length, ld) = (int(matrix.lines)?, int(matrix.length)?, int(matrix.ld)?);
            Some(Box::new(move |call| {
                let (alpha, beta) = (narrow(call.alpha), narrow(call.beta));
                for (a, b, y) in (0..batch).map(|index| operands(call, index)) {
                    let (matrix, x) = if is_column { (a, b) } else { (b, a) };
                    // SAFETY: as above.
                    unsafe {
                        routine(ROW_MAJOR, flag(trans), lines, length, alpha, matrix, ld, x, x_step, beta, y, y_step)
                    };
                }
            }))
        }
        // The libraries reject matrices that lie side by side or are shared.
        Style::Strided if batch > 1 && gemm.layouts().iter().all(|layout| layout.stride >= layout.tight_stride()) => {
            let routine: StridedFn<T, I> = blas.function(&name)?;
            let (sa, sb, sc, count) = (int(stride_a)?, int(stride_b)?, int(stride_c)?, int(batch)?);
            Some(Box::new(move |call| {
                let (alpha, beta, (a, b, c)) = (narrow(call.alpha), narrow(call.beta), operands(call, 0));
                // SAFETY: as above.
                unsafe {
                    routine(
                        ROW_MAJOR, trans_a, trans_b, m, n, k, alpha, a, lda, sa, b, ldb, sb, beta, c, ldc, sc, count,
                    )
                };
            }))
        }
        Style::Listed if batch > 1 => {
            let routine: GroupsFn<T, I> = blas.function(&name)?;
            let (groups, count, lists) = (int(1)?, int(batch)?, RefCell::new([const { Vec::new() }; 3]));
            Some(Box::new(move |call| {
                let (alpha, beta, mut lists) = (narrow(call.alpha), narrow(call.beta), lists.borrow_mut());
                // A program makes the lists whoever computes the product, so that is done only once here.
                for ((list, first), step) in lists.iter_mut().zip([call.a, call.b, call.c.cast_const()]).zip(steps) {
                    if list.first() != Some(&first) {
                        *list = (0..batch).map(|index| first.wrapping_add(index * step)).collect();
                    }
                }
                let [a, b, c] = lists.each_ref().map(|list| list.as_ptr());
                // SAFETY: as above.
                unsafe {
                    routine(
                        ROW_MAJOR, &trans_a, &trans_b, &m, &n, &k, &alpha, a, &lda, b, &ldb, &beta, c, &ldc, groups,
                        &count,
                    )
                };
            }))
        }
        Style::Gemv | Style::Strided | Style::Listed => None,
    }
}
