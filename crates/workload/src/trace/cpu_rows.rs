//! The rows of a trace that used no GPU: one for each op, with its own time.
//!
//! Ops call ops, as `linear` calls `addmm`. The cost goes to the innermost one that does the work.

use std::sync::Arc;

use super::Role;
use super::nest::Nest;
use super::scope::Scopes;
use crate::op::{Op, Streaming};
use crate::torch::Clues;
use crate::{Cost, Family, Row, RowKind, TensorCores};

/// What the ops called by an op did between them.
#[derive(Clone, Copy, Default)]
struct Callees {
    time_ns: u64,
    /// The greatest [`standing`] of those that were charged.
    standing: u8,
}

/// An op is a mere wrapper if one that it calls stands as high: a product that copies its bias is still the product.
fn standing(family: Family) -> u8 {
    match family {
        Family::View | Family::Unknown => 0,
        Family::Copy => 1,
        _ if family.multiplies_matrices() => 3,
        _ => 2,
    }
}

pub(super) fn rows(nest: &Nest) -> Vec<Row> {
    let mut scopes = Scopes::new(nest);
    let mut callees = vec![Callees::default(); nest.len() as usize];
    let bookkeeping = Arc::new(Op::from(Streaming::view(&[])).work());
    let mut rows = Vec::new();
    // Backwards, so that an op's callees are done before it.
    for op in (0..nest.len()).rev().filter(|&span| nest.role(span).is_op()) {
        let (span, call, inner) = (nest.span(op), &nest.signature(op).call, callees[op as usize]);
        let addend_copied = scopes.family(op) == Family::MatMul && super::gpu_rows::copies_addend(nest, op);
        let charge = scopes.charge(op, Clues { addend_copied, ..Clues::default() }, None);
        let span_ns = span.end.abs_diff(span.start);
        let mut row = Row {
            kind: RowKind::Op,
            name: call.op.clone(),
            long_name: call.op.clone(),
            op: call.op.clone(),
            module: call.module.clone(),
            family: charge.family,
            call: op.into(),
            start_ns: Some(span.start),
            time_ns: Some(span_ns.saturating_sub(inner.time_ns)),
            span_ns: Some(span_ns),
            tensor_cores: TensorCores::NotApplicable,
            rank: Some(nest.thread(op).0),
            thread: Some(nest.thread(op).1),
            ..scopes.row(op)
        };
        let wraps = inner.standing > 0 && inner.standing >= standing(charge.family);
        let mut reached = inner.standing;
        if nest.role(op) == Role::Autograd || (wraps && charge.family != Family::Unknown) {
            (row.family, row.work, row.cost) = (Family::View, Some(Arc::clone(&bookkeeping)), Cost::ZERO);
        } else if let Some(first) = charge.parts.first().filter(|_| charge.certain) {
            row.family = first.family;
            charge.parts.iter().for_each(|part| row.add_work(&part.work, part.cost));
            reached = reached.max(standing(first.family));
        }
        if let Some(caller) = nest.caller(op) {
            let outer = &mut callees[caller as usize];
            *outer = Callees { time_ns: outer.time_ns.saturating_add(span_ns), standing: outer.standing.max(reached) };
        }
        rows.push(row);
    }
    rows.sort_unstable_by_key(|row| (row.start_ns, row.call));
    rows
}
