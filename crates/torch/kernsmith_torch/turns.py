"""Taking turns on a device with every other `optimize` and `tune`. Under `run` there are no turns."""

import fcntl
import os
import time
from pathlib import Path

import torch

_files: list[int] = []
_is_held = False
# The seconds spent waiting for others, which are not the program's.
waited_s = 0.0


def open_locks(prefix: str, device: torch.device, run_folder: Path) -> None:
    """The tuner's two files are a gate, so that nobody starves, and the lock. A third shows the command each wait."""
    name = str(torch.cuda.get_device_properties(device).uuid).replace("-", "") if device.type == "cuda" else "cpu"
    for path in (f"{prefix}{name}.gate", f"{prefix}{name}.lock", run_folder / "waiting"):
        _files.append(os.open(path, os.O_RDONLY if os.path.exists(path) else os.O_RDONLY | os.O_CREAT, 0o644))
    # A data loader's workers would otherwise hold the lock after this process has gone.
    os.register_at_fork(after_in_child=close_locks)


def close_locks() -> None:
    while _files:
        os.close(_files.pop())


def has_time_for(seconds: float, deadline: float | None) -> bool:
    """Each wait puts the deadline off."""
    return deadline is None or time.time() + seconds < deadline + waited_s


def take() -> None:
    global _is_held, waited_s
    if _files and not _is_held:
        (gate, lock, waiting), start = _files, time.perf_counter()
        fcntl.flock(waiting, fcntl.LOCK_SH)
        fcntl.flock(gate, fcntl.LOCK_EX)
        fcntl.flock(lock, fcntl.LOCK_EX)
        fcntl.flock(gate, fcntl.LOCK_UN)
        fcntl.flock(waiting, fcntl.LOCK_UN)
        _is_held = True
        waited_s += time.perf_counter() - start


def give() -> None:
    """Lets the next process have the device, and as much of its memory as can be spared."""
    global _is_held
    if _files and _is_held:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
        fcntl.flock(_files[1], fcntl.LOCK_UN)
        _is_held = False
