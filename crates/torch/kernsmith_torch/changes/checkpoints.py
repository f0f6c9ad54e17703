"""Gradient checkpointing in a captured graph."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Interpreter, Node
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint, noop_context_fn

from .nodes import copy_of, example, inputs_on, with_subgraphs


def calls_in(module: GraphModule) -> Iterator[tuple[Node, GraphModule]]:
    """Each checkpoint, and its body. The call's arguments after the first are the body's inputs."""
    for node in module.graph.nodes:
        if (
            isinstance(node.target, torch._ops.HigherOrderOperator)
            and node.target.name() == "tag_activation_checkpoint"
        ):
            yield node, getattr(module, node.args[0].target)


def _all_calls(module: GraphModule) -> list[Node]:
    """Nested ones too."""
    return [node for part in with_subgraphs(module) for node, _ in calls_in(part)]


def for_eager(module: GraphModule) -> GraphModule:
    """Dynamo's checkpoint is only a tag for the compiler. Run as it is, it would keep every activation."""
    if not _all_calls(module):
        return module
    module = copy_of(module)
    for node in _all_calls(module):
        node.target = _recomputed
    for part in with_subgraphs(module):
        part.recompile()
    return module


def has_reentrant(module: GraphModule) -> bool:
    """Its gradients depend on which inputs were its arguments, and the graph does not tell."""
    return any(node.kwargs.get("use_reentrant") is not False for node in _all_calls(module))


def inputs_read_again(module: GraphModule) -> set[int]:
    """The positions of the graph's inputs from which a checkpoint is computed again."""
    values = (example(node) for call, _ in calls_in(module) for node in call.all_input_nodes)
    return inputs_on(module, (value.untyped_storage() for value in values if isinstance(value, torch.Tensor)))


def _recomputed(body: GraphModule, *inputs: Any, preserve_rng_state: bool = True, **_: Any) -> Any:
    """The inputs include buffers, which a checkpoint must not save. It gets only a tensor on each of their devices."""
    devices = {value.device for value in inputs if isinstance(value, torch.Tensor)}
    return checkpoint(
        lambda *_: _Body(body).run(*inputs),
        *(torch.empty(0, device=device) for device in devices),
        use_reentrant=False,
        preserve_rng_state=preserve_rng_state,
        context_fn=body.meta.get("_checkpoint_context_fn", noop_context_fn),
    )


class _Body(Interpreter):
    """A checkpoint ends its second run with an exception, and in a graph `with` is only two calls. Those are still made."""

    def __init__(self, body: GraphModule) -> None:
        super().__init__(body)
        self.extra_traceback = False

    def run_node(self, node: Node) -> Any:
        try:
            return super().run_node(node)
        except Exception:
            for later in _settings(self.graph):
                if later > node:
                    self.env[later] = super().run_node(later)
            raise


def _settings(graph: Graph) -> list[Node]:
    """The calls that enter or leave a mode, such as autocast. No tensor goes in or comes out."""
    found: list[Node] = []
    for node in graph.nodes:
        has_tensors = any(isinstance(value, torch.Tensor) for value in tree_leaves(example(node)))
        if node.op == "call_function" and not has_tensors and set(node.all_input_nodes) <= set(found):
            found.append(node)
    return found
