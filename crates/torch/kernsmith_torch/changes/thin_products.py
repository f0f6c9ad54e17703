"""Fuses products of a few rows with the work around them, as in a step of decoding.

Products that share their rows become one launch of `thin_products.cu`. It also takes the norm before them, and what
follows each: pointwise operators, a gate by a second product, a rotation of halves, and a write to a cache. This works
on Inductor's graph, where every model's spelling of these has become the same few operators.
"""

import functools
import math
import operator
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor
from torch.fx import Graph, Node

from .. import kernels
from ..kernels.operators import THIN_THREADS
from .formulas import (
    CONVERT,
    PRODUCTS,
    Statements,
    add_call,
    aten,
    before_reshapes,
    has_fixed_size,
    is_pointwise,
    is_reshape,
    offset,
    value_of,
)

# With more rows, cuBLAS and separate kernels are as fast.
_MOST_ROWS = 8
# A tile has this many pairs of lines.
_PAIRS = 8
# The depth that a block covers in two steps, and the most pairs of steps that its registers hold.
_STRIDE, _MOST_STRIDES = 2 * THIN_THREADS, 4
# What a block may take of shared memory, and what a row needs there beside its elements.
_SHARED_BYTES, _ROW_BYTES = 44 << 10, 1216
# Each result starts at a multiple of this many elements.
_ALIGNMENT = 64
# One block on each multiprocessor leaves room for the next kernel to start, but only two keep the memory busy. That
# matters more from this many bytes of weights on.
_LARGE_BYTES = 24 << 20


def fuse(graph: Graph, folder: Path) -> None:
    groups: dict[tuple[Node, int], list[Node]] = {}
    for node in filter(_is_thin, graph.nodes):
        groups.setdefault((before_reshapes(node.args[-2]), len(value_of(node))), []).append(node)
    for products in groups.values():
        _Launch(products).replace(folder)
    graph.eliminate_dead_code()


def _weight(product: Node) -> Node:
    weight: Node = product.args[-1].args[0]
    return weight


def _is_thin(node: Node) -> bool:
    """Whether it is a few rows times a layer's weight, which nothing in the graph writes to."""
    if node.target not in PRODUCTS or node.kwargs:
        return False
    turned = node.args[-1]
    if (
        not all(map(has_fixed_size, node.args))
        or turned.target is not aten.permute.default
        or list(turned.args[1]) != [1, 0]
    ):
        return False
    weight, result = _weight(node), value_of(node)
    is_layer = weight.op == "placeholder" and value_of(weight).is_contiguous() and value_of(weight).numel() > 0
    is_constant = not any(user.target is aten.copy_.default for user in weight.users)
    (rows, width), depth = result.shape, value_of(weight).shape[1]
    # No two blocks share a tile, so a deep and narrow weight would be read by too few of them.
    fits = 0 < rows <= _MOST_ROWS and depth % 8 == 0 and depth <= 16 * max(width, 512) and rows * width < 1 << 30
    return is_layer and is_constant and fits and result.dtype in kernels.HALVES and kernels.run_on(result.device)


def _descendants(nodes: list[Node]) -> set[Node]:
    found, unvisited = set(), list(nodes)
    while unvisited:
        if (node := unvisited.pop()) not in found:
            found.add(node)
            unvisited += node.users
    return found


class _NoNorm(Exception):
    """The rows are not a norm that the kernel can compute."""


