"""Reaching a program's calls of its modules, without touching the modules.

`Module.__call__` looks for `_compiled_call_impl`. Setting that on a class leaves instances, copies and pickles as they
were, and a module on which the program calls `compile()` overrides it.
"""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch
from torch.nn import Module

from .structure import class_name

Handler = Callable[[Module, tuple[Any, ...], dict[str, Any]], Any]


class _Thread(threading.local):
    # Whether this thread is inside a handler, whose own calls are left alone.
    is_inside = False
    # While a change is tried, this takes those calls.
    inner: Handler | None = None
    is_in_loss = False


thread = _Thread()


def handle_calls(handler: Handler, classes: Collection[str] | None = None) -> None:
    """Gives `handler` the outermost calls of modules of these classes, or of all."""

    def call(module: Module, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return module._call_impl(*args, **kwargs)
        taker = thread.inner if thread.is_inside else handler
        # Under the program's own `torch.compile`, Dynamo would trace the handler.
        if taker is None or torch._C._dynamo.eval_frame.get_eval_frame_callback() is not None:
            return module._call_impl(*args, **kwargs)
        return taker(module, args, kwargs)

    never_trace(call)
    if classes is None:
        Module._compiled_call_impl = call
        return

    def take(kind: Any) -> None:
        if class_name(kind) in classes:
            kind._compiled_call_impl = call

    for_each_module_class(take)


@contextlib.contextmanager
def inside(inner: Handler | None = None) -> Iterator[None]:
    before = thread.is_inside, thread.inner
    thread.is_inside, thread.inner = True, inner
    try:
        yield
    finally:
        thread.is_inside, thread.inner = before


def never_trace(function: Callable[..., Any], nor_its_calls: bool = False) -> None:
    """Keeps Dynamo from compiling the function's frame. It is not imported for this, which takes seconds."""
    frames = torch._C._dynamo.eval_frame
    actions = frames._FrameAction
    skip = frames._FrameExecStrategy(actions.SKIP, actions.SKIP if nor_its_calls else actions.DEFAULT)
    frames.set_code_exec_strategy(function.__code__, skip)


_visitors: list[Callable[[Any], None]] = []


def for_each_module_class(visit: Callable[[Any], None]) -> None:
    """Visits every subclass of `Module`, now and as they are defined."""

    def defined(kind: Any, /, **kwargs: Any) -> None:
        super(Module, kind).__init_subclass__(**kwargs)
        for visitor in _visitors:
            visitor(kind)

    if not _visitors:
        Module.__init_subclass__ = classmethod(defined)
    _visitors.append(visit)
    unvisited = Module.__subclasses__()
    while unvisited:
        kind = unvisited.pop()
        visit(kind)
        unvisited += type.__subclasses__(kind)
