//! Charges a call's cost to its kernels, once.
//!
//! A product's cost goes to the kernel that multiplies, and the helpers around it cost nothing. Any other op's cost is
//! shared among its kernels by their time.

use std::rc::Rc;
use std::sync::Arc;

use kernsmith_core::problem::conv::Pass;

use super::KernelName;
use crate::op::{Op, Streaming};
use crate::torch::{Api, Call, Clues, Context};
use crate::{Cost, Family, Row, RowKind, TensorCores, Work};

/// A row of the GPU, with what is needed to cost it.
pub(crate) struct Launched {
    pub row: Row,
    pub name: Rc<KernelName>,
    /// The size of a copy or memset.
    pub bytes: Option<u64>,
}

/// One op of a call, costed.
pub(crate) struct Part {
    pub family: Family,
    pub work: Arc<Work>,
    pub cost: Cost,
    pass: Option<Pass>,
}

impl From<&Op> for Part {
    fn from(op: &Op) -> Self {
        let pass = if let Op::Conv(conv) = op { Some(conv.plain_pass()) } else { None };
        Self { family: op.family(), work: Arc::new(op.work()), cost: op.cost(), pass }
    }
}

/// What a call costs. Equal calls share one.
#[derive(Default)]
pub(crate) struct Charge {
    pub family: Family,
    /// Empty if the cost is unknown.
    pub parts: Vec<Part>,
    pub certain: bool,
    bias: Option<Part>,
    api: Api,
}

impl Charge {
    /// That of an op of which only the family is known.
    pub fn of_family(family: Family) -> Self {
        Self { family, ..Self::default() }
    }

    pub fn of(call: &Call, context: &Context<'_>) -> Self {
        let unknown = Self { family: call.family(), api: call.api, ..Self::default() };
        let Some(translation) = call.translate(context) else { return unknown };
        Self {
            parts: translation.ops.iter().map(Part::from).collect(),
            bias: translation.bias.as_ref().map(Part::from),
            certain: translation.certain,
            ..unknown
        }
    }
}

impl Launched {
    fn is_kernel(&self) -> bool {
        self.row.kind == RowKind::Kernel
    }

    fn multiplies(&self) -> bool {
        self.is_kernel() && self.name.family.multiplies_matrices()
    }

    fn take(&mut self, part: &Part, cost: Cost) {
        self.row.family = part.family;
        self.row.add_work(&part.work, cost);
    }

    fn use_named_tensor_cores(&mut self) {
        let named = self.name.tensor_cores.map(|used| if used { TensorCores::Used } else { TensorCores::Unused });
        self.row.tensor_cores = named.unwrap_or(TensorCores::Unknown);
    }

    /// What can be said without the op's cost.
    fn describe(&mut self, family: Family) {
        if !self.is_kernel() {
            let name = self.name.long.to_ascii_lowercase();
            let local = self.row.kind == RowKind::Memset || name.contains("dtod") || name.contains("device -> device");
            self.row.family = if local { Family::Copy } else { Family::Transfer };
            self.row.tensor_cores = TensorCores::NotApplicable;
            return;
        }
        self.row.family = if matches!(family, Family::Unknown | Family::View) { self.name.family } else { family };
        let may_multiply = self.row.family.multiplies_matrices() || self.row.family == Family::Unknown;
        if may_multiply && !self.name.is_helper && !self.name.is_streaming {
            self.use_named_tensor_cores();
        } else {
            self.row.tensor_cores = TensorCores::NotApplicable;
        }
    }
}

/// What the kernels of one call tell about it.
pub(crate) fn clues(rows: &[Launched]) -> Clues {
    let main = rows.iter().position(Launched::multiplies);
    let Some(telling) = main.or_else(|| rows.iter().position(Launched::is_kernel)) else { return Clues::default() };
    let name = &rows[telling].name;
    let copies = |row: &Launched| row.row.kind == RowKind::Memcpy || row.name.is_streaming;
    Clues {
        element: name.element,
        trans: name.trans,
        // AMD's matrix cores keep all the bits of f32, unless the name says otherwise.
        tensor_cores: name.tensor_cores == Some(true) && (!name.long.contains("Cijk") || name.long.contains("_MX")),
        tf32_allowed: false,
        addend_copied: rows[..telling].iter().any(copies),
        bias_apart: rows[telling + 1..].iter().any(|row| row.name.is_streaming),
    }
}

/// Sets the family, work, cost and use of tensor cores of the rows of one call.
pub(crate) fn charge(charge: &Charge, rows: &mut [Launched]) {
    rows.iter_mut().for_each(|row| row.describe(charge.family));
    match charge.parts.first() {
        Some(part) if part.family.multiplies_matrices() => charge_products(charge, rows),
        // A view launches nothing, so these kernels are not what its formula is about.
        Some(part) if part.family != Family::View => charge_streaming(part, charge.api, rows),
        _ => {}
    }
    for row in rows.iter_mut().filter(|row| row.row.work.is_none()) {
        if let Some(size) = row.bytes {
            let reads = row.row.kind == RowKind::Memcpy && row.row.family == Family::Copy;
            let part = Part::from(&Op::from(Streaming::raw_bytes(row.row.family, size, reads)));
            row.take(&part, part.cost);
        }
    }
}

