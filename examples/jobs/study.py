#!/usr/bin/env python3
"""Measures what tuning gains over -O3 on the example programs, and what a warm start saves.

  cold    tunes each program with no warm start, into one store
  warm    tunes each again from the others' winners, leaving its own out
  build   builds each configuration that led one of those searches at some point
  time    times those builds in turns; only this stage needs a quiet machine
  report  prints the table

A search is within 2% once its leader is, by the fresh times, within 2% of the best build of that program.
"""

import argparse
import json
import math
import os
import shlex
import shutil
import statistics
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import tomllib

PROGRAMS = Path(__file__).resolve().parent / "flags"
STAGES = ("cold", "warm", "build", "time", "report")
STARTS = ("cold", "warm")
NEAR = 1.02


def flags_of(config: str) -> str:
    """The flags of a printed configuration, with the optimisation level first."""
    values = [unquote(pair.partition("=")[2]) for pair in config.split(",")[1:]]
    return " ".join(sorted(filter(None, values), key=lambda flag: not flag.startswith("-O")))


class Program:
    """One example, and its files in the study's folder."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.name = name
        self.options = options
        self.folder: Path = options.folder / name

    def save(self, what: str, value: Any) -> None:
        (self.folder / f"{what}.json").write_text(json.dumps(value, indent=1))

    def load(self, what: str) -> Any:
        return json.loads((self.folder / f"{what}.json").read_text())

    def kernsmith(self, store: Path, *arguments: str) -> Any:
        command = [self.options.kernsmith, "--store", str(store), "--json", *arguments]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def search(self, start: str, store: Path, *arguments: str) -> None:
        """Saves the search's winner, and its leader after each evaluation."""
        effort = [
            "--retune",
            "--budget",
            "1h",
            f"--evaluations={self.options.evaluations}",
            f"--seed={self.options.seed}",
        ]
        [result] = self.kernsmith(store, "tune", str(self.folder / "job.toml"), *effort, *arguments)["results"]
        measurements = self.kernsmith(store, "store", "list", "--all", result["problem"])["measurements"]
        tried = [one for one in measurements if not one["raced"]][-result["evaluations"] :]
        leaders = [min(tried[: count + 1], key=lambda one: one["time_us"] or math.inf) for count in range(len(tried))]
        winner = flags_of(result["config"])
        self.save(start, {"leaders": [flags_of(one["config"]) for one in leaders], "winner": winner, "result": result})

    def cold(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for file in (f"{self.name}.c", "random.h"):
            shutil.copy(PROGRAMS / file, self.folder)
        job = (PROGRAMS / f"{self.name}.toml").read_text()
        (self.folder / "job.toml").write_text(f'{job}objective = "cpu-time"\n')
        self.search("cold", self.options.folder / "cold.db", "--no-warm-start")

    def warm(self) -> None:
        # In a copy, so that no program learns from another's warm search. --retune ignores its own results.
        self.search("warm", Path(shutil.copy(self.options.folder / "cold.db", self.folder / "warm.db")))

    def build(self) -> None:
        searches = [self.load(start) for start in STARTS]
        wanted = {"-O3"}.union(*({search["winner"], *search["leaders"]} for search in searches))
        template = tomllib.loads((self.folder / "job.toml").read_text())["program"]["build"]
        names: dict[bytes, str] = {}
        builds = {}
        for index, flags in enumerate(sorted(wanted)):
            command = shlex.join(template).replace("'{flags}'", flags).replace("{binary}", f"build{index:03}")
            subprocess.run(shlex.split(command), check=True, cwd=self.folder)
            # Flags that give the same executable share one time.
            builds[flags] = names.setdefault((self.folder / f"build{index:03}").read_bytes(), f"build{index:03}")
        self.save("builds", builds)

    def time(self) -> None:
        builds = self.load("builds")
        samples: dict[str, list[float]] = {name: [] for name in builds.values()}
        for _ in range(self.options.rounds):
            for name, so_far in samples.items():
                child = subprocess.Popen([self.folder / name], stdout=subprocess.DEVNULL)
                _, child.returncode, usage = os.wait4(child.pid, 0)
                so_far.append(1e3 * (usage.ru_utime + usage.ru_stime))
        # The lowest decile, since other work on the machine only ever adds time.
        self.save("times", {flags: statistics.quantiles(samples[name], n=10)[0] for flags, name in builds.items()})

    def gain(self, start: str) -> float:
        times = self.load("times")
        return float(times["-O3"] / times[self.load(start)["winner"]])

    def needed(self, start: str) -> int | None:
        """The evaluations after which the search first led with a build near the best."""
        times = self.load("times")
        near = (times[flags] <= NEAR * min(times.values()) for flags in self.load(start)["leaders"])
        return next((count for count, is_near in enumerate(near, 1) if is_near), None)


def report(programs: list[Program], evaluations: int) -> None:
    print("| Program | `-O3`, ms | Gain, cold | Gain, warm | Evaluations, cold | Evaluations, warm |")
    print("|---|--:|--:|--:|--:|--:|")
    for program in programs:
        gains = [f"{program.gain(start):.2f}x" for start in STARTS]
        counts = [str(program.needed(start) or f"over {evaluations}") for start in STARTS]
        print(f"| {program.name} | {program.load('times')['-O3']:.1f} | {' | '.join(gains + counts)} |")
    gains = [f"{statistics.geometric_mean(program.gain(start) for program in programs):.2f}x" for start in STARTS]
    means = [statistics.mean(program.needed(start) or evaluations + 1 for program in programs) for start in STARTS]
    print(f"| mean | | {' | '.join(gains + [f'{mean:.1f}' for mean in means])} |")
    print(f"\nThe mean gains are geometric. A search that never came near counts as {evaluations + 1} evaluations.")


def main() -> None:
    names = sorted(path.stem for path in PROGRAMS.glob("*.toml"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve(), help="where the study keeps its files")
    parser.add_argument("--kernsmith", default="kernsmith", help="the executable")
    parser.add_argument("--stage", action="append", choices=STAGES, help="runs only this stage; repeatable")
    parser.add_argument("--only", action="append", choices=names, help="takes only this program; repeatable")
    parser.add_argument("--evaluations", type=int, default=30, help="of each search")
    parser.add_argument("--rounds", type=int, default=41, help="of the fresh timing")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    programs = [Program(name, options) for name in options.only or names]
    for stage in options.stage or STAGES:
        if stage == "report":
            report(programs, options.evaluations)
        else:
            for program in programs:
                getattr(program, stage)()


if __name__ == "__main__":
    main()
