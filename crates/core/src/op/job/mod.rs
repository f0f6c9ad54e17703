//! A user's own tuning job, as the store knows it.

use super::{Declaration, FULL_ALIGN, Operand, Operation, ProblemError, Scalars};
use crate::trial::Bounds;
use crate::{DType, DeviceKind, Problem, Trial};

pub(crate) const DECLARATION: Declaration = Declaration {
    names: &["job"],
    keys: &[],
    parse: |_, text, start| parse(&text[start..]).map(Problem::Job),
    from_fields: None,
    draw: None,
    group: "jobs",
};

/// A job file, printed as `job:NAME,hash=HEX`. It is built from the file, and only parsed back from the store.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, derive_more::Display)]
#[display("job:{name},hash={hash:016x}{}", if *is_of_size { OF_SIZE } else { "" })]
pub struct Job {
    /// Letters, digits and `_.+-`.
    pub name: String,
    /// A hash of everything that its results depend on.
    pub hash: u64,
    /// Whether its measurements are bytes, not microseconds. It is then printed with `,objective=size`.
    pub is_of_size: bool,
}

const OF_SIZE: &str = ",objective=size";

fn parse(text: &str) -> Result<Job, ProblemError> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.+-".contains(c));
    let (rest, is_of_size) = text.strip_suffix(OF_SIZE).map_or((text, false), |rest| (rest, true));
    let job = rest.split_once(",hash=").filter(|(name, _)| is_name(name)).and_then(|(name, hash)| {
        Some(Job { name: name.to_owned(), hash: u64::from_str_radix(hash, 16).ok()?, is_of_size })
    });
    job.ok_or_else(|| ProblemError::new("job", text, "NAME,hash=HEX; to tune a job, give the path of its file"))
}

/// Its operands and its check are in its file, so no back end can verify it.
impl Operation for Job {
    fn op(&self) -> &'static str {
        "job"
    }

    fn canonical(&self, _: DeviceKind) -> Problem {
        Problem::Job(self.clone())
    }

    fn is_users_own(&self) -> bool {
        true
    }

    fn is_of_size(&self) -> bool {
        self.is_of_size
    }

    /// It stays the same job when its source is edited.
    fn comparable(&self) -> Problem {
        Problem::Job(Self { hash: 0, ..self.clone() })
    }

    fn dtype(&self) -> DType {
        DType::F32
    }

    fn operands(&self) -> Vec<Operand> {
        Vec::new()
    }

    fn align(&self) -> usize {
        FULL_ALIGN
    }

    fn scalars(&self) -> Scalars {
        Scalars::default()
    }

    fn flops(&self) -> f64 {
        0.0
    }

    fn bytes(&self) -> f64 {
        0.0
    }

    fn reference(&self, _: &Trial, _: f64) -> Vec<Bounds> {
        Vec::new()
    }

    fn edge_trials(&self, _: Trial) -> Vec<Trial> {
        Vec::new()
    }
}
