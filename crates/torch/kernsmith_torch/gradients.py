"""A compiled graph as one node of the program's autograd graph.

The compiled backward pass serves the one case that was verified: a single pass, from the usual outputs. Second
derivatives, a second pass, gradients from other outputs and those of inner outputs get eager's answer.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

from . import deferred, eager_pass, inner_outputs, intercept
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
        ctx.graph, ctx.inner_outputs, ctx.eager_passes = graph, {}, 0
        ctx.call = eager_pass.EagerCall(graph, inputs)
        outputs, ctx.compiled = replayer.train(inputs) if replayer else run_unshared(graph, inputs)
        outputs = deferred.put_logits(outputs, graph.deferred)
        constant = (output for index, output in enumerate(outputs) if index not in graph.traits.differentiable)
        ctx.mark_non_differentiable(*(output for output in constant if isinstance(output, Tensor)))
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        graph, call, compiled, ctx.compiled = ctx.graph, eager_pass.call_of(ctx), ctx.compiled, None
        flowing = [index for index, gradient in enumerate(incoming) if gradient is not None]
        is_usual = flowing == graph.traits.flowing and not torch.is_grad_enabled() and not graph.owner.recomputes
        gradients = None
        if compiled and is_usual and not any(inner.is_watched() for inner in ctx.inner_outputs.values()):
            try:
                gradients = dict(zip(graph.wanting, _apart(compiled([incoming[i] for i in flowing])), strict=True))
            except Exception:
                # If the program is at fault, PyTorch's own error follows.
                if graph.owner.is_strict:
                    raise
        del compiled
        if gradients is None:
            nodes = (node for node, _ in ctx.next_functions if node is not None)
            wanted = [index for index, node in zip(graph.wanting, nodes, strict=True) if _is_on_the_way(node)]
            gradients = eager_pass.gradients(ctx, incoming, wanted)
        if flowing == graph.traits.flowing and not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.call = None
        return None, None, *map(gradients.get, range(len(call.inputs)))


# The program may call `backward` in a function that it compiles.
intercept.never_trace(CompiledRegion.backward, nor_its_calls=True)


def _is_on_the_way(node: Any) -> bool:
    """Whether the running backward pass needs this node. It declines to say so of a leaf that `autograd.grad` asks for."""
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:
        return True


def _apart(gradients: Gradients) -> Gradients:
    """Two weights that are added have one gradient. Given two views of it, autograd would keep both as `grad`."""
    first: dict[int, Tensor] = {}
    return [
        gradient
        if gradient is None or first.setdefault(gradient.data_ptr(), gradient) is gradient
        else gradient.clone()
        for gradient in gradients
    ]
