"""Which of a graph's inputs eager's backward pass reads. A program may edit the others before that pass."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from . import autograd_nodes


class SavedInputs:
    def __init__(self, inputs: Sequence[Any]) -> None:
        tensors = {index: value for index, value in enumerate(inputs) if isinstance(value, Tensor)}
        self._addresses = {index: tensor.untyped_storage().data_ptr() for index, tensor in tensors.items()}
        self._outside = {tensor.grad_fn for tensor in tensors.values()}

    def behind(self, root: Any) -> set[int]:
        """The positions of those that autograd has saved between the inputs and this node."""
        nodes = autograd_nodes.behind([root], self._outside)
        saved = {tensor.untyped_storage().data_ptr() for node in nodes for tensor in _saved(node)}
        return {index for index, address in self._addresses.items() if address in saved}


def _saved(node: Any) -> Iterator[Tensor]:
    """They are not unpacked, which would run a checkpoint again."""
    slots = tree_leaves([getattr(node, name) for name in _slots(node.__class__)])
    values = (getattr(slot, "data", None) for slot in slots)
    return (value for value in values if isinstance(value, Tensor) and torch._C._has_storage(value))


@functools.cache
def _slots(kind: Any) -> list[str]:
    return [name for name in dir(kind) if name.startswith("_raw_saved_")]
