"""Some of the nodes that follow a product: what fusing them would spare, their kernel, and its place in the graph."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ...kernels.large_product import Problem
from ..formulas import QuickStatements, add_call, aten, literal, value_of
from ..nodes import traced_size
from .growth import Growth
from .tensors import RESHAPES, has_lines, is_constant, is_in_memory, needs_memory, readers_of, sums_columns

# Each takes registers.
_MOST_OPERANDS = 6


@dataclass(frozen=True)
class Candidate:
    problem: Problem
    device: torch.device
    rows: int
    # For each element of one product, what Inductor's kernels no longer read or write.
    saved_bytes: int


class Region:
    def __init__(self, growth: Growth, nodes: list[Node], last_read: Node) -> None:
        self.growth, self.start, self.last_read = growth, growth.start, last_read
        self.inside = {*self.start.products, *self.start.between, *self.start.values, *nodes}
        reads = sorted(frozenset().union(*(growth.values.get(node, ()) for node in nodes)))
        self.vectors = [node for node in reads if growth.is_vector(node)]
        self.matrices = [node for node in reads if not growth.is_vector(node)]
        # The tensors to write, each with the readers that are left to it.
        self.results: dict[Node, list[Node]] = {}
        for node in sorted(self.inside):
            if any(user not in self.inside for user in node.users):
                self.results[self._base(node)] = []
        for node, readers in self.results.items():
            readers += [reader for reader in readers_of(node) if reader not in self.inside]

    def _base(self, node: Node) -> Node:
        """The node of which this one is a view."""
        is_view = node.target in RESHAPES or node in self.start.between or node.target is operator.getitem
        return self._base(node.args[0]) if is_view else node

    def is_possible(self) -> bool:
        def can_write(value: Tensor) -> bool:
            is_dense = has_lines(value) and statically_known_true(value.stride(-2) == value.shape[-1])
            return is_dense and (value.dim() == 2 or str(value.shape[:-1]) in self.growth.shapes)

        computes = any(node not in self.start.products for node in self.results)
        is_in_time = all(user in self.inside or user > self.last_read for node in self.inside for user in node.users)
        fits = is_in_time and len(self.vectors + self.matrices) <= _MOST_OPERANDS
        return (
            computes and fits and all(value_of(node).dim() > 1 and can_write(value_of(node)) for node in self.results)
        )

    @functools.cached_property
    def saved_bytes(self) -> int:
        """A result that another of Inductor's kernels now reads would have stayed in that kernel's registers."""
        saved = self.growth.bytes_of([*self.start.values, *filter(is_in_memory, self.matrices)])
        for node, readers in self.results.items():
            size = self.growth.bytes_of(self._parts(node))
            is_stored = any(map(needs_memory, readers))
            # A sum down the columns, as for a bias, reads what is stored in a kernel of its own.
            is_reread = not all(needs_memory(reader) or (is_stored and sums_columns(reader)) for reader in readers)
            saved += size * ((is_stored and node not in self.start.products) - is_reread)
        return saved

    def _parts(self, result: Node) -> Sequence[Node]:
        if result in self.start.products and self.start.between:
            return self.start.values
        parts: Sequence[Node] = result.args[0] if result.target is aten.cat.default else [result]
        return parts

    def candidate(self) -> Candidate:
        operands, statements = [*self.start.values, *self.vectors, *self.matrices], QuickStatements()

        @functools.cache
        def name(node: Node) -> str:
            if node in self.start.values or (node not in self.inside and self.growth.cuts[node] == frozenset([node])):
                return f"in[{operands.index(node)}]"
            if is_constant(node):
                return literal(node.args[1])
            return name(node.args[0]) if node.target in RESHAPES else statements.pointwise(node, name)

        results = tuple((value_of(node).dtype, tuple(map(name, self._parts(node)))) for node in self.results)
        *bias, rows, weight = map(value_of, self.start.products[0].args)
        problem = Problem(
            dtype=rows.dtype,
            width=self.growth.width,
            depth=weight.shape[0],
            products=len(self.start.values),
            along_k=not has_lines(weight),
            has_bias=bool(bias),
            vectors=tuple(value_of(node).dtype for node in self.vectors),
            matrices=tuple(value_of(node).dtype for node in self.matrices),
            results=results,
            statements=tuple(statements.lines),
        )
        return Candidate(problem, rows.device, traced_size(rows.shape[0]), self.saved_bytes)

    def replace(self, kernel: str, tile: int) -> None:
        graph, width, products = self.last_read.graph, self.growth.width, self.start.products
        call = functools.partial(add_call, graph, self.growth.like)

        def of_each(position: int) -> list[Node]:
            if not self.start.between:
                return [product.args[position] for product in products]
            return [call(aten.slice.Tensor, products[0].args[position], -1, at, at + width) for at in (0, width)]

        after = max(self.last_read, products[0]).next
        with graph.inserting_before(after):
            operands = of_each(0) if products[0].target is aten.addmm.default else []
            operands += [call(aten.reshape.default, node, [-1, width]) for node in self.vectors + self.matrices]
            options = self.candidate().problem.options(kernel, tile)
            launch = call(
                torch.ops.kernsmith.large_product.default, products[0].args[-2], of_each(-1), operands, *options
            )
            for index, node in enumerate(self.results):
                result, (*leading, length) = call(operator.getitem, launch, index), value_of(node).shape
                if len(leading) > 1:
                    result = call(
                        aten.reshape.default, result, [*self.growth.shapes[str(value_of(node).shape[:-1])], length]
                    )
                node.replace_all_uses_with(result)
        # What is still used of the region are views, which must follow the launch.
        last = after.prev
        for node in sorted(self.inside, reverse=True):
            if node.users:
                last.append(node)
            else:
                graph.erase_node(node)
