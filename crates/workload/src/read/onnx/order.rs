//! ONNX requires producers before consumers, but tools that edit models forget to, and runtimes forgive them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use super::proto::NodeProto;

/// The nodes in the file's order as far as possible. Any that form a cycle come last.
pub(super) fn producers_first(nodes: Vec<NodeProto>) -> Vec<NodeProto> {
    let outputs =
        nodes.iter().enumerate().flat_map(|(position, node)| node.outputs.iter().map(move |name| (name, position)));
    let producers: HashMap<_, _> = outputs.filter(|(name, _)| !name.is_empty()).collect();
    let mut consumers = vec![Vec::new(); nodes.len()];
    let mut waiting_for = vec![0usize; nodes.len()];
    for (position, node) in nodes.iter().enumerate() {
        for &producer in node.inputs.iter().chain(node.captured()).filter_map(|name| producers.get(name)) {
            consumers[producer].push(position);
            waiting_for[position] += 1;
        }
    }
    let mut ready: BinaryHeap<_> = (0..nodes.len()).filter(|&node| waiting_for[node] == 0).map(Reverse).collect();
    let mut nodes: Vec<_> = nodes.into_iter().map(Some).collect();
    let mut sorted = Vec::with_capacity(nodes.len());
    while let Some(Reverse(node)) = ready.pop() {
        sorted.extend(nodes[node].take());
        for &consumer in &consumers[node] {
            waiting_for[consumer] -= 1;
            ready.extend((waiting_for[consumer] == 0).then_some(Reverse(consumer)));
        }
    }
    sorted.extend(nodes.into_iter().flatten());
    sorted
}
