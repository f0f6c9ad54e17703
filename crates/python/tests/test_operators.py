"""PyTorch's operators under `record`, `tune` and `run`."""

import csv
import json

import pytest
from user import DEVICES, NO_GPU, PROGRAMS, PYTHON, User, torch

LAYER = "import torch; x, w = torch.ones(1, 8, 9, 9), torch.ones(8, 1, 3, 3); torch.conv2d(x, w, groups=8)"
IS_TAKEN_OVER = "import torch; print(torch._C._dispatch_has_kernel_for_dispatch_key('aten::convolution', 'CPU'))"


def plain_and_served(user, program):
    """What a program saves while it is recorded and when all its calls are served, and what `run` then says."""
    assert "kernsmith:0" not in user.kernsmith("record", "-o", "calls.csv", "--", PYTHON, program, "plain.pt").stderr
    if user.device == "cuda":
        # A GPU's kernels are compiled only by `tune`.
        user.kernsmith("tune", "calls.csv", "--vendor", "none", "--evaluations", 1, "--budget", "10m")
    said = user.run(program, "served.pt").stderr
    plain, served = (torch.load(user.folder / f"{side}.pt") for side in ("plain", "served"))
    assert "warning" not in said and all(plain["errors"]) and served.pop("errors") == plain.pop("errors")
    return plain, served, said


@pytest.mark.parametrize("device", DEVICES)
def test_served_convolutions_give_pytorchs_results_strides_and_errors(tmp_path, device):
    plain, served, _ = plain_and_served(User(tmp_path, device), PROGRAMS / "convolutions.py")
    # It computes the first of each two calls, and on the CPU the transposed ones.
    assert plain.pop("pytorch's share") == 1 and served.pop("pytorch's share") < (0.7 if device == "cpu" else 0.55)
    torch.testing.assert_close(served, plain, rtol=0, atol=0.1)


@NO_GPU
def test_served_quantised_and_grouped_products_give_pytorchs_results_strides_and_errors(tmp_path):
    plain, served, said = plain_and_served(User(tmp_path, "cuda"), PROGRAMS / "products.py")
    assert "aten::" not in (tmp_path / "calls.csv").read_text() and "served" in said and "not tuned" not in said, said
    torch.testing.assert_close(served, plain, rtol=0, atol=0)
    # The three calls of each form have 4, 1 and 5 groups with rows. What PyTorch asks of cuBLASLt is not counted again.
    assert (tmp_path / "calls.csv").read_text().count("used=3") == 3 and "cublas" not in (
        tmp_path / "calls.csv"
    ).read_text()


def test_int8_products_are_raced_and_served_exactly_on_the_cpu(tmp_path):
    user = User(tmp_path)
    plain, served, said = plain_and_served(user, PROGRAMS / "integers.py")
    assert "6 forwarded (unsupported: 6)" in said and (tmp_path / "calls.csv").read_text().count("qgemm:") == 3, said
    torch.testing.assert_close(served, plain, rtol=0, atol=0)
    tuned = user.kernsmith("tune", "calls.csv", "--json", "--evaluations", 2)
    products = [result for result in json.loads(tuned.stdout)["results"] if result["problem"].startswith("qgemm")]
    assert [result["vendor"]["name"] for result in products] == 3 * ["PyTorch"]


def test_a_kernel_with_threads_hangs_no_child_of_a_fork(tmp_path):
    user, program = User(tmp_path), PROGRAMS / "forking.py"
    user.environment["OMP_NUM_THREADS"] = "2"
    problem = "conv:1x120x16x16,k=30,window=1,groups=30,dtype=f64"
    user.kernsmith("tune", problem, "--device", "cpu", "--vendor", "none", "--fix", "threads=2", "--evaluations", 1)
    for first in ("convolve", "zero"):
        assert " 0 forwarded" in user.run(program, first).stderr


@NO_GPU
def test_served_attention_gives_pytorchs_results_gradients_strides_and_errors(tmp_path):
    plain, served, said = plain_and_served(User(tmp_path, "cuda"), PROGRAMS / "attention.py")
    log = (tmp_path / "calls.csv").read_text()
    assert all(why in log for why in ("dropout", "a long sequence", "the gradient of a bias")) and "strides" not in log
    assert log.count("attention:2x8x1x") == 2, "a growing cache is one problem, and another with a mask"
    assert "served" in said and "not tuned" not in said, said
    for index, (ours, theirs) in enumerate(zip(served["results"], plain["results"], strict=True)):
        torch.testing.assert_close(
            ours, theirs, rtol=0, atol=theirs[0].abs().max().item() / 64, msg=lambda it, at=index: f"{at}: {it}"
        )


def test_pytorch_is_raced_and_an_operator_is_taken_over_only_where_it_lost(tmp_path):
    user = User(tmp_path)
    user.kernsmith("record", "-o", "calls.csv", "--", PYTHON, "-c", LAYER)
    assert user.kernsmith("run", "--", PYTHON, "-c", IS_TAKEN_OVER).stdout == "False\n"
    (result,) = json.loads(user.kernsmith("tune", "calls.csv", "--json", "--evaluations", 4).stdout)["results"]
    assert result["vendor"]["name"] == "PyTorch"
    is_won = result["served"] == "generated"
    assert user.kernsmith("run", "--", PYTHON, "-c", IS_TAKEN_OVER).stdout == f"{is_won}\n"


def test_a_trace_names_the_problems_that_the_calls_look_up(tmp_path):
    user, program = User(tmp_path), PROGRAMS / "traced_layers.py"
    user.kernsmith("record", "-o", "calls.csv", "--", PYTHON, program, "trace.json")
    lines = csv.DictReader(line for line in (tmp_path / "calls.csv").read_text().splitlines() if line[0] != "#")
    logged = {line["problem"]: int(line["calls"]) for line in lines if line["problem"].startswith("conv:")}
    tuning = json.loads(user.kernsmith("profile", "trace.json", "--json").stdout)["summary"]["tuning"]
    traced = {it["problem"]: it["calls"] for it in tuning["candidates"]}
    assert len(logged) >= 10 and logged == traced


def test_a_request_for_the_librarys_own_bits_is_forwarded(tmp_path):
    for mode, is_asked in (("COMPATIBLE", True), ("OFF", False)):
        said = User(tmp_path).kernsmith("run", "--explain", "--", PYTHON, "-c", LAYER, MKL_CBWR=mode).stderr
        (line,) = (line for line in said.splitlines() if "conv:" in line)
        assert ("own bits" in line) == is_asked
