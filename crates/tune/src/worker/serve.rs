//! The worker's side: answers requests with a back end until its parent goes.

use std::io::{self, Write};
use std::sync::mpsc;
use std::{iter, slice, thread};

use kernsmith_core::conformance::Report;
use kernsmith_core::{Backend, Failure, FailureKind, Problem, measure};

use super::protocol::{GREETING, Request, Setup, read_frame, write_frame};
use super::system;

/// Makes this process a worker, talking over its standard input and output.
pub fn serve(make_backend: impl FnOnce(&Setup) -> Result<Box<dyn Backend>, Failure>) -> io::Result<()> {
    let mut out = system::take_stdout()?;
    writeln!(out, "{GREETING}")?;
    out.flush()?;

    // A thread of its own notices that the parent is gone even while a candidate hangs.
    let (sender, frames) = mpsc::channel();
    thread::spawn(move || {
        while read_frame(&mut io::stdin()).is_ok_and(|frame| sender.send(frame).is_ok()) {}
        system::exit_now();
    });
    let mut requests = iter::from_fn(|| frames.recv().ok())
        .map(|frame| postcard::from_bytes::<Request>(&frame).map_err(io::Error::other));

    let Some(Request::Start(setup)) = requests.next().transpose()? else {
        return Err(io::Error::other("the first request must name a device"));
    };
    let backend = make_backend(&setup);
    write_frame(&mut out, &backend.as_ref().map(|backend| backend.vendor_version()))?;
    let mut server = Server { backend: backend.map_err(io::Error::other)?, problem: None };
    requests.try_for_each(|request| server.answer(request?, &mut out))
}

struct Server {
    backend: Box<dyn Backend>,
    problem: Option<Problem>,
}

impl Server {
    fn answer(&mut self, request: Request, out: &mut impl Write) -> io::Result<()> {
        let backend = &mut *self.backend;
        let problem = self.problem.as_ref().ok_or_else(|| FailureKind::Unsupported.because("no problem is open"));
        match request {
            Request::Start(_) => Err(io::Error::other("the worker was started twice")),
            Request::Limits => write_frame(out, &backend.limits()),
            Request::CompileAhead(wanted) => {
                wanted.iter().for_each(|(problem, config)| backend.compile_ahead(problem, slice::from_ref(config)));
                write_frame(out, &Ok::<_, Failure>(()))
            }
            Request::IsBuilt(problem, config) => {
                write_frame(out, &Ok::<_, Failure>(backend.is_built(&problem, &config)))
            }
            Request::Open(problem) => {
                let opened = backend.open(&problem);
                self.problem = opened.is_ok().then_some(problem);
                write_frame(out, &opened)
            }
            Request::VendorConfigs => write_frame(out, &problem.map(|_| backend.vendor_configs())),
            Request::Load(candidate) => write_frame(out, &problem.and_then(|_| backend.load(&candidate))),
            Request::Evaluate(candidate, terms) => {
                write_frame(out, &problem.and_then(|problem| measure::evaluate(backend, problem, &candidate, &terms)))
            }
            Request::Verify(candidate, terms) => {
                let verified = problem.and_then(|problem| measure::verify(backend, problem, &candidate, &terms));
                write_frame(out, &verified.and_then(|()| backend.artefact()))
            }
            Request::Sample(candidate, turn) => {
                write_frame(out, &problem.and_then(|_| measure::sample(backend, &candidate, turn)))
            }
            Request::Conform(case) => {
                let mut report = Report::default();
                self.problem = None;
                case.run(backend, &mut report);
                // A crash is always the last violation, and the one that the supervisor must hear of.
                write_frame(out, &report.violations.pop().map_or(Ok(()), |violation| Err(violation.failure)))
            }
        }
    }
}
