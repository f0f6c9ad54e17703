//! What a call does with memory: it reads nothing outside its operands, and allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::{null, null_mut};

use kernsmith_core::conformance::Suite;
use kernsmith_core::trial::Data;
use kernsmith_core::{DType, DeviceKind};
use kernsmith_cpu::{Call, Plan};

use crate::{device, gemm, shared_plan, verify};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Zeros that end at a page which faults. Only the pages that are touched take memory.
struct Fenced {
    mapping: *mut u8,
    length: usize,
    first: *mut u8,
}

impl Fenced {
    fn new(bytes: usize) -> Self {
        const LARGEST_PAGE: usize = 64 << 10;
        let usable = bytes.next_multiple_of(LARGEST_PAGE);
        let (length, flags) = (usable + LARGEST_PAGE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
        // SAFETY: the mapping is new, and the fence is its last page.
        unsafe {
            let mapping = libc::mmap(null_mut(), length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            assert_ne!(mapping, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(mapping.add(usable), LARGEST_PAGE, libc::PROT_NONE), 0);
            Self { mapping: mapping.cast(), length, first: mapping.add(usable - bytes).cast() }
        }
    }
}

impl Drop for Fenced {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.mapping.cast(), self.length) };
    }
}

/// NaN padding cannot reveal a read into lanes that are thrown away; a fault does.
#[test]
fn nothing_is_read_past_an_operand() {
    for device in kernsmith_cpu::instruction_sets(2) {
        let suite = Suite { seed: 5_000, cases: 100, dtypes: DType::ALL.to_vec(), max_size: 40 };
        let space_of = |problem: &_| kernsmith_cpu::space(problem, &device);
        for case in
            suite.cases_of(kernsmith_core::Gemm::GROUP, &|problem| problem.canonical(DeviceKind::Cpu), &space_of)
        {
            let gemm = case.problem.as_gemm().unwrap();
            let [a, b] = [gemm.a(), gemm.b()].map(|layout| Fenced::new(layout.span() * gemm.dtype.bytes()));
            let c_bytes = gemm.c().span() * gemm.out.bytes();
            let (c, bias) = (Fenced::new(c_bytes), Fenced::new(gemm.n * gemm.out.bytes()));
            let call = Call { alpha: 1.0, beta: 1.0, a: a.first, b: b.first, c: c.first, bias: bias.first };
            for config in &case.configs {
                // SAFETY: each operand spans its layout.
                let result = unsafe {
                    Plan::new(gemm, config, &device).unwrap().run(&call);
                    std::slice::from_raw_parts(c.first, c_bytes)
                };
                assert!(result.iter().all(|&byte| byte == 0), "{gemm} with {config}");
            }
        }
    }
}

#[test]
fn offsets_may_pass_32_bits() {
    const FAR: usize = 1 << 31;
    let (gemm, device) = (gemm(&format!("gemm:3x3x3,lda={FAR},ldb={FAR},ldc={FAR}")), device(1));
    let elements = || (0..3).flat_map(|row| (0..3).map(move |column| (row, row * FAR + column)));
    for config in kernsmith_cpu::space(&gemm.into(), &device).families.iter().flat_map(|family| &family.starts) {
        let [a, c] = [(); 2].map(|()| Fenced::new(gemm.a().span() * size_of::<f32>()));
        let call = Call { alpha: 1.0, beta: 0.0, a: a.first, b: a.first, c: c.first, bias: null() };
        // SAFETY: each operand spans its layout.
        unsafe {
            elements().for_each(|(row, at)| *a.first.cast::<f32>().add(at) = (row + 1) as f32);
            Plan::new(&gemm, config, &device).unwrap().run(&call);
            assert!(elements().all(|(row, at)| *c.first.cast::<f32>().add(at) == (6 * (row + 1)) as f32), "{config}");
        }
    }
}

#[test]
fn only_the_first_call_allocates() {
    let gemm = gemm("gemm:40x50x300,dtype=bf16");
    let plan = shared_plan(&gemm, 1, "mn");
    assert!(plan.scratch_bytes() > 0);
    let allocations = [(); 3].map(|()| {
        let mut count = 0;
        verify(&gemm, Data::Integers, |call| {
            let before = ALLOCATIONS.get();
            // SAFETY: the operands are those of the plan's product.
            unsafe { plan.run(call) };
            count = ALLOCATIONS.get() - before;
        });
        count
    });
    assert_eq!(allocations[1..], [0, 0]);
}
