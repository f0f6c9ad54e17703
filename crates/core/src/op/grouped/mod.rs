//! A mixture of experts' products: rows come in groups, and each group meets the matrix of its own expert.

mod spread;

use std::fmt;
use std::ops::Range;

use fastrand::Rng;

pub use self::spread::Spread;
use super::keys::{check_sizes, number, write_keys};
use super::sums::{Epilogue, Sums};
use super::{
    Declaration, FULL_ALIGN, Fields, Fill, Layout, Math, Operand, Operation, ProblemError, Scalars, parse_count,
};
use crate::conformance::{Suite, edge_size};
use crate::trial::{Bounds, Data, Tolerance};
use crate::{DType, DeviceKind, Element, Hardware, Problem, Trial};

/// Its group in the conformance suite.
pub const GROUP: &str = "experts";
const MOST_EXPERTS: usize = 4096;

pub(crate) const DECLARATION: Declaration = Declaration {
    names: &["grouped"],
    keys: &[],
    parse: |_, text, start| parse(&text[start..]).map(Problem::Grouped),
    from_fields: None,
    draw: Some(|suite, turn, rng| Problem::Grouped(draw(suite, turn, rng))),
    group: GROUP,
};

/// How the operands lie, and which size is cut into groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Form {
    /// A\[m, k\], B\[experts, n, k\] and C\[m, n\], with m in groups: the forward pass of linear layers.
    Nt,
    /// The same with B\[experts, k, n\]: the gradient of their input.
    Nn,
    /// A\[k, m\], B\[k, n\] and C\[experts, m, n\], with k in groups: the gradient of their weights.
    Tn,
}

impl Form {
    const ALL: [Self; 3] = [Self::Nt, Self::Nn, Self::Tn];

    const fn name(self) -> &'static str {
        ["NT", "NN", "TN"][self as usize]
    }
}

/// One product for each expert. All operands are dense, and aligned to 16 bytes. The groups' ends are an operand, so a
/// kernel is right for any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Grouped {
    /// m, n and k, of all groups together.
    pub sizes: [usize; 3],
    /// The groups, some of which may be empty.
    pub experts: usize,
    /// How the operands lie.
    pub form: Form,
    /// The type of all three matrices, which has 16 bits.
    pub dtype: DType,
    /// The groups that it is checked and timed on.
    pub spread: Spread,
}

impl Grouped {
    /// Checks that the fields describe products that can exist.
    pub fn validate(&self) -> Result<(), ProblemError> {
        for (key, size) in ["m", "n", "k"].into_iter().zip(self.sizes) {
            if !(1..1 << 31).contains(&size) {
                return Err(ProblemError::new(key, size, "a size from 1 to below 2^31"));
            }
        }
        if !(1..=MOST_EXPERTS).contains(&self.experts) {
            return Err(ProblemError::new("experts", self.experts, format!("1 to {MOST_EXPERTS}")));
        }
        let most_used = self.experts.min(self.rows());
        if let Some(used) = self.spread.used.filter(|used| !(1..=most_used).contains(used)) {
            return Err(ProblemError::new("used", used, format!("1 to {most_used}, since each needs a row")));
        }
        if self.dtype.bytes() != 2 {
            return Err(ProblemError::new("dtype", self.dtype, "f16 or bf16"));
        }
        let [a, b, c] = self.elements(self.experts);
        check_sizes([("k", a), ("n", b), ("m", c)])
    }

    /// The size that is cut into groups.
    pub fn rows(&self) -> usize {
        self.sizes[if self.form == Form::Tn { 2 } else { 0 }]
    }

    /// The rows of each group in a trial.
    pub fn groups(&self) -> Vec<Range<usize>> {
        self.spread.groups(self.rows(), self.experts)
    }

    /// The elements of A, B and C, with the matrices of this many experts.
    fn elements(&self, experts: usize) -> [usize; 3] {
        let ([m, n, k], of) = (self.sizes, |is_own: bool| if is_own { experts } else { 1 });
        [m * k, (n * k).saturating_mul(of(self.form != Form::Tn)), (m * n).saturating_mul(of(self.form == Form::Tn))]
    }

    fn sums(&self) -> Sums {
        let longest = || self.groups().iter().map(Range::len).max().unwrap_or(0);
        let terms = if self.form == Form::Tn { longest() } else { self.sizes[2] };
        Sums { terms, dtype: self.dtype, out: self.dtype, math: Math::Full, epilogue: Epilogue::None }
    }

    /// How close a result must be.
    pub fn tolerance(&self, trial: &Trial) -> Tolerance {
        self.sums().tolerance(&Trial { alpha: 1.0, beta: 0.0, ..*trial })
    }

    /// A trial's result, not rounded to the output type.
    pub fn result(&self, trial: &Trial) -> Vec<f64> {
        self.results(trial, 0..self.elements(self.experts)[2])
    }

    /// The same at some offsets.
    fn results(&self, trial: &Trial, offsets: impl Iterator<Item = usize>) -> Vec<f64> {
        let (operands, [m, n, k], groups) = (self.operands(), self.sizes, self.groups());
        let [a, b] = [0, 1].map(|index| trial.reader(index, &operands[index]));
        let result = |offset: usize| -> f64 {
            let (row, column) = (offset / n % m, offset % n);
            let expert = groups.partition_point(|group| group.end <= row);
            match self.form {
                Form::Nt => (0..k).map(|at| a(row * k + at) * b((expert * n + column) * k + at)).sum(),
                Form::Nn => (0..k).map(|at| a(row * k + at) * b((expert * k + at) * n + column)).sum(),
                Form::Tn => groups[offset / n / m].clone().map(|at| a(at * m + row) * b(at * n + column)).sum(),
            }
        };
        offsets.map(result).collect()
    }
}

