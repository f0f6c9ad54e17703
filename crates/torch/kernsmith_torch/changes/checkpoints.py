"""Gradient checkpointing in a captured graph."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import checkpoint, noop_context_fn

from .nodes import copy_of, with_subgraphs


def calls_in(module: GraphModule) -> Iterator[tuple[Node, GraphModule]]:
    """Each checkpoint, and its body. The call's arguments after the first are the body's inputs."""
    for node in module.graph.nodes:
        if (
            isinstance(node.target, torch._ops.HigherOrderOperator)
            and node.target.name() == "tag_activation_checkpoint"
        ):
            yield node, getattr(module, node.args[0].target)


def for_eager(module: GraphModule) -> GraphModule:
    """Dynamo's checkpoint is only a tag for the compiler. Run as it is, it would keep every activation."""
    if not any(any(calls_in(part)) for part in with_subgraphs(module)):
        return module
    module = copy_of(module)
    for part in with_subgraphs(module):
        for node, _ in calls_in(part):
            node.target = _recomputed
        part.recompile()
    return module


def _recomputed(body: GraphModule, *inputs: Any, preserve_rng_state: bool = True, **_: Any) -> Any:
    contexts = body.meta.get("_checkpoint_context_fn", noop_context_fn)
    return checkpoint(
        body.forward, *inputs, use_reentrant=False, preserve_rng_state=preserve_rng_state, context_fn=contexts
    )
