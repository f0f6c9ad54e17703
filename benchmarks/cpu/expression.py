"""Tunes a five-operation expression over 10^7 elements, and times NumPy on it before and after."""

import json
import statistics
import subprocess
import sys
import tempfile
import timeit

import numpy as np

SIZE = 10_000_000


def main(kernsmith: str) -> None:
    x, z, w, y, room = np.random.default_rng(0).uniform(-1, 1, (5, SIZE)).astype(np.float32)
    a, b = np.float32(0.75), np.float32(0.5)

    def as_written() -> None:
        a * x + b * z - w * x

    def in_place() -> None:
        np.add(np.multiply(a, x, out=y), np.multiply(b, z, out=room), out=y)
        np.subtract(y, np.multiply(w, x, out=room), out=y)

    samples = {way: timeit.repeat(way, number=1, repeat=15) for way in (as_written, in_place)}
    with tempfile.TemporaryDirectory() as folder:
        problem = f"expr:{SIZE},y=a*x+b*z-w*x"
        flags = ["--device", "cpu", "--budget", "8s", "--store", f"{folder}/store.db", "--json"]
        ours_us = json.loads(subprocess.check_output([kernsmith, "tune", problem, *flags]))["results"][0]["time_us"]
    print(f"kernsmith: {ours_us / 1e3:.1f} ms")
    for way, before in samples.items():
        numpy_us = 1e6 * statistics.median(before + timeit.repeat(way, number=1, repeat=15))
        print(f"NumPy, {way.__name__.replace('_', ' ')}: {numpy_us / 1e3:.1f} ms, {numpy_us / ours_us:.2f}x ours")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "kernsmith")
