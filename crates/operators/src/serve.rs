//! Deciding who computes each result of a call, and computing those that our kernels win.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::time::Instant;

use kernsmith_aten::{Place, Tensor, Type};
use kernsmith_core::{DeviceId, DeviceKind, Problem};
use kernsmith_dispatch::{Cache, Origin, Reason};
use kernsmith_dropin::Mode;
use kernsmith_dropin::tally::{Caller, Counter, Fate};

use crate::signature::Signature;
use crate::spread::Sampler;
use crate::{cpu, cuda, torch};

/// No operator's problem has more. Their addresses are listed on the stack, since that is done on every call.
pub const MOST_OPERANDS: usize = 16;

/// Why a call is no problem of ours.
pub type Unsupported = &'static str;

/// One call of an operator that has `N` results.
pub trait Call<const N: usize> {
    /// The operator's name.
    fn name(&self) -> &'static str;

    /// Whether the program leaves it to the library that we race.
    fn is_usual(&self) -> bool {
        true
    }

    /// One of its tensors. The first is always there.
    fn tensor(&self, index: usize) -> &Tensor;

    /// The tensor that the program has given for its one result, if any.
    fn output(&self) -> Option<&Tensor> {
        None
    }

    /// Which results the program has asked for.
    fn wanted(&self) -> [bool; N];

    /// Has PyTorch's own kernel compute some of them. The others are undefined.
    fn forward(&self, wanted: [bool; N]) -> [Tensor; N];

    /// How a kernel of ours would compute one result, given PyTorch's. `None` for one that is always left to PyTorch.
    fn read(&self, index: usize, result: &Tensor) -> Option<Result<Work, Unsupported>>;
}

/// One result as a problem.
pub struct Work {
    pub problem: Problem,
    /// Where each of the problem's operands comes from.
    pub operands: Vec<Operand>,
}

pub enum Operand {
    /// A tensor of the call.
    Tensor(usize),
    /// A copy of one, with these strides. PyTorch's kernel would have made it too.
    Copy(usize, Vec<i64>),
    Result,
}

enum Kernel {
    Cpu(cpu::Kernel),
    Cuda(Box<cuda::Kernel>),
}

struct Service {
    work: Work,
    kernel: Kernel,
    element: Type,
    /// The result's sizes and strides.
    shape: [Vec<i64>; 2],
    /// Counts the calls on which the kernel could not run after all.
    failed: OnceLock<Counter>,
}

/// What is done about one result.
#[derive(Default)]
struct Decision {
    service: Option<Box<Service>>,
    counter: Option<Counter>,
    sampler: Option<Sampler>,
}

/// Computes a call, by our kernels where they win and by PyTorch's otherwise.
pub fn serve<C: Call<N>, const N: usize>(call: &C, mut signature: Signature) -> [Tensor; N] {
    static DECISIONS: Cache<Signature, OnceLock<Vec<Decision>>> = Cache::new();
    let (aten, place) = (torch().aten, call.tensor(0).place());
    let _current = cuda::Guard::new(place);
    let is_usual = call.is_usual();
    let threads = if place.is_cuda() { 0 } else { aten.threads() };
    [call.name().as_ptr().addr(), is_usual.into(), threads].into_iter().for_each(|word| signature.push(word as i64));

    DECISIONS.with(&signature, OnceLock::new, |decided| {
        // The first call also prepares PyTorch's kernel, so it tells nothing about the time.
        let is_timed = !place.is_cuda() && matches!(Mode::current(), Mode::Record | Mode::Explain);
        let start = decided.get().filter(|_| is_timed).map(|_| Instant::now());
        let mut results = [(); N].map(|()| None);
        let decisions = decided.get().unwrap_or_else(|| {
            let theirs = call.forward(call.wanted());
            let decide = |index| decide(call, index, &theirs[index], is_usual, threads);
            let all = catch_unwind(AssertUnwindSafe(|| (0..N).map(decide).collect())).unwrap_or_default();
            results = theirs.map(Some);
            decided.get_or_init(|| all)
        });

        let mut missing = call.wanted();
        for (index, Decision { service, counter, sampler }) in decisions.iter().enumerate() {
            let recorded = |problem: &Problem| count(place, threads, problem, Err(Reason::Untuned));
            let sampled = sampler.as_ref().and_then(|sampler| sampler.counter(call.tensor(2), recorded));
            let mut counter = sampled.as_ref().or(counter.as_ref());
            if let Some(service) = service {
                // Our bits replace PyTorch's in the first call too, so that equal calls give equal results.
                let result = results[index]
                    .take()
                    .or_else(|| call.output().cloned())
                    .unwrap_or_else(|| aten.empty(&service.shape[0], &service.shape[1], service.element, place));
                match service.run(call, &result) {
                    Ok(()) => results[index] = Some(result),
                    Err(reason) => {
                        counter = Some(
                            service.failed.get_or_init(|| count(place, threads, &service.work.problem, Err(reason))),
                        )
                    }
                }
            }
            counter.inspect(|counter| counter.add());
        }
        missing.iter_mut().zip(&results).for_each(|(is_missing, result)| *is_missing &= result.is_none());
        let mut theirs = missing.contains(&true).then(|| call.forward(missing)).into_iter().flatten();
        // On the CPU an operator has one result.
        start
            .zip(decisions.first().and_then(|it| it.counter))
            .inspect(|(start, counter)| counter.add_time(start.elapsed()));
        results.map(|ours| ours.or(theirs.next()).unwrap_or_else(|| aten.undefined()))
    })
}

