"""Records, tunes and runs the three GPU examples, and compares their speed and answers with and without kernsmith.

Importing PyTorch takes longer than any example does, so every process is started at once, imports, and then waits for
its turn on the GPU. The exit status is 1 if a step failed or the answers differ.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
# Each example, and how far its values may move.
EXAMPLES = {"train_gpt2": 0.01, "infer_bert": 0.001, "decode_llama": 0.05}
START = time.monotonic()


def wait_then_run(gate: str, script: str, *arguments: str) -> None:
    import torch.optim  # noqa: F401

    if "llama" not in script:
        from transformers import BertModel, GPT2LMHeadModel  # noqa: F401
    while not os.path.exists(gate):
        time.sleep(0.02)
    sys.argv = [script, *arguments]
    runpy.run_path(script, run_name="__main__")


class Step:
    """An example that has been started behind `prefix`, and waits."""

    def __init__(self, folder: Path, title: str, prefix: list[str], example: str, *arguments: str) -> None:
        self.title = f"{title} {example}"
        self.gate, self.output = folder / f"{title}-{example}.go", folder / f"{title}-{example}.log"
        command = [*prefix, __file__, "--wait", str(self.gate), str(HERE / f"{example}.py"), *arguments]
        with self.output.open("w") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)

    def finish(self, timeout: float) -> dict[str, Any] | None:
        self.gate.touch()
        try:
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.process.terminate()
        print(f"== [{time.monotonic() - START:.0f} s] {self.title}: exit status {self.process.poll()}")
        lines = self.output.read_text().splitlines()
        results = [json.loads(line) for line in lines if line.startswith('{"ms"')]
        shown = [line for line in lines if line.startswith("kernsmith")] if results else lines[-25:]
        print("".join(f"{line.removeprefix('kernsmith:').strip()[:200]}\n" for line in shown), end="", flush=True)
        return results[0] if results and self.process.returncode == 0 else None


def compare(example: str, plain: dict[str, Any] | None, served: dict[str, Any] | None) -> bool:
    if not plain or not served:
        print(f"{example}: did not run")
        return False
    differences = [abs(ours / theirs - 1) for theirs, ours in zip(plain["values"], served["values"], strict=True)]
    agrees = all(difference <= EXAMPLES[example] for difference in differences)
    print(
        f"{example}: {plain['ms']:.3f} ms plain, {served['ms']:.3f} ms under run, {plain['ms'] / served['ms']:.3f}x; "
        f"values {plain['values'][0]:.4f} .. {plain['values'][-1]:.4f} differ by at most {max(differences):.3%}"
        f"{'' if agrees else ', WHICH IS TOO MUCH'}"
    )
    return agrees


def measure(args: argparse.Namespace, folder: Path, started: list[Step]) -> bool:
    def start(title: str, prefix: list[str], example: str, *arguments: str) -> Step:
        started.append(Step(folder, title, prefix, example, *arguments))
        return started[-1]

    python, log = sys.executable, str(folder / "calls.csv")
    kernsmith = [args.kernsmith, "--store", str(args.store or folder / "store.db")]
    records = [
        start(
            "record",
            [*kernsmith, "record", "-o", log, "--", python],
            example,
            *(["--steps", "2"] * ("gpt2" in example)),
        )
        for example in args.only
    ]
    plains = [start("plain", [python], example) for example in args.only]
    runs = [start("run", [*kernsmith, "run", "--explain", "--", python], example) for example in args.only]
    torchrun = [*kernsmith, "run", "--", python, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    ranks = [start("torchrun", torchrun, "train_gpt2", "--steps", "2")] if "train_gpt2" in args.only else []

    for step in records:
        step.gate.touch()
    recorded = [step.finish(3 * args.timeout) for step in records]
    before = [step.finish(args.timeout) for step in plains]
    tune = subprocess.run(
        [*kernsmith, "tune", log, "--budget", args.budget], capture_output=True, text=True, check=False
    )
    print(f"== [{time.monotonic() - START:.0f} s] tune: exit status {tune.returncode}", flush=True)
    (folder / "tune.log").write_text(tune.stdout + tune.stderr)
    print(*(" ".join(line.split())[:170] for line in tune.stdout.splitlines()), tune.stderr[-600:], sep="\n")
    after = [step.finish(args.timeout) for step in runs]
    agree = [compare(*results) for results in zip(args.only, before, after)]
    shared = [step.finish(args.timeout) for step in ranks]
    return all([*recorded, *agree, *shared, tune.returncode == 0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernsmith", default="kernsmith", help="the command")
    parser.add_argument("--budget", default="120s", help="for tuning all the examples")
    parser.add_argument("--store", type=Path, help="default: a new one")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the call log and every step's output")
    parser.add_argument("--only", nargs="+", choices=EXAMPLES, default=list(EXAMPLES))
    parser.add_argument("--timeout", type=float, default=25, help="seconds for each step")
    args = parser.parse_args()

    started: list[Step] = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        try:
            return 0 if measure(args, folder, started) else 1
        finally:
            for step in started:
                step.process.terminate()
            if args.keep:
                args.keep.mkdir(parents=True, exist_ok=True)
                logs = [*folder.glob("*.csv"), *sorted(folder.glob("*.log"))]
                (args.keep / "examples.log").write_text("".join(f"== {log.name}\n{log.read_text()}" for log in logs))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--wait"]:
        wait_then_run(*sys.argv[2:])
    else:
        sys.exit(main())
