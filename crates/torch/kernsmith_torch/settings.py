"""What the command asks of this process, and how the process speaks up."""

import contextlib
import json
import os
import sys
from dataclasses import dataclass, field
from typing import Literal

VARIABLE = "KERNSMITH_TORCH"


@dataclass(frozen=True)
class Settings:
    task: Literal["serve", "survey", "try"]
    # The folder of each stored record to apply, with `record.json` and its compiled code.
    records: list[str]
    # The library that takes over PyTorch's operators, if they are to be recorded or served.
    operators: str | None = None
    # Whether to apply changes that were right but not faster.
    always: bool = False
    # The names of changes to leave out.
    without: list[str] = field(default_factory=list)
    # The rest is for `optimize`: the folder of this run, and that of all its runs.
    run_folder: str = ""
    work_folder: str = ""
    # The device's lock files start with this.
    lock_prefix: str = ""
    # The program is stopped after this many calls of its modules; with none, once it has shown enough.
    call_limit: int | None = None
    # When the run should be over, in seconds since 1970.
    deadline: float | None = None

    @staticmethod
    def from_environment() -> "Settings | None":
        """The variable names a file, since an environment has no room for a long list of records."""
        path = os.environ.get(VARIABLE)
        return Settings.read(path) if path else None

    @staticmethod
    def read(path: str) -> "Settings":
        with open(path, encoding="utf-8") as file:
            return Settings(**json.load(file))


_has_warned = False


def warn_once(text: str) -> None:
    """Not through `warnings`, which the program may have turned into errors."""
    global _has_warned
    if not _has_warned and sys.stderr:
        _has_warned = True
        print(f"kernsmith: warning: {text}", file=sys.stderr, flush=True)


def note_applied(target: str) -> None:
    """For the line with which `run` ends. A process that outlives `run` has nobody to tell."""
    if folder := os.environ.get("KERNSMITH_TALLY"):
        with contextlib.suppress(OSError), open(os.path.join(folder, "changes"), "a", encoding="utf-8") as file:
            file.write(f"{target}\n")


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:200]}" if lines else type(error).__name__
