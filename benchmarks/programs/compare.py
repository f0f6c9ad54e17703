"""Optimizes the zoo's programs, and times each plain, under `kernsmith run` and with `torch.compile`.

    python compare.py FOLDER optimize [NAME...]    stores and each `optimize`'s JSON go to FOLDER
    python compare.py FOLDER time [NAME...]        so do the times
    python compare.py FOLDER table

Programs start side by side and are timed one at a time. The defaults suit a GPU with 140 GB.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
KERNSMITH = os.environ.get("KERNSMITH", "kernsmith")
CLOCK = [sys.executable, str(HERE / "clock.py"), str(HERE / "zoo.py")]
SIDES = ("plain", "run", "compile")

parser = argparse.ArgumentParser()
parser.add_argument("folder", type=Path)
parser.add_argument("task", choices=["optimize", "time", "table"])
parser.add_argument("names", nargs="*")
parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
parser.add_argument("--together", type=int, default=12, help="how many processes start side by side")
arguments = parser.parse_args()
folder: Path = arguments.folder.resolve()
names = arguments.names or re.findall(r"^def (\w+)\(\)", (HERE / "zoo.py").read_text(encoding="utf-8"), re.MULTILINE)


def save(name: str, what: str, command: list[str], **environment: str) -> None:
    environment |= {"KERNSMITH_STORE": str(folder / f"{name}.db")}
    with open(folder / f"{name}.{what}.json", "w") as out, open(folder / f"{name}.{what}.log", "w") as log:
        subprocess.run(command, stdout=out, stderr=log, env=os.environ | environment, check=False)


def optimize(name: str) -> None:
    save(name, "optimize", [KERNSMITH, "optimize", "--json", "--", *CLOCK, name])


def time_together(runs: list[tuple[str, str]]) -> None:
    with tempfile.TemporaryDirectory() as meeting, ThreadPoolExecutor(len(runs)) as pool:
        for name, side in runs:
            command = [KERNSMITH, "run", "--"] * (side == "run") + [*CLOCK, name, "--meet", meeting, str(len(runs))]
            pool.submit(save, name, side, command, EDIT=side)


def read(name: str, what: str) -> Any:
    result = json.loads((folder / f"{name}.{what}.json").read_bytes())
    if "error" in result:
        sys.exit(f"time {name} again, since its {what} side failed: {result['error']}")
    return result


def table() -> None:
    print("| Program | Plain, ms | `torch.compile` | `run` | `run` over compile | Memory, GiB | Start |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    gains = []
    for name in names:
        plain, run, compiled = (read(name, side) for side in SIDES)
        gains.append((plain["ms"] / compiled["ms"], plain["ms"] / run["ms"], compiled["ms"] / run["ms"]))
        cells = [
            f"{plain['ms']:.1f}",
            *(f"{gain:.2f}x" for gain in gains[-1]),
            f"{plain['gib']:.1f} to {run['gib']:.1f}",
        ]
        cells += [f"{run['warm_s'] - plain['warm_s']:.0f} s"]
        print(f"| {name} | {' | '.join(cells)} |")
    means = " | ".join(f"**{statistics.geometric_mean(column):.2f}x**" for column in zip(*gains, strict=True))
    print(f"| Geometric mean | | {means} | | |")


folder.mkdir(parents=True, exist_ok=True)
if arguments.task == "optimize":
    with ThreadPoolExecutor(arguments.together) as pool:
        list(pool.map(optimize, names))
elif arguments.task == "time":
    runs = [(name, side) for name in names for side in arguments.sides]
    for first in range(0, len(runs), arguments.together):
        time_together(runs[first : first + arguments.together])
else:
    table()
