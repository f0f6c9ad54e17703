import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest

import kernsmith

COMMAND = Path(sys.executable).with_name("kernsmith")

NUMPY_PROGRAM = """
import importlib.util, multiprocessing, sys
if importlib.util.find_spec("torch"):
    import torch
import numpy as np
from scipy.linalg import blas

def product(seed):
    a, b = (np.random.default_rng(seed).integers(-3, 4, shape) for shape in [(300, 200), (200, 160)])
    return np.array_equal(a.astype(float) @ b.astype(float), a @ b)

if __name__ == "__main__":
    assert product(0)
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert all(pool.map(product, range(3)))
    a = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert np.array_equal(blas.sgemm(1, a, a, trans_b=True), a @ a.T)
"""


def test_devices_lists_the_cpu() -> None:
    assert "cpu" in [device["id"] for device in kernsmith.devices()]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere NumPy's wheel does not bring OpenBLAS")
def test_the_vendor_is_found_in_an_environment_that_is_not_activated(monkeypatch: pytest.MonkeyPatch) -> None:
    for variable in ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "LD_LIBRARY_PATH", "KERNSMITH_LIBRARY_PATH"):
        monkeypatch.delenv(variable, raising=False)
    [cpu] = [device for device in kernsmith.devices() if device["id"] == "cpu"]
    assert Path(kernsmith.__file__).resolve().parents[1] in Path(cpu["vendors"][0]["path"]).parents


def test_tune_reports_progress_and_returns_a_row_for_each_input() -> None:
    lines: list[str] = []
    problems = ["gemm:8x8x8", "gemm:4x16x8,dtype=f64"]
    rows = kernsmith.tune(problems, device="cpu", vendors="none", evaluations=2, budget="10m", progress=lines.append)
    assert [(row["problem"], row["status"]) for row in rows] == [(problem, "ok") for problem in problems]
    assert "2 problems" in lines[0]


def test_bad_input_raises_with_its_cause() -> None:
    with pytest.raises(ValueError, match="MxNxK"):
        kernsmith.tune("gemm:8x8")
    with pytest.raises(ValueError, match="absent.json"):
        kernsmith.profile("absent.json")


def test_an_error_is_told_by_its_kind_and_not_by_its_words(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="^invalid value 'soon'[^\n]*$"):
        kernsmith.tune("gemm:8x8x8", budget="soon")
    (tmp_path / "file").touch()
    with pytest.raises(kernsmith.KernsmithError, match="^the store"):
        kernsmith.tune("gemm:8x8x8", device="cpu", store=tmp_path / "file" / "store.db")

    lines: list[str] = []
    [row] = kernsmith.tune("gemm:1000000x1000000x1000000", device="cpu", vendors="none", progress=lines.append)
    assert row["status"] == "too_big" and lines[-1].startswith("error: ")


def test_another_thread_runs_during_tune_and_can_interrupt_it() -> None:
    # A shell starts a background job with SIGINT ignored, and Python then installs no handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    started = threading.Event()

    def interrupt() -> None:
        started.wait()
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        kernsmith.tune("gemm:512x512x512", device="cpu", vendors="none", budget="1h", progress=lambda _: started.set())


def test_pandas_takes_a_profile() -> None:
    kernel = {"ph": "X", "cat": "kernel", "name": "scale", "pid": 0, "tid": 7, "args": {"stream": 7, "device": 0}}
    events = [kernel | {"ts": 10 * index, "dur": 2} for index in range(3)]
    Path("trace.json").write_text(json.dumps({"traceEvents": events}))
    with pytest.warns(UserWarning, match="shapes"):
        assert len(pd.DataFrame(kernsmith.profile("trace.json"))) == 3
    with pytest.warns(UserWarning, match="shapes"):
        assert len(pd.DataFrame(kernsmith.profile(Path("trace.json"), by="kernel"))) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="calls are intercepted only on Linux")
def test_the_installed_command_reaches_the_wheels_of_numpy_and_scipy() -> None:
    Path("program.py").write_text(NUMPY_PROGRAM)
    subprocess.run([COMMAND, "record", "--", sys.executable, "program.py"], check=True)
    log = pd.read_csv("calls.csv")
    assert dict(zip(log.problem, log.calls)) == {
        "gemm:300x160x200,dtype=f64": 7,
        "gemm:3x3x4,trans=TN": 1,
        "syrk:3x4,uplo=U": 1,
    }
    assert "numpy.libs" in log.library[0]

    run = subprocess.run(
        [COMMAND, "run", "--always", "--", sys.executable, "program.py"], capture_output=True, text=True, check=False
    )
    assert run.returncode == 0 and ", 0 forwarded" in run.stderr, run.stderr
    assert int(run.stderr.split()[1]) >= 9
