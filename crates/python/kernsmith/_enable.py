"""Applying stored changes inside a process that `kernsmith run` did not start."""

import importlib
import json
import os
import subprocess
import sys

from ._command import EXECUTABLE, StrPath

_unpackers: list[subprocess.Popen[bytes]] = []


def enable(*, store: StrPath | None = None) -> bool:
    """Applies the changes that `kernsmith optimize` stored to this process's PyTorch, and serves its tuned operators.

    Returns whether anything is stored. It acts once in a process. BLAS and cuBLAS calls are served only under `run`.
    """
    if _unpackers:
        return True
    command = [str(EXECUTABLE), "unpack", *([f"--store={os.fspath(store)}"] if store else [])]
    # Where there is no cache to write to, the code is in a temporary folder, which lasts as long as this command.
    unpacker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
    assert unpacker.stdout
    hook = json.loads(unpacker.stdout.readline() or "null")
    if hook is None:
        unpacker.communicate()
        return False
    _unpackers.append(unpacker)
    if store:
        # The operator library finds its plans there.
        os.environ["KERNSMITH_STORE"] = os.path.abspath(store)
    # Before the path has the entry point, which `import torch` would load.
    importlib.import_module("torch")
    sys.path.append(hook["path"])
    importlib.import_module("kernsmith_torch").load(hook["settings"])
    return True
