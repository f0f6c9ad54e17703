"""Simplifies the passes that take a mixture's tokens to their experts and back, in the forward and the backward graph.

The tokens are indexed with what a `sort` returns. Autograd cannot know that this has no repeats, so it adds each row of the
gradient into zeros, which takes atomics or another sort. Here the rows are read in the inverse order instead.
"""

import functools
import math
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from .formulas import add_call, aten, is_number, value_of
from .input_checks import CHECKED

_IOTA = torch.ops.prims.iota.default
_COPIES = (aten.alias.default, aten.clone.default, CHECKED)
_VIEWS = (aten.view.default, aten._unsafe_view.default, aten.unsqueeze.default, aten.expand.default, aten.slice.Tensor)
# Each element of their result is one of their first argument.
_SELECTIONS = (*_COPIES, *_VIEWS, aten.index.Tensor)
_SORTS = (aten.sort.default, aten.sort.stable)


def simplify(graph: Graph, _: Path) -> None:
    for node in graph.find_nodes(op="call_function", target=aten.where.self):
        mask, _, kept = node.args
        if _is_empty(mask) and _are_alike(value_of(node), value_of(kept)):
            node.target, node.args = aten.clone.default, (kept,)
    inverses: dict[Node, Node] = {}
    for node in graph.find_nodes(op="call_function", target=aten.index_put.default):
        if _is_inverse(node):
            inverses[node] = _original(node.args[1][0])
            inverses.setdefault(inverses[node], node)
        elif len(node.args[1]) == 1 and node.args[3:] == (True,) and value_of(node).is_floating_point():
            with graph.inserting_before(node):
                _read_in_inverse_order(node, inverses, functools.partial(add_call, graph, value_of(node)))


def _read_in_inverse_order(node: Node, inverses: dict[Node, Node], add: Callable[..., Node]) -> None:
    """For `total[order // copies] += rows`, in which each token has been copied for that many experts."""
    total, (index,), rows, _ = node.args
    order, copies = _as_quotient(index)
    tokens, *row = value_of(total).shape
    if not _is_permutation(order) or value_of(order).device != value_of(total).device:
        return
    if not _are_equal((*value_of(order).shape, *value_of(rows).shape), (tokens * copies, tokens * copies, *row)):
        return
    if order not in inverses:
        length = value_of(order).shape[0]
        length = length if isinstance(length, int) else add(aten.sym_size.int, order, 0)
        places = add(
            _IOTA, length, start=0, step=1, dtype=torch.int64, device=value_of(order).device, requires_grad=False
        )
        inverses[order] = add(aten.index_put.default, order, [order], places)
    of_tokens = add(aten.index.Tensor, rows, [add(aten.view.default, inverses[order], [-1, copies])])
    node.target, node.args = aten.add.Tensor, (total, add(aten.sum.dim_IntList, of_tokens, [1]))


def _original(node: Node) -> Node:
    return _original(node.args[0]) if node.target in _COPIES else node


def _as_quotient(index: Node) -> tuple[Node, int]:
    index = _original(index)
    divisor = index.args[1] if index.target is aten.div.Tensor_mode and index.kwargs["rounding_mode"] else None
    return (_original(index.args[0]), divisor) if isinstance(divisor, int) and divisor > 0 else (index, 1)


def _result_of(node: Node, targets: tuple[Any, ...], position: int) -> Node | None:
    is_it = node.target is operator.getitem and node.args[0].target in targets and node.args[1] == position
    return node.args[0] if is_it else None


def _is_permutation(node: Node) -> bool:
    return value_of(node).dim() == 1 and (_result_of(node, _SORTS, 1) is not None or _is_inverse(node))


def _is_inverse(node: Node) -> bool:
    """As after `inverse[order] = arange(len(order))`."""
    if node.target is not aten.index_put.default or len(node.args[1]) != 1 or any(node.args[3:]) or node.kwargs:
        return False
    order, places = _original(node.args[1][0]), node.args[2]
    counts = places.target is _IOTA and (places.kwargs["start"], places.kwargs["step"]) == (0, 1)
    shapes = (_are_equal(value_of(part).shape, value_of(order).shape) for part in (node, places))
    return counts and value_of(node).dtype is torch.int64 and _is_permutation(order) and all(shapes)


def _is_empty(mask: Node) -> bool:
    """As Transformers' `experts >= count` is, which marks the tokens of other ranks, if the experts come from `topk`."""
    if mask.target in _SELECTIONS:
        return _is_empty(mask.args[0])
    # The check of an index on a GPU.
    if mask.target is aten.lt.Scalar and mask.args[1] == 0:
        return _is_permutation(_as_quotient(mask.args[0])[0])
    is_test = mask.target in (aten.ge.Scalar, aten.eq.Scalar) and is_number(mask.args[1])
    return is_test and _greatest(mask.args[0]) < mask.args[1]


def _greatest(node: Node) -> float:
    if node.target in _SELECTIONS:
        return _greatest(node.args[0])
    if sort := _result_of(node, _SORTS, 0):
        return _greatest(sort.args[0])
    if (top := _result_of(node, (aten.topk.default,), 1)) and value_of(node).dim():
        scores, _, dim = (*top.args, -1)[:3]
        if isinstance(count := value_of(scores).shape[dim], int):
            return count - 1
    return math.inf


def _are_equal(first: Any, second: Any) -> bool:
    return len(first) == len(second) and bool(statically_known_true(sym_eq(tuple(first), tuple(second))))


def _are_alike(first: torch.Tensor, second: torch.Tensor) -> bool:
    is_of_a_kind = (first.dtype, first.device) == (second.dtype, second.device)
    return is_of_a_kind and _are_equal((*first.shape, *first.stride()), (*second.shape, *second.stride()))
