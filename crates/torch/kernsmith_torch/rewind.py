"""Takes back what compiled code did before it raised, so that the eager run after it updates nothing twice.

Only on the CPU can a program catch such an error and go on.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from .changes.nodes import example, traced_size
from .eager_pass import RandomState

if TYPE_CHECKING:
    from .graph import Graph

# A copy of this many elements costs next to nothing.
_SMALL = 1 << 14


def to_copy(graph: "Graph") -> list[int]:
    """The positions of the written inputs that must be put back."""
    inputs = graph.module.graph.find_nodes(op="placeholder")
    return [
        index
        for index in graph.traits.mutated
        if traced_size(example(inputs[index]).numel()) <= _SMALL or not graph.written_inputs.is_cache(index)
    ]


class Rewind:
    def __init__(self, inputs: Sequence[Any], updated: list[int], is_random: bool) -> None:
        self._copies = [(inputs[index], inputs[index].detach().clone()) for index in updated]
        self._random = RandomState(torch.device("cpu")) if is_random else None

    def __call__(self) -> None:
        for tensor, copy in self._copies:
            tensor.data.copy_(copy)
        if self._random:
            self._random.restore()
