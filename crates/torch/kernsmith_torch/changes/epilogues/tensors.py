"""How the tensors of one of Inductor's graphs lie, and which of them must lie in memory at all."""

import itertools
import operator
from collections.abc import Iterator

import torch
from torch import Tensor
from torch._inductor import lowering
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ..formulas import PRODUCTS, aten, is_number, value_of
from ..nodes import traced_size

RESHAPES = (aten.reshape.default, aten.view.default)
_LIBRARY_CALLS = (*PRODUCTS, aten.bmm.default, aten.baddbmm.default, aten.convolution.default)


def has_lines(value: Tensor) -> bool:
    """Whether it is a vector, or lines of one pitch, that the kernel can read where they are."""
    *pitches, step = value.stride()
    if not isinstance(value.shape[-1], int) or value.shape[-1] % 8 or not statically_known_true(step == 1):
        return False
    axes = [(size, pitch) for size, pitch in zip(value.shape, pitches, strict=False) if traced_size(size) != 1]
    is_one_axis = all(
        statically_known_true(outer[1] == inner[0] * inner[1]) for outer, inner in itertools.pairwise(axes)
    )
    return is_one_axis and all(traced_size(pitch) > 0 and traced_size(pitch) % 8 == 0 for _, pitch in axes)


def keeps_lines(node: Node) -> bool:
    return node.target in RESHAPES and str(value_of(node).shape[-1:]) == str(value_of(node.args[0]).shape[-1:])


def origin(node: Node) -> Node:
    return origin(node.args[0]) if keeps_lines(node) else node


def is_constant(node: Node) -> bool:
    return node.target is aten.full.default and is_number(node.args[1])


def _is_view(node: Node) -> bool:
    return node.target is operator.getitem or getattr(node.target, "is_view", False)


def readers_of(node: Node) -> Iterator[Node]:
    for user in node.users:
        yield from readers_of(user) if _is_view(user) else [user]


def needs_memory(node: Node) -> bool:
    """Whether its inputs and its result lie in memory, whatever Inductor fuses."""
    if node.op != "call_function" or node.target in _LIBRARY_CALLS or node.target in lowering.fallbacks:
        return True
    is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return is_random or getattr(node.target, "namespace", "aten") not in ("aten", "prims")


def sums_columns(node: Node) -> bool:
    return node.target is aten.sum.dim_IntList and list(node.args[1]) == [0]


def is_in_memory(node: Node) -> bool:
    if _is_view(node):
        return is_in_memory(node.args[0])
    return needs_memory(node) or any(map(needs_memory, readers_of(node)))
