//! Reading and checking the calls of levels 1 and 2, as the reference BLAS does.

use std::ptr::{self, null_mut};

use kernsmith_core::problem::{Blas, Routine};
use kernsmith_core::{DType, FloatState, Order, Problem, Trans};
use kernsmith_cpu::{Arguments, FormulaPlan};
use kernsmith_dispatch::{Cache, Reason};
use kernsmith_dropin::system::{Frame, Next, contain};

use crate::elements::Elements;
use crate::flags::{self, Effect};
use crate::reader::{Position, Reader, load, require};
use crate::screen::Size;
use crate::serve::{CallKey, Decisions, serve};
use crate::site::{Interface, Site};

/// Calls this small pass uncounted. No kernel can gain on them, and NumPy makes one whenever it is imported, which
/// would put the CPU into the log of every program for a GPU.
const TRIVIAL_ELEMENTS: usize = 4;

/// One call, as its caller spelled it.
struct Call {
    blas: Blas,
    a: *mut u8,
    /// Each vector's lowest address, whichever way it is walked.
    x: *mut u8,
    y: *mut u8,
    /// Alpha and beta.
    scalars: [f64; 2],
}

/// What the product of its sizes says of a call. They need not be legal.
#[inline(always)]
pub fn size(volume: i64) -> Size {
    if volume <= TRIVIAL_ELEMENTS as i64 { Size::Trivial } else { Size::Unpredicted(volume as u64) }
}

/// Serves, forwards or refuses one call.
///
/// # Safety
/// The reader must hold the frame's arguments, which must be those of this routine.
#[inline(always)]
pub unsafe fn handle(site: &'static Site, frame: &Frame, mut reader: Reader, routine: Routine) -> Next {
    // SAFETY: the caller's contract.
    let read = unsafe {
        if routine.has_matrix() { read_level_2(&mut reader, routine) } else { Ok(read_level_1(&mut reader, routine)) }
    };
    match read {
        Err(position) => site.refuse(position),
        // Libraries differ in these corners, so a host keeps its own ways.
        Ok(None) if site.rival().is_some() => site.target,
        Ok(Some(call)) if call.is_for_the_host() && site.rival().is_some() => site.target,
        Ok(None) => {
            frame.set_real(0);
            None
        }
        // SAFETY: the caller's contract.
        Ok(Some(call)) => contain(site.target, || unsafe { call.compute(site, frame) }),
    }
}

/// Gives `None` where the reference returns at once, with a result of zero if it has one.
#[inline(always)]
unsafe fn read_level_1(next: &mut Reader, routine: Routine) -> Option<Call> {
    // SAFETY: the arguments are read in the routine's order.
    let (n, alpha, x, incx, (y, incy)) = unsafe {
        let (n, alpha) =
            (next.size(), if matches!(routine, Routine::Axpy | Routine::Scal) { next.real() } else { 1.0 });
        (
            n,
            alpha,
            next.address(),
            next.size(),
            if routine.has_y() { (next.address(), next.size()) } else { (null_mut(), 1) },
        )
    };
    let is_idle = match routine {
        Routine::Axpy => alpha == 0.0,
        Routine::Scal => incx <= 0 || alpha == 1.0,
        Routine::Asum | Routine::Iamax => incx <= 0,
        _ => false,
    };
    (n > 0 && !is_idle).then(|| {
        let blas = Blas { incx: incx as isize, incy: incy as isize, ..Blas::new(routine, 1, n as usize, next.dtype) };
        Call { blas, a: null_mut(), x, y, scalars: [alpha, 0.0] }
    })
}

#[inline(always)]
unsafe fn read_level_2(next: &mut Reader, routine: Routine) -> Result<Option<Call>, Position> {
    let is_gemv = routine == Routine::Gemv;
    // SAFETY: the arguments are read in the routine's order.
    unsafe {
        let (order, trans) = (next.order()?, if is_gemv { next.trans(1)? } else { Trans::N });
        let (m, n, alpha) = (next.size(), next.size(), next.real());
        let early_matrix = is_gemv.then(|| (next.address(), next.size()));
        let (x, incx, beta) = (next.address(), next.size(), if is_gemv { next.real() } else { 1.0 });
        let (y, incy) = (next.address(), next.size());
        let (a, lda) = early_matrix.unwrap_or_else(|| (next.address(), next.size()));

        let has_room = lda >= if order == Order::Col { m } else { n }.max(1);
        let checks = match is_gemv {
            true => [(m >= 0, 2), (n >= 0, 3), (has_room, 6), (incx != 0, 8), (incy != 0, 11)],
            false => [(m >= 0, 1), (n >= 0, 2), (incx != 0, 5), (incy != 0, 7), (has_room, 9)],
        };
        checks.into_iter().try_for_each(|(is_allowed, position)| require(is_allowed, position))?;
        let (lda, incx, incy, beta_zero) = (lda as usize, incx as isize, incy as isize, beta == 0.0 || !is_gemv);
        let blas =
            Blas { order, trans, lda, incx, incy, beta_zero, ..Blas::new(routine, m as usize, n as usize, next.dtype) };
        Ok((m > 0 && n > 0 && (alpha != 0.0 || beta != 1.0)).then_some(Call { blas, a, x, y, scalars: [alpha, beta] }))
    }
}