class _Norm:
    """Rows that are a formula of one tensor, of the moments of its rows, and of vectors."""

    def __init__(self, rows: Node) -> None:
        self.like = value_of(rows)
        self.vectors: list[Node] = []
        self.is_centered = False
        self.statements = Statements()
        self.source = self._find_source(rows)
        self.result = self._write(rows)

    def _is_link(self, node: Node) -> bool:
        if is_reshape(node):
            return bool(value_of(node).shape[-1:] == value_of(node.args[0]).shape[-1:])
        return is_pointwise(node, self.like)

    def _moment(self, node: Node) -> tuple[str, Node] | None:
        """Which moment it is, and of which 16-bit tensor."""
        if node.target is operator.getitem and node.args[0].target is aten.var_mean.correction:
            name, reduction = ("variance", "mean")[node.args[1]], node.args[0]
            is_plain = reduction.kwargs == {"correction": 0, "keepdim": True}
        elif node.target is aten.mean.dim and node.args[0].target is aten.pow.Tensor_Scalar:
            name, reduction = "mean_square", node
            is_plain = node.args[0].args[1] == 2 and node.args[2:] == (True,)
        else:
            return None
        source = reduction.args[0].args[0] if reduction is node else reduction.args[0]
        if not is_plain or list(reduction.args[1]) not in ([-1], [value_of(source).dim() - 1]):
            return None
        if source.target is not CONVERT or value_of(source).dtype is not torch.float32:
            return None
        value = value_of(source.args[0])
        fits = has_fixed_size(source) and (value.dtype, value.shape[-1]) == (self.like.dtype, self.like.shape[-1])
        return (name, source.args[0]) if fits and value.numel() == self.like.numel() else None

    def _find_source(self, rows: Node) -> Node:
        nearest_first = [rows]
        for node in nearest_first:
            if moment := self._moment(node):
                return moment[1]
            if self._is_link(node):
                nearest_first += [part for part in node.all_input_nodes if part not in nearest_first]
        raise _NoNorm

    def _write(self, node: Node) -> str:
        value, moment = value_of(node), self._moment(node)
        if node is self.source:
            return "value"
        if moment and moment[1] is self.source:
            self.is_centered |= moment[0] != "mean_square"
            return f"row.{moment[0]}"
        if node.op == "placeholder" and (value.shape, value.dtype) == (self.like.shape[-1:], self.like.dtype):
            self.vectors += [node] * (node not in self.vectors)
            return f"vectors[{self.vectors.index(node)}]"
        if not self._is_link(node):
            raise _NoNorm
        return self._write(node.args[0]) if is_reshape(node) else self.statements.pointwise(node, self._write)


@dataclass
class _Value:
    """A node that an epilogue can compute. It has an element for each of its products' elements, in their order."""

    products: list[Node]
    # If it rotates halves, their length.
    span: int = 0
    # The nodes between the products and it, and itself.
    nodes: set[Node] = field(default_factory=set)


def _rotated(node: Node) -> Node | None:
    """The `x` of `cat([-x[..., half:], x[..., :half]], -1)`."""
    if node.target is not aten.cat.default or len(node.args) != 2 or len(node.args[0]) != 2 or not has_fixed_size(node):
        return None
    (negated, low), shape = node.args[0], value_of(node).shape
    if negated.target is not aten.neg.default or node.args[1] not in (-1, len(shape) - 1):
        return None
    high, half = negated.args[0], shape[-1] // 2
    for part, start in ((low, 0), (high, half)):
        if part.target is not aten.slice.Tensor or len(part.args) != 4 or part.args[0] is not low.args[0]:
            return None
        if part.args[1] not in (-1, len(shape) - 1) or part.args[2] != start or value_of(part).shape[-1] != half:
            return None
    source: Node = low.args[0]
    return source if value_of(source).shape == shape else None


def _cache_write(node: Node) -> tuple[Node, Node, int] | None:
    """If its one use is `input[:, ..., index] = node` for a single index: that use, the index, and its axis."""
    write = next(iter(node.users))
    if len(node.users) > 1 or write.target is not aten.index_put.default or write.args[2:] != (node,):
        return None
    cache, (*skipped, index) = write.args[:2]
    if cache.op != "placeholder" or any(skipped) or not has_fixed_size(cache) or not has_fixed_size(index):
        return None
    others = [user for user in cache.users if user is not write]
    is_written_back = [(user.target, user.args) for user in others] == [(aten.copy_.default, (cache, write))]
    value, axis = value_of(cache), len(skipped)
    fits = value_of(node).shape == (*value.shape[:axis], 1, *value.shape[axis + 1 :]) and value.is_contiguous()
    is_single = (value_of(index).shape, value_of(index).dtype, value_of(index).device) == (
        (1,),
        torch.int64,
        value.device,
    )
    returned = (value_of(result) for result in node.graph.output_node().all_input_nodes)
    storage = value_of(write).untyped_storage()
    is_copied = any(isinstance(result, Tensor) and result.untyped_storage() is storage for result in returned)
    return (write, index, axis) if is_written_back and not is_copied and fits and is_single else None


