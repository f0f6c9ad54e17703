//! Races a prepared product against LIBXSMM 1's kernel on small f32 cubes. `benchmarks/cpu/run.sh` runs it.

use std::error::Error;
use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::ptr::null;
use std::time::Instant;

use kernsmith::{Layout, MatMut, MatRef, Prepared};

type Kernel = unsafe extern "C" fn(*const f32, *const f32, *mut f32);
/// The sizes; then leading dimensions, alpha, beta, flags and prefetching, each null for its default.
type Dispatch = unsafe extern "C" fn(c_int, c_int, c_int, Int, Int, Int, Float, Float, Int, Int) -> *const c_void;
type Int = *const c_int;
type Float = *const f32;

const SIZES: [usize; 6] = [8, 16, 23, 32, 64, 96];
const TURNS: usize = 301;

#[repr(align(64))]
struct Matrix([f32; 96 * 96]);

fn nanoseconds(calls: usize, mut call: impl FnMut()) -> f64 {
    let start = Instant::now();
    (0..calls).for_each(|_| call());
    start.elapsed().as_secs_f64() * 1e9 / calls as f64
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: xsmm LIBXSMM.so")?;
    // SAFETY: the user names the library, and `Dispatch` is the type in its header.
    let library = unsafe { libloading::Library::new(&path) }?;
    // SAFETY: as above.
    let dispatch = *unsafe { library.get::<Dispatch>("libxsmm_smmdispatch") }?;
    let matrix = |period: usize| Box::new(Matrix(std::array::from_fn(|index| (index % period) as f32 - 3.0)));
    let (a, b, mut c) = (matrix(7), matrix(11), matrix(1));

    println!("| Cube | Kernel | Ours, ns | LIBXSMM, ns | Speed-up |\n|---|---|---|---|---|");
    let mut product_of_ratios = 1.0;
    for size in SIZES {
        let (layout, n) = (Layout::row_major(size, size), size as c_int);
        let prepared = Prepared::<f32>::new(layout, layout, layout)?;
        // SAFETY: it returns null or a kernel for these sizes.
        let kernel: Option<Kernel> =
            unsafe { std::mem::transmute(dispatch(n, n, n, null(), null(), null(), &1.0, &0.0, null(), null())) };
        let kernel = kernel.ok_or("LIBXSMM has no kernel for this processor")?;
        let (a_view, b_view) = (MatRef::new(&a.0, layout)?, MatRef::new(&b.0, layout)?);

        let calls = 20_000_000 / size.pow(3).max(2_000);
        let mut turns = Vec::new();
        for _ in 0..TURNS {
            let mut c_view = MatMut::new(&mut c.0, layout)?;
            let run = || black_box(&prepared).run(1.0, a_view, b_view, 0.0, c_view.reborrow()).expect("layouts match");
            let ours = nanoseconds(calls, run);
            let answer = c.0[..size * size].to_vec();
            c.0.fill(f32::NAN);
            // SAFETY: each matrix holds the largest cube. LIBXSMM is column-major, so A and B change places.
            let theirs = nanoseconds(calls, || unsafe { kernel(b.0.as_ptr(), a.0.as_ptr(), c.0.as_mut_ptr()) });
            assert!(answer == c.0[..size * size], "the two kernels disagree");
            turns.push((ours, theirs));
        }
        turns.sort_by(|x, y| (x.1 / x.0).total_cmp(&(y.1 / y.0)));
        let (ours, theirs) = turns[TURNS / 2];
        println!("| {size} | {:?} | {ours:.1} | {theirs:.1} | {:.2} |", prepared.origin(), theirs / ours);
        product_of_ratios *= theirs / ours;
    }
    println!("| all | | | | {:.2} |", product_of_ratios.powf(1.0 / SIZES.len() as f64));
    Ok(())
}
