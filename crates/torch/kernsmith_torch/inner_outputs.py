"""Outputs that a graph goes on to use, as it uses logits for the loss.

Autograd sees only the part of their gradient that comes from outside the graph. A program that asks for one's gradient, by
a hook, `retain_grad` or `autograd.grad`, gets the whole of it from the output's twin in a second, eager forward pass.
"""

import functools
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge

from .intercept import never_trace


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
        self.node, self.index, self._output = weakref.ref(node), index, weakref.ref(output)
        # While `autograd.grad` asks for it, this collects the gradient.
        self.answers: list[Tensor] | None = None

    def _retaining(self) -> Tensor | None:
        output = self._output()
        return output if output is not None and output.retains_grad and output._backward_hooks is self else None

    def is_watched(self) -> bool:
        return bool(self) or self.answers is not None or self._retaining() is not None

    def watch(self, twin: Tensor, outer: Tensor | None) -> None:
        """`outer` is the part of the twin's gradient that the output has had already."""

        def retain(output: Tensor, gradient: Tensor) -> None:
            earlier = output.grad if outer is None or output.grad is None else output.grad - outer
            output.grad = gradient.clone() if earlier is None else earlier + gradient

        for hook in self.values():
            twin.register_hook(hook)
        if (output := self._retaining()) is not None:
            twin.register_hook(functools.partial(retain, output))
        if self.answers is not None:
            twin.register_hook(self.answers.append)


def take_over_hooks(node: Any, outputs: Sequence[Any]) -> None:
    _answer_grad()
    with torch._C.DisableTorchFunction():
        for index in node.graph.traits.differentiable:
            output, is_inner = outputs[index], index in node.graph.inner_outputs
            if is_inner:
                output._backward_hooks = node.inner_outputs[index] = InnerOutput(node, index, output)
            else:
                output._backward_hooks = _Hooks()
            # What a view gets from outside goes to the twin of the output that it views, so its hooks need both calls.
            if not is_inner or output.grad_fn is not node:
                output.grad_fn._register_hook_dict(output)


def _inner(wanted: Tensor | GradientEdge) -> InnerOutput | None:
    if isinstance(wanted, GradientEdge):
        hooks = getattr(wanted.node, "inner_outputs", {}).get(wanted.output_nr)
    else:
        hooks = wanted._backward_hooks
    return hooks if isinstance(hooks, InnerOutput) and hooks.node() else None


@functools.cache
def _answer_grad() -> None:
    """Programs import `grad` by name, so this takes the place of what it calls."""
    run = torch.autograd._engine_run_backward

    def answering(*args: Any, accumulate_grad: bool, **kwargs: Any) -> Any:
        if accumulate_grad or kwargs or all(_inner(wanted) is None for wanted in args[4]):
            return run(*args, accumulate_grad=accumulate_grad, **kwargs)
        return _grad(run, *args)

    never_trace(answering)
    never_trace(_inner)
    never_trace(_grad, nor_its_calls=True)
    torch.autograd._engine_run_backward = answering


def _grad(
    run: Callable[..., Any], roots: Any, seeds: Any, _: bool, creates_graph: bool, inputs: Any, allows_unused: bool
) -> tuple[Tensor | None, ...]:
    asked = {place: inner for place, inner in enumerate(map(_inner, inputs)) if inner is not None}
    nodes: set[Any] = {inner.node() for inner in asked.values()}
    edges = [GradientEdge(node, index) for node in nodes for index in node.graph.traits.differentiable]
    for inner in asked.values():
        inner.answers = []
    try:
        # The graph is kept, since these edges can lead through more of it than the program has asked for.
        results = list(run(roots, seeds, True, creates_graph, (*inputs, *edges), True, accumulate_grad=False))
        outer = {(edge.node, edge.output_nr): part for edge, part in zip(edges, results[len(inputs) :], strict=True)}
        for node in nodes:
            incoming = [outer.get((node, index)) for index in range(len(node._input_metadata))]
            if _is_still_open([inner for inner in asked.values() if inner.node() is node], incoming):
                with torch.set_grad_enabled(creates_graph):
                    node.apply(*incoming)
        for place, inner in asked.items():
            if inner.answers:
                is_whole = results[place] is None or outer[inner.node(), inner.index] is not None
                results[place] = inner.answers[0] if is_whole else inner.answers[0] + results[place]
    finally:
        for inner in asked.values():
            inner.answers = None
    if not allows_unused and any(result is None for result in results[: len(inputs)]):
        raise RuntimeError(
            "A differentiated Tensor was not used in the graph. Set allow_unused=True to get None for it."
        )
    return tuple(results[: len(inputs)])


def _is_still_open(asked: list[InnerOutput], incoming: list[Tensor | None]) -> bool:
    """Autograd runs a node only on its way to something before it, and an output's own gradient needs no second pass."""
    flowing = {index for index, gradient in enumerate(incoming) if gradient is not None}
    return not any(inner.answers for inner in asked) and any(inner or flowing - {inner.index} for inner in asked)
