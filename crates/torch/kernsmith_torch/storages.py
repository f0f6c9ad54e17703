"""Tensors as views of memory: which share it, and copies that keep their strides."""

import collections
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def is_dense(tensor: Tensor) -> bool:
    """Whether its elements fill a span of memory, each once, in whatever order."""
    return bool(tensor.is_contiguous() or torch.empty_like(tensor, device="meta").stride() == tensor.stride())


def by_storage(values: Sequence[Any]) -> list[list[int]]:
    """The positions of the tensors among these values, grouped by the memory that they share."""
    groups = collections.defaultdict(list)
    for index, value in enumerate(values):
        if isinstance(value, Tensor):
            groups[value.untyped_storage().data_ptr()].append(index)
    return list(groups.values())


def shares_memory(values: Sequence[Any], positions: Sequence[int]) -> bool:
    """Whether a tensor at one of these positions has the storage of another among the values."""
    return any(len(group) > 1 and not set(group).isdisjoint(positions) for group in by_storage(values))


def is_viewed(tensor: Tensor, tensors: int = 1) -> bool:
    """Whether its storage has more users than so many tensors."""
    storage = tensor.untyped_storage()
    return bool(torch._C._storage_Use_Count(storage._cdata) > 1 + tensors)


def overlap(views: Sequence[Tensor]) -> bool:
    """Whether any two views of one storage share an element. Those of different types are taken to."""
    first = views[0]
    if any(view.dtype is not first.dtype for view in views):
        return True
    taken = first.new_zeros(first.untyped_storage().nbytes() // first.element_size(), dtype=torch.bool)
    for view in views:
        own = taken.as_strided(view.shape, view.stride(), view.storage_offset())
        if own.any():
            return True
        own.fill_(True)
    return False


def on_storage(storage: torch.UntypedStorage, like: Tensor) -> Tensor:
    return like.new_empty(0).set_(storage, like.storage_offset(), like.shape, like.stride())


def copy_storage(values: list[Any], indices: list[int]) -> None:
    """Replaces tensors that share memory by ones that share a copy of it."""
    storage = values[indices[0]].untyped_storage().clone()
    for index in indices:
        values[index] = on_storage(storage, values[index])