class _Launch:
    """Products of the same rows."""

    def __init__(self, products: list[Node]) -> None:
        self.graph = products[0].graph
        # A product whose addend is made from another cannot share its launch.
        self.downstream = _descendants(products)
        self.products = [node for node in products if node.args[0] not in self.downstream]
        rows = self.products[0].args[-2]
        self.like: Tensor = value_of(rows)
        self.is_staged = 2 * self.like.numel() + len(self.like) * _ROW_BYTES <= _SHARED_BYTES
        try:
            self.norm = _Norm(rows) if self.is_staged else None
        except _NoNorm:
            self.norm = None
        self.reads = [self.norm.source, *self.norm.vectors] if self.norm else [rows]
        self.values = {node: _Value([node], nodes={node}) for node in self.products}
        for node in sorted(self.downstream.difference(products)):
            if value := self._grown(node):
                self.values[node] = value

    def _grown(self, node: Node) -> _Value | None:
        if (source := _rotated(node)) in self.values:
            before, length = self.values[source], value_of(node).shape[-1]
            if before.span or len(before.products) > 1 or value_of(before.products[0]).shape[1] % length:
                return None
            halves = {*node.args[0], node.args[0][0].args[0]}
            return _Value(before.products, length // 2, {node, *halves, *before.nodes})
        parts = [part for part in node.all_input_nodes if part in self.downstream]
        if not (is_reshape(node) or is_pointwise(node, self.like)) or not all(part in self.values for part in parts):
            return None
        values = [self.values[part] for part in parts]
        products = sorted({product for value in values for product in value.products})
        spans = {value.span for value in values} - {0}
        if len(products) + len(spans) > 2 or any(value_of(part).numel() != value_of(node).numel() for part in parts):
            return None
        return _Value(products, max(spans, default=0), {node}.union(*(value.nodes for value in values)))

    def _ends(self) -> list[Node]:
        """For each product, the last 16-bit value that holds all that the graph needs of it."""
        ends: list[Node] = []
        taken: set[Node] = set()
        for node, value in reversed(self.values.items()):
            is_closed = all(user in value.nodes for inner in value.nodes - {node} for user in inner.users)
            if (
                is_closed
                and node.users
                and value_of(node).dtype is self.like.dtype
                and taken.isdisjoint(value.products)
            ):
                ends.append(node)
                taken.update(value.products)
        return ends[::-1]

    def _pointer(self, node: Node) -> str:
        node = before_reshapes(node) if value_of(before_reshapes(node)).is_contiguous() else node
        self.reads += [node] * (node not in self.reads)
        kind = {torch.float32: "float", torch.int64: "long long"}.get(value_of(node).dtype, "Half")
        return f"((const {kind}*)p.at[{self.reads.index(node)}])"

    def _write(self, statements: Statements, end: _Value, node: Node, is_partner: bool) -> str:
        """A node's element at the thread's own position `at`, or at its partner's."""
        value, position = value_of(node), "partner" if is_partner else "at"

        def operand(part: Node) -> str:
            if part in self.values:
                return self._write(statements, end, part, is_partner)
            strides = torch.empty(value_of(part).shape, device="meta").expand(value.shape).stride()
            return statements.name(f"widened({self._pointer(part)}[{offset(position, value.shape, strides)}])")

        if node in self.products:
            total = "other" if is_partner or node is not end.products[0] else "own"
            addend = f" + {operand(node.args[0])}" if node.target is aten.addmm.default else ""
            return statements.name(total + addend, value.dtype)
        if source := _rotated(node):
            turned = self._write(statements, end, source, True)
            return statements.name(f"line < {_PAIRS} ? -{turned} : {turned}")
        return operand(node.args[0]) if is_reshape(node) else statements.pointwise(node, operand)

    def replace(self, folder: Path) -> None:
        (rows, depth), ends = self.like.shape, self._ends()
        caches = {end: write for end in ends if (write := _cache_write(end)) and write[1] not in self.downstream}
        results: dict[Node, int] = {}
        tiles, size, lookups, epilogues = 0, 0, [], []
        for end in ends:
            value, statements = self.values[end], Statements()
            width, is_gated = value_of(value.products[0]).shape[1], len(value.products) == 2
            span = 0 if is_gated else value.span or _PAIRS
            start, tiles = tiles, tiles + math.ceil(width / (_PAIRS if is_gated else 2 * _PAIRS))
            head = f"if (tile < {tiles}) {{ const int n = column<{span}>(tile - {start}, line);"
            first, second = (self._pointer(_weight(value.products[index])) for index in (0, -1))
            lookups.append(
                f"{head} return (line < {_PAIRS} ? {first} : {second}) + min(n, {width - 1}) * {depth}ll; }}"
            )
            result = self._write(statements, value, end, False)
            if end in caches:
                write, index, axis = caches[end]
                cache = value_of(write.args[0])
                place = offset("at", value_of(end).shape, cache.stride())
                place += f" + checked(*{self._pointer(index)}, {cache.shape[axis]}) * {cache.stride(axis)}"
                from_end = 1 + len(caches) - list(caches).index(end)
            else:
                results[end] = size + -size % _ALIGNMENT
                size, place, from_end = results[end] + rows * width, f"{results[end]} + at", 1
            lines = [
                f"{head} if (n >= {width} || line >= {_PAIRS if is_gated else 2 * _PAIRS}) return;",
                f"const int at = m * {width} + n, partner = line < {_PAIRS} ? at + {span} : at - {span};",
                *statements.lines,
                f"((Half*)p.at[POINTERS - {from_end}])[{place}] = narrowed({result}); return; }}",
            ]
            epilogues.append("\n".join(lines))
        norm = self.norm
        functions = {
            "const Half* weights_of(const Pointers& p, int tile, int line)": [*lookups, "return nullptr;"],
            "float prologue(float value, const float* vectors, Moments row)": (
                [*norm.statements.lines, f"return {norm.result};"] if norm else ["return value;"]
            ),
            "void epilogue(const Pointers& p, int tile, int line, int m, float own, float other)": epilogues,
        }
        source = "".join("\n".join([f"__device__ {head} {{", *body, "}\n"]) for head, body in functions.items())
        resident = 2 if tiles * 2 * _PAIRS * depth * self.like.itemsize >= _LARGE_BYTES else 1
        blocks = min(tiles, resident * torch.cuda.get_device_properties(self.like.device).multi_processor_count)
        chunks = math.ceil(depth / _STRIDE / _MOST_STRIDES)
        constants = {
            "ROWS": rows,
            "DEPTH": depth,
            "TILES": tiles,
            "BLOCKS": blocks,
            "WARPS": THIN_THREADS // 32,
            "CHUNKS": chunks,
            "STEPS": 2 * math.ceil(depth / _STRIDE / chunks),
            "POINTERS": len(self.reads) + len(caches) + 1,
            "VECTORS": len(norm.vectors) if norm else 0,
            "IS_STAGED": self.is_staged,
            "IS_NORMED": bool(norm),
            "IS_CENTERED": bool(norm and norm.is_centered),
        }
        kernel = kernels.build(folder, "thin_products", self.like, constants, source)
        self._insert(kernel, blocks, [write for write, _, _ in caches.values()], results, size)

    def _insert(self, kernel: str, blocks: int, writes: list[Node], results: dict[Node, int], size: int) -> None:
        graph, first = self.graph, self.products[0]

        def hoist(node: Node) -> None:
            if node > first:
                for part in node.all_input_nodes:
                    hoist(part)
                first.prepend(node)

        call = functools.partial(add_call, graph, self.like)
        for node in self.reads:
            hoist(node)
        # Before a graph's first kernel may come one that writes the weights.
        overlaps = before_reshapes(self.reads[0]).op != "placeholder"
        caches = [write.args[0] for write in writes]
        with graph.inserting_before(first):
            launch = call(torch.ops.kernsmith.thin_products.default, self.reads, caches, size, kernel, blocks, overlaps)
            for end, start in results.items():
                result = call(aten.slice.Tensor, launch, 0, start, start + value_of(end).numel())
                end.replace_all_uses_with(call(aten.reshape.default, result, list(value_of(end).shape)))
        for write, cache in zip(writes, caches, strict=True):
            graph.erase_node(next(user for user in cache.users if user.target is aten.copy_.default))
            write.replace_all_uses_with(cache)