fn charge_streaming(part: &Part, api: Api, rows: &mut [Launched]) {
    let kernels: Vec<usize> = (0..rows.len()).filter(|&index| rows[index].is_kernel()).collect();
    match (kernels.split_first(), rows) {
        // PyProf charges the first kernel.
        (Some((&first, others)), rows) if api == Api::Python => {
            rows[first].take(part, part.cost);
            others.iter().for_each(|&index| rows[index].take(part, Cost::ZERO));
        }
        (Some(_), rows) => share(part, &kernels, rows, |row| row.time_ns.unwrap_or(0).max(1)),
        (None, [copy]) if copy.bytes.is_none() && part.cost.flops == Some(0) => {
            let family = copy.row.family;
            copy.take(part, part.cost);
            copy.row.family = family;
        }
        (None, _) => {}
    }
}

/// Divides a cost so that the shares add up exactly.
fn share(part: &Part, among: &[usize], rows: &mut [Launched], weight: impl Fn(&Row) -> u64) {
    let whole: u128 = among.iter().map(|&index| u128::from(weight(&rows[index].row))).sum();
    let mut before = 0;
    for &index in among {
        let after = before + u128::from(weight(&rows[index].row));
        let up_to = |amount: u64, weight: u128| (u128::from(amount).saturating_mul(weight) / whole) as u64;
        let portion = |amount: u64| up_to(amount, after) - up_to(amount, before);
        rows[index].take(part, Cost { flops: part.cost.flops.map(portion), bytes: part.cost.bytes.map(portion) });
        before = after;
    }
}

fn charge_products(charge: &Charge, rows: &mut [Launched]) {
    let kernels = kernels_of_parts(charge, rows);
    for (part, kernels) in charge.parts.iter().zip(&kernels) {
        // PyProf takes a grouped convolution's kernels to be one for each group.
        let evenly = charge.api == Api::Python;
        share(part, kernels, rows, |row| if evenly { 1 } else { row.time_ns.unwrap_or(0).max(1) });
        kernels.iter().for_each(|&index| rows[index].use_named_tensor_cores());
    }
    let spare = rows.iter_mut().find(|row| row.row.work.is_none() && row.name.is_streaming);
    if let Some((bias, row)) = charge.bias.as_ref().zip(spare) {
        row.take(bias, bias.cost);
        if charge.family == Family::MatMul {
            row.row.op = "bias".into();
        }
    }
    // A helper belongs with the product that follows it, or else the last.
    let starts = || charge.parts.iter().zip(&kernels).filter_map(|(part, kernels)| Some((*kernels.first()?, part)));
    for (index, row) in rows.iter_mut().enumerate().filter(|(_, row)| row.row.work.is_none()) {
        let next = starts().filter(|&(start, _)| start > index).min_by_key(|&(start, _)| start);
        if let Some((_, part)) = next.or_else(|| starts().max_by_key(|&(start, _)| start)) {
            row.take(part, Cost::ZERO);
            if !row.multiplies() {
                row.row.tensor_cores = TensorCores::NotApplicable;
            }
        }
    }
}

/// The kernels that do each part: those that name its pass, then the others in order, then the longest ones.
fn kernels_of_parts(charge: &Charge, rows: &[Launched]) -> Vec<Vec<usize>> {
    let mut unclaimed: Vec<usize> = (0..rows.len()).filter(|&index| rows[index].multiplies()).collect();
    let mut kernels = vec![Vec::new(); charge.parts.len()];
    for (part, claimed) in charge.parts.iter().zip(&mut kernels).filter(|(part, _)| part.pass.is_some()) {
        claimed.extend(unclaimed.extract_if(.., |&mut index| rows[index].name.pass == part.pass));
    }
    let waiting: Vec<usize> = (0..kernels.len()).filter(|&part| kernels[part].is_empty()).collect();
    let each = unclaimed.len().div_ceil(waiting.len().max(1)).max(1);
    for (&part, run) in waiting.iter().zip(unclaimed.chunks(each)) {
        kernels[part] = run.to_vec();
    }
    for part in 0..kernels.len() {
        if !kernels[part].is_empty() {
            continue;
        }
        let free = |index: &usize| !kernels.iter().any(|claimed| claimed.contains(index));
        let unnamed = |index: &usize| !rows[*index].name.is_helper && !rows[*index].name.is_streaming;
        // A memset or a copy multiplies nothing, even where the trace has lost the kernel that did.
        let candidates = (0..rows.len())
            .filter(|index| rows[*index].is_kernel() && (charge.certain || (free(index) && unnamed(index))));
        let longest = candidates.max_by_key(|index| (unnamed(index), free(index), rows[*index].row.time_ns));
        kernels[part].extend(longest);
    }
    kernels
}
