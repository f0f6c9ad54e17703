"""Finds the results of a call that the program differentiates, as against those that a gradient only passes through."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge

from .. import autograd_nodes
from ..intercept import never_trace

# What each running backward pass started from.
_roots: dict[object, Any] = {}


def watch(results: dict[str, Tensor], sizes: dict[str, float]) -> None:
    """In the program's backward pass, `sizes` gets the root mean square of each such result's gradient."""
    wanting = {name: tensor for name, tensor in results.items() if tensor.grad_fn is not None}
    # The hooks hold this mark in place of the nodes, since a cycle through autograd's graph is never freed.
    edges, inside, inner = set(map(_edge, wanting.values())), object(), set()
    for node in autograd_nodes.behind([node for node, _ in edges] if len(edges) > 1 else []):
        if fed := edges.intersection(node.next_functions):
            node.metadata[inside] = True
            inner |= fed
            _note_roots()

    def arrived(name: str, slot: int, is_inner: bool, gradient: Tensor | None) -> None:
        if gradient is not None and (not is_inner or _is_reached((torch._C._current_autograd_node(), slot), inside)):
            size = float(gradient.float().square().mean().sqrt())
            sizes[name] = size if 0 < size < float("inf") else 1.0

    never_trace(arrived, nor_its_calls=True)
    for name, tensor in wanting.items():
        tensor.register_hook(functools.partial(arrived, name, tensor.output_nr, _edge(tensor) in inner))


def _edge(value: Any) -> tuple[Any, int]:
    return (value.node if isinstance(value, GradientEdge) else value.grad_fn, value.output_nr)


def _is_reached(edge: tuple[Any, int], inside: object) -> bool:
    """From the program's own part of the graph. Its size cannot tell, since a loss's weight may still be zero."""
    roots = [_edge(root) for of_pass in [*_roots.values()] for root in of_pass]
    nodes = autograd_nodes.behind(node for node, _ in roots)
    return edge in roots or any(edge in node.next_functions and inside not in node.metadata for node in nodes)


@functools.cache
def _note_roots() -> None:
    run = torch.autograd._engine_run_backward

    def noting(roots: Any, *rest: Any, **named: Any) -> Any:
        _roots[key := object()] = roots
        try:
            return run(roots, *rest, **named)
        finally:
            del _roots[key]

    never_trace(noting)
    torch.autograd._engine_run_backward = noting
