"""Takes back what compiled code did before it raised, so that the eager run after it updates nothing twice.

Only on the CPU can a program catch such an error and go on.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from .changes.nodes import example, name_of, traced_size
from .eager_pass import RandomState

_OVERWRITES = ("setitem", "copy_", "index_copy_")
# A copy of this many elements costs next to nothing.
_SMALL = 1 << 14


def is_cache(placeholder: Node) -> bool:
    """Whether it is large and is written once, before it is read, so that a second run fills it with the same values."""
    tensor = example(placeholder)
    if not isinstance(tensor, Tensor) or traced_size(tensor.numel()) <= _SMALL:
        return False
    uses = sorted(use for use in placeholder.users if isinstance(example(use), Tensor) or name_of(use) == "setitem")
    writes = [use for use in uses if use.args[:1] == (placeholder,) and _is_write(name_of(use))]
    return len(writes) == 1 and writes[0] is uses[0] and name_of(writes[0]) in _OVERWRITES


def _is_write(name: str) -> bool:
    return name.endswith("_") or name in ("setitem", "iadd", "isub", "imul", "itruediv")


class Rewind:
    def __init__(self, inputs: Sequence[Any], updated: list[int], is_random: bool) -> None:
        self._copies = [(inputs[index], inputs[index].detach().clone()) for index in updated]
        self._random = RandomState(torch.device("cpu")) if is_random else None

    def __call__(self) -> None:
        for tensor, copy in self._copies:
            tensor.data.copy_(copy)
        if self._random:
            self._random.restore()
