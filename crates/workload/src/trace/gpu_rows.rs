//! The rows of a trace that used a GPU: one for each kernel, copy and memset.

use foldhash::HashMap;

use super::nest::{Nest, Origin};
use super::scope::Scopes;
use super::unmatched::Unmatched;
use super::{Activity, Charge, Launched, Role, charge, clues};
use crate::{Direction, Family, Row};

/// Whose arguments give a kernel's cost.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    /// The op that launched it, or the outermost of PyProf's markers around it.
    Call(u32),
    /// A backward node, with the marker around its forward op.
    Gradient { node: u32, marker: u32 },
    /// Nothing: it is the activity at this position.
    Alone(usize),
}

/// The activities are in the order of their starts.
pub(super) fn rows(nest: &Nest, activities: &[Activity]) -> (Vec<Row>, Unmatched) {
    let mut scopes = Scopes::new(nest);
    let origins: Vec<Origin> = activities.iter().map(|activity| nest.origin(activity)).collect();
    let unmatched = Unmatched::find(nest, &mut scopes, activities, &origins);
    let mut launches: Vec<(Owner, usize, Origin)> = (origins.into_iter().enumerate())
        .map(|(position, origin)| (owner(nest, &scopes, origin).unwrap_or(Owner::Alone(position)), position, origin))
        .collect();
    launches.sort_unstable_by_key(|&(owner, position, _)| (owner, position));

    let mut rows = vec![Row::default(); activities.len()];
    let mut marked = Vec::new();
    for (call, launches) in (0..).zip(launches.chunk_by(|a, b| a.0 == b.0)) {
        let owner = launches[0].0;
        let span = match owner {
            Owner::Call(span) | Owner::Gradient { marker: span, .. } => Some(span),
            Owner::Alone(_) => None,
        };
        let mut launched: Vec<Launched> = (0..)
            .zip(launches)
            .map(|(sub, &(_, position, origin))| {
                let scope = origin.site.map(|site| scopes.row(site)).unwrap_or_default();
                let (op, module) = span
                    .map(|span| &nest.signature(span).call)
                    .map(|call| (call.op.clone(), call.module.clone()))
                    .unwrap_or_default();
                launched(&activities[position], Row { call, sub, op, module, thread: origin.thread, ..scope })
            })
            .collect();
        match span {
            Some(span) => {
                let mut clues = clues(&launched);
                clues.addend_copied |= scopes.family(span) == Family::MatMul && copies_addend(nest, span);
                clues.tf32_allowed = scopes.family(span) == Family::Conv && allows_tf32(nest, &scopes, span);
                let backward = if let Owner::Gradient { node, marker } = owner {
                    Some(products_before(nest, &mut scopes, node, marker))
                } else {
                    None
                };
                charge(&scopes.charge(span, clues, backward), &mut launched);
            }
            None => charge(&Charge::default(), &mut launched),
        }
        for (&(_, position, _), launched) in launches.iter().zip(launched) {
            rows[position] = launched.row;
            marked.extend(span.filter(|&span| nest.role(span) == Role::Marker).map(|_| position));
        }
    }
    marked.sort_unstable();
    number_as_pyprof(&mut rows, &marked);
    (rows, unmatched)
}

fn owner(nest: &Nest, scopes: &Scopes<'_>, origin: Origin) -> Option<Owner> {
    let site = origin.site?;
    let node = scopes.node(site);
    // The marker of `backward` itself may be around a node, and says nothing of it.
    let marker_around = |span: u32, limit: Option<u32>| {
        nest.outwards(span)
            .take_while(|&outer| Some(outer) != limit)
            .filter(|&outer| nest.role(outer) == Role::Marker)
            .last()
    };
    let gradient = || Some(Owner::Gradient { node: node?, marker: marker_around(nest.forward_of(node?)?, None)? });
    marker_around(site, node).map(Owner::Call).or_else(gradient).or(origin.op.map(Owner::Call))
}

fn launched(activity: &Activity, scope: Row) -> Launched {
    let row = Row {
        kind: activity.kind,
        name: activity.name.short.clone(),
        long_name: activity.name.long.clone(),
        start_ns: Some(activity.start),
        time_ns: Some(activity.time),
        span_ns: Some(activity.time),
        rank: activity.process,
        device: activity.device,
        stream: activity.stream,
        grid: activity.grid,
        block: activity.block,
        ..scope
    };
    Launched { row, name: activity.name.clone(), bytes: activity.bytes }
}

/// A convolution or its caller is told so. A gradient is not, but its forward op was.
fn allows_tf32(nest: &Nest, scopes: &Scopes<'_>, op: u32) -> bool {
    let forward = scopes.node(op).and_then(|node| nest.forward_of(node));
    let mut told = nest.outwards(op).take(2).chain(forward.into_iter().flat_map(|forward| nest.inside(forward)));
    told.any(|span| nest.signature(span).call.allows_tf32())
}

/// `addmm` without a bias epilogue expands its addend and copies it into the result.
pub(super) fn copies_addend(nest: &Nest, op: u32) -> bool {
    nest.inside(op).any(|inner| &*nest.signature(inner).call.op == "aten::expand")
}

/// How many products of a marked call came before the one whose gradient `node` computes.
fn products_before(nest: &Nest, scopes: &mut Scopes<'_>, node: u32, marker: u32) -> u32 {
    let Some(forward) = nest.forward_of(node) else { return 0 };
    let finished = nest.inside(marker).filter(|&op| nest.span(op).end <= nest.span(forward).start);
    finished.filter(|&op| scopes.family(op) == Family::MatMul).count() as u32
}

/// PyProf numbers a forward kernel by the least sequence number around it that is above the last kernel's.
fn number_as_pyprof(rows: &mut [Row], marked: &[usize]) {
    let mut last_of_thread: HashMap<Option<i64>, i64> = HashMap::default();
    for &position in marked {
        let row = &mut rows[position];
        if row.direction == Direction::Backward || row.seq.is_empty() {
            continue;
        }
        let mut numbers = [&row.seq[..], &row.alt_seq].concat();
        numbers.sort_unstable();
        if numbers.len() > 1 {
            numbers.retain(|&number| number != 0);
        }
        let last = last_of_thread.entry(row.thread).or_insert(-1);
        *last = numbers.iter().copied().find(|number| number > last).unwrap_or(*last);
        numbers.retain(|number| number != last);
        (row.seq, row.alt_seq) = (Box::new([*last]), numbers.into());
    }
}
