"""Moves the pointwise work after a large product into its epilogue, in forward and backward graphs alike.

From a product, or from the two of a gate, a region grows over every formula whose other operands the kernel can read.
Of its beginnings, the one that spares Inductor's kernels the most bytes becomes a launch of `large_product.cu`.
"""

import functools
import heapq
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch._inductor import lowering
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .. import kernels
from ..kernels.large_product import Problem
from .formulas import QuickStatements, add_call, aten, is_formula, is_number, literal, value_of
from .nodes import traced_size

# A smaller product ends before its launch has left the host, and has too few tiles to hide an epilogue behind.
_LEAST_FLOPS = 1 << 32
_SHALLOW = 128
# Moving a byte for each result takes about 4% of the time of a product of this depth. Less could not win a race.
_DEPTH_PER_BYTE = 2560
# Registers limit the operands, and Python's stack the formulas that are followed back from one.
_MOST_OPERANDS, _MOST_DEPTH = 6, 32
_PRODUCTS = (aten.mm.default, aten.addmm.default)
_RESHAPES = (aten.reshape.default, aten.view.default)
_LIBRARY_CALLS = (*_PRODUCTS, aten.bmm.default, aten.baddbmm.default, aten.convolution.default)


@dataclass(frozen=True)
class Candidate:
    problem: Problem
    device: torch.device
    rows: int
    # For each element of one product, what Inductor's kernels no longer read or write.
    saved_bytes: int


# Gives each candidate's kernel and the width of its tile, or `None` where the separate kernels are as fast.
Choose = Callable[[Sequence[Candidate]], Sequence[tuple[str, int] | None]]


def fuse(graph: Graph, _: Path, choose: Choose) -> None:
    # Of two products that are added, as in LoRA, the deep one has the time to hide an epilogue.
    products = sorted(filter(_is_large, graph.nodes), key=lambda node: len(value_of(node.args[-1])) <= _SHALLOW)
    # Asking for all at once lets them be built side by side, and timed in one turn.
    choose([region.candidate() for region in map(_best_region, products) if region])
    for product in products:
        region = _best_region(product) if product.users else None
        if region and (winner := choose([region.candidate()])[0]):
            region.replace(*winner)
    graph.eliminate_dead_code()


def _is_hopper(device: torch.device) -> bool:
    return kernels.run_on(device) and torch.cuda.get_device_capability(device) == (9, 0)


def _has_lines(value: Tensor) -> bool:
    """Whether it is a vector, or lines of one pitch, that the kernel can read where they are."""
    *pitches, step = value.stride()
    if not isinstance(value.shape[-1], int) or value.shape[-1] % 8 or not statically_known_true(step == 1):
        return False
    axes = [(size, pitch) for size, pitch in zip(value.shape, pitches, strict=False) if traced_size(size) != 1]
    is_one_axis = all(
        statically_known_true(outer[1] == inner[0] * inner[1]) for outer, inner in itertools.pairwise(axes)
    )
    return is_one_axis and all(traced_size(pitch) > 0 and traced_size(pitch) % 8 == 0 for _, pitch in axes)


def _is_large(node: Node) -> bool:
    if node.target not in _PRODUCTS or node.kwargs or not _is_hopper(value_of(node).device):
        return False
    *bias, rows, weight = map(value_of, node.args)
    if rows.dtype not in kernels.HALVES or not all(isinstance(size, int) and size % 8 == 0 for size in weight.shape):
        return False
    fits = _has_lines(rows) and (_has_lines(weight) or _has_lines(weight.t()))
    has_vector = all(part.dim() == 1 and traced_size(part.shape[0]) == weight.shape[1] for part in bias)
    return fits and has_vector and 2 * traced_size(rows.shape[0]) * weight.numel() >= _LEAST_FLOPS


def _keeps_lines(node: Node) -> bool:
    return node.target in _RESHAPES and str(value_of(node).shape[-1:]) == str(value_of(node.args[0]).shape[-1:])


def _readers(node: Node) -> Iterator[Node]:
    for user in node.users:
        yield from (
            _readers(user) if user.target is operator.getitem or getattr(user.target, "is_view", False) else [user]
        )


def _needs_memory(node: Node) -> bool:
    """Whether its inputs and its result lie in memory, whatever Inductor fuses."""
    if node.op != "call_function" or node.target in _LIBRARY_CALLS or node.target in lowering.fallbacks:
        return True
    is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return is_random or getattr(node.target, "namespace", "aten") not in ("aten", "prims")


def _sums_columns(node: Node) -> bool:
    return node.target is aten.sum.dim_IntList and list(node.args[1]) == [0]


def _is_in_memory(node: Node) -> bool:
    is_view = node.target is operator.getitem or getattr(node.target, "is_view", False)
    return _is_in_memory(node.args[0]) if is_view else _needs_memory(node) or any(map(_needs_memory, _readers(node)))


@dataclass
class _Start:
    """The values from which a region grows: a product, two of the same rows, or the halves of one."""

    products: list[Node]
    values: list[Node]
    # The nodes between a product and its halves.
    between: list[Node]


def _starts(product: Node) -> Iterator[_Start]:
    yield _Start([product], [product], [])

    def kind(node: Node) -> Any:
        return node.target, [(str(value.shape), str(value.stride())) for value in map(value_of, node.args)]

    rows = _origin(product.args[-2])
    for other in _readers(rows):
        is_alike = other > product and other.users and _is_large(other) and kind(other) == kind(product)
        if is_alike and _origin(other.args[-2]) is rows:
            yield _Start([product, other], [product, other], [])
    views, width = [product], value_of(product).shape[1]
    for view in views:
        views += filter(_keeps_lines, view.users)
        for split in view.users:
            parts = sorted(split.users, key=lambda part: part.args[1]) if _halves(split, width) else []
            if [part.args[1] for part in parts] == [0, 1]:
                yield _Start([product], parts, [*views[1:], split])


