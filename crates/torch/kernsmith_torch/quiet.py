"""Keeps PyTorch's compiler from leaving traces in a program that never asked for it."""

import contextlib
import logging
import re
import warnings
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

from . import unused_gpu

_LOGGERS = ("_dynamo", "_inductor", "_functorch", "fx", "utils.cpp_extension")
_IGNORED = ("ignore", None, Warning, re.compile(r"torch\.(_dynamo|_inductor|_functorch|_subclasses|fx|jit)"), 0)


@contextlib.contextmanager
def compiler() -> Iterator[None]:
    loggers = [logging.getLogger(f"torch.{name}") for name in _LOGGERS]
    levels = [logger.level for logger in loggers]
    with contextlib.ExitStack() as stack:
        stack.enter_context(_ignoring_its_warnings())
        # With no GPU, this would pretend that there is one. Autograd then starts a thread, and forks fail.
        # In PyTorch 2.11 the pretended GPU is also freed with its thread, and its next use crashes.
        stack.enter_context(mock.patch.object(torch._C, "_ensureCUDADeviceGuardSet", lambda: None, create=True))
        stack.enter_context(unused_gpu.hidden())
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(logging.CRITICAL)
            stack.callback(logger.setLevel, level)
        yield


@contextlib.contextmanager
def _ignoring_its_warnings() -> Iterator[None]:
    """`catch_warnings` would also take back the filters that the program adds in the traced call."""
    filters: Any = warnings.filters
    filters.insert(0, _IGNORED)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            filters.remove(_IGNORED)


def unpatched() -> Any:
    """Dynamo's first use patches PyTorch for good. Distributions, for one, would no longer reject a NaN."""
    return mock.patch.object(torch._dynamo.eval_frame.TorchPatcher, "patch", lambda: None)


def logging_once() -> Any:
    """Logging breaks a graph. A message that Transformers logs only once can as well be logged while it is traced."""
    variables = torch._dynamo.variables
    trace = variables.misc.LoggingLoggerVariable.call_method

    def call_method(logger: Any, tracer: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name not in ("warning_once", "info_once") or kwargs or not all(arg.is_python_constant() for arg in args):
            return trace(logger, tracer, name, args, kwargs)
        getattr(logger.value, name)(*(arg.as_python_constant() for arg in args))
        return variables.ConstantVariable.create(None)

    return mock.patch.object(variables.misc.LoggingLoggerVariable, "call_method", call_method)


@contextlib.contextmanager
def unmarked(tensors: list[torch.Tensor]) -> Iterator[None]:
    """Dynamo marks the tensors that it meets, and a pickle would hold the marks."""
    before = [set(vars(tensor)) for tensor in tensors]
    try:
        yield
    finally:
        for tensor, names in zip(tensors, before, strict=True):
            for name in [name for name in vars(tensor) if name.startswith("_dynamo") and name not in names]:
                delattr(tensor, name)