impl CallKey for Blas {
    type Plan = FormulaPlan;
    const THREADS: fn(&FormulaPlan) -> usize = FormulaPlan::threads;

    fn problem(&self) -> Problem {
        Problem::Blas(self.canonical())
    }
}

impl Call {
    #[inline(always)]
    unsafe fn compute(&self, site: &Site, frame: &Frame) -> Next {
        static DECISIONS: Decisions<Blas> = Cache::new();
        let Self { blas: Blas { routine, order, dtype, .. }, a, x, y, .. } = *self;
        if self.is_degenerate() {
            // SAFETY: the caller's contract.
            return site.rival().and(site.target).or_else(|| unsafe { self.step_through() });
        }
        let mut result = 0u64;
        let into = (&raw mut result).cast::<u8>();
        let arrays: &[_] = match routine {
            Routine::Scal => &[x],
            Routine::Axpy | Routine::Copy | Routine::Swap => &[x, y],
            Routine::Dot => &[x, y, into],
            Routine::Asum | Routine::Nrm2 | Routine::Iamax => &[x, into],
            Routine::Ger if order == Order::Col => &[a, y, x],
            Routine::Gemv | Routine::Ger => &[a, x, y],
        };
        let effect = match routine {
            Routine::Iamax => Effect::Probes { keeps: 0 },
            Routine::Nrm2 => Effect::Probes { keeps: FloatState::INEXACT },
            Routine::Dot | Routine::Asum => Effect::Overwrites,
            Routine::Gemv if self.blas.beta_zero => Effect::Overwrites,
            _ => Effect::Updates,
        };
        let has_host = site.target.is_some();
        // SAFETY: the caller's contract, and these are the operands of the canonical problem.
        let next = serve(&DECISIONS, site, &self.blas, effect, |plan| unsafe {
            // Some libraries skip the lines whose factor is 0, and so make no NaN of an infinity there.
            if routine == Routine::Ger && has_host && !self.has_finite_vectors() {
                return Err(Reason::NotFinite);
            }
            let run = || plan.run(&Arguments { arrays, scalars: &self.scalars });
            if routine == Routine::Gemv && has_host && self.scales_a_line_by_zero() {
                return self.undone_on_a_nan(run);
            }
            run();
            match routine {
                Routine::Nrm2 if has_host && !load(into, dtype).is_finite() => return Err(Reason::NotFinite),
                // Our kernels stop at a NaN. Each library has its own answer then.
                Routine::Iamax if load(self.element_of_x(*into.cast::<u64>() as usize), dtype).is_nan() => {
                    if has_host {
                        return Err(Reason::NotFinite);
                    }
                    *into.cast() = self.position_past_nans() as u64;
                }
                _ => {}
            }
            Ok(())
        });
        match routine {
            _ if next.is_some() => {}
            Routine::Iamax => {
                frame.set_integer(result as usize + usize::from(site.symbol.interface == Interface::Fortran))
            }
            Routine::Dot | Routine::Asum | Routine::Nrm2 => {
                // SAFETY: the plan has written a number of this type.
                frame.set_real(if dtype == DType::F64 { result } else { unsafe { *into.cast::<u32>() }.into() })
            }
            _ => {}
        }
        next
    }

    /// For a positive increment.
    fn element_of_x(&self, index: usize) -> *const u8 {
        self.x.wrapping_add(index * self.blas.incx.unsigned_abs() * self.blas.dtype.bytes())
    }

    /// The reference's `iamax`, which passes over any NaN but a first one.
    #[cold]
    unsafe fn position_past_nans(&self) -> usize {
        // SAFETY: the caller's contract.
        let size = |index| unsafe { load(self.element_of_x(index), self.blas.dtype) }.abs();
        (1..self.blas.n).fold(0, |leader, index| if size(index) > size(leader) { index } else { leader })
    }

    /// Whether the vectors of a `ger` hold no NaN or infinity.
    unsafe fn has_finite_vectors(&self) -> bool {
        let Blas { m, n, incx, incy, dtype, .. } = self.blas;
        // SAFETY: the caller's contract.
        unsafe {
            Elements::new(self.x, m, incx, dtype).are_finite() && Elements::new(self.y, n, incy, dtype).are_finite()
        }
    }