def _origin(node: Node) -> Node:
    return _origin(node.args[0]) if _keeps_lines(node) else node


def _halves(node: Node, width: int) -> bool:
    if node.target not in (aten.split.Tensor, aten.split_with_sizes.default) or width % 16:
        return False
    return [str(part.shape[-1]) for part in value_of(node)] == [str(width // 2)] * 2


def _best_region(product: Node) -> "_Region | None":
    regions = [region for start in _starts(product) for region in _Growth(start).regions()]
    # A second product in the same launch is also spared its own way through memory.
    best = max(regions, key=lambda region: (region.saved_bytes, len(region.start.values)), default=None)
    depth = len(value_of(product.args[-1]))
    return best if best and best.saved_bytes * _DEPTH_PER_BYTE > depth * len(best.start.values) else None


class _Growth:
    def __init__(self, start: _Start) -> None:
        self.start, self.like = start, value_of(start.values[0])
        self.width: int = self.like.shape[-1]
        self.dtypes = (self.like.dtype, torch.float32, torch.bool)
        # Nodes that the epilogue can compute, each with the tensors that it reads. A `cat` of them ends its branch.
        self.values: dict[Node, frozenset[Node]] = {node: frozenset() for node in start.values}
        self.cuts: dict[Node, frozenset[Node] | None] = {}
        # For the leading sizes of each value, the arguments of a `reshape` that give them.
        self.shapes: dict[str, list[Any]] = {}
        for node in start.between:
            self._note_shape(node)

    def regions(self) -> Iterator["_Region"]:
        """The launch must follow all that it reads, and come before the first node outside that needs it."""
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
            if self._note_shape(node):
                needs |= set(node.all_input_nodes[1:])
            reads |= needs
            grown.append(node)
            for user in set(node.users).difference(waiting):
                heapq.heappush(waiting, user)
            region = _Region(self, grown[:], max(reads))
            if region.is_possible():
                yield region

    def _note_shape(self, node: Node) -> bool:
        if node.target in _RESHAPES:
            self.shapes.setdefault(str(value_of(node).shape[:-1]), node.args[1][:-1])
        return node.target in _RESHAPES

    def _needs(self, node: Node) -> frozenset[Node] | None:
        """The tensors that the kernel must read for it, if it can be computed."""
        parts = [part for part in node.all_input_nodes if part in self.values]
        if not parts:
            return None
        if node.target is aten.cat.default:
            is_last_axis = node.args[1:] in ((-1,), (value_of(node).dim() - 1,))
            is_ours = all(part in self.values and value_of(part).dtype is value_of(node).dtype for part in node.args[0])
            return frozenset() if is_last_axis and is_ours else None
        if _keeps_lines(node):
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
            cut = self._cut(part, depth) if is_alike or _is_constant(part) else None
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
            if _is_constant(node):
                cuts.append(frozenset())
            elif depth < _MOST_DEPTH and _keeps_lines(node):
                cuts.append(self._cut(node.args[0], depth + 1))
            elif depth < _MOST_DEPTH and is_formula(node, self.dtypes, self.like.device):
                cuts.append(self._cut_operands(node, depth + 1))
            if value.dim() and _has_lines(value) and value.shape[-1] == self.width:
                cuts.append(frozenset([node]))
            self.cuts[node] = min(
                (cut for cut in cuts if cut is not None),
                key=lambda cut: (self.bytes_of(cut), not all(map(_is_in_memory, cut))),
                default=None,
            )
        return self.cuts[node]

    def is_vector(self, node: Node) -> bool:
        return all(isinstance(size, int) for size in value_of(node).shape) and value_of(node).numel() == self.width

    def bytes_of(self, nodes: Any) -> int:
        return sum(value_of(node).itemsize for node in nodes if not self.is_vector(node))


def _is_constant(node: Node) -> bool:
    return node.target is aten.full.default and is_number(node.args[1])


class _Region:
    def __init__(self, growth: _Growth, nodes: list[Node], last_read: Node) -> None:
        self.growth, self.start, self.nodes, self.last_read = growth, growth.start, nodes, last_read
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
            readers += [reader for reader in _readers(node) if reader not in self.inside]

    def _base(self, node: Node) -> Node:
        """The node of which this one is a view."""
        is_view = node.target in _RESHAPES or node in self.start.between or node.target is operator.getitem
        return self._base(node.args[0]) if is_view else node

    def is_possible(self) -> bool:
        def can_write(value: Tensor) -> bool:
            is_dense = _has_lines(value) and statically_known_true(value.stride(-2) == value.shape[-1])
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
        saved = self.growth.bytes_of([*self.start.values, *filter(_is_in_memory, self.matrices)])
        for node, readers in self.results.items():
            size = self.growth.bytes_of(self._parts(node))
            is_stored = any(map(_needs_memory, readers))
            # A sum down the columns, as for a bias, reads what is stored in a kernel of its own.
            is_reread = not all(_needs_memory(reader) or (is_stored and _sums_columns(reader)) for reader in readers)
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
            if _is_constant(node):
                return literal(node.args[1])
            return name(node.args[0]) if node.target in _RESHAPES else statements.pointwise(node, name)

        results = tuple((value_of(node).dtype, tuple(map(name, self._parts(node)))) for node in self.results)
        *bias, rows, weight = map(value_of, self.start.products[0].args)
        problem = Problem(
            dtype=rows.dtype,
            width=self.growth.width,
            depth=weight.shape[0],
            products=len(self.start.values),
            along_k=not _has_lines(weight),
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
