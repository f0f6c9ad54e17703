"""Records, tunes and runs `numpy_shapes.py`, and prints each row's time with and without kernsmith."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to numpy_shapes.py.")
    parser.add_argument("--kernsmith", default="kernsmith", help="the command")
    parser.add_argument("--budget", default="60s", help="for tuning; 0 uses the store as it is")
    parser.add_argument("--store", type=Path, help="default: a new one")
    parser.add_argument("--rounds", type=int, default=5, help="of timing each way, in turns")
    args, passed_on = parser.parse_known_args()
    script = [sys.executable, str(Path(__file__).with_name("numpy_shapes.py")), *passed_on]

    times: dict[tuple[str, str], tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    with tempfile.TemporaryDirectory() as folder:
        kernsmith, log = [args.kernsmith, "--store", str(args.store or f"{folder}/store.db")], f"{folder}/calls.csv"
        if args.budget != "0":
            subprocess.run([*kernsmith, "record", "-o", log, "--", *script], check=True, stdout=subprocess.DEVNULL)
            subprocess.run([*kernsmith, "tune", log, "--budget", args.budget], check=True)
        for _ in range(args.rounds):
            for way, command in enumerate([script, [*kernsmith, "run", "--", *script]]):
                for row in map(json.loads, subprocess.check_output(command).splitlines()):
                    times[row["class"], row["shape"]][way].append(row["us"])

    gains: dict[str, list[float]] = defaultdict(list)
    print(f"{'class':8}{'shape':22}{'plain us':>12}{'run us':>12}{'gain':>8}")
    for (kind, shape), ways in times.items():
        # Other work on the machine only ever adds time, and may last for a whole round.
        plain, served = map(min, ways)
        gains[kind].append(plain / served)
        print(f"{kind:8}{shape:22}{plain:12.2f}{served:12.2f}{plain / served:7.2f}x")
    for kind, ratios in gains.items():
        print(f"{kind:8}{'geometric mean':46}{statistics.geometric_mean(ratios):7.2f}x")


if __name__ == "__main__":
    main()
