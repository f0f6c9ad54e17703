"""Someone who runs PyTorch programs with kernsmith, in the Python that KERNSMITH_TEST_PYTHON names."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

PROGRAMS = Path(__file__).parent / "programs"
PYTHON = os.environ.get("KERNSMITH_TEST_PYTHON", sys.executable)
KERNSMITH = [os.environ["KERNSMITH"]] if "KERNSMITH" in os.environ else [sys.executable, "-m", "kernsmith"]
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]


class User:
    def __init__(self, folder, device="cpu"):
        self.folder, self.device = folder, device
        self.environment = {
            **os.environ,
            "DEVICE": device,
            "OMP_NUM_THREADS": "1",
            "KERNSMITH_STORE": str(folder / "store.db"),
            # With a space, which PyTorch's compiler cannot take.
            "XDG_CACHE_HOME": str(folder / "my cache"),
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def call(self, *words, status=0, **environment):
        words, environment = list(map(str, words)), self.environment | environment
        done = subprocess.run(words, env=environment, cwd=self.folder, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def kernsmith(self, *words, **options):
        return self.call(*KERNSMITH, *words, **options)

    def optimize(self, *program, **environment):
        words = ("optimize", "--json", "--vendor", "none", "--", PYTHON, *program)
        return json.loads(self.kernsmith(*words, **environment).stdout)

    def run(self, *words, **environment):
        """With every change that was right, so that no test rests on a time."""
        return self.kernsmith("run", "--always", "--", PYTHON, *words, **environment)


def assert_same(ours, theirs, where="result"):
    assert type(ours) is type(theirs), where
    if isinstance(theirs, torch.Tensor):
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=3e-5, msg=lambda text: f"{where}: {text}")
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs), where
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{where}[{key!r}]")
    elif isinstance(theirs, (list, tuple)):
        assert len(ours) == len(theirs), where
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}[{index}]")
    else:
        assert ours == theirs, where
