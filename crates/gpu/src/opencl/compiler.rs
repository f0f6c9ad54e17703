//! Building programs, several at a time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use kernsmith_core::{Device, Failure, FailureKind};
use opencl3::context::Context;
use opencl3::program::Program;

pub(crate) struct Compiler {
    context: Arc<Context>,
    started: RefCell<HashMap<String, JoinHandle<Result<Program, Failure>>>>,
}

pub(super) fn compile(context: &Context, source: &str, options: &str) -> Result<Program, Failure> {
    let mut program = Program::create_from_source(context, source).map_err(super::queue::refused)?;
    match program.build(context.devices(), options) {
        Ok(()) => Ok(program),
        Err(error) => {
            let log = program.get_build_log(context.default_device()).unwrap_or_default();
            Err(FailureKind::Build.because(format!("{error}: {}", log.trim())))
        }
    }
}

pub(crate) const OPTIONS: &str = "-cl-std=CL1.2 -w";

impl Compiler {
    pub fn new(context: Arc<Context>, _device: &Device) -> Self {
        Self { context, started: RefCell::default() }
    }

    pub fn start(&self, source: String) {
        let mut started = self.started.borrow_mut();
        let running = started.values().filter(|thread| !thread.is_finished()).count();
        if running + 1 < thread::available_parallelism().map_or(1, usize::from) && !started.contains_key(&source) {
            let (context, text) = (self.context.clone(), source.clone());
            started.insert(source, thread::spawn(move || compile(&context, &text, OPTIONS)));
        }
    }

    pub fn build(&self, source: &str) -> Result<Program, Failure> {
        let started = self.started.borrow_mut().remove(source).and_then(|thread| thread.join().ok());
        started.unwrap_or_else(|| compile(&self.context, source, OPTIONS))
    }

    pub fn wait(&self) {
        while self.started.borrow().values().any(|thread| !thread.is_finished()) {
            thread::sleep(std::time::Duration::from_millis(5));
        }
    }
}