impl Operation for Grouped {
    fn op(&self) -> &'static str {
        "grouped"
    }

    fn canonical(&self, _: DeviceKind) -> Problem {
        Problem::Grouped(*self)
    }

    fn dtype(&self) -> DType {
        self.dtype
    }

    fn missing_type(&self, hardware: &Hardware) -> Option<&'static str> {
        if let Hardware::Cuda(spec) = hardware { spec.missing_type(self.dtype) } else { None }
    }

    /// A, B, C and the groups' ends.
    fn operands(&self) -> Vec<Operand> {
        let ([a, b, c], factor) = (self.elements(self.experts), self.sums().factor_fill(false));
        let ends = self.groups().iter().flat_map(|group| (group.end as i32).to_ne_bytes()).collect();
        let all = [
            ("a", a, factor.clone()),
            ("b", b, factor),
            ("c", c, Fill::Unread),
            ("ends", self.experts, Fill::Given(ends)),
        ];
        let operand = |(name, length, fill): (&str, usize, Fill)| Operand {
            name: name.to_owned(),
            element: if name == "ends" { Element::I32 } else { Element::Float(self.dtype) },
            layout: Layout::dense(length),
            is_written: fill == Fill::Unread,
            fill,
        };
        all.map(operand).into()
    }

    fn align(&self) -> usize {
        FULL_ALIGN
    }

    fn scalars(&self) -> Scalars {
        Scalars { names: Vec::new(), is_beta_zero: true, timed_alpha: 1.0 }
    }

    fn flops(&self) -> f64 {
        self.sizes.iter().fold(2.0, |product, &size| product * size as f64)
    }

    /// The matrix of an expert that has no rows is not read, but its gradient is written.
    fn bytes(&self) -> f64 {
        let used = self.groups().iter().filter(|group| self.form == Form::Tn || !group.is_empty()).count();
        (self.elements(used).iter().sum::<usize>() * self.dtype.bytes()) as f64
    }

    fn reference(&self, trial: &Trial, slack: f64) -> Vec<Bounds> {
        vec![Bounds::around(
            self.dtype,
            self.operands()[2].layout,
            &self.result(trial),
            self.tolerance(trial).times(slack),
        )]
    }

    fn sampled_reference(&self, trial: &Trial, offsets: &[usize]) -> Option<Bounds> {
        let results = self.results(trial, offsets.iter().copied());
        Some(Bounds::around(self.dtype, Layout::dense(offsets.len()), &results, self.tolerance(trial)))
    }

    fn as_called(&self) -> Option<Problem> {
        Some(Problem::Grouped(Self { spread: Spread::ASSUMED, ..*self }))
    }

    fn is_operator(&self) -> bool {
        true
    }

    fn edge_trials(&self, random: Trial) -> Vec<Trial> {
        vec![Trial { data: Data::NonFinite, ..random }]
    }
}

fn parse(text: &str) -> Result<Grouped, ProblemError> {
    let mut fields = Fields::from_text(text, &["m", "n", "k"])?;
    let form = |text: &str| Form::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(text)).ok_or("NT, NN or TN");
    let tenths = |text: &str| {
        let skew = number(text).ok().filter(|skew| (0.0..1e9).contains(skew));
        skew.map(|skew| (10.0 * skew).round() as usize).ok_or("a number from 0")
    };
    let grouped = Grouped {
        sizes: [fields.size("m")?, fields.size("n")?, fields.size("k")?],
        experts: fields.size("experts")?,
        form: fields.take("trans", form)?.unwrap_or(Form::Nt),
        dtype: fields.take("dtype", str::parse)?.unwrap_or(DType::Bf16),
        spread: Spread {
            used: fields.take("used", parse_count)?,
            skew_tenths: fields.take("skew", tenths)?.unwrap_or(Spread::ASSUMED.skew_tenths),
        },
    };
    fields.finish().and_then(|()| grouped.validate()).map(|()| grouped)
}

impl fmt::Display for Grouped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sizes: [m, n, k], experts, form, dtype, spread: Spread { used, skew_tenths } } = *self;
        write!(f, "grouped:{m}x{n}x{k},experts={experts},trans={}", form.name())?;
        write_keys(
            f,
            &[
                ("dtype", &dtype, dtype != DType::Bf16),
                ("used", &used.unwrap_or(0), used.is_some()),
                ("skew", &(skew_tenths as f64 / 10.0), skew_tenths != Spread::ASSUMED.skew_tenths),
            ],
        )
    }
}

/// Turns go through each form. Groups are often empty, tiny or very uneven.
fn draw(suite: &Suite, turn: u64, rng: &mut Rng) -> Grouped {
    let (form, experts) = (Form::ALL[(turn % 3) as usize], [1, 2, 5, 8, 33, 70][rng.usize(..6)]);
    let rows = edge_size(rng, 4 * suite.max_size).max(1);
    let [n, other] = [(); 2].map(|()| edge_size(rng, 2 * suite.max_size).max(1).next_multiple_of(8));
    let sizes = if form == Form::Tn { [other, n, rows] } else { [rows, n, other] };
    let (dtype, skew_tenths) = (suite.dtype(rng).min(DType::Bf16), rng.usize(..60));
    let used = (turn % 2 == 1).then(|| rng.usize(1..=usize::div_ceil(experts, 2).min(rows)));
    Grouped { sizes, experts, form, dtype, spread: Spread { used, skew_tenths } }
}
