"""Prints the speed-ups in the JSON of `kernsmith tune` as geometric means by class."""

import json
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import Any

Row = dict[str, Any]


def openblas_us(row: Row) -> float:
    """OpenBLAS's time as most programs call it: a plain call, at its default thread count."""
    return float(next(vendor["default_us"] for vendor in row["vendors"] if vendor["name"] == "OpenBLAS"))


def line(name: str, rows: list[Row]) -> str:
    over_best = [row["vendor"]["time_us"] / row["time_us"] for row in rows]
    over_openblas = [openblas_us(row) / row["time_us"] for row in rows]
    figures = [geometric_mean(over_openblas), geometric_mean(over_best), min(over_best)]
    return f"| {name} | {len(rows)} | " + " | ".join(f"{figure:.2f}" for figure in figures) + " |"


def main(path: Path) -> None:
    report = json.loads(path.read_text(encoding="utf-8"))
    rows: list[Row] = report["results"]
    unmeasured = [row["problem"] for row in rows if row["status"] != "ok" or row["vendor"] is None]
    if unmeasured:
        sys.exit(f"not measured beside a vendor: {' '.join(unmeasured)}")
    for device in report["devices"]:
        print(f"{device['model']}, {device['threads']} threads")
    print("\n".join(sorted({vendor["version"] for row in rows for vendor in row["vendors"]})))
    print("\n| Class | Rows | Over OpenBLAS | Over the best peer | Worst row |\n|---|---|---|---|---|")
    for name in dict.fromkeys(row["class"] for row in rows):
        print(line(name, [row for row in rows if row["class"] == name]))
    print(line("all", rows), end="\n\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
