"""Sums down long columns in f64 on the CPU, as for a bias's gradient.

Inductor adds up to 4,096 rows one after the other. In f32 that rounds too much worse than eager does to pass verification.
"""

import math
from pathlib import Path

import torch
from torch.fx import Graph, Node

from .formulas import CONVERT, add_call, aten, value_of
from .nodes import traced_size

_LONG = 128


def widen(graph: Graph, _: Path) -> None:
    for target in (aten.sum.dim_IntList, aten.mean.dim):
        for node in filter(_is_down_long_columns, graph.find_nodes(op="call_function", target=target)):
            like, (summed, *rest) = value_of(node), node.args
            with graph.inserting_before(node):
                total = add_call(graph, like, target, add_call(graph, like, CONVERT, summed, torch.float64), *rest)
                node.replace_all_uses_with(add_call(graph, like, CONVERT, total, torch.float32))
            graph.erase_node(node)


def _is_down_long_columns(node: Node) -> bool:
    summed, dims = (*node.args, None)[:2]
    value = value_of(summed)
    if not (value.is_cpu and value.dtype is value_of(node).dtype is torch.float32 and value.dim() and dims):
        return False
    is_along_rows = [dim % value.dim() for dim in dims] == [value.dim() - 1]
    return not is_along_rows and math.prod(traced_size(value.shape[dim]) for dim in dims) >= _LONG
