//! Times the predictor's choice for shapes that it meets for the first time.
//!
//!     cargo run --release --example choice_time -- STORE.plan

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use kernsmith_core::plan::Plan;
use kernsmith_core::predict::Predictor;
use kernsmith_core::{Device, Hardware, Problem};
use kernsmith_cpu::Servable;
use kernsmith_tune::learn::Levels;

const SHAPES: usize = 1000;

/// Whether there is a choice. Making the rules is part of it.
fn choose(predictor: &Predictor, problem: &Problem, device: &Device) -> bool {
    let has_choice = match &device.hardware {
        Hardware::Cpu(_) => kernsmith_cpu::Plan::rules(problem, device).is_some_and(|rules| {
            predictor.advantage_of_default(problem).is_some() && predictor.verified_default(problem, &*rules).is_some()
        }),
        gpu => kernsmith_gpu::rules(problem, gpu).is_some_and(|rules| predictor.choose(problem, &*rules).is_some()),
    };
    black_box(has_choice)
}

fn main() -> Result<(), Box<dyn Error>> {
    let plan = Plan::read(std::env::args_os().nth(1).ok_or("name a plan file")?.as_ref())?;
    let devices = [kernsmith_cpu::devices(None), kernsmith_gpu::cuda::devices(None)];
    for device in devices.into_iter().flatten().flatten() {
        let Some(plans) = plan.device(&device) else { continue };
        let predictor = Predictor::from_bytes(&plans.predictor)?;
        // No lower level has the last shapes of this one.
        let suite = "blas3=full".parse::<Levels>()?.suite(&device);
        let mut times = Vec::new();
        for case in suite.cases.iter().rev().take(SHAPES) {
            let start = Instant::now();
            if choose(&predictor, &case.problem, &device) {
                times.push(start.elapsed());
            }
        }
        times.sort();
        print!("{}: {} of {SHAPES} shapes have a choice", device.id, times.len());
        match times.get(times.len() / 2).zip(times.get(times.len() * 9 / 10)) {
            Some((median, most)) => println!(", in {median:.1?} at the median and {most:.1?} at the 90th percentile"),
            None => println!(),
        }
    }
    Ok(())
}
