"""Keeps PyTorch's compiler from starting CUDA in a program that has not started it.

Even for CPU code, the compiler asks whether there is a GPU, and then reads its random state and its stream. After the
question alone, a child of `fork` can use neither the GPU nor Adam, and `CUDA_VISIBLE_DEVICES` is not read again.
"""

import contextlib
import sys
from collections.abc import Iterator
from types import FrameType
from unittest import mock

import torch
from torch.utils import _triton

from .intercept import never_trace

# PyTorch counts GPUs through NVML, which can start CUDA too.
_QUESTIONS = ("is_available", "device_count")
_COMPILER = ("torch._dynamo", "torch._inductor", "torch._functorch", "torch._subclasses", _triton.__name__)
# This evaluates the questions in the program's own code, which get the true answer.
_FOR_THE_PROGRAM = "torch._dynamo.variables.torch:"
# The compiler imports this module. Where a CUDA toolkit is installed, it asks only to warn that there is no GPU.
_FOR_A_WARNING = "torch.utils.cpp_extension:_find_cuda_home"


@contextlib.contextmanager
def hidden() -> Iterator[None]:
    """Until CUDA is started, the compiler is told that there is no GPU."""
    is_built_for_cuda = torch.cuda._is_compiled
    was_hidden = False

    def answer() -> bool:
        nonlocal was_hidden
        if not torch.cuda.is_initialized() and _is_compilers_question(sys._getframe(1)):
            was_hidden = True
            return False
        return bool(is_built_for_cuda())

    never_trace(answer, nor_its_calls=True)
    try:
        # The questions themselves cannot be replaced, since Dynamo knows them by their identity. Both ask this first.
        with mock.patch.object(torch.cuda, "_is_compiled", answer):
            yield
    finally:
        if was_hidden:
            _forget_answers()


def out_of_cache_keys() -> contextlib.AbstractContextManager[object]:
    """Inductor starts CUDA without asking first, to put the GPU's name into each key."""
    from torch._inductor.codecache import CacheBase

    if torch.cuda.is_initialized():
        return contextlib.nullcontext()
    return mock.patch.object(CacheBase, "get_system", staticmethod(lambda: {"hash": "cpu"}))


def _is_compilers_question(question: FrameType) -> bool:
    frame = question.f_back
    while frame and frame.f_globals.get("__name__") == "torch.accelerator":
        frame = frame.f_back
    asker = f"{frame.f_globals.get('__name__')}:{frame.f_code.co_name}" if frame else ""
    is_compiler = asker.startswith(_COMPILER) and not asker.startswith(_FOR_THE_PROGRAM)
    return question.f_code.co_name in _QUESTIONS and (is_compiler or asker == _FOR_A_WARNING)


def _forget_answers() -> None:
    """Otherwise nothing could be compiled for a GPU that the program turns to later."""
    from torch._dynamo import device_interface

    device_interface._device_initialized = False
    for question in vars(_triton).values():
        if hasattr(question, "cache_clear"):
            question.cache_clear()
