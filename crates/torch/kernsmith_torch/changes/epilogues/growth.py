"""Finds, in the graph's order, the nodes that an epilogue can compute and the tensors that it must read for them."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from ..formulas import aten, is_formula, value_of
from .tensors import RESHAPES, has_lines, is_constant, is_in_memory, keeps_lines

# Python's stack limits the formulas that are followed back from an operand.
_MOST_DEPTH = 32


@dataclass
class Start:
    """The values from which a region grows: a product, two of the same rows, or the halves of one."""

    products: list[Node]
    values: list[Node]
    # The nodes between a product and its halves.
    between: list[Node]


class Growth:
    def __init__(self, start: Start) -> None:
        self.start, self.like = start, value_of(start.values[0])
        self.width: int = self.like.shape[-1]
        self.dtypes = (self.like.dtype, torch.float32, torch.bool)
        # Nodes that the epilogue can compute, each with the tensors that it reads. A `cat` of them ends its branch.
        self.values: dict[Node, frozenset[Node]] = {node: frozenset() for node in start.values}
        self.cuts: dict[Node, frozenset[Node] | None] = {}
        # For the leading sizes of each value, the arguments of a `reshape` that give them.
        self.shapes: dict[str, list[Any]] = {}
        for node in start.between:
            if node.target in RESHAPES:
                self._note_shape(node)

    def steps(self) -> Iterator[tuple[list[Node], Node]]:
        """The nodes so far, and the last that they read. That must come before the first node outside that needs them."""
        own = {*self.start.products, *self.start.between, *self.start.values}
        waiting = sorted({user for node in own for user in node.users} - own)
        reads = {part for node in own for part in node.all_input_nodes} - own
        grown: list[Node] = []
        first_outside = None
        while waiting:
            node = heapq.heappop(waiting)
            needs = self._needs(node)
            if needs is None or (first_outside and max(reads | needs) >= first_outside):
                first_outside = first_outside or node
                continue
            if node.target is not aten.cat.default:
                self.values[node] = needs
            if node.target in RESHAPES:
                self._note_shape(node)
                needs |= set(node.all_input_nodes[1:])
            reads |= needs
            grown.append(node)
            for user in set(node.users).difference(waiting):
                heapq.heappush(waiting, user)
            yield grown[:], max(reads)

    def _note_shape(self, reshape: Node) -> None:
        self.shapes.setdefault(str(value_of(reshape).shape[:-1]), reshape.args[1][:-1])

    def _needs(self, node: Node) -> frozenset[Node] | None:
        """The tensors that the kernel must read for it, if it can be computed."""
        parts = [part for part in node.all_input_nodes if part in self.values]
        if not parts:
            return None
        if node.target is aten.cat.default:
            is_last_axis = node.args[1:] in ((-1,), (value_of(node).dim() - 1,))
            is_ours = all(part in self.values and value_of(part).dtype is value_of(node).dtype for part in node.args[0])
            return frozenset() if is_last_axis and is_ours else None
        if keeps_lines(node):
            return frozenset() if node.args[0] in self.values else None
        if not is_formula(node, self.dtypes, self.like.device):
            return None
        if any(str(value_of(part).shape) != str(value_of(node).shape) for part in parts):
            return None
        return self._cut_operands(node, 0)

    def _cut_operands(self, node: Node, depth: int) -> frozenset[Node] | None:
        reads: frozenset[Node] = frozenset()
        for part in (part for part in node.all_input_nodes if depth or part not in self.values):
            is_alike = str(value_of(part).shape) == str(value_of(node).shape) or self.is_vector(part)
            cut = self._cut(part, depth) if is_alike or is_constant(part) else None
            if cut is None:
                return None
            reads |= cut
        return reads

    def _cut(self, node: Node, depth: int) -> frozenset[Node] | None:
        """What to read for an operand: itself, or what it is a formula of if that has no more bytes."""
        if node in self.values:
            return None
        if node not in self.cuts:
            value = value_of(node)
            cuts: list[frozenset[Node] | None] = []
            if is_constant(node):
                cuts.append(frozenset())
            elif depth < _MOST_DEPTH and keeps_lines(node):
                cuts.append(self._cut(node.args[0], depth + 1))
            elif depth < _MOST_DEPTH and is_formula(node, self.dtypes, self.like.device):
                cuts.append(self._cut_operands(node, depth + 1))
            if value.dim() and has_lines(value) and value.shape[-1] == self.width:
                cuts.append(frozenset([node]))
            self.cuts[node] = min(
                (cut for cut in cuts if cut is not None),
                key=lambda cut: (self.bytes_of(cut), not all(map(is_in_memory, cut))),
                default=None,
            )
        return self.cuts[node]

    def is_vector(self, node: Node) -> bool:
        return all(isinstance(size, int) for size in value_of(node).shape) and value_of(node).numel() == self.width

    def bytes_of(self, nodes: Any) -> int:
        return sum(value_of(node).itemsize for node in nodes if not self.is_vector(node))
