//! The features of a function's control-flow graph and its phi nodes: 1 to 18, 24 to 32, and 57.
//!
//! GCC's graph has an entry and an exit block that hold no code. As in the original's stored vectors, they and their
//! edges count in features 1 and 16, the entry block is a predecessor, and the exit block is no successor.

use std::ops::RangeInclusive;

use super::Features;
use crate::ir::{Function, Kind};

#[derive(Clone, Default)]
struct Shape {
    predecessors: usize,
    successors: usize,
    /// Without the phi nodes, which GCC keeps apart from a block's statements.
    instructions: usize,
    phis: usize,
    phi_arguments: usize,
}

const ANY: RangeInclusive<usize> = 0..=usize::MAX;
const MANY: RangeInclusive<usize> = 3..=usize::MAX;

/// The features that count blocks by their predecessors and successors.
const DEGREES: [(usize, RangeInclusive<usize>, RangeInclusive<usize>); 11] = [
    (2, ANY, 1..=1),
    (3, ANY, 2..=2),
    (4, ANY, MANY),
    (5, 1..=1, ANY),
    (6, 2..=2, ANY),
    (7, MANY, ANY),
    (8, 1..=1, 1..=1),
    (9, 1..=1, 2..=2),
    (10, 2..=2, 1..=1),
    (11, 2..=2, 2..=2),
    (12, MANY, MANY),
];

pub(super) fn count(function: &Function, features: &mut Features) {
    let shapes = shapes(function);
    let blocks = |wanted: &dyn Fn(&Shape) -> bool| shapes.iter().filter(|shape| wanted(shape)).count();
    let total = |field: fn(&Shape) -> usize| shapes.iter().map(field).sum::<usize>();
    let edges = || function.blocks.iter().flat_map(|block| block.edges.iter().map(move |edge| (block, edge)));

    features.count(1, shapes.len() + 2);
    for (number, ins, outs) in DEGREES {
        features.count(number, blocks(&|shape| ins.contains(&shape.predecessors) && outs.contains(&shape.successors)));
    }
    features.count(13, blocks(&|shape| shape.instructions < 15));
    features.count(14, blocks(&|shape| (15..=500).contains(&shape.instructions)));
    features.count(15, blocks(&|shape| shape.instructions > 500));

    let terminators = function.blocks.iter().filter_map(|block| block.instructions.last());
    let exits = terminators.filter(|terminator| terminator.kind == Kind::Exit).count();
    features.count(16, 1 + edges().count() + exits);
    let critical = edges().filter(|(from, edge)| from.edges.len() > 1 && shapes[edge.target].predecessors > 1);
    features.count(17, critical.count());
    features.count(18, edges().filter(|(_, edge)| edge.abnormal).count());

    let (instructions, phis) = (total(|shape| shape.instructions), total(|shape| shape.phis));
    features.count(24, instructions);
    features.mean(25, instructions, shapes.len());
    features.mean(26, phis, shapes.len());
    features.mean(27, total(|shape| shape.phi_arguments), phis);

    // These follow the original's stored data, which its own labels contradict.
    features.count(28, blocks(&|shape| (1..=3).contains(&shape.phis)));
    features.count(29, blocks(&|shape| shape.phis > 3));
    features.count(30, blocks(&|shape| shape.phis == 0));
    features.count(31, blocks(&|shape| shape.phis > 0 && shape.phi_arguments <= 5));
    features.count(32, blocks(&|shape| shape.phi_arguments > 5));

    // Counting decisions, unlike edges minus blocks, is not thrown off by blocks that never return.
    features.count(57, 1 + total(|shape| shape.successors.saturating_sub(1)));
}

fn shapes(function: &Function) -> Vec<Shape> {
    let mut shapes = vec![Shape::default(); function.blocks.len()];
    shapes[0].predecessors = 1;
    for (index, block) in function.blocks.iter().enumerate() {
        block.edges.iter().for_each(|edge| shapes[edge.target].predecessors += 1);
        let shape = &mut shapes[index];
        shape.successors = block.edges.len();
        for instruction in &block.instructions {
            if instruction.kind == Kind::Phi {
                shape.phis += 1;
                shape.phi_arguments += instruction.operands.len();
            } else {
                shape.instructions += 1;
            }
        }
    }
    shapes
}
