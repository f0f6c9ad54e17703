"""Repeats a module's call without Dynamo's guards, which cost a step of decoding more than its launches do.

That is right only while none of the program's code has run since the call that passed them.
"""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from torch import Tensor

if TYPE_CHECKING:
    from .graph import Graph

# A compiled graph, with its inputs and outputs.
GraphCall = tuple["Graph", Sequence[Any], Sequence[Any]]


class _Thread(threading.local):
    calls: list[GraphCall] | None = None


thread = _Thread()


@contextlib.contextmanager
def noting_calls() -> Iterator[list[GraphCall]]:
    thread.calls = []
    try:
        yield thread.calls
    finally:
        thread.calls = None


def _kind(value: Any) -> Any:
    return (value.shape, value.stride(), value.dtype) if isinstance(value, Tensor) else value


class Shortcut:
    def __init__(self, call: GraphCall, kwargs: dict[str, Any], output: Any) -> None:
        self._graph, inputs, results = call
        self._inputs, self._kinds = list(inputs), [(name, _kind(value)) for name, value in kwargs.items()]
        names = {id(value): name for name, value in kwargs.items()}
        resident = set(self._graph.resident)
        self._arguments = {
            index: names.get(id(value), "") for index, value in enumerate(inputs) if index not in resident
        }
        positions = {id(result): index for index, result in enumerate(results)}
        self._results = {name: positions[id(value)] for name, value in output.items() if id(value) in positions}
        self._others = {name: value for name, value in output.items() if name not in self._results}
        self._output_class = type(output)
        replayer = self._graph.replayer if self._graph.owner.uses_cuda_graphs else None
        self._replay = replayer and replayer.pinned(inputs)
        # Any other input or result would be the work of Python code, which a shortcut does not run.
        self._is_whole = (
            all(self._arguments.values())
            and len(self._results) == len(results)
            and all(id(value) in names for value in self._others.values())
            and not self._graph.traits.masks
            and (not replayer or self._replay is not None)
        )

    @staticmethod
    def of(calls: list[GraphCall], kwargs: dict[str, Any], output: Any) -> "Shortcut | None":
        """If the call was one graph and nothing else. Its output must be a dictionary of some class."""
        shortcut = Shortcut(calls[0], kwargs, output) if len(calls) == 1 else None
        return shortcut if shortcut and shortcut._is_whole else None

    def fits(self, kwargs: dict[str, Any]) -> bool:
        return [(name, _kind(value)) for name, value in kwargs.items()] == self._kinds

    def __call__(self, kwargs: dict[str, Any]) -> Any:
        for index, name in self._arguments.items():
            self._inputs[index] = kwargs[name]
        results = (self._replay and self._replay(self._inputs)) or self._graph(*self._inputs)
        return self._output_class(**self._others, **{name: results[index] for name, index in self._results.items()})
