"""What `optimize` stores about one target: its verdicts, and what applying its changes takes."""

import dataclasses
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# Raise this when a recipe, a key or a rewrite of graphs changes its meaning. Older records are then tried afresh.
VERSION = 5

COMPILE, COMPILE_BLOCKS, CUDA_GRAPHS = "compile", "compile blocks", "CUDA graphs"
FUSED_STEP, STATIC_CACHE = "fused step", "static cache"


@dataclass
class Verdict:
    name: str
    reason: str
    # Whether it passed verification, and whether it then won its race.
    right: bool = False
    kept: bool = False
    # One call of the target without the change and with it.
    before_s: float | None = None
    after_s: float | None = None


@dataclass
class Record:
    key: str
    # For people: what the changes apply to.
    target: str
    device: str
    software: str
    changes: list[Verdict] = field(default_factory=list)
    recipe: dict[str, Any] = field(default_factory=dict)
    version: int = VERSION

    def applies(self, name: str, always: bool) -> bool:
        return any(change.name == name and (change.kept or (always and change.right)) for change in self.changes)

    @staticmethod
    def read(folder: Path) -> "Record":
        fields = json.loads((folder / "record.json").read_bytes())
        return Record(**{**fields, "changes": [Verdict(**change) for change in fields["changes"]]})

    def write(self, folder: Path) -> None:
        write_json(folder / "record.json", dataclasses.asdict(self))


def write_json(path: Path, value: object) -> None:
    """At once, since the command reads these files while this process runs, and may end it at any time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(value), encoding="utf-8")
    os.replace(draft, path)
