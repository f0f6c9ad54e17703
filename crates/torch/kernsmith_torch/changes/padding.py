"""Pads the weight of a large layer whose width, such as a vocabulary of 50,257, rules out the fast 16-bit kernels.

The wide result and its gradient are then born aligned. Inductor's own padding copies them instead, and hides the real
shape from kernsmith's kernels, so it is turned off.
"""

from typing import Any

import torch
from torch.fx import GraphModule

from .nodes import example, traced_size

_ALIGNMENT = 64
_LEAST_WIDTH = 1024


def pad_wide_layers(module: GraphModule) -> int:
    """Edits the graph, and returns the number of layers padded."""
    graph, padded = module.graph, 0
    for node in list(graph.nodes):
        if node.target is not torch._C._nn.linear or node.kwargs or not _gains(node):
            continue
        inputs, weight, *bias = node.args
        width = example(weight).shape[0]
        extra = -width % _ALIGNMENT
        with graph.inserting_before(node):
            weight = graph.call_function(torch.constant_pad_nd, (weight, (0, 0, 0, extra)))
            bias = [graph.call_function(torch.constant_pad_nd, (part, (0, extra))) for part in bias if part is not None]
            wide = graph.call_function(torch._C._nn.linear, (inputs, weight, *bias))
            result = graph.call_method("contiguous", (graph.call_method("narrow", (wide, -1, 0, width)),))
        result.meta = node.meta
        node.replace_all_uses_with(result)
        graph.erase_node(node)
        padded += 1
    module.recompile()
    return padded


def _gains(node: Any) -> bool:
    result, weight = example(node), example(node.args[1])
    if not result.is_cuda or result.element_size() != 2 or weight.dim() != 2:
        return False
    width, depth = weight.shape
    if not isinstance(width, int) or not isinstance(depth, int):
        return False
    rows = traced_size(result.numel()) // max(width, 1)
    # The weight is copied at every call, which must cost little beside the result.
    return width >= _LEAST_WIDTH and width % 8 != 0 and rows >= depth
