"""Times `a @ b` in NumPy for the rows of a CSV of shapes, and prints each row's microseconds as a line of JSON.

It knows nothing of kernsmith.
"""

import argparse
import csv
import json
import statistics
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

DTYPES = {"f32": np.float32, "f64": np.float64}
SAMPLES = 7


def matrix(row: dict[str, str], rows: str, columns: str, trans: str) -> NDArray[np.floating]:
    shape = int(row[rows]), int(row[columns])
    values: NDArray[np.floating] = np.random.default_rng(0).standard_normal(shape).astype(DTYPES[row["dtype"]])
    is_by_columns = (row["order"] == "col") != (trans == "T")
    return np.asfortranarray(values) if is_by_columns else values


def microseconds(row: dict[str, str], seconds: float) -> float:
    a, b = matrix(row, "m", "k", row["trans_a"]), matrix(row, "k", "n", row["trans_b"])
    c = matrix(row, "m", "n", "N")

    def sample(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            np.matmul(a, b, out=c)
        return (time.perf_counter() - start) / calls

    sample(1)
    calls = max(1, int(seconds / SAMPLES / sample(2)))
    median = statistics.median(sample(calls) for _ in range(SAMPLES))
    # A fast wrong answer must not pass for a gain. This check makes no call of BLAS.
    weights = np.linspace(1, 2, c.shape[1])
    expected = np.einsum("ik,k->i", a, np.einsum("kj,j->k", b, weights))
    np.testing.assert_allclose(np.einsum("ij,j->i", c, weights), expected, atol=1e-4 * np.abs(expected).max())
    return 1e6 * median


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="?", type=Path, default=Path(__file__).with_name("shapes.csv"))
    parser.add_argument("--classes", nargs="+", help="default: all")
    parser.add_argument("--seconds", type=float, default=0.1, help="for each row")
    args = parser.parse_args()
    with args.shapes.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            if not args.classes or row["class"] in args.classes:
                name = f"{row['m']}x{row['n']}x{row['k']} {row['dtype']}"
                print(json.dumps({"class": row["class"], "shape": name, "us": microseconds(row, args.seconds)}))


if __name__ == "__main__":
    main()