    /// The x and y of a `gemv`.
    fn factor_and_result(&self) -> [Elements; 2] {
        let Blas { m, n, trans, incx, incy, dtype, .. } = self.blas;
        let (terms, sums) = if trans == Trans::N { (n, m) } else { (m, n) };
        [Elements::new(self.x, terms, incx, dtype), Elements::new(self.y, sums, incy, dtype)]
    }

    /// Whether a `gemv` adds up whole lines of A, of which a library may skip one.
    unsafe fn scales_a_line_by_zero(&self) -> bool {
        let adds_lines = (self.blas.order == Order::Col) == (self.blas.trans == Trans::N);
        // SAFETY: the caller's contract.
        adds_lines && unsafe { self.factor_and_result()[0].has_zero() }
    }

    /// Runs a `gemv`, and leaves it to the host if its result is not finite.
    unsafe fn undone_on_a_nan(&self, run: impl FnOnce()) -> Result<(), Reason> {
        let [_, y] = self.factor_and_result();
        // SAFETY: the caller's contract.
        unsafe {
            let before = if self.blas.beta_zero { Vec::new() } else { y.saved() };
            let checked = || {
                run();
                y.are_finite().then_some(()).ok_or(Reason::NotFinite)
            };
            flags::run(Effect::Overwrites, true, checked).inspect_err(|_| y.restore(&before))
        }
    }

    #[inline(always)]
    fn is_for_the_host(&self) -> bool {
        let Blas { routine, m, n, incx, .. } = self.blas;
        m.saturating_mul(n) <= TRIVIAL_ELEMENTS
            || (routine == Routine::Nrm2 && incx <= 0)
            || (routine == Routine::Gemv && self.x == self.y)
    }

    /// Whether this is one of the calls that no kernel is verified on.
    #[inline(always)]
    fn is_degenerate(&self) -> bool {
        let Blas { routine, incx, incy, .. } = self.blas;
        match routine {
            Routine::Axpy | Routine::Copy => incy == 0 || self.may_share_elements(),
            Routine::Swap => incx == 0 || incy == 0 || self.may_share_elements(),
            // Whether a NaN times zero is zero depends on the library.
            Routine::Scal | Routine::Gemv => self.scalars[0] == 0.0,
            _ => false,
        }
    }

    /// Whether x and y could have an element in common. Old programs shift an array by copying it onto itself, which
    /// works only in the reference's order. Two rows of a column-major matrix interleave, but share nothing.
    #[inline(always)]
    fn may_share_elements(&self) -> bool {
        let Blas { n, dtype, incx, incy, .. } = self.blas;
        let [step_x, step_y] = [incx, incy].map(|increment| increment.unsigned_abs().saturating_mul(dtype.bytes()));
        let (distance, lower_step) =
            (self.x.addr().abs_diff(self.y.addr()), if self.x < self.y { step_x } else { step_y });
        distance <= lower_step.saturating_mul(n - 1) && (step_x != step_y || distance.is_multiple_of(step_x))
    }

    /// Computes a degenerate call as the reference does, one element after another.
    #[cold]
    unsafe fn step_through(&self) -> Next {
        let (Blas { routine, m, n, dtype, trans, incx, incy, .. }, [alpha, beta]) = (self.blas, self.scalars);
        let length = if routine == Routine::Gemv && trans == Trans::N { m } else { n };
        for index in 0..length {
            let element = |start: *mut u8, increment: isize| {
                let steps = if increment < 0 { length - 1 - index } else { index };
                start.wrapping_add(steps * increment.unsigned_abs() * dtype.bytes())
            };
            let (x, y) = (element(self.x, incx), element(self.y, incy));
            // SAFETY: the caller's contract, and only elements that the routine uses are touched.
            unsafe {
                let store = |address: *mut u8, value: f64| match dtype {
                    DType::F64 => address.cast::<f64>().write_unaligned(value),
                    _ => address.cast::<f32>().write_unaligned(value as f32),
                };
                match routine {
                    Routine::Axpy => store(y, alpha * load(x, dtype) + load(y, dtype)),
                    Routine::Copy => ptr::copy(x, y, dtype.bytes()),
                    Routine::Swap => (0..dtype.bytes()).for_each(|byte| ptr::swap(x.add(byte), y.add(byte))),
                    Routine::Scal => store(x, alpha * load(x, dtype)),
                    _ => store(y, if beta == 0.0 { 0.0 } else { beta * load(y, dtype) }),
                }
            }
        }
        None
    }
}
