"""A compiled graph as one node of the program's autograd graph.

The compiled backward pass serves the one case that was verified: a single pass, from the usual outputs. Second
derivatives, a second pass, gradients from other outputs and those of inner outputs get eager's answer, by running the graph
again with the same random numbers.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

from . import deferred, inner_outputs, intercept
from .calls import Modes
from .storages import by_storage, copy_storage, is_viewed

if TYPE_CHECKING:
    from .graph import Graph

Gradients = Sequence[Tensor | None]


class Backward(Protocol):
    def __call__(self, incoming: Sequence[Tensor], /) -> Gradients:
        """From the gradients of the flowing outputs to those of the inputs that want one."""


def differentiable(graph: "Graph", inputs: Sequence[Any]) -> Sequence[Any]:
    replayer = graph.replayer if graph.owner.uses_cuda_graphs else None
    if replayer:
        replayer.prepare(inputs)
    outputs: Sequence[Any] = CompiledRegion.apply(graph, replayer, *inputs)
    linked = with_views(outputs, outputs, graph.traits.views) if graph.traits.views else outputs
    if len(graph.traits.differentiable) > 1:
        inner_outputs.take_over_hooks(outputs[graph.traits.differentiable[0]].grad_fn, linked)
    return linked


def with_views(outputs: Sequence[Any], like: Sequence[Any], views: list[list[int]]) -> list[Any]:
    """Makes outputs views of others again, so that autograd learns when the program edits one through the other."""
    linked = list(outputs)
    for index, base in views:
        view = like[index]
        if view.untyped_storage().data_ptr() == like[base].untyped_storage().data_ptr():
            linked[index] = outputs[base].as_strided(view.shape, view.stride(), view.storage_offset())
    return linked


def run_compiled(graph: "Graph", inputs: Sequence[Any]) -> tuple[list[Any], Backward]:
    """The forward pass, in an autograd graph of its own."""
    assert graph.compiled
    inputs = list(inputs)
    for index in graph.wanting:
        inputs[index] = inputs[index].detach().requires_grad_()
    leaves = [inputs[index] for index in graph.wanting]
    with torch.enable_grad():
        outputs = graph.compiled(*inputs)
        # Edges, so that an output which the program drops is freed.
        edges = [get_gradient_edge(outputs[index]) for index in graph.traits.flowing]

    def backward(incoming: Sequence[Tensor]) -> Gradients:
        gradients: Gradients = torch.autograd.grad(edges, leaves, incoming, allow_unused=True)
        return gradients

    return [output.detach() if isinstance(output, Tensor) else output for output in outputs], backward


def run_unshared(graph: "Graph", inputs: Sequence[Any]) -> tuple[list[Any], Backward]:
    """The same, with copies of the outputs that the backward pass reads. Eager's may not, so a program may edit them."""
    outputs, backward = run_compiled(graph, inputs)
    for indices in by_storage(outputs):
        if is_viewed(outputs[indices[0]], len(indices)):
            copy_storage(outputs, indices)
    return outputs, backward


class CompiledRegion(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: "Graph", replayer: Any, *inputs: Any) -> tuple[Any, ...]:
        ctx.set_materialize_grads(False)
        ctx.graph, ctx.inner_outputs = graph, {}
        ctx.call = _EagerCall(graph, inputs)
        outputs, ctx.compiled = replayer.train(inputs) if replayer else run_unshared(graph, inputs)
        outputs = deferred.put_logits(outputs, graph.deferred)
        constant = (output for index, output in enumerate(outputs) if index not in graph.traits.differentiable)
        ctx.mark_non_differentiable(*(output for output in constant if isinstance(output, Tensor)))
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        graph, call, compiled, ctx.compiled = ctx.graph, ctx.call, ctx.compiled, None
        if call is None:
            raise RuntimeError(
                "Trying to backward through the graph a second time. Specify retain_graph=True if you need to."
            )
        flowing = [index for index, gradient in enumerate(incoming) if gradient is not None]
        watched = [inner for inner in ctx.inner_outputs.values() if inner.is_watched()]
        is_usual = flowing == graph.traits.flowing and not torch.is_grad_enabled() and not graph.owner.recomputes
        gradients = None
        if compiled and is_usual and not watched:
            try:
                gradients = _apart(compiled([incoming[index] for index in flowing]))
            except Exception:
                # If the program is at fault, PyTorch's own error follows.
                if graph.owner.is_strict:
                    raise
        del compiled
        if gradients is None:
            gradients = call.gradients(incoming, watched) if flowing else [None] * len(graph.wanting)
            # A program that does this once will do it again, and is better off without the change.
            graph.owner.is_off |= bool(flowing) and not graph.owner.recomputes
        if flowing == graph.traits.flowing and not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.call = None
        result: list[Tensor | None] = [None] * (2 + len(call.inputs))
        for index, gradient in zip(graph.wanting, gradients, strict=True):
            result[2 + index] = gradient
        return tuple(result)


# The program may call `backward` in a function that it compiles.
intercept.never_trace(CompiledRegion.backward, nor_its_calls=True)


def _apart(gradients: Gradients) -> Gradients:
    """Two weights that are added have one gradient. Given two views of it, autograd would keep both as `grad`."""
    first: dict[int, Tensor] = {}
    return [
        gradient
        if gradient is None or first.setdefault(gradient.data_ptr(), gradient) is gradient
        else gradient.clone()
        for gradient in gradients
    ]


class _EagerCall:
    """All that it takes to run a graph's forward pass again."""

    def __init__(self, graph: "Graph", inputs: Sequence[Any]) -> None:
        self.graph, self.inputs = graph, inputs
        self.modes = Modes((False, True, *Modes.current()[2:]))
        self.versions = self._versions()
        self.device = inputs[graph.wanting[0]].device
        self.random = RandomState(self.device) if graph.traits.is_random else None

    def _versions(self) -> list[int]:
        return [
            value._version if isinstance(value, Tensor) and not value.is_inference() else 0 for value in self.inputs
        ]

    def gradients(self, incoming: Sequence[Tensor | None], watched: list[inner_outputs.InnerOutput]) -> Gradients:
        graph, inputs, creates_graph = self.graph, list(self.inputs), torch.is_grad_enabled()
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
            outputs = graph.eager(*inputs)
        for inner in watched:
            inner.watch(outputs[inner.index], incoming[inner.index])
        pairs = [(output, gradient) for output, gradient in zip(outputs, incoming, strict=True) if gradient is not None]
        roots, seeds = zip(*pairs, strict=True)
        leaves = [inputs[index] for index in graph.wanting]
        gradients: Gradients = torch.autograd.grad(roots, leaves, seeds, create_graph=creates_graph, allow_unused=True)
        return gradients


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
