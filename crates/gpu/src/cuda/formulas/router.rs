//! One GPU's two back ends, for products and for formulas, behind one [`Backend`].

use kernsmith_core::{Artefact, Backend, Candidate, Config, Device, Digest, Failure, Limits, Problem, Trial, Vendor};

use super::cublas::Cublas;
use super::runtime::Stream;
use crate::cuda::backend::CudaBackend;
use crate::portable::{Library, PortableBackend};

/// A back end on a GPU, with a cuBLAS to race if one is given. It stays on the thread that made it.
pub fn backend(device: &Device, vendor: Option<&Vendor>) -> Result<Box<dyn Backend>, Failure> {
    let products = CudaBackend::new(device, vendor)?;
    Ok(Box::new(Router { formulas: None, products, vendor: vendor.cloned(), is_formula_open: false }))
}

struct Router {
    /// Made when the first formula is met, since most runs have none.
    formulas: Option<PortableBackend<Stream>>,
    products: CudaBackend,
    vendor: Option<Vendor>,
    is_formula_open: bool,
}

fn is_formula(problem: &Problem) -> bool {
    matches!(problem, Problem::Blas(_) | Problem::Expr(_))
}

impl Router {
    fn route(&mut self, problem: &Problem) -> Result<&mut dyn Backend, Failure> {
        if !is_formula(problem) {
            return Ok(&mut self.products);
        }
        let formulas = match self.formulas.take() {
            Some(formulas) => formulas,
            None => {
                let stream = Stream::new(self.device())?;
                let vendor = self.vendor.as_ref().zip(self.vendor_version());
                let cublas = vendor.map(|(vendor, version)| Cublas::load(&stream, vendor, version)).transpose()?;
                PortableBackend::new(
                    self.device(),
                    stream,
                    cublas.map(|cublas| Box::new(cublas) as Box<dyn Library<_>>),
                )
            }
        };
        Ok(self.formulas.insert(formulas))
    }

    fn current(&mut self) -> &mut dyn Backend {
        match &mut self.formulas {
            Some(formulas) if self.is_formula_open => formulas,
            _ => &mut self.products,
        }
    }
}

impl Backend for Router {
    fn device(&self) -> &Device {
        self.products.device()
    }

    fn vendor_version(&self) -> Option<String> {
        self.products.vendor_version()
    }

    fn limits(&mut self) -> Result<Limits, Failure> {
        self.products.limits()
    }

    fn compile_ahead(&mut self, problem: &Problem, configs: &[Config]) {
        // A failure shows again when the problem is opened.
        if let Ok(backend) = self.route(problem) {
            backend.compile_ahead(problem, configs);
        }
    }

    fn is_built(&self, problem: &Problem, config: &Config) -> bool {
        match &self.formulas {
            Some(formulas) if is_formula(problem) => formulas.is_built(problem, config),
            _ => self.products.is_built(problem, config),
        }
    }

    fn open(&mut self, problem: &Problem) -> Result<(), Failure> {
        // The last problem's memory may be needed for this one.
        self.products.close();
        if let Some(formulas) = &mut self.formulas {
            formulas.harness = None;
        }
        self.is_formula_open = is_formula(problem);
        self.route(problem)?.open(problem)
    }

    fn vendor_configs(&mut self) -> Vec<Config> {
        self.current().vendor_configs()
    }

    fn load(&mut self, candidate: &Candidate) -> Result<(), Failure> {
        self.current().load(candidate)
    }

    fn fill(&mut self, trial: &Trial) -> Result<(), Failure> {
        self.current().fill(trial)
    }

    fn run(&mut self) -> Result<(), Failure> {
        self.current().run()
    }

    fn compare(&mut self, slack: f64) -> Result<Digest, Failure> {
        self.current().compare(slack)
    }

    fn time(&mut self, calls: usize) -> Result<f64, Failure> {
        self.current().time(calls)
    }

    fn artefact(&mut self) -> Result<Artefact, Failure> {
        self.current().artefact()
    }
}
