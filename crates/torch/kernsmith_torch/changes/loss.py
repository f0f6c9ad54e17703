"""Makes a call of `cross_entropy` outside any module look like a module's, so that it can be a region too."""

import functools
from typing import Any

import torch

from .. import intercept
from .nodes import with_subgraphs

CROSS_ENTROPY = torch.nn.functional.cross_entropy
# Below this many logits there is nothing to gain.
_LEAST_ELEMENTS = 1 << 20


class CrossEntropy(torch.nn.Module):
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return torch.nn.functional.cross_entropy(*args, **kwargs)


def calls_in(module: torch.fx.GraphModule) -> list[torch.fx.Node]:
    return [node for node in module.graph.nodes if node.target is CROSS_ENTROPY]


def call_directly(module: torch.fx.GraphModule) -> None:
    """Puts PyTorch's own function in the place of ours, which a graph that was traced through it would call."""
    for part in with_subgraphs(module):
        for node in part.graph.nodes:
            if getattr(node.target, "__wrapped__", None) is CROSS_ENTROPY:
                node.target = CROSS_ENTROPY
        part.recompile()


def handle_losses() -> None:
    module = CrossEntropy()

    @functools.wraps(CROSS_ENTROPY)
    def cross_entropy(*args: Any, **kwargs: Any) -> Any:
        is_large = args and type(args[0]) is torch.Tensor and args[0].numel() >= _LEAST_ELEMENTS
        if not is_large or torch.compiler.is_compiling() or intercept.thread.is_in_loss:
            return CROSS_ENTROPY(*args, **kwargs)
        intercept.thread.is_in_loss = True
        try:
            return module(*args, **kwargs)
        finally:
            intercept.thread.is_in_loss = False

    # TorchScript compiles the source of the functions that it meets.
    cross_entropy.__prepare_scriptable__ = lambda: CROSS_ENTROPY  # type: ignore[attr-defined]
    intercept.never_trace(cross_entropy)
    torch.nn.functional.cross_entropy = cross_entropy
