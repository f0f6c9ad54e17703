"""Takes back what compiled code did before it raised, so that the eager run after it updates nothing twice.

Only on the CPU can a program catch such an error and go on.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from .changes.nodes import example, traced_size
from .eager_pass import RandomState
from .written_inputs import is_cache

# A copy of this many elements costs next to nothing.
_SMALL = 1 << 14


def needs_copy(placeholder: Node) -> bool:
    return traced_size(example(placeholder).numel()) <= _SMALL or not is_cache(placeholder)


class Rewind:
    def __init__(self, inputs: Sequence[Any], updated: list[int], is_random: bool) -> None:
        self._copies = [(inputs[index], inputs[index].detach().clone()) for index in updated]
        self._random = RandomState(torch.device("cpu")) if is_random else None

    def __call__(self) -> None:
        for tensor, copy in self._copies:
            tensor.data.copy_(copy)
        if self._random:
            self._random.restore()
