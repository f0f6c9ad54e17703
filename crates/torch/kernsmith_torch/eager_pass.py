"""Eager's gradients for a compiled call, from running its graph again with the same random numbers."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

from . import intercept
from .calls import Modes

if TYPE_CHECKING:
    from .graph import Graph


def call_of(node: Any) -> "EagerCall":
    call: EagerCall | None = node.call
    if call is None:
        raise RuntimeError(
            "Trying to backward through the graph a second time. Specify retain_graph=True if you need to."
        )
    return call


def gradients(node: Any, incoming: Sequence[Tensor | None], wanted: list[int]) -> dict[int, Tensor | None]:
    """Those of the inputs at these positions. On the way, inner outputs get theirs."""
    creates_graph, owner = torch.is_grad_enabled(), node.graph.owner
    if all(gradient is None for gradient in incoming):
        return {}
    inputs, outputs = call_of(node).run()
    node.eager_passes += 1
    # A program that needs this once will need it again, and is better off without the change.
    owner.is_off |= not owner.recomputes
    targets = [inputs[index] for index in wanted]
    for index, inner in node.inner_outputs.items():
        inner.follow(outputs[index], incoming[index])
        targets += [outputs[index]] * (inner.answers is not None)
        if creates_graph:
            node.twins[index].append(get_gradient_edge(outputs[index]))
    pairs = [(output, gradient) for output, gradient in zip(outputs, incoming, strict=True) if gradient is not None]
    roots, seeds = zip(*pairs, strict=True)
    results = (
        torch.autograd.grad(roots, targets, seeds, create_graph=creates_graph, allow_unused=True) if targets else ()
    )
    return dict(zip(wanted, results, strict=False))


class EagerCall:
    """All that it takes to run a graph's forward pass again."""

    def __init__(self, graph: "Graph", inputs: Sequence[Any]) -> None:
        self.graph, self.inputs = graph, list(inputs)
        for index in graph.states:
            self.inputs[index] = inputs[index].clone()
        self.modes = Modes((False, True, *Modes.current()[2:]))
        self.versions = self._versions()
        self.device = inputs[graph.wanting[0]].device
        self.random = RandomState(self.device) if graph.traits.is_random else None

    def _versions(self) -> list[int]:
        return [
            value._version if isinstance(value, Tensor) and not value.is_inference() else 0 for value in self.inputs
        ]

    def run(self) -> tuple[list[Any], Sequence[Any]]:
        """The inputs and the outputs."""
        graph, inputs = self.graph, list(self.inputs)
        graph.owner.release_memory()
        changed = {index for index, version in enumerate(self._versions()) if version != self.versions[index]}
        if changed.difference(graph.traits.mutated):
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an inplace operation"
            )
        # The graph may call `cross_entropy`, on a thread of autograd's.
        with (
            intercept.inside(),
            self.modes.restored(),
            self.random.restored() if self.random else contextlib.nullcontext(),
        ):
            for index in graph.traits.mutated:
                inputs[index] = inputs[index].clone()
            # Views, so that the inputs' own hooks fire only when the program's backward pass reaches them.
            for index in graph.wanting:
                inputs[index] = inputs[index].view_as(inputs[index])
            return inputs, graph.eager(*inputs)


class RandomState:
    def __init__(self, device: torch.device) -> None:
        self.generators = [torch.default_generator]
        if device.type == "cuda":
            self.generators.append(torch.cuda.default_generators[device.index])
        self.states = self.current()

    def current(self) -> list[Tensor]:
        return [generator.get_state() for generator in self.generators]

    def has_moved(self) -> bool:
        return not all(map(torch.equal, self.states, self.current()))

    def restore(self, states: list[Tensor] | None = None) -> None:
        for generator, state in zip(self.generators, states or self.states, strict=True):
            generator.set_state(state)

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        present = self.current()
        self.restore()
        try:
            yield
        finally:
            self.restore(present)
