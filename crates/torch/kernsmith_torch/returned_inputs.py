"""Outputs that are a graph's own inputs, as `self.total += x` makes one. Compiled code need not return them."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.fx import GraphModule

from .changes.nodes import example


def take_out(module: GraphModule) -> dict[int, int]:
    """For each output that was removed, its input's position. Those with a gradient stay, for autograd to follow."""
    inputs = enumerate(map(example, module.graph.find_nodes(op="placeholder")))
    positions = {id(value): index for index, value in inputs if isinstance(value, Tensor) and not value.requires_grad}
    output = module.graph.output_node()
    results = list(enumerate(output.args[0]))
    taken = {index: positions[id(example(node))] for index, node in results if id(example(node)) in positions}
    if taken:
        output.args = (tuple(node for index, node in results if index not in taken),)
        module.recompile()
    return taken


def put_back(taken: dict[int, int], function: Callable[..., Sequence[Any]]) -> Callable[..., Sequence[Any]]:
    def call(*inputs: Any) -> Sequence[Any]:
        outputs = list(function(*inputs))
        for index, position in taken.items():
            outputs.insert(index, inputs[position])
        return outputs

    return call if taken else function
