"""Finds and remembers which of the CPU's instruction sets Inductor's compiler can use.

Before it loads any code, Inductor tries each set in a new process that imports PyTorch. That takes ten seconds or more.
"""

import contextlib
import ctypes
import functools
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from ..calls import digest
from ..records import write_json

_FILE = "instruction sets.json"
_SLEEF = "libsleef.so.3"

# By the compiler's version, its flags and the test's source. Inductor asks once in a process, for all its graphs.
_answers: dict[str, bool] = {}


@functools.cache
def _version(compiler: str) -> bytes:
    return subprocess.check_output([compiler, "-dumpversion"])


def _share_sleef() -> str:
    """Lets kernels find PyTorch's vector maths. Returns the code that does so in a new process.

    Conda's PyTorch has them in a library of their own, to which Debian's and Ubuntu's compilers link no kernel. Inductor
    would take that for a CPU without vectors.
    """
    try:
        ctypes.CDLL(_SLEEF, os.RTLD_NOLOAD | os.RTLD_GLOBAL)
    except OSError:
        return ""
    return f"import ctypes, torch; ctypes.CDLL({_SLEEF!r}, ctypes.RTLD_GLOBAL)\n"


@contextlib.contextmanager
def remembered(folder: Path) -> Iterator[None]:
    """Inductor gets the answers that were saved in the folder. It still asks the CPU what it has."""
    from torch._inductor import cpp_builder, cpu_vec_isa

    if (folder / _FILE).exists():
        _answers.update(json.loads((folder / _FILE).read_bytes()))
    try_out = cpu_vec_isa.VecISA.check_build

    def answer(instructions: Any, code: str) -> bool:
        key = digest((_version(cpp_builder.get_cpp_compiler()), instructions._arch_flags, code))
        if key not in _answers:
            _answers[key] = try_out(instructions, code)
        return _answers[key]

    loader = _share_sleef() + cpu_vec_isa.VecISA._avx_py_load
    with mock.patch.multiple(cpu_vec_isa.VecISA, check_build=answer, _avx_py_load=loader):
        yield


def save(folder: Path) -> None:
    write_json(folder / _FILE, _answers)
