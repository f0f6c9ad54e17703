"""Outputs that a graph computes other outputs from, as it does the loss from logits.

Autograd sees only the part of their gradient that comes from outside the graph. A program that asks for one's gradient, by
a hook, `retain_grad` or `autograd.grad`, gets the whole of it from the output's twin in a second, eager forward pass.
"""

import contextlib
import functools
import threading
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge

from . import autograd_nodes, eager_pass
from .intercept import never_trace


def find(outputs: Sequence[Any], indices: list[int], inputs: Sequence[Any]) -> list[list[int]]:
    """Pairs of these outputs of an eager call, of which the second is computed from the first."""
    places = {(outputs[index].grad_fn, outputs[index].output_nr): index for index in indices}
    outside, pairs = {getattr(value, "grad_fn", None) for value in inputs}, set()
    for later in indices if len(indices) > 1 else ():
        for node in autograd_nodes.behind([outputs[later].grad_fn], outside):
            pairs |= {(places[edge], later) for edge in node.next_functions if edge in places}
    return sorted(map(list, pairs))


class _Hooks(OrderedDict[int, Callable[[Tensor], Tensor | None]]):
    """What `register_hook` fills. A node calls the hooks of all its outputs, also of those that got no gradient."""

    def __setitem__(self, key: int, hook: Callable[[Tensor], Tensor | None]) -> None:
        super().__setitem__(key, lambda gradient: None if gradient is None else hook(gradient))


class InnerOutput(_Hooks):
    """Hooks that autograd does not call, since they wait for the twin.

    An edit in place takes them off the output, whose gradient then all comes from outside.
    """

    def __init__(self, node: Any, index: int, output: Tensor) -> None:
        super().__init__()
        self.node: Callable[[], Any] = weakref.ref(node)
        self.index, self._output = index, weakref.ref(output)
        # While it is one of a backward pass's `inputs`, this collects the gradients of its twins.
        self.answers: list[Tensor] | None = None

    def _retaining(self) -> Tensor | None:
        output = self._output()
        return output if output is not None and output.retains_grad and _inner(output) is self else None

    def is_watched(self) -> bool:
        return bool(self) or self.answers is not None or self._retaining() is not None

    def follow(self, twin: Tensor, outer: Tensor | None) -> None:
        """`outer` is the part of the twin's first gradient that the output has had already."""

        def arrived(gradient: Tensor | None) -> Tensor | None:
            nonlocal outer
            if gradient is None:
                return None
            for hook in [*self.values()]:
                gradient = gradient if (changed := hook(gradient)) is None else changed
            if (output := self._retaining()) is not None:
                earlier = output.grad
                if earlier is not None and outer is not None:
                    # Infinities would not cancel.
                    earlier = torch.where(earlier == outer, 0, earlier - outer)
                output.grad = gradient.clone() if earlier is None else earlier + gradient
            if self.answers is not None:
                self.answers.append(gradient)
            outer = None
            return gradient

        twin.register_hook(arrived)


def take_over_hooks(node: Any, outputs: Sequence[Any]) -> None:
    _watch_backward_passes()
    node.twins, node.asking = defaultdict(list), threading.RLock()
    with torch._C.DisableTorchFunction():
        for index in node.graph.traits.differentiable:
            output, is_inner = outputs[index], index in node.graph.computed_from
            if is_inner:
                output._backward_hooks = node.inner_outputs[index] = InnerOutput(node, index, output)
            else:
                output._backward_hooks = _Hooks()
            # What a view gets from outside goes to the twin of the output that it views, so its hooks need both calls.
            if not is_inner or output.grad_fn is not node:
                output.grad_fn._register_hook_dict(output)


def _inner(wanted: Any) -> InnerOutput | None:
    if isinstance(wanted, GradientEdge):
        hooks = getattr(wanted.node, "inner_outputs", {}).get(wanted.output_nr)
    else:
        hooks = getattr(wanted, "grad_fn", None) and wanted._backward_hooks
    return hooks if isinstance(hooks, InnerOutput) and hooks.node() else None


@functools.cache
def _watch_backward_passes() -> None:
    """Programs import `grad` by name, so this takes the place of what it and `backward` call."""
    run = torch.autograd._engine_run_backward

    def watched(
        roots: Any, seeds: Any, keeps_graph: bool, creates_graph: bool, inputs: Any, *rest: Any, **named: Any
    ) -> Any:
        if all(inner is None for inner in map(_inner, inputs)):
            return run(roots, seeds, keeps_graph, creates_graph, inputs, *rest, **named)
        return _to_inner(
            functools.partial(run, roots, seeds, keeps_graph, creates_graph), creates_graph, inputs, *rest, **named
        )

    never_trace(watched)
    never_trace(_inner)
    never_trace(_to_inner, nor_its_calls=True)
    torch.autograd._engine_run_backward = watched


@contextlib.contextmanager
def _asking(asked: list[InnerOutput]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for node in sorted({inner.node() for inner in asked}, key=id):
            stack.enter_context(node.asking)
        for inner in asked:
            inner.answers = []
            stack.callback(setattr, inner, "answers", None)
        yield


def _to_inner(
    run: Callable[..., Any], creates_graph: bool, inputs: Any, allow_unreachable: bool, accumulate_grad: bool
) -> tuple[Tensor | None, ...] | None:
    """A backward pass that has inner outputs among its `inputs`."""
    inners = list(map(_inner, inputs))
    asked = [inner for inner in inners if inner is not None]
    with _asking(asked):
        if accumulate_grad:
            run(inputs, True, accumulate_grad=True)
            return None
        results, outer = _grad(run, creates_graph, inputs, asked)
        for place, inner in enumerate(inners):
            if inner is not None and inner.answers:
                is_missed = results[place] is not None and (inner.node(), inner.index) not in outer
                results[place] = functools.reduce(torch.add, inner.answers + [results[place]] * is_missed)
    if not allow_unreachable and any(result is None for result in results):
        raise RuntimeError("A differentiated Tensor was not used in the graph. Set allow_unused=True to get None.")
    return tuple(results)


def _grad(
    run: Callable[..., Any], creates_graph: bool, inputs: Any, asked: list[InnerOutput]
) -> tuple[list[Any], set[tuple[Any, int]]]:
    """Autograd's own results, and the outputs whose gradient from outside has gone on to a twin."""
    by_node: dict[Any, list[InnerOutput]] = defaultdict(list)
    for inner in asked:
        by_node[inner.node()].append(inner)
    passes = {node: node.eager_passes for node in by_node}
    later = {node: {i for inner in own for i in node.graph.computed_from[inner.index]} for node, own in by_node.items()}
    edges = [(node, i) for node, own in by_node.items() for i in later[node].union(inner.index for inner in own)]
    # A second derivative also flows through the twins of the pass that made the first.
    twins = [edge for inner in asked for edge in inner.node().twins[inner.index]]
    results = run((*inputs, *(GradientEdge(*edge) for edge in edges), *twins), True, accumulate_grad=False)
    outer = {edge: part for edge, part in zip(edges, results[len(inputs) :], strict=False) if part is not None}
    for node, own in by_node.items():
        has_hooks, has_later = any(own), any((node, index) in outer for index in later[node])
        # Autograd runs a node only on its way to something before it.
        if node.eager_passes == passes[node] and (has_hooks or has_later):
            incoming = [outer.get((node, index)) for index in range(len(node._input_metadata))]
            with torch.set_grad_enabled(creates_graph):
                eager_pass.gradients(node, incoming, [])
    return list(results[: len(inputs)]), {(node, index) for node, index in outer if node.eager_passes > passes[node]}
