//! A device's two back ends, for products and for formulas, behind one [`Backend`].

use crate::{Artefact, Backend, Candidate, Config, Device, Digest, Failure, Limits, Problem, Trial};

/// A back end that can give up its open problem.
pub trait Closable: Backend {
    /// Frees the open problem's operands.
    fn close(&mut self);
}

/// Sends BLAS 1, BLAS 2 and expressions to one back end, and all else to another.
pub struct Routed<Products, Formulas> {
    /// Made when the first formula is met, since most runs have none.
    formulas: Option<Formulas>,
    make: Box<dyn FnMut() -> Result<Formulas, Failure>>,
    products: Products,
    is_formula_open: bool,
}

fn is_formula(problem: &Problem) -> bool {
    matches!(problem, Problem::Blas(_) | Problem::Expr(_))
}

impl<Products: Closable, Formulas: Closable> Routed<Products, Formulas> {
    /// `make` is called until it succeeds once.
    pub fn new(products: Products, make: impl FnMut() -> Result<Formulas, Failure> + 'static) -> Self {
        Self { formulas: None, make: Box::new(make), products, is_formula_open: false }
    }

    fn route(&mut self, problem: &Problem) -> Result<&mut dyn Backend, Failure> {
        if !is_formula(problem) {
            return Ok(&mut self.products);
        }
        let formulas = match self.formulas.take() {
            Some(formulas) => formulas,
            None => (self.make)()?,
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

impl<Products: Closable, Formulas: Closable> Backend for Routed<Products, Formulas> {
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
            formulas.close();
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
