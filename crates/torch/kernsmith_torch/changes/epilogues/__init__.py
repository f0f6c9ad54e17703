"""Moves the pointwise work after a large product into its epilogue, in forward and backward graphs alike.

From a product, or from the two of a gate, a region grows over every formula whose other operands the kernel can read.
Of its beginnings, the one that spares Inductor's kernels the most bytes becomes a launch of `large_product.cu`.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, Node

from ... import kernels
from ..formulas import PRODUCTS, aten, value_of
from ..nodes import traced_size
from .growth import Growth, Start
from .region import Candidate, Region
from .tensors import has_lines, keeps_lines, origin, readers_of

# A smaller product ends before its launch has left the host, and has too few tiles to hide an epilogue behind.
_LEAST_FLOPS = 1 << 32
_SHALLOW = 128
# Moving a byte for each result takes about 4% of the time of a product of this depth. Less could not win a race.
_DEPTH_PER_BYTE = 2560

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


def _is_large(node: Node) -> bool:
    if node.target not in PRODUCTS or node.kwargs or not _is_hopper(value_of(node).device):
        return False
    *bias, rows, weight = map(value_of, node.args)
    if rows.dtype not in kernels.HALVES or not all(isinstance(size, int) and size % 8 == 0 for size in weight.shape):
        return False
    fits = has_lines(rows) and (has_lines(weight) or has_lines(weight.t()))
    has_vector = all(part.dim() == 1 and traced_size(part.shape[0]) == weight.shape[1] for part in bias)
    return fits and has_vector and 2 * traced_size(rows.shape[0]) * weight.numel() >= _LEAST_FLOPS


def _starts(product: Node) -> Iterator[Start]:
    yield Start([product], [product], [])

    def kind(node: Node) -> Any:
        return node.target, [(str(value.shape), str(value.stride())) for value in map(value_of, node.args)]

    rows = origin(product.args[-2])
    for other in readers_of(rows):
        is_alike = other > product and other.users and _is_large(other) and kind(other) == kind(product)
        if is_alike and origin(other.args[-2]) is rows:
            yield Start([product, other], [product, other], [])
    views, width = [product], value_of(product).shape[1]
    for view in views:
        views += filter(keeps_lines, view.users)
        for split in view.users:
            parts = sorted(split.users, key=lambda part: part.args[1]) if _halves(split, width) else []
            if [part.args[1] for part in parts] == [0, 1]:
                yield Start([product], parts, [*views[1:], split])


def _halves(node: Node, width: int) -> bool:
    if node.target not in (aten.split.Tensor, aten.split_with_sizes.default) or width % 16:
        return False
    return [str(part.shape[-1]) for part in value_of(node)] == [str(width // 2)] * 2


def _best_region(product: Node) -> Region | None:
    growths = map(Growth, _starts(product))
    regions = filter(Region.is_possible, (Region(growth, *step) for growth in growths for step in growth.steps()))
    # A second product in the same launch is also spared its own way through memory.
    best = max(regions, key=lambda region: (region.saved_bytes, len(region.start.values)), default=None)
    depth = len(value_of(product.args[-1]))
    return best if best and best.saved_bytes * _DEPTH_PER_BYTE > depth * len(best.start.values) else None
