"""Writes a trial's verdicts as they come, so that a crash or an interruption loses only the change being tried."""

import contextlib
import json
import os
import shutil
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from .. import turns
from ..records import Record, Verdict, write_json
from ..settings import Settings, first_line
from .verify import Rejected

# Roughly what Inductor takes for each of Dynamo's operators, without and with a backward pass.
_COMPILE_S = (0.01, 0.03)
# What Triton and the C++ compiler leave behind, and loading does not read.
_NOT_NEEDED = ("locks", "fxgraph", "aotautograd", "precompiled_headers", "*.ttir", "*.ttgir", "*.llir", "*.source")


class OutOfTime(Exception):
    """The budget has no room for a change, which a later run may try."""


class Journal:
    """In the target's folder, the command finds `record.json` and `status.json`."""

    def __init__(self, settings: Settings, record: Record, calls: int) -> None:
        self.settings, self.record = settings, record
        self.folder = Path(settings.work_folder, "targets", record.key)
        self.is_complete = True
        # What its changes add to the start of every process.
        self.startup_s = 0.0
        self._counts: list[dict[str, Any]] = []
        self._calls = calls

    def verdict(self, name: str) -> Verdict:
        return next(verdict for verdict in self.record.changes if verdict.name == name)

    def is_kept(self, name: str) -> bool:
        return self.verdict(name).kept

    def decide(self, verdict: Verdict) -> None:
        names = [earlier.name for earlier in self.record.changes]
        position = names.index(verdict.name) if verdict.name in names else len(names)
        self.record.changes[position : position + 1] = [verdict]

    def skip(self, name: str, reason: str) -> None:
        self.decide(Verdict(name, reason))

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[bool]:
        """Turns whatever goes wrong into a verdict. Gives false if this change has ended an earlier process."""
        crash = self.folder / f"crashed {name}"
        if crash.exists():
            self.skip(name, crash.read_text(encoding="utf-8"))
            yield False
            return
        attempt = Path(self.settings.run_folder, "attempts", f"{self.record.key}.json")
        write_json(attempt, {"key": self.record.key, "target": self.record.target, "name": name})
        try:
            yield True
        except Rejected as rejection:
            self.skip(name, str(rejection))
        except (OutOfTime, torch.OutOfMemoryError) as error:
            self.skip(name, str(error) if isinstance(error, OutOfTime) else "out of memory while it was tried")
            self.is_complete = False
        except Exception as error:
            traceback.print_exc()
            self.skip(name, f"failed: {first_line(getattr(error, 'inner_exception', error))}")
            if torch.cuda.is_initialized():
                # After an illegal access, this raises, and the command starts the program again without this change.
                torch.cuda.synchronize()
        turns.take()
        attempt.unlink()
        self.save()

    def check_time_to_compile(self, operators: int, is_training: bool) -> None:
        if not turns.has_time_for(operators * _COMPILE_S[is_training], self.settings.deadline):
            raise OutOfTime("no time to compile it; raise --budget")

    def code_folder(self, name: str) -> Path:
        """It outlasts this process, so that a resumed run finds what was compiled."""
        return self.folder / f"cache-{name}".replace(" ", "-")

    def choose(self, name: str, recipe: dict[str, Any], code: Path) -> None:
        """Makes this way of compiling the one that `run` uses."""
        if earlier := self.record.recipe.get("change"):
            self.skip(earlier, f"slower than {name}")
        self.record.recipe = {"change": name, **recipe}
        shutil.rmtree(self.folder / "code", ignore_errors=True)
        shutil.copytree(code, self.folder / "code", ignore=shutil.ignore_patterns(*_NOT_NEEDED))

    def count_calls(self, work: Callable[[], object], weight: float) -> None:
        """Copies the drop-in libraries' counts around some work, from which the command learns what to tune."""
        tally = os.environ.get("KERNSMITH_TALLY")
        if tally:
            before, after = (self.folder / f"counts {len(self._counts)} {when}" for when in ("before", "after"))
            for folder in (before, after):
                shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(tally, before)
            work()
            shutil.copytree(tally, after)
            self._counts.append({"before": str(before), "after": str(after), "weight": weight})

    def save(self, is_final: bool = False) -> None:
        self.record.write(self.folder)
        status = {"is_complete": is_final and self.is_complete, "calls": self._calls, "counts": self._counts}
        write_json(self.folder / "status.json", {**status, "startup_s": self.startup_s})


def is_done(settings: Settings, key: str) -> bool:
    """Whether an earlier process has tried everything on this target."""
    status = Path(settings.work_folder, "targets", key, "status.json")
    return status.exists() and bool(json.loads(status.read_bytes())["is_complete"])