pub fn caller(place: Place, threads: usize) -> Caller<'static> {
    let device = if place.is_cuda() { DeviceId::Cuda(place.index as usize) } else { DeviceId::Cpu };
    let threads = if place.is_cuda() { 0 } else { cpu::threads(threads).theirs };
    Caller { device: Some(device), threads, library: &torch().hosts[usize::from(place.is_cuda())].library }
}

pub fn count(place: Place, threads: usize, problem: &Problem, choice: Result<Origin, Reason>) -> Counter {
    caller(place, threads).counter(problem, choice.map_or_else(Fate::Forwarded, Fate::Served))
}

fn decide<C: Call<N>, const N: usize>(
    call: &C,
    index: usize,
    result: &Tensor,
    is_usual: bool,
    threads: usize,
) -> Decision {
    let Some(work) = result.is_defined().then(|| call.read(index, result)).flatten() else {
        return Decision::default();
    };
    let place = result.place();
    let checked = |work: Work| match () {
        () if !is_usual => Err("PyTorch's usual library is switched off"),
        () if place.is_cuda() => cuda::why_no_kernels(&work.problem, place).map_or(Ok(work), Err),
        () => Ok(work),
    };
    let mut work = match work.and_then(checked) {
        Ok(work) => work,
        Err(why) => {
            return Decision {
                counter: Some(caller(place, threads).unsupported(call.name(), why)),
                ..Decision::default()
            };
        }
    };
    work.problem = work.problem.canonical(if place.is_cuda() { DeviceKind::Cuda } else { DeviceKind::Cpu });
    let host = &torch().hosts[usize::from(place.is_cuda())];
    let choice = match place.is_cuda() {
        true => cuda::Kernel::choose(&work.problem, place, host)
            .map(|(kernel, origin)| (Kernel::Cuda(kernel.into()), origin)),
        false => {
            cpu::Kernel::choose(&work.problem, threads, host).map(|(kernel, origin)| (Kernel::Cpu(kernel), origin))
        }
    };
    let counter = Some(count(
        place,
        threads,
        &work.problem,
        choice.as_ref().map(|(_, origin)| *origin).map_err(|reason| *reason),
    ));
    let (element, shape) = (result.element_type(), [result.sizes().to_vec(), result.strides().to_vec()]);
    Decision {
        sampler: Sampler::new(&work.problem),
        service: choice
            .ok()
            .map(|(kernel, _)| Box::new(Service { work, kernel, element, shape, failed: OnceLock::new() })),
        counter,
    }
}

impl Service {
    fn run<const N: usize>(&self, call: &impl Call<N>, result: &Tensor) -> Result<(), Reason> {
        let is_freed = |operand: &Operand| match operand {
            Operand::Tensor(index) | Operand::Copy(index, _) => call.tensor(*index).is_freed(),
            Operand::Result => call.output().is_some_and(Tensor::is_freed),
        };
        if self.work.operands.iter().any(is_freed) {
            return Err(Reason::Failed);
        }
        // PyTorch's allocator reuses a tensor's memory only after the work that is queued on its stream.
        let mut copies = Vec::new();
        let address = |operand: &Operand| match operand {
            Operand::Tensor(index) => call.tensor(*index).address(),
            Operand::Copy(index, strides) => {
                let original = call.tensor(*index);
                let copy = torch().aten.empty(original.sizes(), strides, original.element_type(), original.place());
                copy.copy_from(original);
                copies.push(copy);
                copies[copies.len() - 1].address()
            }
            Operand::Result => result.writable_address(),
        };
        let mut addresses = [0; MOST_OPERANDS];
        let operands = &mut addresses[..self.work.operands.len()];
        operands.iter_mut().zip(self.work.operands.iter().map(address)).for_each(|(place, it)| *place = it as u64);
        // SAFETY: the signature is the one that the work was read from, so these are its problem's operands.
        unsafe {
            match &self.kernel {
                Kernel::Cpu(kernel) => kernel.run(operands),
                Kernel::Cuda(kernel) => kernel.run(operands, &[]),
            }
        }
    }
}
