"""A module whose calls of one form run as graphs that Dynamo captures."""

import contextlib
import functools
import importlib
import itertools
import threading
import types
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import Module

from . import quiet, structure, turns, warm_up
from .calls import Call, digest
from .graph import Graphs, Unverified, mark_varying
from .settings import first_line, warn_once

_DYNAMO = {
    "automatic_dynamic_shapes": False,
    "specialize_float": True,
    # A hook that the program adds later must be noticed.
    "skip_nnmodule_hook_guards": False,
    "optimize_ddp": False,
    # An `assert` on a tensor would raise another error, and on a GPU ruin the context.
    "rewrite_assert_with_torch_assert": False,
    "recompile_limit": 64,
    # A frame that Dynamo cannot trace runs as it is.
    "suppress_errors": True,
}
_LONGEST_PAUSE = 64
# Tracing patches PyTorch for the whole process, so two threads would undo each other's patches.
_tracing = threading.Lock()


@dataclass
class Scope:
    """The calls that a region was verified for."""

    cls: str
    layout: str
    state: str
    form: str
    # Compiled code has the number of its GPU built in.
    gpu: int | None
    # The least and the greatest of each size of each input.
    low: list[int]
    high: list[int]
    # Whether instances may need graphs of their own, as a model's blocks do if they know their position.
    per_instance: bool = False
    # Whether its first call adds the hooks that collect Transformers' outputs, which Dynamo cannot trace.
    gets_hooks: bool = False

    @staticmethod
    def of(call: Call) -> "Scope":
        module, sizes = call.module, list(call.sizes)
        name = structure.class_name(type(module))
        gpu = structure.device_of(module, call.tensors).index
        return Scope(name, structure.layout(module), structure.state(module), digest(call.form), gpu, sizes, sizes)

    def identity(self) -> tuple[str, str, str]:
        return self.layout, self.state, self.form

    def widen(self, sizes: tuple[int, ...]) -> None:
        self.low, self.high = list(map(min, self.low, sizes)), list(map(max, self.high, sizes))

    def varying(self) -> Iterator[bool]:
        return (low < high for low, high in zip(self.low, self.high, strict=True))

    def covers(self, sizes: tuple[int, ...]) -> bool:
        return all(low <= size <= high for low, size, high in zip(self.low, sizes, self.high, strict=True))


def _forward(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return module.forward(*args, **kwargs)


def _forward_if_traced(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return module.forward(*args, **kwargs) if torch.compiler.is_dynamo_compiling() else None


def _unless_unverified(entry: Callable[..., Any], call: Call) -> Any:
    try:
        return entry(call.module, call.args, call.kwargs)
    except Unverified:
        return None


class Region:
    """Traces at its first call, and again if that was unlike the next. Then a call that fails a guard runs eagerly.

    One with other arguments than the program's returns `None` in place of that.
    """

    def __init__(self, scope: Scope, graphs: Graphs) -> None:
        self.scope, self.graphs = scope, graphs
        # Dynamo keeps its guards on the code object.
        forward = _forward_if_traced if graphs.has_other_arguments else _forward
        self._entry = types.FunctionType(forward.__code__.replace(), globals())
        self._backend: Callable[..., Any] = graphs.backend
        self._guarded: Callable[..., Any] | None = None
        self._traced: weakref.WeakSet[Any] = weakref.WeakSet()
        self._first_called: weakref.ref[Module] | None = None
        self._traces_left = 2
        self._has_hit = False
        self._misses, self._pause = 0, int(scope.gets_hooks and not graphs.is_strict)

    def skips(self, module: Module) -> bool:
        """Whether this call is left to eager without a look at the guards."""
        is_skipped = self.graphs.is_off or self._pause > 0 or structure.has_hooks(module)
        if is_skipped:
            self._pause = max(self._pause - 1, 0)
            self.graphs.release_memory()
        return is_skipped

    def _plain(self, call: Call) -> Any:
        return None if self.graphs.has_other_arguments else call.plain()

    def __call__(self, call: Call) -> Any:
        if self.skips(call.module):
            return self._plain(call)
        if self._guarded is None or (self.scope.per_instance and call.module not in self._traced):
            return self._trace(call)
        before = self.graphs.calls
        result = _unless_unverified(self._guarded, call)
        if self.graphs.calls == before:
            self._missed()
        else:
            self._has_hit, self._misses = True, 0
        return result

    def _missed(self) -> None:
        self.graphs.release_memory()
        self._misses += 1
        if not self._has_hit and self._traces_left > 1:
            # The traced call was a first one, and has set an attribute that the guards expect to find unset.
            self._traces_left, self._guarded = 1, None
            self._traced.clear()
        elif self._misses > 2:
            # Python runs slower while Dynamo watches its frames, so the guards are tried only now and then.
            self._pause = min(self._misses**2, _LONGEST_PAUSE)

    def _trace(self, call: Call) -> Any:
        # Dynamo fixes a size of 0 or 1, and the graph would then fit no other call.
        if any(size < 2 and varies for size, varies in zip(call.sizes, self.scope.varying(), strict=False)):
            return self._plain(call)
        warm_up.note()
        if self._first_called and self._first_called() is call.module:
            # The guards of that call's trace may still hold. Dynamo passes it over for another back end.
            self._first_called, self._backend = None, functools.partial(self.graphs.backend)
        unknown = self.graphs.unknown
        # Without waiting, since the program's code in the traced call may wait for this thread.
        if not _tracing.acquire(blocking=False):
            return self._plain(call)
        with contextlib.ExitStack() as stack:
            stack.callback(_tracing.release)
            try:
                turns.give()
                stack.callback(turns.take)
                # Before its loggers are silenced, since it sets their levels.
                importlib.import_module("torch._dynamo")
                stack.enter_context(quiet.compiler())
                stack.enter_context(quiet.unpatched())
                stack.enter_context(quiet.logging_once())
                stack.enter_context(quiet.unmarked([*call.tensors, *call.module.parameters(), *call.module.buffers()]))
                stack.enter_context(torch._dynamo.config.patch(_DYNAMO))
                self._mark_sizes(call)
                traced = torch.compile(self._entry, backend=self._backend, fullgraph=self.graphs.has_other_arguments)
            except Exception as error:
                warn_once(f"{self.scope.cls} runs without its changes: {first_line(error)}")
                self.graphs.is_off, traced = True, self._entry
            result = self._whole(traced, call) if self.graphs.has_other_arguments else _unless_unverified(traced, call)
        if self.graphs.unknown > unknown:
            # A first call often builds a table or a cache, which no later call does.
            self._traces_left -= 1
            if self._traces_left > 0:
                self._first_called = weakref.ref(call.module)
                return result
            warn_once(f"{self.scope.cls} has changed since `kernsmith optimize`, so it runs without its changes")
            self.graphs.is_off = True
        self._guarded = torch._dynamo.run(self._entry)
        self._traced.add(call.module)
        return result

    def _whole(self, traced: Callable[..., Any], call: Call) -> Any:
        """Between two graphs the program's code would run, so tracing stops there before anything has run."""
        try:
            return _unless_unverified(traced, call)
        except torch._dynamo.exc.TorchDynamoException:
            self.graphs.note_obstacle(
                "Dynamo does not capture its step as one graph, so the program would see that cache"
            )
            return None

    def _mark_sizes(self, call: Call) -> None:
        varies = self.scope.varying()
        for tensor in call.tensors:
            mark_varying(tensor, list(itertools.islice(varies, tensor.dim())))
