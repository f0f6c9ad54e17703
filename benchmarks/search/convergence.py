#!/usr/bin/env python3
"""Replays the search and random search on recorded spaces, prints the mean fraction of the optimum, and plots it."""

import argparse
import json
import statistics
import subprocess
from pathlib import Path
from string import Template

EVALUATIONS = 200
REPORTED = (50, 100, 200)
# The plot's area in convergence.template.svg, and the fraction at its bottom edge.
LEFT, RIGHT, TOP, BOTTOM, LEAST = 50, 550, 20, 260, 0.4


def replay(kernsmith: str, space: Path, strategy: str, runs: int) -> list[float]:
    command = [kernsmith, "replay", str(space), "--json", "--strategy", strategy]
    command += ["--evaluations", str(EVALUATIONS), "--runs", str(runs)]
    curve = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["convergence"]
    return list(curve + curve[-1:] * (EVALUATIONS - len(curve)))


def points(curve: list[float]) -> str:
    def point(evaluations: int, fraction: float) -> str:
        x = LEFT + (RIGHT - LEFT) * evaluations / EVALUATIONS
        y = BOTTOM - (BOTTOM - TOP) * (fraction - LEAST) / (1 - LEAST)
        return f"{x:.0f},{y:.1f}"

    return " ".join(point(count, fraction) for count, fraction in enumerate(curve, 1) if fraction >= LEAST)


def print_row(name: str, curve: list[float]) -> None:
    print(f"{name:32}", *(f"{curve[count - 1]:6.3f}" for count in REPORTED), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spaces", nargs="+", type=Path, help="recorded spaces")
    parser.add_argument("--kernsmith", default="kernsmith", help="the executable")
    parser.add_argument("--runs", type=int, default=20, help="seeds per space")
    parser.add_argument("--plot", type=Path, help="an SVG file to write")
    args = parser.parse_args()

    print(f"{'evaluations':32}", *(f"{count:6}" for count in REPORTED))
    means = {}
    for strategy in ("model", "random"):
        curves = []
        for space in args.spaces:
            curves.append(replay(args.kernsmith, space, strategy, args.runs))
            print_row(f"{strategy}, {space.stem}", curves[-1])
        means[strategy] = [statistics.mean(fractions) for fractions in zip(*curves)]
        print_row(f"{strategy}, mean", means[strategy])
    if args.plot:
        template = Template(Path(__file__).with_suffix(".template.svg").read_text())
        args.plot.write_text(template.substitute({strategy: points(mean) for strategy, mean in means.items()}))


if __name__ == "__main__":
    main()
