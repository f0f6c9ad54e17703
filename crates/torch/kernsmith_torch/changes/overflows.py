"""Lets a model's test for infinities see those of f16.

Inductor computes in f32 and rounds only what it stores. So a guard such as `isinf(x).any()` would look at a finite
number, and pass a tensor that holds an infinity.
"""

import math
from pathlib import Path

import torch
from torch.fx import Graph, Node

from .formulas import CONVERT, add_call, aten, value_of

_COMPARISONS = (aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge)
# The least number that f16 rounds to infinity.
_OVERFLOW = 65520.0


def reveal(graph: Graph, _: Path) -> None:
    for test in [node for node in graph.nodes if _tests_for_infinity(node) and _is_half(node.args[0])]:
        like = value_of(test)
        with graph.inserting_before(test):
            wide = add_call(graph, like, CONVERT, test.args[0], torch.float32)
            overflows = add_call(graph, like, aten.ge.Scalar, add_call(graph, like, aten.abs.default, wide), _OVERFLOW)
            infinite = add_call(graph, like, aten.mul.Tensor, wide, math.inf)
            test.update_arg(0, add_call(graph, like, aten.where.self, overflows, infinite, wide))


def _tests_for_infinity(node: Node) -> bool:
    """`isfinite` and `nan_to_num` have become comparisons."""
    operator = getattr(node.target, "overloadpacket", None)
    return operator is aten.isinf or (operator in _COMPARISONS and node.args[1] in (math.inf, -math.inf))


def _is_half(node: Node) -> bool:
    """Also if it has been widened since."""
    return value_of(node).dtype is torch.float16 or (
        node.target in (CONVERT, aten.abs.default) and _is_half(node.args[0])
    )
