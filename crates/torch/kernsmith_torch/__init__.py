"""kernsmith inside a PyTorch program: loads the operator library, and applies stored changes or finds them.

`import torch` calls `load`, through the entry point that the command puts on `PYTHONPATH`. The package needs nothing
but PyTorch, so it works in any environment.
"""

import ctypes
import os
from pathlib import Path

from .settings import Settings, warn_once

OLDEST_TORCH, NEWEST_TORCH = (2, 10), (2, 14)

_started = False


def load(path: str | None = None) -> None:
    """The entry point. An exception here would make `import torch` fail."""
    try:
        settings = Settings.read(path) if path else Settings.from_environment()
        if settings:
            start(settings)
    except Exception as error:
        warn_once(f"PyTorch changes are off: {error}")


def start(settings: Settings) -> None:
    global _started
    import torch

    if _started:
        return
    _started = True
    major, minor = (int(part) for part in torch.__version__.split(".")[:2])
    if not OLDEST_TORCH <= (major, minor) <= NEWEST_TORCH:
        known = " to ".join(f"{major}.{minor}" for major, minor in (OLDEST_TORCH, NEWEST_TORCH))
        warn_once(f"PyTorch {torch.__version__} is left as it is, since this kernsmith knows only {known}")
        return
    if settings.operators:
        ctypes.CDLL(settings.operators).kernsmith_take_over(os.fsencode(Path(torch.__file__).with_name("lib")))
    if settings.task == "serve":
        if settings.records:
            from .serving import Server

            Server(settings).install()
    elif settings.task == "try":
        from .optimize.trials import Trials

        Trials(settings).install()
    else:
        from .optimize.survey import Survey

        Survey(settings).install()
